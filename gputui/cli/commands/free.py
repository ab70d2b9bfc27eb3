"""`gputui free`: the best free GPUs, for CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

from argparse import ArgumentParser

from gputui.base import units
from gputui.base.errors import NEGATIVE_ANSWER
from gputui.base.text import counted
from gputui.cli import values
from gputui.cli.options.filters import check_filters
from gputui.collect.proc.jobs import numbers_are_doubtful, own_devices
from gputui.findings.free import offers
from gputui.model.query import Query
from gputui.output import console
from gputui.sources.demo.source import Demo
from gputui.sources.local import Local
from gputui.sources.stream import Stream

_START_SECONDS = 30

EXAMPLES = (
    "gpus=$(gputui free 2) && CUDA_VISIBLE_DEVICES=$gpus python train.py",
    "gputui free --memory 20G",
)


class Options:
    count: int
    memory: int | None
    id: list[str] | None
    demo: bool


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("count", metavar="COUNT", nargs="?", type=values.count, default=1, help="how many (default 1)")
    add("--memory", metavar="SIZE", type=values.size, help="needed on each, such as 20G; then a GPU in use may do")
    add("-i", "--id", metavar="GPUS", type=values.gpus, action="extend", help="choose only among these")
    add("--demo", action="store_true", help="use a simulated node")


def main(options: Options) -> int:
    query = Query(gpus=tuple(options.id or ()))
    source = Demo(None) if options.demo else Local(None, warm_up=0.01)
    snapshot = next(Stream(source, console.warn).read(start_limit=_START_SECONDS))
    check_filters(query, snapshot)
    allowed = None if options.demo else own_devices()
    if allowed and numbers_are_doubtful(allowed, snapshot.gpus):
        console.warn("these cards differ, so CUDA may number them otherwise. Set CUDA_DEVICE_ORDER=PCI_BUS_ID.")
    uuids = offers(query.narrow(snapshot), options.memory, allowed)
    if len(uuids) < options.count:
        room = f" with {units.size(options.memory)} of room" if options.memory else " free"
        within = " within CUDA_VISIBLE_DEVICES" if allowed is not None else ""
        hint = "" if options.memory else " With --memory SIZE, a GPU in use counts if it has that much room."
        console.warn(
            f"asked for {counted(options.count, 'GPU')}, but found {len(uuids) or 'none'}{room}{within}.{hint}"
        )
        return NEGATIVE_ANSWER
    if options.count > 1 and any(uuid.startswith("MIG-") for uuid in uuids[: options.count]):
        console.warn("these include a MIG slice, which CUDA may not combine with other devices in one process.")
    print(",".join(uuids[: options.count]))
    return 0
