"""A simulated node."""
