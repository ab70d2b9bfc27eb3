"""What the rules could not judge, so that their silence is not taken for good news."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from gputui.base import units
from gputui.base.text import listed
from gputui.findings.idle import orphans
from gputui.findings.stalled import stalled, unfinished_pause
from gputui.history.grouping import Role
from gputui.history.jobs import JobTrack
from gputui.history.seats import uses_mps
from gputui.history.series import Series
from gputui.model import metrics, thresholds
from gputui.report.gpu_account import GpuAccount
from gputui.report.job_account import JobAccount
from gputui.report.sentences import job_title


def not_judged(gpus: list[GpuAccount], jobs: Iterable[JobAccount], patience: float) -> list[str]:
    has_several_hosts = len({account.host for account in gpus}) > 1
    by_reason = defaultdict(list)
    for account in gpus:
        reason = _blind_spot(account, patience)
        if reason:
            index = account.gpu.index
            by_reason[reason].append(f"{index} of {account.host}" if has_several_hosts else index)
    gaps = []
    for reason, names in by_reason.items():
        gaps.append(f"{'GPU' if len(names) == 1 else 'GPUs'} {listed(names)}: {reason}.")
    for job_account in jobs:
        job = job_account.job
        doubt = _doubt_about(job, patience)
        if doubt:
            gaps.append(f"{job_title(job_account.use())}: {doubt}.")
    return gaps


def _doubt_about(job: JobTrack, patience: float) -> str | None:
    progress = job.progress
    pause = unfinished_pause(job)
    if pause:
        doing = "spun without working" if pause.spins else "did no work"
        return f"it {doing} for its last {units.duration(pause.seconds)}, which may be the start of a stall"
    if not job.seats or progress.began_at is not None or progress.pause is None:
        return None
    if job.is_young():
        return "it may still be starting"
    is_batch = job.role is Role.BATCH
    if is_batch and progress.pause.spins and not (stalled(job, patience) or orphans(job, patience)):
        return "it reads 100% at little power, which may be a hang or a small kernel"
    return None


def _blind_spot(account: GpuAccount, patience: float) -> str | None:
    gpu = account.track.gpu
    if not account.series:
        return f"never read: {gpu.error or 'the driver had not answered yet'}"
    if account.series.total(metrics.UTILIZATION).peak is None:
        return _without_utilization(account)
    if len(account.series) < thresholds.LEAST_SAMPLES or account.observed < patience:
        return "seen too briefly for anything but hardware faults"
    if uses_mps(account.track):
        return "under MPS, load cannot be told by job, so stalls and idle time go unseen"
    if gpu.processes_error:
        return f"the processes could not be listed ({gpu.processes_error})"
    if _may_hide_a_hang(account.series) and not account.track.reader.moved_memory:
        return "with no power reading, 100% may be work or waiting"
    return None


def _without_utilization(account: GpuAccount) -> str:
    gpu = account.track.gpu
    if gpu.mig_mode or gpu.instances:
        return "MIG gives no utilization, so stalls and idle time go unseen"
    return "utilization could not be read, so stalls and idle time go unseen"


def _may_hide_a_hang(series: Series) -> bool:
    if series.total(metrics.POWER).peak is not None:
        return False
    return (series.total(metrics.UTILIZATION).mean or 0) >= thresholds.SPINNING_PERCENT
