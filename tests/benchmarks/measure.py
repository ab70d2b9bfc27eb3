"""What the benchmarks share: the programs to compare, and measuring one in a real pseudo-terminal.

With GPUTUI_BASELINE=/another/venv/bin/gputui they measure that one too, in the same run, and print the ratios.
"""

import os
import random
import re
import statistics
import time

from tests.commands import GPUTUI

PROGRAMS = {"gputui": GPUTUI}
if baseline := os.environ.get("GPUTUI_BASELINE"):
    PROGRAMS["baseline"] = baseline


def medians(turns):
    """Of each figure, over the turns that have it."""
    readings = {}
    for figures in turns:
        for key, value in figures.items():
            readings.setdefault(key, []).append(value)
    return {key: statistics.median(values) for key, values in readings.items()}


def show(label, results):
    """`results` holds each program's figures by their unit."""
    parts = []
    for unit, ours in results["gputui"].items():
        part = f"{ours:.{2 if ours < 10 else 1}f} {unit}"
        if "baseline" in results:
            part += f" (ratio {ours / results['baseline'][unit]:.2f})"
        parts.append(part)
    print(f"{label}: {', '.join(parts)}", flush=True)


def first_frame(terminal, pids):
    """Seconds from exec until the PID of a GPU process has been sent."""
    wanted = {str(pid).encode() for pid in pids}
    while not wanted.intersection(re.findall(rb"(?<![\d;?\[])\d+(?![\dM;])", terminal.output)):
        assert time.monotonic() - terminal.started < 90 and terminal.process.poll() is None, terminal.text()
        terminal.read(1)
    return time.monotonic() - terminal.started


def _backgrounds(terminal, upto=None):
    terminal.text(upto)
    rows = [terminal.screen.buffer[y] for y in range(terminal.screen.lines)]
    return [statistics.mode((row[x].bg, row[x].reverse) for x in range(80)) for row in rows]


def _key_latency(terminal, arrow):
    before = _backgrounds(terminal)
    terminal.drain(random.uniform(0, 0.3))
    terminal.send(("\x1bO" if b"\x1b[?1h" in terminal.output else "\x1b[") + arrow)
    pressed, arrivals = time.monotonic(), []
    while (waited := time.monotonic() - pressed) < 0.5:
        if terminal.read(0.5 - waited):
            arrivals.append((time.monotonic() - pressed, len(terminal.output)))
    return next((delay for delay, upto in arrivals if _backgrounds(terminal, upto) != before), 1)


def arrow_key(terminal, presses=20):
    """Median seconds from an arrow key, at a random moment, until the highlight has moved."""
    return statistics.median(_key_latency(terminal, "BBBA"[press % 4]) for press in range(presses))


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)
