"""What /proc and cgroups say about processes and jobs."""
