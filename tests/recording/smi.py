"""Made-up logs in nvidia-smi's spellings."""

import random
from datetime import datetime, timezone
from typing import NamedTuple

import pytest

from gputui.recording.catalog import Catalog
from gputui.recording.inputs import Inputs
from tests.timelines import START

HEADER = "timestamp, index, utilization.gpu [%], memory.used [MiB], power.draw [W]"


class Reading(NamedTuple):
    seconds: float
    index: int
    util: int
    mib: int
    watts: float

    @property
    def stamp(self):
        return when(self.seconds).strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]

    @property
    def cells(self):
        return f"{self.util} %, {self.mib} MiB, {self.watts:.2f} W"

    @property
    def row(self):
        return f"{self.stamp}, {self.index}, {self.cells}"


def when(seconds):
    return datetime.fromtimestamp(START + seconds, timezone.utc)


def each_reading(gpu_count=2, rounds=40, interval=5, stagger=0.004):
    """Each GPU has a range of its own in every figure, so that a row given to the wrong one shows."""
    noise = random.Random(gpu_count).randrange
    for n in range(rounds):
        for i in range(gpu_count):
            util, mib, watts = 10 * i + noise(1, 10), 1000 * (i + 1) + noise(900), 100 + 20 * i + noise(1000) / 100
            yield Reading(n * interval + i * stagger, i, util, mib, watts)


def readings(*shape, **named):
    return list(each_reading(*shape, **named))


def expected(rows):
    """Mean utilization, peak MiB and mean watts of each GPU. The first sample only starts the clock."""
    figures = []
    for index in sorted({row.index for row in rows}):
        own = [row for row in rows if row.index == index]
        timed = own[1:]
        figures += [sum(r.util for r in timed) / len(timed), max(r.mib for r in own), sum(r.watts for r in timed) / len(timed)]  # fmt: skip
    return figures


def close_to(*nodes, within=0.06):
    return pytest.approx([figure for rows in nodes for figure in expected(rows)], abs=within)


def read(path):
    """The snapshots of a log of one host, and the warnings."""
    warnings = []
    with Inputs([path]) as inputs:
        (part,) = Catalog(inputs, warnings.append).parts()
        return list(part.reader(print).read()), " ".join(warnings)


def reported(report):
    figures = []
    for use in report["gpus"]:
        figures += [use["utilization_mean_percent"], use["memory_peak_bytes"] / 2**20, use["power_mean_watts"]]
    return figures


def text_of(*lines):
    return "".join(line + "\n" for line in lines)


def table(rows, processes=(), narrow=False):
    """One round of plain nvidia-smi. The narrow form is that of drivers before 530."""
    widths = (31, 22, 22) if narrow else (41, 24, 22)
    full = sum(widths) + 2

    def line(*cells):
        return "|" + "|".join(cell.rjust(width) for cell, width in zip(cells, widths)) + "|"

    def across(text):
        return "|" + text.ljust(full) + "|"

    rule, border = "+" + "+".join("-" * width for width in widths) + "+", "+" + "-" * full + "+"
    lines = [
        when(rows[0].seconds).ctime() + "       ",
        border,
        across(" NVIDIA-SMI 470.82.01    Driver Version: 470.82.01    CUDA Version: 11.4"),
        "|" + rule[1:],
        line("GPU  Name        Persistence-M", "Bus-Id        Disp.A ", "Volatile Uncorr. ECC "),
        line("Fan  Temp  Perf  Pwr:Usage/Cap", "Memory-Usage ", "GPU-Util  Compute M. "),
        line("", "", "MIG M. "),
        "|" + "+".join("=" * width for width in widths) + "|",
    ]
    for row in rows:
        lines += [
            line(f"{row.index}  Tesla V100-SXM2...  On  ", f"00000000:1{row.index}:00.0 Off ", "0 "),
            line(
                f"N/A   52C    P0   {row.watts:.0f}W / 300W ", f"{row.mib}MiB / 32510MiB ", f"{row.util}%      Default "
            ),
            line("", "", "N/A "),
            rule,
        ]
    lines += ["", border, across(" Processes:"), across("  GPU   GI   CI        PID   Type   Process name"), "|" + "=" * full + "|"]  # fmt: skip
    lines += [
        across(f"    {gpu}   N/A  N/A   {pid}      C   {name}      {mib}MiB") for gpu, pid, name, mib in processes
    ]
    if not processes:
        lines.append(across("  No running processes found"))
    return text_of(*lines, border)
