"""A clock reply, a status or a cost that the rest contradicts, and what `status` says."""

import asyncio
from datetime import timedelta

import pytest

from engine.api import registry as r
from engine.common.clock import LoopClock
from engine.simulator.simulator import Simulator
from engine.simulator.transport import SimTransport
from tests.execution.stage import (
    ALWAYS,
    LONG,
    SHORT,
    SPREAD,
    agree,
    answers,
    close,
    down_until,
    hold,
    idle,
    meddle,
    opening,
)
from tests.monitor.stage import calm
from tests.rig import Rig, Tap, virtual

MONTH = timedelta(days=30)
COST_AND_PRICE = ("cost_basis", "avg_entry_price")
STATUSES = (
    *("new", "partially_filled", "filled", "done_for_day", "canceled", "expired", "replaced"),
    *("pending_cancel", "pending_replace", "accepted", "pending_new", "accepted_for_bidding"),
    *("stopped", "rejected", "suspended", "calculated", "held"),
)


class OwnClock(Rig):
    """The host's clock is apart from the broker's, and each start sets it afresh."""

    host_off = timedelta()

    def __init__(self, folder):
        super().__init__(folder, Simulator(0, scenario="calm", small=True), lanes=())
        self.true = self.clock
        self.tap = Tap(SimTransport(self.sim, self.true, tick_s=10))

    async def start(self):
        self.clock = LoopClock(self.true.now() + self.host_off)
        await super().start()

    @property
    def error_s(self):
        return abs((self.now - self.true.now()).total_seconds())


@pytest.mark.parametrize("off", [MONTH, -MONTH, timedelta(hours=7), timedelta(minutes=-2)], ids=str)
@pytest.mark.parametrize("when", ["once", "for minutes", "at start", "at night"])
@virtual
async def test_a_clock_reply_that_is_far_off_is_ignored(tmp_path, when, off):
    rig = OwnClock(tmp_path)
    await rig.start()
    await hold(rig)
    if when == "at night":
        await down_until(rig, 8, 21)
    rig.sim.misreports.clock(rig.now, off, 1 if when == "once" else 200)
    await (rig.restart() if when == "at start" else rig.engine.markets.refresh_clock())
    for _ in range(4):
        assert rig.error_s < 1
        await asyncio.sleep(30)
    assert (rig.position(1).closing, rig.tap.posts) == (None, [])
    assert rig.engine.journal.sounding("clock") == (when in ("for minutes", "at start"))
    await rig.crash()


@pytest.mark.parametrize("off", [MONTH, -MONTH, timedelta(seconds=-40)], ids=str)
@pytest.mark.parametrize("quotes", [True, False])
@virtual
async def test_a_host_clock_that_is_wrong_is_still_corrected(tmp_path, off, quotes):
    rig = OwnClock(tmp_path)
    rig.host_off = off
    if not quotes:
        meddle(rig, "GET", answers(503, {}), "latest", times=ALWAYS)
    await rig.start()
    assert rig.error_s < 1
    rig.clock.skew += off
    await rig.engine.markets.refresh_clock()
    assert rig.error_s < 1
    await rig.crash()


@pytest.mark.parametrize(("status", "from_start"), [(429, True), (503, False)])
@virtual
async def test_fridays_last_quote_does_not_bear_out_a_clock_that_is_behind_on_sunday(
    tmp_path, status, from_start
):
    rig = OwnClock(tmp_path)
    rig.true.skew += timedelta(days=6)
    rig.sim.misreports.clock(rig.true.now(), timedelta(days=-1), 300)
    if not from_start:
        await rig.start()
    meddle(rig, "GET", answers(status, {}), "crypto", times=ALWAYS)
    await (rig.start() if from_start else rig.engine.markets.refresh_clock())
    assert rig.error_s < 1
    await rig.crash()


@virtual
async def test_a_machine_whose_clocks_all_stood_still_catches_up(tmp_path):
    rig = OwnClock(tmp_path)
    await rig.start()
    rig.true.skew += timedelta(hours=3)
    await rig.engine.markets.refresh_clock()
    assert rig.error_s < 1
    await rig.crash()


@virtual
async def test_when_both_clocks_are_wrong_at_start_the_quotes_tell_the_time(tmp_path):
    rig = OwnClock(tmp_path)
    rig.host_off = 6 * MONTH
    rig.sim.misreports.clock(rig.true.now(), MONTH, 60)
    await rig.start()
    assert rig.error_s < 30
    await rig.crash()


@pytest.mark.parametrize("status", STATUSES)
@idle()
async def test_a_wholly_filled_order_is_done_whatever_its_status(rig, status):
    rig.sim.conduct.filled_status = status
    position = await hold(rig)
    assert (position.qty, position.unsettled) == (4, ())
    if status == "calculated":
        rig.sim.shock(rig.now, spot_pct=-4)
    else:
        await close(rig)
    await agree(rig)
    assert len(rig.tap.posts) == len(rig.book.orders) - 1 > 0


@pytest.mark.parametrize("status", ["done_for_day", "calculated", "stopped", "suspended", "held"])
@idle()
async def test_an_exit_with_a_rare_status_and_more_to_fill_is_never_doubled(rig, status):
    await hold(rig)
    rig.sim.conduct.odd_status, rig.sim.conduct.delay_s = status, 3
    await close(rig)
    await agree(rig)
    assert sum(order.filled_qty for order in rig.book.orders.values()) == 8


@virtual
async def test_a_delisted_share_counts_at_its_cost_and_blocks_no_entry(tmp_path):
    sim = Simulator(0, scenario="calm", small=True)
    sim.misreports.delisted(sim.now, "GONE", 100, 3000)
    async with calm(tmp_path, sim=sim) as rig:
        [gone] = await rig.call(r.POSITIONS)
        assert gone.max_loss == pytest.approx(3000 * rig.policy.stress_move_pct / 100)
        assert (await rig.call(r.STATUS)).day_pnl == 0
        assert (await rig.opened()).qty
        await rig.clock.sleep(90)
        assert not rig.alarms


@pytest.mark.parametrize(
    ("factor", "names", "fills"),
    [
        *((factor, COST_AND_PRICE, True) for factor in (0.01, 100, 1)),
        *((factor, ("cost_basis",), False) for factor in (0.01, 100)),
        (0.01, COST_AND_PRICE, False),
    ],
)
@idle()
async def test_a_cost_that_is_off_by_a_hundred_is_corrected(rig, factor, names, fills):
    rig.by_hand(*opening(SPREAD), qty=2, limit="1")
    paid_usd = rig.book.trade_cash_usd
    if not fills:
        rig.sim._clearing.activities.clear()
    for symbol in (SHORT, LONG):
        rig.sim.misreports.cost(rig.now, symbol, factor, names=names)
    await rig.call(r.ADOPT, confirmed=True)
    [position] = rig.engine.book.open.values()
    assert position.cash_usd == paid_usd
    assert rig.engine.journal.sounding(f"cost-{SHORT}") == (factor != 1)


@idle()
async def test_an_option_that_has_really_lost_nearly_all_keeps_its_cost(rig):
    rig.by_hand((LONG, "buy_to_open"))
    paid_usd = rig.book.trade_cash_usd
    rig.sim.shock(rig.now, spot_pct=6)
    await rig.call(r.ADOPT, confirmed=True)
    assert [position.cash_usd for position in rig.engine.book.open.values()] == [paid_usd]


@idle()
async def test_status_is_not_healthy_while_a_position_has_no_quotes(rig):
    await hold(rig)
    rig.sim.drop_quote(rig.now, LONG, 600)
    await rig.until(lambda: rig.engine.journal.sounding("blind-1"), 400, step_s=10)
    status = await rig.call(r.STATUS)
    states = {check.name: check.state for check in status.checks}
    assert (status.healthy, states["data"]) == (False, "degraded")


@idle()
async def test_the_worst_case_is_never_less_than_what_is_at_risk(rig):
    assert (await rig.call(r.STATUS)).worst_case == 10_000
    rig.by_hand(*opening(SPREAD), qty=60, limit="1")
    await rig.call(r.RECONCILE)
    at_risk_usd = rig.engine.portfolios.now().at_risk_usd()
    assert (await rig.call(r.STATUS)).worst_case == pytest.approx(at_risk_usd)
    assert at_risk_usd > 20_000


@idle()
async def test_the_alarm_for_a_broker_that_cannot_be_read_is_true_of_stops(rig):
    await hold(rig)
    meddle(rig, "GET", answers(504, {}), "/v2/account", times=ALWAYS)
    await rig.until(lambda: rig.engine.journal.sounding("broker"), step_s=5)
    assert "Stops are checked" in rig.engine.journal.alarms["broker"].text
    rig.sim.shock(rig.now, spot_pct=-4)
    await rig.until(lambda: not rig.book.holdings, 120)
