"""Which hosts, GPUs, processes and findings were asked for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from gputui.model.finding import Finding
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot

_TERM = re.compile(r"(?:(user|job|gpu|host|pid):\s*)?(\S*)")


@lru_cache(maxsize=8)
def _terms(search: str) -> list[tuple[str, str]]:
    return [(field, word) for field, word in _TERM.findall(search.casefold()) if word]


def names_gpu(name: str, gpu: Gpu) -> bool:
    """An index, a UUID or its start, or a bus id with or without its domain."""
    name = name.casefold()
    if name.isdecimal():
        return int(name) == gpu.index
    if ":" in name:
        return (gpu.bus_id or "").casefold().endswith(name)
    uuids = [device.uuid.casefold() for device in (gpu, *gpu.instances) if device.uuid]  # type: ignore[attr-defined]
    return any(uuid.startswith(name) or uuid[4:].startswith(name) for uuid in uuids)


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
        lists = {"user": self.users, "pid": self.pids, "job": self.jobs * with_jobs, "gpu": self.gpus}
        parts = [f"{name}:{','.join(map(str, values))}" for name, values in lists.items() if values]
        host = self.host and f"host:{self.host}"
        return " ".join(filter(None, ["mine" if self.mine else "", host, *parts, self.search.strip()]))

    def admits_host(self, host: str) -> bool:
        searched = [word for field, word in _terms(self.search) if field == "host"]
        return self.host in (None, host) and all(_any_within(word, host) for word in searched)

    def admits_gpu(self, gpu: Gpu) -> bool:
        return not self.gpus or any(names_gpu(name, gpu) for name in self.gpus)

    def admits_user(self, name: str | None, uid: int | None) -> bool:
        return not self.users or any(u.casefold() in ((name or "").casefold(), str(uid)) for u in self.users)

    def _chosen(self, snapshot: Snapshot) -> Iterable[Process]:
        chosen: Iterable[Process] = snapshot.processes
        if self.mine:
            chosen = filter(snapshot.is_mine, chosen)
        if self.users:
            chosen = [p for p in chosen if self.admits_user(p.user, p.uid)]
        if self.pids:
            chosen = [p for p in chosen if p.pid in self.pids]
        if self.jobs:
            chosen = [p for p in chosen if p.job in self.jobs or (p.array_job and any(map(p.in_job, self.jobs)))]
        for field, word in _terms(self.search):
            chosen = [p for p in chosen if _matches(p, field, word)]
        return chosen

    def narrow(self, snapshot: Snapshot) -> Snapshot:
        """Only --id removes GPUs; the other filters remove processes."""
        if self.gpus:
            snapshot = only_gpus(snapshot, {gpu.index for gpu in snapshot.gpus if self.admits_gpu(gpu)})
        if self.picks_processes or self.search:
            snapshot = replace(snapshot, processes=tuple(self._chosen(snapshot)))
        return snapshot

    def scope(self, snapshot: Snapshot) -> Snapshot:
        """Like `narrow`, but also without the GPUs that the chosen processes neither use nor were given."""
        snapshot = self.narrow(snapshot)
        if not self.picks_processes:
            return snapshot
        jobs = {*self.jobs, *[process.job for process in snapshot.processes if process.job]}
        given = {gpu.index for gpu in snapshot.gpus if gpu.allocated_to in jobs}
        return only_gpus(snapshot, given | {process.gpu for process in snapshot.processes})

    def admits_finding(self, finding: Finding, narrowed: Snapshot) -> bool:
        if self.gpus and finding.gpus and not any(gpu.index in finding.gpus for gpu in narrowed.gpus):
            return False
        if not self.picks_processes:
            return True
        if finding.pids:
            return finding.concerns_any(narrowed.processes)
        return finding.kind == "hardware" or any(gpu.index in finding.gpus for gpu in self.scope(narrowed).gpus)


def only_gpus(snapshot: Snapshot, indices: set[int]) -> Snapshot:
    return replace(
        snapshot,
        gpus=tuple([gpu for gpu in snapshot.gpus if gpu.index in indices]),
        processes=tuple([process for process in snapshot.processes if process.gpu in indices]),
    )


def allotted(snapshot: Snapshot, job: str, given: set[int], used: set[int]) -> Snapshot:
    """Only the GPUs that a job was given or uses. The given ones are marked as its own, and so are not free."""
    gpus = tuple(replace(gpu, allocated_to=job, free=False) if gpu.index in given else gpu for gpu in snapshot.gpus)
    return only_gpus(replace(snapshot, gpus=gpus), given | used)


def _any_within(words: str, text: str) -> bool:
    return any(word in text.casefold() for word in words.split(",") if word)


def _matches(process: Process, field: str, word: str) -> bool:
    if field == "host":
        return True
    if field == "gpu":
        return not {str(process.gpu), f"{process.gpu}:{process.instance}"}.isdisjoint(word.split(","))
    texts = {
        "user": process.user or "",
        "pid": str(process.pid),
        "job": " ".join(filter(None, (process.job, process.array_job, process.container))),
    }
    if field:
        return _any_within(word, texts[field])
    return word in " ".join([*texts.values(), process.command or ""]).casefold()
