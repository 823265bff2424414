"""The fault runs' checks raise no false violation."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from random import Random

import pytest

from engine.brokers.alpaca.wire import Request
from engine.common.clock import SteppedClock
from engine.domain.client_id import Purpose
from engine.domain.position import Closing
from engine.faults.checks import check_end
from engine.faults.figure_checks import check_exit
from engine.faults.stop_checks import fall_past_stop
from engine.faults.world import World, prefix_of
from engine.settings.loading import policy_of
from engine.simulator.corporate_actions import split
from tests.events.test_splits import holding_gld, next_morning, paused_with_shares
from tests.execution.spot_stage import BTC, bought, buying
from tests.execution.test_rolls import COVERED, lane
from tests.rig import virtual


@buying(BTC, auto_approve_usd=0, broker_stops=False)
async def test_dust_that_the_broker_sells_later_is_in_no_positions_pnl(rig):
    position = await bought(rig)
    dust = position.asset.least_qty * Decimal("0.9")
    with_dust = rig.engine.gateway.next_id(position, "operator")
    body = {"symbol": BTC, "side": "sell", "qty": f"{position.qty - dust:.9f}", "type": "market"}
    body |= {"time_in_force": "gtc", "client_order_id": with_dust}
    rig.sim.handle(Request("trading", "POST", "/v2/orders", body=body), rig.now)
    await rig.closed(position.id)
    assert rig.sim.close_leg(rig.now, BTC).filled_qty > 0
    await rig.clock.sleep(90)
    await rig.ledger.flush()
    policy = policy_of(lanes=("spot",), spot_symbols=(BTC,), auto_approve_usd=1e6)
    world = World(Random(0), rig.sim, rig.clock, policy, rig.folder)
    world.opened[prefix_of(position)] = position
    check_end(world)
    assert world.violations == []
    rig.book.trade_cash_usd += Decimal("0.10")
    check_end(world)
    assert [text[:6] for text in world.violations] == ["P&L is"]


@pytest.mark.parametrize("adjusted", [True, False])
@holding_gld
async def test_a_fall_past_the_stop_is_a_fall_after_a_split_too(rig, adjusted):
    rig.configure(broker_stops=False)
    id = (await paused_with_shares(rig)).id
    split(rig.sim, "GLD", 4, announced=False, adjusts_account=adjusted)
    await next_morning(rig, after_s=30)
    before = rig.sim.market.spot("GLD")
    fall_past_stop(World(Random(0), rig.sim, rig.clock, policy_of(), rig.folder), rig.position(id))
    assert rig.sim.market.spot("GLD") / before == pytest.approx(0.6 * 0.92, rel=0.05)
    assert (await rig.closed(id, within_s=240)).exit_rule == "stop_loss"


@pytest.mark.parametrize("move_pct", [0, -60])
@virtual
async def test_a_stop_on_kept_shares_is_judged_after_their_call_has_expired(tmp_path, move_pct):
    async with lane(tmp_path, COVERED | {"stop_pct": 40}) as rig:
        position = await rig.opened()
        later = SteppedClock(rig.now + (position.expiry - rig.now.date()) + timedelta(days=4))
        rig.sim.shock(later.now(), move_pct, underlying="F")
        world = World(Random(0), rig.sim, later, policy_of(), rig.folder)
        closing = Closing("stop_loss", Purpose.EXIT, later.now())
        check_exit(world, replace(position, closing=closing), later.now(), {})
        assert bool(world.violations) == (move_pct == 0)
