from datetime import date, timedelta

import pytest

from engine.common.errors import BadInput
from engine.simulator.simulator import Simulator
from tests.simulator.customer import Customer, single

TUESDAY = date(2026, 6, 9)


def test_a_spot_shock_stays_and_a_vol_shock_fades(user):
    shocked = Customer()
    far = user.option(0, expiry=date(2026, 8, 7))
    shocked.sim.shock(user.now, spot_pct=-3, underlying="QQQ")
    shocked.sim.shock(user.now, vol_pct=50)
    assert shocked.quote("SPY") == user.quote("SPY")
    assert shocked.quote(far)[0] / user.quote(far)[0] > 1.2
    for each in (user, shocked):
        each.wait(45 * 86_400)
    assert float(shocked.quote(far)[0]) == pytest.approx(float(user.quote(far)[0]), abs=0.03)
    assert shocked.sim.market.spot("QQQ") == pytest.approx(0.97 * user.sim.market.spot("QQQ"))


def test_a_bad_tick_is_published_for_a_second_and_fills_nothing(user):
    bid, _ = user.quote(user.short)
    order = user.place(user.opening(1, "-2"))
    user.sim.bad_tick(user.now, user.short, 4)
    assert user.quote(user.short)[0] == 4 * bid
    user.wait(1)
    assert user.quote(user.short)[0] < 2 * bid
    assert order.status == "new"


def test_a_dropped_quote_is_absent_not_zero_and_holds_up_fills(user):
    user.sim.drop_quote(user.now, user.long, 30)
    order = user.place(user.opening(limit="-0.01"))
    assert user.quote(user.long) is None and order.status == "new"
    assert user.get("/v1beta1/options/snapshots", symbols=user.long)["snapshots"] == {user.long: {}}
    user.wait(30)
    assert user.quote(user.long) and order.status == "filled"


def test_the_broker_closes_one_leg_with_its_own_order(user):
    user.place(user.opening(2))
    ours = user.place(user.closing(2, "0.01"))
    theirs = user.sim.close_leg(user.now, user.short)
    user.wait(1)
    assert (ours.status, theirs.status, theirs.origin) == ("canceled", "filled", "broker")
    assert user.book.holdings == {user.long: 2}


def overnight(scenario, seed):
    user = Customer(seed, scenario=scenario)
    user.place(user.opening(2))
    user.wait_until(TUESDAY, 9, 30)
    return user


@pytest.mark.parametrize("seed", range(5))
def test_the_gap_and_the_assignment_happen_to_the_first_position(seed):
    gapped, assigned = overnight("gap-down", seed), overnight("assignment", seed)
    assert gapped.sim.market.spot("SPY") < gapped.strike - 5
    assert assigned.book.holdings == {assigned.long: 2, "SPY": 200}
    assert assigned.sim.market.spot("SPY") < assigned.strike


def test_nothing_fills_at_the_price_before_the_gap():
    user = Customer(scenario="gap-down")
    user.place(user.opening())
    user.wait_until(date(2026, 6, 8), 17)
    order = user.place(single("SPY", "buy"))
    user.wait_until(TUESDAY, 9, 30)
    assert order.fills[0].prices == (user.quote("SPY")[1],)


def test_the_outage_waits_for_a_fill_and_ends():
    user = Customer(scenario="outage")
    user.wait(1800)
    user.place(user.opening())
    seen = []
    for _ in range(4):
        seen.append(user.ask("/v2/clock").status)
        user.wait(25 * 60)
    assert seen == [200, 503, 503, 200]


def test_a_calm_market_has_narrower_days():
    def ranges(scenario):
        sim = Simulator(scenario=scenario)
        sim.advance(sim.opens_at + timedelta(days=14))
        _, _, highs, lows, *_ = sim.market.daily("SPY", TUESDAY, date.max).T
        return sum(highs - lows)

    assert ranges("calm") < 0.6 * ranges(None)


def test_an_unknown_scenario_names_the_known_ones():
    with pytest.raises(BadInput, match="gap-down"):
        Simulator(scenario="crash")


def test_a_reset_account_keeps_no_order_transfer_or_fee_of_the_old_one(user):
    user.place(user.opening())
    user.place(single("SPY", "buy", limit=round(0.99 * user.sim.market.spot("SPY"))))
    user.sim.transfer(user.now, 5000)
    user.sim.reset_account(user.now, "SIM-NEW")
    user.sim.shock(user.now, spot_pct=-5)
    user.wait(86_400)
    assert user.amount("cash") == user.amount("last_equity") == 100_000
    assert user.get("/v2/positions") == user.get("/v2/account/activities") == []
