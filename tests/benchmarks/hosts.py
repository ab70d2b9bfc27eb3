"""The viewer's cost with many simulated hosts: python -m tests.benchmarks.hosts [COUNT...]"""

import os
import re
import sys
import tempfile
from pathlib import Path

import psutil

from tests.benchmarks.measure import PROGRAMS, arrow_key, cpu_seconds, show
from tests.benchmarks.synthetic import snapshots
from tests.standin.terminal import Terminal
from tests.timelines import save

SECONDS = 30
# It starts no process once it runs, so that hundreds of them leave the cores to the viewer.
SSH = """#!/bin/bash
mapfile -t lines <"$0.jsonl"
exec 9<> <(:)
while :; do for line in "${lines[@]}"; do printf '%s\\n' "$line" || exit; read -t 1 -u 9; done; done
"""


def measure(program, count, folder):
    env = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}
    with Terminal([program, "--host", f"n[1-{count}]"], env) as terminal:
        every_gpu = re.compile(rf" {8 * count} (GPUs|×)")  # by their model, if they are alike
        assert terminal.wait_for(lambda screen: every_gpu.search(screen.replace(",", "")), 120), terminal.text()
        terminal.drain(10)
        before = cpu_seconds(terminal.process.pid)
        terminal.drain(SECONDS)
        share = (cpu_seconds(terminal.process.pid) - before) / SECONDS
        key = arrow_key(terminal) * 1000
        resident = psutil.Process(terminal.process.pid).memory_info().rss / 2**20
        return {"% of a core": share * 100, "MiB after a minute": resident, "ms for an arrow key": key}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "ssh").write_text(SSH)
        Path(scratch, "ssh").chmod(0o755)
        save(Path(scratch, "ssh.jsonl"), snapshots(8, 1, 1, 11))
        for hosts in sys.argv[1:] or [64, 640]:
            show(f"{hosts} hosts", {name: measure(path, int(hosts), scratch) for name, path in PROGRAMS.items()})
