"""The MIG slices that each card can be split into, and what smaller GPU would hold a job.

The driver lists them only while MIG is on, and logs never do, so they go by name and size.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from gputui.base.units import GIB
from gputui.model import thresholds
from gputui.model.gpu import Gpu


class SliceSize(NamedTuple):
    name: str
    memory_bytes: int  # that a program can count on
    compute_share: float  # of the whole card


class _Card(NamedTuple):
    models: str  # a pattern for a whole word of its name
    gigabytes: int
    shares: tuple[float, ...]  # of its multiprocessors, in a slice of 1g, 2g and so on
    profiles: str


def _shares(*multiprocessors: int, of: int) -> tuple[float, ...]:
    return tuple(count / of for count in multiprocessors)


# Some multiprocessors belong to no slice, so a 1g is less than a seventh.
_A30 = _shares(14, 28, of=56)
_A100 = _shares(14, 28, 42, 56, of=108)
_HOPPER = _shares(16, 32, 60, 64, of=132)
_B200 = _shares(18, 36, 54, 72, of=148)
# Where the counts are not known, shares that are lower than on any card above.
_SEVENTHS = (0.1, 0.2, 0.3, 0.4)
_QUARTERS = (0.22, 0.44)

# The profiles are from the MIG configuration in NVIDIA's gpu-operator. The first match counts.
_CARDS = (
    _Card("A30", 24, _A30, "1g.6gb 2g.12gb"),
    _Card("A100|A800", 40, _A100, "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb"),
    _Card("A100|A800", 80, _A100, "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb"),
    _Card("H100 PCIe|H800 PCIe", 80, _SEVENTHS, "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb"),
    _Card("H100|H800", 80, _HOPPER, "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb"),
    _Card("H100 NVL|H800 NVL", 94, _HOPPER, "1g.12gb 1g.24gb 2g.24gb 3g.47gb 4g.47gb"),
    _Card("H20", 96, _SEVENTHS, "1g.12gb 1g.24gb 2g.24gb 3g.48gb 4g.48gb"),
    _Card("GH200", 96, _HOPPER, "1g.12gb 1g.24gb 2g.24gb 3g.48gb 4g.48gb"),
    _Card("GH200", 144, _HOPPER, "1g.18gb 1g.36gb 2g.36gb 3g.72gb 4g.72gb"),
    _Card("H200", 141, _HOPPER, "1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb"),
    _Card("B200", 180, _B200, "1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb"),
    _Card("GB200", 186, _SEVENTHS, "1g.23gb 1g.47gb 2g.47gb 3g.93gb 4g.93gb"),
    _Card("B300", 269, _SEVENTHS, "1g.34gb 1g.67gb 2g.67gb 3g.135gb 4g.135gb"),
    _Card("GB300", 278, _SEVENTHS, "1g.35gb 1g.70gb 2g.70gb 3g.139gb 4g.139gb"),
    _Card("RTX PRO 6000", 96, _QUARTERS, "1g.24gb 2g.48gb"),
)
_SIZE_TOLERANCE = 0.03
# A slice has less than its name says, and a card's smallest lacks the most:
# a 1g.18gb has 16 GiB and a 1g.35gb about 30.5, while a 3g.40gb has 39.25.
_MOST_WITHHELD_SHARE = 0.13
_MOST_WITHHELD_GIB = 2.5  # of any but the smallest
_GB = 10**9


def smaller_gpu(
    gpu: Gpu, peak_bytes: float, total_bytes: float, utilization: float | None
) -> str | None:
    """What holds the peak with headroom, if that is well under `total_bytes`.

    A slice is named only from this card's own profiles, and only one with the compute that the job used.
    """
    needed = peak_bytes * thresholds.HEADROOM
    if needed > total_bytes * thresholds.SMALLER_GPU_SHARE:
        return None
    share_of_the_card = total_bytes / (gpu.memory_total_bytes or total_bytes)  # under 1 on a slice
    compute_share = (utilization or 0) / 100 * share_of_the_card * thresholds.HEADROOM
    for profile in profiles_of(gpu):
        holds_it = needed <= profile.memory_bytes < total_bytes * thresholds.SMALLER_SLICE_SHARE
        if holds_it and compute_share <= profile.compute_share:
            return f"a {profile.name} MIG slice"
    return None if gpu.instances else f"a GPU with at least {math.ceil(needed / _GB)} GB"


def profiles_of(gpu: Gpu) -> list[SliceSize]:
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


def _profile(name: str, card: _Card) -> SliceSize:
    units, gigabytes = map(int, re.findall(r"\d+", name))
    withheld = gigabytes * _MOST_WITHHELD_SHARE
    if not card.profiles.startswith(name):
        withheld = min(withheld, _MOST_WITHHELD_GIB)
    return SliceSize(name, round((gigabytes - withheld) * GIB), card.shares[units - 1])
