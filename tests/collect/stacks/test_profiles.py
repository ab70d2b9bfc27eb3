"""The real py-spy, on real programs whose split of time is known."""

import os
import signal
import time

import pytest

from gputui.collect.details import DetailsReader
from gputui.collect.proc import ptrace
from gputui.collect.proc.files import read_text
from gputui.collect.stacks import profiles
from gputui.model import codec
from gputui.model.profile import fractions, samples_in
from gputui.model.requests import Identity, TakeProfiles
from tests.collect.stacks.test_stacks import DEADLOCK, needs_ptrace, needs_py_spy, switches
from tests.commands import eventually

pytestmark = [needs_ptrace, needs_py_spy]

READY = 'open("/proc/self/comm", "w").write("ready")\n'
# Each line lasts until a time by the clock, so that a busy machine does not change the split.
SPLIT = f"""\
import select, time
class Tensor:
    item = cuda = select.select
def left(share): return [], [], [], max(share * 0.2 - time.monotonic() % 0.2, 0)
loss = batch = Tensor(); {READY}\
while True:
    loss.item(*left(0.6))  # token="hf_abcdefghijklmnopqrstuvwxyzABCDEFGH"
    batch.cuda(*left(0.9))
    time.sleep(left(1)[3])
"""
WORKERS = f"""\
import multiprocessing, socket, subprocess, sys, time
def download(done):
    ours, theirs = socket.socketpair()
    done.set(); ours.makefile().read()
if __name__ == "__main__":
    logger = subprocess.Popen([sys.executable, "-Sc", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE)
    forking = multiprocessing.get_context("fork")
    for _ in range(3):
        done = forking.Event(); forking.Process(target=download, args=[done]).start(); done.wait()
    {READY}\
    time.sleep(600)
"""
IN_A_THREAD = f"""\
import threading, time
def train():
    {READY}\
    time.sleep(600)
threading.Thread(target=train).start()
"""
WAITS_IN_C = f"import os\nreading, _ = os.pipe(); {READY}os.read(reading, 1)\n"


def answer_for(*programs, seconds=1, **wishes):
    return DetailsReader().answer(TakeProfiles(tuple(program.identity for program in programs), seconds, **wishes))


def places(shares):
    return [(share.kind, share.function, share.line, share.waits_on) for share in shares]


def test_shares_come_within_ten_points_of_the_truth(script, monkeypatch):
    monkeypatch.setattr(profiles, "_RATE", 200)  # ten points are then five deviations
    answer = answer_for(script(SPLIT), seconds=3, with_code=True, with_stacks=True)
    (profile,) = answer.profiles
    seen = fractions(profile.shares)
    truth = {"waiting for the GPU": 0.6, "copying to the GPU": 0.3, "asleep": 0.1}
    assert {activity: seen[activity] for activity in truth} == pytest.approx(truth, abs=0.1)
    assert [share.line for share in profile.shares[:3]] == [7, 8, 9]
    code = {each.line: each.text for each in answer.code}
    assert code[8] == "batch.cuda(*left(0.9))"
    assert b"hf_abc" not in codec.encode(answer)
    assert b"left(0" not in codec.encode(profile)
    stacks = answer.folded[profile.pid]
    assert max(stacks, key=stacks.get) == f"<module> ({profile.shares[0].file}:7)"
    assert sum(stacks.values()) == samples_in(profile.shares)
    assert answer.cpu_seconds > 0


def test_a_process_that_sleeps_in_a_library_is_not_launching_kernels(script):
    source = f"import os as torch\nreading, _ = torch.pipe(); {READY}torch.read(reading, 1)\n"
    (profile,) = answer_for(script(source)).profiles
    assert [share.kind for share in profile.shares] == ["gpu"]


def test_workers_are_sampled_and_helpers_left_out(script):
    answer = answer_for(script(WORKERS))
    (profile,) = answer.profiles
    assert profile.worker_count == 3
    assert places(profile.worker_shares) == [("python", "download", 4, "network")]
    assert (answer.code, answer.folded) == ((), {})


def test_nothing_is_woken(script):
    program = script(DEADLOCK)
    eventually(lambda: "futex" in read_text(f"/proc/{program.pid}/wchan"))
    before = switches(program.pid)
    (profile,) = answer_for(program).profiles
    assert places(profile.shares) == [("python", "step", 8, "sleep")]
    assert switches(program.pid) == before


def test_the_kernel_tells_a_wait_in_c_and_a_stopped_process(script):
    asleep, stopped = script(WAITS_IN_C, "a.py"), script(WAITS_IN_C, "b.py")
    eventually(lambda: all("pipe" in read_text(f"/proc/{each.pid}/wchan") for each in (asleep, stopped)))
    os.kill(stopped.pid, signal.SIGSTOP)
    assert [profile.shares[0].activity for profile in answer_for(asleep, stopped).profiles] == ["asleep", "stopped"]


def test_the_thread_that_runs_the_users_code_is_taken(script):
    (profile,) = answer_for(script(IN_A_THREAD)).profiles
    assert places(profile.shares)[0] == ("python", "train", 4, "sleep")


def test_a_file_that_was_edited_since_the_start_is_not_believed(script, tmp_path):
    program = script(SPLIT)
    os.utime(tmp_path / "train.py", (time.time() + 5,) * 2)
    answer = answer_for(program, with_code=True)
    assert ({share.kind for share in answer.profiles[0].shares}, answer.code) == ({"unknown"}, ())


def test_without_frames_there_are_kernel_waits_and_the_way_to_more(spawn, script, monkeypatch):
    native, refused = spawn(), script(DEADLOCK)
    eventually(lambda: "sleep" in read_text(f"/proc/{native.pid}/wchan"))
    eventually(lambda: "futex" in read_text(f"/proc/{refused.pid}/wchan"))
    monkeypatch.setattr(ptrace, "is_allowed", lambda pid: pid == native.pid)
    monkeypatch.setattr(ptrace, "scope", lambda: 3)
    first, second = answer_for(native, refused).profiles
    assert [(share.activity, share.file) for share in first.shares] == [("asleep", None)]
    assert "nanosleep" in first.shares[0].function and "--native" in first.hint
    assert "futex" in second.shares[0].function and "ptrace_scope" in second.hint


def test_another_process_of_the_same_pid_is_left_alone(spawn):
    pid, ticks = spawn().identity
    (profile,) = profiles.take_profiles(TakeProfiles((Identity(pid, ticks - 1),), 1)).profiles
    assert (profile.shares, profile.error) == ((), "it has ended, or is not visible from here")
