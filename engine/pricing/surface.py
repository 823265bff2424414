"""A chain's fitted expiries, and the real-world view of each. Each is fitted when first used."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from engine.domain.calendar import market_day
from engine.domain.intent import Regime
from engine.domain.market import ExpiryQuotes, Market
from engine.pricing.density import Density
from engine.pricing.fit import Fit, Unfit, fit_expiry
from engine.pricing.forecast import BARS_NEEDED, Forecast, forecast, range_terms
from engine.pricing.horizon import DAYS_A_YEAR, DAYS_AN_HOUR, horizon_to

# The market's shape overstates the tails, so squeezing it further would flatter the middle.
LEAST_RATIO = 0.85
GREATEST_RATIO = 2.0
_ANCHOR_DTE = 30
_ANCHOR_RANGE = (20, 45)
_STALE_BARS_DAYS = 7
# How far off the real-world width may be, as a share of it, and what each missing input adds.
_WIDTH_ERROR = 0.05
_MISSING_INPUT_ERROR = 0.025

_REALISED_DAYS = 20
_IMPLIED_DTE = 3

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Outlook:
    """The forecast that all of a chain's expiries share."""

    forecast: Forecast
    width_error: float
    notes: tuple[str, ...]  # the inputs that were missing


@dataclass(frozen=True)
class View:
    """An expiry's fit, and how much wider than it the real world is taken to be."""

    fit: Fit
    vol_ratio: float
    width_error: float

    def density(self, last_days: float = 0.0) -> Density:
        """The real-world density, before any drift.

        Over `last_days` the market's own width is kept, because a position closed that early pays
        the market's price for the time that is left.
        """
        given_up = min(last_days / self.fit.horizon.days, 1.0)
        return self.fit.density.widened(math.sqrt(self.vol_ratio**2 * (1 - given_up) + given_up))

    @cached_property
    def closing_density(self) -> Density:
        """For a trade that is closed in its last hour."""
        return self.density(last_days=DAYS_AN_HOUR)

    @cached_property
    def wider_density(self) -> Density:
        """The same, if the forecast width is too low by its likely error."""
        return self.closing_density.widened(1 + self.width_error)


class Surface:
    def __init__(self, market: Market, rate: float, vol_ratio: float | None = None) -> None:
        """A `vol_ratio` replaces the forecast: it is the real-world width over the fitted one."""
        self.market = market
        self.rate = rate
        self._vol_ratio = vol_ratio
        self._today = market_day(market.chain.as_of)
        self._quotes = {(each.root, each.expiry): each for each in market.chain.expiries}
        self._fits: dict[tuple[str, date], Fit | Unfit] = {}
        self._answers: dict[Hashable, object] = {}
        self._views: dict[tuple[str, date], View | Unfit] = {}

    def once(self, question: Hashable, answer: Callable[[], T]) -> T:
        """For what depends on these quotes alone, which many accounts of a backtest may ask."""
        if question not in self._answers:
            self._answers[question] = answer()
        return cast(T, self._answers[question])

    def dte(self, quotes: ExpiryQuotes) -> int:
        return (quotes.expiry - self._today).days

    def expiries(self, dte_min: int, dte_max: int) -> list[ExpiryQuotes]:
        return [each for each in self._quotes.values() if dte_min <= self.dte(each) <= dte_max]

    def fit(self, root: str, expiry: date) -> Fit | Unfit:
        key = root, expiry
        if key not in self._quotes:
            return Unfit("it is not in the chain")
        if key not in self._fits:
            chain = self.market.chain
            horizon = horizon_to(expiry, chain.as_of, self.market.calendar)
            self._fits[key] = fit_expiry(self._quotes[key], chain.spot, horizon, self.rate)
        return self._fits[key]

    def nearest_fit(self, dte: int) -> tuple[int, Fit] | None:
        """The expiry nearest `dte` that can be fitted, the later of two, and its own DTE."""
        order = sorted(self._quotes.values(), key=lambda each: abs(self.dte(each) - dte - 0.1))
        for quotes in order:
            if isinstance(fit := self.fit(quotes.root, quotes.expiry), Fit):
                return self.dte(quotes), fit
        return None

    def view(self, root: str, expiry: date) -> View | Unfit:
        if (root, expiry) not in self._views:
            self._views[root, expiry] = self._view(root, expiry)
        return self._views[root, expiry]

    def _view(self, root: str, expiry: date) -> View | Unfit:
        fit = self.fit(root, expiry)
        if isinstance(fit, Unfit):
            return fit
        if self._vol_ratio is not None:
            return View(fit, self._vol_ratio, _WIDTH_ERROR)
        if self.outlook is None:
            return Unfit("there is no volatility forecast")
        ratio = self.outlook.forecast.deviation(fit.horizon.days) / fit.deviation
        # Past ranges cannot foresee an event, so what the market charges for one is no premium.
        least = 1.0 if self.first_jump and expiry >= self.first_jump[0] else LEAST_RATIO
        return View(fit, min(max(ratio, least), GREATEST_RATIO), self.outlook.width_error)

    @cached_property
    def first_jump(self) -> tuple[date, str] | None:
        """The first expiry that an event may come before, and why."""
        return self.market.events.first_jump(self.market.chain.underlying, self._today)

    @cached_property
    def outlook(self) -> Outlook | None:
        """None if no expiry can be fitted."""
        anchor = self.nearest_fit(_ANCHOR_DTE)
        if anchor is None:
            return None
        dte, fit = anchor
        implied_daily = fit.deviation**2 / fit.horizon.days
        bars = self.market.bars
        fresh = bars and (self._today - bars[-1].day).days <= _STALE_BARS_DAYS
        terms = range_terms(implied_daily, bars) if fresh else None
        notes = []
        if terms is None:
            notes.append(
                f"Without the last {BARS_NEEDED} daily bars, the volatility forecast rests on "
                "implied volatility alone, and the margin is wider."
            )
        if not _ANCHOR_RANGE[0] <= dte <= _ANCHOR_RANGE[1]:
            notes.append(
                f"No expiry near {_ANCHOR_DTE} days could be fitted, so the volatility forecast "
                f"uses the {dte}-day one, and the margin is wider."
            )
        error = _WIDTH_ERROR + _MISSING_INPUT_ERROR * len(notes)
        return Outlook(forecast(implied_daily, terms), error, tuple(notes))


def regime(surface: Surface) -> Regime:
    """The few facts about an underlying that a proposer is told."""
    return surface.once(Regime, lambda: _regime(surface))


def _regime(surface: Surface) -> Regime:
    market = surface.market
    spot = market.chain.spot
    closes = [bar.close for bar in market.bars[-_REALISED_DAYS - 1 :]]
    if not all(0 < close < math.inf for close in closes):
        closes = []
    realised = None
    if len(closes) > _REALISED_DAYS:
        realised = float(np.diff(np.log(closes)).std(ddof=1)) * math.sqrt(DAYS_A_YEAR)
    dte, fit = surface.nearest_fit(_IMPLIED_DTE) or (None, None)
    return Regime(
        underlying=market.chain.underlying,
        spot=spot,
        return_1d=market.day_return if closes else None,
        return_5d=spot / closes[-5] - 1 if len(closes) >= 5 else None,
        realised_vol=realised,
        implied_vol=fit.horizon.yearly_vol(fit.atm_deviation) if fit else None,
        implied_dte=dte,
    )
