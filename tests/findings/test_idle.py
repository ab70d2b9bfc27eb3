import pytest

from gputui.base.units import GIB, MIB
from tests.findings.stories import (
    OLD,
    alone,
    began,
    empty,
    findings,
    kinds,
    only,
    ranks,
    resting,
    samples,
    spinning,
    training,
)  # fmt: skip
from tests.timelines import START, gpu, process, watched

KERNEL = "/opt/conda/bin/python -m ipykernel_launcher -f kernel-1.json"


def first_raised(at):
    pipeline = watched([])
    for sample in samples(at, 900):
        pipeline.add(sample)
        if pipeline.log.active():
            return sample.time - START
    return None


@pytest.mark.parametrize(("age", "seconds"), [(lambda t: 86400, 120), (lambda t: t, 360), (lambda t: None, 240)])
def test_a_young_process_gets_several_patiences(age, seconds):
    raised = first_raised(lambda t: ([resting()], [process(running_seconds=age(t))]))
    assert raised == pytest.approx(seconds, abs=6)


def test_a_blip_is_not_work():
    found = only(lambda t: [gpu(index, util=14 * (20 <= t < 24)) for index in range(8)])
    assert (found.kind, found.severity) == ("idle", "warning")
    assert found.message == "GPUs 0 to 7 have done no work, while 8 processes hold 480G."


def test_set_up_that_work_follows_is_dropped_or_a_note():
    assert kinds(lambda t: [gpu(util=90 * (t > 400))], 700) == []
    found = only(lambda t: [gpu(util=90 * (t > 900))], 1200)
    assert (found.severity, found.message) == ("note", "The job had its GPUs for 15m before it began to work.")


def test_a_long_idle_time_stays_on_record_though_loading_follows_at_the_very_end():
    found = only(lambda t: [gpu(util=0, memory_used_bytes=(20 if t < 890 else 37) * GIB)], 902)
    assert (found.severity, found.message) == ("note", "The job had its GPUs for 15m without beginning to work.")


def test_an_old_job_that_was_idle_stays_on_record():
    assert kinds(lambda t: ([gpu(util=90 * (t > 300))], [process(**OLD)]), 500) == [("idle", "warning")]


@pytest.mark.parametrize(
    ("command", "severity", "words"),
    [
        (KERNEL, "warning", "from its notebook"),
        ("python3", "warning", "from its shell"),
        ("python -m vllm.entrypoints.openai.api_server", "note", "between requests"),
        ("/usr/local/bin/ollama runner --model x", "note", "between requests"),
    ],
)
@pytest.mark.parametrize("after", [resting, spinning])
def test_programs_that_wait_for_people_are_never_stalled(command, severity, words, after):
    found = only(lambda t: ([training() if t < 80 else after()], [alone(command)]))
    assert (found.kind, found.severity, began(found)) == ("idle", severity, 80)
    assert words in found.message + found.advice


def test_a_servers_workers_are_one_finding():
    workers = [alone(f"VLLM::Worker_TP{n}", pid=n + 1, gpu=n) for n in range(4)]
    assert only(lambda t: ([resting(n) for n in range(4)], workers)).pids == (1, 2, 3, 4)


@pytest.mark.parametrize("own", [0, None])
def test_a_desktops_load_does_not_hide_an_idle_notebook(own):
    processes = [alone(KERNEL, utilization_percent=own), alone("Xorg", pid=2, type="G", utilization_percent=3)]
    found = only(lambda t: ([gpu(util=3)], processes))
    assert (found.kind, found.pids) == ("idle", (100,))


def test_a_neighbours_work_does_not_make_a_process_stalled():
    bystander = alone("python wait.py", pid=1, utilization_percent=0)
    assert kinds(lambda t: ([gpu(util=90 * (t < 60))], [bystander, *[process()] * (t < 60)])) == [("idle", "warning")]


def test_gpus_that_a_job_was_given_and_does_not_use_are_one_finding():
    gpus = [training(0, allocated_to="7"), *(empty(index, allocated_to="7") for index in (1, 2, 3))]
    found = only(lambda t: (gpus, [process()]))
    assert found.message == "GPUs 1 to 3 were given to job 7, which runs nothing on them."


def test_a_job_that_runs_nothing_at_all():
    assert "given to job 7" in only(lambda t: ([empty(allocated_to="7")], [])).message


def test_a_gpu_that_holds_a_model_and_never_works_is_idle_and_the_job_not_underused():
    found = only(lambda t: [training(0), resting(1), resting(2)])
    assert (found.kind, found.gpus) == ("idle", (1, 2))


@pytest.mark.parametrize(("in_container", "says_so"), [(True, True), (False, False)])
def test_memory_with_no_process_is_a_leftover(in_container, says_so):
    found = only(lambda t: ([empty(memory_used_bytes=8 * GIB)], []), in_container=in_container)
    assert (found.kind, found.severity) == ("leftover", "note")
    assert found.message == "GPU 0 has 8.0G in use, and no process is listed."
    assert ("outside it" in found.advice) == says_so


@pytest.mark.parametrize("state", [resting, spinning])
def test_orphans_that_do_no_work_are_a_leftover(state):
    found = only(lambda t: ([state(0), state(1)], ranks(2, orphan=True)))
    assert (found.kind, found.severity) == ("leftover", "note")
    assert "`kill 100 101` on gpu01" in found.advice


STRAYS = [process(), process(gpu=1, gpu_memory_bytes=420 * MIB, utilization_percent=0)]
QUIET = {
    "free": lambda t: ([empty()], []),
    "a desktop": lambda t: ([resting()], [alone("Xorg", type="G"), alone("chrome", pid=2, type="C+G", gpu_memory_bytes=GIB)]),
    "an empty context": lambda t: ([resting()], [alone(gpu_memory_bytes=0, utilization_percent=0)]),
    "a stray context": lambda t: ([training(0), resting(1)], STRAYS),
    "just arrived": lambda t: ([resting()], [process(**OLD)]) if t > 200 else ([empty()], []),
    "still loading": lambda t: [resting(memory_used_bytes=GIB + t * 50 * MIB)],
    "given, while the job imports": lambda t: [training(allocated_to="7")] if t > 300 else ([empty(allocated_to="7")], []),
    "what a driver keeps": lambda t: ([empty(memory_used_bytes=1050 * MIB)], []),
    "busy, in a container": lambda t: ([training(process_count=0)], []),
    "orphans that work": lambda t: ([training(0), training(1)], ranks(2, orphan=True)),
    "a small share of a busy GPU": lambda t: ([training()], [process(), alone(pid=2, utilization_percent=0)]),
}  # fmt: skip


@pytest.mark.parametrize("case", QUIET)
def test_near_misses(case):
    assert findings(QUIET[case]) == []
