"""How a run ended. Field names are the JSON keys."""

from __future__ import annotations

from collections.abc import Iterable
from signal import Signals
from typing import Optional

from msgspec import Struct

from gputui.model.types import Count

GPU_MEMORY = "gpu_memory"
HOST_MEMORY = "host_memory"
TIME_LIMIT = "time_limit"
GPU_FAULT = "gpu_fault"

_CAUSE_PHRASES = {
    GPU_MEMORY: "ran out of GPU memory",
    HOST_MEMORY: "ran out of host memory",
    TIME_LIMIT: "reached its time limit",
    GPU_FAULT: "failed after a GPU fault",
}


class Ending(Struct, frozen=True, gc=False):
    """A job that was killed outright at its time limit has a cause, but no status or signal."""

    exit_status: Count = None
    signal: Count = None  # its number
    cause: Optional[str] = None  # only on evidence

    @property
    def failed(self) -> bool:
        return self.exit_status != 0 or self.cause is not None

    @property
    def outcome(self) -> str:
        """Such as "exit 1" or "SIGKILL"; empty if neither is known."""
        if self.signal is not None:
            return _signal_name(self.signal)
        if self.exit_status is not None:
            return f"exit {self.exit_status}"
        return ""

    @property
    def brief(self) -> str:
        """For a narrow column."""
        if self.cause:
            return self.cause.replace("_", " ").replace("gpu", "GPU")
        return self.outcome

    @property
    def phrase(self) -> str:
        """Completes a sentence that begins "The command"."""
        cause = _CAUSE_PHRASES.get(self.cause or "")
        if cause and self.outcome:
            return f"{cause} ({self.outcome})"
        if cause:
            return cause
        if self.signal is not None:
            return f"was ended by {self.outcome}"
        if self.exit_status is None:
            return "ended"
        if self.exit_status:
            return f"failed with exit status {self.exit_status}"
        return "finished with exit status 0"


def most_telling(endings: Iterable[Ending]) -> Ending | None:
    """Of a job's tasks, in order of time: the first with a cause, else the first that failed."""

    def weight(ending: Ending) -> tuple[bool, bool, bool]:
        return (ending.cause is not None, ending.failed, bool(ending.outcome))

    return max(endings, key=weight, default=None)


def _signal_name(number: int) -> str:
    try:
        return Signals(number).name
    except (ValueError, OverflowError):
        return f"signal {number}"
