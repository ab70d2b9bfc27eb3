"""What the inspector says of one process, tab by tab."""

from __future__ import annotations

from typing import NamedTuple

from gputui.base import units
from gputui.base.secrets import mask_variable
from gputui.base.text import counted, shorten, shorten_middle
from gputui.history.gpu import ProcessHistory
from gputui.history.steps import StepHistory
from gputui.model import metrics
from gputui.model.columns import Row
from gputui.model.metrics import Metric
from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.model.requests import Details, Log, Usage
from gputui.render.charts import Charts, facts
from gputui.render.frame import Frame
from gputui.render.graph import Plot, Values, scale_of
from gputui.render.limits import limits_text
from gputui.render.line import ACCENT, BOLD, DIM, PLAIN, REVERSE, Line, paragraph, spread

_COMMAND_LINES = 4  # a longer command goes last, where it pushes nothing away
_LABEL_WIDTH = 9
_DEEPEST_INDENT = 40


class ProcessDetails(NamedTuple):
    process: Process
    details: Details | None  # None until its node has answered
    trouble: str  # why there are no details, or no fresh ones
    has_ended: bool
    width: int
    progress: Progress | None = None

    def _missing(self, part: str) -> str:
        if self.details is None:
            return self.trouble
        return self.details.unreadable.get(part, units.UNKNOWN)

    def facts(self, revealed: bool) -> list[Line]:
        process = self.process
        details = self.details or Details()
        problem = process.error
        if process.state == "zombie":
            problem = problem or self.trouble
        pairs = [
            ("note", problem),
            ("notebook", process.notebook),
            ("state", self._state(details)),
            ("job", self._job(details)),
            ("progress", self.progress and self.progress.in_words()),
            ("limits", limits_text(process)),
            ("workers", self._workers()),
            ("directory", details.directory or self._missing("directory")),
            ("disk", self._disk()),
        ]
        command = details.command or process.command or "unknown"
        if revealed:
            command = details.unmasked_command or command
        is_short = len(command) <= _COMMAND_LINES * (self.width - 12)
        pairs.insert(0 if is_short else len(pairs), ("command", command))
        return facts([(label, text) for label, text in pairs if text], self.width)

    def _state(self, details: Details) -> str:
        process = self.process
        age = units.age(process.running_seconds)
        if self.has_ended and process.running_seconds is None:
            return "ended"
        if self.has_ended:
            return f"ended after {age}"
        parts = [process.state or "unknown"]
        if process.orphan:
            parts.append("an orphan: its launcher has died")
        if process.running_seconds is not None:
            parts.append(f"started {age} ago")
        if details.threads:
            parts.append(counted(details.threads, "thread"))
        return ", ".join(parts)

    def _job(self, details: Details) -> str:
        process = self.process
        parts = list(filter(None, [process.array_job, process.job, process.container]))
        if process.rank is not None:
            parts.append(f"rank {process.rank}")
            if process.rank_count:
                parts[-1] += f" of {process.rank_count}"
        if parts:
            return ", ".join(parts)
        # A job may be known only from the environment.
        return "none known" if details.environment is None else "none"

    def _workers(self) -> str:
        process = self.process
        if not process.worker_count or self.has_ended:
            return ""
        parts = [str(process.worker_count), f"CPU {units.percent(process.worker_cpu_percent)}"]
        parts.append(f"read {units.rate(process.worker_read_bytes_per_second)}")
        parts.append(f"written {units.rate(process.worker_written_bytes_per_second)}")
        if process.workers_blocked:
            parts.append(f"{process.workers_blocked} blocked on I/O")
        return ", ".join(parts)

    def _disk(self) -> str:
        details = self.details
        if self.has_ended:
            return ""
        if details is None or "disk" in details.unreadable:
            return self._missing("disk")
        read = units.rate(details.read_bytes_per_second)
        return f"read {read}, written {units.rate(details.written_bytes_per_second)}"

    @property
    def logs(self) -> list[Log]:
        return self.details.logs if self.details else []

    def log_ends(self, room: int) -> list[Line]:
        """The last lines of each log, for the summary."""
        if not self.logs:
            return facts([("log", self._missing("log"))], self.width, least_label=_LABEL_WIDTH)
        each = max(room // len(self.logs) - 1, 2)
        lines = []
        for log in self.logs:
            lines.append(self.log_title(log))
            lines += self._wrapped(log.lines[-each:], "")[-each:]
        return lines

    def log_title(self, log: Log) -> Line:
        label = "log" if len(self.logs) == 1 else log.name.removeprefix("standard ")
        written = ""
        if log.age_seconds is not None:
            written = f" written {units.age(log.age_seconds)} ago "
        path = shorten_middle(log.path, self.width - _LABEL_WIDTH - len(written) - 2)
        left = [(f" {label:<{_LABEL_WIDTH}} ", DIM), (path, BOLD)]
        return spread(left, [(written, ACCENT)], self.width)

    def log_lines(self, log: Log, search: str) -> list[Line]:
        wanted = search.casefold()
        matching = tuple(text for text in log.lines if wanted in text.casefold())
        if not matching:
            return [[(" No line matches." if search else " (empty)", DIM)]]
        return self._wrapped(matching, search)

    def no_log(self) -> list[Line]:
        return paragraph(f"Log: {self._missing('log')}", self.width)

    def _wrapped(self, texts: tuple[str, ...], search: str) -> list[Line]:
        lines = []
        for text in texts:
            for lead, (piece, _) in paragraph(text, self.width):
                lines.append([lead, *_with_match_marked(piece, search)])
        return lines

    def environment(self, search: str, revealed: bool) -> list[Line]:
        if self.details is None or self.details.environment is None:
            return paragraph(f"Environment: {self._missing('environment')}", self.width)
        lines: list[Line] = []
        for name, value in self.details.environment:
            text = f"{name}={value if revealed else mask_variable(name, value)}"
            if search.casefold() in text.casefold():
                (lead, (first, _)), *rest = paragraph(text, self.width)
                lines.append([lead, (first[: len(name)], ACCENT), (first[len(name) :], PLAIN)])
                lines += rest
        return lines or [[(" No variable matches.", DIM)]]

    def tree(self) -> list[Line]:
        details = self.details
        if details is None or "family" in details.unreadable:
            return paragraph(f"Parents and workers: {self._missing('family')}", self.width)
        lines = []
        for depth, (pid, command) in enumerate(details.parents):
            lines.append(self._branch(depth, f"{pid} {command}", DIM, None))
        own_depth = len(details.parents)
        process = self.process
        own_usage = Usage(
            process.state or "",
            process.cpu_percent,
            details.read_bytes_per_second,
            details.written_bytes_per_second,
        )
        lines.append(self._branch(own_depth, f"{process.pid} {process.title}", BOLD, own_usage))
        for depth, pid, command in details.children:
            usage = details.usage.get(pid)
            lines.append(self._branch(own_depth + 1 + depth, f"{pid} {command}", PLAIN, usage))
        return lines

    def _branch(self, depth: int, text: str, style: str, usage: Usage | None) -> Line:
        if depth:
            text = f"{'  ' * min(depth, _DEEPEST_INDENT)}└ {text[: self.width]}"
        figures = ""
        if usage and not self.has_ended and self.width >= 60:
            state = "blocked" if usage.state == "disk-sleep" else ""
            cpu = units.percent(usage.cpu_percent)
            figures = f" {state} CPU {cpu:>4}  read {units.rate(usage.read_bytes_per_second):>7} "
        left = [(shorten(f" {text}", self.width - len(figures)), style)]
        return spread(left, [(figures, style)], self.width)


def _with_match_marked(text: str, search: str) -> Line:
    start = text.lower().find(search.lower())
    if not search or start < 0:
        return [(text, PLAIN)]
    stop = start + len(search)
    return [(text[:start], PLAIN), (text[start:stop], REVERSE), (text[stop:], PLAIN)]


# The others are left out while they have never been above zero.
_ALWAYS_DRAWN = (
    metrics.PROCESS_UTILIZATION,
    metrics.PROCESS_MEMORY,
    metrics.CPU,
    metrics.HOST_MEMORY,
)


def process_charts(
    frame: Frame, row: Row, history: ProcessHistory, span: float, has_ended: bool
) -> Charts:
    shown = frame.gpu_at(row.host, row.process.gpu)
    gpu_history = shown and frame.history(shown)
    end = min(history.last_seen, frame.now)

    def plot(metric: Metric, columns: int) -> Plot:
        values = history.series.columns(metric, end, span, columns)
        spinning: Values = ()
        if gpu_history and metric is metrics.PROCESS_UTILIZATION:
            shares = gpu_history.spinning_shares(end, span, columns)
            spinning = [share if value else None for share, value in zip(shares, values)]
        scale = scale_of(metric, shown.gpu if shown else None, values)
        return Plot(metric, values, scale, spinning)

    drawn = []
    for metric in metrics.OF_PROCESSES:
        if metric is metrics.WORKERS_ACTIVE:
            continue  # the rules need it, and the workers' CPU says the same to the eye
        if metric in _ALWAYS_DRAWN or history.series.total(metric).peak:
            drawn.append(metric)
    present = row.process
    if has_ended:
        present = Process(present.pid, present.gpu)  # it has no present values
    return Charts(history.series, drawn, present, plot, end, span)


def progress_charts(
    steps: StepHistory, progress: Progress | None, end: float, span: float
) -> Charts:
    def plot(metric: Metric, columns: int) -> Plot:
        values = steps.series.columns(metric, end, span, columns)
        return Plot(metric, values, scale_of(metric, None, values))

    drawn = [metric for metric in metrics.OF_PROGRESS_GRAPHS if steps.series.total(metric).peak]
    return Charts(steps.series, drawn, progress or Progress(), plot, end, span)
