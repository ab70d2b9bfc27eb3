"""Which processes have a GPU's device open. The driver keeps a dead process's memory while its children do."""

from __future__ import annotations

import os
import re

from gputui.collect.proc.files import numbers_in, read_link, uid_of, user_name
from gputui.collect.proc.stat import read_stat, title_of
from gputui.model.requests import Holder, Holders

DEVICE = "/dev/nvidia"
_MOST_HOLDERS = 100


def _devices_open(pid: int) -> set[str]:
    """What follows /dev/nvidia in their names. Raises OSError if we may not look."""
    devices = set()
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        target = read_link(f"/proc/{pid}/fd/{descriptor}")
        if target.startswith(DEVICE):
            devices.add(target.removeprefix(DEVICE))
    return devices


def has_gpu_open(pid: int) -> bool | None:
    """None if we may not look."""
    try:
        return bool(_devices_open(pid))
    except OSError:
        return None


def find_holders(minor: int | None) -> Holders:
    """Looks at every process."""
    wanted = re.compile(r"\d+")
    if minor is not None:
        wanted = re.compile(str(minor))
    holders = []
    hidden_count = 0
    for pid in numbers_in("/proc"):
        try:
            if pid != os.getpid() and any(map(wanted.fullmatch, _devices_open(pid))):
                holders.append(Holder(pid, user_name(uid_of(pid) or 0), title_of(read_stat(pid))))
        except PermissionError:
            hidden_count += _is_a_program(pid)
        except OSError:
            continue  # it has ended
    return Holders(tuple(holders[:_MOST_HOLDERS]), hidden_count)


def _is_a_program(pid: int) -> bool:
    """The kernel's own threads have no memory."""
    stat = read_stat(pid)
    return stat is not None and stat.resident_bytes > 0
