"""Finds and reads the runs that `gputui report --compare` names."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.errors import BadUsage, Failure
from gputui.base.text import clean, counted, listed
from gputui.cli.options.recorded import RecordedOptions
from gputui.model.command import script_name
from gputui.recording.catalog import Catalog, Part, ShowProgress, Warn, entries
from gputui.recording.inputs import Inputs
from gputui.recording.nvidia_smi.recognition import LogHints
from gputui.recording.selection import Selection
from gputui.recording.summary import Entry
from gputui.report.comparison import MOST_RUNS, ComparedRun, Comparison, compared_run, comparison_of
from gputui.report.recorded import Recorded
from gputui.report.steady import SteadyWatch

_LIKE_AN_ID = re.compile(r"\d[\d_+.\[\]]*|run-\w+|node:.+")


class _FoundRun(NamedTuple):
    recorded: Recorded
    entry: Entry


class RunFinder(ExitStack):
    def __init__(self, options: RecordedOptions, warn: Warn, progress: ShowProgress) -> None:
        super().__init__()
        self._options = options
        self._selection = options.selection()
        self._warn = warn
        self._progress = progress
        self._names: list[str] = []

    def compare(self, names: Sequence[str]) -> Comparison:
        """Each is a job's or a run's id, or a path. With none, it is the user's last two runs."""
        if self._options.demo and not names:
            from gputui.cli.demo_recording import PAIR

            names = PAIR
        self._names = [each for name in names for each in _ids_in(name)]
        found = [each for name in names for each in self._find(name)]
        if not names:
            found = self._last_two(self._usual)
        elif len(found) == 1:
            found = _runs_within(found[0])
        if len(found) < 2:
            raise BadUsage(f"--compare: {clean(names[0])} is one run. Name another beside it.")
        if len(found) > MOST_RUNS:
            problem = f"--compare: {len(found):,} runs are more than {MOST_RUNS}"
            raise BadUsage(f"{problem}. `gputui report --job` gives a row for each.")
        return comparison_of(list(map(self._read, found)))

    @cached_property
    def _usual(self) -> Recorded:
        """Where ids are looked up."""
        return self._opened(self.enter_context(self._options.catalog(self._warn, self._names)))

    def _opened(self, catalog: Catalog) -> Recorded:
        unread = catalog.parts(progress=self._progress)  # a lone log comes without its summary
        parts = [each for part in unread for each in catalog.looked_into(part, summarize=True)]
        return Recorded(str(catalog.inputs), parts, self._options.patience, None, self._warn)

    def _find(self, name: str) -> list[_FoundRun]:
        """An id comes first, since a job's folder of results is often named after it."""
        if not name.strip():
            raise BadUsage("--compare: a name is empty. Give a job's id, a run's, or a path.")
        path = Path(os.path.expanduser(name))
        if ids := _ids_in(name):
            try:
                return [each for job in ids for each in self._by_id(job)]
            except Failure:
                if not os.path.exists(path):
                    raise
        hints = LogHints(self._options.query_gpu, self._options.interval)
        recorded = self._opened(Catalog(self.enter_context(Inputs([path], hints)), self._warn))
        return self._in_path(recorded)

    def _by_id(self, job: str) -> list[_FoundRun]:
        """An array's own number means each of its elements."""
        selection = replace(self._selection, query=replace(self._selection.query, jobs=(job,)))
        found = entries(self._usual.parts, selection)
        if not found:
            raise selection.no_match(self._usual.place)
        found.sort(key=lambda entry: (len(entry.name), entry.name))
        return [_FoundRun(self._usual, entry) for entry in found]

    def _in_path(self, recorded: Recorded) -> list[_FoundRun]:
        found = entries(recorded.parts, self._selection)
        if not found:
            raise self._selection.no_match(recorded.place)
        if len(found) > 1:
            names = listed([entry.name for entry in found], 4)
            problem = f"--compare: {recorded.place} holds {counted(len(found), 'job')} ({names})"
            raise BadUsage(f"{problem}. Use `gputui report {recorded.place} --compare ID ID`.")
        return [_FoundRun(recorded, found[0])]

    def _last_two(self, recorded: Recorded) -> list[_FoundRun]:
        """The earlier first. A folder may be shared with others."""
        runs = [each for each in entries(recorded.parts, self._selection) if not each.is_node]
        if not self._selection.query.users:
            runs = list(filter(_is_mine, runs)) or runs
        runs.sort(key=lambda entry: entry.start)
        found = [_FoundRun(recorded, entry) for entry in runs[-2:]]
        # In an allocation, people try a change by running the same script again.
        within = _runs_within(found[-1])[-2:] if found else []
        scripts = {script_name(each.entry.command or "") for each in within}
        if len(within) == 2 and len(scripts) == 1:
            return within
        if len(found) < 2 and len(within) < 2:
            problem = (
                f"--compare needs two runs, and {recorded.place} has {len(runs)} to choose from"
            )
            raise Failure(f"{problem}. `gputui run -- COMMAND` records one.")
        return found if len(found) == 2 else within

    def _read(self, found: _FoundRun) -> ComparedRun:
        recorded, entry = found
        selection = self._selection.only(entry)
        watch = SteadyWatch()
        reported = recorded.build_report(selection, self._progress, watch=watch)
        if reported is None:
            raise selection.no_match(recorded.place)
        return compared_run(entry.name, entry.command, reported.report, watch.figures())


def _runs_within(job: _FoundRun) -> list[_FoundRun]:
    """The `gputui run`s that followed each other in one job. Tasks that ran side by side are one."""
    recorded, entry = job
    runs: list[list[Part]] = []
    writers: set[str] = set()
    end = -math.inf
    for part in sorted(recorded.parts, key=lambda part: part.start):
        if not (part.header and part.summary and part.header.run_id == entry.id):
            continue
        if part.start > end and part.header.writer not in writers:
            runs.append([])
        runs[-1].append(part)
        writers.add(part.header.writer)
        end = max(end, part.summary.entries[entry.id].end)
    return [
        _FoundRun(recorded._replace(parts=parts, asks_slurm=False), entries(parts, Selection())[0])
        for parts in runs
    ]


def _ids_in(name: str) -> list[str]:
    """Empty for a path."""
    ids = name.replace(",", " ").split()
    return ids if all(map(_LIKE_AN_ID.fullmatch, ids)) else []


def _is_mine(entry: Entry) -> bool:
    return os.getuid() in entry.users.values() or os.environ.get("USER") in entry.users
