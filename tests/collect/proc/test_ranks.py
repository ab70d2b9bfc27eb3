"""Ranks, what ties them together, and what becomes of them when their launcher dies."""

import pytest

from gputui.collect.proc import ranks
from gputui.collect.proc.launch import is_reaper
from gputui.collect.proc.stat import ancestors, read_stat
from gputui.collect.processes import ProcessReader
from tests.collect.proc.programs import descendants, read, sampled

STEP = "SLURM_PROCID=1 SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4"
SHELL = "SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4"  # srun -n 4 --pty bash


@pytest.mark.parametrize(
    ("variables", "job", "expected"),
    [
        ("RANK=5 LOCAL_RANK=1 WORLD_SIZE=8 MASTER_ADDR=gpu01 MASTER_PORT=29500", None, (5, 8, "master gpu01:29500")),
        ("RANK=0 MASTER_ADDR=127.0.0.1 MASTER_PORT=29501", None, (0, None, "master here:29501")),
        ("RANK=1 TORCHELASTIC_RUN_ID=abc", None, (1, None, "run abc")),
        ("RANK=1 TORCHELASTIC_RUN_ID=none", "7", (1, None, "job 7")),
        (STEP, "7", (1, 4, "step 7.2")),
        (f"{STEP} RANK=13 WORLD_SIZE=32", "7", (13, 32, "job 7")),
        (f"{STEP} OMPI_COMM_WORLD_RANK=6 OMPI_COMM_WORLD_SIZE=9 PMIX_NAMESPACE=n@1", "7", (6, 9, "mpi n@1")),
        (f"{STEP} LOCAL_RANK=0", "7", (1, 4, "step 7.2")),
        (f"{SHELL} LOCAL_RANK=2 NODE_RANK=0 WORLD_SIZE=4", "7", (2, 4, "job 7")),
        (f"{SHELL} PMIX_RANK=0 RANK=0 LOCAL_RANK=2 WORLD_SIZE=4", "7", (2, 4, "job 7")),
        (f"{SHELL} LOCAL_RANK=2 NODE_RANK=1 WORLD_SIZE=8", "7", None),
        (f"{STEP} LOCAL_RANK=1", "7", (1, 4, "step 7.2")),
        ("PMI_RANK=2 PMI_SIZE=3", None, (2, 3, None)),
        ("LOCAL_RANK=2 NODE_RANK=0 WORLD_SIZE=4", None, (2, 4, None)),
        ("LOCAL_RANK=2 NODE_RANK=1 WORLD_SIZE=8", None, None),
        ("SLURM_PROCID=0 SLURM_NTASKS=4 ENVIRONMENT=BATCH", "7", None),
        ("SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1", "7", None),
        ("RANK=-1 LOCAL_RANK=-1", None, None),
        ("RANK=captain", None, None),
        (f"RANK={'9' * 5000}", None, None),
        ("MASTER_ADDR=gpu01 MASTER_PORT=29500", None, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_the_launchers_variables_mean(variables, job, expected):
    environment = dict(word.split("=") for word in variables.split())
    rank = ranks.rank_in(environment)
    assert (rank and (rank.number, rank.total, ranks.group_of(rank, environment, job, "here"))) == expected


def launch(spawn, variable="RANK"):
    """Rank 1 runs inside a wrapper script."""
    script = f"{variable}=0 sleep 600 & {variable}=1 sh -c 'sleep 600; true' & wait"
    launcher = spawn("sh", "-c", script)
    return launcher, descendants(launcher, "sleep", 2)


def test_a_launcher_ties_its_own_ranks_and_no_others(spawn):
    _, first = launch(spawn)
    _, second = launch(spawn, "PMI_RANK")
    seeds = descendants(spawn("sh", "-c", "SEED=1 sleep 600 & SEED=2 sleep 600 & wait"), "sleep", 2)
    rows = sampled([*first, *second, *seeds])
    groups = [row.rank_group for row in rows]
    assert sorted(row.rank for row in rows[:4]) == [0, 0, 1, 1]
    assert groups == [groups[0]] * 2 + [groups[2]] * 2 + [None] * 2
    assert len(set(groups)) == 3
    assert not any(row.orphan for row in rows)


@pytest.mark.parametrize("inherited", ["", f"{SHELL} SLURM_JOB_ID=7"])
def test_the_script_that_launches_the_other_ranks_is_rank_0(spawn, inherited):
    env = dict(word.split("=") for word in inherited.split())
    script = spawn("sh", "-c", "for i in 1 2; do LOCAL_RANK=$i WORLD_SIZE=3 sleep 600 & done; wait", env=env)
    rows = sampled([script.pid, *descendants(script, "sleep", 2)])
    assert sorted((row.rank, row.rank_count, row.worker_count) for row in rows) == [(0, 3, 0), (1, 3, 0), (2, 3, 0)]
    assert len({row.rank_group for row in rows}) == 1


def test_ranks_become_orphans_when_their_launcher_dies(spawn):
    launcher, pids = launch(spawn)
    reader = ProcessReader()
    before = sampled(pids, reader=reader)
    launcher.kill()
    after = sampled(pids, lambda *rows: all(row.orphan for row in rows), reader)
    assert [row.rank_group for row in after] == [row.rank_group for row in before]
    assert after[0].title == "(orphan) sleep 600"


def test_orphans_are_known_by_who_adopted_them(spawn):
    launcher, pids = launch(spawn)
    plain = spawn("sh", "-c", "sleep 600 & wait")
    pids += descendants(plain, "sleep")
    for parent in (launcher, plain):
        parent.kill()
        parent.wait()
    if not is_reaper(read_stat(ancestors(pids[-1])[0])):
        pytest.skip("orphans here pass to a process that could have been their launcher")
    assert [row.orphan for row in sampled(pids)] == [True, True, False]


def test_a_single_rank_is_tied_to_nothing(spawn):
    alone = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "localhost", "MASTER_PORT": "29500"}
    (row,) = read(ProcessReader(), [spawn(env=alone).pid])
    assert (row.rank, row.rank_group) == (0, None)
