"""Every call of squeue, scontrol, sacct and srun. Nothing here changes a job, and every call blocks."""
