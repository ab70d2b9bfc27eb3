"""When a job is profiled unasked."""

from itertools import count

import pytest

from gputui.model.query import Query
from gputui.notify.notifier import NewWarnings
from tests.profiling import Watch, my_ranks, share

HOUR = 3600


def steady(seconds, pid):
    return [share("input", 200)]


def restless():
    lines = count(1)
    return lambda seconds, pid: [share("input", 200, line=next(lines))]


def starved(until, **values):
    return (my_ranks(t, [30], interval=20, **values) for t in range(0, until, 20))


def gaps(moments):
    return [later - earlier for earlier, later in zip(moments, moments[1:])]


def test_a_healthy_job_is_never_sampled():
    assert Watch(steady).see(my_ranks(t, [90, 90]) for t in range(0, 900, 5)).asked_at == []


@pytest.mark.parametrize(
    ("values", "query"),
    [({"uid": 5}, None), ({"command": "vllm serve big"}, None), ({}, Query(pids=(1,)))],
    ids=["another user's", "a server", "filtered out"],
)
def test_whom_it_leaves_alone(values, query):
    watch = Watch(steady, query=query).see(starved(900, **values))
    assert ([finding.kind for finding in watch.pipeline.log.active()], watch.asked_at) == (["underused"], [])


def test_it_backs_off_while_the_answer_stays_and_comes_back_when_one_rank_changes():
    watch = Watch(lambda t, pid: [share("saving" if t > 2 * HOUR and pid == 103 else "input", 200)])
    watch.see(my_ranks(t, [30] * 8, interval=20) for t in range(0, 3 * HOUR, 20))
    assert gaps(watch.asked_at)[:9] == [120, 240, 480, 960, 1920, 3600, 120, 240, 480]


def test_costly_profiles_keep_under_one_percent_of_a_core():
    watch = Watch(restless(), cpu_seconds=3).see(starved(3 * HOUR))
    assert 0.005 < 3 * len(watch.asked_at) / (3 * HOUR) < 0.01


def test_a_hang_is_sampled_at_once_however_much_was_spent_before():
    watch = Watch(restless(), cpu_seconds=5)
    watch.see(my_ranks(t, [30, 30] if t < 1000 else ["spins"] * 2) for t in range(0, 1600, 5))
    assert next(t for t in watch.asked_at if t > 1000) <= 1000 + 140


def test_waits_that_come_and_go_keep_to_the_budget_and_leave_enough_for_a_hang():
    def loads(t):
        return [90, 90] if t % 300 < 100 and t < 6 * HOUR else [0, "spins"]

    watch = Watch(restless(), cpu_seconds=4)
    watch.see(my_ranks(t, loads(t), interval=10) for t in range(0, 7 * HOUR, 10))
    assert 0.005 < 4 * len(watch.asked_at) / (7 * HOUR) < 0.01
    hangs_at = 6 * HOUR - 200
    assert next(t for t in watch.asked_at if t > hangs_at) < hangs_at + 590  # NCCL gives up after 600 s


def announced(watch):
    news, told = NewWarnings(), []
    for t in range(0, 1200, 5):
        watch.see([my_ranks(t, [90 if t < 600 else 0])])
        told += news.among(watch.profiler.ready(watch.pipeline.log.active()))
    return [finding.cause for finding in told]


def test_a_warning_waits_for_its_profile():
    assert announced(Watch(lambda t, pid: [share("saving", 200)])) == ["saving"]


def test_a_warning_does_not_wait_for_long_and_is_then_not_the_last_word():
    class Slow(Watch):
        late = None

        def ask(self, host, request, reply):
            super().ask(host, request, lambda answer: setattr(self, "late", (self.now + 60, reply, answer)))

        def see(self, snapshots):
            if self.late and self.now == self.late[0]:
                self.late[1](self.late[2])
            return super().see(snapshots)

    assert announced(Slow(lambda t, pid: [share("saving", 200)])) == [None, "saving"]
