"""When a stop at the broker is placed, replaced, withdrawn and tried again."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from engine.domain.order import State
from tests.execution.paused import exiting, order, paused, spot, stop, with_unread_fee
from tests.execution.spot_stage import BTC
from tests.execution.values import NOW, ago

SHARES = spot(stop_pct=10)  # Ten at $100, so its stop is at 88.20.
LEVEL = "88.20"
TRIES_AGAIN = "pounce tries again, and its own stop works while the engine runs."


def protected(rig, position=SHARES):
    rig.shown(position.underlying, position.qty)
    return rig.put(position)


def ends(rig, state, age_s=0, note="", was=State.WORKING):
    """Place a stop, and have it end. Returns what was said of that."""
    position = rig.engine.book.get(1)
    at = rig.clock.now() - timedelta(seconds=age_s)
    placed = stop(LEVEL, state=was, at=at, n=len(position.stops))
    rig.put(position.with_order(placed))
    rig.said()
    rig.put(position.with_order(placed.moved(state, note)))
    return rig.said()


def is_placed_again_after(rig, wait_s):
    def missing_after(seconds):
        rig.clock.skew += timedelta(seconds=seconds)
        return rig.engine.stops.is_missing(rig.engine.book.get(1))

    return not missing_after(wait_s - 1) and missing_after(1)


@paused
async def test_no_stop_is_wanted_while_an_order_works_or_the_symbol_is_being_bought(rig):
    wanted = rig.engine.stops.wanted
    assert [(each.qty, each.stop) for each in wanted(SHARES)] == [(10, Decimal(LEVEL))]
    sale = order(State.WORKING, -100, (SHARES.legs[0].opposite,))
    assert wanted(SHARES.with_order(sale)) == []
    rig.put(replace(spot("SLV", id=2), entry_until=NOW))
    assert wanted(SHARES)
    rig.put(replace(spot(id=3), entry_until=NOW))
    assert wanted(SHARES) == []


@paused
async def test_a_stop_is_replaced_after_thirty_days_a_rise_of_half_a_percent_or_any_fall(rig):
    month_s = 30 * 86_400
    protected(rig)
    for paid, resting, replaced in (
        (100, stop(LEVEL, at=ago(month_s - 1)), False),
        (100, stop(LEVEL, at=ago(month_s)), True),
        (100, stop("88.21"), True),
        (100, stop(LEVEL, cancel_asked_at=NOW), True),
        ("1004.9", stop(882), False),
        (1005, stop(882), True),
    ):
        position = spot(price=paid, stop_pct=10).with_order(resting)
        assert rig.engine.stops.unwanted(position) == [resting] * replaced
        assert not rig.engine.stops.is_missing(position)


@paused
async def test_a_fractions_stop_waits_until_the_broker_has_confirmed_the_other(rig):
    position = protected(rig, spot(qty=Decimal("10.5"), stop_pct=10))
    next_order = rig.engine.stops.next_order
    assert next_order(position.with_order(stop(LEVEL, state=State.UNKNOWN))) is None
    assert next_order(position.with_order(stop(LEVEL))).order.request.qty == Decimal("0.5")


@paused
async def test_a_stop_is_sent_only_for_a_holding_that_the_broker_has_shown_above_it(rig):
    is_missing, position = rig.engine.stops.is_missing, rig.put(SHARES)
    assert not is_missing(position)
    for shown, bid, sent in (9, "99", False), (10, LEVEL, False), (10, "88.21", True):
        rig.shown("GLD", shown)
        rig.quote("GLD", bid, bid)
        assert is_missing(position) is sent


@paused
async def test_shares_in_drift_have_a_stop_for_as_many_as_the_broker_holds(rig):
    position = rig.put(SHARES)
    rig.shown("GLD", 7)
    rig.engine.book.drift = {"GLD": (Decimal(10), Decimal(7))}
    assert rig.engine.stops.next_order(position).order.request.qty == 7


@paused
async def test_no_stop_is_sent_while_the_quantity_or_the_account_is_in_doubt(rig):
    engine, position = rig.engine, protected(rig)
    assert not engine.stops.is_missing(
        protected(rig, with_unread_fee(spot(BTC, id=2, stop_pct=10)))
    )
    engine.book.uncounted = {"GLD": NOW}
    assert not engine.stops.is_missing(position)
    engine.book.uncounted = {}
    assert engine.stops.is_missing(position)
    engine.gateway.see_account("ANOTHER")
    assert not engine.stops.is_missing(position)


@paused
async def test_a_stop_holds_up_an_exit_or_an_entry_and_nothing_else(rig):
    holds_up, stopped = rig.engine.stops.holds_up, SHARES.with_order(stop(LEVEL))
    assert holds_up(exiting(stopped))
    assert holds_up(replace(stopped, entry_until=NOW))
    assert not holds_up(stopped)
    assert not holds_up(exiting(SHARES))


@paused
async def test_the_wait_after_a_refused_stop_doubles_up_to_a_quarter_of_an_hour(rig):
    protected(rig)
    assert ends(rig, State.REJECTED, note="no stops in GDX.", was=State.UNKNOWN) == [
        (
            "alarm",
            1,
            f"The stop at the broker for #1 GLD was rejected. no stops in GDX. {TRIES_AGAIN}",
        )
    ]
    for wait_s in 15, 30, 60, 120, 240, 480, 900:
        assert is_placed_again_after(rig, wait_s)
        ends(rig, State.REJECTED, was=State.UNKNOWN)
    ends(rig, State.REJECTED, age_s=61)  # This one had rested, so the count starts again.
    assert is_placed_again_after(rig, 15)


@paused
async def test_a_stop_cancelled_by_hand_is_back_in_a_minute_and_a_second_raises_an_alarm(rig):
    protected(rig)
    note = "position", 1, "its stop was cancelled at the broker, and is placed again after 60 s"
    assert ends(rig, State.CANCELED, age_s=600) == [note]
    assert is_placed_again_after(rig, 60)
    alarm = "alarm", 1, f"The stop at the broker for #1 GLD was canceled. {TRIES_AGAIN}"
    assert ends(rig, State.CANCELED) == [note, alarm]


@paused
async def test_a_stop_that_expires_is_replaced_at_once_if_it_had_rested_for_over_a_minute(rig):
    protected(rig)
    assert ends(rig, State.EXPIRED, age_s=61) == []
    assert rig.engine.stops.is_missing(rig.engine.book.get(1))
    assert ends(rig, State.EXPIRED, age_s=60) == []
    assert is_placed_again_after(rig, 15)
    ends(rig, State.LOST, age_s=61, was=State.UNKNOWN)  # It never rested, however old it is.
    assert is_placed_again_after(rig, 30)


@paused
async def test_a_stops_alarm_is_over_once_a_new_one_is_confirmed_or_the_position_is_closed(rig):
    def over_after(position):
        rig.put(position)
        return rig.engine.journal.alarms["stop-1"].over

    protected(rig)
    ends(rig, State.REJECTED)
    sent = rig.engine.book.get(1).with_order(stop(LEVEL, state=State.UNKNOWN, n=7))
    assert not over_after(sent)
    assert not over_after(sent.with_order(stop(LEVEL, state=State.UNKNOWN, n=7, note="timed out")))
    assert over_after(sent.with_order(stop(LEVEL, n=7)))
    ends(rig, State.REJECTED)
    assert not over_after(rig.engine.book.get(1))
    sold = order(State.FILLED, -100, (SHARES.legs[0].opposite,), 10, filled_qty=10)
    assert over_after(replace(SHARES, orders=(sold,), closed_at=NOW))
