"""What kind of time a stack stands for, and which line of the user's own code is nearest.

A call into C leaves no frame, so `loss.item()` can be told only from the text of the innermost line.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from gputui.model import profile as kinds
from gputui.model.profile import Share
from gputui.model.stacks import StackFrame, is_own_code


def _either(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or "(?!)", re.MULTILINE)


class _Signs(NamedTuple):
    """`calls` is sought in a line "FILE FUNCTION" for each frame, the innermost first."""

    meaning: str
    calls: re.Pattern[str]
    code: re.Pattern[str] = _either()

    def are_in(self, calls: str, code: str) -> bool:
        return bool(self.calls.search(calls) or self.code.search(code))


# The first that fits decides: a barrier in a checkpoint is a wait, and `.item()` in a dataset is input.
_KINDS = (
    _Signs(
        kinds.RANKS,
        _either(
            r"/torch/distributed/(distributed_c10d|_functional_collectives)\.py (?!_?get_|is_)",
            r"/torch/nn/parallel/distributed\.py _distributed_broadcast_coalesced$",
            r"/deepspeed/comm/|/horovod/\w+/mpi_ops\.py |/jax/experimental/multihost_utils\.py ",
        ),
        _either(r"(?i:comm\w*\.(barrier|bcast|(all)?(reduce|gather))\()|\b(work|handle)\.wait\("),
    ),
    _Signs(
        kinds.COMPILING,
        _either(
            r"/torch/_dynamo/convert_frame\.py |/torch/_inductor/(compile_fx|async_compile)\.py ",
            r"/torch/utils/cpp_extension\.py |/triton/compiler/compiler\.py compile$",
            r"/jax/_src/compiler\.py |/jax/_src/interpreters/partial_eval\.py trace_to_jaxpr",
            r"/numba/core/compiler\.py |/cupy/cuda/compiler\.py ",
        ),
    ),
    _Signs(
        kinds.SAVING,
        _either(
            r"/(torch/serialization|numpy/lib/_?npyio\w*|safetensors/\w+)\.py _?save\w*$",
            r"/(torch/distributed|orbax)/checkpoint/.* (async_)?save$",
            r" _?save_?(checkpoint|ckpt|model|state|pretrained|weights)$",
        ),
        _either(r"\bpickle\.dump\("),
    ),
    _Signs(kinds.INPUT, _either(r"/torch/utils/data/_utils/fetch\.py ")),
    _Signs(
        kinds.GPU,
        _either(
            r"/torch/cuda/\w+\.py synchronize$|/torch/_tensor_str\.py ",
            r"/jax/_src/(array|api)\.py (_value|block_until_ready|device_get)$",
        ),
        _either(
            r"\.(item|cpu|tolist|numpy|asnumpy|synchronize|block_until_ready)\(",
            r"""\.to\((device=)?["']cpu""",
        ),
    ),
    _Signs(
        kinds.COPYING,
        _either(r"/jax/_src/api\.py device_put$| (send|move_data)_to_device$"),
        _either(r"\.cuda\(|\.to\([^)]*(device|cuda|gpu|rank)|\btorch\.(as_)?tensor\(.*device="),
    ),
    _Signs(
        kinds.INPUT,
        _either(
            r"/torch/utils/data/|/torchdata/|/accelerate/data_loader\.py |/loops/fetchers\.py ",
            r"/tensorflow/python/data/|/nvidia/dali/|-packages/(webdataset|grain)/",
            r"-packages/datasets/\w+_dataset\.py __(iter|getitems?)__$",
        ),
    ),
)
_LAUNCHING = _Signs(
    kinds.LAUNCHING,
    _either(
        r"\A.*/(torch|torchvision|jax|flax|cupy|tensorflow|keras|triton|torchinductor_[^/]*)/",
        r"\A.*/transformers/(models/|generation/|\w+_utils\.py )",
        # A wrapper's `forward` stands around the whole of a step, with whatever else that does.
        r"^(?!.*/(nn/parallel|distributed|\w*lightning\w*|deepspeed)/).* forward$",
    ),
    _either(r"\b(torch|F|jnp|jax|cupy|cp|tf)\.\w"),
)
_WAITS = (
    # A loader that does not fetch from the dataset itself.
    _Signs(kinds.WORKERS, _either(r"\A(?s:(?!.*/_utils/fetch\.py ).*)/data/dataloader\.py ")),
    _Signs(
        kinds.NETWORK,
        _either(
            r"\A.*/python[\d.t]+/(socket|ssl|http/client)\.py ",
            r"\A.*-packages/(urllib3|httpcore|grpc)/",
            r"\A(.*/threading\.py .*\n)+.*/fsspec/asyn\.py ",
        ),
        _either(r"\bsock\w*\.(recv\w*|connect|sendall)\("),
    ),
    _Signs(
        kinds.SLEEP,
        _either(
            r"\A.*/python[\d.t]+/(threading|selectors|subprocess)\.py (_?(try_)?wait\w*|select)$"
        ),
        _either(r"\bsleep\(|\.acquire\("),
    ),
)
_WAITING_FOR_WORK = _either(
    r"/multiprocessing/queues\.py get\n.*/(_utils/worker|pool|process)\.py \w*worker\w*$"
)
_LOADER_LOOP = "_worker_loop"
_NAMELESS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")  # their callers say more
_PLUMBING = _either(r"/python[\d.t]+/(?!\w+-packages/)|/torch/|^<")


def without_the_parents(frames: Sequence[StackFrame]) -> tuple[StackFrame, ...]:
    """A forked worker's stack goes on with the calls in which its parent started it."""
    for depth, frame in enumerate(frames):
        if (frame.file or "").endswith("/multiprocessing/process.py"):
            return tuple(frames[: depth + 1])
    return tuple(frames)


def is_a_loader(frames: Sequence[StackFrame]) -> bool:
    return any(frame.function == _LOADER_LOOP for frame in frames)


def share_of(frames: Sequence[StackFrame], samples: int, code: str | None) -> Share:
    """`code` is the text of the innermost line, if that is known."""
    calls = "\n".join(f"{frame.file} {frame.function.rpartition('.')[2]}" for frame in frames)
    if _WAITING_FOR_WORK.search(calls):
        return Share(kinds.IDLE, samples)
    statement = (code or "").partition("#")[0]
    kind = _first_among(_KINDS, calls, statement)
    waits_on = None
    if kind in (None, kinds.INPUT, kinds.SAVING):
        waits_on = _first_among(_WAITS, calls, statement)
    if is_a_loader(frames):
        kind = kinds.INPUT
    if kind is None and not waits_on and _LAUNCHING.are_in(calls, statement):
        kind = kinds.LAUNCHING
    if kind is None:
        kind = kinds.UNKNOWN if code is None and not waits_on else kinds.OWN_PYTHON
    frame = nearest_line(frames)
    function = frame.function.rpartition("<locals>.")[2]
    return Share(kind, samples, function, frame.file, frame.line, waits_on)


def _first_among(candidates: Sequence[_Signs], calls: str, statement: str) -> str | None:
    return next((signs.meaning for signs in candidates if signs.are_in(calls, statement)), None)


def nearest_line(frames: Sequence[StackFrame]) -> StackFrame:
    """Where the whole program is an installed package, that stands for the user's code."""
    frames = [frame for frame in frames if not frame.function.endswith(_NAMELESS)] or frames
    own = (frame for frame in frames if is_own_code(frame.file))
    of_a_package = (frame for frame in frames if not _PLUMBING.search(frame.file or ""))
    return next(own, None) or next(of_a_package, frames[0])
