"""The words in which programs, launchers and schedulers tell of a failure.

Each pattern sees one short line, or a few joined, and none looks further ahead than a fixed length.
"""

from __future__ import annotations

import re

from gputui.model import ending


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


def _in_any_case(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# What the scheduler did. The first that matches counts.
NOTICES: dict[str | None, re.Pattern[str]] = {
    ending.TIME_LIMIT: _any_of(
        r"\*\*\* (JOB|STEP) .{1,200} DUE TO TIME LIMIT",
        r"PBS: job killed: walltime|^TERM_RUNLIMIT",
    ),
    ending.PREEMPTED: _any_of(r"\*\*\* (JOB|STEP) .{1,200} DUE TO PREEMPTION", r"^TERM_PREEMPT"),
    ending.HOST_MEMORY: _any_of(
        r"Detected \d+ oom.kill event|srun: error: .{1,200}: Out Of Memory",
        r"Exceeded (job|step) memory limit(?! at some point)|PBS: job killed: v?mem|^TERM_MEMLIMIT",
    ),
    ending.NODE_FAILURE: _any_of(
        r"\*\*\* (JOB|STEP) .{1,200} DUE TO NODE FAILURE|srun: error: Node failure"
    ),
    ending.CANCELLED: _any_of(
        r"\*\*\* (JOB|STEP) \S+ (ON \S+ )?CANCELLED AT (?!.{1,40}TASK FAILURE)",
        r"^TERM_(OWNER|ADMIN)|^KeyboardInterrupt$",
    ),
}

# An error with these only sounds like one of the causes below, whose advice would mislead.
LOOKALIKE = _in_any_case(
    r"cudaHostAlloc|cudaMallocHost|cudaHostRegister|pinned (host )?memory|out of host memory",
    r"/dev/shm|</torch_|shared.memory|multiprocessing/synchronize.py|inotify",
    r"Resource_?Exhausted.{1,300}device:CPU",
)
# What an error says of its cause. The first that matches counts.
_CAUSES = {
    ending.GPU_FAULT: _in_any_case(
        r"uncorrectable (ECC|NVLink) error|(ECC|NVLink)_?UNCORRECTABLE",
        r"GPU is lost|fallen off the bus",
    ),
    ending.GPU_MEMORY: _in_any_case(
        r"(CUDA|\bHIP|\bGPU|cuMem).{0,80}\bout.of.memory|out of (GPU|device) memory",
        r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|CUBLAS_STATUS_ALLOC_FAILED",
        r"(torch|cuda)\.OutOfMemoryError|cupy\S{0,40}OutOfMemoryError",
        r"Resource_?Exhausted\w*:.{0,80}(out of memory|failed to allocate)",
        r"OOM when allocating(?!.{1,200}device:CPU)",
        r"(insufficient|not enough) (GPU memory|memory on (the )?(accelerator|device|GPU))",
        r"less than desired GPU memory|No available memory for the cache blocks",
        r"larger than the (available KV cache|maximum number of tokens that can be stored in KV)",
    ),
    ending.HOST_MEMORY: _in_any_case(
        r"(^|[\s._])(Array)?MemoryError(:|$)|\[Errno 12\]|std::bad_alloc",
        r"DefaultCPUAllocator: (can't allocate|not enough) memory",
        r"node (is )?running low on memory",
    ),
    ending.DISK_FULL: _in_any_case(r"No space left on device|Disk quota exceeded|disk is full"),
    ending.KILLED: _any_of(
        r"^Killed$|\d Killed(  |\s*$)|tasks? [\d,-]+: Killed|signal:? (9\b|Killed|SIGKILL)",
        r"(failed \(exitcode:|return code =|exit code) -9\b|died with <Signals.SIGKILL",
        r"KILLED BY SIGNAL: 9",
    ),
    ending.COLLECTIVE_TIMEOUT: _in_any_case(
        r"collective operation timeout|Timed out waiting \d+ms for (send|recv) operation",
        r"failed to pass monitoredBarrier|Timed out .{1,60}waiting for clients",
        r"Timed out initializing process group|DEADLINE_EXCEEDED: (Barrier|GetKeyValue\(\)) timed",
    ),
    ending.NETWORK: _in_any_case(
        r"NET/(IB|OFI) ?:? .{0,80}complet(ion|ed) (from|with)",
        r"(socket\w{0,20}:|gloo).{0,200}(No route to host|unreachable|timed out|connection abort)",
        r"Transport retry count(er)? exceeded|client socket has (timed out|failed to connect to any)",
        r"remote process exited or there was a network error|ncclRemoteError",
    ),
}

# How the other ranks fail in turn, and how whatever started them reports it.
ECHO = _any_of(
    r"ChildFailedError|SignalException|Process(Raised|Exited)Exception|CalledProcessError",
    r"Dist(Backend|Network|Store)Error|Rendezvous\w*Error|NCCL (error|communicator was aborted)",
    r"Connection (closed|reset) by|Broken ?[Pp]ipe|\bEOFError|BrokenProcessPool|CancelledError",
    r"Engine\w*DeadError|RayActorError|ActorDiedError|RayTaskError|SystemExit|ExceptionGroup",
    r"(Engine core|WorkerProc) initialization failed|Engine process failed|died unexpectedly",
    r"[Ss]ee (the )?(root cause|stack trace)|exited unexpectedly|is killed by signal",
    r"(failed|exited) with (return|exit) code",
    r"Caught \w+ in (DataLoader worker|replica|pin memory)",
)
LAUNCHER = _any_of(
    r"failed \(exitcode: |exits with return code|Child process with PID \d+ terminated with code",
    r"^srun: error: \S+ tasks? [\d,-]+: (?!Terminated)|^\w+ noticed that process rank",
    r"^MPI_ABORT was invoked|^Primary job +terminated|BY SIGNAL: \d",
    r"^(\S+ line \d+: +\d+ )?(Killed|Aborted)(  | \(core|$)",
)
CRASH = _any_of(
    r"Segmentation fault|Bus error|Illegal instruction|Floating point exception",
    r"\bSIG(SEGV|BUS|ILL|FPE)\b|(exitcode:|return code =|with code) -(4|7|8|11)\b",
)
# How a compiled program says that it stops.
FATAL = _any_of(
    r"^(?i:fatal( error)?\b)|^ERROR on proc \d|^forrtl: severe|^Fortran runtime error",
    r"Assertion .{1,300} failed|Check failed: |panicked at|^LLVM ERROR|An error occurred in MPI_",
    r"^(double free|free\(\):|malloc\(\):|corrupted (size|double))",
)
COMPLAINT = _any_of(
    r"(^|: )(ERROR|[Ee]rror)(:(?! *[-+\d.e%]+$)| in | at )|^(CUDA|Cuda|cuda|HIP) ?(driver )?([Ee]rror|failure)",
    r"(sh: |line \d+: |\[Errno ).{0,200} (not found|No such file or directory|Permission denied)$",
    r"error while loading shared",
)
# What marks a complaint as one that the program lives with.
HARMLESS = _in_any_case(
    r"\b(retry|retrying|skip|skipping|ignor(ed|ing)|recover\w*|fall(ing)? ?back|continuing)\b",
    r"(?<!while )\btrying\b",
    r"(reduc|halv|decreas)ing .{0,40}batch|\b(if you|to avoid|to prevent|in case|may)\b",
    r"Unable to register cu\w+ factory|pip's dependency resolver",
)
# What is printed around a failure, and does not show that the program went on.
AFTERMATH = _any_of(
    r"^\W|^(wandb|srun|slurmstepd)\b|^frame #|^Exception raised from|^terminate called",
    r"NCCL|CUDA|Warning|Killing subprocess|[Ss]hut(ting )?down|closing signal|^Thread 0x",
)


# Most lines have none of these, and are then spared the patterns above, each of which has one.
_ALARMING = (
    *("err", "fail", "fatal", "severe", "exception", "panic", "abort", "exit", "denied", "no such"),
    *("not found", "kill", "cancel", "interrupt", "term_", "terminated", "sig", "fault", "illegal"),
    *("free", "alloc", "corrupt", "of memory", "memory on", "memory limit", "gpu memory", "oom"),
    *(
        "space",
        "quota",
        "disk is",
        "timeout",
        "timed out",
        "gpu is lost",
        "fallen",
        "uncorrectable",
    ),
    *("nccl warn", "net/", "retry", "route", "unreachable", "noticed"),
)


def is_alarming(line: str) -> bool:
    lower = line.lower()
    return any(word in lower for word in _ALARMING)


def cause_in(error: str) -> str | None:
    if LOOKALIKE.search(error):
        return None
    for cause, pattern in _CAUSES.items():
        if pattern.search(error):
            return cause
    return None
