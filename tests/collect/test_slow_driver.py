"""A slow driver, a stuck GPU and a stuck driver are three different things."""

import threading
import time

import pytest

from gputui.base.errors import Failure
from gputui.collect import gpus as rounds
from gputui.collect.gpus import GpuReader
from gputui.collect.nvml.device import Device, Reading, Wanted
from gputui.collect.nvml.library import Driver
from gputui.model.gpu import Gpu
from gputui.sources.source import Source
from gputui.sources.stream import Stream
from tests.collect.following import following
from tests.commands import eventually, gputui, json_of
from tests.standin.node import Delays, Scenario
from tests.standin.scenarios import SCENARIOS, gpu, trainer, working_h100
from tests.timelines import snapshot


def half_used(delays):
    unused = gpu(1, "NVIDIA H100", 81559, 700)
    return Scenario([working_h100(0), unused], [trainer(0)], delays=delays)


def test_a_slow_driver_is_waited_for_and_given_rests(node):
    with following(node(half_used(Delays(call_ms=50))).env) as until:
        first, second = until(lambda s: True), until(lambda s: True)
    for found in (first, second):
        assert [(g["error"], g["stale_seconds"], g["free"]) for g in found["gpus"]] == [
            (None, None, False),
            (None, None, True),
        ]
        assert found["findings"] == []
    assert second["interval_seconds"] >= 1  # though 0.2 was asked for


def test_a_gpu_that_is_queued_behind_anothers_waking_is_free(node):
    done = gputui("free", env=node(half_used(Delays(init_ms=200, wake_ms=1200))).env)
    assert done.stdout.startswith("GPU-5eed0001")
    assert done.stderr.startswith("gputui: waiting for the NVIDIA driver")


def test_a_hung_gpu_holds_up_nothing(node):
    scenario = Scenario([working_h100(i) for i in range(3)], [trainer(i) for i in range(3)])
    with following(node(scenario).env) as until:
        until(lambda s: True)
        scenario.gpus[1]["all"] = "hang"
        until(lambda s: s["gpus"][1]["error"] == "not responding")
        threads = until.process.num_threads()
        later = until(lambda s: s["gpus"][1]["stale_seconds"] > 3)
        assert until.process.num_threads() <= threads + 1
    assert [g["utilization_percent"] is None for g in later["gpus"]] == [False, True, False]
    assert len(later["processes"]) == 3
    assert [(f["severity"], f["gpus"]) for f in later["findings"] if f["kind"] == "hardware"] == [("critical", [1])]


def test_a_snapshot_ends_though_a_gpu_hangs_from_the_start(node):
    found = json_of(env=node(Scenario([working_h100(0, all="hang"), working_h100(1)])).env)
    assert [g["error"] for g in found["gpus"]] == ["not responding", None]


def test_calls_are_few(node):
    scenario = SCENARIOS["busy"]()
    scenario.delays = Delays()
    busy = node(scenario)
    assert gputui("--once", env=busy.env).returncode == 0
    once = len(busy.calls())
    assert once <= 8 * 26
    assert gputui("--json", "--count", 13, "-n", 0.1, env=busy.env).returncode == 0
    calls = busy.calls()[once:]
    readings = calls.count("nvmlDeviceGetUtilizationRates")
    assert (len(calls) - 8 * 40) / (readings - 8) <= 10.3  # for a GPU on a tick, after its first


class Gates:
    """Stands in for the GPUs' calls. Each returns at once, unless its gate is shut."""

    def __init__(self, monkeypatch, count, **options):
        self.open = [threading.Event() for _ in range(count)]
        self.asleep = False
        monkeypatch.setattr(Device, "read", lambda device: self._read(device))
        for name, seconds in {"_STUCK_SECONDS": 0.3, "_DRIVER_STUCK_SECONDS": 1.5, "_QUIET_SECONDS": 0.1}.items():
            monkeypatch.setattr(rounds, name, seconds)
        self.reader = GpuReader(Driver("580", None, count), Wanted(), options.get("patient", False))

    def _read(self, device):
        index, taken_at = device.known.index, time.monotonic()
        device.timer.begin("call")
        self.open[index].wait(60)
        device.timer.end("call", 0)
        device.known = Gpu(index, utilization_percent=50, persistence_mode=not self.asleep)
        return Reading(device.known, [], {}, taken_at)

    def let_through(self, *indices):
        for index, gate in enumerate(self.open):
            gate.set() if index in indices else gate.clear()

    def errors(self):
        return [reading.gpu.error for reading in self.reader.read()]


def test_a_pause_of_the_whole_driver_blames_no_gpu(monkeypatch):
    gates = Gates(monkeypatch, 3)
    gates.let_through(0, 1, 2)
    gates.reader.read_until_settled()
    gates.let_through()
    seen = []
    eventually(lambda: seen.append(gates.errors()) or any(seen[-1]))
    assert seen[0] == [None] * 3
    assert seen[-1] == ["driver not responding"] * 3
    gates.let_through(0, 1, 2)
    eventually(lambda: gates.errors() == [None] * 3)


def test_a_reading_that_comes_late_has_its_true_age(monkeypatch):
    gates = Gates(monkeypatch, 1)
    gates.let_through(0)
    gates.reader.read_until_settled()
    gates.let_through()
    gates.reader.read()
    gates.let_through(0)
    time.sleep(0.7)  # the reading is done, and waits for the next tick
    gates.let_through()
    (late,) = gates.reader.read()
    assert late.gpu.utilization_percent == 50
    assert late.gpu.stale_seconds >= 0.7


@pytest.mark.parametrize(
    ("asleep", "patient", "error"), [(False, False, "not responding"), (True, False, None), (False, True, None)]
)
def test_a_gpu_gets_longer_to_wake_where_gpus_sleep(monkeypatch, asleep, patient, error):
    gates = Gates(monkeypatch, 2, patient=patient)
    gates.asleep = asleep
    gates.let_through(0)
    gates.errors()
    time.sleep(0.4)
    assert gates.errors() == [None, error]
    gates.let_through(0, 1)


class Slow(Source):
    slow_start_seconds = 0.05

    def __init__(self, is_answering):
        super().__init__()
        self.waiting_for = "the driver"
        self._is_answering = is_answering

    def answered_at(self):
        return time.monotonic() if self._is_answering else 0

    def produce(self, emit):
        if not self.stopping.wait(0.6 if self._is_answering else 60):
            emit(snapshot(0))


def test_the_start_limit_counts_only_silence():
    said = []
    assert list(Stream(Slow(is_answering=True), said.append).read(start_limit=0.2)) == [snapshot(0)]
    assert said == ["waiting for the driver"]
    with pytest.raises(Failure, match="gave up waiting for the driver"):
        list(Stream(Slow(is_answering=False), said.append).read(start_limit=0.2))
