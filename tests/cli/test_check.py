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


def test_check_forgives_a_pause_that_ended(node):
    scenario = Scenario([working_h100(0, utilization=lambda t: 0 if 4.5 < t < 8 else 90)], [trainer(0)])
    found = json_of("check", "--for", 10, "--patience", 1, "-n", 0.2, env=node(scenario).env)
    assert {f["severity"] for f in found["findings"] if f["kind"] in ("stalled", "idle")} == {"note"}
