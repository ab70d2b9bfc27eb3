"""Every call of squeue, scontrol and srun. Nothing here changes a job, and every call blocks."""
