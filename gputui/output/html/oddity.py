"""Which of a job's GPUs differ from the rest, and so are worth a look first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputui.base import units
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.report.figures import GpuSummary
from gputui.report.variation import outliers


class Oddity(NamedTuple):
    weight: float  # the oddest has the most
    reason: str


class _Figure(NamedTuple):
    name: str
    value: Callable[[GpuSummary], float | None]
    show: Callable[[float | None], str]
    least_difference: float  # however small the usual value is


_FIGURES = (
    _Figure(
        "mean utilization",
        lambda use: use.utilization_mean_percent,
        units.percent,
        thresholds.ODD_PERCENT,
    ),
    _Figure("mean power", lambda use: use.power_mean_watts, units.watts, thresholds.ODD_WATTS),
    _Figure("peak memory", lambda use: use.memory_peak_bytes, units.size, thresholds.ODD_BYTES),
)


def oddities(gpus: Sequence[GpuSummary], findings: Sequence[Finding]) -> dict[int, Oddity]:
    """By position in `gpus`."""
    candidates = _by_findings(gpus, findings)
    for figure in _FIGURES:
        candidates += _by_figure(gpus, figure)
    return dict(sorted(candidates, key=lambda candidate: candidate[1].weight))


def _by_findings(
    gpus: Sequence[GpuSummary], findings: Sequence[Finding]
) -> list[tuple[int, Oddity]]:
    """A trouble that most GPUs have makes none of them odd, even if each has a finding of its own."""
    by_reason: dict[str, dict[int, Oddity]] = defaultdict(dict)
    for finding in findings:
        reason = "the others wait for it" if finding.waits_for else finding.kind
        for position, use in enumerate(gpus):
            if _blames(finding, use):
                by_reason[reason][position] = Oddity(2 + finding.rank, reason)
    found: list[tuple[int, Oddity]] = []
    for blamed in by_reason.values():
        if len(blamed) <= len(gpus) / 2:
            found += blamed.items()
    return found


def _blames(finding: Finding, use: GpuSummary) -> bool:
    if finding.waits_for:
        return any(rank.host == use.host and rank.gpu == use.index for rank in finding.waits_for)
    return finding.concerns_gpu(use.host, use.index)


def _by_figure(gpus: Sequence[GpuSummary], figure: _Figure) -> list[tuple[int, Oddity]]:
    found = []
    for each in outliers(list(map(figure.value, gpus)), figure.least_difference):
        usual = figure.show(each.usual)
        reason = f"{figure.name} {figure.show(each.value)}, where most have {usual}"
        found.append((each.place, Oddity(each.weight, reason)))
    return found
