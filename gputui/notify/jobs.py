"""What is new in a list of jobs: warnings, and jobs that have failed."""

from __future__ import annotations

import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gputui.model.finding import Finding
from gputui.model.listed_job import FAILED, JobRow
from gputui.notify.event import Event
from gputui.notify.notifier import NewWarnings


class Changes(NamedTuple):
    warnings: list[Finding]
    failures: list[Event]


class JobNews:
    def __init__(self) -> None:
        self._began = time.time()
        self._warnings = NewWarnings()
        self._failed: set[Hashable] = set()

    def among(self, rows: Sequence[JobRow]) -> Changes:
        findings = []
        for row in rows:
            for finding in row.job.findings:
                # Under Slurm each job is judged by itself, and numbers its findings from 1.
                own_id = f"{finding.job}:{finding.id}" if finding.job else finding.id
                findings.append(replace(finding, id=own_id))
        failures = filter(None, map(self._new_failure, rows))
        return Changes(self._warnings.among(findings), list(failures))

    def _new_failure(self, row: JobRow) -> Event | None:
        """Of an array only the first, since a bug fails all its elements alike."""
        job = row.job
        is_new = job.state == FAILED and (job.end or 0) >= int(self._began)
        subject = job.array or (row.key, job.start)
        if not is_new or row.is_provisional or job.ending is None or subject in self._failed:
            return None
        self._failed.add(subject)
        host = next(iter(job.hosts), "no node")
        return Event.of_ending(job.ending, host, job.job or "", job.name)
