"""A Slurm job on all its nodes, through a requeue, until it ends."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gputui.base.errors import Failure
from gputui.collect.details import with_logs
from gputui.collect.logs.finder import Logs, find_logs_of_launcher
from gputui.model.requests import Answer, Details, Inspect, Request
from gputui.model.snapshot import Snapshot
from gputui.slurm import srun
from gputui.slurm.facts import NodeShare
from gputui.slurm.follower import ENDED, ENDING, JobFollower, JobStatus
from gputui.slurm.squeue import SlurmJob
from gputui.sources.remote.routes import AgentCommand, HostRoutes, over_ssh
from gputui.sources.remote.source import RemoteSource
from gputui.sources.slurm.srun_progress import SrunProgress
from gputui.sources.source import Emit, Reply


class JobNodes(RemoteSource):
    """The nodes that a job has now. It never asks Slurm, and starts each of its steps once."""

    reconnects = False

    def __init__(
        self, job: SlurmJob, shares: dict[str, NodeShare], agent_command: AgentCommand
    ) -> None:
        super().__init__(_targets(job, shares, agent_command), agent_command.interval)
        self._job = job
        self._srun_log = SrunLog()
        self._srun_progress = SrunProgress(super().ask)

    @property
    def lost_hosts(self) -> dict[str, str]:
        """With the reason for each."""
        return {name: host.error for name, host in self._hosts.items() if host.error}

    def produce(self, emit: Emit) -> None:
        super().produce(lambda snapshot: emit(self._observe(snapshot)))

    def ask(self, host: str, request: Request, reply: Reply) -> None:
        if isinstance(request, Inspect):
            reply = partial(self._srun_log.add_to, request.search, reply)
        super().ask(host, request, reply)

    def _observe(self, snapshot: Snapshot) -> Snapshot:
        if snapshot.error:
            return snapshot
        if self._job.numbers != [self._job.id]:
            snapshot = _under_one_id(snapshot, self._job)
        return self._srun_progress.add_to(snapshot)


class RemoteJob(JobNodes):
    """With no `shares`, it first waits for the job to run."""

    reconnects = True

    def __init__(
        self, job: SlurmJob, shares: dict[str, NodeShare], agent_command: AgentCommand
    ) -> None:
        super().__init__(job, shares, agent_command)
        self._agent_command = agent_command
        self.follower = JobFollower(job, shares)
        self._status = self.follower.status  # the last that we acted on
        self._busy_hosts: set[str] = set()  # those with a process of the job
        self._busy_at: float | None = None  # the last picture with the job's processes in it
        self._may_have_ended = False
        if not shares:
            self._wait_for(self._status)

    @property
    def title(self) -> str:
        return self._status.describe()

    def produce(self, emit: Emit) -> None:
        self.follower.start()
        super().produce(emit)

    def stop(self) -> None:
        self.follower.stop()
        super().stop()

    def _observe(self, snapshot: Snapshot) -> Snapshot:
        snapshot = super()._observe(snapshot)
        if snapshot.error:
            return snapshot
        is_busy = any(process.job == self._job.number for process in snapshot.processes)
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
        if self._may_have_ended and self.follower.hint():
            self._may_have_ended = False
        before = self._status
        status = self._status = self.follower.status
        self._job = status.job
        if not status.shares:
            self._wait_for(status)
        elif status.state != before.state or status.shares is not before.shares:
            self._act_on(status, emit)
        if status.state not in (ENDING, ENDED):  # then silence is no fault
            super()._check(emit)

    def _wait_for(self, status: JobStatus) -> None:
        job = status.job
        if status.state == ENDED:
            advice = f"See `gputui report --job {job.id}`."
            raise Failure(f"job {job.id} has ended, and was not seen to run. {advice}")
        if status.is_running:
            raise Failure(f"job {job.id} has no GPUs.")
        self.waiting_for = f"job {job.id} to run"
        self.notice = "" if job.is_running else job.why_not_running()

    def _act_on(self, status: JobStatus, emit: Emit) -> None:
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

    def _reconnect(self, status: JobStatus, emit: Emit) -> None:
        left = [host for host in self._hosts.values() if host.name not in status.shares]
        self._connect(_targets(status.job, status.shares, self._agent_command), emit)
        for host in left:
            emit(host.without_data(f"job {status.job.id} no longer runs here"))


def _under_one_id(snapshot: Snapshot, job: SlurmJob) -> Snapshot:
    """A heterogeneous job is one job, though each component's cgroup has a number of its own.

    Nor does a cgroup tell which element of an array it is.
    """
    array_job = job.id if "_" in job.id else None
    numbers = job.numbers
    gpus = list(snapshot.gpus)
    for place, gpu in enumerate(gpus):
        if gpu.allocated_to in numbers:
            gpus[place] = replace(gpu, allocated_to=job.number)
    processes = list(snapshot.processes)
    for place, process in enumerate(processes):
        if process.job in numbers:
            processes[place] = replace(process, job=job.number, array_job=array_job)
    return replace(snapshot, gpus=tuple(gpus), processes=tuple(processes))


def _targets(
    job: SlurmJob, shares: dict[str, NodeShare], agent_command: AgentCommand
) -> list[HostRoutes]:
    targets = []
    for node, share in shares.items():
        numbers = dict.fromkeys([share.component.number, *job.numbers])
        indices = ",".join(map(str, share.indices))
        agent = agent_command.words(f"--job={','.join(numbers)}", f"--given={indices}")
        steps = [[*step, *agent] for step in srun.step_commands(node, job, share)]
        routes = (*steps, over_ssh(node, agent))
        targets.append(HostRoutes(node, routes, srun.why_no_steps(), share.gpu_count))
    return targets


class SrunLog:
    """The log of `srun python train.py > log`, for the task that is being inspected.

    That file is open on the login node, and not on the job's.
    """

    def __init__(self) -> None:
        self._is_reading = threading.Lock()
        self._port: str | None = None
        self._logs: Logs | None = None

    def add_to(self, search: str, reply: Reply, answer: Answer) -> None:
        """Passes the answer on, with the log if the node found none. Never blocks."""
        details = answer.details
        lacks_a_log = details is not None and details.environment and not details.logs
        if not lacks_a_log or not self._is_reading.acquire(blocking=False):
            reply(answer)
            return

        def read() -> None:
            assert details is not None
            completed = self._completed(details, search)
            self._is_reading.release()
            reply(replace(answer, details=completed))

        threading.Thread(target=read, name="srun's log", daemon=True).start()

    def _completed(self, details: Details, search: str) -> Details:
        environment = dict(details.environment or ())
        port = environment.get(srun.PORT_VARIABLE)
        if port != self._port:
            self._port, self._logs = port, None
            with suppress(OSError):
                self._logs = find_logs_of_launcher(environment)
        if self._logs is None:
            return details
        return with_logs(details, self._logs, search)
