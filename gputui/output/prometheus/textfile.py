"""A file for node_exporter's textfile collector, kept current while recording."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gputui.base.errors import BadUsage, Failure
from gputui.findings.analysis import Analysis
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.model.thresholds import PATIENCE_SECONDS
from gputui.output.prometheus.exposition import exposition

_SUFFIX = ".prom"
_READABLE_BY_ALL = 0o644  # node_exporter runs under an account of its own


class Textfile:
    """Close it in the end: node_exporter would go on serving a file that nobody updates."""

    def __init__(
        self,
        name: str,
        query: Query,
        host_count: int,
        warn: Callable[[str], None],
        patience: float = PATIENCE_SECONDS,
    ) -> None:
        self._path = Path(name).expanduser()
        self._query = query
        self._host_count = host_count
        self._warn = warn
        self._analysis = Analysis(patience)
        self._latest: dict[str, Snapshot] = {}
        self._unwritten: set[str] = set()
        self._check_name()
        try:
            self._replace(b"")
        except OSError as error:
            raise Failure(f"{self._cannot_write(error)} Choose another with --textfile.") from None

    def add(self, snapshot: Snapshot) -> None:
        """Writes once in each round of the hosts. A failure only warns: recording goes on."""
        self._analysis.add(snapshot)
        self._latest[snapshot.host] = snapshot
        is_next_round = snapshot.host in self._unwritten
        self._unwritten.add(snapshot.host)
        if not is_next_round and len(self._unwritten) < self._host_count:
            return
        self._unwritten.clear()
        shown = [self._analysis.shown(latest, self._query) for latest in self._latest.values()]
        try:
            self._replace(exposition(shown))
        except OSError as error:
            self._warn(self._cannot_write(error))
            self.close()  # no figures are better than old ones

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _check_name(self) -> None:
        path = self._path
        if path.is_dir():
            example = path / "gputui.prom"
            raise BadUsage(f"--textfile: {path} is a folder. Name a file in it: {example}.")
        if path.suffix == _SUFFIX:
            return
        if os.path.lexists(path):
            advice = f"Choose a name that ends in {_SUFFIX}."
            raise BadUsage(f"--textfile: {path} exists, and would be lost. {advice}")
        self._warn(f"node_exporter will ignore {path}, since its name does not end in {_SUFFIX}")

    def _replace(self, text: bytes) -> None:
        descriptor, draft = tempfile.mkstemp(".tmp", f".{self._path.name}.", self._path.parent)
        try:
            with open(descriptor, "wb") as file:
                os.fchmod(descriptor, _READABLE_BY_ALL)
                file.write(text)
            os.replace(draft, self._path)
        except OSError:
            os.unlink(draft)
            raise

    def _cannot_write(self, error: OSError) -> str:
        return f"cannot write {self._path}: {error.strerror}."
