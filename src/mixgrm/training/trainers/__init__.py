"""The parts of training that need torch and TRL."""
