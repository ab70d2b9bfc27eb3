"""What to do next time. Memory that others held on a shared GPU does not count."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gputui.base import units
from gputui.findings.ledger import by_seriousness
from gputui.findings.sizing import is_bursty
from gputui.findings.stalled import unfinished_pause
from gputui.history.jobs import JobTrack
from gputui.model import ending as causes
from gputui.model import thresholds
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.model.mig import smaller_gpu
from gputui.report.gpu_account import GpuAccount
from gputui.report.job_account import JobAccount

_RELIABLE_SECONDS = 60
_AFTER = {
    causes.GPU_MEMORY: "It ran out of GPU memory: use a smaller batch or lower precision, or a GPU with more memory.",
    causes.HOST_MEMORY: "It ran out of RAM: give it more, or use fewer workers or less prefetching.",
    causes.TIME_LIMIT: "It reached its time limit: ask for more time, or save checkpoints and resume from them.",
    causes.GPU_FAULT: "A GPU failed under it, which says nothing about the job: run it again on another GPU.",
}


class Run(NamedTuple):
    """What the advice is about."""

    gpus: list[GpuAccount]
    jobs: list[JobAccount]
    findings: list[Finding]
    ending: Ending | None
    is_on_a_workstation: bool

    @property
    def job(self) -> JobTrack | None:
        """The longest, where one program was run several times."""
        if not self.jobs:
            return None
        return max(self.jobs, key=lambda account: account.seconds).job

    @property
    def has_several_programs(self) -> bool:
        """One that came and went in passing does not count."""
        longest = max((account.seconds for account in self.jobs), default=0)
        programs = set()
        for account in self.jobs:
            if account.seconds >= longest * thresholds.PASSING_SHARE:
                programs.add((account.job.name, account.use().user))
        return len(programs) > 1

    @property
    def used_gpus(self) -> list[GpuAccount]:
        """Those that worked, or whose utilization is unknown and that held memory."""
        used = []
        for account in self.gpus:
            if account.idle < account.observed or not account.observed:
                used.append(account)
        of_jobs = {track for job in self.jobs for track in job.gpus}
        in_jobs = [account for account in used if account.track in of_jobs]
        return in_jobs or used

    @property
    def stoppage(self) -> Finding | None:
        """A trouble that took so much of the time that the figures say little about what the job needs."""
        seconds = max((account.seconds for account in self.jobs), default=0)
        end = max(account.end for account in self.gpus)
        kinds = ["stalled", "waiting", "leftover"]
        if self.job and self.job.progress.began_at is None:
            kinds.append("idle")  # otherwise it is about spare GPUs
        for finding in by_seriousness(self.findings):
            held = sum((period.until or end) - period.since for period in finding.held)
            is_main = finding.until is None or held >= seconds * thresholds.MAIN_TROUBLE_SHARE
            if finding.kind in kinds and is_main:
                return finding
        return None

    @property
    def ends_in_a_pause(self) -> bool:
        """With no word of how the run ended."""
        return self.ending is None and any(unfinished_pause(account.job) for account in self.jobs)

    @property
    def cause(self) -> str | None:
        return next((finding.cause for finding in self.findings if finding.cause), None)


def advice(run: Run) -> Iterator[str]:
    observed = max(account.observed for account in run.gpus)
    if observed < _RELIABLE_SECONDS:
        yield f"Only {units.duration(observed)} was observed, so a longer run may need more than this one."
    if run.ending and run.ending.cause in _AFTER:
        yield _AFTER[run.ending.cause]
        if run.ending.cause != causes.TIME_LIMIT:
            return
    elif run.ending and run.ending.failed:
        yield "It did not finish, so a whole run may need more than these figures show."
        yield from _if_nearly_full(run)
        return
    if run.has_several_programs:
        yield "These figures cover several jobs. Choose one with --job or --pid for advice on its size."
    elif not run.used_gpus:
        yield "No GPU did any work in the time observed. Check that the program uses one."
    elif run.stoppage:
        yield f"Deal with the {run.stoppage.kind} finding first: these figures say little about the size it needs."
        yield from _if_nearly_full(run)
    elif run.ends_in_a_pause:
        yield "It was not working when last seen: check that it goes on before judging its size."
    elif run.jobs:
        yield from _on_count(run)
        yield from _on_size(run)


def _on_count(run: Run) -> Iterator[str]:
    used, count = len(run.used_gpus), len(run.gpus)
    if used == count or run.is_on_a_workstation:
        return
    spare = count - used
    if all(account.gpu.allocated_to for account in run.gpus):
        yield f"Only {used} of its {count} GPUs did any work: ask for {spare} fewer."
    else:
        yield f"Only {used} of these {count} GPUs did any work: if the job had them all, ask for {spare} fewer."


def _fullest(run: Run) -> GpuAccount:
    return max(run.used_gpus or run.gpus, key=lambda account: account.own_memory_peak)


def _peaked(account: GpuAccount) -> str:
    whose = "Its share of GPU memory" if account.shared else "GPU memory"
    peaked = f"{whose} peaked at {units.size(account.own_memory_peak)}"
    if account.own_memory_total:
        peaked += f" of {units.size(account.own_memory_total)}"
    return peaked


def _if_nearly_full(run: Run) -> list[str]:
    fullest = _fullest(run)
    total = fullest.own_memory_total
    if not total or fullest.own_memory_peak < total * thresholds.NEARLY_FULL_SHARE:
        return []
    risk = "a larger batch or a longer input may not fit"
    return [f"{_peaked(fullest)}, which is nearly full: {risk}."]


def _on_size(run: Run) -> list[str]:
    fullest = _fullest(run)
    if not fullest.own_memory_peak:
        return []
    peaked = _peaked(fullest)
    utilization = _utilization(run)
    if _is_starved(run, utilization):
        starved = "Its GPUs were starved of work, as smaller ones would be too: mend that first."
        return [starved, *_if_nearly_full(run)]
    if _if_nearly_full(run):
        return _if_nearly_full(run)
    total = fullest.own_memory_total
    if not total or run.is_on_a_workstation:
        return [f"{peaked}."]
    if len(run.used_gpus) > 1:
        return [_on_several(run, peaked, utilization)]
    smaller = smaller_gpu(fullest.gpu, fullest.own_memory_peak, total, utilization)
    if smaller is None:
        return [f"{peaked}: a much smaller GPU would not hold that."]
    if utilization is None:
        doubt = "utilization is unknown, so a smaller GPU may be slower"
        return [f"{peaked}, which fits {smaller}; but {doubt}."]
    at_this_load = f"at {utilization:.0f}% mean utilization"
    if utilization >= thresholds.HALF_UTILIZATION_PERCENT:
        return [f"{peaked}, but {at_this_load} a smaller GPU may be slower: keep this size."]
    if any(account.workers for account in run.jobs):
        return [f"{peaked}, {at_this_load}: check that its workers keep up."]
    return [f"{peaked}, {at_this_load}: ask for {smaller}, which holds that with headroom."]


def _on_several(run: Run, peaked: str, utilization: float | None) -> str:
    peaked += f" on the fullest of {len(run.used_gpus)} GPUs"
    if utilization is None:
        return f"{peaked}. Their utilization is unknown."
    if utilization < thresholds.HALF_UTILIZATION_PERCENT:
        return f"{peaked}, at {utilization:.0f}% mean utilization: compare a run on fewer."
    return f"{peaked}, at {utilization:.0f}% mean utilization: keep this size."


def _utilization(run: Run) -> float | None:
    """Without start-up, where the job got past it."""
    job = run.job
    if job and job.progress.began_at is not None and job.progress.account.whole.load_integral:
        return job.progress.account.whole.mean_load
    # Video work has no kernels, so its 0% says nothing.
    means = [account.use().utilization_mean_percent for account in run.used_gpus]
    return max(filter(None, means), default=None)


def _is_starved(run: Run, utilization: float | None) -> bool:
    if utilization is None or utilization >= thresholds.HALF_UTILIZATION_PERCENT:
        return False
    peak = max(account.use().utilization_peak_percent or 0 for account in run.used_gpus)
    return run.cause is not None or is_bursty(utilization, peak)
