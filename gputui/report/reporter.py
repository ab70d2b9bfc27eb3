"""How a job used its GPUs, worked out from its samples."""

from __future__ import annotations

import time

from gputui.base.clock import Instant
from gputui.base.errors import BadUsage
from gputui.findings.analysis import Analysis
from gputui.findings.evidence import without_stacks
from gputui.history.hosts import HostHistory
from gputui.history.jobs import JobTrack
from gputui.history.series import Series
from gputui.history.tracks import REPORT, GpuTrack, ProcessTrack
from gputui.model import thresholds
from gputui.model.ending import Ending
from gputui.model.metrics import OF_GPUS
from gputui.model.process import ProcessKey
from gputui.model.snapshot import Snapshot
from gputui.report.advice import Run, advice
from gputui.report.coverage import not_judged
from gputui.report.figures import GpuUse, ProcessUse, Report
from gputui.report.gpu_account import GpuAccount, process_use
from gputui.report.job_account import JobAccount
from gputui.report.request import request, request_sentence

# Past these, the shortest are left out.
MOST_PROCESSES = 500
MOST_JOBS = 500
MOST_INTERVAL_ROWS = 200_000


class Reporter:
    def __init__(self, patience: float, every: float | None = None) -> None:
        # A report draws no process's graph, so only the rules look back.
        looked_back = patience * (max(thresholds.GROWTH_PATIENCES) + 1)
        self.analysis = Analysis(patience, REPORT._replace(process_seconds=looked_back))
        self._every = every
        self._start = self._end = 0.0
        self._gpus: dict[GpuTrack, GpuAccount] = {}
        self._jobs: dict[JobTrack, JobAccount] = {}
        self._processes: dict[str, dict[ProcessKey, ProcessTrack]] = {}
        self._open_intervals: dict[GpuTrack, GpuAccount] = {}
        self._intervals: list[GpuUse] = []
        self._latest: Snapshot | None = None

    def add(self, snapshot: Snapshot) -> None:
        if not self.analysis.add(snapshot) or snapshot.error or not snapshot.gpus:
            return
        host = self.analysis.history.hosts[snapshot.host]
        self._start = self._start or snapshot.time
        self._end = snapshot.time
        self._latest = snapshot
        self._add_gpus(host)
        self._add_jobs(host)
        if host.changed_at_sample + 1 == host.samples:
            self._add_processes(host)

    def tracks(self) -> list[GpuTrack]:
        """In the order of the report's GPUs."""
        return [account.track for account in self._sorted_gpus()]

    def report(self, job: str | None, ending: Ending | None = None) -> Report | None:
        if self._latest is None:
            return None
        gpus, jobs = self._sorted_gpus(), list(self._jobs.values())
        findings = self.analysis.ledger.all()
        if ending:
            findings = list(map(without_stacks, findings))
        is_scheduled = any(account.job.id for account in jobs)
        is_on_a_workstation = self._latest.is_workstation and not is_scheduled
        run = Run(gpus, jobs, findings, ending, is_on_a_workstation)
        sentences = list(advice(run))
        flags = request(run)
        if flags:
            sentences.append(request_sentence(run, flags))
        intervals = self._intervals + [account.use() for account in self._open_intervals.values()]
        return Report(
            job=job,
            start=Instant(self._start),
            end=Instant(self._end),
            gpus=[account.use() for account in gpus],
            processes=self._process_uses(),
            findings=findings,
            advice=sentences,
            intervals=sorted(intervals, key=lambda use: (use.start, use.host, use.index)),
            per_job=[account.use() for account in jobs],
            ending=ending,
            request=flags,
            not_judged=not_judged(gpus, jobs, self.analysis.ledger.patience),
        )

    def _add_gpus(self, host: HostHistory) -> None:
        snapshot = host.snapshot
        for track in host.gpus:
            account = self._gpus.get(track)
            if account is None:
                account = GpuAccount(snapshot.host, track, snapshot.time, track.series)
                self._gpus[track] = account
            if track.last_seen != snapshot.time:
                continue
            account.add()
            if self._every:
                self._add_to_interval(snapshot.host, track, self._every)

    def _add_jobs(self, host: HostHistory) -> None:
        for job in self.analysis.history.roster.on(host):
            account = self._jobs.get(job)
            if account is None:
                self._forget_short_jobs()
                account = self._jobs[job] = JobAccount(job)
            account.add(host)

    def _forget_short_jobs(self) -> None:
        if len(self._jobs) < 2 * MOST_JOBS + len(self.analysis.history.roster.jobs):
            return
        ended = [account for account in self._jobs.values() if account.job.has_ended]
        for account in sorted(ended, key=lambda account: -account.seconds)[MOST_JOBS:]:
            del self._jobs[account.job]

    def _add_processes(self, host: HostHistory) -> None:
        tracks = self._processes.setdefault(host.snapshot.host, {})
        tracks.update(host.processes)
        if len(tracks) > len(host.processes) + 2 * MOST_PROCESSES:
            longest = sorted(tracks.values(), key=lambda track: track.first_seen - track.last_seen)
            kept = {track.process.key: track for track in longest[:MOST_PROCESSES]}
            self._processes[host.snapshot.host] = kept | host.processes

    def _add_to_interval(self, host: str, track: GpuTrack, every: float) -> None:
        middle = track.last_seen - track.span / 2
        start = round(middle - (middle + time.localtime(middle).tm_gmtoff) % every, 3)
        account = self._open_intervals.get(track)
        if account and start > account.start:
            self._intervals.append(account.use())
            account = None
        if len(self._intervals) > MOST_INTERVAL_ROWS:
            raise BadUsage(
                f"that is more than {MOST_INTERVAL_ROWS:,} rows. Use a longer --every, or --since."
            )
        if account is None:
            series = Series(OF_GPUS, 1000, exact=True)
            account = self._open_intervals[track] = GpuAccount(host, track, start, series)
        account.add()
        account.series.add(track.last_seen, track.span, track.gpu)

    def _sorted_gpus(self) -> list[GpuAccount]:
        # One that stopped answering may be listed again without its UUID.
        named = set()
        for account in self._gpus.values():
            if account.gpu.uuid:
                named.add((account.host, account.gpu.index))
        real = []
        for account in self._gpus.values():
            if account.gpu.uuid or (account.host, account.gpu.index) not in named:
                real.append(account)
        return sorted(real, key=lambda account: (account.host, account.gpu.index))

    def _process_uses(self) -> list[ProcessUse]:
        uses = []
        for host, tracks in self._processes.items():
            uses += [process_use(host, track) for track in tracks.values()]
        return uses
