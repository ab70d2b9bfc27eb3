"""Puts a frame together from the pages, and hands each key to the page that wants it. It needs no terminal."""

from __future__ import annotations

from collections.abc import Callable

from gputui.base import units
from gputui.base.times import parse_time
from gputui.render.line import WARNING, Line, Look, paragraph, sized
from gputui.tui.chrome import header, time_bar
from gputui.tui.dialogs import Prompt
from gputui.tui.help import Help
from gputui.tui.page import Key, Page, Press, hints
from gputui.tui.timeline import Timeline
from gputui.tui.view import View


class Shell:
    def __init__(self, view: View, look: Look) -> None:
        self.view = view
        self.quit: Callable[[], None] = lambda: None
        self.suspend: Callable[[], None] = lambda: None
        self._look = look
        self._finished: dict[int, tuple[Line, int, Line]] = {}

    @property
    def wants_ticks(self) -> bool:
        view = self.view
        changing = view.playhead.playing or view.source.progress is not None or not view.history.hosts
        return changing or view.message is not None or any(page.wants_ticks for page in view.pages)

    def _time_keys(self) -> list[Key]:
        view, playhead, recorded = self.view, self.view.playhead, self.view.source.recorded
        moved = recorded or playhead.moment is not None
        pause = "pause" if not playhead.is_still else "play" if recorded else "resume"
        keys = [
            Key("p", playhead.toggle, "pause or go on", pause * moved),
            Key("[", lambda: playhead.step(False), "a sample back", "step" * moved, pair="]"),
            Key("]", lambda: playhead.step(True), "a sample forward"),
            Key("{", lambda: playhead.step(False, view.span / 5), "a long step back"),
            Key("}", lambda: playhead.step(True, view.span / 5), "a long step forward"),
            Key("g", self._ask_time, "go to a time", "go to" * recorded),
            Key("n", lambda: self._to_finding(True), "to the next finding", "finding" * recorded),
            Key("N", lambda: self._to_finding(False), "to the previous finding"),
            Key("+ =", lambda: view.zoom(out=False), "graphs: a shorter time"),
            Key("-", lambda: view.zoom(out=True), "graphs: a longer time"),
            Key("z", self._zoom_to_all, "graphs: the whole run", "all" * recorded),
        ]
        if recorded:
            keys.append(Key("f", lambda: playhead.change_speed(True), "play faster", "faster"))
            keys.append(Key("F", lambda: playhead.change_speed(False), "play slower"))
        return keys

    def _general_keys(self) -> list[Key]:
        return [
            Key("d", lambda: self._show(Timeline(self.view))),
            Key("ctrl+z", self.suspend, "suspend"),
            Key("ctrl+l", lambda: None, "repaint"),
            Key("? h f1", self._help, "this help", "help"),
            Key("q f10 ctrl+c", self.quit, "quit", "quit"),
        ]

    def _show(self, page: Page) -> None:
        self.view.pages[1:] = [other for other in self.view.pages[1:] if type(other) is not type(page)]
        page.open()

    def _help(self) -> None:
        sections = {"Processes and GPUs": self.view.pages[0].keys(), "Time": self._time_keys()}
        self._show(Help(self.view, {**sections, "Anywhere": self._general_keys()}))

    def _ask_time(self) -> None:
        def go(text: str) -> None:
            history = self.view.history
            try:
                moment = parse_time(text, history.now)
            except ValueError as error:
                self.view.say(str(error), WARNING)
                return
            self._hold(moment)
            if not history.start <= moment <= history.now:
                period = f"{units.date_and_time(history.start)} to {units.time_of_day(history.now, history.start)}"
                self.view.say(f"There are samples only from {period}.", WARNING)

        if self.view.history.hosts:
            Prompt(self.view, "go to:", "03:00, 2026-01-31 17:36, or 2h before the end", on_enter=go).open()

    def _hold(self, moment: float) -> None:
        self.view.playhead.playing = False
        self.view.playhead.go_to(moment)

    def _to_finding(self, forward: bool) -> None:
        now = self.view.scene.now
        starts = [
            f.since for f in self.view.feed.analysis.ledger.all() if (f.since > now if forward else f.since < now)
        ]
        if starts:
            self._hold(min(starts) if forward else max(starts))
        else:
            self.view.say(f"No {'later' if forward else 'earlier'} finding.")

    def _zoom_to_all(self) -> None:
        history = self.view.history
        self.view.playhead.go_to_now()
        self.view.span = max(history.now - history.start, 30)

    def press(self, press: Press) -> None:
        page = self.view.pages[-1]
        self.view.say("")
        shared = [*self._time_keys(), *self._general_keys()]
        if page.floats:
            shared = [key for key in shared if key.action in (self.quit, self.suspend)]
        if (key := _bound(page.keys(), press)) or (not page.press(press) and (key := _bound(shared, press))):
            key.action()

    def frame(self, width: int, height: int) -> list[Line]:
        view = self.view
        page = next(page for page in reversed(view.pages) if not page.floats)
        top = [header(view, width)] if height > 2 else []
        bottom: list[Line] = []
        if view.history.hosts and (view.source.recorded or view.playhead.moment is not None) and height > 7:
            bottom.append(time_bar(view, width))
        if view.message:
            bottom += paragraph(view.message[0].strip(), width, style=view.message[1])[: max(min(height - 2, 3), 1)]
        elif height > 4:
            time_first = view.source.recorded or view.playhead.moment is not None
            keys = [*self._time_keys(), *page.keys()] if time_first and page is view.pages[0] else page.keys()
            bottom.append(hints([*keys, *self._general_keys()], width))
        room = max(height - len(top) - len(bottom), 0)
        body = page.body(width, room)[:room]
        frame = [*top, *body, *[[]] * (room - len(body)), *bottom]
        if view.pages[-1].floats:
            view.pages[-1].cover(frame, width)
        return [self._finish(y, line, width) for y, line in enumerate(frame[:height])]

    def _finish(self, y: int, line: Line, width: int) -> Line:
        known = self._finished.get(y)
        if not known or known[0] != line or known[1] != width:
            known = self._finished[y] = (line, width, sized(self._look.apply(line), width))
        return known[2]


def _bound(keys: list[Key], press: Press) -> Key | None:
    return next((key for key in keys if press.name in key.names.split()), None)
