import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.commands import GPUTUI, eventually, expect
from tests.run.helpers import await_recording, lines_recorded, recorded_ending, running
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100
from tests.standin.slurm import running_cluster
from tests.standin.terminal import Terminal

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
        eventually(lambda: len(psutil.Process(child.pid).children()) == 4)  # with two probes and the recorder
        try:
            yield Job(child)
        finally:
            child.send_signal(signal.SIGUSR2)


@pytest.mark.parametrize(("send", "way"), [(os.kill, "passed on"), (os.killpg, "direct")])
def test_pairs_in_quick_succession_arrive_once_each(send, way):
    with job() as started:
        for _ in range(5):
            send(started.pid, signal.SIGUSR1)
            send(started.pid, signal.SIGTERM)
            assert {started.heard(), started.heard()} == {(signal.SIGUSR1, way), (signal.SIGTERM, way)}
        assert started.rest() == []


def test_a_burst_of_queued_signals_arrives_whole():
    with job() as started:
        for _ in range(50):
            os.kill(started.pid, signal.SIGRTMIN)
        assert {started.heard() for _ in range(50)} == {(signal.SIGRTMIN, "passed on")}
        assert started.rest() == []


def test_a_signal_to_all_does_not_hide_a_later_one_to_us():
    with job() as started:
        os.killpg(started.pid, signal.SIGUSR1)
        assert started.heard() == (signal.SIGUSR1, "direct")
        os.kill(started.pid, signal.SIGTERM)
        assert started.heard() == (signal.SIGTERM, "passed on")
        time.sleep(0.2)
        os.kill(started.pid, signal.SIGUSR1)
        assert started.heard() == (signal.SIGUSR1, "passed on")


def test_a_command_that_left_our_process_group_still_hears_it():
    with job("import os; os.setpgrp()") as started:
        os.killpg(started.pid, signal.SIGUSR1)
        assert started.heard() == (signal.SIGUSR1, "passed on")
        assert started.rest() == []


@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGWINCH])
def test_any_signal_is_passed_on(number):
    script = f"trap 'exit 7' {number:d}; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen([GPUTUI, "run", "--", "bash", "-c", script], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.send_signal(number)
        assert child.wait(20) == 7


@pytest.mark.parametrize("prelude", ["", "import os; os.setpgrp()", "import os; os.setsid()"])
def test_a_signal_to_every_process_arrives_once(prelude):
    with job(prelude) as started:
        top = psutil.Process(started.pid)
        for process in [*top.children(recursive=True), top]:
            process.send_signal(signal.SIGUSR1)
        assert started.heard() == (signal.SIGUSR1, "direct")
        assert started.rest() == []


def test_a_command_that_left_the_process_group_of_a_script_hears_nothing_sent_to_that():
    script = ["bash", "-c", 'trap : USR1; "$@"; :', "bash"]
    command = [*script, GPUTUI, "run", "--", sys.executable, "-c", "import os; os.setpgrp()" + LISTENER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as shell:
        shell.stdout.readline()
        (top,) = psutil.Process(shell.pid).children()
        eventually(lambda: len(top.children()) == 4)
        os.killpg(shell.pid, signal.SIGUSR1)
        top.send_signal(signal.SIGUSR2)
        assert shell.stdout.read() == ""


def test_only_the_command_has_its_command_line():
    with job() as started:
        top = psutil.Process(started.pid)
        lines = [" ".join(process.cmdline()).strip() for process in [top, *top.children()]]
    assert lines[0] == "gputui run"
    assert sum("sigwaitinfo" in line for line in lines) == 1


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_sigkill_ends_the_command_and_is_recorded(kill, one_gpu, log):
    with running(one_gpu, log, first="echo $$") as run:
        await_recording()
        command = int(eventually(run.said))
        kill(run.child.pid, signal.SIGKILL)
        eventually(lambda: has_ended(command))
        eventually(lambda: "ending" in lines_recorded()[-1])
    assert recorded_ending() == {
        "exit_status": None,
        "signal": 9,
        "cause": "killed",
        "error": None,
        "rank": None,
        "log": None,
    }


@pytest.mark.parametrize(("kill", "worker_ends"), [(os.kill, False), (os.killpg, True)])
def test_sigkill_reaches_as_much_of_a_commands_own_group_as_it_would_without_us(kill, worker_ends, one_gpu):
    command = [GPUTUI, "run", "--", "timeout", "600", "sh", "-c", "echo $$; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=one_gpu, start_new_session=True, **pipes) as child:
        worker = int(child.stdout.readline())
        await_recording()
        kill(child.pid, signal.SIGKILL)
        eventually(lambda: "ending" in lines_recorded()[-1])
        eventually(lambda: has_ended(worker) == worker_ends)


@pytest.mark.parametrize("continued", ["run", "command"])
def test_run_stops_with_its_command_until_either_is_continued(continued):
    command = [GPUTUI, "run", "--", "sh", "-c", "echo $$; kill -STOP $$; exit 7"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        pids = {"run": child.pid, "command": int(child.stdout.readline())}
        assert os.WSTOPSIG(os.waitpid(child.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
        os.kill(pids[continued], signal.SIGCONT)
        assert child.wait(30) == 7


@pytest.fixture
def shell():
    with Terminal(["bash", "--norc", "-i"], dict(os.environ), 200, 30, PS1="$ ", HISTFILE="/dev/null") as terminal:
        yield terminal


def test_a_command_that_stops_itself_gives_the_shell_back(shell):
    shell.send(f"{GPUTUI} run -- sh -c 'kill -TSTP $$; exit 7'\n")
    expect(shell, "Stopped")
    shell.send("fg; echo status=$?\n")
    expect(shell, "status=7")


def test_ctrl_z_and_fg(shell):
    shell.send(f"{GPUTUI} run -- sh -c 'echo ready=$?; read line; exit $line'\n")
    expect(shell, "ready=0")
    shell.send("\x1a")
    expect(shell, "Stopped")
    shell.send("fg; echo status=$?\n7\n")
    expect(shell, "status=7")


def test_a_command_that_handles_ctrl_z_is_not_stopped(shell):
    script = 'trap "exit 7" TSTP; echo ready=$?; read line'
    shell.send(f"{GPUTUI} run -- sh -c '{script}'; echo status=$?\n")
    expect(shell, "ready=0")
    shell.send("\x1a")
    expect(shell, "status=7")


@pytest.mark.cluster
@pytest.mark.xdist_group("cluster")
def test_one_scancel_arrives_once_in_a_commands_own_group(tmp_path):
    program, log = tmp_path / "listener.py", tmp_path / "job.log"
    program.write_text("import os; os.setpgrp()" + LISTENER)
    log.touch()
    with running_cluster(Scenario([working_h100(index) for index in range(4)])) as cluster:
        step = f"srun {GPUTUI} run -- {sys.executable} {program} 2>/dev/null"
        number = cluster.submit("-N1", "--gres=gpu:1", "-o", str(log), script=step)
        await_recording()
        eventually(lambda: "ready" in log.read_text())
        cluster.run("scancel", "-s", "USR1", number)
        eventually(lambda: "\n10 " in log.read_text())
        time.sleep(0.5)  # a second copy would be on its way
        cluster.run("scancel", "-s", "USR2", number)
        cluster.await_state(number, "COMPLETED")
    assert log.read_text().count("\n10 ") == 1
