"""A worker that waits for the disk wants no core, so more cores would not help it."""

import pytest

from tests.findings.stories import only
from tests.timelines import gpu, process


@pytest.mark.parametrize(
    ("blocked", "cause", "evidence"),
    [
        (0, "cores", "has 12 busy workers on its 2 cores"),
        (3, "cores", "has 9 busy workers on its 2 cores"),
        (10, "io", "10.0 of its 12 workers wait for the disk"),
    ],
)
def test_only_workers_that_could_run_crowd_the_cores(blocked, cause, evidence):
    workers = {"worker_count": 12, "workers_active": 12, "workers_blocked": blocked, "worker_cpu_percent": 110}
    found = only(lambda t: ([gpu(util=25)], [process(cpu_percent=10, cores=2, job_cores=2, **workers)]))
    assert found.cause == cause
    assert evidence in found.message
