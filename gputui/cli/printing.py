"""Prints snapshots as text, JSON, CSV or for Prometheus."""

from __future__ import annotations

import os
from collections import Counter
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from gputui.base.errors import Failure
from gputui.cli.options.screen import LiveOptions
from gputui.cli.options.source import ListOptions, check_filters
from gputui.cli.subject import Subject, mention_other_jobs
from gputui.model import codec
from gputui.model.snapshot import Snapshot
from gputui.output import console
from gputui.sources.stream import START_LIMIT_SECONDS, Stream

if TYPE_CHECKING:
    from gputui.pipeline import Pipeline

_PIPE_WIDTH = 240


class MonitorOptions(ListOptions, LiveOptions):
    """Those of plain `gputui`."""

    once: bool
    json: bool
    csv: str | None
    prometheus: bool
    follow: bool
    count: int | None
    attached: bool
    protocol: int
    given: str

    @property
    def prints_data(self) -> bool:
        return bool(self.json or self.csv or self.prometheus)

    @property
    def samples_wanted(self) -> int | None:
        """From each host. None has no end."""
        if self.follow:
            return self.count
        return self.count or 1

    @property
    def repeats(self) -> bool:
        return self.follow or self.samples_wanted != 1

    @property
    def is_live(self) -> bool:
        prints = self.prints_data or self.once or self.follow or self.count
        return not prints and os.isatty(0) and console.is_terminal(1)


def print_snapshots(options: MonitorOptions, subject: Subject) -> int:
    return _Printer(options, subject).run()


class _Printer:
    def __init__(self, options: MonitorOptions, subject: Subject) -> None:
        self._options = options
        self._source, self._query = subject
        self._warn = console.WarnOnce()
        self._notifier = options.notifier(console.warn)
        self._printed: Counter[str] = Counter()
        self._round: dict[str, Snapshot] = {}  # text shows all the hosts together

    @cached_property
    def _pipeline(self) -> Pipeline:
        from gputui.pipeline import Pipeline

        return Pipeline(self._options.patience)

    def _import_ahead(self) -> None:
        import_module("gputui.pipeline")
        if not self._options.prints_data:
            import_module("gputui.output.snapshot")

    def run(self) -> int:
        source = self._source
        source.while_warming_up = self._import_ahead
        source.brief = not self._options.prints_data and not self._options.repeats
        for earlier in source.earlier():
            self._pipeline.add(earlier)
        if self._notifier:
            self._pipeline.sinks.append(self._notifier.watch(self._query))
        try:
            answered = self._print_all()
        finally:
            if self._notifier:
                self._notifier.close()
        source.tell_notice(self._warn)
        if not answered:
            raise Failure("no host gave a sample.")
        return 0

    def _print_all(self) -> bool:
        """Whether any host answered."""
        source = self._source
        wanted = self._options.samples_wanted
        limit = START_LIMIT_SECONDS if wanted == 1 and not source.hosts else None
        answered = False
        for snapshot in Stream(source, self._warn).read(start_limit=limit):
            if not self._printed and not source.hosts:
                check_filters(self._query, snapshot)
            snapshot = self._pipeline.add(snapshot) or snapshot
            if self._printed[snapshot.host] == wanted:
                continue
            answered = answered or not snapshot.error
            self._print(snapshot)
            self._printed[snapshot.host] += 1
            if all(self._printed[host] == wanted for host in source.hosts or [snapshot.host]):
                break
        return answered

    def _print(self, snapshot: Snapshot) -> None:
        options = self._options
        if options.json:
            console.write(codec.encode(self._query.shown(snapshot)))
            return
        if snapshot.error and options.prints_data:
            self._warn(f"{snapshot.host}: {snapshot.error}")
        if options.csv:
            self._print_csv(snapshot, options.csv)
            return
        self._round[snapshot.host] = snapshot
        hosts = self._source.hosts or (snapshot.host,)
        if self._round.keys() >= set(hosts):
            snapshots = [self._round[host] for host in hosts]
            self._round.clear()
            if options.prometheus:
                self._print_for_prometheus(snapshots)
            else:
                self._print_text(snapshots)

    def _print_csv(self, snapshot: Snapshot, table: str) -> None:
        from gputui.output import tables

        narrowed = self._query.narrow(snapshot)
        rows = tables.csv_rows(narrowed, table, self._options.table_settings().order)
        if not self._printed:
            rows = tables.csv_header(table) + rows
        console.write(rows)

    def _print_for_prometheus(self, snapshots: list[Snapshot]) -> None:
        from gputui.output.prometheus import exposition

        console.write(exposition(map(self._query.shown, snapshots)))

    def _print_text(self, snapshots: list[Snapshot]) -> None:
        from gputui.output.snapshot import snapshot_lines
        from gputui.render.frame import Frame

        options = self._options
        source = self._source
        frame = Frame(snapshots, self._pipeline.log.active(), self._query)
        width = console.width(_PIPE_WIDTH)
        lines = snapshot_lines(frame, options.table_settings(), width, source.label, source.title)
        is_series = options.follow or options.count
        if is_series:
            lines.append([])
        console.print_lines(lines, options.look())
        if _was_typed_by_hand() and not is_series:
            mention_other_jobs(source)


def _was_typed_by_hand() -> bool:
    """Not under `watch` or in a script's loop, which would keep the scheduler busy."""
    if os.isatty(1):
        return True
    is_ssh_command = "SSH_CONNECTION" in os.environ and "SSH_TTY" not in os.environ
    return is_ssh_command and "SLURMD_NODENAME" not in os.environ
