"""Which GPUs are free, and how much room the others have."""
