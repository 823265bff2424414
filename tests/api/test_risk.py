"""`risk` and a position's explained P&L, on a real engine."""

from datetime import timedelta

import pytest
from msgspec.structs import astuple

from console.cli.commands import build_parser
from console.cli.declare import arguments
from console.cli.show.by_type import SHOW
from engine.api import registry as r
from engine.brokers.alpaca.wire import Request
from engine.brokers.protocols import Unclear
from engine.common.errors import BadInput, PounceError
from engine.domain.payoff import payoff_of
from engine.simulator.simulator import Simulator
from tests.benchmarks.stage import open_by_hand, spreads
from tests.execution.test_rolls import COVERED, ROLLED, SPREAD, changed, go_to, lane, roll_parked
from tests.rig import running, virtual


def buy(rig, symbol, qty):
    body = {"symbol": symbol, "qty": str(qty), "side": "buy", "type": "market"}
    body["time_in_force"] = "gtc" if "/" in symbol else "day"
    reply = rig.sim.handle(Request("trading", "POST", "/v2/orders", body=body), rig.now)
    assert reply.status == 200, reply.body


async def held_outside(rig, **holdings):
    for symbol, qty in holdings.items():
        buy(rig, symbol, qty)
    await rig.until(lambda: len(rig.engine.book.outside_holdings) == len(holdings))
    return {each.symbol: float(each.value_usd) for each in rig.engine.book.outside_holdings}


async def explained(rig, id):
    detail = await rig.call(r.POSITION, id=id)
    parts = detail.attribution
    assert sum(round(100 * usd) for usd in astuple(parts)[1:]) == round(100 * detail.position.pnl)
    return parts


@virtual
async def test_a_spread_gains_nothing_at_zero_and_its_payoff_at_expiry(tmp_path):
    async with running(tmp_path, noise=None) as rig:
        position = await rig.opened()
        view, feed = await rig.call(r.RISK), rig.engine.feed
        [shown] = await rig.call(r.POSITIONS)
        assert view.pnl == 0 == view.grid[view.moves.index(0)][view.vols.index(0)]
        assert view.beta_delta == pytest.approx(shown.greeks.delta, rel=0.02)
        assert not view.stale
        account = rig.engine.reconciler.account
        assert view.buying_power_used + view.buying_power_free == pytest.approx(
            float(account.equity_usd)
        )
        assert view.buying_power_used == pytest.approx(shown.max_loss, rel=0.1)

        spot = feed.quotes[position.underlying].mid
        up, down = [(await rig.call(r.RISK, move=move)).pnl for move in (0.1, -0.1)]
        assert up - down == pytest.approx(view.beta_delta * float(spot) * 0.002, rel=0.02)
        assert (await rig.call(r.RISK, vol=0.2)).pnl == pytest.approx(view.vega / 5, rel=0.1)
        assert (await rig.call(r.RISK, days=1)).pnl == pytest.approx(view.theta, rel=0.25)

        worth = sum(100 * qty * feed.quotes[symbol].mid for symbol, qty in position.held.items())
        for move in (-100, -10, 0, 10):
            payoff = payoff_of(position.held).value_usd(spot * (100 + move) / 100)
            for days in (*view.expiry_days, 400):
                found = await rig.call(r.RISK, move=move, vol=20, days=days, position=position.id)
                assert found.pnl == pytest.approx(float(payoff - worth), abs=0.01)

        rig.sim.outage(rig.now, 600)
        await rig.clock.sleep(180)
        view = await rig.call(r.RISK)
        assert view.stale
        assert view.age_s > 170


@virtual
async def test_holdings_that_are_not_ours_move_by_their_betas_or_alike(tmp_path):
    async with running(tmp_path, sim=Simulator(0), lanes=()) as rig:
        empty = await rig.call(r.RISK, move=-5)
        assert (empty.pnl, empty.beta_delta, empty.buying_power_used) == (0, 0, 0)
        worth = await held_outside(rig, AAPL=100, SPY=10, **{"BTC/USD": 0.01})
        view = await rig.call(r.RISK, move=-5)
        betas = {row.underlying: row.beta for row in view.rows if row.underlying}
        assert betas.keys() == worth.keys()
        assert betas["SPY"] == 1 != betas["AAPL"]
        weighted = sum(usd * betas[symbol] for symbol, usd in worth.items())
        assert view.by_beta
        assert view.pnl == view.rows[0].down == pytest.approx(-0.05 * weighted, abs=0.01)
        assert view.beta_delta == pytest.approx(weighted / (worth["SPY"] / 10))
        alike = await rig.call(r.RISK, move=-5, vol=30, days=9, alike=True, lane="not ours")
        assert alike.pnl == pytest.approx(-0.05 * sum(worth.values()), abs=0.01)
        one = await rig.call(r.RISK, move=10, symbol="aapl")
        assert one.pnl == pytest.approx(0.1 * worth["AAPL"], abs=0.01)


@virtual
async def test_a_beta_that_cannot_be_read_is_unknown_and_is_not_asked_for_at_each_call(tmp_path):
    async def no_bars(request, send):
        if "bars" in request.path:
            raise Unclear("No bars.")
        return await send(request)

    async with running(tmp_path, sim=Simulator(0), lanes=()) as rig:
        worth = await held_outside(rig, AAPL=100)
        rig.tap.hook = no_bars
        view, asked = await rig.call(r.RISK, move=-5), len(rig.tap.requests)
        assert (view.beta_delta, view.rows[0].beta, view.rows[0].down) == (None, None, None)
        assert not view.by_beta
        assert view.pnl == pytest.approx(-0.05 * worth["AAPL"], abs=0.01)
        assert "No beta for AAPL" in "\n".join(SHOW[r.RiskView](view))
        await rig.call(r.RISK)
        assert len(rig.tap.requests) == asked
        rig.tap.hook = None
        await rig.clock.sleep(61)
        assert (await rig.call(r.RISK)).beta_delta


@virtual
async def test_a_position_with_no_price_is_named_and_makes_the_totals_unknown(tmp_path):
    async with running(tmp_path) as rig:
        position = await rig.opened()
        del rig.engine.feed.quotes[position.legs[1].symbol]
        view = await rig.call(r.RISK, move=-5)
        assert (view.pnl, view.beta_delta, view.theta, view.vega) == (None,) * 4
        assert len(view.left_out) == 1
        assert not any(map(any, view.grid))


@virtual
async def test_shadow_positions_are_counted_apart(tmp_path):
    async with running(tmp_path, shadow=True) as rig:
        id = min(await rig.until(lambda: rig.engine.shadow_book.open, within_s=900))
        await rig.clock.sleep(15)
        real = await rig.call(r.RISK, move=-5)
        assert (real.pnl, real.beta_delta, len(real.notes)) == (0, 0, 1)
        for scope in ({"shadow": True}, {"position": id}, {"lane": "spread"}):
            view = await rig.call(r.RISK, move=-5, **scope)
            assert view.pnl
            assert view.title.startswith("SHADOW")
        assert (await explained(rig, id)).unknown == 0
        for wrong in ({"move": float("nan")}, {"vol": 501}, {"days": -1}, {"lane": "other"}):
            with pytest.raises(BadInput):
                await rig.call(r.RISK, **wrong)
        with pytest.raises(PounceError, match="999"):
            await rig.call(r.RISK, position=999)


@pytest.mark.parametrize("typed", ["--move -5 --vol -.5", "--move -5% --vol=-0.5%"])
def test_the_command_line_reads_negative_moves(typed):
    given = build_parser(["risk"]).parse_args(["risk", *typed.split()])
    assert arguments(r.WhatIf, given) == r.WhatIf(move=-5, vol=-0.5)


@virtual
async def test_pnl_is_explained_through_a_fall_a_restart_and_a_roll(tmp_path):
    async with lane(tmp_path, ROLLED, noise=None) as rig:
        old = await rig.opened()
        new = await explained(rig, old.id)
        assert (new.earlier, new.unknown) == (0, 0)
        assert abs(new.price) + abs(new.time) < 10
        assert new.rest < 0

        foreseen = await rig.call(r.RISK, position=old.id, move=-0.5)
        rig.sim.shock(rig.now, -0.5)
        await rig.restart()
        await rig.clock.sleep(20)
        fallen = await explained(rig, old.id)
        assert fallen.since == new.since
        assert fallen.price - new.price == pytest.approx(foreseen.pnl, rel=0.2)

        await roll_parked(rig, old)
        before = await explained(rig, old.id)
        assert before.time > 10
        pnl = (await rig.call(r.POSITION, id=old.id)).position.pnl
        await rig.approve()
        await changed(rig, old)
        await rig.clock.sleep(15)
        rolled = await explained(rig, old.id)
        assert rolled.since > new.since + timedelta(1)
        assert rolled.earlier == pytest.approx(pnl, abs=40)
        assert abs(rolled.time) < 1


@pytest.mark.parametrize("keys", [SPREAD, COVERED])
@virtual
async def test_a_part_that_is_closed_has_its_own_line(tmp_path, keys):
    async with lane(tmp_path, keys, noise=None) as rig:
        position = await rig.opened()
        await go_to(rig, rig.now.date() + timedelta(1))
        whole = await explained(rig, position.id)
        assert (whole.earlier, whole.unknown) == (0, 0)
        await rig.call(r.CLOSE, id=position.id, qty=1, confirmed=True)
        await rig.until(lambda: rig.position(position.id).qty == 1)
        await rig.until(lambda: not rig.position(position.id).closing)
        half = await explained(rig, position.id)
        assert half.time == pytest.approx(whole.time / 2, rel=0.1)
        assert half.earlier
        assert -20 < half.rest <= 0


@virtual
async def test_what_an_adopted_position_had_already_made_is_not_known(tmp_path):
    async with running(tmp_path, sim=Simulator(0, noise=None), lanes=()) as rig:
        open_by_hand(rig.sim, rig.clock, *next(spreads(rig.sim)))
        rig.sim.shock(rig.now, -0.5)
        await rig.until(lambda: rig.engine.book.outside_holdings)
        await rig.clock.sleep(20)
        outside = await rig.call(r.RISK, move=-5)
        await rig.call(r.ADOPT, confirmed=True)
        assert (await rig.call(r.RISK, move=-5)).pnl == pytest.approx(outside.pnl, abs=1)
        await rig.clock.sleep(15)
        parts = await explained(rig, *rig.engine.book.open)
        assert parts.unknown < 0
        assert abs(parts.price) < 2
