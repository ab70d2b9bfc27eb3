import os

# The stand-in's jobs are made up. Slurm's commands must not look for a real controller to ask about them.
os.environ["SLURM_CONF"] = os.devnull
