"""What the user's command is told. Field names are the JSON keys."""

from __future__ import annotations

import time
from typing import Optional

from msgspec import Struct

from gputui.base.clock import Instant
from gputui.base.text import clean
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.model.snapshot import VERSION


class Event(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    event: str  # "warning", "time_limit" or "ended"
    time: Instant
    host: str
    job: Optional[str]
    message: str
    finding: Optional[Finding] = None
    ending: Optional[Ending] = None
    skipped: int = 0  # warnings that the rate limit left out since the event before

    @classmethod
    def of_warning(cls, finding: Finding) -> Event:
        place = finding.host
        if finding.job:
            place = f"{finding.host}, job {finding.job}"
        elif finding.pids:
            place = f"{finding.host}, PID {finding.pids[0]}"
        return cls(
            event="warning",
            time=Instant(time.time()),
            host=finding.host,
            job=finding.job,
            message=clean(f"{finding.severity.capitalize()} on {place}: {finding.message}"),
            finding=finding,
        )

    @classmethod
    def of_time_limit(cls, host: str, job: str, program: str) -> Event:
        message = f"On {host}, {program} (job {job}) has reached its time limit."
        now = Instant(time.time())
        return cls(event="time_limit", time=now, host=host, job=job, message=clean(message))

    @classmethod
    def of_ending(cls, ending: Ending, host: str, job: str, program: str) -> Event:
        message = f"On {host}, {program} (job {job}) {ending.phrase}."
        if ending.error:
            message += f" {ending.error_sentence}"
        return cls(
            event="ended",
            time=Instant(time.time()),
            host=host,
            job=job,
            message=clean(message),
            ending=ending,
        )
