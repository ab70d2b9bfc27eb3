"""The table's arrangement, as the user saved it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Optional

import msgspec

from gputui.base.errors import Failure
from gputui.base.text import clean
from gputui.model.columns import Column, column_named
from gputui.model.table import Grouping, Order, TableSettings

_VERSION = 1
_LARGEST_BYTES = 64 * 1024


class _Settings(msgspec.Struct):
    """The file's format. Keys that a later version adds are ignored."""

    version: int = _VERSION
    columns: tuple[str, ...] = ()
    sort: Optional[str] = None
    reverse: bool = False
    group: str = Grouping.NONE.value


def settings_path() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "gputui", "settings.json")


def _column(name: str) -> Column:
    column = column_named(name)
    if column is None:
        raise ValueError(f"'{name}' is not a column")
    return column


def _read(path: Path) -> TableSettings:
    with path.open("rb") as file:
        data = file.read(_LARGEST_BYTES + 1)
    if len(data) > _LARGEST_BYTES:
        raise ValueError(f"it is larger than the limit of {_LARGEST_BYTES // 1024} KiB")
    settings = msgspec.json.decode(data.decode("utf-8-sig"), type=_Settings)
    if settings.version > _VERSION:
        raise ValueError("a newer gputui wrote it")
    order = Order(reverse=settings.reverse)
    if settings.sort:
        order = Order(_column(settings.sort), settings.reverse)
    grouping = Grouping(settings.group.strip().lower())
    return TableSettings(order, grouping, tuple(map(_column, settings.columns)))


def load() -> TableSettings:
    path = settings_path()
    try:
        return _read(path)
    except FileNotFoundError:
        return TableSettings()
    except OSError as error:
        reason = error.strerror
    except RecursionError:
        reason = "it is nested too deeply"
    except (ValueError, msgspec.DecodeError) as error:
        reason = str(error)
    raise Failure(clean(f"{path} is ignored, and the defaults are used: {reason}."))


def save(table_settings: TableSettings) -> Path:
    order = table_settings.order
    settings = _Settings(reverse=order.reverse, group=table_settings.grouping.value)
    settings.columns = tuple(column.name for column in table_settings.columns)
    if order.column:
        settings.sort = order.column.name
    path = settings_path().resolve()  # people link their dotfiles
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(settings)) + b"\n")
        draft.replace(path)
    except OSError as error:
        raise Failure(clean(f"Cannot save {path}: {error.strerror}.")) from None
    return path
