"""A market that opens on real quotes from a file."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from math import exp, sqrt
from typing import NamedTuple

from engine.domain.contract import Contract, Right
from engine.domain.market import Bar, Market, Strip
from engine.pricing.fit import Fit
from engine.pricing.surface import Surface
from engine.simulator.bars import NO_ROWS, Rows
from engine.simulator.market import OptionQuote, SimMarket
from engine.simulator.surface import RATE, ListedOption, Term, implied_deviation, value
from engine.simulator.timeline import SESSIONS_PER_YEAR, share_of, variance_days

# Spot moves with this volatility when no quote in the file implies one.
_DEFAULT_VOL = 0.2
_VOL_HORIZON_DAYS = 30


class _Anchor(NamedTuple):
    """What ties a contract's later prices to its quote in the file."""

    days: float
    deviation: float
    value: float


def _in_cents(bid: float, ask: float) -> tuple[float, float]:
    return round(bid, 2), max(round(ask, 2), round(round(bid, 2) + 0.01, 2))


class FileMarket(SimMarket):
    """Quotes stand as the file has them until `release`. Then each contract keeps the volatility
    that its own quote implied, so it leaves that quote without a jump and ends at its payoff."""

    def __init__(self, seed: int, opening: Market, calm: bool) -> None:
        chain = opening.chain
        self._opening = opening
        self._quotes: dict[str, tuple[ListedOption, float, float]] = {}
        self._recorded: dict[str, tuple[float, float]] = {}
        self._listings: defaultdict[date, list[ListedOption]] = defaultdict(list)
        surface = Surface(opening, RATE)
        for each in chain.expiries:
            fit = surface.fit(each.root, each.expiry)
            for right in Right:
                strip = each.strip(right)
                # Orders fill in the true market, which a file of noisy quotes only scatters around.
                true = fit.book.strip(right) if isinstance(fit, Fit) and fit.noisy else Strip()
                smoothed = dict(
                    zip(true.strikes, map(_in_cents, true.bids, true.asks), strict=True)
                )
                for strike, bid, ask in zip(strip.strikes, strip.bids, strip.asks, strict=True):
                    symbol = Contract(each.root, each.expiry, right, Decimal(str(strike))).symbol
                    is_call = right is Right.CALL
                    listing = ListedOption(symbol, chain.underlying, each.expiry, is_call, strike)
                    self._recorded[symbol] = bid, ask
                    self._quotes[symbol] = listing, *smoothed.get(strike, (bid, ask))
                    self._listings[each.expiry].append(listing)
        self._anchors: dict[str, _Anchor] = {}
        self._released: tuple[int, float] | None = None
        self._release_level = 0.0
        self._anchored_at = chain.as_of
        super().__init__(seed, chain.as_of, calm, {chain.underlying})

    def expiries(self, underlying: str) -> Sequence[date]:
        listed = self._listings if underlying in self.underlyings else ()
        return [expiry for expiry in listed if expiry >= self.today]

    def listings(self, underlying: str, expiry: date) -> Sequence[ListedOption]:
        return sorted(self._listings[expiry])

    def listing(self, symbol: str) -> ListedOption | None:
        found = self._quotes.get(symbol)
        return found[0] if found and found[0].expiry >= self.today else None

    def option_quote(self, listing: ListedOption) -> OptionQuote:
        _, bid, ask = self._quotes[listing.symbol]
        anchor = self._anchor(listing)
        if self._released is None:
            return OptionQuote(bid, ask, anchor.deviation)
        term = self.term(listing)
        left = term.days / anchor.days if anchor.days else 0.0
        deviation = anchor.deviation * sqrt(left) * self._vol_shock(listing.underlying, self._days)
        worth = value(listing, term, deviation)
        # The file's distance from the model, which is mostly its bid/ask, shrinks with the value.
        kept = min(worth / anchor.value, 1.0) if anchor.value else 1.0
        middle = worth + ((bid + ask) / 2 - anchor.value) * kept * left
        half = (ask - bid) / 2 * kept
        low = max(round(middle - half, 2), 0.0)
        high = round(middle + half, 2)
        return OptionQuote(low, max(high, round(low + 0.01, 2)) if ask > bid else high, deviation)

    def recorded_quote(self, symbol: str) -> tuple[float, float] | None:
        return self._recorded.get(symbol) if self._released is None else None

    def open_interest(self, listing: ListedOption) -> int | None:
        return None

    def daily(self, underlying: str, first: date, last: date) -> Rows:
        """The file's bars, then those of the simulated days. Empty if the file has none."""
        return super().daily(underlying, first, last) if self._opening.bars else NO_ROWS

    def release(self) -> None:
        if self._released is None:
            self._released = self.index, self._share
            self._anchored_at = self.quoted_at
            self._release_level = self._level(self.index, self._share)
            self._anchors.clear()

    def _past_bars(self, underlying: str, first: date, last: date) -> list[Bar]:
        opening_day = self.timeline[self.first_index].day
        return [b for b in self._opening.bars if first <= b.day <= last and b.day < opening_day]

    def _past_quarters(self, underlying: str) -> Rows:
        """The file has no intraday bars, and none are made up."""
        return NO_ROWS

    def _true_vol(self) -> float:
        """The volatility implied at the money, about a month out."""

        def distance(listing: ListedOption) -> tuple[int, float]:
            days = (listing.expiry - self.today).days
            return abs(days - _VOL_HORIZON_DAYS), abs(listing.strike - self._opening.chain.spot)

        for listing in sorted((found[0] for found in self._quotes.values()), key=distance):
            term, deviation = self._implied(listing)
            if deviation:
                return deviation * sqrt(SESSIONS_PER_YEAR / term.days)
        return _DEFAULT_VOL

    def _level(self, index: int, share: float) -> float:
        return self._paths.log_price(index - self.first_index, share).real

    def _unshocked_spot(self, underlying: str, index: int, share: float) -> float:
        if self._released is None or (index, share) <= self._released:
            return self._opening.chain.spot
        return self._opening.chain.spot * exp(self._level(index, share) - self._release_level)

    def _implied(self, listing: ListedOption) -> tuple[Term, float | None]:
        """The contract's term when its quote was last the file's, and that quote's deviation."""
        index = self.timeline.index_at(self._anchored_at)
        days = variance_days(index, share_of(self.timeline[index], self._anchored_at))
        term = self._term_at(listing, self._opening.chain.spot, self._anchored_at, days)
        _, bid, ask = self._quotes[listing.symbol]
        return term, implied_deviation(listing, term, (bid + ask) / 2) if term.days else None

    def _anchor(self, listing: ListedOption) -> _Anchor:
        if listing.symbol not in self._anchors:
            term, deviation = self._implied(listing)
            deviation = deviation or self._paths.vol * sqrt(term.days / SESSIONS_PER_YEAR)
            worth = value(listing, term, deviation)
            self._anchors[listing.symbol] = _Anchor(term.days, deviation, worth)
        return self._anchors[listing.symbol]
