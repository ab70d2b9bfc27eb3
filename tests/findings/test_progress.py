import pytest
from msgspec.structs import replace

from gputui.base.units import GIB
from gputui.model.ending import Ending
from gputui.model.progress import Progress
from gputui.notify.notifier import NewWarnings
from tests.findings.stories import alone, began, findings, only, resting, samples, spinning, training
from tests.timelines import built, gpu, process, watched

OLD = 9000


def logged(steps_at, every=1, total=None, loss_at=lambda step: 2.0, first=0):
    """What the collector makes of a log with a line for each `every` steps, at a moment `t`."""

    def reported(t):
        return int(steps_at(t)) // every * every

    def at(t):
        step = reported(t)
        age = next((back for back in range(t + 1) if reported(t - back - 1) != step), t)
        window = min(t, 300)
        rate = (step - reported(t - window)) / window if window else None
        bad = next((back for back in range(step // every + 1) if loss_at(step - back * every) is not None), 0)
        left = round((total - first - step) / rate) if total and rate else None
        return Progress(first + step, total, None, rate, left, loss_at(step), steps_seen=step, is_rate_measured=True,
                        step_age_seconds=age, bad_losses=bad, first_step=first)  # fmt: skip

    return at


def job(progress_at, card=lambda t: training(), limit=None, age=OLD, **values):
    def at(t):
        limits = {"time_limit_seconds": limit + age, "time_left_seconds": limit - t} if limit else {}
        own = {name: value(t) if callable(value) else value for name, value in values.items()}
        return [card(t)], [process(progress=progress_at(t), running_seconds=age + t, **limits, **own)]

    return at


def steady(t):
    return 2 * max(t, 0)


def ever_raised(at, seconds):
    return {each.finding.kind for each in watched(samples(at, seconds)).log.everything()}


def test_a_job_that_will_not_finish_in_time():
    found = only(job(logged(steady, total=5716), limit=1118))
    assert (found.kind, found.severity) == ("overrun", "warning")
    assert found.message == "At 2.0 steps/s it needs 41m more, and 12m are left."


def test_a_first_look_goes_by_the_logs_own_rate():
    own = Progress(900, 5820, steps_per_second=2.0, seconds_left=2460, step_age_seconds=0, first_step=900)
    (found,) = watched(samples(job(lambda t: own, limit=60, age=460), 1)).log.active()
    assert found.message == "At 2.0 steps/s it needs 41m more, and 1m are left."


def hanging(t):
    return steady(min(t, 400))


def test_a_hang_is_no_overrun():
    """At 2 steps/s it would be done 300 s before its limit."""
    at = job(logged(hanging, total=4800), lambda t: training() if t < 400 else resting(), limit=2700)
    assert [each.finding.kind for each in watched(samples(at, 700)).log.everything()] == ["stalled"]


def test_an_overrun_that_ends_in_a_hang_keeps_the_rate_of_its_work():
    at = job(logged(hanging, total=9000), lambda t: training() if t < 400 else resting(), limit=1200)
    (found,) = [each for each in built(samples(at, 700)).build("7").findings if each.kind == "overrun"]
    assert found.message == "At 2.0 steps/s it needs 1h09m more, and 13m are left."


def test_a_job_that_has_resumed_before_gets_only_a_note():
    found = only(job(logged(steady, total=90_000, first=50_000), limit=1200, age=100))
    assert (found.kind, found.severity) == ("overrun", "note")


def test_a_job_that_finished_after_all_has_no_overrun():
    builder = built(samples(job(logged(steady, total=5716), limit=1118)))
    assert builder.build("7", Ending(0)).findings == []


@pytest.mark.parametrize(
    ("ending", "flags"),
    [(Ending(cause="time_limit"), "--time=01:00:00"), (None, "--time=01:00:00"), (Ending(1), "--time=00:07:00")],
)
def test_the_next_time_limit_comes_from_the_rate(ending, flags):
    """400 s were used, and 2,460 s more are needed. A fifth on top makes 57 minutes."""
    builder = built(samples(job(logged(steady, total=5716), limit=400, age=0)))
    assert builder.build("7", ending).request.endswith(flags)


def test_a_brief_look_at_a_job_that_will_overrun_asks_for_more_time():
    builder = built(samples(job(logged(steady, total=5716), limit=1200, age=400), 250))
    assert builder.build("7").request.endswith("--time=01:10:00")


@pytest.mark.parametrize(("every", "raised_by"), [(1, 212), (100, 304)])
def test_a_loss_that_stays_nan(every, raised_by):
    at = job(logged(steady, every, loss_at=lambda step: None if step >= 400 else 2.0))
    found = only(at, raised_by + 4)
    assert (found.kind, found.severity, began(found)) == ("diverged", "warning", 200)


def halved(t):
    return steady(t) if t < 600 else 600 + t


CHANGES = {
    "Meanwhile its clock has fallen from 1980 to 1100 MHz.": {"card": lambda t: training(clock_mhz=1980 if t <= 600 else 1100)},
    "Meanwhile another process has come onto its GPU.": {"card": lambda t: training(process_count=1 + (t >= 600))},
    "Meanwhile it waits more for the disk or the network.": {"workers_blocked": lambda t: 2 * (t >= 600)},
    "Meanwhile utilization has fallen from 92% to 60%.": {"card": lambda t: training(util=92 if t <= 600 else 60)},
    "": {},
}  # fmt: skip


@pytest.mark.parametrize("change", CHANGES)
def test_a_job_that_has_slowed_is_told_what_else_changed(change):
    (found,) = [each for each in findings(job(logged(halved), **CHANGES[change]), 1400) if each.kind == "slowed"]
    assert found.severity == "note"
    assert found.message == f"It has slowed from 2.0 steps/s to 1.0 steps/s. {change}".strip()
    assert began(found) == pytest.approx(600, abs=10)
    assert NewWarnings().among([found]) == [found]


def with_evaluations(t):
    """Five minutes of every twenty."""
    return 2 * (t // 1200 * 900 + min(t % 1200, 900))


QUIET = {
    "it will finish": job(logged(steady, total=9000), limit=6000),
    "a slow start": job(logged(lambda t: t / 30 if t < 120 else 4 + 10 * (t - 120), total=40_000), limit=6000, age=20),
    "only an epoch's total": job(lambda t: Progress(t, 9000, 3, 1.0, is_per_epoch=True, steps_seen=t), limit=4000),
    "one bad step": job(logged(steady, loss_at=lambda step: None if step % 100 in (0, 1) else 2.0)),
    "a fifth slower": job(logged(lambda t: steady(t) if t < 600 else 1200 + 1.6 * (t - 600))),
    "evaluations": job(logged(with_evaluations)),
    "a line every five minutes": job(logged(steady, every=600), card=lambda t: gpu(util=None, mig_mode=True)),
    "done, and saving": job(logged(lambda t: min(steady(t), 900), total=900), card=lambda t: gpu(util=None)),
}


@pytest.mark.parametrize("case", QUIET)
def test_near_misses(case):
    assert ever_raised(QUIET[case], 3000) == set()


def stops(t):
    return min(steady(t), 600)


@pytest.mark.parametrize(
    "card", [gpu(util=None, mig_mode=True), training(process_count=2)], ids=["MIG", "a shared GPU"]
)
def test_steps_that_stop_show_a_stall_where_the_gpu_cannot(card):
    found = only(job(logged(stops), card=lambda t: card), 440)
    assert (found.kind, found.severity, began(found)) == ("stalled", "warning", 300)
    assert found.message == "Its steps stopped 2m ago, at step 600; its longest pause before was 2s."


def test_steps_that_stop_on_a_gpu_at_work_are_only_a_note():
    assert findings(job(logged(stops)), 800) == []
    found = only(job(logged(stops)), 1000)
    assert (found.kind, found.severity, began(found)) == ("stalled", "note", 300)


def test_a_stall_that_both_show_is_one_finding():
    found = only(job(logged(stops), card=lambda t: training() if t <= 300 else resting()), 1200)
    assert "fell from 92% to 0%" in found.message


def test_a_job_whose_steps_advance_is_not_hung():
    found = only(job(logged(steady), card=lambda t: training() if t < 100 else spinning()), 900)
    assert (found.kind, found.severity) == ("shallow", "note")


def test_a_job_that_advances_at_zero_works_on_the_cpu():
    found = only(job(logged(steady), card=lambda t: training() if t < 100 else resting()), 900)
    assert (found.kind, found.advice[:19]) == ("idle", "It works on the CPU")


def test_a_small_kernel_whose_steps_stop_has_hung_since_then():
    found = only(job(logged(stops), card=lambda t: spinning()), 600)
    assert (found.kind, found.severity, began(found)) == ("stalled", "warning", 300)


def test_two_programs_of_one_user_have_no_progress_together():
    from gputui.model.job import job_gpus, summed

    rows = [
        alone(f"python {name}.py", pid=pid, progress=Progress(pid), gpu_memory_bytes=GIB)
        for pid, name in [(1, "a"), (2, "b")]
    ]
    assert summed(job_gpus("a", [gpu()], rows, rows)).progress is None
    assert summed(job_gpus("a", [gpu()], rows, rows[:1])).progress.step == 1


@pytest.mark.parametrize(
    ("progress", "brief", "headline", "words"),
    [
        (Progress(820, 2000, None, 2.0, 590, 3.1294), "41% 9m", "41%, 9m to go", "step 820 of 2,000 (41%), 2.0 steps/s, 9m to go, loss 3.129"),
        (Progress(1999, 2000, steps_per_second=0.02), "99%", "99%", "step 1,999 of 2,000 (99%), 50s a step"),
        (Progress(13280, bad_losses=4), "13280", "step 13,280", "step 13,280, loss NaN or infinite"),
        (Progress(epoch=1.97, epochs=3), "ep 1.97", "epoch 1.97 of 3", "epoch 1.97 of 3"),
        (Progress(40, 92, 6, is_per_epoch=True), "ep 6 43%", "step 40 of 92 in epoch 6", "step 40 of 92 in epoch 6"),
    ],
)  # fmt: skip
def test_progress_in_words(progress, brief, headline, words):
    assert (progress.brief(), progress.headline(), progress.in_words()) == (brief, headline, words)


def test_the_nan_at_the_end_of_a_log_that_is_appended_to_is_the_last_runs():
    left_over = Progress(500, bad_losses=100, step_age_seconds=60)
    assert findings(job(lambda t: left_over, age=10), 200) == []
    assert only(job(lambda t: left_over), 40).kind == "diverged"


def found_at_rest(step, silence, age):
    def at(t):
        progress = Progress(step, 5000, step_age_seconds=silence + t, first_step=1)
        return [resting()], [process(progress=progress, log_age_seconds=silence + t, running_seconds=age + t)]

    return at


@pytest.mark.parametrize(("silence", "age"), [(80, 115), (3600, 3640), (600, OLD)])
def test_a_job_that_is_found_at_rest_between_two_steps_has_stalled_since_the_last(silence, age):
    found = only(found_at_rest(39, silence, age), 130)
    assert (found.kind, began(found)) == ("stalled", -silence)
    assert found.message.startswith("GPU 0 is at 0%, and the job's steps have stopped")


def test_the_steps_of_an_earlier_run_or_of_a_finished_phase_make_no_stall():
    assert findings(found_at_rest(39, 3600, 10), 200) == []
    assert [each.kind for each in findings(found_at_rest(5000, 600, OLD), 130)] == ["idle"]


def test_a_resumed_job_has_not_slowed_once_it_stops_skipping():
    def at(t):
        step = min(500 * t, 4980 + 2 * t)
        rate = step / t if 0 < t < 35 else 2
        return Progress(step, steps_per_second=rate, steps_seen=step, step_age_seconds=0)

    assert findings(job(at), 1200) == []


def test_a_hang_after_a_short_run_is_dated_by_its_log_long_after():
    def at(t):
        stopped = Progress(39, 2000, step_age_seconds=30_000 + t)
        rank = {"running_seconds": 31_000 + t, "log_age_seconds": 30_000 + t, "progress": stopped, "rank_count": 3}
        return [spinning(0), spinning(1), resting(2)], [process(100 + n, n, rank=n, **rank) for n in range(3)]

    (found,) = watched(samples(at, 6, interval=1)).log.active()
    assert (found.kind, began(found)) == ("waiting", -30_000)
    assert "has cost 8h20m" in found.message


def test_a_report_says_that_a_loss_recovered():
    at = job(logged(steady, loss_at=lambda step: None if 400 <= step < 600 else 2.0))
    (found,) = built(samples(at, 600)).build("7", Ending(0)).findings
    assert (found.kind, found.severity) == ("diverged", "note") and "then recovered" in found.message


def test_steps_that_had_stopped_on_a_shared_gpu_are_not_passed_over():
    at = job(lambda t: Progress(90, 2000, step_age_seconds=70 + t), lambda t: training(process_count=2))
    (doubt,) = built(samples(at, 20), patience=3).build(None).not_judged
    assert "its log has had no step for 1m" in doubt


def test_a_sample_just_after_the_end_keeps_the_limits():
    *seen, last = samples(job(logged(steady, total=5716), limit=400, age=0))
    ended = replace(last, processes=(process(error="it has just ended"),))
    assert built([*seen, ended]).build("7", Ending(cause="time_limit")).request.endswith("--time=01:00:00")
