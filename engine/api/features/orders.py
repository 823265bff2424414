"""`orders`: the orders in the ledger, and those at the broker that are not pounce's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from engine.api.capability import Page, Source, checked_limit, open_reader
from engine.api.features import trades
from engine.api.features.trades import LegView, Unit

if TYPE_CHECKING:
    from engine.domain.broker import BrokerOrder
    from engine.domain.position import Position
    from engine.ledger.reader import Reader


class OrderView(Struct, frozen=True):
    client_id: str
    position_id: int | None  # None if not ours
    at: datetime
    purpose: str  # "entry", the exit's rule, or "not ours"
    title: str
    legs: tuple[LegView, ...]
    qty: float | None
    filled_qty: float
    limit: float | None  # None for a market order
    filled_price: float | None
    mid: float | None  # this and natural are as they were when it was sent
    natural: float | None
    state: str
    broker_status: str
    note: str
    unit: Unit = "contracts"
    stop: float | None = None  # the price that triggers a stop order


def order_views(position: Position) -> tuple[OrderView, ...]:
    from engine.domain.legs import describe
    from engine.domain.quantity import qty_number

    return tuple(
        OrderView(
            order.request.client_id,
            position.id,
            order.at,
            order.rule,
            describe(order.request.legs),
            trades.legs(order.request.legs),
            qty_number(order.request.qty),
            qty_number(order.filled_qty),
            trades.number(order.request.limit),
            trades.number(order.filled_price),
            trades.number(order.mid),
            trades.number(order.natural),
            order.state,
            order.broker_status,
            order.note,
            trades.unit(order.request.legs),
            trades.number(order.request.stop),
        )
        for order in sorted(position.all_orders, key=lambda each: each.at)
    )


def _outside_order(order: BrokerOrder) -> OrderView:
    from engine.domain.legs import describe

    traded = order.traded_legs
    return OrderView(
        order.client_id,
        None,
        order.submitted_at,
        "not ours",
        describe(traded),
        trades.legs(traded),
        trades.number(order.qty),
        float(order.filled_qty),
        trades.number(order.limit),
        trades.number(order.filled_price),
        None,
        None,
        "working",
        order.status,
        "",
        trades.unit(traded),
        trades.number(order.stop),
    )


@dataclass(frozen=True, slots=True)
class _OrderLog:
    read: Reader
    outside: Callable[[], Iterable[BrokerOrder]] = tuple  # Only a running engine knows of any.


async def _open(path: Path, stack: AsyncExitStack) -> _OrderLog:
    return _OrderLog(await open_reader(path, stack))


async def _orders(log: _OrderLog, page: Page) -> list[OrderView]:
    """A position's orders stay on one page, so a page can run a little over its limit."""
    first_page = page.before is None and not page.search
    outside = [_outside_order(order) for order in log.outside()] if first_page else []
    positions = await log.read.positions_before(page.before, checked_limit(page), page.search)
    listed: list[OrderView] = []
    for position in positions:
        if len(listed) < page.limit:
            listed += reversed(order_views(position))
    return outside + sorted(listed, key=lambda order: order.at, reverse=True)


_LOG = Source(
    lambda engine, _: _OrderLog(engine.ledger.read, lambda: engine.book.outside_orders), _open
)
ORDERS = _LOG.history(
    "orders",
    Page,
    list[OrderView],
    _orders,
    "List orders, newest first. All of a position's orders are on one page.",
)
