"""The report of a job that started, waited for its checkpoints, and hung."""

from gputui.base.units import GIB
from gputui.cli.main import run
from tests.findings.stories import checkpointing, ranks, resting, samples, spinning
from tests.timelines import save


def at(t):
    gpus = checkpointing(t % 200 >= 130, 3)
    if t < 150:
        gpus = [resting(index) for index in range(3)]
    elif t >= 1500:
        gpus = [spinning(index) for index in range(3)]
    facts = {
        "running_seconds": t + 20, "log_age_seconds": max(t - 1496, 2), "stacks_readable": True, "rank_count": 3,
        "cpu_percent": 104.0, "cores": 24, "job_cores": 24, "job_memory_bytes": 47 * GIB,
        "job_memory_limit_bytes": 96 * GIB, "time_limit_seconds": 14_400, "time_left_seconds": 14_300 - t,
    }  # fmt: skip
    return gpus, ranks(3, **facts)


def test_the_report_of_a_hung_job(golden, capfd, tmp_path):
    assert run(["report", str(save(tmp_path / "job.jsonl", samples(at, 2100, 5))), "--job", "7"]) == 0
    golden("report-hung-job", capfd.readouterr().out)
