"""The live view's memory and CPU over a simulated day: python -m tests.benchmarks.memory [SCENARIO...] [HOURS]"""

import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

from gputui.model import codec
from tests.benchmarks.measure import PROGRAMS, show
from tests.benchmarks.synthetic import changing, counting_steps, small_jobs, snapshots
from tests.standin.terminal import Terminal

HOUR = 3600
SCENARIOS = {
    "busy": lambda seconds: snapshots(8, 4, 1, seconds, lifetime=HOUR),
    "huge": lambda seconds: snapshots(16, 64, 1, seconds, lifetime=HOUR),
    "counting": lambda seconds: counting_steps(snapshots(8, 1, 1, seconds)),
    "changing": lambda seconds: changing(snapshots(8, 1, 1, seconds)),
    "small_jobs": lambda seconds: small_jobs(snapshots(8, 4, 1, seconds, lifetime=HOUR)),
}
# The whole program, but with its samples from a pipe, as fast as it takes them.
FED_BY_A_PIPE = """
import sys, threading
from gputui.cli.main import main
from gputui.model.codec import decode_snapshot
from gputui.tui.feed import Feed

def take(feed, pipe):
    for line in open(pipe, "rb"):
        feed.add(decode_snapshot(line))

pipe = sys.argv.pop()
Feed.start = lambda feed, **_: threading.Thread(target=take, args=(feed, pipe), daemon=True).start()
main()
"""


def usage(terminal, samples):
    """Drawing goes by the real clock, so its thread is left out."""
    assert terminal.process.poll() is None, terminal.text()
    process = psutil.Process(terminal.process.pid)
    cpu = sum(each.user_time + each.system_time for each in process.threads() if each.id != process.pid)
    return {"MiB": process.memory_info().rss / 2**20, "ms of CPU a sample": cpu / samples * 1000}


def simulate(scenario, hours, folder):
    with ExitStack() as stack:
        terminals, pipes = {}, []
        for name, program in PROGRAMS.items():
            os.mkfifo(folder / name)
            argv = [Path(program).with_name("python"), "-I", "-c", FED_BY_A_PIPE, "--demo", folder / name]
            terminals[name] = stack.enter_context(Terminal(argv, dict(os.environ)))
            pipes.append(stack.enter_context((folder / name).open("wb")))
        for second, snapshot in enumerate(SCENARIOS[scenario](hours * HOUR)):
            line = codec.encode(snapshot)
            for pipe, terminal in zip(pipes, terminals.values()):
                pipe.write(line)
                terminal.read(0)
            if second and second % (HOUR * max(hours // 8, 1)) == 0:
                results = {name: usage(terminal, second) for name, terminal in terminals.items()}
                show(f"{scenario} after {second // HOUR:2} h", results)


if __name__ == "__main__":
    chosen = sys.argv[1:]
    hours = int(chosen.pop()) if chosen and chosen[-1].isdecimal() else 24
    for scenario in chosen or SCENARIOS:
        with tempfile.TemporaryDirectory() as scratch:
            simulate(scenario, hours, Path(scratch))
