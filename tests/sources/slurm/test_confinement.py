"""A job whose cores are on one socket and whose GPUs are on two, on real Slurm, with devices confined."""

import json

import pytest

from tests.commands import GPUTUI, eventually
from tests.sources.following import followed
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.standin.slurm import FIRST_JOB, running_cluster

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("confined cluster")]
JOB = FIRST_JOB
REFUSE = "echo 'Access denied' >&2; exit 255"
# Not every release withholds GPUs from a step by itself.
HALF_OF_THE_GPUS = 'for word; do shift; set -- "$@" "$(printf %s "$word" | sed "s/^\\(--g[a-z=:]*\\)4$/\\12/")"; done'
NO_EXTERNAL_LAUNCHER = f'case "$*" in *--external-launcher*) {REFUSE};; esac'


@pytest.fixture(scope="module")
def cluster():
    scenario = Scenario(list(map(working_h100, range(4))), list(map(trainer, range(4))))
    with running_cluster(scenario, CLUSTER_SOCKETS="2", TESTNODE_CONFINED="1") as cluster:
        assert cluster.submit("--gres=gpu:4", "-n4", "-c2", "-w", "gpu01") == JOB
        yield cluster


@pytest.fixture
def steps(cluster):
    if cluster.version < "22.05":
        pytest.skip("gputui starts no step on this Slurm")


def watch(cluster, path):
    done = cluster.run(GPUTUI, "--json", "--job", JOB, PATH=path)
    line = json.loads(done.stdout)
    notices = [text for text in done.stderr.splitlines() if "waiting for" not in text]
    return len(line["gpus"]), sorted(process["gpu"] for process in line["processes"]), notices


def test_all_gpus_are_seen_with_no_ssh_where_slurm_has_a_way(cluster, wrapped):
    if cluster.version < "23.11":
        pytest.skip("this Slurm has no --external-launcher")
    step = cluster.run("srun", f"--jobid={JOB}", "--overlap", "-n1", "--gres=gpu:4", "printenv", "SLURM_STEP_GPUS")
    if step.stdout == "0,1,2,3\n":
        pytest.skip("this Slurm gives an ordinary step all of the GPUs")
    path = wrapped(ssh=REFUSE)
    assert watch(cluster, path) == (4, [0, 1, 2, 3], [])
    with followed("--job", JOB, env=cluster.environment(PATH=path), prefix=cluster.enter) as viewer:
        viewer.until(lambda line: line["gpus"])
        next_step = cluster.run("srun", f"--jobid={JOB}", "-n4", "-c2", "--gres=gpu:4", "--immediate=20", "hostname")
    assert next_step.stdout.split() == ["gpu01"] * 4, next_step.stderr
    eventually(lambda: "gputui" not in cluster.run("squeue", "-h", "--steps", "-o", "%j").stdout, 60)


def test_ssh_takes_over_where_every_step_gets_only_some(cluster, wrapped):
    path = wrapped(srun=f"{NO_EXTERNAL_LAUNCHER}; {HALF_OF_THE_GPUS}")
    assert watch(cluster, path) == (4, [0, 1, 2, 3], [])


def test_with_no_route_to_all_of_them_it_says_so(cluster, wrapped, steps):
    path = wrapped(srun=f"{NO_EXTERNAL_LAUNCHER}; {HALF_OF_THE_GPUS}", ssh=REFUSE)
    notice = (
        "gputui: Only 2 of the job's 4 GPUs on gpu01 can be seen, "
        "so the others and their processes are missing (Access denied)."
    )
    gpus, processes, notices = watch(cluster, path)
    assert (gpus, len(processes), notices) == (2, 2, [notice])
    assert notice in cluster.run(GPUTUI, "check", "--for", "1s", "--job", JOB, PATH=path).stderr
