"""What a program that has died left behind on a GPU: `leftover`."""

from __future__ import annotations

from collections.abc import Iterator

from gputui.base import units
from gputui.base.text import counted
from gputui.findings.window import Stop, Window
from gputui.findings.wording import (
    MOST_PIDS_IN_A_COMMAND,
    agreeing,
    finding,
    gpus_named,
    gpus_that,
    holders,
    with_everyone,
)
from gputui.history.host import HostHistory
from gputui.history.index import JobIndex
from gputui.history.job import JobHistory
from gputui.history.unlisted import leftover_bytes
from gputui.model import thresholds
from gputui.model.finding import Finding

_FIND_THEM = (
    "The GPU's details in the live view, or `fuser -v /dev/nvidia*`, "
    "name those that have the device open: end them with kill."
)


def orphans(job: JobHistory, window: Window, stop: Stop) -> Finding | None:
    """Ranks that outlived their launcher and do no work."""
    gpus = stop.evidence.gpus
    processes = [process for each in gpus for process in each.processes]
    if (
        not processes
        or stop.evidence.is_advancing
        or not all(process.orphan for process in processes)
    ):
        return None
    pids = list(dict.fromkeys(str(process.pid) for process in processes))
    message = f"The launcher of {counted(len(pids), 'rank')} has died"
    message += f", and {holders(gpus)} on {gpus_named(gpus)} without working."
    advice = f"End {agreeing(pids, 'it', 'them')} with x in the live view"
    if len(pids) <= MOST_PIDS_IN_A_COMMAND and gpus[0].host == gpus[-1].host:
        advice += f", or with `kill {' '.join(pids)}` on {gpus[0].host}"
    if stop.until is not None:
        advice = "Have the launcher's ranks end with it"  # their PIDs may be someone else's by now
    return finding("leftover", "note", gpus, message, advice + ".", stop.since, stop.until)


def stuck_kernel(job: JobHistory, window: Window, stop: Stop) -> Finding | None:
    """A GPU that spins with no process. There is no job to end."""
    gpus = stop.evidence.spinning
    if not gpus or any(each.gpu.process_count != 0 for each in stop.evidence.gpus):
        return None
    snapshot = job.assignments[gpus[0].key].host.snapshot
    if snapshot.in_container:
        return None  # the processes may be outside it
    message = f"{gpus_that(gpus, 'reads', 'read')} 100% with no process and no work"
    message += ": a kernel has outlived its program."
    who = (
        "`nvidia-smi --gpu-reset` as root" if snapshot.is_workstation else "ask the administrators"
    )
    advice = (
        f"Workers may still have it open. {_FIND_THEM} If there are none, it needs a reset: {who}."
    )
    return finding("leftover", "warning", gpus, message, advice, stop.since, stop.until)


def unowned_memory(jobs: JobIndex, host: HostHistory, patience: float) -> Iterator[Finding]:
    held = []
    since = now = host.now
    for gpu in host.gpus:
        use = None if gpu.processes else jobs.unlisted_use(host, gpu)
        if use is None or not use.held_since:
            continue
        if now - use.held_since >= patience and use.held_samples >= thresholds.LEAST_SAMPLES:
            held.append(gpu)
            since = min(since, use.held_since)
    if not held:
        return
    gpus = with_everyone(host, held)
    size = units.size(sum(leftover_bytes(each.gpu) for each in gpus))
    message = f"{gpus_that(gpus, 'has', 'have')} {size} in use, and no process is listed."
    advice = f"Workers of a program that died often keep it. {_FIND_THEM}"
    if host.snapshot.in_container:
        caveat = "This is a container, so the processes may be outside it: look from the host."
        advice = f"{caveat} {advice}"
    yield finding("leftover", "note", gpus, message, advice, since)
