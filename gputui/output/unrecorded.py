"""The report of a job that was not recorded, as text, CSV and a page."""

from __future__ import annotations

import time
from collections.abc import Sequence

from msgspec.structs import asdict

from gputui.base import units
from gputui.base.text import counted, listed
from gputui.model.ending import Ending
from gputui.model.progress import Progress
from gputui.output.html.markup import document, tag
from gputui.output.html.page import footer, with_code
from gputui.output.tables import csv_bytes
from gputui.render.line import BOLD, DIM, PLAIN, Line, paragraph
from gputui.report.unrecorded import SlurmSummary, UnrecordedReport
from gputui.slurm.reasons import why_pending

_LABEL_WIDTH = 5


def as_lines(report: UnrecordedReport, width: int) -> list[Line]:
    has_failed = report.ending is not None and report.ending.failed
    lines = paragraph(_title(report), width, style=BOLD)
    lines += paragraph(_circumstances(report), width, style=DIM)
    lines += paragraph(_verdict(report), width, style=BOLD if has_failed else PLAIN)
    for sentence in _from_the_log(report):
        lines += paragraph(sentence, width)
    lines += [[(f" Log: {path}", DIM)] for path in report.logs]
    for part in report.slurm:
        lines.append([])
        if len(report.slurm) > 1:
            lines.append([(f" {_component(part)}", BOLD)])
        for label, text in _figures(part).items():
            lines += paragraph(text, width, [(f" {label:{_LABEL_WIDTH}} ", DIM)])
    for lead, sentences in _closing(report).items():
        lines += [[], *paragraph(" ".join(sentences), width, [(f" {lead}: ", BOLD)])]
    return lines


def as_html(report: UnrecordedReport) -> bytes:
    has_failed = report.ending is not None and report.ending.failed
    header = tag("header", tag("h1", _title(report)), tag("p.faint", _circumstances(report)))
    card = tag("section.card")
    card.append(tag("p.ending.critical" if has_failed else "p.ending", _verdict(report)))
    card.extend(tag("p", sentence) for sentence in _from_the_log(report))
    card.extend(tag("p.faint", "Log: ", tag("code", path)) for path in report.logs)
    for part in report.slurm:
        if len(report.slurm) > 1:
            card.append(tag("h3", _component(part)))
        for label, text in _figures(part).items():
            card.append(tag("p", tag("strong", f"{label}: "), text))
    sections = []
    for title, sentences in _closing(report).items():
        paragraphs = [tag("p", *with_code(sentence)) for sentence in sentences]
        sections.append(tag("section", tag("h2", title), tag("div.card", *paragraphs)))
    return document(_title(report), [header, card, *sections, footer(time.time())])


def as_csv(reports: Sequence[UnrecordedReport]) -> bytes:
    progress_columns = [f"progress_{key}" for key in Progress.__struct_fields__]
    rows: list[Sequence[object]] = [
        [*SlurmSummary.__struct_fields__, *Ending.__struct_fields__, *progress_columns]
    ]
    for report in reports:
        ending = asdict(report.ending or Ending()).values()
        progress = [getattr(report.progress, key, None) for key in Progress.__struct_fields__]
        forgotten = dict.fromkeys(SlurmSummary.__struct_fields__) | {"job": report.job}
        for part in list(map(asdict, report.slurm)) or [forgotten]:
            rows.append([*part.values(), *ending, *progress])
    return csv_bytes(rows)


def _title(report: UnrecordedReport) -> str:
    if not report.slurm:
        return f"Job {report.job}"
    nodes = listed(dict.fromkeys(part.nodes for part in report.slurm if part.nodes))
    title = f"Job {report.job} ({report.slurm[0].name})"
    return f"{title} on {nodes}" if nodes else title


def _circumstances(report: UnrecordedReport) -> str:
    if not report.slurm:
        return "No recording has this id, so this is from its log."
    job = report.slurm[0]
    facts = [job.user]
    if job.start and job.end:
        facts.append(f"{units.date_and_time(job.start)} to {units.time_of_day(job.end, job.start)}")
    elif job.start:
        facts.append(f"since {units.date_and_time(job.start)}")
    elif job.submitted:
        facts.append(f"submitted {units.date_and_time(job.submitted)}")
    sources = "Slurm and its log" if report.logs else "Slurm"
    return f"{', '.join(facts)}. From {sources}: no recording has this id."


def _verdict(report: UnrecordedReport) -> str:
    ending = report.ending
    if not report.slurm:
        return f"It {ending.phrase}." if ending else "How it ended is unknown."
    job = report.slurm[0]
    if ending is None:
        return _present_state(next((part for part in report.slurm if not part.end), job))
    state = f"{job.state} by {job.cancelled_by}" if job.cancelled_by else job.state
    when = "" if job.start else " before it started"
    return f"It {ending.phrase}{when}. Slurm's state: {state}."


def _present_state(job: SlurmSummary) -> str:
    sentence = f"It is {job.state.lower().replace('_', ' ')}"
    if job.reason:
        sentence += f": it {why_pending(job.reason).words}"
    if job.expected_start:
        sentence += f". Slurm expects to start it at {units.date_and_time(job.expected_start)[:16]}"
    return sentence + "."


def _from_the_log(report: UnrecordedReport) -> list[str]:
    sentences = []
    if report.ending and report.ending.error_sentence:
        sentences.append(report.ending.error_sentence)
    if report.progress:
        sentences.append(f"Last progress: {report.progress.in_words()}.")
    elif report.logs:
        sentences.append("The log shows no steps that advance.")
    return sentences


def _component(part: SlurmSummary) -> str:
    place = f" on {part.nodes}" if part.nodes else ""
    return f"{part.job}{place}: {part.state}"


def _figures(job: SlurmSummary) -> dict[str, str]:
    return {"Time": _time(job), "RAM": _ram(job), "CPU": _cpu(job), "GPUs": _gpus(job)}


def _time(job: SlurmSummary) -> str:
    limit = job.time_limit_seconds
    if job.elapsed_seconds is None:
        return f"limit {units.duration(limit)}" if limit else "no limit of its own"
    elapsed = units.duration(job.elapsed_seconds)
    if not limit:
        return f"{elapsed}, with no limit of its own"
    return f"{elapsed} of {units.duration(limit)} ({job.elapsed_seconds / limit:.0%})"


def _ram(job: SlurmSummary) -> str:
    peak, limit = job.memory_peak_bytes, job.memory_limit_bytes
    where = " on a node" if job.node_count > 1 else ""
    if peak is None:
        return f"limit {units.size(limit)}{where}"
    of_limit = f" of {units.size(limit)} ({peak / limit:.0%})" if limit else ""
    return f"peak {units.size(peak)}{of_limit}{where}, as sampled; it may include cached files"


def _cpu(job: SlurmSummary) -> str:
    cores = units.UNKNOWN if job.cores is None else counted(job.cores, "core")
    if job.cores_used_mean is None:
        return cores
    return f"{job.cores_used_mean:.1f} of {cores} in use"


def _gpus(job: SlurmSummary) -> str:
    parts = ["none that Slurm accounts" if job.gpu_count is None else str(job.gpu_count)]
    has_several = job.gpu_count != 1
    if job.utilization_peak_percent is not None:
        utilization = f"peak utilization {units.percent(job.utilization_peak_percent)}"
        parts.append(f"{utilization} on average" if has_several else utilization)
    if job.gpu_memory_peak_bytes is not None:
        memory = f"peak memory {units.size(job.gpu_memory_peak_bytes)}"
        parts.append(f"{memory} in all" if has_several else memory)
    return ", ".join(parts)


def _closing(report: UnrecordedReport) -> dict[str, list[str]]:
    sections = {"Unknown": report.not_judged, "Next": report.advice}
    return {title: sentences for title, sentences in sections.items() if sentences}
