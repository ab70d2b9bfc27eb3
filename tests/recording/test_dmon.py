"""The output of `nvidia-smi dmon`."""

import os

import pytest

from gputui.base.units import MIB
from tests.recording.smi import close_to, read, readings, reported, text_of, when
from tests.timelines import START

# They run through midnight.
ROWS = [row._replace(seconds=row.seconds + 86300, watts=round(row.watts)) for row in readings(stagger=0)]
TITLES = "gpu    pwr  gtemp  mtemp     sm    mem    enc    dec    jpg     fb   bar1 "
UNITS = "Idx      W      C      C      %      %      %      %      %     MB     MB "
STAMPS = {
    "": ("# ", "# ", ""),
    "D": ("#Date       ", "#YYYYMMDD   ", " %Y%m%d"),
    "T": ("#Time        ", "#HH:MM:SS    ", " %H:%M:%S"),
    "DT": ("#Date       Time        ", "#YYYYMMDD   HH:MM:SS    ", " %Y%m%d   %H:%M:%S"),
}


def dmon(option):
    titles, units, stamp = STAMPS[option]
    lines = []
    for number, row in enumerate(ROWS):
        if number % 22 == 0:
            lines += [titles + TITLES, units + UNITS]
        cells = (row.index, row.watts, 52, "-", row.util, 7, 0, 0, "-", row.mib, 5)
        lines.append(when(row.seconds).strftime(stamp) + "".join(f"{cell:>7}" for cell in cells) + " ")
    return lines


FORMS = {
    "plain": (dmon(""), ["-n", "5"]),
    "-o D": (dmon("D"), ["-n", "5"]),
    "-o T": (dmon("T"), []),
    "-o DT": (dmon("DT"), []),
    "with commas": ([", ".join(line.split()) for line in dmon("DT")], []),
    "srun --label": ([f"0: {line}" for line in dmon("DT")], []),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_figures(report, log, form):
    lines, flags = FORMS[form]
    path = log(text_of(*lines))
    os.utime(path, (0, START + ROWS[-1].seconds))
    found = report(path, *flags, "--json")
    assert reported(found) == close_to(ROWS)
    assert (found["start"], found["end"]) == ("2026-01-31T23:58:20.000Z", "2026-02-01T00:01:35.000Z")
    assert "gputui:" not in report(path, *flags)


def test_a_line_from_date_gives_the_day(report, log):
    found = report(log(text_of(when(86299).ctime(), *dmon("T"))), "--json")
    assert (found["start"], found["end"]) == ("2026-01-31T23:58:20.000Z", "2026-02-01T00:01:35.000Z")


def test_each_column_lands_in_its_place_and_a_dash_is_unknown(log):
    text = text_of(
        "#Date     Time     gpu  pwr temp sm mem enc dec mclk pclk pviol tviol  fb bar1 sbecc dbecc pci rxpci txpci",
        "#YYYYMMDD HH:MM:SS Idx    W    C  %   %   %   %  MHz  MHz     %  bool  MB   MB  errs  errs errs MB/s  MB/s",
        " 20260131 00:00:07   3    -   61 88  35   4   9 4513 1683     0     0 700    2     6     -   0    41     8",
    )
    (snapshot,), _ = read(log(text))
    (gpu,) = snapshot.gpus
    assert (snapshot.time, gpu.index, gpu.power_watts, gpu.temperature_celsius) == (START + 7, 3, None, 61)
    assert (gpu.utilization_percent, gpu.memory_bandwidth_percent, gpu.memory_used_bytes) == (88, 35, 700 * MIB)
    assert (gpu.encoder_percent, gpu.decoder_percent, gpu.memory_clock_mhz, gpu.clock_mhz) == (4, 9, 4513, 1683)
    assert (gpu.ecc_corrected, gpu.ecc_uncorrected) == (6, None)
    assert (gpu.pcie_received_bytes_per_second, gpu.pcie_sent_bytes_per_second) == (41 * MIB, 8 * MIB)


def test_pmon_is_not_taken_for_it(report, log):
    text = text_of("# gpu   pid  type  sm  mem  enc  dec  command", "    0  4242     C  88   35    -    -  python")
    assert "pmon" in report(log(text), "-n", "1", status=1)
