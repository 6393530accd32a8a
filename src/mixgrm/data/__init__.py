"""Reads pairs from files, standard input and the hub."""
