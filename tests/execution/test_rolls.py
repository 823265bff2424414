"""Rolls, covered calls and the wheel, from the plan's rule to the simulator's own book."""

from dataclasses import replace
from datetime import time, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.api import registry as r
from engine.app.pace import EngineActivity
from engine.common.errors import BadInput
from engine.domain.client_id import Purpose
from engine.domain.leg_change import steps_between
from engine.domain.legs import Leg, Side, holdings
from engine.domain.payoff import payoff_of
from engine.domain.position import Closing
from engine.domain.regroup import as_opened
from engine.domain.structure import Structure
from engine.market.sessions import new_york
from tests.execution.stage import hold, option, vertical
from tests.long_runs import skip_to
from tests.rig import running, virtual

BASE = {"edge": "warn", "qty": 2, "open_positions": 1, "entries_per_day": 1, "dte": 18}
SPREAD = BASE | {"symbols": ["SPY"], "structure": "put_credit_spread", "short_delta": 0.25}
ROLLED = SPREAD | {"width": 5, "roll_dte": 10, "roll_max_debit": 2}
PUT = BASE | {"symbols": ["F"], "structure": "cash_secured_put", "short_delta": 0.35}
WHEEL = PUT | {"wheel": True}
COVERED = PUT | {"structure": "covered_call"}


def lane(folder, keys, **options):
    return running(folder, lanes=("own",), files={"own": keys}, **options)


async def go_to(rig, day, at="10:00"):
    await skip_to(rig, new_york(day, time.fromisoformat(at)))


async def roll_parked(rig, position):
    day = position.expiry - timedelta(position.exit_plan.roll_dte)
    await go_to(rig, day - timedelta(max(day.weekday() - 4, 0)))
    parked = await rig.parked()
    assert EngineActivity(rig.engine).needs_real_time
    assert rig.engine.approvals.parked[parked.id].position_id == position.id
    return parked


async def changed(rig, position):
    await rig.until(lambda: rig.position(position.id).legs != position.legs, within_s=900)
    return rig.position(position.id)


async def close_and_check(rig, position, cash_before):
    """Its one record holds all the cash that its trades moved at the broker."""
    if position.id in rig.engine.book.open:
        await rig.call(r.CLOSE, id=position.id, confirmed=True)
    closed = await rig.closed(position.id, within_s=900)
    assert closed.pnl_usd == rig.book.trade_cash_usd - cash_before
    assert not rig.engine.reconciler.drift
    return closed


def intents(post):
    return sorted(leg["position_intent"] for leg in post.get("legs", [post]))


ONE_ORDER = ["buy_to_close", "buy_to_open", "sell_to_close", "sell_to_open"]


@pytest.mark.parametrize(
    ("keys", "orders"),
    [
        (ROLLED, [ONE_ORDER]),
        (ROLLED | {"structure": "iron_condor"}, [ONE_ORDER, ONE_ORDER]),
        (PUT | {"roll_dte": 10, "roll_max_debit": 2}, [["buy_to_close"], ["sell_to_open"]]),
        (COVERED | {"roll_dte": 10, "roll_max_debit": 2}, [["buy_to_close"], ["sell_to_open"]]),
    ],
    ids=["vertical", "condor", "put", "covered"],
)
@virtual
async def test_a_roll_parks_and_keeps_the_position_and_its_credit(tmp_path, keys, orders):
    async with lane(tmp_path, keys) as rig:
        cash = rig.book.trade_cash_usd
        old = await rig.opened()
        parked = await roll_parked(rig, old)
        with pytest.raises(BadInput):
            await rig.approve(qty=1)
        worst = rig.engine.approvals.parked[parked.id].proposal.worst_price
        await rig.approve()
        new = await changed(rig, old)

        fills = [each for each in new.orders[len(old.orders) :] if each.filled_qty]
        posts = {each["client_order_id"]: each for each in rig.tap.posts}
        by_legs = {each.request.legs: intents(posts[each.request.client_id]) for each in fills}
        assert list(by_legs.values()) == orders
        paid = -sum(each.cash_usd for each in fills) / 200
        assert paid <= worst
        assert (new.qty, new.rolls, new.intact, new.roll_by) == (2, 1, True, None)
        assert new.expiry > old.expiry
        assert new.entry_price == old.entry_price + paid
        assert await rig.status_of(parked.id) == "filled"
        await close_and_check(rig, new, cash)


@pytest.mark.parametrize("fate", ["denied", "ignored", "no credit", "no roll left", "unfilled"])
@virtual
async def test_a_position_that_is_not_rolled_closes(tmp_path, fate):
    keys = {
        "no credit": {"roll_max_debit": 0},
        "no roll left": {"max_rolls": 0},
    }.get(fate, {})
    async with lane(tmp_path, ROLLED | keys) as rig:
        old = await rig.opened()
        if keys:
            day = old.expiry - timedelta(10)
            short = float(old.contracts[0].strike)
            rig.sim.steer(rig.now, "SPY", short - 3, new_york(day, time(9, 30)))
            await go_to(rig, day)
        else:
            parked = await roll_parked(rig, old)
        if fate == "denied":
            await rig.call(r.DENY, id=parked.id)
        elif fate == "unfilled":

            async def far_from_the_market(request, send):
                if request.method == "POST" and "-roll-" in request.body["client_order_id"]:
                    request.body["limit_price"] = "-4.90"
                return await send(request)

            rig.tap.hook = far_from_the_market
            await rig.approve()
        closed = await rig.closed(old.id, within_s=1500)
        assert closed.exit_rule == ("roll_dte" if fate == "no roll left" else "no_roll")
        assert (closed.legs, closed.rolls) == (old.legs, 0)


@virtual
async def test_legs_that_no_rule_can_roll_are_closed_without_waiting(tmp_path):
    async with running(tmp_path) as rig:
        await rig.call(r.PAUSE)
        position = await hold(rig, (*vertical(595, 590), Leg(option(640, "C"), Side.BUY)), qty=1)
        rig.engine.book.put(replace(position, roll_by=rig.now + timedelta(minutes=15)))
        assert (await rig.closed(position.id, within_s=60)).exit_rule == "no_roll"


@virtual
async def test_a_parked_roll_is_voided_when_its_position_changes(tmp_path):
    async with lane(tmp_path, ROLLED) as rig:
        old = await rig.opened()
        parked = await roll_parked(rig, old)
        await rig.call(r.CLOSE, id=old.id, qty=1, confirmed=True)
        assert await rig.status_of(parked.id) == "voided"
        await rig.until(lambda: rig.position(old.id).qty == 1)
        assert (await rig.parked()).qty == 1


@virtual
async def test_a_covered_call_buys_its_shares_first_and_keeps_them_for_the_next_call(tmp_path):
    async with lane(tmp_path, COVERED | {"profit_target_pct": 50}) as rig:
        cash = rig.book.trade_cash_usd
        first = await rig.opened()
        assert (rig.tap.posts[0]["symbol"], rig.tap.posts[0]["qty"]) == ("F", "200")
        assert first.shares == 200
        assert first.entry_price == -first.cash_usd / 200 <= first.worst_price
        assert as_opened(first).entry_price == first.entry_price

        day = rig.sim.market.timeline[rig.sim.market.index + 3].day
        rig.sim.steer(rig.now, "F", float(first.share_price) * 0.93, new_york(day, time(9, 30)))
        await go_to(rig, day)
        shares = await changed(rig, first)
        assert (shares.held, shares.orders[-1].rule) == ({"F": 200}, "profit_target")
        assert f"shares of #{first.id}" in (await rig.call(r.WHY))[0].summary
        await rig.approve()
        second = await changed(rig, shares)
        assert (second.qty, second.shares, second.rolls) == (2, 200, 0)

        await rig.call(r.CLOSE, id=first.id, qty=1, confirmed=True)
        await rig.until(lambda: not rig.position(first.id).closing)
        assert rig.position(first.id).held == holdings(second.legs, 1)
        await close_and_check(rig, second, cash)


async def expire_at(rig, position, price):
    rig.sim.steer(rig.now, position.underlying, price, new_york(position.expiry, time(12)))
    await go_to(rig, position.expiry, "15:05")
    await go_to(rig, position.expiry + timedelta(4))


@pytest.mark.parametrize("shadow", [False, True])
@virtual
async def test_a_wheel_is_one_record_from_the_put_until_the_shares_are_called_away(
    tmp_path, shadow
):
    async with lane(tmp_path, WHEEL, shadow=shadow) as rig:
        cash, book = rig.book.trade_cash_usd, rig.engine.shadow_book if shadow else rig.engine.book
        put = (await rig.until(lambda: [*book.open.values()]))[0] if shadow else await rig.opened()
        strike = put.contracts[0].strike
        await expire_at(rig, put, float(strike) - 0.4)
        await rig.until(lambda: book.open[put.id].shares == 200, within_s=900)
        if not shadow:
            await rig.approve()
        await rig.until(lambda: book.open[put.id].contracts, within_s=900)
        covered = book.open[put.id]
        call = covered.contracts[0]
        assert covered.share_price == strike <= call.strike
        assert covered.net_share_price == strike + put.entry_price

        await expire_at(rig, covered, float(call.strike) + 1)
        await rig.until(lambda: put.id not in book.open, within_s=900)
        closed = book.get(put.id) if shadow else await close_and_check(rig, covered, cash)
        if closed:  # A shadow position is forgotten after the day on which it closed.
            assert closed.pnl_usd == 200 * (call.strike - covered.entry_price)
        await rig.until(lambda: book.open or rig.engine.approvals.parked, within_s=900)
        assert bool(rig.tap.posts) != shadow


@virtual
async def test_a_wheel_that_is_assigned_in_part_keeps_both_and_a_plain_put_sells_its_shares(
    tmp_path,
):
    for name, keys in (("wheel", WHEEL), ("put", PUT)):
        (tmp_path / name).mkdir()
        async with lane(tmp_path / name, keys) as rig:
            put = await rig.opened()
            rig.sim.assign(rig.now, put.legs[0].symbol, 1)
            await rig.clock.sleep(300)
            kept = {put.legs[0].symbol: -1, "F": 100} if keys is WHEEL else {}
            assert rig.position(put.id).held == kept


def legs_of(structure, day, start, step):
    shape = structure.shape
    options = [
        Leg(
            f"F2706{day}{right.letter}{1000 * (50 + outward * (start + at * step)):08d}",
            Side.BUY if ratio > 0 else Side.SELL,
            abs(ratio),
        )
        for right in shape.rights
        for outward in [1 if right == "call" else -1]
        for at, ratio in enumerate(shape.ratios)
    ]
    return (*options, *[Leg("F", Side.BUY, shape.shares)] * bool(shape.shares))


PLACES = st.tuples(st.sampled_from([11, 18]), st.integers(0, 4), st.integers(1, 3))


@given(
    st.sampled_from([each for each in Structure if each.shape.ratios]), st.none() | PLACES, PLACES
)
def test_no_order_of_a_change_uncovers_a_short_and_together_they_reach_the_new_legs(
    structure, before, after
):
    old, new = legs_of(structure, *before) if before else (), legs_of(structure, *after)
    held = holdings(old)
    for step in steps_between(old, new):
        symbols = [leg.symbol for leg in step.legs]
        assert len(set(symbols)) == len(symbols) <= 4
        assert len(symbols) == 1 or "F" not in symbols
        for symbol, qty in holdings(step.legs, step.size).items():
            assert held.get(symbol, 0) == (-qty if symbol in step.closes else 0)
            held[symbol] = held.get(symbol, 0) + qty
        collateral = payoff_of(held).collateral_usd
        most = sum(payoff_of(each).collateral_usd for each in (old, new))
        assert collateral is not None
        assert Decimal(0) <= collateral <= most
    assert {symbol: qty for symbol, qty in held.items() if qty} == holdings(new)


@virtual
async def test_a_roll_that_fills_as_the_close_before_expiry_begins_keeps_its_new_legs(tmp_path):
    async with lane(tmp_path, ROLLED) as rig:
        position = await rig.opened()
        await roll_parked(rig, position)
        rig.sim.conduct.hold = True
        await rig.approve()
        await rig.until(lambda: rig.book.working)
        rig.sim.conduct.cancel_loses = True
        closing = Closing("expiry", Purpose.EXPIRY, rig.now)
        rig.engine.book.put(replace(rig.position(position.id), closing=closing))
        rolled = await changed(rig, position)
        rig.sim.conduct.hold = False
        await rig.clock.sleep(60)
        assert (rig.position(position.id).held, rolled.closing) == (holdings(rolled.legs, 2), None)
