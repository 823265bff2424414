"""Stocks, funds, their options and eight crypto pairs, each drawn from a seed on first use."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from math import ceil, exp, expm1, floor, inf, sqrt
from random import Random
from zlib import crc32

import numpy as np

from engine.domain.calendar import market_day
from engine.domain.market import Bar
from engine.simulator.assets import (
    CRYPTO_PAIRS,
    INDEX_FUNDS,
    STOCKS,
    WITHOUT_OPTIONS,
    is_listed,
    profile_of,
    tick_cents,
)
from engine.simulator.bars import NO_ROWS, Rows, inside
from engine.simulator.events import SimEvents
from engine.simulator.listings import lifetimes, listed_expiries, listed_strip, parse_listed
from engine.simulator.market import OptionQuote, SimMarket, midnight_s
from engine.simulator.option_trades import traded_prices, volume_of
from engine.simulator.paths import Loading
from engine.simulator.stock_path import EARNINGS_DAYS, HISTORY_DAYS, Setups, StockPath
from engine.simulator.surface import Bounds, ListedOption, Term, smile_deviation, value
from engine.simulator.timeline import SESSIONS_PER_YEAR, variance_days

_LOADINGS = {"SPY": Loading(1.0), "QQQ": Loading(1.15, 0.4), "IWM": Loading(1.2, -0.65)}
_USUAL_VOL = 0.11
# Far expiries are priced nearer to this volatility, which takes about this long to return.
_FAR_VOL, _RETURN_DAYS = 0.13, 40.0
_NAME_PREMIUM = 1.08  # a single name's implied volatility over its true one
# Before it is rounded out to its tick, a quote's half width is this share of its value.
_FUND_HALF_WIDTH, _LIQUID_HALF_WIDTH, _WIDE_HALF_WIDTH = 0.002, 0.004, 0.1
_LIQUID_INTEREST, _THIN_INTEREST = range(500, 8000), range(150)
# An expired strip is as wide as it was with this many days left.
_EXPIRED_STRIP_DAYS = 45
# The usual day's volume of an option at the money with a week left.
_FUND_VOLUME, _LIQUID_VOLUME, _THIN_VOLUME = 3000, 1500, 30


class SeededMarket(SimMarket):
    """A small one lists fewer expiries and strikes."""

    def __init__(
        self, seed: int, opens_at: datetime, calm: bool, small: bool, setups: Setups
    ) -> None:
        self._seed = seed
        self.small = small
        self._setups = setups
        self._level = Random(f"{seed} level").uniform(0.96, 1.04)
        self._atm_deviations: dict[tuple[str, date], float] = {}
        self._quotes: dict[ListedOption, OptionQuote] = {}
        self._stock_paths: dict[str, StockPath] = {}
        self._quarters: dict[str, Rows] = {}
        self._past_days: dict[str, list[Bar]] = {}
        self._closed_days: dict[tuple[str, int], list[float]] = {}
        self.events: SimEvents = SimEvents(seed, market_day(opens_at))
        super().__init__(seed, opens_at, calm, {*INDEX_FUNDS, *STOCKS}, CRYPTO_PAIRS.keys())

    def lists(self, symbol: str) -> bool:
        return is_listed(symbol)

    def expiries(self, underlying: str) -> Sequence[date]:
        if not _has_options(underlying):
            return ()
        return listed_expiries(self.today, underlying in INDEX_FUNDS, self.small)

    def listings(self, underlying: str, expiry: date) -> Sequence[ListedOption]:
        return self.listings_within(underlying, expiry, (0, inf))

    def listings_within(
        self, underlying: str, expiry: date, within: Bounds
    ) -> Sequence[ListedOption]:
        days = (expiry - self.today).days
        strip = listed_strip(underlying, expiry, days, self.spot(underlying), self.small, within)
        # Strikes thin out away from spot, but an exchange does not delist one that has traded.
        kept = {
            each
            for each in self.traded.get(expiry, ())
            if each.underlying == underlying and each.symbol not in self.adjusted
            if strip and strip[0].strike < each.strike < strip[-1].strike
        }
        return sorted(kept.union(strip)) if kept else strip

    def expired(
        self, underlying: str, first: date, last: date, within: Bounds
    ) -> Iterator[ListedOption]:
        first, last = max(first, self._history_starts), min(last, self.today - timedelta(1))
        if not _has_options(underlying) or first > last:
            return
        for expiry, days in lifetimes(first, last, underlying in INDEX_FUNDS, self.small).items():
            *_, close = self._closed_day(underlying, self.timeline.index_by(expiry))
            days = min(days, _EXPIRED_STRIP_DAYS)
            yield from listed_strip(underlying, expiry, days, close, self.small, within)

    def option_bars(self, symbol: str, first: date, last: date) -> Rows:
        listing = parse_listed(symbol)
        if listing is None or not _has_options(listing.underlying):
            return NO_ROWS
        expiry, index_fund = listing.expiry, listing.underlying in INDEX_FUNDS
        known = self._history_starts <= expiry <= self.expiries(listing.underlying)[-1]
        days = known and lifetimes(expiry, expiry, index_fund, self.small).get(expiry)
        if not days:
            return NO_ROWS
        first = max(first, expiry - timedelta(days), self._history_starts)
        sessions = self._indexes(first, min(last, expiry))
        closed = (index for index in sessions if index < self.index or not self.is_open)
        rows = [row for index in closed if (row := self._option_bar(listing, index))]
        return np.array(rows) if rows else NO_ROWS

    @property
    def _history_starts(self) -> date:
        return self.timeline[self.first_index - HISTORY_DAYS].day

    def _closed_day(self, underlying: str, index: int) -> list[float]:
        """The prices of a session that is over: at its open, and after each quarter of an hour."""
        if (underlying, index) not in self._closed_days:
            day = self.timeline[index].day
            bars = self.quarters(underlying, day, day)
            self._closed_days[underlying, index] = [bars.item(0, 1), *bars[:, 4].tolist()]
        return self._closed_days[underlying, index]

    def _option_bar(self, listing: ListedOption, index: int) -> tuple[float, ...] | None:
        """Its trades are priced on the closing surface, at the stock's price of their moment."""
        root, session = listing.underlying, self.timeline[index]
        spots = self._closed_day(root, index)
        term = self._term_at(listing, spots[-1], session.close, variance_days(index, 1))
        atm = self._atm_at(listing, term, index, 1)
        draws = Random(crc32(f"{index} {listing.symbol} {self._seed}".encode()))
        usual = _THIN_VOLUME if self._is_wide(root) else _LIQUID_VOLUME
        volume = volume_of(
            listing, term, atm, _FUND_VOLUME if root in INDEX_FUNDS else usual, draws
        )
        if not volume:
            return None
        deviation = smile_deviation(listing, term, atm)

        def bid_ask(spot: float, vol_factor: float) -> tuple[float, float]:
            then = Term(spot, spot * term.forward / term.spot, term.years, term.days)
            return self._bid_ask(root, value(listing, then, deviation * vol_factor))

        day_error = crc32(f"{self._seed} {root} {index}".encode()) / 2**31 - 1
        prices = traded_prices(spots, volume, bid_ask, day_error, draws)
        return midnight_s(session.day), prices[0], max(prices), min(prices), prices[-1], volume

    def listing(self, symbol: str) -> ListedOption | None:
        """Any round strike trades, so that a leg stays quoted when spot leaves it behind."""
        listing = self.adjusted[symbol][0] if symbol in self.adjusted else parse_listed(symbol)
        return listing if listing and listing.expiry in self.expiries(listing.underlying) else None

    def option_quote(self, listing: ListedOption) -> OptionQuote:
        if listing not in self._quotes:
            self._quotes[listing] = self._priced(listing)
        return self._quotes[listing]

    def _priced(self, listing: ListedOption) -> OptionQuote:
        term, root = self.term(listing), listing.underlying
        deviation = smile_deviation(listing, term, self._atm_deviation(listing, term))
        worth = value(listing, term, deviation)
        return OptionQuote(*self._bid_ask(root, worth, self.deliverable(listing.symbol)), deviation)

    def _bid_ask(self, root: str, worth: float, deliverable: float = 1) -> tuple[float, float]:
        cents = 100 * worth * deliverable
        half = _FUND_HALF_WIDTH
        if root not in INDEX_FUNDS:
            half = _WIDE_HALF_WIDTH if self._is_wide(root) else _LIQUID_HALF_WIDTH
        low, high = cents * (1 - half), cents * (1 + half)
        down, up = tick_cents(root, low), tick_cents(root, high)
        bid, ask = floor(low / down) * down, max(ceil(high / up), 1) * up
        return bid / 100, ask / 100

    def open_interest(self, listing: ListedOption) -> int | None:
        counts = _THIN_INTEREST if self._is_wide(listing.underlying) else _LIQUID_INTEREST
        return counts[crc32(f"{self._seed} {listing.symbol}".encode()) % len(counts)]

    def release(self) -> None:
        """These quotes never stand still."""

    def _true_vol(self) -> float:
        return _USUAL_VOL

    def _is_wide(self, symbol: str) -> bool:
        return symbol == self._setups.wide or not profile_of(symbol).liquid

    def _stock_path(self, symbol: str) -> StockPath:
        if symbol not in self._stock_paths:
            self._stock_paths[symbol] = StockPath(symbol, self._seed, self._paths, self._setups)
        return self._stock_paths[symbol]

    def _past_prices(self, underlying: str, days: range) -> Rows:
        """Open, high, low and close, for days counted back from the opening one."""
        if underlying in INDEX_FUNDS:
            logs = np.array([self._paths.past_bar(day, _LOADINGS[underlying]) for day in days])
        else:
            logs = self._stock_path(underlying).history[days]
        prices: Rows = profile_of(underlying).level * self._level * np.exp(logs)
        return prices.round(2)

    def _past_bars(self, underlying: str, first: date, last: date) -> list[Bar]:
        opening, wanted = self.first_index, self._indexes(first, last)
        earliest = 0 if underlying in INDEX_FUNDS else opening - HISTORY_DAYS
        days = range(max(wanted.start, earliest) - opening, min(wanted.stop - opening, 0))
        bars = self._past_days.setdefault(underlying, [])  # the latest first
        if days and len(bars) < -days.start:
            more = range(-len(bars) - 1, days.start - 1, -1)
            prices = zip(more, self._past_prices(underlying, more).tolist(), strict=True)
            bars += (Bar(self.timeline[opening + day].day, *each) for day, each in prices)
        return [bars[-day - 1] for day in days]

    def _past_quarters(self, underlying: str) -> Rows:
        if underlying not in self._quarters:
            days = range(-HISTORY_DAYS, 0)
            sessions = [self.timeline[self.first_index + day] for day in days]
            key = Random(f"{self._seed} {underlying} quarters").getrandbits(64)
            self._quarters[underlying] = inside(sessions, self._past_prices(underlying, days), key)
        return self._quarters[underlying]

    def _unshocked_spot(self, underlying: str, index: int, share: float) -> float:
        day = index - self.first_index
        if underlying in INDEX_FUNDS:
            move = _LOADINGS[underlying].of(self._paths.log_price(day, share))
        else:
            path, events = self._stock_path(underlying), self.events
            reports = events.count(underlying, events.opening_day, self.timeline[index].day)
            move = path.log_price(day, share) + path.earnings_move(reports)
        return profile_of(underlying).level * self._level * exp(move)

    def _forget_prices(self) -> None:
        super()._forget_prices()
        self._atm_deviations.clear()
        self._quotes.clear()

    def _atm_deviation(self, listing: ListedOption, term: Term) -> float:
        key = listing.underlying, listing.expiry
        if key not in self._atm_deviations:
            self._atm_deviations[key] = self._atm_at(listing, term, self.index, self._share)
        return self._atm_deviations[key]

    def _atm_at(self, listing: ListedOption, term: Term, index: int, share: float) -> float:
        symbol, day, paths = listing.underlying, index - self.first_index, self._paths
        if symbol in INDEX_FUNDS:
            size, far, reports = _LOADINGS[symbol].size, _FAR_VOL, 0
            near = paths.implied_vol(day, share) if share < 1 else paths.closing_implied_vol(day)
        else:
            size, far = _NAME_PREMIUM * profile_of(symbol).vol, 1.0
            near = self._stock_path(symbol).implied_factor(day, share)
            reports = self.events.count(symbol, self.timeline[index].day, listing.expiry)
        near *= self._vol_shock(symbol, variance_days(index, share))
        near_days = -_RETURN_DAYS * expm1(-term.days / _RETURN_DAYS)
        far_days = max(term.days - near_days, 0) + reports * EARNINGS_DAYS
        return size * sqrt((near**2 * near_days + far**2 * far_days) / SESSIONS_PER_YEAR)


def _has_options(symbol: str) -> bool:
    return is_listed(symbol) and symbol not in WITHOUT_OPTIONS
