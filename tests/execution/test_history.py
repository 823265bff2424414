"""What a reconciliation reads of the past: orders, closes at expiry, and exercises."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from engine.brokers.alpaca.wire import Reply
from engine.domain.calendar import NEW_YORK
from engine.domain.legs import ZERO
from engine.domain.order import State
from engine.domain.position import Adjustment
from engine.execution.history import BrokerHistory
from engine.execution.outside import Outside
from engine.market.markets import Markets
from tests.execution.gateway_stage import bare
from tests.execution.stage import (
    ALWAYS,
    LONG,
    SHORT,
    SPREAD,
    answers,
    asked,
    closing_out,
    holding,
    meddle,
)

EXPIRY = "SPY", date(2026, 6, 17)
DAYS = 8, 9, 16, 17  # The spread was opened on the first, and expired on the last.
BARS = "/v2/stocks/bars"


def history_of(rig):
    rig.markets = Markets(rig.broker, rig.broker, rig.clock)
    parts = rig.ledger, rig.positions, rig.gateway, rig.markets
    return BrokerHistory(rig.clock, rig.broker, rig.broker, *parts)


def with_closes(rig, raw, adjusted):
    async def bars(request, send):
        closes = raw if request.params["adjustment"] == "raw" else adjusted
        rows = [
            {"t": f"2026-06-{day:02}T04:00:00Z", "v": 1} | dict.fromkeys("ohlc", close)
            for day, close in zip(DAYS, closes, strict=False)
        ]
        return Reply(200, {"bars": {"SPY": rows}, "next_page_token": None})

    meddle(rig, "GET", bars, BARS, ALWAYS)


@bare()
async def test_the_orders_of_others_are_read_from_five_minutes_before_the_last_reading(rig):
    for name in "six minutes before", "four minutes before":
        rig.by_hand(("SPY", "buy_to_open"), client_id=name)
        await rig.clock.sleep(120)
    await rig.clock.sleep(120)
    foreign = await history_of(rig).orders(Outside(rig.now))
    assert [order.client_id for order in foreign] == ["four minutes before"]


@bare()
async def test_only_an_old_order_that_was_working_and_is_in_no_list_is_looked_up(rig):
    rig.hold()
    rig.record(replace(rig.draft(), state=State.CANCELED, broker_id="theirs"))
    rig.record(rig.draft())
    ended = await rig.work(rig.draft())
    await rig.broker.cancel(ended.broker_id)
    await rig.clock.sleep(360)
    assert await history_of(rig).orders(Outside(rig.now)) == []
    [look_up] = asked(rig, "by_client_order_id")
    assert look_up.params == {"client_order_id": ended.request.client_id}
    assert rig.latest(ended).state is State.CANCELED


@bare()
async def test_an_order_of_a_position_that_closed_long_ago_is_still_ours(rig):
    rig.hold(adjustments=(), closed_at=rig.now - timedelta(days=30))
    order = rig.draft()
    await rig.ledger.flush()
    await rig.restart(after_s=360)
    assert rig.position() is None
    rig.by_hand(*closing_out(SPREAD), qty=4, limit="0.9", client_id=order.request.client_id)
    assert await history_of(rig).orders(Outside(rig.now)) == []
    assert rig.latest(order).state is State.WORKING


@bare()
async def test_a_contract_that_left_the_broker_has_lapsed_once_its_last_session_is_over(rig):
    def lapsed_at(day, hour, at_broker=()):
        rig.clock.sync(datetime(2026, 6, day, hour, tzinfo=NEW_YORK))
        return history.lapsed(at_broker)

    rig.own()
    history = history_of(rig)
    # Until the calendar has been read, only midnight shows it.
    assert (lapsed_at(17, 23), lapsed_at(18, 0)) == ([], [EXPIRY])
    await rig.markets.refresh_calendar()
    assert (lapsed_at(17, 15), lapsed_at(17, 16)) == ([], [EXPIRY])
    assert lapsed_at(17, 16, (SHORT, LONG)) == []


@bare()
async def test_an_expiry_is_settled_at_the_days_own_close_whatever_split_came_later(rig):
    rig.own()
    with_closes(rig, (600, 601, 560, 604.5), (300, 300.5, 280, 302.25))
    assert await history_of(rig).closes([EXPIRY], {}) == {EXPIRY: Decimal("604.5")}
    assert len(asked(rig, BARS)) == 1


@pytest.mark.parametrize(
    ("raw", "adjusted", "held_ratio", "exercised", "close"),
    [
        pytest.param((600, 300, 300, 300), (300,) * 4, 1, {}, None, id="split on the second day"),
        pytest.param((600, 600, 600, 300), (300,) * 4, 1, {}, None, id="split on the last day"),
        pytest.param((600, 600, 600, 1200), (1200,) * 4, 1, {}, None, id="reverse split"),
        pytest.param((600, 600, 600, 300), (300,) * 4, 2, {}, 300, id="booked split"),
        pytest.param(
            (600, 600, 600, 300), (300,) * 4, 1, {SHORT: 4, LONG: 4}, 300, id="old symbols"
        ),
        pytest.param((600, 600, 600, 300), (300,) * 4, 1, {SHORT: 3, LONG: 4}, None, id="a part"),
        pytest.param((600, 600, 600, 300), (300,) * 4, 1, {SHORT: 4}, None, id="one old symbol"),
        pytest.param((600, 600, 600, 300), (300, 300, 300, 150), 1, {}, 300, id="crash"),
        pytest.param((600, 600, 600, 300), (), 1, {}, 300, id="no adjusted bars"),
        pytest.param((600, 600, 600), (600,) * 3, 1, {}, None, id="no bar for the expiry"),
    ],
)
@bare()
async def test_there_is_no_close_to_settle_at_if_an_unseen_split_may_have_changed_the_strikes(
    rig, raw, adjusted, held_ratio, exercised, close
):
    rig.own(held_ratio=Decimal(held_ratio))
    with_closes(rig, raw, adjusted)
    assert await history_of(rig).closes([EXPIRY], exercised) == {EXPIRY: close}


@bare()
async def test_the_exercises_that_are_booked_come_off_those_on_the_brokers_record(rig):
    history = history_of(rig)
    assert (await history.unbooked_exercises(), rig.tap.requests) == ({}, [])
    booked = (
        Adjustment("assigned", SHORT, 1, ZERO),
        Adjustment("assigned", "SPY", 100, ZERO),
        Adjustment("exercised", LONG, -2, ZERO),
    )
    rig.own(adjustments=(*holding(SPREAD).adjustments, *booked))
    record = [
        {"id": "a", "activity_type": "OPASN", "symbol": SHORT, "qty": "4"},
        {"id": "b", "activity_type": "OPEXC", "symbol": LONG, "qty": "-3"},
    ]
    reads = meddle(rig, "GET", answers(200, record), "activities")
    assert await history.unbooked_exercises() == {SHORT: 3, LONG: 1}
    assert reads[0].params["after"] == "2026-06-08"


@pytest.mark.parametrize(("closed_h_ago", "unbooked"), [(9, 1), (11, 4)])
@bare()
async def test_so_do_those_of_a_position_that_has_closed_since_the_day_that_the_record_starts(
    rig, closed_h_ago, unbooked
):
    assigned = (Adjustment("assigned", SHORT, 3, ZERO),)
    closed_at = rig.now - timedelta(hours=closed_h_ago)
    rig.ledger.save_position(
        replace(holding(SPREAD, id=7), adjustments=assigned, closed_at=closed_at)
    )
    rig.own()
    await rig.ledger.flush()
    record = [{"id": "a", "activity_type": "OPASN", "symbol": SHORT, "qty": "4"}]
    meddle(rig, "GET", answers(200, record), "activities")
    assert await history_of(rig).unbooked_exercises() == {SHORT: unbooked}
