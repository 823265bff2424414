"""Dialogs with text fields, which are Textual's own Input and TextArea.

The main screen hands every key and paste to the dialog, in order, and the dialog applies it to the
field. If the focused field received them itself, Enter or the kill switch could overtake the
letters typed before it, and the field would swallow a paste without making it safe to show.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.geometry import Region
from textual.widget import Widget
from textual.widgets import Input

from console.dialogs.dialog import Choice, Dialog
from console.draw.line import BLANK, Line, say, wrap
from console.widgets.canvas import AppContext, Changed
from engine.common.text import plain

if TYPE_CHECKING:
    from textual.widgets import TextArea


def line_input(placeholder: str = "", value: str = "") -> Input:
    field = Input(value, plain(placeholder), select_on_focus=False, compact=True)
    field.cursor_blink = False  # Blinking would repaint an idle console.
    return field


class _Form(Vertical):
    def on_click(self, event: events.Click) -> None:
        event.stop()  # The dialog must not read a click in a field as one on a key's hint.


class FormDialog(Dialog):
    """Its form lies under its body. Unless a subclass has more, the form is one Input."""

    DEFAULT_CSS = """
    FormDialog > Vertical { position: absolute; }
    FormDialog Input, FormDialog Input:focus { background: $boost; background-tint: 0%; }
    """
    takes_text = True
    max_length = 200

    def __init__(self, context: AppContext, placeholder: str = "", value: str = "") -> None:
        super().__init__(context)
        self.input = line_input(placeholder, value)
        self.field: Input | TextArea = self.input  # the one that keys go to
        self._form = _Form()

    @property
    def typed(self) -> str:
        return self.input.value.strip()

    def compose(self) -> ComposeResult:
        with self._form:
            yield from self.compose_form()

    def compose_form(self) -> Sequence[Widget]:
        return [self.input]

    def form_rows(self) -> tuple[int, int]:
        return 1, 1

    def place_form(self, area: Region) -> None:
        self._form.display = bool(area.height)
        self._form.styles.offset = area.offset
        self._form.styles.width, self._form.styles.height = area.size
        if area.height and self.field.is_mounted:
            self.screen.set_focus(self.field, scroll_visible=False)

    def on_mount(self) -> None:
        self.post_message(Changed(self))  # The next paint gives the field the focus.

    async def edit(self, key: str) -> None:
        if len(key) == 1:
            self.insert(key)
        for binding in Binding.make_bindings(self.field.BINDINGS):
            if binding.key == key:
                await self.field.run_action(binding.action)
        self.edited()

    def paste(self, text: str) -> None:
        self.insert(text)
        self.edited()

    def insert(self, text: str) -> None:
        room = max(self.max_length - len(self.input.value), 0)
        self.input.replace(plain(text)[:room], *sorted(self.input.selection))

    def edited(self) -> None:
        """Called after each key or paste that reached a field."""


class Prompt(FormDialog):
    """A question with a one-line reply. With nothing typed, the reply is `default`."""

    def __init__(
        self,
        context: AppContext,
        title: str,
        words: str,
        does: str,
        then: Callable[[str], object],
        default: str,
    ) -> None:
        super().__init__(context, default)
        self.title, self._words, self._does, self._then = title, words, does, then
        self._default = default

    def body(self, width: int) -> Sequence[Line]:
        return [*wrap(self._words, width), BLANK]

    def choices(self) -> Sequence[Choice]:
        reply, cancel = self.typed or self._default, Choice(("escape",), "cancel")
        if not reply:
            return [cancel]
        does = self._does if self.typed else f"{self._does} {reply}"
        return [Choice(("enter",), does, lambda: self._then(reply)), cancel]


class TypedQuestion(FormDialog):
    """A confirmation that needs a word typed, so that no stray key can give it."""

    edge = "warn"

    def __init__(
        self, context: AppContext, title: str, words: str, word: str, then: Callable[[], object]
    ) -> None:
        super().__init__(context)
        self.title, self._words, self._word, self._then = title, words, word, then

    def _prompt(self) -> Line:
        return say("Type ") + say(self._word, "warn bold") + say(" to confirm:")

    def body(self, width: int) -> Sequence[Line]:
        return [*wrap(self._words, width), BLANK, self._prompt()]

    def essentials(self, width: int) -> Sequence[Line]:
        """The first paragraph says what will be done. Any others repeat what was shown before."""
        return [*wrap(self._words.partition("\n")[0], width), self._prompt()]

    def choices(self) -> Sequence[Choice]:
        cancel = Choice(("escape",), "cancel")
        if self.typed.lower() != self._word.lower():
            return [cancel]
        return [Choice(("enter",), "confirm", self._then), cancel]
