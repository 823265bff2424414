"""Cases that the fault runs found where two things go wrong at once."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from engine.api import registry as r
from engine.brokers.protocols import Throttled
from engine.domain.broker import Activity
from engine.domain.client_id import Purpose
from engine.domain.market import Quote
from engine.domain.position import Adjustment, Closing
from engine.execution.cash_flows import explained_cash
from engine.market.quote_checks import QuoteChecks
from engine.simulator.corporate_actions import split
from tests.events.test_splits import paused_with_shares
from tests.execution.spot_stage import BTC, bought, buying, by_hand
from tests.execution.stage import (
    ALWAYS,
    LONG,
    SHORT,
    SPREAD,
    answers,
    closing_out,
    down_until,
    hold,
    idle,
    meddle,
    option,
)
from tests.execution.test_explain import explained
from tests.execution.test_lost_ledger import lose
from tests.execution.test_rolls import COVERED, WHEEL, go_to, lane
from tests.faults.test_found_in_accounts import valued
from tests.rig import virtual

AT = datetime(2026, 6, 8, 14, tzinfo=UTC)
CALL = "SPY260617C00590000"


def test_the_assignment_of_an_earlier_position_does_not_hold_up_an_expiry():
    changes, _, drift = explained({}, close=600, reported={SHORT: 2})
    assert ({each[1] for each in changes}, drift) == ({"expired"}, {})


@idle()
async def test_shares_of_one_assignment_split_beside_those_of_an_unseen_one(rig):
    spread = await hold(rig)
    await rig.call(r.KILL)
    rig.sim.assign(rig.now, SHORT, 1)
    await rig.until(lambda: rig.position(spread.id).shares)
    await rig.crash()
    rig.sim.assign(rig.now, SHORT, 1)
    split(rig.sim, "SPY", 2)
    await rig.restart(86_400)
    await rig.clock.sleep(10)
    assert rig.position(spread.id).held == rig.book.holdings and rig.book.holdings["SPY"] == 400


@idle()
async def test_the_close_before_one_expiry_ends_once_only_later_options_are_left(rig):
    position = await hold(rig)
    held = (*position.adjustments, Adjustment("split", option(500, day=10), 1, Decimal(0)))
    await rig.call(r.KILL)
    closing = Closing("expiry", Purpose.EXPIRY, rig.now)
    rig.engine.book.put(replace(position, adjustments=held, closing=closing))
    await down_until(rig, 11, 9)
    await rig.until(lambda: rig.position(position.id).held == position.held)
    assert rig.position(position.id).closing is None


@virtual
async def test_puts_that_split_and_are_all_assigned_unseen_cost_their_rounded_strike(tmp_path):
    async with lane(tmp_path, WHEEL) as rig:
        put = await rig.opened()
        await rig.call(r.PAUSE)
        await rig.crash()
        split(rig.sim, "F", 7)
        await rig.clock.sleep(86_400)
        rig.sim.advance(rig.now)
        rig.sim.assign(rig.now, next(iter(rig.book.holdings)))
        await rig.start()
        await rig.until(lambda: rig.position(put.id).held == {"F": 1400})
        assert rig.position(put.id).cash_usd == rig.book.trade_cash_usd


@idle()
async def test_a_new_ledger_unwinds_the_rest_of_a_spread_that_was_assigned_in_part(rig):
    await hold(rig)
    rig.by_hand(closing_out(SPREAD)[0], qty=1)
    await lose(rig)
    rig.sim.assign(rig.now, SHORT, 2)
    await rig.clock.sleep(60)
    await rig.start()
    await rig.until(lambda: not rig.book.holdings)


@virtual
async def test_a_new_ledger_books_shares_that_were_called_away_with_no_record_yet(tmp_path):
    async with lane(tmp_path, COVERED) as rig:
        covered = await rig.opened()
        by_hand(rig, "buy", "SPY", 1)  # so that the account is not empty
        await lose(rig)
        rig.sim.steer(rig.now, "F", 20, rig.now + timedelta(1))
        await rig.clock.sleep((covered.expiry - rig.now.date()).days * 86_400 + 3 * 86_400)
        meddle(rig, "GET", answers(200, []), "activities", ALWAYS)
        await rig.start()
        await rig.closed(covered.id)
        assert rig.engine.reconciler.outside.holdings == {"SPY": 1}


@pytest.mark.parametrize("at", ["15:05", "15:50"])  # The broker takes no order in it from 15:15.
@virtual
async def test_a_wheels_shares_keep_their_stop_in_the_last_hour_of_their_call(tmp_path, at):
    async with lane(tmp_path, COVERED | {"wheel": True, "stop_pct": 40, "dte": 4}) as rig:
        covered = await rig.opened()
        await rig.call(r.PAUSE)
        await go_to(rig, covered.expiry, at)
        rig.sim.shock(rig.now, -60, underlying="F")
        await rig.clock.sleep(60)
        if at == "15:50":
            await go_to(rig, covered.expiry + timedelta(3), "09:30")
        assert (await rig.closed(covered.id)).exit_rule == "stop_loss" and not rig.book.holdings


@buying(BTC)
async def test_a_purchase_by_hand_between_a_new_ledgers_two_reads_is_not_drift(rig):
    async def buy_afterwards(request, send):
        reply = await send(request)
        await rig.clock.sleep(1)
        by_hand(rig, "buy", BTC, Decimal("0.1"))
        return reply

    await bought(rig)
    await rig.clock.sleep(50)
    await lose(rig)
    meddle(rig, "GET", buy_afterwards, "/v2/positions")
    await rig.start()
    await rig.clock.sleep(60)
    assert not rig.engine.reconciler.drift


@idle()
async def test_a_leg_closed_in_a_crash_bears_out_the_mark_of_the_other(rig):
    await hold(rig)
    await rig.call(r.KILL)
    await rig.clock.sleep(40)
    rig.sim.bad_tick(rig.now, "SPY", 1 / 0.94, 60)
    rig.sim.drop_quote(rig.now, LONG, 60)
    rig.sim.shock(rig.now, -6)
    rig.sim.close_leg(rig.now, SHORT)
    await rig.engine.reconciler.sync()
    equity_usd = rig.engine.reconciler.account.equity_usd
    assert equity_usd == pytest.approx(rig.sim.account.equity_usd(), abs=5)


@idle()
async def test_a_transfer_just_after_the_cash_was_read_is_counted_at_the_next_reading(rig):
    async def withdraw_first(request, send):
        rig.sim.transfer(rig.now, -20_000, 0)
        return await send(request)

    meddle(rig, "GET", withdraw_first, "activities")
    by_hand(rig, "buy", "SPY", 1)
    await rig.clock.sleep(100)
    assert not rig.engine.reconciler.balances.unexplained_usd


def test_a_fill_that_the_holdings_do_not_show_yet_need_not_have_cost_anything():
    fill = Activity("1", Decimal(-4000), symbol="QQQ", qty=Decimal(7))
    assert explained_cash(Decimal(0), [fill], {}, {}) == (0, 0)


def test_an_assignment_before_an_uneven_split_explains_its_cash():
    before, after = valued(600, SPY=1000, C605=-5), valued(400, SPY=750)
    assert explained_cash(Decimal(302_500), [], before, after) == (302_500, 0)


@buying(BTC, exit_confirm_s=5, tick_s=2)
async def test_the_marks_deny_a_wrong_quote_while_the_account_cannot_be_read(rig):
    async def throttled(request, send):
        raise Throttled("The rate limit is spent.")

    position = await paused_with_shares(rig)
    await rig.clock.sleep(10)
    meddle(rig, "GET", throttled, "/v2/account", ALWAYS)
    rig.sim.bad_tick(rig.now, BTC, 0.85, 30)
    await rig.clock.sleep(30)
    assert rig.position(position.id).closing is None


def quote(price, after_s=0):
    return Quote(Decimal(price), Decimal(price), AT + timedelta(seconds=after_s))


@pytest.mark.parametrize(("call", "believed"), [(20, 600), (1, 300)])
def test_a_denied_price_is_believed_only_once_an_option_follows_it(call, believed):
    checks = QuoteChecks()
    checks.take("SPY", quote(600))
    checks.take(CALL, quote(13))
    checks.take("SPY", quote(300, 1))
    checks.take(CALL, quote(13, 2))
    checks.take_marks({CALL: 13})
    checks.take(CALL, quote(call, 20))
    assert checks.believed["SPY"].mid == believed


@pytest.mark.parametrize(("mark", "believed"), [(13, False), (0.02, True)])
def test_a_lone_options_first_quote_below_its_intrinsic_value_needs_its_mark(mark, believed):
    checks = QuoteChecks()
    checks.take_marks({CALL: mark})
    checks.take("SPY", quote(600))
    checks.take(CALL, quote("0.01"))
    assert (CALL in checks.believed) == believed


@virtual
async def test_shares_are_not_sold_while_an_order_to_sell_their_call_may_still_fill(tmp_path):
    async with lane(tmp_path, COVERED) as rig:
        position = await rig.opened()
        [call] = position.option_legs
        rig.by_hand(("F", "buy_to_open"), qty=100)  # so that the broker would take both orders
        await rig.call(r.CLOSE, id=position.id, side="call", confirmed=True)
        await rig.until(lambda: rig.position(position.id).held == {"F": 200})
        rig.sim.conduct.cancel_s = 120
        client_id = rig.engine.gateway.next_id(rig.position(position.id), Purpose.ROLL)
        rig.by_hand((call.symbol, "sell_to_open"), limit="4.90", client_id=client_id)
        await rig.clock.sleep(1)
        await rig.call(r.CLOSE, id=position.id, confirmed=True)
        await rig.clock.sleep(60)
        assert rig.position(position.id).shares == 200
        await rig.clock.sleep(120)
        assert rig.position(position.id).closed_at
