"""Each figure that is kept over time, declared once. History, graphs and reports read these lists."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from gputui.base import units


class Metric(Struct, frozen=True, eq=False, kw_only=True):
    key: str  # the field of a Gpu or a Process that holds it
    title: str
    show: Callable[[float | None], str]
    # A stretch of time is drawn as its mean. What must not be exceeded is drawn as its peak.
    is_peak: bool = False
    # The top of its graph: a number, or the field of the Gpu that holds it. None fits the values.
    scale: float | str | None = None


UTILIZATION = Metric(key="utilization_percent", title="util", show=units.percent, scale=100)
MEMORY = Metric(
    key="memory_used_bytes",
    title="mem",
    show=units.size,
    is_peak=True,
    scale="memory_total_bytes",
)
POWER = Metric(key="power_watts", title="power", show=units.watts, scale="power_limit_watts")
SM_ACTIVITY = Metric(key="sm_activity_percent", title="SM activity", show=units.percent, scale=100)
OF_GPUS = (UTILIZATION, MEMORY, POWER, SM_ACTIVITY)
# Derived, and so read from a GPU's track: 1 while it spins, and otherwise 0.
SPINNING = Metric(key="spins", title="spinning", show=units.number, scale=1)

PROCESS_UTILIZATION = Metric(key="utilization_percent", title="GPU", show=units.percent, scale=100)
PROCESS_MEMORY = Metric(
    key="gpu_memory_bytes",
    title="GPU mem",
    show=units.size,
    is_peak=True,
    scale="memory_total_bytes",
)
CPU = Metric(key="cpu_percent", title="CPU", show=units.percent, scale=100)
HOST_MEMORY = Metric(key="host_memory_bytes", title="RAM", show=units.size, is_peak=True)
WORKER_CPU = Metric(key="worker_cpu_percent", title="workers' CPU", show=units.percent)
WORKER_READ = Metric(key="worker_read_bytes_per_second", title="workers' reads", show=units.rate)
WORKERS_ACTIVE = Metric(key="workers_active", title="workers active", show=units.number)
WORKERS_BLOCKED = Metric(key="workers_blocked", title="workers blocked", show=units.number)
OF_PROCESSES = (
    PROCESS_UTILIZATION,
    PROCESS_MEMORY,
    CPU,
    HOST_MEMORY,
    WORKER_CPU,
    WORKER_READ,
    WORKERS_ACTIVE,
    WORKERS_BLOCKED,
)
