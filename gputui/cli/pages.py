"""`gputui report --html`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from gputui.base.errors import BadUsage
from gputui.base.text import counted
from gputui.cli.reporting import Reporting
from gputui.output import console
from gputui.output.html import files
from gputui.output.html.curves import Curves
from gputui.output.html.index import Listed, index_html
from gputui.output.html.page import Page
from gputui.recording.catalog import Progress
from gputui.recording.selection import Selection
from gputui.recording.summary import Entry

MOST_PAGES = 2000
_STANDARD_OUTPUT = "-"


class Pages:
    def __init__(self, target: str, is_demo: bool) -> None:
        if not target:
            raise BadUsage("--html: give the name of a file or a folder.")
        self._target = target
        self._path = Path(os.path.expanduser(target))
        self._is_demo = is_demo
        self._is_folder = target.endswith("/") or os.path.isdir(self._path)
        is_named_so = target == _STANDARD_OUTPUT or files.is_named_like_a_page(self._path)
        self._is_file = not self._is_folder and (is_named_so or os.path.exists(self._path))
        if target != _STANDARD_OUTPUT:
            files.check_replaceable(self._first_page())

    def _first_page(self) -> Path:
        if self._is_folder:
            return self._path / files.INDEX
        return self._path

    def takes_list(self, jobs: Sequence[Entry]) -> bool:
        if self._is_file and len(jobs) > 1:
            raise BadUsage(
                f"--html: there are {len(jobs):,} jobs, and a file holds one. Add --last, --all or --job "
                f"{jobs[0].array_job or jobs[0].id}, or name a folder for a page of each."
            )
        return bool(jobs) and not self._is_file

    def write_one(self, reporting: Reporting, selection: Selection, progress: Progress) -> None:
        page = self._page(reporting, selection, progress)
        if page is None:
            raise selection.no_match(reporting.place)
        if self._target == _STANDARD_OUTPUT:
            console.write(page.html())
        else:
            files.write(self._first_page(), page.html())
            console.warn(f"wrote {self._first_page()}")

    def write_list(
        self, reporting: Reporting, selection: Selection, jobs: Sequence[Entry], progress: Progress
    ) -> None:
        if len(jobs) > MOST_PAGES:
            problem = f"{len(jobs):,} jobs are more than {MOST_PAGES:,} pages"
            raise BadUsage(f"--html: {problem}. Use --since or --user.")
        names = files.page_names(job.id for job in jobs)
        for name in names:
            files.check_replaceable(self._path / name)
        listed = []
        for done, (job, name) in enumerate(zip(jobs, names)):
            progress(done / len(jobs))
            page = self._page(reporting, selection.only(job), lambda _: None)
            if page:
                files.write(self._path / name, page._replace(list_address=files.INDEX).html())
                listed.append(Listed(job, name, page.report.findings))
        if not listed:
            raise selection.no_match(reporting.place)
        files.write(self._path / files.INDEX, index_html(self._marked("GPU jobs"), listed))
        console.warn(f"wrote {self._path / files.INDEX} and {counted(len(listed), 'page')}")

    def _page(self, reporting: Reporting, selection: Selection, progress: Progress) -> Page | None:
        curves = Curves()
        reported = reporting.of(selection, progress, curves.add)
        if reported is None:
            return None
        return Page(self._marked(reported.title), reported.report, curves)

    def _marked(self, title: str) -> str:
        if self._is_demo:
            return f"{title} (demo)"
        return title
