"""What the end of a failed command's log says of the cause.

An error counts only if the program did not go on after it: many catch an out-of-memory error on
purpose, to find the largest batch that fits.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from gputui.model.ending import GPU_FAULT, GPU_MEMORY, HOST_MEMORY

_MOST_OTHER_LINES = 4


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_CAUSES = {
    GPU_FAULT: _any_of(
        r"uncorrectable (ECC|NVLink) error",
        r"CUDA_ERROR_(ECC|NVLINK)_UNCORRECTABLE",
        r"cudaError(ECC|Nvlink)Uncorrectable",
    ),
    GPU_MEMORY: _any_of(
        r"CUDA out of memory",  # PyTorch
        r"\b(CUDA|cudaMalloc\w*)\b.{0,80}\bout of memory",
        r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|CUBLAS_STATUS_ALLOC_FAILED",
        r"cupy\S*OutOfMemoryError",
        r"RESOURCE_EXHAUSTED: Out of memory",  # JAX
        r"OOM when allocating tensor.*device:GPU",  # TensorFlow
    ),
    HOST_MEMORY: _any_of(
        r"(^|[\s._])(Array)?MemoryError(:|$)",
        r"DefaultCPUAllocator: (can't allocate|not enough) memory",
        r"instance of 'std::bad_alloc'",
        r"Detected \d+ oom.kill event",  # Slurm
    ),
}
_TIME_LIMIT = _any_of(
    r"\*\*\* (JOB|STEP) .* DUE TO TIME LIMIT \*\*\*",
    r"PBS: job killed: walltime",
)
_PINNED_HOST_MEMORY = _any_of(r"cudaHostAlloc|cudaMallocHost|cudaHostRegister|pinned memory")
_RECOVERY = _any_of(
    r"\b(retry|retrying|skipping|recover|falling back|trying again)\b",
    r"(reducing|halving) .*batch",
)
# What srun, mpirun and torchrun put before each line of a rank.
_LABEL = re.compile(r"^( *\d+: |\[(rank|default)\d+\]: ?|\[\d+,\d+\]<std\w+>: ?)+")
_EXCEPTION = re.compile(r"([\w.]+\.)?[A-Z]\w*(Error|Exception|Interrupt)(:|$)")
_CHAINED = _any_of(
    r"^During handling of the above exception",
    r"^The above exception was the direct cause",
)
_DIRECTLY_CAUSED = "The above exception"
# How the other ranks, and whatever started them, fail in turn.
_CONSEQUENCE = _any_of(
    r"NCCL|gloo|Dist\w*Error|Connection (closed|reset)|Broken ?pipe",
    r"ChildFailedError|SignalException|Process(Raised|Exited)Exception|CalledProcessError",
)
_LAUNCHER_REPORT = _any_of(
    r"ChildFailedError",
    r"^Primary job +terminated",
    r"MPI_ABORT was invoked",
)
_AFTERMATH = _any_of(
    r"^\s|^$|^[-=*_]{4}|^Traceback|^Exception (raised|ignored)|^frame #",
    r"^(wandb|srun|slurmstepd|gputui)\b|^Aborted|^terminate called",
    r"^\[?[WEI]\d{3,4} |torch[./]distributed|\w+Warning:",
    r"CUDA_LAUNCH_BLOCKING|TORCH_USE_CUDA_DSA|^CUDA kernel errors|^Search for `cudaError|^Hint:",
    r"\d+%\|.*\||^\[\[.*\]\]$|\[Op:\w+\]",
)
_EARLIER_RUN = re.compile(r"gputui summary of |gputui: summary: ")


def since_the_last_run(lines: Sequence[str]) -> Sequence[str]:
    """A job's steps share a log."""
    for place in reversed(range(len(lines))):
        if _EARLIER_RUN.search(lines[place]):
            return lines[place + 1 :]
    return lines


def tells_of_time_limit(lines: Sequence[str]) -> bool:
    return any(map(_TIME_LIMIT.search, lines))


def cause_in(lines: Sequence[str]) -> str | None:
    plain = [_LABEL.sub("", line) for line in lines]
    for place in reversed(range(len(plain))):
        if cause := _cause_named_by(plain[place]):
            if _went_on(plain[place:]):
                return None
            return cause
    return None


def _cause_named_by(line: str) -> str | None:
    if line.startswith("gputui") or _is_quoted_code(line) or _PINNED_HOST_MEMORY.search(line):
        return None
    for cause, pattern in _CAUSES.items():
        if pattern.search(line):
            return cause
    return None


def _is_quoted_code(line: str) -> bool:
    """A traceback shows lines such as `if "CUDA out of memory" in str(error):`."""
    return line.startswith("    ") and not _EXCEPTION.match(line.lstrip())


def _went_on(lines: Sequence[str]) -> bool:
    """The first line is the error."""
    if _RECOVERY.search(lines[0]):
        return True
    other_lines = 0
    is_wrapped = False  # by `raise … from error`
    for line in lines[1:]:
        if _LAUNCHER_REPORT.search(line):
            break
        if _CHAINED.match(line):
            is_wrapped = line.startswith(_DIRECTLY_CAUSED)
        elif _CONSEQUENCE.search(line) or _AFTERMATH.search(line):
            continue
        elif _EXCEPTION.match(line) and is_wrapped:
            is_wrapped = False
        elif _EXCEPTION.match(line) or _RECOVERY.search(line):
            return True
        else:
            other_lines += 1
    return other_lines > _MOST_OTHER_LINES
