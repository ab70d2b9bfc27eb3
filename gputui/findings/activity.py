"""GPUs that do nothing: `stalled` and `idle`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from gputui.base import units
from gputui.base.text import counted, listed
from gputui.findings import thresholds
from gputui.findings.verdict import Verdict, finding, readable, tenants, workload
from gputui.history.hosts import HostHistory
from gputui.history.series import Tally
from gputui.history.tracks import GpuTrack, ProcessTrack
from gputui.model.metrics import CPU, PROCESS_UTILIZATION, UTILIZATION

_CHECKS = {
    "spinning on a CPU": "Spinning often means waiting for another rank: check every rank's log for one that failed.",
    "blocked on I/O": "Check the file system that the job reads and writes.",
    "stopped": "If it was stopped by mistake, resume it with the CONT signal.",
    "dead but not yet reaped": "Check the parent process, and workers that still have the GPU open.",
    "asleep": "Check the log for a deadlock, a dead data loader or a wait for input.",
    "mostly asleep": "Check the log: the job may be polling for something, or waiting for another rank.",
    "in an unknown state": "Check the job's log.",
}


def _quiet(host: HostHistory, patience: float) -> Iterator[tuple[GpuTrack, float, list[ProcessTrack], Tally | None]]:
    """GPUs at 0% for long enough: since when, the tenants that waited it out, and their earlier work if any."""
    now = host.snapshot.time
    for gpu in readable(host):
        if gpu.quiet_since is None or now - gpu.quiet_since < patience:
            continue
        waiting = [track for track in tenants(gpu) if now - track.first_seen >= patience]
        yield gpu, gpu.quiet_since, waiting, _earlier_work(gpu, gpu.quiet_since, waiting, patience)


def _earlier_work(gpu: GpuTrack, quiet_since: float, waiting: list[ProcessTrack], patience: float) -> Tally | None:
    arrival = min((track.first_seen for track in waiting), default=quiet_since)
    if arrival >= quiet_since:
        return None
    someone_left = gpu.left_at > quiet_since - patience
    if someone_left and all(track.series.total(PROCESS_UTILIZATION).peak == 0 for track in waiting):
        return None  # the work was a neighbour's, who has finished
    enough = 100 * min(thresholds.WORK_SECONDS, patience / 10)
    if gpu.last_work.integral >= enough:
        return gpu.last_work
    work = gpu.series.between(UTILIZATION, arrival, quiet_since - 1e-3)
    return work if work.integral >= enough else None


def _doing(track: ProcessTrack, patience: float) -> str:
    state = track.process.state
    by_state = {"disk-sleep": "blocked on I/O", "stopped": "stopped", "zombie": "dead but not yet reaped"}
    if state in by_state:
        return by_state[state]
    cpu = track.series.between(CPU, track.last_seen - patience / 2, track.last_seen).mean
    if cpu is None:
        return "in an unknown state"
    if cpu >= thresholds.SPINNING_CPU_PERCENT:
        return "spinning on a CPU"
    return "asleep" if cpu < thresholds.ASLEEP_CPU_PERCENT else "mostly asleep"


def _named(gpus: list[GpuTrack]) -> str:
    return ("GPU " if len(gpus) == 1 else "GPUs ") + listed(gpu.gpu.index for gpu in gpus)


def stalled(host: HostHistory, patience: float) -> Iterator[Verdict]:
    groups: dict[object, list[tuple[GpuTrack, float, list[ProcessTrack], Tally]]] = {}
    for gpu, since, waiting, work in _quiet(host, patience):
        if work:
            groups.setdefault(workload(waiting[0].process), []).append((gpu, since, waiting, work))
    for subject, group in groups.items():
        gpus = [gpu for gpu, *_ in group]
        ranks = list({track.process.pid: track for _, _, waiting, _ in group for track in waiting}.values())
        before = sum(work.mean or 0 for *_, work in group) / len(group)
        states = Counter(_doing(track, patience) for track in ranks).most_common()
        doing = states[0][0] if len(states) == 1 else listed(f"{state} ({count})" for state, count in states)
        sharing = max(len(gpu.processes) for gpu in gpus)
        which = "each" if gpus[1:] else "the"
        company = f"with {sharing} sharing {which} GPU" if sharing > 1 else f"alone on {which} GPU"
        message = (
            f"{_named(gpus)} fell from {before:.0f}% to 0%; {counted(len(ranks), 'process')} "
            f"{'is' if len(ranks) == 1 else 'are'} {doing}, {company}."
        )
        advice = " ".join(_CHECKS[state] for state, _ in states) + " `py-spy dump` or gdb shows where a process waits."
        since = min(since for _, since, *_ in group)
        yield subject, finding("stalled", "warning", host, gpus, since, message, advice, ranks)


def idle(host: HostHistory, patience: float) -> Iterator[Verdict]:
    now = host.snapshot.time
    for gpu, since, waiting, work in _quiet(host, patience):
        loading = any(now - track.grew_at < patience / 2 for track in waiting)
        if waiting and not work and not loading:
            sizes = [size for track in waiting if (size := track.process.gpu_memory_bytes) is not None]
            who = f"PID {waiting[0].process.pid} holds" if len(waiting) == 1 else f"{len(waiting)} processes hold"
            message = f"{_named([gpu])} has done no work, while {who} {units.size(sum(sizes)) if sizes else 'memory'}."
            advice = "If this is a forgotten notebook or server, end it. If not, check that the code runs on the GPU."
            since = max(since, min(track.first_seen for track in waiting))
            yield gpu.gpu.key, finding("idle", "warning", host, [gpu], since, message, advice, waiting)
        elif gpu.gpu.allocated_to and not gpu.processes and now - gpu.occupied_at >= patience:
            message = f"{_named([gpu])} was given to job {gpu.gpu.allocated_to}, which runs nothing on it."
            advice = "Check that the program uses every GPU that it asks for, or ask for fewer."
            yield gpu.gpu.key, finding("idle", "warning", host, [gpu], max(since, gpu.occupied_at), message, advice)
