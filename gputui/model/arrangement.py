"""How the process table is arranged: its columns, its order and its grouping."""

from __future__ import annotations

from enum import Enum

from msgspec import Struct

from gputui.model.columns import Column
from gputui.model.order import Order


class Grouping(Enum):
    NONE = "none"
    JOB = "job"
    USER = "user"

    @property
    def following(self) -> Grouping:
        every = list(Grouping)
        return every[(every.index(self) + 1) % len(every)]


class Arrangement(Struct, frozen=True):
    order: Order = Order()
    grouping: Grouping = Grouping.NONE
    columns: tuple[Column, ...] = ()  # with none chosen, as many as fit
