"""The live view judges a steady job seldom, and must still be quick to see it change."""

import pytest

from tests.findings.stories import checkpointing, rank, ranks, resting, samples, training
from tests.timelines import START, process, watched


def shown(at, seconds):
    """For each second, the findings that were active."""
    pipeline = watched([])
    return {round(each.time - START): pipeline.add(each).findings for each in samples(at, seconds, 1)}


def times_of(kind, findings):
    return [t for t, active in findings.items() if any(each.kind == kind for each in active)]


@pytest.mark.parametrize("stop", [600, 611, 622])
def test_a_stall_or_a_wait_comes_after_a_patience_and_a_stall_goes_with_the_work(stop):
    stalled = times_of("stalled", shown(lambda t: [resting() if stop <= t < 900 else training()], 950))
    assert stop + 119 <= stalled[0] <= stop + 124
    assert 899 <= stalled[-1] <= 904
    waiting = times_of("waiting", shown(lambda t: (checkpointing(t >= stop), ranks()), 800))
    assert stop + 119 <= waiting[0] <= stop + 124


@pytest.mark.parametrize("start", [600, 611, 622])
def test_a_gpu_that_takes_up_work_is_no_longer_idle(start):
    idle = times_of("idle", shown(lambda t: ([training(), (resting if t < start else training)(1)], ranks(2)), 700))
    assert start - 1 <= idle[-1] <= start + 4


def test_a_finding_names_no_process_that_has_ended():
    findings = shown(lambda t: ([training(util=20)], [rank(0), process(101 if t < 611 else 102)]), 612)
    assert [each.pids for each in findings[610] + findings[611]] == [(100, 101), (100, 102)]


def test_a_mean_that_sinks_under_its_threshold_is_seen_within_half_a_minute():
    underused = times_of("underused", shown(lambda t: [training(util=90 if t < 900 else 10)], 1300))
    assert 1200 <= underused[0] <= 1200 + 15 + 34  # the window begins at a segment's edge
