import sys

import pytest

from gputui.collect.proc.files import read_text
from tests.collect.proc.conftest import brisk_surveys, no_real_controller, spawn
from tests.commands import eventually

__all__ = ["brisk_surveys", "no_real_controller", "spawn"]


@pytest.fixture
def script(spawn, tmp_path):
    """Starts a Python program, and waits until it names itself "ready"."""

    def start(code, name="train.py"):
        (tmp_path / name).write_text(code)
        program = spawn(sys.executable, "-S", tmp_path / name)
        eventually(lambda: read_text(f"/proc/{program.pid}/comm") == "ready\n")
        return program

    return start
