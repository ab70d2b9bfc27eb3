"""Driver calls, beside nvitop's if it is on PATH: python -m tests.benchmarks.calls [SCENARIO...]"""

import shutil
import subprocess
import sys

from tests.benchmarks.measure import first_frame
from tests.commands import GPUTUI
from tests.standin.node import Delays, running
from tests.standin.scenarios import SCENARIOS
from tests.standin.terminal import Terminal

LIVE = {"gputui": [GPUTUI, "-n", "1"], "nvitop": ["nvitop", "--interval", "1"]}
ONCE = {"gputui": [GPUTUI, "--once"], "nvitop": ["nvitop", "-1"]}
SECONDS = 36  # two rounds of gputui's rarest calls


def calls_a_second(name, node):
    with Terminal(LIVE[name], node.env) as terminal:
        first_frame(terminal, node.pids)
        terminal.drain(4)
        before = len(node.calls())
        terminal.drain(SECONDS)
        return (len(node.calls()) - before) / SECONDS


def calls_of_a_snapshot(name, node):
    before = len(node.calls())
    subprocess.run(ONCE[name], env=node.env, capture_output=True, check=True)
    return len(node.calls()) - before


def compare(name):
    scenario = SCENARIOS[name]()
    scenario.delays = scenario.delays or Delays()
    with running(scenario) as node:
        for label, count in {"calls a second": calls_a_second, "calls, one snapshot": calls_of_a_snapshot}.items():
            ours = count("gputui", node)
            line = f"{name:9} {label:20} gputui {ours:6.1f}"
            if shutil.which("nvitop"):
                theirs = count("nvitop", node)
                line += f"  nvitop {theirs:6.1f} (ratio {ours / theirs:.2f})"
            print(line, flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ["busy", "sluggish"]:
        compare(chosen)
