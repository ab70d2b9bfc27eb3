"""Any subset of NVML calls, failing with any error, still yields a snapshot."""

import random
import subprocess
import sys
from pathlib import Path

import pynvml

from gputui.collect.node import Node
from gputui.model import codec
from tests.standin.scenarios import SCENARIOS, working_h100

ERRORS = [
    *map(pynvml.NVMLError, [*range(30), 999]),
    pynvml.NVMLLibraryMismatchError("old"),
    UnicodeDecodeError("utf-8", b"", 0, 1, ""),
    TypeError(),
]
NEEDED_TO_START = ("nvmlInit", "nvmlDeviceGetCount")


def failing(error):
    def call(*_):
        raise error

    return call


def try_seeds():
    calls = {
        name: call
        for name, call in vars(pynvml).items()
        if name.startswith(("nvmlDevice", "nvmlGpm", "nvmlEvent", "nvmlSystem")) and callable(call)
    }
    for seed in range(150):
        chance = random.Random(seed)
        share, node = chance.choice([0.02, 0.1, 0.5, 1]), Node(1) if seed % 2 else None
        for name in calls:
            if chance.random() < share and not name.startswith(NEEDED_TO_START):
                setattr(pynvml, name, failing(chance.choice(ERRORS)))
        node = node or Node(1)
        for _ in range(2):
            snapshot = codec.decode_snapshot(codec.encode(node.sample()))
            assert [gpu.index for gpu in snapshot.gpus] == [0, 1], seed
        vars(pynvml).update(calls)
    print("all seeds gave snapshots")


def test_any_calls_may_fail(node):
    scenario = SCENARIOS["mig"]()
    scenario.gpus[1] = working_h100(1)
    # The stand-in library is found through the environment, which takes a new process.
    command = [sys.executable, "-c", f"from {__name__} import try_seeds; try_seeds()"]
    done = subprocess.run(
        command, env=node(scenario).env, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.stdout == "all seeds gave snapshots\n", done.stderr
