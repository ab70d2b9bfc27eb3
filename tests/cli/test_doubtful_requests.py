"""Requests that could be misread, or never be met."""

import pytest

from gputui.base.times import parse_time
from tests.commands import gputui
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100

NOW = 1_800_000_000.25


@pytest.mark.parametrize("text", ["6M", "6 M ago", "now-6M", "3h30", "03h00"])
def test_a_time_with_two_readings_is_refused(text):
    with pytest.raises(ValueError, match="ambiguous"):
        parse_time(text, NOW)


@pytest.mark.parametrize(("text", "ago"), [("6m", 360), ("6Min", 360), ("3h30m", 12600), ("@1799999000", 1000.25)])
def test_a_time_with_one_reading_is_taken(text, ago):
    assert parse_time(text, NOW) == NOW - ago


@pytest.mark.parametrize("wish", [["3"], ["--mem", "900G"], ["2", "-i", "0"]])
def test_free_does_not_wait_for_ever_for_what_the_node_lacks(wish, node):
    env = node(Scenario([working_h100(0), working_h100(1)])).env
    done = gputui("free", *wish, "--wait", env=env)
    assert (done.returncode, done.stdout) == (3, "")
    assert "waiting cannot help" in done.stderr
