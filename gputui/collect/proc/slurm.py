"""What Slurm's controller says of the jobs on this node. It is asked seldom, whoever wants to know."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING

from msgspec import Struct

from gputui.collect.proc.launch import TimeLimit

if TYPE_CHECKING:
    from gputui.collect.scheduler import JobFacts

_FRESH_SECONDS = 600
_RETRY_SECONDS = 60  # once the time seems to be up, since the limit may have been raised
_MOST_JOBS = 1000


class Reply(Struct, frozen=True):
    facts: JobFacts | None
    error: str | None
    asked_at: float


_replies: dict[str, Reply] = {}


def is_fresh(job: str) -> bool:
    reply = _replies.get(job)
    if reply is None:
        return False
    age = time.monotonic() - reply.asked_at
    limit = known_time_limit(job, None)
    if limit and limit.end < time.time():
        return age < _RETRY_SECONDS
    return age < _FRESH_SECONDS


def ask(job: str) -> Reply:
    """Blocks for up to a few seconds, unless there is a fresh reply."""
    from gputui.collect import scheduler

    if is_fresh(job):
        return _replies[job]
    if len(_replies) >= _MOST_JOBS:
        _replies.clear()
    try:
        reply = Reply(scheduler.job_facts(job), None, time.monotonic())
    except scheduler.Unreachable as error:
        reply = Reply(_known_facts(job), str(error), time.monotonic())
    _replies[job] = reply
    return reply


def ask_soon(job: str) -> None:
    if not is_fresh(job):
        threading.Thread(target=ask, args=[job], name="scontrol", daemon=True).start()


def _known_facts(job: str) -> JobFacts | None:
    reply = _replies.get(job)
    if reply is None:
        return None
    return reply.facts


def known_time_limit(job: str, at_start: TimeLimit | None) -> TimeLimit | None:
    """Never blocks. Until the controller has answered, the limit is the one that the job started with."""
    facts = _known_facts(job)
    if facts is None:
        return at_start
    if facts.start_time is None or facts.end_time is None:
        return None
    return TimeLimit(facts.start_time, facts.end_time)
