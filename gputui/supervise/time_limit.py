"""What Slurm says of our job's time limit. Both functions block."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from gputui.collect import scheduler
from gputui.collect.proc import slurm

_LEAD_SECONDS = 2  # the answer has to be on disk by the time that Slurm acts


def is_ending_it(job: str) -> bool:
    """Slurm sends the same SIGTERM for the time limit as for scancel."""
    question = ["squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%A %T %r"]
    with suppress(scheduler.Unreachable):
        for line in scheduler.ask(question, scheduler.BRIEF_SECONDS).splitlines():
            if line.startswith((f"{job} TIMEOUT", f"{job} COMPLETING TimeLimit")):
                return True
    return False


def call_when_reached(job: str, reached: Callable[[], None]) -> None:
    """Slurm may signal only the batch script, and kill all the rest without warning once that has ended."""
    facts = slurm.ask(job).facts
    while facts and facts.end_time:
        seconds_left = facts.end_time - time.time()
        if seconds_left <= _LEAD_SECONDS:
            reached()
            return
        time.sleep(seconds_left - _LEAD_SECONDS)
        with suppress(scheduler.Unreachable):
            facts = scheduler.job_facts(job)  # the limit may have been raised
