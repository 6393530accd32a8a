"""How well a judge did."""
