import pytest

from gputui.model.finding import Rank
from tests.findings.stories import (
    HOT,
    alone,
    began,
    checkpointing,
    empty,
    findings,
    kinds,
    only,
    rank,
    ranks,
    resting,
    samples,
    spinning,
    training,
)  # fmt: skip
from tests.timelines import START, built, story, watched


def saving(seconds_of_60, start=0):
    return lambda t: (checkpointing(t >= start and t % 60 >= 60 - seconds_of_60), ranks())


@pytest.mark.parametrize(("seconds", "severity", "share"), [(18, "note", "30%"), (42, "warning", "70%")])
def test_the_share_of_time_decides_the_severity(seconds, severity, share):
    found = only(saving(seconds), 1202)
    assert (found.kind, found.severity, found.waits_for) == ("waiting", severity, (Rank("gpu01", 0, 100, 0),))
    assert f"3 GPUs spend {share} of their time waiting for rank 0 (GPU 0)" in found.message
    assert "checkpoints" in found.advice


def test_it_is_dated_from_the_first_wait():
    assert began(only(saving(26, start=1200), 2000)) == 1234


def test_one_wait_that_lasts_is_a_warning():
    found = only(lambda t: (checkpointing(t >= 900), ranks(state="disk-sleep")), 1100)
    assert (found.kind, found.severity, began(found)) == ("waiting", "warning", 900)
    assert "has lasted 3m, while that rank is blocked on I/O" in found.message


def test_a_rank_that_ended_is_named():
    def at(t):
        if t < 100:
            return checkpointing(False), ranks()
        return [spinning(0), empty(1, allocated_to="7"), spinning(2), spinning(3)], [rank(0), rank(2), rank(3)]

    found = only(at)
    assert (found.kind, found.severity, found.waits_for) == ("waiting", "warning", (Rank("gpu01", 1, 101, 1),))
    assert "3 GPUs wait for rank 1 (GPU 1), which has ended" in found.message


def behind(slow_watts=310.0, fast_watts=330.0, **slow):
    fast = [training(index, util=99, power_watts=fast_watts, sm_activity_percent=40) for index in range(3)]
    return [*fast, training(3, util=40, power_watts=slow_watts, **slow)]


def test_a_slow_rank_is_found_by_the_power_of_the_others():
    found = only(lambda t: (behind(), ranks()))
    assert (found.severity, found.waits_for[0].gpu) == ("warning", 3)
    assert "60% of their time" in found.message
    assert "sets the pace" in found.advice


def test_waiting_for_a_hot_gpu_is_one_trouble():
    assert kinds(lambda t: (behind(**HOT), ranks())) == [("throttled", "warning")]


def test_the_rank_may_be_on_another_node():
    a = samples(lambda t: [(spinning if t % 60 > 20 else training)(index) for index in range(4)], host="a")
    b = samples(lambda t: (checkpointing(t % 60 > 20), [rank(n, rank=n + 4) for n in range(4)]), host="b")
    (found,) = story(sample for pair in zip(a, b) for sample in pair)
    assert found.waits_for == (Rank("b", 0, 100, 4),)
    assert "7 GPUs spend 62% of their time waiting for rank 4 (b GPU 0)" in found.message


def test_no_rank_is_blamed_when_all_in_view_wait():
    found = only(lambda t: [(spinning if t % 60 > 35 else training)(index) for index in range(4)], 900)
    assert (found.kind, found.waits_for) == ("waiting", ())


def test_a_log_with_no_processes_and_no_limit_names_the_gpu():
    bare = {"power_limit_watts": None, "memory_bandwidth_percent": None}
    gpus = [resting(0, util=3, power_watts=139.0, **bare), *(spinning(index, **bare) for index in (1, 2, 3))]
    assert only(lambda t: (gpus, [])).waits_for == (Rank("gpu01", 0, None, None),)


def test_a_wait_that_turns_into_a_hang_is_one_finding():
    def at(t):
        return checkpointing(t >= 300) if t < 450 else [spinning(index) for index in range(4)]

    assert [kind for kind, _ in kinds(at, 900)][-1] == "stalled"
    assert [finding.kind for finding in watched(samples(at, 900)).log.active()] == ["stalled"]


SEEDS = [alone(f"python train.py --seed {n}", pid=n + 1, gpu=n) for n in range(4)]
QUIET = {
    "short checkpoints": saving(6),
    "one checkpoint": lambda t: checkpointing(300 < t < 400),
    "a barrier while rank 0 prepares the data": lambda t: (
        [resting(0), *map(spinning, (1, 2, 3))] if t < 300 else checkpointing(False)
    ),
    "the others do more work": lambda t: behind(fast_watts=560.0),
    "all at their power limit": lambda t: behind(660.0, 690.0),
    "one of many spins": lambda t: [spinning(0), training(1), training(2), training(3)],
}


@pytest.mark.parametrize("case", QUIET)
def test_near_misses(case):
    assert findings(QUIET[case], 900) == []


def test_separate_runs_do_not_wait_for_each_other():
    assert "waiting" not in dict(kinds(lambda t: (behind(), SEEDS)))


def test_copies_of_one_command_wait_for_each_other_only_under_a_launcher():
    def waits(**values):
        copies = [alone("python sweep.py", pid=n + 1, gpu=n, **values) for n in range(4)]
        return "waiting" in dict(kinds(lambda t: (behind(), copies)))

    assert (waits(), waits(rank_group="master gpu01:29500")) == (False, True)


def test_a_hang_that_is_found_later_comes_within_six_samples_and_is_dated_by_the_log():
    def at(t):
        return checkpointing(True), ranks(log_age_seconds=600 + t, running_seconds=9000 + t)

    (found,) = watched(samples(at, 6, 1)).log.active()
    assert (found.kind, found.severity, began(found), found.waits_for[0].rank) == ("waiting", "warning", -600, 0)
    assert "100% of their time waiting for rank 0 (GPU 0), which has cost 10m" in found.message
    assert only(at, 6, 1).message == found.message


def test_a_checkpoint_that_was_under_way_when_first_seen_is_no_hang():
    def at(t):
        return checkpointing(t < 20), ranks(log_age_seconds=600 + t if t < 20 else 1, running_seconds=9000 + t)

    assert findings(at) == []


def test_a_wait_within_each_step_costs_only_its_share():
    report = built(samples(lambda t: (behind(), ranks()), 402)).build(None)
    times = report.per_job[0].times
    assert (round(times["waiting"]), round(times["working"])) == (238, 162)  # 1 - 40/99 of 400 s
    assert "which has cost 3m" in report.findings[0].message


def test_a_rank_that_came_back_has_not_ended():
    def at(t):
        if 100 <= t < 110:
            return [training(0), empty(1, allocated_to="7"), training(2), training(3)], [rank(0), rank(2), rank(3)]
        restarted = rank(1, start_ticks=2 if t > 100 else 1)
        return [(spinning if t > 130 else training)(n) for n in range(4)], [rank(0), restarted, rank(2), rank(3)]

    found = only(at)
    assert (found.kind, found.waits_for) == ("stalled", ())
    assert "ended" not in found.message


def test_the_rank_that_is_awaited_now_is_named_and_not_an_earlier_one():
    def at(t):
        gpus = checkpointing(t % 60 > 20)
        return gpus if t < 1200 else [*map(spinning, (0, 1, 2)), resting(3)], ranks()

    assert [each.rank for each in only(at, 1400).waits_for] == [3]


def test_a_long_wait_that_is_over_stays_a_warning_in_the_report():
    found = only(lambda t: (checkpointing(900 <= t < 1200), ranks(state="disk-sleep")), 9000, 10)
    assert (found.severity, began(found), found.until - START) == ("warning", 900, 1190)
    assert "The longest wait lasted 5m, while that rank was blocked on I/O" in found.message
