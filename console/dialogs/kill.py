"""The kill switch's question. Entries were stopped before it was asked."""

from collections.abc import Callable, Sequence

from console.dialogs.dialog import Choice, Dialog
from console.draw.line import BLANK, Line, refusal, say, wrap
from console.widgets.canvas import AppContext


class KillDialog(Dialog):
    title = "■ Kill switch"
    edge = "bad"

    def __init__(self, context: AppContext, halt: Callable[[bool], object]) -> None:
        super().__init__(context)
        self.paused = False
        self.problem = ""  # why entries could not be stopped
        self._halt = halt

    def choices(self) -> Sequence[Choice]:
        return [
            Choice(("y",), "halt", lambda: self._halt(False), safe=True),
            Choice(("f",), "halt and flatten", lambda: self._halt(True)),
            Choice(("escape", "n"), "stay paused" if self.paused else "back"),
        ]

    def essentials(self, width: int) -> Sequence[Line]:
        state = "Entries are stopped." if self.paused else "Entries are NOT stopped yet."
        return wrap(state, width, "good bold" if self.paused else "bad bold")

    def confirms(self, key: str) -> bool:
        return False  # However soon it comes, an answer to the kill switch is taken.

    def body(self, width: int) -> Sequence[Line]:
        if self.paused:
            state = [say("✓ New entries are stopped.", "good bold")]
        elif self.problem or not self.feed.live:
            words = (
                f"Entries are NOT stopped yet. {self.problem or self.feed.trouble} "
                "Halting works without the engine; flattening does not."
            )
            state = refusal(words, width, most=5)
        else:
            state = [say("Stopping new entries…", "warn bold")]
        halt = "cancels pounce's orders and holds its automatic exits, stops included."
        return [
            *state,
            BLANK,
            *wrap(halt, width, lead=say("Halt     ", "bold")),
            *wrap("also closes all of pounce's positions.", width, lead=say("Flatten  ", "bold")),
        ]
