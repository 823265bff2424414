"""What all dialogs share: a frame, choices by key or click, and the check that it all fits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.geometry import Region

from console.draw.box import ENDS, SIDES, box
from console.draw.line import BLANK, Line, fit, flow, say, under, width_of, wrap
from console.draw.marks import hint
from console.widgets.canvas import AppContext, Canvas


@dataclass(frozen=True, slots=True)
class Choice:
    """One answer that a dialog offers."""

    keys: tuple[str, ...]
    does: str
    then: Callable[[], object] = lambda: None
    closes: bool = True
    safe: bool = False  # it only stops things, so it works even if the question does not fit

    @property
    def must_be_seen(self) -> bool:
        return not (self.safe or "escape" in self.keys)


class Dialog(Canvas):
    """A layer of the main screen and not a ModalScreen, so that it never covers a banner."""

    DEFAULT_CSS = "Dialog { layer: dialogs; }"
    title = ""
    edge = "accent"
    max_width: ClassVar[int] = 72
    fades: ClassVar[bool] = True  # the panes behind it
    takes_text: ClassVar[bool] = False

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self.answered = False
        self.cramped = False  # the terminal is too small for what an answer would confirm
        self._content: list[Line] = []

    def body(self, width: int) -> Sequence[Line]:
        raise NotImplementedError

    def essentials(self, width: int) -> Sequence[Line]:
        """For when the body does not fit: the least that must be seen, whole, before a yes."""
        return [line for line in self.body(width) if line]

    def extras(self, width: int) -> Sequence[Line]:
        """What follows the body, as far as there is room."""
        return ()

    def choices(self) -> Sequence[Choice]:
        """Those that can be given at this moment, if there is room to show the question."""
        raise NotImplementedError

    def _offered(self) -> list[Choice]:
        return [each for each in self.choices() if not (self.cramped and each.must_be_seen)]

    def confirms(self, key: str) -> bool:
        return any(key in a.keys and a.closes and a.must_be_seen for a in self._offered())

    async def press(self, key: str) -> None:
        choice = next((each for each in self._offered() if key in each.keys), None)
        if choice:
            self.answered = choice.closes
            choice.then()
        else:
            await self.edit(key)

    async def edit(self, key: str) -> None:
        """Take a key that is none of the choices. Only a dialog with a form uses it."""

    def paste(self, text: str) -> None:
        """Take pasted text. Only a dialog with a form uses it."""

    def form_rows(self) -> tuple[int, int]:
        """The fewest and the most rows that its form takes, under the body."""
        return 0, 0

    def place_form(self, area: Region) -> None:
        """Move its form to this area of the dialog. An empty area hides the form."""

    def inner_width(self, room: Region) -> int:
        return max(min(self.max_width, room.width) - SIDES, 1)

    def place_in(self, room: Region) -> Region:
        """Where it goes: whole, or as its essentials, or as a notice that it has no room."""
        width, height = self.inner_width(room), room.height - ENDS
        hints = _hints(self.choices(), width)
        fewest_rows, most_rows = self.form_rows()

        def fits(lines: Sequence[Line]) -> bool:
            narrow_enough = all(width_of(line) <= width for line in lines)
            return narrow_enough and len(lines) + fewest_rows <= height

        shown, foot = self.body(width), [BLANK, *hints]
        if not fits([*shown, *foot]):
            shown, foot = self.essentials(width), hints
        self.cramped = not fits([*shown, *foot])
        if self.cramped:
            words = wrap("Too small to confirm. Enlarge the terminal.", room.width, "bad bold")
            hints = _hints(self._offered(), room.width)
            self._content = [*words[: max(room.height - len(hints), 1)], *hints]
            self.place_form(Region())
            return _centred(room, room.width, len(self._content))
        rows = min(most_rows, height - len(shown) - len(foot))
        self.place_form(Region(SIDES // 2, ENDS // 2 + len(shown), width, rows))
        content = [*shown, *[BLANK] * rows, *self.extras(width)]
        self._content = [*content[: height - len(foot)], *foot]
        return _centred(room, self.max_width, len(self._content) + ENDS)

    def draw(self, width: int, height: int) -> Sequence[Line]:
        if self.cramped:
            return [under(fit(line, width), "on surface") for line in self._content]
        title = say(self.title, f"{self.edge} bold")
        framed = box(self._content, width, height, title=title, edge=self.edge)
        return [under(line, "on surface") for line in framed]


def _centred(room: Region, width: int, height: int) -> Region:
    width, height = min(width, room.width), min(height, room.height)
    x, y = room.x + (room.width - width) // 2, room.y + (room.height - height) * 2 // 5
    return Region(x, y, width, height)


def _hints(choices: Sequence[Choice], width: int) -> list[Line]:
    return flow([hint(each.keys[0], each.does) for each in choices if each.does], width)


class Question(Dialog):
    """A question with a fixed set of answers."""

    def __init__(self, context: AppContext, title: str, words: str, *choices: Choice) -> None:
        super().__init__(context)
        self.title, self.words, self._choices = title, words, choices

    def body(self, width: int) -> Sequence[Line]:
        return wrap(self.words, width)

    def choices(self) -> Sequence[Choice]:
        return self._choices
