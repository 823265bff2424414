"""The fields that pounce reads of Alpaca's replies, and the domain values that they become.

A reply that does not fit is refused whole. Fields that are not named here are ignored.
"""

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

from engine.domain.broker import Account, Activity, BrokerLeg, BrokerOrder, Holding
from engine.domain.calendar import NEW_YORK, Session
from engine.domain.instrument import Asset, instrument_of
from engine.domain.legs import CENT, ZERO, Side
from engine.domain.market import Bar, Quote
from engine.domain.review import Headline

Moment = Annotated[datetime, Meta(tz=True)]
Name = Annotated[str, Meta(min_length=1)]
HourMinute = Annotated[str, Meta(pattern=r"\A([01][0-9]|2[0-3]):[0-5][0-9]\Z")]
_DEAREST = 1e9
Price = Annotated[float, Meta(gt=0, le=_DEAREST)]

_SIDES = {"buy": Side.BUY, "sell": Side.SELL, "sell_short": Side.SELL}
_OPENS = {"open": True, "close": False}
_UNSLASHED = re.compile(r"([^/]+?)(USDT|USDC|USD|BTC)")
# Beyond these, sums and changes of time zone would overflow.
_YEARS, _MAGNITUDES, _LONGEST_AMOUNT = range(1970, 2200), range(-24, 14), 60
# Alpaca's word for an account, or its crypto, that is good for paper trading and not for live.
_PAPER_ONLY = "PAPER_ONLY"
_TRANSFERS = ("CSD", "CSW", "TRANS", "JNL", "JNLC", "ACATC")
_SETTLEMENTS = ("OPEXP", "OPEXC", "OPASN", "OPTRD")
_FINEST_SHARE = Decimal("0.000000001")


def _require_sane(*amounts: Decimal | None) -> None:
    for amount in amounts:
        if amount is None:
            continue
        if not amount.is_finite():
            raise ValueError("an amount is not a finite number")
        if amount.adjusted() not in _MAGNITUDES or len(str(amount)) > _LONGEST_AMOUNT:
            raise ValueError("an amount is absurdly large or fine")


def _require_dated(*moments: date | None) -> None:
    for moment in moments:
        if moment is not None and moment.year not in _YEARS:
            raise ValueError("a date is out of range")


def _engine_symbol(symbol: str, asset_class: str | None) -> str:
    """Positions, and orders placed the old way, name a crypto pair without its slash."""
    pair = _UNSLASHED.fullmatch(symbol) if asset_class == "crypto" else None
    return "/".join(pair.groups()) if pair else symbol


class AccountRow(Struct):
    account_number: Name
    status: Name
    trading_blocked: bool
    account_blocked: bool
    trade_suspended_by_user: bool
    equity: Decimal
    last_equity: Decimal
    # An account without options lacks these.
    options_approved_level: int = 0
    options_trading_level: int = 0
    options_buying_power: Decimal = ZERO
    cash: Decimal | None = None
    non_marginable_buying_power: Decimal | None = None
    crypto_status: str | None = None

    def __post_init__(self) -> None:
        _require_sane(self.equity, self.last_equity, self.options_buying_power)
        _require_sane(self.cash, self.non_marginable_buying_power)

    def account(self) -> Account:
        free_usd = None
        if self.cash is not None and self.non_marginable_buying_power is not None:
            # The first ignores working orders and collateral. The second lends against shares.
            free_usd = max(min(self.cash, self.non_marginable_buying_power), ZERO)
        return Account(
            self.account_number,
            "ACTIVE" if self.status == _PAPER_ONLY else self.status,
            self.trading_blocked or self.account_blocked or self.trade_suspended_by_user,
            min(self.options_approved_level, self.options_trading_level),
            self.equity,
            self.last_equity,
            self.options_buying_power,
            free_usd,
            free_usd if self.crypto_status in (None, "ACTIVE", _PAPER_ONLY) else ZERO,
            self.cash,
        )


class ClockRow(Struct):
    timestamp: Moment
    is_open: bool

    def __post_init__(self) -> None:
        _require_dated(self.timestamp)


class AssetRow(Struct, rename={"asset_class": "class"}):
    symbol: Name
    asset_class: str
    status: str
    tradable: bool
    fractionable: bool
    min_order_size: Decimal | None = None
    min_trade_increment: Decimal | None = None
    price_increment: Decimal | None = None

    def __post_init__(self) -> None:
        steps = self.min_trade_increment, self.min_order_size, self.price_increment
        _require_sane(*steps)
        if self.asset_class == "crypto" and not all(step and step > 0 for step in steps):
            raise ValueError("a crypto pair lacks its steps of size and price")

    def asset(self) -> Asset:
        symbol = _engine_symbol(self.symbol, self.asset_class)
        tradable = self.tradable and self.status == "active"
        steps = self.min_trade_increment, self.min_order_size, self.price_increment
        if self.asset_class == "crypto":
            return Asset(symbol, tradable, *filter(None, steps))
        step = _FINEST_SHARE if self.fractionable else Decimal(1)
        return Asset(symbol, tradable, step, step, CENT)


class SessionRow(Struct):
    date: date
    open: HourMinute
    close: HourMinute

    def __post_init__(self) -> None:
        _require_dated(self.date)

    def session(self) -> Session:
        return _session(self.date, self.open, self.close)


@lru_cache(maxsize=2048)  # Each lane reads a year of them every day.
def _session(day: date, *hours: str) -> Session:
    opens, closes = (datetime.combine(day, time.fromisoformat(each), NEW_YORK) for each in hours)
    return Session(day, opens.astimezone(UTC), closes.astimezone(UTC))


class PositionRow(Struct):
    symbol: Name
    qty: Decimal
    cost_basis: Decimal
    market_value: Decimal | None = None
    asset_class: str | None = None
    avg_entry_price: Decimal | None = None
    unrealized_intraday_pl: Decimal | None = None

    def __post_init__(self) -> None:
        _require_sane(self.qty, self.cost_basis, self.market_value)
        _require_sane(self.avg_entry_price, self.unrealized_intraday_pl)

    def holding(self) -> Holding:
        symbol = _engine_symbol(self.symbol, self.asset_class)
        entry_price, gain_usd = self.avg_entry_price, self.unrealized_intraday_pl
        return Holding(symbol, self.qty, self.cost_basis, self.market_value, entry_price, gain_usd)


class ActivityRow(Struct):
    id: Name
    activity_type: Name
    status: str | None = None
    net_amount: Decimal | None = None
    symbol: str | None = None
    side: str | None = None
    qty: Decimal | None = None
    price: Decimal | None = None

    def __post_init__(self) -> None:
        _require_sane(self.net_amount, self.qty, self.price)

    def activity(self) -> Activity:
        if self.activity_type == "FILL" and self.symbol and self.side in _SIDES:
            qty = _SIDES[self.side].sign * (self.qty or ZERO)
            cash_usd = -qty * (self.price or ZERO) * instrument_of(self.symbol).multiplier
            return Activity(self.id, cash_usd, False, self.symbol, qty)
        if self.status == "canceled":
            return Activity(self.id, ZERO, self.activity_type in _TRANSFERS)
        cash_usd = self.net_amount or ZERO
        if self.activity_type in _SETTLEMENTS and self.symbol and self.qty:
            return Activity(self.id, cash_usd, settled=(self.symbol, self.qty))
        return Activity(self.id, cash_usd, self.activity_type in _TRANSFERS)


class ExerciseRow(Struct):
    """An activity: the option's side of an assignment or an exercise."""

    id: Name
    symbol: Name
    qty: Decimal

    def __post_init__(self) -> None:
        _require_sane(self.qty)


class OrderRow(Struct):
    """An order, a leg of a multi-leg order, or a child of a bracket."""

    id: Name
    client_order_id: Name
    status: Name
    qty: Decimal | None
    filled_qty: Decimal
    filled_avg_price: Decimal | None
    submitted_at: Moment
    updated_at: Moment | None = None
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    symbol: str | None = None
    side: str | None = None
    order_class: str | None = None
    asset_class: str | None = None
    type: str | None = None
    time_in_force: str | None = None
    position_intent: str | None = None
    ratio_qty: Decimal | None = None
    legs: "list[OrderRow] | None" = None

    def __post_init__(self) -> None:
        _require_sane(self.qty, self.filled_qty, self.filled_avg_price, self.limit_price)
        _require_dated(self.submitted_at, self.updated_at)
        if self.filled_qty < 0 or (self.filled_qty and self.filled_avg_price is None):
            raise ValueError("a fill has no price or a negative size")
        if not (self.is_spread or (self.symbol and self.side in _SIDES)):
            raise ValueError("an order has neither legs nor a symbol and side")
        if any(leg.is_spread for leg in self.legs or ()):
            raise ValueError("a leg has legs")
        _require_sane(self.ratio_qty, self.stop_price)
        if self.is_spread and any(ratio < 1 or ratio % 1 for ratio in self._ratios()):
            raise ValueError("a leg's ratio is not a positive whole number")

    @property
    def is_spread(self) -> bool:
        # The parent's own side says nothing: it is blank, or "buy" even for a credit.
        return self.order_class == "mleg" and bool(self.legs)

    def _ratios(self) -> list[Decimal]:
        """A leg that omits its ratio still shows it, as its quantity over the order's."""
        return [
            leg.ratio_qty or (leg.qty / self.qty if leg.qty and self.qty else Decimal(1))
            for leg in self.legs or ()
        ]

    def _leg(self, ratio: int = 1) -> BrokerLeg:
        price = self.filled_avg_price if self.filled_qty else None
        symbol = _engine_symbol(self.symbol or "", self.asset_class)
        opening = _OPENS.get((self.position_intent or "").rpartition("_")[2])
        return BrokerLeg(symbol, _SIDES[self.side or ""], self.filled_qty, price, ratio, opening)

    def order(self) -> BrokerOrder:
        if self.is_spread:
            rows = zip(self.legs or (), self._ratios(), strict=True)
            legs, sign = tuple(leg._leg(int(ratio)) for leg, ratio in rows), 1
        else:
            legs = (self._leg(),)
            sign = legs[0].side.sign
        price = self.filled_avg_price if self.filled_qty else None
        return BrokerOrder(
            self.id,
            self.client_order_id,
            self.status,
            legs,
            self.qty,
            self.filled_qty,
            None if price is None else sign * price,
            None if self.limit_price is None else sign * self.limit_price,
            self.submitted_at.astimezone(UTC),
            (self.updated_at or self.submitted_at).astimezone(UTC),
            self.type or "",
            self.time_in_force or "",
            self.stop_price or None,
        )

    def with_children(self) -> "list[OrderRow]":
        """A bracket's exits come nested like legs, yet each is an order that can fill."""
        return [self] if self.is_spread else [self, *(self.legs or ())]


class OrderEvent(Struct):
    order: OrderRow


class QuoteRow(Struct):
    """An invalid quote is skipped. Refusing the reply would lose quotes that an exit needs."""

    bp: float
    ap: float
    t: Moment

    @property
    def exists(self) -> bool:
        """Alpaca writes "no offer" as an ask of zero."""
        return 0 <= self.bp <= _DEAREST and 0 < self.ap <= _DEAREST and self.t.year in _YEARS

    def quote(self) -> Quote:
        return Quote(Decimal(str(self.bp)), Decimal(str(self.ap)), self.t.astimezone(UTC))


class QuoteEvent(QuoteRow):
    S: Name


class TradeRow(Struct):
    p: float
    t: Moment

    def quote(self) -> Quote | None:
        row = QuoteRow(self.p, self.p, self.t)
        return row.quote() if row.exists else None


class BarRow(Struct, rename={"open": "o", "high": "h", "low": "l", "close": "c"}):
    t: Moment
    open: Price
    high: Price
    low: Price
    close: Price
    v: Annotated[float, Meta(ge=0, le=1e18)] = 0.0

    def bar(self, symbol: str) -> Bar:
        day = instrument_of(symbol).day_of(self.t)
        return Bar(day, self.open, self.high, self.low, self.close)


class Snapshot(Struct, rename="camel"):
    latest_quote: QuoteRow | None = None


class ContractRow(Struct):
    symbol: Name
    tradable: bool
    open_interest: Annotated[str, Meta(pattern=r"\A[0-9]{1,12}\Z")] | None = None


class NewsRow(Struct):
    created_at: Moment
    headline: str
    source: str = ""
    summary: str = ""

    def __post_init__(self) -> None:
        _require_dated(self.created_at)

    def item(self) -> Headline:
        return Headline(self.created_at.astimezone(UTC), self.source, self.headline, self.summary)


class LatestQuotes(Struct):
    quotes: dict[str, QuoteRow]


class LatestTrades(Struct):
    trades: dict[str, TradeRow]


class Page(Struct, kw_only=True):
    next_page_token: str | None = None


class SnapshotPage(Page):
    snapshots: dict[str, Snapshot]


class ContractPage(Page):
    option_contracts: list[ContractRow]


class BarPage(Page):
    # Alpaca has written "no bars" as null, and as a list of one null.
    bars: dict[str, list[BarRow | None]] | None

    def __post_init__(self) -> None:
        by_year = {row.t.year: row.t for some in self.rows().values() for row in some}
        _require_dated(*by_year.values())

    def rows(self) -> dict[str, list[BarRow]]:
        return {symbol: list(filter(None, some)) for symbol, some in (self.bars or {}).items()}


class NewsPage(Page):
    news: list[NewsRow]
