"""Recordings on disk: append-only gzipped JSON Lines."""
