"""A GPU with its processes and findings, and the words that every layout uses for it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gputui.base import units
from gputui.base.text import shorten
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu, GpuSlice
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.render.findings import mark_of
from gputui.render.line import ACCENT, DIM, PLAIN, WARNING, WORK, Span

_LONGEST_JOB_NAME = 24
_KINDS_IN_PLAIN_WORDS = {  # a row of 80 columns has room for 20 letters
    "waiting": "waits for others",
    "idle": "held, but not used",
    "leftover": "a dead job holds it",
    "underused": "less than half busy",
    "shallow": "busy with little work",
    "precision": "tensor cores unused",
    "throttled": "clock held back",
    "straggler": "slower than the rest",
    "memory": "memory keeps growing",
    "overrun": "will run out of time",
    "diverged": "its loss is NaN",
    "slowed": "its job has slowed",
    "hardware": "hardware fault",
}


class ShownGpu(NamedTuple):
    snapshot: Snapshot
    gpu: Gpu
    processes: list[Process]  # all of them, whatever the filter
    findings: list[Finding]  # the most serious first

    @property
    def key(self) -> tuple[str, int]:
        return self.snapshot.host, self.gpu.index

    @property
    def mark(self) -> Span:
        return mark_of(self.findings)

    @property
    def is_in_trouble(self) -> bool:
        return bool(self.findings) and self.findings[0].is_trouble

    @property
    def runs_small_kernels(self) -> bool:
        """Its readings are then those of a GPU that waits, but it works."""
        return any(finding.kind == "shallow" for finding in self.findings)

    @property
    def is_awaited(self) -> bool:
        ranks = self.findings[0].waits_for if self.findings else ()
        return any((rank.host, rank.gpu) == self.key for rank in ranks)

    def label(self, now: float) -> Span:
        """Its most serious finding in a few words."""
        finding = self.findings[0]
        words = _KINDS_IN_PLAIN_WORDS.get(finding.kind, finding.kind)
        if finding.kind == "stalled":
            words = f"stalled for {units.age(now - finding.since)}"
        elif self.is_awaited:
            count = sum(len(place.gpus) for place in finding.places) - len(finding.waits_for)
            words = f"{count} {'waits' if count == 1 else 'wait'} for this GPU"
        elif len(finding.waits_for) == 1:
            (rank,) = finding.waits_for
            host = "" if rank.host == self.snapshot.host else f"{rank.host} "
            words = f"waits for {host}GPU {rank.gpu}"
        return words, self.mark[1]

    @property
    def problem(self) -> str | None:
        """Why it has no readings."""
        error = self.gpu.error
        if not error and self.snapshot.error:
            error = "host unreachable"
        if error and self.gpu.stale_seconds:
            return f"{error}, no data for {units.duration(self.gpu.stale_seconds)}"
        return error

    @property
    def lateness(self) -> str | None:
        """For a GPU that has no fault, but whose readings are not fresh."""
        if not self.gpu.stale_seconds or self.problem:
            return None
        if self.gpu.utilization_percent is None and self.gpu.memory_used_bytes is None:
            return "not read yet"
        if self.gpu.stale_seconds < 1:
            return None
        return f"{units.duration(self.gpu.stale_seconds)} old"

    @property
    def only_job(self) -> str | None:
        """Its name, or else its number."""
        jobs = {p.array_job or p.job: p.job_name for p in self.processes if p.type != "G"}
        if len(jobs) != 1:
            return None
        ((number, name),) = jobs.items()
        if name:
            return shorten(name, _LONGEST_JOB_NAME)
        return number and f"job {number}"

    def users(self, short_names: Mapping[str, str] = {}) -> Span:
        """Who is on it, after the age of that news if it is late."""
        text, style = self._users(short_names)
        if self.lateness:
            return f"{self.lateness}, {text}".removesuffix(f", {units.UNKNOWN}"), WARNING
        return text, style

    def _users(self, short_names: Mapping[str, str]) -> Span:
        gpu = self.gpu
        if gpu.free:
            return "free", WORK
        names, style = self._names(short_names)
        unseen = gpu.memory_unaccounted_bytes or 0
        if unseen > thresholds.EMPTY_BYTES:
            names.append(f"{units.size(unseen)} unseen")
        if names:
            return ", ".join(names), style
        if gpu.allocated_to and gpu.process_count == 0:
            return "unused", PLAIN
        if gpu.processes_error:
            return "list n/a", DIM
        if gpu.mig_mode:
            return "MIG", DIM
        return units.UNKNOWN, DIM

    def slices(self) -> list[ShownGpu]:
        slices = []
        for part in self.gpu.slices():
            processes = [each for each in self.processes if each.instance == part.part.index]
            findings = [each for each in self.findings if part.label in each.slices]
            slices.append(ShownGpu(self.snapshot, part, processes, findings))
        return slices

    def _names(self, short_names: Mapping[str, str]) -> tuple[list[str], str]:
        others = set()
        mine = False
        for process in self.processes:
            if self.snapshot.is_mine(process):
                mine = True
            else:
                others.add(process.user or "unknown")
        names = [short_names.get(name, name) for name in sorted(others)]
        if mine:
            return ["you", *names], ACCENT
        return names, PLAIN


def utilization_text(gpu: Gpu) -> str:
    if gpu.mig_mode and gpu.utilization_percent is None:
        return "n/a"
    return units.percent(gpu.utilization_percent)


def memory_text(gpu: Gpu) -> str:
    text = units.size_of_total(gpu.memory_used_bytes, gpu.memory_total_bytes)
    if gpu.memory_shared:
        return f"shared {text}"
    return text


def power_text(gpu: Gpu) -> str:
    return units.power_of_limit(gpu.power_watts, gpu.power_limit_watts)


def slice_name(part: Gpu) -> str:
    profile = part.part.profile if isinstance(part, GpuSlice) else ""
    return f"{part.label} {profile}"


def free_slices_text(gpu: Gpu) -> str:
    free = sum(part.free for part in gpu.instances)
    return f"MIG {free}/{len(gpu.instances)} free"
