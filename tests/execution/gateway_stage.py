"""The gateway and its parts with no engine, so that nothing happens unless a test does it."""

import functools
from dataclasses import replace
from decimal import Decimal

from engine.brokers.alpaca import Alpaca
from engine.domain.broker import OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.instrument import TimeInForce
from engine.domain.legs import closing
from tests.execution.parts import Parts
from tests.execution.stage import LONG, SHORT, SPREAD, holding, opening, staged, vertical
from tests.execution.values import SHARES
from tests.rig import Rig, close_unflushed, open_ledger

EXIT = OrderRequest("", closing(SPREAD), 4, Decimal("0.9"), opening=False)
ENTRY = OrderRequest("", SPREAD, 4, Decimal("-0.7"), opening=True)
ROLL = OrderRequest("", (*EXIT.legs, *vertical(585, 580)), 4, Decimal("0.4"), True, (SHORT, LONG))
STOP = OrderRequest("", closing(SHARES), 10, None, False, (), TimeInForce.GTC, Decimal(500))
_USUAL = {Purpose.ENTRY: ENTRY, Purpose.ROLL: ROLL, Purpose.STOP: STOP}


class GatewayRig(Rig):
    async def start(self):
        self.ledger = await open_ledger(self.folder)
        self.ledger.listeners.append(self.events.append)
        self.broker = Alpaca(self.tap, self.clock)
        parts = Parts(self.ledger, self.clock, self.broker, self.shadow)
        self.journal, self.positions = parts.journal, parts.book
        self.latches, self.gateway, self.kill_switch = (
            parts.latches,
            parts.gateway,
            parts.kill_switch,
        )
        await self.positions.load()
        await self.latches.load()

    async def crash(self):
        await close_unflushed(self.ledger)

    def position(self, id=1):
        return self.positions.get(id)

    def own(self, legs=SPREAD, qty=4, **fields):
        """Put a position in our book only."""
        self.positions.put(replace(holding(legs, qty), **fields))

    def hold(self, legs=SPREAD, qty=4, **fields):
        """The broker holds it too, and fills no later order."""
        self.by_hand(*opening(legs), qty=qty, limit="1" if len(legs) > 1 else None)
        self.sim.conduct.hold = True
        self.own(legs, qty, **fields)

    def draft(self, purpose=Purpose.EXIT, rule=None, **terms):
        id = self.gateway.next_id(self.position(), purpose)
        request = replace(_USUAL.get(purpose, EXIT), client_id=id, **terms)
        return self.gateway.draft(request, purpose, rule or purpose.value, {})

    def record(self, order):
        """Write an order down, as if it had been sent."""
        self.positions.put(self.position().with_order(order))
        return order

    async def work(self, order):
        """Have an order working at the broker, with no gate asked."""
        self.gateway.see(await self.broker.submit(self.record(order).request))
        return self.latest(order)

    def latest(self, order):
        return self.position().order(order.request.client_id)


bare = functools.partial(staged, kind=GatewayRig)
