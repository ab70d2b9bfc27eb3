"""What `run` prints, and what --notify is given."""

from pathlib import Path

from gputui.model import codec
from gputui.model.ending import Ending
from gputui.notify.event import Event
from gputui.recording.format import Header
from gputui.render.line import TerminalStyle
from gputui.report.builder import ReportBuilder
from gputui.run.messages import Messages
from gputui.run.plan import Plan
from tests.timelines import START, gpu, snapshot, watched

ENDING = Ending(1, None, "gpu_memory")


def test_a_run_that_stalls_and_fails(golden, capfd, monkeypatch):
    monkeypatch.setattr("time.time", lambda: START + 600)
    monkeypatch.setattr("gputui.run.messages.host_name", lambda: "gpu01")
    builder = ReportBuilder(watched([]))
    for seconds in range(0, 600, 5):
        reading = gpu(util=83) if seconds < 400 else gpu(util=0, power_watts=110.0)
        builder.pipeline.add(snapshot(seconds, [reading], interval=5))
    (finding,) = builder.pipeline.log.active()
    plan = Plan(["python", "train.py"], Path("my runs"), "my runs", False, 0, 5, 120, None, TerminalStyle())
    messages = Messages(plan, Header.new("run", "7"), START)
    messages.announce(finding)
    messages.summarize(builder, ENDING, saved=True)
    golden("run", capfd.readouterr().err)
    events = [Event.of_warning(finding), Event.of_ending(ENDING, "gpu01", "7", "python train.py")]
    golden("notify-events", b"".join(map(codec.encode, events)).decode())


def test_a_summary_says_which_part_of_the_run_it_lacks(capfd, monkeypatch):
    monkeypatch.setattr("time.time", lambda: START + 600)
    builder = ReportBuilder(watched([]))
    for seconds in range(40, 305, 5):
        builder.pipeline.add(snapshot(seconds, [gpu(util=83)], interval=5))
    plan = Plan(["python", "train.py"], Path("runs"), None, False, 0, 5, 120, None, TerminalStyle())
    Messages(plan, Header.new("run", "7"), START).summarize(builder, ENDING, saved=False)
    assert "This summary leaves out the first 40s and the last 5m of the run." in capfd.readouterr().err
