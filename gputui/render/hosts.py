"""A host's own figures, as the header or as a line above its GPUs."""

from __future__ import annotations

from gputui.base import units
from gputui.base.text import fit, shorten_middle
from gputui.model.snapshot import Snapshot
from gputui.render.findings import mark_of
from gputui.render.frame import Frame
from gputui.render.gpu_rows import one_cell_each
from gputui.render.line import BOLD, CRITICAL, DIM, PLAIN, Line
from gputui.render.shown_gpu import ShownGpu


def labelled(label: str, value: str) -> Line:
    return [(f"  {label} ", DIM), (value, PLAIN)]


def host_facts(snapshot: Snapshot) -> list[Line]:
    """Separate pieces, the most useful first."""
    if snapshot.error:
        return [_error(snapshot)]
    facts = []
    if snapshot.memory_total_bytes is not None:
        memory = units.size_of_total(snapshot.memory_used_bytes, snapshot.memory_total_bytes)
        facts.append(labelled("CPU", units.percent(snapshot.cpu_percent).rjust(3)))
        facts.append(labelled("RAM", memory))
    return facts


def versions(snapshot: Snapshot) -> list[Line]:
    """They seldom differ between hosts, so only a host that is shown alone has them."""
    known = {"driver": snapshot.driver, "CUDA": snapshot.cuda}
    return [
        [span for name, version in known.items() if version for span in labelled(name, version)]
    ]


def _error(snapshot: Snapshot) -> Line:
    text = snapshot.error
    if snapshot.stale_seconds:
        text = f"no data for {units.duration(snapshot.stale_seconds)}: {text}"
    return [(f"  {text}", CRITICAL)]


def host_title(snapshot: Snapshot, with_versions: bool = False) -> Line:
    line: Line = [(f" {snapshot.host}", BOLD)]
    for fact in host_facts(snapshot) + (versions(snapshot) if with_versions else []):
        line += fact
    return line


def folded_host(frame: Frame, snapshot: Snapshot, name_width: int, most_gpus: int) -> Line:
    """A whole host in one line."""
    gpus = frame.gpus_by_host[snapshot.host]
    name = fit(shorten_middle(snapshot.host, name_width), name_width)
    line = [(f" {name} ", BOLD), *one_cell_each(frame, gpus)]
    if snapshot.error:
        return line + _error(snapshot)
    padding = " " * (most_gpus - len(gpus))
    line.append((f"{padding} {units.percent(_mean_utilization(gpus)):>4}  ", PLAIN))
    findings = []
    for shown in gpus:
        findings += shown.findings
    if findings:
        gravest = max(findings, key=lambda finding: finding.rank)
        mark, style = mark_of([gravest])
        return [*line, (f"{mark} {gravest.kind}", style), (f" {gravest.message}", PLAIN)]
    return [*line, (_occupants(snapshot, gpus), PLAIN)]


def _mean_utilization(gpus: list[ShownGpu]) -> float | None:
    loads = [s.gpu.utilization_percent for s in gpus if s.gpu.utilization_percent is not None]
    if not loads:
        return None
    return sum(loads) / len(loads)


def _occupants(snapshot: Snapshot, gpus: list[ShownGpu]) -> str:
    users = set()
    for shown in gpus:
        for process in shown.processes:
            users.add("you" if snapshot.is_mine(process) else process.user or "unknown")
    words = sorted(users)
    if free := sum(shown.gpu.free for shown in gpus):
        words.append(f"{free} free")
    return ", ".join(words)
