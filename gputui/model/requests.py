"""What the view asks a node on demand, and the answers. None of it is ever recorded."""

from __future__ import annotations

from typing import Annotated, Optional, Union

from msgspec import Meta, Struct, field

SIGNALS = {
    "TERM": "ask it to end",
    "INT": "interrupt it, like Ctrl-C",
    "KILL": "end it at once, with no clean-up",
    "HUP": "hang up",
    "USR1": "user signal 1",
    "USR2": "user signal 2",
    "STOP": "freeze it",
    "CONT": "resume it after STOP",
}
_Rate = Optional[Annotated[int, Meta(ge=0, le=2**62)]]


class Inspect(Struct, frozen=True, tag=True):
    pid: int
    start_ticks: Optional[int]


class SendSignal(Struct, frozen=True, tag=True):
    pid: int
    start_ticks: Optional[int]
    signal: str


class MeasurePcie(Struct, frozen=True, tag=True):
    gpu: int


Request = Union[Inspect, SendSignal, MeasurePcie]


class Details(Struct, frozen=True):
    """`unreadable` maps the name of each missing field to the reason."""

    command: Optional[str] = None
    directory: Optional[str] = None
    threads: Optional[int] = None
    read_bytes_per_second: _Rate = None
    written_bytes_per_second: _Rate = None
    parents: tuple[tuple[int, str], ...] = ()
    children: tuple[tuple[int, int, str], ...] = ()  # depth, PID, command
    environment: Optional[tuple[tuple[str, str], ...]] = None
    log_path: Optional[str] = None
    log: Optional[tuple[str, ...]] = None
    unreadable: dict[str, str] = {}


class Answer(Struct, frozen=True):
    error: Optional[str] = None
    details: Optional[Details] = None
    pcie: Optional[tuple[_Rate, _Rate]] = None


class Asked(Struct, frozen=True):
    """A request on its way to a remote node."""

    ticket: int
    request: Request = field(name="question")


class Answered(Struct, frozen=True):
    ticket: int
    answer: Answer
