"""What a stack stands for. The frames are in the shapes that real libraries give, the innermost first."""

import pytest

from gputui.collect.stacks.kinds import share_of, without_the_parents
from gputui.model.stacks import StackFrame


def frames(calls):
    """ "torch/x.py:f" is in a package, "py/x.py:f" in Python's own library, and "x.py:f" the user's."""
    found = []
    for call in calls.split():
        file, function = call.split(":")
        folder = "/env/lib/python3.12/site-packages" if "/" in file else "/home/u"
        path = file.replace("py/", "/env/lib/python3.12/", 1) if file.startswith("py/") else f"{folder}/{file}"
        found.append(StackFrame(function, path, 7))
    return found


MAIN = " train.py:main"
LOADER = " torch/utils/data/dataloader.py:_BaseDataLoaderIter.__next__" + MAIN
FETCH = " data.py:get torch/utils/data/_utils/fetch.py:fetch"
WORKER = " torch/utils/data/_utils/worker.py:_worker_loop py/multiprocessing/process.py:run"
MODULE = " torch/nn/modules/module.py:Module._call_impl"
WRAPPED = " lightning/pytorch/strategies/strategy.py:wrapped_forward torch/nn/parallel/distributed.py:forward"
C10D = "torch/distributed/distributed_c10d.py"


@pytest.mark.parametrize(
    ("calls", "code", "kind", "function", "waits_on"),
    [
        ("py/selectors.py:select torch/utils/data/dataloader.py:_try_get_data" + LOADER, "", "input", "main", "workers"),
        ("py/socket.py:__init__ py/multiprocessing/queues.py:get" + LOADER, "", "input", "main", "workers"),
        (FETCH + LOADER, "label = row.item()", "input", "get", None),
        (FETCH + LOADER, "time.sleep(1)", "input", "get", "sleep"),
        ("py/ssl.py:read botocore/endpoint.py:send" + FETCH + WORKER, "", "input", "get", "network"),
        ("py/threading.py:wait py/threading.py:wait fsspec/asyn.py:sync" + FETCH + WORKER, "", "input", "get", "network"),
        ("py/selectors.py:select py/multiprocessing/queues.py:Queue.get" + WORKER, "", "idle", None, None),
        ("py/multiprocessing/queues.py:get py/multiprocessing/pool.py:worker", "", "idle", None, None),
        (MAIN, "total += loss.item()", "gpu", "main", None),
        (MAIN, "x = y.to('cpu')", "gpu", "main", None),
        ("torch/cuda/__init__.py:synchronize" + MAIN, "", "gpu", "main", None),
        ("jax/_src/array.py:ArrayImpl._value" + MAIN, "", "gpu", "main", None),
        (MAIN, "x = x.to(self.device, non_blocking=True)", "copying", "main", None),
        (MAIN, 'on_gpu = volume.to("cuda")', "copying", "main", None),
        ("accelerate/utils/operations.py:send_to_device accelerate/data_loader.py:__iter__" + MAIN, "", "copying", "main", None),
        (MAIN, "x = x.to(torch.float16)", "launching", "main", None),
        (f"{C10D}:all_reduce" + MAIN, "", "ranks", "main", None),
        (f"{C10D}:barrier train.py:save_checkpoint" + MAIN, "", "ranks", "save_checkpoint", None),
        (MAIN, "MPI.COMM_WORLD.Allreduce(a, b)", "ranks", "main", None),
        ("torch/storage.py:cpu torch/serialization.py:_save" + MAIN, "storage.cpu()", "saving", "main", None),
        ("torch/_inductor/scheduler.py:fuse torch/_dynamo/convert_frame.py:_compile" + MAIN, "", "compiling", "main", None),
        ("torch/_inductor/output_code.py:__call__ torch/_dynamo/eval_frame.py:_fn" + MAIN, "", "launching", "main", None),
        ("torch/autograd/graph.py:_engine_run_backward" + MAIN, "", "launching", "main", None),
        ("model.py:rotate model.py:Block.forward" + MODULE + MAIN, "return a * b", "launching", "rotate", None),
        ("train.py:metric train.py:training_step" + WRAPPED + MODULE + MAIN, "n += 1", "python", "metric", None),
        ("numpy/_core/fromnumeric.py:argsort train.py:rank_error" + MAIN, "", "python", "rank_error", None),
        ("train.py:main.<locals>.bleu.<locals>.<listcomp> train.py:main.<locals>.bleu", "", "python", "bleu", None),
        (MAIN, "count += 1  # not loss.item()", "python", "main", None),
        ("py/socket.py:readinto requests/api.py:post train.py:upload" + MAIN, "", "python", "upload", "network"),
        (MAIN, None, "unknown", "main", None),  # without its text, it may as well be a wait for the GPU
        ("torch/nn/functional.py:linear axolotl/train.py:train py/runpy.py:_run_code", "", "launching", "train", None),
    ],
)  # fmt: skip
def test_the_kind_and_the_nearest_line(calls, code, kind, function, waits_on):
    share = share_of(frames(calls), 3, code)
    assert (share.kind, share.function, share.waits_on, share.samples) == (kind, function, waits_on, 3)


def test_a_worker_is_not_blamed_on_the_line_that_forked_it():
    forked = frames("torch/utils/data/_utils/collate.py:collate" + WORKER + " py/multiprocessing/popen_fork.py:_launch" + LOADER)  # fmt: skip
    share = share_of(without_the_parents(forked), 1, "")
    assert (share.kind, share.function, share.waits_on) == ("input", "collate", None)
