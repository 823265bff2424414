"""What every simulated market shares: its place in time, its spot, its shocks and its bars."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from functools import lru_cache
from math import exp, inf, log, nextafter, prod
from typing import NamedTuple

import numpy as np

from engine.domain.calendar import market_day
from engine.domain.company_event import EVERY_SYMBOL
from engine.domain.contract import Contract
from engine.domain.market import Bar
from engine.market.sessions import new_york
from engine.simulator.assets import is_crypto
from engine.simulator.bars import (
    NO_ROWS,
    SAMPLES_PER_QUARTER,
    Rows,
    from_spots,
    quarters_in,
    volume,
)
from engine.simulator.crypto_market import CryptoMarket
from engine.simulator.events import SimEvents
from engine.simulator.paths import Paths
from engine.simulator.surface import DAYS_PER_YEAR, RATE, Bounds, ListedOption, Term, value
from engine.simulator.timeline import Timeline, share_of, variance_days

_SECONDS_PER_YEAR = DAYS_PER_YEAR * 86_400
_VOL_SHOCK_DAYS = 5.0


class OptionQuote(NamedTuple):
    bid: float
    ask: float
    deviation: float  # the volatility that priced it, times the root of its time to expiry


class CorporateAction(NamedTuple):
    """A dividend or a split."""

    symbol: str
    ex_index: int  # of the session that it goes ex in
    ex_date: date
    process_date: date
    announced: bool
    dividend_usd: float = 0
    kept: float = 1  # the share of the price that the dividend leaves
    split: Fraction = Fraction(1)  # new shares for one old


class _Shock(NamedTuple):
    days: float  # when, on the variance clock
    log_spot: float
    log_vol: float
    takes_days: float = 0

    def spot_move_by(self, days: float) -> float:
        done = min((days - self.days) / self.takes_days, 1) if self.takes_days else 1
        return done * self.log_spot


class SimMarket(ABC):
    """Gives prices for the time that it was last moved to, or the last close's while closed."""

    events: SimEvents | None = None  # Real quotes get no made-up dates.

    def __init__(
        self,
        seed: int,
        opens_at: datetime,
        calm: bool,
        underlyings: Set[str],
        pairs: Set[str] = frozenset(),
    ) -> None:
        self.underlyings = underlyings
        self.timeline = Timeline(market_day(opens_at))
        self.first_index = self.index = self.timeline.index_at(opens_at)
        self.session = self.timeline[self.index]
        self._shocks: dict[str, list[_Shock]] = {}
        self.actions: list[CorporateAction] = []
        # Contracts that a split has made, and the hundreds of shares that each delivers.
        self.adjusted: dict[str, tuple[ListedOption, float]] = {}
        self.traded: dict[date, set[ListedOption]] = {}  # by expiry
        self._spots: dict[str, float] = {}
        self._terms: dict[tuple[str, date], Term] = {}
        self._finished_days: dict[tuple[str, int], Rows] = {}
        self._finished_bars: dict[tuple[str, int], tuple[float, ...]] = {}
        self._share = -1.0
        self.move_to(opens_at.astimezone(UTC))
        self._paths = Paths(seed, self._true_vol(), self._share, calm)
        self.crypto = CryptoMarket(seed, opens_at, self._paths.scale, pairs)

    @abstractmethod
    def expiries(self, underlying: str) -> Sequence[date]:
        """In order. An expiry stays listed to the end of its day."""

    @abstractmethod
    def listings(self, underlying: str, expiry: date) -> Sequence[ListedOption]:
        """In symbol order."""

    @abstractmethod
    def listing(self, symbol: str) -> ListedOption | None: ...

    @abstractmethod
    def option_quote(self, listing: ListedOption) -> OptionQuote: ...

    @abstractmethod
    def open_interest(self, listing: ListedOption) -> int | None: ...

    @abstractmethod
    def _past_bars(self, underlying: str, first: date, last: date) -> list[Bar]:
        """The daily bars before the opening day, oldest first."""

    @abstractmethod
    def _past_quarters(self, underlying: str) -> Rows:
        """The fifteen-minute bars before the opening day, oldest first."""

    @abstractmethod
    def release(self) -> None:
        """Let frozen quotes start to move."""

    @abstractmethod
    def _true_vol(self) -> float:
        """The usual yearly volatility of spot."""

    @abstractmethod
    def _unshocked_spot(self, underlying: str, index: int, share: float) -> float: ...

    def lists(self, symbol: str) -> bool:
        """Whether it has this stock or fund. It may have more than `underlyings` names."""
        return symbol in self.underlyings

    def listings_within(
        self, underlying: str, expiry: date, within: Bounds
    ) -> Sequence[ListedOption]:
        """It may leave out the strikes that are not wanted, to save time."""
        return self.listings(underlying, expiry)

    def expired(
        self, underlying: str, first: date, last: date, within: Bounds
    ) -> Iterable[ListedOption]:
        """The contracts that expired between two dates, in symbol order."""
        return ()

    def option_bars(self, symbol: str, first: date, last: date) -> Rows:
        """The daily bars of the sessions that are over and in which the contract traded."""
        return NO_ROWS

    def move_to(self, now: datetime) -> None:
        self.now = now
        self.today = market_day(now)
        if now > self.session.close and (index := self.timeline.index_at(now)) != self.index:
            self.index, self.session, self._share = index, self.timeline[index], -1.0
        self.is_open = now < self.session.close
        self.quoted_at = min(now, self.session.close)
        if (share := share_of(self.session, now)) != self._share:
            self._share = share
            self._days = variance_days(self.index, share)
            self._forget_prices()

    @property
    def next_open(self) -> datetime:
        return self.timeline[self.index + 1].open

    @property
    def order_index(self) -> int:
        """The session in which an order sent now would work: this one, or else the next."""
        return self.index + (not self.is_open)

    def trades(self, symbol: str) -> bool:
        return self.is_open or is_crypto(symbol)

    def underlying_of(self, contract: Contract) -> str:
        """Not always its root: SPXW is on SPX."""
        listing = self.listing(contract.symbol)
        return listing.underlying if listing else contract.underlying

    def settlement(self, contract: Contract) -> float:
        """The underlying's price by which a contract that expires now is settled."""
        return self.spot(self.underlying_of(contract)) * self.deliverable(contract.symbol)

    def note_trade(self, symbol: str) -> None:
        if listing := self.listing(symbol):
            self.traded.setdefault(listing.expiry, set()).add(listing)

    def deliverable(self, symbol: str) -> float:
        """The hundreds of shares that a contract delivers."""
        return self.adjusted[symbol][1] if symbol in self.adjusted else 1

    def split_adjusted(self, underlying: str, bars: Rows) -> Rows:
        for action in self.actions:
            if action.symbol == underlying and action.split != 1 and action.ex_index <= self.index:
                bars, before = bars.copy(), bars[:, 0] < midnight_s(action.ex_date)
                bars[before, 1:5] = (bars[before, 1:5] / float(action.split)).round(4)
                bars[before, 5] *= float(action.split)
        return bars

    def shock(self, underlying: str, spot_factor: float, vol_factor: float) -> None:
        """The move in spot stays. The one in implied volatility fades over about a week."""
        if underlying in self.crypto.listed:
            self.crypto.move(underlying, self.now, spot_factor)
            return
        self.release()
        # One that comes while the market is closed shows at the open, and leaves the close alone.
        days = self._days if self.is_open else nextafter(self._days, inf)
        shock = _Shock(days, log(spot_factor), log(vol_factor))
        self._shocks.setdefault(underlying, []).append(shock)
        self._forget_prices()

    def steer(self, underlying: str, price: float, by: datetime) -> None:
        """Add the even drift that has spot at `price` at a later time."""
        self.release()
        index = self.timeline.index_at(by)
        share = share_of(self.timeline[index], by)
        move = log(price / self._spot_at(underlying, index, share))
        drift = _Shock(self._days, move, 0, variance_days(index, share) - self._days)
        self._shocks.setdefault(underlying, []).append(drift)
        self._forget_prices()

    def spot(self, underlying: str) -> float:
        if underlying not in self._spots:
            self._spots[underlying] = self._spot_at(underlying, self.index, self._share)
        return self._spots[underlying]

    def quote(self, symbol: str) -> tuple[float, float] | None:
        """The true bid and ask of any symbol, or None if it is not listed."""
        if symbol in self.crypto.listed:
            return self.crypto.quote(symbol, self.now)
        if self.lists(symbol):
            spot = self.spot(symbol)
            return round(spot - 0.01, 2), round(spot + 0.01, 2)
        listing = self.listing(symbol)
        return None if listing is None else self.option_quote(listing)[:2]

    def recorded_quote(self, symbol: str) -> tuple[float, float] | None:
        """An option's bid and ask as a real feed gave them, while those are what is published."""
        return None

    def option_change_since(self, symbol: str, then: datetime) -> float:
        """What the underlying's move since earlier in the session has added to an option."""
        if (listing := self.listing(symbol)) is None:
            return 0.0
        term, deviation = self.term(listing), self.option_quote(listing).deviation
        spot = self._spot_at(listing.underlying, self.index, share_of(self.session, then))
        earlier = term._replace(spot=spot, forward=term.forward * spot / term.spot)
        return value(listing, term, deviation) - value(listing, earlier, deviation)

    def term(self, listing: ListedOption) -> Term:
        key = listing.underlying, listing.expiry
        if key not in self._terms:
            self._terms[key] = self._term_at(listing, self.spot(key[0]), self.quoted_at, self._days)
        return self._terms[key]

    def daily(self, underlying: str, first: date, last: date) -> Rows:
        """Oldest first, with the unfinished day. A daily bar starts at midnight."""
        past = self._past_bars(underlying, first, last)
        rows: list[tuple[float, ...]]
        rows = [(midnight_s(bar.day), bar.open, bar.high, bar.low, bar.close, 0) for bar in past]
        rows += (
            self._simulated_bar(underlying, index) for index in self._simulated_indexes(first, last)
        )
        bars = np.array(rows) if rows else NO_ROWS
        bars[: len(past), 5] = volume(bars[: len(past), 2], bars[: len(past), 3])
        return bars

    def quarters(self, underlying: str, first: date, last: date) -> Rows:
        """Fifteen-minute bars, oldest first, with the unfinished one."""
        opening_day = self.timeline[self.first_index].day
        past = self._past_quarters(underlying) if first < opening_day else NO_ROWS
        span_s = midnight_s(first), midnight_s(min(last, opening_day) + timedelta(1))
        past = past[slice(*past[:, 0].searchsorted(span_s))]
        simulated = (
            self._simulated_quarters(underlying, index)
            for index in self._simulated_indexes(first, last)
        )
        return np.concatenate([past, *simulated])

    def _term_at(self, listing: ListedOption, spot: float, now: datetime, days: float) -> Term:
        last = self.timeline.index_by(listing.expiry)
        left = self.timeline[last].close - now.replace(microsecond=0)
        years = max(left.total_seconds(), 0) / _SECONDS_PER_YEAR
        return Term(spot, spot * exp(RATE * years), years, max(last + 1 - days, 0) if years else 0)

    def _forget_prices(self) -> None:
        self._spots.clear()
        self._terms.clear()

    def _spot_at(self, underlying: str, index: int, share: float) -> float:
        days = variance_days(index, share)
        shift = sum(shock.spot_move_by(days) for shock in self._shocks_by(underlying, days))
        past = (
            each for each in self.actions if each.symbol == underlying and each.ex_index <= index
        )
        left = prod(each.kept / float(each.split) for each in past)
        return self._unshocked_spot(underlying, index, share) * exp(shift) * left

    def _shocks_by(self, underlying: str, days: float) -> list[_Shock]:
        shocks = (*self._shocks.get(underlying, ()), *self._shocks.get(EVERY_SYMBOL, ()))
        return [shock for shock in shocks if shock.days <= days]

    def _vol_shock(self, underlying: str, days: float) -> float:
        fading = (
            shock.log_vol * exp((shock.days - days) / _VOL_SHOCK_DAYS)
            for shock in self._shocks_by(underlying, days)
        )
        return exp(sum(fading))

    def _indexes(self, first: date, last: date) -> range:
        """The sessions between two dates that have opened."""
        start = self.timeline.index_by(min(first, self.today))
        start += start < 0 or self.timeline[start].day < first
        return range(start, min(self.timeline.index_by(min(last, self.today)), self.index) + 1)

    def _simulated_indexes(self, first: date, last: date) -> range:
        """The same, from the opening day on."""
        return self._indexes(max(first, self.timeline[self.first_index].day), last)

    def _simulated_bar(self, underlying: str, index: int) -> tuple[float, ...]:
        if (underlying, index) in self._finished_bars:
            return self._finished_bars[underlying, index]
        _, opens, highs, lows, closes, volumes = self._simulated_quarters(underlying, index).T
        start_s = midnight_s(self.timeline[index].day)
        bar = start_s, opens[0], highs.max(), lows.min(), closes[-1], volumes.sum()
        if index < self.index:
            self._finished_bars[underlying, index] = bar
        return bar

    def _simulated_quarters(self, underlying: str, index: int) -> Rows:
        """The bars of the opening day or a later one, from its spot every five minutes."""
        if (underlying, index) in self._finished_days:
            return self._finished_days[underlying, index]
        session, end = self.timeline[index], self._share if index == self.index else 1.0
        steps = SAMPLES_PER_QUARTER * quarters_in(session)
        shares = [share for step in range(steps) if (share := step / steps) < end]
        spots = [round(self._spot_at(underlying, index, share), 2) for share in (*shares, end)]
        rows = from_spots(session, spots)
        if index < self.index:
            self._finished_days[underlying, index] = rows
        return rows


@lru_cache(maxsize=2048)
def midnight_s(day: date) -> float:
    return new_york(day).timestamp()
