"""What the view asks a node on demand, and the answers. Only profiles are ever recorded.

The names of these classes and fields are the wire format between hosts. A change to them in a
release needs a new PROTOCOL, in sources/remote/agent.py.
"""

from __future__ import annotations

from typing import ClassVar, NamedTuple, Optional, Union

from msgspec import Struct

from gputui.model.profile import Profile
from gputui.model.stacks import Stack
from gputui.model.types import Amount, Count

LONGEST_PROFILE_SECONDS = 10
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


class Identity(NamedTuple):
    """A PID alone may have been reused."""

    pid: int
    start_ticks: Optional[int]


class Inspect(Struct, frozen=True, tag=True):
    pid: int
    start_ticks: Optional[int]
    # Asks for the logs' lines that hold this text, from much further back.
    search: str = ""


class SendSignal(Struct, frozen=True, tag=True):
    pid: int
    start_ticks: Optional[int]
    signal: str


class MeasurePcie(Struct, frozen=True, tag=True):
    gpu: int


class ReadStacks(Struct, frozen=True, tag=True):
    processes: tuple[Identity, ...]
    native: bool = False  # this pauses each thread for a moment
    at_once: bool = False  # one look, which cannot tell whether they move

    timeout_seconds: ClassVar[float] = 60


class TakeProfiles(Struct, frozen=True, tag=True):
    processes: tuple[Identity, ...]
    seconds: int  # at most LONGEST_PROFILE_SECONDS
    with_code: bool = False
    with_stacks: bool = False

    timeout_seconds: ClassVar[float] = 60


class ListHolders(Struct, frozen=True, tag=True):
    """Which processes have /dev/nvidiaN open, or with no N any GPU's device."""

    minor: Optional[int]


ProcRequest = Union[Inspect, ReadStacks, TakeProfiles, ListHolders]
Request = Union[Inspect, SendSignal, MeasurePcie, ReadStacks, TakeProfiles, ListHolders]


class Parent(NamedTuple):
    pid: int
    command: str


class Child(NamedTuple):
    depth: int
    pid: int
    command: str


class Usage(Struct, frozen=True):
    """What one descendant does now. Rates need two readings."""

    state: str
    cpu_percent: Amount = None
    read_bytes_per_second: Count = None
    written_bytes_per_second: Count = None


class Log(Struct, frozen=True):
    name: str  # "standard output" or "standard error"
    path: str
    lines: tuple[str, ...]
    age_seconds: Count  # since it was last written


class Details(Struct, frozen=True):
    """`unreadable` maps each missing part to the reason.

    The parts are command, environment, directory, threads, disk, family, log and error_log.
    """

    command: Optional[str] = None
    directory: Optional[str] = None
    threads: Optional[int] = None
    read_bytes_per_second: Count = None
    written_bytes_per_second: Count = None
    parents: tuple[Parent, ...] = ()
    children: tuple[Child, ...] = ()
    environment: Optional[tuple[tuple[str, str], ...]] = None
    log_path: Optional[str] = None
    log: Optional[tuple[str, ...]] = None
    unreadable: dict[str, str] = {}
    log_age_seconds: Count = None
    error_log: Optional[Log] = None  # only where it is another file
    usage: dict[int, Usage] = {}  # of the children, by PID
    unmasked_command: Optional[str] = None  # only where it has a secret, and is the user's own

    @property
    def logs(self) -> list[Log]:
        logs = []
        if self.log is not None:
            logs.append(Log("standard output", self.log_path or "", self.log, self.log_age_seconds))
        if self.error_log:
            logs.append(self.error_log)
        return logs


class Holder(Struct, frozen=True):
    pid: int
    user: str
    command: str


class Holders(Struct, frozen=True):
    processes: tuple[Holder, ...]
    hidden_count: int  # processes whose open files may not be listed, since they are other users'


class CodeLine(NamedTuple):
    """Only to be shown, to the user who could read it."""

    file: str
    line: int
    text: str


class Answer(Struct, frozen=True):
    error: Optional[str] = None
    details: Optional[Details] = None
    pcie: Optional[tuple[Count, Count]] = None
    stacks: tuple[Stack, ...] = ()
    holders: Optional[Holders] = None
    profiles: tuple[Profile, ...] = ()
    code: tuple[CodeLine, ...] = ()
    folded: dict[int, dict[str, int]] = {}  # by PID, the samples of each whole stack
    cpu_seconds: float = 0  # that the profiles cost


class Asked(Struct, frozen=True):
    """A request on its way to a remote node."""

    ticket: int
    request: Request


class Answered(Struct, frozen=True):
    ticket: int
    answer: Answer
