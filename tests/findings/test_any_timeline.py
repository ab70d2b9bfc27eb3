"""Whatever a node does, the rules neither fail nor contradict themselves."""

import random

import pytest
from msgspec.structs import replace

from gputui.base.units import GIB
from gputui.model import codec
from gputui.output.report import report_lines
from gputui.report.builder import ReportBuilder
from tests.findings.stories import HOT, empty, resting, spinning, training
from tests.timelines import gpu, process, snapshot, watched

STATES = [
    training,
    training,
    spinning,
    resting,
    empty,
    lambda index: gpu(index, util=20),
    lambda index: gpu(index, **HOT),
]
OPTIONAL = [
    "utilization_percent",
    "power_watts",
    "power_limit_watts",
    "memory_used_bytes",
    "memory_total_bytes",
    "uuid",
]
PROGRAMS = ["python train.py", "python -m ipykernel_launcher", "ollama", None]


def some_gpu(noise, index):
    card = noise.choice(STATES)(index)
    if noise.random() < 0.3:
        card = replace(card, **{noise.choice(OPTIONAL): None})
    if noise.random() < 0.05:
        return card.unread("lost", None)
    return replace(card, allocated_to=noise.choice([None, "7"]))


def some_process(noise, index):
    return process(
        noise.randrange(1, 6), index, job=noise.choice(["7", "7", "7", "8", None]), command=noise.choice(PROGRAMS),
        gpu_memory_bytes=noise.choice([None, 0, GIB // 2, 9 * GIB]), utilization_percent=noise.choice([None, 0, 50]),
        running_seconds=noise.choice([None, 1, 9999]), log_age_seconds=noise.choice([None, 1, 500]),
        orphan=noise.random() < 0.1, job_cores=noise.choice([None, 1, 8]), rank=noise.choice([None, index]),
    )  # fmt: skip


def timeline(noise):
    hosts = {name: ([some_gpu(noise, index) for index in range(3)], {}) for name in "ab"}
    t = 0
    for _ in range(30):
        gpus, processes = hosts[noise.choice("ab")]
        for index in noise.sample(range(3), noise.randint(1, 3)):
            gpus[index] = some_gpu(noise, index)
            if noise.random() < 0.4:
                processes[index] = [some_process(noise, index) for _ in range(noise.choice([0, 1, 1, 1, 2]))]
        error = noise.choice([None] * 9 + ["no answer"])
        for _ in range(noise.choice([1, 3, 15, 40])):
            t += noise.choice([1] * 99 + [60])
            yield snapshot(t, hosts["a"][0], [each for held in hosts["a"][1].values() for each in held], "a")
            yield snapshot(
                t + 0.3, hosts["b"][0], [each for held in hosts["b"][1].values() for each in held], "b", error=error
            )


@pytest.mark.parametrize("seed", range(6))
def test_any_timeline(seed):
    pipeline = watched([], patience=4)
    builder = ReportBuilder(pipeline)
    for sample in timeline(random.Random(seed)):
        pipeline.add(sample)
        ids = [finding.id for finding in pipeline.log.active()]
        assert len(set(ids)) == len(ids)
    report = builder.build(None)
    assert report.findings
    for finding in report.findings:
        assert finding.gpus
        assert finding.until is None or finding.since <= finding.until
    for use in report.per_job:
        assert min(use.times.values(), default=0) >= 0
        assert sum(use.times.values()) <= use.end - use.start + 1
    assert codec.encode(report)
    assert report_lines(report, builder.gpu_histories(), "All GPUs", 80)
