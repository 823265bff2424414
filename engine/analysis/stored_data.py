"""The history in the data folder, which all accounts share: chains, bars and implied volatility.

What came from a simulator is in a folder of its own, so that it never mixes with real history.
The engine uses this module, so Polars is imported only by the functions that need it.
"""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path

import msgspec

from engine.analysis.data.folder import HistoryFolder, StoredDay, write_whole
from engine.common.errors import UNDECODABLE, PounceError
from engine.common.home import (
    DEMO,
    AccountFolder,
    is_simulated,
    make_private_folder,
    used_folders,
    write_private,
)
from engine.domain.market import ESTIMATED, QUOTES, SIMULATED, Bar
from engine.domain.ticker import is_ticker
from engine.ledger.iv_history import Daily, iv_histories
from engine.ledger.reader import Reader

log = logging.getLogger(__name__)

_DayIndex = dict[str, list[StoredDay]]  # by a month's file name, size and time of change


@dataclass(frozen=True, slots=True)
class Series:
    """The low and the high are in points for iv, and else are the underlying's prices."""

    symbol: str
    kind: str  # iv, chains or bars
    source: str
    days: int
    first: date
    last: date
    low: float
    high: float
    basis: str | None = None  # of chains


def _series(symbol: str, kind: str, source: str, daily: Daily, basis: str | None = None) -> Series:
    low, high = min(daily.values()), max(daily.values())
    return Series(symbol, kind, source, len(daily), min(daily), max(daily), low, high, basis)


def iv_series(symbol: str, source: str, daily: Daily) -> Series:
    return _series(symbol, "iv", source, daily)


def bar_series(folder: HistoryFolder, symbol: str, bars: Sequence[Bar]) -> Series:
    source = SIMULATED if folder.simulated else "daily prices"
    return _series(symbol, "bars", source, {bar.day: bar.close for bar in bars})


def chain_series(folder: HistoryFolder, symbol: str, days: Collection[StoredDay]) -> list[Series]:
    """One for each basis."""
    trades = "the simulator's trades" if folder.simulated else "trades"
    sources = {QUOTES: QUOTES, SIMULATED: SIMULATED, ESTIMATED: f"estimated from {trades}"}
    return [
        _series(symbol, "chains", source, spots, basis)
        for basis, source in sources.items()
        if (spots := {each.day: each.spot for each in days if each.basis == basis})
    ]


def stored_days(folder: HistoryFolder, symbol: str) -> list[StoredDay]:
    """With the engine's latest recordings. Only months that have changed are read again."""
    path, index = folder.day_index(symbol), _DayIndex()
    with suppress(OSError, *UNDECODABLE):
        index = msgspec.json.decode(path.read_bytes(), type=_DayIndex)
    months = _months_by_version(folder, symbol)
    if folder.recorded(symbol) or months.keys() != index.keys():
        from engine.analysis.data import parquet

        parquet.fold_recorded(folder, symbol)
        months = _months_by_version(folder, symbol)
        index = {key: index.get(key) or parquet.days_in(month) for key, month in months.items()}
        with suppress(PounceError), folder.locked():  # A folder that is read-only is still listed.
            write_whole(path, msgspec.json.encode(index))
    return [day for days in index.values() for day in days]


def _months_by_version(folder: HistoryFolder, symbol: str) -> dict[str, Path]:
    stats = ((path, path.stat()) for path in folder.months(symbol))
    return {f"{path.name} {stat.st_size} {stat.st_mtime_ns}": path for path, stat in stats}


@lru_cache(maxsize=256)
def _read_iv(path: Path, changed_ns: int) -> Daily:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[date, float])
    except (OSError, *UNDECODABLE):
        log.warning("%s cannot be read, so it is left out. Import that history again.", path)
        return {}


class StoredData:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._iv_folder = home / "data" / "iv"
        self._real = HistoryFolder(home / "data" / "chains", simulated=False)
        self._simulated = HistoryFolder(home / "data" / SIMULATED, simulated=True)

    def folder(self, simulated: bool) -> HistoryFolder:
        return self._simulated if simulated else self._real

    def folder_of(self, account: AccountFolder) -> HistoryFolder:
        """Where an account's engine records. The demo shares nothing."""
        if account.is_demo:
            return HistoryFolder(account.path / "chains", simulated=True)
        return self.folder(is_simulated(account.path.name))

    def is_simulators(self, path: Path) -> bool:
        """Whether a file is one that the demo or a simulated account left in the data folder."""
        accounts = (each for each in self._home.glob("*") if is_simulated(each.name))
        folders = self._simulated.path, self._home / DEMO, *accounts
        return any(path.resolve().is_relative_to(each.resolve()) for each in folders)

    def has_chains(self, symbol: str) -> bool:
        folders = (self._real, self._simulated) if is_ticker(symbol) else ()
        return any(each.months(symbol) or each.recorded(symbol) for each in folders)

    def chains(self, symbol: str) -> Path | None:
        """A folder for `Archive`, with the engine's latest recordings in it, and the symbol's bars
        beside it. It is the simulated one only for want of real chains."""
        from engine.analysis.data import parquet

        for folder in (self._real, self._simulated) if is_ticker(symbol) else ():
            parquet.fold_recorded(folder, symbol)
            if folder.months(symbol):
                return folder.path / symbol
        return None

    def bars(self, symbol: str) -> Path | None:
        """The file of real daily bars. Simulated ones are found only beside their chains."""
        path = self._real.bar_file(symbol)
        return path if is_ticker(symbol) and path.exists() else None

    def iv(self, symbol: str) -> Daily:
        """A running engine sees an import at its next reading."""
        path = self._iv_folder / f"{symbol}.json"
        try:
            return _read_iv(path, path.stat().st_mtime_ns)
        except OSError:
            return {}

    def keep_iv(self, symbol: str, daily: Daily) -> None:
        make_private_folder(self._iv_folder)
        days = sorted({**self.iv(symbol), **daily}.items())
        write_private(self._iv_folder / f"{symbol}.json", dict(days))

    async def listing(self) -> list[Series]:
        """All that is stored, and the implied volatility in each account's ledger."""
        names = (path.stem for path in self._iv_folder.glob("*.json"))
        found = [iv_series(name, "imported", daily) for name in names if (daily := self.iv(name))]
        for account in used_folders(self._home):
            if account.ledger.exists():
                async with Reader.of(account.ledger) as read:
                    found += [
                        iv_series(symbol, f"{source}, on {account.path.name}", daily)
                        for symbol, history in (await iv_histories(read)).items()
                        for source, daily in history.by_source.items()
                        if daily
                    ]
        found.sort(key=lambda each: each.source)
        for folder in self._real, self._simulated:
            for symbol in folder.symbols():
                found += chain_series(folder, symbol, stored_days(folder, symbol))
                if bars := folder.bars(symbol):
                    found.append(bar_series(folder, symbol, bars))
        return sorted(found, key=lambda each: each.symbol)
