import re

from gputui.base.units import GIB
from gputui.findings.free import offers
from gputui.model.gpu import Instance
from tests.commands import gputui
from tests.timelines import gpu, snapshot


def test_free_on_a_node(node):
    env = node("light").env
    assert re.fullmatch(r"GPU-5eed0002\S+,GPU-5eed0003\S+\n", gputui("free", 2, env=env).stdout)
    assert gputui("free", env={**env, "CUDA_VISIBLE_DEVICES": "0,3"}).stdout.startswith("GPU-5eed0003")
    done = gputui("free", 3, "--memory", "1 gb", env=env)
    assert (done.returncode, done.stdout) == (3, "") and "found 2" in done.stderr


def test_what_free_offers():
    empty = {"util": 0, "free": True, "memory_used_bytes": 0}
    slices = (
        Instance(0, "MIG-a", None, 1, 0, 5 * GIB, 0, True),
        Instance(1, "MIG-b", None, 2, GIB, 40 * GIB, 1, False),
    )
    node = snapshot(0, [gpu(0), gpu(1, compute_mode="exclusive"), gpu(2, remap_pending=True, **empty), gpu(3, **empty),
                        gpu(4, compute_mode="prohibited", **empty), gpu(6, clock_reasons=("hardware_thermal",), **empty),
                        gpu(5, util=None, mig_mode=True, instances=slices)])  # fmt: skip
    assert offers(node, None, None) == ["GPU-00000003", "MIG-a"]
    assert offers(node, 20 * GIB, None) == ["GPU-00000003", "GPU-00000000", "MIG-b"]
    assert offers(node, GIB, ["MIG-b"]) == ["MIG-b"]
    assert offers(node, None, []) == []
