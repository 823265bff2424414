"""Balances as plain figures, from a broker that says whatever a test has set."""

import asyncio
from datetime import date
from decimal import Decimal as D

from engine.brokers.protocols import Unclear
from engine.common.clock import SteppedClock
from engine.domain.broker import Account, Activity, Holding
from engine.domain.calendar import Calendar, Session
from engine.domain.instrument import instrument_of
from engine.domain.market import Quote
from engine.execution.balances import Balances
from engine.execution.believed import Believed
from engine.market.feed import QuoteFeed
from engine.market.markets import Markets
from engine.settings.loading import policy_of
from tests.execution.parts import Parts, opened
from tests.execution.values import NOW, june

FRIDAY, MONDAY, TUESDAY = (date(2026, 6, day) for day in (5, 8, 9))


def at(day, *time):
    return june(day.day, *time)


CALENDAR = Calendar(tuple(Session(d, at(d, 9, 30), at(d, 16)) for d in (FRIDAY, MONDAY, TUESDAY)))


def stated(equity, cash, close=100_000):
    cash_usd = None if cash is None else D(cash)
    return Account("1", "ACTIVE", False, 3, D(equity), D(close), D(0), cash_usd=cash_usd)


def held(symbol, qty, price, paid=None, gain=0):
    size = D(qty) * instrument_of(symbol).multiplier
    value_usd = None if price is None else size * D(price)
    return Holding(symbol, D(qty), size * D(paid or price), value_usd, day_gain_usd=D(gain))


def qqq(qty=100, price=500, gain=0):
    return held("QQQ", qty, price, 500, gain)


def fill(symbol, qty, usd):
    return Activity("fill", D(usd), symbol=symbol, qty=D(qty))


def deposit(usd):
    return Activity("deposit", D(usd), is_transfer=True)


def dividend(usd):
    return Activity("dividend", D(usd))


class Broker:
    def __init__(self):
        self.records = []  # each activity and its time, or None while they cannot be read
        self.quoted = {}
        self.asked = []

    async def activities(self, since):
        await asyncio.sleep(0)
        if self.records is None:
            raise Unclear("timed out")
        return tuple(activity for activity, when in self.records if when > since)

    async def quotes(self, symbols, *, for_exit=True):
        await asyncio.sleep(0)
        self.asked.append((symbols, for_exit))
        return {symbol: self.quoted[symbol] for symbol in symbols if symbol in self.quoted}


class Readings(Parts):
    """Readings of one account. By default it has $50,000 of cash, and closed at $100,000."""

    def __init__(self, ledger, now, calendar):
        clock, broker = SteppedClock(now), Broker()
        super().__init__(ledger, clock, broker)
        self.feed, markets = QuoteFeed(clock, policy_of, broker), Markets(broker, broker, clock)
        markets.calendar = calendar
        parts = ledger, self.journal, self.book, self.feed, markets
        self.balances = Balances(clock, broker, broker, *parts)

    async def read(self, *holdings, equity=None, cash=50_000, close=100_000):
        """The equity, cash and last close that are believed."""
        if equity is None:
            equity = cash + sum(each.value_usd for each in holdings)
        account, self.holdings = await self.balances.check(stated(equity, cash, close), holdings)
        self.account = account
        return account.equity_usd, account.cash_usd, account.last_equity_usd

    def record(self, *activities):
        self.broker.records += [(each, self.clock.now()) for each in activities]

    def quote(self, symbol, price):
        self.broker.quoted[symbol] = Quote(D(price), D(price), self.clock.now())

    def stream(self, symbol, price):
        self.feed.put(symbol, Quote(D(price), D(price), self.clock.now()))

    def skip_to(self, moment):
        self.clock.advance((moment - self.clock.now()).total_seconds())

    async def stored(self):
        await self.ledger.flush()
        return await self.ledger.read.state("balances", Believed)

    @property
    def told(self):
        return [event.text for event in self.events]


def readings(folder, now=NOW, calendar=CALENDAR):
    return opened(Readings, folder, now, calendar)
