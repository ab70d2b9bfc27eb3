"""Which ranks spend their time alike."""

import random
from collections import Counter

from gputui.model.profile import Profile, Profiled, Share, profile_groups, shortened
from tests.timelines import process


def profiled(rank, **samples):
    """Each kind has a line of its own."""
    shares = tuple(Share(kind, count, kind, "train.py", len(kind)) for kind, count in samples.items())
    return Profiled("gpu01", process(1000 + rank, rank, rank=rank), Profile(1000 + rank, 5, shares))


def test_chance_does_not_part_equal_ranks_and_the_odd_one_comes_first():
    dice = random.Random(1)
    for count in (40, 200):
        ranks = [profiled(rank, **Counter(dice.choices(["gpu", "launching"], k=count))) for rank in range(64)]
        ranks[9] = profiled(9, gpu=count // 10, saving=count * 9 // 10)
        odd, others = profile_groups(ranks)
        assert (odd.ranks, len(others.ranks), others.samples) == ((9,), 63, 63 * count)


def test_of_two_ranks_the_one_that_waits_comes_second():
    groups = profile_groups([profiled(0, ranks=120, launching=80), profiled(1, python=120, launching=80)])
    assert [group.ranks for group in groups] == [(1,), (0,)]


def test_rounds_add_up_and_a_failed_one_loses_nothing():
    failed = profiled(0)._replace(profile=Profile(1000, error="it has ended"))
    (group,) = profile_groups([profiled(0, gpu=30, input=10), profiled(0, input=40), failed])
    assert [(share.kind, share.samples) for share in group.shares] == [("input", 50), ("gpu", 30)]
    assert (group.seconds, group.samples, group.error) == (10, 80, None)


def test_minor_lines_keep_their_kinds_total():
    shares = [Share("input", 30, "main", "a.py", 1), *(Share("launching", 2, "f", "a.py", n) for n in range(35))]
    assert shortened(shares, 1) == (Share("launching", 70), shares[0])
