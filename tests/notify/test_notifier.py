import json
import subprocess

import psutil
import pytest
from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.notify.command import run_command
from gputui.notify.event import Event
from gputui.notify.notifier import Limits, NewWarnings, Notifier
from tests.commands import GPUTUI, eventually, gputui
from tests.run.helpers import running
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100

ENDED = Event.of_ending(Ending(1, None, "gpu_memory"), "gpu01", "7", "python train.py")


def finding(id, severity="warning", message="It stalled."):
    return Finding("stalled", severity, (0,), (100,), Instant(5), message, "Look.", "gpu01", id=id, job="7")


@pytest.fixture
def inbox(tmp_path):
    class Inbox:
        path = tmp_path / "events"
        command = f"cat >> {path}"

        def events(self):
            self.path.touch()
            return list(map(json.loads, self.path.read_text().splitlines()))

    return Inbox()


def test_each_warning_is_news_once_and_again_if_it_turns_critical():
    warnings = NewWarnings()
    rounds = [
        [finding("a", "note")],
        [finding("a")],
        [finding("a"), finding("b")],
        [],
        [finding("a")],
        [finding("b", "critical")],
        [finding("b")],
    ]
    assert [[each.id for each in warnings.among(active)] for active in rounds] == [[], ["a"], ["b"], [], [], ["b"], []]


def test_outside_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    event = Event.of_warning(finding("a", message="$(touch x); `touch y` '\"\n"))
    assert run_command('printf %s "$GPUTUI_MESSAGE" > message', event, 20) is None
    assert [path.name for path in tmp_path.iterdir()] == ["message"]
    assert (tmp_path / "message").read_text() == "Warning on gpu01, job 7: $(touch x); `touch y` '\" "


def test_a_failure_is_told_with_its_last_words():
    assert run_command("echo one >&2; echo no route >&2; exit 7", ENDED, 20) == "failed with status 7: no route"


def test_a_hung_command_is_ended_with_its_children(tmp_path):
    assert run_command(f"sleep 60 & echo $! > {tmp_path}/pid; wait", ENDED, 1) == "was stopped after 1 s"
    pid = int((tmp_path / "pid").read_text())
    eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


def test_over_the_limit_the_gravest_warning_comes_later_with_a_count(inbox):
    notifier = Notifier(inbox.command, pytest.fail, Limits(20, 2, 1))
    notifier.tell([finding("a"), finding("b"), finding("c"), finding("d", "critical"), finding("e")])
    eventually(lambda: len(inbox.events()) == 3)
    notifier.close()
    assert [event["finding"]["id"] for event in inbox.events()] == ["a", "b", "d"]
    assert sum(event["skipped"] for event in inbox.events()) == 2


def test_the_end_is_exempt_from_the_limit(inbox):
    notifier = Notifier(inbox.command, pytest.fail, Limits(60, 1, 600))
    notifier.tell([finding("a"), finding("b")])
    notifier.close(ENDED)
    last = inbox.events()[-1]
    assert (last["event"], last["skipped"]) == ("ended", 1)
    assert last["message"].startswith("On gpu01, python train.py (job 7) ran out of GPU memory (exit 1).")


@pytest.fixture
def idle_gpu(node):
    return {**node(Scenario([working_h100(0, utilization=0)])).env, "CUDA_VISIBLE_DEVICES": "0"}


def test_run_tells_of_a_warning_and_of_its_end(idle_gpu, inbox, tmp_path):
    options = ["--patience", 0.3, "-n", 0.1, "--notify", inbox.command]
    with running(idle_gpu, tmp_path / "log", *options, then="exit 3") as run:
        eventually(inbox.events)
        assert run.end() == 3
    warning, ended = inbox.events()
    assert (warning["event"], warning["finding"]["kind"]) == ("warning", "idle")
    assert (ended["event"], ended["ending"]) == (
        "ended",
        {"exit_status": 3, "signal": None, "cause": None, "error": None, "rank": None, "log": None},
    )


def test_a_command_that_kills_its_process_group_does_not_touch_the_job():
    done = gputui("run", "--notify", "echo noise; kill 0", "--", "echo", "result", start_new_session=True)
    assert (done.returncode, done.stdout) == (0, "result\n")
    assert "the --notify command was ended by SIGTERM" in done.stderr


def test_record_tells_of_a_fault(node, inbox):
    env = node(Scenario([working_h100(0, remap_failed=1)])).env
    with subprocess.Popen([GPUTUI, "record", "-n", "0.1", "--notify", inbox.command], env=env) as child:
        try:
            eventually(inbox.events)
        finally:
            child.terminate()
    assert [event["finding"]["kind"] for event in inbox.events()] == ["hardware"]


def test_a_warning_outside_a_scheduler_names_its_process():
    warning = replace(finding("a", message="Its loss is NaN."), job=None, pids=(41,))
    assert Event.of_warning(warning).message.endswith(", PID 41: Its loss is NaN.")
