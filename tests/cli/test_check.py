import json

import pytest

from tests.commands import gputui, json_of
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100


@pytest.mark.parametrize(
    ("scenario", "status", "words"),
    [("busy", 0, "No findings"), ("oversized", 0, "underused"), ("narrow", 3, "4 lanes")],
)
def test_check(node, scenario, status, words):
    done = gputui("check", "--for", 2, env=node(scenario).env)
    assert done.returncode == status and words in done.stdout and "MEAN" in done.stdout


def test_check_says_what_it_could_not_judge(node):
    printed = gputui("check", "--for", 2, env=node("mig").env).stdout
    assert "Not judged: GPU 0: MIG gives no utilization" in printed
    assert "No findings" not in printed


def test_check_takes_the_stacks_of_a_hung_job(node):
    spinning = {"utilization": 100, "power": 148_000, "memory_utilization": 0, "gpm_2": 9}
    gpus = [working_h100(index, **spinning) for index in range(2)]
    running = node(Scenario(gpus, [trainer(0), trainer(1)]))
    found = json.loads(gputui("check", "--for", 4, "--patience", 0.5, "--json", env=running.env).stdout)
    assert [finding["kind"] for finding in found["findings"]] == ["stalled"]
    assert {each["pid"] for group in found["stacks"] for each in group["processes"]} == set(running.pids)


def test_check_forgives_a_pause_that_ended(node):
    scenario = Scenario([working_h100(0, utilization=lambda t: 0 if 4.5 < t < 8 else 90)], [trainer(0)])
    found = json_of("check", "--for", 10, "--patience", 1, "-n", 0.2, env=node(scenario).env)
    assert {f["severity"] for f in found["findings"] if f["kind"] in ("stalled", "idle")} == {"note"}
