"""What following logs costs: python -m tests.benchmarks.logs [ANOTHER_GPUTUI...]"""

import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tqdm import tqdm

from tests.benchmarks.measure import cpu_seconds
from tests.commands import GPUTUI
from tests.standin.node import Process, Scenario, running
from tests.standin.scenarios import working_h100
from tests.standin.terminal import Terminal

JOBS, HISTORY_STEPS = 32, 5000
SECONDS, STARTS = 40, 9
FLOOD = b"WARNING 12:00:01 loader.py:88] sample 4711 of shard 12 is damaged, and is left out\n" * 60_000  # 5 MB
MOST_FLOOD_BYTES = 500_000_000


def bar(step):
    return ("\r" + tqdm.format_meter(step, 900_000, step / 10 + 1, prefix="train", postfix="loss=0.25")).encode()


def line(step):
    return f"12:00:01 INFO step {step}/900000 | loss 0.25 | lr 3.0e-04 | grad_norm 1.5\n".encode()


@contextmanager
def logging_node(form, floods):
    """Each job has a long log, which grows ten times a second. The first `floods` add 50 MB a second."""
    stop = threading.Event()

    def write(logs):
        step = HISTORY_STEPS
        while not stop.wait(0.1):
            step += 1
            for log in logs[:floods]:
                if log.tell() > MOST_FLOOD_BYTES:
                    log.truncate(0)
                log.write(FLOOD)
            text = form(step)
            for log in logs:
                log.write(text)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        logs = [stack.enter_context(open(folder / str(job), "ab", buffering=0)) for job in range(JOBS)]
        history = b"".join(map(form, range(HISTORY_STEPS)))
        for log in logs:
            log.write(history)
        jobs = [Process([job % 8], ["train"], 1000, stdout=log) for job, log in enumerate(logs)]
        node = stack.enter_context(running(Scenario([working_h100(gpu) for gpu in range(8)], jobs)))
        writer = threading.Thread(target=write, args=[logs])
        writer.start()
        stack.callback(writer.join)
        stack.callback(stop.set)
        yield node


def snapshot(gputui, node):
    """Its milliseconds, and how many of its processes have progress."""
    began = time.monotonic()
    printed = subprocess.run([gputui, "--json"], env=node.env, capture_output=True, check=True).stdout
    milliseconds = (time.monotonic() - began) * 1000
    return milliseconds, sum(bool(each.get("progress")) for each in json.loads(printed)["processes"])


def steady_cpu(commands, node):
    """Milliseconds a second for each. They run at once, so that a slow spell falls on all alike."""
    with ExitStack() as stack:
        terminals = [stack.enter_context(Terminal(command, node.env)) for command in commands]

        def cpu_after(seconds):
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                for terminal in terminals:
                    terminal.read(0.05)
            return [cpu_seconds(terminal.process.pid) for terminal in terminals]

        return [(after - before) / SECONDS * 1000 for before, after in zip(cpu_after(10), cpu_after(SECONDS))]


def compare(name, form, floods, programs):
    with logging_node(form, floods) as node, tempfile.TemporaryDirectory() as folder:
        turns = [[snapshot(gputui, node) for gputui in programs] for _ in range(STARTS)]
        views = [[gputui, "-n", "1"] for gputui in programs]
        recorders = [[gputui, "record", "--dir", f"{folder}/{place}"] for place, gputui in enumerate(programs)]
        cpu = steady_cpu(views + recorders, node)
    for gputui, snapshots, live, recording in zip(programs, zip(*turns), cpu, cpu[len(programs) :]):
        milliseconds, known = map(statistics.median, zip(*snapshots))
        figures = f"live {live:4.1f} ms/s, record {recording:3.1f} ms/s, --json {milliseconds:4.0f} ms"
        print(f"{name:6} {figures}, {known:2} with progress: {gputui}", flush=True)


if __name__ == "__main__":
    for case in [("bars", bar, 0), ("lines", line, 0), ("flood", bar, 1)]:
        compare(*case, [GPUTUI, *sys.argv[1:]])
