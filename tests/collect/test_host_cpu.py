from collections import namedtuple

import psutil
import pytest

from gputui.collect.node import _HostCpu

Times = namedtuple("Times", "user idle iowait guest guest_nice")


@pytest.mark.parametrize(("own_seconds", "percent"), [(0, 60), (0.05, 35), (0.5, 0)])
def test_our_own_start_up_is_not_the_nodes_load(monkeypatch, own_seconds, percent):
    readings = iter([Times(100, 300, 7, 0, 0), Times(100.12, 300.07, 7.01, 0, 0)])
    monkeypatch.setattr(psutil, "cpu_times", readings.__next__)
    cpu = _HostCpu()
    assert cpu.percent() is None
    cpu.count_as_idle(own_seconds)
    assert cpu.percent() == percent
