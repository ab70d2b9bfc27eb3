"""Jobs, as squeue lists them."""

from __future__ import annotations

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from gputui.base import units
from gputui.base.text import clean
from gputui.slurm.commands import BRIEF_SECONDS, TIMEOUT_SECONDS, SlurmUnreachable, ask
from gputui.slurm.reasons import WhyPending, why_pending

JOB_ID = re.compile(r"[0-9]{1,10}([_+][0-9]{1,10})?")
_FORMAT = "%i|%A|%T|%U|%u|%S|%M|%L|%N|%r|%E|%j"  # the name comes last, since it may hold a |
_LAST_ELEMENT = re.compile(r"_\[(\d+)(%\d+)?\]")  # of an array, which waits alone
_DURATION = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")
_FURTHEST_START_SECONDS = 300 * 86400
FINAL_STATES = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
}


class JobComponent(NamedTuple):
    """An ordinary job is one component. Each of a heterogeneous job's has a number of its own."""

    number: str  # as scontrol and cgroups want it
    het_group: str | None = None


class SlurmJob(NamedTuple):
    id: str  # as users see it: 123, 123_4 or 123+1
    number: str  # as srun and SLURM_JOB_ID want it: for a heterogeneous job, its leader's
    components: tuple[JobComponent, ...]
    state: str
    uid: str
    user: str
    start: str  # as Slurm writes it. A requeue changes it.
    running_since: float  # by our clock, as is the next
    deadline: float | None
    nodes: str
    reason: str  # Slurm's word for why it waits
    dependency: str
    name: str

    @property
    def is_running(self) -> bool:
        return self.state == "RUNNING"

    @property
    def has_ended(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def numbers(self) -> list[str]:
        """All that its processes may go by."""
        numbers = [component.number for component in self.components]
        return list(dict.fromkeys([*numbers, self.number]))

    @property
    def heading(self) -> str:
        return f"job {self.id} {self.name[:24]}"

    @property
    def why_pending(self) -> WhyPending:
        return why_pending(self.reason, self.dependency)

    @property
    def expected_start(self) -> float | None:
        """Behind jobs that have no time limit, the scheduler names a day a year from now."""
        if self.state != "PENDING" or not self.start.isdecimal():
            return None
        is_plausible = 0 < int(self.start) - time.time() < _FURTHEST_START_SECONDS
        return int(self.start) if is_plausible else None

    def why_not_running(self) -> str:
        if self.state != "PENDING":
            return f"job {self.id} is {self.state.lower()}."
        text = f"job {self.id} is pending: it {self.why_pending.words}."
        if start := self.expected_start:
            text += f" Slurm expects it to start {units.at_time(start, time.time())}."
        return text

    def describe(self) -> str:
        now = time.time()
        text = f"{self.heading}  {units.age(now - self.running_since)} used"
        if self.deadline is None:
            return text
        return f"{text}, {units.age(self.deadline - now)} to its limit"


def find(job_id: str, timeout: float = TIMEOUT_SECONDS) -> list[SlurmJob]:
    """Several for an array's own number, and none for a job that Slurm does not know."""
    if not JOB_ID.fullmatch(job_id):
        return []
    rows = _rows(["--states=all", f"--jobs={job_id}"], timeout)
    if "+" in job_id:  # squeue lists the other components too
        return [row for row in rows if row.id == job_id]
    return joined(rows)


def my_running_jobs(timeout: float = TIMEOUT_SECONDS) -> list[SlurmJob]:
    return joined(_rows(["--states=RUNNING", f"--user={os.getuid()}"], timeout))


def _squeue(options: list[str], timeout: float) -> list[str]:
    # Without --all it leaves out hidden partitions.
    return ask(["squeue", "--all", "--noheader", *options], timeout).split("\n")


def _rows(options: list[str], timeout: float) -> list[SlurmJob]:
    lines = _squeue([f"--format={_FORMAT}", *options], timeout)
    return list(filter(None, map(parse_row, lines)))


def parse_row(line: str) -> SlurmJob | None:
    separators = _FORMAT.count("|")
    fields = line.split("|", separators)
    if len(fields) <= separators or not fields[1].isdecimal():
        return None
    return job_from(fields)


def job_from(fields: list[str]) -> SlurmJob:
    """They are those of _FORMAT."""
    job_id, number, state, uid, user, start, elapsed, left, *words = map(clean, fields)
    nodes, reason, dependency, name = words
    job_id = _LAST_ELEMENT.sub(r"_\1", job_id)
    component = JobComponent(number)
    if "+" in job_id:
        leader, _, het_group = job_id.partition("+")
        component, number = JobComponent(number, het_group), leader
    now = time.time()
    running_since = now - (parse_duration(elapsed) or 0)
    deadline = None
    if (seconds_left := parse_duration(left)) is not None:
        deadline = now + seconds_left
    elif left == "INVALID":  # past its limit, where the site allows some overtime
        deadline = now
    return SlurmJob(
        job_id,
        number,
        (component,),
        state,
        uid,
        user,
        start,
        running_since,
        deadline,
        nodes,
        reason,
        dependency,
        name,
    )


def parse_duration(text: str) -> int | None:
    found = _DURATION.fullmatch(text)
    if found is None:
        return None
    days, hours, minutes, seconds = map(int, found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def joined(rows: list[SlurmJob]) -> list[SlurmJob]:
    """squeue gives a row to each component of a heterogeneous job."""
    jobs = []
    rows_of_leader = defaultdict(list)
    for row in rows:
        if "+" in row.id:
            rows_of_leader[row.number].append(row)
        else:
            jobs.append(row)
    return jobs + list(map(_as_one_job, rows_of_leader.values()))


def _as_one_job(rows: list[SlurmJob]) -> SlurmJob:
    if len(rows) == 1:
        return rows[0]
    rows.sort(key=lambda row: int(row.components[0].number))
    # Components can be cancelled one by one.
    job, *others = [row for row in rows if row.is_running] or rows
    for other in others:
        components = job.components + other.components
        job = job._replace(components=components, nodes=f"{job.nodes},{other.nodes}")
    return job._replace(id=job.number)


def is_ending_at_its_time_limit(number: str) -> bool:
    """Slurm sends the same SIGTERM for the time limit as for scancel."""
    options = ["--states=all", f"--jobs={number}", "--format=%A %T %r"]
    endings = (f"{number} TIMEOUT", f"{number} COMPLETING TimeLimit")
    with suppress(SlurmUnreachable):
        return any(line.startswith(endings) for line in _squeue(options, BRIEF_SECONDS))
    return False
