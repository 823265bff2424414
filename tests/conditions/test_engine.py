"""Conditions in the running engine, on the simulator."""

from datetime import timedelta

import pytest

from console.cli.show.status import lanes
from engine.api import registry as r
from engine.brokers.alpaca.wire import Reply
from engine.common.errors import PounceError
from engine.ledger.iv_history import IvHistory
from engine.simulator.simulator import Simulator
from tests.lanes import signalled
from tests.lanes.signalled import started
from tests.rig import Rig, virtual

OPTION_BARS = "/v1beta1/options/bars"


def rig_of(folder, small=True, **keys):
    keys = {"symbols": ["SPY"], "structure": "put_credit_spread", "open_positions": 1} | keys
    return Rig(folder, Simulator(0, small=small), lanes=("mine",), files={"mine": keys})


def asked(rig, path):
    return sum(path in request.path for request in rig.tap.requests)


async def shown(rig):
    [why] = await rig.call(r.WHY)
    return why


def gate_of(view):
    [gate] = (each for each in view.gates if each.code == "conditions")
    return gate


@virtual
async def test_a_failing_lane_reads_no_chain_until_its_condition_holds(tmp_path):
    async with started(rig_of(tmp_path, when=["change_pct(1) > 1.5", "price > 5"])) as rig:
        await rig.clock.sleep(900)
        assert (asked(rig, "snapshots"), rig.ledger.last_decision) == (0, 0)
        why = await shown(rig)
        assert [(each.symbol, each.holds) for each in why.conditions] == [
            ("SPY", False),
            ("SPY", True),
        ]
        assert "SPY change_pct(1) > 1.5: it is " in "\n".join(lanes([why])) and why.blockers
        rig.sim.shock(rig.now, spot_pct=2)
        parked = await rig.parked()
        assert gate_of(parked).result == "pass"

        rig.sim.shock(rig.now, spot_pct=-1)
        with pytest.raises(PounceError, match="Conditions: change_pct"):
            await rig.call(r.APPROVE, id=parked.id, terms=parked.terms)
        assert not rig.tap.posts
        replayed = await rig.call(r.REPLAY)
        assert replayed.checked and not replayed.mismatch_count


@virtual
async def test_a_dry_run_meets_the_gate_and_an_unknown_value_says_why(tmp_path):
    async with started(rig_of(tmp_path, when=['not days_to("fomc") < 2'])) as rig:
        [decision] = await rig.engine.pipeline.look(rig.engine.lanes["mine"], dry_run=True)
        [denial] = decision.verdict.denials
        assert denial.code == "conditions" and "POUNCE_EVENTS_FILE" in denial.finding.reason
        assert [(each.holds, each.known) for each in (await shown(rig)).conditions] == [
            (False,) * 2
        ]


@pytest.mark.parametrize(("lane", "symbol"), [("breakout", "NVDA"), ("spot", "BTC/USD")])
@virtual
async def test_signal_and_spot_lanes_wait_for_their_conditions_too(tmp_path, lane, symbol):
    rig = signalled.staged(tmp_path, lane, **{f"{lane}_symbols": symbol, f"{lane}_when": "price<1"})
    async with started(rig):
        await rig.clock.sleep(60)
        assert not rig.ledger.last_decision and (await shown(rig)).blockers
        rig.configure(**{f"{lane}_when": "price > 1"})
        await rig.call(r.WAKE)
        assert gate_of(await rig.parked()).result == "pass"


@virtual
async def test_a_new_install_fills_a_year_of_iv_once_and_stores_each_day(tmp_path):
    rig = rig_of(tmp_path, small=False, when=["iv_rank < 0", "iv > 99"], at=["10:00"])
    rig.tap.hook = lambda request, send: refuse() if request.path == OPTION_BARS else send(request)

    async def refuse():
        return Reply(403, {"message": "not in your plan"})

    async with started(rig):
        await rig.clock.sleep(180)
        rank, iv = (await shown(rig)).conditions
        assert iv.known and not rank.known and "not in your plan" in rank.text
        assert asked(rig, OPTION_BARS) == 1

        rig.tap.hook = None
        await rig.restart()
        await rig.clock.sleep(5)
        rank, _ = (await shown(rig)).conditions
        assert rank.known and "Alpaca's option bars" in rank.source
        assert asked(rig, OPTION_BARS) + asked(rig, "contracts") < 45
        measured = rig.engine.markets.values["SPY"]["iv"].number

        await rig.ledger.flush()
        before, today = asked(rig, OPTION_BARS), rig.now.date()
        await rig.restart(after_s=86_400)
        await rig.clock.sleep(5)
        assert "1 measured by pounce" in (await shown(rig)).conditions[0].source
        assert asked(rig, OPTION_BARS) == before
        past, _ = await rig.engine.conditions._histories.past_year("SPY", today + timedelta(1))
        assert len(past) > 235 and past[today] == pytest.approx(measured, abs=0.01)
        # Trades and quotes give the same measure.
        assert past[max(day for day in past if day < today)] == pytest.approx(measured, rel=0.1)


@virtual
async def test_exit_when_ignores_an_unknown_and_a_wrong_quote_and_closes_on_a_real_move(tmp_path):
    conditions = ['days_to("cpi") < 99', "change_pct(1) > 2", "pnl_pct < -300", "dte < 0"]
    async with started(rig_of(tmp_path, exit_when=conditions)) as rig:
        position = await rig.opened()
        await rig.clock.sleep(70)
        [view] = await rig.call(r.POSITIONS)
        [rule] = (each for each in view.exits if each.rule == "exit_when")
        assert rule.text.count("unknown") == 1
        rig.sim.bad_tick(rig.now, "SPY", 1.03, seconds=6)
        await rig.clock.sleep(60)
        [short] = (leg.symbol for leg in position.legs if leg.signed_ratio < 0)
        rig.sim.bad_tick(rig.now, short, 3, seconds=6)
        await rig.clock.sleep(60)
        assert rig.position(position.id).closing is None
        rig.sim.shock(rig.now, spot_pct=3)
        assert (await rig.closed(position.id, 600)).exit_rule == "exit_when"


@virtual
async def test_iv_is_read_before_each_close_with_no_look_and_no_screen(tmp_path):
    async with started(rig_of(tmp_path, small=False, when=["iv > 99"], at=["10:00"])) as rig:
        await rig.restart(after_s=5.6 * 3600)
        await rig.clock.sleep(1500)
        markets = rig.engine.markets
        iv, session = markets.values["SPY"]["iv"], markets.calendar.session_on(rig.now.date())
        assert timedelta() < session.close - iv.at < timedelta(minutes=7)
        stored = await rig.ledger.read.state("iv SPY", IvHistory)
        assert stored.measured == {session.day: round(iv.number, 2)}
