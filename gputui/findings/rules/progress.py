"""What a job's log says of how it gets on: `overrun`, `diverged`, `slowed`, and `stalled` by its steps."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import listed
from gputui.findings.wording import finding, gpus_that, sentences, stacks_advice
from gputui.history import steps as history
from gputui.history.activity import Activity
from gputui.history.assignment import frozen
from gputui.history.job import JobHistory
from gputui.history.steps import Pace, StepHistory
from gputui.history.timeline import State
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.job import Role, known
from gputui.model.metrics import Metric
from gputui.model.progress import Progress, rate_text

_OVERRUN_ADVICE = (
    "Make sure that it saves a checkpoint before then, and resume from that in a new job. "
    "Only administrators can raise a running job's limit."
)
_RESUMED_ADVICE = (
    "It has resumed from a checkpoint before. Make sure that it saves another in time."
)
_DIVERGED_ADVICE = (
    "It learns nothing now. End it, and go back to a checkpoint from before: lower the learning rate, "
    "clip the gradients, use bf16 in place of fp16, or look for bad samples."
)


def overrun(job: JobHistory) -> Finding | None:
    steps = job.present_steps
    if steps is None:
        return None
    rate, needed = steps.progress.steps_per_second, steps.progress.seconds_left
    left: int | None = min(known(job.latest_processes(), "time_left_seconds"), default=None)
    if not rate or needed is None or left is None:
        return None
    if needed <= left * thresholds.OVERRUN_FACTOR or not _is_under_way(job, steps):
        return None
    # After a slow start, or a long evaluation, the latest rate is the one to go by.
    latest = _mean(
        steps, history.ADVANCE, steps.last_seen - _part_seconds(job, steps), steps.last_seen
    )
    if needed * min(rate / (latest or rate), 1) <= left * thresholds.OVERRUN_FACTOR:
        return None
    message = (
        f"At {rate_text(rate)} it needs {units.age(needed)} more, and {units.age(left)} are left."
    )
    gpus = frozen(job.occupied)
    if _has_resumed(job, steps):
        return finding("overrun", "note", gpus, message, _RESUMED_ADVICE, steps.last_seen)
    return finding("overrun", "warning", gpus, message, _OVERRUN_ADVICE, steps.last_seen)


def _is_under_way(job: JobHistory, steps: StepHistory) -> bool:
    """The first steps are slow, and a rate means little while none come."""
    progress = steps.progress
    if steps.has_stopped or steps.is_pausing:
        return False
    if steps.best_pace:
        return True
    return not _is_young(job) and (progress.step or 0) >= thresholds.LEAST_STEPS


def _is_young(job: JobHistory) -> bool:
    age: float = max(known(job.latest_processes(), "running_seconds"), default=0)
    return age < job.patience * thresholds.YOUNG_PATIENCES


def _has_resumed(job: JobHistory, steps: StepHistory) -> bool:
    """It is much further on than it could have come in its own time, so it is one of a chain of jobs."""
    progress = steps.progress
    age = max(known(job.latest_processes(), "running_seconds"), default=None)
    if age is None or progress.is_per_epoch or not progress.first_step:
        return False
    rate = max(
        progress.steps_per_second or 0, steps.best_pace.steps_per_second if steps.best_pace else 0
    )
    return bool((progress.step or 0) > age * rate * thresholds.RESUMED_FACTOR)


def diverged(job: JobHistory) -> Finding | None:
    steps = job.present_steps
    if steps is None or steps.bad_loss_since is None:
        return None
    if not steps.progress.steps_seen and _is_young(job):
        return None  # a log that is appended to still ends with the run before
    count = steps.progress.bad_losses or 0
    has_lasted = (
        steps.last_seen - steps.bad_loss_since >= job.patience * thresholds.BAD_LOSS_PATIENCES
    )
    if count < (thresholds.LEAST_BAD_LOSSES if has_lasted else thresholds.MANY_BAD_LOSSES):
        return None
    message = f"Its loss has been NaN or infinite for the last {count:,} reports"
    message += f"{_step(steps.progress, 'up to')}."
    gpus = frozen(job.occupied)
    return finding("diverged", "warning", gpus, message, _DIVERGED_ADVICE, steps.bad_loss_since)


def with_recovery(job: JobHistory, found: Finding) -> Finding:
    """For a report, in which the loss may have come back since."""
    is_finite_now = job.steps is not None and job.steps.progress.bad_losses == 0
    if found.kind != "diverged" or not is_finite_now or found.since < job.timeline.run_start:
        return found
    message = "Its loss was NaN or infinite for a while, and then recovered."
    advice = "Check that it went back to its earlier level."
    return replace(found, severity="note", message=message, advice=advice)


def _step(progress: Progress, preposition: str) -> str:
    return "" if progress.step is None else f", {preposition} step {progress.step:,}"


def slowed(job: JobHistory) -> Finding | None:
    steps = job.present_steps
    if steps is None or steps.best_pace is None:
        return None
    usual, part = steps.best_pace, _part_seconds(job, steps)
    start = steps.last_seen - part * thresholds.SLOWED_PARTS
    if start < usual.end:
        return None
    # An evaluation or a checkpoint empties a part or two. A slow job is slow in all of them.
    for number in range(thresholds.SLOWED_PARTS):
        rate = _mean(steps, history.ADVANCE, start + number * part, start + (number + 1) * part)
        if not rate or rate > usual.steps_per_second * thresholds.SLOWED_SHARE:
            return None
    now = Pace(_mean(steps, history.ADVANCE, start, steps.last_seen) or 0, start, steps.last_seen)
    message = f"It has slowed from {rate_text(usual.steps_per_second)} to {rate_text(now.steps_per_second)}."
    changes = list(_changes(steps, usual, now))
    if changes:
        message += f" Meanwhile {listed(change for change, _ in changes)}."
    advice = (
        changes[0][1] if changes else "Its GPUs read as before: look at its data and its own code."
    )
    advice = sentences(advice, stacks_advice(job, is_over=False))
    return finding("slowed", "note", frozen(job.occupied), message, advice, start)


def _part_seconds(job: JobHistory, steps: StepHistory) -> float:
    """Long enough for several of the log's reports."""
    return max(job.patience, (steps.usual_gap or 0) * thresholds.ADVANCES_IN_A_PART)


def _mean(steps: StepHistory, metric: Metric, start: float, end: float) -> float | None:
    return steps.series.between(metric, start, end).mean


def _changes(steps: StepHistory, usual: Pace, now: Pace) -> Iterator[tuple[str, str]]:
    """What else changed, each with what to do about it."""

    def before_and_after(metric: Metric) -> tuple[float, float]:
        before = _mean(steps, metric, usual.start, usual.end)
        after = _mean(steps, metric, now.start, now.end)
        return (0, 0) if before is None or after is None else (before, after)

    before, after = before_and_after(history.NEIGHBOURS)
    if after - before >= thresholds.NOTICEABLE_PROCESSES:
        yield "another process has come onto its GPU", "Ask for a GPU of its own."
    before, after = before_and_after(history.BLOCKED)
    if after - before >= thresholds.NOTICEABLE_PROCESSES:
        yield (
            "it waits more for the disk or the network",
            "Check the file system that it reads from.",
        )
    load_before, load_after = before_and_after(history.LOAD)
    has_less_load = load_after < load_before * thresholds.NOTICEABLE_SHARE
    before, after = before_and_after(history.CLOCK)
    if (
        after < before * thresholds.NOTICEABLE_SHARE and not has_less_load
    ):  # an idle card slows by itself
        yield (
            f"its clock has fallen from {before:.0f} to {after:.0f} MHz",
            "Check its GPUs' cooling and power.",
        )
    if has_less_load:
        change = f"utilization has fallen from {load_before:.0f}% to {load_after:.0f}%"
        yield change, "Its GPUs wait for something: look at its input."


def no_steps(job: JobHistory) -> Finding | None:
    """For a job whose GPUs do not show that it has stopped."""
    steps = job.present_steps
    if steps is None or job.role is not Role.BATCH or not steps.knows_its_rhythm:
        return None
    current = job.timeline.current
    if not steps.has_stopped or steps.progress.is_finished:
        return None
    if current and current.state is not State.WORKING and current.lasts(job.patience / 2):
        return None  # the timeline's rules have more to say
    gpus = frozen(job.occupied)
    message = f"Its steps stopped {units.age(steps.silence)} ago{_step(steps.progress, 'at')}"
    message += f"; its longest pause before was {units.duration(steps.longest_gap)}."
    if _cannot_be_seen_to_work(job):
        advice = sentences("Check its log.", stacks_advice(job, is_over=False))
        return finding("stalled", "warning", gpus, message, advice, steps.moved_at)
    if steps.silence < job.patience * thresholds.WINDOW_PATIENCES:
        return None
    message += f" {gpus_that(gpus, 'works', 'work')} on."
    advice = "That may be an evaluation that prints nothing, or an endless loop."
    advice = sentences(advice, stacks_advice(job, is_over=False))
    return finding("stalled", "note", gpus, message, advice, steps.moved_at)


def unjudged_silence(job: JobHistory) -> str | None:
    """Its steps had stopped before it was first seen, so it is unknown how rare they usually are."""
    steps = job.present_steps
    if steps is None or job.role is not Role.BATCH or steps.knows_its_rhythm:
        return None
    standstill = steps.progress.standstill(utilization_percent=0)
    if not standstill or not _cannot_be_seen_to_work(job):
        return None
    return f"its log has had {standstill}, and its GPUs do not show whether it works"


def _cannot_be_seen_to_work(job: JobHistory) -> bool:
    return any(each.activity is Activity.UNKNOWN or each.is_shared for each in job.occupied)
