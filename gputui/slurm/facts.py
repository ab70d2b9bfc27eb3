"""A job's logs and time limit, from scontrol. The controller is asked seldom, whoever wants to know."""

from __future__ import annotations

import re
import threading
import time
from typing import NamedTuple

from gputui.slurm import commands

_NO_TIME_LIMIT = "365-00:00:00"  # what the backfill scheduler writes for UNLIMITED
_FRESH_SECONDS = 600
_RETRY_SECONDS = 60  # once the time seems to be up, since the limit may have been raised
_MOST_JOBS = 1000


class JobFacts(NamedTuple):
    """The job's owner chose the two paths, so they are outside text, and may name any file."""

    stdout: str | None
    stderr: str | None
    start_time: float | None
    end_time: float | None  # None if the job has no time limit
    state: str | None


class FactsReply(NamedTuple):
    facts: JobFacts | None
    error: str | None
    asked_at: float


_replies: dict[str, FactsReply] = {}


def is_fresh(job: str) -> bool:
    reply = _replies.get(job)
    if reply is None:
        return False
    age = time.monotonic() - reply.asked_at
    end_time = reply.facts and reply.facts.end_time
    if end_time and end_time < time.time():
        return age < _RETRY_SECONDS
    return age < _FRESH_SECONDS


def ask(job: str) -> FactsReply:
    """Blocks for up to a few seconds, unless there is a fresh reply."""
    if is_fresh(job):
        return _replies[job]
    if len(_replies) >= _MOST_JOBS:
        _replies.clear()
    try:
        reply = FactsReply(job_facts(job), None, time.monotonic())
    except commands.SlurmUnreachable as error:
        reply = FactsReply(known_facts(job), str(error), time.monotonic())
    _replies[job] = reply
    return reply


def ask_soon(job: str) -> None:
    if not is_fresh(job):
        threading.Thread(target=ask, args=[job], name="scontrol", daemon=True).start()


def known_facts(job: str) -> JobFacts | None:
    """Never blocks."""
    reply = _replies.get(job)
    if reply is None:
        return None
    return reply.facts


def job_facts(job: str) -> JobFacts | None:
    """Asks anew. None if Slurm does not know a job of that number."""
    if not re.fullmatch("[0-9]{1,10}", job):
        return None
    text = commands.ask(["scontrol", "show", "job", job], commands.BRIEF_SECONDS)
    record = commands.record_of(job, text)
    if not record:
        return None
    end_time = None
    limit = _field(record, r"RunTime=\S+ TimeLimit=(\d\S*)")
    if limit and limit != _NO_TIME_LIMIT:
        end_time = _time(record, r"StartTime=\S+ EndTime=(\d+) ")
    return JobFacts(
        stdout=_field(record, "StdOut=(.+)"),
        stderr=_field(record, "StdErr=(.+)"),
        start_time=_time(record, r"StartTime=(\d+) "),
        end_time=end_time,
        state=_field(record, r"JobState=(\w+)"),
    )


def _field(record: str, start_of_line: str) -> str | None:
    found = re.search(f"^ +{start_of_line}", record, re.MULTILINE)
    if found is None:
        return None
    return found[1]


def _time(record: str, start_of_line: str) -> float | None:
    seconds = _field(record, start_of_line)
    if seconds is None:
        return None
    return float(seconds)
