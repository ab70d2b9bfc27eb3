import os
import time
from contextlib import ExitStack

import pytest

from tests.standin.node import running
from tests.standin.scenarios import SCENARIOS


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite tests/golden/files")


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("SLURM_", "PBS_", "LC_")) or name in ("NO_COLOR", "COLUMNS", "LINES"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("GPUTUI_DIR", str(tmp_path / "recordings"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    # The stand-in's jobs are made up. Slurm's commands must not look for a real controller to ask about them.
    monkeypatch.setenv("SLURM_CONF", os.devnull)
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()


@pytest.fixture
def node():
    """Starts a stand-in node, from a scenario or its name."""
    with ExitStack() as stack:
        yield lambda scenario: stack.enter_context(
            running(SCENARIOS[scenario]() if isinstance(scenario, str) else scenario)
        )
