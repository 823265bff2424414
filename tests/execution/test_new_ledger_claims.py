"""What a new ledger takes as its own, what it leaves to the operator, and what it says."""

from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import pytest

from engine.domain.legs import closing, holdings
from engine.execution.outside import Outside
from engine.ledger.reader import LogRow
from tests.execution.restore_stage import NOW, PAUSED, Records, ago, order, recover
from tests.execution.stage import LONG, NAME, SHORT, SPREAD, holding, option, vertical
from tests.execution.values import buy, qty_changes, sell

BTC, LTC, CALL = "BTC/USD", "LTC/USD", option(615, "C")
WHY = "restored from its orders at the broker"
LOST = (
    "The broker has orders of pounce's that the ledger lacked, so the ledger was lost, reset or "
    "is an older copy. {} If another pounce is running on this account, stop it." + PAUSED
)


def test_each_restored_position_keeps_its_number_and_is_logged_and_named_in_one_alarm(tmp_path):
    history = [
        order("7-entry-1", SPREAD, 4, at=ago(days=2)),
        order("7-operator-2", closing(SPREAD), 1),
        order("9-entry-1", buy("GLD"), 5, at=ago(hours=1), status="new"),
    ]
    found = recover(tmp_path, Records(history, {SHORT: -3, LONG: 3}))
    assert found.held == {7: {SHORT: -3, LONG: 3}, 9: {}}
    assert found.log == [
        LogRow(7, ago(days=2), "spread", "filled", f"{NAME} ×3", WHY, "pounce", ""),
        LogRow(9, ago(hours=1), "spot", "filled", "GLD ×5", WHY, "pounce", ""),
    ]
    assert (found.told, found.events[0]) == (
        [(7, WHY), (9, WHY)],
        ("position", 7, f"{NAME} ×3 {WHY}"),
    )
    owned = f"pounce owns these again, and their exits run: #7 {NAME} ×3; #9 GLD ×5."
    assert found.alarms == {"restored": LOST.format(owned)}
    assert found.latches == {"pause": "the ledger did not know all that the account holds"}
    assert found.outside == Outside(NOW)


def test_a_working_entry_is_owned_though_the_account_holds_nothing(tmp_path):
    found = recover(tmp_path, Records([order("1-entry-1", SPREAD, 4, status="new")]))
    assert found.get(1).pending_qty == 4


def stopped_out(at):
    return [
        order("1-entry-1", buy("GLD"), 5, at=ago(days=21), status="canceled"),
        order("1-entry-2", buy("GLD"), 5, "300", ago(days=20)),
        replace(order("1-stop-3", sell("GLD"), 5, "280", ago(days=19), stop=281), updated_at=at),
    ]


def test_a_position_that_its_stop_closed_this_week_is_restored_with_its_loss(tmp_path):
    found = recover(tmp_path, Records(stopped_out(ago(days=7, seconds=-1))))
    position = found.get(1)
    assert (position.pnl_usd, position.exit_rule, found.held) == (-100, "broker_stop", {})
    assert (position.closed_at, found.log[0].status) == (position.orders[2].at, "closed")
    assert found.alarms == {"restored": LOST.format("Their positions are closed.")}


def test_one_that_its_stop_closed_a_week_ago_is_not(tmp_path):
    found = recover(tmp_path, Records(stopped_out(ago(days=7))))
    assert (found.get(1), found.outside, found.alarms) == (None, None, {})


@pytest.mark.parametrize(("age_s", "held"), [(44, {1: {CALL: 1}}), (45, {})])
def test_a_fill_that_the_holdings_do_not_show_is_believed_for_45_s(tmp_path, age_s, held):
    history = [order("1-entry-1", buy(CALL), 1, at=ago(seconds=age_s))]
    assert recover(tmp_path, Records(history, {"F": 1})).held == held


@pytest.mark.parametrize(
    ("name", "status", "after_s", "shares"),
    [
        ("by hand", "filled", 1, 2),
        ("by hand", "filled", 0, 1),
        ("by hand", "canceled", 1, 1),
        ("2-entry-1", "filled", 1, 1),
    ],
)
def test_holdings_are_read_again_only_if_anothers_order_filled_since(
    tmp_path, name, status, after_s, shares
):
    late = order(name, buy("GLD"), 1, at=NOW + timedelta(seconds=after_s), status=status)
    broker = Records([order("1-entry-1", buy(CALL), 1), late], {"F": 1}, held_next={"F": 2})
    assert recover(tmp_path, broker).outside.holdings == {"F": shares}


def test_the_operators_options_are_set_aside_first_and_named(tmp_path):
    history = [order("1-entry-1", buy(CALL), 2), order("by hand", buy(CALL), 1)]
    found = recover(tmp_path, Records(history, {CALL: 1, LONG: 3}))
    assert (found.held, found.outside.holdings) == ({}, {CALL: 1, LONG: 3})
    assert found.alarms == {
        "unowned": "This ledger is new to an account that pounce has traded, and no order of "
        f"pounce's explains {CALL}, {LONG}. They have no exits until you `adopt` them.{PAUSED}"
    }


def test_options_in_an_account_that_pounce_never_traded_are_named_and_pause_nothing(tmp_path):
    found = recover(tmp_path, Records([], {SHORT: -1, LONG: 1, "F": 5}))
    assert (found.outside, found.latches) == (None, {})
    assert found.alarms == {
        "unowned": f"This ledger is new, and the account holds {SHORT}, {LONG}, which pounce did "
        "not open. They have no exits until you `adopt` them, even if you did so before."
    }


def test_what_the_book_holds_is_not_claimed_twice_and_keeps_its_number(tmp_path):
    broker = Records([order("1-entry-1", SPREAD, 1)], {SHORT: -5, LONG: 5})
    found = recover(tmp_path, broker, ours=[(holding(SPREAD, 4),)])
    assert found.held == {1: {SHORT: -4, LONG: 4}, 2: {SHORT: -1, LONG: 1}}
    assert found.outside.holdings == {}


def test_the_newest_of_positions_in_the_same_contracts_gets_them(tmp_path):
    history = [order(f"{id}-entry-1", SPREAD, 1, at=ago(days=5 - id)) for id in (1, 2, 3)]
    assert list(recover(tmp_path, Records(history, {SHORT: -2, LONG: 2})).held) == [2, 3]


def test_shares_that_an_assigned_call_has_netted_away_keep_their_owner(tmp_path):
    calls = vertical(620, 625, "C")
    history = [order("1-entry-1", calls, 1, at=ago(days=2)), order("2-entry-1", buy("SPY"), 100)]
    found = recover(tmp_path, Records(history, {calls[1].symbol: 1}))
    assert (list(found.held), found.held[2], found.outside.holdings) == ([1, 2], {"SPY": 100}, {})


def test_our_own_shares_are_not_taken_for_what_became_of_a_spread(tmp_path):
    history = [order("1-entry-1", SPREAD, 1), order("2-entry-1", buy("SPY"), 100)]
    assert recover(tmp_path, Records(history, {"SPY": 100})).held == {2: {"SPY": 100}}


@pytest.mark.parametrize(("day", "ours"), [(8, True), (7, False)])
def test_shares_are_put_down_to_an_expiry_for_a_week(tmp_path, day, ours):
    history = [order("1-entry-1", vertical(595, 590, day=day), 1, at=ago(days=20))]
    found = recover(tmp_path, Records(history, {"SPY": 100}))
    assert (bool(found.held), found.outside.holdings) == (ours, {} if ours else {"SPY": 100})


def half_closed(id=1, leg=0, **terms):
    """Two spreads, of which one contract of one leg has been closed."""
    legs = vertical(595, 590, **terms)
    entry = order(f"{id}-entry-1", legs, 2, at=ago(days=20))
    return [entry, order(f"{id}-exit-2", (legs[leg].opposite,), 1, at=ago(days=19))]


def test_a_broken_spread_is_owned_if_an_assignment_explains_what_is_held(tmp_path):
    found = recover(tmp_path, Records(half_closed(), {LONG: 2, "SPY": 100}))
    assert (found.held, list(found.alarms)) == ({1: {LONG: 2, "SPY": 100}}, ["restored"])
    assert qty_changes(found.get(1)) == [("assigned", SHORT, 1), ("assigned", "SPY", 100)]


@pytest.mark.parametrize(
    ("closes", "shares", "ours"),
    [
        ({date(2026, 6, 12): 580}, -100, True),  # Two long puts, less one short.
        ({date(2026, 6, 12): 592}, 100, True),
        ({date(2026, 6, 12): 580}, -300, False),
        (None, 100, False),
    ],
)
def test_a_broken_spread_is_owned_if_its_expiry_explains_the_shares(tmp_path, closes, shares, ours):
    found = recover(tmp_path, Records(half_closed(day=12), {"SPY": shares}, closes=closes))
    held = {"SPY": shares}
    assert (found.held, found.outside.holdings) == (({1: held}, {}) if ours else ({}, held))
    assert list(found.alarms) == ["restored" if ours else "unclear"]


def test_positions_whose_options_have_gone_each_get_the_shares_that_were_theirs(tmp_path):
    puts, calls = vertical(595, 590, day=10), vertical(620, 625, "C", day=12)
    history = [
        order("1-entry-1", puts, 2, at=ago(days=7)),
        order("2-entry-1", calls, 3, at=ago(days=4)),
        order("3-entry-1", buy("SPY"), 10, "600"),
        order("4-entry-1", vertical(595, 590, day=15), 1),
        order("5-entry-1", buy("QQQ260611C00500000"), 1, at=ago(days=6)),
    ]
    held = {"SPY": -90, option(595, day=15): -1, option(590, day=15): 1}
    closes = {date(2026, 6, day): 600 for day in (10, 12, 15)}
    assignments = [(date(2026, 6, 7), puts[0].symbol), *[(date(2026, 6, 11), calls[0].symbol)] * 2]
    found = recover(tmp_path, Records(history, held, assignments=assignments, closes=closes))
    assert [found.get(id).shares for id in (1, 2, 3, 4)] == [100, -200, 10, 0]
    assert (found.get(4).qty, found.outside.holdings) == (1, {})


@pytest.mark.parametrize(("age_s", "booked"), [(45, True), (44, False)])
def test_assigned_shares_that_another_sold_are_booked_at_that_price(tmp_path, age_s, booked):
    entry = order("1-entry-1", SPREAD, 2, at=ago(seconds=age_s))
    history = [entry, order("by hand", sell("SPY"), 100, "591", at=ago(seconds=5))]
    found = recover(tmp_path, Records(history, {LONG: 2, "SPY": 100}))
    sales = [each.cash_usd for each in found.get(1).adjustments if each.cause == "closed outside"]
    assert (sales, found.outside.holdings) == (([59_100], {}) if booked else ([], {"SPY": -100}))


def test_a_sale_by_hand_that_closed_one_position_is_not_booked_on_another(tmp_path):
    sale = order("by hand", sell("SPY"), 10, "600", at=ago(hours=1))
    history = [*half_closed(), order("2-entry-1", buy("SPY"), 10, "600"), sale]
    assert recover(tmp_path, Records(history, {LONG: 2, "SPY": 100})).get(1) is None


def test_a_spread_that_broke_after_a_roll_is_owned_by_the_expiry_of_its_new_legs(tmp_path):
    old, new = vertical(595, 590, day=5), vertical(595, 590, day=12)
    history = [
        order("1-entry-1", old, 2, at=ago(days=20)),
        order("1-roll-2", new + closing(old), 2, at=ago(days=15), closes=[x.symbol for x in old]),
        order("1-exit-3", closing(new)[:1], 1, at=ago(days=5)),
    ]
    found = recover(tmp_path, Records(history, {"SPY": 100}, closes={date(2026, 6, 12): 592}))
    assert found.held == {1: {"SPY": 100}}


def test_what_a_sale_by_hand_left_of_crypto_with_a_low_fee_is_dust(tmp_path):
    sale = order("by hand", sell(LTC), "0.9985", at=ago(hours=1))
    found = recover(tmp_path, Records([order("1-entry-1", buy(LTC), 1), sale], {LTC: "0.00001"}))
    assert found.outside.dust == {LTC: Decimal("0.00001")}


@pytest.mark.parametrize("known", [None, Outside(ago(days=3))], ids=["new", "older copy"])
def test_a_roll_can_buy_the_option_that_was_bought_back_by_hand(tmp_path, known):
    calls, new = vertical(620, 625, "C"), vertical(600, 595)
    history = [
        order("1-entry-1", SPREAD + calls, 2, at=ago(days=3)),
        order("by hand", closing(SPREAD), 2, at=ago(days=2)),
        order("by hand later", buy(option(585)), 1, at=ago(hours=1)),
        order("by hand elsewhere", buy(CALL), 1, at=ago(days=2)),
        order("1-roll-2", new, 2),
    ]
    ours = holdings(new + calls, 2)
    found = recover(tmp_path, Records(history, ours | {option(585): 1, CALL: 1}), known)
    assert (found.held, found.get(1).intact) == ({1: ours}, True)
    assert known is None or list(found.outside.filled) == ["by hand"]


def test_broken_spreads_that_nothing_explains_are_left_alone_and_named(tmp_path):
    history = [*half_closed(leg=1), *half_closed(2, root="QQQ")]
    found = recover(tmp_path, Records(history, {LONG: 1, "QQQ": 30}))
    assert (found.held, found.outside.holdings) == ({}, {LONG: 1, "QQQ": 30})
    assert found.alarms["unclear"] == (
        "This ledger is new, and pounce's past orders in QQQ, SPY do not match what the broker "
        "holds. pounce will not close what it cannot tell from yours, so look for shares that an "
        f"assignment left.{PAUSED}"
    )


@pytest.mark.parametrize(("day", "held"), [(17, {"F": 1}), (5, {"SPY": 30})], ids=["gone", "old"])
def test_a_broken_spread_that_is_gone_or_long_expired_raises_no_alarm(tmp_path, day, held):
    found = recover(tmp_path, Records(half_closed(day=day), held))
    assert (found.held, found.outside.holdings, found.alarms) == ({}, held, {})


def test_a_spread_that_was_rolled_in_part_is_owned_by_its_new_legs(tmp_path):
    old, new = vertical(595, 590, day=5), SPREAD
    closes = [leg.symbol for leg in old]
    history = [
        order("1-entry-1", old, 2, at=ago(days=20)),
        order("1-roll-2", new + closing(old), 1, at=ago(days=15), closes=closes),
    ]
    found = recover(tmp_path, Records(history, {SHORT: -1, LONG: 1}))
    assert (list(found.held), found.outside.holdings) == ([1], {})


def test_shares_that_have_split_are_owned_whole_for_the_reconciler_to_book(tmp_path):
    history = [
        order("1-entry-1", buy("GLD"), 10, "300"),
        order("2-entry-1", buy("GLD"), 30, "200"),
        order("3-entry-1", buy("SLV"), 10, "30"),
        order("4-entry-1", buy("GLD260501C00300000"), 1),  # It expired weeks ago.
        order("5-entry-1", buy("GLD260619C00300000"), 1),
        order("5-exit-2", sell("GLD260619C00300000"), 1),
    ]
    found = recover(tmp_path, Records(history, {"GLD": 8, "SLV": 12}, cost_usd={"GLD": 9000}))
    assert found.held == {1: {"GLD": 10}, 2: {"GLD": 30}, 3: {"SLV": 10}}
    assert (found.get(5), found.outside.holdings) == (None, {"SLV": 2})


@pytest.mark.parametrize(
    ("shown", "qty", "fee"), [({"F": 1}, 1, None), ({BTC: "0.998"}, "0.998", Decimal("0.002"))]
)
def test_the_fee_on_crypto_just_bought_is_read_only_once_the_holding_shows(
    tmp_path, shown, qty, fee
):
    history = [order("1-entry-1", buy(BTC), 1, "60000", ago(seconds=10))]
    position = recover(tmp_path, Records(history, shown)).get(1)
    assert (position.qty, position.kept and position.kept.qty) == (Decimal(qty), fee)


def test_crypto_that_was_sold_but_for_the_largest_fee_claims_none_of_the_operators(tmp_path):
    history = [order("1-entry-1", buy(BTC), 1), order("1-exit-2", sell(BTC), "0.997")]
    found = recover(tmp_path, Records(history, {BTC: 2}))
    assert (found.get(1), found.outside.holdings) == (None, {BTC: 2})


@pytest.mark.parametrize(
    ("left", "by_hand", "dust"),
    [("0.004", False, True), ("0.004", True, False), ("0.02", False, False)],
)
def test_what_our_sale_left_is_dust_if_it_cannot_be_sold_and_is_ours_alone(
    tmp_path, left, by_hand, dust
):
    history = [order("1-entry-1", buy(LTC), 10), order("1-exit-2", sell(LTC), "9.98")]
    history += [order("by hand", buy(LTC), "0.001")] * by_hand
    outside = recover(tmp_path, Records(history, {LTC: left})).outside
    assert outside.holdings == {LTC: Decimal(left)}
    assert outside.dust == (outside.holdings if dust else {})


def test_a_position_too_small_to_sell_is_dust_and_shares_that_are_owed_are_not(tmp_path):
    history = [
        order("1-entry-1", buy(LTC), 1),
        order("1-exit-2", sell(LTC), "0.994"),
        order("2-entry-1", buy("GLD"), 1),
    ]
    found = recover(tmp_path, Records(history, {LTC: "0.0035", "GLD": -1}))
    assert (found.get(1), found.outside.dust) == (None, {LTC: Decimal("0.0035")})


def test_the_orders_of_others_are_remembered_if_working_or_of_the_last_ten_minutes(tmp_path):
    history = [
        order("1-entry-1", buy(CALL), 1, at=ago(minutes=1)),
        order("old", buy("F"), 1, "12", ago(minutes=10)),
        order("recent", buy("F"), 2, "12", ago(minutes=10, seconds=-1)),
        order("resting", buy("F"), 3, status="new"),
    ]
    filled = {"recent": {"F": (2, 24)}, "resting": {}}
    outside = recover(tmp_path, Records(history, {CALL: 1, "F": 3})).outside
    assert outside == Outside(NOW, {"F": 3}, filled, ("resting",))


@pytest.mark.parametrize("refused", [False, True])
def test_only_our_stops_that_no_position_owns_are_cancelled_each_with_an_alarm(tmp_path, refused):
    history = [
        order("1-entry-1", buy("GLD"), 5),
        order("1-stop-2", sell("GLD"), 5, status="new", stop=280),
        order("2-stop-1", sell("F"), 5, status="canceled", stop=9),
        order("2-stop-2", sell("F"), 5, status="new", stop=10),
        order("2-stop-3", sell("F"), "0.5", status="new", stop=10),
        order("3-exit-1", sell("AMD"), 1, status="new"),
        order("by hand", sell("AMD"), 1, status="new", stop=100),
    ]
    broker = Records(history, {"GLD": 5, "F": "5.5", "AMD": 2}, refuses_cancels=refused)
    found = recover(tmp_path, broker)
    text = (
        "The ledger has no position for pounce's stop on F, so it is being cancelled. What it "
        f"covered has no stop until you `adopt` it.{PAUSED}"
    )
    assert (broker.cancels, found.alarms["ownerless-F"]) == (["2-stop-2", "2-stop-3"], text)
    assert found.events.count(("alarm", None, text)) == 2


@pytest.mark.parametrize(
    ("halted", "purpose", "goes_on"),
    [(False, "exit", True), (True, "exit", False), (True, "operator", True)],
)
def test_the_last_exit_goes_on_unless_a_kill_holds_it(tmp_path, halted, purpose, goes_on):
    history = [
        order("1-entry-1", SPREAD, 4),
        order("1-exit-2", closing(SPREAD), 4, status="canceled"),
        order(f"1-{purpose}-3", closing(SPREAD), 4, status="canceled"),
    ]
    exit = recover(tmp_path, Records(history, {SHORT: -4, LONG: 4}), halted=halted).get(1).closing
    assert (exit and exit.purpose) == (purpose if goes_on else None)
