"""Training that leaves the tensor cores unused: `precision`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gputui.findings.window import Means, Window, in_use
from gputui.findings.wording import agreeing, finding, gpus_that
from gputui.history.assignment import frozen
from gputui.history.job import JobHistory
from gputui.model import metrics, thresholds
from gputui.model.command import is_interpreter
from gputui.model.finding import Finding
from gputui.model.job import Role
from gputui.model.metrics import Metric
from gputui.model.process import Process

_ADVICE = {
    metrics.FP32_ACTIVITY: (
        "Matrix products are much faster in TF32 or bf16. In PyTorch, try "
        "`torch.set_float32_matmul_precision('high')` or `torch.autocast`, and compare the loss."
    ),
    metrics.FP64_ACTIVITY: (
        "Unless it needs double precision, look for float64 tensors, which NumPy makes by default. "
        "Convert them to float32, and then try TF32 or bf16."
    ),
}
_BUSY_PERCENT = {
    metrics.FP32_ACTIVITY: thresholds.BUSY_FP32_PERCENT,
    metrics.FP64_ACTIVITY: thresholds.BUSY_FP64_PERCENT,
}
# Whole words in the name of a script.
_TRAINING = re.compile(r"(?<![a-z])((pre|re)?train(er|ing)?|fine.?tun(e|ing)|sft|distill)(?![a-z])")
_OTHER_WORK = re.compile(
    r"(?<![a-z])(sim|simulat[a-z]+|md|mdrun|dynamics|openmm|lammps|gromacs|hoomd|cfd|dft|solver?"
    r"|infer|inference|eval|evaluate|generate|predict)(?![a-z])"
)
_TRAINING_VERBS = ("train", "fit")  # as in `yolo train`
_TORCH_LAUNCHES = ("master ", "run ")  # how the names of their groups begin


def precision(job: JobHistory, window: Window) -> Iterator[Finding]:
    total = window.total
    if job.role is not Role.BATCH or not total.lasts(job.patience):
        return
    assignments = in_use(job, total.start, total.end)
    # The pipes are those of the whole GPU, whoever keeps them busy.
    if not assignments or any(each.was_shared_in(total) for each in assignments):
        return
    if any(each.gpu.tensor_activity_percent is None for each in assignments):
        return
    if not is_training([one.process for each in assignments for one in each.processes]):
        return
    means = Means.while_held(assignments, window.spans_of_work())
    tensor, pipe = means.of(metrics.TENSOR_ACTIVITY), _busy_pipe(means)
    if pipe is None or tensor is None or tensor > thresholds.RESTING_TENSOR_PERCENT:
        return
    gpus = frozen(assignments)
    message = f"{gpus_that(gpus, 'trains', 'train')} in {pipe.title}"
    message += f": that pipe is {means.of(pipe):.0f}% busy"
    message += f", and {agreeing(gpus, 'its', 'their')} tensor cores {tensor:.0f}%."
    until = None if window.is_at_work else total.end
    yield finding("precision", "note", gpus, message, _ADVICE[pipe], total.start, until)


def _busy_pipe(means: Means) -> Metric | None:
    """None if memory is the limit, since faster arithmetic would then only wait for it."""
    memory_load = means.memory_load
    if memory_load is None or memory_load >= thresholds.MEMORY_BOUND_PERCENT:
        return None
    percents = {pipe: means.of(pipe) or 0 for pipe in _BUSY_PERCENT}
    pipe = max(percents, key=percents.__getitem__)
    if percents[pipe] < max(_BUSY_PERCENT[pipe], memory_load):
        return None
    return pipe


def is_training(processes: list[Process]) -> bool:
    """A simulation shows the same pipes, and needs its precision. So there has to be a sign."""
    if any(_OTHER_WORK.search(process.script.lower()) for process in processes):
        return False
    return any(map(_shows_training, processes))


def _shows_training(process: Process) -> bool:
    command = process.parent_command or process.command or ""
    if _TRAINING.search(process.script.lower()):
        return True
    if any(f"{process.script} {verb} " in f"{command} " for verb in _TRAINING_VERBS):
        return True
    if not is_interpreter(command):
        return False
    progress = process.progress
    if progress and (progress.loss is not None or progress.bad_losses):
        return True
    # PyTorch's ranks, fed by a data loader
    return (process.rank_group or "").startswith(_TORCH_LAUNCHES) and bool(process.worker_count)
