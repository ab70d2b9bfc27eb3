"""Follows hosts over several samples, to find the GPUs that stay free."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from msgspec.structs import replace

from gputui.availability.offers import Need, Offer, Refusal, Survey, survey
from gputui.findings import xids
from gputui.model.gpu import DRIVER_NOT_RESPONDING, NOT_RESPONDING, Gpu
from gputui.model.snapshot import Snapshot


class Vacancy(NamedTuple):
    host: str
    offers: list[Offer]  # best first
    refusals: list[Refusal]
    error: str | None  # why not all of its GPUs could be judged

    def rank(self) -> tuple[int, int, int]:
        """The best sorts first: most free GPUs, then most of anything on offer, then roomiest."""
        whole = sum(offer.is_free and not offer.is_slice for offer in self.offers)
        room = sum(offer.room_bytes for offer in self.offers)
        return -whole, -len(self.offers), -room


class _Host:
    def __init__(self, samples: int) -> None:
        self.surveys: deque[Survey] = deque(maxlen=samples)
        self.error: str | None = None
        self.grave_xids: dict[str, tuple[int, ...]] = {}  # by GPU, since each comes only once

    def with_earlier_xids(self, gpu: Gpu) -> Gpu:
        if any(map(xids.is_fault_of_the_gpu, gpu.xids)):
            self.grave_xids[gpu.key] = gpu.xids
        return replace(gpu, xids=self.grave_xids.get(gpu.key, ()))


class Vacancies:
    def __init__(self, need: Need, samples: int) -> None:
        """A GPU is offered if it was fit in each of the last `samples`."""
        self._need = need
        self._samples = samples
        self._hosts: dict[str, _Host] = {}

    def add(self, snapshot: Snapshot) -> None:
        host = self._hosts.setdefault(snapshot.host, _Host(self._samples))
        host.error = _error_of(snapshot)
        if snapshot.error:
            host.surveys.append(Survey([], []))
            return
        gpus = tuple(map(host.with_earlier_xids, snapshot.gpus))
        host.surveys.append(survey(replace(snapshot, gpus=gpus), self._need))

    def has_judged(self, name: str) -> bool:
        host = self._hosts.get(name)
        if host is None:
            return False
        return bool(host.error) or len(host.surveys) == self._samples

    def of(self, name: str) -> Vacancy:
        host = self._hosts.get(name)
        if host is None:
            return Vacancy(name, [], [], "no answer")
        latest = host.surveys[-1]
        steady = {offer.uuid for offer in latest.offers}
        for earlier in host.surveys:
            steady.intersection_update(offer.uuid for offer in earlier.offers)
        offers = [offer for offer in latest.offers if offer.uuid in steady]
        return Vacancy(name, offers, latest.refusals, host.error)


def _error_of(snapshot: Snapshot) -> str | None:
    if snapshot.error:
        return snapshot.error
    if any(gpu.is_late for gpu in snapshot.gpus):
        return "the NVIDIA driver has not answered for every GPU"
    errors = {gpu.error for gpu in snapshot.gpus}
    if errors and errors <= {NOT_RESPONDING, DRIVER_NOT_RESPONDING}:
        return "the NVIDIA driver is not responding"
    return None
