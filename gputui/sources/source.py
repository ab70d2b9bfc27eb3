"""What every source of snapshots offers."""

from __future__ import annotations

import threading
from collections.abc import Callable

from gputui.model.requests import Answer, Request
from gputui.model.snapshot import Snapshot

WARM_UP_SECONDS = 0.3  # rates are the difference of two samples

Emit = Callable[[Snapshot], None]
Reply = Callable[[Answer], None]


class Source:
    label = ""  # shown in the header when the data is not live
    can_inspect = False
    can_signal = False
    recorded = False  # all of its past can be reached, and the view starts at the beginning
    slow_start_seconds = 2.0  # after which a command says what it is waiting for
    brief = False  # set before the start, if figures that a line of text lacks may be left unknown

    def __init__(self) -> None:
        self.hosts: tuple[str, ...] = ()  # known before they answer, if there are several
        self.waiting_for = ""
        self.notice = ""
        self._told_notice = ""
        self.progress: float | None = None
        self.final_time: float | None = None  # of the last picture, once what it watched has ended
        self.failure: Exception | None = None
        self.stopping = threading.Event()
        # Work that its reader would do later anyway, for the pause between the first two looks.
        self.while_warming_up: Callable[[], None] | None = None

    @property
    def title(self) -> str:
        return ""

    def tell_notice(self, warn: Callable[[str], None]) -> None:
        """Passes the notice on, if it is a new one."""
        if self.notice and self.notice != self._told_notice:
            self._told_notice = self.notice
            warn(self.notice)

    def earlier(self) -> list[Snapshot]:
        """History that it brings with it."""
        return []

    def backfill(self) -> list[Snapshot]:
        """The seconds before its first snapshot, oldest first, for graphs only. May take 3 s."""
        return []

    def answered_at(self) -> float:
        """When the thing that it waits for last showed life, by the monotonic clock."""
        return 0

    def start(self, emit: Emit, done: Callable[[], None]) -> None:
        def run() -> None:
            try:
                self.produce(emit)
            except Exception as failure:
                self.failure = failure
            done()

        threading.Thread(target=run, name="source", daemon=True).start()

    def produce(self, emit: Emit) -> None:
        """Runs on the source's own thread until `stopping` is set or there is no more."""
        raise NotImplementedError

    def ask(self, host: str, request: Request, reply: Reply) -> None:
        """Returns at once. The reply may come on any thread."""
        reply(Answer(error="not available here"))

    def stop(self) -> None:
        self.stopping.set()
