"""Prints snapshots as text, JSON or CSV."""

from __future__ import annotations

import os
from collections import Counter

from gputui.base.errors import Failure
from gputui.cli.commands.monitor import Options
from gputui.cli.options.filters import check_filters
from gputui.cli.subject import Subject, mention_other_jobs
from gputui.findings.analysis import Analysis
from gputui.model import codec
from gputui.model.order import Order
from gputui.model.snapshot import Snapshot
from gputui.output import console
from gputui.sources.stream import Stream

_ONE_SHOT_SECONDS = 4.1
_PIPE_WIDTH = 240


def print_snapshots(options: Options, subject: Subject) -> int:
    source, query = subject
    wanted = options.count or (None if options.follow else 1)
    hosts = len(source.hosts) or 1
    watch, warn = Analysis(options.patience), console.WarnOnce()
    for earlier in source.earlier():
        watch.add(earlier)
    printed: Counter[str] = Counter()
    round_so_far: dict[str, Snapshot] = {}
    answered = False
    limit = _ONE_SHOT_SECONDS if wanted == 1 and not source.hosts else None
    for snapshot in Stream(source, warn).read(start_limit=limit):
        if not printed and not source.hosts:
            check_filters(query, snapshot)
        watch.add(snapshot)
        if printed[snapshot.host] == wanted:
            continue
        answered = answered or not snapshot.error
        if options.json:
            console.write(codec.encode(watch.shown(snapshot, query)))
        elif options.csv:
            _print_csv(query.narrow(snapshot), options, first=not printed)
            if snapshot.error:
                warn(f"{snapshot.host}: {snapshot.error}")
        else:
            round_so_far[snapshot.host] = snapshot
            if len(round_so_far) == hosts:
                _print_text(
                    subject, watch, [round_so_far.pop(host) for host in source.hosts or [snapshot.host]], options
                )
        printed[snapshot.host] += 1
        if wanted and sum(printed.values()) == wanted * hosts:
            break
    if source.notice:
        warn(source.notice)
    if not answered:
        raise Failure("no host gave a sample.")
    return 0


def _print_csv(snapshot: Snapshot, options: Options, first: bool) -> None:
    from gputui.output import tables

    assert options.csv
    header = tables.csv_header(options.csv) if first else b""
    console.write(header + tables.csv_rows(snapshot, options.csv, Order(options.sort)))


def _print_text(subject: Subject, watch: Analysis, snapshots: list[Snapshot], options: Options) -> None:
    from gputui.output.snapshot import snapshot_lines
    from gputui.render.scene import Scene

    source = subject.source
    scene = Scene(snapshots, watch.ledger.active(), subject.query)
    lines = snapshot_lines(scene, Order(options.sort), console.width(_PIPE_WIDTH), source.label, source.title)
    repeats = options.follow or options.count
    console.print_lines([*lines, []] if repeats else lines, options.look())
    # Not under `watch` or in a script's loop, which would keep the scheduler busy.
    by_hand = os.isatty(1) or ("SSH_CONNECTION" in os.environ and not {"SSH_TTY", "SLURMD_NODENAME"} & set(os.environ))
    if by_hand and not repeats:
        mention_other_jobs(source)
