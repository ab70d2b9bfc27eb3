"""Wherever commands are listed together, they show the part in which they differ."""

import pytest

from gputui.model.query import Query
from gputui.model.table import Grouping, TableSettings
from gputui.render.frame import Frame
from gputui.render.line import text_of
from gputui.render.listing import Listing
from gputui.render.table import Table
from tests.output.html.tree import having, parsed, text
from tests.report.runs import TRAIN, element
from tests.reports import report
from tests.timelines import gpu, process, snapshot

__all__ = ["report"]


def table(grouping=Grouping.NONE, search="", scroll=0, rates=("1e-3", "3e-4")):
    processes = [
        process(10 * job + rank, job=str(job), command=f"{TRAIN} --lr {rate} --local-rank={rank}")
        for job, rate in enumerate(rates, 1)
        for rank in range(2)
    ]
    settings = TableSettings(grouping=grouping)
    listing = Listing(Frame([snapshot(0, [gpu()], processes)], [], Query(search=search)), settings)
    shown = Table(listing, settings, 80, several_hosts=False)
    lines = [text_of(shown.line(place, scroll=scroll)) for place in range(len(listing.rows))]
    return [line[80 - shown.last_width :] for line in lines]


def test_in_the_table_and_its_groups():
    first, second = "train.py … --lr 1e-3", "train.py … --lr 3e-4"
    assert table() == [first, first, second, second]
    assert table(Grouping.JOB) == [first, second]
    assert table(Grouping.JOB, rates=["1e-3"]) == table(Grouping.USER) == ["python train.py"]
    assert all(line.startswith("python train.py --config") for line in table(rates=["1e-3"]))


def test_the_filter_and_scrolling_see_the_whole_command():
    assert table(search="vit_base 3e-4") == ["train.py … --lr 3e-4"] * 2
    assert table(scroll=16)[0].startswith("…-config configs/sweeps")


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_in_the_list_of_jobs_a_report_and_their_pages(report, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("COLUMNS", "80")
    for index in range(2):
        element(tmp_path / "runs", index)
    expected = {"train.py … --lr 1e-5", "train.py … --lr 2e-5"}
    assert expected <= {line[-20:] for line in report(tmp_path / "runs", *flags).splitlines()}
    report(tmp_path / "runs", *flags, "--html", f"{tmp_path}/pages/")
    assert expected <= set(map(text, having(parsed(tmp_path / "pages/index.html"), "long")))
    assert f"{TRAIN} --lr 2e-5" in str(report(tmp_path / "runs", *flags, "--json"))
