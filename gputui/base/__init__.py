"""Text, units, time and errors: what every other package may use."""
