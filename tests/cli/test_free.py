import os
import subprocess
from contextlib import ExitStack
from uuid import uuid4

import pytest

from gputui.base.units import MIB
from tests.commands import GPUTUI, eventually, gputui
from tests.standin.node import Scenario
from tests.standin.scenarios import SCENARIOS, gpu

# Each host is a state file of the stand-in driver, beside this script.
SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
export TESTNODE_STATE="$(dirname "$0")/$2"
[ -e "$TESTNODE_STATE" ] || { echo "ssh: Could not resolve hostname $2" >&2; exit 255; }
exec sh -c "$3"
"""


# Their own, or a `free --wait` by hand on a stand-in node would hold them for minutes.
UUIDS = [f"GPU-{uuid4()}" for _ in range(8)]


def a100(index, used_mib=0, **values):
    return gpu(index, "NVIDIA A100", 40960, 400, memory_used=used_mib * MIB, **{"uuid": UUIDS[index], **values})


def uuids(*indices):
    return ",".join(a100(index)["uuid"] for index in indices)


def test_free_on_a_node(node):
    scenario = SCENARIOS["light"]()
    for card, uuid in zip(scenario.gpus, UUIDS):
        card["uuid"] = uuid
    env = node(scenario).env
    done = gputui("free", 2, env=env)
    assert (done.stdout, done.stderr) == (uuids(2, 3) + "\n", "")
    assert gputui("free", env={**env, "CUDA_VISIBLE_DEVICES": "0,3"}).stdout == uuids(3) + "\n"
    done = gputui("free", 3, "--mem", "1 gb", env=env)
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.splitlines() == [
        "gputui: passed over GPUs 0, 1: in use, and in exclusive mode",
        "gputui: asked for 3 GPUs, but found 2 with 1.0G of room.",
    ]


def test_a_faulty_gpu_is_named_even_when_another_will_do(node):
    done = gputui("free", env=node(Scenario([a100(0, ecc_uncorrected=1), a100(1)])).env)
    assert (done.stdout, done.stderr) == (uuids(1) + "\n", "gputui: passed over GPU 0: uncorrected ECC errors\n")


def taken_gpus(count):
    """With UUIDs of their own, since what a waiter is given stays reserved after its test."""
    return Scenario([a100(index, 9000, uuid=f"GPU-{uuid4()}") for index in range(count)])


def test_waiters_take_turns(node):
    scenario = taken_gpus(2)
    first, second = (card["uuid"] for card in scenario.gpus)
    env = node(scenario).env
    with ExitStack() as stack:
        waiters = []
        for _ in range(3):
            waiter = subprocess.Popen([GPUTUI, "free", "--wait"], env=env, stdout=-1, stderr=-1, text=True)
            stack.enter_context(waiter)
            stack.callback(waiter.kill)
            assert waiter.stderr.readline() == "gputui: waiting until it finds 1 GPU free\n"
            waiters.append(waiter)
        for card in scenario.gpus:
            card["memory_used"] = 0
        eventually(lambda: [waiter.poll() for waiter in waiters].count(0) >= 2, 60)
        late = gputui("free", "--wait", "3s", env=env)
        given = [waiter.stdout.read() for waiter in waiters if waiter.poll() is not None]
    assert sorted(given) == sorted([f"{first}\n", f"{second}\n"])
    assert (late.returncode, late.stdout) == (3, "")
    assert "passed over GPUs 0, 1: kept for a job of yours that is starting" in late.stderr


@pytest.mark.parametrize(("number", "advice"), [("4", "Write `free 4 --wait` for that many GPUs"), ("1.5", "1.5h")])
def test_a_wait_needs_a_unit(number, advice):
    done = gputui("free", "--demo", "--wait", number)
    assert (done.returncode, done.stdout) == (2, "")
    assert advice in done.stderr


def test_wait_ends_with_3_when_the_time_is_up(node):
    done = gputui("free", 2, "--wait", "1s", env=node(Scenario([a100(0, 9000), a100(1)])).env)
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.splitlines() == [
        "gputui: waiting until it finds 2 GPUs free, for up to 1s",
        "gputui: passed over GPU 0: 8.8G in use by no visible process",
        "gputui: the time is up: asked for 2 GPUs, but found 1 free.",
    ]


@pytest.fixture
def lab(node, tmp_path):
    (tmp_path / "ssh").write_text(SSH)
    (tmp_path / "ssh").chmod(0o755)
    for host, used in {"one": [9000, 0, 9000], "two": [0, 9000, 0]}.items():
        env = node(Scenario([a100(index, mib) for index, mib in enumerate(used)])).env
        (tmp_path / host).symlink_to(env["TESTNODE_STATE"])
    return {**env, "PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}


def test_hosts_with_room_come_best_first(lab):
    done = gputui("free", "--host", "one,gone,two", env=lab)
    assert (done.returncode, done.stdout) == (0, f"two {uuids(0, 2)}\none {uuids(1)}\n")
    assert "gone: " in done.stderr
    assert gputui("free", 1, "--host", "two", env=lab).stdout == f"two {uuids(0)}\n"


def test_too_few_is_said_only_if_every_host_was_read(lab):
    assert gputui("free", 2, "--host", "one", env=lab).returncode == 3
    unknown = gputui("free", 2, "--host", "one,gone", env=lab)
    assert (unknown.returncode, unknown.stdout) == (1, "")
    assert "cannot tell" in unknown.stderr
