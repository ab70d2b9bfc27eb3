"""The one place that says which processes are one job, and what sort of program each is."""

from __future__ import annotations

import re
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from gputui.base.units import GIB
from gputui.model.gpu import Gpu
from gputui.model.process import Process

# A desktop's programs are listed as C+G too, and seldom hold this much.
_RENDERING_JOB_BYTES = 4 * GIB
_LONGEST_NAME = 40

_INTERPRETER = re.compile(r"(python|pypy|julia|pt_main_thread)[\d.t]*(\.exe)?$", re.IGNORECASE)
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


def job_key(host: str, process: Process) -> JobKey:
    """Equal for the processes of one job, on whichever host they run."""
    if process.job:
        return JobKey("scheduler", process.job)
    if process.rank_group:
        return JobKey("launcher", process.rank_group)
    if not process.command:
        return JobKey("process", str(process.pid), host)
    # Copies of one command line belong together. Two seeds of one script do not.
    owner = str(process.user or process.uid)
    return JobKey("command", _family(process.command), host, owner)


def job_name(process: Process) -> str:
    """A short name for the job that a process is part of."""
    if process.job:
        return process.array_job or process.job
    if process.notebook:
        return process.notebook[:_LONGEST_NAME]
    if process.command:
        return _what_runs(process.command)[:_LONGEST_NAME]
    return f"PID {process.pid}"


def is_scheduled(job: str | None) -> bool:
    """False for the name that `gputui run` makes up where there is no scheduler."""
    return job is not None and not job.startswith("run-")


def role_of(process: Process) -> Role:
    if process.notebook:
        return Role.NOTEBOOK
    role = _role(process.command or "")
    # nvidia-smi's table, and a command line that cannot be read, give a program's name alone.
    if role is Role.SHELL and (process.start_ticks is None or process.error or process.rank_group):
        return Role.BATCH
    return role


def computes(process: Process, gpu: Gpu) -> bool:
    """Whether it is on the GPU to compute, as opposed to being part of a desktop."""
    if "G" not in process.type:
        return True
    if process.type == "G":
        return False
    program = process.short_command.partition(" ")[0]
    if process.job or process.rank_group or _INTERPRETER.match(program):
        return True
    return gpu.display_active is False and (process.gpu_memory_bytes or 0) >= _RENDERING_JOB_BYTES


@lru_cache(maxsize=2048)
def _what_runs(command: str) -> str:
    """The script or module that an interpreter runs, or else the program, without its folder."""
    program, *arguments = command.split(" ", 12)
    program = program.rpartition("/")[2]
    if not _INTERPRETER.match(program):
        return program
    for word in arguments:
        if word == "-c":
            break
        if word and not word.startswith("-"):
            return word.rpartition("/")[2]
    return program


@lru_cache(maxsize=2048)
def _role(command: str) -> Role:
    name = _what_runs(command).casefold()
    if _NOTEBOOK.search(name):
        return Role.NOTEBOOK
    if _SERVER.search(name):
        return Role.SERVER
    program, *arguments = command.split(" ", 2)
    is_prompt = arguments[:1] in ([], ["-i"])
    if is_prompt and program.rpartition("/")[2].startswith(("python", "julia")):
        return Role.SHELL
    return Role.BATCH


def _family(command: str) -> str:
    """A server's workers retitle themselves, as VLLM::Worker_TP0 and VLLM::Worker_TP1."""
    server, marks, _ = command.partition("::")
    if marks and server.casefold() in ("vllm", "sglang"):
        return server
    return command
