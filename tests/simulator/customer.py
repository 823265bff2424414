"""Talks to a simulator in raw requests, at a time that the test sets."""

from datetime import date, time, timedelta
from decimal import Decimal

from engine.brokers.alpaca.wire import Request
from engine.domain.contract import Contract, Right
from engine.market.sessions import new_york
from engine.simulator.assets import CRYPTO_PAIRS, STOCKS
from engine.simulator.simulator import Simulator

FRIDAY = date(2026, 6, 12)
COINS = "/v1beta3/crypto/us"
WATCH_LIST = (*CRYPTO_PAIRS, "SPY", "QQQ", *filter(str.isalpha, STOCKS))


class Customer:
    def __init__(self, seed=0, **options):
        self.sim = Simulator(seed, **{"noise": None} | options)
        self.book = self.sim.book
        self.now = self.sim.opens_at
        for limit in self.sim.rate_limits.values():
            limit.per_min = 10**6
        if "opening" not in options:
            self.strike = round(self.sim.market.spot("SPY") * 0.985)
            self.short, self.long = self.option(0), self.option(-5)

    def option(self, offset, right=Right.PUT, expiry=FRIDAY):
        return Contract("SPY", expiry, right, Decimal(self.strike + offset)).symbol

    def contract(self, symbol, strike, right=Right.PUT, expiry=FRIDAY):
        return Contract(symbol, expiry, right, Decimal(str(strike))).symbol

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        self.sim.advance(self.now)

    def wait_until(self, day, hour, minute=0):
        self.wait((new_york(day, time(hour, minute)) - self.now).total_seconds())

    def move_spot_to(self, price):
        self.sim.shock(self.now, 100 * (price / self.sim.market.spot("SPY") - 1))

    def ask(self, path, method="GET", body=None, **params):
        api = "data" if path.startswith(("/v1beta", "/v2/stocks")) else "trading"
        text = {name: str(value) for name, value in params.items()}
        return self.sim.handle(Request(api, method, path, text, body), self.now)

    def get(self, path, **params):
        reply = self.ask(path, **params)
        assert reply.status == 200, reply.body
        return reply.body

    def post(self, body):
        return self.ask("/v2/orders", "POST", body)

    def place(self, body):
        """The book's record of an order that must be accepted."""
        reply = self.post(body)
        assert reply.status == 200, reply.body
        return self.book.orders[reply.body["id"]]

    def cancel(self, order):
        return self.ask(f"/v2/orders/{order.id}", "DELETE")

    def quote(self, symbol):
        path = "/v2/stocks" if len(symbol) < 6 else "/v1beta1/options"
        path = f"{COINS}/latest/quotes" if "/" in symbol else f"{path}/quotes/latest"
        quote = self.get(path, symbols=symbol)["quotes"].get(symbol)
        return quote and (Decimal(str(quote["bp"])), Decimal(str(quote["ap"])))

    def credit(self):
        return self.quote(self.short)[0] - self.quote(self.long)[1]

    def amount(self, name):
        return Decimal(self.get("/v2/account")[name])

    def opening(self, qty=1, limit=None, **fields):
        return mleg({self.short: "sell_to_open", self.long: "buy_to_open"}, qty, limit) | fields

    def closing(self, qty=1, limit=None):
        return mleg({self.short: "buy_to_close", self.long: "sell_to_close"}, qty, limit)


def terms(qty, limit):
    priced = {"type": "market"} if limit is None else {"type": "limit", "limit_price": str(limit)}
    return {"qty": str(qty), "time_in_force": "day", **priced}


def mleg(intents, qty=1, limit=None, ratio=1):
    legs = [
        {"symbol": symbol, "position_intent": intent, "ratio_qty": str(ratio)}
        for symbol, intent in intents.items()
    ]
    return {"order_class": "mleg", "legs": legs, **terms(qty, limit)}


def single(symbol, side, qty=1, limit=None):
    return {"symbol": symbol, "side": side, **terms(qty, limit)}


def coin(symbol, side, qty, limit=None):
    return single(symbol, side, qty, limit) | {"time_in_force": "gtc"}
