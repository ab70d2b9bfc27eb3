"""Small files of /proc and /sys, each read in one piece. One that is missing or forbidden reads as empty."""

from __future__ import annotations

import os
import pwd
import re

from gputui.base.secrets import mask, mask_arguments
from gputui.base.text import ELLIPSIS, clean

MAX_COMMAND = 4096
_REAL_UID = re.compile(rb"\nUid:\s+(\d+)")


def read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def read_text(path: str) -> str:
    return os.fsdecode(read_bytes(path))


def read_link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def read_figures(path: str) -> dict[str, int]:
    """A file with a name and a number on each line."""
    figures = {}
    for line in read_text(path).splitlines():
        name, _, value = line.partition(" ")
        if value.isdecimal():
            figures[name.rstrip(":")] = int(value)
    return figures


def numbers_in(folder: str) -> list[int]:
    """The PIDs in /proc, or the threads or descriptors of a process."""
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    return sorted(map(int, filter(str.isdecimal, names)))


def command_of(pid: int, most: int = MAX_COMMAND) -> str:
    """Clean, and with its secrets masked.

    This and the environment can block for as long as the process is in state D.
    """
    text = read_text(f"/proc/{pid}/cmdline").rstrip("\0")
    if len(text) > most:
        text = text[: most - 1] + ELLIPSIS
    return masked_command(text.split("\0"))


def masked_command(arguments: list[str]) -> str:
    return mask(" ".join(mask_arguments(map(clean, arguments))).strip())


def environment_of(pid: int) -> dict[str, str]:
    environment = {}
    for entry in filter(None, read_text(f"/proc/{pid}/environ").split("\0")):
        name, _, value = entry.partition("=")
        environment[name] = value
    return environment


def uid_of(pid: int) -> int | None:
    found = _REAL_UID.search(read_bytes(f"/proc/{pid}/status"))
    if found is None:
        return None
    return int(found[1])


def hidepid_in(mounts: str) -> str | None:
    """The setting with which /proc hides other users' processes, if it does."""
    options = re.findall(r"^\S+ /proc proc (\S+)", mounts, re.MULTILINE)
    setting = re.search(r"hidepid=(\w+)", "".join(options[-1:]))
    if not setting or setting[1] in ("0", "off"):
        return None
    return setting[1]


def kernel_wait_of(folder: str) -> str | None:
    """The kernel function in which the process or thread of this folder sleeps."""
    name = read_text(f"{folder}/wchan")
    if name in ("", "0"):  # it runs, or is another user's
        return None
    return clean(name)


def user_name(uid: int) -> str:
    """Can block on a directory service."""
    try:
        return clean(pwd.getpwuid(uid).pw_name)
    except KeyError:
        return str(uid)
