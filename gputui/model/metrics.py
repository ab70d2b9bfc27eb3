"""Each figure of a GPU or a process that is kept or exported, declared once.

History, panes, graphs, reports, pages and Prometheus all read these lists.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec import Struct

from gputui.base import units
from gputui.model.gpu import Instance
from gputui.model.progress import rate_text, significant


class Metric(Struct, frozen=True, eq=False, kw_only=True):
    key: str  # the field of a Gpu or a Process that holds it; it ends in the unit
    # With a title it is kept over time, drawn and summed up.
    title: str = ""
    long_title: str = ""  # where there is room for one
    show: Callable[[float | None], str] = units.number
    # A stretch of time is drawn as its mean. What must not be exceeded is drawn as its peak.
    is_peak: bool = False
    # The top of its graph: a number, or the field of the Gpu that holds it. None fits the values.
    scale: float | str | None = None
    exported: str = ""  # its name in Prometheus, after gputui_gpu_
    meaning: str = ""
    is_pipe: bool = False  # one of the things that a GPU can be busy with. Most jobs use few.

    @property
    def full_title(self) -> str:
        return self.long_title or self.title

    def top(self, gpu: object) -> float | None:
        if isinstance(self.scale, str):
            return getattr(gpu, self.scale, None)
        return self.scale


def _only_exported(key: str, exported: str, meaning: str) -> Metric:
    return Metric(key=key, exported=exported, meaning=meaning)


def _pipe(name: str, title: str, long_title: str, meaning: str) -> Metric:
    return Metric(
        key=f"{name}_activity_percent",
        title=title,
        long_title=long_title,
        show=units.percent,
        scale=100,
        exported=f"{name}_activity_ratio",
        meaning=meaning,
        is_pipe=True,
    )


UTILIZATION = Metric(
    key="utilization_percent",
    title="util",
    long_title="Utilization",
    show=units.percent,
    scale=100,
    exported="utilization_ratio",
    meaning="Share of the time that a kernel ran.",
)
MEMORY = Metric(
    key="memory_used_bytes",
    title="mem",
    long_title="Memory",
    show=units.size,
    is_peak=True,
    scale="memory_total_bytes",
    exported="memory_used_bytes",
    meaning="GPU memory in use.",
)
POWER = Metric(
    key="power_watts",
    title="power",
    long_title="Power",
    show=units.watts,
    scale="power_limit_watts",
    exported="power_watts",
    meaning="Power drawn.",
)
SM_ACTIVITY = Metric(
    key="sm_activity_percent",
    title="SMs",
    long_title="SM activity",
    show=units.percent,
    scale=100,
    exported="sm_activity_ratio",
    meaning="Share of the multiprocessors at work.",
)
TENSOR_ACTIVITY = _pipe("tensor", "tensor", "Tensor cores", "Share of the tensor cores at work.")
MEMORY_BUSY = Metric(
    key="memory_bandwidth_percent",
    title="traffic",
    long_title="Memory traffic",
    show=units.percent,
    scale=100,
    exported="memory_busy_ratio",
    meaning="Share of the time that memory was busy.",
)
DRAM_ACTIVITY = _pipe("dram", "DRAM", "Memory bandwidth", "Share of the memory's bandwidth in use.")
FP32_ACTIVITY = _pipe("fp32", "FP32", "FP32 pipe", "Share of the time that the FP32 pipe worked.")
FP64_ACTIVITY = _pipe("fp64", "FP64", "FP64 pipe", "Share of the time that the FP64 pipe worked.")
PCIE_ACTIVITY = _pipe("pcie", "PCIe", "PCIe link", "Share of the link's bandwidth in use.")
OF_GPUS = (
    UTILIZATION,
    MEMORY,
    POWER,
    SM_ACTIVITY,
    TENSOR_ACTIVITY,
    MEMORY_BUSY,
    DRAM_ACTIVITY,
    FP32_ACTIVITY,
    FP64_ACTIVITY,
    PCIE_ACTIVITY,
    _only_exported("memory_total_bytes", "memory_total_bytes", "GPU memory in all."),
    _only_exported("power_limit_watts", "power_limit_watts", "The power limit in force."),
    _only_exported("temperature_celsius", "temperature_celsius", "Temperature of the chip."),
    _only_exported("fan_percent", "fan_ratio", "Fan speed, as a share of its maximum."),
    _only_exported("clock_mhz", "clock_hertz", "The clock."),
    _only_exported("clock_max_mhz", "clock_max_hertz", "The highest clock."),
    _only_exported("process_count", "processes", "Processes on the GPU."),
    _only_exported("ecc_corrected", "ecc_corrected_total", "Corrected memory errors."),
    _only_exported("ecc_uncorrected", "ecc_uncorrected_total", "Uncorrected memory errors."),
    _only_exported(
        "stale_seconds", "stale_seconds", "Age of the GPU's figures, when they are late."
    ),
)
KEPT_OF_GPUS = tuple(metric for metric in OF_GPUS if metric.title)
# These have places of their own everywhere. The others follow where they are known and there is room.
MAIN = (UTILIZATION, MEMORY, POWER)
FURTHER = tuple(metric for metric in KEPT_OF_GPUS if metric not in MAIN)
# In Prometheus their names follow gputui_slice_.
OF_SLICES = tuple(metric for metric in OF_GPUS if metric.key in Instance.__struct_fields__)
# Derived, and so read from a GPU's history: 1 while it spins, and otherwise 0.
SPINNING = Metric(key="spins", title="spinning", scale=1)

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
WORKERS_ACTIVE = Metric(key="workers_active", title="workers active")
WORKERS_BLOCKED = Metric(key="workers_blocked", title="workers blocked")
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

# Of all the jobs on a host together.
CORES = Metric(key="cores", title="CPU cores", show=lambda cores: f"{round(cores or 0, 1):g}")
JOBS_MEMORY = Metric(key="memory_bytes", title="RAM", show=units.size, is_peak=True)
OF_HOSTS = (CORES, JOBS_MEMORY)

# Of a Job. In Prometheus their names follow gputui_job_.
OF_JOBS = (
    _only_exported("gpu_count", "gpus", "GPUs that the job uses or was given."),
    _only_exported("process_count", "processes", "The job's GPU processes."),
    _only_exported(
        "utilization_percent", "gpu_utilization_ratio", "The job's mean use of its GPUs."
    ),
    _only_exported("gpu_memory_bytes", "gpu_memory_bytes", "GPU memory that the job holds."),
    _only_exported("cpu_percent", "cpu_cores", "Cores that its GPU processes keep busy."),
    _only_exported("host_memory_bytes", "host_memory_bytes", "RAM that its GPU processes hold."),
)

# Of a job's Progress, under the same prefix.
STEP_RATE = Metric(
    key="steps_per_second",
    title="rate",
    long_title="Rate",
    show=rate_text,
    exported="steps_per_second",
    meaning="The job's pace, by its log.",
)
LOSS = Metric(
    key="loss",
    title="loss",
    long_title="Loss",
    show=significant,
    exported="loss",
    meaning="The latest loss in the job's log.",
)
OF_PROGRESS_GRAPHS = (STEP_RATE, LOSS)
OF_PROGRESS = (
    *OF_PROGRESS_GRAPHS,
    _only_exported("step", "step", "The latest step in the job's log."),
    _only_exported("job_share", "progress_ratio", "The share of the job's steps that are done."),
    _only_exported("seconds_left", "remaining_seconds", "The time that the job still needs."),
)


def most_telling(levels: Mapping[Metric, float | None], most: int) -> list[Metric]:
    """Of the known ones among FURTHER, those to show where there is room for `most`.

    The busiest pipes are chosen, and keep their usual order.
    """
    known = [metric for metric in FURTHER if levels.get(metric) is not None]
    if DRAM_ACTIVITY in known and MEMORY_BUSY in known:
        known.remove(MEMORY_BUSY)  # it says the same, less exactly
    ranked = sorted(known, key=lambda metric: (metric.is_pipe, -(levels[metric] or 0)))
    return [metric for metric in known if metric in ranked[: max(most, 0)]]
