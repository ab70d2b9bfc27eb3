"""Each metric that is exported, declared once. The manual lists the same names."""

from __future__ import annotations

from typing import NamedTuple

_PERCENT = 0.01
_MEGA = 1e6


class Family(NamedTuple):
    name: str  # after "gputui_"
    help: str
    key: str = ""  # the field that holds its value
    factor: float = 1  # from that field's unit to the base unit
    is_counter: bool = False


UP = Family("up", "1 if the host gave a sample, else 0.")
DRIVER_INFO = Family("driver_info", "Always 1. The labels give the driver's and CUDA's versions.")
SAMPLE_TIME = Family("sample_timestamp_seconds", "When the host's sample was taken.")

GPU_UP = Family("gpu_up", "1 if the GPU could be read, else 0.")
GPU_INFO = Family("gpu_info", "Always 1. The label gives the GPU's model.")
GPU_FREE = Family("gpu_free", "1 if the GPU is free to use, else 0.")
OF_GPUS = (
    Family(
        "gpu_utilization_ratio",
        "Share of the time that a kernel ran.",
        "utilization_percent",
        _PERCENT,
    ),
    Family(
        "gpu_sm_activity_ratio",
        "Share of the multiprocessors at work.",
        "sm_activity_percent",
        _PERCENT,
    ),
    Family(
        "gpu_tensor_activity_ratio",
        "Share of the tensor cores at work.",
        "tensor_activity_percent",
        _PERCENT,
    ),
    Family(
        "gpu_memory_busy_ratio",
        "Share of the time that memory was busy.",
        "memory_bandwidth_percent",
        _PERCENT,
    ),
    Family("gpu_memory_used_bytes", "GPU memory in use.", "memory_used_bytes"),
    Family("gpu_memory_total_bytes", "GPU memory in all.", "memory_total_bytes"),
    Family("gpu_power_watts", "Power drawn.", "power_watts"),
    Family("gpu_power_limit_watts", "The power limit in force.", "power_limit_watts"),
    Family("gpu_temperature_celsius", "Temperature of the chip.", "temperature_celsius"),
    Family("gpu_fan_ratio", "Fan speed, as a share of its maximum.", "fan_percent", _PERCENT),
    Family("gpu_clock_hertz", "The clock.", "clock_mhz", _MEGA),
    Family("gpu_clock_max_hertz", "The highest clock.", "clock_max_mhz", _MEGA),
    Family("gpu_processes", "Processes on the GPU.", "process_count"),
    Family("gpu_ecc_corrected_total", "Corrected memory errors.", "ecc_corrected", is_counter=True),
    Family(
        "gpu_ecc_uncorrected_total",
        "Uncorrected memory errors.",
        "ecc_uncorrected",
        is_counter=True,
    ),
    Family("gpu_stale_seconds", "Age of the GPU's figures, when they are late.", "stale_seconds"),
)

JOB_GPU_INFO = Family("job_gpu_info", "Always 1, for each GPU that the job uses or was given.")
OF_JOBS = (
    Family("job_gpus", "GPUs that the job uses or was given.", "gpu_count"),
    Family("job_processes", "The job's GPU processes.", "process_count"),
    Family(
        "job_gpu_utilization_ratio",
        "The job's mean use of its GPUs.",
        "utilization_percent",
        _PERCENT,
    ),
    Family("job_gpu_memory_bytes", "GPU memory that the job holds.", "gpu_memory_bytes"),
    Family("job_cpu_cores", "Cores that its GPU processes keep busy.", "cpu_percent", _PERCENT),
    Family("job_host_memory_bytes", "RAM that its GPU processes hold.", "host_memory_bytes"),
)

FINDING = Family("finding", "1 for each GPU and job that an active finding concerns.")
