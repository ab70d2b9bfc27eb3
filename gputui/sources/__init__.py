"""Interchangeable producers of snapshots."""
