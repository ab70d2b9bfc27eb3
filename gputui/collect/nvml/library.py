"""Starting NVML."""

from __future__ import annotations

import ctypes
import os
from contextlib import suppress
from typing import NamedTuple

import pynvml

from gputui.base.errors import Failure, NoGpu
from gputui.base.text import clean
from gputui.collect.nvml.calls import Calls, CallTimer, GpuFailed, as_text, describe
from gputui.collect.proc.files import read_bytes, read_text

_LIBRARY = "libnvidia-ml.so.1"
_STUB_MOST_BYTES = 500_000  # the driver's own library has over a megabyte
_NONE_VISIBLE = NoGpu("no GPU is visible. A job has to ask for one, with --gpus=1.")
_START_ERRORS = {
    4: NoGpu("no permission to use the NVIDIA driver. Check access to /dev/nvidiactl."),
    9: NoGpu("the NVIDIA driver is not loaded. On a GPU node, tell its administrators."),
    12: NoGpu(f"the NVIDIA driver's library ({_LIBRARY}) was not found."),
    17: NoGpu("the system blocks access to the GPUs. A job has to ask for one, with --gpus=1."),
    18: Failure(
        "driver/library version mismatch: the NVIDIA driver was probably upgraded without a "
        "reboot. Restart the machine, or tell its administrators."
    ),
    28: _NONE_VISIBLE,
}


class Driver(NamedTuple):
    version: str | None
    cuda: str | None
    gpu_count: int

    def between(self, first: tuple[int, ...], stop: tuple[int, ...]) -> bool:
        parts = filter(str.isdecimal, (self.version or "").split("."))
        numbers = tuple(map(int, parts))
        return bool(numbers) and first <= numbers < stop


def start(timer: CallTimer | None = None) -> Driver:
    _check_binding()
    _refuse_stub()
    call = Calls(None, timer)
    count = _count_gpus(call)
    version = cuda = None
    with suppress(GpuFailed):
        version = as_text(call.plain("nvmlSystemGetDriverVersion"))
        if number := call.plain("nvmlSystemGetCudaDriverVersion"):
            cuda = f"{number // 1000}.{number % 1000 // 10}"
    return Driver(version, cuda, count)


def loaded_library() -> str | None:
    """The file that the dynamic linker chooses, with links resolved."""
    try:
        ctypes.CDLL(_LIBRARY)
    except OSError:
        return None
    for line in read_text("/proc/self/maps").splitlines():
        if "/libnvidia-ml.so" in line:
            return line[line.index("/") :]
    return None


def _check_binding() -> None:
    if not hasattr(pynvml, "nvmlDeviceGetComputeRunningProcesses_v2"):
        raise Failure(
            f"{pynvml.__file__} is not NVIDIA's current binding. Run `pip uninstall pynvml "
            "nvidia-ml-py3`, then `pip install --force-reinstall nvidia-ml-py`."
        )


def _refuse_stub() -> None:
    """CUDA's stub must not even be called: it prints a banner on standard output."""
    library = loaded_library()
    if library and _is_stub(library):
        raise NoGpu(
            f"{clean(library)} is CUDA's stub library, and would hide the driver's. "
            "Remove its folder, or the link to it, from LD_LIBRARY_PATH."
        )


def _is_stub(library: str) -> bool:
    if os.path.dirname(library).endswith("/stubs"):
        return True
    with suppress(OSError):
        is_small = os.path.getsize(library) < _STUB_MOST_BYTES
        return is_small and b"is a stub library" in read_bytes(library)
    return False


def _count_gpus(call: Calls) -> int:
    count = 0
    with suppress(GpuFailed):
        call.plain("nvmlInit")
        if not call.error:
            count = call.plain("nvmlDeviceGetCount")
    if call.error in _START_ERRORS:
        raise _START_ERRORS[call.error]
    if call.error:
        raise Failure(f"the NVIDIA driver did not start: {describe(call.error)}. Try nvidia-smi.")
    if not count:
        raise _NONE_VISIBLE
    return count
