"""Set-ups and mishaps that the execution tests share."""

import asyncio
import functools
import sqlite3
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import pairwise

from engine.api import registry as r
from engine.brokers.alpaca.wire import Reply
from engine.brokers.protocols import Unclear
from engine.domain.broker import OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.legs import ZERO, Leg, Side, holdings
from engine.domain.position import Adjustment, Position
from engine.ledger.reader import LogRow
from engine.settings.loading import policy_of
from engine.simulator.simulator import OPENING_DAY, Simulator
from tests.execution.values import june, position_of
from tests.rig import given, running


def option(strike, right="P", day=17, root="SPY"):
    return f"{root}2606{day:02}{right}{int(strike * 1000):08}"


def vertical(short, long, *args, **kwargs):
    return (
        Leg(option(short, *args, **kwargs), Side.SELL),
        Leg(option(long, *args, **kwargs), Side.BUY),
    )


SPREAD = vertical(595, 590)
SHORT, LONG = (leg.symbol for leg in SPREAD)
CALL = option(620, "C")
PLAN = policy_of().strategy("spread").exit_plan
NAME = "SPY 17 Jun 595/590 P"


def holding(legs, qty=4, held=None, id=1):
    """A position as a plain value, for the parts that need no engine."""
    held = holdings(legs, qty) if held is None else held
    adopted = tuple(Adjustment("adopted", *each, ZERO) for each in held.items())
    fields = {"underlying": "SPY", "exit_plan": PLAN, "adjustments": adopted}
    return position_of(legs, qty, "-0.7", id=id, **fields)


def staged(day=OPENING_DAY, **options):
    """Run an async test with a running engine as its first argument."""

    def set_up(folder, _):
        sim = Simulator(0, small=True, day=day, noise=None)  # They count cents.
        return running(folder, sim=sim, **options)

    return given(set_up)


# With no lane, nothing is fitted, and a test takes a tenth of the time.
idle = functools.partial(staged, lanes=())
# It starts with four put spreads parked.
looking = functools.partial(staged, underlyings=("SPY",))


def opening(legs):
    return [(leg.symbol, f"{leg.side}_to_open") for leg in legs]


def closing_out(legs):
    return [(leg.symbol, f"{leg.opposite.side}_to_close") for leg in legs]


async def hold(rig, legs=SPREAD, qty=4):
    """Give the engine a position that has filled, without a look."""
    gateway, id = rig.engine.gateway, rig.ledger.next_id()
    rig.ledger.add_to_log(LogRow(id, rig.now, "spread", "filled", "", "", "", ""))
    plan = rig.engine.policy.strategy("spread").exit_plan
    position = Position(id, "spread", legs[0].symbol[:3], legs, qty, Decimal("-0.5"), rig.now, plan)
    request = OrderRequest(gateway.next_id(position, Purpose.ENTRY), legs, qty, None, opening=True)
    limit = "1" if len(legs) > 1 else "50"
    rig.by_hand(*opening(legs), qty=qty, limit=limit, client_id=request.client_id)
    filled = await rig.engine.broker.order(request.client_id)
    order = gateway.draft(request, Purpose.ENTRY, "entry", {}).updated(filled)
    rig.engine.book.put(position.with_order(order))
    await rig.clock.sleep(0.1)
    rig.events.clear()
    return rig.position(id)


async def close(rig, id=1, qty=None):
    await rig.call(r.CLOSE, id=id, qty=qty, confirmed=True)
    await rig.clock.sleep(0.1)


async def down_until(rig, day, hour, minute=0):
    """Crash, and start again at this New York time in June 2026."""
    await rig.ledger.flush()
    await rig.crash()
    await asyncio.sleep((june(day, hour, minute) - rig.now).total_seconds())
    await rig.start()


def told(rig, id=1, kind=None):
    """What the journal says of a position, or with no id of the engine."""
    return [e.text for e in rig.events if e.subject == id and kind in (None, e.kind)]


async def logged(rig, id=1):
    await rig.ledger.flush()
    [row] = await rig.ledger.read.log(1, before=id + 1)
    return row.status, row.reason


def exits(rig, id=1):
    return [order for order in rig.position(id).orders if not order.request.opening]


def gaps_s(orders):
    return [round((b.at - a.at).total_seconds()) for a, b in pairwise(orders)]


def asked(rig, path, method="GET"):
    return [each for each in rig.tap.requests if each.method == method and path in each.path]


async def agree(rig):
    """The broker holds nothing, and the ledger's P&L is the broker's to the cent."""
    await rig.until(lambda: not rig.engine.book.open, 90)
    await rig.ledger.flush()
    stored = await rig.ledger.read.positions_before(None, 100, "")
    assert not rig.book.holdings
    assert not rig.book.working
    assert sum(position.cash_usd for position in stored) == rig.book.trade_cash_usd


def meddle(rig, method, mishap, path="/v2/orders", times=1):
    """Have a mishap befall the next such requests. Returns those that it has befallen."""
    befallen, earlier = [], rig.tap.hook

    async def hook(request, send):
        if request.method == method and path in request.path and len(befallen) < times:
            befallen.append(request)
            return await mishap(request, send)
        return await (earlier(request, send) if earlier else send(request))

    rig.tap.hook = hook
    return befallen


ALWAYS = 10_000


async def reply_lost(request, send):
    await send(request)
    raise Unclear("timed out")


async def never_arrives(request, send):
    raise Unclear("timed out")


async def hangs(request, send):
    await asyncio.Event().wait()


async def arrives_and_hangs(request, send):
    await send(request)
    await asyncio.Event().wait()


def slow(seconds):
    async def mishap(request, send):
        await asyncio.sleep(seconds)
        return await send(request)

    return mishap


def answers(status, body):
    async def mishap(request, send):
        await asyncio.sleep(0)
        return Reply(status, body)

    return mishap


refused = answers(403, {"code": 40310000, "message": "not today"})
not_found = answers(404, {"code": 40410000, "message": "order not found"})


async def without_streams(rig):
    rig.tap.streams_dead = True
    await rig.ledger.flush()
    await rig.restart(after_s=0)


@contextmanager
def locked(rig):
    """Another program holds the ledger's write lock."""
    with closing(sqlite3.connect(rig.folder / "ledger.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full(rig):
    """Every commit fails as it does on a full disk."""
    db = rig.ledger._connections[0]
    execute = db.execute_fetchall

    async def failing(sql, *parameters):
        if sql == "COMMIT":
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorname = "SQLITE_FULL"
            raise error
        return await execute(sql, *parameters)

    db.execute_fetchall = failing
    try:
        yield
    finally:
        del db.execute_fetchall
