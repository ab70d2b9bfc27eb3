"""Reading where processes are in their code."""
