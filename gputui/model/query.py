"""Which hosts, GPUs, processes and findings were asked for."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gputui.model.finding import Finding
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot

_TERM = re.compile(r"(?:(user|job|gpu|host|pid|rank):\s*)?(\S*)")
_UUID_PREFIX = len("GPU-")


class Term(NamedTuple):
    field: str  # empty for a bare word
    word: str


@lru_cache(maxsize=8)
def terms_of(search: str) -> list[Term]:
    return [Term(field, word) for field, word in _TERM.findall(search.casefold()) if word]


def names_gpu(name: str, gpu: Gpu) -> bool:
    """An index, a UUID or its start, or a bus id with or without its domain."""
    name = name.casefold()
    if name.isdecimal():
        return int(name) == gpu.index
    if ":" in name:
        return (gpu.bus_id or "").casefold().endswith(name)
    uuids = [gpu.uuid] + [instance.uuid for instance in gpu.instances]
    for uuid in map(str.casefold, filter(None, uuids)):
        if uuid.startswith(name) or uuid.startswith(name, _UUID_PREFIX):
            return True
    return False


class Query(Struct, frozen=True):
    users: tuple[str, ...] = ()
    pids: tuple[int, ...] = ()
    jobs: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    mine: bool = False
    search: str = ""
    host: str | None = None  # the one that was opened, out of several

    @property
    def picks_processes(self) -> bool:
        return bool(self.users or self.pids or self.jobs or self.mine)

    def describe(self, with_jobs: bool = True) -> str:
        parts = []
        if self.mine:
            parts.append("mine")
        if self.host:
            parts.append(f"host:{self.host}")
        lists = {"user": self.users, "pid": self.pids, "job": self.jobs, "gpu": self.gpus}
        if not with_jobs:
            del lists["job"]
        for name, values in lists.items():
            if values:
                parts.append(f"{name}:{','.join(map(str, values))}")
        parts.append(self.search.strip())
        return " ".join(parts).strip()

    def in_words(self) -> str:
        return self.describe().replace(":", " ")

    def admits_host(self, host: str) -> bool:
        if self.host not in (None, host):
            return False
        terms = terms_of(self.search)
        return all(any_within(word, host) for field, word in terms if field == "host")

    def admits_gpu(self, gpu: Gpu) -> bool:
        return not self.gpus or any(names_gpu(name, gpu) for name in self.gpus)

    def admits_user(self, name: str | None, uid: int | None) -> bool:
        if not self.users:
            return True
        spellings = {(name or "").casefold(), str(uid)}
        return not spellings.isdisjoint(map(str.casefold, self.users))

    def _admits_process(self, process: Process, snapshot: Snapshot) -> bool:
        if self.mine and not snapshot.is_mine(process):
            return False
        if self.pids and process.pid not in self.pids:
            return False
        if self.jobs and process.job not in self.jobs and not any(map(process.in_job, self.jobs)):
            return False
        if self.users and not self.admits_user(process.user, process.uid):
            return False
        return not self.search or all(_matches(process, term) for term in terms_of(self.search))

    def narrow(self, snapshot: Snapshot) -> Snapshot:
        """Only --id removes GPUs; the other filters remove processes."""
        if self.gpus:
            admitted = filter(self.admits_gpu, snapshot.gpus)
            snapshot = only_gpus(snapshot, {gpu.index for gpu in admitted})
        if not self.picks_processes and not self.search:
            return snapshot
        chosen = []
        for process in snapshot.processes:
            if self._admits_process(process, snapshot):
                chosen.append(process)
        return _only_processes(snapshot, chosen)

    def scope(self, snapshot: Snapshot) -> Snapshot:
        """Like `narrow`, but also without the GPUs that the chosen processes neither use nor were given."""
        snapshot = self.narrow(snapshot)
        if not self.picks_processes:
            return snapshot
        jobs = set(self.jobs)
        indices = set()
        for process in snapshot.processes:
            indices.add(process.gpu)
            if process.job:
                jobs.add(process.job)
        for gpu in snapshot.gpus:
            if gpu.allocated_to in jobs:
                indices.add(gpu.index)
        return only_gpus(snapshot, indices)

    def shown(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot as it is printed: narrowed, with its jobs, and the findings that concern them."""
        return replace(self.narrow(snapshot), findings=self.findings_in(snapshot)).with_jobs()

    def findings_in(self, snapshot: Snapshot) -> tuple[Finding, ...]:
        narrowed = self.narrow(snapshot)
        return tuple(each for each in snapshot.findings if self.admits_finding(each, narrowed))

    def admits_finding(self, finding: Finding, narrowed: Snapshot) -> bool:
        if self.gpus and finding.gpus and not _is_about_a_gpu_of(finding, narrowed):
            return False
        if not self.picks_processes:
            return True
        if finding.kind == "hardware" and finding.severity == "critical":
            return True  # it may have killed the very process that was asked for
        if finding.pids:
            return finding.concerns_any(narrowed.processes)
        return finding.kind == "hardware" or _is_about_a_gpu_of(finding, self.scope(narrowed))


def only_gpus(snapshot: Snapshot, indices: set[int]) -> Snapshot:
    gpus = [gpu for gpu in snapshot.gpus if gpu.index in indices]
    processes = [process for process in snapshot.processes if process.gpu in indices]
    return _only_processes(replace(snapshot, gpus=tuple(gpus)), processes)


def _only_processes(snapshot: Snapshot, processes: list[Process]) -> Snapshot:
    profiles = snapshot.profiles
    if profiles:
        pids = {process.pid for process in processes}
        profiles = tuple(profile for profile in profiles if profile.pid in pids)
    return replace(snapshot, processes=tuple(processes), profiles=profiles)


def allotted(snapshot: Snapshot, job: str, given: set[int], used: set[int]) -> Snapshot:
    """Only the GPUs that a job was given or uses. The given ones are marked as its own, and so are not free."""
    gpus = []
    for gpu in snapshot.gpus:
        if gpu.index in given:
            gpu = replace(gpu, allocated_to=job, free=False)
        gpus.append(gpu)
    return only_gpus(replace(snapshot, gpus=tuple(gpus)), given | used)


def _is_about_a_gpu_of(finding: Finding, snapshot: Snapshot) -> bool:
    return any(gpu.index in finding.gpus for gpu in snapshot.gpus)


def any_within(words: str, text: str) -> bool:
    return any(word in text.casefold() for word in words.split(",") if word)


def _matches(process: Process, term: Term) -> bool:
    field, word = term
    if field == "host":
        return True
    if field == "rank":
        return process.rank is not None and str(process.rank) in word.split(",")
    if field == "gpu":
        names = {str(process.gpu), f"{process.gpu}:{process.instance}"}
        return not names.isdisjoint(word.split(","))
    texts = {
        "user": process.user or "",
        "pid": str(process.pid),
        "job": " ".join(filter(None, (process.job, process.array_job, process.container))),
    }
    if field:
        return any_within(word, texts[field])
    everything = [*texts.values(), process.command or "", process.title]
    return word in " ".join(everything).casefold()
