"""A run summed up, and what to ask for next time."""
