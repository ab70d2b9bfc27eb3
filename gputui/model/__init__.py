"""Snapshots, their encoding, and the columns, metrics and filters that describe them."""
