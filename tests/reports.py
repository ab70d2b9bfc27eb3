"""Fixtures for the tests that run `gputui report`."""

import json

import pytest

from gputui.base.units import GIB
from gputui.cli.main import run
from tests.timelines import gpu, process, record, snapshot


@pytest.fixture
def report(capfd):
    def call(*arguments, status=0):
        assert run(["report", *map(str, arguments)]) == status
        out, err = capfd.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return call


def figures(use):
    return [use[key] for key in ("observed_seconds", "utilization_mean_percent", "idle_seconds", "energy_joules")]


@pytest.fixture
def two_jobs(tmp_path):
    def at(t):
        processes = [
            process(1, 0),
            *[process(2, 0, job="8", user="mail", command="=evil")] * (t > 1800),
            process(3, 1, job="8", user="mail"),
        ]
        gpus = [
            gpu(0, util=20 if t <= 600 else 80, process_count=len(processes) - 1),
            gpu(1, util=30, memory_used_bytes=2 * GIB),
        ]
        return snapshot(t, gpus, processes[t > 3000 :], interval=10)

    record(tmp_path, map(at, range(0, 3610, 10)))
    return tmp_path
