"""From a look to a verdict, through the running engine."""

import asyncio
from dataclasses import replace
from datetime import date, time

import pytest

from engine.api import registry as r
from engine.common.errors import BadInput, PounceError
from engine.domain.intent import ProposerReply
from engine.domain.policy import Policy
from engine.domain.review import Review
from engine.domain.structure import Structure
from engine.pricing.surface import Surface
from engine.settings.loading import policy_of
from engine.simulator.simulator import Simulator
from engine.trading.decide import fingerprint, judge, rederive, reviewed
from tests.monitor.stage import (
    PUTS,
    Scripted,
    blockers,
    calm,
    finding,
    holding,
    look,
    move_spot,
    skip_to,
)
from tests.rig import running, virtual

NONSENSE = ProposerReply("scripted", None, "The reply is not JSON.", raw_reply="buy low")
UNBUILDABLE = replace(PUTS, max_loss_usd=1)
CONDOR = replace(PUTS, structure=Structure.IRON_CONDOR)


async def statuses(rig):
    return [row.status for row in reversed(await rig.call(r.DECISIONS))]


@virtual
async def test_a_refusal_is_recorded_and_its_reason_earns_one_revision(tmp_path):
    model = Scripted(NONSENSE, PUTS)
    async with calm(tmp_path, proposer=model) as rig:
        assert await statuses(rig) == ["refused", "parked"]
        assert [setback and setback.reason for _, setback in model.asked] == [
            None,
            "The reply is not JSON.",
        ]
        first = await rig.call(r.DECISION, id=1)
        assert (first.reason, first.raw_reply) == ("The reply is not JSON.", "buy low")


@virtual
async def test_there_is_no_second_revision(tmp_path):
    model = Scripted(UNBUILDABLE, NONSENSE, PUTS)
    async with calm(tmp_path, proposer=model) as rig:
        assert await statuses(rig) == ["abstained", "refused"]
        assert "a loss of at most $1" in model.asked[1][1].reason


@virtual
async def test_a_model_that_is_down_means_no_trade_and_is_not_asked_twice(tmp_path):
    down = ProposerReply("scripted", None, "It does not answer.", revisable=False)
    async with calm(tmp_path, proposer=Scripted(down, PUTS)) as rig:
        assert await statuses(rig) == ["refused"]
        checks = {check.name: check.state for check in (await rig.call(r.STATUS)).checks}
        assert checks["model"] == "down"


@virtual
async def test_an_intent_outside_the_brief_is_refused(tmp_path):
    async with calm(tmp_path, proposer=Scripted(replace(PUTS, underlying="QQQ"))) as rig:
        assert await statuses(rig) == ["refused", "refused"]


@virtual
async def test_a_revision_that_comes_to_the_same_contracts_is_refused(tmp_path):
    model = Scripted(PUTS, replace(PUTS, max_loss_usd=499))
    async with calm(tmp_path, proposer=model, trade_risk_pct=0.1) as rig:
        second, first = await rig.call(r.DECISIONS)
        assert first.reason.startswith("Trade risk: ")
        assert model.asked[1][1].reason == first.reason
        assert second.reason == "the revision comes to the same contracts"


@virtual
async def test_the_models_budget_is_for_the_day_and_no_wake_or_restart_renews_it(tmp_path):
    model = Scripted(NONSENSE)
    async with calm(tmp_path, proposer=model) as rig:
        for _ in range(10):
            await rig.call(r.WAKE)
            await rig.clock.sleep(5)
        await rig.restart()
        assert len(model.asked) == 8 * 2
        assert await blockers(rig) == "the model has been asked in all 8 of today's windows"
        with pytest.raises(PounceError, match="all 8 of today's windows"):
            await rig.call(r.PROPOSE)
        await skip_to(rig, date(2026, 6, 9), time(10))
        assert len(model.asked) == 9 * 2


@virtual
async def test_no_model_is_asked_while_a_standing_gate_denies(tmp_path):
    model = Scripted(PUTS)
    async with calm(tmp_path, proposer=model, lanes=()) as rig:
        await rig.call(r.PAUSE)
        assert (await look(rig), model.asked) == ([], [])


@virtual
async def test_a_pause_while_the_model_thinks_denies_its_idea_with_no_revision(tmp_path):
    model = Scripted(PUTS)
    async with calm(tmp_path, proposer=model, lanes=()) as rig:
        model.wait = lambda: rig.call(r.PAUSE)
        [decision] = await look(rig)
        assert decision.refusal == ("denied", "Halts: stopped by pause")


@virtual
async def test_a_hanging_model_holds_up_no_exit_and_no_query(tmp_path):
    model = Scripted(PUTS)
    async with holding(tmp_path, proposer=model, entries_per_day=2) as (rig, position):
        model.wait = asyncio.Event().wait
        await rig.call(r.WAKE)
        await rig.until(lambda: len(model.asked) == 2)
        move_spot(rig, position.contracts[1].strike - 1)
        await rig.closed(position.id, within_s=60)
        assert rig.engine.schedules[0].looking
        assert (await rig.call(r.BOARD)).status.healthy


@virtual
async def test_a_parked_trade_that_no_longer_passes_makes_way_at_the_next_look(tmp_path):
    async with calm(tmp_path) as rig:
        stale = await rig.parked()
        rig.sim.shock(rig.now, 1)
        await rig.clock.sleep(10)
        assert (await rig.parked()).allowed_qty == 0
        await rig.call(r.WAKE)
        await rig.clock.sleep(1)
        assert await rig.status_of(stale.id) == "voided"
        assert (await rig.parked()).allowed_qty


@virtual
async def test_shadow_trades_use_up_risk_contracts_and_the_days_entries(tmp_path):
    async with calm(tmp_path, proposer=Scripted(PUTS), lanes=(), shadow=True) as rig:
        [first], [second] = await look(rig), await look(rig)
        one, two = first.build.proposal, second.build.proposal
        assert not {leg.symbol for leg in one.legs} & {leg.symbol for leg in two.legs}
        shadow = rig.engine.shadow_book.open[first.id]
        assert second.portfolio.at_risk_usd() == shadow.unit_loss_usd * one.qty <= one.max_loss_usd
        await rig.restart()
        assert await look(rig) == []
        assert await statuses(rig) == ["shadow", "shadow"]
        assert not rig.tap.posts


@virtual
async def test_a_dry_run_sends_parks_and_counts_nothing_however_small(tmp_path):
    async with calm(tmp_path, lanes=(), auto_approve_usd=1e6) as rig:
        lane = rig.engine.lanes["spread"]
        [decision] = await rig.engine.pipeline.look(lane, dry_run=True)
        assert decision.verdict.qty
        await rig.clock.sleep(10)
        assert (await statuses(rig), await rig.call(r.PARKED)) == (["dry_run"], [])
        assert (rig.tap.posts, rig.engine.journal.tally.stages) == ([], {})


@virtual
async def test_a_dry_run_works_with_the_market_closed_and_says_what_would_stop_it(tmp_path):
    async with calm(tmp_path) as rig:
        await skip_to(rig, date(2026, 6, 13), time(12))
        runs = await rig.call(r.PROPOSE, count=2)
        assert [run.status for run in runs] == ["dry_run", "dry_run"]
        denied = {gate.code for gate in runs[0].gates if gate.result == "deny"}
        assert {"market_open", "quote_freshness"} <= denied
        assert runs[0].trade.economics
        for count in (0, 21):
            with pytest.raises(BadInput, match="from 1 to 20"):
                await rig.call(r.PROPOSE, count=count)


@virtual
async def test_an_iron_condor_goes_in_and_out_as_one_order_of_four_legs(tmp_path):
    async with calm(tmp_path, proposer=Scripted(CONDOR), entries_per_day=1) as rig:
        trade = (await rig.parked()).trade
        credit_usd = -100 * trade.worst_price * trade.qty
        assert trade.max_loss == pytest.approx(500 * trade.qty - credit_usd)
        assert 0 < trade.max_loss <= 2000
        lost = -trade.max_loss
        assert [usd for _, usd in trade.payoff] == pytest.approx(
            [lost, lost, credit_usd, credit_usd, lost, lost]
        )
        position = await rig.opened()
        assert sorted(rig.book.holdings.values()) == [-trade.qty] * 2 + [trade.qty] * 2
        move_spot(rig, max(each.strike for each in position.contracts) + 1)
        closed = await rig.closed(position.id)
        assert (closed.exit_rule, rig.book.holdings) == ("long_strike_breach", {})
        assert lost < closed.cash_usd < 0
        assert {(body["order_class"], len(body["legs"])) for body in rig.tap.posts} == {("mleg", 4)}


async def first_decision(folder, **options):
    folder.mkdir(exist_ok=True)
    async with calm(folder, lanes=(), **options) as rig:
        return (await look(rig))[0]


@virtual
async def test_kelly_asks_for_its_fraction_and_the_gates_cap_it(tmp_path):
    quarter = await first_decision(tmp_path / "quarter")
    eighth = await first_decision(tmp_path / "eighth", kelly_fraction=0.125)
    assert eighth.verdict.asked_qty == quarter.verdict.asked_qty // 2
    assert quarter.verdict.asked_qty > quarter.build.proposal.qty
    assert quarter.build.proposal.qty == finding(quarter, "trade_risk").max_qty


@pytest.mark.parametrize(
    ("options", "budget_usd"),
    [
        ({"sizing": "risk_budget", "risk_budget_pct": 1}, 1000),
        ({"sizing": "full_buying_power"}, 2000),
        ({"profile": "tournament"}, 10_000),
    ],
    ids=["risk budget", "full buying power, held to the prudent cap", "tournament"],
)
@virtual
async def test_each_sizing_mode_fills_its_budget_and_no_more(tmp_path, options, budget_usd):
    proposal = (await first_decision(tmp_path, **options)).build.proposal
    assert budget_usd - proposal.unit_loss_usd < proposal.max_loss_usd <= budget_usd


@virtual
async def test_a_tournament_shows_its_worst_case_and_cannot_go_past_it(tmp_path):
    async with holding(tmp_path, profile="tournament", entries_per_day=4) as (rig, _):
        status = await rig.call(r.STATUS)
        assert (status.profile, status.worst_case) == ("tournament", status.equity / 10)
        assert finding((await look(rig))[0], "total_risk_cap").result == "deny"


@virtual
async def test_an_account_too_small_for_one_contract_is_told_so(tmp_path):
    async with running(tmp_path, sim=Simulator(0, small=True, cash_usd=5000)) as rig:
        [why] = await rig.call(r.WHY)
        assert "Trade risk: the loss with costs is $4" in why.summary
        assert why.summary.endswith("at most $100 passes.")


async def stored(rig, id):
    read = rig.ledger.read
    policy = Policy.model_validate_json(await read.policy(id))
    market = await read.market(id)
    surface = market and Surface(market, policy.rate_pct / 100)
    return (await read.decisions([id]))[id], surface, policy


@virtual
async def test_every_stored_decision_is_derived_again_from_its_stored_inputs(tmp_path):
    model = Scripted(PUTS, NONSENSE, UNBUILDABLE, CONDOR, CONDOR)
    options = {"entries_per_day": 9, "symbol_risk_pct": 1.9, "rate_pct": 3}
    async with holding(tmp_path, proposer=model, **options) as (rig, _):
        await look(rig)
        await look(rig)
        assert await statuses(rig) == ["filled", "refused", "abstained", "denied", "abstained"]
        rig.policy = policy_of()
        rig.sim.shock(rig.now, 1)
        await rig.restart(after_s=3600)
        for id in range(1, 6):
            decision, surface, policy = await stored(rig, id)
            assert rederive(decision, surface, policy) == decision


@virtual
async def test_a_stored_decision_can_be_judged_under_another_policy(tmp_path):
    async with calm(tmp_path) as rig:
        decision, surface, policy = await stored(rig, 1)
        intent, lane = decision.answer.intent, "spread"
        strict = policy.model_copy(update={"trade_risk_pct": 0.1})
        same, other = (
            judge(lane, intent, surface, decision.portfolio, p) for p in (policy, strict)
        )
        assert fingerprint(intent, *same) == decision.fingerprint != fingerprint(intent, *other)
        assert other[1].qty == 0


@virtual
async def test_a_limit_changed_during_a_review_does_not_change_what_is_derived_again(tmp_path):
    class Failing:
        async def review(self, decision, about):
            rig.configure(reviewer_failure="deny")
            return (Review("critic", "scripted", "failed", "It is down.", binding=True),)

    async with calm(tmp_path, lanes=()) as rig:
        rig.reviewers["spread"] = Failing()
        await look(rig)
        decision, surface, policy = await stored(rig, 1)
        again = rederive(decision, surface, policy)
        assert reviewed(again, decision.reviews, policy) == decision
