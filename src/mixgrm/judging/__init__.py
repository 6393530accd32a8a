"""A pair in, a decision out."""
