"""The console: one screen, kept fresh by a feed from the engine."""

import asyncio
import os
import signal
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from textual import events
from textual.app import App
from textual.filter import LineFilter, NoColor

from console.actions import Keymap
from console.feed import BoardFeed, EngineConnector
from console.preferences import SavedState
from console.screen import MainScreen
from console.terminal import end_on_hangup, keep_escapes, paint_promptly, read_unmarked_pastes
from console.theme import Theme, ThemeChoice
from console.widgets.canvas import AppContext
from console.wording import closing
from engine.common.errors import PounceError
from engine.common.text import plain


class ConsoleApp(App[str], inherit_bindings=False):
    """Its result is a message to print once the terminal is restored."""

    TITLE = "pounce"
    ENABLE_COMMAND_PALETTE = False  # the main screen has its own, made from the action table

    def __init__(
        self, feed: BoardFeed, home: Path, keymap: Keymap, themes: dict[str, Theme]
    ) -> None:
        # Textual reads the theme's CSS variables while it initializes.
        self._saved = SavedState(home)
        self._theme_choice = ThemeChoice(themes, self._saved, colour="NO_COLOR" not in os.environ)
        super().__init__()
        self.feed = feed
        self.failure: PounceError | None = None
        self._was_live = False
        self._seen: tuple[int, int] | None = None  # the feed's connection, and the last event
        self._held: tuple[int, dict[int, bool]] = 0, {}  # the connection; which ids are shadow
        self._app_context = AppContext(feed, keymap)

    def get_default_screen(self) -> MainScreen:
        self.main_screen = MainScreen(self._app_context, self._theme_choice)
        return self.main_screen

    def get_css_variables(self) -> dict[str, str]:
        """Textual's own widgets take their colours from the console's theme."""
        return super().get_css_variables() | self._theme_choice.palette.css_variables()

    def get_line_filters(self) -> Sequence[LineFilter]:
        """With NO_COLOR, Textual would otherwise draw its widgets in greys."""
        return [NoColor()] if self.no_color else super().get_line_filters()

    async def on_event(self, event: events.Event) -> None:
        """Send every key and paste to the main screen, never straight to the focused widget."""
        if isinstance(event, events.Key | events.Paste):
            self.app_focus = True
            self.screen.post_message(event.stop())
        else:
            await super().on_event(event)

    def on_mount(self) -> None:
        if not self.is_headless:
            # Without a handler, SIGTERM would leave the terminal in raw mode.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
        # Connecting imports and polls in a thread, which would slow the first frame.
        self.call_after_refresh(lambda: self.run_worker(self._follow(), group="feed"))

    async def _follow(self) -> None:
        try:
            await self.feed.follow(self._changed)
        except PounceError as error:
            self.failure = error
            self.exit()

    def _changed(self) -> None:
        if self.feed.live and not self._was_live:
            self._was_live = True
            # Once the first figures are on the screen, so that no key waits for these imports.
            self.call_after_refresh(import_module, "console.commands")
        self._track_last_seen()
        self._announce_closings()
        self.main_screen.paint()

    def _announce_closings(self) -> None:
        """Announce each position that has closed, so that none simply vanishes."""
        held = self.feed.board.positions if self.feed.board else ()
        now = self.feed.connections, {each.id: each.shadow for each in held if each.id is not None}
        (connection, ids), self._held = self._held, now
        # What closed while the engine was lost is shown in Today.
        if connection == now[0] and (gone := ids.keys() - now[1]):
            self.run_worker(self._tell_closings({id: ids[id] for id in sorted(gone)}))

    async def _tell_closings(self, ids: dict[int, bool]) -> None:
        from engine.api import registry

        for id, shadow in ids.items():
            try:
                detail = await self.feed.call(registry.POSITION, registry.ById(id))
                self.main_screen.closings.append(closing(detail.position))
            except PounceError as error:
                dropped, lost = f"Shadow #{id} was dropped.", f"#{id} is no longer open. {error}"
                self.main_screen.closings.append(dropped if shadow else lost)
        self.main_screen.paint()

    def _track_last_seen(self) -> None:
        """Save the last event shown. On connecting, show what has happened since the saved one."""
        board = self.feed.board
        if board is None or self.feed.connector.owns_demo:
            return
        before, self._seen = self._seen, (self.feed.connections, board.last_event)
        if before == self._seen:
            return
        account = board.status.account
        if before is None or before[0] != self.feed.connections:
            noted = self._saved.last_seen(account)
            self.main_screen.last_seen = noted if noted and noted <= board.last_event else None
            if noted and noted < board.last_event:
                self.run_worker(self._tell_what_happened(noted))
        self._saved.save_last_seen(account, board.last_event)

    async def _tell_what_happened(self, event: int) -> None:
        from engine.api import registry

        try:
            today = await self.feed.call(registry.TODAY, registry.Period(event=event))
        except PounceError as error:
            self.main_screen.tell(
                f"What happened meanwhile could not be read. {error}", failed=True
            )
            return
        if today.happened:
            self.main_screen.show_today(away=True)
            self.main_screen.paint()


def run_console(
    connector: EngineConnector, home: Path, keymap: Keymap, themes: dict[str, Theme]
) -> None:
    """Run until the operator quits. Raises PounceError if the engine fails to start."""
    keep_escapes()
    read_unmarked_pastes()
    paint_promptly()
    end_on_hangup()
    app = ConsoleApp(BoardFeed(connector), home, keymap, themes)
    message = app.run()
    if app.failure:
        raise app.failure
    if app.return_code:
        raise PounceError("The console failed, as shown above. Start it again.")
    if message:
        print(plain(message, keep_lines=True))
