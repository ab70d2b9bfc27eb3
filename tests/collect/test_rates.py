"""Each rate, from counters that are read at uneven times. At one sample a second, a missing division would not show."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from gputui.collect.nvml import counters
from gputui.collect.proc import workers
from gputui.collect.proc.stat import read_stat
from gputui.collect.proc.tracked import Tracked


class OlderDriver:
    """It has no GPM, only NVLink's totals in KiB."""

    def __init__(self):
        self.totals = {}

    def plain(self, *_):
        return None

    def __call__(self, *_):
        return [
            SimpleNamespace(fieldId=field, nvmlReturn=0, value=SimpleNamespace(ullVal=total))
            for field, total in self.totals.items()
        ]


def test_nvlink_traffic(monkeypatch):
    driver, clock = OlderDriver(), SimpleNamespace()
    monkeypatch.setattr(counters, "time", clock)
    activity = counters.ActivityCounters(driver)

    def read(now, sent, received):
        clock.monotonic, driver.totals = lambda: now, {138: sent, 139: received}
        activity.read()
        return [activity.values.get(f"nvlink_{way}_bytes_per_second") for way in ("sent", "received")]

    assert read(100, 5000, 700) == [None, None]
    assert read(104, 9000, 900) == [1000 * 1024, 50 * 1024]
    assert read(104.25, 9100, 1400) == [400 * 1024, 2000 * 1024]
    assert read(106.25, 10, 1400) == [None, 0]  # a total was reset


def test_the_cpu_of_a_process():
    process = Tracked(replace(read_stat(1), cpu_seconds=50, read_at=100))
    seen = []
    for cpu_seconds, now in [(56, 104), (56.125, 104.25)]:
        process.count(cpu_seconds, now, 1000)
        seen.append(process.fields["cpu_percent"])
    assert seen == [150, 50]


@pytest.mark.parametrize(("seconds", "expected"), [(4, (50, 2000, 500)), (0.25, (800, 32_000, 8000))])
def test_the_cpu_and_traffic_of_workers(monkeypatch, seconds, expected):
    root = read_stat(1)

    def reading(now, cpu_seconds, read, written):
        monkeypatch.setattr(workers, "uptime", lambda: now)
        monkeypatch.setattr(workers, "read_figures", lambda path: {"read_bytes": read, "write_bytes": written})
        worker = replace(root, pid=2, state="running", cpu_seconds=cpu_seconds)
        return workers.Workers(root, SimpleNamespace(descendants=[SimpleNamespace(stat=worker)], left_out=set()))

    before, after = reading(100, 30, 1000, 5000), reading(100 + seconds, 32, 9000, 7000)
    names = ("cpu_percent", "read_bytes_per_second", "written_bytes_per_second")
    assert tuple(after.fields(before)[f"worker_{name}"] for name in names) == expected
    assert tuple(getattr(after.usage(before)[2], name) for name in names) == expected
