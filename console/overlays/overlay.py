"""A page that opens over the panes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.message import Message

from console.draw.line import Line, say, wrap
from console.draw.sections import sections
from console.widgets.pane import Pane
from engine.api.views import CommentView
from engine.common.figures import new_york


class Overlay(Pane):
    DEFAULT_CSS = "Overlay { layer: overlays; }"
    hints: ClassVar[tuple[str, ...]] = ("back", "down")


@dataclass
class Opened(Message):
    """A pane asks for this overlay to be shown."""

    overlay: Overlay


def comments_section(said: Sequence[CommentView], width: int) -> list[Line]:
    lines: list[Line] = []
    for each in said:
        lines += wrap(f"{new_york(each.at, '%a %d %b %Y %H:%M')}, {each.author}", width, "muted")
        lines += wrap(each.text, width, lead=say("  "))
    return sections([("Your comments", lines)], width)
