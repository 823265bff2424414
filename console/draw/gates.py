"""Gate verdicts: one in a cell, a summary of many, and all of them with their reasons."""

from collections.abc import Sequence

from console.draw.charts import bar
from console.draw.line import BLANK, Line, beside, join, say, wrap
from console.draw.marks import RESULTS, age
from console.draw.table import Column, table
from console.wording import is_objection
from engine.api.views import GateView

HEADROOM_CELLS = 5
_NEAR = 0.25  # of a limit left
_URGENCY = {"deny": 0, "clamp": 1, "warn": 2, "pass": 3, "n/a": 4}


def sign(gate: GateView) -> Line:
    glyph, look = RESULTS[gate.result]
    return say(glyph, f"{look} bold")


def verdict(gate: GateView) -> Line:
    look = "" if gate.result == "pass" else RESULTS[gate.result][1]
    return sign(gate) + say(f" {gate.brief}", look)


def headroom(gate: GateView) -> Line:
    """How much of the limit is left: a full bar is far from it."""
    if gate.headroom is None:
        return BLANK
    left = bar(gate.headroom, HEADROOM_CELLS, "good" if gate.headroom >= _NEAR else "warn")
    if gate.headroom < 0:
        return left + say(" over", RESULTS[gate.result][1])
    return left + say(f"{min(gate.headroom, 9.99):5.0%}", "muted")


def _data_age(gate: GateView) -> Line:
    return BLANK if gate.age_s is None else age(gate.age_s)


def tightest_first(gates: Sequence[GateView]) -> list[GateView]:
    """Objections, then passes by quarters of headroom, so that a tick seldom moves a row."""

    def rank(gate: GateView) -> tuple[int, float]:
        quarter = 4 if gate.headroom is None else min(max(gate.headroom, 0) // 0.25, 3)
        return _URGENCY[gate.result], quarter

    return sorted(gates, key=rank)


def is_near(gate: GateView) -> bool:
    return gate.headroom is not None and gate.headroom < _NEAR


def objections(gates: Sequence[GateView]) -> list[GateView]:
    return tightest_first([gate for gate in gates if is_objection(gate)])


def sentence(gate: GateView, width: int, most: int = 0) -> list[Line]:
    look = "" if gate.result == "pass" else RESULTS[gate.result][1]
    return wrap(gate.reason, width, look, lead=sign(gate) + say(" "), most=most)


def tally(gates: Sequence[GateView]) -> Line:
    results = [gate.result for gate in gates]
    return join(
        say(f"{glyph} {results.count(result)} {result}", look)
        for result, (glyph, look) in RESULTS.items()
        if result in results and result != "n/a"
    )


def every_gate(gates: Sequence[GateView], width: int) -> list[Line]:
    """A row for each, with its whole reason beside it or, where the room is short, under it."""
    ordered = tightest_first(gates)
    columns = (
        Column("Gate"),
        Column("Value and limit"),
        Column("Limit left"),
        Column("Data age", 5, True),
    )
    rows = [(say(gate.title), verdict(gate), headroom(gate), _data_age(gate)) for gate in ordered]
    head, *figures = table(columns, rows, width)
    used = sum(len(text) for text, _ in head)
    lines = [head]
    for gate, line in zip(ordered, figures, strict=True):
        look = RESULTS[gate.result][1] if is_objection(gate) else "muted"
        if width - used >= 40:
            lines += beside([line], wrap(gate.reason, width - used - 3, look), used)
        else:
            lines += [line, *wrap(gate.reason, width, look, lead=say("  "))]
    return lines
