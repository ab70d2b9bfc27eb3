"""Rules that turn history into findings."""
