"""An engine whose loops are not running, so that a test can ask one part one question at a time.

It is ten o'clock on Monday 8 June. The test supplies every quote, and the broker never answers.
"""

import functools
import inspect
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.ai.rules import RulesProposer
from engine.brokers.alpaca import Alpaca
from engine.brokers.protocols import Unclear
from engine.common.clock import LoopClock
from engine.common.kill_switch import KillSwitch
from engine.common.virtual import run_virtual
from engine.domain.broker import Holding, OrderRequest
from engine.domain.calendar import NEW_YORK, Calendar, Session
from engine.domain.client_id import Purpose
from engine.domain.exit_plan import ExitPlan
from engine.domain.instrument import Asset, instrument_of
from engine.domain.legs import ZERO, Leg, Side, closing
from engine.domain.market import Quote
from engine.domain.order import BROKER_STOP, Order, State
from engine.domain.position import Adjustment, Closing, Position
from engine.ledger.ledger import Ledger
from engine.settings.loading import policy_of
from engine.trading.engine import Engine
from tests.execution.stage import SPREAD, holding, option
from tests.rig import Tap, unsynced

NOW = datetime(2026, 6, 8, 10, tzinfo=NEW_YORK)
OPEN, CLOSE = NOW.replace(hour=9, minute=30), NOW.replace(hour=16)
BTC, CALL = "BTC/USD", option(620, "C")
CLOSE_SPREAD = closing(SPREAD)
COVERED_CALL = Leg("SPY", Side.BUY, 100), Leg(CALL, Side.SELL)
BUTTERFLY = tuple(
    Leg(option(strike, "C"), side, ratio)
    for strike, side, ratio in ((605, Side.BUY, 1), (610, Side.SELL, 2), (615, Side.BUY, 1))
)
_NEVER_SHOWN = State.UNKNOWN, State.UNSENT, State.LOST, State.REJECTED


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


def spot(symbol="GLD", qty=10, price=100, id=1, step="0.001", tick="0.01", **plan):
    """Shares or crypto, bought outright."""
    asset = Asset(symbol, True, Decimal(step), Decimal(step), Decimal(tick))
    legs, price = (Leg(symbol, Side.BUY),), Decimal(price)
    bought = (Adjustment.at("adopted", symbol, qty, price),)
    terms = legs, qty, price, NOW, ExitPlan(**plan)
    return Position(id, "spot", symbol, *terms, adjustments=bought, asset=asset)


def covered(shares, calls, price=600, **plan):
    """Shares that are kept, and the calls on them, which are short if negative."""
    held = (
        Adjustment.at("assigned", "SPY", shares, Decimal(price)),
        Adjustment("adopted", CALL, calls, ZERO),
    )
    plan = ExitPlan(secured=True, **plan)
    return replace(holding(COVERED_CALL), adjustments=held, exit_plan=plan)


def exiting(position, *orders, purpose=Purpose.EXIT, since=OPEN, **terms):
    decided = Closing("stop_loss", purpose, since, **terms)
    return replace(position, closing=decided, orders=orders)


def order(state, limit=1, legs=CLOSE_SPREAD, qty=4, at=NOW, purpose=Purpose.EXIT, n=1, **more):
    limit = limit and Decimal(limit)
    request = OrderRequest(f"pounce-0000abcd-1-{purpose}-{n}", legs, qty, limit, purpose.opens)
    shown = {} if state in _NEVER_SHOWN else {"broker_id": f"id-{n}"}
    return replace(Order(request, purpose, "stop_loss", at, at, state=state, **shown), **more)


def stop(price, qty=10, symbol="GLD", state=State.WORKING, **more):
    sale = order(state, None, (Leg(symbol, Side.SELL),), qty, purpose=Purpose.STOP, **more)
    return replace(sale, request=replace(sale.request, stop=Decimal(price)), rule=BROKER_STOP)


def with_unread_fee(coins):
    """As if it had just been bought."""
    terms = {"filled_qty": coins.qty, "filled_price": coins.entry_price}
    entry = order(State.FILLED, 100, coins.legs, coins.qty, purpose=Purpose.ENTRY, **terms)
    return replace(coins, adjustments=(), orders=(entry,))


class _Unreachable:
    async def send(self, request):
        raise Unclear("timed out")


class Paused:
    def __init__(self, ledger, folder):
        self.clock, self.tap, self.events = LoopClock(NOW), Tap(_Unreachable()), []
        ledger.listeners.append(self.events.append)
        broker = Alpaca(self.tap, self.clock)
        self.engine = Engine(
            clock=self.clock,
            broker=broker,
            data=broker,
            proposer=RulesProposer(),
            ledger=ledger,
            kill_switch=KillSwitch(folder),
            policy=policy_of(lanes=("spread",)),
        )
        self.engine.markets.calendar = Calendar((Session(NOW.date(), OPEN, CLOSE),))

    def put(self, position):
        self.engine.book.put(position)
        return self.engine.book.get(position.id)

    def quote(self, symbol, bid, ask, age_s=0):
        at = self.clock.now() - timedelta(seconds=age_s)
        self.engine.feed.quotes[symbol] = Quote(Decimal(bid), Decimal(ask), at)

    def shown(self, symbol, qty, price=100):
        """What the broker held when it was last read."""
        value_usd = qty * Decimal(price) * instrument_of(symbol).multiplier
        self.engine.reconciler.at_broker[symbol] = Holding(symbol, Decimal(qty), ZERO, value_usd)

    def said(self):
        """The events since it was last asked."""
        events, self.events[:] = self.events[:], []
        return [(each.kind, each.subject, each.text) for each in events]


def paused(test):
    @functools.wraps(test)
    def run(tmp_path, **params):
        async def main():
            ledger = await Ledger.open(tmp_path / "ledger.db", "SIM-DEMO", unsynced)
            try:
                rig = Paused(ledger, tmp_path)
                await test(rig, **params)
                assert not [each for each in rig.events if each.text.startswith("A fault in")]
            finally:
                await ledger.close()

        run_virtual(main())

    first, *rest = inspect.signature(test).parameters.values()
    run.__signature__ = inspect.Signature([first.replace(name="tmp_path"), *rest])
    return run
