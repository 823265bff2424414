"""The events that an operator who was away wants to know of, picked out of the ledger's history."""

from __future__ import annotations

import re
from datetime import datetime
from typing import TYPE_CHECKING, Literal, get_args

from msgspec import Struct

from engine.common.figures import counted, signed_money
from engine.domain.event import (
    ADJUSTED,
    ADOPTED,
    ASSIGNED,
    BREAKER_TRIPPED,
    CLOSING_PART,
    CLOSING_SOME_LEGS,
    LATCH_OFF,
    LATCH_ON,
    ROLL_FILLED,
    Event,
)

if TYPE_CHECKING:
    from engine.ledger.reader import LogRow, Reader

What = Literal[
    "opened", "closed", "rolled", "assigned", "adopted", "changed", "shadow",
    "expired", "denied", "withdrawn", "unfilled", "breaker", "halt", "resumed", "gap", "alarm",
]  # fmt: skip

# An event is the first of these whose kind and GLOB it matches. A decision's starts with a status.
_PATTERNS: tuple[tuple[str, str, What], ...] = (
    ("decision", f"filled: {ROLL_FILLED.format('*')}", "rolled"),
    ("decision", "filled: *", "opened"),
    ("decision", "closed: *", "closed"),
    ("decision", "shadow[: ]*", "shadow"),
    ("decision", "expired: *", "expired"),
    ("decision", "declined: *", "denied"),
    ("decision", "voided: *", "withdrawn"),
    ("decision", "unfilled: *", "unfilled"),
    ("position", f"* {ADOPTED}*", "adopted"),
    ("position", CLOSING_PART.format("*"), "changed"),
    ("position", CLOSING_SOME_LEGS.format("*"), "changed"),
    ("position", f"{ADJUSTED}*", "changed"),
    ("alarm", f"{ASSIGNED.format('*')}*", "assigned"),
    ("alarm", BREAKER_TRIPPED.format("*"), "breaker"),
    ("alarm", "*", "alarm"),
    *(("engine", LATCH_ON.format(latch, "*"), "halt") for latch in ("kill", "pause")),
    *(("engine", LATCH_OFF.format(x), "resumed") for x in ("kill", "pause", "breaker", "drift")),
    ("gap", "*", "gap"),
)
_MOST = 2000
_LATCH_NAMES = {"kill": "The kill switch", "pause": "Pause", "breaker": "The breaker"}
_COUNTED_AS: dict[What, str] = {
    "shadow": "shadow trade",
    "expired": "expired approval",
    "denied": "denied approval",
    "breaker": "breaker",
    "halt": "halt",
    "gap": "unwatched period",
    "alarm": "alarm",
}


class Happening(Struct, frozen=True):
    at: datetime
    what: What
    id: int | None  # of the position or decision
    text: str
    pnl: float | None = None  # of a position that closed
    exit_rule: str = ""  # likewise

    @property
    def lines(self) -> list[str]:
        """Its text, with a line for each position that it goes on to tell of."""
        return re.split(r"(?<=\.) (?=#\d)", self.text)


async def happenings(read: Reader, after: int, since: datetime | None = None) -> list[Happening]:
    """After an event, and not before a time. Oldest first.

    A fill in pieces, a shadow trade or a repeated alarm is there once, as it last stood.
    """
    from fnmatch import fnmatchcase

    from engine.domain.decision import DOCTOR

    patterns = [(kind, glob) for kind, glob, _ in _PATTERNS]
    events = [e for e in await read.matching(patterns, after, _MOST) if not since or e.at >= since]
    rows = await read.log_rows([each.subject for each in events if each.subject])
    latest: dict[object, Happening] = {}
    for event in reversed(events):
        what = next(w for k, g, w in _PATTERNS if k == event.kind and fnmatchcase(event.text, g))
        row = rows.get(event.subject or 0)
        if row and row.proposer == DOCTOR and what in ("unfilled", "withdrawn"):
            continue  # A test order is meant not to fill.
        same = {"opened": event.subject, "shadow": event.subject, "alarm": event.text}
        key = same.get(what) or (event.id,)
        latest.pop(key, None)
        latest[key] = Happening(event.at, what, event.subject, _text(event, what, row))
    return await _with_results(read, list(latest.values()))


def _text(event: Event, what: What, row: LogRow | None) -> str:
    if what in ("halt", "resumed"):
        latch, _, rest = event.text.partition(" ")
        return f"{_LATCH_NAMES.get(latch, 'The halt for drift')} went {rest}"
    if event.kind == "decision" and row:
        name = row.title if row.title.startswith("#") else f"#{row.id} {row.title}"  # as a roll's
        return f"{name}: {event.text.partition(': ')[2]}"
    return f"#{event.subject} {event.text}" if event.kind == "position" else event.text


async def _with_results(read: Reader, found: list[Happening]) -> list[Happening]:
    from engine.domain.legs import describe

    closed = await read.positions([x.id for x in found if x.what == "closed" and x.id])
    for index, each in enumerate(found):
        if each.what == "closed" and (position := closed.get(each.id or 0)):
            pnl, rule = float(position.pnl_usd), position.exit_rule
            result = f"{signed_money(pnl, 2)} {position.pnl_basis}, {rule.replace('_', ' ')}"
            text = f"#{position.id} {describe(position.legs)}: {result}"
            found[index] = Happening(each.at, "closed", each.id, text, pnl, rule)
    return found


def closed_pnl(found: list[Happening]) -> float:
    return round(sum(each.pnl or 0 for each in found), 2)


def summed_up(found: list[Happening]) -> str:
    """In one sentence, such as "2 opened, 1 closed for +$96.00, 1 expired approval"."""
    parts = []
    for what in get_args(What):
        if what != "resumed" and (count := sum(each.what == what for each in found)):
            part = counted(count, _COUNTED_AS[what]) if what in _COUNTED_AS else f"{count} {what}"
            parts.append(part + f" for {signed_money(closed_pnl(found), 2)}" * (what == "closed"))
    return f"{', '.join(parts)}." if parts else "Nothing was opened or closed."
