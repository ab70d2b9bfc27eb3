"""Snapshots for Prometheus: printed once, or kept current in a file."""
