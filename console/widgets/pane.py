"""A framed part of the screen that can hold the focus."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from textual import events
from textual.message import Message

from console.draw.box import ENDS, SIDES, box
from console.draw.line import BLANK, Line, centre, join, say, width_of, wrap
from console.panes import TITLES
from console.widgets.canvas import AppContext, Canvas, Changed
from engine.api.views import Board

FAR = 1_000_000
_WHEEL_LINES = 3


@dataclass(frozen=True, slots=True)
class PaneContents:
    """What a pane shows."""

    body: Sequence[Line] = field(default_factory=list)
    corner: Line = BLANK
    foot: Line = BLANK
    selected: int | None = None  # a line of the body
    why_empty: tuple[str, str] | None = None  # shown in place of a body


@dataclass(frozen=True, slots=True)
class Subject:
    """A decision, or the position that it became: they share an id."""

    id: int
    held: bool = False


@dataclass
class PaneClicked(Message):
    pane: "Pane"
    twice: bool


class Pane(Canvas):
    action: ClassVar[str] = ""  # the one that shows it
    title = ""
    hints: ClassVar[tuple[str, ...]] = ()  # actions that the footer offers while it has the focus
    sideways: ClassVar[str] = ""  # what left and right step through
    downward: ClassVar[str] = "scroll"  # the footer's word for up and down
    searches: ClassVar[str] = ""  # what its filter looks through, if it has one
    searches_as_typed: ClassVar[bool] = True

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self.title = TITLES.get(self.action, self.title)
        self.active = False
        self.search = ""
        self.page = 1  # lines in view
        self.top = 0  # the first of them
        self._written: tuple[object, Sequence[Line]] = None, ()

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        raise NotImplementedError

    def offers(self) -> Sequence[str]:
        """Those of its actions that apply to what is selected now."""
        return [name for name in self.hints if name != "details" or self.subject()]

    def subject(self) -> Subject | None:
        return None

    def actions(self) -> Mapping[str, Callable[[], object]]:
        """By name, those to which it gives a meaning of its own while it is in front."""
        return {}

    def move(self, lines: int) -> None:
        self.top = max(self.top + lines, 0)

    def shift(self, columns: int) -> None:
        """Left or right."""

    def point(self, x: int, y: int) -> None:
        """A click at this place in the body."""

    def reload(self) -> None:
        """Read again whatever it reads beyond the board."""
        self.reloads += 1

    def scrolled(self, lines: Sequence[Line], height: int, corner: Line = BLANK) -> PaneContents:
        self.top = min(self.top, max(len(lines) - height, 0))
        foot = overflow(self.top, len(lines) - self.top - height)
        return PaneContents(lines[self.top : self.top + height], corner, foot)

    def paged(
        self,
        write: Callable[[], Sequence[Line]],
        version: object,
        height: int,
        corner: Line = BLANK,
    ) -> PaneContents:
        """Scroll through what `write` gives. It may be long, so it is written once per version."""
        if version != self._written[0]:
            self._written = version, write()
        return self.scrolled(self._written[1], height, corner)

    def draw(self, width: int, height: int) -> Sequence[Line]:
        board, inside = self.feed.board, (max(width - SIDES, 1), max(height - ENDS, 1))
        self.page = inside[1]
        contents = self.contents(board, *inside) if board else empty("Waiting for the engine…")
        body = centred_words(*inside, *contents.why_empty) if contents.why_empty else contents.body
        number = say(self.keymap.label(self.action), "accent" if self.active else "muted")
        title = [number if width_of(number) else BLANK]
        title.append(say(self.title, "accent bold" if self.active else "bold"))
        if self.search:
            title.append(say(f"/{self.search}", "warn bold"))
        return box(
            body,
            width,
            height,
            title=join(title, " "),
            edge="accent" if self.active else "border",
            corner=contents.corner,
            foot=contents.foot,
            selected=contents.selected,
        )

    def on_click(self, event: events.Click) -> None:
        self.point(event.x - SIDES // 2, event.y - ENDS // 2)
        self.post_message(PaneClicked(self, twice=event.chain == 2))

    def on_mouse_scroll_down(self) -> None:
        self.move(_WHEEL_LINES)
        self.post_message(Changed(self))

    def on_mouse_scroll_up(self) -> None:
        self.move(-_WHEEL_LINES)
        self.post_message(Changed(self))


def empty(what: str, then: str = "", *, corner: Line = BLANK) -> PaneContents:
    """Why a pane is empty, and what happens next."""
    return PaneContents(corner=corner, why_empty=(what, then))


def centred_words(width: int, height: int, what: str, then: str = "") -> list[Line]:
    lines = wrap(what, width) + (wrap(then, width, "muted") if then else [])
    words = [centre(line, width) for line in lines]
    return [BLANK] * ((height - len(words)) // 2) + words


def overflow(above: int, below: int) -> Line:
    parts = (f"↑ {above}", above), (f"↓ {below} more", below)
    return join(say(text, "muted") for text, count in parts if count > 0)
