"""Runs the console without a terminal, and drives it by real keys."""

import asyncio
from contextlib import asynccontextmanager, closing

from textual import events
from textual.keys import _character_to_key

from console.actions import load_keymap
from console.app import ConsoleApp
from console.cli.launch import link_to_engine
from console.cli.options import parse_run
from console.feed import BoardFeed
from console.theme import load_themes
from engine.settings.sources import read_sources

PATIENCE_S = 20


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.screen = app, pilot, app.main_screen
        # After a click or a resize the pilot would sleep until the process looks idle.
        pause = pilot.pause
        pilot.pause = lambda delay=0: pause(delay)
        self._painted = asyncio.Event()
        self._key_at = 0
        paint = self.screen.paint

        def paint_and_tell(**how):
            paint(**how)
            self._painted.set()

        self.screen.paint = paint_and_tell

    async def until(self, holds, patience_s=PATIENCE_S):
        """Wait for a paint after which it holds."""
        try:
            async with asyncio.timeout(patience_s):
                while not holds():
                    self._painted.clear()
                    await self._painted.wait()
        except TimeoutError:
            raise AssertionError(f"It never came to pass. The screen:\n{self.text}") from None

    async def until_it_quits(self):
        await asyncio.wait_for(asyncio.shield(self.app._task), PATIENCE_S)

    async def sees(self, words):
        await self.until(lambda: words in self.text)

    async def press(self, *keys, apart_s=1):
        """Nothing is waited for between the keys, though each is dated a second after the last."""
        for key in keys:
            typed = key if len(key) == 1 else None
            event = events.Key(_character_to_key(key) if typed else key, typed)
            event.time = self._key_at = max(self._key_at, event.time) + apart_s
            self.app.post_message(event)
        await self.settle()

    async def settle(self):
        """Wait until every message is handled and every call but the feed's is answered."""
        calm_turns = 0
        while self.app.is_running and calm_turns < 2:
            await self.pilot.pause(0)
            calls = [w for w in self.app.workers if w.group != "feed" and not w.is_finished]
            waiting = calls or self.screen.message_queue_size or self.app._resize_timer
            calm_turns = 0 if waiting else calm_turns + 1
            await asyncio.gather(*(call.wait() for call in calls), return_exceptions=True)

    async def click(self, words, times=1):
        y, line = next((y, s) for y, s in enumerate(self.text.splitlines()) if words in s)
        await self.pilot.click(offset=(line.index(words), y), times=times)
        await self.settle()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.screen._compositor.render_strips())


def demo(*more):
    """Start a real demo engine, as `pounce-console --demo` does, and give the link to it."""
    argv = ["--demo", *more]
    return closing(link_to_engine(parse_run(argv), argv, read_sources()))


@asynccontextmanager
async def console(link, home, size=(120, 36), *, read_only=False, clock=lambda: 0.0, live=True):
    app = ConsoleApp(
        BoardFeed(link, clock), home, load_keymap(home, read_only=read_only), load_themes(home)
    )
    async with app.run_test(size=size) as pilot:
        driver = Driver(app, pilot)
        await driver.until(lambda: app.feed.live or not live)
        await driver.settle()
        yield driver
