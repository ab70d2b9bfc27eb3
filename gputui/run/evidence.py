"""Why a command ended, from the scheduler, the GPUs, the cgroup and the logs."""

from __future__ import annotations

import math
import os
import re
import signal
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from msgspec.structs import replace

from gputui.collect.logs.file import LogFile, NoLog
from gputui.collect.logs.finder import find_logs
from gputui.collect.logs.outcome import JobLog, LogEnds, failure_in, progress_in
from gputui.collect.proc import cgroups, jobs
from gputui.findings import xids
from gputui.model import ending as causes
from gputui.model import thresholds
from gputui.model.ending import Ending
from gputui.model.progress import Progress
from gputui.model.snapshot import Snapshot
from gputui.run.tasks import Introduction
from gputui.slurm.commands import SlurmUnreachable
from gputui.slurm.facts import ask, job_facts
from gputui.slurm.squeue import is_ending_at_its_time_limit

_CONTAINED_MEMORY_ERROR = 94  # the GPU goes on, but the program is killed
_LAST_PROGRESS_SECONDS = 0.5
_LAST_STEPS_BYTES = 2**15
_MOST_LOGS = 64
_SUMMARY_SEARCH_BYTES = 2**20
_LOOKS_FOR_A_WARNING, _BETWEEN_LOOKS_SECONDS = 20, 0.05  # it may have to pass through srun
_LONGEST_WARNINGS_BYTES = 2**16
_LEAD_SECONDS = 2  # the time limit has to be on disk by the time that Slurm acts
_FROM_OUTSIDE = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_OF_THE_SCHEDULER = (causes.TIME_LIMIT, causes.PREEMPTED, causes.CANCELLED)
_ONLY_WARNINGS = re.compile(rb"(?:(?: *\d+: )?(?:gputui: .*)?\n)+")
_EARLIER_RUN = re.compile(rb"gputui summary of |gputui: summary: ")


def _was_ended_by(ending: Ending, numbers: Iterable[int]) -> bool:
    """A shell turns its child's signal into an exit status."""
    return any(ending.signal == number or ending.exit_status == 128 + number for number in numbers)


def _is_fatal(xid: int) -> bool:
    return xids.is_fault_of_the_gpu(xid) or xid == _CONTAINED_MEMORY_ERROR


def may_be_the_scheduler(ending: Ending) -> bool:
    return _was_ended_by(ending, (signal.SIGTERM, signal.SIGKILL))


class Evidence:
    def __init__(
        self, job: str | None, first: Introduction, time_is_up: Callable[[], None]
    ) -> None:
        """`time_is_up` is called on another thread."""
        self._job = job
        self._started_at = first.started_at
        self._time_is_up = time_is_up
        self._is_out_of_time = False
        self._fault_at = -math.inf
        self._oom_kills = first.oom_kills
        self._oom_kill_at = -math.inf
        self._log_sizes: dict[int, int] = {}
        self._sizes_when_found: dict[int, int] = {}  # by inode
        self._logs: set[str] = set()  # paths, since holding a file would keep it from being deleted
        self._searched: set[int] = set()
        self._searches: list[threading.Thread] = []
        self._question: threading.Thread | None = None
        self._is_under_slurm = "SLURM_JOB_ID" in os.environ
        if self._is_under_slurm:
            _in_background(lambda: _await_time_limit(job or "", time_is_up))

    def add_task(self, about: Introduction) -> None:
        self._log_sizes = {**about.log_sizes, **self._log_sizes}
        self._logs.add(f"/proc/{about.pid}/fd/2")  # it may have no name, or a new one by the end
        self._search_logs({about.pid})

    def add_sample(self, snapshot: Snapshot, descendants: set[int]) -> None:
        self._count_oom_kills()
        self._search_logs(descendants)  # a script may have sent their output elsewhere
        for gpu in snapshot.gpus:
            if any(map(_is_fatal, gpu.xids)):
                self._fault_at = time.monotonic()

    @contextmanager
    def keeping_log_times(self) -> Iterator[None]:
        """For our own warning, which must not make a silent log look as if the job had written to it."""
        before = {}
        for path in tuple(self._logs):
            with suppress(OSError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    before[path] = status
        yield
        _in_background(lambda: _restore_times(before))

    def ask_scheduler(self) -> None:
        is_asking = self._question and self._question.is_alive()
        if self._is_under_slurm and not is_asking and not self._is_out_of_time:
            self._question = _in_background(self._ask_slurm)

    def explain(self, ending: Ending, deadline: float) -> Ending:
        """Adds the cause and the error to an exit status or a signal."""
        for thread in filter(None, [self._question, *self._searches]):
            thread.join(max(deadline - time.monotonic(), 0))
        failure = failure_in(self._recent_logs())
        ended_itself = ending.failed and not _was_ended_by(ending, _FROM_OUTSIDE)
        ended_itself &= ending.signal != signal.SIGKILL
        logged = Ending()
        if failure and (ended_itself or failure.is_confirmed):
            logged = failure.ending
        cause = self._cause(ending, logged)
        return replace(logged, exit_status=ending.exit_status, signal=ending.signal, cause=cause)

    def _cause(self, ending: Ending, logged: Ending) -> str | None:
        if self._is_out_of_time:
            return causes.TIME_LIMIT
        if logged.cause in _OF_THE_SCHEDULER:
            return logged.cause
        if _was_ended_by(ending, [signal.SIGINT]):
            return causes.CANCELLED
        if not ending.failed:
            return None
        if _was_ended_by(ending, _FROM_OUTSIDE):
            return logged.cause
        if time.monotonic() - self._fault_at < thresholds.FATAL_FAULT_SECONDS:
            return causes.GPU_FAULT
        was_killed = _was_ended_by(ending, [signal.SIGKILL]) or logged.cause == causes.KILLED
        if self._kernel_killed_it(was_killed):
            return causes.HOST_MEMORY
        if was_killed and not logged.error:
            return causes.KILLED
        return logged.cause

    def _ask_slurm(self) -> None:
        if is_ending_at_its_time_limit(self._job or ""):
            self._is_out_of_time = True
            self._time_is_up()

    def _count_oom_kills(self) -> None:
        if self._oom_kills is None:
            return
        count = cgroups.oom_kills(os.getpid()) or 0
        if count > self._oom_kills:
            self._oom_kill_at = time.monotonic()
        self._oom_kills = count

    def _kernel_killed_it(self, was_killed: bool) -> bool:
        self._count_oom_kills()
        if time.monotonic() - self._oom_kill_at > thresholds.FATAL_EVENT_SECONDS:
            return False
        # A login's cgroup also holds programs that have nothing to do with this one.
        return was_killed or bool(jobs.job_in_cgroup(jobs.read_cgroup("self")))

    def _search_logs(self, pids: set[int]) -> None:
        fresh = pids - self._searched
        if not fresh or len(self._logs) > _MOST_LOGS:
            return
        self._searched |= fresh
        self._searches = list(filter(threading.Thread.is_alive, self._searches))
        if len(self._searches) >= _MOST_LOGS:
            return
        if search := _in_background(lambda: self._find_logs(fresh)):
            self._searches.append(search)

    def _find_logs(self, pids: set[int]) -> None:
        for pid in pids:
            for log in find_logs(pid, self._job).files:
                self._logs.add(log.path)
                self._sizes_when_found.setdefault(log.status.st_ino, log.status.st_size)

    def last_progress(self) -> Progress | None:
        """The steps since the last sample would otherwise be missing. A slow disk is not waited for.

        It is empty if this run wrote none, though a log that is appended to may have those of others.
        """
        found: list[Progress | None] = [None]

        def read() -> None:
            if logs := self._recent_logs(_LAST_STEPS_BYTES):
                is_all = all(len(log.ends.tail) < _LAST_STEPS_BYTES for log in logs)
                found.append(progress_in(logs) or (Progress() if is_all else None))

        if reading := _in_background(read):
            reading.join(_LAST_PROGRESS_SECONDS)
        return found[-1]

    def _recent_logs(self, last_bytes: int | None = None) -> list[JobLog]:
        """Those that were written to just now."""
        most_age = min(time.time() - self._started_at, thresholds.FATAL_EVENT_SECONDS)
        logs = {}
        for path in sorted(self._logs):
            with suppress(OSError, NoLog):
                log = LogFile(path)
                if log.path not in logs and log.age_seconds() <= most_age:
                    with open(path, "rb") as file:
                        ends = LogEnds.of_file(file, self._start_of(file, log.status.st_ino))
                    if last_bytes:
                        ends = LogEnds(b"", ends.tail[-last_bytes:])
                    logs[log.path] = JobLog(log.path, ends, log.status.st_mtime)
        return list(logs.values())

    def _start_of(self, file: BinaryIO, inode: int) -> int:
        """Where this run began to write. A job's steps share a log."""
        if inode in self._log_sizes:
            return self._log_sizes[inode]
        # By the time that it was found, the command may already have written its error.
        size = self._sizes_when_found.get(inode, 0)
        start = file.seek(max(size - _SUMMARY_SEARCH_BYTES, 0))
        summaries = _EARLIER_RUN.finditer(file.read(size - start))
        return max((start + summary.start() for summary in summaries), default=0)


def _restore_times(before: dict[str, os.stat_result]) -> None:
    """Of the logs that have gained nothing but gputui's words."""
    for _ in range(_LOOKS_FOR_A_WARNING):
        for path, status in before.items():
            with suppress(OSError), open(path, "rb") as file:
                gained = os.pread(file.fileno(), _LONGEST_WARNINGS_BYTES, status.st_size)
                if _ONLY_WARNINGS.fullmatch(gained) and b"gputui: " in gained:
                    os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
        time.sleep(_BETWEEN_LOOKS_SECONDS)


def _in_background(work: Callable[[], None]) -> threading.Thread | None:
    thread = threading.Thread(target=work, name="evidence", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


def _await_time_limit(job: str, reached: Callable[[], None]) -> None:
    """Slurm may signal only the batch script, and kill all the rest without warning once that has ended."""
    facts = ask(job).facts
    while facts and facts.end_time:
        seconds_left = facts.end_time - time.time()
        if seconds_left <= _LEAD_SECONDS:
            reached()
            return
        time.sleep(seconds_left - _LEAD_SECONDS)
        with suppress(SlurmUnreachable):
            facts = job_facts(job)  # the limit may have been raised
