"""Holds gputui's samples against nvidia-smi's, which were taken before, between and after them."""

from __future__ import annotations

from typing import Optional, Union

from msgspec import Struct

from gputui.doctor.figures import LISTED, TOLERANCES, Key, Sample, Value


class Comparison(Struct):
    subject: str
    figure: str
    gputui: Union[float, str, None]
    nvidia_smi: Union[float, str, None]
    differs: Optional[bool]  # None if nvidia-smi does not give it


def compare(ours: list[Sample], theirs: list[Sample]) -> list[Comparison]:
    keys: dict[Key, None] = {}
    for sample in ours + theirs:
        keys.update(dict.fromkeys(sample))
    comparisons = []
    for key in keys:
        our_values, their_values = _values(key, ours), _values(key, theirs)
        differs = _differs(our_values, their_values, TOLERANCES.get(key.figure, 0))
        if key.subject.startswith("PID") and not _is_comparable(key, ours, theirs):
            differs = None
        comparisons.append(Comparison(*key, _last(our_values), _last(their_values), differs))
    return comparisons


def _values(key: Key, samples: list[Sample]) -> list[Value]:
    """The known ones."""
    if key.figure == LISTED:
        return [sample.get(key, "no") for sample in samples]
    return [sample[key] for sample in samples if sample.get(key) is not None]


def _last(values: list[Value]) -> Value:
    if not values:
        return None
    return values[-1]


def _is_comparable(key: Key, ours: list[Sample], theirs: list[Sample]) -> bool:
    """Not a process that came or went, nor one on a slice that nvidia-smi may not query."""
    listed = Key(key.subject, LISTED)
    if all(listed in sample for sample in theirs):
        return True
    has_slices = any(":" in other.subject for other in ours[0])
    return not has_slices and all(listed in sample for sample in ours)


def _differs(ours: list[Value], theirs: list[Value], tolerance: float) -> bool | None:
    if not theirs:
        return None
    if set(ours) & set(theirs):
        return False
    our_numbers, their_numbers = _numbers(ours), _numbers(theirs)
    if not our_numbers or not their_numbers:
        return True
    # A figure that moves may be as far from the other's as it gets from itself.
    movement = max(_spread(our_numbers), _spread(their_numbers))
    gap = max(min(our_numbers) - max(their_numbers), min(their_numbers) - max(our_numbers))
    return gap > tolerance + movement


def _numbers(values: list[Value]) -> list[float]:
    return [value for value in values if isinstance(value, (int, float))]


def _spread(numbers: list[float]) -> float:
    return max(numbers) - min(numbers)
