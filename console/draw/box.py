"""The frame around a pane or a dialog."""

from collections.abc import Sequence

from console.draw.line import BLANK, Line, fit, say, under, width_of

# Cells that the frame and its margins take from the content.
SIDES, ENDS = 4, 2


def box(
    body: Sequence[Line],
    width: int,
    height: int,
    *,
    title: Line,
    edge: str,
    corner: Line = BLANK,
    foot: Line = BLANK,
    selected: int | None = None,
) -> list[Line]:
    """`corner` sits at the top right and `foot` at the bottom right. `selected` is a body line."""
    lines = [_rule("╭╮", title, corner, width, edge)]
    start, end = say("│ ", edge), say(" │", edge)
    for n in range(height - ENDS):
        line = fit(body[n] if n < len(body) else BLANK, width - SIDES)
        if n == selected:
            row = under(say("▌", "accent") + line + say(" "), "on selection")
            lines.append(say("│", edge) + row + say("│", edge))
        else:
            lines.append(start + line + end)
    return [*lines, _rule("╰╯", BLANK, foot, width, edge)]


def _rule(corners: str, start: Line, end: Line, width: int, edge: str) -> Line:
    room = width - SIDES
    start = _padded(start, room)
    end = _padded(end, room - width_of(start) - 1)
    middle = say("─" * (room - width_of(start) - width_of(end)), edge)
    return say(corners[0] + "─", edge) + start + middle + end + say("─" + corners[1], edge)


def _padded(label: Line, room: int) -> Line:
    size = min(width_of(label), room - 2)
    return say(" ") + fit(label, size) + say(" ") if size > 0 else BLANK
