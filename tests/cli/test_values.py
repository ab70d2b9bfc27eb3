from argparse import ArgumentTypeError

import pytest

from gputui.cli import values
from tests.commands import json_of


@pytest.mark.parametrize(
    ("text", "names"),
    [("0-3", ["0", "1", "2", "3"]), ("0,2-3, 7", ["0", "2", "3", "7"]), ("12345678-1234", ["12345678-1234"])],
)
def test_ranges_of_gpus(text, names):
    assert values.gpus(text) == names


def test_a_backward_range_is_refused():
    with pytest.raises(ArgumentTypeError, match="Write 0-3"):
        values.gpus("3-0")


def test_a_range_chooses_those_gpus():
    assert [gpu["index"] for gpu in json_of("--demo", "-i", "1-2")["gpus"]] == [1, 2]
