"""All that the list knows of one job, in sentences, and the line that sums up the list."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import counted, listed, shorten
from gputui.model import listed_job as states
from gputui.model.listed_job import JobRow, ListedJob
from gputui.render.findings import in_brief
from gputui.render.job_table import OLD_SECONDS
from gputui.render.line import DIM, PLAIN, Line, line_width, paragraph, text_of


def details(row: JobRow, width: int, most_lines: int) -> list[Line]:
    """The most telling first. What does not fit is cut."""
    job = row.job
    lines: list[Line] = []
    if job.findings:
        room = max(most_lines - 1, 1)
        lines += in_brief(job.findings, time.time(), width, room, len(job.hosts) > 1)
    for sentence in filter(None, _of_array(row) if row.elements else _of_job(job)):
        lines += paragraph(sentence, width, style=DIM if job.findings else PLAIN)
    if job.findings:
        advice = paragraph(job.findings[0].advice, width, [(" › ", DIM)])
        lines += advice if len(lines) < most_lines else []
    if len(lines) > most_lines > 0:
        rest = " ".join(text_of(line).strip() for line in lines[most_lines - 1 :])
        *lead, (_, style) = lines[most_lines - 1]
        rest = rest.removeprefix(text_of(lead).strip()).lstrip()
        lines[most_lines - 1] = [*lead, (shorten(rest, width - line_width(lead) - 1), style)]
    return lines[:most_lines]


def _of_job(job: ListedJob) -> list[str]:
    if job.has_ended:
        return _of_ended(job)
    if job.state == states.PENDING:
        return [_of_pending(job)]
    facts = [f"{job.state.capitalize()} on {listed(job.hosts, 3)}"]
    if job.start:
        facts[0] += f" for {units.age(time.time() - job.start)}"
    if job.time_left_seconds is not None:
        facts.append(f"{units.age(job.time_left_seconds)} left")
    if job.gpu_memory_bytes:
        facts.append(f"{units.size(job.gpu_memory_bytes)} of GPU memory")
    progress = job.progress.in_words() if job.progress else ""
    if job.progress and (standstill := job.progress.standstill(job.utilization_percent)):
        progress += f"; {standstill}"
    sentences = [_of_figures(job), f"{', '.join(facts)}.", progress and f"At {progress}."]
    return [" ".join(filter(None, sentences))]


def _of_figures(job: ListedJob) -> str:
    sentences = []
    if job.error:
        sentences.append(f"{job.error.rstrip('.')}.")
    if job.age_seconds is None and not job.error and job.state == states.RUNNING:
        sentences.append("Its first figures are on their way.")
    if (job.age_seconds or 0) >= OLD_SECONDS:
        why = "" if job.error else ", since jobs take turns"
        sentences.append(f"Its figures are {units.age(job.age_seconds)} old{why}.")
    return " ".join(sentences)


def _of_pending(job: ListedJob) -> str:
    now = time.time()
    subject = "It" if job.count == 1 else f"Each of {job.job}"
    sentences = [f"{subject} {job.reason} ({job.scheduler_reason})."]
    if job.expected_start:
        sentences.append(f"Slurm expects it to start {units.at_time(job.expected_start, now)}.")
    elif not job.is_stuck:
        sentences.append("Slurm has not said when it will start.")
    if job.submitted:
        sentences.append(f"It has waited {units.age(now - job.submitted)}.")
    if job.scheduler_reason == "JobHeldUser":
        sentences.append(
            f"`scontrol release {job.array if job.count > 1 else job.job}` lets it go."
        )
    return " ".join(sentences)


def _of_ended(job: ListedJob) -> list[str]:
    outcome = f"It {job.reason} {units.at_time(job.end or 0, time.time())}"
    if job.start and job.end:
        outcome += f", after {units.age(job.end - job.start)}"
    if job.progress:
        outcome += f", at {job.progress.in_words().split(', ')[0]}"
    ending = job.ending
    if ending is None:
        return [f"{outcome}. Only `gputui run` can tell how a job ends here."]
    advice = ending.advice if job.state == states.FAILED else None
    return [f"{outcome}.", ending.error_sentence or "", advice or ""]


def _of_array(row: JobRow) -> list[str]:
    """Which of its elements are in trouble, and why the others wait."""
    odd = defaultdict(list)
    for element in row.elements:
        if words := _oddity(element.job):
            odd[words].append(element.job.job)
    sentences = [f"An array of {counted(row.job.count, 'job')}."]
    for words, ids in odd.items():
        in_order = sorted(ids, key=lambda job_id: (len(job_id), job_id))
        sentences.append(f"{listed(in_order, 4)} {words}.")
    waiting = [each.job for each in row.elements if each.job.state == states.PENDING]
    if waiting:
        sentences.append(f"The first of those that wait {waiting[0].reason}.")
    if waiting and (start := waiting[0].expected_start):
        sentences.append(f"Slurm expects it {units.at_time(start, time.time())}.")
    return [" ".join(sentences)]


def _oddity(job: ListedJob) -> str | None:
    if job.trouble:
        return f"got the warning {job.trouble.kind}"
    if job.state != states.FAILED or job.ending is None:
        return None
    if job.ending.error and not job.ending.cause:
        return f"failed with {_kind_of(job.ending.error)}"
    return job.reason


def _kind_of(error: str) -> str:
    """An exception's class, or a signal's name. "pyton: command not found" needs its rest."""
    head = error.partition(":")[0]
    return shorten(head if " " in head or not head.islower() else error, 40)


def tally(rows: Sequence[JobRow]) -> list[str]:
    """Such as "5 running on 12 GPUs" and "3 pending"."""
    jobs = [row.job for row in rows]
    running = [job for job in jobs if job.state == states.RUNNING]
    gpus = sum(job.gpu_count or 0 for job in running)
    on_gpus = (
        f" on {counted(gpus, 'GPU')}"
        if gpus and all(job.command is None for job in running)
        else ""
    )
    numbers = {
        f"running{on_gpus}": len(running),
        "pending": sum(job.count for job in jobs if job.state == states.PENDING),
        "failed": sum(job.state == states.FAILED for job in jobs),
        "finished": sum(job.state == states.FINISHED for job in jobs),
    }
    return [f"{number:,} {words}" for words, number in numbers.items() if number]
