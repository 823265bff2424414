"""One underlying's option quotes on one past day, kept as arrays until an expiry is asked for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np

from engine.domain.contract import Contract, Right
from engine.domain.market import QUOTES, ExpiryQuotes, Strip
from engine.pricing import iv30
from engine.pricing.arrays import Floats
from engine.pricing.quotes import implied_spot

# Nothing trades at the bell, so a chain of the close, or with no time, is placed this much sooner.
BEFORE_CLOSE = timedelta(minutes=15)
_FRONT_EXPIRIES = 6  # enough for `implied_spot` to find its three

Touch = tuple[float, float]
# An expiry, a root and a right, with the first row of their strikes and the row after the last.
Strips = Mapping[tuple[date, str, Right], tuple[int, int]]


@dataclass(frozen=True, slots=True)
class DayChain:
    """The arrays may be shared with other days. Within a strip, strikes rise and none repeats."""

    underlying: str
    day: date  # as stamped, which may be a weekend or a holiday
    at: datetime | None
    spot: float | None  # as stated with the quotes
    strips: Strips
    strikes: Floats
    bids: Floats
    asks: Floats
    interest: Floats | None = None  # open interest, or NaN, where it was read
    basis: str = QUOTES  # Every result from them is labelled with it.

    @classmethod
    def of(
        cls,
        underlying: str,
        day: date,
        at: datetime | None,
        spot: float | None,
        expiries: Iterable[ExpiryQuotes],
        basis: str = QUOTES,
    ) -> "DayChain":
        strips, rows = {}, list[tuple[float, float, float]]()
        for each in expiries:
            for right in Right:
                if (strip := each.strip(right)).strikes:
                    start = len(rows)
                    rows += zip(strip.strikes, strip.bids, strip.asks, strict=True)
                    strips[each.expiry, each.root, right] = start, len(rows)
        strikes, bids, asks = np.array(rows, dtype=float).reshape(-1, 3).T.copy()
        return cls(underlying, day, at, spot, strips, strikes, bids, asks, basis=basis)

    @property
    def listed(self) -> list[tuple[date, str]]:
        """Each expiry and its root, in date order."""
        return sorted({key[:2] for key in self.strips})

    def quotes(self, expiry: date, root: str, at_s: float = 0.0) -> ExpiryQuotes:
        def strip(right: Right) -> Strip:
            rows = slice(*self.strips.get((expiry, root, right), (0, 0)))
            columns = self.strikes[rows], self.bids[rows], self.asks[rows]
            strikes, bids, asks = (tuple(each.tolist()) for each in columns)
            return Strip(strikes, bids, asks, (at_s,) * len(strikes))

        return ExpiryQuotes(root, expiry, strip(Right.PUT), strip(Right.CALL))

    def touch(self, contract: Contract) -> Touch | None:
        """Its bid and ask, unless they are crossed or there is no ask."""
        start, stop = self.strips.get((contract.expiry, contract.root, contract.right), (0, 0))
        strike = float(contract.strike)
        row = start + int(self.strikes[start:stop].searchsorted(strike))
        if row == stop or self.strikes[row] != strike:
            return None
        bid, ask = self.bids.item(row), self.asks.item(row)
        return (bid, ask) if bid <= ask > 0 else None

    def implied_spot(
        self, listed: Sequence[tuple[date, str]], now: datetime, rate: float
    ) -> float | None:
        """By the first of these expiries, or else the spot as stated."""
        front = tuple(self.quotes(*each) for each in listed[:_FRONT_EXPIRIES])
        return implied_spot(front, now, rate) or self.spot

    def iv(self, spot: float, now: datetime, rate: float) -> float | None:
        """Its 30-day implied volatility, in points."""
        around = iv30.expiries_around({expiry for expiry, _ in self.listed}, self.day)
        expiries = [self.quotes(*each) for each in self.listed if each[0] in around]
        found = iv30.iv_of_chain(expiries, spot, now, rate)
        return found and round(found, 2)

    def open_interest(self, expiry: date, root: str) -> dict[str, int]:
        """By symbol, for the contracts that have any."""
        if self.interest is None:
            return {}
        return {
            Contract(root, expiry, right, Decimal(str(self.strikes[row]))).symbol: int(count)
            for right in Right
            for row in range(*self.strips.get((expiry, root, right), (0, 0)))
            if (count := self.interest[row]) > 0
        }
