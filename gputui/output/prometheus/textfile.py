"""A file for node_exporter's textfile collector, kept current while recording."""

from __future__ import annotations

import errno
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gputui.base.errors import BadUsage, Failure
from gputui.model.privacy import public
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.output.prometheus.exposition import exposition

_SUFFIX = ".prom"
_READABLE_BY_ALL = 0o644  # node_exporter runs under an account of its own
_OUR_LINES = (b"gputui_", b"# HELP gputui_", b"# TYPE gputui_")
_LONGEST_LINE = 65536


class Textfile:
    """Close it in the end: node_exporter would go on serving a file that nobody updates."""

    def __init__(
        self,
        name: str,
        query: Query,
        host_count: int,
        warn: Callable[[str], None],
    ) -> None:
        self._path = Path(name).expanduser()
        self._query = query
        self._host_count = host_count
        self._warn = warn
        self._latest: dict[str, Snapshot] = {}
        self._unwritten: set[str] = set()
        self._has_written = False
        try:
            self._check_name()
            tempfile.TemporaryFile(dir=self._path.parent).close()
        except OSError as error:
            raise Failure(f"{self._cannot_write(error)} Choose another with --textfile.") from None

    def add(self, snapshot: Snapshot) -> None:
        """Writes once in each round of the hosts. A failure only warns: recording goes on."""
        self._latest[snapshot.host] = snapshot
        is_next_round = snapshot.host in self._unwritten
        self._unwritten.add(snapshot.host)
        if not is_next_round and len(self._unwritten) < self._host_count:
            return
        self._unwritten.clear()
        shown = [self._query.shown(latest) for latest in self._latest.values()]
        # Everyone can read the file. Of a finding it gives no words, so those can stay.
        shown = [replace(public(each), findings=each.findings) for each in shown]
        try:
            self._replace(exposition(shown))
        except OSError as error:
            self._warn(self._cannot_write(error))
            self.close()  # no figures are better than old ones

    def close(self) -> None:
        with suppress(OSError):
            if self._has_written and not _is_foreign(self._path):
                self._path.unlink()

    def _check_name(self) -> None:
        path = self._path
        if path.is_dir():
            example = path / "gputui.prom"
            raise BadUsage(f"--textfile: {path} is a folder. Name a file in it: {example}.")
        is_misnamed = path.suffix != _SUFFIX
        if _is_foreign(path) or (is_misnamed and path.exists()):
            problem = f"{path} is not gputui's, and would be lost"
            raise BadUsage(f"--textfile: {problem}. Choose a new name that ends in {_SUFFIX}.")
        if is_misnamed:
            self._warn(f"node_exporter will ignore {path}, since it does not end in {_SUFFIX}")

    def _replace(self, text: bytes) -> None:
        if _is_foreign(self._path):
            raise OSError(errno.EEXIST, "another program has written to it")
        descriptor, draft = tempfile.mkstemp(".tmp", f".{self._path.name}.", self._path.parent)
        try:
            with open(descriptor, "wb") as file:
                os.fchmod(descriptor, _READABLE_BY_ALL)
                file.write(text)
            os.replace(draft, self._path)
        except OSError:
            os.unlink(draft)
            raise
        self._has_written = True

    def _cannot_write(self, error: OSError) -> str:
        return f"cannot write {self._path}: {error.strerror}."


def _is_foreign(path: Path) -> bool:
    """Whether anything but gputui's metrics is there."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return True
        with path.open("rb") as file:
            while line := file.readline(_LONGEST_LINE):
                if not line.startswith(_OUR_LINES):
                    return True
    except FileNotFoundError:
        pass
    return False
