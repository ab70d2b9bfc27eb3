"""What `run` prints, and what --notify is given."""

from pathlib import Path

from gputui.model import codec
from gputui.model.ending import Ending
from gputui.notify.event import Event
from gputui.recording.format import Header
from gputui.render.line import Look
from gputui.report.reporter import Reporter
from gputui.run.messages import Messages
from gputui.run.plan import Plan
from tests.timelines import START, gpu, snapshot

ENDING = Ending(1, None, "gpu_memory")


def test_a_run_that_stalls_and_fails(golden, capfd, monkeypatch):
    monkeypatch.setattr("time.time", lambda: START + 600)
    monkeypatch.setattr("gputui.run.messages.host_name", lambda: "gpu01")
    reporter = Reporter(120)
    for seconds in range(0, 600, 5):
        reading = gpu(util=83) if seconds < 400 else gpu(util=0, power_watts=110.0)
        reporter.add(snapshot(seconds, [reading], interval=5))
    (finding,) = reporter.analysis.ledger.active()
    plan = Plan(["python", "train.py"], Path("my runs"), "my runs", False, 0, 5, 120, None, Look())
    messages = Messages(plan, Header.new("run", "7"), START)
    messages.announce(finding)
    messages.summarize(reporter, ENDING, saved=True)
    golden("run", capfd.readouterr().err)
    events = [Event.of_warning(finding), Event.of_ending(ENDING, "gpu01", "7", "python train.py")]
    golden("notify-events", b"".join(map(codec.encode, events)).decode())


def test_a_summary_says_which_part_of_the_run_it_lacks(capfd, monkeypatch):
    monkeypatch.setattr("time.time", lambda: START + 600)
    reporter = Reporter(120)
    for seconds in range(40, 305, 5):
        reporter.add(snapshot(seconds, [gpu(util=83)], interval=5))
    plan = Plan(["python", "train.py"], Path("runs"), None, False, 0, 5, 120, None, Look())
    Messages(plan, Header.new("run", "7"), START).summarize(reporter, ENDING, saved=False)
    assert "This summary leaves out the first 40s and the last 5m of the run." in capfd.readouterr().err
