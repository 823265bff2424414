"""The base of every pane, bar and dialog. It sends the terminal only the lines that changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from console.actions import Keymap
from console.draw.line import BLANK, Line, fit, width_of
from console.feed import BoardFeed
from console.theme import Palette


@dataclass(frozen=True, slots=True)
class AppContext:
    """What every part of the screen reads."""

    feed: BoardFeed
    keymap: Keymap


@dataclass
class HintClicked(Message):
    """A key's hint was clicked."""

    canvas: "Canvas"
    key: str


@dataclass
class Changed(Message):
    """Something that a canvas shows has changed."""

    canvas: "Canvas"


class Canvas(Widget):
    DEFAULT_CSS = "Canvas { position: absolute; display: none; }"
    ALLOW_SELECT = False

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.feed, self.keymap = context.feed, context.keymap
        self.lines: list[Line] = []
        self.reloads = 0  # each makes its queries ask again
        self._strips: list[Strip] = []
        self._place: Region | None = None
        self._painted_as: tuple[Palette, str] | None = None

    def draw(self, width: int, height: int) -> Sequence[Line]:
        raise NotImplementedError

    def hide(self) -> None:
        if self._place is not None:
            self._place, self.display = None, False

    def is_shown(self, place: Region, palette: Palette, look: str) -> bool:
        return place == self._place and (palette, look) == self._painted_as

    def show(self, place: Region, palette: Palette, look: str = "") -> None:
        """Draw afresh at `place`. `look` lies under the look of every span."""
        if not self.is_shown(place, palette, look):
            self._place, self._painted_as = place, (palette, look)
            self.lines, self._strips = [], []
            self.styles.offset = place.offset
            self.styles.width, self.styles.height = place.size
            self.display = True
        drawn = list(self.draw(place.width, place.height)[: place.height])
        drawn += [BLANK] * (place.height - len(drawn))
        dirty = [y for y, line in enumerate(drawn) if self.lines[y : y + 1] != [line]]
        self.lines = drawn
        for y in dirty:
            spans = fit(drawn[y], place.width)
            segments = [Segment(text, palette.style(f"{look} {own}")) for text, own in spans]
            self._strips[y : y + 1] = [Strip(segments, place.width).simplify()]
        if dirty:
            self.refresh(*(Region(0, y, place.width, 1) for y in dirty))

    def render_lines(self, crop: Region) -> list[Strip]:
        # The strips are whole and final, so Textual's pass over borders and filters is skipped.
        strips = self._strips[crop.y : crop.bottom]
        strips += [Strip.blank(crop.right)] * (crop.height - len(strips))
        return [strip.crop_extend(crop.x, crop.right, None) for strip in strips]

    def on_click(self, event: events.Click) -> None:
        edge = 0
        for span in self.lines[event.y] if 0 <= event.y < len(self.lines) else BLANK:
            edge += width_of((span,))
            if event.x < edge:
                if "@" in span[1] and event.chain == 1:
                    self.post_message(HintClicked(self, span[1].partition("@")[2].split(" ")[0]))
                return
