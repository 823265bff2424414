"""An engine whose loops are not running, so that a test can ask one part one question at a time.

It is ten o'clock on Monday 8 June. The test supplies every quote, and the broker never answers.
"""

from dataclasses import replace
from decimal import Decimal

from engine.common.clock import LoopClock
from engine.domain.broker import Holding, OrderRequest
from engine.domain.calendar import Calendar, Session
from engine.domain.client_id import Purpose
from engine.domain.exit_plan import ExitPlan
from engine.domain.instrument import Asset, instrument_of
from engine.domain.legs import ZERO, Leg, Side, closing
from engine.domain.market import Quote
from engine.domain.order import BROKER_STOP, Order, State
from engine.domain.position import Adjustment, Closing
from engine.settings.loading import policy_of
from tests.execution.parts import Stage, engine_of, on_stage
from tests.execution.stage import CALL, SPREAD, holding, option
from tests.execution.values import NOW, ago, buy, june, position_of, sell

OPEN, CLOSE = june(8, 9, 30), june(8, 16)
CLOSE_SPREAD = closing(SPREAD)
COVERED_CALL = Leg("SPY", Side.BUY, 100), Leg(CALL, Side.SELL)
BUTTERFLY = tuple(
    Leg(option(strike, "C"), side, ratio)
    for strike, side, ratio in ((605, Side.BUY, 1), (610, Side.SELL, 2), (615, Side.BUY, 1))
)
_NEVER_SHOWN = State.UNKNOWN, State.UNSENT, State.LOST, State.REJECTED


def spot(symbol="GLD", qty=10, price=100, id=1, step="0.001", tick="0.01", **plan):
    """Shares or crypto, bought outright."""
    asset = Asset(symbol, True, Decimal(step), Decimal(step), Decimal(tick))
    bought = (Adjustment.at("adopted", symbol, qty, Decimal(price)),)
    fields = {"exit_plan": ExitPlan(**plan), "adjustments": bought, "asset": asset}
    return position_of(buy(symbol), qty, price, NOW, id, "spot", **fields)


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
    sale = order(state, None, sell(symbol), qty, purpose=Purpose.STOP, **more)
    return replace(sale, request=replace(sale.request, stop=Decimal(price)), rule=BROKER_STOP)


def with_unread_fee(coins):
    """As if it had just been bought."""
    terms = {"filled_qty": coins.qty, "filled_price": coins.entry_price}
    entry = order(State.FILLED, 100, coins.legs, coins.qty, purpose=Purpose.ENTRY, **terms)
    return replace(coins, adjustments=(), orders=(entry,))


class Paused(Stage):
    def __init__(self, ledger):
        super().__init__(ledger, LoopClock(NOW))
        self.engine = engine_of(self, policy_of(lanes=("spread",)))
        self.engine.markets.calendar = Calendar((Session(NOW.date(), OPEN, CLOSE),))

    def put(self, position):
        self.engine.book.put(position)
        return self.engine.book.get(position.id)

    def quote(self, symbol, bid, ask, age_s=0):
        at = ago(age_s, self.clock.now())
        self.engine.feed.quotes[symbol] = Quote(Decimal(bid), Decimal(ask), at)

    def shown(self, symbol, qty, price=100):
        """What the broker held when it was last read."""
        value_usd = qty * Decimal(price) * instrument_of(symbol).multiplier
        self.engine.reconciler.at_broker[symbol] = Holding(symbol, Decimal(qty), ZERO, value_usd)


paused = on_stage(Paused)
