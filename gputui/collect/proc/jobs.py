"""Which job or container a process belongs to, and which GPUs a job was given."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from gputui.base.text import clean
from gputui.collect.proc.files import read_text
from gputui.model.gpu import Gpu
from gputui.model.query import names_gpu

_JOB_PATHS = {
    r"/slurm(?:_[^/\n]+)?/uid_\d+/job_(\d+)": "slurm",
    r"slurmstepd\.scope/job_(\d+)": "slurm",
    r"slurmstepd\.scope/(s[0-9A-HJKMNP-TV-Z]{13})\b": "slurm",
    r"/pbs[^/\n]*(?:/[^/\n]+)?/(\d+(?:\[\d+\])?)\.[^/\n]+": "pbs",
    r"/lsf/[^/\n]+/job\.(\d+(?:\[\d+\])?)[^/\n]*": "lsf",
}
_CONTAINER_PATHS = {
    "docker": r"docker[/-]([0-9a-f]{12})[0-9a-f]{52}",
    "podman": r"libpod-([0-9a-f]{12})[0-9a-f]{52}",
    "pod": r"kubepods.*[/-]pod([0-9a-f]{8})",
}
_JOB_VARIABLES = {
    "SLURM_JOB_ID": "slurm",
    "SLURM_JOBID": "slurm",
    "PBS_JOBID": "pbs",
    "LSB_JOBID": "lsf",
    "JOB_ID": "sge",
}
# All the tasks of these schedulers' arrays have one id. A task is named as bkill and qdel take it.
_TASK_FORMS = {"LSB_JOBID": ("LSB_JOBINDEX", "{}[{}]"), "JOB_ID": ("SGE_TASK_ID", "{}.{}")}
_NAME_VARIABLES = {
    "slurm": "SLURM_JOB_NAME",
    "pbs": "PBS_JOBNAME",
    "lsf": "LSB_JOBNAME",
    "sge": "JOB_NAME",
}
# What schedulers call a job that was given no name, and shells, which say no more than those.
_NO_NAME = re.compile(
    r"(ba|z|t?c|da|fi)?sh|wrap|sbatch|interactive|STDIN|QLOGIN|QRLOGIN|NONAME|python[\d.]*|.*[ /;].*"
)
_MOST_NAME = 64


def read_cgroup(pid: int | str) -> str:
    return read_text(f"/proc/{pid}/cgroup")


def _find_job(cgroup: str) -> re.Match[str] | None:
    for pattern, scheduler in _JOB_PATHS.items():
        # Looking for the word first spares most machines from compiling the pattern.
        if scheduler in cgroup and (found := re.search(pattern, cgroup)):
            return found
    return None


def job_in_cgroup(cgroup: str) -> str | None:
    """From Slurm 26.05 on this is an opaque id, which does not contain the job's number."""
    found = _find_job(cgroup)
    if found is None:
        return None
    return found[1]


def job_part_of(path: str) -> str | None:
    """The start of a cgroup's path, up to the job's own folder."""
    found = _find_job(path)
    if found is None:
        return None
    return path[: found.end()]


def is_opaque(job: str | None) -> bool:
    return job is not None and job.startswith("s")


def _job_variable(environment: Mapping[str, str]) -> str | None:
    for variable, scheduler in _JOB_VARIABLES.items():
        # JOB_ID is too common a name to trust outside Grid Engine.
        is_trusted = scheduler != "sge" or "SGE_ROOT" in environment
        if is_trusted and _number_in(environment.get(variable, "")):
            return variable
    return None


def _number_in(job_id: str) -> str:
    """PBS adds its server's name."""
    return job_id.partition(".")[0].strip()


def job_in_environment(environment: Mapping[str, str]) -> str | None:
    variable = _job_variable(environment)
    if variable is None:
        return None
    job = _number_in(environment[variable])
    if variable in _TASK_FORMS:
        task_variable, form = _TASK_FORMS[variable]
        task = environment.get(task_variable, "")
        if task.isdecimal() and task != "0":  # outside an array it is 0 or "undefined"
            job = form.format(job, task)
    return clean(job)[:_MOST_NAME]


def scheduler_of(cgroup: str, environment: Mapping[str, str]) -> str | None:
    if found := _find_job(cgroup):
        return _JOB_PATHS[found.re.pattern]
    return _JOB_VARIABLES.get(_job_variable(environment) or "")


def name_of(job: str | None, environment: Mapping[str, str]) -> str | None:
    """The name that its user gave the job. An environment inherited from another job does not count."""
    variable = _job_variable(environment)
    if variable is None or job != job_in_environment(environment):
        return None
    name = environment.get(_NAME_VARIABLES[_JOB_VARIABLES[variable]], "").strip()
    if not name or _NO_NAME.fullmatch(name):
        return None
    return clean(name)[:_MOST_NAME]


def job_of(cgroup: str, environment: Mapping[str, str]) -> str | None:
    """The cgroup comes first, since an environment is inherited and can be overwritten."""
    job, named = job_in_cgroup(cgroup), job_in_environment(environment)
    if job is None or is_opaque(job):
        return named or job
    is_a_task_of_it = named is not None and named.startswith(f"{job}[")
    return named if is_a_task_of_it else job


def array_job_of(job: str | None, environment: Mapping[str, str]) -> str | None:
    array = environment.get("SLURM_ARRAY_JOB_ID")
    task = environment.get("SLURM_ARRAY_TASK_ID")
    if array and task and job == job_in_environment(environment):
        return clean(f"{array}_{task}")[:_MOST_NAME]
    return None


def _container_in_cgroup(cgroup: str) -> str | None:
    if "docker" not in cgroup and "pod" not in cgroup:
        return None
    for kind, pattern in _CONTAINER_PATHS.items():
        if found := re.search(pattern, cgroup):
            return f"{kind}:{found[1]}"
    return None


def container_of(cgroup: str, environment: Mapping[str, str]) -> str | None:
    if container := _container_in_cgroup(cgroup):
        return container
    image = environment.get("APPTAINER_CONTAINER") or environment.get("SINGULARITY_CONTAINER")
    if image:
        return clean(os.path.basename(image))[:_MOST_NAME]
    return None


def own_job() -> str | None:
    return job_of(read_cgroup("self"), os.environ)


def own_devices(environment: Mapping[str, str] = os.environ) -> list[str] | None:
    """The entries of our own CUDA_VISIBLE_DEVICES. Another process's would count from a different zero."""
    setting = environment.get("CUDA_VISIBLE_DEVICES")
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


def numbers_are_doubtful(
    names: Sequence[str], gpus: Sequence[Gpu], environment: Mapping[str, str] = os.environ
) -> bool:
    """CUDA counts from the fastest GPU and NVML in bus order, which differ only among unlike cards."""
    if environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len(names) >= len(gpus):
        return False
    models = {gpu.name for gpu in gpus if gpu.name}
    return len(models) > 1 and any(map(str.isdecimal, names))


def _named(names: Sequence[str], gpus: Sequence[Gpu]) -> set[int]:
    indices = set()
    for gpu in gpus:
        for name in names:
            if names_gpu(name, gpu):
                indices.add(gpu.index)
    return indices


def given_gpus(
    gpus: Sequence[Gpu],
    slurm_indices: Sequence[int] = (),
    in_use: frozenset[int] = frozenset(),
    environment: Mapping[str, str] = os.environ,
) -> set[int]:
    """NVML's indices of the GPUs that our job was given, as far as that can be told from here."""
    names = own_devices(environment)
    if names and not numbers_are_doubtful(names, gpus, environment):
        return _named(names, gpus)
    return numbered_by_slurm(gpus, slurm_indices, in_use)


def numbered_by_slurm(
    gpus: Sequence[Gpu], slurm_indices: Sequence[int], in_use: frozenset[int]
) -> set[int]:
    """NVML's indices of the GPUs that Slurm gives these numbers."""
    every_index = {gpu.index for gpu in gpus}
    if len(gpus) <= len(slurm_indices):
        return every_index  # a device cgroup has hidden the others, and renumbered these
    # Slurm counts in the order of the device files at some sites, and in bus order at others.
    by_minor = {gpu.index for gpu in gpus if gpu.minor in slurm_indices}
    by_index = every_index.intersection(slurm_indices)
    return max(by_minor, by_index, key=lambda indices: (len(indices & in_use), len(indices)))
