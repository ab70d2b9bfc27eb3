"""The table of jobs: its columns, which rows it has and in which order, and the words for each."""

from __future__ import annotations

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import shorten_apart
from gputui.model import listed_job as states
from gputui.model.columns import ESSENTIAL, Column
from gputui.model.command import told_apart
from gputui.model.listed_job import GRAPH_COLUMN_SECONDS, GRAPH_COLUMNS, JobRow, ListedJob
from gputui.model.query import any_within, terms_of
from gputui.model.table import Order, TableSettings
from gputui.render.findings import MARKS
from gputui.render.frame import STOPPAGES
from gputui.render.graph import sparkline_spans
from gputui.render.line import BOLD, DIM, PLAIN, SPACE, WORK, Line, Span
from gputui.render.table import RowTable

OLD_SECONDS = 60  # from then on, a row shows the age of its figures
_LEAST_NOTE = 16  # in less room, a row with figures leaves its note to the details
_GOOD_NOTE = 40
_LEAST_NAME = 8
_LONGEST_NAME = 24
_LEAST_GRAPH = 8
_ORDER_OF_STATES = (states.RUNNING, states.PENDING, states.FAILED, states.FINISHED)


def _of_job(name: str) -> Callable[[Any], Any]:
    return attrgetter(f"job.{name}")


class _Label(NamedTuple):
    numbers: tuple[int, ...]  # by which it sorts
    text: str


def _label(row: Any) -> _Label:
    job: ListedJob = row.job
    text = job.job or f"pid {min(job.pids, default=0)}"
    if row.elements:
        text = f"{job.array}_*"
    elif job.count > 1:
        text = f"{job.array}_[…]"
    return _Label(_numbers(row), text)


def _state(row: Any) -> str:
    """A trouble says more than "running" does."""
    job: ListedJob = row.job
    if job.trouble:
        return job.trouble.kind
    return "stuck" if job.is_stuck else job.state


def _hosts(job: ListedJob) -> str | None:
    hosts = job.hosts
    return f"{hosts[0]} +{len(hosts) - 1}" if len(hosts) > 1 else next(iter(hosts), None)


def _while_running(value: Callable[[ListedJob], Any]) -> Callable[[Any], Any]:
    return lambda row: value(row.job) if has_figures(row) else None


def _done(job: ListedJob) -> tuple[float, str] | None:
    if job.progress is None:
        return None
    return job.progress.job_share or 0, replace(job.progress, seconds_left=None).brief()


def _old_age(job: ListedJob) -> int | None:
    return job.age_seconds if (job.age_seconds or 0) >= OLD_SECONDS else None


def _note_or_none(row: Any) -> str | None:
    return note(row) or None


def _short_time(seconds: float) -> str:
    """At most five cells."""
    text = units.age(seconds)
    return text if len(text) <= 5 else text[:-3]


def _figure(
    name: str, title: str, value: Callable[[ListedJob], Any], keep: int, show: Callable[[Any], str]
) -> Column:
    return Column(
        name, title, _while_running(value), keep, show=show, right=True, largest_first=True
    )


JOB = Column("job", "JOB", _label, ESSENTIAL, show=attrgetter("text"))
NAME = Column("name", "NAME", _of_job("name"), ESSENTIAL)
USER = Column("user", "USER", _of_job("user"), 60)
STATE = Column("state", "STATE", _state, 90)
GPUS = Column("gpus", "GPUS", _of_job("gpu_count"), 50, right=True, largest_first=True)
GRAPH = _figure("graph", "GRAPH", attrgetter("utilization_percent"), 70, str)._replace(
    width=_LEAST_GRAPH, right=False
)
UTILIZATION = _figure("util", "GPU%", attrgetter("utilization_percent"), 80, units.number)
MEMORY = _figure("mem", "MEM%", attrgetter("gpu_memory_percent"), 40, units.number)
DONE = _figure("done", "DONE", _done, 75, lambda done: done[1])
TO_GO = _figure(
    "togo", "TO GO", lambda job: job.progress and job.progress.seconds_left, 56, _short_time
)
LEFT = _figure("left", "LEFT", attrgetter("time_left_seconds"), 55, _short_time)
TIME = _figure("time", "TIME", lambda job: job.start and time.time() - job.start, 20, _short_time)
HOSTS = Column("hosts", "HOSTS", _while_running(_hosts), 10)
AGE = _figure("age", "AGE", _old_age, 95, _short_time)
NOTE = Column("note", "NOTE", _note_or_none, ESSENTIAL)
JOB_COLUMNS = (
    JOB,
    NAME,
    USER,
    STATE,
    GPUS,
    GRAPH,
    UTILIZATION,
    MEMORY,
    DONE,
    TO_GO,
    LEFT,
    TIME,
    HOSTS,
    AGE,
    NOTE,
)
_BEFORE_THE_FIGURES = JOB_COLUMNS[: JOB_COLUMNS.index(GRAPH)]
_EXTRAS = (TIME, HOSTS)  # they wait until the note has room


def has_figures(row: JobRow) -> bool:
    """In any other row, the note takes their place."""
    job = row.job
    if row.elements or job.state != states.RUNNING:
        return False
    return not row.is_lost and (job.age_seconds is not None or not job.error)


def note(row: JobRow) -> str:
    """What a row says in words. It is empty for a job that is doing well."""
    job = row.job
    if row.elements:
        return counts(row.elements)
    if job.trouble:
        return job.trouble.message
    if job.findings:
        return f"{job.findings[0].kind}: {job.findings[0].message}"
    if job.has_ended:
        return _ending_note(job)
    if job.state == states.PENDING:
        return _pending_note(job)
    if row.is_lost and job.age_seconds is not None:
        return f"out of reach for {_short_time(job.age_seconds)}; it may have ended"
    if job.error:
        return job.error if has_figures(row) else f"no figures: {job.error}"
    return job.command if job.job is None and job.command else ""


def _pending_note(job: ListedJob) -> str:
    words = (job.reason or "").removeprefix("is ")
    if job.count > 1:
        words = f"{job.count:,} elements; each {job.reason}"
    if job.expected_start:
        return f"starts in ~{_short_time(job.expected_start - time.time())}; {words}"
    return words


def _ending_note(job: ListedJob) -> str:
    ago = f"{_short_time(time.time() - (job.end or 0))} ago"
    ending = job.ending
    if ending is None:
        return f"{ago}; how is unknown"
    if job.state != states.FAILED and job.start is None:
        return f"{ago}, before it started"
    if job.state != states.FAILED:
        return f"{ago}, after {_short_time((job.end or 0) - (job.start or 0))}"
    if ending.error and not ending.cause:
        return f"{ago}: {ending.error}"
    return f"{ago}: {job.reason}"


def counts(rows: Iterable[JobRow]) -> str:
    """Such as "1 stalled, 2 failed, 11 running, 20 pending". The troubles come first."""
    troubles, usual = Counter[str](), Counter[str]()
    for row in rows:
        job = row.job
        if job.trouble:
            troubles[job.trouble.kind] += 1
        elif job.is_stuck or job.state == states.FAILED:
            troubles["stuck" if job.is_stuck else job.state] += job.count
        else:
            usual[job.state] += job.count
    words = [*sorted(troubles), *sorted(usual, key=_place_of_state)]
    return ", ".join(f"{(troubles + usual)[word]:,} {word}" for word in words)


def _place_of_state(state: str) -> int:
    if state in _ORDER_OF_STATES:
        return _ORDER_OF_STATES.index(state)
    return len(_ORDER_OF_STATES) if state in (states.CANCELLED, states.ENDED) else 0


def mark_of(row: JobRow) -> Span:
    job = row.job
    if row.elements:
        return max(map(mark_of, row.elements), key=[SPACE, *MARKS.values()].index)
    if job.findings:
        return MARKS[job.findings[0].severity]
    if job.is_stuck or job.state == states.FAILED:
        return MARKS["warning"]
    return SPACE


def by_urgency(rows: Sequence[JobRow]) -> list[JobRow]:
    """Trouble first, then what runs, waits and has ended. A failure that was tried again is no news."""
    tried_at: dict[str, float] = defaultdict(float)
    for row in rows:
        tried_at[row.job.name] = max(tried_at[row.job.name], _tried_at(row.job))

    def urgency(row: JobRow) -> tuple[object, ...]:
        job = row.job
        trouble = job.trouble
        if trouble:
            return (0, not row.mine, -trouble.rank, trouble.kind not in STOPPAGES, trouble.since)
        is_news = job.state == states.FAILED and tried_at[job.name] <= (job.end or 0)
        if job.is_stuck or is_news:
            return (1, not row.mine, -(job.end or time.time()))
        if job.has_ended:
            return (4, not row.mine, -(job.end or 0))
        if job.state == states.PENDING:
            return (3, job.expected_start or float("inf"))
        return (2, not row.mine)

    return sorted(sorted(rows, key=_numbers), key=urgency)


def _numbers(row: JobRow) -> tuple[int, ...]:
    """So that 12_9 comes before 12_10."""
    return tuple(map(int, re.findall(r"\d+", row.job.job or "")[:2])) or row.job.pids


def _tried_at(job: ListedJob) -> float:
    return job.submitted or job.start or 0


def _with_arrays_folded(rows: list[JobRow]) -> list[JobRow]:
    """Each takes the place of its first element."""
    elements = defaultdict(list)
    for row in rows:
        elements[row.job.array].append(row)
    folded = []
    for row in rows:
        siblings = elements[row.job.array]
        if row.job.array is None:
            folded.append(row)
        elif row is siblings[0]:
            folded.append(_array_row(siblings))
    return folded


def _array_row(elements: list[JobRow]) -> JobRow:
    """Its elements' figures are not merged, since they are different jobs."""
    first = elements[0].job
    jobs = [row.job for row in elements]
    in_use = [job.gpu_count or 0 for job in jobs if job.state == states.RUNNING]
    whole = ListedJob(
        job=first.array,
        array=first.array,
        count=sum(job.count for job in jobs),
        name=first.name,
        user=first.user,
        state=min((job.state for job in jobs), key=_place_of_state),
        gpu_count=sum(in_use) or first.gpu_count,
    )
    return JobRow(("array", first.array), whole, elements[0].mine, elements=elements)


def _matches(row: JobRow, search: str) -> bool:
    job = row.job
    texts = {
        "job": f"{job.job or ''} {job.name}",
        "user": job.user or "",
        "host": " ".join(job.hosts),
        "pid": " ".join(map(str, job.pids)),
    }
    kinds = [finding.kind for finding in job.findings]
    everything = " ".join(
        [*texts.values(), job.state, _state(row), *kinds, note(row), job.reason or ""]
    )
    terms = terms_of(search)
    return all(
        any_within(word, texts.get(field, "") if field else everything) for field, word in terms
    )


def arranged(
    rows: Sequence[JobRow], order: Order, search: str = "", array: str | None = None
) -> list[JobRow]:
    """With an `array`, its elements. Otherwise each array is one row."""
    chosen = by_urgency(rows)
    if array:
        chosen = [row for row in chosen if row.job.array == array]
    if search:
        chosen = [row for row in chosen if _matches(row, search)]
    if not array:
        chosen = _with_arrays_folded(chosen)
    return _reordered(chosen, order)


def in_order(rows: Sequence[JobRow], order: Order) -> list[JobRow]:
    """With each element of an array by itself."""
    return _reordered(by_urgency(rows), order)


def _reordered(rows: list[JobRow], order: Order) -> list[JobRow]:
    if order.column:
        return order.sorted(rows)
    return rows[::-1] if order.reverse else rows


class JobTable(RowTable):
    def __init__(
        self,
        rows: Sequence[JobRow],
        table_settings: TableSettings,
        width: int,
        has_graphs: bool = True,
    ) -> None:
        super().__init__(rows, NOTE, table_settings, width)
        self._chosen = table_settings.columns
        offered = [column for column in JOB_COLUMNS[:-1] if has_graphs or column is not GRAPH]
        self._fit(filter(self._is_wanted, offered))
        self._widen(NAME, self._longest(NAME), 0)
        self._widen(GRAPH, min(GRAPH_COLUMNS, width // 8 // 4 * 4), _GOOD_NOTE)
        self._commands = told_apart(
            filter(None, (row.job.command for row in rows)), self.last_width
        )
        self._names = shorten_apart((row.job.name for row in rows), self._widths[NAME])

    def key_at(self, place: int) -> Hashable:
        key: Hashable = self.rows[place].key
        return key

    def last_text(self, place: int) -> str:
        text = note(self.rows[place])
        return self._commands.get(text, text)

    def _is_wanted(self, column: Column) -> bool:
        if column.keep == ESSENTIAL or column in (AGE, self._order.column):
            return True
        if self._chosen:
            return column in self._chosen
        return column not in (USER, HOSTS) or len(set(map(column.value, self.rows)) - {None}) > 1

    def _longest(self, column: Column) -> int:
        values = set(map(column.value, self.rows))
        return min(super()._widest(column, values), _LONGEST_NAME) if values else 0

    def _widest(self, column: Column, values: set[Any]) -> int:
        """Names get their full width only once the other columns have theirs."""
        widest = super()._widest(column, values)
        return min(widest, _LEAST_NAME) if column in (NAME, USER) else widest

    def _widen(self, column: Column, most: int, kept_room: int) -> None:
        if column in self._widths:
            wanted = most - self._widths[column]
            self._widths[column] += max(min(wanted, self._room() - kept_room), 0)

    def _least_room(self, column: Column) -> int:
        is_asked_for = self._chosen or column is self._order.column
        return (
            _GOOD_NOTE + _LONGEST_NAME
            if column in _EXTRAS and not is_asked_for
            else -len(self._gap)
        )

    def _plain_title(self, column: Column) -> str:
        if column is NOTE and self.last_width < _LEAST_NOTE:
            return ""
        if column is not GRAPH:
            return column.title
        span = self._widths.get(GRAPH, _LEAST_GRAPH) * GRAPH_COLUMN_SECONDS
        return f"LAST {units.duration(span)}"

    def _text(self, column: Column, value: Any) -> str:
        return self._names[value] if column is NAME else column.show(value)

    def line(self, place: int, tagged: bool = False, scroll: int = 0) -> Line:
        row: JobRow = self.rows[place]
        mark = mark_of(row)
        is_trouble = mark not in (SPACE, MARKS["note"])
        style = DIM if row.job.has_ended and not is_trouble else PLAIN
        styles = {NAME: BOLD, STATE: mark[1]} if is_trouble and not row.elements else {}
        line = [mark, SPACE]
        room = self._room()
        for column, cell in zip(self._widths, self._cells(row)):
            if column not in _BEFORE_THE_FIGURES and not has_figures(row):
                room += self._widths[column] + len(self._gap)
            elif column is GRAPH:
                line += [*self._graph(row), (self._gap, PLAIN)]
            else:
                line.append((cell + self._gap, styles.get(column, style)))
        if room < _LEAST_NOTE and has_figures(row):
            return line
        if len(self._gap) == 1 and not has_figures(row):  # or "2 1 failed" would read as one number
            line.append(SPACE)
            room -= 1
        return [*line, (self._last_cell(place, scroll, room), PLAIN if is_trouble else DIM)]

    def _graph(self, row: JobRow) -> Line:
        width = self._widths[GRAPH]
        values = [*[None] * width, *row.utilization][-width:]
        return sparkline_spans(values, 100, WORK, row.spinning[-width:])
