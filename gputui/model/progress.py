"""How far a job has got, as its log tells it. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

import math
from typing import Optional

from msgspec import Struct

from gputui.base import units
from gputui.model import thresholds
from gputui.model.types import Amount, Count, Whole


class Progress(Struct, frozen=True, gc=False):
    step: Count = None  # the epoch, where the log counts nothing smaller
    total: Count = None
    epoch: Amount = None  # as the log numbers it, which may be from 0 or in fractions
    steps_per_second: Amount = None
    seconds_left: Count = None  # of the whole job, never of one epoch
    loss: Optional[float] = None  # None if it is not finite
    epochs: Count = None
    is_per_epoch: bool = False  # `step` and `total` count within one epoch
    steps_seen: Whole = 0  # since gputui began to follow. It never falls.
    is_rate_measured: bool = False  # or else it is the log's own
    step_age_seconds: Count = None  # since any counter in the log advanced
    bad_losses: Count = None  # the latest that were NaN or infinite, in a row
    first_step: Count = None  # the first that was seen, which tells a resumed job

    @property
    def share(self) -> float | None:
        """Of the job, or of the epoch if `is_per_epoch`."""
        if self.step is None or not self.total:
            return None
        return min(self.step / self.total, 1)

    @property
    def is_finished(self) -> bool:
        is_last_epoch = self.epochs is not None and (self.epoch or 0) >= self.epochs - 1
        return self.share == 1 and (not self.is_per_epoch or is_last_epoch)

    @property
    def job_share(self) -> float | None:
        return None if self.is_per_epoch else self.share

    def brief(self) -> str:
        """For a column: "41% 5h10m", "ep 6 41%" or "13280"."""
        parts = []
        if self.is_per_epoch or self.step is None:
            parts.append("ep" if self.epoch is None else f"ep {self._epoch_number()}")
        if self.step is not None:
            parts.append(str(self.step) if self.share is None else _percent(self.share))
        if self.seconds_left:
            parts.append(units.age(self.seconds_left))
        return " ".join(parts)

    def headline(self) -> str:
        """For a title: "41%, 5h10m to go"."""
        parts = [
            self._position() if self.share is None or self.is_per_epoch else _percent(self.share)
        ]
        if self.seconds_left:
            parts.append(f"{units.age(self.seconds_left)} to go")
        return ", ".join(parts)

    def standstill(self, utilization_percent: float | None) -> str | None:
        """Such as "no step for 6m". Some logs are written rarely, so its GPUs must rest too."""
        rests = (
            utilization_percent is not None and utilization_percent <= thresholds.RESTING_PERCENT
        )
        if (
            not rests
            or self.is_finished
            or (self.step_age_seconds or 0) < thresholds.STANDSTILL_SECONDS
        ):
            return None
        return f"no step for {units.age(self.step_age_seconds)}"

    def in_words(self) -> str:
        """All of it: "step 820 of 2,000 (41%), 2.0 steps/s, 9m to go, loss 3.13"."""
        parts = [self._position()]
        if self.steps_per_second:
            parts.append(rate_text(self.steps_per_second))
        if self.seconds_left:
            parts.append(f"{units.age(self.seconds_left)} to go")
        if self.bad_losses:
            parts.append("loss NaN or infinite")
        elif self.loss is not None:
            parts.append(f"loss {significant(self.loss)}")
        return ", ".join(parts)

    def _epoch_number(self) -> str:
        return f"{round(self.epoch or 0, 2):g}"

    def _position(self) -> str:
        epoch = "an epoch"
        if self.epoch is not None:
            epoch = f"epoch {self._epoch_number()}" + (f" of {self.epochs}" if self.epochs else "")
        if self.step is None:
            return epoch
        position = f"step {self.step:,}"
        if self.total:
            position += f" of {self.total:,}"
        if self.is_per_epoch:
            return f"{position} in {epoch}"
        return position if self.share is None else f"{position} ({_percent(self.share)})"


def _percent(share: float) -> str:
    """Rounded down, so that 100% means done."""
    return f"{math.floor(round(share * 100, 6))}%"


def significant(value: float | None) -> str:
    return units.UNKNOWN if value is None else f"{value:.{4 if abs(value) < 1000 else 6}g}"


def rate_text(steps_per_second: float | None) -> str:
    if steps_per_second is None:
        return units.UNKNOWN
    if 0 < steps_per_second < 0.1:
        return f"{units.duration(1 / steps_per_second)} a step"
    decimals = 2 if steps_per_second < 1 else int(steps_per_second < 100)
    return f"{steps_per_second:.{decimals}f} steps/s"
