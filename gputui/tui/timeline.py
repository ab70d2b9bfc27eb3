"""The findings in full, and what happened when."""

from __future__ import annotations

from itertools import groupby

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import listed, shorten
from gputui.history.hosts import Event
from gputui.model.finding import Finding
from gputui.render.findings import headline, in_full
from gputui.render.line import BOLD, DIM, PLAIN, WORK, Line
from gputui.render.scene import Scene
from gputui.tui.page import Key, ScrollingPage
from gputui.tui.view import View


class Timeline(ScrollingPage):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._drawn: tuple[object, list[Line]] = (None, [])

    def keys(self) -> list[Key]:
        return [*super().keys(), Key("d", self.close)]

    def body(self, width: int, height: int) -> list[Line]:
        scene = self.view.scene
        if self._drawn[0] != (scene, width):
            lines: list[Line] = [[(" Findings", BOLD)]]
            for finding in scene.findings:
                lines += [*in_full(finding, scene.now, width, scene.several_hosts), []]
            if not scene.findings:
                patience = units.duration(self.view.feed.analysis.ledger.patience)
                lines += [[(f"   None now. Most need a condition to last {patience} (--patience).", DIM)], []]
            self._drawn = ((scene, width), [*lines, [(" Timeline, newest first", BOLD)], *self._moments(scene, width)])
        return self.window(self._drawn[1], width, height)

    def _moments(self, scene: Scene, width: int) -> list[Line]:
        history, moments = self.view.history, []
        for finding in filter(self._is_shown, self.view.feed.analysis.ledger.all()):
            lead = headline(finding, scene.several_hosts)
            moments.append((float(finding.since), [*lead, (f" {shorten(finding.message, width - 24)}", PLAIN)]))
            if finding.until:
                lasted = f" on GPU {listed(finding.gpus)}, after {units.duration(finding.until - finding.since)}"
                moments.append((finding.until, [(f"   {finding.kind} ended", WORK), *lead[1:], (lasted, PLAIN)]))
        events = filter(self._is_about_us, history.events)
        for (moment, host, started, command), group in groupby(events, lambda e: (*e[:3], e.process.program)):
            processes = [event.process for event in group]
            pids, place = listed(dict.fromkeys(p.pid for p in processes), 3), f" on {host}" * scene.several_hosts
            text = f"PID {pids} ({processes[0].user or 'unknown'}){place}: {command}"
            moments.append((moment, [("   started " if started else "   ended   ", DIM), (text, PLAIN)]))
        if history.hosts:
            moments.insert(0, (history.start, [("   first sample", DIM)]))
        ordered = reversed(sorted(moments, key=lambda moment: moment[0]))  # noqa: C413
        return [[(f" {units.time_of_day(moment, scene.now)}", DIM), *line] for moment, line in ordered]

    def _is_shown(self, finding: Finding) -> bool:
        query = self.view.query
        gpus = self.view.history.hosts[finding.host].snapshot.gpus
        return query.admits_host(finding.host) and (
            not query.gpus or any(query.admits_gpu(gpu) for gpu in gpus if gpu.index in finding.gpus)
        )

    def _is_about_us(self, event: Event) -> bool:
        query, latest = self.view.query, self.view.history.hosts[event.host].snapshot
        return query.admits_host(event.host) and bool(
            query.narrow(replace(latest, processes=(event.process,))).processes
        )
