"""One expiry's usable quotes as arrays, and the forward price that put-call parity gives them.

The interest rate is given, because American quotes cannot imply it.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np

from engine.domain.calendar import USUAL_CLOSE
from engine.domain.contract import Contract, Right
from engine.domain.market import ExpiryQuotes, Strip
from engine.pricing.arrays import Flags, Floats, Indices
from engine.pricing.horizon import YEAR

_SMALLEST_PRICE = 1e-9
_LARGEST_PRICE = 1e7
_TIGHTEST_HALF_SPREAD = 0.0025  # a locked quote is not taken to be exact
# A strike's usual bid-ask spread is the mean of the tightest few among it and its neighbours,
# in dollars or as a share of the value.
_NEIGHBOURS, _TIGHTEST = np.arange(-4, 5), 5
_MEAN_OF_TIGHTEST = (np.arange(_NEIGHBOURS.size) < _TIGHTEST) / _TIGHTEST
# The most that noise adds to a spread: in dollars, and as a share of the value.
_WIDENING_USD, _WIDENING_SHARE = 0.05, 0.02

_STRIKES_USED = 8
_FRONT_EXPIRIES = 3
_FRONT_SPAN = timedelta(days=7)  # later expiries may have a dividend in them


class QuoteTable:
    """The puts in strike order, then the calls."""

    def __init__(self, table: Floats, calls: Flags) -> None:
        self.table, self.calls = table, calls
        self.strikes: Floats = table[0]
        self.bids: Floats = table[1]
        self.asks: Floats = table[2]
        self.times_s: Floats = table[3]
        self.mids: Floats = table[4]
        self.half_spreads: Floats = table[5]

    @classmethod
    def of(cls, quoted: Floats | Sequence[Floats], calls: Flags) -> "QuoteTable":
        """From rows of strikes, bids, asks and times."""
        book = cls(np.empty((6, calls.size)), calls)
        book.table[:4] = quoted
        np.multiply(book.bids + book.asks, 0.5, out=book.mids)
        np.maximum(book.asks - book.mids, _TIGHTEST_HALF_SPREAD, out=book.half_spreads)
        return book

    def out_of_the_money(self, level: float) -> Flags:
        flags: Flags = self.calls == (self.strikes > level)
        return flags

    def holding(self, contract: Contract) -> Flags:
        """The row, if any, with this contract's right and strike."""
        same_right = self.calls == (contract.right is Right.CALL)
        flags: Flags = same_right & (self.strikes == float(contract.strike))
        return flags

    def only(self, rows: Flags | Indices | slice) -> "QuoteTable":
        if isinstance(rows, slice):
            return QuoteTable(self.table[:, rows], self.calls[rows])
        places = rows.nonzero()[0] if rows.dtype == bool else rows
        return QuoteTable(self.table.take(places, axis=1), self.calls[places])

    def centred_on(self, values: Floats) -> "QuoteTable":
        """These contracts, quoted around the given values with their usual bid-ask spreads."""
        spreads, values = self.asks - self.bids, np.maximum(values, 1e-4)
        near = _neighbours(spreads.size, int(np.count_nonzero(self.calls)))
        nearby = np.array((spreads, spreads / values)).take(near, axis=1)
        nearby.sort()
        in_dollars, as_share = nearby @ _MEAN_OF_TIGHTEST
        usual = np.maximum(in_dollars, np.minimum(as_share * values, spreads))
        spreads = np.maximum(usual, spreads - _WIDENING_USD - _WIDENING_SHARE * values)
        bids = np.maximum(values - spreads / 2, 0).round(4)
        asks = np.maximum(bids + spreads, 0.01).round(4)
        return QuoteTable.of((self.strikes, bids, asks, self.times_s), self.calls)

    def strip(self, right: Right) -> Strip:
        return Strip(*map(tuple, self.table[:4, self.calls == (right is Right.CALL)].tolist()))


@lru_cache(64)
def _neighbours(contracts: int, calls: int) -> Indices:
    """For each row of a table, the rows around it that are of the same right."""
    rows, puts = np.arange(contracts)[:, None], contracts - calls
    first, stop = np.where(rows < puts, 0, puts), np.where(rows < puts, puts, contracts)
    return (rows + _NEIGHBOURS).clip(first, stop - 1)


def table_of(quotes: ExpiryQuotes) -> QuoteTable:
    """Leaves out quotes that are crossed, empty or not finite. A zero bid stays."""
    puts, calls = quotes.puts, quotes.calls
    count = len(puts.strikes) + len(calls.strikes)
    columns = puts.strikes, calls.strikes, puts.bids, calls.bids, puts.asks, calls.asks
    # A third of the time that numpy takes to read Python's floats.
    packed = [struct.pack(f"{len(x)}d", *x) for x in (*columns, puts.times_s, calls.times_s)]
    table = np.frombuffer(b"".join(packed)).reshape(4, count)
    strikes, bids, asks = table[0], table[1], table[2]
    in_range = (np.minimum(strikes, asks) > _SMALLEST_PRICE) & (
        np.maximum(strikes, asks) < _LARGEST_PRICE
    )
    usable = (in_range & (bids >= 0.0) & (bids <= asks)).nonzero()[0]
    return QuoteTable.of(table.take(usable, axis=1), usable >= len(puts.strikes))


def joined(books: Sequence[QuoteTable]) -> QuoteTable:
    """Several expiries' tables, end to end."""
    if len(books) == 1:
        return books[0]
    tables, calls = [each.table for each in books], [each.calls for each in books]
    return QuoteTable(np.concatenate(tables, axis=1), np.concatenate(calls))


def median(values: Floats) -> float:
    """As numpy's, at a tenth of its cost on a handful of values."""
    ordered = values.copy()
    ordered.sort()
    return (ordered.item((ordered.size - 1) // 2) + ordered.item(ordered.size // 2)) / 2


@dataclass(frozen=True, slots=True)
class Forward:
    price: float
    error: float


def parity_forward(book: QuoteTable, discount: float) -> Forward | None:
    """From the strikes nearest the money. None if no strike has a bid on both its put and call."""
    bid = (book.bids > 0.0).nonzero()[0]
    first_call = bid.size - np.count_nonzero(book.calls[bid])
    puts, calls = bid[:first_call], bid[first_call:]
    if not calls.size:
        return None
    strikes = book.strikes[puts]
    calls = calls.take(book.strikes[calls].searchsorted(strikes), mode="clip")
    paired = (strikes == book.strikes[calls]).nonzero()[0]
    if not paired.size:
        return None
    puts, calls, strikes = puts[paired], calls[paired], strikes[paired]
    estimates = strikes + (book.mids[calls] - book.mids[puts]) / discount
    near = np.abs(strikes - median(estimates)).argsort()[:_STRIKES_USED]
    spreads = book.half_spreads[puts[near]] + book.half_spreads[calls[near]]
    return _agreed(estimates[near], spreads)


def _agreed(estimates: Floats, spreads: Floats) -> Forward | None:
    """A strike counts for less when its quotes are wide, or when it disagrees with the rest."""
    misses = np.abs(estimates - median(estimates))
    scatter = 1.5 * median(misses)
    weights = np.reciprocal(spreads * spreads * 0.5 + scatter**2 + misses * misses)
    price = float(weights.dot(estimates) / weights.sum())
    return Forward(price, scatter / math.sqrt(spreads.size)) if price > 0 else None


def implied_spot(expiries: tuple[ExpiryQuotes, ...], as_of: datetime, rate: float) -> float | None:
    """The underlying's price as the front expiries imply it, or None if none of them can."""
    spots: list[float] = []
    first: timedelta | None = None
    for quotes in expiries:
        left = datetime.combine(quotes.expiry, USUAL_CLOSE) - as_of
        if len(spots) == _FRONT_EXPIRIES or (first is not None and left > first + _FRONT_SPAN):
            break
        discount = math.exp(-rate * (left / YEAR))
        if left >= timedelta(0) and (forward := parity_forward(table_of(quotes), discount)):
            spots.append(forward.price * discount)
            first = left if first is None else first
    return median(np.array(spots)) if spots else None
