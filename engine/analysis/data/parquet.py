"""A stored history's chains, in a Parquet file for each symbol and month."""

import io
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from engine.analysis.data.folder import COLUMNS, HistoryFolder, StoredDay, damaged, write_whole
from engine.domain.market import ESTIMATED
from engine.market.day_chain import DayChain
from engine.market.files.archive import EVERY_DAY, Archive

_DAY, _BASIS = "quote_date", "basis"
_STRIP = pl.Schema({"expiration": pl.Date(), "root": pl.String(), "option_type": pl.String()})

log = logging.getLogger(__name__)


def keep(folder: HistoryFolder, chains: Iterable[DayChain]) -> None:
    """Each replaces the same stored day, except that an estimate never replaces quotes."""
    months: defaultdict[Path, list[DayChain]] = defaultdict(list)
    for chain in chains:
        months[folder.month(chain.underlying, chain.day)].append(chain)
    for path, some in months.items():
        with folder.locked():
            _merge(path, some)


def fold_recorded(folder: HistoryFolder, symbol: str) -> None:
    """Move the days that the engine has recorded into their months."""
    for _, paths in groupby(folder.recorded(symbol), lambda path: path.name[: len("YYYY-MM")]):
        with folder.locked():
            read = {path: chain for path in paths if (chain := _recorded_chain(path, symbol))}
            if chains := list(read.values()):
                _merge(folder.month(symbol, chains[0].day), chains)
            for path in read:
                path.unlink()


def days_in(month: Path) -> list[StoredDay]:
    days = _read(month, (_DAY, _BASIS, "underlying_price")).unique(_DAY).sort(_DAY)
    return [StoredDay(*row) for row in days.iter_rows()]


def _recorded_chain(path: Path, symbol: str) -> DayChain | None:
    """None if another command has moved it meanwhile, or if it cannot be read."""
    for page in Archive(path, EVERY_DAY, symbols=[symbol]).pages() if path.exists() else ():
        if page.chains:
            return page.chains[0]
        log.warning("A recorded day is left out: %s", page.problem)
    return None


def _merge(path: Path, chains: Sequence[DayChain]) -> None:
    stored = _read(path, COLUMNS).partition_by(_DAY) if path.exists() else []
    days = {rows[_DAY][0]: rows for rows in stored}
    for chain in chains:
        old = days.get(chain.day)
        if old is None or chain.basis != ESTIMATED or old[_BASIS][0] == ESTIMATED:
            days[chain.day] = _rows(chain)
    pl.concat(days[day] for day in sorted(days)).write_parquet(content := io.BytesIO())
    write_whole(path, content.getvalue())


def _read(path: Path, columns: Sequence[str]) -> pl.DataFrame:
    try:
        return pl.read_parquet(path, columns=list(columns), glob=False, hive_partitioning=False)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise damaged(path) from None


def _rows(chain: DayChain) -> pl.DataFrame:
    strips = sorted(chain.strips.items())
    places = [np.arange(*ends) for _, ends in strips]
    rows, owners = np.concatenate(places), np.arange(len(strips)).repeat([*map(len, places)])
    keys = [(expiry, root, right.value) for (expiry, root, right), _ in strips]
    interest = np.full(len(rows), np.nan) if chain.interest is None else chain.interest[rows]
    table = pl.DataFrame(keys, _STRIP, orient="row")[owners].with_columns(
        underlying=pl.lit(chain.underlying),
        quote_date=pl.lit(chain.day),
        quote_time=pl.lit(chain.at and chain.at.astimezone(UTC), pl.Datetime("us", "UTC")),
        strike=chain.strikes[rows],
        bid=chain.bids[rows],
        ask=chain.asks[rows],
        underlying_price=pl.lit(chain.spot, pl.Float64),
        open_interest=pl.Series(interest).cast(pl.Int64, strict=False),
        basis=pl.lit(chain.basis),
    )
    return table.select(COLUMNS)
