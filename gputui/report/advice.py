"""What to do next time. It follows from the findings, and so cannot contradict them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gputui.base import units
from gputui.model import ending as causes
from gputui.model import thresholds
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.model.job import Role, gpus_at_once
from gputui.model.mig import smaller_gpu
from gputui.report.story import Story
from gputui.report.tallies import GpuTally

_SAY_LITTLE = "these figures say little about the size it needs"


class Run(NamedTuple):
    """What the advice is about."""

    gpus: list[GpuTally]
    stories: list[Story]
    ending: Ending | None
    is_on_a_workstation: bool

    @property
    def story(self) -> Story | None:
        """The longest, where one program was run several times."""
        return max(self.stories, key=lambda story: story.seconds, default=None)

    @property
    def has_several_programs(self) -> bool:
        """One that came and went in passing does not count."""
        longest = max((story.seconds for story in self.stories), default=0)
        programs = set()
        for story in self.stories:
            if story.seconds >= longest * thresholds.PASSING_SHARE:
                programs.add((story.summary.job or story.summary.name, story.summary.user))
        return len(programs) > 1

    @property
    def used_gpus(self) -> list[GpuTally]:
        """Those that worked, or whose utilization is unknown."""
        used = [each for each in self.gpus if each.idle < each.observed or not each.observed]
        of_jobs = {history for story in self.stories for history in story.gpus}
        return [each for each in used if each.history in of_jobs] or used

    @property
    def gpu_count(self) -> int:
        return gpus_at_once(each.stays for each in self.gpus)

    @property
    def used_count(self) -> int:
        return gpus_at_once(each.stays for each in self.used_gpus)


def advice(run: Run) -> Iterator[str]:
    observed = max(each.observed for each in run.gpus)
    if observed < thresholds.RELIABLE_SECONDS:
        yield f"Only {units.duration(observed)} was observed, so a longer run may need more than this one."
    story = run.story
    stoppage = story.stoppage if story else None
    if run.ending and run.ending.cause == causes.CANCELLED and stoppage and stoppage.is_trouble:
        yield _deal_with(stoppage)
        return
    if run.ending and run.ending.advice:
        yield run.ending.advice
        if run.ending.cause != causes.TIME_LIMIT:
            return
    elif run.ending and run.ending.failed:
        yield "It did not finish, so a whole run may need more than these figures show."
        yield from _if_nearly_full(run)
        return
    if run.has_several_programs:
        yield "These figures cover several jobs. Choose one with --job or --pid for advice on its size."
    elif not run.used_gpus and (story is None or story.role is Role.BATCH):
        yield "No GPU did any work in the time observed. Check that the program uses one."
    elif story and story.stoppage:
        if story.stoppage.is_trouble or story.stoppage.kind == "waiting":
            yield _deal_with(story.stoppage)
        else:
            yield f"Given the {story.stoppage.kind} finding, {_SAY_LITTLE}."
        yield from _if_nearly_full(run)
    elif story and story.doubt:
        yield "It was not working when last seen: check that it goes on before judging its size."
    elif story and run.used_gpus:
        yield from _on_count(run)
        yield from _on_size(run, story)


def _deal_with(stoppage: Finding) -> str:
    return f"Deal with the {stoppage.kind} finding first: {_SAY_LITTLE}."


def _on_count(run: Run) -> Iterator[str]:
    used, count = run.used_count, run.gpu_count
    if used == count or run.is_on_a_workstation:
        return
    spare = count - used
    if all(each.gpu.allocated_to for each in run.gpus):
        yield f"Only {used} of its {count} GPUs did any work: ask for {spare} fewer."
    else:
        yield f"Only {used} of these {count} GPUs did any work: if the job had them all, ask for {spare} fewer."


def _fullest(run: Run) -> GpuTally:
    return max(run.used_gpus or run.gpus, key=lambda each: each.own_memory_peak)


def _peaked(gpu: GpuTally) -> str:
    """Memory that others held on a shared GPU does not count."""
    whose = "Its share of GPU memory" if gpu.shared else "GPU memory"
    peaked = f"{whose} peaked at {units.size(gpu.own_memory_peak)}"
    if gpu.own_memory_total:
        peaked += f" of {units.size(gpu.own_memory_total)}"
    return peaked


def _if_nearly_full(run: Run) -> list[str]:
    fullest = _fullest(run)
    total = fullest.own_memory_total
    if not total or fullest.own_memory_peak < total * thresholds.NEARLY_FULL_SHARE:
        return []
    if reserved := _if_reserved(run):
        return reserved
    return [
        f"{_peaked(fullest)}, which is nearly full: a larger batch or a longer input may not fit."
    ]


def _if_reserved(run: Run) -> list[str]:
    reservation, fullest = run.story and run.story.reservation, _fullest(run)
    if not reservation or (fullest.shared and not reservation.is_certain):
        return []
    says_nothing = "whatever it needs, and it says nothing about the size to ask for"
    if reservation.is_certain:
        return [f"{_peaked(fullest)}, but {reservation.library} reserves that {says_nothing}."]
    under = f"Under {reservation.library}, that is what the library reserves"
    return [f"{_peaked(fullest)}, and hardly grew. {under} {says_nothing}."]


def _on_size(run: Run, story: Story) -> list[str]:
    fullest = _fullest(run)
    if not fullest.own_memory_peak:
        return []
    if story.is_starved:
        starved = "Its GPUs were starved of work, as smaller ones would be too: mend that first."
        return [starved, *_if_nearly_full(run)]
    if on_memory := _if_reserved(run) or _if_nearly_full(run):
        return on_memory
    peaked = _peaked(fullest)
    total = fullest.own_memory_total
    if not total or run.is_on_a_workstation:
        return [f"{peaked}."]
    if run.used_count > 1:
        return [_on_several(story, f"{peaked} on the fullest of {run.used_count} GPUs")]
    load = story.mean_load
    smaller = smaller_gpu(fullest.gpu, fullest.own_memory_peak, total, load)
    if smaller is None and fullest.gpu.instances:
        return [f"{peaked}: no smaller slice would do."]
    if smaller is None:
        return [f"{peaked}: a much smaller GPU would not hold that."]
    if not story.summary.times or (fullest.shared and load is None):
        doubt = "utilization is unknown, so a smaller GPU may be slower"
        return [f"{peaked}, which fits {smaller}; but {doubt}."]
    at_this_load = f"at {units.percent(load)} mean utilization"
    if story.may_be_starved:
        return [f"{peaked}, {at_this_load}: check that its input keeps up."]
    if story.is_underused:
        return [f"{peaked}, {at_this_load}: ask for {smaller}, which holds that with headroom."]
    if _is_well_used(story):
        return [f"{peaked}, but {at_this_load} a smaller GPU may be slower: keep this size."]
    return [f"{peaked}."]


def _on_several(story: Story, peaked: str) -> str:
    if not story.summary.times:
        return f"{peaked}. Their utilization is unknown."
    at_this_load = f"at {units.percent(story.mean_load)} mean utilization"
    if story.is_underused:
        return f"{peaked}, {at_this_load}: compare a run on fewer."
    if _is_well_used(story):
        return f"{peaked}, {at_this_load}: keep this size."
    return f"{peaked}."


def _is_well_used(story: Story) -> bool:
    is_shallow = any(finding.kind == "shallow" for finding in story.findings)
    return (story.mean_load or 0) >= thresholds.HALF_UTILIZATION_PERCENT and not is_shallow
