"""A Slurm job on all its nodes, through a requeue, until it ends."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from gputui.model.requests import Inspect, Request
from gputui.model.snapshot import Snapshot
from gputui.sources.remote.routes import Launch
from gputui.sources.remote.source import Remote
from gputui.sources.slurm.follower import ENDED, ENDING, Follower, Status
from gputui.sources.slurm.shares import Share
from gputui.sources.slurm.squeue import Job
from gputui.sources.slurm.srun_log import SrunLog
from gputui.sources.slurm.steps import job_targets
from gputui.sources.source import Emit, Reply


class RemoteJob(Remote):
    def __init__(self, job: Job, shares: dict[str, Share], launch: Launch) -> None:
        super().__init__(job_targets(job, shares, launch), launch.interval)
        self._launch = launch
        self._follower = Follower(job, shares)
        self._status = self._follower.status  # the last that we acted on
        self._busy_hosts: set[str] = set()  # those with a process of the job
        self._busy_at: float | None = None  # the last picture with the job's processes in it
        self._may_have_ended = False
        self._srun_log = SrunLog()

    @property
    def title(self) -> str:
        return self._status.describe()

    def produce(self, emit: Emit) -> None:
        self._follower.start()
        super().produce(lambda snapshot: emit(self._observe(snapshot)))

    def ask(self, host: str, request: Request, reply: Reply) -> None:
        if isinstance(request, Inspect):
            reply = partial(self._srun_log.add_to, request.search, reply)
        super().ask(host, request, reply)

    def _observe(self, snapshot: Snapshot) -> Snapshot:
        if snapshot.error:
            return snapshot
        job = self._status.job
        if len(job.numbers) > 1:
            snapshot = _under_one_number(snapshot, job)
        is_busy = any(process.job == job.number for process in snapshot.processes)
        if is_busy or self._busy_at is None:
            self._busy_at = snapshot.time
        if is_busy:
            self._busy_hosts.add(snapshot.host)
        elif snapshot.host in self._busy_hosts:
            # Over ssh, the link itself may outlive the job.
            self._busy_hosts.remove(snapshot.host)
            self._may_have_ended = True
        return snapshot

    def _on_lost_link(self) -> None:
        self._may_have_ended = True

    def _check(self, emit: Emit) -> None:
        if self._may_have_ended and self._follower.hint():
            self._may_have_ended = False
        before = self._status
        status = self._status = self._follower.status
        if status.state != before.state or status.shares is not before.shares:
            self._act_on(status, emit)
        if status.state not in (ENDING, ENDED):  # then silence is no fault
            super()._check(emit)

    def _act_on(self, status: Status, emit: Emit) -> None:
        self._hang_up()
        name = f"job {status.job.id}"
        if status.is_running:
            self._reconnect(status, emit)
        elif status.state == ENDED:
            self.notice = f"{name} has ended"
            self.final_time = self._busy_at
            self.can_signal = False
            self._is_finished = True
        elif status.state != ENDING:
            for host in self._hosts.values():
                host.latest = None
                host.error = f"{name} is {status.state.lower()}; waiting for it to run"

    def _reconnect(self, status: Status, emit: Emit) -> None:
        left = [host for host in self._hosts.values() if host.name not in status.shares]
        self._connect(job_targets(status.job, status.shares, self._launch), emit)
        for host in left:
            emit(host.without_data(f"job {status.job.id} no longer runs here"))


def _under_one_number(snapshot: Snapshot, job: Job) -> Snapshot:
    """A heterogeneous job is one job, though each component's cgroup has a number of its own."""
    numbers = job.numbers
    gpus = list(snapshot.gpus)
    for place, gpu in enumerate(gpus):
        if gpu.allocated_to in numbers:
            gpus[place] = replace(gpu, allocated_to=job.number)
    processes = list(snapshot.processes)
    for place, process in enumerate(processes):
        if process.job in numbers:
            processes[place] = replace(process, job=job.number)
    return replace(snapshot, gpus=tuple(gpus), processes=tuple(processes))
