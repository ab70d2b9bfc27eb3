"""Lists of jobs for `gputui jobs`: yours under Slurm, or those of some hosts."""
