"""One function adds up a job, so the table, JSON, Prometheus and a report give the same figures."""

import re

from gputui.base.units import GIB, MIB
from gputui.model.table import Grouping, rows_of
from gputui.output.prometheus import exposition
from gputui.render.groups import grouped
from tests.findings.stories import alone, empty, ranks, resting, training
from tests.timelines import built, gpu, process, snapshot

SPAWNED = "python -c from multiprocessing.spawn import spawn_main; spawn_main(tracker_fd=5, pipe_handle={})"


def jobs(gpus, processes):
    return snapshot(0, gpus, processes).with_jobs().jobs


def test_a_job_with_two_gpus_that_uses_one_is_equally_busy_everywhere():
    gpus = [gpu(0, util=90, process_count=1, allocated_to="7"), empty(1, allocated_to="7")]
    sample = snapshot(0, gpus, [process()])
    (group,) = grouped(rows_of(sample), Grouping.JOB, [sample])
    exported = re.search(r"gputui_job_gpu_utilization_ratio{.*} (.*)", exposition([sample]).decode())[1]
    (summary,) = built(snapshot(t, gpus, [process()]) for t in range(30)).build("7").per_job
    (job,) = sample.with_jobs().jobs
    assert job.gpus == (0, 1)
    assert job.utilization_percent == group.totals.process.utilization_percent == 45
    assert summary.utilization_mean_percent == float(exported) * 100 == 45


def test_totals_count_a_process_once_and_its_memory_on_each_gpu():
    rows = [process(1, index, host_memory_bytes=GIB, gpu_memory_bytes=2 * GIB) for index in (0, 1)]
    (job,) = jobs([gpu(0), gpu(1)], rows)
    assert (job.pids, job.cpu_percent, job.host_memory_bytes, job.gpu_memory_bytes) == ((1,), 300, GIB, 4 * GIB)


def test_a_sum_with_an_unknown_part_is_unknown():
    (job,) = jobs([gpu(0), gpu(1, util=None)], [process(1, 0), process(2, 1, cpu_percent=None)])
    assert (job.cpu_percent, job.utilization_percent, job.gpu_memory_bytes) == (None, None, 120 * GIB)


def test_on_a_shared_gpu_only_its_own_processes_count():
    found = jobs([gpu(util=95)], [process(1, utilization_percent=70), process(2, job="8", utilization_percent=20)])
    assert [(job.job, job.utilization_percent) for job in found] == [("7", 70), ("8", 20)]


def test_a_stray_context_and_a_desktop_are_not_counted():
    stray = process(gpu=1, gpu_memory_bytes=400 * MIB, utilization_percent=0)
    (job,) = jobs([training(0), resting(1)], [process(), stray, alone("Xorg", pid=2, gpu=1, type="G")])
    assert (job.gpus, job.utilization_percent) == ((0,), 92)


def test_a_job_has_the_schedulers_name_or_else_its_scripts():
    (job,) = jobs([gpu(0), gpu(1)], ranks(2, job_name="pretrain"))
    assert (job.job, job.name, job.ranks) == ("7", "pretrain", (0, 1))
    family = {"parent_command": "python -W ignore fit.py", "rank_group": "pool 9"}
    (job,) = jobs([gpu(0), gpu(1)], [alone(SPAWNED.format(n), pid=n + 1, gpu=n, **family) for n in range(2)])
    assert (job.job, job.name, job.pids) == (None, "fit.py", (1, 2))


def test_a_job_that_was_only_given_a_gpu_is_listed():
    (job,) = jobs([empty(allocated_to="7")], [])
    assert (job.job, job.name, job.gpus, job.pids, job.utilization_percent) == ("7", "7", (0,), (), 0)
