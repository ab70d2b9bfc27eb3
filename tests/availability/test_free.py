import pytest

from gputui.availability.free import gpu_is_free, slice_is_free
from gputui.base.units import MIB
from gputui.collect.nvml.contexts import Context, unaccounted_bytes
from gputui.model.gpu import Gpu


def listing(*processes):
    return [Context(pid, kind, mib and mib * MIB, None) for pid, (kind, mib) in enumerate(processes)]


DESKTOP = listing(("G", 300), ("G", 90))


@pytest.mark.parametrize(
    ("percent", "used_mib", "processes", "more", "is_free"),
    [
        pytest.param(0, 4, listing(), {}, True, id="empty"),
        pytest.param(3, 520, DESKTOP, {}, True, id="desktop"),
        pytest.param(0, 2, listing(("C", 0)), {}, True, id="a context with no memory"),
        pytest.param(0, None, listing(), {"memory_shared": True}, True, id="shared memory"),
        pytest.param(0, 2, listing(("C", 0)), {"compute_mode": "exclusive"}, False, id="that context, exclusive"),
        pytest.param(0, 2, listing(("C", None)), {}, False, id="a context of unknown size"),
        pytest.param(97, 520, DESKTOP, {}, False, id="a game"),
        pytest.param(2, 9000, listing(("G", 8900)), {}, False, id="a paused render"),
        pytest.param(2, 3000, DESKTOP, {}, False, id="a desktop beside a hidden job"),
        pytest.param(2, 900, listing(("G", 300), ("C+G", 500)), {}, False, id="a trainer that draws"),
        pytest.param(0, 400, listing(), {}, False, id="a hidden context"),
        pytest.param(40, 4, listing(), {}, False, id="hidden load"),
        pytest.param(0, None, listing(), {}, False, id="unknown memory"),
        pytest.param(0, 596, listing(("G", 320), ("C+G", 25)), {}, True, id="a desktop with a browser"),
        pytest.param(0, 90, listing(("C+G", 25)), {}, True, id="a browser whose display server is hidden"),
        pytest.param(90, 596, listing(("G", 320), ("C+G", 25)), {}, False, id="a browser at work"),
        pytest.param(0, 596, listing(("G", 320), ("C+G", None)), {}, False, id="C+G of unknown size"),
        pytest.param(0, 4, listing(), {"recovery_action": "reset"}, False, id="awaits a reset"),
        pytest.param(0, 4, listing(), {"recovery_action": "none"}, True, id="needs no recovery"),
        pytest.param(0, 4, listing(), {"ecc_uncorrected": 1}, False, id="an old ECC error"),
        pytest.param(0, 4, listing(), {"compute_mode": "prohibited"}, False, id="prohibited"),
    ],
)
def test_a_gpu(percent, used_mib, processes, more, is_free):
    used = used_mib and used_mib * MIB
    gpu = Gpu(
        0,
        utilization_percent=percent,
        memory_used_bytes=used,
        memory_total_bytes=24576 * MIB,
        memory_unaccounted_bytes=unaccounted_bytes(used, processes),
        **more,
    )
    assert gpu_is_free(gpu, processes) is is_free


@pytest.mark.parametrize(
    ("profile", "used_mib", "processes", "is_free"),
    [
        ("3g.20gb", 107, listing(), True),
        ("1c.7g.80gb", 249, listing(), True),
        ("1g.10gb", 36, listing(), True),
        ("1g.10gb", 140, listing(), False),
        ("3g.40gb", 107, listing(("C", 70)), False),
    ],
)
def test_a_slice(profile, used_mib, processes, is_free):
    assert slice_is_free(f"NVIDIA A100 MIG {profile}", used_mib * MIB, processes) is is_free
