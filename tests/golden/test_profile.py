"""What `gputui stacks --for` prints, and `w` shows, whole."""

import json
from types import SimpleNamespace

import pytest

from gputui.cli.main import run
from gputui.model.profile import Profile, Share
from gputui.model.requests import Answer, CodeLine
from gputui.sources.source import Source
from tests.golden import timeline
from tests.golden.test_screens import picture
from tests.timelines import gpu, process, snapshot
from tests.tui.screens import Scripted, piloted, screen_of

TRAIN, DATA = "/home/u/train.py", "/home/u/data.py"
CODE = (
    CodeLine(TRAIN, 61, "for batch in loader:"),
    CodeLine(TRAIN, 64, "loss.backward()"),
    CodeLine(TRAIN, 70, "losses.append(loss.item())"),
    CodeLine(DATA, 19, "blob = bucket.get(key)"),
)
STARVED = (
    Share("input", 272, "main", TRAIN, 61, "workers"),
    Share("launching", 88, "main", TRAIN, 64),
    Share("saving", 28, "save_checkpoint", TRAIN, 88, "disk"),
    *(Share("launching", 4, "Block.forward", TRAIN, line) for line in (20, 21, 22)),
)
ITS_WORKERS = (Share("input", 340, "Scans.__getitem__", DATA, 19, "network"), Share("idle", 60))
WAITING = (Share("gpu", 300, "main", TRAIN, 70), Share("launching", 100, "main", TRAIN, 64))
IN_THE_KERNEL = (Share("unknown", 150, "futex_wait", waits_on="sleep"), Share("unknown", 50))
PROFILES = {
    **{7716 + rank: Profile(7716 + rank, 10, WAITING) for rank in range(4)},
    7718: Profile(7718, 10, STARVED, 4, ITS_WORKERS),
    600: Profile(600, 10, IN_THE_KERNEL, hint="PID 600 is not a Python program."),
    601: Profile(601, error="it has ended"),
}


class Fixed(Source):
    def __init__(self, interval):
        super().__init__()

    def produce(self, emit):
        rows = [process(7716 + rank, rank, job="8101", rank=rank) for rank in range(4)]
        rows += [process(pid, 4, job=None) for pid in (600, 601)]
        for seconds, low in enumerate((90, 20, 30)):
            emit(snapshot(seconds, [gpu(index, low + 4 * index) for index in range(5)], rows))

    def ask(self, host, request, reply):
        profiles = tuple(PROFILES[pid] for pid, _ in request.processes)
        folded = {pid: {"main (t.py:1);step (t.py:2)": 9, "workers;get (d.py:3)": 4} for pid, _ in request.processes}
        reply(Answer(profiles=profiles, code=CODE, folded=folded))


CASES = {
    "profile": ("--for 10s", 110),
    "profile-narrow-ascii": ("--for 10s --job 8101 --ascii", 60),
    "profile-json": ("--for 10s --pid 7718 --json", 80),
    "profile-folded": ("--folded --pid 7718,600", 80),
    "profile-none-read": ("--for 10s --pid 601", 80),
}


@pytest.mark.parametrize("name", CASES)
def test_profile(golden, capfd, monkeypatch, name):
    arguments, width = CASES[name]
    monkeypatch.setattr("gputui.sources.demo.source.Demo", Fixed)
    monkeypatch.setattr("gputui.sources.stream.Stream.interrupt", ends_after_the_source())
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("COLUMNS", str(width))
    status = run(["stacks", "--demo", *arguments.split()])
    out, err = capfd.readouterr()
    if "--json" in arguments:
        out = json.dumps(json.loads(out), indent=1) + "\n"
    golden(name, f"{out}{err}[exit status {status}]")


def ends_after_the_source():
    """Both the profile and the source end the stream. Only the later one does here, so that no snapshot is missed."""
    calls = iter([False, True])
    return lambda stream: next(calls) and stream._queue.put(None)


@pytest.mark.parametrize("arguments", ["--folded --json", "--for 5s --native", "--folded --full", "--for 2h"])
def test_what_cannot_be_had_is_refused(arguments, capfd):
    assert run(["stacks", "--demo", *arguments.split()]) == 2
    assert "--fo" in capfd.readouterr().err


@piloted
async def test_the_live_view(golden, monkeypatch):
    monkeypatch.setattr("gputui.tui.screens.stacks.time", SimpleNamespace(time=lambda: timeline.BEGINS + 601))
    source = Scripted()
    odd, *others = (stack.pid for stack in timeline.STACKS)
    profiles = (Profile(odd, 3, STARVED, 4, ITS_WORKERS), *(Profile(pid, 3, WAITING) for pid in others))
    source.answer = Answer(stacks=timeline.STACKS, profiles=profiles, code=CODE)
    async with screen_of(timeline.waiting_job(), source=source) as screen:
        await screen.press("d", "w")
        await screen.wait_for("taken at")
        golden("screen-profile", picture(screen))
