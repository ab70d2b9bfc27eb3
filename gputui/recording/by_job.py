"""Deals recordings out to their jobs in one pass, so that a report of each costs no more than one of all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from gputui.model.snapshot import Snapshot
from gputui.recording.catalog import Part, ShowProgress, Warn
from gputui.recording.selection import Selection
from gputui.recording.spool import Spool
from gputui.recording.summary import Entry, person_of


def parts_by_job(
    parts: Sequence[Part],
    selection: Selection,
    jobs: Sequence[Entry],
    scratch: IO[bytes],
    warn: Warn,
    progress: ShowProgress,
) -> dict[str, list[Part]]:
    """The parts must have their summaries. A file of several jobs is cut into a spool for each."""
    selections = {job.id: selection.only(job) for job in jobs}
    dealt: dict[str, list[Part]] = defaultdict(list)
    for done, part in enumerate(parts):
        progress(done / len(parts))
        if not part.summary or not part.may_hold(selection):
            continue
        wanted = selections.keys() & part.summary.entries.keys()
        if len(wanted) <= 1:
            for job in wanted:
                dealt[job].append(part)
            continue
        spools: dict[str, Spool[Snapshot]] = {job: Spool(scratch) for job in wanted}
        for job, snapshot in _around_each_job(part.reader(warn).read()):
            if job in wanted:
                scope = selections[job].scope_on(snapshot.host, run_id=None)
                spools[job].append(scope(snapshot))
        for job, spool in spools.items():
            spool.flush()
            dealt[job].append(part._replace(spooled=spool))
    return dealt


def _around_each_job(snapshots: Iterable[Snapshot]) -> Iterator[tuple[str, Snapshot]]:
    """Each job's snapshots, with one more on each side, which shows it begin and end."""
    previous: dict[str, Snapshot] = {}  # by host, as are the next two
    present: dict[str, set[str]] = defaultdict(set)
    served: dict[str, set[str]] = defaultdict(set)  # the jobs that have the previous snapshot
    for snapshot in snapshots:
        host, jobs = snapshot.host, _jobs_in(snapshot)
        if host in previous:
            for job in jobs - served[host]:
                yield job, previous[host]
        served[host] = jobs | present[host]
        for job in served[host]:
            yield job, snapshot
        previous[host], present[host] = snapshot, jobs


def _jobs_in(snapshot: Snapshot) -> set[str]:
    jobs = {process.job for process in snapshot.processes if process.job}
    jobs.update(gpu.allocated_to for gpu in snapshot.gpus if gpu.allocated_to)
    jobs.update(filter(None, (person_of(process, snapshot) for process in snapshot.processes)))
    return jobs | {f"node:{snapshot.host}"}
