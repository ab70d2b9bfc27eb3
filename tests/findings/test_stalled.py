import random

import pytest

from gputui.base.units import GIB
from tests.findings.stories import (
    OLD,
    alone,
    began,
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
from tests.timelines import START, built, gpu, process, watched

UNLISTED = {"power_limit_watts": None, "memory_bandwidth_percent": None, "uuid": None}


def hangs(t, count=4, at=100, **values):
    state = training if t < at else spinning
    return [state(index, **values) for index in range(count)]


@pytest.mark.parametrize("interval", [1, 5, 30])
def test_ranks_that_all_spin_are_one_warning_from_when_they_stopped(interval):
    found = only(lambda t: hangs(t, at=300), 600, interval)
    assert (found.kind, found.severity, found.gpus, found.job) == ("stalled", "warning", (0, 1, 2, 3), "7")
    assert began(found) == 300
    assert "GPUs 0 to 3 read 100% but do no work, at 146W against up to 540W before" in found.message


def test_a_hang_is_found_in_a_log_with_no_processes_limit_or_bandwidth():
    found = only(lambda t: (hangs(t, **UNLISTED), []))
    assert (found.kind, found.gpus, found.pids) == ("stalled", (0, 1, 2, 3), ())


def test_a_job_found_hung_is_dated_by_its_log():
    gpus = [spinning(0), resting(1), resting(2), resting(3)]
    found = only(lambda t: (gpus, ranks(log_age_seconds=3600 + t, **OLD)), 150)
    assert (found.kind, began(found)) == ("stalled", -3600)
    assert "GPUs 1 to 3 are at 0%" in found.message
    assert "Its log was last written 1h02m ago" in found.message


def test_a_job_found_hung_is_reported_within_seconds():
    found = only(lambda t: (hangs(t, at=0), ranks(log_age_seconds=134 + t, running_seconds=250 + t)), 14)
    assert (found.kind, began(found)) == ("stalled", -134)


def test_an_old_reading_of_sm_activity_does_not_delay_a_hang():
    assert began(only(lambda t: hangs(t, sm_activity_percent=77 if t < 130 else 9))) == 100


def test_stacks_are_not_advised_once_the_job_has_ended():
    found = only(lambda t: (hangs(t), ranks(stacks_readable=True)) if t < 300 else ([empty()], []))
    assert found.advice.endswith("took another branch.")


def test_a_log_that_only_ever_held_its_first_lines_dates_nothing():
    assert began(only(lambda t: (hangs(t, at=0), ranks(log_age_seconds=86000, **OLD)), 150)) == 0


def test_a_hang_on_two_nodes_is_one_finding():
    both = zip(samples(hangs, host="a"), samples(lambda t: (hangs(t, 2), [rank(0, start_ticks=9), rank(1)]), host="b"))
    log = watched(sample for pair in both for sample in pair).log
    (found,) = log.active()
    assert [(place.host, place.gpus) for place in found.places] == [("a", (0, 1, 2, 3)), ("b", (0, 1))]
    assert "6 GPUs on 2 nodes" in found.message
    (seen,) = log.active("b")
    assert (seen.host, seen.gpus, seen.pids, seen.id) == ("b", (0, 1), (100, 101), found.id)
    assert found.concerns_gpu("a", 3)
    assert not found.concerns_gpu("b", 3)


@pytest.mark.parametrize(("readable", "advised"), [(True, True), (False, False), (None, False)])
def test_stacks_are_advised_only_where_they_can_be_had(readable, advised):
    found = only(lambda t: (hangs(t), ranks(stacks_readable=readable)))
    assert ("gputui stacks --job 7" in found.advice) == advised


@pytest.mark.parametrize(
    ("state", "cpu", "words"),
    [("running", 100, "spinning"), ("disk-sleep", 0, "blocked on I/O"), ("stopped", 0, "stopped"), ("sleeping", 0, "asleep")],
)  # fmt: skip
def test_a_fall_to_zero_says_what_the_processes_do(state, cpu, words):
    processes = [process(10 + number, number // 2, state=state, cpu_percent=cpu) for number in range(4)]
    found = only(lambda t: ([gpu(index, util=65 * (t < 80)) for index in range(2)], processes))
    assert (found.kind, found.gpus, found.pids, began(found)) == ("stalled", (0, 1), (10, 11, 12, 13), 80)
    assert f"fell from 65% to 0%; 4 processes are {words}" in found.message
    assert "2 sharing each GPU" in found.message


@pytest.mark.parametrize(("neighbours", "words"), [(0, "alone on the GPU"), (2, "with 3 sharing the GPU")])
def test_a_fall_to_zero_counts_the_processes_of_other_jobs_on_the_gpu(neighbours, words):
    others = [process(200 + number, job="8", utilization_percent=0) for number in range(neighbours)]
    found = findings(lambda t: ([gpu(util=90 * (t < 80))], [process(utilization_percent=90 * (t < 80)), *others]))
    (stall,) = [each for each in found if each.kind == "stalled"]
    assert f"1 process is spinning on a CPU, {words}." in stall.message


def test_a_trainer_that_also_draws_can_stall():
    assert kinds(lambda t: ([gpu(util=80 * (t < 80))], [alone(type="C+G")])) == [("stalled", "warning")]


def test_one_gpu_that_stops_moving_memory_has_stalled_without_a_power_reading():
    assert "with no memory traffic" in only(lambda t: hangs(t, 1, power_watts=None)).message


def test_a_hang_stays_one_finding_when_the_spinning_stops():
    found = only(lambda t: hangs(t) if t < 500 else [resting(index) for index in range(4)], 700)
    assert (began(found), found.until, found.periods) == (100, None, ())


def test_late_readings_do_not_hide_a_hang():
    assert began(only(lambda t: hangs(t, stale_seconds=2 if t % 30 == 0 else None))) == 100


def test_one_gpu_of_a_job_can_stall_alone():
    found = only(lambda t: [gpu(0), gpu(1), gpu(2, util=90 * (t <= 200))], 1000)
    assert (found.kind, found.gpus, began(found)) == ("stalled", (2,), 202)


def test_a_stall_ends_when_work_resumes():
    found = only(lambda t: [gpu(util=0 if 80 <= t < 300 else 90)])
    assert found.until - START == pytest.approx(300, abs=8)


def test_stalls_that_come_and_go_are_one_finding_with_their_share():
    found = only(lambda t: [gpu(util=90 * (t % 1000 < 700))], 4000, 10)
    assert [period.since - START for period in found.periods] == [700, 1700, 2700, 3700]
    assert "came and went 4 times, for 30% of the job's time" in found.message


def test_a_repeat_keeps_its_identity_until_it_is_much_longer():
    pipeline, ids = watched([]), {}
    for sample in samples(lambda t: [gpu(util=90 * (t % 1000 < 800 and t < 2800))], 3600, 10):
        pipeline.add(sample)
        for finding in pipeline.log.active():
            ids.setdefault(finding.id, sample.time - START)
    assert list(ids.values()) == [pytest.approx(920, abs=20), pytest.approx(3200, abs=40)]


def test_a_starved_job_that_stops_for_good_has_stalled():
    found = findings(lambda t: [gpu(util=100 * (t % 10 == 0 and t < 400))], 700)
    assert [(finding.kind, began(finding)) for finding in found] == [("stalled", 392)]


def bursts(share, seed):
    noise = random.Random(seed)
    return lambda t: [gpu(util=80 * (noise.random() < share))]


@pytest.mark.parametrize(
    ("at", "interval"),
    [(lambda t: [gpu(util=100 * (t % 400 < 20))], 5), (bursts(0.06, 1), 5), (bursts(0.3, 2), 60), (bursts(0.15, 3), 15)],
)  # fmt: skip
def test_rare_bursts_are_underused_and_not_stalled(at, interval):
    assert kinds(at, 1000 * interval, interval) == [("underused", "note")]


QUIET = {
    "decoding moves memory": lambda t: [spinning(i, memory_bandwidth_percent=35, sm_activity_percent=40) for i in (0, 1)],
    "busy SMs": lambda t: [spinning(i, sm_activity_percent=70) for i in (0, 1)],
    "compute-bound, at full power": lambda t: [spinning(i, power_watts=640.0) for i in (0, 1)],
    "a board that always reads no bandwidth": lambda t: [spinning(util=99, power_watts=None, power_limit_watts=None)],
    "a short hang": lambda t: [(spinning if 100 < t < 200 else training)(i) for i in (0, 1)] if t < 210 else None,
    "a checkpoint": lambda t: [gpu(util=0 if 200 < t < 300 else 90)],
    "video": lambda t: [gpu(util=90 * (t < 60), encoder_percent=40)],
    "MIG": lambda t: [gpu(util=None, mig_mode=True)],
    "MPS": lambda t: ([gpu(util=90 * (t < 60))], [process(type="M"), process(2)]),
    "a gap": lambda t: None if 90 < t < 350 else [gpu(util=90 if t < 80 else 0)],
    "stale": lambda t: [gpu(util=90 * (t < 80), stale_seconds=1 if t > 90 else None)],
    "the job ended": lambda t: ([training()], [process()]) if t < 80 else ([empty()], []),
    "an unlisted job ended": lambda t: ([training() if t < 80 else resting(memory_used_bytes=GIB // 3)], []),
    "a warm-up, then set-up, then work": lambda t: [gpu(util=100 * (t < 14 or t > 220))],
}  # fmt: skip


@pytest.mark.parametrize("case", QUIET)
def test_near_misses(case):
    assert findings(QUIET[case]) == []


def test_a_handful_of_samples_is_no_stall_however_far_apart():
    assert findings(lambda t: [gpu(util=0 if 20_000 < t < 25_000 else 85)], 40_000, 1000) == []


SMALL_KERNELS = {
    "never drew more": lambda t: [spinning(power_watts=290.0)],
    "near its idle power, with no log": lambda t: [spinning(power_watts=130.0)],
    "alone, with a log that goes on": lambda t: ([spinning()], [process(log_age_seconds=2, **OLD)]),
    "ranks whose log goes on": lambda t: (hangs(t, at=0, memory_bandwidth_percent=None), ranks(log_age_seconds=2, **OLD)),
}  # fmt: skip


@pytest.mark.parametrize("case", SMALL_KERNELS)
def test_what_may_be_a_small_kernel_is_a_note_and_counts_as_work(case):
    report = built(samples(SMALL_KERNELS[case])).build(None)
    (found,) = report.findings
    assert (found.kind, found.severity) == ("shallow", "note")
    assert "small kernel" in found.advice
    assert report.per_job[0].times == {"working": 398, "waiting": 0, "idle": 0, "starting": 0}


def test_one_gpu_that_spins_beside_a_silent_log_is_hung():
    found = only(lambda t: ([spinning()], [process(log_age_seconds=600 + t, **OLD)]), 14)
    assert (found.kind, found.severity, began(found)) == ("stalled", "warning", -600)


@pytest.mark.parametrize("worked_until", [4, 20, 100])
def test_a_gpu_that_stops_is_reported_however_briefly_it_had_worked(worked_until):
    found = only(lambda t: [gpu(0), gpu(1), gpu(2, util=90 * (t < worked_until))], 300)
    assert (found.kind, found.severity, found.gpus, began(found)) == ("stalled", "warning", (2,), worked_until)


def test_a_gpu_that_rests_for_some_minutes_of_a_long_job_has_not_stalled():
    assert findings(lambda t: [gpu(0), gpu(1, util=0 if 2000 < t < 2400 else 90)], 3000, 10) == []


def test_a_hung_server_is_not_called_normal():
    servers = [alone(f"sglang::scheduler_TP{n}", pid=n + 1, gpu=n) for n in range(4)]
    report = built(samples(lambda t: (hangs(t), servers))).build(None)
    assert report.findings[0].advice.startswith("It is idle or hung")
    assert report.advice[0] == "Given the idle finding, these figures say little about the size it needs."


@pytest.mark.parametrize(
    ("in_container", "kind", "words"), [(False, "leftover", "reset"), (True, "stalled", "end the job")]
)
def test_gpus_that_spin_with_no_process_need_a_reset(in_container, kind, words):
    found = only(lambda t: (hangs(t, 2, at=0, process_count=0), []), in_container=in_container)
    assert (found.kind, found.severity) == (kind, "warning")
    assert words in found.advice
    assert ("end the job" in found.advice) == in_container


def test_neighbours_that_a_filter_has_left_out_still_share_the_gpu():
    def at(t):
        card = (training if t < 100 else resting)(process_count=4)
        return [card], [process(utilization_percent=card.utilization_percent, **OLD)]

    assert "with 4 sharing the GPU" in only(at).message
