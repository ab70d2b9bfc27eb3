"""A job for srun to start, whose rank 2 is stuck in a checkpoint while the others wait for it."""

import os
import sys
import threading
from pathlib import Path


def save_checkpoint():
    threading.Event().wait()


def all_reduce():
    threading.Event().wait()


def main():
    rank = int(os.environ["SLURM_PROCID"])
    print(f"rank {rank} reached step 41", flush=True)
    print(f"rank {rank} warns of a slow disk", file=sys.stderr, flush=True)
    Path(os.environ["TESTNODE_CLAIMS"], str(os.getpid())).write_text("2 1000")
    if rank == 2:
        save_checkpoint()
    all_reduce()


if __name__ == "__main__":
    main()
