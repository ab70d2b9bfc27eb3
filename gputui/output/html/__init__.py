"""A report as one page that needs no server, script or other file."""
