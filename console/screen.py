"""The main screen. It turns keys and clicks into actions, one at a time and in order.

Overlays, forms and commands are imported on first use, so the first frame waits for none of them.
"""

from collections.abc import Callable
from functools import cached_property, partial

from textual import events

from console.actions import MOVE, SHOW, TICKET, KeyAction
from console.layout import LayoutScreen
from console.overlays.overlay import Opened
from console.terminal import UnmarkedPaste
from console.theme import ThemeChoice
from console.widgets.canvas import AppContext, Changed, HintClicked
from console.widgets.pane import FAR, PaneClicked
from console.widgets.tabs import TABS
from engine.common.errors import PounceError

# Nobody reads a question and answers it this soon after another key, but a slow paste does.
_LEAST_READING_S = 0.08


class MainScreen(LayoutScreen, inherit_bindings=False):
    def __init__(self, context: AppContext, themes: ThemeChoice) -> None:
        super().__init__(context, themes)
        self._key_at = 0.0  # when the terminal sent the last key
        self.last_seen: int | None = None  # the last event shown before this connection
        self.handlers: dict[str, Callable[[], object]] = {
            "down": lambda: self.front.move(1),
            "up": lambda: self.front.move(-1),
            "left": lambda: self.front.shift(-1),
            "right": lambda: self.front.shift(1),
            "page_down": lambda: self.front.move(self.front.page),
            "page_up": lambda: self.front.move(-self.front.page),
            "top": lambda: self.front.move(-FAR),
            "bottom": lambda: self.front.move(FAR),
            "next_pane": partial(self._step, 1),
            "previous_pane": partial(self._step, -1),
            **{name: partial(self._ticket, name) for name in ("side", "ranked")},
            "back": self._back,
            "details": self._details,
            "compare": partial(self._go_to, "backtests"),
            "filter": self._filter,
            "zoom": self._zoom,
            "reload": lambda: self.front.reload(),
            "theme": lambda: self._use_theme(self.themes.next_name()),
            "commands": self._palette,
            "help": self._help,
            "today": self.show_today,
        }
        for name, action in context.keymap.offered.items():
            if action.group == TICKET:
                self.handlers[name] = partial(self._ticket, name)
            elif action.operates or name == "quit":
                self.handlers[name] = partial(self._command, name)
            elif action.group == SHOW:
                self.handlers.setdefault(name, partial(self._go_to, name))

    @cached_property
    def _commands(self) -> object:
        from console.commands import Commands

        return Commands(self)

    def _command(self, name: str) -> None:
        getattr(self._commands, name)()

    def _ticket(self, name: str) -> None:
        """A key of the chain or the ticket that the pane in front has no use for."""
        from console.overlays.ticket import open_here, open_structure

        if name == "ticket":
            open_here(self)
        elif name == "structure":
            open_structure(self)
        else:
            key = self.context.keymap.label("ticket")
            raise PounceError(f"That key does nothing here. {key} opens the chain, or a ticket.")

    def on_mount(self) -> None:
        self.paint()

    def on_resize(self) -> None:
        self.paint()

    def on_changed(self, message: Changed) -> None:
        self.paint(only_dialog=message.canvas is self.dialog)

    def on_opened(self, message: Opened) -> None:
        self.open_overlay(message.overlay)
        self.paint()

    async def on_key(self, event: events.Key) -> None:
        key = event.key
        if key.startswith("alt+"):
            # Most terminals send Alt+y as Esc and then y. It must never be read as y alone.
            await self._press("escape")
        if event.character and event.is_printable:
            key = event.character
        elif len(letter := key.removeprefix("shift+")) == 1:
            key = letter.upper()
        too_soon, self._key_at = 0 <= event.time - self._key_at < _LEAST_READING_S, event.time
        if too_soon and self.dialog and not self.typing and self.dialog.confirms(key):
            self.tell("That key came too soon to be an answer. Press it again.", failed=True)
        else:
            await self._press(key)

    async def on_hint_clicked(self, message: HintClicked) -> None:
        """A dialog is answered only by its own hints, and one that has closed answers nothing."""
        action = self.context.keymap.action_for(message.key)
        reaches = self.dialog in (None, message.canvas)
        if message.canvas.display and (reaches or (action and action.name == "kill")):
            await self._press(message.key)

    async def on_paste(self, event: events.Paste) -> None:
        """Pasted text is only ever text. It presses no key."""
        await self.fields_mounted()
        if self.dialog:
            self.dialog.paste(event.text)
            self.paint()
        else:
            self.tell("That was read as pasted text, which presses no key.", failed=True)

    async def on_unmarked_paste(self, event: UnmarkedPaste) -> None:
        """The kill key or a moving key, struck again and again over a slow link, counts once."""
        key = event.text[0] if len(set(event.text)) == 1 else ""
        action = self.context.keymap.action_for(key)
        moves = action is not None and action.group == MOVE and self.dialog is None
        if moves or _overrides_dialog(action, key, typing=self.typing):
            await self._press(key)
        else:
            await self.on_paste(event)

    def on_pane_clicked(self, message: PaneClicked) -> None:
        if self.dialog is None and message.pane in self.panes:
            self.pane = message.pane
            if message.twice:
                self._details()
        self.paint()

    async def _press(self, key: str) -> None:
        await self.fields_mounted()
        self.notice = None
        if self.dialog is None:
            self.closings.clear()
        action, dialog = self.context.keymap.action_for(key), self.dialog
        if dialog and not _overrides_dialog(action, key, typing=self.typing):
            await dialog.press(key)
            if dialog.answered and self.dialog is dialog:
                self.ask(None)
        elif action:
            self._perform(action)
        self.paint()

    def _perform(self, action: KeyAction) -> None:
        try:
            if action.name not in self.handlers:
                raise PounceError("This console is read-only. `pounce-console kill` still halts.")
            self.front.actions().get(action.name, self.handlers[action.name])()
        except PounceError as error:
            self.tell(str(error), failed=True)

    def _go_to(self, name: str) -> None:
        self.close_overlays()
        self.pane = self.pane_for(name)

    def _step(self, by: int) -> None:
        names = list(dict.fromkeys((*TABS, self.pane.action)))
        self._go_to(names[(names.index(self.pane.action) + by) % len(names)])

    def _back(self) -> None:
        if self.overlays:
            self.close_overlays(keep=len(self.overlays) - 1)
        elif self.pane.search:
            self.pane.search = ""
        elif self.zoomed:
            self.zoomed = False
        else:
            self.pane = self.parked

    def _zoom(self) -> None:
        self.zoomed = not self.zoomed and self.front in self.on_grid

    def _details(self) -> None:
        from console.overlays.decision import DecisionOverlay
        from console.overlays.position import PositionOverlay
        from console.panes.notes import NoteOverlay, NotesPane

        if isinstance(self.front, NotesPane) and (note := self.front.selection()):
            self.open_overlay(NoteOverlay(self.context, note.id))
        subject = self.front.subject()
        if subject is None or isinstance(self.front, DecisionOverlay):
            return
        self.open_overlay(
            (PositionOverlay if subject.held else DecisionOverlay)(self.context, subject.id)
        )

    def _filter(self) -> None:
        from console.dialogs.search import FilterBar

        self._go_to((self.pane if self.pane.searches else self.decisions).action)
        self.ask(FilterBar(self.context, self.pane))

    def show_today(self, away: bool = False) -> None:
        from console.overlays.today import TodayOverlay

        was_open = isinstance(self.front, TodayOverlay)
        if was_open:
            self._back()
        if away or not was_open:
            self.open_overlay(TodayOverlay(self.context, self.last_seen, away))

    def _help(self) -> None:
        from console.overlays.help import HelpOverlay

        if isinstance(self.front, HelpOverlay):
            self._back()
        else:
            self.open_overlay(HelpOverlay(self.context))

    def _palette(self) -> None:
        from console.dialogs.search import Command, CommandPalette

        keymap = self.context.keymap
        commands = [
            Command(action.summary, keymap.label(name), partial(self._perform, action))
            # Those that operate come last, so that Enter held down runs none of them.
            for name, action in sorted(keymap.offered.items(), key=lambda item: item[1].operates)
            if name != "commands"
        ]
        commands += [
            Command(f"Theme: {name}", "", partial(self._use_theme, name))
            for name in self.themes.names
        ]
        self.ask(CommandPalette(self.context, commands))

    def _use_theme(self, name: str) -> None:
        if not self.themes.colour:
            self.tell("NO_COLOR is set, so no theme applies. Unset it for colour.", failed=True)
            return
        self.themes.use(name)
        self.app.refresh_css(animate=False)
        self.tell(f"Theme: {name}")


def _overrides_dialog(action: KeyAction | None, key: str, *, typing: bool) -> bool:
    """The kill switch works in any dialog, unless its key is a letter that is being typed."""
    types = len(key) == 1
    if action is None or (typing and types):
        return False
    return action.name == "kill" or (action.name == "quit" and not types)
