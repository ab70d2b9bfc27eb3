"""Text and times as people type them."""

import time
from datetime import datetime, timezone

import pytest

from gputui.base import units
from gputui.base.text import clean, fit, shorten_middle, width_of
from gputui.base.times import parse_duration, parse_end, parse_time
from gputui.model import codec
from tests.timelines import START, process, snapshot

NOON = START + 12 * 3600


@pytest.mark.parametrize("text", ["\x1b]52;c;x\x07", "\x9b2J", "a\nb", "caf\udce9", "\u202eevil", "\x7f", "\u2028"])
def test_outside_text_is_printable_however_it_arrives(text):
    assert clean(text).isprintable() and clean(clean(text)) == clean(text)
    if "\udce9" not in text:
        line = codec.encode(snapshot(0, processes=[process(command=text)]))
        assert codec.decode_snapshot(line).processes[0].command == clean(text)


def test_wide_text_fits_exactly():
    assert [width_of(fit("训练🚀e\u0301x", width)) for width in range(12)] == list(range(12))


def test_long_names_stay_distinct():
    assert shorten_middle("groupabc-01", 8) != shorten_middle("groupabc-02", 8)


def test_unknown_is_not_zero():
    assert (units.size(None), units.percent(None), units.size(0), units.percent(0)) == ("–", "–", "0", "0%")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), (" 2M ", 120), ("1h 30m", 5400), ("2 hours", 7200), (".5", 0.5), ("30d", 2592000)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5", "nan", "inf", "2x", "1:30", "9" * 400])
def test_bad_durations(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2h", "2026-01-31 10:00"), ("2 hours ago", "2026-01-31 10:00"), ("03:00", "2026-01-31 03:00"),
        ("3 AM", "2026-01-31 03:00"), ("17:36", "2026-01-30 17:36"), (" Yesterday", "2026-01-30 00:00"),
        ("yesterday 03:00", "2026-01-30 03:00"), ("2026-01-02 17:36", "2026-01-02 17:36"),
        ("2026/01/02", "2026-01-02 00:00"), ("30.01.2026", "2026-01-30 00:00"), ("1/30/2026", "2026-01-30 00:00"),
        ("2 jan 2026", "2026-01-02 00:00"), ("Dec 24", "2025-12-24 00:00"), ("monday", "2026-01-26 00:00"),
        ("2026-01-31T11:00:00Z", "2026-01-31 11:00"), ("2026-01-31 11:00 +0100", "2026-01-31 10:00"),
    ],
)  # fmt: skip
def test_times(text, expected):
    assert f"{datetime.fromtimestamp(parse_time(text, NOON), timezone.utc):%Y-%m-%d %H:%M}" == expected


@pytest.mark.parametrize("text", ["01/02/2026", "3", "2025-10-26 02:30"])
def test_ambiguous_times(text, monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    with pytest.raises(ValueError, match="ambiguous"):
        parse_time(text, NOON)


@pytest.mark.parametrize("text", ["", "soon", "25:61", "03:00 XYZ"])
def test_bad_times(text):
    with pytest.raises(ValueError, match="not a time"):
        parse_time(text, NOON)


@pytest.mark.parametrize(("text", "hours"), [("yesterday", 0), ("14:00", 14), ("9am", 9), ("2026-01-31 00:00", 0)])
def test_the_end_of_a_period_that_began_at_eight(text, hours):
    assert parse_end(text, NOON, START + 8 * 3600) == START + hours * 3600
