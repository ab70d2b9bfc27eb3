"""One module a command: its options, and how it wires the other packages together."""
