"""The search of `gputui free`: follows hosts until one has enough GPUs that stay free."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gputui.availability.offers import HostOffers, Need, most_on_offer, offers_of, users_by_device
from gputui.availability.turns import take_turn
from gputui.base import units
from gputui.base.errors import NEGATIVE_ANSWER, Failure
from gputui.base.text import counted
from gputui.findings import xids
from gputui.model.gpu import Gpu
from gputui.model.snapshot import Snapshot

_STEADY_SAMPLES = 3  # a job may leave its GPU for a moment between two steps
_RESERVED = "kept for a job of yours that is starting"
_NOT_OUR_TURN = "another `gputui free` of yours is stopped in the middle of its turn"


class TooFewGpus(Failure):
    status = NEGATIVE_ANSWER


class Wish(NamedTuple):
    need: Need
    number: int | None = None  # None asks for one here, and for all there are on other hosts
    wait_seconds: float | None = None
    hosts: Sequence[str] = ()  # none means this node
    takes_turns: bool = True  # with the user's other callers

    @property
    def least(self) -> int:
        return self.number or 1

    @property
    def waits(self) -> bool:
        return self.wait_seconds is not None


class SteadyOffers:
    """One host's GPUs that were fit in each of its last samples."""

    def __init__(self, host: str, need: Need, samples: int) -> None:
        self._need = need
        self._latest = HostOffers(host, [], [], "no answer")
        self._recent: deque[set[str]] = deque(maxlen=samples)
        self._grave_xids: dict[str, tuple[int, ...]] = {}  # by GPU, since each comes only once

    def add(self, snapshot: Snapshot) -> None:
        gpus = tuple(map(self._with_earlier_xids, snapshot.gpus))
        self._latest = offers_of(replace(snapshot, gpus=gpus), self._need)
        self._recent.append({offer.uuid for offer in self._latest.offers})

    @property
    def is_judged(self) -> bool:
        has_failed = bool(self._recent and self._latest.error)
        return has_failed or len(self._recent) == self._recent.maxlen

    def current(self) -> HostOffers:
        steady = [
            offer
            for offer in self._latest.offers
            if all(offer.uuid in uuids for uuids in self._recent)
        ]
        return self._latest._replace(offers=steady)

    def _with_earlier_xids(self, gpu: Gpu) -> Gpu:
        if any(map(xids.is_fault_of_the_gpu, gpu.xids)):
            self._grave_xids[gpu.key] = gpu.xids
        return replace(gpu, xids=self._grave_xids.get(gpu.key, ()))


def search(
    snapshots: Iterable[Snapshot], wish: Wish, warn: Callable[[str], None]
) -> list[HostOffers]:
    """The hosts that have enough, best first. `snapshots` end when the time to wait is up."""
    samples = _STEADY_SAMPLES if wish.waits else 1
    hosts = {name: SteadyOffers(name, wish.need, samples) for name in wish.hosts}
    users: dict[str, frozenset[int]] = {}
    found: list[HostOffers] | None = None
    for place, snapshot in enumerate(snapshots):
        if place == 0 and wish.waits:
            _refuse_an_endless_wait(snapshot, wish)
            warn(_waiting_message(wish))
        if snapshot.host not in hosts:
            hosts[snapshot.host] = SteadyOffers(snapshot.host, wish.need, samples)
        hosts[snapshot.host].add(snapshot)
        users.update(users_by_device(snapshot))
        if not all(host.is_judged for host in hosts.values()):
            continue
        found = _allot([host.current() for host in hosts.values()], users, wish, warn)
        if _with_enough(found, wish) or not wish.waits:
            break
    if found is None:  # the time was too short for every host to be judged
        found = _allot([host.current() for host in hosts.values()], users, wish, warn)
    return _conclude(found, wish, warn)


def _allot(
    found: list[HostOffers],
    users: Mapping[str, frozenset[int]],
    wish: Wish,
    warn: Callable[[str], None],
) -> list[HostOffers]:
    """Leaves out what is reserved. A waiter reserves the best that is left, if it is enough."""
    if not wish.takes_turns:
        return found
    left = found
    try:
        with take_turn(users) as turn:
            left = [host.without(turn.reservations, _RESERVED) for host in found]
            if wish.waits and (enough := _with_enough(left, wish)):
                turn.reserve(enough[0].uuids)
    except TimeoutError:
        return [host.without(host.uuids, _NOT_OUR_TURN) for host in found]
    except OSError as error:
        if wish.waits and _with_enough(left, wish):
            warn(f"another waiter may get the same GPUs, since they cannot be reserved: {error}")
    return left


def _with_enough(found: list[HostOffers], wish: Wish) -> list[HostOffers]:
    """Best first, each with as many as were asked for."""
    most = wish.number if wish.hosts else wish.least
    enough = [host for host in found if len(host.offers) >= wish.least]
    enough.sort(key=HostOffers.rank)
    return [host._replace(offers=host.offers[:most]) for host in enough]


def _conclude(found: list[HostOffers], wish: Wish, warn: Callable[[str], None]) -> list[HostOffers]:
    enough = _with_enough(found, wish)
    for host in found:
        for reason in _reasons(host, only_surprises=bool(enough)):
            warn(f"{host.host}: {reason}" if wish.hosts else reason)
    if not enough:
        raise _shortage(found, wish)
    if wish.least > 1 and any(offer.is_slice for host in enough for offer in host.offers):
        warn(
            "these include a MIG slice, which CUDA may not combine with other devices in one process."
        )
    return enough


def _reasons(host: HostOffers, only_surprises: bool) -> list[str]:
    devices_by_reason = defaultdict(list)
    for refusal in host.refusals:
        if not (only_surprises and refusal.is_obvious):
            devices_by_reason[refusal.reason].append(refusal.device)
    if host.error and not devices_by_reason:
        return [host.error]
    return [
        f"passed over {'GPUs' if devices[1:] else 'GPU'} {', '.join(devices)}: {reason}"
        for reason, devices in devices_by_reason.items()
    ]


def _shortage(found: list[HostOffers], wish: Wish) -> Failure:
    asked = f"asked for {counted(wish.least, 'GPU')}"
    if wish.waits:
        asked = f"the time is up: {asked}"
    if any(host.error for host in found):
        text = f"{asked}, but cannot tell if there are enough, since not all could be read."
        return TooFewGpus(text) if wish.waits else Failure(text)
    most = max((len(host.offers) for host in found), default=0)
    place = " on any one host" if wish.hosts and most else ""
    text = f"{asked}, but found {most or 'none'} {_condition(wish.need)}{place}."
    if not wish.waits and wish.need.memory_bytes is None:
        text += " With --memory SIZE, a GPU in use counts if it has that much room; --wait waits for one."
    return TooFewGpus(text)


def _refuse_an_endless_wait(snapshot: Snapshot, wish: Wish) -> None:
    if wish.hosts or wish.wait_seconds != math.inf or not snapshot.gpus:
        return
    most = most_on_offer(snapshot, wish.need)
    if most < wish.least:
        asked = f"asked for {counted(wish.least, 'GPU')} {_condition(wish.need)}"
        at_best = f"even an idle node would have {most or 'none'}"
        raise TooFewGpus(f"{asked}, but {at_best}, so waiting cannot help.")


def _waiting_message(wish: Wish) -> str:
    text = f"waiting until it finds {counted(wish.least, 'GPU')} {_condition(wish.need)}"
    if wish.hosts:
        text += " on one host"
    if wish.wait_seconds != math.inf:
        text += f", for up to {units.duration(wish.wait_seconds)}"
    return text


def _condition(need: Need) -> str:
    text = "free"
    if need.memory_bytes is not None:
        text = f"with {units.size(need.memory_bytes)} of room"
    if need.allowed is not None:
        text += " within CUDA_VISIBLE_DEVICES"
    return text
