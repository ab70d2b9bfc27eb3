"""The GPUs, or the folded hosts, with a cursor of their own."""

from __future__ import annotations

from typing import ClassVar

from textual import events
from textual.binding import BindingType

from gputui.render.gpu_layout import GpuLayouts, Item, Layout
from gputui.render.scene import Scene
from gputui.tui.keys import MOVEMENT_KEYS, key
from gputui.tui.widgets.lines import LineView


class GpuArea(LineView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        *MOVEMENT_KEYS,
        key("left", "step(-1)"),
        key("right", "step(1)"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.selected: Item | None = None
        self._drawn = Layout([], [])
        self._drawn_for: object = None

    @property
    def items(self) -> list[Item]:
        return [place.item for place in self._drawn.places]

    def draw(self, scene: Scene, width: int, room: int) -> None:
        selected = self.selected if self.screen.focused is self else None
        if self._drawn_for != (scene, width, room, selected):
            self._drawn_for = (scene, width, room, selected)
            self._drawn = GpuLayouts(scene, width, room, selected).best()
            self.show(self._drawn.lines)

    def action_step(self, by: int) -> None:
        items = self.items
        if self.selected in items:
            place = items.index(self.selected) + by
            self.selected = items[min(max(place, 0), len(items) - 1)]

    def action_move(self, rows: int) -> None:
        self.action_step(rows * self._drawn.columns)

    def action_move_page(self, pages: int) -> None:
        self.action_move(pages * len(self.lines))

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.selected = next(iter(self.items), None)
        for place in self._drawn.places:
            if place.y <= event.y and place.x <= event.x:
                self.selected = place.item
