"""What recording, reporting and replaying cost: python -m tests.benchmarks.recordings"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.measure import cpu_seconds, first_frame
from tests.benchmarks.synthetic import snapshots
from tests.commands import GPUTUI, live
from tests.standin.node import running
from tests.standin.scenarios import busy
from tests.timelines import START, record

DAY = 86400


def recorder_cpu(folder):
    with running(busy()) as node, subprocess.Popen([GPUTUI, "record", "--dir", folder], env=node.env) as recorder:
        time.sleep(3)
        before = cpu_seconds(recorder.pid)
        time.sleep(60)
        print(f"recording busy: {(cpu_seconds(recorder.pid) - before) / 60:.2%} of a core", flush=True)
        recorder.terminate()


def report(label, *arguments):
    began = time.monotonic()
    with subprocess.Popen([GPUTUI, "report", *arguments], stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    print(f"{label}: {time.monotonic() - began:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB", flush=True)


def main(folder):
    recorder_cpu(folder / "live")
    for day in range(30):
        # Only the job's own day is read in full, so the others can be sparse.
        files = record(folder, snapshots(8, 1, 5 if day == 15 else 60, DAY - 5, START + day * DAY, str(day)))
        if day == 15:
            size = sum(path.stat().st_size for file in files for path in folder.glob(file.name.split(".")[0] + ".*"))
            print(f"a day of 8 GPUs and 8 processes: {size / 1e6:.1f} MB", flush=True)
    report("listing a month", folder)
    for _ in range(5):
        report("the report of a one-day job", folder, "--job", "15")
    report("the report of the whole month", folder, "--all")
    with live("replay", folder, "--job", "15", size=(160, 50)) as terminal:
        print(f"opening its replay: {first_frame(terminal, [10_000]):.1f} s", flush=True)
        assert terminal.wait_for(lambda screen: "of 23h59m" in screen, 120)
        resident = psutil.Process(terminal.process.pid).memory_info().rss / 2**20
        print(f"all of it loaded: {time.monotonic() - terminal.started:.1f} s, {resident:.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
