"""A running engine whose spot lane asks to buy each of its symbols once."""

from contextlib import asynccontextmanager
from decimal import Decimal
from unittest.mock import patch

from engine.brokers.alpaca.wire import Request
from engine.domain.intent import Intent, ProposerReply
from engine.domain.legs import Side
from engine.domain.structure import Structure
from engine.simulator.simulator import Simulator
from tests.notify.watched import watched
from tests.rig import given

BTC, ETH = "BTC/USD", "ETH/USD"


def buying(*symbols, weekend=True, before=lambda sim: None, **policy):
    """Run an async test with the rig as its first argument, by default on a Saturday."""

    @asynccontextmanager
    async def set_up(folder, params):
        asked = set()

        def decide(context, size_usd, *_):
            first = context.symbol not in asked
            asked.add(context.symbol)
            buy = Intent(context.symbol, Structure.SPOT, side=Side.BUY, notional_usd=size_usd)
            intent = buy if first else Intent(context.symbol, Structure.SPOT, action="hold")
            return ProposerReply("rules", intent, thesis="It is time.", conviction=0.7)

        sim = Simulator(0, small=True, scenario="weekend" if weekend else None)
        before(sim)
        options = {"lanes": ("spot",), "spot_symbols": symbols or (params["symbol"],), "tick_s": 10}
        with patch("engine.trading.lanes.spot_source.follow_trend", decide):
            async with watched(folder, sim=sim, **options | policy) as rig:
                rig.asked = asked  # Clear it to have them bought again.
                yield rig

    return given(set_up)


async def bought(rig, qty=None):
    """Approve what is parked, and return its position once the broker has been read again."""
    id = (await rig.approve(qty)).id
    await rig.until(lambda: not rig.position(id).pending_qty)
    await rig.until(lambda: not rig.position(id).unread_fee_qty)
    return rig.position(id)


def by_hand(rig, side, symbol, qty, **terms):
    """A stop ties up the holding and makes a purchase a wash trade, so it is cancelled first."""
    for order in resting(rig):
        rig.sim.handle(Request("trading", "DELETE", f"/v2/orders/{order.id}"), rig.now)
    lasts = "gtc" if "/" in symbol else "day"
    body = {"symbol": symbol, "side": side, "qty": str(qty), "type": "market"} | terms
    request = Request("trading", "POST", "/v2/orders", body=body | {"time_in_force": lasts})
    reply = rig.sim.handle(request, rig.now)
    assert reply.status == 200, reply.body


def resting(rig):
    return [order for order in rig.book.working.values() if order.ticket.stop]


def sales(rig):
    return [p for p in rig.tap.posts if p.get("side") == "sell" and "stop_price" not in p]


def sold(rig):
    return [Decimal(post["qty"]) for post in sales(rig)]


def undisturbed(rig):
    return not (rig.engine.latches.read() or rig.engine.reconciler.in_doubt or rig.alarms)
