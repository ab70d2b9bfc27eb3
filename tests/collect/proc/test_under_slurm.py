"""Ranks under a real srun, seen from the login node."""

import json
import sys

import pytest

from gputui.collect.proc import ptrace
from tests.commands import GPUTUI, eventually
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100
from tests.standin.slurm import FIRST_JOB, running_cluster
from tests.standin.terminal import Terminal

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("cluster")]

TRAIN = """\
import os, subprocess, sys, time
def save_checkpoint(): time.sleep(900)
def all_reduce(): time.sleep(900)
rank = int(os.environ["SLURM_PROCID"])
worker = subprocess.Popen(["sleep", "900"])
print("rank", rank, flush=True); print("warning", file=sys.stderr, flush=True)
with open(f"{os.environ['TESTNODE_CLAIMS']}/{os.getpid()}", "w") as claim: claim.write(f"{rank} 1000")
save_checkpoint() if rank == 1 else all_reduce()
"""
# With no srun in sight, as on a job's later nodes, only the controller knows the files.
READ_LOGS = """\
import json, sys
from gputui.collect.logs.finder import LogFinder, find_logs
for sruns in (LogFinder()._sruns, []):
    LogFinder._sruns = sruns
    print(json.dumps([[file.path, sorted(file.tail())] for file in find_logs(int(sys.argv[1]), sys.argv[2]).files]))
"""


def test_the_ranks_of_a_step(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    with running_cluster(Scenario([working_h100(index) for index in range(3)])) as cluster:
        files = ["-o", f"{tmp_path}/%j.out", "-e", f"{tmp_path}/%j.err"]
        script = f"srun {sys.executable} -S {tmp_path}/train.py"
        job = cluster.submit("-N1", "-n3", "--gres=gpu:3", "-t", "60", *files, script=script)

        def rows():
            processes = cluster.json("--job", job, "-n", "0.3", "--count", "6")[-1]["processes"]
            known = [row for row in processes if row["time_left_seconds"] and row["log_age_seconds"] is not None]
            return len(known) == 3 and known

        ranks = eventually(rows, 90)
        logs = cluster.run(sys.executable, "-c", READ_LOGS, str(ranks[0]["pid"]), job).stdout.splitlines()
        stacks = cluster.run(GPUTUI, "stacks", "--job", job, "--json")

    figures = [(row["rank"], row["rank_count"], row["rank_group"], row["worker_count"], row["orphan"]) for row in ranks]
    assert figures == [(rank, 3, f"step {job}.0", 1, False) for rank in range(3)]
    assert ranks[0]["time_limit_seconds"] == 3600
    assert ranks[0]["time_left_seconds"] == pytest.approx(3600 - ranks[0]["running_seconds"], abs=30)
    expected = [[f"{tmp_path}/{job}.out", ["rank 0", "rank 1", "rank 2"]], [f"{tmp_path}/{job}.err", ["warning"] * 3]]
    assert list(map(json.loads, logs)) == [expected, expected]
    if ptrace.py_spy():
        groups = json.loads(stacks.stdout)["groups"]
        places = [(group["ranks"], group["frames"][0]["function"], group["moved"]) for group in groups]
        assert places == [([1], "save_checkpoint", None), ([0, 2], "all_reduce", None)]  # their GPU works


@pytest.mark.parametrize("redirection", ["train.py > my.log", "-o my.log train.py"])
def test_the_log_of_an_srun_on_the_login_node(tmp_path, redirection):
    program = tmp_path / "train.py"
    program.write_text(f"#!{sys.executable} -S\n{TRAIN}")
    program.chmod(0o755)
    with running_cluster(Scenario([working_h100(0)])) as cluster:
        command = [*cluster.enter, "sh", "-c", f"cd {tmp_path}; PATH=.:$PATH srun --gres=gpu:1 {redirection}"]
        with Terminal(command, cluster.environment()):
            cluster.await_state(FIRST_JOB, "RUNNING")
            with cluster.live("--job", FIRST_JOB) as view:
                assert view.wait_for(lambda screen: "./train.py" in screen and "quit" in screen, 60)
                view.send("l")
                assert view.wait_for(lambda screen: "my.log" in screen and "rank 0" in screen, 30), view.text()
