"""A report's peaks and means over a run that changes, and what it keeps when there is too much to print."""

from gputui.base.units import GIB
from tests.timelines import gpu, process, save, snapshot


def test_a_jobs_ram_peak_outlasts_a_fall_and_the_clock_is_a_mean(report, tmp_path):
    def at(t):
        held = process(job_memory_bytes=(41 if t == 20 else 6) * GIB, job_memory_limit_bytes=64 * GIB)
        return snapshot(t, [gpu(clock_mhz=1900 if t < 30 else 1500)], [held])

    path = save(tmp_path / "saved", map(at, range(40)))
    assert "RAM peak 41.0G of 64.0G" in report(path, "--job", 7)
    assert report(path, "--job", 7, "--json")["gpus"][0]["clock_mean_mhz"] == 1800


def test_cores_in_use_are_those_of_the_busiest_node(report, tmp_path):
    samples = []
    for t in range(20):
        for host, cpu in [("a", 200), ("b", 700)]:
            samples.append(snapshot(t, processes=[process(cpu_percent=cpu, job_cores=16)], host=host))
    assert "7.0 of 16 cores in use" in report(save(tmp_path / "saved", samples), "--job", 7)


def test_of_too_many_jobs_the_shortest_are_left_out(report, tmp_path):
    def at(t):
        return snapshot(t, processes=[process(job, job=str(job)) for job in range(10, 24) if t <= job])

    printed = report(save(tmp_path / "saved", map(at, range(24))), "--all")
    assert [job for job in range(10, 24) if f"Job {job} (" not in printed] == [10, 11]
    assert "and 2 shorter jobs" in printed


def test_of_too_many_findings_the_mildest_are_left_out(report, tmp_path):
    gpus = [gpu(index, remap_pending=True) for index in range(21)] + [gpu(21, remap_failed=True)]
    printed = report(save(tmp_path / "saved", [snapshot(t, gpus) for t in range(3)]), "--all")
    assert "GPU 21 failed to remap" in printed
    assert "and 2 more, which --json lists" in printed


def test_a_kill_that_every_sample_tells_of_counts_once(report, tmp_path):
    path = save(tmp_path / "saved", [snapshot(t, processes=[process(oom_kills=int(t > 2))]) for t in range(9)])
    assert "1 process killed for lack of RAM" in report(path, "--job", 7)


def test_a_node_that_joins_late_takes_nothing_from_the_time_observed(report, tmp_path):
    samples = [snapshot(t, host=host) for t in range(61) for host in "ab" if host == "a" or t >= 40]
    printed = report(save(tmp_path / "saved", samples), "--job", 7)
    assert "observed for 1m\n" in printed
    assert "leave out" not in printed
