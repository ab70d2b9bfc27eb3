"""Starting NVML, and calling it without trusting it."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any, NamedTuple

import pynvml

from gputui.base.errors import Failure, NoGpu
from gputui.base.text import clean

NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, INSUFFICIENT_SIZE, FUNCTION_NOT_FOUND, UNKNOWN = 3, 4, 6, 7, 13, 999
_VERSION_MISMATCH = 25
_FATAL = {15: "lost (off the bus)", 16: "needs a reset"}
_START_ERRORS = {
    12: NoGpu("the NVIDIA driver's library (libnvidia-ml.so.1) was not found."),
    9: NoGpu("the NVIDIA driver is not loaded. On a GPU node, tell its administrators."),
    28: NoGpu("no GPU is visible. A job has to ask for one, with --gpus=1."),
    4: NoGpu("no permission to use the NVIDIA driver. Check access to /dev/nvidiactl."),
    17: NoGpu("the system blocks access to the GPUs. A job has to ask for one, with --gpus=1."),
    18: Failure(
        "driver/library version mismatch: the NVIDIA driver was probably upgraded without a reboot. "
        "Tell the node's administrators."
    ),
}


class Driver(NamedTuple):
    version: str | None
    cuda: str | None
    gpu_count: int

    def between(self, first: tuple[int, ...], stop: tuple[int, ...]) -> bool:
        numbers = tuple(int(part) for part in (self.version or "").split(".") if part.isdecimal())
        return bool(numbers) and first <= numbers < stop


class GpuFailed(Exception):
    """The whole GPU is out of reach, not just one reading."""


def code_of(error: Exception) -> int:
    if isinstance(error, pynvml.NVMLError):
        return int(error.value)
    return FUNCTION_NOT_FOUND if isinstance(error, (AttributeError, pynvml.NVMLLibraryMismatchError)) else UNKNOWN


def describe(code: int) -> str:
    known = {NOT_SUPPORTED: "not supported", NO_PERMISSION: "no permission", UNKNOWN: "unknown driver error"}
    return {**known, **_FATAL, FUNCTION_NOT_FOUND: "not offered by this driver"}.get(code, f"NVML error {code}")


def as_text(value: object) -> str | None:
    return clean(os.fsdecode(value)) if isinstance(value, (str, bytes)) and value else None


# pynvml's structs take several times as long over each field, and decode text strictly.
raw_field = object.__getattribute__


class Calls:
    """Calls on one handle. A failed one gives None and leaves its code in `error`."""

    def __init__(self, handle: object) -> None:
        self.handle = handle
        self.error = 0
        self._absent: dict[tuple[object, ...], int] = {}

    def __call__(self, function: str, *arguments: Any) -> Any:
        return self.plain("nvmlDevice" + function, self.handle, *arguments, key=(function, *arguments))

    def plain(self, function: str, *arguments: Any, key: tuple[object, ...] | None = None) -> Any:
        self.error = self._absent.get(key, 0) if key else 0
        if self.error:
            return None
        try:
            return getattr(pynvml, function)(*arguments)
        except Exception as error:  # pynvml also raises decoding errors, and errors outside its own hierarchy
            self.error = code_of(error)
        if self.error in _FATAL:
            raise GpuFailed(_FATAL[self.error])
        if key and self.error in (NOT_SUPPORTED, FUNCTION_NOT_FOUND, _VERSION_MISMATCH):
            self._absent[key] = self.error
        return None

    def either(self, newer: str, older: str, *arguments: Any) -> Any:
        value = self(newer, *arguments)
        return self(older, *arguments) if self.error in (FUNCTION_NOT_FOUND, _VERSION_MISMATCH) else value

    def forget(self) -> None:
        """What is supported changes with the MIG mode and across a reset."""
        self._absent.clear()


def _start_error(code: int) -> Failure:
    stubs = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if "stubs" in folder.split("/")]
    if stubs and code == 9:
        return NoGpu(f"CUDA's stub library may be hiding the driver's. Remove {clean(stubs[0])} from LD_LIBRARY_PATH.")
    return _START_ERRORS.get(code) or Failure(f"the NVIDIA driver did not start: {describe(code)}. Try nvidia-smi.")


def start() -> Driver:
    if not hasattr(pynvml, "nvmlDeviceGetComputeRunningProcesses_v2"):
        raise Failure(
            f"{pynvml.__file__} is not NVIDIA's current binding. "
            "Run `pip uninstall pynvml nvidia-ml-py3`, then `pip install --force-reinstall nvidia-ml-py`."
        )
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except Exception as error:
        raise _start_error(code_of(error)) from None
    if not count:
        raise _start_error(28)
    call, version, cuda = Calls(None), None, None
    with suppress(GpuFailed):
        version = as_text(call.plain("nvmlSystemGetDriverVersion"))
        cuda = call.plain("nvmlSystemGetCudaDriverVersion")
    return Driver(version, f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None, count)
