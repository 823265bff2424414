"""Each day's chains from an array of quotes, and one chain from one file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.common.errors import BadInput
from engine.domain.calendar import NEW_YORK
from engine.domain.contract import Contract, Right
from engine.domain.market import BASES, ExpiryQuotes
from engine.domain.ticker import underlying_of_root
from engine.market.day_chain import DayChain
from engine.market.files.chain_tables import (
    ASK,
    AT,
    BASIS,
    BID,
    INTEREST,
    KEY,
    NO_QUOTES,
    PER_DAY,
    PER_EXPIRY,
    PER_ROOT,
    SPOT,
    STRIKE,
    ChainTable,
    Roots,
)
from engine.market.files.checks import parity_price
from engine.market.files.dating import FIRST_DAY, day_number, numbered_day
from engine.market.files.source import naming
from engine.pricing.arrays import Floats

NONE_QUOTED = "no standard contract in it has a bid and an ask. Export it again."
_DECIMALS = 4  # A price that was once a 32-bit float has noise after these.
# A stated spot that is further from parity's is in other units, as when adjusted for a split.
_SPOT_GAP = 0.25


@dataclass(frozen=True, slots=True)
class ChainFile:
    """What the file itself says. Its quotes all carry the time `at`, or zero if it has none."""

    underlying: str
    spot: float | None
    day: date | None  # as stamped, which may be a weekend or a holiday
    expiries: tuple[ExpiryQuotes, ...]
    at: datetime | None = None

    @classmethod
    def of(cls, chain: DayChain) -> "ChainFile":
        at_s = chain.at.timestamp() if chain.at else 0.0
        expiries = tuple(chain.quotes(*each, at_s) for each in chain.listed)
        day = None if chain.day == FIRST_DAY else chain.day
        return cls(chain.underlying, chain.spot, day, expiries, chain.at)


def read_chain(path: Path | str, day: date | None = None, symbol: str | None = None) -> ChainFile:
    """Of a table that holds several days, `day` is read, or else the last."""
    roots = Roots([symbol] if symbol else [])
    with naming(path := Path(path)):
        quotes = _one_day(ChainTable(path, roots, day), day)
        found = [each for _, each in chains_of(quotes, roots.names)]
        if not found and roots.others:
            raise BadInput(f"it is of {min(roots.others)}, not {symbol}. Change --symbol.")
        if problem := next((each for each in found or [NONE_QUOTED] if isinstance(each, str)), ""):
            raise BadInput(problem)
        first, *others = (each for each in found if isinstance(each, DayChain))
        if others:
            mixed = f"{first.underlying} and {others[0].underlying}"
            raise BadInput(f"it mixes {mixed}. Choose one with --symbol.")
    return ChainFile.of(first)


def _one_day(table: ChainTable, day: date | None) -> Floats:
    asked, chosen = day_number(day or date.min), -1
    seen, found, problem = set[int](), [NO_QUOTES], ""
    for part, days in table.parts():
        seen.update(np.unique(days).tolist())
        if (best := asked if asked in seen else max(seen)) != chosen:
            chosen, found, problem = best, [], ""
        if (ours := days == chosen).any():
            quotes, problems = table.read(part.only(ours), days[ours])
            found, problem = [*found, quotes], problem or problems.get(chosen, "")
    if day and asked not in seen and len(seen) > 1:
        span = f"{numbered_day(min(seen))} to {numbered_day(max(seen))}"
        raise BadInput(f"it has days from {span}, and not {day}. Change --date.")
    if problem:
        raise BadInput(problem)
    return np.hstack(found)


def chains_of(
    quotes: Floats, roots: list[str], days_ahead: int | None = None
) -> Iterator[tuple[int, DayChain | str]]:
    """By day and then by underlying: its chain, or why that cannot be trusted."""
    if not quotes.size:
        return
    quotes, conflicting = _in_strips(quotes)
    repeated = {}
    for key, strike in dict(conflicting[[KEY, STRIKE]].T.tolist()).items():
        expiry, root, right = _series(roots[int(key % PER_DAY // PER_ROOT)], int(key % PER_ROOT))
        contract = Contract(root, expiry, right, Decimal(str(strike)))
        repeated[key // PER_DAY, underlying_of_root(root)] = contract.symbol
    # From here on, each array has a value for each strip.
    starts = _starts(quotes[KEY])
    lengths, keys = np.diff(starts, append=quotes.shape[1]), quotes[KEY, starts].astype(np.int64)
    days, series = np.divmod(keys, PER_DAY)
    names = {n: underlying_of_root(roots[n]) for n in np.unique(series // PER_ROOT).tolist()}
    ranks = np.zeros(len(roots), np.int64)
    ranks[list(names)] = np.unique(list(names.values()), return_inverse=True)[1]
    groups, expiries = days * PER_ROOT + ranks[series // PER_ROOT], series % PER_ROOT // PER_EXPIRY
    times, bases = (np.maximum.reduceat(quotes[row], starts) for row in (AT, BASIS))
    spots = np.fmax.reduceat(quotes[SPOT], starts).round(_DECIMALS)
    near = expiries <= days + (np.inf if days_ahead is None else days_ahead)
    near |= ~np.isin(groups, groups[near])
    # The chains share these rows, and let go of the rest.
    kept = np.repeat(near, lengths)
    strikes, bids, asks, interest = (quotes[row][kept] for row in (STRIKE, BID, ASK, INTEREST))
    bids, asks = bids.round(_DECIMALS, out=bids), asks.round(_DECIMALS, out=asks)
    shared = strikes, bids, asks, None if np.isnan(interest).all() else interest
    stops = np.cumsum(lengths * near)
    order = np.lexsort((series % PER_ROOT, groups))
    order = order[near[order]]
    listed = [_series(roots[each // PER_ROOT], each % PER_ROOT) for each in series[order].tolist()]
    rows = list(zip((stops - lengths)[order].tolist(), stops[order].tolist(), strict=True))
    at_s, spot_of, basis_of = (each[order].tolist() for each in (times, spots, bases))
    for first, last in pairwise([*_starts(groups[order]).tolist(), len(order)]):
        day, latest_s = int(days[order[first]]), max(at_s[first:last])
        chain = DayChain(
            underlying := underlying_of_root(listed[first][1]),
            numbered_day(day),
            datetime.fromtimestamp(latest_s, NEW_YORK) if latest_s else None,
            next((spot for spot in spot_of[first:last] if spot > 0), None),
            dict(zip(listed[first:last], rows[first:last], strict=True)),
            *shared,
            BASES[int(max(basis_of[first:last]))],
        )
        yield day, _checked(chain, repeated.get((day, underlying), ""))


def _checked(chain: DayChain, repeated: str) -> DayChain | str:
    if repeated:
        return (
            f"{repeated} has two different quotes that no date, time or root tells apart. "
            "Add a quote_date, a timestamp or OCC symbols."
        )
    try:
        price = parity_price(chain)
    except BadInput as error:
        return str(error)
    other_units = price and chain.spot and abs(chain.spot / price - 1) > _SPOT_GAP
    return replace(chain, spot=None) if other_units else chain


@lru_cache(maxsize=4096)
def _series(root: str, key: int) -> tuple[date, str, Right]:
    return numbered_day(key // PER_EXPIRY), root, Right.CALL if key % PER_EXPIRY else Right.PUT


def _starts(values: NDArray[np.generic]) -> NDArray[np.intp]:
    """Where each run of equal values begins."""
    return np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1])


def _is_in_strips(quotes: Floats) -> bool:
    keys, strikes = quotes[KEY], quotes[STRIKE]
    if ((keys[1:] == keys[:-1]) & (strikes[1:] <= strikes[:-1])).any():
        return False
    return len(np.unique(heads := keys[_starts(keys)])) == len(heads)


def _in_strips(quotes: Floats) -> tuple[Floats, Floats]:
    """The quotes sorted by strip and strike, with only the latest of each contract. And the
    conflicting ones: those of the same contract and time as a latest one, at other prices."""
    if _is_in_strips(quotes) or _is_in_strips(
        quotes := quotes.take(quotes[KEY].argsort(kind="stable"), 1)
    ):
        return quotes, NO_QUOTES
    quotes = quotes.take(np.lexsort(quotes[[AT, STRIKE, KEY]]), axis=1)
    differs = quotes[: AT + 1, 1:] != quotes[: AT + 1, :-1]
    latest = np.flatnonzero(np.append(differs[KEY] | differs[STRIKE], True))
    newest = quotes[:, latest[np.searchsorted(latest, np.arange(quotes.shape[1]))]]
    conflicting = (newest[AT] == quotes[AT]) & (newest[BID : ASK + 1] != quotes[BID : ASK + 1]).any(
        0
    )
    return quotes.take(latest, axis=1), quotes[:, conflicting]
