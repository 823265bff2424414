"""A line of the screen: spans of text, each with a look such as "good bold" or "on surface".

No text is ever parsed as markup, and every line passes through `fit` on its way to the terminal,
which spells out control characters. A look that holds "@y" makes a click on its span press y.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size

from engine.common.text import plain

Span = tuple[str, str]
Line = tuple[Span, ...]

BLANK: Line = ()
_REMEMBERED = 2048


def say(text: str, look: str = "") -> Line:
    return ((text, look),)


# Most of a frame is the same as the last one, so these three are remembered for a few frames.
@lru_cache(maxsize=_REMEMBERED)
def _measure(text: str) -> tuple[str, int]:
    safe = plain(text)
    return safe, cell_len(safe)


@lru_cache(maxsize=_REMEMBERED)
def width_of(line: Line) -> int:
    return sum(_measure(text)[1] for text, _ in line)


@lru_cache(maxsize=_REMEMBERED)
def fit(line: Line, width: int) -> Line:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    spans: list[Span] = []
    room = max(width, 0)
    for raw, look in line:
        text, size = _measure(raw)
        if size > room:
            if room:
                return (*spans, (set_cell_size(text, room - 1) + "…", look))
            return fit(tuple(spans), width - 1) + say("…", look) if width > 0 else BLANK
        if size:
            spans.append((text, look))
            room -= size
    return (*spans, (" " * room, "")) if room else tuple(spans)


def right(line: Line, width: int) -> Line:
    spare = width - width_of(line)
    return say(" " * spare) + line if spare >= 0 else fit(line, width)


def centre(line: Line, width: int) -> Line:
    return say(" " * ((width - width_of(line)) // 2)) + line


def apart(left: Line, end: Line, width: int) -> Line:
    """One part at each edge. The left one gives way."""
    return fit(left, width - width_of(end) - 1) + say(" ") + end if end else left


def join(parts: Iterable[Line], gap: str = "  ") -> Line:
    return tuple(span for part in parts if part for span in ((gap, "muted"), *part))[1:]


def first_fitting(width: int, *choices: Line) -> Line:
    return next((line for line in choices if width_of(line) <= width), choices[-1])


def flow(parts: Iterable[Line], width: int, gap: str = "   ") -> list[Line]:
    """Parts side by side, on as many lines as they need."""
    lines: list[Line] = []
    for part in parts:
        if lines and width_of(lines[-1]) + len(gap) + width_of(part) <= width:
            lines[-1] += say(gap, "muted") + part
        else:
            lines.append(part)
    return lines


def under(line: Line, look: str) -> Line:
    """Give a look to a whole line. Its spans' own colours still win."""
    return tuple((text, f"{look} {own}") for text, own in line)


def wrap(text: str, width: int, look: str = "", *, lead: Line = BLANK, most: int = 0) -> list[Line]:
    """Text as lines that hang after `lead`, and `most` of them at most if that is given."""
    indent = width_of(lead)
    room = max(width - indent, 2)
    rows = _wrapped(text, room)
    if 0 < most < len(rows):
        last = set_cell_size(" ".join(rows[most - 1 : most + 1]), room - 1).rstrip()
        rows = (*rows[: most - 1], f"{last}…")
    hanging = say(" " * indent)
    return [(hanging if n else lead) + say(row, look) for n, row in enumerate(rows)]


def rewrap(line: Line, width: int) -> list[Line]:
    """A line of one look, on as many lines as it needs."""
    return wrap("".join(text for text, _ in line), width, line[0][1])


@lru_cache(maxsize=256)
def _wrapped(text: str, width: int) -> tuple[str, ...]:
    rows: list[str] = []
    for paragraph in text.splitlines() or [""]:
        row = ""
        for word in plain(paragraph).split():
            if row and cell_len(row) + 1 + cell_len(word) <= width:
                row += " " + word
            else:
                *whole, row = [row] * bool(row) + (chop_cells(word, width) or [""])
                rows += whole
        rows.append(row)
    return tuple(rows)


def beside(
    left: Sequence[Line], other: Sequence[Line], left_width: int, gap: int = 3
) -> list[Line]:
    """Two blocks, side by side."""
    pairs = zip_longest(left, other, fillvalue=BLANK)
    return [fit(first, left_width) + say(" " * gap) + second for first, second in pairs]


def heading(title: str, width: int) -> Line:
    return say(f"{title} ", "accent bold") + say("─" * (width - cell_len(title) - 1), "border")


def labelled(label: str, value: str, look: str = "") -> Line:
    return say(f"{label} ", "muted") + say(value, look)


def each_labelled(named: Mapping[str, str]) -> list[Line]:
    return [labelled(label, value) for label, value in named.items()]


def labelled_texts(named: Iterable[tuple[str, str]], width: int) -> list[Line]:
    """Each text after its label, on two lines at most."""
    return [
        line
        for name, words in named
        for line in wrap(words, width, lead=fit(say(name, "muted"), min(len(name), 20) + 1), most=2)
    ]


def refusal(words: str, width: int, most: int = 0) -> list[Line]:
    """Why something cannot be done."""
    return wrap(words, width, "bad bold", lead=say("✗ ", "bad bold"), most=most)
