"""What unasked profiles cost: python -m tests.benchmarks.profiles PYTHON_WITH_TORCH"""

import os
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from gputui.collect.proc.stat import read_stat
from gputui.collect.stacks.profiles import take_profiles
from gputui.model.requests import Identity, TakeProfiles
from tests.benchmarks.measure import cpu_seconds
from tests.profiling import Watch, my_ranks
from tests.timelines import watched

SECONDS = 5
TURNS = 30
DAY = 86_400
TRAINER = """\
import mmap, struct, sys, time, torch
file, workers = open(sys.argv[1], "r+b"), int(sys.argv[2])
counter = mmap.mmap(file.fileno(), 8)
torch.set_num_threads(1)
class Data(torch.utils.data.Dataset):
    def __len__(self): return 10**7
    def __getitem__(self, index):
        if workers: time.sleep(0.3)
        return torch.randn(64), 1
model = torch.nn.Sequential(*[torch.nn.Linear(64, 64) for _ in range(20)])  # small, so that Python is most of a step
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
for step, (inputs, labels) in enumerate(torch.utils.data.DataLoader(Data(), 8, num_workers=workers), 1):
    torch.nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
    counter[:] = struct.pack("q", step)
"""


@contextmanager
def trainer(python, workers):
    """Gives its PID, and a function that counts its steps."""
    with tempfile.TemporaryDirectory() as folder:
        script, counter = Path(folder, "train.py"), Path(folder, "steps")
        script.write_text(TRAINER)
        counter.write_bytes(bytes(8))
        process = subprocess.Popen([python, "-W", "ignore", script, counter, str(workers)], start_new_session=True)

        def steps():
            return struct.unpack("q", counter.read_bytes())[0]

        try:
            while not steps():
                assert process.poll() is None
                time.sleep(0.2)
            yield process.pid, steps
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def profile(pids):
    return take_profiles(TakeProfiles(tuple(Identity(pid, read_stat(pid).start_ticks) for pid in pids), SECONDS))


def over_a_day(answer, title, changes, loads):
    """The real schedule and findings, in made-up time, with the measured cost for each profile."""

    def spends(seconds, pid):
        real = answer.profiles[pid - 100]
        shares = tuple(replace(each, line=(each.line or 0) + int(seconds) * changes) for each in real.shares)  # fmt: skip
        return replace(real, pid=pid, shares=shares)

    snapshots = [my_ranks(t, loads(t)) for t in range(0, DAY, 5)]
    began = time.process_time()
    watched(snapshots)
    without = time.process_time() - began
    watch = Watch(spends, answer.cpu_seconds).see(snapshots)
    bookkeeping = max(time.process_time() - began - 2 * without, 0)
    count = len(watch.asked_at)
    cores = (count * answer.cpu_seconds + bookkeeping) / DAY
    print(
        f"{title:32} {count:4} profiles a day, {cores:.2%} of a core, sampled {count * SECONDS / DAY:.2%} of the time"
    )


def cost(python):
    with ExitStack() as stack:
        pids = [stack.enter_context(trainer(python, 8))[0] for _ in range(8)]
        answer = sorted((profile(pids) for _ in range(5)), key=lambda each: each.cpu_seconds)[2]
    workers = sum(each.worker_count for each in answer.profiles)
    print(f"One profile of {len(pids)} ranks and {workers} workers: {answer.cpu_seconds:.2f} s of CPU")
    over_a_day(answer, "The answer stays the same", False, lambda t: [30] * 8)
    over_a_day(answer, "It changes every time", True, lambda t: [30] * 8)
    over_a_day(answer, "A long wait every five minutes", True, lambda t: [90] * 8 if t % 300 < 100 else [0] + ["spins"] * 7)  # fmt: skip


def speed(python):
    losses = {"by the clock": [], "by its CPU time": []}
    with trainer(python, 0) as (pid, steps):

        def rates(meanwhile):
            before = steps(), time.monotonic(), cpu_seconds(pid)
            meanwhile()
            done = steps() - before[0]
            return done / (time.monotonic() - before[1]), done / (cpu_seconds(pid) - before[2])

        for turn in range(TURNS):
            order = [lambda: profile([pid]), lambda: time.sleep(SECONDS)][:: 1 if turn % 2 else -1]
            sampled, alone = list(map(rates, order))[:: 1 if turn % 2 else -1]
            for kept, one, other in zip(losses.values(), sampled, alone):
                kept.append(2 * (other - one) / (other + one))
    for measure, kept in losses.items():
        error = 2 * statistics.stdev(kept) / len(kept) ** 0.5
        print(f"Speed lost while sampled, {measure}: {statistics.mean(kept):.1%} ± {error:.1%} ({TURNS} pairs)")


if __name__ == "__main__":
    cost(sys.argv[1])
    speed(sys.argv[1])
