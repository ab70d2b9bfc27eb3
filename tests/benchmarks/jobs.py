"""What `gputui jobs` costs a login node and its scheduler: python -m tests.benchmarks.jobs [COUNT [SECONDS]]

Scripts play Slurm. Every job runs, with 4 GPUs, and its log counts steps.
"""

import os
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psutil
from msgspec.structs import replace

from gputui.recording.format import Header
from gputui.recording.writer import Writer
from tests.benchmarks.measure import arrow_key, cpu_seconds, first_frame
from tests.benchmarks.synthetic import counting_steps, snapshots
from tests.commands import live
from tests.standin.slurm_play import PlayedSlurm

GPUS, INTERVAL, FIRST_JOB = 4, 5, 8054170
START_SECONDS = 60
RECORDED_SECONDS = 1800  # before the list is opened


def samples_of(job, seconds, **options):
    for sample in counting_steps(snapshots(GPUS, 1, INTERVAL, seconds, job=job, **options)):
        yield replace(sample, host="gpu01")


@contextmanager
def recorders(jobs, folder, seconds):
    """Each job has been under `gputui run` for a while, and its recording goes on growing."""
    writers, upcoming = {}, {}
    start = time.time() - RECORDED_SECONDS
    for job in jobs:
        writers[job] = Writer(folder, Header.new("run", job), False, print)
        upcoming[job] = samples_of(job, RECORDED_SECONDS + seconds + 600, start=start)
    written_until, stop = dict.fromkeys(jobs, 0), threading.Event()

    def write_what_is_due():
        for job in jobs:
            while written_until[job] < time.time() - INTERVAL:
                sample = next(upcoming[job])
                writers[job].add(sample)
                written_until[job] = sample.time

    def keep_writing():
        while not stop.wait(INTERVAL):
            write_what_is_due()

    write_what_is_due()
    write_what_is_due()
    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def measure(title, slurm, environment, seconds):
    (slurm.folder / "calls").write_text("")
    with live("jobs", env=environment, size=(160, 50)) as terminal:
        process = psutil.Process(terminal.process.pid)
        terminal.drain(START_SECONDS)
        at_first = cpu_seconds(process.pid)
        terminal.drain(seconds - START_SECONDS)
        later = cpu_seconds(process.pid) - at_first
        steps = Counter(slurm.calls("srun"))
        print(
            f"{title}: {at_first / START_SECONDS:.1%} of a core in the first minute, "
            f"then {later / (seconds - START_SECONDS):.1%}; {process.memory_info().rss / 2**20:.0f} MiB; "
            f"in {seconds} s, {len(slurm.calls('squeue'))} calls of squeue and {len(slurm.calls('scontrol'))} of scontrol, "
            f"at most {slurm.most_connections()} connections, steps in {len(steps)} jobs, "
            f"at most {max(steps.values(), default=0)} in one; arrow key {arrow_key(terminal) * 1000:.1f} ms",
            flush=True,
        )
        assert "on their way" not in terminal.text(), terminal.text()
        leave(terminal)


def leave(terminal):
    terminal.send("q")
    terminal.wait_for(lambda _: terminal.process.poll() is not None)


def main(folder, count=200, seconds=240):
    slurm = PlayedSlurm(folder / "slurm", GPUS)
    jobs = [str(FIRST_JOB + number) for number in range(count)]
    for job in jobs:
        slurm.set(job, samples=samples_of(job, 300))
    slurm.publish()
    environment = {**os.environ, "PATH": slurm.path, "GPUTUI_DIR": str(folder / "recordings")}
    for arguments in (["jobs"], []):
        waits, costs = [], []
        for _ in range(9):
            with live(*arguments, env=environment, size=(160, 50)) as terminal:
                waits.append(first_frame(terminal, [FIRST_JOB]))
                costs.append(cpu_seconds(terminal.process.pid))
        wait, cost = statistics.median(waits), statistics.median(costs)
        print(f"first frame of `{' '.join(['gputui', *arguments])}`: {wait:.2f} s, {cost:.2f} s of CPU", flush=True)
    measure(f"{count} jobs in turns", slurm, environment, seconds)
    with recorders(jobs, folder / "recordings", seconds):
        measure(f"{count} jobs by their recordings", slurm, environment, seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
