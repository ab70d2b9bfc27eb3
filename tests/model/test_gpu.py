import pytest

from gputui.base.units import GIB, MIB
from gputui.model import codec
from gputui.model.gpu import Gpu
from gputui.model.mig import profiles_of
from tests.timelines import gpu, process, snapshot


@pytest.mark.parametrize(
    ("name", "watts", "limit", "shown"),
    [
        ("NVIDIA GeForce RTX 3050 Laptop GPU", 588, 35, None),
        ("NVIDIA GeForce RTX 4060 Laptop GPU", 588, None, None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", 172, None, 172),
        ("NVIDIA H100", 588, None, 588),
        ("NVIDIA H100", 4_294_967, None, None),
        ("Tesla V100", 195, 163, 195),
    ],
)
def test_impossible_power_is_unknown_when_made_and_when_decoded(name, watts, limit, shown):
    values = {"index": 0, "name": name, "power_watts": watts, "power_limit_watts": limit}
    assert Gpu(**values).power_watts == shown
    assert codec.decode(codec.encode(values), Gpu).power_watts == shown


@pytest.mark.parametrize(
    ("name", "mib", "smallest"),
    [
        ("NVIDIA A100-SXM4-40GB", 40960, ["1g.5gb"]),
        ("A100-PCIE-40GB", 40536, ["1g.5gb"]),
        ("NVIDIA A100 80GB PCIe", 81920, ["1g.10gb"]),
        ("NVIDIA H100 80GB HBM3", 81559, ["1g.10gb"]),
        ("NVIDIA H100 NVL", 95830, ["1g.12gb"]),
        ("NVIDIA GH200 480GB", 97871, ["1g.12gb"]),
        ("NVIDIA H200", 143771, ["1g.18gb"]),
        ("NVIDIA B200", 183359, ["1g.23gb"]),
        ("NVIDIA GH200 144G HBM3e", 146831, ["1g.18gb"]),
        ("NVIDIA H20", 97871, ["1g.12gb"]),
        ("NVIDIA B300 SXM6 AC", 275040, ["1g.34gb"]),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", 97887, ["1g.24gb"]),
        ("NVIDIA A30", 24576, ["1g.6gb"]),
        ("NVIDIA A10", 23028, []),
        ("NVIDIA RTX A3000", 24576, []),
        ("NVIDIA A40", 46068, []),
        ("GRID A100-20C", 20480, []),
        ("NVIDIA H100", 0, []),
    ],
)
def test_profiles_belong_to_a_card(name, mib, smallest):
    profiles = profiles_of(Gpu(0, name=name, memory_total_bytes=mib * MIB))
    assert [profile.name for profile in profiles[:1]] == smallest


def test_a_profile_promises_no_more_memory_than_the_real_slice_has():
    smallest = profiles_of(Gpu(0, name="NVIDIA H200", memory_total_bytes=143771 * MIB))[0]
    assert 15.5 * GIB < smallest.memory_bytes <= 16 * GIB
    smallest = profiles_of(Gpu(0, name="NVIDIA GB300", memory_total_bytes=284208 * MIB))[0]
    assert 30 * GIB < smallest.memory_bytes <= 30.5 * GIB


def test_a_profile_promises_no_more_compute_than_the_real_slice_has():
    profiles = profiles_of(Gpu(0, name="NVIDIA H100 80GB HBM3", memory_total_bytes=81559 * MIB))
    assert {profile.name: round(profile.compute_share * 132) for profile in profiles} == {
        "1g.10gb": 16, "1g.20gb": 16, "2g.20gb": 32, "3g.40gb": 60, "4g.40gb": 64
    }  # fmt: skip


@pytest.mark.parametrize(
    ("card", "job", "is_workstation"),
    [
        ({"name": "NVIDIA GeForce RTX 4090"}, None, True),
        ({"name": "NVIDIA RTX A6000", "display_active": True}, None, True),
        ({"name": "NVIDIA GeForce RTX 4090"}, "7", False),
        ({"name": "NVIDIA H100"}, None, False),
    ],
)
def test_what_counts_as_a_workstation(card, job, is_workstation):
    assert snapshot(0, [gpu(**card)], [process(job=job)]).is_workstation is is_workstation
