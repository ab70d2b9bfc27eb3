"""How the two ends of a link learn what the other can do, whatever their versions.

The viewer opens with PROBE, a harmless request that every release answers. An agent adds the list
of the requests that it knows to its answer. The first release does not, and drops any but its own.
"""

from __future__ import annotations

from typing import Optional, get_args

from msgspec import Struct

from gputui.model.requests import Answer, Asked, MeasurePcie, Request

HEARTBEAT_SECONDS = 3.0
PROBE = Asked(ticket=-1, request=MeasurePcie(gpu=-1))
REQUESTS = tuple(kind.__name__ for kind in get_args(Request))
FIRST_RELEASE_REQUESTS = ("Inspect", "SendSignal", "MeasurePcie")
TOO_OLD = "the gputui on that host is too old for this. Upgrade it, or name a newer one with --remote-command"


class Greeting(Struct, frozen=True):
    """The answer to PROBE."""

    ticket: int
    answer: Answer
    requests: Optional[tuple[str, ...]] = None


class Ticket(Struct, frozen=True):
    """As much as can be understood of any request or answer."""

    ticket: int
