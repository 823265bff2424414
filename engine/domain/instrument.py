"""What can be traded: an option, a stock or a crypto pair.

An instrument owns its multiplier, tick, lot, fees, trading hours and time in force. Other code
reads those from `instrument_of(symbol)`, and does not ask what kind of symbol it has.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar, TypeVar

from engine.common.errors import BadInput
from engine.common.figures import NEW_YORK
from engine.domain.contract import SHARES_PER_CONTRACT, Contract, contract_of
from engine.domain.quantity import Qty, down_to, exact, qty_text

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Price = TypeVar("Price", float, "NDArray[np.float64]")

_CENT, _NICKEL, _DIME = Decimal("0.01"), Decimal("0.05"), Decimal("0.10")
_SUB_PENNY = Decimal("0.0001")
PENNY_CLASSES = ("SPY", "QQQ", "IWM")
_DIMES_FROM = 3

# Regulatory and clearing fees, from Alpaca's schedule. It charges no commission.
_CONTRACT_FEE_USD = 0.0003 + 0.015 + 0.025  # CAT, ORF and OCC, on either side
_CONTRACT_TAF_USD, _SHARE_TAF_USD = 0.00329, 0.000195  # on sales
_SEC_RATE = 0.0000206  # of the value sold


class AssetClass(StrEnum):
    """The broker has separate endpoints, streams and buying power for each of these."""

    OPTIONS = "options"
    STOCKS = "stocks"
    CRYPTO = "crypto"


class TimeInForce(StrEnum):
    DAY = "day"
    GTC = "gtc"


@dataclass(frozen=True, slots=True)
class Asset:
    """The broker's listing of a stock or a crypto pair, whose steps no symbol shows."""

    symbol: str
    tradable: bool
    qty_step: Decimal  # 1 for a stock that trades in whole shares only
    least_qty: Decimal
    price_step: Decimal

    def fit(self, qty: Qty) -> Qty:
        """The most of `qty` that one order can trade, which is none below the minimum."""
        stepped = down_to(qty, self.qty_step)
        return stepped if stepped >= self.least_qty else 0


@dataclass(frozen=True, slots=True)
class Lot:
    """The steps in which a trade is sized."""

    units: str
    step: Qty
    least: Qty  # a whole number of steps
    # A size cut finely to a cap would fail at approval on the smallest fall in equity, so a clamp
    # leaves this share of the room unused.
    spare: float = 0

    def whole(self, qty: Qty) -> Qty:
        """Whole shares if `qty` has enough for an order, since a fraction's stop lasts a day."""
        return int(qty) if self.units == Stock.units and int(qty) >= self.least else qty


CONTRACTS = Lot("contracts", 1, 1)


@dataclass(frozen=True, slots=True)
class Instrument(ABC):
    symbol: str
    underlying: str  # a stock or a crypto pair is its own
    contract: Contract | None = None

    asset_class: ClassVar[AssetClass]
    units: ClassVar[str]
    multiplier: ClassVar[int] = 1
    fractional: ClassVar[bool] = True  # its `Asset` gives the step; otherwise the step is 1
    time_in_force: ClassVar[TimeInForce] = TimeInForce.DAY
    round_the_clock: ClassVar[bool] = False
    # The broker takes a GTC order in a stock for whole shares only, and in crypto no plain stop.
    fractions_last_a_day: ClassVar[bool] = False
    stop_needs_limit: ClassVar[bool] = False
    zone: ClassVar[tzinfo] = NEW_YORK  # in which its trading day is dated
    has_corporate_actions: ClassVar[bool] = True  # splits, dividends and earnings
    may_have_no_bid: ClassVar[bool] = False  # and still be validly quoted
    signed_price: ClassVar[bool] = False  # its price reads as a credit or a debit, in cents
    # The share of what a trade receives that the broker keeps, and the most that it can be after
    # rounding. Where these are zero, fees are billed to the account separately.
    fee_in_kind: ClassVar[Decimal] = Decimal(0)
    max_fee_in_kind: ClassVar[Decimal] = Decimal(0)

    @property
    def expiry(self) -> date | None:
        return self.contract.expiry if self.contract else None

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.zone).date()

    def expiry_price(self, spot: Decimal) -> Decimal:
        """Its price at expiry, with the underlying at `spot`."""
        return self.contract.intrinsic(spot) if self.contract else spot

    def fit(self, qty: Qty, asset: Asset | None = None) -> Qty:
        """The most of `qty` that one order can trade."""
        return asset.fit(qty) if asset else qty

    @abstractmethod
    def tick(self, price: Decimal, asset: Asset | None = None) -> Decimal:
        """The step of a limit price near `price`."""

    @staticmethod
    @abstractmethod
    def fee_usd(price: Price, qty: float) -> Price:
        """The fees on a fill, not rounded to a cent. `qty` is negative for a sale."""


class Option(Instrument):
    asset_class = AssetClass.OPTIONS
    units = "contracts"
    multiplier = SHARES_PER_CONTRACT
    fractional = False
    may_have_no_bid = True
    signed_price = True

    def tick(self, price: Decimal, asset: Asset | None = None) -> Decimal:
        """Some other classes also trade in finer steps, but these are accepted in all of them."""
        if self.contract and self.contract.root in PENNY_CLASSES:
            return _CENT
        return _NICKEL if abs(price) < _DIMES_FROM else _DIME

    @staticmethod
    def fee_usd(price: Price, qty: float) -> Price:
        on_sale = _CONTRACT_TAF_USD + _SEC_RATE * SHARES_PER_CONTRACT * price
        return abs(qty) * (_CONTRACT_FEE_USD + (qty < 0) * on_sale)


class Stock(Instrument):
    asset_class = AssetClass.STOCKS
    units = "shares"
    fractions_last_a_day = True

    def tick(self, price: Decimal, asset: Asset | None = None) -> Decimal:
        return _SUB_PENNY if asset and abs(price) < 1 else _CENT

    @staticmethod
    def fee_usd(price: Price, qty: float) -> Price:
        return (qty < 0) * abs(qty) * (_SHARE_TAF_USD + _SEC_RATE * price)


class Crypto(Instrument):
    asset_class = AssetClass.CRYPTO
    units = "coins"
    time_in_force = TimeInForce.GTC
    round_the_clock = True
    stop_needs_limit = True
    zone = UTC
    has_corporate_actions = False
    fee_in_kind = Decimal("0.0025")  # Alpaca's highest rate, a taker's in the first tier
    max_fee_in_kind = Decimal("0.003")

    def tick(self, price: Decimal, asset: Asset | None = None) -> Decimal:
        return asset.price_step if asset else _CENT

    @staticmethod
    def fee_usd(price: Price, qty: float) -> Price:
        return price * abs(qty) * float(Crypto.fee_in_kind)


@lru_cache(maxsize=32_768)
def instrument_of(symbol: str) -> Instrument:
    """An option has an OCC symbol, and a crypto pair names its currency, as in BTC/USD."""
    if contract := contract_of(symbol):
        return Option(symbol, contract.underlying, contract)
    return Crypto(symbol, symbol) if "/" in symbol else Stock(symbol, symbol)


def by_asset_class(symbols: Iterable[str]) -> dict[AssetClass, list[str]]:
    """In batches that one request to the broker can ask about."""
    batches: dict[AssetClass, list[str]] = {}
    for symbol in sorted(set(symbols)):  # The order of a set differs between processes.
        batches.setdefault(instrument_of(symbol).asset_class, []).append(symbol)
    return batches


def asked_qty(number: float | None, most: Qty, asset: Asset | None, why_no_more: str) -> Qty:
    """A quantity that the operator typed, made exact and checked against what can be traded.

    None means `most`. So does the float that a view showed for `most`, which may be inexact.
    """
    if number is None or (most and number == float(most)):
        return most
    least, step = (asset.least_qty, asset.qty_step) if asset else (1, 1)
    qty = Decimal(str(number))
    if not (qty.is_finite() and least <= qty <= most):
        span = f"from {qty_text(min(least, most))} to {qty_text(most)}"
        raise BadInput(f"The quantity must be {span}. {why_no_more}.")
    if qty % step:
        unit = f"a multiple of {qty_text(step)}" if step != 1 else "a whole number"
        raise BadInput(f"The quantity must be {unit}.")
    return exact(qty)
