"""The life of an accepted order: routed, filled, cancelled, rejected or expired."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import ROUND_CEILING, Decimal
from random import Random
from uuid import UUID

from engine.domain.contract import contract_of
from engine.domain.legs import CENT, ZERO, Side
from engine.domain.quantity import Qty, down_to, unsigned
from engine.simulator.account import SimAccount, net_price
from engine.simulator.assets import INDEX_FUNDS, asset_of, is_crypto
from engine.simulator.book import Fill, Origin, SimOrder, Ticket, market_close
from engine.simulator.crypto_fees import charge_crypto_fee
from engine.simulator.feeds import QuotePublisher
from engine.simulator.market import SimMarket
from engine.simulator.refusals import UNPROCESSABLE, coded
from engine.simulator.timeline import Scheduler

# Options on the broad funds keep their day orders for a quarter of an hour after the close.
LATE_CLOSE = timedelta(minutes=15)
_GOOD_TILL_CANCELLED = timedelta(days=90)
_FINAL = ("filled", "canceled", "expired", "rejected")


@dataclass(slots=True)
class Conduct:
    """How the exchange treats orders. Change it at any time; the default is prompt and fair."""

    hold: bool = False  # nothing fills
    delay_s: float = 0.0  # from an order's arrival to its first fill, and between its parts
    part_qty: Qty | None = None  # the most that fills at once
    parts: int = 1  # above 1, shares and crypto fill in about this many instead
    fee_tier: int = 1  # for crypto, up to 8
    reject_after_s: float | None = None  # an order that arrives now never fills, and is rejected
    cancel_s: float = 0.0  # how long a cancel stays pending; the order can fill meanwhile
    cancel_loses: bool = False  # a fill, within the limit, lands just before a cancel does
    odd_status: str | None = None  # stands in for "new"
    filled_status: str | None = None  # stands in for "filled", in replies and on the stream
    takes_late_closes: bool = False  # an expiring option can be closed after the cut-off
    liquidates: bool = True  # expiring options that the account could not settle are closed
    assigns_early: bool = True  # a short put with no time value left is assigned overnight


class SimExchange:
    def __init__(
        self,
        account: SimAccount,
        market: SimMarket,
        publisher: QuotePublisher,
        scheduler: Scheduler,
        ids: Random,
    ) -> None:
        self.conduct = Conduct()
        # Each is told of every change of status, with the fill if one caused it.
        self.observers: list[Callable[[SimOrder, Fill | None], None]] = []
        self._account = account
        self._book = account.book
        self._market = market
        self._publisher = publisher
        self._scheduler = scheduler
        self._ids = ids
        self._fills_from: dict[SimOrder, datetime] = {}

    def accept(self, ticket: Ticket, origin: Origin) -> SimOrder:
        """Book the order. It is routed on the next advance, after the caller has its receipt."""
        market = self._market
        session = market.timeline[market.order_index]
        expires_at, trading = session.close, market.trades(ticket.legs[0].symbol)
        contract = contract_of(ticket.legs[0].symbol)
        if ticket.time_in_force == "gtc":
            expires_at += _GOOD_TILL_CANCELLED
        elif contract and contract.underlying in INDEX_FUNDS:
            expires_at += LATE_CLOSE
        order_id, client_id = self.new_id(), ticket.client_id or self.new_id()
        order = SimOrder(order_id, client_id, ticket, origin, market.now, expires_at, [])
        self._book.add(order)
        self._become(order, "pending_new" if trading else "accepted")
        self._scheduler.at(market.now if trading else session.open, lambda: self._route(order))
        self._scheduler.at(expires_at, lambda: self.end(order, "expired"))
        return order

    def close_out(self, symbol: str) -> SimOrder:
        """The broker cancels the orders in a holding, and closes it with an order of its own."""
        held = self._book.holdings[symbol]
        self.cancel_all_on(symbol)
        order = self.accept(market_close(symbol, held, unsigned(held)), "broker")
        self.fill(order, unsigned(held), self._account.natural_prices(order.ticket))
        return order

    def cancel(self, order: SimOrder) -> None:
        if order.id not in self._book.working or order.cancel_asked_at:
            state = order.status if order.status in _FINAL else "pending_cancel"
            raise coded(UNPROCESSABLE, f'order is already in "{state}" state')
        order.cancel_asked_at = self._market.now
        self._become(order, "pending_cancel")
        self._after(self.conduct.cancel_s, lambda: self._finish_cancel(order))

    def end(self, order: SimOrder, status: str) -> None:
        if order.id in self._book.working:
            self._become(order, status)

    def cancel_all_on(self, symbol: str) -> None:
        for order, _ in self._book.working_on(symbol):
            self.end(order, "canceled")

    def adjust_for_split(self, symbol: str, ratio: Decimal) -> None:
        """A reverse split cancels a stock's GTC orders. A forward one adjusts its GTC buy limits
        and sell stops, and leaves the others as they are."""
        for order, leg in self._book.working_on(symbol):
            ticket = order.ticket
            if ticket.time_in_force != "gtc":
                continue
            if ratio < 1 or order.fills:
                self.end(order, "canceled")
            elif (leg.side is Side.SELL) == (ticket.stop is not None):
                limit, stop = (
                    x and (x / ratio).quantize(CENT) for x in (ticket.limit, ticket.stop)
                )
                qty = int(round(ticket.qty * ratio, 9))
                order.ticket = replace(ticket, qty=qty, limit=limit, stop=stop)

    @property
    def has_fillable(self) -> bool:
        return bool(self._fills_from) and not self.conduct.hold

    @property
    def may_fill(self) -> bool:
        """Whether any routed order's market is open."""
        return any(self._market.trades(order.ticket.legs[0].symbol) for order in self._fills_from)

    def match(self) -> None:
        """Fill each routed order that is marketable now."""
        for order, start in list(self._fills_from.items()):
            if start <= self._market.now:
                self._match(order)

    def fill(self, order: SimOrder, qty: Qty, prices: list[Decimal]) -> None:
        now, ticket = self._market.now, order.ticket
        fill = Fill(now, order.id, qty, tuple(prices), net_price(ticket, prices))
        order.fills.append(fill)
        order.filled_status = self.conduct.filled_status or "filled"
        for (symbol, change), price in zip(ticket.changes(qty).items(), prices, strict=True):
            self._book.move(now, "fill", symbol, change, price, order.id)
            self._market.note_trade(symbol)
        if is_crypto(ticket.legs[0].symbol):
            charge_crypto_fee(self._book, order, fill, self.conduct.fee_tier)
        self._become(order, "partially_filled" if order.left_qty else "filled", fill)

    def new_id(self) -> str:
        return str(UUID(int=self._ids.getrandbits(128), version=4))

    def _route(self, order: SimOrder) -> None:
        if order.id not in self._book.working or order.cancel_asked_at:
            return
        self._become(order, self.conduct.odd_status or "new")
        if order.ticket.time_in_force == "ioc":
            if not self.conduct.hold:
                self._match(order)
            self.end(order, "canceled")
        elif self.conduct.reject_after_s is None:
            self._rest(order, self.conduct.delay_s)
        else:
            self._after(self.conduct.reject_after_s, lambda: self.end(order, "rejected"))

    def _match(self, order: SimOrder) -> None:
        ticket, symbols = order.ticket, [leg.symbol for leg in order.ticket.legs]
        if not self._market.trades(symbols[0]) or any(map(self._publisher.is_dropped, symbols)):
            return
        if not self._is_triggered(order):
            return
        prices = self._account.natural_prices(ticket)
        # A lone sale needs a bidder. Inside a spread, a worthless leg goes for nothing.
        if any(prices) and (ticket.limit is None or net_price(ticket, prices) <= ticket.limit):
            self._fill_part(order, prices)
        else:
            order.rested = True

    def _is_triggered(self, order: SimOrder) -> bool:
        """The mark stands in for the last trade. After a gap, a stop fills at the new price."""
        ticket = order.ticket
        if ticket.stop is not None and not order.triggered:
            order.triggered = ticket.stop_reached(self._account.mark(ticket.legs[0].symbol))
        return ticket.stop is None or order.triggered

    def _rest(self, order: SimOrder, seconds: float) -> None:
        self._fills_from[order] = self._market.now + timedelta(seconds=seconds)
        # An empty action is enough, since orders are matched whenever one is due.
        self._after(seconds, lambda: None)

    def _fill_part(self, order: SimOrder, prices: list[Decimal]) -> None:
        symbol, qty = order.ticket.legs[0].symbol, order.ticket.qty
        most = self.conduct.part_qty
        if self.conduct.parts > 1 and not contract_of(symbol):
            step = asset_of(symbol).qty_step if qty % 1 or is_crypto(symbol) else 1
            most = down_to(Decimal(qty) / self.conduct.parts, step) + step
        self.fill(order, min(most or order.left_qty, order.left_qty), prices)
        if order.left_qty:
            self._rest(order, max(self.conduct.delay_s, 1.0))

    def _finish_cancel(self, order: SimOrder) -> None:
        trading = self._market.trades(order.ticket.legs[0].symbol)
        loses = self.conduct.cancel_loses and order in self._fills_from and trading
        if loses and self._is_triggered(order):
            self._fill_part(order, self._prices_within_limit(order.ticket))
        self.end(order, "canceled")

    def _prices_within_limit(self, ticket: Ticket) -> list[Decimal]:
        """The natural prices, improved until they meet the limit."""
        prices = self._account.natural_prices(ticket)
        for at, leg in enumerate(ticket.legs):
            excess = ZERO if ticket.limit is None else net_price(ticket, prices) - ticket.limit
            if excess > 0:
                tick = asset_of(leg.symbol).price_step
                step = (excess / leg.ratio / tick).to_integral_value(ROUND_CEILING) * tick
                prices[at] += step if leg.side is Side.SELL else -min(step, prices[at])
        return prices

    def _after(self, seconds: float, action: Callable[[], object]) -> None:
        self._scheduler.at(self._market.now + timedelta(seconds=seconds), action)

    def _become(self, order: SimOrder, status: str, fill: Fill | None = None) -> None:
        order.history.append((self._market.now, status))
        if status in _FINAL:
            del self._book.working[order.id]
            self._fills_from.pop(order, None)
        for observer in self.observers:
            observer(order, fill)
