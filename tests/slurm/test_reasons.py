"""Why a job waits, in plain words."""

import time

import pytest

from gputui.slurm import squeue
from gputui.slurm.reasons import why_pending

DOWN = "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions"


@pytest.mark.parametrize(
    ("reason", "dependency", "words", "is_stuck"),
    [
        ("Priority", "(null)", "is behind jobs of higher priority", False),
        (
            "ReqNodeNotAvail, UnavailableNodes:gpu[01-02]",
            "",
            "waits for nodes, which are kept for other jobs or are down",
            False,
        ),
        ("ReqNodeNotAvail, Reserved for maintenance", "", "would run into a maintenance", False),
        (DOWN, "", "waits for nodes, which are kept for other jobs or are down", False),
        ("launch failed requeued held", "", "failed to launch, and is held until you release it", True),
        ("QOSMaxGRESPerUser", "", "would exceed your limit on GPUs", False),
        ("QOSMaxJobsPerUserLimit", "", "would exceed your limit on jobs", False),
        ("QOSGrpCpuLimit", "", "would exceed its QOS's limit on cores, which all users share", False),
        ("AssocGrpGRESMinutes", "", "would exceed your account's limit on computing time", False),
        ("MaxGRESPerAccount", "", "would exceed your account's limit on GPUs", False),
        ("QOSMaxWallDurationPerJobLimit", "", "asks for more time than its QOS allows a job", True),
        ("AssocMaxMemPerNode", "", "asks for more memory than its account allows a job", True),
        ("QOSMinGRES", "", "asks for less than its QOS requires (GPUs)", True),
        ("Dependency", "afterok:12(unfulfilled)", "waits for job 12 to succeed", False),
        (
            "Dependency",
            "afterany:12_*(unfulfilled),afterany:9_3(unfulfilled)",
            "waits for jobs 12 and 9_3 to end",
            False,
        ),
        ("Dependency", "afterok:1(unfulfilled)?afterok:2(unfulfilled)", "depends on jobs 1 and 2", False),
        ("Dependency", "singleton(unfulfilled)", "waits for your earlier job of the same name", False),
        ("DependencyNeverSatisfied", "afternotok:12(failed)", "can never start: job 12 did not fail", True),
        ("ReservationDeleted", "", "waits for a reason that Slurm calls ReservationDeleted", False),
    ],
)
def test_reasons(reason, dependency, words, is_stuck):
    assert why_pending(reason, dependency) == (words, is_stuck)


@pytest.mark.parametrize(
    ("start", "expectation"),
    [
        (9000, " Slurm expects it to start at 14:30."),
        (86400, " Slurm expects it to start tomorrow at 12:00."),
        (3 * 86400, " Slurm expects it to start on 2026-02-03 at 12:00."),
        (-60, ""),
        (365 * 86400, ""),  # behind a job with no time limit
    ],
)
def test_when_it_is_expected_to_start(monkeypatch, start, expectation):
    noon = 1_769_860_800
    monkeypatch.setattr(time, "time", lambda: noon)
    job = squeue.parse_row(f"7_[3%2]|7|PENDING|0|ada|{noon + start}|0:00|5:00||Priority|(null)|x")
    assert job.why_not_running() == f"job 7_3 is pending: it is behind jobs of higher priority.{expectation}"
