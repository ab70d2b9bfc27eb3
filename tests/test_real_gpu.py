"""Compares gputui with nvidia-smi under a real CUDA load. It needs a driver, and no toolkit."""

import os
import shutil
import subprocess
import sys

import pytest

from gputui.base.units import MIB
from tests.commands import eventually, expect, json_of, live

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


def nvidia_smi(query):
    done = subprocess.run(["nvidia-smi", query, "--format=csv,noheader,nounits"], capture_output=True, text=True)
    return [line.split(", ") for line in done.stdout.splitlines()] if done.returncode == 0 else []


pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not (shutil.which("nvidia-smi") and nvidia_smi("--query-gpu=index")), reason="no NVIDIA GPU"),
]


@pytest.fixture(scope="module")
def workload():
    with subprocess.Popen([sys.executable, "-c", WORKLOAD], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"ready\n"
            yield child
        finally:
            child.kill()


def test_devices_and_memory_agree(workload):
    theirs = nvidia_smi("--query-gpu=index,uuid,name,memory.total,memory.used")
    ours = json_of()["gpus"]
    assert [[str(gpu["index"]), gpu["uuid"], gpu["name"]] for gpu in ours] == [row[:3] for row in theirs]
    for gpu, (*_, total, used) in zip(ours, theirs):
        assert gpu["memory_total_bytes"] / MIB == pytest.approx(int(total), abs=1)
        assert gpu["memory_used_bytes"] / MIB == pytest.approx(int(used), abs=64)


def test_pids_owners_and_their_memory_agree(workload):
    theirs = {int(pid): memory for pid, memory in nvidia_smi("--query-compute-apps=pid,used_memory")}
    ours = {process["pid"]: process for process in json_of()["processes"] if "C" in process["type"]}
    assert ours.keys() == theirs.keys()
    if workload.pid not in theirs:
        pytest.skip("this driver does not list processes by their PIDs in this container")
    assert ours[workload.pid]["uid"] == os.getuid()
    assert ours[workload.pid]["gpu_memory_bytes"] / MIB == pytest.approx(int(theirs[workload.pid]), abs=2)


def test_the_load_shows(workload):
    busy = eventually(lambda: [gpu for gpu in json_of()["gpus"] if (gpu["utilization_percent"] or 0) > 50])
    with live("--id", busy[0]["uuid"]) as terminal:
        expect(terminal, "util", "COMMAND")
