"""What was asked for of a recording: a query and a stretch of time."""

from __future__ import annotations

import math
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from gputui.base import units
from gputui.model.query import Query, only_gpus
from gputui.model.snapshot import Snapshot
from gputui.recording.inputs import NothingRecorded
from gputui.recording.summary import Entry, person_of


class Selection(Struct, frozen=True):
    query: Query = Query()
    since: float = 0
    until: float = math.inf
    chosen: Entry | None = None

    def only(self, entry: Entry) -> Selection:
        # One element of an array has the array's own number, which would choose them all.
        job = entry.name if entry.name.startswith(f"{entry.id}_") else entry.id
        return replace(self, query=replace(self.query, jobs=(job,)), chosen=entry)

    def no_match(self, place: object) -> NothingRecorded:
        """Says how the times were understood, since a bare one may have meant another day."""
        if (run := self.chosen) and run.ending and not run.gpus:
            # It may have died before it reached one, and then its error is what was asked for.
            message = f"{run.name} used no GPU. The command {run.ending.phrase}."
            if run.ending.error:
                message += f" {run.ending.error_sentence}"
            return NothingRecorded(message)
        asked = [f"nothing recorded in {place} used a GPU"]
        if filters := self.query.in_words():
            asked.append(f"for {filters}")
        if self.since:
            asked.append(f"since {units.date_and_time(self.since)}")
        if self.until < math.inf:
            asked.append(f"until {units.date_and_time(self.until)}")
        problem = " ".join(asked)
        return NothingRecorded(f"{problem}. `gputui report` lists it all.")

    def admits(self, entry: Entry) -> bool:
        return entry.start <= self.until and entry.end >= self.since and entry.matches(self.query)

    def scope_on(self, host: str, run_id: str | None) -> Callable[[Snapshot], Snapshot]:
        """A run and a node are taken whole; a job is cut out of its node's samples."""
        query = self.query
        is_the_run = run_id in query.jobs or (self.chosen is not None and run_id == self.chosen.id)
        if is_the_run or f"node:{host}" in query.jobs:
            return replace(query, jobs=()).scope
        if any(job.startswith("node:") for job in query.jobs):
            return self._with_people
        if query.jobs and query == Query(jobs=query.jobs):
            return self._cut_out_jobs
        return query.scope

    def _cut_out_jobs(self, snapshot: Snapshot) -> Snapshot:
        """A job that fills its node is the usual case of a long report, and needs no cutting."""
        jobs, used = self.query.jobs, set()
        for process in snapshot.processes:
            if process.job not in jobs:
                return self.query.scope(snapshot)
            used.add(process.gpu)
        return snapshot if len(used) == len(snapshot.gpus) else self.query.scope(snapshot)

    def _with_people(self, snapshot: Snapshot) -> Snapshot:
        """A person's work outside jobs is cut out like a job."""
        jobs, chosen = self.query.jobs, []
        for process in snapshot.processes:
            if person_of(process, snapshot) in jobs or any(map(process.in_job, jobs)):
                chosen.append(process)
        theirs = only_gpus(
            replace(snapshot, processes=tuple(chosen)), {each.gpu for each in chosen}
        )
        return replace(self.query, jobs=()).scope(theirs)
