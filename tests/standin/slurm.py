"""Real Slurm and a real sshd, on loopback in namespaces of their own: the Python side of `cluster`."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.commands import GPUTUI, ROOT, eventually
from tests.standin.node import running
from tests.standin.terminal import Terminal

FIRST_JOB = "8054170"
_PROGRAMS = ("slurmctld", "slurmd", "srun", "munged", "sshd", "ssh", "ip", "unshare", "nsenter")


class Cluster:
    def __init__(self, login_pid, pids):
        self.enter = ["nsenter", f"--target={login_pid}", "--net", "--mount", "--uts"]
        self.env = psutil.Process(login_pid).environ()
        self.pids = pids
        self.has_cgroups = "CLUSTER_CGROUPS" in self.env
        self.version = self.run("srun", "--version").stdout.split()[-1]

    def environment(self, **settings):
        return {**self.env, "GPUTUI_DIR": os.environ.get("GPUTUI_DIR", ""), **settings}

    def run(self, *command, **settings):
        env = self.environment(**settings)
        return subprocess.run([*self.enter, *command], env=env, capture_output=True, text=True, timeout=120)

    def state(self, job):
        states = self.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%T").stdout.split()
        return ",".join(set(states))

    def await_state(self, job, state):
        eventually(lambda: self.state(job) == state, 90)

    def submit(self, *options, script="exec sleep 900", state="RUNNING", suffix=""):
        done = self.run("sbatch", "--parsable", "-o", "/dev/null", *options, "--wrap", script)
        assert done.returncode == 0, done.stderr
        job = done.stdout.strip() + suffix
        self.await_state(job, state)
        return job

    def cancel(self, job):
        self.run("scancel", job)
        self.await_state(job, "CANCELLED")

    def json(self, *arguments, **settings):
        done = self.run(GPUTUI, "--json", *arguments, **settings)
        assert done.returncode == 0, done.stdout + done.stderr
        return sorted(map(json.loads, done.stdout.splitlines()), key=lambda line: line["host"])

    def live(self, *arguments):
        return Terminal([*self.enter, GPUTUI, *arguments], self.environment(), 120, 35)


@contextmanager
def running_cluster(scenario, accounting=False, **settings):
    """Both of its nodes show the scenario's GPUs. Skips the test where there can be no cluster."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    programs = _PROGRAMS
    if accounting:
        programs += ("slurmdbd", "mariadbd")
        settings["CLUSTER_ACCOUNTING"] = "1"
    if not ROOT or not all(shutil.which(program, path=path) for program in programs):
        pytest.skip(f"the test cluster needs root and {', '.join(programs)}")
    if subprocess.run(["unshare", "--net", "--mount", "--uts", "true"], capture_output=True).returncode:
        pytest.skip("the test cluster needs permission to make namespaces")
    command = ["bash", Path(__file__).with_name("cluster"), "sh", "-c", "echo $$; exec cat"]
    pipe = subprocess.PIPE
    with ExitStack() as stack:
        node = stack.enter_context(running(scenario))
        login = stack.enter_context(subprocess.Popen(command, env={**node.env, **settings}, stdin=pipe, stdout=pipe))
        pid = int(login.stdout.readline())
        # In the middle of an exec, it has its new name and no environment yet.
        eventually(lambda: psutil.Process(pid).name() == "cat" and psutil.Process(pid).environ())
        yield Cluster(pid, node.pids)
