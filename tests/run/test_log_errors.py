"""Logs in the form that each program writes them."""

import pytest

from gputui.run.log_errors import cause_in, since_the_last_run, tells_of_time_limit

FRAMES = """\
Traceback (most recent call last):
  File "train.py", line 61, in <module>
    loss.backward()
"""
OOM = FRAMES + "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
STEPS = "".join(f"step {step} loss 0.{step}\n" for step in range(20))
TORCHRUN = f"""\
[rank0]: {FRAMES}[rank0]: torch.distributed.DistBackendError: NCCL error: remote process exited
W0131 03:00:01.120000 7718 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 7720 closing signal SIGTERM
{FRAMES}torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
============================================================
train.py FAILED
Failures:
[1]:
Root Cause (first observed failure):
[0]:
error_file: <N/A>
"""


def labelled(label, text):
    return "".join(label + line for line in text.splitlines(keepends=True))


CASES = {
    "pytorch": (STEPS + OOM, "gpu_memory"),
    "after a progress bar": (" 45%|####  | 45/100RuntimeError: CUDA error: out of memory\n", "gpu_memory"),
    "torchrun": (labelled("[rank1]: ", OOM) + TORCHRUN, "gpu_memory"),
    "srun --label": (labelled(" 3: ", OOM + TORCHRUN), "gpu_memory"),
    "wandb's farewell": (OOM + "wandb: Run summary\n" * 30, "gpu_memory"),
    "wrapped": (OOM + f"\nThe above exception was the direct cause of the following exception:\n\n{FRAMES}RuntimeError: Engine failed\n", "gpu_memory"),
    "jax": (FRAMES + "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes.\n", "gpu_memory"),
    "tensorflow": ("OOM when allocating tensor with shape[64] and type float on /job:localhost/device:GPU:0 by allocator GPU_0_bfc\n", "gpu_memory"),
    "cupy": (FRAMES + "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8 bytes\n", "gpu_memory"),
    "c++": ("terminate called after throwing an instance of 'thrust::system::detail::bad_alloc'\n  what():  std::bad_alloc: cudaErrorMemoryAllocation: out of memory\n", "gpu_memory"),
    "python": (FRAMES + "MemoryError\n", "host_memory"),
    "numpy": (FRAMES + "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB\n", "host_memory"),
    "slurm": ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\nsrun: error: gpu01: task 0: Out Of Memory\n", "host_memory"),
    "ecc": (FRAMES + "RuntimeError: CUDA error: uncorrectable ECC error encountered\n", "gpu_fault"),
    "caught, and trained on": (OOM + STEPS, None),
    "caught, then another error": (OOM + FRAMES + "KeyError: 'label'\n", None),
    "a bug in the handler": (OOM + f"\nDuring handling of the above exception, another exception occurred:\n\n{FRAMES}NameError: x\n", None),
    "caught, then torchrun fails": (OOM + labelled("[rank1]: ", FRAMES + "ValueError: nan\n") + TORCHRUN, None),
    "retried": ("CUDA out of memory at batch 512, retrying with 256\n", None),
    "quoted code": (FRAMES + '    if "CUDA out of memory" in error.text:\n', None),
    "pinned host memory": ("CUDA error: cudaHostAlloc failed: out of memory\n", None),
    "java's heap": ("java.lang.OutOfMemoryError: Java heap space\n", None),
    "the program's own fault": (FRAMES + "RuntimeError: CUDA error: an illegal memory access was encountered\n", None),
    "our own warning": ("gputui: warning: memory: it will end in CUDA out of memory\n", None),
    "nothing": ("", None),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_cause_in_a_log(name):
    log, cause = CASES[name]
    assert cause_in(log.splitlines()) == cause


def test_only_the_time_limit_is_the_time_limit():
    notice = "slurmstepd: error: *** STEP 7.0 ON gpu01 CANCELLED AT 2026-01-31T03:00:00{} ***"
    assert tells_of_time_limit([notice.format(" DUE TO TIME LIMIT")])
    assert not tells_of_time_limit([notice.format(""), notice.format(" DUE TO PREEMPTION")])


def test_an_earlier_step_is_left_out():
    assert since_the_last_run(["old", " gputui summary of job 7 on gpu01", "new"]) == ["new"]
