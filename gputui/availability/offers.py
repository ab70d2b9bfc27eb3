"""Which GPUs are free, best first, and why the others are not."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from typing import NamedTuple

from gputui.base import units
from gputui.base.text import listed
from gputui.findings import xids
from gputui.findings.rules.throttled import slowdowns
from gputui.model import thresholds
from gputui.model.gpu import DRIVER_NOT_RESPONDING, NOT_RESPONDING, Gpu, Instance
from gputui.model.job import only_draws
from gputui.model.process import Process
from gputui.model.query import names_gpu
from gputui.model.snapshot import Snapshot

_OUTSIDE = "outside CUDA_VISIBLE_DEVICES"
_EXCLUSIVE = "in use, and in exclusive mode"
_MOST_SLICES = 7
_HIDDEN_PID = 0


class Need(NamedTuple):
    memory_bytes: int | None = None  # with this, a GPU in use may do
    allowed: list[str] | None = None  # the entries of CUDA_VISIBLE_DEVICES


class Offer(NamedTuple):
    device: str  # such as 3, or 3:1 for a slice
    uuid: str
    is_free: bool
    is_slice: bool
    utilization_percent: float
    room_bytes: int

    def rank(self) -> tuple[bool, bool, float, int]:
        """The best sorts first: free, then whole, then least busy, then roomiest."""
        return not self.is_free, self.is_slice, self.utilization_percent, -self.room_bytes


class Refusal(NamedTuple):
    device: str
    reason: str
    is_obvious: bool = False  # as it is when someone else is at work there


class HostOffers(NamedTuple):
    host: str
    offers: list[Offer]  # best first
    refusals: list[Refusal]
    error: str | None  # why not all of its GPUs could be judged

    @property
    def uuids(self) -> list[str]:
        return [offer.uuid for offer in self.offers]

    def rank(self) -> tuple[int, int, int]:
        """The best sorts first: most free GPUs, then most of anything on offer, then roomiest."""
        whole = sum(offer.is_free and not offer.is_slice for offer in self.offers)
        room = sum(offer.room_bytes for offer in self.offers)
        return -whole, -len(self.offers), -room

    def without(self, uuids: Container[str], reason: str) -> HostOffers:
        kept = [offer for offer in self.offers if offer.uuid not in uuids]
        refused = [Refusal(offer.device, reason) for offer in self.offers if offer.uuid in uuids]
        return self._replace(offers=kept, refusals=self.refusals + refused)


class _Candidate(NamedTuple):
    """A whole GPU, or one slice of it."""

    name: str
    gpu: Gpu
    part: Gpu | Instance
    room_bytes: int | None
    processes: list[Process]

    @property
    def computing(self) -> list[Process]:
        return [each for each in self.processes if not only_draws(each.type, each.gpu_memory_bytes)]


def offers_of(snapshot: Snapshot, need: Need) -> HostOffers:
    if snapshot.error:
        return HostOffers(snapshot.host, [], [], snapshot.error)
    offers = []
    refusals = []
    for gpu in snapshot.gpus:
        if fault := _fault(gpu):
            is_outside = not _is_allowed(gpu, gpu, need) and gpu.uuid is not None
            refusals.append(Refusal(str(gpu.index), fault, is_obvious=is_outside))
            continue
        for device in _devices(gpu, snapshot):
            if refusal := _refusal(device, need):
                refusals.append(refusal)
            else:
                offers.append(_offer(device))
    offers.sort(key=Offer.rank)
    return HostOffers(snapshot.host, offers, refusals, _why_unread(snapshot))


def _why_unread(snapshot: Snapshot) -> str | None:
    if any(gpu.is_late for gpu in snapshot.gpus):
        return "the NVIDIA driver has not answered for every GPU"
    errors = {gpu.error for gpu in snapshot.gpus}
    if errors and errors <= {NOT_RESPONDING, DRIVER_NOT_RESPONDING}:
        return "the NVIDIA driver is not responding"
    return None


def users_by_device(snapshot: Snapshot) -> dict[str, frozenset[int]]:
    """The PIDs that compute on each GPU or slice, by its UUID."""
    users = {}
    for gpu in snapshot.gpus:
        for device in _devices(gpu, snapshot):
            part = device.part
            pids = {process.pid for process in device.computing}
            is_filled = (part.memory_used_bytes or 0) >= thresholds.CONTEXT_BYTES
            if is_filled and not part.free and not device.processes:
                pids.add(_HIDDEN_PID)
            if part.uuid:
                users[part.uuid] = frozenset(pids)
    return users


def most_on_offer(snapshot: Snapshot, need: Need) -> int:
    """How many could meet the need if everyone left. What is unknown counts."""
    count = 0
    for gpu in snapshot.gpus:
        if gpu.mig_mode or gpu.error or gpu.is_late:
            count += _MOST_SLICES  # it may be divided anew
            continue
        is_large_enough = (gpu.memory_total_bytes or math.inf) >= (need.memory_bytes or 0)
        if is_large_enough and _is_allowed(gpu, gpu, need):
            count += 1
    return count


def _fault(gpu: Gpu) -> str | None:
    """Why no part of it should be used."""
    if gpu.error:
        return f"cannot be read ({gpu.error})"
    if gpu.is_late:
        return "no answer from the driver yet"
    if gpu.ecc_uncorrected:
        return "uncorrected ECC errors"
    if gpu.remap_failed:
        return "a faulty memory row could not be remapped"
    if gpu.remap_pending or gpu.retirement_pending:
        return "faulty memory, which awaits a reset"
    if gpu.needs_recovery:
        return "the driver asks for a recovery"
    if grave := list(filter(xids.is_fault_of_the_gpu, gpu.xids)):
        return f"raised Xid {listed(grave)}"
    if causes := slowdowns(gpu):
        return f"held back by {listed(causes)}"
    if gpu.compute_mode == "prohibited":
        return "computing is prohibited"
    if gpu.mig_mode and not gpu.instances:
        return "in MIG mode, with no slice"
    return None


def _devices(gpu: Gpu, snapshot: Snapshot) -> Iterator[_Candidate]:
    rows = [process for process in snapshot.processes if process.gpu == gpu.index]
    if not gpu.mig_mode:
        yield _Candidate(str(gpu.index), gpu, gpu, gpu.memory_free_bytes, rows)
    for part in gpu.instances:
        room = None
        if part.memory_total_bytes is not None and part.memory_used_bytes is not None:
            room = part.memory_total_bytes - part.memory_used_bytes
        own_rows = [process for process in rows if process.instance == part.index]
        yield _Candidate(f"{gpu.index}:{part.index}", gpu, part, room, own_rows)


def _offer(device: _Candidate) -> Offer:
    return Offer(
        device.name,
        device.part.uuid or "",
        is_free=device.part.free,
        is_slice=device.part is not device.gpu,
        utilization_percent=device.gpu.utilization_percent or 0,
        room_bytes=device.room_bytes or 0,
    )


def _refusal(device: _Candidate, need: Need) -> Refusal | None:
    name, part = device.name, device.part
    if not _is_allowed(device.gpu, part, need):
        return Refusal(name, _OUTSIDE, is_obvious=True)
    if not part.uuid:
        return Refusal(name, "its UUID cannot be read")
    if isinstance(part, Instance) and _follows_a_sibling(device.gpu, part, need):
        return Refusal(name, "shares its memory with an earlier slice", is_obvious=True)
    if need.memory_bytes is None:
        if part.free:
            return None
        return _why_not_free(device)
    if device.room_bytes is None:
        return Refusal(name, "its memory cannot be read")
    if device.room_bytes < need.memory_bytes:
        return Refusal(name, f"only {units.size(device.room_bytes)} of room", is_obvious=True)
    if not part.free and device.gpu.compute_mode == "exclusive":
        return Refusal(name, _EXCLUSIVE)
    return None


def _is_allowed(gpu: Gpu, part: Gpu | Instance, need: Need) -> bool:
    if need.allowed is None:
        return True
    whole = Gpu(gpu.index, gpu.uuid, bus_id=gpu.bus_id)  # which a slice's UUID does not name
    uuid = (part.uuid or "").casefold()
    return any(names_gpu(name, whole) or uuid.startswith(name.casefold()) for name in need.allowed)


def _follows_a_sibling(gpu: Gpu, part: Instance, need: Need) -> bool:
    """The compute instances of one GPU instance share its memory, so only the first is offered."""
    if part.gpu_instance is None:
        return False
    for other in gpu.instances:
        if other.gpu_instance == part.gpu_instance and _is_allowed(gpu, other, need):
            return other is not part
    return False


def _why_not_free(device: _Candidate) -> Refusal:
    name, gpu = device.name, device.gpu
    if computing := device.computing:
        users = sorted({process.user or f"PID {process.pid}" for process in computing})
        return Refusal(name, f"in use by {listed(users, most=4)}", is_obvious=True)
    if gpu.compute_mode == "exclusive" and any(each.type != "G" for each in device.processes):
        return Refusal(name, _EXCLUSIVE)
    if gpu.processes_error:
        return Refusal(name, gpu.processes_error)
    used = device.part.memory_used_bytes
    if used is None:
        return Refusal(name, "its memory cannot be read")
    if device.processes:
        load = f"{units.size(used)} in use"
        if gpu.utilization_percent:
            load += f", {gpu.utilization_percent:.0f}% busy"
        return Refusal(name, f"more graphics work than a desktop ({load})")
    if used > thresholds.EMPTY_BYTES:
        return Refusal(name, f"{units.size(used)} in use by no visible process")
    return Refusal(name, "busy, with no visible process")
