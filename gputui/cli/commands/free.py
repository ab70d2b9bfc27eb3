"""`gputui free`: the best free GPUs, for CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

import math
from argparse import ArgumentParser
from collections import defaultdict

from gputui.availability.offers import Need, Refusal, most_on_offer
from gputui.availability.vacancies import Vacancies, Vacancy
from gputui.base import units
from gputui.base.errors import NEGATIVE_ANSWER, BadUsage, Failure
from gputui.base.text import counted
from gputui.cli import values
from gputui.cli.options.filters import check_filters
from gputui.cli.subject import hosts_source
from gputui.collect.proc.jobs import numbers_are_doubtful, own_devices
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.output import console
from gputui.sources.source import Source
from gputui.sources.stream import START_LIMIT_SECONDS, Stream

_STEADY_SAMPLES = 3  # a job may leave its GPU for a moment between two steps
_INTERVAL = 1.0
_WARM_UP_SECONDS = 0.01

EXAMPLES = (
    "gpus=$(gputui free 2) && CUDA_VISIBLE_DEVICES=$gpus python train.py",
    "gputui free --memory 20G --wait 2h",
    "gputui free --host 'gpu[01-04]'",
)


class Hopeless(Failure):
    status = NEGATIVE_ANSWER


class Options:
    count: int | None
    memory: int | None
    wait: float | None
    id: list[str] | None
    host: list[str] | None
    remote_command: str | None
    demo: bool

    @property
    def needed(self) -> int:
        return self.count or 1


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
        type=values.duration,
        help="wait until there are enough, for ever or for this long",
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


def main(options: Options) -> int:
    need = Need(options.memory)
    if not options.demo and not options.host:
        need = Need(options.memory, own_devices())
    vacancies = _search(options, need)
    fit = [vacancy for vacancy in vacancies if len(vacancy.offers) >= options.needed]
    if not fit:
        return _refuse(vacancies, options, need)
    for vacancy in vacancies:
        surprises = [refusal for refusal in vacancy.refusals if not refusal.is_obvious]
        _explain(vacancy._replace(refusals=surprises), options)
    for vacancy in sorted(fit, key=Vacancy.rank):
        _print_offers(vacancy, options)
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


def _search(options: Options, need: Need) -> list[Vacancy]:
    """Samples until every host is judged, and with --wait until one has enough or the time is up."""
    source = _source(options)
    query = Query(gpus=tuple(options.id or ()))
    waits = options.wait is not None
    vacancies = Vacancies(need, _STEADY_SAMPLES if waits else 1)
    hosts = source.hosts
    found: list[Vacancy] = []
    seconds = None
    if options.wait != math.inf:
        seconds = options.wait
    for snapshot in Stream(source, console.warn).read(seconds, START_LIMIT_SECONDS):
        if not hosts:
            hosts = (snapshot.host,)
            _check_own_node(snapshot, query, need)
            if options.wait == math.inf:
                _refuse_endless_wait(query.narrow(snapshot), options, need)
        if waits and not found:
            console.warn(_waiting_message(options, need))
        vacancies.add(query.narrow(snapshot))
        found = list(map(vacancies.of, hosts))
        has_enough = any(len(vacancy.offers) >= options.needed for vacancy in found)
        if all(map(vacancies.has_judged, hosts)) and (has_enough or not waits):
            break
    return found


def _check_own_node(snapshot: Snapshot, query: Query, need: Need) -> None:
    check_filters(query, snapshot)
    if need.allowed and numbers_are_doubtful(need.allowed, snapshot.gpus):
        advice = "Set CUDA_DEVICE_ORDER=PCI_BUS_ID."
        console.warn(f"these cards differ, so CUDA may number them otherwise. {advice}")


def _refuse_endless_wait(snapshot: Snapshot, options: Options, need: Need) -> None:
    most = most_on_offer(snapshot, need)
    if snapshot.gpus and most < options.needed:
        asked = f"asked for {counted(options.needed, 'GPU')} {_condition(need)}"
        at_best = f"even an idle node would have {most or 'none'}"
        raise Hopeless(f"{asked}, but {at_best}, so waiting cannot help.")


def _condition(need: Need) -> str:
    text = "free"
    if need.memory_bytes is not None:
        text = f"with {units.size(need.memory_bytes)} of room"
    if need.allowed is not None:
        text += " within CUDA_VISIBLE_DEVICES"
    return text


def _waiting_message(options: Options, need: Need) -> str:
    text = f"waiting until it finds {counted(options.needed, 'GPU')} {_condition(need)}"
    if options.host:
        text += " on one host"
    if options.wait != math.inf:
        text += f", for up to {units.duration(options.wait)}"
    return text


def _print_offers(vacancy: Vacancy, options: Options) -> None:
    offers = vacancy.offers
    if options.count or not options.host:
        offers = offers[: options.needed]
    if options.needed > 1 and any(offer.is_slice for offer in offers):
        console.warn(
            "these include a MIG slice, which CUDA may not combine with other devices in one process."
        )
    line = ",".join(offer.uuid for offer in offers)
    if options.host:
        line = f"{vacancy.host} {line}"
    console.write(f"{line}\n".encode())


def _refuse(vacancies: list[Vacancy], options: Options, need: Need) -> int:
    for vacancy in vacancies:
        _explain(vacancy, options)
    asked = f"asked for {counted(options.needed, 'GPU')}"
    most = max((len(vacancy.offers) for vacancy in vacancies), default=0)
    if any(vacancy.error for vacancy in vacancies):
        text = f"{asked}, but cannot tell if there are enough, since not all could be read."
        if options.wait is None:
            raise Failure(text)
    else:
        text = f"{asked}, but found {most or 'none'} {_condition(need)}"
        if options.host and most:
            text += " on any one host"
        text += "."
    if options.wait is not None:
        text = f"the time is up: {text}"
    elif need.memory_bytes is None:
        text += " With --memory SIZE, a GPU in use counts if it has that much room; --wait waits for one."
    console.warn(text)
    return NEGATIVE_ANSWER


def _explain(vacancy: Vacancy, options: Options) -> None:
    prefix = ""
    if options.host:
        prefix = f"{vacancy.host}: "
    if vacancy.error and not vacancy.refusals:
        console.warn(prefix + vacancy.error)
    for reason, devices in _by_reason(vacancy.refusals).items():
        noun = "GPUs" if devices[1:] else "GPU"
        console.warn(f"{prefix}passed over {noun} {', '.join(devices)}: {reason}")


def _by_reason(refusals: list[Refusal]) -> dict[str, list[str]]:
    devices = defaultdict(list)
    for refusal in refusals:
        devices[refusal.reason].append(refusal.device)
    return devices
