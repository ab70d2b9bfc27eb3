"""The bell, the title and --notify."""

import json
import re

import pytest

from gputui.model.query import Query
from gputui.tui.alerts import Alerts
from tests.commands import eventually, expect, gputui, live
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.timelines import ME, gpu, process, snapshot
from tests.tui.screens import state_of


def heard(samples):
    """When the bell rang, how many warnings there were, and each title in turn."""
    feed = state_of([]).feed
    alerts, rings, warnings, titles = Alerts(feed, Query()), [], 0, []
    for second, sample in enumerate(samples):
        feed.add(sample)
        news = alerts.news()
        rings += [second] * news.rings
        warnings += len(news.warnings)
        titles += [news.title] * (titles[-1:] != [news.title])
    return rings, warnings, titles


def stalling(uid, seconds=600):
    return [snapshot(t, [gpu(util=90 if t < 200 else 0)], [process(uid=uid)]) for t in range(seconds)]


def test_my_jobs_warning_rings_once():
    rings, warnings, titles = heard(stalling(ME))
    assert (len(rings), warnings) == (1, 1) and 315 <= rings[0] < 335
    assert titles == ["gputui: 7 running", "gputui: ! stalled since 00:03"]


def test_someone_elses_warning_is_news_but_does_not_ring():
    assert heard(stalling(5)) == ([], 1, ["gputui: no job of yours"])


@pytest.mark.parametrize(
    ("absence", "known", "rings"), [(range(20, 60), True, [30]), (range(20, 26), True, []), (range(20, 60), False, [])]
)
def test_my_job_ends_only_when_it_is_seen_to_stay_away(absence, known, rings):
    def sample(t):
        if t in absence:
            return snapshot(t, [gpu(process_count=0 if known else None)], [])
        return snapshot(t, [gpu(process_count=1)], [process(uid=ME)])

    assert heard(map(sample, range(60)))[::2] == (rings, ["gputui: 7 running", "gputui: 7 ended"][: len(rings) + 1])


def failing_node(node):
    return node(Scenario([working_h100(0, remap_failed=1)], [trainer(0, uid=0)])).env


def bells(terminal):
    return re.sub(rb"\x1b\][^\x07]*\x07", b"", terminal.output).count(b"\x07")


def test_the_bell_and_title_in_a_terminal(node, tmp_path):
    with live("--notify", f"cat >> {tmp_path}/events", env=failing_node(node)) as terminal:
        expect(terminal, "X hardware", "quit")
        assert terminal.wait_for(lambda _: b"\x1b]2;gputui: ! hardware" in terminal.output)
        terminal.drain(1.5)
        terminal.send("q")
        terminal.wait_for(lambda _: terminal.process.poll() is not None)
        terminal.drain(0.1)
        assert bells(terminal) == 1
        assert (
            terminal.output.index(b"\x1b[22;2t")
            < terminal.output.index(b"\x1b]2;")
            < terminal.output.index(b"\x1b[23;2t")
        )
    assert json.loads((tmp_path / "events").read_text())["finding"]["kind"] == "hardware"


def test_no_bell(node, tmp_path):
    with live("--no-bell", "--notify", f"touch {tmp_path}/told; exit 7", env=failing_node(node)) as terminal:
        expect(terminal, "failed with status 7")
        eventually((tmp_path / "told").exists)
        assert bells(terminal) == 0 and b"\x1b]2;" not in terminal.output


def test_follow_notifies_once(node, tmp_path):
    command = f'echo "$GPUTUI_MESSAGE" >> {tmp_path}/told'
    assert gputui("--json", "--count", 4, "-n", 0.1, "--notify", command, env=failing_node(node)).returncode == 0
    (message,) = (tmp_path / "told").read_text().splitlines()
    assert message.startswith("Critical on") and "GPU 0" in message
