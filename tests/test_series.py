import random

import pytest

from gputui.clock import Steady
from gputui.history import UTILIZATION, Depth, History
from gputui.past import Past
from gputui.series import Series
from tests.timelines import START, gpu, process, snapshot


def filled(values, capacity=10_000, **options):
    series = Series(1, capacity, **options)
    for second, value in enumerate(values, 1):
        series.add(second, 1, [value])
    return series


def test_zooming_out_keeps_a_peak_of_one_sample():
    series = filled([100 if second == 1234 else 5 for second in range(3600)])
    assert sorted(series.peaks(0, 3600, 3600, 12)) == [5] * 11 + [100]


@pytest.mark.parametrize("seed", range(5))
def test_thinning_bounds_the_size_and_keeps_peak_and_mean(seed):
    values = random.Random(seed).choices([None, *range(1000)], k=5000)
    known = [value for value in values if value is not None]
    series = filled(values, capacity=64)
    assert len(series) <= 64
    assert series.total(0).mean == pytest.approx(sum(known) / len(known))
    assert series.total(0).peak == max(known) == max(filter(None, series.peaks(0, 5000, 5000, 10)))


def test_gaps_and_unknowns_are_blank_and_zero_is_not():
    series = filled([0, None, 7])
    series.add(6, 0, [9])
    assert series.peaks(0, 6, 6, 6) == [0, None, 7, None, None, 9]


def test_a_sample_fills_the_slots_that_it_covers():
    series = Series(1, 10)
    series.add(4, 0, [1])
    series.add(8, 4, [2])
    assert series.peaks(0, 8, 6, 6) == [None, 1, 2, 2, 2, 2]


def test_a_reused_pid_starts_a_new_history():
    history = History()
    history.add(snapshot(0, processes=[process(utilization_percent=90)]))
    host = history.add(snapshot(1, processes=[process(start_ticks=2, utilization_percent=5)]))
    assert [track.series.total(UTILIZATION).peak for track in host.processes.values()] == [5]
    assert [event.started for event in history.events] == [True, False]


def test_processes_that_ended_are_forgotten_in_the_end():
    history = History(Depth(100, 100, 1000))
    for second in range(1000):
        host = history.add(snapshot(second, processes=[process(pid=second + 1)]))
    assert host.process(process(pid=999).key).ended
    assert host.process(process(pid=1).key) is None


def test_the_past_gives_back_each_sample_and_nothing_in_a_gap():
    past = Past()
    for second in [*range(1000), 2000]:
        past.add(snapshot(second, [gpu(util=second % 100)]))
    assert past.at(START + 437.5)[0].gpus[0].utilization_percent == 37
    assert past.at(START + 1500) == []
    assert (past.step(START + 1500, False), past.step(START + 1500, True)) == (START + 999, START + 2000)


def test_the_past_is_thinned_to_its_budget(monkeypatch):
    monkeypatch.setattr("gputui.past._BUDGET_BYTES", 20_000)
    past = Past()
    for second in range(10_000):
        past.add(snapshot(second))
    kept = [second for second in range(0, 10_000, 50) if past.at(START + second)]
    assert kept[0] == 0 and kept[-1] == 9950 and len(kept) < 100


def test_a_clock_that_is_set_back_keeps_its_pace():
    assert list(map(Steady(), [100, 105, 50, 55, 200])) == [100, 105, 110, 115, 200]
