"""Whole journeys in a real pseudo-terminal."""

import os
import re
import signal
import sys
import termios

import psutil
import pytest

from tests.commands import GPUTUI, eventually, expect, gputui, live
from tests.standin.node import Scenario
from tests.standin.scenarios import SCENARIOS, trainer, working_h100
from tests.standin.terminal import Terminal
from tests.timelines import gpu, save, snapshot


def status_of(terminal):
    assert terminal.wait_for(lambda _: terminal.process.poll() is not None, 20), terminal.text()
    terminal.drain(0.1)
    return terminal.process.returncode


def assert_restored(terminal):
    assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO
    assert terminal.output.rfind(b"\x1b[?1049l") > terminal.output.rfind(b"\x1b[?1049h") > -1


def test_find_a_process_among_320_read_its_log_and_stop_it(node, tmp_path):
    scenario = SCENARIOS["crowded"]()
    with (tmp_path / "job.out").open("w", buffering=1) as log:
        scenario.processes[200].stdout = log
        crowded = node(scenario)
        with live(env=crowded.env) as terminal:
            expect(terminal, "COMMAND")
            terminal.send(f"/{crowded.pids[200]}\r\r")
            expect(terminal, f"PID {crowded.pids[200]}", "job.out")
            log.write("epoch 3 loss 0.25\n")
            expect(terminal, "epoch 3 loss 0.25")
            terminal.send("xy")
            expect(terminal, "Send TERM")
            assert psutil.pid_exists(crowded.pids[200])
            while not terminal.wait_for(lambda screen: "Send TERM" not in screen, 0.5):
                terminal.send("y")  # one that comes in the very moment that the dialog appears is ignored too
            expect(terminal, "ended")
            terminal.send("q")
            assert status_of(terminal) == 0
            assert_restored(terminal)


def test_other_peoples_text_and_stray_bytes_do_no_harm(node):
    with live(env=node("odd").env, size=(160, 40)) as terminal:
        expect(terminal, "[bold red]markup[/]", "训练模型.py")
        terminal.send("\udcff\udc82\x1b[MCq0\x1b[200~xyq\x1b[201~/markup\r\r")
        expect(terminal, "directory")
        assert b"\x1b]0;title" not in terminal.output and b"\x1b[?1000h" not in terminal.output


@pytest.mark.parametrize("ignoring_sighup", [False, True])
def test_a_dropped_link_ends_it(ignoring_sighup):
    trap = "trap '' HUP; " * ignoring_sighup
    with Terminal(["sh", "-c", f"{trap}exec {GPUTUI} --demo"], dict(os.environ)) as terminal:
        expect(terminal, "quit")
        terminal.hang_up()
        assert terminal.process.wait(20) != 0


@pytest.mark.parametrize("shown", ["COMMAND", "quit"], ids=["before Textual", "under Textual"])
def test_sigterm_restores_the_terminal(shown):
    with live("--demo") as terminal:
        expect(terminal, shown)
        terminal.process.terminate()
        assert status_of(terminal) == 128 + signal.SIGTERM
        assert_restored(terminal)


@pytest.mark.parametrize("victim", ["tui.screens.findings.Findings.draw_body", "sources.demo.source.Demo.produce"])
def test_a_crash_restores_the_terminal_and_is_not_a_success(victim, tmp_path):
    module = victim.rsplit(".", 2)[0]
    cue = tmp_path / "cue"
    os.mkfifo(cue)
    crash = f"lambda *_: (open('{cue}').close(), 1 / 0)"  # opening waits for the other end
    script = f"import gputui.{module}, gputui.cli.main; gputui.{victim} = {crash}; gputui.cli.main.main()"
    with Terminal([sys.executable, "-c", script, "--demo"], dict(os.environ)) as terminal:
        expect(terminal, "quit")
        terminal.send("d")
        with cue.open("r+b", buffering=0):
            assert status_of(terminal) == 1 and b"ZeroDivisionError" in terminal.output
        assert_restored(terminal)


@pytest.mark.parametrize("stop", ["ctrl-z", "sigstop"])
def test_it_repaints_after_being_stopped(stop):
    with live("--demo") as terminal:
        expect(terminal, "quit")
        terminal.send("\x1a") if stop == "ctrl-z" else terminal.process.send_signal(signal.SIGSTOP)
        assert terminal.wait_for(lambda _: psutil.Process(terminal.process.pid).status() == "stopped")
        terminal.drain(0.1)
        terminal.text()
        terminal.screen.reset()
        terminal.process.send_signal(signal.SIGCONT)
        expect(terminal, "COMMAND", "quit")
        terminal.send("\x03")
        assert status_of(terminal) == 0
        assert_restored(terminal)


def test_keys_that_are_typed_before_the_first_frame_count():
    with live("--demo") as terminal:
        terminal.send("\t\r")
        expect(terminal, "GPU 0  NVIDIA H100", "temperature")


def test_resizing():
    with live("--demo", size=(10, 3)) as terminal:
        expect(terminal, "DEMO")
        terminal.resize(200, 55)
        expect(terminal, "╭ 7 H100", "COMMAND")
        terminal.resize(80, 24)
        expect(terminal, " 7 ▁▁▁", "quit")


@pytest.mark.parametrize("settings", [{"LC_ALL": "C"}, {"LANG": "C"}, {"LANG": "en_US.ISO-8859-1"}])
def test_ascii_is_chosen_automatically(node, settings):
    with live(env=node("odd").env, **settings) as terminal:
        expect(terminal, "COMMAND", "caf?.py")
        assert terminal.output.isascii()


@pytest.mark.parametrize(
    ("settings", "colours"), [({"TERM": "screen"}, True), ({"NO_COLOR": "1"}, False), ({"NO_COLOR": ""}, True)]
)
def test_only_the_eight_colours_are_used(settings, colours):
    with live("--demo", **settings) as terminal:
        expect(terminal, "COMMAND")
        terminal.drain(0.5)
        used = {int(code) for codes in re.findall(rb"\x1b\[([\d;]+)m", terminal.output) for code in codes.split(b";")}
    assert used - {0, 1, 2, 7, 39, 49} <= set(range(31, 37)) and (32 in used) == colours


def test_a_dumb_terminal_gets_text():
    with live("--demo", TERM="dumb") as terminal:
        assert status_of(terminal) == 0 and b"COMMAND" in terminal.output and b"\x1b" not in terminal.output


@pytest.mark.parametrize(
    ("system", "words"), [({}, "not responding, no data for"), ({"driver": "hang"}, "Waiting for the NVIDIA driver")]
)
def test_keys_answer_while_the_driver_hangs(node, system, words):
    with live(
        env=node(Scenario([working_h100(0, all="hang"), working_h100(1)], [trainer(1)], system=system)).env
    ) as terminal:
        expect(terminal, words)
        terminal.send("q")
        assert status_of(terminal) == 0


def test_pcie_traffic_is_measured_when_asked_for(node):
    with live(env=node(Scenario([working_h100(0, gpm_2=None, pcie_tx=2048, pcie_rx=4096)])).env) as terminal:
        expect(terminal, "H100")
        terminal.send("\t\r")
        expect(terminal, "2M/s out, 4M/s in", "GPU 0  NVIDIA")


def test_replay_follows_a_file_that_is_still_open(tmp_path):
    path = save(tmp_path / "saved.jsonl", [snapshot(0)])
    with live("replay", path, "--last") as terminal:
        expect(terminal, "90%")
        save(path, [snapshot(0), snapshot(1, [gpu(util=77)])])
        expect(terminal, "77%")


def test_replay_follows_a_growing_recording(node):
    assert gputui("record", "--for", 0.5, "-n", 0.2, env=node("srun").env).returncode == 0
    with live("replay", os.environ["GPUTUI_DIR"]) as terminal:
        expect(terminal, "REPLAY", "openDBA")
        gputui("record", "--for", 0.5, "-n", 0.2, env=node("light").env)
        expect(terminal, "pmemd")
        terminal.send("x")
        expect(terminal, "Signals are off")


def test_the_overview_names_the_line_at_80_columns():
    with live("--demo", size=(80, 24)) as terminal:
        expect(terminal, "The others wait for rank 0.", "(finetune.py:88)", timeout=60)


def test_ctrl_z_during_the_first_frame_does_not_leave_the_shell_on_our_screen():
    with live("--demo") as terminal:
        while b"\x1b[?1049h" not in terminal.output:
            terminal.read(1)
        terminal.process.send_signal(signal.SIGTSTP)
        process = psutil.Process(terminal.process.pid)

        def has_gone_on_or_left():
            terminal.read(0.05)
            is_stopped = process.status() == psutil.STATUS_STOPPED
            return b"\x1b[?1049l" in terminal.output if is_stopped else b"quit" in terminal.output

        eventually(has_gone_on_or_left)
