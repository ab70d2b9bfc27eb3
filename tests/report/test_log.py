"""`gputui report --log`, on logs as people have them."""

import gzip
import lzma

import pytest

from gputui.base.errors import BadUsage, Failure
from gputui.report.log import report_on_logs
from tests.commands import gputui, json_of

STEPS = "".join(f"step {step}/900 loss 0.5\n" for step in range(1, 41))
DEATH = "[rank2]: OSError: [Errno 122] Disk quota exceeded\n"
LOG = (STEPS + DEATH).encode()


def saved(tmp_path, data, name="job.out"):
    (tmp_path / name).write_bytes(data)
    return str(tmp_path / name)


def test_the_json(tmp_path):
    path = saved(tmp_path, LOG)
    report = json_of("report", "--log", path)
    error = "OSError: [Errno 122] Disk quota exceeded"
    assert report["ending"] == {
        "exit_status": None,
        "signal": None,
        "cause": "disk_full",
        "error": error,
        "rank": 2,
        "log": path,
    }
    assert (report["logs"], report["progress"]["step"], report["progress"]["total"]) == ([path], 40, 900)
    assert "free some room" in report["advice"][0]


def test_the_text_of_a_pipe():
    said = gputui("report", "--log", "-", input=LOG.decode()).stdout
    for words in "ran out of disk space", "First error, on rank 2: OSError", "40", "900", "free some room":
        assert words in said


def test_a_log_may_count_only_epochs():
    log = "".join(f"{{'loss': 0.{9 - n}, 'epoch': 0.{n}}}\n" for n in range(1, 6))
    assert "It got to epoch 0.5, with a loss of 0.4." in gputui("report", "--log", "-", input=log).stdout


def test_a_log_with_nothing_to_tell_is_no_error(tmp_path):
    done = gputui("report", "--log", saved(tmp_path, b""))
    assert (done.returncode, done.stderr) == (0, "")
    assert "no failure" in done.stdout


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(LOG),
        gzip.compress(LOG)[:-8],
        LOG.decode().encode("utf-16"),
        LOG.replace(b"\n", b"\r\n"),
        b"\0\xff" * 99 + LOG,
    ],
    ids=["gzip", "unfinished gzip", "utf-16", "crlf", "binary noise"],
)
def test_every_form_reads_like_the_plain_one(data, tmp_path):
    report = report_on_logs([saved(tmp_path, data)])
    assert (report.ending.cause, report.progress.step) == ("disk_full", 40)


def test_the_two_streams_of_a_job_are_one_report(tmp_path):
    output = saved(tmp_path, STEPS.encode() + b"ERROR: stopping\n")
    errors = saved(tmp_path, DEATH.encode(), "job.err")
    report = report_on_logs([output, errors])
    assert (report.ending.log, report.ending.cause, report.progress.step) == (errors, "disk_full", 40)


def test_the_middle_of_a_huge_log_is_not_read(tmp_path):
    with open(tmp_path / "huge.out", "wb") as file:
        file.seek(2**40)
        file.write(b"\n" + LOG)
    assert report_on_logs([file.name]).ending.cause == "disk_full"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (lzma.compress(LOG), "xzcat"),
        (b'{"format":"gputui-recording","version":1}\n', "Leave out --log"),
        (b"\x1f\x8bnonsense!", "cannot read"),
    ],
)
def test_what_is_no_log_is_refused_with_the_reason(data, reason, tmp_path):
    with pytest.raises((Failure, BadUsage), match=reason):
        report_on_logs([saved(tmp_path, data)])


def test_a_log_given_as_a_recording_points_to_the_flag(tmp_path):
    assert "gputui report --log" in gputui("report", saved(tmp_path, LOG)).stderr


def test_flags_for_recordings_are_refused(tmp_path):
    done = gputui("report", "--log", saved(tmp_path, LOG), "--job", "7")
    assert (done.returncode, "--job" in done.stderr) == (2, True)
