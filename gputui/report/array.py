"""An array, or any jobs that are asked for together: how each went, and a request that fits all."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Optional

from msgspec import Struct
from msgspec.structs import asdict, replace

from gputui.base import units
from gputui.base.clock import Instant
from gputui.base.text import counted, listed
from gputui.model import ending as causes
from gputui.model import thresholds
from gputui.model.command import is_pool_worker, script_name, without_folder
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.model.job import most_at_once
from gputui.model.progress import Progress
from gputui.recording.catalog import Part
from gputui.recording.summary import Entry
from gputui.report.figures import GpuSummary, ProcessSummary, Report, tenths
from gputui.report.variation import outliers

_MOST_NAMED = 2  # in the outcome; the rows name the rest
_ERROR_TYPE = re.compile(r"\b[A-Z]\w*(Error|Exception)\b")
_TELL_OF_NEEDS = (causes.HOST_MEMORY, causes.TIME_LIMIT, causes.KILLED)
_NO_ENDING = "had no ending recorded"


class Element(Struct, kw_only=True):
    """One of the jobs. Field names are the JSON keys."""

    job: str  # as in 123_4
    state: Optional[str] = None  # the scheduler's, for one that has not ended: running or pending
    ending: Optional[Ending] = None
    command: Optional[str] = None
    start: Optional[Instant] = None
    end: Optional[Instant] = None
    gpu_count: Optional[int] = None
    utilization_mean_percent: Optional[float] = None
    gpu_memory_peak_bytes: Optional[int] = None  # of its fullest GPU
    memory_peak_bytes: Optional[int] = None
    progress: Optional[Progress] = None
    findings: list[Finding] = []
    request: Optional[str] = None
    is_recorded: bool = True
    odd: Optional[str] = None  # why it stands out, other than by failing

    @property
    def seconds(self) -> float | None:
        return None if self.start is None or self.end is None else self.end - self.start

    @property
    def failed(self) -> bool:
        return self.ending is not None and self.ending.failed

    @property
    def how_far(self) -> str | None:
        return replace(self.progress, seconds_left=None).brief() if self.progress else None

    @property
    def error_type(self) -> str | None:
        """As in KeyError, for an ordinary bug."""
        is_a_bug = self.ending and self.ending.failed and not self.ending.cause
        found = _ERROR_TYPE.search(self.ending.error or "") if self.ending and is_a_bug else None
        return found[0] if found else None

    @property
    def phrase(self) -> str:
        """The same for all that ended alike."""
        if self.ending is None:
            return f"is {self.state}" if self.state else _NO_ENDING
        if not self.failed:
            return "finished"
        if self.error_type:
            return f"failed with {self.error_type}"
        return Ending(cause=self.ending.cause).phrase if self.ending.cause else self.ending.phrase

    @property
    def brief(self) -> str | None:
        """For a narrow column."""
        if self.ending is None:
            return self.state
        return (self.error_type or self.ending.brief or "failed") if self.failed else "finished"


class Outcome(Struct):
    """The elements that ended alike."""

    phrase: str
    failed: bool
    jobs: list[str]

    def in_words(self) -> str:
        phrase = self.phrase
        if len(self.jobs) > 1:
            phrase = re.sub("^is ", "are ", re.sub("^was ", "were ", phrase))
            phrase = phrase.replace(" its ", " their ")
        return f"{len(self.jobs):,} {phrase}"


class ElementGpu(GpuSummary):
    job: Optional[str] = None

    def columns(self) -> dict[str, object]:
        columns = super().columns()
        columns["job"] = columns.pop("job")  # last, so that the others keep their places
        return columns


class ArrayReport(Report, kw_only=True):
    """Its lists are those of its elements' own reports, one after another."""

    outcomes: list[Outcome]
    elements: list[Element]  # the odd ones first
    unrecorded_count: int = 0  # of further elements, of which nothing is known

    @property
    def title(self) -> str:
        is_array = self.job and all(each.job.startswith(f"{self.job}_") for each in self.elements)
        if is_array:
            return f"Array {self.job}, {counted(len(self.elements) + self.unrecorded_count, 'element')}"
        return counted(len(self.elements), "job")

    def outcome_in_words(self) -> str:
        parts = []
        for outcome in self.outcomes:
            is_named = outcome.failed and len(outcome.jobs) <= _MOST_NAMED
            parts.append(outcome.in_words() + (f": {listed(outcome.jobs)}" if is_named else ""))
        if self.unrecorded_count:
            parts.append(f"{self.unrecorded_count:,} left no recording")
        return ", ".join(parts)

    def failures(self) -> list[tuple[Outcome, Element]]:
        """Each way of failing, with the first element that failed so."""
        by_job = {element.job: element for element in self.elements}
        return [(each, by_job[each.jobs[0]]) for each in self.outcomes if each.failed]

    def findings_by_kind(self) -> list[tuple[Finding, list[str]]]:
        """The gravest of each kind, and the elements that have one, its own first."""
        gravest: dict[str, Finding] = {}
        jobs: dict[str, dict[str, None]] = defaultdict(dict)
        pairs = [(finding, each.job) for each in self.elements for finding in each.findings]
        for finding, job in sorted(pairs, key=lambda pair: -pair[0].rank):
            gravest.setdefault(finding.kind, finding)
            jobs[finding.kind][job] = None
        return [(finding, list(jobs[kind])) for kind, finding in gravest.items()]

    @property
    def is_clear(self) -> bool:
        """Whether "no findings" would be good news."""
        has_all_finished = [outcome.phrase for outcome in self.outcomes] == ["finished"]
        is_all_seen = not self.unrecorded_count and all(each.is_recorded for each in self.elements)
        return has_all_finished and is_all_seen and not self.findings and not self.not_judged


def element_of(entry: Entry, report: Report | None) -> Element:
    """There is no report for a run that was never seen on a GPU."""
    element = Element(
        job=entry.name,
        ending=entry.ending,
        command=entry.command,
        start=entry.start,
        end=entry.end,
    )
    if report is None:
        return element
    element.start, element.end = report.start, report.end
    element.ending = report.ending
    element.gpu_count = report.gpu_count
    element.findings = report.findings
    element.request = report.request
    if not report.processes:
        return element  # whatever its GPUs did was not its doing
    element.gpu_memory_peak_bytes = _gpu_memory_peak(report)
    element.command = main_command(report) or entry.command
    if report.per_job:
        job = max(report.per_job, key=lambda each: each.end - each.start)
        element.utilization_mean_percent = job.utilization_mean_percent
        element.memory_peak_bytes = job.memory_peak_bytes
        element.progress = job.progress
    if element.utilization_mean_percent is None and not any(g.shared_seconds for g in report.gpus):
        element.utilization_mean_percent = tenths(entry.utilization_mean)
    return element


def main_command(report: Report) -> str | None:
    """Of what ran longest on a GPU, since a wrapper such as `bash job.sh` reads the same in every run."""
    own = [each for each in report.processes if each.command and not is_pool_worker(each.command)]
    main = max(own, key=lambda each: each.end - each.start, default=None)
    return without_folder(main.command or "") if main else None


def _gpu_memory_peak(report: Report) -> int | None:
    """On its fullest GPU, without what others held there."""
    peaks = []
    for gpu in report.gpus:
        own = [each for each in report.processes if (each.host, each.gpu) == (gpu.host, gpu.index)]
        held, whole = _memory_at_once(own), gpu.memory_peak_bytes
        peaks.append(min(held, whole or held) if gpu.shared_seconds else whole or held)
    return max(peaks) or None


def _memory_at_once(processes: Sequence[ProcessSummary]) -> int:
    """The sum of the memory peaks of those that ran at the same time."""
    holdings = []
    for each in processes:
        just_after_its_end = math.nextafter(each.end, math.inf)
        holdings.append((each.start, just_after_its_end, each.gpu_memory_peak_bytes or 0))
    return most_at_once(holdings)


def array_size(parts: Iterable[Part], job: str) -> int | None:
    """As Slurm told it to the elements' runs."""
    for header in (part.header for part in parts):
        if header and header.array_size and (header.array_job or "").startswith(f"{job}_"):
            return header.array_size
    return None


def array_report(
    job: str | None,
    elements: Sequence[Element],
    reports: Sequence[Report | None] = (),
    size: int | None = None,
) -> ArrayReport:
    """`reports` are those of the first elements, in their order. Any others need not be recorded."""
    recorded = [(each.job, report) for each, report in zip(elements, reports) if report]
    recorded.sort(key=lambda pair: _by_number(pair[0]))
    in_order = sorted(elements, key=lambda each: _by_number(each.job))
    findings = sorted((each for _, own in recorded for each in own.findings), key=lambda f: f.since)
    outcomes = _outcomes(in_order)
    request = _fits_all(in_order)
    return ArrayReport(
        job=job,
        start=min((each.start for each in elements if each.start), default=Instant(0)),
        end=max((each.end for each in elements if each.end), default=Instant(0)),
        gpus=[_of(name, gpu) for name, report in recorded for gpu in report.gpus],
        processes=[each for _, report in recorded for each in report.processes],
        findings=[replace(each, id=f"{each.kind}-{n}") for n, each in enumerate(findings, 1)],
        advice=_advice(in_order, request),
        intervals=[_of(name, gpu) for name, report in recorded for gpu in report.intervals],
        per_job=[each for _, report in recorded for each in report.per_job],
        request=request,
        not_judged=_not_judged(recorded),
        failed_jobs={each.job: each.ending for each in in_order if each.ending and each.failed},
        outcomes=outcomes,
        elements=_odd_first(in_order),
        unrecorded_count=max((size or 0) - len(elements), 0),
    )


def _by_number(job: str) -> list[str]:
    return [part.rjust(24, "0") for part in re.split(r"(\d+)", job)]


def _of(job: str, gpu: GpuSummary) -> GpuSummary:
    return ElementGpu(**asdict(gpu), job=job)


def _outcomes(elements: Sequence[Element]) -> list[Outcome]:
    """Those that finished, then failures with a known cause, other failures, and the rest."""
    alike = defaultdict(list)
    for element in sorted(elements, key=_outcome_order):
        alike[element.phrase].append(element)
    return [
        Outcome(phrase, group[0].failed, [each.job for each in group])
        for phrase, group in alike.items()
    ]


def _outcome_order(element: Element) -> tuple[bool, ...]:
    ending = element.ending
    return (True,) if ending is None else (False, ending.failed, ending.cause is None)


class _Figure(NamedTuple):
    value: Callable[[Element], float | None]
    words: str
    show: Callable[[float | None], str]
    least_difference: float  # however small the usual value is


_FIGURES = (
    _Figure(
        lambda each: each.seconds if each.ending else None,
        "took",
        units.duration,
        thresholds.ODD_SECONDS,
    ),
    _Figure(
        lambda each: each.utilization_mean_percent,
        "utilization",
        units.percent,
        thresholds.ODD_PERCENT,
    ),
    _Figure(
        lambda each: each.gpu_memory_peak_bytes, "GPU memory", units.size, thresholds.ODD_BYTES
    ),
    _Figure(lambda each: each.memory_peak_bytes, "RAM", units.size, thresholds.ODD_BYTES),
)


def _odd_first(elements: Sequence[Element]) -> list[Element]:
    """Failures, then findings and figures that most do not share. Otherwise they keep their order."""
    sound = [each for each in elements if not each.failed]
    reasons: list[tuple[float, str, str]] = []  # each with its weight and its job
    for figure in _FIGURES:
        for found in outliers(list(map(figure.value, sound)), figure.least_difference):
            value, usual = figure.show(found.value), figure.show(found.usual)
            reason = f"{figure.words} {value}, against {usual} for most"
            reasons.append((found.weight, sound[found.place].job, reason))
    has_kind = Counter(kind for each in sound for kind in {found.kind for found in each.findings})
    ended_count = sum(each.ending is not None for each in elements)
    for element in sound:
        if element.phrase == _NO_ENDING and ended_count > len(elements) / 2:
            reasons.append((1, element.job, "no ending: it is still running or was killed"))
        for finding in element.findings:
            if has_kind[finding.kind] <= len(sound) / 2:
                reasons.append((2 + finding.rank, element.job, finding.kind))
    weightiest = {job: (weight, reason) for weight, job, reason in sorted(reasons)}

    def order(element: Element) -> tuple[object, ...]:
        if element.failed:
            return False, *_outcome_order(element), element.phrase
        return True, -weightiest.get(element.job, (0,))[0]

    marked = [replace(each, odd=weightiest.get(each.job, (0, None))[1]) for each in elements]
    return sorted(marked, key=order)


def _tells_of_needs(element: Element) -> bool:
    """A bug says nothing of what a whole run takes, and would keep the others from asking for less."""
    cause = element.ending.cause if element.ending else None
    return element.request is not None and (not element.failed or cause in _TELL_OF_NEEDS)


def _fits_all(elements: Sequence[Element]) -> str | None:
    """The most of each flag that any of them needs. Unlike programs are not asked for together."""
    arrays = {each.job.partition("_")[0] for each in elements}
    if len(arrays) > 1 and len({script_name(each.command or "") for each in elements}) > 1:
        return None
    telling = list(filter(_tells_of_needs, elements)) or elements
    values = defaultdict(list)
    for element in telling:
        for flag in (element.request or "").split():
            name, _, value = flag.partition("=")
            values[name].append(value)
    # Each flag has one form, such as 12G or 1-02:00:00, in which a longer value is a larger one.
    flags = [f"{name}={max(each, key=lambda v: (len(v), v))}" for name, each in values.items()]
    return " ".join(flags) or None


def _advice(elements: Sequence[Element], request: str | None) -> list[str]:
    by_advice = defaultdict(list)
    for element in elements:
        if element.ending and element.ending.advice:
            by_advice[element.ending.advice].append(element.job)
    sentences = [f"{listed(jobs, 3)}: {advice}" for advice, jobs in by_advice.items()]
    if request is None:
        return sentences
    telling = sum(map(_tells_of_needs, elements))
    if telling == len(elements):
        return [*sentences, f"For a request that fits them all, ask for {request}"]
    if not telling:
        return [*sentences, f"None ran far enough to show what it needs, so keep to {request}"]
    others = f"For {len(elements) - telling:,} of them, what a whole run takes is unknown."
    return [*sentences, f"{others} For a request that fits all the rest, ask for {request}"]


def _not_judged(recorded: Sequence[tuple[str, Report]]) -> list[str]:
    """Each reason once, without the GPU or the job that it begins with."""
    jobs: dict[str, dict[str, None]] = defaultdict(dict)
    for job, report in recorded:
        for sentence in report.not_judged:
            jobs[sentence.partition(": ")[2] or sentence][job] = None
    return [f"{listed(names, 3)}: {reason}" for reason, names in jobs.items()]
