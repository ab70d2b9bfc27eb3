"""Deaths in the form that each program writes them."""

import io

import pytest

from gputui.base.units import MIB
from gputui.collect.logs.outcome import JobLog, LogEnds, failure_in
from gputui.model.ending import Ending


def traceback(last, first_frame="<module>", last_file="model.py"):
    return (
        f'Traceback (most recent call last):\n  File "train.py", line 61, in {first_frame}\n    main()\n'
        f'  File "{last_file}", line 7, in forward\n    loss.backward()\n{last}\n'
    )


def caught(last):
    return traceback(last, "train_step")


def labelled(label, text):
    return "".join(label + line for line in text.splitlines(keepends=True))


def interleaved(first, second):
    return "".join(a + b for a, b in zip(first.splitlines(keepends=True), second.splitlines(keepends=True)))


def steps(start, stop):
    return "".join(f"step {step}/900 loss 0.5\n" for step in range(start, stop))


def bar(count):
    return f"\r {count}%|##   | {count}/100 [00:{count:02}<00:50,  1.00it/s]"


def slurm(what, reason=""):
    return f"slurmstepd: error: *** {what} ON gpu01 CANCELLED AT 2026-01-31T03:00:00{reason} ***\n"


def torchrun(code):
    log = "E0131 03:00:01.120000 7718 torch/distributed/elastic/multiprocessing/api.py:897] "
    report = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n=====\ntrain.py FAILED\nFailures:\n"
    report += "  rank      : 4 (local_rank: 0)\n  traceback : Signal 9 (SIGKILL) received by PID 8\n"
    report += "Root Cause (first observed failure):\n  rank      : 5 (local_rank: 1)"
    return f"{log}failed (exitcode: {code}) local_rank: 1 (pid: 9) of binary: python\n" + traceback(report)


OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
BUG = "KeyError: 'label'"
FULL = "OSError: [Errno 28] No space left on device"
STEPS = steps(0, 20)
CHATTER = "".join(f"wrote sample {name}.png\n" for name in "abcdefghij" * 6)
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"
FROM = "\nThe above exception was the direct cause of the following exception:\n\n"
THROWN = "terminate called after throwing an instance of 'c10::Error'\n  what():  "
TIMEOUT = "[rank0]:[E131 03:00:00.1 ProcessGroupNCCL.cpp:689] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7)\n"
PEER_GONE = labelled(
    "[rank0]: ", traceback("RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.2]:34")
)
NCCL = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:268, "
BOX = '╭── Traceback (most recent call last) ──╮\n│ ❱ 7 │ if "CUDA out of memory" in text:  │\n╰──╯\n'

# The log, and its cause, a part of its error, and its rank.
DEATHS = {
    "pytorch": (STEPS + traceback(OOM), "gpu_memory", OOM, None),
    "a bug": (STEPS + traceback(BUG), None, BUG, None),
    "a class of any name": (traceback("_queue.Empty"), None, "_queue.Empty", None),
    "glued to a bar": (bar(1) + bar(2) + "RuntimeError: CUDA error: out of memory\n", "gpu_memory", "RuntimeError", None),
    "a rank glued to a bar": (bar(1) + bar(2) + f"[rank3]: {BUG}\n", None, BUG, 3),
    "the bar is drawn once more": (bar(1) + bar(2) + traceback(BUG) + bar(3), None, BUG, None),
    "python -m writes its output last": (traceback(BUG, "_run_module_as_main") + STEPS, None, BUG, None),
    "torchrun": (PEER_GONE + labelled("[rank1]: ", traceback(OOM)) + torchrun(1), "gpu_memory", OOM, 1),
    "srun --label": (labelled(" 3: ", traceback(OOM) + torchrun(1)), "gpu_memory", OOM, 3),
    "interleaved": (interleaved(PEER_GONE, labelled("[rank1]: ", traceback("bdb.BdbQuit"))), None, "BdbQuit", 1),
    "the others time out": (labelled("[rank2]: ", traceback(BUG)) + TIMEOUT + torchrun(-6), None, BUG, 2),
    "the first of two": (labelled("1: ", traceback(BUG)) + labelled("0: ", traceback(OOM)), None, BUG, 1),
    "through loggers": (labelled("2026-01-31T03:00:00.1Z (Engine pid=7) ERROR 01-31 03:00:00 [core.py:9] ", caught(OOM)) + traceback("RuntimeError: Engine core initialization failed."), "gpu_memory", OOM, None),
    "indented by a logger": (labelled("2026-01-31 03:00:00 [ERROR]  ", caught(BUG)), None, BUG, None),
    "wandb's farewell": (traceback(OOM) + "wandb: Run summary\n" * 300, "gpu_memory", OOM, None),
    "a site's epilogue": (traceback(BUG) + CHATTER, None, BUG, None),
    "wrapped": (caught(OOM) + FROM + traceback("RuntimeError: training failed"), "gpu_memory", OOM, None),
    "the cleanup fails too": (caught(FULL) + DURING + traceback("RuntimeError: unexpected pos 704 vs 598"), "disk_full", FULL, None),
    "a bug in the handler": (caught(OOM) + DURING + traceback("NameError: x"), None, "NameError", None),
    "after a miss in a cache": (caught(BUG) + DURING + traceback(OOM), "gpu_memory", OOM, None),
    "caught, then another error": (caught(OOM) + traceback(BUG), None, BUG, None),
    "a loader's worker": (traceback("ValueError: Caught ValueError in DataLoader worker process 0.") + "Original " + traceback("ValueError: bad image", "_worker_loop"), None, "bad image", None),
    "rich": (BOX + "OutOfMemoryError: CUDA out of\nmemory. Tried to allocate 2 GiB\n", "gpu_memory", "OutOfMemoryError", None),
    "rich quotes code": (BOX + BUG + "\n", None, BUG, None),
    "jax": (traceback("jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes."), "gpu_memory", "Jax", None),
    "tensorflow": ("OOM when allocating tensor with shape[64] on /job:localhost/device:GPU:0\n", "gpu_memory", "OOM", None),
    "xla": ("E0131 03:00:00.1 7 pjrt.cc:9] RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes.\n", "gpu_memory", "RESOURCE", None),
    "cupy": (traceback("cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8 bytes"), "gpu_memory", "cupy", None),
    "rapids": (traceback("MemoryError: std::bad_alloc: out_of_memory: CUDA error at pool.hpp:9: cudaErrorMemoryAllocation"), "gpu_memory", "bad_alloc", None),
    "c++": (THROWN + "std::bad_alloc\nAborted (core dumped)\n", "host_memory", "std::bad_alloc", None),
    "nccl says why later": (traceback(NCCL + "unhandled cuda error\nncclUnhandledCudaError: Call failed.\nLast error:\nCuda failure 2 'out of memory'"), "gpu_memory", "Dist", None),
    "python": (traceback("MemoryError"), "host_memory", "MemoryError", None),
    "numpy": (traceback("numpy._core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB"), "host_memory", "74.5", None),
    "slurm's memory limit": ("slurm_script: line 9:  47 Killed   python a.py\nslurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n", "host_memory", "oom_kill", None),
    "ecc": (traceback("RuntimeError: CUDA error: uncorrectable ECC error encountered"), "gpu_fault", "ECC", None),
    "a time-out": (STEPS + TIMEOUT + torchrun(-6), "collective_timeout", "Watchdog", 0),
    "a time-out, and then the cleanup": (TIMEOUT + "srun: error: gpu02: task 3: Killed\n", "collective_timeout", "Watchdog", 0),
    "infiniband": ("gpu01:7:9 [0] net_ib.cc:12 NCCL WARN NET/IB : Got completion from peer 10.0.0.2<39> with error 12\n" + TIMEOUT, "network", "NET/IB", None),
    "a peer is gone": (traceback(NCCL + "remote process exited or there was a network error"), "network", "NCCL", None),
    "no rendezvous": (traceback("torch.distributed.DistNetworkError: The client socket has timed out after 60s"), "network", "socket", None),
    "a peer was killed": (traceback(NCCL + "remote process exited or there was a network error") + torchrun(-9), "killed", "-9", 5),
    "deepspeed": ("[2026-01-31 03:00:00,1] [ERROR] [launch.py:9:sigkill_handler] ['python', " + "'--flag', " * 500 + "'x'] exits with return code = -9\n", "killed", "-9", None),
    "the shell": (STEPS + "Killed\n", "killed", "Killed", None),
    "a segfault": (PEER_GONE + torchrun(-11), None, "Segmentation fault: failed (exitcode: -11)", 5),
    "sys.exit": (labelled("[rank0]: ", traceback("RuntimeError: Connection closed by peer")) + torchrun(3), None, "exitcode: 3", 5),
    "spawn names the rank": ("-- Process 2 terminated with the following error:\n" + traceback(BUG, "_wrap"), None, BUG, 2),
    "a task group": (labelled("  | ", traceback("ExceptionGroup: unhandled errors (1 sub-exception)")) + labelled("    | ", caught(BUG)), None, BUG, None),
    "mpi": ("mpirun noticed that process rank 2 with PID 8 on node gpu01 exited on signal 11 (Segmentation fault).\n", None, "signal 11", 2),
    "gromacs": ("Fatal error:\nToo many LINCS warnings (1001)\n\nFor more information see the website\n", None, "Fatal error: Too many", None),
    "a script": ("slurm_script: line 4: pyton: command not found\n", None, "pyton", None),
    "time limit": (STEPS + slurm("JOB 7", " DUE TO TIME LIMIT") + steps(20, 24) + PEER_GONE, "time_limit", None, None),
    "hung until the time limit": (STEPS + traceback(BUG) + slurm("JOB 7", " DUE TO TIME LIMIT"), "time_limit", BUG, None),
    "preempted": (STEPS + slurm("STEP 7.0", " DUE TO PREEMPTION"), "preempted", None, None),
    "requeued": (STEPS + slurm("JOB 7", " DUE TO PREEMPTION") + steps(20, 60) + traceback(BUG), None, BUG, None),
    "scancel": (STEPS + slurm("JOB 7") + "srun: error: gpu01: task 0: Killed\n", "cancelled", None, None),
    "ctrl-c": (STEPS + traceback("KeyboardInterrupt"), "cancelled", None, None),
    "srun cancels the others": (traceback(BUG) + "srun: error: gpu01: task 1: Exited with exit code 1\n" + slurm("STEP 7.0"), None, BUG, None),
    "a node fails": (STEPS + slurm("JOB 7", " DUE TO NODE FAILURE, SEE SLURMCTLD LOG"), "node_failure", "NODE FAILURE", None),
    "pinned host memory": ("CUDA error: cudaHostAlloc failed: out of memory\n", None, "cudaHostAlloc", None),
    "java's heap": ("java.lang.OutOfMemoryError: Java heap space\n", None, "heap", None),
    "shared memory": (traceback("RuntimeError: unable to write to file </torch_7_9>: No space left on device (28)"), None, "torch_7", None),
    "a semaphore": (traceback(FULL + "\nbye", last_file="/lib/multiprocessing/synchronize.py"), None, FULL, None),
    "the program's own fault": (traceback("RuntimeError: CUDA error: an illegal memory access was encountered"), None, "illegal", None),
    "a download": (traceback("requests.exceptions.ConnectionError: Network is unreachable"), None, "requests", None),
}  # fmt: skip

NO_DEATHS = {
    "nothing": "",
    "trained on": STEPS + traceback(OOM) + steps(20, 23),
    "went on without steps": caught(OOM) + CHATTER,
    "retried": "CUDA out of memory at batch 512, retrying with 256\n",
    "a tip": "If you get CUDA out of memory, use a smaller batch\n",
    "quoted code": '    if "CUDA out of memory" in error.text:\n',
    "a warning": "helpers.py:46: UserWarning: [Errno 28] No space left on device\n",
    "a logged warning": labelled("WARNING 01-31 03:00:00 [ops.py:20] ", caught("ImportError: no flash_attn")),
    "an allocator": "2026-01-31 03:00:00.1: W tsl/bfc_allocator.cc:29] Allocator (GPU_0_bfc) ran out of memory\n",
    "tensorflow starts": "2026-01-31 03:00:00.1: E xla/cuda_fft.cc:47] Unable to register cuFFT factory\n",
    "a destructor": STEPS
    + "Exception ignored in: <function Pool.__del__>\n"
    + caught("OSError: [Errno 9] Bad file descriptor"),
    "a helper's complaint": "df: /root/.triton/autotune: No such file or directory\n",
    "a metric": "Error: 0.031\nmean error: 0.2\nValidation Error: 1.3%\n",
    "our own warning": "gputui: warning: memory: it will end in CUDA out of memory\n",
    "our own summary": f" The command ran out of GPU memory.\n First error: {OOM}\n",
}


def job_log(text, written_at=0):
    return JobLog("job.out", LogEnds.of_file(io.BytesIO(text.encode())), written_at)


def ending_of(log):
    failure = failure_in([job_log(log)])
    return failure and failure.ending


@pytest.mark.parametrize("name", DEATHS)
def test_the_first_real_error(name):
    log, cause, error, rank = DEATHS[name]
    ending = ending_of(log)
    assert (ending.cause, ending.rank) == (cause, rank)
    assert error in ending.error if error else ending.error is None


@pytest.mark.parametrize("name", NO_DEATHS)
def test_what_only_looks_like_a_death(name):
    assert ending_of(NO_DEATHS[name]) is None


@pytest.mark.parametrize(
    ("errors", "later", "counts"), [(caught(OOM), 2, True), (caught(OOM), 60, False), (traceback(OOM), 60, True)]
)
def test_steps_in_the_other_stream_outlive_a_caught_error(errors, later, counts):
    assert bool(failure_in([job_log(STEPS, 1000 + later), job_log(errors, 1000)])) == counts


def test_the_error_is_one_clean_line_with_no_secret():
    log = traceback("\x1b[31mValueError\x1b[0m: no \x07access with password=hunter2 at " + "x" * 5000 + "\nand more")
    start = "ValueError: no \ufffdaccess with password=*** at "
    assert ending_of(log) == Ending(error=start.ljust(299, "x") + "…", log="job.out")


def test_the_first_error_is_found_behind_the_time_outs_of_many_ranks():
    frames = "frame #0: c10::Error::Error(c10::SourceLocation) + 0x96 in libc10.so\n" * 80
    aftermath = (TIMEOUT + frames) * 200
    assert len(aftermath) > MIB
    assert ending_of(STEPS + traceback(BUG) + aftermath).error == BUG


@pytest.mark.parametrize("size", [10, 4 * MIB + 100, 6 * MIB])
def test_a_stream_has_the_ends_of_a_file(size):
    log = b"first\n" + b"." * size + b"last\n"
    chunks = (log[start : start + 50_000] for start in range(0, len(log), 50_000))
    for ends in LogEnds.of_stream(chunks), LogEnds.of_file(io.BytesIO(log)):
        assert (ends.head or ends.tail).startswith(b"first\n")
        assert ends.tail.endswith(b"last\n")
        assert len(ends.head + ends.tail) <= min(len(log), 5 * MIB)


@pytest.mark.parametrize(
    ("printed", "gist"),
    [
        (" 4324 Segmentation fault      python a.py", "Segmentation fault: python a.py"),
        ("14324 Segmentation fault      (core dumped) python a.py", "Segmentation fault: python a.py"),
        (" 4324 Floating point exception(core dumped) ./md  -v", "Floating point exception: ./md  -v"),
        (" 4389 Killed                  python a.py", "Killed: python a.py"),
        ("pyton: command not found", "pyton: command not found"),
    ],
)
def test_what_the_shell_says_comes_before_where(printed, gist):
    ending = ending_of(f"{STEPS}/var/spool/slurmd/job7/slurm_script: line 4: {printed}\n")
    assert ending.error == f"{gist} (line 4 of the script)"
