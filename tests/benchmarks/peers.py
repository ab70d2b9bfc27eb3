"""gputui beside whichever peers are on PATH: python -m tests.benchmarks.peers [SCENARIO...]"""

import shutil
import subprocess
import sys
import time

from tests.benchmarks.measure import PROGRAMS, arrow_key, first_frame, medians
from tests.standin.node import running
from tests.standin.scenarios import SCENARIOS
from tests.standin.terminal import Terminal

LIVE = {name: [program, "-n", "1"] for name, program in PROGRAMS.items()}
LIVE |= {"nvitop": ["nvitop", "--interval", "1"], "nvtop": ["nvtop", "-d", "10"]}
ONCE = {name: [program, "--once"] for name, program in PROGRAMS.items()} | {"nvitop": ["nvitop", "-1"]}
SECONDS, STARTS, TURNS = 20, 9, 3


def start_up(name, node):
    with Terminal(LIVE[name], node.env) as terminal:
        figures = {"first frame, ms": first_frame(terminal, node.pids) * 1000}
        if name in PROGRAMS:
            while b"quit" not in terminal.output:  # the footer comes with Textual, and so with the keys
                terminal.read(1)
            figures["keys work, ms"] = (time.monotonic() - terminal.started) * 1000
    if name in ONCE:
        began = time.monotonic()
        subprocess.run(ONCE[name], env=node.env, stdout=subprocess.DEVNULL, check=True)
        figures["snapshot, ms"] = (time.monotonic() - began) * 1000
    return figures


def steady_state(name, node):
    with Terminal(LIVE[name], node.env) as terminal:
        first_frame(terminal, node.pids)
        terminal.drain(3)
        cpu_before, bytes_before = terminal.usage()[0], len(terminal.output)
        terminal.drain(SECONDS)
        cpu, resident = terminal.usage()
        return {
            "CPU, ms/s": (cpu - cpu_before) / SECONDS * 1000,
            "bytes/s": (len(terminal.output) - bytes_before) / SECONDS,
            "memory, MiB": resident / 2**20,
            "arrow key, ms": arrow_key(terminal) * 1000,
        }


def compare(scenario):
    names = [name for name, argv in LIVE.items() if shutil.which(argv[0])]
    with running(SCENARIOS[scenario]()) as node:
        # In turns, so that a slow spell of the machine falls on all alike.
        turns = [{name: start_up(name, node) for name in names} for _ in range(STARTS if scenario == "busy" else 1)]
        turns += [{name: steady_state(name, node) for name in names} for _ in range(TURNS)]
    results = {name: medians(turn[name] for turn in turns) for name in names}
    for key, ours in results.pop("gputui").items():
        peers = [
            f"{name} {theirs[key]:.1f} (ratio {ours / theirs[key]:.2f})"
            for name, theirs in results.items()
            if key in theirs
        ]
        print(f"{scenario:8} {key:16} gputui {ours:7.1f}  {'  '.join(peers)}", flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ["busy", "spinning", "crowded", "huge"]:
        compare(chosen)
