"""What `run` prints, and what --notify is given."""

from pathlib import Path

from gputui.model import codec
from gputui.model.ending import Ending
from gputui.notify.event import Event
from gputui.recording.format import Header
from gputui.render.line import Look
from gputui.report.reporter import Reporter
from gputui.supervise.plan import Plan
from gputui.supervise.voice import Voice
from tests.timelines import START, gpu, snapshot

ENDING = Ending(1, None, "gpu_memory")


def test_a_run_that_stalls_and_fails(golden, capfd, monkeypatch):
    monkeypatch.setattr("time.time", lambda: START + 600)
    monkeypatch.setattr("gputui.supervise.voice.host_name", lambda: "gpu01")
    reporter = Reporter(120)
    for seconds in range(0, 600, 5):
        reading = gpu(util=83) if seconds < 400 else gpu(util=0, power_watts=110.0)
        reporter.add(snapshot(seconds, [reading], interval=5))
    (finding,) = reporter.analysis.ledger.active()
    plan = Plan(["python", "train.py"], Path("my runs"), "my runs", False, 0, 5, 120, None, Look())
    voice = Voice(plan, Header.new("run", "7"))
    voice.announce(finding)
    voice.summarize(reporter, ENDING, saved=True)
    golden("run", capfd.readouterr().err)
    events = [Event.of_warning(finding), Event.of_ending(ENDING, "gpu01", "7", "python train.py")]
    golden("notify-events", b"".join(map(codec.encode, events)).decode())
