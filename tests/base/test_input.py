"""Text and times as people type them."""

import pytest

from gputui.base import units
from gputui.base.text import clean, fit, shorten_middle, width_of
from gputui.model import codec
from tests.timelines import process, snapshot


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
