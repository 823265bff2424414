"""A start's recovery with a real ledger and book, against a broker whose records are written out.

No market runs, so a history of weeks costs nothing, and each time in it is exact.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

from engine.brokers.protocols import Refused
from engine.common.clock import LoopClock
from engine.common.virtual import run_virtual
from engine.domain.broker import Holding
from engine.domain.legs import ZERO
from engine.domain.order import is_live
from engine.execution.recovery import Recovery
from engine.settings.loading import policy_of
from engine.simulator.assets import asset_of
from tests.execution import values
from tests.execution.parts import Parts, opened
from tests.execution.values import broker_order, june

NOW = june(15, 12)
LEDGER = "0123abcd"
DEFAULTS = policy_of()
PAUSED = " Entries are paused: check `positions`, then `resume`."
ago = partial(values.ago, now=NOW)


def order(name, legs, qty, price="1", at=None, status="filled", stop=None, closes=()):
    """One of pounce's if it is named like "7-entry-1". `price` is unsigned, for one leg."""
    at, qty = at or ago(days=1), Decimal(qty)
    client_id = f"pounce-{LEDGER}-{name}" if name[0].isdigit() else name
    filled, price = (qty, Decimal(price)) if status == "filled" else (ZERO, None)
    fill = qty, filled, price and price * legs[0].side.sign, at
    return broker_order(name, client_id, status, legs, *fill, closes, stop=stop and Decimal(stop))


@dataclass
class Records:
    """The broker. `held` is its answer to the first reading, and `held_next` to any other."""

    history: list
    held: dict = field(default_factory=dict)
    held_next: dict | None = None
    cost_usd: dict = field(default_factory=dict)
    assignments: tuple = ()  # the day and the symbol of each
    closes: dict | None = None  # SPY's, by day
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

    async def bars(self, symbol, first, last, raw=False):
        if self.closes is None:
            raise Refused("no data")
        days = (day for day in self.closes if raw and symbol == "SPY" and first <= day <= last)
        return [SimpleNamespace(day=day, close=self.closes[day]) for day in days]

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
        async with opened(Parts, folder, LoopClock(NOW), broker) as stage:
            ledger, book, latches, told = stage.ledger, stage.book, stage.latches, []
            ledger.id = LEDGER if known else ledger.id
            for position, *orders in ours:
                ledger.reserve_ids(position.id)
                book.put(replace(position, entry_until=NOW if orders else None))
                for each in orders:
                    stage.gateway.see(each)
                book.put(replace(book.get(position.id), entry_until=None))
            if halted:
                latches.set("kill", "by the operator")
            if before:
                before(ledger)
                await ledger.flush()
            parts = ledger, stage.journal, book, stage.gateway, latches
            recovery = Recovery(stage.clock, lambda: policy, broker, broker, *parts)
            recovery.listeners.append(lambda *said: told.append(said))
            stage.events.clear()
            outside = await recovery.run(known)
            await ledger.flush()
            return SimpleNamespace(
                outside=outside,
                get=book.get,
                held={id: position.held for id, position in book.open.items()},
                alarms={key: alarm.text for key, alarm in stage.journal.alarms.items()},
                events=stage.said(),
                latches=latches.read(),
                log=(await ledger.read.log(10))[::-1],
                told=told,
                next_id=ledger.next_id(),
            )

    return run_virtual(main())
