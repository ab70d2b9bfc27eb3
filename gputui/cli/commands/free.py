"""`gputui free`: the best free GPUs, for CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator

from gputui.availability.offers import Need
from gputui.availability.search import Wish, search
from gputui.base.errors import BadUsage
from gputui.cli import values
from gputui.cli.options.source import check_filters
from gputui.cli.subject import hosts_source
from gputui.collect.proc.jobs import numbers_are_doubtful, own_devices
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.output import console
from gputui.sources.source import Source
from gputui.sources.stream import START_LIMIT_SECONDS, Stream

_INTERVAL = 1.0
_WARM_UP_SECONDS = 0.01

EXAMPLES = (
    "gpus=$(gputui free 2) && CUDA_VISIBLE_DEVICES=$gpus python train.py",
    "gputui free --memory 20G --wait 2h",
    "gputui free --host 'gpu[01-04]'",
)


class Options:
    count: int | None
    memory: int | None
    wait: float | None
    id: list[str] | None
    host: list[str] | None
    remote_command: str | None
    demo: bool


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("count", metavar="COUNT", nargs="?", type=values.count, help="how many (default 1)")
    add(
        "--memory",
        "--mem",
        metavar="SIZE",
        type=values.size,
        help="needed on each, such as 20G; then a GPU in use may do",
    )
    add(
        "--wait",
        metavar="DURATION",
        nargs="?",
        const=math.inf,
        type=_wait_duration,
        help="wait until there are enough, for ever or for a time such as 2h",
    )
    add(
        "-i",
        "--id",
        metavar="GPUS",
        type=values.gpus,
        action="extend",
        help="choose only among these",
    )
    add(
        "--host",
        metavar="HOSTS",
        action="append",
        help="ask these over ssh, such as 'gpu[01-04],box'",
    )
    add("--remote-command", metavar="COMMAND", help="how to start gputui on other hosts")
    add("--demo", action="store_true", help="use a simulated node")


def _wait_duration(text: str) -> float:
    number = text.strip()
    if number.isdecimal():
        advice = f"Write `free {number} --wait` for that many GPUs, or a time such as {number}s or {number}h."
        raise ArgumentTypeError(f"'{number}' is ambiguous. {advice}")
    if number.replace(".", "", 1).isdecimal():
        raise ArgumentTypeError(f"'{number}' needs a unit, such as {number}s or {number}h.")
    return values.duration(text)


def main(options: Options) -> int:
    source = _source(options)
    allowed = None if options.demo or options.host else own_devices()
    need = Need(options.memory, allowed)
    wish = Wish(need, options.count, options.wait, source.hosts, takes_turns=not options.demo)
    for host in search(_snapshots(source, options, need), wish, console.warn):
        line = ",".join(host.uuids)
        if options.host:
            line = f"{host.host} {line}"
        console.write(f"{line}\n".encode())
    return 0


def _source(options: Options) -> Source:
    if options.demo and options.host:
        raise BadUsage("--demo simulates one node, and cannot be combined with --host.")
    if options.host:
        return hosts_source(options.host, _INTERVAL, options.remote_command)
    interval = None
    if options.wait is not None:
        interval = _INTERVAL
    if options.demo:
        from gputui.sources.demo.source import Demo

        return Demo(interval)
    from gputui.sources.local import Local

    local = Local(interval, _WARM_UP_SECONDS)
    local.brief = True
    return local


def _snapshots(source: Source, options: Options, need: Need) -> Iterator[Snapshot]:
    query = Query(gpus=tuple(options.id or ()))
    seconds = None if options.wait == math.inf else options.wait
    for number, snapshot in enumerate(
        Stream(source, console.warn).read(seconds, START_LIMIT_SECONDS)
    ):
        if number == 0 and not options.host:
            _check_own_node(snapshot, query, need)
        yield query.narrow(snapshot)


def _check_own_node(snapshot: Snapshot, query: Query, need: Need) -> None:
    check_filters(query, snapshot)
    if need.allowed and numbers_are_doubtful(need.allowed, snapshot.gpus):
        advice = "Set CUDA_DEVICE_ORDER=PCI_BUS_ID."
        console.warn(f"these cards differ, so CUDA may number them otherwise. {advice}")
