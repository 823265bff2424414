"""Alpaca's trading API: its routes, orders, the account and its positions."""

from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from engine.brokers.alpaca.wire import Request
from engine.domain.calendar import market_day
from engine.domain.contract import contract_of
from engine.domain.legs import ZERO, Side
from engine.domain.quantity import down_to, qty_text, unsigned
from engine.simulator import reference
from engine.simulator.account import STOCK_MARGIN, SimAccount
from engine.simulator.assets import asset_of, is_crypto, multiplier_of, unslashed
from engine.simulator.book import Origin, SimOrder, Ticket, market_close
from engine.simulator.clearing import Clearing
from engine.simulator.exchange import SimExchange
from engine.simulator.feeds import QuotePublisher
from engine.simulator.market import SimMarket
from engine.simulator.order_rules import check_allowed, number, quantity, read_ticket
from engine.simulator.query import Query
from engine.simulator.refusals import INVALID, NOT_FOUND, UNPROCESSABLE, coded
from engine.simulator.shapes import (
    asset_class,
    exchange_of,
    id_of,
    leg_id,
    order_json,
    plain,
    stamp,
)

_MOST_ORDERS = 500
_BLOCKS = ("account_blocked", "trading_blocked", "transfers_blocked", "trade_suspended_by_user")


class TradingApi:
    def __init__(
        self,
        account: SimAccount,
        market: SimMarket,
        publisher: QuotePublisher,
        exchange: SimExchange,
        clearing: Clearing,
    ) -> None:
        self._account = account
        self._book = account.book
        self._market = market
        self._publisher = publisher
        self._exchange = exchange
        self._clearing = clearing
        self._reads: dict[str, Callable[[Query], object]] = {
            "/v2/account": lambda _: _account_json(account, market, clearing),
            "/v2/account/activities": self._activities,
            "/v2/assets": lambda query: reference.assets_json(query, market),
            "/v2/calendar": lambda query: reference.calendar_json(query, market),
            "/v2/clock": lambda _: reference.clock_json(market),
            "/v2/options/contracts": lambda query: reference.contracts_json(query, market),
            "/v2/orders": self._orders,
            "/v2/orders:by_client_order_id": self._by_client_id,
            "/v2/positions": lambda _: self.positions(),
        }

    def answer(self, request: Request) -> object:
        """The body of the reply, or None for a reply without one."""
        query = Query(request)
        if request.method == "GET" and request.path in self._reads:
            return self._reads[request.path](query)
        match request.method, *request.path.split("/")[1:]:
            case "POST", "v2", "orders":
                return self._submit(request.body)
            case "GET", "v2", "orders", order_id:
                return self._by_id(order_id, query)
            case "DELETE", "v2", "orders", order_id:
                self._cancel(order_id)
                return None
            case "GET", "v2", "assets", *name:
                return reference.asset_json(unquote("/".join(name)), self._market)
            case "GET", "v2", "positions", name:
                return _position_json(self._account, self._held(name))
            case "DELETE", "v2", "positions", name:
                return self._close_by_hand(self._held(name), query)
        raise coded(NOT_FOUND, "endpoint not found")

    def _submit(self, body: Any) -> object:
        # First, so that a duplicate is reported even when the original changed the holdings.
        client_id = body.get("client_order_id") if isinstance(body, Mapping) else None
        if isinstance(client_id, str) and client_id in self._book.by_client_id:
            raise coded(INVALID, "client_order_id must be unique")
        return self._accept(read_ticket(body, self._market, self._book.holdings), "api")

    def _accept(self, ticket: Ticket, origin: Origin) -> object:
        check_allowed(ticket, self._account, self._market, self._publisher, self._exchange.conduct)
        return order_json(self._exchange.accept(ticket, origin))

    def _cancel(self, order_id: str) -> None:
        order, leg = self._find(order_id)
        if leg is not None:
            raise coded(UNPROCESSABLE, "cannot cancel individual legs of a mleg order")
        self._exchange.cancel(order)

    def _by_id(self, order_id: str, query: Query) -> object:
        order, leg = self._find(order_id)
        if leg is None:
            return order_json(order, query.flag("nested"))
        return order_json(order)["legs"][leg]

    def _find(self, order_id: str) -> tuple[SimOrder, int | None]:
        """The order, and which of its legs if the id is a leg's."""
        if order_id in self._book.orders:
            return self._book.orders[order_id], None
        for order in self._book.orders.values():
            for at in range(len(order.ticket.legs)):
                if leg_id(order, at) == order_id:
                    return order, at
        raise coded(NOT_FOUND, "order not found")

    def _by_client_id(self, query: Query) -> object:
        client_id = query.params.get("client_order_id", "")
        if client_id not in self._book.by_client_id:
            raise coded(NOT_FOUND, f"order not found for {client_id}")
        return order_json(self._book.by_client_id[client_id])

    def _orders(self, query: Query) -> object:
        status = query.choice("status", ("open", "closed", "all"))
        symbols, side = set(query.words("symbols")), query.choice("side", ("", *Side))
        found = [
            order
            for order in self._orders_in_range(query)
            if status == "all" or (order.id in self._book.working) == (status == "open")
            if not symbols or any(leg.symbol in symbols for leg in order.ticket.legs)
            if not side or [leg.side for leg in order.ticket.legs] == [side]
        ]
        page = _in_direction(found, query)[: query.limit(50, _MOST_ORDERS)]
        return [order_json(order, query.flag("nested")) for order in page]

    def _orders_in_range(self, query: Query) -> list[SimOrder]:
        orders = list(self._book.orders.values())
        before_id, after_id = map(query.params.get, ("before_order_id", "after_order_id"))
        within = _time_filter(query)
        by_time = query.params.keys() & {"after", "until"}
        if sum(map(bool, (before_id, after_id, by_time))) > 1:
            raise query.refuse("before_order_id, after_order_id and after/until do not combine")
        if before_id:
            return orders[: orders.index(self._find(before_id)[0])]
        if after_id:
            return orders[orders.index(self._find(after_id)[0]) + 1 :]
        return [order for order in orders if within(order.submitted_at)]

    def _activities(self, query: Query) -> object:
        kinds, day, within = query.words("activity_types"), query.day("date"), _time_filter(query)
        category = query.choice("category", ("", "trade_activity", "non_trade_activity"))
        order_id = query.params.get("order_id")
        found = [
            row
            for at, row in self._clearing.activities
            if within(at) and day in (None, market_day(at))
            if not kinds or row["activity_type"] in kinds
            if not category or (row["activity_type"] == "FILL") == (category == "trade_activity")
            if not order_id or row.get("order_id") == order_id
        ]
        found = _in_direction(found, query)
        start = query.read("page_token", lambda last: [row["id"] for row in found].index(last) + 1)
        return found[start:][: query.limit(100, 100, "page_size")]

    def _held(self, name: str) -> str:
        for symbol in self._book.holdings:
            if name in (unslashed(symbol), id_of(symbol)):
                return symbol
        raise coded(NOT_FOUND, "position does not exist")

    def positions(self) -> list[object]:
        return [_position_json(self._account, symbol) for symbol in sorted(self._book.holdings)]

    def rows_of(self, symbol: str) -> list[dict[str, object]]:
        """Its row in the positions, if it is held."""
        held = (each for each in self._book.holdings if unslashed(each) == unslashed(symbol))
        return [_position_json(self._account, each) for each in held]

    def _close_by_hand(self, symbol: str, query: Query) -> object:
        held = self._book.holdings[symbol]
        share = number(query.params.get("percentage", 100), "percentage") / 100
        step = 1 if contract_of(symbol) else asset_of(symbol).qty_step
        qty = query.params.get("qty", down_to(unsigned(held) * share, step))
        ticket = market_close(symbol, held, quantity(qty, symbol))
        return self._accept(ticket, "hand")


def _time_filter(query: Query) -> Callable[[datetime], bool]:
    after, until = query.moment("after"), query.moment("until")
    return lambda at: (not after or at > after) and (not until or at < until)


def _in_direction(oldest_first: list[Any], query: Query) -> list[Any]:
    newest_first = query.choice("direction", ("desc", "asc")) == "desc"
    return oldest_first[::-1] if newest_first else oldest_first


def _account_json(account: SimAccount, market: SimMarket, clearing: Clearing) -> dict[str, object]:
    values_usd = account.values_usd().values()
    equity_usd = account.book.cash_usd + sum(values_usd)
    free_usd = account.buying_power_usd()
    amounts = {
        "cash": account.book.cash_usd,
        "equity": equity_usd,
        "portfolio_value": equity_usd,
        "last_equity": account.last_equity_usd,
        "long_market_value": sum((each for each in values_usd if each > 0), ZERO),
        "short_market_value": sum((each for each in values_usd if each < 0), ZERO),
        "options_buying_power": free_usd,
        "non_marginable_buying_power": free_usd,
        "buying_power": free_usd / STOCK_MARGIN,
        "regt_buying_power": free_usd / STOCK_MARGIN,
        "initial_margin": account.margin_usd(),
        "maintenance_margin": account.margin_usd(),
        "pending_reg_taf_fees": sum(clearing.accrued_fees_usd.values(), ZERO),
    }
    return {
        "id": id_of(account.number),
        "account_number": account.number,
        "status": "ACTIVE",
        "crypto_status": "PAPER_ONLY",
        "currency": "USD",
        "created_at": stamp(market.timeline[market.first_index].open),
        "multiplier": plain(1 / STOCK_MARGIN),
        "shorting_enabled": True,
        "options_approved_level": account.options_level,
        "options_trading_level": account.options_level,
        **dict.fromkeys(_BLOCKS, False),
        **{name: plain(round(amount, 2)) for name, amount in amounts.items()},
    }


def _position_json(account: SimAccount, symbol: str) -> dict[str, object]:
    qty, cost_usd = account.book.holdings[symbol], account.book.cost_usd[symbol]
    shares = qty * multiplier_of(symbol)
    mark, entry = account.mark(symbol), cost_usd / shares
    last = account.last_marks.get(symbol, entry)
    gain_usd, day_gain_usd = shares * mark - cost_usd, shares * (mark - last)
    amounts = {
        "avg_entry_price": entry,
        "cost_basis": cost_usd,
        "current_price": mark,
        "lastday_price": last,
        "market_value": shares * mark,
        "change_today": _share(mark - last, last),
        "unrealized_pl": gain_usd,
        "unrealized_plpc": _share(gain_usd, cost_usd),
        "unrealized_intraday_pl": day_gain_usd,
        "unrealized_intraday_plpc": _share(day_gain_usd, shares * last),
    }
    return {
        "symbol": unslashed(symbol),
        "asset_id": id_of(symbol),
        "asset_class": asset_class(symbol),
        "asset_marginable": not is_crypto(symbol),
        "exchange": exchange_of(symbol),
        "side": "long" if qty > 0 else "short",
        "qty": qty_text(qty),
        "qty_available": qty_text(account.available(symbol)),
        **{name: plain(amount) for name, amount in amounts.items()},
    }


def _share(part: Decimal, whole: Decimal) -> Decimal:
    return part / abs(whole) if whole else ZERO
