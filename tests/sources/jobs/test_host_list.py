"""`gputui jobs` where there is no Slurm to ask."""

import csv
import json
import sys

from tests.commands import expect, gputui, json_of, live
from tests.standin.node import Process, Scenario
from tests.standin.scenarios import trainer, working_h100


def two_jobs():
    gpus = [working_h100(index, utilization=load) for index, load in enumerate([80, 60, 30])]
    sweep = Process([2], ["python", "sweep.py", "--lr", "0.1"], 8155)
    return Scenario(gpus, [trainer(0), trainer(1), sweep])


def test_the_jobs_of_this_node(node):
    running = node(two_jobs())
    done = gputui("jobs", "--json", "--sort", "util", env=running.env)
    found = [
        (job["job"], job["name"], job["state"], job["gpu_count"], job["utilization_percent"], job["pids"])
        for job in json.loads(done.stdout)["jobs"]
    ]
    assert found == [
        ("8054170", "train.py", "running", 2, 70, running.pids[:2]),
        (None, "sweep.py", "running", 1, 30, running.pids[2:]),
    ]
    (row,) = csv.DictReader(gputui("jobs", "--csv", "--job", "8054170", env=running.env).stdout.splitlines())
    assert (row["name"], row["gpu_memory_percent"], row["progress_step"]) == ("train.py", "74.8", "")


def test_a_run_that_was_recorded_says_how_it_ended(node):
    running = node(Scenario([working_h100(0)]))
    claim = (
        "import os, time; open(os.environ['TESTNODE_CLAIMS'] + f'/{os.getpid()}', 'w').write('0 100'); time.sleep(3)"
    )
    gputui("run", "--", sys.executable, "-c", f"{claim}; exit(3)", env=running.env)
    (job,) = json_of("jobs", env=running.env)["jobs"]
    assert (job["state"], job["reason"], job["gpu_count"]) == ("failed", "failed with exit status 3", 1)


def test_a_job_opens_and_escape_comes_back(node):
    running = node(two_jobs())
    with live("jobs", "--sort", "name", env=running.env) as terminal:
        expect(terminal, "Jobs on", "sweep.py", "train.py", "quit")
        terminal.send("\r")
        expect(terminal, "H100", f"filter: pid:{running.pids[2]}", "esc jobs")
        terminal.send("\x1b")
        expect(terminal, "Jobs on", "train.py")
        terminal.send("q")
        assert terminal.wait_for(lambda _: terminal.process.poll() == 0)


def test_with_neither_slurm_nor_a_gpu_it_says_why():
    done = gputui("jobs")
    assert (done.returncode, done.stdout) == (1, "")
    assert "Slurm cannot be reached" in done.stderr or "NVIDIA" in done.stderr


def test_a_single_print_cannot_notify():
    done = gputui("jobs", "--demo", "--json", "--notify", "true")
    assert (done.returncode, "Add --follow" in done.stderr) == (2, True)
