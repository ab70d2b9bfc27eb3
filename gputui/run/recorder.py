"""Records a run until the last of its tasks has ended. One thread does it all, an event at a time."""

from __future__ import annotations

import math
import os
import queue
import shlex
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gputui.base.errors import NoGpu
from gputui.base.limits import exhaustion
from gputui.base.secrets import mask_arguments
from gputui.base.text import clean
from gputui.collect.node import host_name
from gputui.collect.proc import jobs
from gputui.history.gpu import REPORT
from gputui.model.command import program_name
from gputui.model.ending import TIME_LIMIT, Ending, most_telling
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.notify.event import Event
from gputui.notify.notifier import NewWarnings, Notifier
from gputui.pipeline import Pipeline
from gputui.recording.format import Header
from gputui.recording.retention import expire_runs
from gputui.recording.writer import Writer, sync
from gputui.report.builder import ReportBuilder
from gputui.run import sharing
from gputui.run.evidence import Evidence, may_be_the_scheduler
from gputui.run.messages import Messages
from gputui.run.plan import Plan
from gputui.run.scope import Scope
from gputui.run.signals import REQUESTS_TO_END
from gputui.run.tasks import Ended, Task, Tasks
from gputui.sources.local import Local
from gputui.sources.profiler import Profiler

_SETTLE_SECONDS = 0.3  # for a last sample, and for srun or tee to write the last lines
_EVIDENCE_SECONDS = 1.5
_LINGER_SECONDS = 60
_OUT_OF_TIME = Ending(cause=TIME_LIMIT)


def _in_its_array(header: Header) -> Header:
    size = os.environ.get("SLURM_ARRAY_TASK_COUNT", "")
    array_job = jobs.array_job_of(header.job, os.environ)
    is_sized = array_job and size.isdecimal() and len(size) < 10
    return replace(header, array_job=array_job, array_size=int(size) if is_sized else None)


class Recorder:
    def __init__(self, plan: Plan, own: Task, listener: socket.socket | None) -> None:
        user = clean(os.environ.get("USER", "")) or None
        arguments = mask_arguments(map(clean, plan.command))
        command = shlex.join(arguments)[:1000]
        header = _in_its_array(Header.new("run", jobs.own_job(), command, user))
        self._header = header = replace(header, patience_seconds=plan.patience)
        self._name = header.array_job or header.run_id or ""
        self._program = program_name(" ".join(arguments))
        self._plan = plan
        self._own = own
        self._listener = listener
        # This kind of queue is safe in a signal handler.
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._messages = Messages(plan, header, own.about.started_at)
        self._source = Local(plan.interval, eager=True)
        self._scope = Scope(header.job, header.run_id or "", self._messages.warn_once)
        self._writer = Writer(plan.folder, header, plan.shared, self._messages.warn)
        self._profiler = Profiler(self._source, Query(), plan.patience)
        self._pipeline = Pipeline(plan.patience, REPORT, [self._announce])
        self._report_builder = ReportBuilder(self._pipeline)
        self._warnings = NewWarnings()
        self._evidence = Evidence(header.job, own.about, self._later(self._on_time_limit))
        self._tasks = Tasks(self._later(self._on_exit))
        self._unexplained: deque[Ended] = deque()
        self._ending: Ending | None = None
        self._is_overtime = False
        # Without samples, every task has the same to say, and only the first does.
        self._speaks = False
        self._notifier = None
        if plan.notify:
            self._notifier = Notifier(plan.notify, self._messages.warn_once)

    def _later(self, handler: Callable[..., None]) -> Callable[..., None]:
        """A function for other threads, which has ours call the handler."""
        return lambda *arguments: self._events.put(partial(handler, *arguments))

    def run(self) -> None:
        for number in REQUESTS_TO_END:
            signal.signal(number, self._later(self._on_signal))
        self._tasks.add(self._own)
        self._include(self._own)
        if self._listener:
            sharing.admit_others(self._listener, self._later(self._on_arrival))
        self._source.start(self._later(self._on_sample), self._later(self._on_source_end))
        if self._plan.keep_seconds < math.inf:
            threading.Thread(target=self._expire, name="expire", daemon=True).start()
        try:
            while self._tasks:
                self._handle_next_event()
        finally:
            self._writer.close()  # whatever went wrong here, the samples so far are kept

    def _handle_next_event(self) -> None:
        timeout = None
        if self._unexplained:
            timeout = self._unexplained[0].at + _SETTLE_SECONDS - time.monotonic()
        try:
            handle = self._events.get(timeout=timeout and max(timeout, 0))
        except queue.Empty:
            self._explain(self._unexplained.popleft())
        else:
            handle()

    def _include(self, task: Task) -> None:
        if task.about.local_id == "0":
            self._speaks = True
        self._scope.add_task(task.about)
        self._evidence.add_task(task.about)

    def _expire(self) -> None:
        with suppress(OSError):
            expire_runs(
                self._plan.folder, self._plan.keep_seconds, self._header, self._messages.say
            )

    def _on_arrival(self, task: Task) -> None:
        if self._tasks.admit(task):
            self._include(task)

    def _on_sample(self, whole: Snapshot) -> None:
        self._speaks = True
        snapshot = self._profiler.attach(self._scope.cut(whole))
        self._writer.add(snapshot)
        if self._is_overtime:
            self._writer.flush()
        self._pipeline.add(snapshot)
        self._evidence.add_sample(snapshot, self._scope.descendants)

    def _announce(self, snapshot: Snapshot) -> None:
        if self._plan.profiles:
            self._profiler.consider(self._pipeline, snapshot.host)
        news = self._warnings.among(self._profiler.ready(snapshot.findings))
        if news:
            with self._evidence.keeping_log_times():
                for finding in news:
                    self._messages.announce(finding)
        if self._notifier:
            self._notifier.tell(news)

    def _on_source_end(self) -> None:
        failure = self._source.failure
        if failure is None or not self._speaks:
            return
        reason = exhaustion(failure) or str(failure)
        if isinstance(failure, NoGpu):
            reason += " To record, start `gputui run` on a GPU node: under Slurm, after srun."
        self._messages.say(f"not recording, and the command is not affected: {reason}")

    def _on_signal(self, *_: object) -> None:
        """SIGKILL may follow, but the command may also go on for long, saving a checkpoint."""
        self._writer.flush()
        self._evidence.ask_scheduler()

    def _on_time_limit(self) -> None:
        """Slurm may now kill us without a signal, so this may be the last chance to tell anyone."""
        if self._ending is None or self._ending.cause is None:
            self._writer.end(_OUT_OF_TIME)  # until the command's real ending replaces it
        if self._is_overtime or not self._speaks:
            return
        self._is_overtime = True
        self._messages.announce_time_limit()
        if self._notifier:
            self._notifier.send(Event.of_time_limit(host_name(), self._name, self._program))

    def _on_exit(self, ended: Ended) -> None:
        ending = ended.exit.ending()
        if ending is None or not (ending.failed or ended.exit.saw_sigterm):
            self._let_go(ended.task, ending)
            return
        if ended.exit.saw_sigterm or may_be_the_scheduler(ending):
            self._evidence.ask_scheduler()
        self._source.hurry()
        self._unexplained.append(ended)

    def _explain(self, ended: Ended) -> None:
        ending = ended.exit.ending() or Ending()
        self._let_go(ended.task, self._evidence.explain(ending, ended.at + _EVIDENCE_SECONDS))

    def _note(self, ending: Ending) -> None:
        """A failure is stored at once: srun may kill the other tasks, and us with them."""
        known = self._ending
        self._ending = most_telling(filter(None, [known, ending]))
        if self._ending and self._ending.failed and self._ending != known:
            self._writer.end(self._ending)

    def _let_go(self, task: Task, ending: Ending | None) -> None:
        if ending:
            self._note(ending)
        if len(self._tasks) > 1:
            self._tasks.release(task)
        else:
            self._finish(task)

    def _finish(self, last: Task) -> None:
        """The summary comes before the disk, which may be slow."""
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_LINGER_SECONDS)
        self._source.stop()
        if self._listener:
            sharing.stop_admitting(self._listener)
        saved = bool(self._writer.files) and not self._writer.failing
        progress = self._evidence.last_progress() if self._report_builder.step_histories() else None
        if progress:
            self._report_builder.note_last_progress(progress)
        if self._speaks and not self._source.failure:
            self._messages.summarize(self._report_builder, self._ending, saved)
        if self._ending:
            self._writer.end(self._ending, progress)
        path = self._writer.close()
        if self._notifier:
            self._notifier.close(self._last_event())
        self._tasks.release(last)
        sync(path)

    def _last_event(self) -> Event | None:
        ending = self._ending or Ending()
        if not self._speaks and not ending.failed:
            return None
        return Event.of_ending(ending, host_name(), self._name, self._program)
