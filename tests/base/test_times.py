"""Durations and times as people type them."""

import math
import time
from datetime import datetime, timezone

import pytest

from gputui.base.times import parse_duration, parse_end, parse_retention, parse_time
from tests.timelines import START

NOON = START + 12 * 3600  # of a Saturday
DAY = 86400


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90), ("90s", 90), (" 2M ", 120), ("1h 30m", 5400), ("2 hours", 7200), (".5", 0.5), ("30d", 30 * DAY),
        ("500ms", 0.5), ("12:00:00", 43200), ("0:01:30", 90), ("48:00:00", 2 * DAY), ("1-00:00:00", DAY),
        ("2-12", 2.5 * DAY), ("1-02:30", DAY + 9000), ("1-02:03:04", DAY + 7384),
    ],
)  # fmt: skip
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5", "nan", "inf", "2x", "00:00:00", "1:60:00", "1-", "60y", "9" * 400])
def test_bad_durations(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2h", "2026-01-31 10:00"), ("2 hours ago", "2026-01-31 10:00"), ("03:00", "2026-01-31 03:00"),
        ("3 AM", "2026-01-31 03:00"), ("17:36", "2026-01-30 17:36"), (" Yesterday", "2026-01-30 00:00"),
        ("yesterday 03:00", "2026-01-30 03:00"), ("2026-01-02 17:36", "2026-01-02 17:36"),
        ("2026/01/02", "2026-01-02 00:00"),
        ("2026-01-31T11:00:00Z", "2026-01-31 11:00"), ("2026-01-31 11:00 +0100", "2026-01-31 10:00"),
        ("03:00 UTC+2", "2026-01-31 01:00"), ("03:00 gmt-5", "2026-01-31 08:00"), ("03:00UTC+05:30", "2026-01-30 21:30"),
        ("2026-01-02 3pm UTC +0100", "2026-01-02 14:00"), ("yesterday 03:00 UTC+2", "2026-01-30 01:00"),
        ("00:30 UTC+14", "2026-01-31 10:30"), ("2026-01-31T03:00-04:00", "2026-01-31 07:00"),
        ("2026-03", "2026-03-01 00:00"), ("march", "2025-03-01 00:00"), ("Feb", "2025-02-01 00:00"),
        ("january", "2026-01-01 00:00"), ("yesterday 3pm", "2026-01-30 15:00"), ("12am", "2026-01-31 00:00"),
        ("now-2hours", "2026-01-31 10:00"), ("NOW - 1day", "2026-01-30 12:00"), ("now-90", "2026-01-31 11:58"),
        ("now+1h", "2026-01-31 13:00"), ("1769821200", "2026-01-31 01:00"), ("11:00:02.5", "2026-01-31 11:00"),
        ("2026-01-31T03:00:00.250Z", "2026-01-31 03:00"), ("1.5h", "2026-01-31 10:30"), ("6m", "2026-01-31 11:54"),
    ],
)  # fmt: skip
def test_times(text, expected):
    assert f"{datetime.fromtimestamp(parse_time(text, NOON), timezone.utc):%Y-%m-%d %H:%M}" == expected


@pytest.mark.parametrize(
    "text",
    [
        "01/02/2026",
        "3",
        "2025-10-26 02:30",
        "03.00",
        "yesterday 17.36",
        "2026-01-31 17.36",
        "3.30pm",
        "03:00-04:00",
        "3h30",
        "6M",
        "now-6M",
    ],
)
def test_ambiguous_times(text, monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    with pytest.raises(ValueError, match="ambiguous"):
        parse_time(text, NOON)


@pytest.mark.parametrize(
    "text",
    ["", "soon", "25:61", "03:00 XYZ", "yesterday march", "monday", "now-soon", "2026-02-30", "9" * 400 + "h",
     "03:00 CET+1", "march 03:00", "13pm", "2026-01 03:00", "2026-01-31 17", "03:00 UTC+25", "0001-01-01"],
)  # fmt: skip
def test_bad_times(text):
    with pytest.raises(ValueError, match="not a time"):
        parse_time(text, NOON)


@pytest.mark.parametrize(("text", "hours"), [("yesterday", 0), ("14:00", 14), ("9am", 9), ("2026-01-31 00:00", 0)])
def test_the_end_of_a_period_that_began_at_eight(text, hours):
    assert parse_end(text, NOON, START + 8 * 3600) == START + hours * 3600


@pytest.mark.parametrize(
    ("text", "expected"),
    [("2025-02", "2025-03-01 00:00"), ("december", "2026-01-01 00:00"), ("2026-01-05", "2026-01-06 00:00"),
     ("now-12hours", "2026-01-31 00:00"), ("today", "2026-02-01 00:00")],
)  # fmt: skip
def test_an_end_includes_a_whole_day_or_month(text, expected):
    assert f"{datetime.fromtimestamp(parse_end(text, NOON, 0), timezone.utc):%Y-%m-%d %H:%M}" == expected


def test_two_fields_may_be_hours_or_minutes():
    with pytest.raises(ValueError, match="Write 1h30m or 1m30s"):
        parse_duration("1:30")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("6mo", 186 * DAY), ("6 Months", 186 * DAY), ("1y6mo", 552 * DAY), ("10 years", 3660 * DAY), ("30D", 30 * DAY),
     ("Forever", math.inf), ("1.5h", 5400), ("2days 1h", 2 * DAY + 3600), ("7-00:00:00", 7 * DAY)],
)  # fmt: skip
def test_how_long_to_keep(text, seconds):
    assert parse_retention(text) == seconds


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("6m", "Write 6months"), ("6 M", "Write 6months"), ("1y6m", "Write 6months"), ("6ms", "Write 6months"), ("90min", "minutes"),
     ("30", "needs a unit"), ("1y6", "needs a unit"), ("0d", "above zero"), ("6mth", "30d, 1y6mo")],
)  # fmt: skip
def test_nothing_is_deleted_on_a_guess(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse_retention(text)
