"""Other hosts, through ssh or srun."""
