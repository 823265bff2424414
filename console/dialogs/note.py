"""The form for a new research note."""

from collections.abc import Callable, Sequence

from textual.containers import Horizontal
from textual.geometry import Region
from textual.widget import Widget
from textual.widgets import Input, Label, TextArea

from console.dialogs.dialog import Choice
from console.dialogs.forms import FormDialog, line_input
from console.draw.line import Line, fit, say
from console.widgets.canvas import AppContext
from engine.api import registry
from engine.common.text import plain

_MAX_BODY_LENGTH, _MAX_LINE_LENGTH = 20_000, 500
_MAX_BODY_ROWS = 24
_PLACEHOLDERS = {
    "Symbols": "such as SPY BTC/USD; each gets a brief",
    "Classes": "equity, commodity or crypto",
    "Tags": "any words",
    "Source": "where it is from",
}


class NoteDialog(FormDialog):
    """It copies each edit to `draft`, so that leaving, a kill or a refusal loses no text."""

    DEFAULT_CSS = """
    NoteDialog TextArea { background: $background; padding: 0; scrollbar-size-vertical: 0; }
    NoteDialog Horizontal { height: 1; background: $surface; }
    NoteDialog Horizontal Input { width: 1fr; background: $surface; }
    NoteDialog Horizontal Input:focus { background: $boost; }
    NoteDialog Label { width: 9; color: $text-muted; }
    NoteDialog TextArea > .text-area--placeholder { color: $text-muted; }
    NoteDialog TextArea:focus > .text-area--cursor {
        color: $input-cursor-foreground;
        background: $input-cursor-background;
    }
    NoteDialog Horizontal:focus-within Label { color: $accent; text-style: bold; }
    """
    title = "New note"
    max_width = 96

    def __init__(
        self, context: AppContext, draft: dict[str, str], save: Callable[[registry.AddNote], object]
    ) -> None:
        super().__init__(context)
        self._draft, self._save = draft, save
        self._text = TextArea(
            draft.get("Text", ""),
            placeholder="Markdown. The first line is its title.",
            compact=True,
            highlight_cursor_line=False,
        )
        self._text.cursor_blink = False
        self._inputs = {
            name: line_input(placeholder, draft.get(name, ""))
            for name, placeholder in _PLACEHOLDERS.items()
        }
        self._fields: list[Input | TextArea] = [self._text, *self._inputs.values()]
        self.field = self._text
        self._leaving = False  # Esc has been pressed once
        self._problem = ""

    def compose_form(self) -> Sequence[Widget]:
        rows = (Horizontal(Label(name), field) for name, field in self._inputs.items())
        return [self._text, *rows]

    def on_mount(self) -> None:
        self._text.move_cursor(self._text.document.end)

    def on_descendant_focus(self) -> None:
        """A click moves the focus to another field."""
        self.field = next((f for f in self._fields if f is self.screen.focused), self.field)

    def place_form(self, area: Region) -> None:
        self.on_descendant_focus()  # A paint can come before the message that tells of a click.
        super().place_form(area)

    def form_rows(self) -> tuple[int, int]:
        return len(self._inputs) + 1, len(self._inputs) + _MAX_BODY_ROWS

    def body(self, width: int) -> Sequence[Line]:
        line = say("Once saved it cannot be changed, only retired. No gate reads it.", "muted")
        return [fit(say(self._problem, "bad bold") if self._problem else line, width)]

    def choices(self) -> Sequence[Choice]:
        steps = [
            Choice(("tab",), "next field", lambda: self._step(1), closes=False),
            Choice(("shift+tab",), "", lambda: self._step(-1), closes=False),
        ]
        if not self._text.text.strip():
            return [*steps, Choice(("escape",), "leave")]
        # Alt with any key begins with Esc, and the words typed after it would be commands.
        leave = Choice(("escape",), "leave", self._begin_leaving, closes=False)
        if self._leaving:
            leave = Choice(("escape",), "again leaves, keeping the draft")
        return [Choice(("ctrl+s",), "save", lambda: self._save(self._request())), *steps, leave]

    def _request(self) -> registry.AddNote:
        return registry.AddNote(
            body=self._text.text,
            symbols=tuple(self._inputs["Symbols"].value.split()),
            asset_classes=tuple(self._inputs["Classes"].value.split()),
            tags=tuple(self._inputs["Tags"].value.split()),
            source=self._inputs["Source"].value,
        )

    def _begin_leaving(self) -> None:
        self._leaving = True

    def _step(self, by: int) -> None:
        self._leaving = False
        self.field = self._fields[(self._fields.index(self.field) + by) % len(self._fields)]
        self.screen.set_focus(self.field, scroll_visible=False)

    async def edit(self, key: str) -> None:
        self._problem = ""
        if self.field is not self._text and key in ("enter", "up", "down"):
            self._step(-1 if key == "up" else 1)
        else:
            await super().edit("\n" if key == "enter" else key)

    def insert(self, text: str) -> None:
        """All of it or none, so that a paste is never cut short unseen."""
        lines = text.replace("\r\n", "\n").replace("\r", "\n").expandtabs(4).split("\n")
        field = self.field
        if isinstance(field, TextArea):
            safe = "\n".join(map(plain, lines))
            if self._has_room(field.text + safe, _MAX_BODY_LENGTH):
                field.replace(safe, *field.selection, maintain_selection_offset=False)
        else:
            safe = " ".join(map(plain, lines))
            if self._has_room(field.value + safe, _MAX_LINE_LENGTH):
                field.replace(safe, *sorted(field.selection))

    def _has_room(self, text: str, max_length: int) -> bool:
        problem = f"✗ That was left out: there is room for {max_length:,} characters."
        self._problem = problem if len(text) > max_length else ""
        return not self._problem

    def edited(self) -> None:
        self._leaving = False
        self._draft["Text"] = self._text.text
        self._draft.update({name: field.value for name, field in self._inputs.items()})
