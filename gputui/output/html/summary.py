"""What a page opens with: how the time was spent, how the job ended, and its main figures."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from gputui.base import units
from gputui.base.text import counted
from gputui.model import thresholds
from gputui.model.ending import Ending
from gputui.output.html.markup import folded, tag
from gputui.report.figures import GpuSummary, JobSummary, Report

_OPEN_JOBS = 6
_MOST_JOBS = 100


def summary_section(report: Report) -> Element:
    section = tag("section.card")
    jobs = [use for use in report.per_job if use.times]
    if len(jobs) == 1:
        (only,) = jobs
        section.append(_time_spent(only, _headline(only, report.gpus)))
    else:
        section.extend(_several_jobs(jobs))
    if report.ending:
        section.extend(_ending(report.ending))
    if failed := report.failed_jobs_in_words():
        section.append(tag("p.ending.critical", failed))
    section.append(_key_figures(report))
    return section


def _headline(use: JobSummary, gpus: Sequence[GpuSummary]) -> Element:
    """A starved job does some work in nearly every sample, so that share alone would flatter it."""
    share = use.times["working"] / sum(use.times.values())
    headline = f"Working for {share:.0%} of the time"
    utilization = _mean_utilization(gpus)
    if utilization is not None and utilization < thresholds.FLATTERING_SHARE * 100 * share:
        headline += f", but mean utilization was only {utilization:.0f}%"
    return tag("p.headline", headline)


def _several_jobs(jobs: Sequence[JobSummary]) -> list[Element]:
    largest_first = sorted(jobs, key=lambda use: -use.gpu_count * (use.end - use.start))
    blocks = []
    for use in largest_first[:_MOST_JOBS]:
        facts = filter(None, [use.user, counted(use.gpu_count, "GPU")])
        title = tag("h3", use.title, " ", tag("span.faint", ", ".join(facts)))
        blocks.append(_time_spent(use, title))
    return folded(blocks, _OPEN_JOBS, "more job")


def _time_spent(use: JobSummary, title: Element) -> Element:
    total = sum(use.times.values())
    bar = tag("div.spent", aria_hidden="true")
    legend = tag("ul.legend")
    for activity, seconds in use.times.items():
        if not seconds:
            continue
        bar.append(tag(f"i.{activity}", style=f"flex-grow: {100 * seconds / total:.2f}"))
        figures = tag("span.faint", f" {units.duration(seconds)} ({seconds / total:.0%})")
        legend.append(tag("li", tag(f"i.key.{activity}"), activity, figures))
    block = tag("div.job", title, bar, legend)
    if use.progress:
        block.append(tag("p", f"Last seen at {use.progress.in_words()}."))
    if bottleneck := use.bottleneck_in_words():
        block.append(tag("p", bottleneck))
    if limits := use.limits_in_words():
        block.append(tag("p.faint", limits + "."))
    return block


def _ending(ending: Ending) -> list[Element]:
    kind = "p.ending.critical" if ending.failed else "p.ending"
    parts = [tag(kind, f"The command {ending.phrase}.")]
    if ending.error:
        parts.append(tag("p", f"{ending.error_title}: ", tag("code", ending.error)))
    if ending.log:
        parts.append(tag("p.faint", "Log: ", tag("code", ending.log)))
    return parts


def _key_figures(report: Report) -> Element:
    gpus = report.gpus
    figures = {"observed": units.duration(report.observed_seconds)}
    if (utilization := _mean_utilization(gpus)) is not None:
        figures["mean utilization"] = units.percent(utilization)
    fullest = max(_as_used(gpus), key=lambda use: use.memory_peak_bytes or 0)
    if fullest.memory_peak_bytes is not None:
        peak = units.size_of_total(fullest.memory_peak_bytes, fullest.memory_total_bytes)
        figures["peak GPU memory"] = peak
    energies = [use.energy_joules for use in gpus if use.energy_joules is not None]
    if energies:
        figures["GPU energy"] = units.energy(sum(energies))
    tiles = tag("dl.tiles")
    for name, value in figures.items():
        tiles.append(tag("div", tag("dt.faint", name), tag("dd", value)))
    return tiles


def _as_used(gpus: Sequence[GpuSummary]) -> list[GpuSummary]:
    """With the slices that were used in place of a split GPU."""
    whole = [use for use in gpus if not use.slices]
    return [*whole, *(part for use in gpus for part in use.slices)]


def _mean_utilization(gpus: Sequence[GpuSummary]) -> float | None:
    seconds = integral = 0.0
    for use in _as_used(gpus):
        if use.utilization_mean_percent is not None:
            seconds += use.observed_seconds
            integral += use.observed_seconds * use.utilization_mean_percent
    if not seconds:
        return None
    return integral / seconds
