"""Opening a ledger's file, on aiosqlite's thread or, for a virtual clock, without one."""

import asyncio
import secrets
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, closing
from importlib.resources import files
from pathlib import Path
from typing import Any, Protocol

import aiosqlite
import msgspec

from engine.common.errors import PounceError

SCHEMA_VERSION = 2
_RESEARCH = ("notes", "note_changes", "digests", "readings")
_NEVER_REPLACED = (*_RESEARCH, "seals", "events", "decisions", "comments")
_APPEND_ONLY = (*_NEVER_REPLACED, "identity", "policies", "marks")
_NEVER_DELETED = ("log", "positions")
_BUSY_S = 2.0


class LedgerError(PounceError):
    """The ledger cannot be read or written."""


class Damaged(LedgerError):
    """The file is not a complete ledger."""


class Connection(Protocol):
    def execute_fetchall(self, sql: str, parameters: Any = ...) -> Awaitable[Iterable[Any]]: ...

    def executescript(self, sql_script: str) -> Awaitable[object]: ...

    async def close(self) -> None: ...


Connect = Callable[[Path], Awaitable[Connection]]


async def threaded(path: Path) -> Connection:
    return await aiosqlite.connect(path, isolation_level=None, timeout=_BUSY_S)


class Inline:
    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, isolation_level=None, timeout=0)

    async def execute_fetchall(self, sql: str, parameters: Any = ()) -> Iterable[Any]:
        await asyncio.sleep(0)
        return self.db.execute(sql, parameters).fetchall()

    async def executescript(self, sql_script: str) -> object:
        return self.db.executescript(sql_script)

    async def backup(self, target: sqlite3.Connection) -> None:
        self.db.backup(target)

    async def create_function(self, name: str, arguments: int, call: Callable[..., Any]) -> None:
        self.db.create_function(name, arguments, call)

    async def close(self) -> None:
        self.db.close()


async def inline(path: Path) -> Connection:
    return Inline(path)


def explain(path: Path, error: Exception) -> LedgerError:
    name, kind = getattr(error, "sqlite_errorname", ""), LedgerError
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        fix = "Close the other program that has it open."
    elif name.startswith(("SQLITE_FULL", "SQLITE_IOERR")) or isinstance(error, OSError):
        fix = "Free some space on its disk."
    elif name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")):
        fix = "Check that you may write to it and to its folder."
    elif isinstance(error, msgspec.ValidationError):
        fix = "If a newer pounce has run on it, upgrade. Otherwise it is damaged: restore a copy."
    elif "no such module" in str(error):
        fix = "Use a Python whose SQLite has FTS5."
    else:
        kind = Damaged
        fix = (
            "It is damaged and has been left as it is. Restore a copy, or begin a new history with "
            "`pounce-console account reset`."
        )
    return kind(f"The ledger file cannot be used: {error!s:.200}. {fix} ({path})")


async def failures_of(*loads: Callable[[], Awaitable[None]]) -> list[LedgerError]:
    """Run each, so that a row that one cannot read holds up no other."""
    failures = []
    for load in loads:
        try:
            await load()
        except LedgerError as error:
            failures.append(error)
    return failures


async def format_of(db: Connection, path: Path) -> int:
    """Raises for a format that this release cannot read."""
    [(version,)] = await db.execute_fetchall("PRAGMA user_version")
    if version < 1:
        raise explain(path, ValueError("it is empty, or no ledger"))
    if version > SCHEMA_VERSION:
        raise LedgerError(
            f"The ledger {path} is from a newer pounce (format {version}; this one reads "
            f"{SCHEMA_VERSION}). Upgrade pounce."
        )
    return int(version)


@asynccontextmanager
async def connected(path: Path) -> AsyncIterator[Connection]:
    """Connect to a ledger that exists, and is of a format that this release reads."""
    if not path.exists():
        raise PounceError(f"There is no ledger at {path}. Start pounce first.")
    try:
        db = await threaded(path)
        try:
            await format_of(db, path)
            yield db
        finally:
            await db.close()
    except sqlite3.Error as error:
        raise explain(path, error) from error


async def create(path: Path, account: str, connect: Connect) -> None:
    """Build it under another name and then rename it, so a crash leaves no half-made ledger."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    db = await connect(draft)
    try:
        await db.executescript(f"BEGIN; {_schema()} PRAGMA user_version = {SCHEMA_VERSION};")
        identity = account, secrets.token_hex(4)
        await db.execute_fetchall("INSERT INTO identity VALUES (?, ?)", identity)
        await db.execute_fetchall("COMMIT")
    finally:
        await db.close()
    # Left from a ledger that was moved away, these would be read into the new one.
    for leftover in ("-wal", "-shm"):
        if (old := path.with_name(path.name + leftover)).exists():
            old.replace(old.with_name(f"{old.name}.{secrets.token_hex(4)}"))
    draft.replace(path)


async def prepare(db: Connection, path: Path, account: str) -> str:
    """Check the schema and the account, and return the ledger's id."""
    await format_of(db, path)
    await db.execute_fetchall("PRAGMA journal_mode = WAL")
    await db.execute_fetchall("PRAGMA synchronous = FULL")
    [(owner, ledger_id)] = await db.execute_fetchall("SELECT account, ledger_id FROM identity")
    if owner != account:
        raise LedgerError(
            f"The ledger {path} belongs to account {owner}, but the keys are for {account}. "
            "Move it back to its own account's folder."
        )
    return str(ledger_id)


def _schema() -> str:
    forbidden = [(table, "UPDATE", "true") for table in _APPEND_ONLY]
    forbidden += [(table, "DELETE", "true") for table in _APPEND_ONLY + _NEVER_DELETED]
    # REPLACE deletes a row without firing a delete trigger.
    forbidden += [
        (table, "INSERT", f"EXISTS (SELECT 1 FROM {table} WHERE id = new.id)")
        for table in _NEVER_REPLACED
    ]
    guards = "".join(
        f"CREATE TRIGGER IF NOT EXISTS {table}_no_{verb} BEFORE {verb} ON {table} WHEN {when} "
        "BEGIN SELECT RAISE(ABORT, 'history is append-only'); END;"
        for table, verb, when in forbidden
    )
    return files("engine.ledger").joinpath("schema.sql").read_text("utf-8") + guards


def definitions(*tables: str) -> list[str]:
    """The statements that add these tables and their triggers to an older ledger."""
    with closing(sqlite3.connect(":memory:")) as new:
        new.executescript(_schema())
        rows = new.execute("SELECT tbl_name, name, sql FROM sqlite_master ORDER BY rowid")
        # During an upgrade a temporary view has the table's name, so each names its database.
        return [
            sql.replace(name, f"main.{name}", 1) for of, name, sql in rows if of in tables and sql
        ]


async def verify(path: Path) -> None:
    """Read every page, and raise if one is damaged."""
    async with connected(path) as db:
        [(verdict,)] = await db.execute_fetchall("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise explain(path, sqlite3.DatabaseError(" ".join(verdict.split())))


async def copy_ledger(path: Path, to: Path) -> None:
    """Safe beside a running engine."""
    async with connected(path) as db:
        await db.execute_fetchall("VACUUM INTO ?", (str(to),))
