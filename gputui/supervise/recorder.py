"""The monitoring half of `gputui run`. It ends when its standard input does."""

from __future__ import annotations

import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.text import clean
from gputui.collect.proc import jobs
from gputui.collect.proc.stat import ancestors
from gputui.model.query import allotted
from gputui.model.snapshot import Snapshot
from gputui.output import console
from gputui.output.report import advice_lines, summary_lines
from gputui.recording.format import Header
from gputui.recording.writer import Writer
from gputui.render.line import DIM, Look
from gputui.report.reporter import Reporter
from gputui.sources.local import Local
from gputui.sources.stream import Stream

_WIDTH = 100


class Plan(NamedTuple):
    command: list[str]
    folder: Callable[[], Path]  # called late, since it can fail
    named_folder: str | None  # as the user typed it
    shared: bool
    interval: float
    patience: float
    look: Look


class _Scope:
    """Cuts a node's snapshot down to the command's descendants, the rest of its job, and their GPUs."""

    def __init__(self, root: int, job: str | None, name: str) -> None:
        self.saw_own = self.saw_others = False
        self._root = root
        self._job = job
        self._name = name
        listed = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS") or ""
        self._slurm_indices = jobs.slurm_indices_in(listed)
        self._warn = console.WarnOnce()
        self._descends: dict[tuple[int, int | None], bool] = {}

    def __call__(self, snapshot: Snapshot) -> Snapshot:
        known, identities = self._descends, {(p.pid, p.start_ticks) for p in snapshot.processes}
        self._descends = {key: known[key] if key in known else self._root in ancestors(key[0]) for key in identities}
        ours = []
        for process in snapshot.processes:
            descends = self._descends[process.pid, process.start_ticks]
            if descends or (self._job and process.job == self._job):
                ours.append(process)
                self.saw_own, self.saw_others = self.saw_own or descends, self.saw_others or not descends
        given = jobs.given_gpus(snapshot.gpus, self._slurm_indices)
        used = {process.gpu for process in ours}
        for gpu in snapshot.gpus:
            if gpu.error and not given and gpu.index not in used and self.speaks:
                self._warn(f"GPU {gpu.index} cannot be read ({gpu.error}), so any use of it is not recorded.")
        return allotted(replace(snapshot, processes=tuple(ours)), self._name, given, used)

    @property
    def speaks(self) -> bool:
        """Of several tasks on a node the first speaks for all, but for those that are confined to their own GPUs."""
        return os.environ.get("SLURM_LOCALID", "0") == "0" or (self.saw_own and not self.saw_others)


def record(plan: Plan) -> None:
    try:
        _record(plan)
    except Exception as error:
        console.warn(f"not recording, and the command is not affected: {error}")


def _record(plan: Plan) -> None:
    user = clean(os.environ.get("USER", "")) or None
    header = Header.new("run", jobs.own_job(), clean(shlex.join(plan.command))[:1000], user)
    name, folder = header.run_id or "", plan.folder()
    scope, reporter = _Scope(os.getppid(), header.job, name), Reporter(plan.patience)
    writer, writing = Writer(folder, header, plan.shared, console.warn), threading.Lock()
    stream = Stream(Local(plan.interval, eager=True), console.warn)

    def await_the_end() -> None:
        os.read(0, 1)
        stream.interrupt()

    def save_on_signals() -> None:
        # SIGKILL may follow, but the command may also go on for long, saving a checkpoint.
        while signal.sigwait({signal.SIGTERM, signal.SIGHUP}):
            with writing:
                writer.flush()

    for task in (await_the_end, save_on_signals):
        threading.Thread(target=task, daemon=True).start()
    announced: set[object] = set()
    try:
        for snapshot in map(scope, stream.read()):
            with writing:
                writer.add(snapshot)
            reporter.add(snapshot)
            active = {(f.kind, f.since): f for f in reporter.analysis.ledger.active() if f.is_trouble}
            for finding in (finding for key, finding in active.items() if key not in announced and scope.speaks):
                console.warn(f"{finding.severity}: {finding.kind}: {finding.message} {finding.advice}")
            announced = set(active)
    finally:
        with writing:
            writer.close()
    if scope.speaks:
        _summarize(reporter, header, plan, saved=bool(writer.files) and not writer.failing)


def _summarize(reporter: Reporter, header: Header, plan: Plan, saved: bool) -> None:
    report = reporter.report(header.run_id)
    if report is None:
        sampled = bool(reporter.analysis.history.hosts)
        console.warn(
            "summary: " + ("no GPU use was seen." if sampled else "the command ended before the first sample.")
        )
        return
    title = f"gputui summary of {'job ' if header.job else ''}{header.run_id}"
    lines = [[], *summary_lines(report, title, _WIDTH), *advice_lines(report, _WIDTH)]
    if saved:
        folder = f" {clean(shlex.quote(plan.named_folder))}" if plan.named_folder else ""
        lines.append([(f" More: gputui report{folder} --job {header.run_id}", DIM)])
    sys.stderr.buffer.write(console.rendered(lines, plan.look, styled=False).encode())
    sys.stderr.flush()
