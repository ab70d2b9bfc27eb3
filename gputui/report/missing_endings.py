"""The endings that recordings lack, as in a node's or after SIGKILL, from Slurm and the log."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.errors import Failure
from gputui.base.hostlist import expand
from gputui.base.text import without_domain
from gputui.model import thresholds
from gputui.model.ending import Ending
from gputui.recording.summary import Entry
from gputui.report.array import Element
from gputui.report.unrecorded import as_element, reports_of
from gputui.slurm import accounting, commands
from gputui.slurm.accounting import JobRecord, Remembered
from gputui.slurm.squeue import JOB_ID

_PROBE_SECONDS = 1.0
_CLOCK_SLACK_SECONDS = 60


class FoundEnding(NamedTuple):
    ending: Ending | None = None
    unseen_seconds: float = 0  # for which the job went on after its last sample

    @property
    def is_seen_to_the_end(self) -> bool:
        return self.unseen_seconds <= thresholds.LAST_MOMENTS_SECONDS


def ending_from_slurm(seen: Entry, is_a_run: bool) -> FoundEnding:
    started, accounting_error = _own_records(seen)
    told = next(iter(reports_of(started, accounting_error)), None)
    if told is None or told.ending is None:
        return FoundEnding()
    found = FoundEnding(told.ending, max(each.end or 0 for each in started) - seen.end)
    if is_a_run and not (told.ending.failed and found.is_seen_to_the_end):
        return FoundEnding()  # the run was killed and its job went on, so they ended differently
    return found


def later_failure(seen: Entry) -> Ending | None:
    """Of a batch job whose recorded command had finished, such as in an evaluation that followed it."""
    started, accounting_error = _own_records(seen)
    if not any(map(_has_failed, started)):
        return None
    return reports_of(started, accounting_error)[0].ending


def _own_records(seen: Entry) -> Remembered:
    records, accounting_error = _look_up_if_seen(seen.name, seen)
    own = [each for each in records if not each.array_id or seen.name in (each.id, each.number)]
    started = [each for each in own if each.start]  # waiting elements have their array's number
    return Remembered(started, accounting_error)


def _has_failed(record: JobRecord) -> bool:
    """An interactive job is often left to time out, which is no failure."""
    return record.is_batch and record.ending is not None and record.ending.failed


def completed_by_slurm(job_id: str, elements: list[Element], seen: Entry) -> list[Element]:
    """A recorded array's elements with the endings that they lack, and then those not recorded."""
    endings = {element.job: element.ending for element in elements}
    records, accounting_error = _look_up_if_seen(job_id, seen)
    open_cases = []
    for record in records:
        recorded = endings.get(record.id)
        failed_later = recorded and not recorded.failed and _has_failed(record)
        if record.array_id == job_id and (recorded is None or failed_later):
            open_cases.append(record)
    told = {each.job: as_element(each) for each in reports_of(open_cases, accounting_error)}
    completed = []
    for element in elements:
        late = told.pop(element.job, element)
        completed.append(replace(element, ending=late.ending, state=late.state))
    return completed + list(told.values())


def _look_up_if_seen(job_id: str, seen: Entry) -> Remembered:
    """Nothing, unless a part of Slurm's job of that id is the one that was recorded."""
    with suppress(Failure):
        if JOB_ID.fullmatch(job_id) and commands.is_installed():
            names = accounting.node_names(_PROBE_SECONDS)
            hosts = {without_domain(host) for host in seen.hosts}
            nodes = {names[host] for host in hosts & names.keys()}
            # A recording from elsewhere must not wait for a search of the database.
            found = accounting.look_up(job_id, commands.BRIEF_SECONDS) if nodes else None
            if found and any(_is_the_same(record, seen, nodes) for record in found.records):
                return found
    return Remembered([], None)


def _is_the_same(record: JobRecord, seen: Entry, nodes: set[str]) -> bool:
    """Clusters share numbers and even host names, and a requeued job keeps its number."""
    if record.start is None or seen.name not in (record.id, record.number):
        return False
    end = max(record.end or math.inf, record.last_step_end or 0)
    is_then = record.start - _CLOCK_SLACK_SECONDS <= seen.end <= end + _CLOCK_SLACK_SECONDS
    return is_then and not nodes.isdisjoint(expand(record.nodes or ""))
