import random

import pytest

from gputui.base.clock import Steady
from gputui.history.archive import Archive
from gputui.history.gpu import Depth
from gputui.history.index import History
from gputui.history.series import Series
from gputui.model.metrics import MEMORY, PROCESS_UTILIZATION, UTILIZATION
from tests.timelines import START, gpu, process, snapshot


def reading(value):
    return gpu(util=value, memory_used_bytes=value)


def filled(values, capacity=10_000, **options):
    series = Series((UTILIZATION, MEMORY), capacity, **options)
    for second, value in enumerate(values, 1):
        series.add(second, 1, reading(value))
    return series


@pytest.mark.parametrize("capacity", [10_000, 200])
def test_a_column_is_the_mean_of_utilization_and_the_peak_of_memory(capacity):
    series = filled([100 if second % 8 == 0 else 4 for second in range(4096)], capacity)
    assert series.columns(UTILIZATION, 4096, 4096, 8) == pytest.approx([16] * 8)
    assert series.columns(MEMORY, 4096, 4096, 8) == [100] * 8


def test_a_mean_weighs_each_sample_by_its_time():
    series = filled([90])
    series.add(10, 9, reading(10))
    assert series.columns(UTILIZATION, 10, 10, 1) == [18]


@pytest.mark.parametrize("seed", range(5))
def test_thinning_bounds_the_size_and_keeps_peak_and_mean(seed):
    values = random.Random(seed).choices([None, *range(1000)], k=5000)
    known = [value for value in values if value is not None]
    series = filled(values, capacity=64)
    assert len(series) <= 64
    assert series.total(UTILIZATION).mean == pytest.approx(sum(known) / len(known))
    assert series.total(UTILIZATION).peak == max(known)
    assert max(filter(None, series.columns(MEMORY, 5000, 5000, 10))) == max(known)


def test_thinning_can_keep_each_stretchs_range():
    values = random.Random(2).choices([None, *range(10, 90)], k=5000)
    values[7], values[1500] = 2, 99
    stretches = filled(values, capacity=200, ranges=True).stretches(UTILIZATION, 1024)
    assert [(each.low, each.high) for each in stretches] == [(2, 89), (10, 99), (10, 89), (10, 89), (10, 89)]


@pytest.mark.parametrize("horizon", [30, 2048])
def test_what_is_past_the_horizon_leaves_the_graph_and_stays_in_the_totals(horizon):
    series = filled(range(10_000), capacity=128, horizon=horizon, ranges=True)
    stretches = series.stretches(UTILIZATION)
    assert len(stretches) <= 128
    assert 10_000 - horizon - 512 < stretches[0].start <= 10_000 - horizon
    assert all(earlier.end == later.start for earlier, later in zip(stretches, stretches[1:]))
    assert all((each.low, each.high) == (each.start, each.end - 1) for each in stretches)
    assert [each.mean for each in stretches] == pytest.approx([(each.low + each.high) / 2 for each in stretches])
    assert series.total(UTILIZATION) == (10_000, sum(range(10_000)), 9999)


def test_gaps_and_unknowns_are_blank_and_zero_is_not():
    series = filled([0, None, 7])
    series.add(6, 0, reading(9))
    assert series.columns(UTILIZATION, 6, 6, 6) == [0, None, 7, None, None, 9]


def test_a_sample_fills_the_columns_that_it_covers():
    series = filled([])
    series.add(4, 0, reading(1))
    series.add(8, 4, reading(2))
    assert series.columns(UTILIZATION, 8, 6, 6) == [None, 1, 2, 2, 2, 2]


def test_a_metric_that_a_series_does_not_hold_is_an_error():
    with pytest.raises(KeyError):
        filled([5]).total(PROCESS_UTILIZATION)


def test_a_reused_pid_starts_a_new_history():
    history = History()
    history.add(snapshot(0, processes=[process(utilization_percent=90)]))
    host = history.add(snapshot(1, processes=[process(start_ticks=2, utilization_percent=5)]))
    assert [each.series.total(PROCESS_UTILIZATION).peak for each in host.processes.values()] == [5]
    assert [event.started for event in history.events] == [True, False]


def test_processes_that_ended_are_forgotten_in_the_end():
    history = History(Depth(100, 100, 1000))
    for second in range(1000):
        host = history.add(snapshot(second, processes=[process(pid=second + 1)]))
    assert host.process(process(pid=999).key).ended
    assert host.process(process(pid=1).key) is None


def test_the_past_gives_back_each_sample_and_nothing_in_a_gap():
    past = Archive()
    for second in [*range(1000), 2000]:
        past.add(snapshot(second, [gpu(util=second % 100)]))
    assert past.at(START + 437.5)[0].gpus[0].utilization_percent == 37
    assert past.at(START + 1500) == []
    assert (past.step(START + 1500, False), past.step(START + 1500, True)) == (START + 999, START + 2000)


def test_the_past_is_thinned_to_its_budget(monkeypatch):
    monkeypatch.setattr("gputui.history.archive._BUDGET_BYTES", 20_000)
    past = Archive()
    for second in range(10_000):
        past.add(snapshot(second))
    kept = [second for second in range(0, 10_000, 50) if past.at(START + second)]
    assert kept[0] == 0 and kept[-1] == 9950 and len(kept) < 100


def test_a_clock_that_is_set_back_keeps_its_pace():
    assert list(map(Steady(), [100, 105, 50, 55, 200])) == [100, 105, 110, 115, 200]
