"""Which job or container a process belongs to, and which GPUs a job was given."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from gputui.base.text import clean
from gputui.model.gpu import Gpu
from gputui.model.query import names_gpu

_JOB_PATHS = (
    r"/slurm(?:_[^/\n]+)?/uid_\d+/job_(\d+)",
    r"slurmstepd\.scope/job_(\d+)",
    r"slurmstepd\.scope/(s[0-9A-HJKMNP-TV-Z]{13})\b",
    r"/pbs[^/\n]*(?:/[^/\n]+)?/(\d+(?:\[\d+\])?)\.[^/\n]+",
    r"/lsf/[^/\n]+/job\.(\d+)",
)
_CONTAINER_PATHS = {
    "docker": r"docker[/-]([0-9a-f]{12})[0-9a-f]{52}",
    "podman": r"libpod-([0-9a-f]{12})[0-9a-f]{52}",
    "pod": r"kubepods.*[/-]pod([0-9a-f]{8})",
}


def read_cgroup(pid: int | str) -> str:
    try:
        with open(f"/proc/{pid}/cgroup", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def job_in_cgroup(cgroup: str) -> str | None:
    """From Slurm 26.05 on this is an opaque id, which does not contain the job's number."""
    if not any(name in cgroup for name in ("slurm", "pbs", "lsf")):
        return None
    return next((found[1] for pattern in _JOB_PATHS if (found := re.search(pattern, cgroup))), None)


def is_opaque(job: str | None) -> bool:
    return job is not None and job.startswith("s")


def job_in_environment(environment: Mapping[str, str]) -> str | None:
    names = ["SLURM_JOB_ID", "SLURM_JOBID", "PBS_JOBID", "LSB_JOBID", *["JOB_ID"] * ("SGE_ROOT" in environment)]
    job = next(filter(None, map(environment.get, names)), "")
    return clean(job.partition(".")[0].strip())[:64] or None


def job_of(cgroup: str, environment: Mapping[str, str]) -> str | None:
    """The cgroup comes first, since an environment is inherited and can be overwritten."""
    job = job_in_cgroup(cgroup)
    return job if job and not is_opaque(job) else job_in_environment(environment) or job


def array_job_of(job: str | None, environment: Mapping[str, str]) -> str | None:
    array, task = environment.get("SLURM_ARRAY_JOB_ID"), environment.get("SLURM_ARRAY_TASK_ID")
    return clean(f"{array}_{task}")[:64] if array and task and job == job_in_environment(environment) else None


def container_of(cgroup: str, environment: Mapping[str, str]) -> str | None:
    for kind, pattern in _CONTAINER_PATHS.items():
        if ("docker" in cgroup or "pod" in cgroup) and (found := re.search(pattern, cgroup)):
            return f"{kind}:{found[1]}"
    image = environment.get("APPTAINER_CONTAINER") or environment.get("SINGULARITY_CONTAINER")
    return clean(os.path.basename(image))[:64] if image else None


def own_job() -> str | None:
    return job_of(read_cgroup("self"), os.environ)


def own_devices() -> list[str] | None:
    """The entries of our own CUDA_VISIBLE_DEVICES. Another process's would count from a different zero."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return None
    names = []
    for name in map(str.strip, setting.split(",")):
        if not (name.isdecimal() or name.upper().startswith(("GPU-", "MIG-"))):
            break  # as CUDA does, at the first entry that it cannot read
        names.append(name)
    return names


def slurm_indices_in(listed: str) -> list[int]:
    return [int(index) for index in listed.split(",") if index.isdecimal()]


def numbers_are_doubtful(names: Sequence[str], gpus: Sequence[Gpu]) -> bool:
    """CUDA counts from the fastest GPU and NVML in bus order, which differ only among unlike cards."""
    unlike = len({gpu.name for gpu in gpus if gpu.name}) > 1
    in_bus_order = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    return unlike and not in_bus_order and len(names) < len(gpus) and any(map(str.isdecimal, names))


def given_gpus(
    gpus: Sequence[Gpu], slurm_indices: Sequence[int] = (), in_use: frozenset[int] = frozenset()
) -> set[int]:
    """NVML's indices of the GPUs that our job was given, as far as that can be told from here."""
    names = own_devices()
    if names is not None and (names or not slurm_indices) and not numbers_are_doubtful(names, gpus):
        return {gpu.index for gpu in gpus if any(names_gpu(name, gpu) for name in names)}
    if len(gpus) <= len(slurm_indices):
        return {gpu.index for gpu in gpus}  # a device cgroup has hidden the others, and renumbered these
    # Slurm counts in the order of the device files at some sites, and in bus order at others.
    by_minor = {gpu.index for gpu in gpus if gpu.minor in slurm_indices}
    by_index = {gpu.index for gpu in gpus if gpu.index in slurm_indices}
    return max(by_minor, by_index, key=lambda indices: (len(indices & in_use), len(indices)))
