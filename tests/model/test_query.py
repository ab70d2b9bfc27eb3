"""Filters and sorting, as people type them."""

import pytest

from gputui.model.columns import column_named
from gputui.model.finding import Finding
from gputui.model.query import Query
from gputui.model.table import Order
from tests.timelines import ME, gpu, process, snapshot

NODE = snapshot(
    0,
    [gpu(0, bus_id="00000000:18:00.0"), gpu(1, bus_id="00000000:2A:00.0")],
    [
        process(11, 0, job="90", gpu_memory_bytes=5, rank=10, orphan=True),
        process(12, 0, user="mail", uid=8, job="124", array_job="123_4", command="namd2 games", gpu_memory_bytes=None),
        process(13, 1, user="news", uid=ME, job="100", gpu_memory_bytes=5, rank=1, notebook="Thesis.ipynb"),
        process(14, 1, user=None, uid=None, job=None, command=None, gpu_memory_bytes=9),
    ],
)


@pytest.mark.parametrize(
    ("query", "pids"),
    [
        (Query(mine=True), [13]), (Query(users=("MAIL", "5")), [11, 12]), (Query(jobs=("123_4",)), [12]),
        (Query(jobs=("123",)), [12]), (Query(jobs=("12",)), []), (Query(gpus=("2a:00.0",)), [13, 14]),
        (Query(gpus=("gpu-00000000",)), [11, 12]), (Query(search="GAMES"), [11, 12]), (Query(search="user: games"), [11]),
        (Query(search="gpu:1 train"), [13]), (Query(search="job:90,100"), [11, 13]), (Query(search="[/"), []),
        (Query(search="thesis"), [13]), (Query(search="orphan"), [11]), (Query(search="rank:1"), [13]), (Query(search="rank:none"), []),
    ],
)  # fmt: skip
def test_filters(query, pids):
    assert [p.pid for p in query.narrow(NODE).processes] == pids


@pytest.mark.parametrize(
    ("column", "reverse", "pids"),
    [("", False, [13, 11, 12, 14]), ("GPU MEM", False, [14, 11, 13, 12]), ("mem", True, [11, 13, 14, 12]), ("job", False, [11, 13, 12, 14]),
     ("rank", False, [13, 11, 12, 14])],
)  # fmt: skip
def test_sorting_is_stable_with_unknowns_last(column, reverse, pids):
    assert [row.process.pid for row in Order(column_named(column), reverse).rows([NODE])] == pids


@pytest.mark.parametrize(("severity", "admitted"), [("critical", True), ("warning", False)])
def test_a_critical_fault_outlives_the_process_that_it_killed(severity, admitted):
    fault = Finding(kind="hardware", severity=severity, gpus=(0,), pids=(99,), since=NODE.time, message="", advice="")
    query = Query(mine=True)
    assert query.admits_finding(fault, query.narrow(NODE)) == admitted
