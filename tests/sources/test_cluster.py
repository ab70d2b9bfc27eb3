"""Real Slurm and a real sshd, on loopback in a network namespace of their own."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.commands import GPUTUI, ROOT, eventually, expect, json_of
from tests.standin.node import Scenario, running
from tests.standin.scenarios import trainer, working_h100
from tests.standin.terminal import Terminal

JOB = "8054170"  # the cluster's first
PROGRAMS = ("slurmctld", "slurmd", "srun", "munged", "sshd", "ssh", "ip", "unshare", "nsenter")
MISSING = [program for program in PROGRAMS if not shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")]
pytestmark = [
    pytest.mark.cluster,
    pytest.mark.xdist_group("cluster"),
    pytest.mark.skipif(not ROOT or bool(MISSING), reason=f"the test cluster needs root and {', '.join(PROGRAMS)}"),
]


class Cluster:
    def __init__(self, pid, env, pids):
        self.enter = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts"]
        self.env, self.pids = env, pids

    def run(self, *command, **settings):
        env = {**self.env, "GPUTUI_DIR": os.environ.get("GPUTUI_DIR", ""), **settings}
        return subprocess.run([*self.enter, *command], env=env, capture_output=True, text=True, timeout=90)

    def state(self, job):
        return self.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%T").stdout.strip()

    def submit(self, *options, script="sleep 600", state="RUNNING", suffix=""):
        job = self.run("sbatch", "--parsable", "-o", "/dev/null", *options, "--wrap", script).stdout.strip() + suffix
        eventually(lambda: self.state(job) == state, 60)
        return job

    def cancel(self, job):
        self.run("scancel", job)
        eventually(lambda: self.state(job) == "CANCELLED", 60)

    def json(self, *arguments, **settings):
        done = self.run(GPUTUI, "--json", *arguments, **settings)
        assert done.returncode == 0, done.stdout + done.stderr
        return sorted(map(json.loads, done.stdout.splitlines()), key=lambda line: line["host"])

    def live(self, *arguments):
        return Terminal([*self.enter, GPUTUI, *arguments], self.env, 100, 30)


@pytest.fixture(scope="module")
def cluster():
    if subprocess.run(["unshare", "--net", "--mount", "--uts", "true"], capture_output=True).returncode:
        pytest.skip("the test cluster needs permission to make namespaces")
    gpus = [working_h100(index, **({"utilization": 0} if index == 1 else {})) for index in range(4)]
    with running(Scenario(gpus, [trainer(0), trainer(3, job=5)])) as node:
        command = ["bash", Path(__file__).parents[1] / "standin/cluster", "sh", "-c", "echo $$; exec cat"]
        with subprocess.Popen(command, env=node.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as login:
            pid = int(login.stdout.readline())
            eventually(lambda: psutil.Process(pid).name() == "cat")
            started = Cluster(pid, psutil.Process(pid).environ(), node.pids)
            assert started.submit("-N2", "--gres=gpu:2", "-J", "train", "-t", "60") == JOB
            yield started


@pytest.fixture
def no_gpu_here(tmp_path):
    """Settings for a login node with no driver, whose compute nodes have one."""

    def settings(cluster):
        wrapper = tmp_path / "on-node"
        wrapper.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={cluster.env["LD_LIBRARY_PATH"]} exec {GPUTUI} "$@"\n')
        wrapper.chmod(0o755)
        return ["env", "LD_LIBRARY_PATH=", GPUTUI, "--remote-command", str(wrapper)]

    return settings


def agents(cluster):
    ours = (p for p in psutil.process_iter(["cmdline", "environ"]) if "--attached" in " ".join(p.info["cmdline"] or []))
    return [p for p in ours if (p.info["environ"] or {}).get("TESTNODE_STATE") == cluster.env["TESTNODE_STATE"]]


def assert_is_the_job(lines, cluster):
    assert [(line["host"], [gpu["index"] for gpu in line["gpus"]]) for line in lines] == [
        ("gpu01", [0, 1]),
        ("gpu02", [0, 1]),
    ]
    assert [process["pid"] for process in lines[0]["processes"]] == cluster.pids[:1]


def test_a_job_on_two_nodes(cluster):
    assert_is_the_job(cluster.json("--job", JOB, SLURM_LABELIO="1", SLURM_GPUS="9"), cluster)


def test_ssh_takes_over_where_srun_is_refused(cluster, tmp_path):
    (tmp_path / "srun").write_text("#!/bin/sh\necho 'srun: error: Access/permission denied' >&2; exit 1\n")
    (tmp_path / "srun").chmod(0o755)
    assert_is_the_job(cluster.json("--job", JOB, PATH=f"{tmp_path}:{cluster.env['PATH']}"), cluster)


def test_hosts_over_ssh(cluster):
    assert [(line["host"], len(line["gpus"])) for line in cluster.json("--host", "gpu[01-02]")] == [
        ("gpu01", 4),
        ("gpu02", 4),
    ]


def test_a_gpu_that_was_given_and_is_not_used(cluster):
    done = cluster.run(GPUTUI, "check", "--job", JOB, "--for", "4")
    assert done.returncode == 3 and f"GPU 1 was given to job {JOB}" in done.stdout


@pytest.mark.parametrize("subject", [["--job", JOB], ["--host", "gpu01,gpu02"]])
def test_sigkill_leaves_nothing_behind_and_the_job_alone(cluster, subject):
    with cluster.live(*subject) as terminal:
        expect(terminal, "gpu01", "gpu02", cluster.pids[0])
        assert agents(cluster)
        os.killpg(terminal.process.pid, signal.SIGKILL)
        eventually(lambda: not agents(cluster), 15)
    assert cluster.state(JOB) == "RUNNING"


def test_an_array_element_and_its_end(cluster):
    job = cluster.submit("--array=4", "--gres=gpu:1", "-J", "sweep", suffix="_4")
    with cluster.live("--job", job) as terminal:
        expect(terminal, f"job {job} sweep", "2 H100")
        cluster.cancel(job)
        expect(terminal, "ENDED", "2 H100", timeout=80)


def test_jobs_that_cannot_be_watched_say_why(cluster):
    pending = cluster.submit("--hold", state="PENDING")
    assert "is pending" in cluster.run(GPUTUI, "--job", pending).stderr
    assert "unknown to Slurm" in cluster.run(GPUTUI, "--job", "99").stderr
    cluster.cancel(pending)
    script = f"srun {GPUTUI} run -- sleep 3"
    finished = cluster.submit("-n2", "-N1", "--gres=gpu:1", script=script, state="COMPLETED")
    assert f"gputui report --job {finished}" in cluster.run(GPUTUI, "--job", finished).stderr
    (use,) = json_of("report", "--job", finished)["gpus"]
    assert 1 < use["observed_seconds"] < 4


def test_a_login_node_opens_your_job_or_lets_you_pick(cluster, no_gpu_here):
    command = no_gpu_here(cluster)
    assert f"job {JOB} train" in cluster.run(*command).stdout
    second = cluster.submit("--gpus=1", "-J", "second")
    assert "Choose one with --job" in cluster.run(*command).stderr
    with Terminal([*cluster.enter, *command], cluster.env, 100, 30) as terminal:
        expect(terminal, "Which of your jobs", "second", "train")
        terminal.send("\r")
        expect(terminal, "H100")
    cluster.cancel(second)


def test_an_adopted_login_hears_of_your_other_jobs(cluster):
    done = cluster.run("ssh", "gpu01", f"SLURM_JOB_ID=5 {GPUTUI}")
    assert f"gputui --job {JOB}" in done.stderr
