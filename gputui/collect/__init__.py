"""Reads this node: the driver, /proc and job cgroups."""
