"""Puts one snapshot of this node together, without waiting for a part that is stuck."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil
from msgspec.structs import replace

from gputui.base.clock import Steady
from gputui.base.text import clean, without_domain
from gputui.base.units import MIB
from gputui.collect.gpus import GpuReader
from gputui.collect.nvml import library
from gputui.collect.nvml.calls import Call, CallTimer
from gputui.collect.nvml.contexts import Context
from gputui.collect.nvml.device import Device, Reading, Wanted
from gputui.collect.proc.files import hidepid_in, read_text
from gputui.collect.processes import ProcessReader
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot

_PROC_WAIT_SECONDS = 0.4
_FIRST_PROC_WAIT_SECONDS = 0.8
_HOST_MEMORY_SECONDS = 3.5  # it moves slowly, and takes 3% of a tick to read
_HOST_PID_NAMESPACE = "pid:[4026531836]"
# Jobs need the driver's lock too, so a slow driver is left alone for as long as it took.
_SLOW_ROUND_SECONDS = 0.5


def host_name() -> str:
    return clean(without_domain(os.uname().nodename))


def in_container() -> bool | None:
    with suppress(OSError):
        return os.readlink("/proc/self/ns/pid") != _HOST_PID_NAMESPACE
    return None


def gives_foreign_pids(driver: library.Driver) -> bool:
    """Inside a container, older drivers list the host's PIDs, which may match others here."""
    is_old = driver.between((0,), (535, 113))
    return is_old and os.path.exists("/dev/nvidiactl") and bool(in_container())


class Node:
    def __init__(
        self,
        interval: float | None,
        patient: bool = False,
        details: bool = True,
        log: list[Call] | None = None,
    ) -> None:
        """With no `interval`, it is for one sample. A `patient` node gives GPUs long to wake."""
        self.driver = library.start(CallTimer(log))
        self.gpus = GpuReader(self.driver, Wanted(details, interval is not None), patient, log)
        self.rest_seconds = 0.0  # that the driver should be given before the next sample
        self._interval = interval
        self._details = details
        self._in_container = in_container()
        self._hidepid = hidepid_in(read_text("/proc/self/mounts")) is not None
        self._processes = ProcessReader(gives_foreign_pids(self.driver))
        self._contexts: dict[Device, list[Context]] = {}  # those of the previous sample
        self._clock = Steady()
        self._cpu = _HostCpu()
        self._memory = _HostMemory()

    def settled_sample(
        self, rate_seconds: float, meanwhile: Callable[[], None] | None = None
    ) -> Snapshot:
        """A first sample that waits for every GPU, and has rates over at least `rate_seconds`."""
        readings = self.gpus.read_until_settled()
        if rate_seconds:
            self._cpu.percent()
            own_cpu_before = time.process_time()
            self._read_processes(readings, _FIRST_PROC_WAIT_SECONDS)
            if meanwhile:
                meanwhile()
            self._cpu.count_as_idle(time.process_time() - own_cpu_before)
            time.sleep(max(self._processes.counted_at + rate_seconds - time.monotonic(), 0))
            if self._details:
                readings = self.gpus.add_rates(readings)
        return self._snapshot(readings, self._interval)

    def sample(self) -> Snapshot:
        is_first = not self._contexts
        readings = self.gpus.read()
        rested, self.rest_seconds = self.rest_seconds, 0.0
        if self.gpus.round_seconds > _SLOW_ROUND_SECONDS and not is_first:
            self.rest_seconds = self.gpus.round_seconds
        interval = self._interval
        if interval and (rest := max(rested, self.rest_seconds)):
            interval = max(interval, round(rest + self.gpus.round_seconds, 1))
        return self._snapshot(readings, interval)

    def _snapshot(self, readings: list[Reading], interval: float | None) -> Snapshot:
        readings = list(map(self._with_events, self.gpus.devices, readings))
        facts = self._read_processes(readings, _PROC_WAIT_SECONDS)
        if self._memory.is_old or any(reading.gpu.memory_shared for reading in readings):
            self._memory = _HostMemory()
        used, total = self._memory.used_bytes, self._memory.total_bytes
        gpus = []
        processes = []
        for reading in readings:
            rows = _rows(reading, facts)
            gpu = _with_user_count(reading.gpu, rows)
            if gpu.memory_shared:
                gpu = replace(gpu, memory_used_bytes=used, memory_total_bytes=total)
            gpus.append(gpu)
            processes += rows
        return Snapshot(
            time=self._clock.now(),
            host=host_name(),
            driver=self.driver.version,
            cuda=self.driver.cuda,
            interval_seconds=interval,
            uid=os.getuid(),
            cpu_percent=self._cpu.percent(),
            memory_used_bytes=used,
            memory_total_bytes=total,
            gpus=tuple(gpus),
            processes=tuple(processes),
            in_container=self._in_container,
            hidepid=self._hidepid,
        )

    def _read_processes(
        self, readings: list[Reading], wait_seconds: float
    ) -> dict[int, dict[str, Any]]:
        pids = []
        for reading in readings:
            pids += [context.pid for context in reading.contexts]
        return self._processes.read(pids, wait_seconds)

    def _with_events(self, device: Device, reading: Reading) -> Reading:
        """Adds new Xids, and the processes that a fault took off the list."""
        xids = []
        while device.new_xids:
            xids.append(device.new_xids.popleft())
        if xids or reading.gpu.error:
            gpu = replace(reading.gpu, xids=tuple(dict.fromkeys(xids)))
            contexts = reading.contexts + self._unlisted(device, reading, even_ended=bool(xids))
            reading = reading._replace(gpu=gpu, contexts=contexts)
        self._contexts[device] = reading.contexts
        return reading

    def _unlisted(self, device: Device, reading: Reading, even_ended: bool) -> list[Context]:
        """Those of the previous sample. Without them, no filter could tell whom the fault hit."""
        listed = {context.pid for context in reading.contexts}
        kept = []
        for context in self._contexts.get(device, ()):
            has_ended = self._processes.latest.get(context.pid, {}).get("error")
            if context.pid not in listed and (even_ended or not has_ended):
                kept.append(context._replace(memory_bytes=None))
        return kept


def _rows(reading: Reading, facts: dict[int, dict[str, Any]]) -> list[Process]:
    rows = []
    for context in reading.contexts:
        row = Process(
            context.pid,
            reading.gpu.index,
            instance=context.instance,
            type=context.type,
            gpu_memory_bytes=context.memory_bytes,
            utilization_percent=reading.loads.get(context.pid),
            **facts[context.pid],
        )
        rows.append(row)
    return rows


def _with_user_count(gpu: Gpu, rows: list[Process]) -> Gpu:
    if gpu.process_count is None:
        return gpu
    uids = {row.uid for row in rows if row.type != "G"}
    return replace(gpu, compute_user_count=len(uids - {None}))


class _HostMemory:
    def __init__(self) -> None:
        memory = psutil.virtual_memory()
        self.total_bytes: int = memory.total
        self.used_bytes: int = (memory.total - memory.available) // MIB * MIB
        self._read_at = time.monotonic()

    @property
    def is_old(self) -> bool:
        return time.monotonic() - self._read_at > _HOST_MEMORY_SECONDS


class _HostCpu:
    def __init__(self) -> None:
        self._total = 0.0
        self._idle = 0.0

    def count_as_idle(self, seconds: float) -> None:
        """Over so short a look, our own start-up would pass for the node's load."""
        self._idle -= seconds

    def percent(self) -> int | None:
        """Since the previous call."""
        times = psutil.cpu_times()
        total_before, idle_before = self._total, self._idle
        self._total = sum(times) - times.guest - times.guest_nice
        self._idle = times.idle + times.iowait
        if not total_before or self._total <= total_before:
            return None
        idle_share = (self._idle - idle_before) / (self._total - total_before)
        return min(max(round(100 - 100 * idle_share), 0), 100)
