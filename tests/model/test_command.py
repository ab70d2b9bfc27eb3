import random

import pytest

from gputui.model.command import differing_arguments, is_pool_worker, program_name, script_name, told_apart
from gputui.model.process import Process

SPAWNED = (
    "/opt/conda/bin/python -c from multiprocessing.spawn import spawn_main; "
    "spawn_main(tracker_fd=5, pipe_handle=7) --multiprocessing-fork"
)


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("python train.py --lr 3e-4", "train.py"),
        ("python -W ignore train.py", "train.py"),
        ("python -Wignore -X faulthandler -u /x/train.py", "train.py"),
        ("/opt/conda/bin/python3.13t -um llm.train -c a.yaml", "llm.train"),
        ("python -mllm.train", "llm.train"),
        ("python -m vllm.entrypoints.openai.api_server", "vllm.entrypoints.openai.api_server"),
        ("python -c import torch; torch.ones(1)", "python"),
        ("python -", "python"),
        ("python", "python"),
        ("/usr/bin/gmx mdrun", "gmx"),
        ("./a.out input.py", "a.out"),
        ("julia -t 8 --project=. sim.jl", "sim.jl"),
        ("bash -e scripts/run.sh 4", "run.sh"),
        ("bash -lc python train.py", "bash"),
        ("torchrun --nproc-per-node 4 /x/train.py", "train.py"),
        ("torchrun --standalone --nproc_per_node gpu 01_train.py", "01_train.py"),
        ("torchrun --nnodes=2 -m llm.train --config a.py", "llm.train"),
        ("/env/bin/python /env/bin/torchrun --standalone train.py", "train.py"),
        ("python -m torch.distributed.run --rdzv-backend c10d train.py", "train.py"),
        ("accelerate launch --config_file a.yaml --multi_gpu sft.py", "sft.py"),
        ("accelerate config", "accelerate"),
        ("srun -n 4 -m cyclic gmx mdrun", "gmx"),
        ("srun --mpi=pmix mpirun -np 4 python -u sim.py", "sim.py"),
        ("uv run --python python3.12 train.py", "train.py"),
        ("conda run -n ml --no-capture-output python train.py", "train.py"),
        ("CUDA_VISIBLE_DEVICES=0 env A=b timeout 2h ./sim", "sim"),
        ("torchrun --help", "torchrun"),
        ("VLLM::Worker_TP0", "VLLM::Worker_TP0"),
        ("[kworker/0:1]", "[kworker/0:1]"),
        ("", ""),
    ],
)
def test_a_command_is_named_after_what_it_runs(command, script):
    assert script_name(command) == script


def test_a_program_keeps_its_interpreter():
    assert program_name("/usr/bin/python3 -W ignore /x/train.py a") == "python3 train.py"
    assert program_name("python -c pass") == "python"
    assert program_name("/usr/bin/gmx mdrun") == "gmx"


@pytest.mark.parametrize(
    ("command", "is_worker"),
    [
        (SPAWNED, True),
        ("python -u -c from multiprocessing.forkserver import main; main(3, 4, [])", True),
        ("python -m joblib.externals.loky.backend.popen_loky_posix --process-name L-1", True),
        ("python -c import torch.multiprocessing as mp; mp.spawn(f)", False),
        ("python train.py --start-method multiprocessing", False),
    ],
)
def test_a_pools_worker_is_told_by_its_command(command, is_worker):
    assert is_pool_worker(command) is is_worker


def test_a_pools_worker_goes_by_its_parents_script():
    process = Process(1, 0, command=SPAWNED, parent_command="/usr/bin/python train.py --lr 1")
    assert (process.script, process.program) == ("train.py", "python train.py")
    assert process.title == "python train.py --lr 1 (worker)"


LONG = "python -u train.py --config configs/sweeps/vit_base.yaml --epochs 90"


@pytest.mark.parametrize(
    ("endings", "expected"),
    [
        (["--lr 1e-3", "--lr 3e-4"], ["--lr 1e-3", "--lr 3e-4"]),
        (["--lr=1e-3 --seed 1", "--lr=3e-4 --seed 1"], ["--lr=1e-3", "--lr=3e-4"]),
        (["model.depth=12", "model.depth=24"], ["model.depth=12", "model.depth=24"]),
        (["--amp", ""], ["--amp", ""]),
        (["--shift -1", "--shift -2"], ["--shift -1", "--shift -2"]),
        (["--size 64 64", "--size 64 96"], ["--size 64 64", "--size 64 96"]),
        (["--wd 0.0000000001", "--wd 0.0000000002"], ["--wd 0.0000000001", "--wd 0.0000000002"]),
        (["--out /scratch/me/runs/a", "--out /scratch/me/runs/b"], ["--out …/a", "--out …/b"]),
        (["--rank 8", "--rank 16"], ["--rank 8", "--rank 16"]),
        (
            ["--lr 1 --local-rank=0", "--lr 1 --local-rank=1", "--lr 2 --local_rank 0"],
            ["--lr 1", "--lr 1", "--lr 2"],
        ),
    ],
)
def test_commands_listed_together_show_the_script_and_what_differs(endings, expected):
    commands = [f"{LONG} {ending}".strip() for ending in endings]
    shown = told_apart(commands, 30)
    assert [shown[command] for command in commands] == [f"train.py … {each}".strip() for each in expected]


@pytest.mark.parametrize(
    ("commands", "width"),
    [
        ([f"{LONG} --local-rank=0", f"{LONG} --local-rank=1"], 30),
        ([f"{LONG} --rank 0 --world-size 2", f"{LONG} --rank 1 --world-size 2"], 30),
        ([f"{LONG} --lr 1", f"{LONG} --lr=1", f"{LONG} --lr 1".replace("python -u", "python3")], 30),
        ([f"{LONG} --lr 1", f"{LONG} --lr 2".replace("train.py", "eval.py")], 30),
        ([f"{LONG} --lr 1", f"{LONG} --lr 2"], 100),
        (["", " ", "[python]", "python", "python -c pass"], 100),
    ],
)
def test_commands_stay_whole_if_they_fit_or_only_their_ranks_or_spellings_differ(commands, width):
    assert told_apart(commands, width) == {command: command for command in commands}


def test_a_stranger_with_the_same_script_does_not_hide_what_a_sweep_varies():
    sweep = [f"{LONG} --lr {n}e-4" for n in range(1, 6)]
    shown = told_apart([*sweep, "python train.py --config mine.yaml"], 24)
    assert [shown[command][:19] for command in sweep] == [f"train.py --lr {n}e-4 " for n in range(1, 6)]


def test_folders_and_launchers_tell_commands_apart_too():
    commands = ["python old/train.py --epochs 90", "python new/train.py --epochs 90"]
    assert sorted(told_apart(commands, 20).values()) == ["new/train.py …", "old/train.py …"]
    launches = [f"torchrun --nproc-per-node {n} train.py --lr 1 {amp}" for n, amp in ((2, ""), (4, "--amp"))]
    assert differing_arguments(launches) == {"--nproc-per-node": ["2", "4"], "--amp": [None, ""]}


def test_commands_that_differ_never_read_the_same():
    chance = random.Random(1)
    choices = {"--lr": ["1", "2"], "--out": ["runs/of/today/a", "runs/of/today/b"], "depth": ["3", "4"]}
    for _ in range(200):
        commands = set()
        for _ in range(chance.randint(2, 6)):
            given = [f"{name}={chance.choice(values)}" for name, values in choices.items() if chance.random() < 0.8]
            commands.add(" ".join([LONG, *given]))
        shown = told_apart(commands, chance.randint(0, 60))
        assert len(set(shown.values())) == len(commands)
        assert all("train.py" in form for form in shown.values())
