"""Modal screens. They are imported as they open, which keeps them off the first frame."""
