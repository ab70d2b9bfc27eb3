"""This node, seen from inside a job or for the sake of one."""

from __future__ import annotations

from collections.abc import Callable

from gputui.sources.local import Local
from gputui.sources.slurm.allocation import Allocation
from gputui.sources.source import Emit


class LocalWithJob(Local):
    def __init__(
        self,
        interval: float | None,
        warm_up: float,
        allocation: Allocation,
        describe: Callable[[], str] | None = None,
    ) -> None:
        super().__init__(interval, warm_up)
        self._allocation = allocation
        self._describe = describe

    @property
    def title(self) -> str:
        if self._describe is None:
            return ""
        return self._describe()

    def produce(self, emit: Emit) -> None:
        super().produce(lambda snapshot: emit(self._allocation.marked(snapshot)))
