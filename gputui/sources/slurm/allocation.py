"""Marks the GPUs of this node that a job was given, so that an unused one can be noticed."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gputui.collect.proc import jobs
from gputui.model.gpu import Gpu
from gputui.model.query import allotted
from gputui.model.snapshot import Snapshot
from gputui.sources.local import Local
from gputui.sources.source import Emit


class Allocation:
    def __init__(self, numbers: Sequence[str], slurm_indices: Sequence[int]) -> None:
        """`numbers` are all that the job's processes may go by. GPUs are marked with the first."""
        self._numbers = numbers
        self._indices = slurm_indices
        self._own_job = jobs.own_job()
        self._used: set[int] = set()

    @classmethod
    def of_own_job(cls, number: str) -> Allocation:
        # A step inherits SLURM_JOB_GPUS from the batch script, which may be on another node.
        variable = "SLURM_JOB_GPUS"
        if "SLURM_STEP_ID" in os.environ or "SLURM_STEP_GPUS" in os.environ:
            variable = "SLURM_STEP_GPUS"
        return cls([number], jobs.slurm_indices_in(os.environ.get(variable, "")))

    def job_view(self, snapshot: Snapshot) -> Snapshot:
        """The GPUs that the job was given or has used, with everyone's processes on them."""
        in_use = self._in_use(snapshot)
        self._used |= in_use  # a fault that kills a process shows on its GPU afterwards
        return allotted(snapshot, self._numbers[0], self._given(snapshot.gpus, in_use), self._used)

    def marked(self, snapshot: Snapshot) -> Snapshot:
        """The whole node. From outside, only the job's processes tell that it still runs."""
        in_use = self._in_use(snapshot)
        if not in_use and self._own_job not in self._numbers:
            return snapshot
        given = self._given(snapshot.gpus, in_use)
        gpus = list(snapshot.gpus)
        for place, gpu in enumerate(gpus):
            if gpu.index in given:
                gpus[place] = replace(gpu, allocated_to=self._numbers[0])
        return replace(snapshot, gpus=tuple(gpus))

    def _in_use(self, snapshot: Snapshot) -> frozenset[int]:
        in_use = [process.gpu for process in snapshot.processes if process.job in self._numbers]
        return frozenset(in_use)

    def _given(self, gpus: Sequence[Gpu], in_use: frozenset[int]) -> set[int]:
        is_inside = self._own_job in self._numbers
        if self._own_job and not is_inside:
            return set()  # a login that Slurm adopted into another job sees that job's GPUs
        if is_inside and self._cuda_lists_them():
            return jobs.given_gpus(gpus, self._indices, in_use)
        if any(gpu.mig_mode for gpu in gpus):
            return set()  # Slurm's indices count slices
        return jobs.numbered_by_slurm(gpus, self._indices, in_use)

    def _cuda_lists_them(self) -> bool:
        """Slurm sets CUDA_VISIBLE_DEVICES, but scripts narrow it, and so leave GPUs unused."""
        names = jobs.own_devices()
        if names is None:
            return False
        return not self._indices or len(names) == len(self._indices)


class LocalWithJob(Local):
    """This node, seen from inside a job or for the sake of one."""

    def __init__(
        self,
        interval: float | None,
        warm_up: float,
        allocation: Allocation,
        describe: Callable[[], str] | None = None,
    ) -> None:
        super().__init__(interval, warm_up)
        self._allocation = allocation
        self._describe = describe

    @property
    def title(self) -> str:
        if self._describe is None:
            return ""
        return self._describe()

    def produce(self, emit: Emit) -> None:
        super().produce(lambda snapshot: emit(self._allocation.marked(snapshot)))
