"""Commands that go on until they are told to stop, so that no test depends on the machine's speed."""

import gzip
import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.commands import GPUTUI, eventually


def files_recorded():
    paths = sorted(Path(os.environ["GPUTUI_DIR"]).glob("*.gz"))
    return [path for path in paths if path.stat().st_size]  # a new file is empty for a moment


def lines_recorded():
    lines = []
    for path in files_recorded():
        lines += map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    return lines


def recorded_ending():
    return [line["ending"] for line in lines_recorded() if "ending" in line][-1]


def await_recording(files=1):
    eventually(lambda: len(files_recorded()) >= files, 60)


class Run:
    def __init__(self, child, log):
        self.child, self.log = child, log

    def end(self):
        self.child.stdin.close()
        return self.child.wait(30)

    def await_a_process(self):
        """Until one is recorded. The command has to ignore SIGHUP."""
        await_recording()

        def has_seen_one():
            os.killpg(self.child.pid, signal.SIGHUP)  # has it write what it holds
            return lines_recorded()[-1].get("processes")

        eventually(has_seen_one)

    def kill_all(self):
        """As Slurm does. All are stopped first, so that none sees another die."""
        top = psutil.Process(self.child.pid)
        for process in [*reversed(top.children(recursive=True)), top]:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        for process in [*top.children(recursive=True), top]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def said(self):
        return self.log.read_bytes().decode()


@contextmanager
def running(env, log, *options, first=":", then=":"):
    """Runs `first`, waits for `end`, and runs `then`."""
    command = [GPUTUI, "run", *map(str, options), "--", "sh", "-c", f"{first}; read line; {then}"]
    settings = {"env": env, "stdin": subprocess.PIPE, "start_new_session": True}
    with log.open("ab") as file, subprocess.Popen(command, stdout=file, stderr=file, **settings) as child:
        yield Run(child, log)
