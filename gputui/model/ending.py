"""How a run ended. Field names are the JSON keys."""

from __future__ import annotations

from collections.abc import Iterable
from signal import Signals
from typing import NamedTuple, Optional

from msgspec import Struct

from gputui.model.types import Count

GPU_MEMORY = "gpu_memory"
HOST_MEMORY = "host_memory"
TIME_LIMIT = "time_limit"
GPU_FAULT = "gpu_fault"
DISK_FULL = "disk_full"
PREEMPTED = "preempted"
NODE_FAILURE = "node_failure"
COLLECTIVE_TIMEOUT = "collective_timeout"
NETWORK = "network"
KILLED = "killed"
CANCELLED = "cancelled"


class _Cause(NamedTuple):
    phrase: str
    advice: str
    may_follow: bool = False  # it also befalls a task because another has failed


_CAUSES = {
    GPU_MEMORY: _Cause(
        "ran out of GPU memory",
        "It ran out of GPU memory: use a smaller batch or lower precision, or a GPU with more memory.",
    ),
    HOST_MEMORY: _Cause(
        "ran out of host memory",
        "It ran out of RAM: give it more, or use fewer workers or less prefetching.",
    ),
    TIME_LIMIT: _Cause(
        "reached its time limit",
        "It reached its time limit: ask for more time, or save checkpoints and resume from them.",
    ),
    GPU_FAULT: _Cause(
        "failed after a GPU fault",
        "A GPU failed under it, which says nothing about the job: run it again on another GPU.",
    ),
    DISK_FULL: _Cause(
        "ran out of disk space",
        "A disk or a quota was full: free some room, keep fewer checkpoints, or write elsewhere. "
        "Its last checkpoint may be incomplete.",
    ),
    PREEMPTED: _Cause(
        "was preempted",
        "The scheduler took its place for another job, which is no bug: "
        "submit it with --requeue, and resume from checkpoints.",
    ),
    NODE_FAILURE: _Cause(
        "lost a node",
        "A node failed under it, which says nothing about the job: run it again.",
    ),
    COLLECTIVE_TIMEOUT: _Cause(
        "timed out waiting for another rank",
        "A rank did not join the others in time: look at the one that reported no time-out, "
        "and for work that only some ranks do, such as saving or evaluating.",
        may_follow=True,
    ),
    NETWORK: _Cause(
        "could not reach another rank",
        "Unless another node's log has an earlier error, the network is at fault: check "
        "MASTER_ADDR, run it with NCCL_DEBUG=WARN, and tell the administrators which nodes it had.",
        may_follow=True,
    ),
    KILLED: _Cause(
        "was killed",
        "Something sent it SIGKILL, most often the kernel when RAM runs out: "
        "compare its memory with its limit, or look in `sacct` or `dmesg`.",
        may_follow=True,
    ),
    CANCELLED: _Cause(
        "was cancelled",
        "It was stopped on request, which is no bug. Under Slurm, `sacct -X -o state%30` says by whom.",
        may_follow=True,
    ),
}


class Ending(Struct, frozen=True, gc=False):
    """A job that was killed outright, or is known only from its log, has no status or signal."""

    exit_status: Count = None
    signal: Count = None  # its number
    cause: Optional[str] = None  # only on evidence; an ordinary bug has none
    error: Optional[str] = None  # the first real one: a line of the log, masked and cut short
    rank: Count = None  # that printed the error
    log: Optional[str] = None  # the path of the log that told of the error or the cause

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
        cause = _CAUSES.get(self.cause or "")
        if cause and self.outcome:
            return f"{cause.phrase} ({self.outcome})"
        if cause:
            return cause.phrase
        if self.signal is not None:
            return f"was ended by {self.outcome}"
        if self.exit_status is None:
            return "ended with an error" if self.error else "ended"
        if self.exit_status:
            return f"failed with exit status {self.exit_status}"
        return "finished with exit status 0"

    @property
    def error_title(self) -> str:
        if self.rank is None:
            return "First error"
        return f"First error, on rank {self.rank}"

    @property
    def error_sentence(self) -> str | None:
        return self.error and f"{self.error_title}: {self.error}"

    @property
    def advice(self) -> str | None:
        """What to do next, where the cause is known."""
        cause = _CAUSES.get(self.cause or "")
        if cause is None:
            return None
        if self.cause == TIME_LIMIT and self.error:
            return f"{cause.advice} But first check that it did not hang after its error."
        return cause.advice


def most_telling(endings: Iterable[Ending]) -> Ending | None:
    """Of a job's tasks, in order of time: the first with a cause of its own, else the first that failed."""

    def weight(ending: Ending) -> tuple[bool, ...]:
        cause = _CAUSES.get(ending.cause or "")
        has_own_cause = cause is not None and not cause.may_follow
        return (has_own_cause, ending.failed, ending.error is not None, bool(ending.outcome))

    return max(endings, key=weight, default=None)


def _signal_name(number: int) -> str:
    try:
        return Signals(number).name
    except (ValueError, OverflowError):
        return f"signal {number}"
