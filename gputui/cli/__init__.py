"""Arguments and wiring, one module a command."""
