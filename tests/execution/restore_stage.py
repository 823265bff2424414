"""A start's recovery with a real ledger and book, against a broker whose records are written out.

No market runs, so a history of weeks costs nothing, and each time in it is exact.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

from engine.brokers.protocols import Refused
from engine.common.clock import LoopClock
from engine.common.kill_switch import KillSwitch
from engine.common.virtual import run_virtual
from engine.domain.broker import BrokerLeg, BrokerOrder, Holding
from engine.domain.calendar import NEW_YORK
from engine.domain.legs import ZERO, Leg, Side
from engine.domain.order import is_live
from engine.execution.book import PositionBook
from engine.execution.gateway import OrderGateway
from engine.execution.latches import Latches
from engine.execution.recovery import Recovery
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger
from engine.settings.loading import policy_of
from engine.simulator.assets import asset_of
from tests.rig import unsynced

NOW = datetime(2026, 6, 15, 12, tzinfo=NEW_YORK)
LEDGER = "0123abcd"
DEFAULTS = policy_of()
PAUSED = " Entries are paused: check `positions`, then `resume`."


def ago(**time):
    return NOW - timedelta(**time)


def buy(symbol):
    return (Leg(symbol, Side.BUY),)


def sell(symbol):
    return (Leg(symbol, Side.SELL),)


def order(name, legs, qty, price="1", at=None, status="filled", stop=None, closes=()):
    """One of pounce's if it is named like "7-entry-1". `price` is unsigned, for one leg."""
    at, qty = at or ago(days=1), Decimal(qty)
    client_id = f"pounce-{LEDGER}-{name}" if name[0].isdigit() else name
    filled, price = (qty, Decimal(price)) if status == "filled" else (ZERO, None)
    parts = tuple(
        BrokerLeg(leg.symbol, leg.side, filled, price, opening=leg.symbol not in closes)
        for leg in legs
    )
    net = price and price * legs[0].side.sign
    terms = qty, filled, net, None, at, at
    return BrokerOrder(name, client_id, status, parts, *terms, stop=stop and Decimal(stop))


@dataclass
class Records:
    """The broker. `held` is its answer to the first reading, and `held_next` to any other."""

    history: list
    held: dict = field(default_factory=dict)
    held_next: dict | None = None
    cost_usd: dict = field(default_factory=dict)
    assignments: tuple = ()  # the day and the symbol of each
    refuses_cancels: bool = False
    cancels: list = field(default_factory=list)

    async def holdings(self):
        held, self.held = self.held, self.held_next or self.held
        return tuple(
            Holding(symbol, Decimal(qty), Decimal(self.cost_usd.get(symbol, 0)), None)
            for symbol, qty in held.items()
        )

    async def orders(self, since=None):
        listed = (o for o in self.history if (o.submitted_at > since if since else is_live(o)))
        return tuple(sorted(listed, key=lambda each: each.submitted_at))

    async def exercised(self, since):
        return Counter(symbol for day, symbol in self.assignments if day >= since)

    async def cancel(self, order_id):
        self.cancels.append(order_id)
        if self.refuses_cancels:
            raise Refused("too late")

    async def asset(self, symbol):
        return asset_of(symbol)


def recover(folder, broker, known=None, policy=DEFAULTS, ours=(), halted=False, before=None):
    """With `known` the ledger is an older copy of the one that sent the orders, and else new.

    `ours` has a position and its recorded orders for each that the ledger holds.
    """

    async def main():
        clock, told, events = LoopClock(NOW), [], []
        ledger = await Ledger.open(folder / "ledger.db", "SIM-DEMO", unsynced)
        ledger.id = LEDGER if known else ledger.id
        journal = Journal(ledger, clock)
        book = PositionBook(clock, ledger, journal)
        latches = Latches(ledger, KillSwitch(folder), False, journal)
        gateway = OrderGateway(clock, broker, ledger, journal, book, latches)
        for position, *orders in ours:
            ledger.reserve_ids(position.id)
            book.put(replace(position, entry_until=NOW if orders else None))
            for each in orders:
                gateway.see(each)
            book.put(replace(book.get(position.id), entry_until=None))
        if halted:
            latches.set("kill", "by the operator")
        if before:
            before(ledger)
            await ledger.flush()
        parts = ledger, journal, book, gateway, latches
        recovery = Recovery(clock, lambda: policy, broker, broker, *parts)
        recovery.listeners.append(lambda *said: told.append(said))
        ledger.listeners.append(events.append)
        outside = await recovery.run(known)
        await ledger.flush()
        log = await ledger.read.log(10)
        await ledger.close()
        return SimpleNamespace(
            outside=outside,
            get=book.get,
            held={id: position.held for id, position in book.open.items()},
            alarms={key: alarm.text for key, alarm in journal.alarms.items()},
            events=[(each.kind, each.subject, each.text) for each in events],
            latches=latches.read(),
            log=log[::-1],
            told=told,
            next_id=ledger.next_id(),
        )

    return run_virtual(main())


def changes(position):
    return [(each.cause, each.symbol, each.qty) for each in position.adjustments]
