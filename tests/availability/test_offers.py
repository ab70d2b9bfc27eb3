import pytest

from gputui.availability.offers import Need, offers_of
from gputui.availability.search import SteadyOffers, Wish, search
from gputui.base.units import GIB
from gputui.model.gpu import Instance
from tests.timelines import gpu, process, snapshot

EMPTY = {"util": 0, "free": True, "memory_used_bytes": 0}
SLICES = (
    Instance(0, "MIG-a", None, 1, 0, 5 * GIB, 0, True),
    Instance(1, "MIG-b", None, 2, GIB, 40 * GIB, 1, False),
    Instance(2, "MIG-c", None, 1, 0, 5 * GIB, 0, True),
)
NODE = snapshot(
    0,
    [
        gpu(0),
        gpu(1, compute_mode="exclusive"),
        gpu(2, **EMPTY),
        gpu(3, util=None, mig_mode=True, instances=SLICES),
    ],
    [process(1, 0), process(2, 1, user="ana"), process(3, 3, instance=1)],
)


def uuids(offers):
    return [offer.uuid for offer in offers]


@pytest.mark.parametrize(
    ("need", "offered"),
    [
        (Need(), ["GPU-00000002", "MIG-a"]),
        (Need(20 * GIB), ["GPU-00000002", "GPU-00000000", "MIG-b"]),
        (Need(GIB, ["MIG-b"]), ["MIG-b"]),
        (Need(None, ["MIG-c"]), ["MIG-c"]),
        (Need(None, ["0", "3"]), ["MIG-a"]),
        (Need(None, []), []),
    ],
)
def test_what_is_offered_and_in_which_order(need, offered):
    assert uuids(offers_of(NODE, need).offers) == offered


def test_of_gpus_in_use_the_least_busy_comes_first_and_then_the_one_with_most_room():
    loads = [(50, 30), (50, 10), (20, 60)]
    gpus = [gpu(index, util, memory_used_bytes=used * GIB) for index, (util, used) in enumerate(loads)]
    assert uuids(offers_of(snapshot(0, gpus), Need(GIB)).offers) == ["GPU-00000002", "GPU-00000001", "GPU-00000000"]


def test_every_device_that_is_not_offered_has_a_reason():
    assert [refusal[:2] for refusal in offers_of(NODE, Need(6 * GIB, ["1", "2", "3"])).refusals] == [
        ("0", "outside CUDA_VISIBLE_DEVICES"),
        ("1", "in use, and in exclusive mode"),
        ("3:0", "only 5.0G of room"),
        ("3:2", "shares its memory with an earlier slice"),
    ]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"ecc_uncorrected": 1}, "uncorrected ECC errors"),
        ({"remap_pending": True}, "faulty memory, which awaits a reset"),
        ({"retirement_pending": True}, "faulty memory, which awaits a reset"),
        ({"remap_failed": True}, "a faulty memory row could not be remapped"),
        ({"recovery_action": "reset"}, "the driver asks for a recovery"),
        ({"xids": (45, 79)}, "raised Xid 79"),
        ({"compute_mode": "prohibited"}, "computing is prohibited"),
        ({"clock_reasons": ("power_brake",)}, "held back by"),
        ({"error": "needs a reset"}, "cannot be read (needs a reset)"),
        ({"stale_seconds": 3}, "no answer from the driver yet"),
        ({"mig_mode": True}, "in MIG mode, with no slice"),
        ({"free": False, "memory_used_bytes": 8 * GIB}, "8.0G in use by no visible process"),
        ({"free": False, "processes_error": "no list"}, "no list"),
    ],
)
def test_an_unused_gpu_that_is_passed_over_is_worth_a_mention(values, reason):
    found = offers_of(snapshot(0, [gpu(**{**EMPTY, **values})], []), Need())
    (refusal,) = found.refusals
    assert reason in refusal.reason
    assert (found.offers, refusal.is_obvious) == ([], False)


def test_an_earlier_programs_own_xid_does_not_count_against_a_gpu():
    assert len(offers_of(snapshot(0, [gpu(xids=(31, 43), **EMPTY)], []), Need()).offers) == 1


def test_a_gpu_must_stay_free():
    steady = SteadyOffers("gpu01", Need(), samples=3)
    offered = []
    for second, is_free in enumerate([False, True, True, False, True, True, True]):
        steady.add(snapshot(second, [gpu(free=is_free)]))
        offered.append(bool(steady.current().offers))
    assert offered == [False] * 6 + [True]


def test_a_grave_xid_is_remembered_while_waiting():
    steady = SteadyOffers("gpu01", Need(), samples=3)
    steady.add(snapshot(0, [gpu(xids=(119,), **EMPTY)], []))
    for second in range(1, 9):
        steady.add(snapshot(second, [gpu(**EMPTY)], []))
    assert steady.current().offers == []


@pytest.mark.parametrize(
    ("errors", "can_tell"),
    [([None, None], False), (["driver not responding"] * 2, False), (["not responding", "needs a reset"], True)],
)
def test_unread_gpus_are_not_known_to_be_taken(errors, can_tell):
    steady = SteadyOffers("gpu01", Need(), samples=1)
    steady.add(snapshot(0, [gpu(index).unread(error, 3) for index, error in enumerate(errors)], []))
    assert (steady.current().error is None) == can_tell


def test_the_host_with_most_free_gpus_is_best():
    snapshots = [
        snapshot(0, [gpu(0), gpu(1), gpu(2)], host="busy"),
        snapshot(0, [gpu(0, **EMPTY)], [], host="one"),
        snapshot(0, [gpu(0, **EMPTY), gpu(1, **EMPTY)], [], host="two"),
    ]
    wish = Wish(Need(GIB), hosts=["busy", "one", "two"], takes_turns=False)
    assert [host.host for host in search(snapshots, wish, print)] == ["two", "one", "busy"]
