"""The MIG slices that each card can be split into.

The driver lists them only while MIG is on, and logs never do, so they go by name and size.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from gputui.base.units import GIB
from gputui.model.gpu import Gpu


class Profile(NamedTuple):
    name: str
    memory_bytes: int  # that a program can count on
    compute_share: float  # of the whole card


class _Card(NamedTuple):
    models: str  # a pattern for a whole word of its name
    gigabytes: int
    compute_units: int
    profiles: str


# From the MIG configuration in NVIDIA's gpu-operator.
_CARDS = (
    _Card("A30", 24, 4, "1g.6gb 2g.12gb"),
    _Card("A100|A800", 40, 7, "1g.5gb 2g.10gb 3g.20gb 4g.20gb"),
    _Card("A100|A800|H100|H800", 80, 7, "1g.10gb 2g.20gb 3g.40gb 4g.40gb"),
    _Card("H100 NVL|H800 NVL", 94, 7, "1g.12gb 2g.24gb 3g.47gb 4g.47gb"),
    _Card("GH200", 96, 7, "1g.12gb 2g.24gb 3g.48gb 4g.48gb"),
    _Card("H200", 141, 7, "1g.18gb 2g.35gb 3g.71gb 4g.71gb"),
    _Card("B200", 180, 7, "1g.23gb 2g.45gb 3g.90gb 4g.90gb"),
    _Card("GB200", 186, 7, "1g.23gb 2g.47gb 3g.93gb 4g.93gb"),
)
_SIZE_TOLERANCE = 0.03
# A slice has less than its name says: a 1g.18gb has 16 GiB, and a 3g.40gb has 39.25.
_MOST_WITHHELD_SHARE = 0.12
_MOST_WITHHELD_GIB = 2.5


def profiles_of(gpu: Gpu) -> list[Profile]:
    """Smallest first. There are none for a card that has no MIG, or that is not known."""
    for card in _CARDS:
        if _is_card(gpu, card):
            return [_profile(name, card) for name in card.profiles.split()]
    return []


def _is_card(gpu: Gpu, card: _Card) -> bool:
    if not gpu.name or not gpu.memory_total_bytes:
        return False
    size_ratio = gpu.memory_total_bytes / (card.gigabytes * GIB)
    if abs(size_ratio - 1) > _SIZE_TOLERANCE:
        return False
    return re.search(rf"\b({card.models})\b", gpu.name) is not None


def _profile(name: str, card: _Card) -> Profile:
    units, gigabytes = map(int, re.findall(r"\d+", name))
    withheld = min(gigabytes * _MOST_WITHHELD_SHARE, _MOST_WITHHELD_GIB)
    return Profile(name, round((gigabytes - withheld) * GIB), units / card.compute_units)
