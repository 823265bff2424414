"""A butterfly whose far wing has no bid closes at no more than holding it can cost."""

import pytest

from engine.domain.client_id import Purpose
from engine.domain.legs import CENT, Leg, Side, closing
from engine.domain.position import Closing
from engine.execution.exit_orders import exit_limit, width_of
from tests.execution.stage import LONG, SPREAD, close, exits, idle, option
from tests.execution.test_ratios import buy


@pytest.mark.parametrize(
    ("strikes", "right", "bound"),
    [((605, 610, 615), "C", CENT), ((595, 590, 585), "P", CENT), ((605, 610, 620), "C", 5)],
)
def test_the_rest_of_a_butterfly_has_the_bound_of_the_whole(strikes, right, bound):
    near, body, far = (option(strike, right) for strike in strikes)
    opened = Leg(near, Side.BUY), Leg(body, Side.SELL, 2), Leg(far, Side.BUY)
    assert width_of(closing(opened[:2]), opened) == bound
    assert width_of((Leg(body, Side.BUY),), opened) is None
    assert width_of((Leg(near, Side.SELL),), opened) is None


def test_a_spreads_long_leg_that_is_left_alone_and_unquoted_is_sold_at_market_not_at_a_debit():
    assert exit_limit((Leg(LONG, Side.SELL),), {}, 0, 3, opened=SPREAD) is None


@idle()
async def test_a_stop_on_a_butterfly_with_no_bid_for_its_wing_never_goes_at_market(rig):
    near, body, far = (option(strike, "C") for strike in (605, 615, 625))
    legs = Leg(near, Side.BUY), Leg(body, Side.SELL, 2), Leg(far, Side.BUY)
    await buy(rig, legs, 3)
    while rig.engine.feed.quotes[far].bid:
        rig.sim.shock(rig.now, -0.3)
        await rig.clock.sleep(10)
    rig.sim.conduct.hold = True
    rig.engine.book.begin_exit(rig.position(1), Closing("stop_loss", Purpose.EXIT, rig.now), "")
    await rig.clock.sleep(100)
    limits = [o.request.limit for o in exits(rig) if o.request.legs == closing(legs[:2])]
    assert limits and all(limit is not None and limit <= CENT for limit in limits)
    await close(rig)
    await rig.until(lambda: exits(rig)[-1].request.limit is None)
