"""Each MIG slice is judged as a GPU of its own."""

from gputui.base.units import GIB
from gputui.model.gpu import Instance
from gputui.recording.summary import Summary
from tests.findings.stories import HOT, began, findings, samples
from tests.timelines import built, gpu, process, snapshot, watched


def part(index, util=95, sm=85, tensor=60, dram=30, fp32=4, **values):
    figures = {"sm": sm, "tensor": tensor, "dram": dram, "fp32": fp32}
    usual = {"uuid": f"MIG-{index}", "name": "NVIDIA H100 MIG 2g.20gb", "gpu_instance": index + 2, "process_count": 1,
             "memory_used_bytes": 6 * GIB, "memory_total_bytes": 20 * GIB, "utilization_percent": util,
             **{f"{name}_activity_percent": value for name, value in figures.items()}}  # fmt: skip
    return Instance(index, **{**usual, **values})


def stopped(index):
    return part(index, util=0, sm=0, tensor=0, dram=0, fp32=0)


def split(*parts, job=None, **values):
    """With a process on each slice, in a job of its own unless `job` is given."""
    card = gpu(util=None, mig_mode=True, instances=parts, process_count=len(parts), **values)
    own = {"gpu_memory_bytes": 6 * GIB, "utilization_percent": None}
    return [card], [process(100 + each.index, instance=each.index, job=job or str(each.index), **own) for each in parts]


def told(found):
    return [(each.kind, each.gpus, each.slices, each.pids) for each in found]


def test_a_job_that_stops_on_its_slice_has_stalled_whatever_its_neighbours_do():
    found = findings(lambda t: split(part(0), part(1) if t < 200 else stopped(1)))
    assert told(found) == [("stalled", (0,), ("0:1",), (101,))]
    assert found[0].message.startswith("GPU 0:1 fell from 95% to 0%")
    assert began(found[0]) == 200


def test_two_slices_with_the_same_trouble_each_have_a_finding():
    found = findings(lambda t: split(part(0, util=30), part(1, util=20), part(2, tensor=0, fp32=66)))
    assert told(found) == [
        ("underused", (0,), ("0:0",), (100,)),
        ("underused", (0,), ("0:1",), (101,)),
        ("precision", (0,), ("0:2",), (102,)),
    ]
    assert found[1].message == "GPU 0:1 averages 20% utilization (peak 20%), and memory peaked at 6.0G of 20.0G."


def test_a_job_with_two_slices_that_uses_one():
    def at(t):
        return split(part(0, util=90), stopped(1), job="7")

    assert told(findings(at)) == [("idle", (0,), ("0:1",), (101,))]
    (job,) = built(samples(at)).build(None).per_job
    (now,) = snapshot(0, *at(0)).with_jobs().jobs
    assert (job.gpu_count, job.utilization_mean_percent, now.utilization_percent) == (1, 45, 45)


def test_a_slice_has_no_power_reading_to_tell_a_hang_by():
    found = findings(lambda t: split(part(0) if t < 20 else part(0, util=100, sm=9, tensor=0, dram=0, fp32=0)))
    assert [(each.kind, each.severity) for each in found] == [("shallow", "note")]


def test_heat_holds_a_slice_back_too():
    (found,) = findings(lambda t: split(part(0), **HOT))
    assert found.message.startswith("GPU 0:0 is held back by heat")


def test_a_card_that_does_not_answer_is_no_stall_of_its_slices():
    def at(t):
        gpus, processes = split(part(0))
        return ([gpus[0].unread("not responding", t - 100)], []) if 100 < t < 300 else (gpus, processes)

    report = built(samples(at)).build(None)
    assert [each.kind for each in report.findings] == ["hardware"]
    assert len(report.per_job) == 1


def test_the_report_has_the_slices_that_were_used():
    def at(t):
        gpus, processes = split(part(0), part(1, util=70, tensor=5, dram=66))
        return gpus, processes[1:]

    report = built(samples(at)).build(None)
    (used,) = report.gpus[0].slices
    assert (used.instance, used.uuid, used.utilization_mean_percent, used.observed_seconds) == (1, "MIG-1", 70, 398)
    assert (used.memory_total_bytes, used.metrics["dram_activity_percent"].mean) == (20 * GIB, 66)
    assert report.per_job[0].bottleneck.kind == "memory"
    assert report.not_judged == []


def test_slices_without_counters_are_not_judged():
    report = built(samples(lambda t: split(part(0, None, None, None, None, None)))).build(None)
    assert report.findings == []
    assert report.not_judged == ["GPU 0: MIG gives no utilization, so stalls and idle time go unseen."]


def test_a_card_that_is_divided_again_and_again_stays_bounded():
    pipeline = watched(samples(lambda t: split(part(0, uuid=f"MIG-{t}")), 200))
    assert len(pipeline.history.hosts["gpu01"].gpus[0].slices) == 32


def test_the_list_of_jobs_has_the_figures_of_each_ones_slice():
    summary = Summary()
    for sample in samples(lambda t: split(part(0, util=80), part(1, util=30, memory_used_bytes=GIB)), 20):
        summary.add(sample)
    figures = [(summary.entries[job].utilization_mean, summary.entries[job].memory_peak_bytes) for job in "01"]
    assert figures == [(80, 6 * GIB), (30, GIB)]
