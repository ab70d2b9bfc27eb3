"""What a profile adds to a finding, live and the morning after."""

import pytest
from msgspec.structs import replace

from gputui.model import codec
from gputui.model.privacy import public
from gputui.model.profile import Profile, Share
from gputui.model.query import Query
from gputui.recording.overlap import Overlap
from tests.profiling import Watch, my_ranks, share
from tests.timelines import story

FOR_WORKERS = (share("input", 136, waits_on="workers"), share("launching", 64, line=64))
IN_NCCL = [share("ranks", 200, "step", 70)]


def in_workers(*shares):
    return Profile(100, 5, FOR_WORKERS, 4, shares)


def augment(samples, waits_on=None, line=19):
    return share("input", samples, "augment", line, waits_on, "/home/u/data.py")


def found(spends, loads, seconds=800, **values):
    """Those that are active at the end, which a report of the recording must tell in the same words."""
    watch = Watch(spends).see(my_ranks(t, loads(t), **values) for t in range(0, seconds, 5))
    (live,) = watch.pipeline.log.active()
    (reported,) = story(codec.decode_snapshot(codec.encode(each)) for each in watch.recorded)
    assert (reported.cause, reported.advice, reported.profile) == (live.cause, live.advice, live.profile)
    return live


def underused(spent, load=31, **values):
    return found(lambda t, pid: spent, lambda t: [load], 200, **values)


def test_the_sentence_names_the_line_and_that_of_the_workers():
    finding = underused(in_workers(augment(120), augment(50, line=20), Share("idle", 30)))
    assert finding.message.startswith("GPU 0 averages 31% utilization")
    assert finding.message.endswith(
        "It spent 68% waiting for input, in main (train.py:61). "
        "Its 4 workers spent 85% working, in augment (data.py:19). That is from a profile of 5s (200 samples)."
    )
    assert finding.advice == "Make augment (data.py:19) cheaper, or start more workers (num_workers in PyTorch)."
    assert (finding.cause, finding.profile[0].worker_samples) == ("workers", 200)


def test_the_workers_share_is_of_their_own_samples():
    finding = underused(in_workers(augment(600), Share("idle", 200)))
    assert "Its 4 workers spent 75% working" in finding.message


@pytest.mark.parametrize(
    ("spent", "cause", "advice"),
    [
        (in_workers(augment(190, "network"), augment(10)), "network", "local disk"),
        (in_workers(augment(200, "sleep")), "sleep", "waits at augment (data.py:19)"),
        (in_workers(augment(200, "disk")), "io", "local disk"),
        (in_workers(Share("idle", 190), augment(10)), "input", "how batches reach it"),
        ([augment(150), share("gpu", 50)], "main_process", "in workers"),
        ([augment(150, "network"), share("gpu", 50)], "network", "local disk"),
        ([share("saving", 130), share("gpu", 70)], "saving", "Save less often"),
        ([share("compiling", 200)], "compiling", "shapes"),
        ([share("copying", 170), share("gpu", 30)], "copying", "pinned"),
        ([share("python", 140, "score", 9), share("gpu", 60)], "python", "Make score (train.py:9) cheaper"),
        ([share("python", 140, "log", 9, "network"), share("gpu", 60)], "network", "wait at log (train.py:9)"),
        ([share("launching", 20, f"f{n}", n) for n in range(10)], "launches", "torch.compile or CUDA graphs"),
    ],
)
def test_the_cause_and_the_advice_follow(spent, cause, advice):
    finding = underused(spent)
    assert finding.cause == cause and advice in finding.advice


@pytest.mark.parametrize(
    "spent",
    [
        [share("gpu", 180), share("python", 20)],
        # At 48%, all of that line's time may be a hidden wait for the GPU.
        [share("python", 100), share("launching", 70), share("copying", 30)],
        [
            share("python", 200, "select", 468, "sleep", "/usr/lib/python3.12/selectors.py")
        ],  # between a notebook's cells
        [share("python", 200, waits_on="signal")],
    ],
)
def test_what_is_never_blamed(spent):
    finding = underused(spent, 48)
    assert (finding.cause, "profile of" in finding.message, finding.profile[0].samples) == (None, False, 200)


def test_too_few_cores_remain_the_cause_of_slow_workers():
    crowded = {"job_cores": 2, "worker_count": 4, "workers_active": 4, "worker_cpu_percent": 170.0}
    finding = underused(in_workers(augment(200)), **crowded)
    assert finding.cause == "cores" and "augment (data.py:19)" in finding.message


def test_without_frames_it_gives_the_kernels_wait_and_the_setting():
    waits = (Share("unknown", 100, "futex_wait", waits_on="sleep"),)
    finding = underused(Profile(100, 5, waits, hint="Root can allow it."))
    assert "It spent 100% asleep, in the kernel's futex_wait." in finding.message
    assert finding.cause is None and finding.advice.endswith("Root can allow it.")


def one_uploads(t, pid):
    return [share("python", 200, "upload", 88, "network")] if pid == 102 else IN_NCCL


def hangs(odd_load):
    return lambda t: [90] * 4 if t < 600 else ["spins", "spins", odd_load, "spins"]


@pytest.mark.parametrize(("odd_load", "kind"), [(0, "waiting"), ("spins", "stalled")])
def test_a_hang_names_the_rank_and_the_function(odd_load, kind):
    finding = found(one_uploads, hangs(odd_load))
    assert (finding.kind, finding.cause, [each.rank for each in finding.waits_for]) == (kind, "network", [2])
    assert "for rank 2" in finding.message
    assert (
        "Rank 2 spent 100% waiting for the network, in upload (train.py:88). "
        "Ranks 0, 1 and 3 spent 100% waiting for other ranks, in step (train.py:70)."
    ) in finding.message
    assert finding.advice.startswith("Check the server that upload (train.py:88) talks to")


@pytest.mark.parametrize("kind", ["ranks", "gpu", "python"])
def test_ranks_that_hang_alike_on_spinning_gpus_are_placed_and_not_blamed(kind):
    finding = found(lambda t, pid: [share(kind, 200, "step", 70)], hangs("spins"))
    assert "Its 4 processes spent 100%" in finding.message and "step (train.py:70)" in finding.message
    assert (finding.cause, finding.waits_for) == (None, ())


def test_ranks_in_different_collectives():
    finding = found(lambda t, pid: [share("ranks", 200, "evaluate", 90)] if pid == 102 else IN_NCCL, hangs("spins"))
    assert finding.cause == "ranks" and "Rank 2 spent 100% waiting for other ranks, in evaluate" in finding.message


def test_a_slow_rank_is_blamed_for_what_the_others_do_not_do():
    def spends(t, pid):
        extra = share("python", 80, "tokenize", 5) if pid == 101 else share("gpu", 80, line=70)
        return [share("launching", 120), extra]

    finding = found(spends, lambda t: [100, 55, 100, 100], 400)
    assert (finding.kind, finding.cause) == ("waiting", "python")
    assert "Rank 1 spent 40% running its own Python, in tokenize (train.py:5)" in finding.message


def test_the_profile_of_an_earlier_trouble_does_not_explain_a_later_one():
    watch = Watch(lambda t, pid: [share("input" if t < 900 else "saving", 200)])
    watch.see(my_ranks(t, [30 if t < 900 else 0]) for t in range(0, 1300, 5))
    reported = {finding.kind: finding for finding in story(watch.recorded)}
    assert [each.kind for each in reported["stalled"].profile[0].shares] == ["saving"]


def test_the_recordings_of_two_nodes_together_name_the_rank():
    recorded = []
    for host, first in (("gpu01", 0), ("gpu02", 4)):
        watch = Watch(one_uploads if first else lambda t, pid: IN_NCCL)
        loads = hangs("spins")
        recorded += watch.see(my_ranks(t + first / 4, loads(t), host, first) for t in range(0, 1200, 5)).recorded
    (finding,) = story(sorted(recorded, key=lambda each: each.time))
    assert "The others wait for rank 6." in finding.message and "upload (train.py:88)" in finding.message


def carrier(seconds=0):
    return replace(my_ranks(seconds, [30, 30]), profiles=(Profile(100, 5, FOR_WORKERS), Profile(101, 5, FOR_WORKERS)))


def test_a_shared_file_has_no_profile_and_filters_narrow_them():
    assert b"train.py:" not in codec.encode(public(carrier())) and public(carrier()).profiles == ()
    for query in (Query(pids=(101,)), Query(gpus=("1",))):
        assert [profile.pid for profile in query.narrow(carrier()).profiles] == [101]


def test_a_profile_outlasts_the_join_with_another_recorders_samples():
    overlap = Overlap()
    overlap.add("run", carrier(), False)
    overlap.add("record", later := my_ranks(1, [30, 30]), False)
    assert len(overlap.join(later).profiles) == 2
    assert overlap.join(later).profiles == ()


def test_ranks_that_never_return_from_a_launch_are_said_to_wait():
    def spends(t, pid):
        return [share("python", 200, "fetch", 9, "sleep")] if pid == 100 else [share("launching", 200, "step", 70)]

    finding = found(spends, lambda t: [95 if t < 300 else 0] * 3)
    assert "Ranks 1 and 2 spent 100% waiting, in step (train.py:70)" in finding.message
