"""Many days of chains, from folders or files, with a few weeks in memory at a time.

Each file's dates are read first, and it is cut into pieces by them. A piece of a Parquet file that
is in date order is read when its turn comes. Other quotes wait for their day in a temporary file.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numpy as np

from engine.common.errors import BadInput
from engine.market.day_chain import DayChain
from engine.market.files import table as tables
from engine.market.files.chain_tables import (
    FIELDS,
    KEY,
    NO_QUOTES,
    PER_DAY,
    ChainTable,
    Read,
    Roots,
)
from engine.market.files.chains import NONE_QUOTED, chains_of
from engine.market.files.dating import CONTRACT_YEARS, Days, day_number, numbered_day
from engine.market.files.source import files_in
from engine.market.files.table import Part
from engine.pricing.arrays import Flags, Floats

EVERY_DAY = date(CONTRACT_YEARS[0], 1, 1), date(CONTRACT_YEARS[-1], 12, 31)
_SPOOLED_BYTES = 16_000_000
_READING_SHARE = 0.5  # of the work on text files
_NEVER = 2**16  # as a day's number


@dataclass(frozen=True, slots=True)
class Page:
    """One day's chains, or why that day, one of its chains or a whole file cannot be read."""

    path: Path
    done: float  # the share of the archive that is behind it
    chains: tuple[DayChain, ...] = ()
    problem: str = ""


class _Piece(NamedTuple):
    first: int  # its earliest day
    last: int
    path: Path
    load: Callable[[], Read]


class Archive:
    def __init__(
        self,
        paths: Path | tuple[Path, ...],
        span: tuple[date, date],
        days_ahead: int | None = None,
        with_interest: bool = False,
        symbols: Collection[str] = (),
    ) -> None:
        """Expiries over `days_ahead` away may be left out. Only `symbols` are read, if given."""
        self._first, self._last = map(day_number, span)
        self.paths = (paths,) if isinstance(paths, Path) else paths
        self._files = sorted({file for path in self.paths for file in files_in(path)})
        self._days_ahead = days_ahead
        self._with_interest = with_interest
        self._roots = Roots(symbols)
        self.others = self._roots.others  # the underlyings that were not wanted
        # The earliest and the latest day that were not wanted.
        self.outside: tuple[date, date] | None = None

    def pages(self, progress: Callable[[float], None] = lambda _: None) -> Iterator[Page]:
        """Files that cannot be read come first, and then the days in order.

        `progress` is given the share that is done while text files are read, before the first day.
        """
        with SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
            pieces: list[_Piece] = []
            read = 0.0
            for count, path in enumerate(self._files, 1):
                try:
                    table = ChainTable(path, self._roots, None, True, self._with_interest)
                    in_place = table.table.is_parquet and table.dating.stamp is not None
                    pieces += list((self._in_place if in_place else self._spooled)(table, spool))
                    if not in_place:
                        progress(read := _READING_SHARE * count / len(self._files))
                except BadInput as error:
                    yield Page(path, 0, problem=f"{path}: {error}")
            if pieces:
                for page in self._merged(sorted(pieces, key=attrgetter("first"))):
                    yield replace(page, done=read + (1 - read) * page.done)

    def _wanted(self, days: Days) -> Flags:
        wanted = (self._first <= days) & (days <= self._last)
        if not wanted.all():
            ends = [numbered_day(days[~wanted].min()), numbered_day(days[~wanted].max())]
            self.outside = min(ends := [*ends, *(self.outside or ())]), max(ends)
        return wanted

    def _in_place(self, table: ChainTable, spool: IO[bytes]) -> Iterator[_Piece]:
        def load(start: int, count: int) -> Read:
            part = table.table.part(table.columns, start, count)
            return table.read(part, table.dating.days(part))

        start, size = 0, tables.ROWS_AT_ONCE
        while part := table.table.part(table.dating.columns, start, size):
            days = table.dating.days(part)
            # Its last day may go on in the next rows, and so is left for them.
            count = int(days.searchsorted(days[-1])) if len(days) == size else len(days)
            if count and (days[1:] >= days[:-1]).all():
                if (wanted := np.flatnonzero(self._wanted(days[:count]))).size:
                    rows = partial(load, start + int(wanted[0]), len(wanted))
                    yield _Piece(
                        int(days[wanted[0]]), int(days[wanted[-1]]), table.table.path, rows
                    )
            else:
                whole = table.table.part(table.columns, start, count := len(days))
                yield from self._spool(table, whole, days, spool)
            start += count

    def _spooled(self, table: ChainTable, spool: IO[bytes]) -> Iterator[_Piece]:
        for part, days in table.parts():
            yield from self._spool(table, part, days, spool)

    def _spool(
        self, table: ChainTable, part: Part, days: Days, spool: IO[bytes]
    ) -> Iterator[_Piece]:
        def load(offset: int, size: int) -> Read:
            spool.seek(offset)
            return np.frombuffer(spool.read(size)).reshape(FIELDS, -1), {}

        if not (wanted := self._wanted(days)).any():
            return
        quotes, problems = table.read(part.only(wanted), days := days[wanted])
        quotes, path = _by_day(quotes), table.table.path
        each_day = np.bincount(days).nonzero()[0]
        cuts = quotes[KEY].searchsorted(np.append(each_day, _NEVER) * PER_DAY).tolist()
        for day, (start, stop) in zip(each_day.tolist(), pairwise(cuts), strict=True):
            if day in problems:
                yield _Piece(day, day, path, partial(_bad_day, day, problems[day]))
            else:
                place = spool.tell(), spool.write(quotes[:, start:stop].tobytes())
                yield _Piece(day, day, path, partial(load, *place))

    def _merged(self, pieces: list[_Piece]) -> Iterator[Page]:
        """A day is whole once every piece that begins by then has been read."""
        first, last = pieces[0].first, max(piece.last for piece in pieces)
        held: list[tuple[Path, Floats]] = []
        bad: dict[int, str] = {}
        any_page = False
        for piece, until in zip(
            pieces, [*(each.first for each in pieces[1:]), _NEVER], strict=True
        ):
            try:
                quotes, problems = piece.load()
            except BadInput as error:
                quotes, problems = _bad_day(piece.first, str(error))
            held.append((piece.path, _by_day(quotes)))
            for day, problem in problems.items():
                bad.setdefault(day, f"{piece.path}: on {numbered_day(day)}, {problem}")
            if until == piece.first:
                continue
            cut = [
                (path, np.split(q, q[KEY].searchsorted([until * PER_DAY]), 1)) for path, q in held
            ]
            held = [(path, later) for path, (_, later) in cut if later.size]
            ready = [now for _, (now, _) in cut if now.size] or [NO_QUOTES]
            paths = {path for path, (now, _) in cut if now.size} or {piece.path}
            path = paths.pop() if len(paths) == 1 else self.paths[0]
            bad_days = {day: bad.pop(day) for day in list(bad) if day < until}
            quotes = ready[0] if len(ready) == 1 else np.hstack(ready)
            for day, chains, problem in self._days(quotes, bad_days, path):
                any_page = True
                yield Page(path, (day - first + 1) / (last - first + 1), chains, problem)
        if not (any_page or self.others):
            yield Page(self.paths[0], 1, problem=f"{self.paths[0]}: {NONE_QUOTED}")

    def _days(
        self, quotes: Floats, bad_days: dict[int, str], path: Path
    ) -> list[tuple[int, tuple[DayChain, ...], str]]:
        days = [(day, tuple[DayChain, ...](), problem) for day, problem in bad_days.items()]
        found = chains_of(quotes, self._roots.names, self._days_ahead)
        for day, group in groupby(found, itemgetter(0)):
            if day not in bad_days:
                both = [each for _, each in group]
                chains = tuple(each for each in both if isinstance(each, DayChain))
                why = next((each for each in both if isinstance(each, str)), "")
                days.append((day, chains, why and f"{path}: on {numbered_day(day)}, {why}"))
        return sorted(days, key=itemgetter(0))


def _bad_day(day: int, problem: str) -> Read:
    return NO_QUOTES, {day: problem}


def _by_day(quotes: Floats) -> Floats:
    days = (quotes[KEY] / PER_DAY).astype(np.uint16)
    return quotes if (days[1:] >= days[:-1]).all() else quotes.take(days.argsort(kind="stable"), 1)
