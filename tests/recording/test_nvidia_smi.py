import gzip
import os
import random
import tracemalloc

import pytest

from gputui.base.units import MIB
from gputui.recording.catalog import Catalog
from gputui.recording.inputs import Inputs
from gputui.recording.nvidia_smi import rounds
from tests.commands import expect, live
from tests.recording.smi import HEADER, Reading, close_to, read, readings, reported, table, text_of, when
from tests.timelines import START

ROWS = readings()
CLEAN = text_of(HEADER, *(row.row for row in ROWS))
NO_INDEX = HEADER.replace(" index,", "")
FIELDS = "timestamp,index,utilization.gpu,memory.used,power.draw"


def without_index(rows):
    return [f"{row.stamp}, {row.cells}" for row in rows]


SPELLINGS = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "powershell, gzipped": gzip.compress(CLEAN.encode("utf-16")),
    "saved by a spreadsheet": CLEAN.replace(", ", ",").replace("\n", "\r\n").encode("utf-8-sig"),
    "quoted": "".join('"' + line.replace(", ", '","') + '"\n' for line in CLEAN.splitlines()),
    "no units": CLEAN.replace(" %,", ",").replace(" MiB,", ",").replace(" W\n", "\n"),
    "some units": CLEAN.replace(" W\n", "\n"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": CLEAN.replace("\n", "\n\n"),
    "header before every row": text_of(*(f"{HEADER}\n{row.row}" for row in ROWS)),
    "header before every round, no index": text_of(*(f"{NO_INDEX}\n" * (r.index == 0) + f"{r.stamp}, {r.cells}" for r in ROWS)),
    "no index": text_of(NO_INDEX, *without_index(ROWS)),
    "bus ids": text_of(HEADER.replace("index", "pci.bus_id"), *(f"{r.stamp}, 00000000:3{r.index}:00.0, {r.cells}" for r in ROWS)),
    "uuids": text_of(HEADER.replace("index", "uuid"), *(f"{r.stamp}, GPU-ab-{r.index}, {r.cells}" for r in ROWS)),
    "epoch seconds": text_of(HEADER, *(f"{START + int(r.seconds)}, {r.index}, {r.cells}" for r in ROWS)),
    "epoch milliseconds": text_of(HEADER, *(f"{(START + r.seconds) * 1000:.0f}, {r.index}, {r.cells}" for r in ROWS)),
    "iso times": text_of(HEADER, *(f"{when(r.seconds + 7200):%Y-%m-%dT%T}+02:00, {r.index}, {r.cells}" for r in ROWS)),
    "date between rounds": text_of(*(f"{when(r.seconds):%a %b %e %r UTC %Y}\n{HEADER[18:]}\n" * (r.index == 0) + r.cells for r in ROWS)),
    "other fields": text_of(f"{HEADER}, vbios_version, fan.speed [%]", *(f"{r.row}, 96.00.74, [N/A]" for r in ROWS)),
    "units of any length": text_of(f"{HEADER}, clocks_event_reasons_counters.sw_power_cap [microseconds]", *(f"{r.row}, 7 us" for r in ROWS)),
    "other units in the header": text_of(
        "timestamp, index, utilization.gpu (%), memory.used [GiB], power.draw [mW]",
        *(f"{r.stamp}, {r.index}, {r.util}, {r.mib / 1024}, {r.watts * 1000:.0f}" for r in ROWS),
    ),
    "other units in the cells": text_of(HEADER, *(f"{r.stamp}, {r.index}, {r.util}%, {r.mib * 1024} KiB, {r.watts}W" for r in ROWS)),
    "decimal commas": text_of(HEADER.replace(",", ";"), *(f"{r.stamp};{r.index};{r.util};{r.mib};" + f"{r.watts:.2f}".replace(".", ",") for r in ROWS)),
    "floats": text_of(f"{HEADER}, fan.speed", *(f"{r.stamp}, {r.index}.0, {r.util}.0, {r.mib}.0, {r.watts:.4E}, NaN" for r in ROWS)),
    "date and time apart": text_of(HEADER.replace("timestamp", "date, time"), *(r.row.replace(" ", ", ", 1) for r in ROWS)),
    "after a date": text_of(when(-60).ctime()) + CLEAN,
    "after one table": table(ROWS[:2]) + CLEAN,
}  # fmt: skip


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_csv_gives_the_same_figures(report, log, spelling):
    found = report(log(SPELLINGS[spelling]), "--json")
    assert reported(found) == close_to(ROWS)
    assert (found["start"], found["end"]) == ("2026-01-31T00:00:00.000Z", "2026-01-31T00:03:15.000Z")
    assert found["gpus"][0]["observed_seconds"] == 195


@pytest.mark.parametrize(
    ("gpu_count", "interval", "stagger"),
    [(1, 0.02, 0), (1, 0.1, 0), (1, 1000, 0), (2, 0.1, 0.02), (4, 15, 0.4), (8, 0.25, 0.02), (8, 1, 0)],
)
def test_rows_that_take_turns(report, log, gpu_count, interval, stagger):
    rows = readings(gpu_count, 60, interval, stagger)
    assert reported(report(log(text_of(NO_INDEX, *without_index(rows))), "--json")) == close_to(rows)


def test_one_gpu_at_uneven_times_is_not_taken_for_several(log):
    chance, seconds, rows = random.Random(3), 0, []
    for _ in range(300):
        seconds += chance.choice([0.1, 0.1, 0.11, 0.25])
        rows.append(Reading(seconds, 0, 50, 100, 70))
    snapshots, _ = read(log(text_of(NO_INDEX, *without_index(rows))))
    assert [len(snapshot.gpus) for snapshot in snapshots] == [1] * 300


def test_a_slow_gpu_does_not_split_its_round(report, log):
    rows = readings(4)
    rows[42:44] = [row._replace(seconds=row.seconds + 2) for row in rows[42:44]]
    assert reported(report(log(text_of(NO_INDEX, *without_index(rows))), "--json")) == close_to(rows)


@pytest.mark.parametrize("indexed", [True, False])
def test_torn_lines_are_counted_and_give_no_gpu_a_figure_of_another(log, indexed):
    rows, chance = readings(4, 200), random.Random(5)
    lines = [row.row for row in rows] if indexed else without_index(rows)
    for place in chance.sample(range(8, len(lines), 3), 30):
        lines[place] = chance.choice([lines[place][:27], lines[place][9:], lines[place][:30] + lines[place - 5]])
    snapshots, warning = read(log(text_of(HEADER if indexed else NO_INDEX, *lines)))
    gpus = [gpu for snapshot in snapshots for gpu in snapshot.gpus]
    assert "30 torn" in warning
    assert {(gpu.index, gpu.utilization_percent // 10) for gpu in gpus} == {(i, i) for i in range(4)}
    assert len(gpus) == 770 or f"{770 - len(gpus)} rows of an unknown GPU" in warning


def test_a_log_cut_anywhere_in_its_last_row_gives_no_wrong_figure(log):
    whole = text_of("timestamp, memory.used [MiB]", *(f"{row.stamp}, 41322" for row in readings(1, 3)))
    for missing in range(2, 25):
        snapshots, warning = read(log(whole[:-missing]))
        assert [snapshot.gpus[0].memory_used_bytes for snapshot in snapshots] == [41322 * MIB] * 2
        assert "1 torn" in warning


def test_a_cut_gzip_file_gives_what_comes_before(log):
    packed = gzip.compress(text_of(HEADER, *(row.row for row in readings(rounds=900))).encode())
    snapshots, warning = read(log(packed[: len(packed) // 2]))
    assert 200 < len(snapshots) < 460
    assert "cut short" in warning


def test_late_writes_are_put_in_order(report, log):
    path = log(text_of(HEADER, *(row.row for row in ROWS[:20] + ROWS[50:] + ROWS[20:50])))
    assert reported(report(path, "--json")) == close_to(ROWS)


def test_the_end_of_summer_time_loses_nothing(report, log):
    rows = readings(1, 100, 60)
    local = rows[:70] + [row._replace(seconds=row.seconds - 3600) for row in rows[70:]]
    found = report(log(text_of(HEADER, *(row.row for row in local))), "--json")
    assert reported(found) == close_to(rows)
    assert found["gpus"][0]["observed_seconds"] == 99 * 60


def test_a_break_between_runs_at_different_intervals_is_a_gap(report, log):
    later = [row._replace(seconds=row.seconds + 5000) for row in readings(1, 30, 60)]
    found = report(log(text_of(HEADER, *(row.row for row in readings(1, 30, 1) + later))), "--json")
    assert found["gpus"][0]["observed_seconds"] == 29 + 29 * 60


def test_each_field_lands_in_its_place(log):
    cells = {
        "timestamp": "2026/01/31 00:00:07.250", "index": "3", "name": "NVIDIA L4\x1b", "driver_version": "550.54.15",
        "utilization.gpu [%]": "61 %", "utilization.memory [%]": "17 %", "memory.free [MiB]": "2000 MiB",
        "memory.total [MiB]": "23034 MiB", "memory.reserved [MiB]": "334 MiB", "power.draw.instant [W]": "69.10 W",
        "power.draw [W]": "64.50 W", "power.limit [W]": "72.00 W", "temperature.gpu": "83", "fan.speed [%]": "[N/A]",
        "pstate": "P2", "clocks.current.sm [MHz]": "780 MHz", "clocks.max.sm [MHz]": "2040 MHz",
        "clocks_event_reasons.active": "0x0000000000000024", "pcie.link.gen.current": "4", "pcie.link.width.current": "8",
    }  # fmt: skip
    (snapshot,), _ = read(log(text_of(", ".join(cells), ", ".join(cells.values()))))
    (gpu,) = snapshot.gpus
    assert (snapshot.time, snapshot.driver, gpu.index, gpu.name) == (START + 7.25, "550.54.15", 3, "NVIDIA L4\ufffd")
    assert (gpu.utilization_percent, gpu.memory_bandwidth_percent, gpu.memory_used_bytes) == (61, 17, 20700 * MIB)
    assert (gpu.power_watts, gpu.power_limit_watts, gpu.temperature_celsius, gpu.fan_percent) == (64.5, 72, 83, None)
    assert (gpu.pstate, gpu.clock_mhz, gpu.clock_max_mhz, gpu.pcie_generation, gpu.pcie_width) == (2, 780, 2040, 4, 8)
    assert gpu.clock_reasons == ("power_cap", "software_thermal")
    assert gpu.process_count is None


def test_a_lost_gpu_is_a_finding(report, log):
    lost = [f"{row.stamp}, 0, [GPU is lost], [GPU is lost], [GPU is lost]" for row in readings(1)[20:]]
    found = report(log(text_of(HEADER, *(row.row for row in readings(1)[:20]), *lost)), "--json")
    assert "hardware" in [finding["kind"] for finding in found["findings"]]


@pytest.mark.parametrize("own_header", ["", "time,gpu,util_pct,mem_mb,watts\n"])
def test_query_gpu_stands_in_for_a_header(report, log, own_header):
    path = log(own_header + CLEAN.partition("\n")[2])
    assert "no header" in report(path, status=1)
    assert reported(report(path, "--query-gpu", FIELDS, "--json")) == close_to(ROWS)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("timestamp,index,utilization.gpu", "line 1: it has 5 cells for 3 fields"),
        ("timestamp,index,memory.used,utilization.gpu,power.draw", " MiB' is no utilization.gpu"),
    ],
)
def test_fields_that_do_not_fit_are_refused(report, log, fields, message):
    assert message in report(log(CLEAN.partition("\n")[2]), "--query-gpu", fields, status=1)


def test_what_is_not_nvidia_smis_reading_of_a_gpu_is_not_taken_for_one(report, log):
    assert "--query-compute-apps" in report(log("pid, used_gpu_memory [MiB]\n7, 1002 MiB\n"), status=1)
    (snapshot,), warning = read(log(f"timestamp, utilization.gpu [%], memory.used [%]\n{START}, 5, 31.5\n"))
    assert "memory.used [%] in an unknown unit" in warning
    assert (snapshot.gpus[0].utilization_percent, snapshot.gpus[0].memory_used_bytes) == (5, None)


@pytest.mark.parametrize("size", ["1.891", "1,891"])
def test_a_mark_that_may_part_thousands_is_not_guessed_at(report, log, size):
    assert f"'{size}' is no memory.used" in report(log(f"timestamp;memory.used [MiB]\n{START};{size}\n"), status=1)


def test_a_misspelt_field_is_named(report, log):
    misspelt = FIELDS.replace("utiliz", "utilis")
    assert "no use of utilisation.gpu" in report(log(CLEAN.partition("\n")[2]), "--query-gpu", misspelt)


def test_a_log_with_no_times_takes_an_interval_and_ends_when_it_was_written(report, log):
    path = log(text_of(HEADER[11:], *(f"{row.index}, {row.cells}" for row in ROWS)))
    os.utime(path, (0, START + 3600))
    assert "has no times" in report(path, status=1)
    found = report(path, "-n", "10", "--json")
    assert reported(found) == close_to(ROWS)
    assert (found["start"], found["end"]) == ("2026-01-31T00:53:30.000Z", "2026-01-31T01:00:00.000Z")


def test_with_neither_times_nor_an_index_it_says_what_it_assumed(report, log):
    assert "read as one GPU" in report(log(text_of(HEADER[18:], *(row.cells for row in readings(1)))), "-n", "1")
    assert "several GPUs" in report(log(text_of(HEADER[18:], *(row.cells for row in ROWS))), "-n", "1", status=1)


@pytest.mark.parametrize("date", ["%a %b %e %T UTC %Y", "%a %d %b %T GMT %Y", "%a %d %b %Y %r UTC", "%a, %d %b %Y %T +0000", "%s"])  # fmt: skip
def test_a_date_before_each_run_of_a_log_with_no_times(report, log, date):
    run = [HEADER[11:], *(f"{row.index}, {row.cells}" for row in ROWS)]
    path = log(text_of(when(0).strftime(date), *run, when(50000).strftime(date), *run))
    assert "-n 5" in report(path, status=1)
    found = report(path, "-n", "10", "--json")
    assert (found["start"], found["end"]) == ("2026-01-31T00:00:00.000Z", "2026-01-31T13:59:50.000Z")
    assert [use["observed_seconds"] for use in found["gpus"]] == [780, 780]


@pytest.mark.parametrize("narrow", [True, False])
def test_tables_among_other_output(report, log, narrow):
    rows = [row._replace(watts=round(row.watts)) for row in ROWS]
    rounds = [table(rows[n : n + 2], [(1, 4242, "/opt/my env/python", 1500 + n)], narrow) for n in range(0, 80, 2)]
    path = log("loading modules\n" + "epoch 1, 0.25, 17\n==== next ====\n".join(rounds))
    found = report(path, "--json")
    assert reported(found) == close_to(rows)
    assert (found["gpus"][1]["name"], found["gpus"][1]["memory_total_bytes"]) == ("Tesla V100-SXM2...", 32510 * MIB)
    (process,) = found["processes"]
    assert [process[key] for key in ("pid", "gpu", "command")] == [4242, 1, "/opt/my env/python"]
    assert process["gpu_memory_peak_bytes"] == 1578 * MIB
    assert "skipped" not in report(path)


def test_an_empty_list_beside_a_gpu_in_use_is_unknown(log):
    (snapshot,), _ = read(log(table([Reading(0, 0, 0, 3, 40), Reading(0, 1, 97, 9000, 250)])))
    assert [gpu.process_count for gpu in snapshot.gpus] == [0, None]


def test_a_table_cut_anywhere_gives_no_wrong_figure(log):
    first, second = (table([Reading(t, 0, 97, 9000, 250)], [(0, 4242, "python", 8990)]) for t in (0, 5))
    for size in range(0, len(second), 3):
        snapshots, _ = read(log(first + second[:size]))
        gpus = {(gpu.utilization_percent, gpu.memory_used_bytes) for snapshot in snapshots for gpu in snapshot.gpus}
        assert gpus == {(97, 9000 * MIB)}
        assert {process.gpu_memory_bytes for s in snapshots for process in s.processes} == {8990 * MIB}


def test_a_table_with_mig_slices_and_failed_sensors(log):
    text = text_of(
        "Sat Jan 31 00:00:00 2026",
        "| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15    CUDA Version: 12.4    |",
        "|   0  NVIDIA A30       On  |   00000000:CA:00.0 Off |                   On |",
        "|ERR!   30C    P0    N/A /  165W |      4100MiB /  24576MiB |     N/A   E. Process |",
        "|                  |                  |              Enabled |",
        "| MIG devices:                                     |",
        "|  0    5   0   1  |      4013MiB /  5952MiB    | 14      0 |  1   0    1    0    0 |",
        "|                  |         2MiB /  8191MiB  |           |                       |",
        "| Processes:                                       |",
        "|    0    5    0      77    C+G   ...bin/python        N/A      |",
    )
    (snapshot,), warning = read(log(text))
    (gpu,), (process,) = snapshot.gpus, snapshot.processes
    assert (gpu.utilization_percent, gpu.power_watts, gpu.fan_percent, gpu.ecc_uncorrected) == (None,) * 4
    assert (gpu.mig_mode, gpu.compute_mode, snapshot.cuda, warning) == (True, "exclusive", "12.4", "")
    assert [(part.index, part.memory_used_bytes) for part in gpu.instances] == [(1, 4013 * MIB)]
    assert (process.instance, process.type, process.gpu_memory_bytes) == (1, "C+G", None)


def test_a_folder_of_logs_is_a_list_of_nodes(report, log, tmp_path):
    log(CLEAN, "node a.csv")
    log(text_of(HEADER, *(row.row for row in readings(3))), "b.csv")
    jobs = report(tmp_path, "--json")["jobs"]
    assert {job["job"]: job["gpu_count"] for job in jobs} == {"node:node-a.csv": 2, "node:b.csv": 3}
    assert reported(report(tmp_path, "--job", "node:node-a.csv", "--json")) == close_to(ROWS)


def test_other_files_in_a_folder_hide_no_log(report, log, tmp_path):
    log(CLEAN, "a.csv")
    log(gzip.compress(CLEAN.encode()), "b.csv.gz")
    log(CLEAN, "c.log.1")
    log('{\n  "gpus": 8\n}\n', "config.json")
    log(gzip.compress(b'{"step": 1, "loss": 0.5}\n'), "metrics.jsonl.gz")
    log("loss: 0.5\n", "slurm-7.out")
    log("", "empty.txt")
    assert {job["job"] for job in report(tmp_path, "--json")["jobs"]} == {"node:a.csv", "node:b.csv.gz", "node:c.log.1"}
    assert "gputui:" not in report(tmp_path)


def test_memory_does_not_grow_with_the_log(log, tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "_STUDIED_ROWS", 100)

    def peak_bytes(count):
        log(text_of(HEADER, *(row._replace(mib=9, watts=70).row for row in readings(2, count))))
        tracemalloc.start()
        with Inputs([tmp_path]) as inputs, open(tmp_path / "scratch", "w+b") as inputs.scratch:
            (part,) = Catalog(inputs, print).parts()
            assert sum(1 for _ in part.reader(print).read()) == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(2000) < 1.2 * peak_bytes(500)


def test_a_log_can_be_replayed(log):
    with live("replay", log(table(ROWS[:2], [(1, 4242, "python", 1500)]))) as terminal:
        expect(terminal, "REPLAY", "V100", 4242)
