"""Trains a judge. Only `trainers` needs torch; the rest checks and prepares a run."""
