"""Which processes are one job, and what they add up to. Everything that speaks of a job starts here."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import lru_cache
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple, Optional

from msgspec import Struct

from gputui.model import thresholds
from gputui.model.command import is_interpreter, script_name
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.model.types import Amount, Count, Percent

GpuKey = tuple[str, tuple[int, ...]]  # its host and its place
Stay = tuple[float, float]  # the first and the last sample in which a GPU was held without a break

_LONGEST_NAME = 40
_NOTEBOOK = re.compile(r"ipykernel|ipython|jupyter|marimo|ijulia|irkernel|rsession|^matlab$")
_SERVER = re.compile(
    r"^(vllm|sglang|ollama|lmdeploy|fastchat|tgi|uvicorn|gunicorn|hypercorn|streamlit|gradio)\b"
    r"|^(text-generation|text-embeddings|ray::serve|koboldcpp|comfyui|webui|torchserve)"
    r"|(^|[^a-z]|triton)(server?|service_worker)(\.py|\.exe)?$"
)


class Role(Enum):
    """Only a batch job is meant to work all the time. A job of several sorts is the first."""

    BATCH = "job"
    NOTEBOOK = "notebook"
    SHELL = "shell"
    SERVER = "server"


class JobKey(NamedTuple):
    tie: str  # scheduler, launcher, command, process, or gpus where no process can be told
    name: str
    host: str = ""  # empty where the tie reaches across hosts
    owner: str = ""

    @property
    def has_ranks(self) -> bool:
        """Whether its processes are known to work in step."""
        return self.tie in ("scheduler", "launcher")


class JobGpu(NamedTuple):
    """One job on one GPU. It has no processes where none are listed, or the GPU was only given to it."""

    host: str
    gpu: Gpu
    processes: Sequence[Process] = ()
    neighbours: Sequence[Process] = ()  # other jobs' processes, and a desktop's

    @property
    def key(self) -> GpuKey:
        return self.host, self.gpu.place

    @property
    def main_process(self) -> Process | None:
        """The one that holds the most, since other ranks often keep a context here."""
        return max(self.processes, key=lambda process: process.gpu_memory_bytes or 0, default=None)

    @property
    def memory_bytes(self) -> int | None:
        if not self.processes:
            return self.gpu.memory_used_bytes
        return sum(process.gpu_memory_bytes or 0 for process in self.processes) or None

    @property
    def utilization_percent(self) -> float | None:
        """The GPU's own figure where the job has it to itself, since that needs no second sample."""
        if self.gpu.instances:
            return self._utilization_of_slices()
        if not self.is_shared:
            return self.gpu.utilization_percent
        total: float | None = _sum(self.processes, "utilization_percent")
        return None if total is None else min(total, 100)

    @property
    def is_shared(self) -> bool:
        return bool(self.neighbours) or (self.gpu.process_count or 0) > len(self.processes)

    def slices(self) -> list[JobGpu]:
        """Of a GPU that MIG has split, those that the job is on."""
        slices = []
        for part in self.gpu.slices():
            if own := [each for each in self.processes if each.instance == part.part.index]:
                slices.append(JobGpu(self.host, part, own))
        return slices

    def _utilization_of_slices(self) -> float | None:
        slices = self.slices()
        total: float | None = _sum(slices, "utilization_percent")
        return total / len(slices) if slices and total is not None else None


class Job(Struct, frozen=True, gc=False, kw_only=True):
    """Field names are the JSON keys. A sum is unknown if any of its parts is."""

    job: Optional[str] = None  # the scheduler's id
    array_job: Optional[str] = None
    scheduler: Optional[str] = None
    name: str
    user: Optional[str] = None
    gpus: tuple[int, ...] = ()  # that it uses or was given
    pids: tuple[int, ...] = ()
    ranks: tuple[int, ...] = ()
    utilization_percent: Percent = None  # the mean over `gpus`
    gpu_memory_bytes: Count = None
    cpu_percent: Amount = None
    host_memory_bytes: Count = None
    running_seconds: Count = None
    worker_count: Count = None
    workers_active: Count = None
    workers_blocked: Count = None
    worker_cpu_percent: Amount = None
    worker_read_bytes_per_second: Count = None
    cores: Amount = None
    memory_bytes: Count = None  # of its cgroup, and so with its workers'
    memory_limit_bytes: Count = None
    oom_kills: Count = None
    time_limit_seconds: Count = None
    time_left_seconds: Count = None
    progress: Optional[Progress] = None

    @property
    def gpu_count(self) -> int:
        return len(self.gpus)

    @property
    def process_count(self) -> int:
        return len(self.pids)

    @property
    def cores_used(self) -> float | None:
        """With its workers."""
        return _cores(self.cpu_percent, self.worker_cpu_percent)


def jobs_on(host: str, gpus: Sequence[Gpu], processes: Sequence[Process]) -> tuple[Job, ...]:
    return tuple(map(summed, gpus_by_job(host, gpus, processes).values()))


def gpus_by_job(
    host: str, gpus: Sequence[Gpu], processes: Sequence[Process]
) -> dict[JobKey, list[JobGpu]]:
    """The jobs of one snapshot. A desktop's programs are none."""
    by_index = {gpu.index: gpu for gpu in gpus}
    members: dict[JobKey, list[Process]] = defaultdict(list)
    for process in processes:
        gpu = by_index.get(process.gpu)
        if gpu and computes(process, gpu):
            members[job_key(host, process, gpu)].append(process)
    for gpu in gpus:
        if gpu.allocated_to:
            members.setdefault(JobKey("scheduler", gpu.allocated_to), [])
    jobs = {}
    for key, own in members.items():
        given_to = key.name if key.tie == "scheduler" else None
        jobs[key] = job_gpus(host, gpus, processes, own, given_to)
    return jobs


def job_gpus(
    host: str,
    gpus: Sequence[Gpu],
    processes: Sequence[Process],
    own: Sequence[Process],
    given_to: str | None = None,
) -> list[JobGpu]:
    """The GPUs that `own`, some of a host's `processes`, are on or were given."""
    job_ids = {given_to, *(process.job for process in own)} - {None}
    own_by_gpu = defaultdict(list)
    for process in own:
        own_by_gpu[process.gpu].append(process)
    unlisted = own_by_gpu.keys() - {gpu.index for gpu in gpus}  # only in a damaged recording
    found = []
    for gpu in [*gpus, *map(Gpu, sorted(unlisted))]:
        here = own_by_gpu[gpu.index]
        if not here and gpu.allocated_to not in job_ids:
            continue
        neighbours = []
        if gpu.process_count is None:  # otherwise the count says that there are some
            neighbours = [each for each in processes if each.gpu == gpu.index and each not in here]
        found.append(JobGpu(host, gpu, here, neighbours))
    return found


def summed(gpus: Sequence[JobGpu]) -> Job:
    """Over any number of hosts. The limits are those of the first."""
    rows = [process for each in gpus for process in each.processes]
    # A process has a row on each of its GPUs, which all give the whole of its CPU and RAM.
    by_pid = {(each.host, process.pid): process for each in gpus for process in each.processes}
    processes = list(by_pid.values())
    held = _without_stray_contexts(gpus, rows)
    utilization = _sum(held, "utilization_percent")
    first = processes[0] if processes else Process(0, 0, job=gpus[0].gpu.allocated_to)
    is_one_job = len({job_key(host, process) for (host, _), process in by_pid.items()}) == 1
    return Job(
        job=first.job if is_scheduled(first.job) else None,
        array_job=first.array_job,
        scheduler=first.scheduler,
        name=job_name(first),
        user=first.user,
        gpus=tuple(each.gpu.index for each in held),
        pids=tuple(process.pid for process in processes),
        ranks=tuple(sorted(set(known(processes, "rank")))),
        utilization_percent=None if utilization is None else round(utilization / len(held), 1),
        gpu_memory_bytes=_sum(rows, "gpu_memory_bytes"),
        cpu_percent=_sum(processes, "cpu_percent"),
        host_memory_bytes=_sum(processes, "host_memory_bytes"),
        running_seconds=max(known(processes, "running_seconds"), default=None),
        worker_count=_sum(processes, "worker_count"),
        workers_active=sum_of_workers(processes, "workers_active"),
        workers_blocked=sum_of_workers(processes, "workers_blocked"),
        worker_cpu_percent=sum_of_workers(processes, "worker_cpu_percent"),
        worker_read_bytes_per_second=sum_of_workers(processes, "worker_read_bytes_per_second"),
        cores=first.job_cores,
        memory_bytes=first.job_memory_bytes,
        memory_limit_bytes=first.job_memory_limit_bytes,
        oom_kills=first.oom_kills,
        time_limit_seconds=first.time_limit_seconds,
        time_left_seconds=first.time_left_seconds,
        progress=progress_of(processes) if is_one_job else None,
    )


def progress_of(processes: Iterable[Process]) -> Progress | None:
    """Ranks often share a log, or only the first writes one. Programs that each have their own end with the last."""
    told = [process.progress for process in processes if process.progress]
    return max(told, key=lambda progress: progress.seconds_left or 0, default=None)


def _without_stray_contexts(gpus: Sequence[JobGpu], rows: list[Process]) -> Sequence[JobGpu]:
    largest = largest_holdings(rows)
    held = []
    for each in gpus:
        is_stray = all(is_stray_context(process, largest) for process in each.processes)
        if each.gpu.allocated_to or not each.processes or not is_stray:
            held.append(each)
    return held or gpus


def gpus_at_once(stays_of_each: Iterable[Iterable[Stay]]) -> int:
    """The most that were held together. A job that is requeued gets other GPUs, not more."""
    holdings = []
    for stays in stays_of_each:
        held_until = -math.inf  # so that stays which overlap count once
        for first, last in sorted(stays):
            end = max(last + thresholds.GPU_CHANGE_SECONDS, held_until)
            holdings.append((max(first, held_until), end, 1))
            held_until = end
    return most_at_once(holdings)


def most_at_once(holdings: Iterable[tuple[float, float, int]]) -> int:
    """The largest sum of amounts, each of which is held from one time until just before another."""
    changes = []
    for start, end, amount in holdings:
        changes += [(start, amount), (end, -amount)]
    return max(accumulate(change for _, change in sorted(changes)), default=0)


def known(subjects: Iterable[object], field: str) -> list[Any]:
    """That field of each in which it is known."""
    return [value for value in map(attrgetter(field), subjects) if value is not None]


def _sum(subjects: Iterable[object], field: str) -> Any:
    values = list(map(attrgetter(field), subjects))
    if None in values:
        return None
    return round(sum(values), 1)


def sum_of_workers(processes: Sequence[Process], field: str) -> Any:
    with_workers = [process for process in processes if process.worker_count]
    return _sum(with_workers or processes, field)


def cores_used_by(processes: Sequence[Process]) -> float | None:
    """A job's `cores_used`, for those who need none of its other figures."""
    return _cores(_sum(processes, "cpu_percent"), sum_of_workers(processes, "worker_cpu_percent"))


def _cores(own_percent: float | None, workers_percent: float | None) -> float | None:
    if own_percent is None:
        return None
    return (own_percent + (workers_percent or 0)) / 100


def job_key(host: str, process: Process, gpu: Gpu | None = None) -> JobKey:
    """Equal for the processes of one job, on whichever host they run."""
    if process.job:
        return JobKey("scheduler", process.job)
    if gpu and gpu.allocated_to and not is_scheduled(gpu.allocated_to):
        return JobKey("scheduler", gpu.allocated_to)  # a run's recording holds only its own
    if process.rank_group:
        return JobKey("launcher", process.rank_group)
    if not process.command:
        return JobKey("process", str(process.pid), host)
    # Copies of one command line belong together. Two seeds of one script do not.
    owner = str(process.user or process.uid)
    return JobKey("command", _family(process.command), host, owner)


def _family(command: str) -> str:
    """A server's workers retitle themselves, as VLLM::Worker_TP0 and VLLM::Worker_TP1."""
    server, marks, _ = command.partition("::")
    if marks and server.casefold() in ("vllm", "sglang"):
        return server
    return command


def job_name(process: Process) -> str:
    """The scheduler's name for the job that a process is part of, or else its script's."""
    name = process.job_name or process.notebook or process.script or process.job
    return (name or f"PID {process.pid}")[:_LONGEST_NAME]


def job_title(process: Process) -> str:
    """Its number, which tells it from others of that name, or else its name."""
    return process.array_job or process.job or job_name(process)


def is_scheduled(job: str | None) -> bool:
    """False for the name that `gputui run` makes up where there is no scheduler."""
    return job is not None and not job.startswith("run-")


def role_of(process: Process) -> Role:
    if process.notebook:
        return Role.NOTEBOOK
    role = _role(process.parent_command or process.command or "")
    # nvidia-smi's table, and a command line that cannot be read, give a program's name alone.
    if role is Role.SHELL and (process.start_ticks is None or process.error or process.rank_group):
        return Role.BATCH
    return role


@lru_cache(maxsize=2048)
def _role(command: str) -> Role:
    name = script_name(command).casefold()
    if _NOTEBOOK.search(name):
        return Role.NOTEBOOK
    if _SERVER.search(name):
        return Role.SERVER
    arguments = command.split(" ", 2)[1:]
    is_prompt = arguments[:1] in ([], ["-i"])
    if is_prompt and command.partition(" ")[0].rpartition("/")[2].startswith(("python", "julia")):
        return Role.SHELL
    return Role.BATCH


def computes(process: Process, gpu: Gpu) -> bool:
    """Whether it is on the GPU to compute, as opposed to being part of a desktop."""
    if "G" not in process.type:
        return True
    if only_draws(process.type, process.gpu_memory_bytes):
        return False
    if process.job or process.rank_group or is_interpreter(process.command or ""):
        return True
    is_large = (process.gpu_memory_bytes or 0) >= thresholds.RENDERING_JOB_BYTES
    return is_large and gpu.display_active is False


def only_draws(kind: str, memory_bytes: int | None) -> bool:
    """A desktop's programs are listed as C+G too, with less memory than a CUDA context takes."""
    if kind == "C+G" and memory_bytes is not None:
        return memory_bytes < thresholds.CONTEXT_BYTES
    return kind == "G"


def largest_holdings(processes: Iterable[Process]) -> dict[int, int]:
    """By PID, the most memory that it has on any one GPU."""
    largest: dict[int, int] = defaultdict(int)
    for process in processes:
        largest[process.pid] = max(largest[process.pid], process.gpu_memory_bytes or 0)
    return largest


def is_stray_context(process: Process, largest: dict[int, int]) -> bool:
    """Some drivers list a process on every GPU, and many programs open a context on GPUs that they never use."""
    memory = process.gpu_memory_bytes
    if memory is None or process.utilization_percent:
        return False
    if memory >= thresholds.MORE_THAN_A_CONTEXT_BYTES:
        return False
    return (
        memory < thresholds.EMPTY_BYTES
        or memory < largest[process.pid] * thresholds.STRAY_CONTEXT_SHARE
    )
