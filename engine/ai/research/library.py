"""The research in force, held in memory for the lanes to read."""

import asyncio
import re
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from engine.common.clock import Clock
from engine.domain.research import (
    MACRO,
    THESIS,
    Claim,
    Digest,
    Note,
    ResearchExcerpt,
    SentimentReading,
    SentimentScore,
    Sources,
    Statement,
    asset_class,
)
from engine.ledger.research import Record, ResearchStore

_AMOUNT = re.compile(r"\$\s*\d|\d\s*(usd|dollars)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ResearchSnapshot:
    notes: Mapping[int, Note]  # the live ones
    readings: Mapping[str, SentimentReading]  # the fresh ones, by symbol

    def opponents(self, id: int) -> tuple[int, ...]:
        """A dispute lasts while the notes on both of its sides are live."""
        note = self.notes.get(id)
        if note is None:
            return ()
        return tuple(
            each.id
            for each in self.notes.values()
            if id == each.disputes or each.id == note.disputes
        )

    def sources(self, subject: str) -> Sources:
        """What the macro view, or a symbol's brief, is to be compiled from."""
        if subject == MACRO:
            return Sources(tuple(sorted(self.notes)))
        named = {id for id, note in self.notes.items() if subject in note.symbols}
        reading = self.readings.get(subject)
        ids = named.union(*map(self.opponents, named))
        return Sources(tuple(sorted(ids)), reading.id if reading else None)

    def holds(self, subject: str, claim: Claim) -> bool:
        reading = self.readings.get(subject)
        return claim.rests_on(Sources(tuple(self.notes), reading.id if reading else None))

    def is_disputed(self, claim: Claim) -> bool:
        return len(claim.sides) > 1 or any(map(self.opponents, claim.notes))

    def text(self, claim: Claim) -> str:
        """Where the model left out a side of a dispute, that side's own title stands in."""
        sides = list(claim.sides)
        for id in claim.notes:
            if not any(_opposed(claim, id, other) for other in self.opponents(id)):
                sides += [
                    Statement(self.notes[other].title, Sources((other,)))
                    for other in self.opponents(id)[-1:]
                ]
        text = " Against it: ".join(map(_cited, sides))
        caution = " (Amounts are past examples, not sizes.)" if _AMOUNT.search(text) else ""
        return f"{'Disputed: ' if len(sides) > 1 else ''}{text}{caution}"


def _opposed(claim: Claim, one: int, other: int) -> bool:
    """Whether the claim sets these two notes on different sides."""
    return any(other in side.cites.notes and one not in side.cites.notes for side in claim.sides)


def _cited(side: Statement) -> str:
    marks = [f"[note:{id}]" for id in side.cites.notes]
    marks += [f"[sentiment:{side.cites.reading}]"] if side.cites.reading else []
    # With no bracket left, no claim or title can pass for a citation.
    return " ".join([side.text.replace("[", "(").replace("]", ")"), *marks])


MACRO_CHARS, BRIEF_CHARS, ALL_BRIEFS_CHARS = 2000, 1200, 2400


class Library:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.notes: dict[int, Note] = {}  # every live one, and some that no longer are
        self.digests: dict[str, Digest] = {}  # the newest of each subject
        self.attempts: dict[str, SentimentReading] = {}  # the newest for each symbol
        self.scores: dict[str, SentimentReading] = {}  # the newest that succeeded
        self.changed = asyncio.Event()  # set when a digest's sources may have
        self.last_note = self.last_reading = 0  # ids

    async def load(self, store: ResearchStore) -> None:
        # First, so that a damaged record cannot lead to an id that is given out twice.
        self.last_note, self.last_reading = await store.last_ids()
        for record in await store.current(self._clock.now()):
            self.put(record)

    def put(self, record: Record) -> None:
        match record:
            case Digest():
                self.digests[record.subject] = record
            case Note():
                self.notes[record.id] = record
                self.last_note = max(self.last_note, record.id)
                self.changed.set()
            case SentimentReading():
                self.attempts[record.symbol] = record
                self.last_reading = max(self.last_reading, record.id)
                if record.score is not None:
                    self.scores[record.symbol] = record
                    self.changed.set()

    def snapshot(self) -> ResearchSnapshot:
        now = self._clock.now()
        return ResearchSnapshot(
            {id: note for id, note in self.notes.items() if note.is_live(now)},
            {symbol: each for symbol, each in self.scores.items() if each.is_fresh(now)},
        )

    def slice(self, symbols: Collection[str]) -> ResearchExcerpt | None:
        """The thesis, these symbols' asset classes and their briefs, each within its budget.

        Claims are checked here, so none outlives its note, whatever has become of the compiler.
        """
        snapshot = self.snapshot()
        sections = {THESIS, *map(asset_class, symbols)}
        parts = [self._excerpt(snapshot, MACRO, MACRO_CHARS, sections)]
        briefed = [symbol for symbol in symbols if symbol in self.digests]
        briefs = []
        for symbol in briefed:
            room = min(BRIEF_CHARS, ALL_BRIEFS_CHARS // len(briefed))
            if part := self._excerpt(snapshot, symbol, room):
                parts.append(part)
                briefs.append((symbol, self.digests[symbol].version))
        if not any(parts):
            return None
        version = self.digests[MACRO].version if parts[0] else 0
        return ResearchExcerpt(version, "\n".join(filter(None, parts)), tuple(briefs))

    def sentiment_score(self, symbol: str) -> SentimentScore | None:
        reading = self.snapshot().readings.get(symbol)
        return (
            SentimentScore(reading.at, reading.score)
            if reading and reading.score is not None
            else None
        )

    def _excerpt(
        self, snapshot: ResearchSnapshot, subject: str, room: int, sections: Collection[str] = ()
    ) -> str:
        digest = self.digests.get(subject)
        if digest is None:
            return ""
        name = f"{subject} brief" if subject else "Macro view"
        text = heading = f"{name}, version {digest.version}, of {digest.at:%Y-%m-%d}:"
        for claim in digest.claims:
            if (claim.section in sections or not sections) and snapshot.holds(subject, claim):
                line = f"\n- {claim.section}: {snapshot.text(claim)}"
                text += line if len(text) + len(line) <= room else ""
        return "" if text == heading else text


class PastLibrary(Library):
    """For a backtest: each record appears only when the clock reaches its time."""

    def __init__(self, clock: Clock, history: Iterable[tuple[datetime, Record]]) -> None:
        super().__init__(clock)
        self._to_come = deque(history)

    def snapshot(self) -> ResearchSnapshot:
        while self._to_come and self._to_come[0][0] <= self._clock.now():
            self.put(self._to_come.popleft()[1])
        return super().snapshot()
