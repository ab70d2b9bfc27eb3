"""Where the simulated processes are in their code, and where their time goes."""

from __future__ import annotations

from typing import Optional

from gputui.model import profile as kinds
from gputui.model.process import Process
from gputui.model.profile import Profile, Share, Shares, added
from gputui.model.requests import CodeLine
from gputui.model.snapshot import Snapshot
from gputui.model.stacks import KERNEL, NATIVE, PYTHON, Stack, StackFrame, Thread
from gputui.sources.demo.training import FOLDER

_HUNG_SECONDS = 30  # of silence in the log
_BUSY_PERCENT = 90
_PACKAGES = "/opt/conda/envs/llm/lib/python3.12/site-packages"
_CUDA_WAIT = (
    StackFrame("sched_yield", "/usr/lib64/libc.so.6"),
    StackFrame("cuStreamSynchronize", "/usr/lib64/libcuda.so.1"),
)
_PIN_MEMORY = (
    StackFrame("_pin_memory_loop", f"{_PACKAGES}/torch/utils/data/_utils/pin_memory.py", 59),
)
_ALL_REDUCE = StackFrame("all_reduce", f"{_PACKAGES}/torch/distributed/distributed_c10d.py", 2806)
_BACKWARD = StackFrame("_engine_run_backward", f"{_PACKAGES}/torch/autograd/graph.py", 825)
_NEXT_BATCH = StackFrame("_try_get_data", f"{_PACKAGES}/torch/utils/data/dataloader.py", 1243)
_KERNEL_LOOP = (StackFrame("select", "/opt/conda/lib/python3.12/selectors.py", 468),)
_RATE = 40
_DATA = f"{FOLDER}/data.py"
_CODE = {
    19: "image = ndimage.rotate(image, angle)",
    27: "image = Image.open(path).convert()",
    55: "loss = model(batch).loss",
    57: "loss.backward()",
    61: "dist.all_reduce(total)",
    64: "losses.append(loss.item())",
    88: "torch.save(state, path)",
    132: "for batch in loader:",
}
# The percentage, kind, function and line of each share, and what it waits on.
_Shape = tuple[tuple[int, str, str, int, Optional[str]], ...]
_HEALTHY: _Shape = (
    (58, kinds.GPU, "step", 64, None),
    (25, kinds.LAUNCHING, "step", 57, None),
    (15, kinds.LAUNCHING, "step", 55, None),
    (2, kinds.INPUT, "main", 132, kinds.WORKERS),
)
_STARVED: _Shape = (
    (68, kinds.INPUT, "main", 132, kinds.WORKERS),
    (22, kinds.LAUNCHING, "step", 57, None),
    (10, kinds.GPU, "step", 64, None),
)
_SAVING: _Shape = ((100, kinds.SAVING, "save_checkpoint", 88, None),)
_WAITING: _Shape = ((100, kinds.RANKS, "step", 61, None),)


def stack_of(node: Snapshot, process: Process, native: bool) -> Stack:
    pid = process.pid
    if not node.is_mine(process):
        return Stack(pid, KERNEL, None, (Thread(pid, "main", process.state),), _refusal(process))
    is_hung = _is_hung(process)
    moved = not is_hung and not process.notebook
    if native:
        return Stack(pid, NATIVE, moved, (Thread(pid, "python", process.state, None, _CUDA_WAIT),))
    main = Thread(pid, "MainThread", process.state, None, _frames(node, process, is_hung))
    helper = Thread(pid + 20, "pin_memory", "sleeping", "futex_wait_queue", _PIN_MEMORY)
    return Stack(pid, PYTHON, moved, (main, helper))


def _frames(node: Snapshot, process: Process, is_hung: bool) -> tuple[StackFrame, ...]:
    if process.notebook:
        return _KERNEL_LOOP
    script = _script(process)
    outermost = (StackFrame("main", script, 132), StackFrame("<module>", script, 140))
    if is_hung and _is_the_odd_one(node, process):
        return (StackFrame("save_checkpoint", script, 88), *outermost)
    if is_hung:
        return (_ALL_REDUCE, StackFrame("step", script, 61), *outermost)
    if _is_starved(process):
        return (_NEXT_BATCH, *outermost)
    return (_BACKWARD, StackFrame("step", script, 57), *outermost)


def profile_of(node: Snapshot, process: Process, seconds: int) -> Profile:
    samples = _RATE * seconds
    if not node.is_mine(process):
        running = Share(kinds.UNKNOWN, samples)
        return Profile(process.pid, seconds, (running,), hint=_refusal(process))
    if process.notebook:
        (loop,) = _KERNEL_LOOP
        asleep = Share(kinds.OWN_PYTHON, samples, loop.function, loop.file, loop.line, kinds.SLEEP)
        return Profile(process.pid, seconds, (asleep,))
    shape = _STARVED if _is_starved(process) else _HEALTHY
    if _is_hung(process):
        shape = _SAVING if _is_the_odd_one(node, process) else _WAITING
    shares = []
    for percent, kind, function, line, waits_on in shape:
        count = samples * percent // 100
        shares.append(Share(kind, count, function, _script(process), line, waits_on))
    workers = process.worker_count or 0
    return Profile(process.pid, seconds, added(shares), workers, _of_workers(process, samples))


def _of_workers(process: Process, samples: int) -> Shares:
    if not process.worker_count:
        return ()
    if process.workers_blocked:
        return (Share(kinds.INPUT, samples, "load", _DATA, 27, kinds.DISK),)
    busy = round(samples * min((process.worker_cpu_percent or 0) / process.worker_count / 100, 1))
    augmenting = busy * 85 // 100
    shares = [
        Share(kinds.INPUT, augmenting, "augment", _DATA, 19),
        Share(kinds.INPUT, busy - augmenting, "load", _DATA, 27),
        Share(kinds.IDLE, samples - busy),
    ]
    return added(shares)


def code_in(profile: Profile) -> list[CodeLine]:
    code = []
    for share in profile.shares + profile.worker_shares:
        if share.file and share.line in _CODE:
            code.append(CodeLine(share.file, share.line, _CODE[share.line]))
    return code


def folded(profile: Profile) -> dict[str, int]:
    stacks = {}
    for root, shares in (("", profile.shares), ("workers;", profile.worker_shares)):
        for share in shares:
            call = f"{share.function} ({share.file}:{share.line})" if share.file else share.activity
            stacks[root + call] = share.samples
    return stacks


def _refusal(process: Process) -> str:
    return f"PID {process.pid} belongs to {process.user}. Only they or root can read its stacks."


def _script(process: Process) -> str:
    return f"{FOLDER}/{process.script}"


def _is_hung(process: Process) -> bool:
    return (process.log_age_seconds or 0) > _HUNG_SECONDS


def _is_starved(process: Process) -> bool:
    is_busy = (process.worker_cpu_percent or 0) > _BUSY_PERCENT * (process.worker_count or 0)
    return is_busy or bool(process.workers_blocked)


def _is_the_odd_one(node: Snapshot, process: Process) -> bool:
    """The ranks that wait keep their GPUs spinning, and the one that they wait for does not."""
    ranks = [other for other in node.processes if other.job == process.job]
    return process is min(ranks, key=lambda rank: rank.utilization_percent or 0)
