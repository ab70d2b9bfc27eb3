"""Something that is wrong, or worth knowing. Field names are the JSON keys."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Optional

from msgspec import Struct

from gputui.base.clock import Instant
from gputui.model.process import Process


class Finding(Struct, frozen=True, gc=False):
    kind: str
    severity: str
    gpus: tuple[int, ...]
    pids: tuple[int, ...]
    since: Instant
    message: str
    advice: str
    host: str = ""
    until: Optional[Instant] = None

    @property
    def rank(self) -> int:
        return ("note", "warning", "critical").index(self.severity)

    @property
    def is_trouble(self) -> bool:
        return self.severity != "note"

    def concerns_any(self, processes: Iterable[Process]) -> bool:
        return any(process.pid in self.pids for process in processes)
