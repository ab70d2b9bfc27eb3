"""What the inspector and GPU details are told."""

import os

from gputui.collect.details import DetailsReader
from gputui.collect.proc import holders
from gputui.collect.proc.stat import ancestors
from gputui.model.requests import Inspect, ListHolders
from tests.collect.proc.programs import as_nobody, descendants, details_of, needs_root


def test_a_process_and_its_family(spawn, tmp_path):
    script = "sh -c 'sleep 601; true' & sleep 602 & wait"
    program = spawn("sh", "-c", script, cwd=tmp_path, env={"A": "1\x1b"})
    descendants(program, "sleep", 2)
    details = details_of(program.pid)
    assert (details.command, details.directory, details.threads) == (f"sh -c {script}", str(tmp_path), 1)
    assert details.environment == (("A", "1\ufffd"), ("PATH", os.defpath))
    assert details.parents[-1].pid == os.getpid()
    family = sorted((child.depth, child.command) for child in details.children)
    assert family == [(0, "sh -c sleep 601; true"), (0, "sleep 602"), (1, "sleep 601")]
    assert details.usage.keys() == {child.pid for child in details.children}


def test_another_process_of_the_same_pid_is_not_shown(spawn):
    pid, ticks = spawn().identity
    answer = DetailsReader().answer(Inspect(pid, ticks - 1))
    assert (answer.details, answer.error.split(";")[0]) == (None, f"PID {pid} has ended or is not visible from here")


def test_who_has_a_device_open(spawn, tmp_path, monkeypatch):
    monkeypatch.setattr(holders, "DEVICE", f"{tmp_path}/nvidia")
    pids = {}
    for name in ("1", "12", "ctl"):
        with open(tmp_path / f"nvidia{name}", "w") as device:
            pids[name] = spawn(stdin=device).pid
    inspector = DetailsReader()
    (holder,) = inspector.answer(ListHolders(1)).holders.processes
    assert (holder.pid, holder.command) == (pids["1"], "sleep 600")
    assert {holder.pid for holder in inspector.answer(ListHolders(None)).holders.processes} == {pids["1"], pids["12"]}
    assert str(pids["12"]) in inspector.answer(Inspect(pids["ctl"], 0)).error


@needs_root
def test_an_ordinary_user_is_told_that_there_may_be_more(spawn, tmp_path, monkeypatch):
    monkeypatch.setattr(holders, "DEVICE", f"{tmp_path}/nvidia")
    with open(tmp_path / "nvidia0", "w") as device:
        spawn(stdin=device)
    found = as_nobody(lambda: holders.find_holders(0))
    assert found.processes == ()
    assert found.hidden_count >= 2


def test_secrets_are_masked_in_the_whole_family(spawn):
    parent = spawn("sh", "-c", 'sh -c "$0" --token hunter2; true', "sh -c 'sleep 600; true' KEY=hunter2; true")
    (sleeper,) = descendants(parent, "sleep")
    middle = ancestors(sleeper)[1]
    details = details_of(middle)
    commands = [details.parents[-1].command, details.command, details.children[0].command]
    assert all("***" in command and "hunter2" not in command for command in commands)
    assert details.unmasked_command.endswith("--token hunter2")


@needs_root
def test_another_users_secret_cannot_be_revealed(spawn):
    program = spawn("sh", "-c", "sleep 600; true", "--token", "hunter2")
    descendants(program, "sleep")
    details = as_nobody(lambda: details_of(program.pid))
    assert (details.command, details.unmasked_command) == ("sh -c sleep 600; true --token ***", None)
