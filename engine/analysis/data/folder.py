"""The files of a stored history. The engine writes here, so this module does not use Polars.

SPY/2026-05.parquet      a month of chains
SPY/2026-06-08.csv.gz    a day that the engine recorded, until a command moves it into its month
SPY/.days.json           the days in each month, so that listing them needs no Polars
SPY-bars.csv             daily bars
"""

import csv
import fcntl
import gzip
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from engine.common.errors import BadInput, PounceError
from engine.common.home import make_private_folder, write_private
from engine.domain.calendar import market_day
from engine.domain.contract import Contract, Right
from engine.domain.market import QUOTES, SIMULATED, Bar, Chain

COLUMNS = (
    *("underlying", "quote_date", "quote_time", "root", "expiration", "option_type", "strike"),
    *("bid", "ask", "underlying_price", "open_interest", "basis"),
)
BARS_BEFORE = timedelta(days=400)  # the first chain, for the longest indicators
_BAR_COLUMNS = "date", "open", "high", "low", "close"
_BARS = "-bars.csv"


class StoredDay(NamedTuple):
    day: date
    basis: str
    spot: float


@dataclass(frozen=True, slots=True)
class HistoryFolder:
    path: Path
    simulated: bool  # It holds what came from a simulator, and nothing real.

    def symbols(self) -> list[str]:
        return sorted({each.name.removesuffix(_BARS) for each in self.path.glob("[A-Z]*")})

    def month(self, symbol: str, day: date) -> Path:
        return self.path / symbol / f"{day:%Y-%m}.parquet"

    def months(self, symbol: str) -> list[Path]:
        return sorted((self.path / symbol).glob("????-??.parquet"))

    def recorded(self, symbol: str) -> list[Path]:
        return sorted((self.path / symbol).glob("????-??-??.csv.gz"))

    def day_index(self, symbol: str) -> Path:
        return self.path / symbol / ".days.json"

    def bar_file(self, symbol: str) -> Path:
        return self.path / f"{symbol}{_BARS}"

    def bars(self, symbol: str) -> list[Bar]:
        if not (path := self.bar_file(symbol)).exists():
            return []
        try:
            _, *rows = csv.reader(path.read_text().splitlines())
            return [Bar(date.fromisoformat(day), *map(float, prices)) for day, *prices in rows]
        except (OSError, ValueError, TypeError, csv.Error):
            raise damaged(path) from None

    def keep_bars(self, symbol: str, bars: Iterable[Bar]) -> None:
        """They replace the same stored days."""
        with self.locked():
            if by_day := {bar.day: bar for bar in (*self.bars(symbol), *bars)}:
                rows = (astuple(by_day[day]) for day in sorted(by_day))
                write_whole(self.bar_file(symbol), _table(_BAR_COLUMNS, rows))

    def record(self, chain: Chain, open_interest: Mapping[str, int]) -> None:
        path = self.path / chain.underlying / f"{market_day(chain.as_of)}.csv.gz"
        rows = _rows(chain, open_interest, SIMULATED if self.simulated else QUOTES)
        table = gzip.compress(_table(COLUMNS, rows))
        with self.locked():
            write_whole(path, table)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held while a file is read and replaced, since engines and commands share the folder."""
        make_private_folder(self.path)
        try:
            lock = (self.path / ".lock").open("a")
        except OSError as error:
            raise PounceError(
                f"Cannot write in {self.path}: {error.strerror}. Check the folder's owner."
            ) from error
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def bars_beside(chains: Path, symbol: str) -> Path | None:
    """The store, and earlier releases' recordings, have SPY-bars.csv beside the folder SPY."""
    folder = chains.resolve()
    places = (each / f"{symbol}{_BARS}" for each in (folder.parent, folder))
    return next(filter(Path.is_file, places), None)


def damaged(path: Path) -> BadInput:
    return BadInput(f"{path} is damaged. Delete it, and import or fetch its days again.")


def write_whole(path: Path, content: bytes) -> None:
    """The draft is hidden, because a backtest reads every other file in the folder."""
    make_private_folder(path.parent)
    write_private(draft := path.with_name(f".{path.name}"), content)
    draft.replace(path)


def _rows(chain: Chain, interest: Mapping[str, int], basis: str) -> Iterator[tuple[object, ...]]:
    at = chain.as_of.astimezone(UTC).isoformat(timespec="seconds")
    stamp = chain.underlying, market_day(chain.as_of), at
    for each in chain.expiries:
        for right in Right:
            strip = each.strip(right)
            for strike, bid, ask in zip(strip.strikes, strip.bids, strip.asks, strict=True):
                symbol = Contract(each.root, each.expiry, right, Decimal(str(strike))).symbol
                quote = strike, bid, ask, chain.spot, interest.get(symbol, ""), basis
                yield *stamp, each.root, each.expiry, right.value, *quote


def _table(header: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> bytes:
    return "".join(",".join(map(str, row)) + "\n" for row in (header, *rows)).encode()
