"""Cuts a node's snapshot down to a run: its commands' descendants, the rest of its job, and their GPUs."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from gputui.collect.proc import jobs
from gputui.collect.proc.stat import ancestors
from gputui.model.process import Process
from gputui.model.query import allotted
from gputui.model.requests import Identity
from gputui.model.snapshot import Snapshot
from gputui.run.tasks import Introduction

_AFTERMATH_SECONDS = 30


class Scope:
    def __init__(self, job: str | None, name: str, warn_once: Callable[[str], None]) -> None:
        self.descendants: set[int] = set()  # those on a GPU in the latest snapshot
        self._job = job
        self._name = name
        self._warn_once = warn_once
        self._roots: set[int] = set()
        self._environments: list[dict[str, str]] = []
        self._descends: dict[Identity, bool] = {}
        self._used_at: dict[int, float] = {}

    def add_task(self, about: Introduction) -> None:
        self._roots.add(about.pid)
        self._environments.append(about.environment)
        self._descends.clear()

    def cut(self, snapshot: Snapshot) -> Snapshot:
        ours = self._processes(snapshot)
        given = self._given(snapshot)
        used = {process.gpu for process in ours}
        self._used_at.update(dict.fromkeys(used, snapshot.time))
        for gpu in snapshot.gpus:
            was_just_used = snapshot.time - self._used_at.get(gpu.index, 0) < _AFTERMATH_SECONDS
            if was_just_used and (gpu.xids or gpu.error):
                used.add(gpu.index)  # the fault has killed the process, and must not go with it
            if gpu.error and not given and gpu.index not in used:
                problem = f"GPU {gpu.index} cannot be read ({gpu.error})"
                self._warn_once(f"{problem}, so any use of it is not recorded.")
        return allotted(replace(snapshot, processes=tuple(ours)), self._name, given, used)

    def _processes(self, snapshot: Snapshot) -> list[Process]:
        known, self._descends = self._descends, {}
        self.descendants = set()
        ours = []
        for process in snapshot.processes:
            identity = Identity(process.pid, process.start_ticks)
            if identity not in known:
                known[identity] = not self._roots.isdisjoint(ancestors(process.pid))
            self._descends[identity] = known[identity]
            if known[identity]:
                self.descendants.add(process.pid)
            if known[identity] or (self._job and process.job == self._job):
                ours.append(process)
        return ours

    def _given(self, snapshot: Snapshot) -> set[int]:
        given: set[int] = set()
        for environment in self._environments:
            listed = environment.get("SLURM_STEP_GPUS") or environment.get("SLURM_JOB_GPUS") or ""
            indices = jobs.slurm_indices_in(listed)
            given |= jobs.given_gpus(snapshot.gpus, indices, environment=environment)
        return given
