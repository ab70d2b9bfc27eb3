import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.commands import GPUTUI, eventually

# Prints the number and the sender of each signal, until SIGUSR2.
LISTENER = """
import signal
wanted = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (got := signal.sigwaitinfo(wanted)).si_signo != signal.SIGUSR2:
    print(got.si_signo, got.si_pid, flush=True)
"""


class Job:
    def __init__(self, child):
        self.child, self.pid = child, child.pid

    def heard(self):
        number, sender = map(int, self.child.stdout.readline().split())
        return number, "passed on" if sender == self.pid else "direct"

    def rest(self):
        """Signals are passed on in order, so none can come after this one."""
        os.kill(self.pid, signal.SIGUSR2)
        return [line.split() for line in self.child.stdout]


@contextmanager
def job(prelude=""):
    command = [GPUTUI, "run", "--", sys.executable, "-c", prelude + LISTENER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as child:
        child.stdout.readline()
        eventually(lambda: len(psutil.Process(child.pid).children()) == 3)
        try:
            yield Job(child)
        finally:
            child.send_signal(signal.SIGUSR2)


@pytest.mark.parametrize(("send", "way"), [(os.kill, "passed on"), (os.killpg, "direct")])
def test_pairs_in_quick_succession_arrive_once_each(send, way):
    with job() as running:
        for _ in range(5):
            send(running.pid, signal.SIGUSR1)
            send(running.pid, signal.SIGTERM)
            assert {running.heard(), running.heard()} == {(signal.SIGUSR1, way), (signal.SIGTERM, way)}
        assert running.rest() == []


def test_a_burst_of_queued_signals_arrives_whole():
    with job() as running:
        for _ in range(50):
            os.kill(running.pid, signal.SIGRTMIN)
        assert {running.heard() for _ in range(50)} == {(signal.SIGRTMIN, "passed on")}
        assert running.rest() == []


def test_a_signal_to_all_does_not_hide_a_later_one_to_us():
    with job() as running:
        os.killpg(running.pid, signal.SIGUSR1)
        assert running.heard() == (signal.SIGUSR1, "direct")
        os.kill(running.pid, signal.SIGTERM)
        assert running.heard() == (signal.SIGTERM, "passed on")
        time.sleep(0.2)
        os.kill(running.pid, signal.SIGUSR1)
        assert running.heard() == (signal.SIGUSR1, "passed on")


def test_a_command_that_left_our_process_group_still_hears_it():
    with job("import os; os.setpgrp()") as running:
        os.killpg(running.pid, signal.SIGUSR1)
        assert running.heard() == (signal.SIGUSR1, "passed on")
        assert running.rest() == []


@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGWINCH])
def test_any_signal_is_passed_on(number):
    script = f"trap 'exit 7' {number:d}; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen([GPUTUI, "run", "--", "bash", "-c", script], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.send_signal(number)
        assert child.wait(20) == 7
