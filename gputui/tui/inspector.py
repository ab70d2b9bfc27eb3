"""One process: its graphs, facts, environment, family and log."""

from __future__ import annotations

from functools import partial

from gputui.base import units
from gputui.base.text import counted, shorten, shorten_middle
from gputui.model import metrics
from gputui.model.columns import Row
from gputui.model.requests import Answer, Details, Inspect
from gputui.render.findings import in_full
from gputui.render.line import ACCENT, BOLD, DIM, MEMORY, PLAIN, POWER, REVERSE, WARNING, WORK, Line, paragraph, spread
from gputui.tui.charts import Chart, charts, facts
from gputui.tui.dialogs import Prompt
from gputui.tui.page import Key, Poller, ScrollingPage
from gputui.tui.secrets import masked
from gputui.tui.signal_dialog import offer_signal
from gputui.tui.view import View

TABS = {"summary": "i", "environment": "e", "tree": "t", "log": "l"}
_COMMAND_LINES = 4  # a longer command goes to the end of the page, where it pushes nothing away


class Inspector(ScrollingPage):
    wants_ticks = True

    def __init__(self, view: View, row: Row, tab: str) -> None:
        super().__init__(view)
        self._row = row
        self._tab = tab
        self._track = view.history.hosts[row.host].process(row.process.key)  # held, so that it outlives the process
        self._details: Details | None = None
        self._trouble = "reading…" if view.source.can_inspect else "not recorded"
        self._ended = False
        self._search = ""
        self._revealed = False
        self._following = True
        self._span_at_open = view.span
        self._poller = Poller(view, row.host, Inspect(row.process.pid, row.process.start_ticks), self._learn)

    def open(self) -> None:
        super().open()
        self.tick()

    def tick(self) -> None:
        if self.view.source.can_inspect and not (self._details and self.view.playhead.is_still):
            self._poller.tick()

    def _learn(self, answer: Answer) -> None:
        self._details, self._trouble = answer.details or self._details, answer.error or ""

    def keys(self) -> list[Key]:
        keys = [Key(key, partial(self._show, tab), hint=tab if tab != self._tab else "") for tab, key in TABS.items()]
        keys += [Key("tab right", partial(self._next_tab, 1)), Key("shift+tab left", partial(self._next_tab, -1))]
        if self._tab == "environment":
            keys.insert(0, Key("v", self._reveal, hint="mask secrets" if self._revealed else "show secrets"))
            keys.insert(0, Key("/", self._find, hint="search"))
        keys.append(Key("x f9", self._signal, hint="signal" * self.view.can_signal))
        return [*super().keys(), *keys]

    def close(self) -> None:
        if self._search and self._tab == "environment":
            self._search = ""
        else:
            super().close()

    def scroll(self, lines: int) -> None:
        self._following = False
        super().scroll(lines)

    def _show(self, tab: str) -> None:
        self._tab, self.top, self._following = tab, 0, True

    def _next_tab(self, by: int) -> None:
        tabs = list(TABS)
        self._show(tabs[(tabs.index(self._tab) + by) % len(tabs)])

    def _signal(self) -> None:
        if self._ended:
            self.view.say(f"PID {self._row.process.pid} is no longer on the GPU.")
        else:
            offer_signal(self.view, [self._row])

    def _reveal(self) -> None:
        self._revealed = not self._revealed

    def _find(self) -> None:
        Prompt(self.view, "search:", "a name or a value", self._search, partial(setattr, self, "_search")).open()

    def _missing(self, name: str) -> str:
        return self._details.unreadable.get(name, units.UNKNOWN) if self._details else self._trouble

    def body(self, width: int, height: int) -> list[Line]:
        row = self._row
        snapshots = [s for s in self.view.playhead.snapshots() if s.host == row.host]
        present = [p for s in snapshots for p in s.processes if p.pid == row.process.pid and p.key == row.process.key]
        self._ended = not present
        self._row = row = row._replace(process=present[0]) if present else row
        process = row.process
        title: Line = [
            (f" PID {process.pid} ", BOLD),
            (f" {process.user or 'unknown user'} ", ACCENT if row.mine else PLAIN),
        ]
        title.append(
            (f" {row.host} GPU {process.gpu} " if self.view.scene.several_hosts else f" GPU {process.gpu} ", PLAIN)
        )
        if self._ended:
            last_seen = self._track.last_seen if self._track else 0
            gone = 0 < last_seen <= self.view.scene.now
            title.append((f" ended {units.time_of_day(last_seen)} " if gone else " not running then ", WARNING))
        tabs: Line = [
            (f" {tab} ", REVERSE if tab == self._tab else DIM) for tab in TABS if width >= 76 or tab == self._tab
        ]
        draw = {"summary": self._summary, "environment": self._environment, "tree": self._tree, "log": self._log}
        lines = draw[self._tab](width, height - 1)
        if self._tab == "log":
            self._following = self._following or self.top >= len(lines) - (height - 1)
            self.top = len(lines) if self._following else self.top
        return [spread(title, tabs if width >= 50 else [], width), *self.window(lines, width, height - 1)]

    def _charts(self, width: int, room: int) -> list[Line]:
        process, track, view = self._row.process, self._track, self.view
        if track is None:
            return []
        total = next(
            (v.gpu.memory_total_bytes for v in view.scene.gpus if v.key == (self._row.host, process.gpu)), None
        )
        end = min(track.last_seen, view.scene.now)
        # All its history, until the user zooms.
        span = max(-(-(end - track.first_seen) // 60) * 60, 60) if view.span == self._span_at_open else view.span
        items = [
            Chart("GPU", metrics.PROCESS_UTILIZATION, process.utilization_percent, units.percent, 100, WORK),
            Chart("GPU mem", metrics.PROCESS_MEMORY, process.gpu_memory_bytes, units.size, total, MEMORY),
            Chart("CPU", metrics.CPU, process.cpu_percent, units.percent, 100, POWER),
            Chart("RAM", metrics.HOST_MEMORY, process.host_memory_bytes, units.size, None, ACCENT),
        ]
        return charts(track.series, items, end, span, width, room)

    def _summary(self, width: int, height: int) -> list[Line]:
        process, details, scene = self._row.process, self._details or Details(), self.view.scene
        lines: list[Line] = []
        for finding in scene.findings:
            if finding.host == self._row.host and process.pid in finding.pids:
                lines += in_full(finding, scene.now, width, with_host=False)
        state = ["ended" if self._ended else process.state or "unknown"]
        state.append(f"started {units.age(process.running_seconds)} ago" if process.running_seconds is not None else "")
        state.append(counted(details.threads, "thread") if details.threads else "")
        disk = (
            f"read {units.rate(details.read_bytes_per_second)}, written {units.rate(details.written_bytes_per_second)}"
        )
        no_job = "none" if details.environment is not None else "none known"
        pairs = [
            ("state", ", ".join(filter(None, state))),
            ("job", ", ".join(filter(None, [process.array_job, process.job, process.container])) or no_job),
            ("directory", details.directory or self._missing("directory")),
            ("disk", disk if self._details and "disk" not in details.unreadable else self._missing("disk")),
        ]
        if problem := process.error or (self._trouble if process.state == "zombie" else ""):
            pairs.insert(0, ("note", problem))
        command = ("command", details.command or process.command or "unknown")
        short = len(command[1]) <= _COMMAND_LINES * (width - 12)
        listing = facts([command, *pairs] if short else [*pairs, command], width)
        lines += [*self._charts(width, min((height - len(lines)) // 2, height - len(lines) - 8)), [], *listing]
        if details.log is None:
            return [*lines, *paragraph(self._missing("log"), width, [(f" {'log':<10}", DIM)])]
        log = self._log(width, height)
        return [
            *lines,
            [(f" {'log':<10}", DIM), (shorten_middle(details.log_path or "", width - 12), PLAIN)],
            *log[1:][-max(height - len(lines) - 1, 3) :],
        ]

    def _environment(self, width: int, height: int) -> list[Line]:
        if not self._details or self._details.environment is None:
            return paragraph(f"Environment: {self._missing('environment')}", width)
        lines: list[Line] = [[(f" search: {self._search}", DIM)]] if self._search else []
        for name, value in self._details.environment:
            text = f"{name}={value if self._revealed else masked(name, value)}"
            if self._search.casefold() in text.casefold():
                first, *rest = paragraph(text, width)
                shown = first[-1][0]
                lines += [[(" " + shown[: len(name)], ACCENT), (shown[len(name) :], PLAIN)], *rest]
        return lines if len(lines) > bool(self._search) else [*lines, [(" No variable matches.", DIM)]]

    def _tree(self, width: int, height: int) -> list[Line]:
        details, process = self._details, self._row.process
        if not details or "family" in details.unreadable:
            return paragraph(f"Parents and children: {self._missing('family')}", width)
        depth = len(details.parents)
        nodes = [(level, pid, text, DIM) for level, (pid, text) in enumerate(details.parents)]
        nodes.append((depth, process.pid, process.short_command, BOLD))
        nodes += [(depth + 1 + level, pid, text, PLAIN) for level, pid, text in details.children]
        return [
            [(shorten(f" {'  ' * min(level, 40)}{'└ ' * bool(level)}{pid} {text[:width]}", width), style)]
            for level, pid, text, style in nodes
        ]

    def _log(self, width: int, height: int) -> list[Line]:
        if not self._details or self._details.log is None:
            return paragraph(f"Log: {self._missing('log')}", width)
        lines = [line for text in self._details.log or ["(empty)"] for line in paragraph(text, width)]
        return [[(shorten_middle(f" {self._details.log_path}", width), DIM)], *lines]
