"""Text, JSON and CSV for standard output."""
