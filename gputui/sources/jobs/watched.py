"""One Slurm job in the list. Its samples come from its recording, or else from its nodes, in turns."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from itertools import islice

from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.base.errors import Failure
from gputui.model.job import JobGpu, job_gpus
from gputui.model.listed_job import JobRow, ListedJob
from gputui.model.requests import Answer, Request
from gputui.model.snapshot import Snapshot
from gputui.slurm.facts import NodeShare, shares_of
from gputui.slurm.squeue import SlurmJob
from gputui.sources.jobs.recordings import Files, GrowingRecording
from gputui.sources.jobs.resuming import ResumingPipeline
from gputui.sources.jobs.source import Figures, age_of, hosts_in
from gputui.sources.remote.routes import AgentCommand
from gputui.sources.slurm.remote_job import JobNodes, RemoteJob
from gputui.sources.source import Reply, Source

MOST_CONNECTIONS = 32
# Each turn starts a step on each of the job's nodes, which Slurm counts and accounts.
SECONDS_FOR_A_TURN = 600
_TURNS_AT_FIRST = 3
_PAUSE_AFTER_A_LOSS_SECONDS = 60  # by then squeue has said whether the job has ended


class WatchedJob(Source):
    """As a source, it stands for whichever connection it has at the moment."""

    can_inspect = True

    def __init__(
        self,
        job: SlurmJob,
        patience: float,
        on_sample: Callable[[WatchedJob, Snapshot], None] | None,
    ) -> None:
        super().__init__()
        self.job = job
        self.shares: dict[str, NodeShare] | None = None  # until scontrol has been asked
        self.pipeline = ResumingPipeline(patience)
        self.lock = threading.RLock()
        self.nodes: JobNodes | None = None  # until its connections have closed
        self._opened: RemoteJob | None = None
        self.turns = 0
        self.turn_began = self.turn_ended = -math.inf
        self.sampled_at: float | None = None
        self.lost_at = -math.inf  # when a connection last broke, as it does when the job ends
        self._errors: dict[str, str] = {}  # by host
        self._problem = ""  # of the whole job
        self._on_sample = on_sample  # errors too
        self._unanswered: set[str] = set()  # hosts, in this turn
        self._turns_paid_until = -math.inf
        self._rests_until = -math.inf
        self._recording: GrowingRecording | None = None
        self._figures: Figures | None = None

    @property
    def connections(self) -> int:
        """That it has, or wants."""
        if nodes := self.nodes:
            return len(nodes.hosts)
        return min(len(self.shares or hosts_in(self.job.nodes)), MOST_CONNECTIONS)

    @property
    def is_opened(self) -> bool:
        return self._opened is not None

    @property
    def has_changed_state(self) -> bool:
        """While it was open, and since the list last heard of it."""
        return self._opened is not None and self._opened.follower.status.state != self.job.state

    @property
    def is_seen(self) -> bool:
        """It has had its figures, or a reason for having none."""
        is_first_answer_due = self.turns == 1 and self.nodes is not None and bool(self._unanswered)
        return not is_first_answer_due and bool(self.sampled_at or self._errors or self._problem)

    @property
    def has_answered(self) -> bool:
        return not self._unanswered

    @property
    def is_leaving(self) -> bool:
        nodes = self.nodes
        return nodes is None or nodes.stopping.is_set()

    @property
    def is_recorded(self) -> bool:
        return self._recording is not None and self._recording.is_of_use

    @property
    def has_a_turn_left(self) -> bool:
        in_hand = (_TURNS_AT_FIRST - 1) * SECONDS_FOR_A_TURN
        return time.monotonic() >= max(self._turns_paid_until - in_hand, self._rests_until)

    @property
    def wants_a_turn(self) -> bool:
        can_connect = self.job.is_running and self.shares != {} and self.nodes is None
        return can_connect and not self.is_recorded and self.has_a_turn_left

    def is_same_run(self, job: SlurmJob) -> bool:
        return (job.number, job.start, job.nodes) == (
            self.job.number,
            self.job.start,
            self.job.nodes,
        )

    def find_shares(self) -> bool:
        """Whether it has GPUs to connect to. The first call blocks."""
        if self.shares is None and time.monotonic() >= self._rests_until:
            try:
                self.shares = shares_of(self.job)
                self._problem = "" if self.shares else "Slurm lists no GPU for it"
            except Failure as error:
                self._problem = str(error)
                self._rest()
        return bool(self.shares)

    def should_reconnect(self, has_had_its_time: bool) -> bool:
        """While some nodes answer, those that were lost wait for its next turn."""
        nodes = self.nodes
        if nodes is None or not nodes.lost_hosts:
            return False
        are_all_lost = len(nodes.lost_hosts) == len(nodes.hosts)
        return are_all_lost or (has_had_its_time and self.has_a_turn_left)

    def begin_turn(self, agent_command: AgentCommand) -> None:
        assert self.shares
        self.turns += 1
        self._turns_paid_until = max(self._turns_paid_until, time.monotonic()) + SECONDS_FOR_A_TURN
        shares = dict(islice(self.shares.items(), MOST_CONNECTIONS))
        self._connect(JobNodes(self.job, shares, agent_command))

    def end_turn(self) -> None:
        nodes = self.nodes
        if nodes is None or nodes.stopping.is_set():
            return
        for host, reason in nodes.lost_hosts.items():
            self._take(Snapshot(time=Instant(time.time()), host=host, error=reason, gpus=()))
            self._rest()
            self.lost_at = time.time()
        nodes.stopping.set()

    def _rest(self) -> None:
        self._rests_until = time.monotonic() + _PAUSE_AFTER_A_LOSS_SECONDS

    def open(self, agent_command: AgentCommand) -> RemoteJob:
        """The user's own look is quicker, follows the job through a requeue, and costs it no turn."""
        if not self.is_leaving:
            self._turns_paid_until -= SECONDS_FOR_A_TURN
        self.end_turn()
        shares = self.shares if self.job.is_running else None
        source = self._opened = RemoteJob(self.job, shares or {}, agent_command)
        self._connect(source)
        return source

    def close(self) -> None:
        if self._opened:
            self._opened.follower.stop()
        self._opened = None
        self.end_turn()
        self.notice = ""

    def _connect(self, nodes: JobNodes) -> None:
        origin = object()

        def take(snapshot: Snapshot) -> None:
            if not nodes.stopping.is_set():
                self.notice = nodes.notice  # such as that some GPUs are out of sight
                self._take(snapshot, origin)

        def closed() -> None:
            if self.nodes is nodes:
                self.nodes, self.turn_ended = None, time.monotonic()

        self.nodes, self.turn_began = nodes, time.monotonic()
        self.hosts = nodes.hosts
        self._unanswered = set(nodes.hosts)
        nodes.start(take, closed)

    def ask(self, host: str, request: Request, reply: Reply) -> None:
        if nodes := self.nodes:
            nodes.ask(host, request, reply)
        else:
            reply(Answer(error=f"{host} is not connected"))

    def _take(self, snapshot: Snapshot, origin: object = None) -> None:
        with self.lock:
            if snapshot.error:
                self._errors[snapshot.host] = snapshot.error
            else:
                self._errors.pop(snapshot.host, None)
                self.sampled_at = max(self.sampled_at or 0, snapshot.time)
            if self.is_opened or not snapshot.error:  # a row keeps its last figures, with their age
                self.pipeline.add_from(origin, snapshot)
                self._figures = None
            if self._on_sample:
                self._on_sample(self, snapshot)
        self._unanswered.discard(snapshot.host)

    def read_recording(self, files: Files, since: float) -> None:
        """It blocks."""
        if not self.find_shares():
            return
        if self._recording is None:
            shares = self.shares or {}
            self._recording = GrowingRecording({node: shares[node].gpu_count for node in shares})
        snapshots = self._recording.read(files, since)
        if self.is_recorded:
            for snapshot in snapshots:
                self._take(snapshot, self._recording)

    def row(self, job: ListedJob) -> JobRow:
        """`job` is what Slurm says of it."""
        with self.lock:
            if self._figures is None:
                self._figures = Figures.of(self._gpus(), self.pipeline)
            row = self._figures.added_to(JobRow(job.job, job))
            error = self._why_incomplete()
            is_lost = bool(self._errors) and self._errors.keys() >= set(self.hosts)
        job = replace(
            row.job,
            gpu_count=sum(share.gpu_count for share in (self.shares or {}).values())
            or job.gpu_count,
            age_seconds=None if self.sampled_at is None else age_of(self.sampled_at),
            error=error or None,
        )
        return row._replace(job=job, is_lost=is_lost)

    def _why_incomplete(self) -> str:
        for host, error in self._errors.items():
            return f"{host}: {error}"
        if self.shares and len(self.shares) > MOST_CONNECTIONS and not self.is_recorded:
            return f"The figures are those of {MOST_CONNECTIONS} of its {len(self.shares)} nodes"
        return self._problem or self.notice

    def _gpus(self) -> list[JobGpu]:
        gpus = []
        number = self.job.number
        for snapshot in self.pipeline.latest.values():
            given = {gpu.index for gpu in snapshot.gpus if gpu.allocated_to == number}
            own = []
            for process in snapshot.processes:
                # In a container, or under hidepid, a process may not tell its job.
                if process.job == number or (process.job is None and process.gpu in given):
                    own.append(process)
            gpus += job_gpus(snapshot.host, snapshot.gpus, snapshot.processes, own, number)
        return gpus
