"""A real Python program on a stand-in node, whose finding names its line with no key pressed."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.collect.stacks.test_stacks import needs_ptrace, needs_py_spy
from tests.commands import GPUTUI, eventually, expect, gputui, json_of, live
from tests.sources.remote.conftest import hosts
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100

__all__ = ["hosts"]
pytestmark = [needs_ptrace, needs_py_spy]

TRAINER = """\
import os, sys, time
open(f"{os.environ['TESTNODE_CLAIMS']}/{os.getpid()}", "w").write(f"{os.environ['RANK']} 9000")
def upload_results():
    while True: time.sleep(600)  # a remark of the author's
def step(loss):
    loss.item()
class Loss: item = sys.stdin.read
upload_results() if os.environ["RANK"] == "0" else step(Loss)
"""
LAUNCHER = """\
import os, subprocess, sys
ranks = [subprocess.Popen([sys.executable, "-S", sys.argv[1]], env={**os.environ, "RANK": str(rank), "WORLD_SIZE": "3"}) for rank in range(3)]
ranks[1].wait(); ranks[0].kill(); sys.exit(1)
"""
SPINNING = {"utilization": 100, "power": 148_000, "memory_utilization": 0, "gpm_2": 9}
THE_LINE = "upload_results (train.py:4)"


@pytest.fixture
def start(tmp_path):
    """Starts a command that ends with its input. train.py is written first."""
    (tmp_path / "train.py").write_text(TRAINER)
    with ExitStack() as stack:

        def start(*command, env, **options):
            process = stack.enter_context(subprocess.Popen(command, env=env, cwd=tmp_path, stdin=subprocess.PIPE, **options))  # fmt: skip
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def starved(node, start):
    env = node(Scenario([working_h100(0, utilization=31)])).env
    start(sys.executable, "-S", "train.py", env={**env, "RANK": "0"})
    eventually(lambda: json_of(env=env)["processes"])
    return env


def test_check_names_the_line_unless_told_not_to(starved):
    (finding,) = json_of("check", "--for", 3, env=starved)["findings"]
    assert (finding["kind"], finding["cause"]) == ("underused", "sleep") and THE_LINE in finding["message"]
    assert finding["profile"][0]["shares"][0]["line"] == 4
    (plain,) = json_of("check", "--for", 3, "--no-profile", env=starved)["findings"]
    assert (plain["kind"], plain["cause"], plain["profile"]) == ("underused", None, [])


def test_the_live_view_names_it_and_w_shows_its_text(starved):
    with live("--patience", 1, "-n", 0.2, env=starved, size=(200, 40)) as terminal:
        expect(terminal, THE_LINE, timeout=60)
        terminal.send("w")
        expect(terminal, "100%  asleep", "a remark of the author's", timeout=60)


def test_the_morning_after_a_hang(node, start, tmp_path):
    env = node(Scenario([working_h100(index, **SPINNING) for index in range(3)])).env
    folder, messages = tmp_path / "runs", tmp_path / "messages"
    options = ["--dir", folder, "--patience", "1", "-n", "0.2"]
    with messages.open("w") as stderr:
        run = start(GPUTUI, "run", *options, "--", sys.executable, "-Sc", LAUNCHER, "train.py", env=env, stderr=stderr)
    eventually(lambda: "The others wait for rank 0" in messages.read_text(), timeout=60)
    run.stdin.close()  # as a time-out would end it
    run.wait(60)
    report = ["report", folder, "--patience", 1]
    (finding,) = (each for each in json.loads(gputui(*report, "--json").stdout)["findings"] if each["profile"])
    assert [each["rank"] for each in finding["waits_for"]] == [0]
    gputui(*report, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert THE_LINE in finding["message"] and THE_LINE in page
    recorded = subprocess.run(["zcat", *folder.glob("*.gz")], capture_output=True, check=True).stdout
    assert b"upload_results" in recorded and b"a remark" not in recorded


def test_it_works_through_a_link(starved, hosts):
    env = {**starved, "PATH": os.environ["PATH"]}
    assert "a remark of the author's" in gputui("stacks", "--for", 1, "--host", "gpu01", env=env).stdout
    (finding,) = json_of("check", "--for", 4, "--host", "gpu01", env=env)["findings"]
    assert (finding["host"], finding["cause"]) == ("gpu01", "sleep")
