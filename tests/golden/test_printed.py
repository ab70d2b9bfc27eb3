"""Everything that gputui prints, whole."""

import json
import re

import pytest

from gputui.cli.main import run
from gputui.sources.source import Source
from tests.golden import timeline
from tests.timelines import record


class Fixed(Source):
    """Takes the place of --demo. A snapshot gets the timeline's end, and anything longer all of it."""

    samples = timeline.node()

    def __init__(self, interval):
        super().__init__()
        self._first = 0 if interval else -1

    def earlier(self):
        return self.samples[: self._first]

    def produce(self, emit):
        for sample in self.samples[self._first :]:
            emit(sample)


@pytest.fixture
def printed(capfd, monkeypatch):
    monkeypatch.setattr("gputui.sources.demo.source.Demo", Fixed)

    def call(arguments):
        status = run(arguments)
        out, err = capfd.readouterr()
        if "--json" in arguments:
            out = json.dumps(json.loads(out), indent=1) + "\n"
        # The size of gzipped files depends on the version of zlib.
        out = re.sub(r'(?<="folder_bytes": )\d+|(?<= takes )[\d.]+[KM]', "SIZE", out)
        return f"{out}{err}[exit status {status}]"

    return call


SNAPSHOTS = {
    "once": "--once",
    "once-sorted-ascii": "--once --sort ram --ascii -i 0,2",
    "once-by-user": "--once --group user",
    "json": "--json -i 0",
    "csv-gpus": "--csv gpus",
    "csv-processes": "--csv processes",
    "check": "check --patience 2m",
}


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_snapshots(golden, printed, name):
    golden(name, printed([*SNAPSHOTS[name].split(), "--demo"]))


def test_mig_slices(golden, printed, monkeypatch):
    monkeypatch.setattr(Fixed, "samples", [timeline.split_node(2)])
    golden("once-mig", printed(["--once", "--demo"]))


REPORTS = {
    "report-list": "",
    "report-list-json": "--json",
    "report-list-csv": "--csv",
    "report-all": "--all",
    "report-job": "--job 8101",
    "report-job-json": "--job 8303 --json",
    "report-csv": "--all --csv",
    "report-every": "--all --every 5m",
}


@pytest.mark.parametrize("name", REPORTS)
def test_reports(golden, printed, tmp_path, name):
    record(tmp_path, timeline.node())
    golden(name, printed(["report", str(tmp_path), *REPORTS[name].split()]))
