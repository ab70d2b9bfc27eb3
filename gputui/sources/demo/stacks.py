"""Where the simulated processes are in their code."""

from __future__ import annotations

from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.model.stacks import KERNEL, NATIVE, PYTHON, Stack, StackFrame, Thread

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


def stack_of(node: Snapshot, process: Process, native: bool) -> Stack:
    pid = process.pid
    if not node.is_mine(process):
        hint = f"PID {pid} belongs to {process.user}. Only they or root can read its stacks."
        return Stack(pid, KERNEL, None, (Thread(pid, "main", process.state),), hint)
    is_hung = (process.log_age_seconds or 0) > _HUNG_SECONDS
    moved = not is_hung and not process.notebook
    if native:
        return Stack(pid, NATIVE, moved, (Thread(pid, "python", process.state, None, _CUDA_WAIT),))
    main = Thread(pid, "MainThread", process.state, None, _frames(node, process, is_hung))
    helper = Thread(pid + 20, "pin_memory", "sleeping", "futex_wait_queue", _PIN_MEMORY)
    return Stack(pid, PYTHON, moved, (main, helper))


def _frames(node: Snapshot, process: Process, is_hung: bool) -> tuple[StackFrame, ...]:
    if process.notebook:
        return _KERNEL_LOOP
    script = "/scratch/demo/llm/" + process.program.rpartition(" ")[2]
    outermost = (StackFrame("main", script, 132), StackFrame("<module>", script, 140))
    if is_hung and _is_the_odd_one(node, process):
        return (StackFrame("save_checkpoint", script, 88), *outermost)
    if is_hung:
        return (_ALL_REDUCE, StackFrame("step", script, 61), *outermost)
    if (process.worker_cpu_percent or 0) > _BUSY_PERCENT * (process.worker_count or 0):
        return (_NEXT_BATCH, *outermost)
    return (_BACKWARD, StackFrame("step", script, 57), *outermost)


def _is_the_odd_one(node: Snapshot, process: Process) -> bool:
    """The ranks that wait keep their GPUs spinning, and the one that they wait for does not."""
    ranks = [other for other in node.processes if other.job == process.job]
    return process is min(ranks, key=lambda rank: rank.utilization_percent or 0)
