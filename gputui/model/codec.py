"""The one encoding behind --json, the remote stream and recordings."""

from __future__ import annotations

import re
from datetime import datetime
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from gputui.base.clock import Instant
from gputui.base.text import clean
from gputui.base.units import MIB
from gputui.model.snapshot import VERSION, Snapshot

MAX_LINE_BYTES = 16 * MIB
LINE_TOO_LONG = f"a line is longer than the limit of {MAX_LINE_BYTES // MIB} MiB"
T = TypeVar("T")

_ESCAPED_CONTROL = re.compile(rb"\\[bfnrtu]")


class Unreadable(ValueError):
    pass


class TooNew(Unreadable):
    def __init__(self, version: int) -> None:
        problem = f"format version {version} is newer than this gputui reads ({VERSION})"
        super().__init__(f"{problem}; upgrade gputui")


class _Versioned(msgspec.Struct):
    version: int


def _instant(_: type, text: Any) -> Instant:
    return Instant.of(msgspec.convert(text, datetime))


_encoder = msgspec.json.Encoder(enc_hook=Instant.iso)


def encode(value: object) -> bytes:
    return _encoder.encode(value) + b"\n"


@cache
def _decoder(kind: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_instant)


def _cleaned(value: Any) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, dict):
        return {clean(key): _cleaned(item) for key, item in value.items()}
    return value


def decode(line: bytes, kind: type[T]) -> T:
    """Checks types and ranges, ignores unknown keys, and cleans every string."""
    try:
        has_raw_bytes = not line.isascii() or b"\x7f" in line
        if has_raw_bytes or (b"\\" in line and _ESCAPED_CONTROL.search(line)):
            line = msgspec.json.encode(_cleaned(msgspec.json.decode(line)))
        value: T = _decoder(cast("type", kind)).decode(line)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise Unreadable(clean(str(error))[:200]) from None
    return value


def decode_versioned(line: bytes, kind: type[T]) -> T:
    """Refuses a newer format by its number, even if nothing else of it can be understood."""
    try:
        value = decode(line, kind)
    except Unreadable as error:
        try:
            version = decode(line, _Versioned).version
        except Unreadable:
            version = VERSION
        raise (TooNew(version) if version > VERSION else error) from None
    if (version := getattr(value, "version", VERSION)) > VERSION:
        raise TooNew(version)
    return value


def decode_snapshot(line: bytes) -> Snapshot:
    return decode_versioned(line, Snapshot)
