"""A built trade: priced legs, a size, and their economics."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import ROUND_CEILING, Decimal

from engine.domain.instrument import CONTRACTS, Asset, Instrument, Lot
from engine.domain.leg_change import Step, legs_between, steps_between
from engine.domain.legs import (
    CENT,
    ZERO,
    Legs,
    Side,
    holdings,
    mid_price,
    natural_price,
    net_multiplier,
    on_tick,
)
from engine.domain.market import Quote
from engine.domain.payoff import payoff_of
from engine.domain.quantity import Qty
from engine.domain.structure import Structure

# Yearly returns above the forward at which expected value is shown. The gate uses the last two.
DRIFTS = (0.0, 0.04, 0.08)
PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True, slots=True)
class Greeks:
    """In shares, shares per $1, dollars a trading day, and dollars per point of volatility."""

    delta: float = 0.0
    gamma: float = 0.0
    theta: float = 0.0
    vega: float = 0.0

    def __add__(self, other: "Greeks") -> "Greeks":
        return Greeks(
            self.delta + other.delta,
            self.gamma + other.gamma,
            self.theta + other.theta,
            self.vega + other.vega,
        )

    @staticmethod
    def total(parts: "list[Greeks]") -> "Greeks":
        """Several times as quick as adding them one by one."""
        rows = [(each.delta, each.gamma, each.theta, each.vega) for each in parts]
        return Greeks(*map(sum, zip(*rows, strict=True)))

    def __mul__(self, count: float | Qty) -> "Greeks":
        qty = float(count)
        return Greeks(self.delta * qty, self.gamma * qty, self.theta * qty, self.vega * qty)


@dataclass(frozen=True, slots=True)
class Economics:
    """For one contract, traded at the natural price. Chances are fractions."""

    fair_value: float  # per share, under the market's own fitted density
    ev_usd: tuple[float, ...]  # at each of DRIFTS, after friction and fees
    margin_usd: float  # the model's own error, which the EV must clear
    friction_usd: float
    fees_usd: float
    break_even_win: float
    market_win: float
    model_win: float
    full_loss_chance: float
    percentiles_usd: tuple[float, ...]  # P&L at each of PERCENTILES
    vol_ratio: float
    inside_quotes: float  # the share of this expiry's quotes that the fit reprices
    fit_error_usd: float = 0  # one standard error of the fair value, which the margin includes

    @property
    def gated_ev_usd(self) -> float:
        return min(self.ev_usd[1:])


@dataclass(frozen=True, slots=True)
class Carry:
    """What holding one call for some sessions costs if the underlying stands still."""

    sessions: int
    cost_usd: float  # the bid-ask spread, and the time value lost
    move_pct: float  # the rise in the underlying that pays for it


@dataclass(frozen=True, slots=True)
class Proposal:
    """Priced legs and a size. A figure that is not known, or does not apply, is None."""

    underlying: str
    structure: Structure
    legs: Legs
    qty: Qty
    worst_price: Decimal  # no order for it is ever sent above this net price
    quotes: dict[str, Quote]
    spot: float
    # Where the feed's quotes are noisy: each leg's fitted value, with its usual bid-ask spread.
    fitted: dict[str, Quote] = field(default_factory=dict)
    lot: Lot = CONTRACTS
    asset: Asset | None = None

    # The market
    day_return: float | None = None
    vol: float | None = None  # the deviation of a day's log return
    decided_price: float | None = None  # the mid when it was first built
    open_interest: int | None = None

    # The value, cost and risk of one unit
    short_delta: float | None = None  # the largest among the short legs, unsigned
    economics: Economics | None = None  # None when the expiry could not be fitted
    greeks: Greeks | None = None
    carry: Carry | None = None
    round_trip_fees_usd: float | None = None  # where they are known without a fit
    stress_pct: float | None = None  # if set, the risk caps count this share of `stock_usd`

    # How it will be held
    actionable_at: datetime | None = None  # when the market was first open after the signal's bar
    hold_sessions: int | None = None
    exit_by: date | None = None  # the last day on which it may still be held
    stop_pct: float | None = None

    # In a roll, the prices above are for closing these legs and opening `legs`, together.
    replaces: Legs = ()
    replaced_usd: Decimal = ZERO  # what one unit of them is worth

    @property
    def instrument(self) -> Instrument:
        """The first leg's, which sets the hours, the lot and the wording of the order."""
        return self.legs[0].instrument

    @property
    def prices(self) -> dict[str, Quote]:
        """The quotes that it is priced on."""
        return self.quotes | self.fitted

    @property
    def steps(self) -> tuple[Step, ...]:
        return steps_between(self.replaces, self.legs)

    @property
    def traded_legs(self) -> Legs:
        """The legs of all its orders, for one unit."""
        return legs_between(self.replaces, self.legs) if self.replaces else self.legs

    @property
    def unit_price(self) -> Decimal:
        """The worst net price of `legs` alone."""
        if not self.replaces:
            return self.worst_price
        return self.worst_price + self.replaced_usd / net_multiplier(self.legs)

    @property
    def natural(self) -> Decimal:
        return self.natural_of(self.traded_legs)

    def natural_of(self, legs: Legs) -> Decimal:
        natural = natural_price(legs, self.prices)
        return natural.quantize(CENT) if self.fitted else natural

    @property
    def price_error(self) -> Decimal:
        """How far the true natural price may be from a fitted one: a cent of rounding, and three
        standard errors."""
        if not (self.fitted and self.economics):
            return ZERO
        return CENT * (1 + round(3 * self.economics.fit_error_usd))

    @property
    def mid(self) -> Decimal:
        return self.mid_of(self.traded_legs)

    def mid_of(self, legs: Legs) -> Decimal:
        """The midpoint, rounded against us to a cent, or to an asset's own step."""
        mid = mid_price(legs, self.prices)
        if self.instrument.fractional:
            return on_tick(self.legs, mid, ROUND_CEILING, self.asset)
        return mid.quantize(CENT, ROUND_CEILING)

    @property
    def unit_loss_usd(self) -> Decimal | None:
        """The most that one unit can lose at the worst price, or None if it has no bound."""
        return payoff_of(self.legs).max_loss_usd(self.unit_price)

    @property
    def rolls_without_more_risk(self) -> bool:
        """Whether it is a roll of defined risk whose maximum loss does not grow."""
        if not self.replaces or self.stress_pct is not None:
            return False
        worth = self.replaced_usd / net_multiplier(self.replaces)
        before_usd, after_usd = payoff_of(self.replaces).max_loss_usd(worth), self.unit_loss_usd
        return before_usd is not None and after_usd is not None and after_usd <= before_usd

    @property
    def max_loss_usd(self) -> Decimal | None:
        unit = self.unit_loss_usd
        return None if unit is None else unit * self.qty

    @property
    def unit_buying_power_usd(self) -> Decimal | None:
        """The most collateral that it adds after any of its orders, with its price.

        The premium of an option that is sold alone does not help to secure it.
        """
        held, amounts = Counter(holdings(self.replaces)), [payoff_of(self.replaces).collateral_usd]
        for step in self.steps:
            held.update(holdings(step.legs, step.size))
            amounts.append(payoff_of(held).collateral_usd)
        before_usd, *after_usd = amounts
        if before_usd is None or None in after_usd:
            return None
        most_usd = max(filter(None, after_usd), default=ZERO)
        price = (
            max(self.worst_price, ZERO) if self.structure.shape.holds_stock else self.worst_price
        )
        return most_usd - before_usd + price * net_multiplier(self.legs)

    @property
    def stock_usd(self) -> Decimal:
        """The cost of the shares or crypto that one unit buys, or may have to take."""
        price = self.worst_price if self.instrument.fractional else Decimal(str(self.spot))
        return payoff_of(tuple(x for x in self.legs if x not in self.replaces)).stock_usd(price)

    @property
    def unit_risk_usd(self) -> Decimal | None:
        """What the caps on risk count: the stress loss if it has one, else the maximum loss."""
        if self.stress_pct is None:
            return self.unit_loss_usd
        return self.stock_usd * Decimal(str(self.stress_pct)) / 100

    @property
    def risk_usd(self) -> Decimal | None:
        unit = self.unit_risk_usd
        return None if unit is None else unit * self.qty

    @property
    def unit_fees_usd(self) -> float | None:
        """To open and to close."""
        if self.round_trip_fees_usd is None and self.economics:
            return self.economics.fees_usd
        return self.round_trip_fees_usd

    @property
    def fees_usd(self) -> float | None:
        """On the whole trade, in and out. They come on top of the maximum loss."""
        unit = self.unit_fees_usd
        return None if unit is None else unit * float(self.qty)


def sells_premium(legs: Legs) -> bool:
    return any(leg.side is Side.SELL for leg in legs)


@dataclass(frozen=True, slots=True)
class RunnerUp:
    """A candidate that ranked below the one chosen."""

    legs: Legs
    credit: Decimal
    ev_usd: float
    margin_usd: float
    why_lost: str


@dataclass(frozen=True, slots=True)
class BuildResult:
    """The builder's best candidate, or why it abstained."""

    proposal: Proposal | None
    abstained: str = ""
    runners_up: tuple[RunnerUp, ...] = ()
    considered: int = 0
