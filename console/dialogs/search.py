"""Dialogs that search as the operator types: the filter, the palette, shadow scopes and lanes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple

from textual.content import Content
from textual.geometry import Region
from textual.widget import Widget
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from console.dialogs.dialog import Choice
from console.dialogs.forms import FormDialog
from console.draw.line import Line, apart, fit, join, say, under, width_of, wrap
from console.draw.marks import hint
from console.widgets.canvas import AppContext
from console.widgets.pane import Pane
from console.widgets.query import LatestQuery
from engine.api import registry
from engine.api.registry import A, Capability, R
from engine.api.views import LaneState, LaneWatch

_LISTED = 10
_SLASH = say(" / ", "background bold on accent")


class Command(NamedTuple):
    name: str
    note: str  # shown at the right, such as its key
    run: Callable[[], object]


class FilterBar(FormDialog):
    """One line, over the foot of the panes."""

    fades = False

    def __init__(self, context: AppContext, pane: Pane) -> None:
        super().__init__(context, pane.searches, pane.search)
        self._pane = pane

    def edited(self) -> None:
        if self._pane.searches_as_typed:
            self._apply(self.typed)

    def _apply(self, search: str) -> None:
        self._pane.search = search

    def choices(self) -> Sequence[Choice]:
        return [
            Choice(("enter", "down"), "keep", lambda: self._apply(self.typed)),
            Choice(("escape",), "clear", lambda: self._apply("")),
        ]

    def _hints(self) -> Line:
        return say(" ") + join(hint(each.keys[0], each.does) for each in self.choices()) + say(" ")

    def place_in(self, room: Region) -> Region:
        left = width_of(_SLASH) + 1
        self.place_form(Region(left, 0, max(room.width - left - width_of(self._hints()), 1), 1))
        return Region(room.x, room.bottom - 1, room.width, 1)

    def draw(self, width: int, height: int) -> Sequence[Line]:
        return [under(apart(_SLASH, self._hints(), width), "on selection")]


class _CommandList(OptionList, can_focus=False):
    def on_resize(self) -> None:
        """Enter runs the highlighted command, so it must stay in view when the list shrinks."""
        self.call_later(self.scroll_to_highlight)


class CommandPalette(FormDialog):
    DEFAULT_CSS = """
    CommandPalette OptionList {
        height: 1fr;
        scrollbar-size-vertical: 0;
        text-wrap: nowrap;
        & > .option-list--option-highlighted {
            color: $block-cursor-foreground;
            background: $block-cursor-background;
            text-style: $block-cursor-text-style;
        }
    }
    """
    title = "Commands"
    max_width = 64
    no_match = "No command matches."
    runs = "run"

    def __init__(self, context: AppContext, commands: Sequence[Command]) -> None:
        super().__init__(context, "type to search")
        self._commands = commands
        self._matches: list[Command] = []
        self._options = _CommandList(markup=False, compact=True)
        self._rows: list[str] | None = None

    def compose_form(self) -> Sequence[Widget]:
        return [self.input, self._options]

    def form_rows(self) -> tuple[int, int]:
        return 2, 1 + _LISTED

    def commands(self) -> Sequence[Command]:
        return self._commands

    def edited(self) -> None:
        self._options.action_first()

    def _search(self) -> list[Command]:
        """The commands that hold every typed word.

        Those that begin with the first come first, and then those with a word that does.
        """
        words = self.typed.lower().split()
        found = [c for c in self.commands() if all(word in c.name.lower() for word in words)]
        first = " " + "".join(words[:1])

        def rank(command: Command) -> tuple[bool, bool]:
            name = f" {command.name.lower()}"
            return not name.startswith(first), first not in name

        return sorted(found, key=rank)

    def place_in(self, room: Region) -> Region:
        before, self._matches = self._matches, self._search()
        rows = [_row(command, self.inner_width(room)) for command in self._matches]
        if rows != self._rows:
            same_commands = [c.name for c in before] == [c.name for c in self._matches]
            highlighted = self._options.highlighted if same_commands else 0
            nothing = Option(f" {self.no_match}", disabled=True)
            self._rows = rows
            self._options.set_options([Option(Content(row)) for row in rows] or [nothing])
            self._options.highlighted = highlighted if rows else None
        return super().place_in(room)

    def body(self, width: int) -> Sequence[Line]:
        return ()

    def choices(self) -> Sequence[Choice]:
        highlighted, cancel = self._options.highlighted, Choice(("escape",), "cancel")
        if highlighted is None:
            return [cancel]
        return [
            Choice(("enter",), self.runs, self._matches[highlighted].run),
            Choice(("down", "tab"), "next", self._options.action_cursor_down, closes=False),
            Choice(("up", "shift+tab"), "previous", self._options.action_cursor_up, closes=False),
            cancel,
        ]


def _row(command: Command, width: int) -> str:
    line = fit(apart(say(f" {command.name}"), say(f"{command.note} "), width), width)
    return "".join(text for text, _ in line)


class QueryPalette(CommandPalette, Generic[A, R]):
    """Its commands are made from the engine's answer to one query."""

    def __init__(self, context: AppContext, capability: Capability[A, R], args: A) -> None:
        super().__init__(context, ())
        self.asked, self._args = LatestQuery(self, capability), args

    def commands_for(self, answer: R, /) -> Sequence[Command]:
        raise NotImplementedError

    def commands(self) -> Sequence[Command]:
        return () if self.asked.answer is None else self.commands_for(self.asked.answer)

    def body(self, width: int) -> Sequence[Line]:
        self.asked.want(self._args)
        return wrap(self.asked.problem, width, "bad") if self.asked.problem else ()


class ShadowDialog(QueryPalette[registry.Nothing, list[LaneWatch]]):
    title = "Shadow mode for one lane or symbol"
    no_match = "No lane or symbol matches."

    def __init__(self, context: AppContext, send: Callable[[registry.Shadow], object]) -> None:
        super().__init__(context, registry.LANES, registry.Nothing())
        self._send = send
        # As they were when it opened, so that no row moves or changes its meaning under a key.
        self._set = self.feed.board.status.shadow_scopes if self.feed.board else ()

    def commands_for(self, lanes: list[LaneWatch]) -> Sequence[Command]:
        symbols = [(None, symbol) for lane in lanes for symbol in lane.symbols]
        pairs = [(lane.lane, symbol) for lane in lanes for symbol in lane.symbols]
        # A symbol that only one lane trades needs no second row.
        shared = [pair for pair in pairs if symbols.count((None, pair[1])) > 1]
        scopes = dict.fromkeys([*self._set, *((e.lane, None) for e in lanes), *symbols, *shared])
        return [self._command(*scope) for scope in scopes]

    def _command(self, lane: str | None, symbol: str | None) -> Command:
        is_set = (lane, symbol) in self._set
        words = " in ".join(filter(None, (symbol, lane and f"{lane} lane")))
        args = registry.Shadow(on=not is_set, lane=lane, symbol=symbol)
        return Command(words, "◐ on: turn off" if is_set else "turn on", partial(self._send, args))


class LaneDialog(QueryPalette[registry.Nothing, list[LaneState]]):
    title = "Enable or disable a lane"
    no_match = "No strategy matches."

    def __init__(
        self,
        context: AppContext,
        send: Callable[[Capability[registry.OnLane, registry.Done], registry.OnLane], object],
    ) -> None:
        super().__init__(context, registry.STRATEGY_LANES, registry.Nothing())
        self._send = send

    def commands_for(self, lanes: list[LaneState]) -> Sequence[Command]:
        return [self._command(each) for each in lanes if not each.always_on]

    def _command(self, lane: LaneState) -> Command:
        switch = registry.STRATEGY_DISABLE if lane.enabled else registry.STRATEGY_ENABLE
        run = partial(self._send, switch, registry.OnLane(name=lane.name))
        return Command(lane.name, "● on: disable" if lane.enabled else "enable", run)
