"""Fixes to how Textual reads the terminal: Esc before a quick key, unmarked pastes and hangups.

A paste that the terminal did not mark, such as tmux's `paste-buffer`, is known by its characters
arriving together, which a person's keys do not. So each key that types something waits a moment
for another, and those that come together become text, which presses no key.
"""

import gc
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from string import printable
from types import SimpleNamespace
from typing import Any, cast

from textual import events, screen
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual._xterm_parser import XTermParser
from textual.drivers import linux_driver
from textual.keys import Keys
from textual.message import Message

_BEGIN_SEQUENCES = "[O"  # of the arrows, the function keys and the mouse
_TOGETHER_S = 0.01
_FRAME_S, _THREAD_TURN_S = 0.002, 0.0005
_OBJECTS_PER_COLLECTION = 10_000
_STRAGGLER_S = 0.15  # A network can deliver the last character of a paste late, and alone.
_WHITESPACE = {"enter": "\n", "tab": "\t", "ctrl+j": "\n"}
# These move, erase, leave or stop entries, and a slow link bunches them when one is held down.
_HARMLESS = frozenset(
    {"up", "down", "left", "right", "pageup", "pagedown", "home", "end"}
    | {"backspace", "escape", "f12"}
)


class UnmarkedPaste(events.Paste):
    """Keys that arrived together. They may also be one key, held down over a slow link."""


def _more_is_coming() -> bool:
    return bool(select.select([sys.stdin], [], [], _TOGETHER_S)[0])


def _acts(message: Message) -> bool:
    return isinstance(message, events.Key) and message.key not in _HARMLESS


def _text(message: Message) -> str:
    if not isinstance(message, events.Key):
        return ""
    return (message.character or "") if message.is_printable else _WHITESPACE.get(message.key, "")


class PasteParser(XTermParser):
    def __init__(
        self,
        debug: bool = False,
        more_is_coming: Callable[[], bool] = _more_is_coming,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(debug)
        self._more_is_coming, self._clock = more_is_coming, clock
        self._held: list[Message] = []
        self._paste_until = 0.0

    def feed(self, data: str) -> Iterable[Message]:
        parsed = list(super().feed(data))
        self._held += parsed
        typing = any(isinstance(each, events.Key) for each in parsed)
        if typing and any(map(_acts, self._held)) and self._more_is_coming():
            return []
        return list(self._release())

    def _release(self) -> Iterator[Message]:
        held, self._held = self._held, []
        keys = sum(isinstance(each, events.Key) for each in held)
        if keys > 1 and any(map(_acts, held)):
            self._paste_until = self._clock() + _STRAGGLER_S
        pasted = self._clock() < self._paste_until
        for acts, messages in groupby(held, _acts):
            run = list(messages)
            yield from [UnmarkedPaste("".join(map(_text, run)))] if acts and pasted else run


def read_unmarked_pastes() -> None:
    """Textual's driver takes no parser as an argument, so the name that it uses is rebound."""
    vars(linux_driver)["XTermParser"] = PasteParser


def paint_promptly() -> None:
    """Shorten three waits between a key and its answer on the screen."""
    # Textual holds a changed screen for up to 17 ms, to animate evenly. Nothing here moves.
    vars(screen)["UPDATE_PERIOD"] = _FRAME_S
    # While the screen is drawn, a call to the engine waits this long at each step of its thread.
    sys.setswitchinterval(_THREAD_TURN_S)
    # Drawing makes thousands of tuples and no cycles, and a full collection takes 10 ms.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def keep_escapes() -> None:
    """Read Esc and a quick next key, which a terminal sends as one sequence, as the two keys.

    Left to itself, Textual drops the Esc before Enter, Space or a sign, and reads Esc, f as a word
    motion. A dialog that the operator meant to leave would stay open and take the key as a yes.
    """
    sequences = cast(dict[str, Any], ANSI_SEQUENCES_KEYS)
    for typed in {*printable, "\x7f", "\b"}.difference(_BEGIN_SEQUENCES):
        # Of each key in the table, the parser reads only the value.
        keys = sequences.get(typed, (SimpleNamespace(value=typed),))
        sequences[f"\x1b{typed}"] = (Keys.Escape, *keys)


def end_on_hangup() -> None:
    """End the console when its terminal is gone.

    SIGHUP does not always come, as under `make`, and Textual would then spin for ever.
    """
    threading.Thread(target=_watch, name="hangup", daemon=True).start()


def _watch() -> None:
    terminal = select.poll()
    terminal.register(sys.stdin, select.POLLHUP)
    if any(events & select.POLLHUP for _, events in terminal.poll()):
        # Textual's own way out would block, on writing to the terminal.
        os._exit(128 + signal.SIGHUP)
