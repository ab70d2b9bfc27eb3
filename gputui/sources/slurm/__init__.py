"""Finding a Slurm job, and the way to its nodes."""
