"""Chooses the table's columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widgets import OptionList

from gputui.model.columns import ESSENTIAL, Column
from gputui.tui.dialogs.dialog import ListDialog
from gputui.tui.keys import key

_MEANINGS = {
    "job": "the scheduler's job, or the container",
    "rank": "its rank in the job",
    "gpu": "the GPU's index, and the MIG slice",
    "type": "Compute, Graphics or MPS client",
    "util": "time in which a kernel of its own ran",
    "cpu": "its own CPU use; 100 is one core",
    "workers": "its descendants, such as data loaders",
    "wcpu": "the workers' CPU use",
    "wread": "what the workers read each second",
    "wblocked": "workers that wait for a disk or network",
    "time": "since it started",
    "progress": "how far its log says it is, and time to go",
}


class ColumnChooser(ListDialog):
    """Textual's SelectionList tells a ticked box from an empty one by colour alone."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "tick", hint="tick"),
        key("a", "automatic", hint="as many as fit"),
        key("enter", "accept", hint="done"),
    ]

    def __init__(
        self,
        offered: Sequence[Column],
        chosen: Collection[Column],
        choose: Callable[[tuple[Column, ...]], object],
    ) -> None:
        self._offered = offered
        self._optional = [column for column in offered if column.keep != ESSENTIAL]
        self._ticked = set(chosen)
        self._choose = choose
        super().__init__(OptionList(*map(self._prompt, self._optional)))
        self.options.highlighted = 0

    def _prompt(self, column: Column) -> Text:
        box = "[x]" if column in self._ticked else "[ ]"
        return Text.assemble(f"  {box} {column.title:<10}", (_MEANINGS.get(column.name, ""), "dim"))

    def heading(self) -> str:
        return "Columns"

    def hints(self) -> dict[str, str]:
        return {"tick": "", "automatic": "", "accept": "", "cancel": ""}

    def action_tick(self) -> None:
        place = self.options.highlighted or 0
        column = self._optional[place]
        self._ticked ^= {column}
        self.options.replace_option_prompt_at_index(place, self._prompt(column))

    def on_option_list_option_selected(self) -> None:
        """By the mouse."""
        self.action_tick()

    def action_automatic(self) -> None:
        self.dismiss()
        self._choose(())

    def action_accept(self) -> None:
        self.dismiss()
        self._choose(tuple(c for c in self._offered if c in self._ticked or c.keep == ESSENTIAL))
