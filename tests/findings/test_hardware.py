import pytest

from gputui.findings import xids
from gputui.model.query import Query
from tests.timelines import START, built, gpu, process, snapshot, watched

DESKTOP = {"name": "NVIDIA GeForce RTX 5080"}


def story(gpus_at, seconds=30, step=1, job="7"):
    """Every hardware finding of a timeline, also those that ended."""
    snapshots = []
    for moment in range(0, seconds, step):
        gpus = gpus_at(moment)
        snapshots.append(
            snapshot(moment, gpus, [process(100 + g.index, g.index, job=job) for g in gpus], interval=step)
        )
    return [found for found in built(snapshots).build(None).findings if found.kind == "hardware"]


def raising(codes_at, **values):
    return lambda moment: [gpu(xids=codes_at.get(moment, ()), **values)]


@pytest.mark.parametrize(
    ("codes", "severity", "advice"),
    [
        ((43, 45, 63, 92, 93, 106, 107, 121, 137, 141, 176), "note", "Nothing needs doing"),
        ((11, 13, 25, 31, 32, 69, 80), "warning", "compute-sanitizer"),
        ((8, 68, 94, 144, 149), "warning", "Restart the program"),
        ((48, 62, 64, 74, 95, 109, 119, 120, 140, 154), "critical", "who can reset it"),
        ((79,), "critical", "the node needs a restart"),
        ((54,), "critical", "move to another GPU"),
        ((177, 12345), "warning", "Look it up"),
    ],
)
def test_severity_and_advice_follow_the_catalogue(codes, severity, advice):
    for code in codes:
        (found,) = story(raising({1: (code,)}), seconds=2)
        assert (code, found.severity) == (code, severity)
        assert advice in found.advice
        assert ("another GPU" in found.advice) == (severity == "critical")


@pytest.mark.parametrize(
    ("action", "severity", "advice", "ending"),
    [
        (None, "critical", "who can reset it", "in all)."),
        ("reset", "critical", "who can reset it", "It needs a reset, the driver says."),
        ("reboot", "critical", "the node needs a restart", "It needs a restart of the machine, the driver says."),
        ("none", "warning", "Restart the program", "in all)."),
    ],
)
def test_a_link_error_is_as_grave_as_the_recovery_that_follows_it(action, severity, advice, ending):
    def gpus_at(moment):
        codes = {5: (149,), 7: (154,)}.get(moment, ())
        return [gpu(xids=codes, recovery_action=action if moment >= 7 else action and "none")]

    (found,) = story(gpus_at)
    assert found.message.startswith("GPU 0 raised Xid 149: an error on an NVLink (Xids 149, 154 in all).")
    assert found.message.endswith(ending)
    assert found.severity == severity
    assert advice in found.advice


def test_no_xid_is_listed_twice():
    codes = [code for meanings in xids._CATALOGUE.values() for group in meanings.values() for code in group]
    assert len(codes) == len(set(codes))


def test_one_incident_is_one_finding_from_its_first_xid_to_the_reset():
    def gpus_at(moment):
        if moment >= 12:
            return [gpu().unread("needs a reset", None)]
        return raising({5: (45,), 6: (62,), 8: (119, 154)})(moment)

    (found,) = story(gpus_at)
    assert found.message == (
        "GPU 0 raised Xid 62: a controller on it halted (Xids 45, 62, 119, 154 in all). "
        "It cannot be read: needs a reset."
    )
    assert (found.severity, found.since, found.pids) == ("critical", START + 5, (100,))


def test_memory_errors_join_their_xids_whichever_comes_first():
    def gpus_at(moment):
        codes = {8: (48, 171), 9: (63, 94, 154)}.get(moment, ())
        return [gpu(xids=codes, ecc_uncorrected=2 * (moment >= 5), remap_pending=moment >= 9)]

    (found,) = story(gpus_at)
    assert found.message == (
        "GPU 0 raised Xid 48: a double-bit memory error (Xids 48, 171, 63, 94, 154 in all). "
        "It has 2 new uncorrected ECC errors, so results may be wrong. "
        "It has a faulty memory row, whose remap is pending until a reset."
    )


def test_an_xid_that_repeats_for_an_hour_is_one_finding():
    codes_at = {0: (62,), **dict.fromkeys(range(20, 3600, 120), (119,))}
    assert len(story(raising(codes_at), seconds=3600, step=20)) == 1


def test_faults_far_apart_or_on_two_gpus_are_not_merged():
    early, late = story(raising({0: (31,), 300: (79,)}), seconds=1000, step=20)
    assert [(early.severity, bool(early.until)), (late.severity, bool(late.until))] == [
        ("warning", True),
        ("critical", False),
    ]
    both = story(lambda moment: [gpu(index, xids=(74,) * (moment == 3)) for index in (0, 1)])
    assert [found.gpus for found in both] == [(0,), (1,)]


def test_an_xid_of_a_gpu_that_goes_on_working_stands_for_a_day():
    (found,) = story(raising({0: (62,)}), seconds=26 * 3600, step=1800)
    assert (found.severity, found.until) == ("critical", pytest.approx(START + 24 * 3600, abs=1800, rel=0))


@pytest.mark.parametrize(
    ("values", "severity", "words"),
    [
        ({"ecc_uncorrected": 3}, "warning", "3 uncorrected ECC errors from before gputui started"),
        ({"retirement_pending": True}, "warning", "retirement is pending"),
        ({"remap_pending": True, "ecc_uncorrected": 1}, "warning", "remap is pending"),
        ({"recovery_action": "reset"}, "critical", "needs a reset, the driver says"),
        ({"recovery_action": "drain_and_reset"}, "warning", "once its jobs have ended"),
        ({"remap_failed": True}, "critical", "failed to remap"),
    ],
)
def test_a_fault_from_before_the_start(values, severity, words):
    (found,) = story(raising({}, **values))
    assert found.severity == severity
    assert words in found.message


def test_a_snapshot_lists_the_gravest_finding_first():
    sample = snapshot(0, [gpu(0, remap_pending=True), gpu(1, remap_failed=True)])
    shown = Query().shown(watched([]).add(sample))
    assert [found.severity for found in shown.findings] == ["critical", "warning"]


def test_a_programs_xid_is_not_blamed_for_an_old_ecc_error():
    old, own = story(raising({5: (31,)}, ecc_uncorrected=1))
    assert "Xid" not in old.message
    assert "another GPU" not in own.advice


@pytest.mark.parametrize("values", [{"ecc_corrected": 900}, {"error": "no permission"}, {"stale_seconds": 8}])
def test_what_is_no_fault(values):
    assert story(raising({}, **values)) == []


@pytest.mark.parametrize("error", ["driver not responding", "not responding"])
def test_a_stuck_driver_is_one_finding(error):
    (found,) = story(lambda moment: [gpu(index).unread(error, moment + 10) for index in range(8)])
    assert found.message == "The NVIDIA driver is not responding, so no GPU can be read."
    assert (found.gpus, found.since) == (tuple(range(8)), START - 10)


def test_a_critical_xid_outlasts_a_filter_that_drops_its_gpu():
    hit = [snapshot(0, [gpu(0), gpu(1, xids=(95,))]), *(snapshot(moment, [gpu(0)]) for moment in range(1, 20))]
    assert [(found.kind, found.gpus) for found in watched(hit).log.active()] == [("hardware", (1,))]


@pytest.mark.parametrize(
    "values",
    [{"xids": (8,)}, {"xids": (54,)}, {"xids": (79,)}, {"ecc_uncorrected": 1}, {"error": "driver not responding"}],
)
def test_only_a_clusters_user_is_sent_to_the_administrators(values):
    (own,) = story(lambda _: [gpu(**DESKTOP, **values)], seconds=1, job=None)
    (shared,) = story(lambda _: [gpu(**DESKTOP, **values)], seconds=1)
    assert ("administrators" in own.advice, "administrators" in shared.advice) == (False, True)
