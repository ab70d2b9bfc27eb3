"""`gputui report --html`. Nothing but a page is ever written over."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from gputui.base.errors import BadUsage, Failure
from gputui.base.text import counted
from gputui.output import console
from gputui.output.html.index import Listed, index_html
from gputui.output.html.markup import GENERATOR
from gputui.output.html.page import JobPage
from gputui.recording.by_job import parts_by_job
from gputui.recording.catalog import ShowProgress
from gputui.recording.format import safe_name
from gputui.recording.selection import Selection
from gputui.recording.spool import scratch_file
from gputui.recording.summary import Entry
from gputui.report.recorded import Recorded

MOST_PAGES = 2000
_STANDARD_OUTPUT = "-"
_INDEX = "index.html"
_SUFFIXES = (".html", ".htm")
_HEAD_BYTES = 200


class Pages:
    def __init__(self, target: str, is_demo: bool) -> None:
        if not target:
            raise BadUsage("--html: give the name of a file or a folder.")
        self._target = target
        self._path = Path(os.path.expanduser(target))
        self._is_demo = is_demo
        self._is_folder = target.endswith("/") or os.path.isdir(self._path)
        is_named_so = target == _STANDARD_OUTPUT or self._path.suffix.lower() in _SUFFIXES
        self._is_file = not self._is_folder and (is_named_so or os.path.exists(self._path))
        if target != _STANDARD_OUTPUT:
            _check_replaceable(self._first_page())

    def _first_page(self) -> Path:
        if self._is_folder:
            return self._path / _INDEX
        return self._path

    def takes_list(self, jobs: Sequence[Entry]) -> bool:
        if self._is_file and len(jobs) > 1:
            raise BadUsage(
                f"--html: there are {len(jobs):,} jobs, and a file holds one. Add --last, --all or --job "
                f"{jobs[0].array_job or jobs[0].id}, or name a folder for a page of each."
            )
        return bool(jobs) and not self._is_file

    def write_one(self, recorded: Recorded, selection: Selection, progress: ShowProgress) -> None:
        page = self._page(recorded, selection, progress)
        if page is None:
            raise selection.no_match(recorded.place)
        if self._target == _STANDARD_OUTPUT:
            console.write(page.html())
        else:
            _write(self._first_page(), page.html())
            console.warn(f"wrote {self._first_page()}")

    def write_list(
        self,
        recorded: Recorded,
        selection: Selection,
        jobs: Sequence[Entry],
        progress: ShowProgress,
    ) -> None:
        if len(jobs) > MOST_PAGES:
            problem = f"{len(jobs):,} jobs are more than {MOST_PAGES:,} pages"
            raise BadUsage(f"--html: {problem}. Use --since or --user.")
        names = _page_names(job.id for job in jobs)
        for name in names:
            _check_replaceable(self._path / name)
        listed = []
        with scratch_file() as scratch:
            parts = parts_by_job(recorded.parts, selection, jobs, scratch, recorded.warn, progress)
            for done, (job, name) in enumerate(zip(jobs, names)):
                progress(done / len(jobs))
                own = recorded._replace(parts=parts[job.id])
                page = self._page(own, selection.only(job), lambda _: None)
                if page:
                    _write(self._path / name, page._replace(list_address=_INDEX).html())
                    listed.append(Listed(job, name, page.reported.report.findings))
        if not listed:
            raise selection.no_match(recorded.place)
        _write(self._path / _INDEX, index_html(self._marked("GPU jobs"), listed))
        console.warn(f"wrote {self._path / _INDEX} and {counted(len(listed), 'page')}")

    def _page(
        self, recorded: Recorded, selection: Selection, progress: ShowProgress
    ) -> JobPage | None:
        reported = recorded.build_report(selection, progress, for_a_page=True)
        if reported is None:
            return None
        return JobPage(reported._replace(title=self._marked(reported.title)))

    def _marked(self, title: str) -> str:
        if self._is_demo:
            return f"{title} (demo)"
        return title


def _page_names(ids: Iterable[str]) -> list[str]:
    """Distinct even where a disk ignores case."""
    names: dict[str, str] = {}
    for job in ids:
        stem = "job-" + safe_name(job)
        name, number = f"{stem}.html", 1
        while name.lower() in names:
            number += 1
            name = f"{stem}_{number}.html"
        names[name.lower()] = name
    return list(names.values())


def _check_replaceable(path: Path) -> None:
    try:
        if not path.is_file():
            return
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
    if head and GENERATOR.encode() not in head:
        advice = "Give another name, or remove it."
        raise BadUsage(f"--html: {path} exists and is not one of gputui's pages. {advice}")


def _write(path: Path, html: bytes) -> None:
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        path.write_bytes(html)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
