"""The lane, exits and shares that a restored position gets, from a new ledger or an older copy."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from engine.domain.exit_plan import ExitPlan
from engine.domain.legs import Leg, Side, closing
from engine.domain.signal import Signal
from engine.domain.structure import Structure
from engine.execution.outside import Outside
from engine.ledger.reader import LogRow
from engine.settings.loading import policy_of
from tests.execution.restore_stage import DEFAULTS, LEDGER, NOW, Records, ago, order, recover
from tests.execution.stage import LONG, SHORT, SPREAD, holding, option, vertical
from tests.execution.test_rolls import COVERED, PUT, WHEEL
from tests.execution.test_rolls import SPREAD as SPREAD_FILE
from tests.execution.values import buy, qty_changes, sell
from tests.ledger.test_ledger import DECISION

F_PUT, OLD_PUT = option(12, root="F"), option(12, day=12, root="F")
OLD_CALL, CALL, NEXT_CALL = (option(13, "C", day, "F") for day in (12, 17, 26))
COPY = Outside(ago(days=30))
FILES = {
    "put": PUT,
    "wheel": WHEEL,
    "covered": COVERED,
    "adopter": PUT | {"adopts": True},
    "signalled": SPREAD_FILE | {"width": 5, "signal": "breakout"},
    "plain": SPREAD_FILE | {"width": 5},
}
ALL_FILES = policy_of(FILES, lanes=tuple(FILES), spot_symbols=("F",))


def running(*lanes):
    return ALL_FILES.model_copy(update={"lanes": lanes})


@pytest.mark.parametrize(
    ("legs", "lanes", "lane"),
    [
        (buy("F"), ("put", "covered"), "covered"),
        (buy("F"), ("covered", "spot"), "spot"),
        (sell(F_PUT), ("covered",), "spread"),
        (sell(F_PUT), ("put", "adopter"), "adopter"),
        (sell(F_PUT), ("put", "adopter", "wheel"), "wheel"),
        (SPREAD, ("spread", "signalled", "plain"), "plain"),
    ],
)
def test_with_no_decision_it_goes_to_the_likeliest_lane_that_runs(tmp_path, legs, lanes, lane):
    broker = Records([order("1-entry-1", legs, 1)], {leg.symbol: leg.side.sign for leg in legs})
    assert recover(tmp_path, broker, policy=running(*lanes)).get(1).lane == lane


@pytest.mark.parametrize(
    ("symbol", "lane", "decided"),
    [("SPY", "breakout", True), ("QQQ", "breakout", False), ("SPY", "deleted", False)],
)
def test_its_decision_gives_its_lane_and_signal_and_its_row_is_kept(
    tmp_path, symbol, lane, decided
):
    signal = Signal(symbol, Structure.LONG_PUT, NOW, 600, 5, 605, 590, 50)
    intent = replace(DECISION.intent, underlying=symbol, signal=signal)
    decision = replace(DECISION, lane=lane, answer=replace(DECISION.answer, intent=intent))
    row = LogRow(1, ago(days=2), lane, "parked", "a put", "it waits", "rules", "f")

    def parked(ledger):
        ledger.add_decision(decision, None, DEFAULTS)
        ledger.add_to_log(row)

    found = recover(tmp_path, Records([order("1-entry-1", buy(LONG), 1)]), COPY, before=parked)
    position = found.get(1)
    assert (position.lane, position.signal) == ((lane, signal) if decided else ("spread", None))
    why = "restored from its orders at the broker"
    assert found.log == [replace(row, status="filled", reason=why)]


def covered_call(call, qty=1):
    return [
        order("1-entry-1", buy("F"), 100 * qty, "12", ago(days=10)),
        order("1-entry-2", sell(call), qty, "0.3", ago(days=10, seconds=-5)),
    ]


@pytest.mark.parametrize(
    ("held", "wheel"), [({F_PUT: -1}, False), ({"F": 100}, True), ({"F": 1}, True)]
)
def test_a_put_whose_lane_is_off_is_held_as_it_is(tmp_path, held, wheel):
    broker = Records([order("1-entry-1", sell(F_PUT), 1)], held)
    position = recover(tmp_path, broker).get(1)
    assert (position.held, position.exit_plan) == (held, ExitPlan(secured=True, wheel=wheel))


@pytest.mark.parametrize("shares", [100, 1])
def test_the_shares_of_a_put_that_is_no_wheels_are_left_to_be_sold(tmp_path, shares):
    history = [order("1-entry-1", sell(F_PUT), 1, "0.3")]
    history += [order("by hand", sell("F"), 99, "12", ago(hours=1))] * (shares == 1)
    position = recover(tmp_path, Records(history, {"F": shares}), policy=running("put")).get(1)
    assert (position.held, position.broken) == ({"F": shares}, True)
    assert (position.legs, position.opened_legs) == (sell(F_PUT), ())
    assert position.entry_price == Decimal("-0.3")


def test_a_rolled_spread_keeps_its_new_legs(tmp_path):
    old = vertical(600, 595, day=12)
    history = [
        order("1-entry-1", old, 1, at=ago(days=10)),
        order("1-roll-2", SPREAD + closing(old), 1, at=ago(days=5), closes=[x.symbol for x in old]),
    ]
    position = recover(tmp_path, Records(history, {SHORT: -1, LONG: 1})).get(1)
    assert (position.legs, position.opened_legs, position.rolls) == (SPREAD, old, 1)


def test_a_covered_call_claims_no_shares_that_the_broker_lacks(tmp_path):
    found = recover(tmp_path, Records(covered_call(CALL), {CALL: -1, "F": 60}))
    assert qty_changes(found.get(1)) == [("written off", "F", -40)]


def test_shares_that_may_have_been_called_away_are_left_for_the_reconciler_to_book(tmp_path):
    found = recover(tmp_path, Records(covered_call(OLD_CALL, 2), {"F": 100}))
    assert (found.held, found.outside.holdings) == ({1: {"F": 200, OLD_CALL: -2}}, {})


@pytest.mark.parametrize(("day", "held"), [(5, {"F": 100}), (3, {OLD_PUT: -1})])
def test_an_assignment_on_record_counts_unless_it_is_from_before_the_put(tmp_path, day, held):
    history = [order("1-entry-1", sell(OLD_PUT), 1, at=ago(days=10))]
    broker = Records(history, {"F": 100}, assignments=[(date(2026, 6, day), OLD_PUT)])
    assert recover(tmp_path, broker, policy=running("wheel")).held == {1: held}


def test_an_older_copy_takes_its_own_orders_from_five_minutes_before_it_was_made(tmp_path):
    another = replace(order("2-entry-1", buy(SHORT), 1), client_id="pounce-ffffffff-2-entry-1")
    history = [order("1-entry-1", buy(LONG), 1, at=ago(days=30, minutes=4)), another]
    found = recover(tmp_path, Records(history), COPY)
    assert (found.held, found.outside) == ({1: {LONG: 1}}, COPY)


def test_an_order_by_hand_uses_up_no_number(tmp_path):
    found = recover(tmp_path, Records([order("by hand", buy("F"), 1)]), COPY)
    assert (found.next_id, found.latches) == (1, {})


def test_the_second_of_two_positions_with_one_number_gets_the_next(tmp_path):
    first, second = order("7-entry-1", buy(LONG), 1), order("7-entry-1", buy(SHORT), 1)
    history = [first, replace(second, client_id=f"pounce-{LEDGER}-aaaaaa-7-entry-1")]
    assert recover(tmp_path, Records(history), COPY).held == {7: {LONG: 1}, 8: {SHORT: 1}}


def recorded(legs, qty=1, **terms):
    """A position as an older copy has it, before its orders."""
    return replace(holding(legs, qty, held={}), **{"opened_at": ago(days=10)} | terms)


def test_a_sale_of_shares_that_an_older_copy_lacks_proves_an_assignment(tmp_path):
    entry = order("1-entry-1", SPREAD, 1, at=ago(days=10))
    broker = Records([entry, order("1-exit-2", sell("SPY"), 100, "590")])
    position = recover(tmp_path, broker, COPY, ours=[(recorded(SPREAD, roll_by=NOW), entry)]).get(1)
    assert qty_changes(position) == [("assigned", SHORT, 1), ("assigned", "SPY", 100)]
    assert (position.held, position.roll_by) == ({LONG: 1}, NOW)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_roll_that_an_older_copy_lacks_is_no_longer_due(tmp_path, by_hand):
    """A close by hand before it is booked, and marked so that the reconciler does not repeat it."""
    new, qty = vertical(590, 585, day=26), 1 + by_hand
    entry = order("1-entry-1", SPREAD, qty, at=ago(days=10))
    history = [entry, order("1-roll-2", new + closing(SPREAD), 1, closes=(SHORT, LONG))]
    history += [order("by hand", closing(SPREAD), 1, at=ago(days=2))] * by_hand
    ours = [(recorded(SPREAD, qty, roll_by=NOW), entry)]
    found = recover(tmp_path, Records(history), COPY, ours=ours)
    position = found.get(1)
    assert (position.roll_by, set(position.legs), position.intact) == (None, set(new), True)
    assert list(found.outside.filled) == ["by hand"] * by_hand


def test_a_wheel_that_went_on_without_the_ledger_is_followed_to_its_last_sale(tmp_path):
    put = option(12, day=8, root="F")
    history = [
        order("1-entry-1", sell(put), 1, at=ago(days=10)),
        order("1-roll-2", sell(OLD_CALL), 1, at=ago(days=6)),
        order("1-roll-3", sell(CALL), 1, at=ago(hours=2)),
        order("1-roll-4", sell(NEXT_CALL), 1, at=ago(hours=1), status="canceled"),
    ]
    position = recover(tmp_path, Records(history), COPY, running("wheel")).get(1)
    assert qty_changes(position) == [
        ("assigned", put, 1),
        ("assigned", "F", 100),
        ("expired", OLD_CALL, 1),
    ]
    assert position.legs == (*sell(CALL), Leg("F", Side.BUY, 100))


def test_a_call_bought_back_by_hand_before_the_next_was_sold_is_booked_at_its_price(tmp_path):
    history = [
        *covered_call(CALL),
        order("by hand", buy(CALL), 1, "0.1", ago(days=3)),
        order("1-roll-3", sell(NEXT_CALL), 1),
    ]
    position = recover(tmp_path, Records(history), COPY, running("covered")).get(1)
    assert (qty_changes(position), position.adjustments[0].cash_usd) == (
        [("closed outside", CALL, 1)],
        -10,
    )
    assert position.held == {"F": 100, NEXT_CALL: -1}


@pytest.mark.parametrize(("status", "held"), [("canceled", {F_PUT: -1}), ("filled", {})])
def test_an_adopted_put_whose_roll_stopped_short_is_not_taken_for_assigned(tmp_path, status, held):
    adopted = replace(holding(sell(F_PUT), 1), underlying="F")
    broker = Records([order("1-roll-1", buy(F_PUT), 1, status=status, closes=(F_PUT,))])
    assert recover(tmp_path, broker, COPY, ours=[(adopted,)]).get(1).held == held
