import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from uuid import uuid4

import pytest

from gputui.availability import turns
from gputui.availability.offers import Need
from gputui.availability.search import TooFewGpus, Wish, search
from gputui.base.units import GIB
from tests.commands import ROOT
from tests.timelines import gpu, process, snapshot

UUID = f"GPU-{uuid4()}"
EMPTY = snapshot(0, [gpu(uuid=UUID, util=0, free=True, memory_used_bytes=0)], [])
IN_USE = snapshot(0, [gpu(uuid=UUID, memory_used_bytes=GIB)], [process(7, 0)])
USED_UNSEEN = snapshot(0, [gpu(uuid=UUID, memory_used_bytes=GIB)], [])
FIRST_NAME = f"gputui-turns-{os.geteuid()}-0"


@pytest.fixture(autouse=True)
def shared(monkeypatch, tmp_path):
    monkeypatch.setattr(turns, "_SHARED_FOLDER", tmp_path)
    monkeypatch.setattr(turns, "_READ_SECONDS", 60)
    return tmp_path


@pytest.fixture
def is_given(monkeypatch):
    """Whether a caller at that second gets the GPU. Its messages gather in `said`."""

    def call(second, seen=EMPTY, memory=None, wait=1):
        monkeypatch.setattr(turns.time, "time", lambda: 1e9 + second)
        try:
            return search([seen] * 3, Wish(Need(memory), wait_seconds=wait), call.said.append)[0].uuids == [UUID]
        except TooFewGpus:
            return False

    call.said = []
    return call


@contextmanager
def program(*arguments, code="", **env):
    command = [
        sys.executable,
        "-c",
        f"{code}\n    print(flush=True); input()" if code else "print(flush=True); input()",
    ]
    with subprocess.Popen([*command, *arguments], env={**os.environ, **env}, stdin=-1, stdout=-1) as child:
        try:
            assert child.stdout.readline() == b"\n"
            yield child
        finally:
            child.kill()


def test_a_job_that_never_shows_itself_has_two_minutes(is_given):
    assert [is_given(second) for second in (0, 1, 119, 121, 122)] == [True, False, False, True, False]


@pytest.mark.parametrize(
    ("arguments", "env"), [([], {"CUDA_VISIBLE_DEVICES": f"GPU-0,{UUID}"}), ([f"device={UUID}"], {})]
)
def test_a_job_that_is_slow_to_start_keeps_its_gpu_until_it_dies(is_given, arguments, env):
    assert is_given(0)
    with program(*arguments, **env):
        assert not is_given(900)
    assert [is_given(905), is_given(911)] == [False, True]


def test_a_name_that_is_only_inherited_does_not_keep_it_for_ever(is_given):
    assert is_given(0)
    with program(CUDA_VISIBLE_DEVICES=UUID):
        assert [is_given(3599), is_given(3600)] == [False, True]


def test_neither_an_older_process_nor_another_waiter_is_the_job(is_given):
    with program(CUDA_VISIBLE_DEVICES=UUID):
        assert is_given(0)
        with program("gputui", "free", "-i", UUID):
            assert is_given(121)


@pytest.mark.parametrize("at_work", [IN_USE, USED_UNSEEN])
def test_a_short_job_frees_its_gpu_soon(is_given, at_work):
    assert [is_given(0), is_given(20, at_work), is_given(25), is_given(31)] == [True, False, False, True]


def test_jobs_that_share_a_gpu_start_one_at_a_time(is_given):
    assert is_given(0, memory=GIB)
    assert [is_given(second, IN_USE, GIB) for second in (50, 79, 80)] == [False, False, True]
    # The first job, which is still there, must not pass for the second.
    assert [is_given(second, IN_USE, GIB) for second in (81, 150)] == [False, False]


def test_a_plain_call_respects_reservations_and_makes_none(is_given):
    assert [is_given(0, wait=None), is_given(1), is_given(2, wait=None)] == [True, True, False]


def test_a_waiter_that_sees_other_gpus_leaves_a_reservation_alone(is_given):
    assert is_given(0)
    with program(CUDA_VISIBLE_DEVICES=UUID):
        is_given(500, snapshot(0, [gpu(1)]))
        assert not is_given(501)


def test_only_the_first_host_is_reserved():
    other = snapshot(0, [gpu(uuid="GPU-other", util=0, free=True, memory_used_bytes=GIB)], [], host="gpu02")
    wish = Wish(Need(), wait_seconds=1, hosts=["gpu01", "gpu02"])
    found = [[host.host for host in search([EMPTY, other] * 3, wish, print)] for _ in range(2)]
    assert found == [["gpu01", "gpu02"], ["gpu02"]]


def test_a_waiter_that_is_killed_in_its_turn_holds_up_nobody(is_given, shared, monkeypatch):
    monkeypatch.setattr(turns, "_LOCK_SECONDS", 0.05)
    code = f"from gputui.availability import turns\nturns._SHARED_FOLDER = turns.Path('{shared}')\nwith turns.take_turn({{}}):"
    with program(code=code) as waiter:
        assert not is_given(0)
        assert "stopped in the middle of its turn" in is_given.said[-1]
        waiter.send_signal(signal.SIGKILL)
        waiter.wait()
        assert is_given(1)


@pytest.mark.parametrize("kind", ["file", "link", "open folder", "another's folder"])
def test_a_name_that_is_taken_is_left_alone(is_given, shared, kind):
    taken, private = shared / FIRST_NAME, shared / "private"
    private.mkdir(mode=0o700)
    if kind == "file":
        taken.touch()
    elif kind == "link":
        taken.symlink_to(private)
    elif kind == "open folder":
        taken.mkdir()
        taken.chmod(0o777)
    elif ROOT:
        taken.mkdir(mode=0o700)
        os.chown(taken, 65534, 65534)
    else:
        pytest.skip("it needs root")
    assert is_given(0)
    assert [*private.iterdir(), *taken.glob("*")] == []
    taken.rename(shared / "gone")
    assert not is_given(1)


def test_a_damaged_file_is_started_anew(is_given, shared):
    assert is_given(0)
    (shared / FIRST_NAME / "reservations.json").write_text("")
    assert [is_given(1), is_given(2)] == [True, False]


def test_with_nowhere_to_write_it_still_answers_and_says_so(is_given, shared, monkeypatch):
    monkeypatch.setattr(turns, "_SHARED_FOLDER", shared / "missing")
    assert is_given(0)
    assert "cannot be reserved" in is_given.said[-1]
