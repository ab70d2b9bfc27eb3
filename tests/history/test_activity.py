import pytest

from gputui.model.gpu import Gpu
from tests.findings.stories import resting, spinning, training
from tests.timelines import START, gpu, process, snapshot, watched

BARE = {"memory_bandwidth_percent": None}
SMALL_CARD = {"power_limit_watts": 250.0, **BARE}
NO_LIMIT = {"power_limit_watts": None, **BARE}


def history_after(*gpus):
    timeline = (snapshot(t, [each], [process(running_seconds=9999)]) for t, each in enumerate(gpus))
    return watched(timeline).history.hosts["gpu01"].gpus[0]


def rest(watts, **values):
    return [resting(power_watts=watts, **values)] * 3


CASES = {
    "training": ([training()], "working"),
    "at rest": ([resting()], "idle"),
    "encoding": ([resting(encoder_percent=30)], "working"),
    "split": ([gpu(util=None)], "unknown"),
    "lost": ([training(), gpu().unread("lost", None)], "unknown"),
    "waiting": ([spinning()], "spinning"),
    "waiting, by power alone": ([spinning(**BARE)], "spinning"),
    "light work, by power alone": ([spinning(util=96, **BARE)], "working"),
    "decoding": ([spinning(memory_bandwidth_percent=30)], "working"),
    "at 40% of its limit": ([spinning(power_watts=101.0, **SMALL_CARD)], "working"),
    "the same, near its idle level": ([*rest(79.0, **SMALL_CARD), spinning(power_watts=101.0, **SMALL_CARD)], "spinning"),
    "the same, after it dozed off": (
        [*rest(79.0, **SMALL_CARD), *rest(15.0, **SMALL_CARD), spinning(power_watts=101.0, **SMALL_CARD)], "spinning",
    ),
    "power that lags is no idle level": ([*rest(500.0, **BARE), spinning(power_watts=520.0, **BARE)], "working"),
    "no limit, and nothing to compare with": ([spinning(**NO_LIMIT)], "working"),
    "no limit, far below its peak": ([training(**NO_LIMIT), spinning(**NO_LIMIT)], "spinning"),
    "a low clock explains low power": ([spinning(clock_mhz=500)], "working"),
    "so does a cap": ([spinning(clock_reasons=("power_cap",))], "working"),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_activity(case):
    gpus, expected = CASES[case]
    assert history_after(*gpus).activity.value == expected


def test_spinning_shares_lie_on_the_graphs_grid():
    history = history_after(*[training()] * 11, *[spinning()] * 15, *[training()] * 15)
    assert history.spinning_shares(START + 40, 40, 4) == [None, 1, 0.5, 0]


def test_a_gpu_keeps_its_history_when_its_uuid_arrives():
    pipeline = watched([snapshot(0, [Gpu(0, utilization_percent=40)])])
    (first,) = pipeline.history.hosts["gpu01"].gpus
    pipeline.add(snapshot(1))
    assert list(pipeline.history.hosts["gpu01"].every_gpu()) == [first]
