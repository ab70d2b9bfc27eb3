"""The versions of what gputui runs on, and what limits it on this machine."""

from __future__ import annotations

import os
import platform
import re
from importlib import metadata

from gputui import __version__
from gputui.base.text import listed
from gputui.collect.node import gives_foreign_pids, in_container
from gputui.collect.nvml.library import Driver
from gputui.collect.proc import cgroups, ptrace
from gputui.collect.proc.files import hidepid_in, read_text
from gputui.model.snapshot import Snapshot
from gputui.slurm import commands, srun

_PACKAGES = ("nvidia-ml-py", "psutil", "msgspec", "textual", "py-spy")
_PTRACE_SCOPES = {
    1: "scope 1: Python stacks need root, or a program that allows tracing",
    2: "scope 2: Python stacks need root",
    3: "scope 3: no Python stacks can be read",
}


def versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {
        "gputui": __version__,
        "Python": platform.python_version(),
        "Linux": f"{platform.release()} {platform.machine()}",
    }
    for package in _PACKAGES:
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            found[package] = None
    return found


def limits(driver: Driver | None, snapshot: Snapshot | None) -> dict[str, str]:
    return {
        "persistence mode": _persistence(snapshot),
        "container": _container(driver),
        "hidepid": hidepid_limit(read_text("/proc/self/mounts")),
        "ptrace": _ptrace(),
        "cgroups": _cgroups(),
        "Slurm": slurm_limit(srun.version()) if commands.is_installed() else "not found",
    }


def _persistence(snapshot: Snapshot | None) -> str:
    if not snapshot:
        return "unknown"
    off = [gpu.index for gpu in snapshot.gpus if gpu.persistence_mode is False]
    if off:
        return f"off on GPU {listed(off)}: an unused GPU takes seconds to wake, so gputui starts slowly"
    if any(gpu.persistence_mode for gpu in snapshot.gpus):
        return "on"
    return "unknown"


def _container(driver: Driver | None) -> str:
    if not in_container():
        return "none: this is the host's PID namespace"
    if driver and gives_foreign_pids(driver):
        return "own PID namespace, and this driver gives the host's PIDs: processes have no owner or command"
    return "own PID namespace: processes outside it are not listed"


def hidepid_limit(mounts: str) -> str:
    setting = hidepid_in(mounts)
    if not setting:
        return "off"
    return f"{setting}: other users' processes have no owner, command or job"


def _ptrace() -> str:
    text = _PTRACE_SCOPES.get(ptrace.scope() or 0, "allowed for your own processes")
    if not ptrace.py_spy():
        text += "; py-spy is not installed, so there are no Python stacks"
    return text


def _cgroups() -> str:
    version = cgroups.version()
    if version is None:
        return "not found: a job's RAM limit and OOM kills are unknown"
    return f"version {version}"


def slurm_limit(version: srun.SlurmVersion | None) -> str:
    if version is None:
        return "version unknown: --job needs ssh to the job's nodes"
    if not version.shares_gpus:
        return f"{version.text}: steps cannot share GPUs, so --job needs ssh to the job's nodes"
    return version.text


def without_home(text: str) -> str:
    """A path can give away a user's name."""
    home = os.path.expanduser("~")
    name = re.escape(os.path.basename(home))
    if not name:
        return text
    return re.sub(rf"(?<=/){name}(?![\w-])", "USER", text)
