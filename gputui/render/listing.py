"""Which rows the process table has, and in which order."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

from msgspec.structs import replace

from gputui.history.gpu import ProcessHistory
from gputui.model import metrics
from gputui.model.columns import Row, RowKey
from gputui.model.job import computes
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.model.table import Grouping, TableSettings, rows_of
from gputui.render.frame import Frame
from gputui.render.groups import Group, group_key, grouped

ENDED = "ended"  # the state of a process that is gone, but still listed
_ENDED_PROCESS_SECONDS = 60


class Listing:
    """Its rows are processes or, if `groups` has any, the totals of those groups."""

    def __init__(
        self, frame: Frame, table_settings: TableSettings, opened: Group | None = None
    ) -> None:
        """With an `opened` group, it lists that group's processes."""
        self.groups: list[Group] = []
        self._frame = frame
        self._desktop: set[RowKey] = set()
        grouping = table_settings.grouping
        lists_groups = grouping is not Grouping.NONE and opened is None
        rows = []
        for snapshot in frame.narrowed:
            self._find_desktop_programs(snapshot)
            rows += rows_of(snapshot if lists_groups else self._with_ended(snapshot))
        if opened:
            rows = [row for row in rows if group_key(row, grouping) == opened.key]
        if lists_groups:
            self._list_groups(grouped(rows, grouping, frame.whole), table_settings)
            return
        self.rows: list[Row] = table_settings.order.sorted(rows)
        if self._desktop and table_settings.order.column is None:
            self.rows.sort(key=self._is_desktop)

    def _list_groups(self, groups: list[Group], table_settings: TableSettings) -> None:
        by_row = {id(group.totals): group for group in groups}
        for totals in table_settings.order.sorted([group.totals for group in groups]):
            self.groups.append(by_row[id(totals)])
        if table_settings.order.column is None:
            self.groups.sort(key=lambda group: all(map(self._is_desktop, group.members)))
        self.rows = [group.totals for group in self.groups]

    def _find_desktop_programs(self, snapshot: Snapshot) -> None:
        for process in snapshot.processes:
            if process.type == "C":
                continue
            shown = self._frame.gpu_at(snapshot.host, process.gpu)
            if shown and not computes(process, shown.gpu):
                self._desktop.add((snapshot.host, process.key))

    def _is_desktop(self, row: Row) -> bool:
        return row.key in self._desktop

    def _with_ended(self, snapshot: Snapshot) -> Snapshot:
        """Your own processes stay for a while, so that you can see how they ended."""
        host = self._frame.graphs.history.hosts.get(snapshot.host)
        if host is None:
            return snapshot
        ended = []
        for history in host.ended_since(snapshot.time - _ENDED_PROCESS_SECONDS):
            is_over = history.last_seen < snapshot.time
            if is_over and snapshot.is_mine(history.process) and history.process.type != "G":
                ended.append(_as_ended(history))
        if not ended:
            return snapshot
        admitted = self._frame.query.narrow(replace(snapshot, processes=tuple(ended)))
        return replace(snapshot, processes=snapshot.processes + admitted.processes)

    @cached_property
    def commands(self) -> frozenset[str]:
        """With those that the filter hides, so that typing one changes no row's text."""
        processes = [process for snapshot in self._frame.whole for process in snapshot.processes]
        if not self.groups:
            processes += [row.process for row in self.rows if row.process.state == ENDED]
        return frozenset(process.short_command for process in processes)

    def key_at(self, place: int) -> Hashable:
        if self.groups:
            return self.groups[place].key
        return self.rows[place].key

    def processes_at(self, place: int) -> list[Row]:
        if self.groups:
            return self.groups[place].members
        return [self.rows[place]]

    def is_dimmed(self, place: int) -> bool:
        if self.rows[place].process.state == ENDED:
            return True
        return bool(self._desktop) and all(map(self._is_desktop, self.processes_at(place)))


def _as_ended(history: ProcessHistory) -> Process:
    """With its peaks of memory, and without the figures that have stopped."""
    last = history.process
    return replace(
        last,
        state=ENDED,
        error=None,
        orphan=False,
        gpu_memory_bytes=_peak(history, metrics.PROCESS_MEMORY),
        host_memory_bytes=_peak(history, metrics.HOST_MEMORY),
        utilization_percent=None,
        cpu_percent=None,
        worker_count=None,
    )


def _peak(history: ProcessHistory, metric: metrics.Metric) -> int | None:
    peak = history.series.total(metric).peak
    if peak is None:
        return None
    return round(peak)
