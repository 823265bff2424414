"""The simulator's own record of the account: the truth that a fault run checks the engine by."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal

from engine.domain.legs import ZERO, Side
from engine.domain.quantity import Qty, unsigned
from engine.simulator.assets import is_crypto, multiplier_of

Origin = Literal["api", "hand", "broker"]
Cause = Literal["fill", "fee", "expiry", "exercise", "assignment", "split"]


@dataclass(frozen=True, slots=True)
class TicketLeg:
    symbol: str
    side: Side
    ratio: int
    opening: bool

    @property
    def intent(self) -> str:
        return f"{self.side}_to_{'open' if self.opening else 'close'}"


@dataclass(frozen=True, slots=True)
class Ticket:
    """What an order asks for."""

    client_id: str | None
    legs: tuple[TicketLeg, ...]
    qty: Qty
    limit: Decimal | None  # a net price, also for one leg: a sale is negative. None is market.
    time_in_force: str = "day"
    stop: Decimal | None = None  # unsigned. The order cannot fill until the price reaches it.

    @property
    def type(self) -> str:
        if self.stop is None:
            return "market" if self.limit is None else "limit"
        return "stop" if self.limit is None else "stop_limit"

    def stop_reached(self, price: Decimal) -> bool:
        return self.stop is None or (price - self.stop) * self.legs[0].side.sign >= 0

    def changes(self, qty: Qty) -> dict[str, Qty]:
        """What filling this many units does to the holdings."""
        return {leg.symbol: leg.side.sign * leg.ratio * qty for leg in self.legs}


def market_close(symbol: str, held: Qty, qty: Qty) -> Ticket:
    leg = TicketLeg(symbol, Side.SELL if held > 0 else Side.BUY, 1, opening=False)
    return Ticket(None, (leg,), qty, None, "gtc" if is_crypto(symbol) else "day")


@dataclass(frozen=True, slots=True)
class Fill:
    at: datetime
    order_id: str
    qty: Qty
    prices: tuple[Decimal, ...]  # of each leg, unsigned
    net_price: Decimal


@dataclass(slots=True, eq=False)
class SimOrder:
    id: str
    client_id: str
    ticket: Ticket
    origin: Origin
    submitted_at: datetime
    expires_at: datetime
    history: list[tuple[datetime, str]]  # every status that it has had, and since when
    fills: list[Fill] = field(default_factory=list)
    cancel_asked_at: datetime | None = None
    triggered: bool = False  # its stop has been reached, so it works as a market or limit order
    rested: bool = False  # it has rested on the book, so it pays a maker's fee
    fees: list[Decimal] = field(default_factory=list)  # crypto fees, by fill, in what was received
    filled_status: str = "filled"  # what replies call it once it has wholly filled

    @property
    def status(self) -> str:
        return self.history[-1][1]

    @property
    def filled_qty(self) -> Qty:
        return sum(fill.qty for fill in self.fills)

    @property
    def left_qty(self) -> Qty:
        return self.ticket.qty - self.filled_qty


@dataclass(frozen=True, slots=True)
class Movement:
    """One change to one holding, and the cash that it moved before fees."""

    at: datetime
    cause: Cause
    symbol: str
    qty: Qty
    cash_usd: Decimal
    order_id: str | None


@dataclass(slots=True)
class Book:
    opening_cash_usd: Decimal
    orders: dict[str, SimOrder] = field(default_factory=dict)  # all accepted, oldest first
    working: dict[str, SimOrder] = field(default_factory=dict)
    by_client_id: dict[str, SimOrder] = field(default_factory=dict)
    movements: list[Movement] = field(default_factory=list)
    holdings: dict[str, Qty] = field(default_factory=dict)  # short is negative; never zero
    cost_usd: defaultdict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    trade_cash_usd: Decimal = ZERO  # the sum of all movements' cash
    fees_usd: Decimal = ZERO  # those charged so far
    transfers_usd: Decimal = ZERO  # deposits less withdrawals

    @property
    def cash_usd(self) -> Decimal:
        return self.opening_cash_usd + self.transfers_usd + self.trade_cash_usd - self.fees_usd

    @property
    def fills(self) -> list[Fill]:
        every = (fill for order in self.orders.values() for fill in order.fills)
        return sorted(every, key=lambda fill: fill.at)

    def reset(self) -> None:
        """Back to its opening cash, with no holdings or orders."""
        for table in (self.orders, self.working, self.by_client_id, self.holdings, self.cost_usd):
            table.clear()
        self.movements.clear()
        self.trade_cash_usd = self.fees_usd = self.transfers_usd = ZERO

    def add(self, order: SimOrder) -> None:
        self.orders[order.id] = self.working[order.id] = self.by_client_id[order.client_id] = order

    def move(
        self,
        at: datetime,
        cause: Cause,
        symbol: str,
        qty: Qty,
        price: Decimal,
        order_id: str | None = None,
    ) -> None:
        unit_usd = price * multiplier_of(symbol)
        self.movements.append(Movement(at, cause, symbol, qty, -qty * unit_usd, order_id))
        self.trade_cash_usd -= qty * unit_usd
        before = self.holdings.get(symbol, 0)
        after = before + qty
        if after == 0:
            del self.holdings[symbol], self.cost_usd[symbol]
            return
        if before * after <= 0:
            self.cost_usd[symbol] = after * unit_usd
        elif unsigned(after) > unsigned(before):
            self.cost_usd[symbol] += qty * unit_usd
        else:
            self.cost_usd[symbol] = self.cost_usd[symbol] * after / before
        self.holdings[symbol] = after

    def working_on(self, symbol: str) -> list[tuple[SimOrder, TicketLeg]]:
        return [
            (order, leg)
            for order in self.working.values()
            for leg in order.ticket.legs
            if leg.symbol == symbol
        ]

    def available(self, symbol: str) -> Qty:
        """The holding, less what working orders would close. It keeps the holding's sign."""
        closing = (
            leg.side.sign * leg.ratio * order.left_qty
            for order, leg in self.working_on(symbol)
            if not leg.opening
        )
        return self.holdings.get(symbol, 0) + sum(closing)
