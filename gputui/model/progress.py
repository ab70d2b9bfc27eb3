"""How far a job has got, as its log tells it. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct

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
