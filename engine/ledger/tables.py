"""A ledger's tables as bare rows. It imports none of the stored types, to start quickly."""

import sqlite3
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from engine.common.errors import UNDECODABLE
from engine.ledger.codec import from_json
from engine.ledger.database import Connection, connected, explain, format_of
from engine.ledger.format_1 import Upgrade

T = TypeVar("T")


class Tables:
    def __init__(self, db: Connection, path: Path) -> None:
        self._db = db
        self._path = path

    @classmethod
    @asynccontextmanager
    async def of(cls, path: Path) -> AsyncIterator[Self]:
        """Open a ledger read-only, whether or not its engine is running."""
        async with connected(path) as db:
            if await format_of(db, path) == 1:
                await Upgrade(path).add_views(db)
            await db.execute_fetchall("PRAGMA query_only = ON")
            yield cls(db, path)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, *UNDECODABLE, zlib.error, ValueError, KeyError) as error:
            raise explain(self._path, error) from error

    async def rows(self, sql: str, *parameters: object) -> list[Any]:
        with self.explained():
            return list(await self._db.execute_fetchall(sql, parameters))

    async def parsed(self, make: Callable[[Any], T], sql: str, *parameters: object) -> list[T]:
        """Make a value of each row that a query selects."""
        rows = await self.rows(sql, *parameters)
        with self.explained():
            return list(map(make, rows))

    async def bodies(self, kind: type[T], sql: str, *parameters: object) -> list[T]:
        """Decode the one JSON column that a query selects."""
        return await self.parsed(lambda row: from_json(row[0], kind), sql, *parameters)
