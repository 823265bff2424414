"""The account, holdings and orders as the broker reports them, and an order to send it."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import StrEnum

from engine.domain.instrument import AssetClass, TimeInForce, instrument_of
from engine.domain.legs import ZERO, Leg, Legs, Side
from engine.domain.quantity import Qty


@dataclass(frozen=True, slots=True)
class Account:
    number: str
    status: str
    blocked: bool  # by the broker, or suspended by the user
    options_level: int  # the lower of the approved and the trading level
    equity_usd: Decimal
    last_equity_usd: Decimal  # at the previous close
    options_buying_power_usd: Decimal
    # These two are cash, with no margin. None where the broker did not say.
    stock_buying_power_usd: Decimal | None = None
    coin_buying_power_usd: Decimal | None = None
    cash_usd: Decimal | None = None
    # Deposits less withdrawals since the previous reading. The last close above includes them.
    transferred_usd: Decimal = ZERO
    confirmed: bool = True  # False until the account's figures have first agreed with each other
    doubted_usd: Decimal = ZERO  # the part of equity that the broker's marks or cash do not show

    def buying_power_for(self, symbol: str) -> Decimal | None:
        return {
            AssetClass.OPTIONS: self.options_buying_power_usd,
            AssetClass.STOCKS: self.stock_buying_power_usd,
            AssetClass.CRYPTO: self.coin_buying_power_usd,
        }[instrument_of(symbol).asset_class]


@dataclass(frozen=True, slots=True)
class MarketClock:
    now: datetime
    is_open: bool


@dataclass(frozen=True, slots=True)
class Holding:
    """The broker's net position in one symbol. Shorts are negative in all three amounts."""

    symbol: str
    qty: Decimal
    cost_usd: Decimal
    value_usd: Decimal | None
    entry_price: Decimal | None = None  # the average, for one share
    day_gain_usd: Decimal | None = None


@dataclass(frozen=True, slots=True)
class Activity:
    """An entry in the broker's record of the account. Only a fill has a symbol and a quantity."""

    id: str
    cash_usd: Decimal
    is_transfer: bool = False
    symbol: str = ""
    qty: Decimal = ZERO  # negative if sold
    # The change in a holding by an expiry, an exercise or an assignment, which is recorded late.
    settled: tuple[str, Decimal] | None = None


class OrderType(StrEnum):
    MARKET = "market"
    LIMIT = "limit"
    STOP = "stop"
    STOP_LIMIT = "stop_limit"


@dataclass(frozen=True, slots=True)
class OrderRequest:
    client_id: str
    legs: Legs
    qty: Qty
    limit: Decimal | None  # a net price, also for one leg; None is a market order
    opening: bool  # whether any of its legs opens
    closes: tuple[str, ...] = ()  # the symbols that an opening order closes, as a roll does
    time_in_force: TimeInForce | None = None  # None is the instrument's own
    stop: Decimal | None = None  # the price that triggers it, unsigned

    @property
    def type(self) -> OrderType:
        if self.stop is not None:
            return OrderType.STOP if self.limit is None else OrderType.STOP_LIMIT
        return OrderType.MARKET if self.limit is None else OrderType.LIMIT

    def opens(self, leg: Leg) -> bool:
        return self.opening and leg.symbol not in self.closes


@dataclass(frozen=True, slots=True)
class BrokerLeg:
    symbol: str
    side: Side
    filled_qty: Decimal
    filled_price: Decimal | None  # the average, unsigned
    ratio: int = 1
    opening: bool | None = None  # None where the broker did not say


@dataclass(frozen=True, slots=True)
class BrokerOrder:
    """Any order in the account, ours or not. A plain order has one leg."""

    id: str
    client_id: str
    status: str  # the broker's own word, which may be one that we have never seen
    legs: tuple[BrokerLeg, ...]
    qty: Decimal | None  # None for an order by dollar amount
    filled_qty: Decimal
    filled_price: Decimal | None  # the average net price, signed also for one leg
    limit: Decimal | None  # likewise
    submitted_at: datetime
    updated_at: datetime
    type: str = ""  # like the status, these two are the broker's own words
    time_in_force: str = ""
    stop: Decimal | None = None  # unsigned

    @property
    def traded_legs(self) -> Legs:
        return tuple(Leg(leg.symbol, leg.side, leg.ratio) for leg in self.legs)
