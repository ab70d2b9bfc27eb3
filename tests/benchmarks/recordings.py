"""What recording, reporting and replaying cost: python -m tests.benchmarks.recordings [PART...]"""

import gzip
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from gputui.model import codec
from gputui.recording.format import Header
from tests.benchmarks.measure import PROGRAMS, cpu_seconds, first_frame, medians, show
from tests.benchmarks.synthetic import changing, counting_steps, snapshots
from tests.commands import GPUTUI, live
from tests.recording import smi
from tests.standin.node import running
from tests.standin.scenarios import busy
from tests.timelines import START, gpu, process, record, snapshot

DAY = 86400
OURS = {"gputui": GPUTUI}  # for what a baseline may not have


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


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def one_report(program, arguments):
    began, cpu_before = time.monotonic(), children_cpu()
    with subprocess.Popen([program, "report", *arguments], stdout=subprocess.DEVNULL) as child:
        peak = peak_mib(child)
    assert child.returncode == 0
    return {"s": time.monotonic() - began, "s of CPU": children_cpu() - cpu_before, "MiB": peak}


def report(label, *arguments, turns=1, programs=PROGRAMS):
    """In turns, so that a slow spell of the machine falls on all alike."""
    os.sync()  # or writing back the files just made would take a core
    results = [{name: one_report(path, arguments) for name, path in programs.items()} for _ in range(turns)]
    show(label, {name: medians(turn[name] for turn in results) for name in programs})


def day(folder):
    """One job on 8 GPUs at 5 s."""
    kinds = {"steady": lambda samples: samples, "counting": counting_steps, "changing": changing}
    for kind, altered in kinds.items():
        files = record(folder / kind, altered(snapshots(8, 1, 5, DAY - 5, job="15")))
        size = sum(path.stat().st_size for path in files[0].parent.iterdir())
        report(f"the report of a {kind} job's day, of {size / 1e6:.1f} MB", folder / kind, "--job", "15", turns=5)


def logs(folder):
    """nvidia-smi's CSV of 8 GPUs at 5 s. A report's memory should be the same for both."""
    for hours in (6, 24):
        path = folder / f"{hours}h.csv"
        with path.open("w") as file:
            print(smi.HEADER, file=file)
            for row in smi.each_reading(8, hours * 720):
                print(row.row, file=file)
        report(f"the report of {hours} hours of nvidia-smi's CSV", path, turns=3)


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
        report(f"{count} pages", folder / str(count), "--html", folder / f"pages-{count}", programs=OURS)


def month(folder):
    for number in range(30):
        # Only the job's own day is read in full, so the others can be sparse.
        record(folder, snapshots(8, 1, 5 if number == 15 else 60, DAY - 5, START + number * DAY, str(number)))
    report("listing a month", folder)
    report("the report of a one-day job", folder, "--job", "15", turns=5)
    report("its web page", folder, "--job", "15", "--html", folder / "day.html")
    one_report(GPUTUI, [folder, "--job", "15", "--html", folder / "ours.html"])
    print(f"the page's size: {(folder / 'ours.html').stat().st_size / 1e6:.2f} MB", flush=True)
    report("the report of the whole month", folder, "--all")
    with live("replay", folder, "--job", "15", size=(160, 50)) as terminal:
        print(f"opening its replay: {first_frame(terminal, [10_000]):.1f} s", flush=True)
        assert terminal.wait_for(lambda screen: "of 23h59m" in screen, 120)
        resident = psutil.Process(terminal.process.pid).memory_info().rss / 2**20
        print(f"all of it loaded: {time.monotonic() - terminal.started:.1f} s, {resident:.0f} MiB")


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (recorder_cpu, day, month, logs, many_writers, pages)}
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))
