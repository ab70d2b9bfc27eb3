"""What of a snapshot may go in a file that other users can read. docs/privacy.md describes it.

Only its owner and root can read a process's environment, so no text from there may. On a node with
hidepid, the same goes for its owner and its command.
"""

from __future__ import annotations

import re

from msgspec.structs import replace

from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.model.snapshot import Snapshot

_JOB_NUMBER = re.compile(r"\d+([_.-]\d+|\[\d+\])?|s[0-9A-Z]{13}")
_CONTAINER_FROM_A_CGROUP = re.compile(r"(docker|podman|pod):[0-9a-f]+")


def public(snapshot: Snapshot) -> Snapshot:
    """Without jobs, findings and profiles, which may name anything. The first two can be worked out again."""
    processes = tuple(_public(process, snapshot.hidepid) for process in snapshot.processes)
    return replace(snapshot, processes=processes, findings=(), jobs=(), profiles=())


def public_progress(progress: Progress | None) -> Progress | None:
    return progress and replace(progress, loss=None, bad_losses=None)


def _public(process: Process, hidepid: bool) -> Process:
    process = replace(
        process,
        job=_if_it_is(_JOB_NUMBER, process.job) or _alias("job", process.job),
        array_job=_if_it_is(_JOB_NUMBER, process.array_job),
        container=_if_it_is(_CONTAINER_FROM_A_CGROUP, process.container),
        rank_group=_alias("launch", process.rank_group),
        job_name=None,
        notebook=None,
        stacks_readable=None,
        progress=public_progress(process.progress),
    )
    if not hidepid:
        return process
    return replace(process, user=None, uid=None, command=None, parent_command=None, container=None)


def _if_it_is(form: re.Pattern[str], text: str | None) -> str | None:
    return text if text and form.fullmatch(text) else None


def _alias(kind: str, name: str | None) -> str | None:
    """Every recorder comes to the same one, so that a launch over several hosts stays together."""
    if name is None:
        return None
    import hashlib  # late: the live view would carry its 0.6 MiB for nothing

    return f"{kind}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"
