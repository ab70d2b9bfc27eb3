import pytest

from gputui.base.units import GIB
from gputui.model.job import job_key, job_name, role_of
from tests.findings.stories import alone, empty, samples, training
from tests.timelines import START, process, snapshot, watched


@pytest.mark.parametrize(
    ("first", "second", "other_host", "is_one_job"),
    [
        (process(command="a"), process(2, command="b"), "gpu02", True),
        (process(), process(2, job="8"), "gpu01", False),
        (alone("a", rank_group="torchrun 1"), alone("b", rank_group="torchrun 1"), "gpu02", True),
        (alone("python a.py --seed 1"), alone("python a.py --seed 2"), "gpu01", False),
        (alone("pmemd -i md.in"), alone("pmemd -i md.in", pid=2), "gpu01", True),
        (alone("pmemd -i md.in"), alone("pmemd -i md.in"), "gpu02", False),
        (alone("pmemd -i md.in"), alone("pmemd -i md.in", user="mail"), "gpu01", False),
        (alone(None), alone(None, pid=2), "gpu01", False),
    ],
)
def test_which_processes_are_one_job(first, second, other_host, is_one_job):
    assert (job_key("gpu01", first) == job_key(other_host, second)) == is_one_job


def test_names():
    processes = [
        process(job_name="sweep"),
        alone("python -W ignore train.py"),
        alone("/env/bin/python3.11 -u /src/fit.py -x"),
        alone(notebook="a.ipynb"),
    ]
    assert list(map(job_name, [*processes, alone(None)])) == ["sweep", "train.py", "fit.py", "a.ipynb", "PID 100"]


@pytest.mark.parametrize(
    ("command", "role"),
    [
        ("/envs/vllm/bin/python train.py --use-vllm", "job"),
        ("python observer.py", "job"),
        ("python -c from multiprocessing.spawn import spawn_main", "job"),
        ("/envs/a/bin/python /envs/a/bin/vllm serve model", "server"),
        ("./llama-server -m x.gguf", "server"),
        ("python -m sglang.launch_server", "server"),
        ("/opt/tritonserver/bin/tritonserver", "server"),
        ("python /usr/bin/ipython", "notebook"),
        ("python -i setup.py", "shell"),
    ],
)
def test_roles(command, role):
    assert role_of(alone(command)).value == role


def test_a_name_from_nvidia_smis_table_is_no_shell():
    assert role_of(alone("python", start_ticks=None)).value == "job"


def test_with_no_process_list_gpus_that_start_together_are_one_job():
    def at(t):
        starts = (10, 30, 300, 999)
        unused = {"process_count": None, "memory_used_bytes": GIB // 4}
        return [training(i) if t >= start else empty(i, **unused) for i, start in enumerate(starts)], []

    jobs = watched(samples(at)).history.jobs.running.values()
    assert [[each.gpu.index for each in job.occupied] for job in jobs] == [[0, 1], [2]]


@pytest.mark.parametrize(("loaded_until", "jobs"), [(22, []), (40, ["unlisted processes"])])
def test_load_that_lingers_after_a_process_is_no_job(loaded_until, jobs):
    def at(t):
        return ([training()], [process()]) if t < 20 else ([empty(util=90 * (t < loaded_until))], [])

    assert [job.name for job in watched(samples(at, 40)).history.jobs.running.values()] == jobs


def test_processes_that_ended_can_be_listed():
    timeline = [snapshot(t, processes=[process(pid) for pid in (1, 5, 9) if t < pid]) for t in range(8)]
    host = watched(timeline).history.hosts["gpu01"]
    assert [history.process.pid for history in host.ended_since(START + 2)] == [5]


def test_a_context_that_grows_long_after_the_start_brings_its_gpu_into_the_job():
    def at(t):
        second = process(gpu=1, gpu_memory_bytes=GIB // 2 if t < 500 else 30 * GIB, utilization_percent=0)
        return [training(), training(1, util=0)], [process(gpu_memory_bytes=60 * GIB), second]

    for seconds, gpu_count in [(500, 1), (540, 2)]:
        (job,) = watched(samples(at, seconds)).history.jobs.running.values()
        assert len(job.occupied) == gpu_count
