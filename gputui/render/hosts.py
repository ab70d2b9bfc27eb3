"""A host's own figures, as the header or as a line above its GPUs."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import fit, shorten_middle
from gputui.model.snapshot import Snapshot
from gputui.render.gpu_rows import marks
from gputui.render.line import BOLD, CRITICAL, DIM, PLAIN, Line
from gputui.render.scene import GpuView, mark_of


def host_facts(snapshot: Snapshot) -> list[Line]:
    """Separate pieces, the most useful first."""
    if snapshot.error:
        seen = f"no data for {units.duration(snapshot.stale_seconds)}: " if snapshot.stale_seconds else ""
        return [[(f"  {seen}{snapshot.error}", CRITICAL)]]
    facts = {
        "CPU": units.percent(snapshot.cpu_percent).rjust(3),
        "RAM": units.size_of_total(snapshot.memory_used_bytes, snapshot.memory_total_bytes),
        "driver": snapshot.driver or units.UNKNOWN,
        "CUDA": snapshot.cuda or units.UNKNOWN,
    }
    return [[(f"  {label} ", DIM), (value, PLAIN)] for label, value in facts.items()]


def host_title(snapshot: Snapshot) -> Line:
    return [(f" {snapshot.host}", BOLD), *(span for fact in host_facts(snapshot) for span in fact)]


def folded_host(snapshot: Snapshot, views: Sequence[GpuView], name_width: int, most_gpus: int) -> Line:
    line: Line = [(f" {fit(shorten_middle(snapshot.host, name_width), name_width)} ", BOLD), *marks(views)]
    if snapshot.error:
        return line + host_facts(snapshot)[0]
    loads = [view.gpu.utilization_percent for view in views if view.gpu.utilization_percent is not None]
    mean = units.percent(sum(loads) / len(loads) if loads else None)
    line.append((f"{' ' * (most_gpus - len(views))} {mean:>4}  ", PLAIN))
    findings = sorted((finding for view in views for finding in view.findings), key=lambda finding: -finding.rank)
    if findings:
        mark, style = mark_of(findings)
        return [*line, (f"{mark} {findings[0].kind}", style), (f" {findings[0].message}", PLAIN)]
    free = sum(view.gpu.free for view in views)
    users = sorted({"you" if snapshot.is_mine(p) else p.user or "unknown" for view in views for p in view.processes})
    return [*line, (", ".join(users + [f"{free} free"] * bool(free)), PLAIN)]
