"""Rewards, for our own trainer and for other people's."""
