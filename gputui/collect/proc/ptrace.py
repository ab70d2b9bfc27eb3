"""Whether the stacks of a process may be read, and with what."""

from __future__ import annotations

import os
import sys
from functools import cache

from gputui.collect.proc.files import read_bytes, read_link, read_text


def scope() -> int | None:
    """Yama's setting, on kernels that have it. Above 0, users may not read their own processes."""
    setting = read_text("/proc/sys/kernel/yama/ptrace_scope").strip()
    if not setting.isdecimal():
        return None
    return int(setting)


@cache
def py_spy() -> str | None:
    """Ours is installed beside gputui, in a folder that is often not on PATH."""
    import shutil

    beside_us = [os.path.dirname(sys.executable)]
    if os.path.isabs(sys.argv[0]):
        beside_us.append(os.path.dirname(sys.argv[0]))
    return shutil.which("py-spy", path=os.pathsep.join([*beside_us, *os.get_exec_path()]))


def is_allowed(pid: int) -> bool:
    """The kernel guards this file as it guards the memory of the process, and reading it disturbs nothing."""
    return bool(read_bytes(f"/proc/{pid}/personality"))


def is_python(pid: int) -> bool:
    return os.path.basename(read_link(f"/proc/{pid}/exe")).startswith("python")


def embeds_python(pid: int) -> bool:
    return b"/libpython" in read_bytes(f"/proc/{pid}/maps")


def can_read_stacks(pid: int) -> bool:
    return is_python(pid) and is_allowed(pid) and py_spy() is not None
