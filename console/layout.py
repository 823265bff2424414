"""What is on the screen and where: the bars, the panes, overlays over them, and a dialog on top."""

from functools import partial
from importlib import import_module
from typing import TypeVar

from textual.app import ComposeResult
from textual.geometry import Region
from textual.screen import Screen
from textual.timer import Timer
from textual.widget import AwaitMount

from console.dialogs.dialog import Dialog
from console.draw.line import Line, fit, say, under, wrap
from console.overlays.overlay import Overlay
from console.panes.account import AccountPane
from console.panes.decisions import DecisionsPane
from console.panes.gates import GatesPane
from console.panes.parked import ParkedPane
from console.panes.positions import PositionsPane, row_count
from console.panes.why import WhyPane
from console.theme import ThemeChoice
from console.widgets import bars
from console.widgets.banners import banners
from console.widgets.canvas import AppContext, Canvas
from console.widgets.pane import Pane
from console.widgets.rows import RowsPane
from console.widgets.tabs import tabs
from engine.api.views import ParkedView, PositionView

T = TypeVar("T", ParkedView, PositionView)

# Below this size, panes become tabs.
GRID_WIDTH, GRID_HEIGHT = 104, 30
_EMPTY_PARKED = 4  # lines: the frame, and two sentences
_ROOMY = 44  # lines of body, from which the selected position is shown at length
_FOLDED_GATES = 11  # lines
_IDLE_MIDDLE = 22  # lines at most, for the gates and "why no trade" while nothing is parked
NOTICE_S = 6.0
_MOST_CLOSINGS = 4
_HINT_WORDS = {"kill": "kill switch", "left": "earlier", "note": "new note"}
_NEED_A_ROW = ("details", "close", "roll", "exits", "flatten", "pin", "retire")


class LayoutScreen(Screen[None], inherit_bindings=False):
    """Places and paints the widgets. Its subclass, MainScreen, adds the keys and the mouse."""

    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    LayoutScreen { layers: panes overlays dialogs notices; overflow: hidden; }
    LayoutScreen > .notice { layer: notices; }
    """

    def __init__(self, context: AppContext, themes: ThemeChoice) -> None:
        super().__init__()
        self.context, self.themes = context, themes
        self.positions, self.parked = PositionsPane(context), ParkedPane(context)
        self.gates, self.decisions = GatesPane(context), DecisionsPane(context)
        main = AccountPane(context), self.positions, self.parked, self.gates, self.decisions
        self.panes: list[Pane] = [*main, WhyPane(context)]  # and each other, once it is opened
        self.pane: Pane = self.parked  # the one with the focus
        self.zoomed = False
        self.on_grid: list[Pane] = []  # those that share the screen
        self.overlays: list[Overlay] = []
        self.dialog: Dialog | None = None
        self.notice: tuple[str, bool] | None = None  # its words, and whether they tell of a failure
        self.closings: list[str] = []  # positions that have closed since the last key
        self._notice_timer: Timer | None = None
        self._mounting: AwaitMount | None = None
        self.next_dialog: Dialog | None = None  # It opens when the open one is closed.
        self._head, self._foot, self._note = (bars.StaticLines(context) for _ in range(3))
        self._note.add_class("notice")

    def compose(self) -> ComposeResult:
        yield from (self._head, self._foot, self._note)

    @property
    def front(self) -> Pane:
        """The pane or overlay that the movement keys act on."""
        return self.overlays[-1] if self.overlays else self.pane

    @property
    def typing(self) -> bool:
        """Whether letters go into a text field."""
        return self.dialog is not None and self.dialog.takes_text

    def target(self, pane: RowsPane[T]) -> T | None:
        """The item of a pane that a key acts on: the one that is highlighted where the focus is.

        If nothing is highlighted there, it is the pane's own selection, provided that is in view.
        """
        front = self.front
        if front is pane:
            return pane.selection()
        if subject := front.subject():
            return next((item for item in pane.items() if item.id == subject.id), None)
        highlights = isinstance(front, RowsPane) and bool(front.items())
        in_view = not self.zoomed and front in self.on_grid and pane in self.on_grid
        return pane.selection() if in_view and not highlights else None

    def pane_for(self, action: str) -> Pane:
        """The pane for an action. Those not on the main screen are imported on first use."""
        if all(pane.action != action for pane in self.panes):
            kind = getattr(import_module(f"console.panes.{action}"), f"{action.title()}Pane")
            self.panes.append(kind(self.context))
        return next(pane for pane in self.panes if pane.action == action)

    def open_overlay(self, overlay: Overlay) -> None:
        self.overlays.append(overlay)
        self.mount(overlay)

    def close_overlays(self, keep: int = 0) -> None:
        while len(self.overlays) > keep:
            self._close(self.overlays.pop())

    def ask(self, dialog: Dialog | None) -> None:
        """Put a dialog, or none, in the place of the one that is open."""
        if self.dialog:
            self._close(self.dialog)
        if dialog is None:
            dialog, self.next_dialog = self.next_dialog, None
        self.dialog = dialog
        self._mounting = self.mount(dialog) if dialog else None

    def _close(self, canvas: Canvas) -> None:
        # Textual takes a widget apart over several turns of the loop, and lays the screen out only
        # afterwards. A frame in between would draw a field that has lost its styles, and crash.
        canvas.display = False
        self.refresh(layout=True, repaint=False)
        canvas.remove()

    async def fields_mounted(self) -> None:
        """Wait until the open dialog's text fields, if it has any, can be edited."""
        mounting, self._mounting = self._mounting, None
        if mounting and self.typing:
            await mounting

    def tell(self, words: str, *, failed: bool = False) -> None:
        """Show a notice. A success clears after a few seconds, and a failure at the next key."""
        if self.notice and self.notice[1] and not failed:
            return  # An earlier command's late success would pass for the one that failed.
        if self._notice_timer:
            self._notice_timer.stop()
        self.notice, drop = (words, failed), partial(self.drop_notice, words)
        self._notice_timer = None if failed else self.set_timer(NOTICE_S, drop)
        self.paint()

    def drop_notice(self, words: str) -> None:
        """Clear this notice, unless another has taken its place."""
        if self.notice and self.notice[0] == words:
            self.notice = None
        self.paint()

    def paint(self, *, only_dialog: bool = False) -> None:
        """Draw all that is in view. Only the lines that changed reach the terminal.

        If only the dialog has changed, the panes behind it are left as they are.
        """
        feed, keymap = self.context.feed, self.context.keymap
        width, height = self.app.size
        tabbed = width < GRID_WIDTH or height < GRID_HEIGHT
        self._head.content = self._head_lines(width, tabbed=tabbed)
        top = len(self._head.content)
        body = Region(0, top, width, max(height - top - 1, 1))
        places = self._pane_places(body, tabbed=tabbed)
        self._foot.content = [bars.footer(keymap, self._offers(), width, typing=self.typing)]
        stale = "stale" if feed.board and not feed.live else ""
        looks = dict.fromkeys(places, "faded" if self.dialog and self.dialog.fades else stale)
        places[self._head] = Region(0, 0, width, top)
        places[self._foot] = Region(0, body.bottom, width, 1)
        # Notices never cover a dialog.
        lines = [] if self.dialog else _closing_lines(self.closings, width)
        lines += _notice_lines(*self.notice, width) if self.notice else []
        if self.dialog:
            lines = lines[: body.height - 1]
            place = self.dialog.place_in(body)
            if place.bottom > body.bottom - len(lines):
                place = self.dialog.place_in(body.shrink((0, 0, len(lines), 0)))
            places[self.dialog] = place
        if lines:
            self._note.content = lines
            places[self._note] = Region(0, body.bottom - len(lines), width, len(lines))
        subject = self.parked.subject()
        self.gates.follow(subject.id if subject else None)
        for pane in (*self.panes, *self.overlays):
            pane.active = pane is self.front
        for canvas in (*self.panes, *self.overlays, self._note):
            if canvas not in places:
                canvas.hide()
        # A pane is mounted when it first shows, so the first frame waits for no hidden one.
        if fresh := [pane for pane in self.panes if pane in places and pane.parent is None]:
            self.mount_all(fresh)
        for canvas, place in places.items():
            how = place, self.themes.palette, looks.get(canvas, "")
            if not (only_dialog and isinstance(canvas, Pane) and canvas.is_shown(*how)):
                canvas.show(*how)

    def _pane_places(self, body: Region, *, tabbed: bool) -> dict[Canvas, Region]:
        board = self.context.feed.board
        parked = bool(board and board.parked)
        held = sum(map(row_count, board.positions)) if board else 0
        grid: dict[str, Region] = {}
        if not tabbed:
            grid = _grid(body, parked=parked, positions=held, all_gates=self.pane is self.gates)
        elif board and not parked and self.pane is self.parked:
            grid = _small_grid(body, positions=held)
        self.on_grid = [pane for pane in self.panes if pane.action in grid]
        if self.zoomed or self.front not in self.on_grid:
            return {self.front: body}
        return {pane: grid[pane.action] for pane in self.on_grid}

    def _head_lines(self, width: int, *, tabbed: bool) -> list[Line]:
        feed, keymap = self.context.feed, self.context.keymap
        lines = [bars.header(feed, keymap, width), *banners(feed, keymap, width)]
        if tabbed and feed.board:
            lines.append(under(bars.summary(feed.board, width), "" if feed.live else "stale"))
        return [*lines, tabs(keymap, self.pane.action, feed.board, width)]

    def _offers(self) -> dict[str, str]:
        """The footer's actions, and the word for each."""
        board, keymap = self.context.feed.board, self.context.keymap
        if self.dialog:
            return {} if keymap.read_only else {"kill": "kill"}
        names = ["approve", "deny"] if self.target(self.parked) else []
        bare = isinstance(self.front, RowsPane) and not self.front.items()
        own = [name for name in self.front.offers() if not (bare and name in _NEED_A_ROW)]
        names += [
            *own,
            "pause",
            "kill",
            "shadow",
            *["zoom"] * (self.front in self.on_grid),
            "commands",
            "help",
            "quit",
        ]
        words = _HINT_WORDS | {"right": f"next {self.front.sideways}", "down": self.front.downward}
        words["filter"] = "filter" if self.front.searches_as_typed else "symbol"
        offers = {name: words.get(name, name) for name in names if name in keymap.offered}
        if "pause" in offers and board and resumes(board.status.latches):
            offers["pause"] = "resume"
        return offers


def resumes(latches: dict[str, str]) -> bool:
    """Whether the pause key would resume."""
    return not latches.keys().isdisjoint(("pause", "breaker", "kill"))


def _closing_lines(closings: list[str], width: int) -> list[Line]:
    shown = closings[-_MOST_CLOSINGS:]
    if earlier := len(closings) - len(shown):
        shown[0] = f"{earlier + 1} more positions closed. The audit trail has them."
    lines = (say(" ◆ ", "accent bold") + say(words) for words in shown)
    return [under(fit(line, width), "bold on selection") for line in lines]


def _notice_lines(words: str, failed: bool, width: int) -> list[Line]:
    lead = say(" ✗ ", "bold") if failed else say(" ✓ ", "good bold")
    look = "background on bad" if failed else "bold on selection"
    return [under(fit(line, width), look) for line in wrap(words, width - 1, lead=lead, most=4)]


def _grid(body: Region, *, parked: bool, positions: int, all_gates: bool) -> dict[str, Region]:
    """The main screen's panes, by the action that shows each. Positions get the whole width."""
    # The frame and the heading take three lines, and the selected position the rest.
    wanted = positions + (12 if body.height >= _ROOMY else 4) if positions else _EMPTY_PARKED
    held, rest = body.split_horizontal(min(wanted, body.height * 2 // (7 if parked else 5)))
    left_over = 0 if parked else rest.height - _IDLE_MIDDLE
    middle, bottom = rest.split_horizontal(-max(body.height // 4 + 1, 9, left_over))
    account, log = bottom.split_vertical(max(body.width // 4, 36))
    left, right = middle.split_vertical(max(body.width * 2 // 5, 55))
    places = {"account": account, "positions": held, "parked": left, "gates": right}
    if not parked:
        places["parked"], places["why"] = left.split_horizontal(_EMPTY_PARKED)
    elif not all_gates and right.height >= _FOLDED_GATES + 5:
        places["gates"], places["why"] = right.split_horizontal(
            max(_FOLDED_GATES, right.height // 2)
        )
    return places | {"decisions": log}


def _small_grid(body: Region, *, positions: int) -> dict[str, Region]:
    """For a small terminal, what shares the Parked tab while nothing is parked."""
    wanted = {"parked": _EMPTY_PARKED, "positions": min(max(positions, 1), 6) + 3, "why": 5}
    places: dict[str, Region] = {}
    rest = body
    for name, height in wanted.items():
        if rest.height < height + _EMPTY_PARKED:
            return places | {name: rest}
        places[name], rest = rest.split_horizontal(height)
    return places | {"decisions": rest}
