"""Runs side by side, each against the first. Field names are the JSON keys."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple, Optional

from msgspec import Struct
from msgspec.structs import replace

from gputui.base import units
from gputui.base.clock import Instant
from gputui.base.text import counted, listed
from gputui.model.command import differing_arguments
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.model.profile import Shares, samples_in
from gputui.model.progress import significant
from gputui.model.snapshot import VERSION
from gputui.report.array import main_command
from gputui.report.figures import JobSummary, Report
from gputui.report.steady import SteadyFigures
from gputui.report.variation import HIGHER, TOO_SHORT, WITHIN_VARIATION, Measure

MOST_RUNS = len(ascii_uppercase)
_MOST_SHARES = 4
_SIZES_A_STEP = re.compile(r"batch|\b[mg]?bsz?\b|accum|seq[-_]?len|block[-_]size|^-b$", re.I)
_LIMITS = {
    "workers": "its data workers",
    "cores": "too few CPU cores",
    "io": "reading its input",
    "main_process": "its main process",
    "network": "the network",
    "sleep": "a sleep in its code",
    "copying": "copies to the GPU",
    "launches": "launching kernels",
    "python": "its own Python",
    "ranks": "other ranks",
    "tensor": "tensor cores",
    "memory": "memory bandwidth",
    "fp32": "FP32 arithmetic",
    "fp64": "FP64 arithmetic",
    "pcie": "copies over PCIe",
    "small_kernels": "small kernels",
    "power": "the power limit",
}


class ComparedRun(Struct, kw_only=True):
    label: str = ""  # A, B, …
    job: str
    command: Optional[str]
    start: Instant
    end: Instant
    ending: Optional[Ending]
    gpu_count: int
    gpu_names: list[str]
    steady_seconds: float
    stopped_seconds: float
    findings: list[str]  # their kinds
    limited_by: Optional[str]
    times: dict[str, float]  # in seconds: working, waiting, idle and starting
    profile: Shares
    figures: dict[str, Measure]


class Comparison(Struct, kw_only=True):
    version: int = VERSION
    runs: list[ComparedRun]
    arguments: dict[str, list[Optional[str]]]
    verdicts: list[str]
    cautions: list[str]


class ComparedFigure(NamedTuple):
    key: str
    title: str
    show: Callable[[float], str]


def _three_digits(value: float) -> str:
    return significant(float(f"{value:.3g}"))


def _joules(value: float) -> str:
    return f"{_three_digits(value)} J" if value < 1000 else f"{_three_digits(value / 1000)} kJ"


SPEED = ComparedFigure("steps_per_second", "steps a second", _three_digits)
FIGURES = (
    SPEED,
    ComparedFigure("utilization_percent", "utilization", units.percent),
    ComparedFigure("gpu_memory_peak_bytes", "peak GPU memory", units.size),
    ComparedFigure("joules_per_step", "energy a step", _joules),
)


def compared_run(
    job: str, command: str | None, report: Report, steady: SteadyFigures
) -> ComparedRun:
    longest = max(report.per_job, key=lambda each: each.end - each.start, default=None)
    return ComparedRun(
        job=job,
        command=main_command(report) or command,
        start=report.start,
        end=report.end,
        ending=report.ending,
        gpu_count=report.gpu_count,
        gpu_names=sorted({gpu.name for gpu in report.gpus if gpu.name}),
        steady_seconds=round(steady.seconds, 1),
        stopped_seconds=round(steady.stopped_seconds, 1),
        findings=list(dict.fromkeys(finding.kind for finding in report.findings)),
        limited_by=_limit(report.findings, longest),
        times=longest.times if longest else {},
        profile=steady.profile,
        figures={figure.key: getattr(steady, figure.key) for figure in FIGURES},
    )


def _limit(findings: Sequence[Finding], job: JobSummary | None) -> str | None:
    """What keeps its GPUs from being busy, or else the part of them that is."""
    for finding in findings:
        if finding.kind == "underused" and finding.cause:
            return finding.cause
    return job.bottleneck.kind if job and job.bottleneck else None


def comparison_of(runs: Sequence[ComparedRun]) -> Comparison:
    first = replace(runs[0], label="A")
    others = []
    for label, run in zip(ascii_uppercase[1:], runs[1:]):
        figures = {key: each.against(first.figures[key]) for key, each in run.figures.items()}
        others.append(replace(run, label=label, figures=figures))
    labelled = [first, *others]
    commands = [run.command for run in runs if run.command]
    arguments = differing_arguments(commands) if len(commands) == len(runs) else {}
    return Comparison(
        runs=labelled,
        arguments=arguments,
        verdicts=[_verdict(run, first) for run in others],
        cautions=list(_cautions(labelled, list(arguments))),
    )


def _verdict(run: ComparedRun, first: ComparedRun) -> str:
    speed, usual = run.figures[SPEED.key], first.figures[SPEED.key]
    pair = f"{run.label} and {first.label}"
    if speed.verdict is None or speed.ratio is None:
        blind = [each.label for each in (first, run) if not each.figures[SPEED.key].value]
        return f"The speed of {pair} cannot be compared: no steps were seen in {listed(blind)}."
    if speed.verdict == TOO_SHORT:
        short = [each for each in (first, run) if each.figures[SPEED.key].variation is None]
        seen = listed(f"{units.duration(each.steady_seconds)} in {each.label}" for each in short)
        return f"Too short to tell whether {pair} differ in speed: the steady work is {seen}."
    if speed.verdict == WITHIN_VARIATION:
        share = max(speed.variation or 0, usual.variation or 0) / (usual.value or 1)
        return f"{pair} differ in speed by no more than their own variation of {share:.0%}."
    way = "faster" if speed.verdict == HIGHER else "slower"
    return f"{run.label} is {way} than {first.label}: {speed.ratio:.2f} times the steps a second."


def _cautions(runs: Sequence[ComparedRun], arguments: Sequence[str]) -> Iterator[str]:
    """What would make a ratio mislead."""
    for run in runs:
        if run.ending and run.ending.failed:
            yield f"{run.label} {run.ending.phrase}."
        if run.stopped_seconds:
            stopped = units.duration(run.stopped_seconds)
            yield f"The figures of {run.label} leave out {stopped} in which it had stopped."
    if sum(bool(run.figures[SPEED.key].value) for run in runs) < 2:
        return
    unlike = [name for name in arguments if _SIZES_A_STEP.search(name) or name == "script"]
    if len({run.gpu_count for run in runs}) > 1:
        unlike.append("the number of GPUs")
    if unlike:
        yield f"They differ in {listed(unlike)}, so a step may not be the same work in each."


class Cell(NamedTuple):
    text: str
    variation: str = ""
    ratio: str = ""
    differs: bool = False


LEGEND = (
    "± is a run's own variation over its steady phase, and ratios are to A. "
    "~ marks a ratio within that variation, and ? one of runs too short to tell."
)


def rows_of(comparison: Comparison) -> list[tuple[str, list[Cell]]]:
    """A title and a cell for each run, as the text and the page both show them."""
    runs = comparison.runs
    rows = []
    for figure in FIGURES:
        rows.append((figure.title, [_cell(run.figures[figure.key], figure) for run in runs]))
    words: dict[str, list[str | None]] = {
        "limited by": [_LIMITS.get(run.limited_by or "", run.limited_by) for run in runs],
        "its GPUs' time": [_shares_in_words(run.times) for run in runs],
        "its code's time": _profiles_in_words(runs),
        "findings": [", ".join(run.findings) or None for run in runs],
        "GPUs": list(map(_hardware, runs)),
        "time": [_time(run) for run in runs],
        "ended": [run.ending.brief if run.ending else None for run in runs],
    }
    for name, values in comparison.arguments.items():
        words[name] = ["not given" if value is None else value or "given" for value in values]
    for title, texts in words.items():
        if any(texts):
            rows.append((title, [Cell(text or units.UNKNOWN) for text in texts]))
    return rows


def _shares_in_words(amounts: Mapping[str, float]) -> str | None:
    """The largest few, a line for each."""
    total = sum(amounts.values())
    largest = sorted(amounts.items(), key=lambda item: -item[1])[:_MOST_SHARES]
    lines = [f"{amount / total:.0%} {name}" for name, amount in largest if amount >= total / 100]
    return "\n".join(lines) or None


def _profiles_in_words(runs: Sequence[ComparedRun]) -> list[str | None]:
    if not any(samples_in(run.profile) for run in runs):
        return []
    cells: list[str | None] = []
    for run in runs:
        samples: dict[str, float] = defaultdict(float)
        for share in run.profile:
            samples[", ".join(filter(None, [share.activity, share.location]))] += share.samples
        cells.append(_shares_in_words(samples) or "not sampled")
    return cells


def _hardware(run: ComparedRun) -> str | None:
    names = listed(name.removeprefix("NVIDIA ") for name in run.gpu_names)
    return f"{run.gpu_count} {names}" if names else counted(run.gpu_count, "GPU")


def _time(run: ComparedRun) -> str | None:
    return f"{units.duration(run.end - run.start)}, {units.duration(run.steady_seconds)} steady"


def _cell(measure: Measure, figure: ComparedFigure) -> Cell:
    if measure.value is None:
        return Cell(units.UNKNOWN)
    variation = ratio = ""
    if measure.variation is not None and measure.value:
        variation = f"±{measure.variation / measure.value:.0%}"
    if measure.ratio is not None:
        form = {WITHIN_VARIATION: "~{}", TOO_SHORT: "{}?"}.get(measure.verdict or "", "{}")
        ratio = form.format(f"{measure.ratio:.2f}x")
    return Cell(figure.show(measure.value), variation, ratio, measure.differs)
