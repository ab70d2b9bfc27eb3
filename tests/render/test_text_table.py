import pytest

from gputui.render.line import text_of
from gputui.render.text_table import text_table

ROW = ["run-1a2b3c4d", "ada", 8, "python train.py --config 7b.yaml"]


@pytest.mark.parametrize(
    ("width", "row"),
    [
        (60, " run-1a2b3c4d  ada      8  python train.py --config 7b.yaml"),
        (39, " run-1a2b3c4d  ada      8  python trai…"),
        (38, " run-1a2b3c4d     8  python train.py …"),
        (27, " run-1a2b3c4d  python trai…"),
        (10, " run-1a2b3c4d  python trai…"),
    ],
)
def test_optional_columns_give_way_before_a_row_wraps(width, row):
    assert text_of(text_table("JOB|USER?|>GPUS?|COMMAND", [ROW], width)[1]) == row
