"""Why a job cannot be watched, and what to do instead."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from gputui.base.errors import Failure
from gputui.collect import scheduler
from gputui.model.query import Query
from gputui.sources.slurm.squeue import Job


def why_not(job_id: str, found: Sequence[Job]) -> Failure:
    name = f"job {job_id}"
    if not found:
        if hint := _report_hint(job_id):
            return Failure(f"{name} has finished.{hint}")
        return Failure(f"{name} is unknown to Slurm. `squeue --me` lists yours.")
    job = min(found, key=lambda element: element.has_ended)  # of an array, one that has a future
    state = job.state.lower()
    if job.is_running:
        rule = "Slurm lets you enter only your own."
        return Failure(f"{name} belongs to another user, {job.user}. {rule}")
    if job.has_ended or job.state == "COMPLETING":
        return Failure(f"{name} has finished ({state}).{_report_hint(job_id) or _log_hint(job)}")
    return Failure(f"{name} is {state}. Try again when it is running.")


def _log_hint(job: Job) -> str:
    advice = " For a report next time, start its command with `gputui run --`."
    with suppress(Failure):
        facts = scheduler.job_facts(job.number)
        if facts and facts.stdout and os.path.isfile(facts.stdout):
            return f" Its output is in {facts.stdout}.{advice}"
    return advice


def _report_hint(job_id: str) -> str:
    from gputui.recording import catalog
    from gputui.recording.format import default_folder

    with suppress(Failure):
        parts = catalog.open_parts(default_folder(), lambda _: None)
        if catalog.entries(parts, catalog.Selection(Query(jobs=(job_id,)))):
            return f" It was recorded: see `gputui report --job {job_id}`."
    return ""
