"""The account as the gates see it at one moment. It is stored with every decision."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from engine.domain.broker import Account
from engine.domain.calendar import Calendar, market_day
from engine.domain.company_event import CompanyEvent, KnownEvents
from engine.domain.conditions import Value
from engine.domain.legs import Held, Legs
from engine.domain.market import Quote
from engine.domain.payoff import payoff_of
from engine.domain.proposal import Greeks
from engine.domain.quantity import Qty
from engine.domain.spot import SpotHolding
from engine.domain.structure import Structure


@dataclass(frozen=True, slots=True)
class Risk:
    """Losses in dollars: the most possible, and at expiry after a stress move each way."""

    max_usd: float
    down_usd: float
    up_usd: float


def risk_of(held: Held, cost_usd: Decimal, spot: float | None, move_pct: float) -> Risk | None:
    """Shares and uncovered calls have no useful bound, so they count at their stress loss.

    None if that is needed and there is no price to take it from.
    """
    return _risk(tuple(held.items()), cost_usd, spot, move_pct)


@lru_cache(256)  # Each ticket adds up every position again, mostly at the same price.
def _risk(
    held: tuple[tuple[str, Qty], ...], cost_usd: Decimal, spot: float | None, move_pct: float
) -> Risk | None:
    payoff = payoff_of(dict(held))
    floor = payoff.min_value_usd if all(each.expiry for each, _ in payoff.held) else None
    bound = None if floor is None else max(float(cost_usd - floor), 0.0)
    if spot is None:
        return None if bound is None else Risk(bound, bound, bound)
    down, up = (
        float(cost_usd - payoff.value_usd(Decimal(spot * (1 + move / 100))))
        for move in (-move_pct, move_pct)
    )
    return Risk(max(down, up, 0.0) if bound is None else bound, down, up)


def on_sessions(symbol: str) -> str:
    """The key of a crypto pair's returns from one of the exchange's sessions to the next."""
    return f"{symbol} on sessions"


def spot_risk(value_usd: float | Decimal, stress_pct: float, capped: bool = False) -> Risk:
    """The risk of shares or crypto, from what they are worth now.

    A gain that a short option has `capped` offsets no other loss.
    """
    loss_usd = float(value_usd) * stress_pct / 100
    return Risk(abs(loss_usd), loss_usd, 0 if capped else -loss_usd)


@dataclass(frozen=True, slots=True)
class Exposure:
    """A position with its working entries, a shadow trade, or something that is not ours."""

    lane: str | None  # None if not ours
    underlying: str
    symbols: tuple[str, ...]
    risk: Risk | None
    greeks: Greeks | None = None


@dataclass(frozen=True, slots=True)
class Baselines:
    """What the breakers measure from. `resume` after a breaker starts them all afresh."""

    at: datetime  # when they were last rolled forward
    since: datetime
    day_start_usd: float
    day_peak_usd: float
    week_start_usd: float
    peak_usd: float
    losses_in_a_row: int = 0


@dataclass(frozen=True, slots=True)
class PastExit:
    """One of today's full exits, with what a re-entry is measured against."""

    underlying: str
    legs: Legs
    rule: str
    at: datetime
    ev_per_risk: float | None
    short_delta: float | None
    distance: float | None
    leg_spread: float | None
    calm_s: float
    lane: str = ""  # Empty in older decisions, where it bound every lane.


@dataclass(frozen=True, slots=True)
class Portfolio:
    now: datetime
    market_open: bool
    account: Account
    account_age_s: float
    monitor_age_s: float | None
    problems: tuple[str, ...]  # whatever else makes it unsafe to add risk
    latches: tuple[str, ...]
    baselines: Baselines
    exposures: tuple[Exposure, ...]
    entries_today: dict[str, int]  # by lane
    orders_today: int
    unknown_orders: int
    exits_today: tuple[PastExit, ...]
    denied_today: tuple[tuple[str, Structure], ...]
    returns: dict[str, tuple[float, ...]]  # recent daily log returns by underlying, where known
    events: dict[str, tuple[CompanyEvent, ...]] = field(default_factory=dict)  # by underlying
    stock_quotes: dict[str, Quote] = field(default_factory=dict)  # the latest that were read
    # The lane, underlying and signal bar of each of today's entries, shadow ones included.
    entered_bars: tuple[tuple[str, str, datetime], ...] = ()
    stakes: dict[str, SpotHolding] = field(default_factory=dict)  # by symbol
    stopped_at: dict[str, datetime] = field(default_factory=dict)  # recent spot stops, by symbol
    named_funds: tuple[str, ...] = ()  # those of POUNCE_FUNDS
    unread_events: dict[str, tuple[str, ...]] = field(default_factory=dict)  # kinds, by underlying
    parked: tuple[str, ...] = ()  # the symbols of the legs that other lanes have parked
    values: dict[str, dict[str, Value]] = field(default_factory=dict)  # of conditions, by symbol
    calendar: Calendar = field(default=Calendar(()))  # from today, for the longest holding limit

    def events_of(self, symbol: str) -> KnownEvents:
        unread = self.unread_events.get(symbol, ())
        return KnownEvents(self.events.get(symbol, ()), symbol in self.named_funds, unread)

    def with_events_of(self, symbols: Iterable[str]) -> "Portfolio":
        """With only those events that can bear on a trade in one of these symbols."""
        today = market_day(self.now)
        events = {each: self.events_of(each).for_decision(today).events for each in symbols}
        return replace(self, events=events)

    @property
    def equity_usd(self) -> float:
        return float(self.account.equity_usd)

    @property
    def taken(self) -> frozenset[str]:
        """Symbols held, working or parked. The broker nets by contract, so no entry may use one."""
        return frozenset(self.parked).union(*(each.symbols for each in self.exposures))

    def at_risk_usd(self, lane: str | None = None) -> float:
        """What is known to be at risk, in one lane or in all."""
        return sum(
            each.risk.max_usd for each in self.exposures if each.risk and lane in (None, each.lane)
        )

    def stress_usd(self) -> tuple[float, float]:
        risks = [each.risk for each in self.exposures if each.risk]
        return sum(risk.down_usd for risk in risks), sum(risk.up_usd for risk in risks)

    def greeks(self) -> Greeks | None:
        known = [each.greeks for each in self.exposures if each.greeks]
        return Greeks.total(known) if len(known) == len(self.exposures) else None
