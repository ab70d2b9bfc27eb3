"""A terminal GPU monitor. Every module is internal: only the command line and its outputs are stable."""

__version__ = "0.2.1"
