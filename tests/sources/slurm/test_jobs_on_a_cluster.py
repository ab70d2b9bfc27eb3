"""`gputui jobs`, and waiting for a job, on real Slurm with accounting."""

import json
import subprocess
import sys

import psutil
import pytest

from tests.commands import GPUTUI, eventually, expect
from tests.sources.following import followed
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100
from tests.standin.slurm import running_cluster
from tests.standin.terminal import Terminal

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("cluster")]
# Both nodes show the same GPUs, so the jobs keep to one.
WORK = (
    "for step in 39 40 41; do echo step $step/100 loss 2.5; done; "
    "echo ${CUDA_VISIBLE_DEVICES%%,*} 8000 >$TESTNODE_CLAIMS/$$; exec sleep 900"
)
ONE_GPU = ("-w", "gpu01", "--gres=gpu:1", "-t", "60")


@pytest.fixture(scope="module")
def loads():
    return [90] * 4


@pytest.fixture(scope="module")
def cluster(loads):
    def gpu(index):
        return working_h100(index, utilization=lambda _: loads[index], power=lambda _: 90_000 + 5000 * loads[index])

    with running_cluster(Scenario(list(map(gpu, range(4)))), CLUSTER_ACCOUNTING="1") as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def empty_queue(cluster, loads):
    yield
    loads[:] = [90] * 4
    cluster.run("scancel", "--user=root")
    eventually(lambda: not cluster.run("squeue", "--all", "-h").stdout, 90)


@pytest.fixture
def login(cluster, tmp_path):
    """The command on a login node with no driver, whose compute nodes have one."""
    wrapper = tmp_path / "on-node"
    wrapper.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={cluster.env["LD_LIBRARY_PATH"]} exec {GPUTUI} "$@"\n')
    wrapper.chmod(0o755)
    return lambda *words: ["env", "LD_LIBRARY_PATH=", GPUTUI, *words, "--remote-command", str(wrapper)]


def listed(cluster, login):
    done = cluster.run(*login("jobs", "--json"))
    assert done.returncode == 0, done.stderr
    return {job["job"]: job for job in json.loads(done.stdout)["jobs"]}


def terminal_with(cluster, command):
    return Terminal([*cluster.enter, *command], cluster.environment(), 80, 24)


def test_each_kind_of_job_is_listed(cluster, login, tmp_path):
    bug = f"{sys.executable} -c '{{}}[\"loss\"]'"
    failed = cluster.submit(*ONE_GPU, "-o", f"{tmp_path}/%j.out", "-J", "bug", script=bug, state="FAILED")
    running = cluster.submit(*ONE_GPU, "-o", f"{tmp_path}/%j.out", "-J", "a|b", script=WORK)
    whole_node = cluster.submit("--exclusive", "-w", "gpu02", "-t", "60")
    no_gpu = cluster.submit("-w", "gpu01")
    stuck = cluster.submit("--gpus=1", f"--dependency=afterok:{failed}", state="PENDING")
    later = cluster.submit("--gpus=2", "--begin=now+2hours", state="PENDING")
    array = cluster.submit("--gpus=1", "--hold", f"--array={','.join(str(n * n) for n in range(30))}", state="PENDING")
    het = cluster.submit("--hold", "--gres=gpu:1", ":", "--gres=gpu:2", state="PENDING")

    def settled():
        jobs = listed(cluster, login)
        return jobs[running]["progress"] and jobs[stuck]["is_stuck"] and jobs

    jobs = eventually(settled, 120)
    assert no_gpu not in jobs
    assert (jobs[failed]["state"], jobs[failed]["ending"]["error"]) == ("failed", "KeyError: 'loss'")
    figures = [jobs[running][key] for key in ("name", "state", "hosts", "gpu_count", "utilization_percent")]
    assert (figures, jobs[running]["progress"]["step"]) == (["a|b", "running", ["gpu01"], 1, 90], 41)
    assert jobs[whole_node]["gpu_count"] == 4
    assert jobs[stuck]["reason"] == f"can never start: job {failed} did not succeed"
    assert (jobs[later]["reason"], jobs[later]["gpu_count"]) == ("was told not to start yet", 2)
    assert jobs[later]["expected_start"] > jobs[later]["submitted"]
    assert [job["count"] for job in jobs.values() if job["array"] == array] == [30]
    assert jobs[het]["gpu_count"] == 3


def test_a_job_that_the_controller_has_forgotten_comes_from_accounting(cluster, login, wrapped):
    job = cluster.submit(*ONE_GPU, script="exit 4", state="FAILED")
    forgetful = wrapped(squeue="exit")

    def found():
        printed = cluster.run(*login("jobs", "--json", "--job", job), PATH=forgetful).stdout
        return json.loads(printed)["jobs"]

    (listed,) = eventually(found, 90)
    assert (listed["job"], listed["reason"]) == (job, "failed with exit status 4")


def test_a_login_node_opens_the_list_and_a_job_from_it(cluster, login):
    with terminal_with(cluster, login()) as terminal:
        expect(terminal, "Your jobs", "quit", timeout=60)
    first = cluster.submit(*ONE_GPU, "-J", "first", script=WORK)
    with terminal_with(cluster, login()) as terminal:
        expect(terminal, f"job {first} first", "H100", timeout=60)
    held = cluster.submit(*ONE_GPU, "--hold", "-J", "second", script=WORK, state="PENDING")
    assert json.loads(cluster.run(*login("--json")).stdout)["processes"][0]["job"] == first
    with terminal_with(cluster, login()) as terminal:
        expect(terminal, "Your jobs", "held until you release it", "quit", timeout=60)
        terminal.send("/first\r\r")
        expect(terminal, f"job {first} first", "sleep 900", timeout=60)
        terminal.send("\x1b")
        expect(terminal, "Your jobs")
        terminal.send("/\x15second\r\r")
        expect(terminal, f"job {held} is pending: it is held until you release it.")
        cluster.run("scontrol", "release", held)
        expect(terminal, "H100", "sleep 900", timeout=120)


@pytest.mark.parametrize("suffix", ["", "_2"])
def test_following_waits_for_a_job_and_one_sample_does_not(cluster, suffix):
    array = ["--array=2,3"] if suffix else []
    job = cluster.submit(*ONE_GPU, *array, "--hold", script=WORK, state="PENDING", suffix=suffix)
    once = cluster.run(GPUTUI, "--json", "--job", job)
    assert (once.returncode, "is pending: it is held until you release it." in once.stderr) == (1, True)
    with followed("--job", job, env=cluster.environment(), prefix=cluster.enter) as viewer:
        assert f"waiting for job {job} to run" in viewer.process.stderr.readline()
        cluster.run("scontrol", "release", job)
        (process,) = viewer.until(lambda line: line["processes"], 120)["processes"]
    assert job in (process["job"], process["array_job"])


def test_a_job_that_is_cancelled_while_it_is_awaited(cluster):
    job = cluster.submit(*ONE_GPU, "--hold", state="PENDING")
    with followed("--job", job, env=cluster.environment(), prefix=cluster.enter) as viewer:
        assert "waiting for" in viewer.process.stderr.readline()
        cluster.cancel(job)
        status, errors = viewer.ending()
    assert (status, f"job {job} has ended, and was not seen to run" in errors) == (1, True)


def test_one_command_tells_when_any_job_stalls(cluster, login, loads, tmp_path):
    jobs = [cluster.submit(*ONE_GPU, script=WORK) for _ in range(2)]
    told = tmp_path / "told"
    command = login("jobs", "-n", "0.3", "--patience", "3", "--notify", f"cat >>{told}")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*cluster.enter, *command], env=cluster.environment(), text=True, **pipes) as watcher:
        try:
            assert "2 running" in watcher.stdout.readline()
            loads[1] = 0
            eventually(lambda: told.exists() and told.read_text(), 90)
        finally:
            watcher.terminate()
    event = json.loads(told.read_text().splitlines()[0])
    assert (event["event"], event["job"], event["finding"]["gpus"]) == ("warning", jobs[1], [1])


def test_check_covers_each_of_your_jobs(cluster, login, loads):
    assert cluster.run(*login("check", "-u")).returncode == 1
    jobs = [cluster.submit("-w", "gpu01", f"--gres=gpu:{count}", script=WORK) for count in (1, 2)]
    loads[2] = 0  # which the second was given, and does not use
    assert "several jobs are running" in cluster.run(*login("check")).stderr
    # With the usual patience, jobs this young would still count as starting when the check ends.
    done = cluster.run(*login("check", "-u", "--for", "7", "--patience", "1", "--json"))
    reports = {report["job"]: report for report in map(json.loads, done.stdout.splitlines())}
    idle = [[each["gpus"] for each in reports[job]["findings"] if each["kind"] == "idle"] for job in jobs]
    assert (done.returncode, idle) == (3, [[], [[2]]]), done.stderr


def test_check_covers_a_job_that_starts_meanwhile(cluster, login, wrapped, tmp_path):
    job = cluster.submit(*ONE_GPU, "--hold", script=WORK, state="PENDING")
    words = login("check", "-u", "--for", "10m", "--json")
    prefix, arguments = words[:2], words[3:]
    hurried = "import gputui.sources.jobs.slurm as s, gputui.cli.main as m; s.SQUEUE_SECONDS = 3; m.main()"
    command = [*cluster.enter, *prefix, sys.executable, "-c", hurried, *arguments]
    environment = cluster.environment(PATH=wrapped(squeue=f"echo >>{tmp_path}/asked"))
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as check:
        try:
            eventually((tmp_path / "asked").exists, 60)
            cluster.run("scontrol", "release", job)
            eventually(lambda: is_watched(psutil.Process(check.pid)), 90)
            asked = (tmp_path / "asked").stat().st_size
            eventually(lambda: (tmp_path / "asked").stat().st_size > asked + 1, 60)
            cluster.cancel(job)  # its last job, which ends the check
            printed, _ = check.communicate(timeout=90)
        finally:
            check.kill()
    assert (check.returncode, json.loads(printed)["job"]) == (0, job)


def is_watched(viewer):
    return any(child.name() in ("srun", "ssh") for child in viewer.children())


def test_an_array_opens_as_a_list_and_an_ended_element_as_its_report(cluster, login):
    script = f"[ $SLURM_ARRAY_TASK_ID = 1 ] && exit 5; {WORK}"
    array = cluster.submit(*ONE_GPU, "--array=1-3", script=script, state="FAILED", suffix="_1").removesuffix("_1")
    for index in (2, 3):
        cluster.await_state(f"{array}_{index}", "RUNNING")
    with terminal_with(cluster, login("--job", array)) as terminal:
        expect(terminal, f"Array {array}", f"! {array}_1", f"{array}_3", "enter report", timeout=60)
        terminal.send("\r")
        expect(terminal, "It failed with exit status 5", "gputui run", timeout=60)


def test_the_jobs_of_other_hosts(cluster):
    job = cluster.submit(*ONE_GPU, script=WORK)

    def found():
        done = cluster.run(GPUTUI, "jobs", "--json", "--host", "gpu01,nowhere")
        return [(each["job"], each["hosts"]) for each in json.loads(done.stdout)["jobs"]], done.stderr

    eventually(lambda: found()[0] == [(job, ["gpu01"])], 90)
    assert "nowhere: " in found()[1]
    assert cluster.run(GPUTUI, "jobs", "--json", "--host", "nowhere").returncode == 1
