"""A foreign PYTHONPATH, a slow disk, old files and a progress bar."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from gputui.recording.format import Header
from tests.commands import eventually
from tests.run.helpers import await_recording, recorded_ending, running
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100
from tests.timelines import record, snapshot

SHADOWED = "msgspec psutil pynvml rich typing_extensions __future__ argparse typing ctypes signal threading json socket"


def test_modules_on_pythonpath_stop_neither_the_command_nor_the_recording(one_gpu, log, tmp_path):
    foreign = tmp_path / "site-packages"
    foreign.mkdir()
    for name in SHADOWED.split():
        (foreign / f"{name}.py").write_text("raise SystemError('built for another Python')")
    with running({**one_gpu, "PYTHONPATH": str(foreign)}, log, then="echo $PYTHONPATH; exit 4") as run:
        await_recording()
        assert run.end() == 4
    assert run.said().startswith(f"{foreign}\n")
    assert "gputui summary" in run.said()


def test_with_dash_e_a_foreign_pythonhome_reaches_only_the_command(one_gpu, tmp_path):
    command = [sys.executable, "-E", "-m", "gputui", "run", "--", "sh", "-c", "read line; echo $PYTHONHOME"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**one_gpu, "PYTHONHOME": str(tmp_path)}, **pipes) as child:
        await_recording()
        assert child.communicate()[0] == f"{tmp_path}\n"


def test_the_command_runs_even_if_no_dependency_can_be_imported():
    root = Path(__file__).parents[2]
    command = [sys.executable, "-S", "-m", "gputui", "run", "--keep", "1y", "--notify", "true", "--", "echo", "ran"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "not recording, and the command is not affected: No module named" in done.stderr


def test_a_slow_disk_costs_neither_the_summary_nor_samples(one_gpu, log, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os, time\nos.fsync = lambda _: time.sleep(5)\n")
    with running({**one_gpu, "PYTHONPATH": str(tmp_path)}, log) as run:
        await_recording()
        run.end()
    assert "gputui summary" in run.said()
    assert recorded_ending()["exit_status"] == 0


def test_a_warning_has_its_own_line_with_the_host_and_time(node, log):
    env = {**node(Scenario([working_h100(0, utilization=0)])).env, "CUDA_VISIBLE_DEVICES": "0"}
    with running(env, log, "--patience", 0.3, "-n", 0.1, first=r"printf '\r 45%%|####' >&2") as run:
        eventually(lambda: "warning" in run.said())
    host = re.escape(os.uname().nodename.partition(".")[0])
    assert re.match(rf"\r 45%\|####\ngputui: warning: idle: \[{host} \d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d\] ", run.said())


def test_keep_deletes_only_whole_old_runs_and_only_when_asked(one_gpu, log):
    folder = Path(os.environ["GPUTUI_DIR"])

    def written(days_ago, header, host="gpu09"):
        (path,) = record(folder, [snapshot(days_ago, host=host)], header)
        os.utime(path, (time.time() - days_ago * 86400,) * 2)
        return path

    old = [written(40, Header.new("run", "1")), written(40, Header.new("run"))]
    kept = [written(40, Header.new("record")), written(5, Header.new("run"))]
    kept += [written(31, Header.new("run", "2")), written(29, Header.new("run", "2"), "gpu10")]
    with running(one_gpu, log) as run:
        await_recording(files=7)
        run.end()
    assert all(map(Path.exists, old))
    with running(one_gpu, log, "--keep", "30d"):
        eventually(lambda: not any(map(Path.exists, old)))
    assert all(map(Path.exists, kept))
