"""The ledger's research tables: notes, their changes, digests and sentiment."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

from engine.domain.research import STALE_AFTER, Change, Digest, Note, SentimentReading
from engine.ledger.codec import moment_of, stamp, to_json
from engine.ledger.ledger import Ledger
from engine.ledger.reader import NEWEST, Reader, search_words

T = TypeVar("T")
Record = Note | Digest | SentimentReading

_NOTES = (
    "SELECT * FROM (SELECT *, ifnull((SELECT change FROM note_changes WHERE note = notes.id "
    "ORDER BY id DESC LIMIT 1), '') AS change FROM notes)"
)
_WORDS = "lower(title || ' ' || body || ' ' || source || ' ' || tags || ' ' || symbols)"


def add_note(ledger: Ledger, note: Note) -> None:
    ledger.post(
        "INSERT INTO notes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        note.id,
        stamp(note.added_at),
        stamp(note.authored_at),
        note.author,
        note.title,
        note.body,
        note.source,
        note.disputes,
        *map(" ".join, (note.tags, note.symbols, note.asset_classes)),
    )


def add_change(ledger: Ledger, at: datetime, note: int, change: Change) -> None:
    ledger.post("INSERT INTO note_changes VALUES (NULL, ?, ?, ?)", stamp(at), note, change)


def add_digest(ledger: Ledger, digest: Digest) -> None:
    values = digest.subject, digest.version, to_json(digest)
    ledger.post("INSERT INTO digests VALUES (NULL, ?, ?, ?)", *values)


def add_reading(ledger: Ledger, reading: SentimentReading) -> None:
    values = reading.id, reading.symbol, reading.score, to_json(reading)
    ledger.post("INSERT INTO readings VALUES (?, ?, ?, ?)", *values)


def _note(row: Any) -> Note:
    id, added_at, authored_at, author, title, body, source, disputes, *lists, change = row
    added, authored = map(moment_of, (added_at, authored_at))
    tags, symbols, classes = (tuple(words.split()) for words in lists)
    note = Note(id, added, authored, author, title, body, source, disputes, tags, symbols, classes)
    return replace(note, pinned=change == "pin", retired=change == "retire")


def _dated_note(row: Any) -> tuple[datetime, Note]:
    return moment_of(row[0]), _note(row[1:])


class ResearchStore:
    """Queries on those tables. They work beside a running engine, or with none."""

    def __init__(self, read: Reader) -> None:
        self._read = read

    async def _bodies(self, kind: type[T], source: str, *parameters: object) -> list[T]:
        return await self._read.bodies(kind, f"SELECT body FROM {source}", *parameters)

    async def _notes(self, where: str, *parameters: object) -> list[Note]:
        return await self._read.parsed(_note, f"{_NOTES} WHERE {where}", *parameters)

    async def note(self, id: int) -> Note | None:
        return next(iter(await self._notes("id = ?", id)), None)

    async def notes(self, limit: int, before: int | None, search: str, retired: bool) -> list[Note]:
        words = search_words(search)
        where = f"id < ? AND (? OR change != 'retire') {f'AND instr({_WORDS}, ?) ' * len(words)}"
        return await self._notes(
            f"{where} ORDER BY id DESC LIMIT ?", before or NEWEST, retired, *words, limit
        )

    async def unretired(self) -> int:
        sql = f"SELECT count(*) FROM ({_NOTES}) WHERE change != 'retire'"
        [(notes,)] = await self._read.rows(sql)
        return int(notes)

    async def digests(self, subject: str, limit: int, before: int | None) -> list[Digest]:
        source = "digests WHERE subject = ? AND version < ? ORDER BY version DESC LIMIT ?"
        return await self._bodies(Digest, source, subject, before or NEWEST, limit)

    async def readings(
        self, symbol: str | None, limit: int, before: int | None
    ) -> list[SentimentReading]:
        source = "readings WHERE symbol = ifnull(?, symbol) AND id < ? ORDER BY id DESC LIMIT ?"
        return await self._bodies(SentimentReading, source, symbol, before or NEWEST, limit)

    async def last_ids(self) -> tuple[int, int]:
        """Those of the newest note and the newest reading."""
        sql = "SELECT (SELECT max(id) FROM notes), (SELECT max(id) FROM readings)"
        [(note, reading)] = await self._read.rows(sql)
        return note or 0, reading or 0

    async def current(self, now: datetime) -> list[Record]:
        """The live notes, the last day's and the newest; each subject's newest digest; and each
        symbol's newest score and newest failure."""
        notes = await self._notes(
            "change = 'pin' OR change != 'retire' AND authored_at > ? OR added_at > ? "
            "OR id = (SELECT max(id) FROM notes) ORDER BY id",
            stamp(now - STALE_AFTER),
            stamp(now - timedelta(days=1)),
        )
        newest = "{0} WHERE id IN (SELECT max(id) FROM {0} GROUP BY {1}) ORDER BY id"
        return [
            *notes,
            *await self._bodies(Digest, newest.format("digests", "subject")),
            *await self._bodies(
                SentimentReading, newest.format("readings", "symbol, score IS NULL")
            ),
        ]

    async def history(self) -> list[tuple[datetime, Record]]:
        """Every record as it stood from each moment on, oldest first."""
        added = await self._read.parsed(
            _dated_note, "SELECT added_at, *, '' FROM notes ORDER BY id"
        )
        changed = await self._read.parsed(
            _dated_note,
            "SELECT at, notes.*, change FROM note_changes JOIN notes ON notes.id = note "
            "ORDER BY note_changes.id",
        )
        records: list[tuple[datetime, Record]] = [
            *added,
            *changed,
            *((each.at, each) for each in await self._bodies(Digest, "digests ORDER BY id")),
            *(
                (each.at, each)
                for each in await self._bodies(SentimentReading, "readings ORDER BY id")
            ),
        ]
        return sorted(records, key=lambda dated: dated[0])
