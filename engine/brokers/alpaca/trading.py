"""The Broker protocol over Alpaca's trading API."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from math import gcd
from typing import Any, TypeVar
from urllib.parse import quote

from engine.brokers.alpaca.rest import MOST_PAGES, Api, NotFound, endless, parse, stamp
from engine.brokers.alpaca.shapes import (
    AccountRow,
    ActivityRow,
    ClockRow,
    ExerciseRow,
    OrderEvent,
    OrderRow,
    PositionRow,
    SessionRow,
)
from engine.brokers.alpaca.streams import Stream
from engine.brokers.alpaca.wire import Request, Transport
from engine.brokers.protocols import Listener, Refused, Unclear
from engine.common.clock import Clock
from engine.domain.broker import Account, Activity, BrokerOrder, Holding, MarketClock, OrderRequest
from engine.domain.calendar import Calendar
from engine.domain.instrument import AssetClass
from engine.domain.legs import CENT, Leg
from engine.domain.quantity import qty_text

ORDERS = "/v2/orders"
ORDERS_A_PAGE = 500
ACTIVITIES = "/v2/account/activities"
ACTIVITIES_A_PAGE = 100
# Shares net across positions, so buying back assigned ones may add to another position's long.
# That order therefore leaves its intent for Alpaca to infer. Crypto orders take no intent.
_STATED_INTENTS = {
    AssetClass.OPTIONS: ("buy_to_open", "sell_to_open", "sell_to_close", "buy_to_close"),
    AssetClass.STOCKS: ("buy_to_open", "sell_to_open", "sell_to_close"),
    AssetClass.CRYPTO: (),
}

R = TypeVar("R", ActivityRow, ExerciseRow)


class AlpacaTrading:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._trading = Api("trading", transport, clock)
        self._order_stream = Stream("orders", transport, clock)

    async def account(self) -> Account:
        return (await self._trading.get("/v2/account", {}, AccountRow)).account()

    async def clock(self) -> MarketClock:
        row = await self._trading.get("/v2/clock", {}, ClockRow)
        return MarketClock(row.timestamp.astimezone(UTC), row.is_open)

    async def calendar(self, first: date, last: date) -> Calendar:
        span = {"start": first.isoformat(), "end": last.isoformat()}
        rows = await self._trading.get("/v2/calendar", span, list[SessionRow])
        return Calendar(tuple(row.session() for row in sorted(rows, key=lambda row: row.date)))

    async def holdings(self, *, for_exit: bool = False) -> tuple[Holding, ...]:
        rows = await self._trading.get("/v2/positions", {}, list[PositionRow], for_exit=for_exit)
        return tuple(row.holding() for row in rows)

    async def orders(self, since: datetime | None = None) -> tuple[BrokerOrder, ...]:
        query = {
            "status": "all" if since else "open",
            "nested": "true",
            "direction": "desc",
            "limit": str(ORDERS_A_PAGE),
        }
        cursor = {"after": f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"} if since else {}
        found: dict[str, BrokerOrder] = {}
        for _ in range(MOST_PAGES):
            page = await self._trading.get(ORDERS, query | cursor, list[OrderRow])
            # Alpaca takes a time or an order id, not both, so later pages are cut to time here.
            wanted = [row for row in page if since is None or row.submitted_at > since]
            found |= {each.id: _order(each) for row in wanted for each in row.with_children()}
            if len(wanted) < ORDERS_A_PAGE:
                oldest_first = reversed(found.values())  # which also settles ties below
                return tuple(sorted(oldest_first, key=lambda each: each.submitted_at))
            cursor = {"before_order_id": page[-1].id}
        raise endless(ORDERS)

    async def order(self, client_id: str) -> BrokerOrder | None:
        path, query = f"{ORDERS}:by_client_order_id", {"client_order_id": client_id}
        try:
            row = await self._trading.get(path, query, OrderRow, for_exit=True)
        except NotFound:
            return None
        return _order_named(client_id, row)

    async def exercised(self, since: date) -> dict[str, int]:
        query = {"activity_types": "OPASN,OPEXC", "after": since.isoformat()}
        counts: Counter[str] = Counter()
        for row in await self._activity_rows(query, list[ExerciseRow]):
            counts[row.symbol] += abs(int(row.qty))
        return counts

    async def activities(self, since: datetime) -> tuple[Activity, ...]:
        query = {"after": stamp(since)}
        return tuple(row.activity() for row in await self._activity_rows(query, list[ActivityRow]))

    async def _activity_rows(self, query: dict[str, str], shape: type[list[R]]) -> list[R]:
        query = query | {"page_size": str(ACTIVITIES_A_PAGE)}
        rows: list[R] = []
        for _ in range(MOST_PAGES):
            rows += (page := await self._trading.get(ACTIVITIES, query, shape))
            if len(page) < ACTIVITIES_A_PAGE:
                return rows
            query = query | {"page_token": page[-1].id}
        raise endless(ACTIVITIES)

    async def submit(self, request: OrderRequest) -> BrokerOrder:
        post = Request("trading", "POST", ORDERS, body=_order_body(request))
        body = await self._trading.send(post, for_exit=not request.opening)
        return _order_named(request.client_id, parse(body, OrderRow, ORDERS))

    async def cancel(self, order_id: str) -> None:
        delete = Request("trading", "DELETE", f"{ORDERS}/{quote(order_id, safe='')}")
        await self._trading.send(delete, for_exit=True)

    async def stream_orders(self, listener: Listener) -> None:
        def deliver(message: Mapping[str, Any]) -> None:
            listener.on_order(_order(parse(message, OrderEvent, "the order stream").order))

        await self._order_stream.run(listener, deliver)


def _order(row: OrderRow) -> BrokerOrder:
    # A lone leg has a client id of Alpaca's making, and would pass for a stranger's order.
    if row.order_class == "mleg" and not row.is_spread:
        raise Unclear("Alpaca sent part of a multi-leg order without the rest.")
    return row.order()


def _order_named(client_id: str, row: OrderRow) -> BrokerOrder:
    if row.client_order_id != client_id:
        raise Unclear(f"Alpaca answered for another order than {client_id}.")
    return _order(row)


def _order_body(request: OrderRequest) -> dict[str, Any]:
    if gcd(*(leg.ratio for leg in request.legs)) > 1:
        # A plain order has no field for a ratio, so it would trade too little.
        raise Refused("The ratios of an order's legs must share no divisor.")

    def leg_fields(leg: Leg) -> dict[str, str]:
        intent = f"{leg.side}_to_{'open' if request.opens(leg) else 'close'}"
        fields = {"symbol": leg.symbol, "side": leg.side.value}
        stated = intent in _STATED_INTENTS[leg.instrument.asset_class]
        return fields | {"position_intent": intent} if stated else fields

    time_in_force = request.time_in_force or request.legs[0].instrument.time_in_force
    body: dict[str, Any] = {
        "client_order_id": request.client_id,
        "qty": qty_text(request.qty),
        "type": request.type.value,
        "time_in_force": time_in_force.value,
    }
    if len(request.legs) == 1:
        body |= leg_fields(request.legs[0])
        sign = request.legs[0].side.sign
    else:
        legs = [leg_fields(leg) | {"ratio_qty": str(leg.ratio)} for leg in request.legs]
        body |= {"order_class": "mleg", "legs": legs}
        sign = 1
    if request.limit is not None:
        body["limit_price"] = _price_text(sign * request.limit)
    if request.stop is not None:
        body["stop_price"] = _price_text(request.stop)
    return body


def _price_text(price: Decimal) -> str:
    """Never rounded: a price off the tick is the broker's to refuse."""
    cents = price.quantize(CENT) + 0  # adding zero turns -0.00 into 0.00
    return f"{cents if cents == price else price:f}"
