"""The kinds of number in a snapshot, with the ranges that decoding checks."""

from __future__ import annotations

from typing import Annotated, Optional, Union

from msgspec import Meta

Whole = Annotated[int, Meta(ge=0, le=2**62)]
Count = Optional[Whole]
Amount = Union[Whole, Annotated[float, Meta(ge=0, le=2**62)], None]
Percent = Union[Annotated[int, Meta(ge=0, le=100)], Annotated[float, Meta(ge=0, le=100)], None]
