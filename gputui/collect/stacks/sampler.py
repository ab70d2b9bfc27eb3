"""Samples processes for some seconds, without pausing them: frames with py-spy, and states from /proc."""

from __future__ import annotations

import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Optional

import msgspec

from gputui.collect.proc.files import kernel_wait_of
from gputui.collect.proc.stat import RUNNING, ZOMBIE, Stat, read_stat
from gputui.collect.stacks.frames import NoFrames, python_frame, spy_for
from gputui.model.stacks import StackFrame, is_own_code

_LOOKS_PER_SECOND = 20  # at the kernel's states
_LATE_SECONDS = 10  # py-spy counts samples and not time, and falls behind on a busy node
_WRITING_SECONDS = 5

Frames = tuple[StackFrame, ...]  # innermost first


class _SpyCall(msgspec.Struct):
    name: str
    file: Optional[str] = None
    line: Optional[int] = None


class _SpyCalls(msgspec.Struct):
    frames: list[_SpyCall]


class _SpySamples(msgspec.Struct):
    name: str  # as in 'Thread 7718 "MainThread"'
    samples: list[tuple[int, ...]]  # places in `frames`, outermost first


class _Speedscope(msgspec.Struct):
    profiles: list[_SpySamples]
    shared: _SpyCalls


class Sampling:
    """Of one process."""

    def __init__(self, stat: Stat, rate: int) -> None:
        self.first = self.last = stat
        self.stacks: Counter[Frames] = Counter()  # of the thread that runs the program
        self.is_of_main_thread = True
        self.states: Counter[tuple[str, str | None]] = Counter()  # each with its kernel wait
        self.hint: str | None = None
        self._rate = rate
        self._spy: subprocess.Popen[bytes] | None = None
        self._output: IO[bytes] | None = None

    @property
    def cores_used(self) -> float:
        seconds = self.last.read_at - self.first.read_at
        return (self.last.cpu_seconds - self.first.cpu_seconds) / (seconds or 1)

    @property
    def is_spying(self) -> bool:
        return self._spy is not None and self._spy.poll() is None

    def start(self, seconds: int) -> None:
        """py-spy ends by itself, even if we are killed."""
        try:
            command = [spy_for(self.first.pid), "record", "--pid", str(self.first.pid)]
            self._output = tempfile.TemporaryFile()  # noqa: SIM115
            descriptor = self._output.fileno()
            command += ["--nonblocking", "--idle", "--full-filenames", "--format", "speedscope"]
            command += ["--rate", str(self._rate), "--duration", str(seconds)]
            self._spy = subprocess.Popen(
                [*command, "--output", f"/proc/self/fd/{descriptor}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[descriptor],
                start_new_session=True,
            )
        except NoFrames as reason:
            self.hint = str(reason)
        except OSError as error:
            self.hint = f"py-spy could not be started: {error.strerror}."

    def look(self) -> None:
        stat = read_stat(self.first.pid)
        if stat is None or stat.start_ticks != self.first.start_ticks or stat.state == ZOMBIE:
            return
        wait = None if stat.state == RUNNING else kernel_wait_of(f"/proc/{stat.pid}")
        self.states[stat.state, wait] += 1
        self.last = stat

    def interrupt(self) -> None:
        """It then writes what it has."""
        if self._spy:
            self._spy.send_signal(signal.SIGINT)

    def finish(self, deadline: float) -> None:
        if self._spy:
            try:
                self._spy.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                self._spy.kill()
        if self._output:
            with self._output, suppress(msgspec.MsgspecError, UnicodeDecodeError):
                self._take(msgspec.json.decode(self._output.read(), type=_Speedscope))

    def _take(self, recorded: _Speedscope) -> None:
        """The main thread's, unless only another runs the user's code, as under Ray."""
        frames = [python_frame(each.name, each.file, each.line) for each in recorded.shared.frames]
        own = {place for place, frame in enumerate(frames) if is_own_code(frame.file)}

        def is_main(thread: _SpySamples) -> bool:
            return thread.name.endswith('"MainThread"') or f" {self.first.pid} " in thread.name

        def claim(thread: _SpySamples) -> tuple[bool, bool, int]:
            runs_own_code = not all(map(own.isdisjoint, thread.samples))
            return runs_own_code, is_main(thread), len(thread.samples)

        if not recorded.profiles:
            return
        thread = max(recorded.profiles, key=claim)
        self.is_of_main_thread = is_main(thread) or len(recorded.profiles) == 1
        for places, count in Counter(filter(None, thread.samples)).items():
            self.stacks[tuple(frames[place] for place in reversed(places))] += count


def sample(ranks: Sequence[Sampling], crews: Sequence[Sequence[Sampling]], seconds: int) -> None:
    """Blocks. A crew is the workers of one rank, whose states are looked at in turn."""
    everyone = [*(worker for crew in crews for worker in crew), *ranks]
    for each in everyone:
        each.start(seconds)
    started_at = time.monotonic()
    turn = 0
    while not _is_done(ranks, time.monotonic() - started_at - seconds):
        turn += 1
        for each in [*ranks, *(crew[turn % len(crew)] for crew in crews if crew)]:
            each.look()
        time.sleep(random.uniform(0, 2 / _LOOKS_PER_SECOND))  # never in step with the job's loop
    for each in everyone:
        each.interrupt()
    deadline = time.monotonic() + _WRITING_SECONDS
    for each in everyone:
        each.finish(deadline)


def _is_done(ranks: Sequence[Sampling], overtime: float) -> bool:
    if overtime < 0:
        return False
    return overtime > _LATE_SECONDS or not any(each.is_spying for each in ranks)
