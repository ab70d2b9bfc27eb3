"""The keys that filter and sort any table, and those that only the process table has."""

from __future__ import annotations

from typing import ClassVar

from msgspec.structs import replace
from textual.binding import BindingType

from gputui.model.columns import COLUMNS, HOST, Column
from gputui.model.table import Order
from gputui.tui.keys import key
from gputui.tui.screens.page import Page
from gputui.tui.widgets.process_table import ProcessTable, TableView

FILTER_KEY = key("/", "filter", "filter as you type", "filter")
COLUMN_KEYS = [
    key("c", "pick_columns", "choose the columns", "columns"),
    key("s,f6", "pick_order", "choose the order", "sort"),
    key("<", "step_order(-1)", "sort by the column to the left"),
    key(">", "step_order(1)", "sort by the column to the right"),
    key("r", "reverse", "reverse the order"),
]
TABLE_KEYS = [
    FILTER_KEY,
    key("u", "toggle_mine", "only my processes, or all", "mine"),
    key("U", "pick_user", "pick a user"),
    key("b", "group", "group by job, by user, or not", "group"),
    *COLUMN_KEYS,
]


class PageWithTable(Page):
    BINDINGS: ClassVar[list[BindingType]] = [FILTER_KEY, *COLUMN_KEYS]
    USUAL_ORDER: ClassVar[str]
    table: TableView

    def offered_columns(self) -> list[Column]:
        raise NotImplementedError

    def filter_example(self) -> str:
        raise NotImplementedError

    def change_query(self, **changes: object) -> None:
        self.state.query = replace(self.state.query, **changes)

    def _arrange(self, **changes: object) -> None:
        self.state.table_settings = replace(self.state.table_settings, **changes)

    async def action_filter(self) -> None:
        from gputui.tui.dialogs.prompt import Prompt

        def search(text: str) -> None:
            self.change_query(search=text)

        self.set_focus(self.table)
        example = self.filter_example()
        prompt = Prompt("filter:", example, search, self.state.query.search, as_typed=True)
        prompt.beneath = self.table
        await self.app.push_screen(prompt)

    async def action_pick_columns(self) -> None:
        from gputui.tui.dialogs.columns import ColumnChooser

        def choose(columns: tuple[Column, ...]) -> None:
            self._arrange(columns=columns)

        chosen = self.state.table_settings.columns or self.table.table.columns
        await self.app.push_screen(ColumnChooser(self.offered_columns(), chosen, choose))

    async def action_pick_order(self) -> None:
        from gputui.tui.dialogs.menu import Menu

        columns = self.offered_columns()
        orders = [Order(), *map(Order, columns)]
        names = [self.USUAL_ORDER, *(column.title for column in columns)]
        current = Order(self.state.table_settings.order.column)

        def choose(place: int) -> None:
            self._arrange(order=orders[place])

        place = orders.index(current) if current in orders else 0
        await self.app.push_screen(Menu("Sort by", names, choose, place))

    def action_step_order(self, by: int) -> None:
        columns = self.table.table.columns
        current = self.state.table_settings.order.column
        place = min(by, 0)  # the first or the last
        if current in columns:
            place = columns.index(current) + by
        self._arrange(order=Order(columns[place % len(columns)]))

    def action_reverse(self) -> None:
        order = self.state.table_settings.order
        self._arrange(order=replace(order, reverse=not order.reverse))


class PageWithProcesses(PageWithTable):
    BINDINGS: ClassVar[list[BindingType]] = [*TABLE_KEYS]
    USUAL_ORDER = "mine first"
    table: ProcessTable

    def filter_example(self) -> str:
        if self.state.frame.several_hosts:
            return "a word, or user: job: gpu: host:"
        return "a word, or user: job: gpu:"

    def action_toggle_mine(self) -> None:
        self.change_query(mine=not self.state.query.mine)

    async def action_pick_user(self) -> None:
        from gputui.tui.dialogs.menu import Menu

        users = sorted(self.state.frame.user_names)

        def choose(place: int) -> None:
            chosen = (users[place - 1],) if place else ()
            self.change_query(users=chosen, mine=False)

        await self.app.push_screen(Menu("Show the processes of", ["everyone", *users], choose))

    def action_group(self) -> None:
        self.state.opened_group = None
        self._arrange(grouping=self.state.table_settings.grouping.following)
        self.table.action_move(-len(self.table.listing.rows))

    def offered_columns(self) -> list[Column]:
        columns = list(COLUMNS)
        if not self.state.frame.several_hosts:
            columns.remove(HOST)
        return columns
