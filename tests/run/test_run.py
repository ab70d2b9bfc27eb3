import os
import signal
import subprocess
import sys
import tempfile

import psutil
import pytest

from gputui.collect.logs.finder import find_logs
from tests.commands import GPUTUI, eventually, gputui, json_of
from tests.run.helpers import await_recording, recorded_ending, running
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100


@pytest.mark.parametrize("fault", ["none", "no driver", "hung start", "hung GPU", "no folder"])
def test_streams_and_status_pass_through_whatever_goes_wrong(node, fault):
    system = {"no driver": {"driver": "!9"}, "hung start": {"driver": "hang"}}.get(fault, {})
    env = node(Scenario([working_h100(0, all="hang" if fault == "hung GPU" else None)], system=system)).env
    folder = ["--dir", "/proc/nowhere"] if fault == "no folder" else []
    done = gputui("run", *folder, "--", "sh", "-c", "cat; echo oops >&2; sleep 1; exit 42", env=env, input="data")
    assert (done.returncode, done.stdout) == (42, "data") and "oops" in done.stderr and "Traceback" not in done.stderr


def test_the_command_inherits_what_it_would_without_us():
    script = "env | sort; grep -E 'SigBlk|SigIgn' /proc/self/status; ls /proc/self/fd"
    env = {"PATH": os.environ["PATH"], "GPUTUI_DIR": os.environ["GPUTUI_DIR"]}
    alone = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True).stdout
    assert gputui("run", "--", "sh", "-c", script, env=env).stdout == alone


def test_closed_streams_do_no_harm():
    assert subprocess.run(["sh", "-c", f"{GPUTUI} run -- sh -c 'exit 9' <&- >&- 2>&-"]).returncode == 9


def test_the_other_end_sees_what_the_command_closes(one_gpu):
    (extra, its_extra), (its_hold, hold) = os.pipe(), os.pipe()
    program = f"import os; os.close(0); os.close(1); os.close({its_extra}); os.read({its_hold}, 1)"
    command = [GPUTUI, "run", "--", sys.executable, "-c", program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, env=one_gpu, pass_fds=[its_extra, its_hold], **pipes) as child:
        os.close(its_extra)
        os.close(its_hold)
        with open(hold, "wb"), open(extra, "rb", buffering=0) as other:
            await_recording()
            for file in (child.stdout, other):
                os.set_blocking(file.fileno(), False)
                eventually(lambda: file.read(1) == b"")  # noqa: B023
            with pytest.raises(BrokenPipeError):
                child.stdin.write(b"x")
    assert child.returncode == 0


def test_a_deleted_log_is_let_go(one_gpu, log):
    with running(one_gpu, log, "-n", 0.1, first="exec >/dev/null 2>&1") as run:
        await_recording()
        log.unlink()
        top = psutil.Process(run.child.pid)

        def is_held():
            folders = " ".join(f"/proc/{process.pid}/fd" for process in [top, *top.children()])
            return str(log) in subprocess.getoutput(f"ls -l {folders}")

        eventually(lambda: not is_held())


def test_a_temporary_file_serves_as_the_log(one_gpu):
    script = "read line; echo RuntimeError: CUDA out of memory >&2; exit 1"
    with tempfile.TemporaryFile() as file:
        command = [GPUTUI, "run", "--", "sh", "-c", script]
        with subprocess.Popen(command, env=one_gpu, stdin=subprocess.PIPE, stderr=file):
            await_recording()
        file.seek(0)
        assert b"gputui summary" in file.read()
    assert recorded_ending()["cause"] == "gpu_memory"


def test_the_log_is_found_through_a_launcher_that_passes_it_on(one_gpu, log):
    launcher = "import subprocess, sys; sys.stdout.write(subprocess.check_output(sys.argv[1:], text=True))"
    command = [sys.executable, "-c", launcher, GPUTUI, "run", "--", "cat"]
    with log.open("w") as file, subprocess.Popen(command, env=one_gpu, stdin=subprocess.PIPE, stdout=file) as child:
        await_recording()
        (top,) = psutil.Process(child.pid).children()
        cat = min(top.children(), key=lambda process: (process.create_time(), process.pid))
        assert find_logs(cat.pid).output.path == str(log)


def test_death_by_a_signal_and_a_missing_command():
    assert gputui("run", "--", "sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM
    assert gputui("run", "--", "no-such-program").returncode == 127


def test_a_gpu_that_cannot_be_read_is_mentioned(node, log):
    env = {**node("lost").env, "SLURM_JOB_ID": "8054170"}
    with running(env, log, "-n", 0.1) as run:
        eventually(lambda: "GPU 1 cannot be read" in run.said())


def test_it_records_its_job_and_warns_of_an_unused_gpu(node, log):
    scenario = Scenario(
        [working_h100(0), working_h100(1, utilization=0), working_h100(2)], [trainer(0), trainer(2, job=5)]
    )
    env = {**node(scenario).env, "SLURM_JOB_ID": "8054170", "CUDA_VISIBLE_DEVICES": "0,1"}
    with running(env, log, "--patience", 1, "-n", 0.1) as run:
        eventually(lambda: "gputui: warning: idle" in run.said())
        run.end()
    assert run.said().count("gputui: warning: idle") == 1 and "ask for 1 fewer" in run.said()
    assert "More: gputui report --job 8054170\n" in run.said()
    found = json_of("report", "--job", "8054170")
    assert ([gpu["index"] for gpu in found["gpus"]], [p["job"] for p in found["processes"]]) == ([0, 1], ["8054170"])
    assert "idle" in [finding["kind"] for finding in found["findings"]]  # by the run's own patience
    assert json_of("report", "--job", "8054170", "--patience", "2m")["findings"] == []


def test_its_own_warning_does_not_make_a_silent_log_look_alive(node, log):
    scenario = Scenario([working_h100(0, utilization=0)], [trainer(0)])
    env = {**node(scenario).env, "SLURM_JOB_ID": "8054170", "CUDA_VISIBLE_DEVICES": "0"}
    with running(env, log, "--patience", 2, "-n", 0.1) as run:
        os.utime(log, (1000, 1000))
        eventually(lambda: "gputui: warning: idle" in run.said())
        eventually(lambda: log.stat().st_mtime == 1000, timeout=10)


def test_it_finds_an_orphaned_descendant_with_no_job(node, log, tmp_path):
    env = node(Scenario([working_h100(0), working_h100(1)], [trainer(1, job=None)])).env
    pid_file = tmp_path / "pid"
    orphan = f"(sleep 600 >/dev/null 2>&1 & echo $! >{pid_file})"
    claim = f"echo 0 500 > $TESTNODE_CLAIMS/$(cat {pid_file})"
    first = f"trap '' HUP; {orphan}; {claim}"
    with running(env, log, "-n", 0.1, first=first, then=f"kill $(cat {pid_file})") as run:
        run.await_a_process()
        run.end()
    found = [(process["pid"], process["command"]) for process in json_of("report")["processes"]]
    assert found == [(int(pid_file.read_text()), "sleep 600")]


@pytest.mark.parametrize("number", ["3", "11"])
def test_an_element_of_an_array_goes_by_its_own_id_even_if_it_never_uses_its_gpu(node, log, number):
    array = {"SLURM_ARRAY_JOB_ID": "3", "SLURM_ARRAY_TASK_ID": "7", "SLURM_ARRAY_TASK_COUNT": "8"}
    env = {**node(Scenario([working_h100(0)])).env, **array, "SLURM_JOB_ID": number, "CUDA_VISIBLE_DEVICES": "0"}
    with running(env, log, "-n", 0.1) as run:
        eventually(lambda: gputui("report", "--job", "3_7").returncode == 0)
        run.end()
    assert "gputui summary of job 3_7 on" in run.said()
    assert "More: gputui report --job 3_7\n" in run.said()
    assert f"Job {number}:" not in run.said()
    found = json_of("report", "--job", "3")
    assert ([each["job"] for each in found["elements"]], found["unrecorded_count"]) == (["3_7"], 7)
