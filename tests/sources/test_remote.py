"""Other hosts, through a mock ssh that runs a shell script in place of each."""

import os
import subprocess

import pytest

from gputui.base.hostlist import expand
from gputui.model import codec
from gputui.sources.remote.agent import job_view
from gputui.sources.slurm import scheduler
from tests.collect.following import following
from tests.commands import GPUTUI, expect, gputui, json_lines, json_of, live
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.timelines import gpu, process, snapshot

SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
case $2 in
  dead) echo "ssh: connect to host dead port 22: No route to host" >&2; exit 255;;
  bare) echo "sh: gputui: not found" >&2; exit 127;;
  flood) exec yes '{"version":1';;
  endless) exec cat /dev/zero;;
  newer) echo '{"version":2}'; exec cat >/dev/null;;
  silent) cat >/dev/null; exit;;
  evil) cat "$(dirname "$0")/evil"; cat >/dev/null; exit;;
  flaky) [ -e "$0.tried" ] || { touch "$0.tried"; exit 255; };;
esac
printf 'Welcome!\\nno newline'
exec sh -c "$3"
"""


@pytest.fixture
def env(node, tmp_path):
    (tmp_path / "ssh").write_text(SSH)
    (tmp_path / "ssh").chmod(0o755)
    (tmp_path / "evil").write_bytes(codec.encode(snapshot(-(10**9), [gpu(name="\x1b]52;c;x\x07")], host="good")))
    running = node(Scenario([working_h100(0)], [trainer(0)]))
    return {**running.env, "PATH": f"{tmp_path}:{os.environ['PATH']}", "PID": str(running.pids[0])}


def test_hostlists():
    assert expand("a, gpu[08-10,12] r[1-2]n[1-2],a") == (
        "a",
        "gpu08",
        "gpu09",
        "gpu10",
        "gpu12",
        "r1n1",
        "r1n2",
        "r2n1",
        "r2n2",
    )


def test_what_scontrol_says_of_a_jobs_gpus():
    text = """JobId=4 ArrayJobId=3
     Nodes=other CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:7)

JobId=3 JobName=x
   JOB_GRES=gpu:h100:4
     Nodes=gpu[01-02] CPU_IDs=0-7 Mem=64000 GRES=nic(CNT:2),gpu:a100:3(IDX:0-1,3),gpu:t4:1(IDX:5)
     Nodes=gpu03 CPU_IDs=0 Mem=1 GRES_IDX=gpu(IDX:2)
     Nodes=gpu04 CPU_IDs=0 Mem=1 GRES=shard:2(2/8,0/8)
     Nodes=cpu01 CPU_IDs=0 Mem=1 GRES=
"""
    both = (4, (0, 1, 3, 5))
    assert scheduler.parse_shares(text, "3") == {"gpu01": both, "gpu02": both, "gpu03": (1, (2,)), "gpu04": (0, ())}


def test_a_login_that_was_adopted_into_another_job_claims_no_gpu(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "8")
    assert job_view(snapshot(0, processes=[process(job="8")]), "7", [3]).gpus == ()


def test_confined_gpus_are_renumbered_and_still_the_jobs(node):
    confined = node(Scenario([working_h100(0, minor=6), working_h100(1, minor=7)], [trainer(0, job=7)]))
    command = [GPUTUI, "--json", "--follow", "--attached", "--job=7", "--given=6,7"]
    with subprocess.Popen(command, env=confined.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        assert [gpu.allocated_to for gpu in codec.decode_snapshot(agent.stdout.readline()).gpus] == ["7", "7"]
        # Its input stays open, as under an srun that was killed: only the missing heartbeats can end it.
        assert agent.wait(30) == 0


def test_each_bad_host_shows_its_error_and_holds_up_no_other(env):
    lines = json_lines("--host", "silent,dead,bare,flood,endless,newer,evil,good", env=env)
    hosts = {line["host"]: line for line in lines}
    reasons = {
        "dead": "No route",
        "bare": "Install it",
        "flood": "not gputui's",
        "endless": "16 MiB",
        "newer": "upgrade",
        "silent": "not responding",
    }
    assert {host: reason for host, reason in reasons.items() if reason not in hosts[host]["error"]} == {}
    assert hosts["good"]["processes"][0]["pid"] == int(env["PID"]) and lines[-1]["host"] == "silent"
    assert hosts["evil"]["gpus"][0]["name"].isprintable() and hosts["evil"]["time"][:4] == hosts["good"]["time"][:4]


def test_a_host_is_retried_and_one_that_goes_quiet_shows_its_age(env):
    with following(env, "--host", "flaky,evil") as until:
        until(lambda s: s["host"] == "flaky" and s["gpus"])
        quiet = until(lambda s: s["host"] == "evil" and s["error"])
    assert quiet["stale_seconds"] > 3 and quiet["gpus"][0]["utilization_percent"] is None


def test_record_check_and_a_remote_command(env):
    assert gputui("record", "--host", "a,b", "--for", 2, "-n", 0.5, env=env).returncode == 0
    assert [gpu["host"] for gpu in json_of("report")["gpus"]] == ["a", "b"]
    assert len(json_of("--host", "a", "--remote-command", f"{GPUTUI} --demo", env=env)["gpus"]) == 8
    assert json_of("check", "--for", 1, "--host", "a", env=env)["gpus"][0]["host"] == "a"
    assert gputui("--host", "dead", env=env).returncode == 1


def test_inspecting_and_signalling_a_remote_process(env):
    with live("--host", "a,dead", env=env) as terminal:
        expect(terminal, env["PID"], "No route")
        terminal.send("e")
        expect(terminal, "SLURM_JOB_ID=8054170", "HF_TOKEN=•")
        terminal.send("x")
        expect(terminal, "Send TERM")
        terminal.send("y")
        expect(terminal, "Sent TERM", "ended")
