import os
import signal
import subprocess
from contextlib import suppress

import pytest

from gputui.collect import slow_readings
from gputui.collect.proc.files import read_text
from gputui.collect.proc.stat import read_stat
from gputui.model.requests import Identity
from gputui.slurm import facts
from tests.commands import eventually


class Program(subprocess.Popen):
    @property
    def identity(self):
        return Identity(self.pid, read_stat(self.pid).start_ticks)


@pytest.fixture
def spawn():
    """Starts a program, and afterwards ends it with all that it started."""
    programs = []

    def start(*argv, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        env = {"PATH": os.defpath, **(env or {})}
        program = Program(argv or ["sleep", "600"], env=env, start_new_session=True, **options)
        programs.append(program)
        # Popen can return before the kernel has loaded the program, which ends with its command line.
        eventually(lambda: read_text(f"/proc/{program.pid}/cmdline") or read_stat(program.pid).state == "zombie")
        return program

    yield start
    for program in programs:
        with suppress(ProcessLookupError):
            os.killpg(program.pid, signal.SIGKILL)
        program.wait()


@pytest.fixture(autouse=True)
def brisk_surveys(monkeypatch):
    for name in ("_SURVEY_SECONDS", "_LOG_SECONDS", "_SLURM_SECONDS"):
        monkeypatch.setattr(slow_readings, name, 0.3)
    monkeypatch.setattr("gputui.collect.proc.periodic._LONGEST_REST_SECONDS", 0.3)
    monkeypatch.setattr(facts, "_replies", {})


@pytest.fixture(autouse=True)
def no_real_controller(request, tmp_path_factory, monkeypatch):
    """The real scontrol would ask this machine's Slurm about made-up jobs, or look for one in the DNS."""
    if request.node.get_closest_marker("cluster"):
        return
    folder = tmp_path_factory.mktemp("bin")
    (folder / "scontrol").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.fixture
def scontrol(tmp_path, monkeypatch):
    """Puts a stand-in on PATH that prints a job's record. Returns the file in which it notes each call."""

    def install(job, *lines):
        record = tmp_path / "record"
        record.write_text("\n   ".join([f"JobId={job} JobName=train", *lines]) + "\n")
        script = tmp_path / "scontrol"
        script.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\ncat {record}\n')
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        return tmp_path / "calls"

    return install
