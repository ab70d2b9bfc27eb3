import json

import pytest

from gputui.cli.main import run
from gputui.sources.source import Source
from tests.commands import gputui
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.timelines import gpu, snapshot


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


@pytest.mark.parametrize(("resumes_at", "status", "severity"), [(500, 0, "note"), (900, 3, "warning")])
def test_check_forgives_a_pause_only_if_it_ended(monkeypatch, capfd, resumes_at, status, severity):
    class Pausing(Source):
        def produce(self, emit):
            for t in range(0, 600, 5):
                emit(snapshot(t, [gpu(util=0 if 300 < t < resumes_at else 90)], interval=5))

    monkeypatch.setattr("gputui.sources.demo.source.Demo", lambda interval: Pausing())
    assert run(["check", "--demo", "--patience", "1m", "--json"]) == status
    findings = json.loads(capfd.readouterr().out)["findings"]
    assert [found["severity"] for found in findings if found["kind"] == "stalled"] == [severity]


@pytest.mark.parametrize(
    ("second_host", "util", "status", "reason"),
    [
        ("answers", 90, 0, None),
        ("never answers", 90, 1, "no answer"),
        ("fails at the end", 90, 1, "connection lost"),
        ("never answers", 0, 3, "no answer"),  # a warning says more than a silence
    ],
)
def test_check_does_not_pass_while_a_host_is_silent(monkeypatch, capfd, second_host, util, status, reason):
    class TwoHosts(Source):
        def __init__(self):
            super().__init__()
            self.hosts = ("gpu01", "gpu02")

        def produce(self, emit):
            for t in range(0, 600, 5):
                emit(snapshot(t, [gpu(util=util if t > 300 else 90)], interval=5))
                if second_host != "never answers":
                    emit(snapshot(t, host="gpu02", interval=5))
            if second_host == "fails at the end":
                emit(snapshot(600, [], host="gpu02", error="connection lost"))

    monkeypatch.setattr("gputui.sources.demo.source.Demo", lambda interval: TwoHosts())
    assert run(["check", "--demo", "--patience", "1m", "--json"]) == status
    printed = capfd.readouterr()
    silences = [line for line in json.loads(printed.out)["not_judged"] if line.startswith("gpu02")]
    assert silences == ([f"gpu02: {reason}."] if reason else [])
    assert (f"gpu02: {reason}" in printed.err) == bool(reason)
