"""What recording, reporting and replaying cost: python -m tests.benchmarks.recordings [PART...]"""

import gzip
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from gputui.model import codec
from gputui.recording.format import Header
from tests.benchmarks.measure import cpu_seconds, first_frame
from tests.benchmarks.synthetic import snapshots
from tests.commands import GPUTUI, live
from tests.recording import smi
from tests.standin.node import running
from tests.standin.scenarios import busy
from tests.timelines import START, gpu, process, record, snapshot

DAY = 86400


def recorder_cpu(folder):
    with running(busy()) as node, subprocess.Popen([GPUTUI, "record", "--dir", folder], env=node.env) as recorder:
        time.sleep(3)
        before = cpu_seconds(recorder.pid)
        time.sleep(60)
        print(f"recording busy: {(cpu_seconds(recorder.pid) - before) / 60:.2%} of a core", flush=True)
        recorder.terminate()


def peak_mib(child):
    """Waits for the child to end. Its ru_maxrss will not do, since that starts from the size of this process."""
    peak_kib = 0
    while child.poll() is None:
        found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())
        if found:
            peak_kib = int(found[1])
        time.sleep(0.01)
    return peak_kib / 1024


def report(label, *arguments):
    began = time.monotonic()
    with subprocess.Popen([GPUTUI, "report", *arguments], stdout=subprocess.DEVNULL) as child:
        peak = peak_mib(child)
    assert child.returncode == 0
    print(f"{label}: {time.monotonic() - began:.1f} s, {peak:.0f} MiB", flush=True)


def logs(folder):
    """nvidia-smi's CSV of 8 GPUs at 5 s. A report's memory should be the same for both."""
    for hours in (6, 24):
        path = folder / f"{hours}h.csv"
        with path.open("w") as file:
            print(smi.HEADER, file=file)
            for row in smi.each_reading(8, hours * 720):
                print(row.row, file=file)
        report(f"the report of {hours} hours of nvidia-smi's CSV", path)


def many_writers(folder):
    """Tasks that are each confined to one GPU of one host, for five minutes."""
    for count in (32, 128, 1024):
        for task in range(count):
            own = [gpu(uuid=f"GPU-{task}")], [process(task + 1)]
            samples = [snapshot(t + 5 * task / count, *own, interval=5) for t in range(0, 300, 5)]
            lines = map(codec.encode, [Header.new("run", "7"), *samples])
            (folder / str(count)).mkdir(exist_ok=True)
            (folder / f"{count}/{task}.jsonl.gz").write_bytes(b"".join(map(gzip.compress, lines)))
        report(f"the report of {count} writers at once", folder / str(count), "--job", "7")


def pages(folder):
    """A page for each of the short jobs that followed each other on a recorded node."""
    for count in (40, 800):
        jobs = [[process(job, job=str(job))] for job in range(1, count + 1)]
        samples = [snapshot(t, [gpu()], jobs[t // 20], interval=5) for t in range(0, 20 * count, 5)]
        record(folder / str(count), samples)
        report(f"{count} pages", folder / str(count), "--html", folder / f"pages-{count}")


def month(folder):
    for day in range(30):
        # Only the job's own day is read in full, so the others can be sparse.
        files = record(folder, snapshots(8, 1, 5 if day == 15 else 60, DAY - 5, START + day * DAY, str(day)))
        if day == 15:
            size = sum(path.stat().st_size for file in files for path in folder.glob(file.name.split(".")[0] + ".*"))
            print(f"a day of 8 GPUs and 8 processes: {size / 1e6:.1f} MB", flush=True)
    report("listing a month", folder)
    for _ in range(5):
        report("the report of a one-day job", folder, "--job", "15")
    report("its web page", folder, "--job", "15", "--html", folder / "day.html")
    print(f"the page's size: {(folder / 'day.html').stat().st_size / 1e6:.2f} MB", flush=True)
    report("the report of the whole month", folder, "--all")
    with live("replay", folder, "--job", "15", size=(160, 50)) as terminal:
        print(f"opening its replay: {first_frame(terminal, [10_000]):.1f} s", flush=True)
        assert terminal.wait_for(lambda screen: "of 23h59m" in screen, 120)
        resident = psutil.Process(terminal.process.pid).memory_info().rss / 2**20
        print(f"all of it loaded: {time.monotonic() - terminal.started:.1f} s, {resident:.0f} MiB")


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (recorder_cpu, month, logs, many_writers, pages)}
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))
