"""An option's cost that the broker reports at a hundredth, or a hundred times over."""

from dataclasses import replace
from decimal import Decimal

from engine.domain.broker import Holding
from engine.execution.valuation import CostCheck
from tests.execution.stage import ALWAYS, SHORT, answers, asked, hold, idle, meddle, option

PUT = option(500)
ACTIVITIES = "/activities"


def reported(price, mark, entry=None, qty=2, symbol=PUT):
    size = Decimal(100 * qty)
    entry = entry and Decimal(entry)
    return Holding(symbol, Decimal(qty), size * Decimal(price), size * Decimal(mark), entry)


def cost_check(rig):
    rig.tap.requests.clear()
    return CostCheck(rig.clock, rig.engine.broker, rig.engine.journal, rig.engine.book)


def on_record(rig, *fills):
    rows = [
        {"id": str(id), "activity_type": "FILL", "symbol": symbol, "side": side}
        | {"qty": str(qty), "price": str(price)}
        for id, (side, qty, symbol, price) in enumerate(fills)
    ]
    meddle(rig, "GET", answers(200, rows), ACTIVITIES)


@idle()
async def test_a_cost_is_looked_into_only_if_it_is_doubtful_and_then_only_once(rig):
    await hold(rig)
    costs = cost_check(rig)
    plausible = (
        reported(2, 20),
        reported("0.01", "0.01"),
        reported(0, 2),
        Holding(PUT, Decimal(0), Decimal(4), Decimal(0)),
        Holding("SPY", Decimal(10), Decimal(60), Decimal(6000)),
        reported("0.02", 2, qty=-4, symbol=SHORT),  # Our own fills give its cost.
    )
    assert await costs.checked(plausible) == plausible
    assert not asked(rig, ACTIVITIES)

    wrong, right = (reported("0.02", 2, qty=-2),), (reported(2, 2, qty=-2),)
    assert await costs.checked(wrong) == await costs.checked(wrong) == right
    assert len(asked(rig, ACTIVITIES)) == 1
    assert rig.alarms == [
        "The broker gives SPY 17 Jun 500 P a cost of $4.00, which its other figures contradict. "
        "pounce counts $400."
    ]

    await costs.checked(())
    meddle(rig, "GET", answers(503, {}), ACTIVITIES, ALWAYS)
    assert await costs.checked(wrong) == right
    rig.tap.hook = None
    on_record(rig, ("sell", 2, PUT, "0.02"))
    assert await costs.checked(wrong) == wrong


@idle()
async def test_a_cost_is_judged_by_its_opening_fills_or_else_by_its_other_figures(rig):
    for holding, right, *fills in [
        (reported("0.009", "0.009"), "0.9"),  # No option trades under a cent.
        (reported("0.01", "0.2"), "0.01"),
        (reported("0.02", "1.01"), 2),
        (reported("0.02", 1), "0.02"),
        (reported(501, 5), "5.01"),  # It is over the strike, and over ten times the mark.
        (reported(500, 5), 500),
        (reported(600, 60, entry=1), 600),
        (reported(200, 2, entry=2), 2),
        (reported("0.02", 2, qty=1), "0.02", ("buy", 1, PUT, "0.02"), ("buy", 1, SHORT, 9)),
        (reported("0.02", 2), "0.02", ("buy", 3, PUT, "0.02"), ("sell", 1, PUT, 2)),
        (reported(200, 2, qty=20), 2, ("buy", 10, PUT, 1), ("buy", 10, PUT, 3)),
    ]:
        on_record(rig, *fills)
        corrected = replace(holding, cost_usd=holding.qty * 100 * Decimal(right))
        assert await cost_check(rig).checked((holding,)) == (corrected,)
