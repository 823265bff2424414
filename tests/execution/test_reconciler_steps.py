"""One reconciliation at a time, in an engine whose loops do not run, so nothing else acts."""

import functools
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from engine.brokers.alpaca import Alpaca
from engine.brokers.protocols import Throttled
from engine.domain.client_id import Purpose
from engine.domain.exit_plan import ExitPlan
from engine.domain.legs import Leg, Side
from engine.domain.position import Closing
from engine.execution.outside import Outside
from engine.simulator.assets import asset_of
from tests.execution.parts import engine_of
from tests.execution.spot_stage import by_hand
from tests.execution.stage import (
    ALWAYS,
    CALL,
    LONG,
    SHORT,
    SPREAD,
    answers,
    asked,
    closing_out,
    down_until,
    hold,
    holding,
    idle,
    meddle,
    option,
    told,
    vertical,
)
from tests.execution.values import buy, qty_changes, sell
from tests.rig import Rig, open_ledger

LTC = "LTC/USD"
COVERED = (*sell(CALL), Leg("SPY", Side.BUY, 100))
WHEEL = ExitPlan(secured=True, wheel=True)


class Stepped(Rig):
    async def start(self):
        self.ledger, self.broker = await open_ledger(self.folder), Alpaca(self.tap, self.clock)
        self.ledger.listeners.append(self.events.append)
        self.engine = engine_of(self, self.policy, shadow=False)
        self.reconciler, self.fills = self.engine.reconciler, []
        self.reconciler.listeners.append(self.fills.extend)
        await self.engine.start()

    async def crash(self):
        await self.ledger.close()

    async def new_ledger(self):
        await self.crash()
        self.folder /= "new"
        self.folder.mkdir()
        await self.start()

    def own(self, position, **terms):
        for symbol, qty in position.held.items():
            self.book.move(self.now, "fill", symbol, qty, Decimal(0))
        self.engine.book.put(replace(position, **terms))


stepped = functools.partial(idle, kind=Stepped)


def exit_by(rig, rule, purpose=Purpose.EXIT, **terms):
    return Closing(rule, purpose, rig.now, **terms)


@stepped()
async def test_a_difference_is_checked_for_three_seconds_whatever_the_age_of_the_reading(rig):
    reconciler = rig.reconciler
    rig.own(holding(SPREAD))
    await rig.clock.sleep(2)
    await reconciler.sync(max_age_s=2)
    await rig.clock.sleep(1)
    await reconciler.sync(max_age_s=2)
    assert (reconciler.age_s(), reconciler.problems) == (1, ())
    rig.book.holdings |= {SHORT: -5, LONG: 5}
    await reconciler.sync()
    assert reconciler.problems == ("a difference from the broker is being checked",)
    assert rig.engine.book.uncounted == {}
    rig.book.move(rig.now, "fill", "SPY", 7, Decimal(0))
    await reconciler.sync()
    assert rig.engine.book.uncounted == {"SPY": rig.now}
    await rig.clock.sleep(3)
    await reconciler.sync(max_age_s=60)
    assert rig.engine.latches.read()["drift"].split("; ") == [
        "SPY: the ledger has +0, the broker +7",
        "SPY 17 Jun 590 P: the ledger has +4, the broker +5",
        "SPY 17 Jun 595 P: the ledger has -4, the broker -5",
    ]
    assert not [each for each in asked(rig, "activities") if "activity_types" in each.params]


@stepped()
async def test_a_fill_of_ours_is_recent_for_45_s(rig):
    position = await hold(rig)
    rig.engine.book.put(replace(position, orders=()))
    await rig.clock.sleep(44)
    assert rig.reconciler.lately_filled(rig.now)
    await rig.clock.sleep(1)
    assert not rig.reconciler.lately_filled(rig.now)


@stepped()
async def test_marks_can_be_read_when_only_the_requests_kept_for_exits_are_left(rig):
    with suppress(Throttled):
        while True:
            await rig.engine.broker.holdings()
    readings = rig.engine.feed.mark_readings
    await rig.reconciler.read_marks()
    assert rig.engine.feed.mark_readings == readings + 1


@stepped()
async def test_positions_are_restored_at_the_start_and_never_while_it_runs(rig):
    rig.by_hand(("SPY", "buy_to_open"), qty=3, client_id="pounce-00000000-1-entry-1")
    await rig.new_ledger()
    assert (rig.position(1).held, rig.position(1).asset) == ({"SPY": 3}, asset_of("SPY"))
    assert (rig.reconciler.outside.holdings, rig.reconciler.in_doubt) == ({}, False)
    client_id = f"pounce-{rig.ledger.id}-5-entry-1"
    rig.by_hand((LONG, "buy_to_open"), client_id=client_id)
    await rig.reconciler.sync()
    assert (list(rig.engine.book.open), rig.reconciler.strangers) == ([1], [client_id])


@stepped()
async def test_a_fill_from_before_the_first_start_is_no_news_and_no_working_order(rig):
    rig.by_hand(("SPY", "buy_to_open"), qty=3)
    await rig.new_ledger()
    assert (rig.fills, rig.engine.book.outside_orders) == ([], ())
    assert rig.reconciler.outside.holdings == {"SPY": 3}


@stepped()
async def test_each_close_by_hand_is_told_in_full_and_ends_the_entry(rig):
    rig.own(holding(SPREAD), approved_qty=9, entry_until=rig.now)
    for legs in SPREAD, SPREAD[:1]:
        rig.by_hand(*closing_out(legs))
        await rig.reconciler.sync()
    short = "#1 changed at the broker (closed outside: +1 SPY 17 Jun 595 P"
    assert told(rig, kind="alarm") == [
        f"{short}; closed outside: -1 SPY 17 Jun 590 P).",
        f"{short}). pounce will close what is left.",
    ]
    assert rig.position(1).entry_note == "it changed at the broker"


@pytest.mark.parametrize(
    ("legs", "plan", "said"),
    [
        (sell(SHORT), WHEEL, "+100 SPY shares. It keeps its shares, to sell calls on."),
        (sell(SHORT), ExitPlan(secured=True), "+100 SPY shares. pounce will close what is left."),
        (COVERED, WHEEL, "no SPY shares."),
    ],
)
@stepped()
async def test_an_assignment_says_what_becomes_of_the_shares(rig, legs, plan, said):
    rig.own(holding(legs, 1), exit_plan=plan)
    rig.sim.assign(rig.now, legs[0].symbol)
    await rig.reconciler.settle()
    assert told(rig, kind="alarm") == [f"#1 was assigned, and has {said}"]


@pytest.mark.parametrize(
    ("legs", "rule", "stands"),
    [(buy("SPY"), "unwind", False), (buy("SPY"), "stop_loss", True), (COVERED, "unwind", True)],
)
@stepped()
async def test_a_sale_by_hand_ends_only_the_unwinding_of_shares_alone(rig, legs, rule, stands):
    closing = exit_by(rig, rule)
    rig.own(holding(legs, 100 // legs[-1].ratio), exit_plan=WHEEL, closing=closing)
    rig.book.move(rig.now, "fill", "SPY", 100, Decimal(0))  # so that the broker takes the sale
    by_hand(rig, "sell", "SPY", 99)
    rig.book.move(rig.now, "fill", "SPY", -100, Decimal(0))
    await rig.reconciler.sync()
    assert rig.position(1).closing == (closing if stands else None)
    broken = " pounce will close what is left." if legs == COVERED else ""
    assert told(rig, kind="alarm") == [
        f"#1 changed at the broker (closed outside: -99 SPY).{broken} It keeps its shares, too few "
        "for a call. `close 1` sells them."
    ]


@pytest.mark.parametrize(
    ("legs", "purpose", "limit", "stands"),
    [
        (SPREAD, Purpose.EXPIRY, None, True),
        (sell(SHORT), Purpose.EXPIRY, None, True),
        ((*sell(SHORT), *buy(option(595, day=26))), Purpose.EXPIRY, None, False),
        (SPREAD, Purpose.OPERATOR, None, True),
        (SPREAD, Purpose.OPERATOR, Decimal("0.2"), False),
    ],
    ids=["same expiry", "no option left", "later expiry", "close", "close at a limit"],
)
@stepped()
async def test_an_assignment_ends_an_exit_that_was_for_what_has_gone(
    rig, legs, purpose, limit, stands
):
    closing = exit_by(rig, purpose.value, purpose, limit=limit)
    rig.own(holding(legs, 1), closing=closing)
    rig.sim.assign(rig.now, SHORT)
    await rig.reconciler.settle()
    assert (rig.position(1).shares, rig.position(1).closing) == (100, closing if stands else None)


@stepped(day=date(2026, 6, 17))
async def test_an_expiry_that_cannot_be_looked_up_holds_up_only_its_own_underlying(rig):
    other = vertical(520, 515, day=26, root="QQQ")
    rig.own(holding(vertical(550, 545)))
    rig.own(holding(other, id=2), underlying="QQQ")
    for symbol in "SPY", "GLD":
        by_hand(rig, "buy", symbol, 3)
    await rig.reconciler.sync()
    meddle(rig, "GET", answers(500, {"message": "x"}), "bars", ALWAYS)
    await down_until(rig, 18, 10)
    by_hand(rig, "sell", "GLD", 1)
    del rig.book.holdings[other[1].symbol]
    await rig.reconciler.settle()
    assert rig.reconciler.drift == {other[1].symbol: (4, 0)}
    assert rig.reconciler.outside.holdings == {"SPY": 3, "GLD": 2}


@stepped()
async def test_the_fee_that_the_broker_kept_is_noted_once(rig):
    client_id = "pounce-00000000-1-entry-1"
    position = replace(holding(buy(LTC), 10, held={}), underlying=LTC, asset=asset_of(LTC))
    rig.engine.book.put(replace(position, entry_until=rig.now))
    rig.engine.gateway.inherit("pounce-00000000-1", 1)
    by_hand(rig, "buy", LTC, 10, client_order_id=client_id)
    for _ in range(2):
        await rig.reconciler.sync()
    assert told(rig, kind="position") == [
        "the broker kept 0.025 LTC/USD as its fee, which leaves 9.975"
    ]


@stepped()
async def test_dust_is_set_aside_and_taken_over_but_not_during_drift(rig):
    dust, reconciler = Decimal("0.004"), rig.reconciler
    rig.own(holding(buy(LTC), dust), underlying=LTC, asset=asset_of(LTC))
    for _ in range(2):
        await reconciler.sync()
    aside = "0.004 LTC/USD of dust is set aside, as no order can sell so little"
    assert told(rig, kind="position")[0] == aside
    assert (reconciler.outside.dust, rig.engine.book.outside_holdings) == ({LTC: dust}, ())
    rig.own(holding(buy(LTC), 2, id=2), underlying=LTC, asset=asset_of(LTC))
    rig.book.holdings[LTC] += 1
    await reconciler.settle()
    assert (list(reconciler.drift), told(rig, 2, "position")) == ([LTC], [])
    rig.book.holdings[LTC] -= 1
    await reconciler.sync()
    assert told(rig, 2, "position") == ["0.004 LTC/USD of dust is taken over"]
    assert (qty_changes(rig.position(2))[1:], reconciler.outside.dust) == (
        [("dust", LTC, dust)],
        {},
    )


@stepped()
async def test_dust_is_remembered_only_as_far_as_it_is_held(rig):
    held = {"F": Decimal(2), "GLD": Decimal(5)}
    rig.reconciler.remember(Outside(rig.now, held, dust={"F": Decimal(3), LTC: Decimal(1)}))
    assert (rig.reconciler.outside.dust, rig.engine.book.outside_holdings) == ({"F": 2}, ())
