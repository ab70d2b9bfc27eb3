"""On real Slurm and a real sshd. CLUSTER_SLURM chooses the release: see tests/standin/cluster."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.commands import GPUTUI, eventually, expect, json_of
from tests.sources.following import followed
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.standin.slurm import FIRST_JOB, running_cluster
from tests.standin.terminal import Terminal

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("cluster")]
JOB = FIRST_JOB  # it has GPUs 0 and 1 of both nodes, which leaves 2 and 3 to each test
# Becomes a process on GPU 2. Its environment is emptied where a cgroup can tell its job.
ON_GPU_2 = "echo 2 1000 >$TESTNODE_CLAIMS/$$; exec env ${CLUSTER_CGROUPS:+-i} sleep 900"
REFUSE_SSH = "echo 'Access denied by pam_slurm_adopt' >&2; exit 255"
TIMED_OUT = "Socket timed out on send/recv operation"


@pytest.fixture(scope="module")
def cluster():
    gpus = [working_h100(0), working_h100(1, utilization=0), working_h100(2), working_h100(3)]
    with running_cluster(Scenario(gpus, [trainer(0), trainer(3, job=5)])) as cluster:
        assert cluster.submit("-N2", "--gres=gpu:2", "-J", "train", "-t", "600") == JOB
        yield cluster


@pytest.fixture(autouse=True)
def cancel_other_jobs(cluster):
    def others():
        return set(cluster.run("squeue", "--all", "-h", "-o", "%A").stdout.split()) - {JOB}

    yield
    if left := others():
        cluster.run("scancel", *left)
        eventually(lambda: not others(), 90)


@pytest.fixture
def login_without_gpu(cluster, tmp_path):
    """The command on a login node with no driver, whose compute nodes have one."""
    wrapper = tmp_path / "on-node"
    wrapper.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={cluster.env["LD_LIBRARY_PATH"]} exec {GPUTUI} "$@"\n')
    wrapper.chmod(0o755)
    return ["env", "LD_LIBRARY_PATH=", GPUTUI, "--remote-command", str(wrapper)]


def steps_share_gpus(cluster):
    return cluster.version >= "22.05"


def only_the_usual_route(cluster, wrapped):
    if steps_share_gpus(cluster):
        return wrapped(ssh=REFUSE_SSH)
    return cluster.env["PATH"]


def follow(cluster, job, **settings):
    return followed("--job", job, "-n", "0.5", env=cluster.environment(**settings), prefix=cluster.enter)


def agents(cluster):
    found = []
    for process in psutil.process_iter(["cmdline", "environ"]):
        is_ours = (process.info["environ"] or {}).get("TESTNODE_STATE") == cluster.env["TESTNODE_STATE"]
        if is_ours and "--attached" in " ".join(process.info["cmdline"] or []):
            found.append(process)
    return found


def given(lines):
    return {line["host"]: [gpu["index"] for gpu in line["gpus"] if gpu["allocated_to"]] for line in lines}


def assert_is_the_job(lines, cluster):
    assert given(lines) == {"gpu01": [0, 1], "gpu02": [0, 1]}
    assert [len(line["gpus"]) for line in lines] == [2, 2]
    assert [process["pid"] for process in lines[0]["processes"]] == cluster.pids[:1]


def test_a_job_on_two_nodes(cluster, wrapped):
    path = only_the_usual_route(cluster, wrapped)
    assert_is_the_job(cluster.json("--job", JOB, PATH=path, SLURM_LABELIO="1", SLURM_GPUS="9"), cluster)


def test_the_jobs_next_step_starts_while_it_is_watched(cluster):
    with follow(cluster, JOB) as viewer:
        viewer.until(lambda line: line["host"] == "gpu01" and line["gpus"])
        viewer.until(lambda line: line["host"] == "gpu02" and line["gpus"])
        steps = cluster.run("squeue", "-h", "--steps", "-j", JOB, "-o", "%j").stdout.split()
        done = cluster.run("srun", f"--jobid={JOB}", "-N2", "--gres=gpu:2", "--immediate=20", "hostname")
    assert sorted(done.stdout.split()) == ["gpu01", "gpu02"], done.stderr
    assert ("gputui" in steps) == steps_share_gpus(cluster)


def test_ssh_takes_over_where_srun_is_refused(cluster, wrapped):
    path = wrapped(srun="[ $1 = --version ] || { echo 'srun: error: Access/permission denied' >&2; exit 1; }")
    assert_is_the_job(cluster.json("--job", JOB, PATH=path), cluster)


@pytest.mark.parametrize(
    ("version", "reason"),
    [("slurm 21.08.8-2", "on Slurm 21.08.8-2 it would hold up the job"), ("", "did not give Slurm's version")],
)
def test_no_step_is_started_where_it_might_take_the_gpus(cluster, wrapped, tmp_path, version, reason):
    path = wrapped(ssh=REFUSE_SSH, srun=f'echo "$@" >>{tmp_path}/calls; echo {version}; exit')
    done = cluster.run(GPUTUI, "--json", "--job", JOB, PATH=path)
    error = json.loads(done.stdout.splitlines()[0])["error"]
    assert re.fullmatch(f"Access denied by pam_slurm_adopt; srun is not used.*{reason}", error)
    assert (done.returncode, (tmp_path / "calls").read_text()) == (1, "--version\n")


@pytest.mark.parametrize("allocation", ["-N2 --gpus=3", "-N2 -n3 --gpus-per-task=1"])
def test_uneven_gpus(cluster, wrapped, allocation):
    job = cluster.submit(*allocation.split())
    lines = cluster.json("--job", job, PATH=only_the_usual_route(cluster, wrapped))
    assert sorted(given(lines).values()) == [[2], [2, 3]]


def test_a_heterogeneous_job_by_each_of_its_ids(cluster, wrapped, login_without_gpu):
    components = ["-w", "gpu01", "--gres=gpu:1", ":", "-w", "gpu02", "--gres=gpu:2"]
    job = cluster.submit(*components, script=f"srun --het-group=1 sh -c '{ON_GPU_2}'")
    path = only_the_usual_route(cluster, wrapped)
    with follow(cluster, job, PATH=path) as viewer:
        second = viewer.until(lambda line: line["host"] == "gpu02" and line["processes"])
        first = viewer.until(lambda line: line["host"] == "gpu01")
    assert given([first, second]) == {"gpu01": [2], "gpu02": [2, 3]}
    assert (second["processes"][0]["job"], second["gpus"][0]["allocated_to"]) == (job, job)
    assert given(cluster.json("--job", f"{job}+0", PATH=path)) == {"gpu01": [2]}
    for name in (f"{job}+1", str(int(job) + 1)):
        (line,) = cluster.json("--job", name, PATH=path)
        assert (given([line]), len(line["processes"])) == ({"gpu02": [2, 3]}, 1)
    assert f"running: {JOB} and {job}. Choose" in cluster.run(*login_without_gpu).stderr


def test_a_login_node_opens_your_job_or_lists_several(cluster, wrapped, login_without_gpu):
    assert re.search(rf"job {JOB} train +\w+ used, (10h|9h\d\dm) to its limit", cluster.run(*login_without_gpu).stdout)
    hidden = cluster.submit("--gpus=1", "-J", "second", "--partition=hidden")
    # Nothing is hidden from root.
    path = wrapped(squeue='[ $(id -u) = 0 ] && exec setpriv --reuid=65534 /usr/bin/squeue "$@"')
    error = cluster.run(*login_without_gpu, PATH=path).stderr
    assert (JOB in error, hidden in error, "Choose one with --job" in error) == (True, True, True), error
    with Terminal([*cluster.enter, *login_without_gpu], cluster.environment(), 100, 30) as terminal:
        expect(terminal, "Your jobs", "second", "train", "quit", timeout=60)
        terminal.send("\r")
        expect(terminal, "H100", timeout=60)


def test_a_slow_controller_is_not_the_end_of_the_job(cluster, wrapped, tmp_path):
    slow, asked = tmp_path / "slow", tmp_path / "asked"
    expired = f"srun: Check SLURM_JOB_ID environment variable. Expired or invalid job {JOB}"
    fail = f"[ -e {slow} ] && {{ echo 'error: {TIMED_OUT}' >&2;"
    path = wrapped(
        squeue=f"{fail} touch {asked}; exit 1; }}",
        srun=f"{fail} echo '{expired}' >&2; exit 1; }}",
        ssh=f"{fail} exit 255; }}",
    )
    with follow(cluster, JOB, PATH=path) as viewer:
        viewer.until(lambda line: line["host"] == "gpu01")
        viewer.until(lambda line: line["host"] == "gpu02")
        slow.touch()
        for link in psutil.Process(viewer.process.pid).children():
            link.terminate()
        viewer.until(lambda line: TIMED_OUT in (line["error"] or "") and asked.exists())
        slow.unlink()
        viewer.until(lambda line: line["host"] == "gpu01" and not line["error"])


def test_a_requeued_job_is_followed_to_its_new_node_and_its_end(cluster):
    job = cluster.submit("--gres=gpu:1", "--requeue", "--exclude=gpu02", script=ON_GPU_2)
    with follow(cluster, job) as viewer:
        viewer.until(lambda line: line["host"] == "gpu01" and line["processes"])
        cluster.run("scontrol", "requeue", job)
        viewer.until(lambda line: line["error"] == f"job {job} is requeued; waiting for it to run")
        cluster.await_state(job, "PENDING")
        cluster.run("scontrol", "update", f"job={job}", "ExcNodeList=gpu01", "StartTime=now")
        viewer.until(lambda line: line["host"] == "gpu02" and line["processes"])
        cluster.run("scancel", job)
        status, errors = viewer.ending()
    assert (status, errors.splitlines()[-1]) == (0, f"gputui: job {job} has ended")


def test_an_array_element_and_its_end(cluster):
    job = cluster.submit("--array=4", "--gres=gpu:1", "-J", "sweep", script=ON_GPU_2, suffix="_4")
    with cluster.live("--job", job) as terminal:
        expect(terminal, f"job {job} sweep", "sleep 900", timeout=60)
        cluster.cancel(job)
        expect(terminal, "ENDED", "sleep 900", timeout=90)


def test_jobs_that_cannot_be_watched_say_why(cluster):
    pending = cluster.submit("--hold", state="PENDING")
    assert "is pending" in cluster.run(GPUTUI, "--job", pending).stderr
    assert "not in Slurm's queue" in cluster.run(GPUTUI, "--job", "99").stderr
    script = f"srun {GPUTUI} run -- sleep 3"
    finished = cluster.submit("-n2", "-N1", "--gres=gpu:1", script=script, state="COMPLETED")
    assert f"gputui report --job {finished}" in cluster.run(GPUTUI, "--job", finished).stderr
    assert [use["index"] for use in json_of("report", "--job", finished)["gpus"]] == [2]


def test_a_finished_job_that_was_not_recorded_points_to_its_report(cluster, tmp_path):
    failed = cluster.submit("-o", f"{tmp_path}/out", script="false", state="FAILED")
    said = cluster.run(GPUTUI, "--job", failed).stderr
    assert f"has finished (failed). `gputui report --job {failed}` tells how it went" in said


def test_a_gpu_that_was_given_and_is_not_used(cluster):
    done = cluster.run(GPUTUI, "check", "--job", JOB, "--for", "4", "--json")
    idle = [finding["gpus"] for finding in json.loads(done.stdout)["findings"] if finding["kind"] == "idle"]
    assert (done.returncode, idle[0]) == (3, [1])


def test_on_its_own_node_a_job_has_its_gpus_marked_among_the_others(cluster, tmp_path):
    script = f"CUDA_VISIBLE_DEVICES=2 {GPUTUI} --json >{tmp_path}/out; {ON_GPU_2}"
    job = cluster.submit("-w", "gpu01", "--gres=gpu:2", "-t", "600", "-J", "here", script=script)
    eventually(lambda: cluster.json("--host", "gpu01", "--job", job)[0]["processes"], 60)
    inside = json.loads((tmp_path / "out").read_text())
    outside = json.loads(cluster.run("ssh", "gpu01", GPUTUI, "--json", "--job", job).stdout)
    for line in (inside, outside):
        assert [gpu["allocated_to"] for gpu in line["gpus"]] == [None, None, job, job]
    assert re.search(f"job {job} here .* to its limit", cluster.run("ssh", "gpu01", GPUTUI, "--job", job).stdout)


def test_the_logs_and_stacks_of_ranks_under_srun(cluster, tmp_path):
    """The ranks write to pipes, and are on another node than the batch script that has the files."""
    files = ["-o", f"{tmp_path}/%x.out", "-e", f"{tmp_path}/%x.err", "-J", "ranks"]
    script = f"cd {Path(__file__).parent}; srun -N1 -n3 -w gpu02 {sys.executable} ranks.py"
    job = cluster.submit("-N2", "--ntasks-per-node=3", "--gres=gpu:1", *files, script=script)

    def groups():
        # Both nodes see every process, so each rank is listed twice.
        printed = cluster.run(GPUTUI, "stacks", "--job", job, "--json").stdout or '{"groups": []}'
        found = []
        for group in json.loads(printed)["groups"]:
            ours = [frame["function"] for frame in group["frames"] if frame["file"].endswith("ranks.py")]
            found.append((group["ranks"], ours[:1], group["moved"]))
        return found

    # Their GPU reads as working, so they are not said to stand still.
    expected = [([2], ["save_checkpoint"], None), ([0, 1], ["all_reduce"], None)]
    eventually(lambda: groups() == expected, 90)
    with cluster.live("--job", job) as terminal:
        expect(terminal, "ranks.py", timeout=60)
        terminal.send("l")
        expect(terminal, "rank 1 reached step 41", "rank 2 warns of a slow disk", timeout=60)


STEPS = 'echo 2 1000 >$TESTNODE_CLAIMS/$$; for i in $(seq 900); do echo "step $i/900 loss 0.5"; sleep 0.5; done'


def progress_through(cluster, *subject):
    def figures(snapshot):
        return [each["progress"] for each in snapshot["processes"] if (each["progress"] or {}).get("steps_seen")]

    with followed(*subject, env=cluster.environment(), prefix=cluster.enter) as lines:
        progress = figures(lines.until(figures))[0]
    return progress["total"], progress["loss"]


def test_progress_of_a_batch_job(cluster, tmp_path):
    job = cluster.submit("-w", "gpu01", "--gres=gpu:1", "-o", f"{tmp_path}/out", script=STEPS)
    assert progress_through(cluster, "--job", job) == progress_through(cluster, "--host", "gpu01") == (900, 0.5)


def test_progress_of_an_srun_that_writes_on_the_login_node(cluster, tmp_path):
    command = [*cluster.enter, "srun", "-J", "by-hand", "--gres=gpu:1", "sh", "-c", STEPS]
    with open(tmp_path / "out", "w") as log:
        srun = subprocess.Popen(command, env=cluster.environment(), stdin=subprocess.DEVNULL, stdout=log)
    try:
        job = eventually(lambda: cluster.run("squeue", "-h", "-t", "R", "-n", "by-hand", "-o", "%A").stdout.strip(), 90)
        assert progress_through(cluster, "--job", job) == (900, 0.5)
    finally:
        srun.kill()
        srun.wait()


def test_an_adopted_login_hears_of_your_other_jobs(cluster):
    done = cluster.run("ssh", "gpu01", f"SLURM_JOB_ID=5 {GPUTUI}")
    assert f"gputui --job {JOB}" in done.stderr


@pytest.mark.parametrize("subject", [["--job", JOB], ["--host", "gpu01,gpu02"]])
def test_sigkill_leaves_nothing_behind_and_the_job_alone(cluster, subject):
    with cluster.live(*subject) as terminal:
        expect(terminal, "gpu01", "gpu02", cluster.pids[0], timeout=60)
        assert agents(cluster)
        os.killpg(terminal.process.pid, signal.SIGKILL)
        eventually(lambda: not agents(cluster), 60)
    assert cluster.state(JOB) == "RUNNING"


def test_an_ssh_that_knows_no_remote_command_and_a_config_with_unknown_options(cluster, wrapped, tmp_path):
    """OpenSSH 7.4 is played by the real one, with RemoteCommand renamed to something it does not know."""
    config = tmp_path / "config"
    config.write_text(f"IgnoreUnknown UseKeychain\nUseKeychain yes\nInclude {cluster.env['CLUSTER_DIR']}/ssh_config\n")
    rename = 'for word; do shift; set -- "$@" "$(printf %s "$word" | sed s/RemoteCommand/NotYetThere/)"; done'
    path = wrapped(ssh=f'{rename}\nexec {shutil.which("ssh")} -F {config} "$@"')
    lines = cluster.json("--host", "gpu[01-02]", PATH=path)
    assert [(line["host"], len(line["gpus"])) for line in lines] == [("gpu01", 4), ("gpu02", 4)]
