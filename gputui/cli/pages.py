"""`gputui report --html`. Nothing but a page is ever written over."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gputui.base.errors import BadUsage, Failure
from gputui.base.text import counted, listed
from gputui.output import console
from gputui.output.html.array import array_html
from gputui.output.html.comparison import comparison_html
from gputui.output.html.index import Listed, index_html
from gputui.output.html.markup import GENERATOR
from gputui.output.html.page import JobPage
from gputui.recording.catalog import ShowProgress
from gputui.recording.format import safe_name
from gputui.recording.selection import Selection
from gputui.recording.summary import Entry
from gputui.report.array import ArrayReport
from gputui.report.comparison import Comparison
from gputui.report.figures import Report
from gputui.report.recorded import Recorded, Reported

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
        self.is_folder = target.endswith("/") or os.path.isdir(self._path)
        is_named_so = target == _STANDARD_OUTPUT or self._path.suffix.lower() in _SUFFIXES
        self._is_file = not self.is_folder and (is_named_so or os.path.exists(self._path))
        if target != _STANDARD_OUTPUT:
            _check_replaceable(self._first_page())

    def _first_page(self) -> Path:
        if self.is_folder:
            return self._path / _INDEX
        return self._path

    def takes_list(self, jobs: Sequence[Entry]) -> bool:
        if self._is_file and len(jobs) > 1:
            raise BadUsage(
                f"--html: there are {len(jobs):,} jobs, and a file holds one. Add --last, --all or --job "
                f"{jobs[0].name}, or name a folder for a page of each."
            )
        return bool(jobs) and not self._is_file

    def write_one(self, recorded: Recorded, selection: Selection, progress: ShowProgress) -> None:
        reported = recorded.build_report(selection, progress, for_a_page=True)
        if reported is None:
            raise selection.no_match(recorded.place)
        self.write_page(self._page(reported).html())

    def write_list(
        self,
        recorded: Recorded,
        selection: Selection,
        jobs: Sequence[Entry],
        progress: ShowProgress,
    ) -> None:
        written = self._write_each(recorded, selection, jobs, progress)
        rows = [Listed(job, name, report.findings) for job, name, report in written if report]
        if not rows:
            raise selection.no_match(recorded.place)
        _write(self._path / _INDEX, index_html(self._marked("GPU jobs"), rows))
        console.warn(f"wrote {self._path / _INDEX} and {counted(len(rows), 'page')}")

    def write_array(self, array: ArrayReport, links: Mapping[str, str]) -> None:
        self.write_page(array_html(self._marked(array.title), array, links))

    def write_comparison(self, comparison: Comparison) -> None:
        title = f"{listed((run.job for run in comparison.runs), 4)}, compared"
        self.write_page(comparison_html(self._marked(title), comparison))

    def write_elements(
        self,
        recorded: Recorded,
        selection: Selection,
        jobs: Sequence[Entry],
        progress: ShowProgress,
    ) -> tuple[list[Report | None], dict[str, str]]:
        """In a folder, each gets a page. Returns their reports, and those pages by job."""
        written = self._write_each(recorded, selection, jobs, progress)
        links = {job.name: name for job, name, report in written if report}
        return [report for _, _, report in written], links

    def write_page(self, html: bytes) -> None:
        if self._target == _STANDARD_OUTPUT:
            console.write(html)
        else:
            _write(self._first_page(), html)
            console.warn(f"wrote {self._first_page()}")

    def _write_each(
        self,
        recorded: Recorded,
        selection: Selection,
        jobs: Sequence[Entry],
        progress: ShowProgress,
    ) -> list[tuple[Entry, str, Report | None]]:
        if len(jobs) > MOST_PAGES:
            problem = f"{len(jobs):,} jobs are more than {MOST_PAGES:,} pages"
            raise BadUsage(f"--html: {problem}. Use --since or --user.")
        names = _page_names(job.id for job in jobs)
        for name in names:
            _check_replaceable(self._path / name)
        written = []
        reports = recorded.each_report(selection, jobs, progress, for_a_page=True)
        for (job, reported), name in zip(reports, names):
            if reported:
                _write(self._path / name, self._page(reported, _INDEX).html())
            written.append((job, name, reported.report if reported else None))
        return written

    def _page(self, reported: Reported, list_address: str | None = None) -> JobPage:
        return JobPage(reported._replace(title=self._marked(reported.title)), list_address)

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
