"""Staying within the limits that a login node sets, and the errors by which they show."""

from __future__ import annotations

import errno
import mmap
import resource
import threading
from contextlib import suppress

from gputui.base import units

_STACK_BYTES = 2 * units.MIB
_M_ARENA_MAX = -8
_ADVICE = "Raise the limit, or run gputui inside a job."


def economize() -> None:
    """By default each thread reserves 72 MiB of addresses, which `ulimit -v` counts as used."""
    if _limit(resource.RLIMIT_AS) is None:
        return
    threading.stack_size(_STACK_BYTES)
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def return_free_memory() -> None:
    """Left to itself, malloc gives the system back only what is free at the end of its heap."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    """Other C libraries lack these functions, and gputui works without them."""
    with suppress(ImportError, OSError, AttributeError, MemoryError):
        import ctypes

        getattr(ctypes.CDLL(None), function)(*arguments)


def exhaustion(error: BaseException) -> str | None:
    """A sentence on what ran out, if that is what the error means."""
    number = getattr(error, "errno", None)
    if isinstance(error, MemoryError) or number == errno.ENOMEM:
        return _out_of_memory()
    if number == errno.EMFILE:
        limit = _limit(resource.RLIMIT_NOFILE)
        return f"ran out of open files: `ulimit -n` allows {limit}. {_ADVICE}"
    is_thread = isinstance(error, RuntimeError) and "can't start new thread" in str(error)
    # With memory gone, Python and its libraries fail in many ways, few of which say so.
    if _limit(resource.RLIMIT_AS) is not None and not _has_room():
        return _out_of_memory()
    if is_thread or number == errno.EAGAIN:
        return _out_of_processes()
    return None


def _limit(kind: int) -> int | None:
    soft, _ = resource.getrlimit(kind)
    if soft == resource.RLIM_INFINITY:
        return None
    return soft


def _has_room() -> bool:
    try:
        mmap.mmap(-1, 2 * _STACK_BYTES, flags=mmap.MAP_PRIVATE).close()
    except (OSError, MemoryError):
        return False
    return True


def _out_of_memory() -> str:
    for flag, kind in (("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)):
        if limit := _limit(kind):
            return f"ran out of memory: `ulimit {flag}` allows {units.size(limit)}. {_ADVICE}"
    return "ran out of memory."


def _out_of_processes() -> str:
    limit = _limit(resource.RLIMIT_NPROC)
    if limit is None:
        return "ran out of processes and threads. End some of yours, or run gputui inside a job."
    return (
        f"ran out of processes and threads: `ulimit -u` allows you {limit} in all, and a cgroup "
        "may allow fewer. End some of yours, or run gputui inside a job."
    )
