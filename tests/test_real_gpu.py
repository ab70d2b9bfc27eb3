"""Compares gputui with nvidia-smi under a real CUDA load. It needs a driver, and no toolkit."""

import os
import shutil
import subprocess
import sys

import pytest

from gputui.base.units import MIB
from tests.commands import eventually, expect, gputui, json_of, live

WORKLOAD = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name
PTX = b'''.version 6.0
.target sm_50
.address_size 64
.visible .entry spin() {
  .reg .pred p; .reg .u64 start, now;
  mov.u64 start, %clock64;
again:
  mov.u64 now, %clock64; sub.u64 now, now, start; setp.lt.u64 p, now, 20000000; @p bra again;
  ret;
}'''
context, module, kernel, memory = (ctypes.c_void_p() for _ in range(4))
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(512 << 20))
call("cuModuleLoadData", ctypes.byref(module), PTX)
call("cuModuleGetFunction", ctypes.byref(kernel), module, b"spin")
print("ready", flush=True)
while True:
    call("cuLaunchKernel", kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None)
    call("cuCtxSynchronize")
"""


def has_gpu():
    if not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU ")


pytestmark = [
    pytest.mark.gpu,
    pytest.mark.xdist_group("gpu"),  # on one worker, since two workloads disturb each other's readings
    pytest.mark.skipif(not has_gpu(), reason="no NVIDIA GPU"),
]


@pytest.fixture(scope="module")
def workload():
    with subprocess.Popen([sys.executable, "-c", WORKLOAD], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"ready\n"
            yield child
        finally:
            child.kill()


@pytest.fixture
def row(workload):
    """The workload's process, as gputui sees it."""
    snapshot = json_of()
    for process in snapshot["processes"]:
        if process["pid"] == workload.pid and not process["error"]:
            return process
    assert snapshot["in_container"], snapshot
    pytest.skip("this driver does not list processes by their PIDs in this container")


def test_every_figure_agrees_with_nvidia_smi(workload):
    done = gputui("doctor")
    assert done.returncode == 0, done.stdout
    assert "agree with nvidia-smi" in done.stdout


def test_the_workload_has_its_owner_and_memory(row):
    assert row["uid"] == os.getuid()
    if row["gpu_memory_bytes"] is None:
        pytest.skip("this driver gives no memory for each process")
    assert 512 <= row["gpu_memory_bytes"] / MIB < 2048  # with its context


def test_its_gpu_is_not_free_and_shows_the_load(row):
    (gpu,) = json_of("--id", row["gpu"])["gpus"]
    if gpu["mig_mode"]:  # which has no utilization
        (part,) = [part for part in gpu["instances"] if part["index"] == row["instance"]]
        assert (part["free"], gpu["utilization_percent"]) == (False, None)
    else:
        assert gpu["free"] is False
        eventually(lambda: json_of("--id", row["gpu"])["gpus"][0]["utilization_percent"] > 50)


def test_the_live_view_shows_it(row):
    with live("--pid", row["pid"]) as terminal:
        expect(terminal, row["pid"], "COMMAND")
