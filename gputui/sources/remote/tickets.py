"""The requests that are on their way over one link."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from gputui.model import codec
from gputui.model.requests import Answer, Answered, Asked, Request
from gputui.sources.remote import protocol
from gputui.sources.source import Reply

_ANSWER_SECONDS = 15.0  # unless the request declares its own timeout_seconds
_NO_ANSWER = "the host did not answer"


class _Pending(NamedTuple):
    request: Request
    reply: Reply


class Tickets:
    """Each request gets exactly one reply."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.is_greeted = False
        self.is_first_release = False
        self._send = send
        self._known_there = protocol.REQUESTS  # until the greeting says otherwise
        self._numbers = count()
        self._pending: dict[int, _Pending] = {}

    def ask(self, request: Request, reply: Reply) -> None:
        ticket = next(self._numbers)
        self._pending[ticket] = _Pending(request, reply)
        self._send(codec.encode(Asked(ticket, request)))
        timeout = getattr(request, "timeout_seconds", _ANSWER_SECONDS)
        asyncio.get_running_loop().call_later(timeout, self._fail, ticket, _NO_ANSWER)
        self._fail_unknown()

    def take(self, line: bytes) -> bool:
        """False for an answer that nobody waits for."""
        ticket = codec.decode(line, protocol.Ticket).ticket
        if ticket == protocol.PROBE.ticket and not self.is_greeted:
            self._greet(codec.decode(line, protocol.Greeting))
            return True
        try:
            answer = codec.decode(line, Answered).answer
        except codec.Unreadable as error:
            advice = "Use the same gputui on both hosts"
            answer = Answer(error=f"its answer cannot be read ({error}). {advice}")
        return self._answer(ticket, answer)

    def fail_all(self) -> None:
        for ticket in list(self._pending):
            self._fail(ticket, _NO_ANSWER)

    def _greet(self, greeting: protocol.Greeting) -> None:
        self.is_greeted = True
        self.is_first_release = greeting.requests is None
        self._known_there = greeting.requests or protocol.FIRST_RELEASE_REQUESTS
        self._fail_unknown()

    def _fail_unknown(self) -> None:
        for ticket, pending in list(self._pending.items()):
            if type(pending.request).__name__ not in self._known_there:
                self._fail(ticket, protocol.TOO_OLD)

    def _fail(self, ticket: int, error: str) -> None:
        self._answer(ticket, Answer(error=error))

    def _answer(self, ticket: int, answer: Answer) -> bool:
        pending = self._pending.pop(ticket, None)
        if pending:
            pending.reply(answer)
        return pending is not None
