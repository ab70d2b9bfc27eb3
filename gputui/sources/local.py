"""This node."""

from __future__ import annotations

import os
import signal
import threading
import time
from contextlib import ExitStack

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import clean
from gputui.collect.details import DetailsReader
from gputui.collect.node import Node
from gputui.collect.nvml.contexts import UNRELIABLE
from gputui.collect.nvml.on_demand import earlier_snapshots, measure_pcie
from gputui.collect.proc.stat import is_alive
from gputui.history.activity import Activity, ActivityReader, PowerRange
from gputui.model.requests import SIGNALS, Answer, MeasurePcie, Request, SendSignal
from gputui.model.snapshot import Snapshot
from gputui.model.stacks import Stack
from gputui.sources.source import Emit, Reply, Source

_MOST_REQUESTS = 8
_SLOW_SECONDS = 1.0
_FIRST_EAGER_STEP = 0.5


class Local(Source):
    can_inspect = can_signal = True

    def __init__(self, interval: float | None, warm_up: float = 0, eager: bool = False) -> None:
        """With a `warm_up`, the first sample waits for every GPU, and has rates over that long.

        An `eager` source samples more often at first, so that a short run is not missed, and gives
        GPUs long to wake.
        """
        super().__init__()
        self.waiting_for = "the NVIDIA driver to start (nvmlInit)"
        self.slow_start_seconds = _SLOW_SECONDS + warm_up
        self._interval = interval
        self._warm_up = warm_up
        self._eager = eager
        self._node: Node | None = None
        self._first: Snapshot | None = None
        self._latest: Snapshot | None = None
        self._own_notice = ""
        self._woken = threading.Event()
        self._details = DetailsReader()
        self._request_slots = threading.Semaphore(_MOST_REQUESTS)

    def answered_at(self) -> float:
        if not self._node:
            return 0
        return self._node.gpus.answered_at

    def produce(self, emit: Emit) -> None:
        node = self._node = Node(self._interval, patient=self._eager, details=not self.brief)
        self.waiting_for = "the NVIDIA driver, which is slow to answer"
        if self._warm_up or not self._interval:
            self._first = node.settled_sample(self._warm_up, self.while_warming_up)
        else:
            self._first = node.sample()
        self._latest = self._first
        emit(self._first)
        if self._interval:
            self._keep_sampling(node, self._interval, emit)

    def _keep_sampling(self, node: Node, interval: float, emit: Emit) -> None:
        start = due = time.monotonic()
        while True:
            step = interval
            if self._eager:
                step = min(interval, max((due - start) / 4, _FIRST_EAGER_STEP))
            least_pause = max(step / 4, node.rest_seconds)
            due = max(due + step, time.monotonic() + least_pause)
            if self._woken.wait(due - time.monotonic()):
                self._woken.clear()
                due = time.monotonic()
            if self.stopping.is_set():
                return
            self._latest = node.sample()
            self._set_notice(_driver_notice(self._latest, node.gpus.round_seconds))
            emit(self._latest)

    def hurry(self) -> None:
        """Takes the next sample at once."""
        self._woken.set()

    def stop(self) -> None:
        super().stop()
        self._woken.set()

    def _set_notice(self, text: str) -> None:
        """Another's notice is left alone."""
        if self.notice == self._own_notice:
            self.notice = self._own_notice = text

    def backfill(self) -> list[Snapshot]:
        if not self._node or not self._first:
            return []
        return earlier_snapshots(self._first, self._node.gpus.devices)

    def ask(self, host: str, request: Request, reply: Reply) -> None:
        # A signal needs no slot, so that blocked reads cannot keep the user from ending a process.
        if not isinstance(request, SendSignal) and not self._request_slots.acquire(blocking=False):
            reply(Answer(error="earlier reads are still blocked"))
            return

        def finish(answer: Answer) -> None:
            if not isinstance(request, SendSignal):
                self._request_slots.release()
            reply(answer)

        def work() -> None:
            try:
                answer = self._answer(request)
            except Exception as error:
                answer = _failed(error)
            finish(answer)

        try:
            threading.Thread(target=work, name="request", daemon=True).start()
        except RuntimeError as error:
            finish(_failed(error))

    def _answer(self, request: Request) -> Answer:
        if isinstance(request, SendSignal):
            return self._signal(request)
        if isinstance(request, MeasurePcie):
            return self._measure_pcie(request.gpu)
        answer = self._details.answer(request)
        if answer.stacks and self._latest:
            return replace(answer, stacks=_unless_at_work(answer.stacks, self._latest))
        return answer

    def _measure_pcie(self, index: int) -> Answer:
        if not self._node or not 0 <= index < len(self._node.gpus.devices):
            return Answer()
        return Answer(pcie=measure_pcie(self._node.gpus.devices[index]))

    def _signal(self, request: SendSignal) -> Answer:
        if self._latest and _comes_from_an_unreliable_list(request.pid, self._latest):
            return Answer(error=UNRELIABLE)
        return Answer(error=send_signal(request))


def _failed(error: Exception) -> Answer:
    """Whoever asked would otherwise wait for ever."""
    from gputui.base.limits import exhaustion

    return Answer(error=exhaustion(error) or clean(f"gputui failed: {error!r}"))


def _unless_at_work(stacks: tuple[Stack, ...], snapshot: Snapshot) -> tuple[Stack, ...]:
    """A long step keeps a healthy thread in one call. While its GPU works, it is never "not moving"."""
    working = set()
    for gpu in snapshot.gpus:
        if ActivityReader(PowerRange()).read(gpu) is Activity.WORKING:
            working.add(gpu.index)
    at_work = {process.pid for process in snapshot.processes if process.gpu in working}
    return tuple(
        replace(stack, moved=stack.moved or None) if stack.pid in at_work else stack
        for stack in stacks
    )


def _comes_from_an_unreliable_list(pid: int, snapshot: Snapshot) -> bool:
    unreliable = {gpu.index for gpu in snapshot.gpus if gpu.processes_error == UNRELIABLE}
    return any(process.pid == pid and process.gpu in unreliable for process in snapshot.processes)


def _driver_notice(snapshot: Snapshot, round_seconds: float) -> str:
    if all(gpu.is_late for gpu in snapshot.gpus):
        age = min(gpu.stale_seconds or 0 for gpu in snapshot.gpus)
        return f"Waiting for the NVIDIA driver: these figures are {units.duration(age)} old."
    if round_seconds > _SLOW_SECONDS:
        return "The NVIDIA driver is slow to answer, so samples are further apart."
    return ""


def send_signal(request: SendSignal) -> str | None:
    """To exactly the process that was named. Returns why it failed, if it did."""
    if request.signal not in SIGNALS:
        return f"{request.signal} is not a signal that gputui sends"
    if request.start_ticks is None:
        return "its identity cannot be confirmed from here"
    number = signal.Signals["SIG" + request.signal]
    with ExitStack() as cleanup:
        try:
            # A pidfd pins the process, so that its PID cannot be reused between the check and the signal.
            pinned = os.pidfd_open(request.pid)
            cleanup.callback(os.close, pinned)
        except (OSError, AttributeError):  # before Linux 5.3, or a Python built without it
            pinned = None
        if not is_alive(request.pid, request.start_ticks):
            return "it has ended"
        try:
            if pinned is None:
                os.kill(request.pid, number)
            else:
                signal.pidfd_send_signal(pinned, number)
        except ProcessLookupError:
            return "it has ended"
        except PermissionError:
            return "permission denied: it belongs to another user"
    return None
