"""Whether a figure stands out from others of its kind, or from its own variation."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median, stdev
from typing import NamedTuple, Optional

from msgspec import Struct
from msgspec.structs import replace

from gputui.model import thresholds

HIGHER, LOWER, WITHIN_VARIATION, TOO_SHORT = "higher", "lower", "within_variation", "too_short"


class Outlier(NamedTuple):
    place: int
    value: float
    usual: float

    @property
    def weight(self) -> float:
        """Up to 1, for the oddest."""
        return abs(self.value - self.usual) / max(self.value, self.usual)


def outliers(values: Sequence[float | None], least_difference: float) -> list[Outlier]:
    known = {place: value for place, value in enumerate(values) if value is not None}
    if len(known) < thresholds.FEWEST_PEERS:
        return []
    usual = median(known.values())
    allowed = max(usual * thresholds.ODD_SHARE, least_difference)
    found = [Outlier(*item, usual) for item in known.items() if abs(item[1] - usual) > allowed]
    if len(found) >= len(known) / 2:
        return []  # there is no usual value
    return found


class Measure(Struct):
    """One figure of one run. Field names are the JSON keys."""

    value: Optional[float] = None
    variation: Optional[float] = None  # None if the run is too short to show it
    ratio: Optional[float] = None  # to the first run's
    verdict: Optional[str] = None  # against the first run

    @classmethod
    def of(cls, value: float | None, stretches: Sequence[float]) -> Measure:
        """`stretches` are the same figure over equal parts of the run."""
        if value is None or len(stretches) < thresholds.FEWEST_STRETCHES:
            return cls(value)
        spread = thresholds.VARIATION_DEVIATIONS * stdev(stretches)
        return cls(value, max(spread, value * thresholds.LEAST_VARIATION_SHARE))

    def against(self, first: Measure) -> Measure:
        if self.value is None or first.value is None:
            return self
        difference = self.value - first.value
        if self.variation is None or first.variation is None:
            verdict = TOO_SHORT
        elif abs(difference) <= max(self.variation, first.variation):
            verdict = WITHIN_VARIATION
        else:
            verdict = HIGHER if difference > 0 else LOWER
        ratio = round(self.value / first.value, 3) if first.value else None
        return replace(self, ratio=ratio, verdict=verdict)

    @property
    def differs(self) -> bool:
        return self.verdict in (HIGHER, LOWER)
