import pytest

from gputui.model.command import is_pool_worker, program_name, script_name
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
