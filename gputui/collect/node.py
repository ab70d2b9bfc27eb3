"""Puts one snapshot of this node together, without ever waiting long for any part of it."""

from __future__ import annotations

import os
import time
from typing import Any

import psutil
from msgspec.structs import replace

from gputui.base.background import BackgroundCalls
from gputui.base.clock import Steady
from gputui.base.text import clean
from gputui.collect.nvml import library
from gputui.collect.nvml.device import Device, Reading
from gputui.collect.proc.processes import ProcessReader
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot

_WAIT_SECONDS = 0.4
_FIRST_WAIT_SECONDS = 2.5  # without persistence mode a GPU is slow to wake
_PROC_WAIT_SECONDS = 0.8
_NOT_RESPONDING_SECONDS = 2.0
_PATIENT_WAKE_SECONDS = 15.0
_HOST_PID_NAMESPACE = "pid:[4026531836]"


def _gives_foreign_pids(driver: library.Driver) -> bool:
    """Inside a container, older drivers list the host's PIDs, which may match unrelated processes here."""
    old = driver.between((0,), (535, 113)) and os.path.exists("/dev/nvidiactl")
    return old and os.readlink("/proc/self/ns/pid") != _HOST_PID_NAMESPACE


def host_name() -> str:
    return clean(os.uname().nodename.partition(".")[0])


class Node:
    def __init__(self, interval: float | None, patient: bool = False) -> None:
        """A `patient` node gives each GPU long to wake before calling it hung."""
        self._wake_seconds = _PATIENT_WAKE_SECONDS if patient else _NOT_RESPONDING_SECONDS
        self._interval = interval
        self._driver = library.start()
        self.devices = [Device(index, self._driver) for index in range(self._driver.gpu_count)]
        self._calls = BackgroundCalls(Device.read, most_threads=len(self.devices))
        self._readings = {device: Reading(device.known, [], {}) for device in self.devices}
        self._read_at = dict.fromkeys(self.devices, time.monotonic())
        self._processes = ProcessReader(_gives_foreign_pids(self._driver))
        self._clock = Steady()
        self._cpu_times = (0.0, 0.0)

    def warm_up(self, seconds: float) -> None:
        """Takes a sample that is not reported, so that the next has rates over at least `seconds`."""
        self.sample(_FIRST_WAIT_SECONDS)
        time.sleep(max(self._processes.counted_at + seconds - time.monotonic(), 0))

    def sample(self, wait_seconds: float = _WAIT_SECONDS) -> Snapshot:
        fresh = self._calls.gather(self.devices, wait_seconds)
        for device, reading in fresh.items():
            if reading.gpu.error:
                fresh[device] = self._unread(device, reading.gpu)
        self._readings.update(fresh)
        self._read_at.update(dict.fromkeys(fresh, time.monotonic()))
        readings = [fresh.get(device) or self._overdue(device) for device in self.devices]
        pids = (pid for reading in readings for pid, _ in reading.contexts)
        facts = self._processes.read(pids, min(wait_seconds, _PROC_WAIT_SECONDS))
        memory = psutil.virtual_memory()
        used = (memory.total - memory.available) >> 20 << 20
        gpus, processes = [], []
        for device, (gpu, contexts, loads) in zip(self.devices, readings):
            rows = [
                Process(
                    pid,
                    gpu.index,
                    instance=context.instance,
                    type=context.type,
                    gpu_memory_bytes=context.memory_bytes,
                    utilization_percent=loads.get(pid),
                    **facts[pid],
                )
                for pid, context in contexts
            ]
            changes: dict[str, Any] = {"xids": tuple(device.new_xids.popleft() for _ in range(len(device.new_xids)))}
            if gpu.process_count is not None:
                changes["compute_user_count"] = len({p.uid for p in rows if p.type != "G" and p.uid is not None})
            if gpu.memory_shared:
                changes.update(memory_used_bytes=used, memory_total_bytes=memory.total)
            gpus.append(replace(gpu, **changes))
            processes += rows
        return Snapshot(
            time=self._clock.now(),
            host=host_name(),
            driver=self._driver.version,
            cuda=self._driver.cuda,
            interval_seconds=self._interval,
            uid=os.getuid(),
            cpu_percent=self._cpu_percent(),
            memory_used_bytes=used,
            memory_total_bytes=memory.total,
            gpus=tuple(gpus),
            processes=tuple(processes),
        )

    def _overdue(self, device: Device) -> Reading:
        """A late GPU keeps its last figures for a moment. After that, only its processes' rows remain."""
        last = self._readings[device]
        age = max(round(time.monotonic() - self._read_at[device], 1), 0.1)
        allowed = self._wake_seconds if last.gpu.utilization_percent is None else _NOT_RESPONDING_SECONDS
        if self._calls.pending_seconds(device) < allowed and last.gpu.error != "not responding":
            return last._replace(gpu=replace(last.gpu, stale_seconds=age))
        self._readings[device] = self._unread(device, device.known.unread("not responding", age))
        return self._readings[device]

    def _unread(self, device: Device, gpu: Gpu) -> Reading:
        """The processes that a GPU last listed keep their rows for as long as they live."""
        latest = self._processes.latest
        contexts = [
            (pid, context._replace(memory_bytes=None))
            for pid, context in self._readings[device].contexts
            if not latest.get(pid, {}).get("error")
        ]
        return Reading(gpu, contexts, {})

    def _cpu_percent(self) -> int | None:
        times = psutil.cpu_times()
        total, idle = sum(times) - times.guest - times.guest_nice, times.idle + times.iowait
        (total_before, idle_before), self._cpu_times = self._cpu_times, (total, idle)
        if not total_before or total <= total_before:
            return None
        return min(max(round(100 - 100 * (idle - idle_before) / (total - total_before)), 0), 100)
