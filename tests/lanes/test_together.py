"""Several lanes on one account: when each looks, and what each shares with the others."""

from datetime import date, time

import pytest

from engine.api import registry as r
from engine.domain.calendar import NEW_YORK
from engine.market.sessions import new_york, nyse_calendar
from engine.settings.loading import policy_of
from engine.simulator.simulator import Simulator
from engine.trading.lanes.timetable import Timetable
from tests.lanes.signalled import started
from tests.lanes.twenty import counting, peak, twenty
from tests.rig import Rig, virtual

PUTS = {"symbols": ["SPY"], "structure": "put_credit_spread"}
BITCOIN = {"symbols": ["BTC/USD"], "structure": "spot"}
CALLS = {"symbols": ["NVDA"], "structure": "long_call", "signal": "breakout"}
THANKSGIVING_WEEK = nyse_calendar(date(2026, 11, 23), date(2026, 12, 4))  # Friday ends at 13:00.


def lanes(folder, limits=None, **files):
    return Rig(folder, Simulator(0, small=True), files=files, lanes=tuple(files), **limits or {})


def parked(rig):
    trades = rig.engine.approvals.parked.values()
    return sorted((each.decision.lane, each.proposal.underlying) for each in trades)


def timetable(keys):
    return Timetable(policy_of({"mine": keys}, lanes="mine").strategy("mine"), THANKSGIVING_WEEK)


@pytest.mark.parametrize(
    ("keys", "looks"),
    [
        (PUTS | {"at": "10:30 15:00", "weekdays": "thu fri"}, "Fri 10:30"),
        (CALLS | {"look_every_min": 120, "weekdays": "wed fri", "first_look": "11:00"},
         "Wed 11:00, Wed 13:00, Wed 15:00, Fri 11:00"),
        (BITCOIN | {"at": "02:00 20:00", "weekdays": "sat"}, "Sat 02:00, Sat 20:00"),
        (BITCOIN | {"look_every_min": 600, "weekdays": "sun"}, "Sun 00:00, Sun 10:00, Sun 20:00"),
    ],
)  # fmt: skip
def test_looks_follow_the_files_days_and_times_and_the_exchanges(keys, looks):
    table, at, found = timetable(keys), new_york(date(2026, 11, 23), time(0)), []
    times = table.windows if "at" in keys else table.regular
    while (at := table.first_after(at, times)).astimezone(NEW_YORK).date() < date(2026, 11, 30):
        found.append(f"{at.astimezone(NEW_YORK):%a %H:%M}")
    assert ", ".join(found) == looks


@pytest.mark.parametrize("keys", [PUTS, CALLS, BITCOIN], ids=["rules", "signal", "spot"])
def test_no_lane_enters_outside_its_days_and_hours(keys):
    table = timetable(keys | {"weekdays": "mon", "first_look": "11:00", "last_look": "14:00"})
    moments = (23, time(10, 59)), (23, time(11)), (23, time(14)), (23, time(14, 5)), (24, time(12))
    barred = [bool(table.why_not(new_york(date(2026, 11, day), at))) for day, at in moments]
    assert barred == [True, False, False, True, True]


@pytest.mark.parametrize(("at", "decisions"), [("09:55", 1), ("09:45", 0)])
@virtual
async def test_a_missed_look_is_made_only_inside_its_window_and_once(tmp_path, at, decisions):
    async with started(lanes(tmp_path, mine=PUTS | {"at": at})) as rig:  # It starts at 10:00.
        await rig.clock.sleep(5)
        await rig.call(r.PAUSE)  # This voids the trade, which would otherwise bar a second look.
        await rig.call(r.RESUME, confirmed=True)
        await rig.restart()
        await rig.clock.sleep(70)
        assert len(await rig.call(r.DECISIONS)) == decisions
        [why] = await rig.call(r.WHY)
        assert f"{why.next_look.astimezone(NEW_YORK):%a %H:%M}" == f"Tue {at}"


@pytest.mark.parametrize("room", [1, 2])
@virtual
async def test_a_look_goes_through_each_symbol_while_the_lane_has_room(tmp_path, room):
    keys = PUTS | {"symbols": ["SPY", "QQQ"], "at": "10:00", "entries_per_day": room}
    async with started(lanes(tmp_path, mine=keys)) as rig:
        await rig.clock.sleep(70)
        assert parked(rig) == [("mine", "QQQ"), ("mine", "SPY")][-room:]


@virtual
async def test_a_denial_or_an_exit_in_one_lane_does_not_bar_another(tmp_path):
    keys = PUTS | {"reentries_per_day": 1}
    async with started(lanes(tmp_path, one=keys, two=keys)) as rig:
        await rig.until(lambda: len(parked(rig)) == 2, 10)
        await rig.call(r.DENY, id=(await rig.parked()).id)
        position = await rig.opened()
        await rig.call(r.CLOSE, id=position.id, confirmed=True)
        await rig.closed(position.id)
        one, two = await rig.call(r.WHY)
        assert (one.blockers, len(two.blockers)) == (("every SPY trade was denied today",), 1)
        assert "done for today" in two.blockers[0]


@virtual
async def test_a_shadow_lane_uses_none_of_a_live_lanes_limits(tmp_path):
    rig = lanes(tmp_path, {"symbol_risk_pct": 0.6}, live=PUTS | {"at": "10:01"}, trial=PUTS)
    async with started(rig):
        await rig.call(r.SHADOW, on=True, lane="trial")
        position = await rig.opened()
        [shadow] = rig.engine.shadow_book.open.values()
        assert (position.lane, shadow.lane) == ("live", "trial")
        assert rig.engine.portfolios.now().at_risk_usd() > 600


@virtual
async def test_twenty_lanes_that_look_together_share_their_requests(tmp_path):
    rig, times = counting(tmp_path, twenty())
    async with started(rig):
        await rig.clock.sleep(95)
        assert len({row.lane for row in await rig.call(r.DECISIONS)}) == 20
        assert {rig.policy.share_pct(lane) for lane in rig.policy.lanes} == {5}
    assert max(map(peak, times.values())) <= 120
    chains = [each for each in rig.tap.requests if "options/snapshots" in each.path]
    assert all(e.params["expiration_date_gte"] == e.params["expiration_date_lte"] for e in chains)
    assert sum("stocks/bars" in each.path for each in rig.tap.requests) == 10


@virtual
async def test_entries_that_are_chased_together_all_fill_inside_the_rate_limit(tmp_path):
    files = twenty(structure="iron_butterfly", dte=30, width=10, entries_per_day=1)
    symbols = "IWM", "MSFT", "SPY", "QQQ", "AMZN", "NVDA", "AAPL", "DIA"
    files = {f"l{n}": files["lane0"] | {"symbols": [each]} for n, each in enumerate(symbols)}
    rig, _ = counting(tmp_path, files, auto_approve_usd=5000)
    async with started(rig):
        await rig.clock.sleep(260)
        assert [each.qty for each in rig.engine.book.open.values()] == [1] * len(symbols)
    assert not [each for each in rig.events if "rate limit is spent" in each.text]
