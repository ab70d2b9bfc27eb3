"""Logs of nvidia-smi that several nodes wrote, or that were joined in any order."""

import random

import pytest

from tests.recording.smi import HEADER, Reading, close_to, readings, reported, table, text_of, when

BUSY = [row._replace(util=90 + row.util % 10, mib=40000) for row in readings(2, 60)]


def idle(offset):
    return [row._replace(seconds=row.seconds + offset, util=0, mib=3, watts=50) for row in BUSY]


def in_turn(*nodes):
    """As they reach one file: each node's round, then the next node's. Gives each row with its node's number."""
    return [
        (n, row) for start in range(0, len(BUSY), 2) for n, rows in enumerate(nodes) for row in rows[start : start + 2]
    ]


def hosts(found):
    return [(use["host"], use["index"], use["observed_seconds"]) for use in found["gpus"]]


BOTH = in_turn(BUSY, idle(0.05))
UNTIMED = HEADER.removeprefix("timestamp, ")
NAMED = {
    "a host column": text_of(f"{HEADER}, Hostname", *(f"{row.row}, gpu-{n}" for n, row in BOTH)),
    "a name before each line": text_of(f"gpu-0, {HEADER}", f"gpu-1, {HEADER}", *(f"gpu-{n}, {row.row}" for n, row in BOTH)),
    "pdsh": text_of(f"gpu-0: {HEADER}", f"gpu-1: {HEADER}", *(f"gpu-{n}: {row.row}" for n, row in BOTH)),
    "one header for all": text_of(HEADER, *(f"gpu-{n}: {row.row}" for n, row in BOTH)),
    "one date for all": text_of(
        f"host, {UNTIMED}",
        *(f"{when(r.seconds).ctime()}\n" * (n + r.index == 0) + f"gpu-{n}, {r.index}, {r.cells}" for n, r in BOTH),
    ),
}  # fmt: skip


@pytest.mark.parametrize("form", NAMED)
def test_named_hosts_are_kept_apart(report, log, form):
    found = report(log(NAMED[form]), "--all", "--json")
    assert hosts(found) == [("gpu-0", 0, 295), ("gpu-0", 1, 295), ("gpu-1", 0, 295), ("gpu-1", 1, 295)]
    assert reported(found) == close_to(BUSY, idle(0))


def labelled(number, text):
    return "".join(f"{number:2}: {line}" for line in text.splitlines(keepends=True))


LABELLED = {
    "csv": text_of(f" 0: {HEADER}", "loss: 0.25", f" 1: {HEADER}", *(f" {n}: {row.row}" for n, row in BOTH)),
    "the script's date": "".join(
        f"{when(r.seconds).ctime()}\n" * (n + r.index == 0) + labelled(n, f"{UNTIMED}\n" * (r.index == 0) + f"{r.index}, {r.cells}\n")
        for n, r in BOTH
    ),
    "tables": "".join(labelled(n, table(rows[at : at + 2])) for at in range(0, 120, 2) for n, rows in enumerate([BUSY, idle(0)])),
}  # fmt: skip


@pytest.mark.parametrize("form", LABELLED)
def test_each_task_of_srun_is_a_node(report, log, form):
    path = log(LABELLED[form])
    found = report(path, "--all", "--json")
    assert hosts(found) == [(f"gpu.log-task{task}", index, 295) for task in (0, 1) for index in (0, 1)]
    assert reported(found) == close_to(BUSY, idle(0), within=0.5)  # a table has whole watts
    assert reported(report(path, "--job", "node:gpu.log-task1", "--json")) == close_to(idle(0))


def test_tasks_on_one_node_count_its_gpus_once_if_there_are_uuids(report, log):
    lines = [f"{task}: {row.row}, GPU-{row.index}" for row in BUSY for task in range(4)]
    found = report(log(text_of(f"{HEADER}, uuid", *lines)), "--json")
    assert [use["observed_seconds"] for use in found["gpus"]] == pytest.approx([295, 295], abs=0.1)


def test_uuids_tell_nodes_apart_that_were_joined(report, log):
    lines = [f"{row.row}, GPU-{n}-{row.index}" for n, rows in enumerate([BUSY, idle(2)]) for row in rows]
    found = report(log(text_of(f"{HEADER}, uuid", *lines)), "--json")
    assert reported(found) == close_to(BUSY, idle(0))


def same_memory(rows):
    return [row._replace(mib=40000) for row in rows]


def rows_of(*nodes):
    return [row.row for _, row in in_turn(*nodes)]


AN_HOUR = [Reading(t, 0, 90, 40000, 250) for t in range(0, 3600, 30)]
MIXED = {
    "moments apart": text_of(HEADER, *rows_of(BUSY, idle(0.05))),
    "at the same time": text_of(HEADER, *rows_of(BUSY, idle(0))),
    "half an interval apart": text_of(HEADER, *rows_of(BUSY, idle(2.5))),
    "with the same memory": text_of(HEADER, HEADER, *rows_of(BUSY, same_memory(idle(2.5)))),
    "one of six differs": text_of(*[HEADER] * 6, *rows_of(*[BUSY] * 5, idle(0.05))),
    "one after the other": text_of(HEADER, *(row.row for row in BUSY), HEADER, *(row.row for row in idle(2.5))),
    "an hour each": text_of(HEADER, *(row.row for row in AN_HOUR), *(row._replace(mib=3).row for row in AN_HOUR)),
    "no index": text_of(HEADER.replace(" index,", ""), *(f"{r.stamp}, {r.cells}" for _, r in in_turn(BUSY, idle(2.5)))),
    "tables": "".join(table(rows[at : at + 2]) for at in range(0, 120, 2) for rows in (BUSY, idle(1))),
}


@pytest.mark.parametrize("form", MIXED)
def test_nodes_that_cannot_be_told_apart_are_refused(report, log, form):
    assert "seems to mix several nodes" in report(log(MIXED[form]), status=1)


@pytest.mark.parametrize("loggers", [2, 6])
def test_loggers_that_agree_are_one_machine(report, log, loggers):
    copies = [[row._replace(seconds=row.seconds + 0.02 * n) for row in BUSY] for n in range(loggers)]
    path = log(text_of(*[HEADER] * loggers, *rows_of(*copies)))
    assert "several loggers" in report(path)
    found = report(path, "--json")
    assert reported(found) == close_to(BUSY, within=0.2)
    assert found["gpus"][0]["observed_seconds"] == pytest.approx(295, abs=0.2)


def test_one_restless_gpu_is_not_taken_for_several(report, log):
    chance = random.Random(1)
    rows = [Reading(t, 0, t % 2 * 100, chance.choice([3, 9000]), 50 + t % 2 * 200) for t in range(600)]
    path = log(text_of(HEADER, *(row.row for row in rows)))
    assert reported(report(path, "--json")) == close_to(rows)
    assert "gputui:" not in report(path)


def day(number, util, seconds=1800):
    return [Reading(number * 86400 + t, 0, util, 20000, 30 + 2 * util) for t in range(0, seconds, 10)]


ORDERS = {
    "newest first": [HEADER, *(r.row for r in day(2, 90)), HEADER, *(r.row for r in day(1, 80)), HEADER, *(r.row for r in day(0, 0))],
    "with one header": [HEADER, *(r.row for r in day(1, 80) + day(2, 90) + day(0, 0))],
    "sorted downwards": [HEADER, *(r.row for r in reversed(day(0, 0) + day(1, 80) + day(2, 90)))],
}  # fmt: skip


@pytest.mark.parametrize("order", ORDERS)
def test_days_give_one_report_in_any_order(report, log, order):
    wanted = report(log(text_of(HEADER, *(row.row for row in day(0, 0) + day(1, 80) + day(2, 90)))), "--json")
    assert wanted["gpus"][0]["observed_seconds"] == 3 * 1790
    assert report(log(text_of(*ORDERS[order])), "--json") == wanted


def test_half_hours_joined_newest_first_are_not_the_end_of_summer_time(report, log):
    earlier = day(0, 0)
    later = [row._replace(seconds=row.seconds + 1800) for row in day(0, 90)]
    found = report(log(text_of(HEADER, *(row.row for row in later + earlier))), "--json")
    assert (found["start"], found["end"]) == ("2026-01-31T00:00:00.000Z", "2026-01-31T00:59:50.000Z")


@pytest.mark.parametrize(
    ("title", "cell", "limit"), [("uuid", "GPU-{}", "1,024 GPUs"), ("host", "gpu{}", "1,024 hosts")]
)
def test_there_is_a_limit_to_gpus_and_hosts(report, log, title, cell, limit):
    lines = [f"{row.row}, {cell.format(n)}" for n, row in enumerate(readings(1, 1025))]
    assert limit in report(log(text_of(f"{HEADER}, {title}", *lines)), status=1)
