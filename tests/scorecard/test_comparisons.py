import random
from datetime import date, timedelta

import pytest
from scipy.stats import binomtest

from console.cli.show.review import scorecard as show
from engine.api.features.scorecard import read_scorecard
from engine.api.views import ScorecardScope
from engine.ledger.database import inline
from engine.ledger.ledger import Ledger
from engine.ledger.outcomes import Outcome
from engine.scorecard.followed_trades import tallied
from engine.scorecard.intervals import Closed, WeeklySample, difference, mean, on_risk
from tests.scorecard.markets import fair_spreads, walk

MONDAY = date(2025, 1, 6)


def weekly(pnls_usd):
    return on_risk([Closed(week, 2, usd, 470, 30) for week, usd in enumerate(pnls_usd)])


def test_a_run_of_small_wins_does_not_rule_out_a_rare_large_loss():
    assert mean(weekly([30] * 40)).verdict == "unclear"
    assert mean(weekly([30] * 100)).verdict == "above"


def test_a_thousand_trades_of_one_week_are_too_few_to_tell():
    estimate = mean(on_risk([Closed(0, 2, 30, 470, 30)] * 1000))
    assert estimate.verdict == "too_few"
    assert estimate.low < -0.9


@pytest.mark.parametrize("wins", [0, 3, 30, 55, 60])
def test_on_wins_and_losses_it_agrees_with_the_exact_binomial_interval(wins):
    estimate = mean(WeeklySample({n: (n < wins, 1) for n in range(60)}, 60, 0, 1))
    exact = binomtest(wins, 60).proportion_ci()
    assert (estimate.low, estimate.high) == pytest.approx((exact.low, exact.high), abs=0.005)


@pytest.mark.parametrize(("hold_days", "deviations"), [(2, 1), (10, 2), (28, 0.5)])
def test_intervals_hold_the_truth_for_skewed_trades_that_overlap(hold_days, deviations):
    rng = random.Random(hold_days)
    runs = [
        mean(on_risk(fair_spreads(walk(rng, 40), 40, hold_days, deviations))) for _ in range(200)
    ]
    assert sum(each.low <= 0 <= each.high for each in runs) >= 190


def test_what_the_market_did_to_both_sides_cancels_in_a_difference():
    rng = random.Random(0)
    market = [rng.uniform(-400, 0) for _ in range(400)]
    better, worse = weekly([usd + 20 for usd in market]), weekly(market)
    assert mean(better).low < mean(worse).high
    assert difference(better, worse).verdict == "above"
    assert difference(worse, better).verdict == "below"


def idea(id, pnl_usd, fate="denied", by=(), lane="spread", proposer="rules"):
    day = MONDAY + timedelta(weeks=id % 100)
    figures = {"pnl_usd": pnl_usd, "risk_usd": 400, "most_usd": 100, "held_days": 2}
    forecast = {"predicted_usd": 20, "win_chance": 0.9}
    return Outcome(id, day, lane, proposer, fate, by, closed_on=day, **figures, **forecast)


async def scorecard(folder, ideas, **scope):
    ledger = await Ledger.open(folder / "ledger.db", "PA1", inline)
    for each in ideas:
        for sql, values in tallied(each):
            ledger.post(sql, *values)
    await ledger.flush()
    card = await read_scorecard(ledger.read, ScorecardScope(**scope))
    await ledger.close()
    return card


async def test_a_gate_that_stops_losers_is_told_from_one_that_stops_winners(tmp_path):
    rng = random.Random(0)

    def some(first, chance, **more):
        return [idea(first + n, 100 if rng.random() < chance else -400, **more) for n in range(300)]

    ideas = [
        *some(1, 0.8, fate="taken"),
        *some(1001, 0.4, by=(("gate", "wise"),), proposer="a model"),
        *some(2001, 0.99, by=(("gate", "timid"),)),
        *some(3001, 0.8, by=(("gate", "idle"),)),
    ]
    card = await scorecard(tmp_path, ideas)
    records = {each.name: each for each in card.records}
    verdicts = {name: each.saved_usd.verdict for name, each in records.items()}
    assert verdicts == {"wise": "above", "timid": "below", "idle": "unclear"}
    assert records["wise"].saved_usd.value == pytest.approx(-sum(i.pnl_usd for i in ideas[300:600]))
    assert records["wise"].against_passed.verdict == "below"
    assert card.proposers[0].against_rules.verdict == "below"
    passed = card.forecasts[0]
    assert (passed.predicted_on_risk, passed.predicted_wins) == pytest.approx((0.05, 0.9))
    assert passed.realised_wins == pytest.approx(sum(i.pnl_usd > 0 for i in ideas[:300]) / 300)
    said = " ".join(card.findings)
    assert "Gate wise: Stopping 300 trades saved" in said and "worse than those that passed" in said
    assert "Gate timid: Stopping 300 trades cost" in said
    assert "idle" not in said


async def test_among_forty_gates_that_stop_trades_at_random_none_is_singled_out(tmp_path):
    rng = random.Random(0)
    ideas = [
        idea(n, 100 if rng.random() < 0.8 else -400, by=(("gate", f"g{rng.randrange(40)}"),))
        for n in range(1, 2400)
    ]
    card = await scorecard(tmp_path, ideas)
    assert sum(each.alone.trades for each in card.records) == len(ideas)
    assert not [line for line in card.findings if line.startswith("Gate")]


async def test_a_gate_gets_no_credit_for_a_lane_that_loses_whatever_it_trades(tmp_path):
    ideas = [
        *(idea(n, -200, "taken") for n in range(60)),
        *(idea(100 + n, -200, by=(("gate", "blind"),)) for n in range(60)),
        *(idea(200 + n, 100, "taken", lane="spot") for n in range(60)),
    ]
    card = await scorecard(tmp_path, ideas)
    assert "cutting other trades may have saved as much" in card.records[0].words
    assert card.fates[-1].against_taken.value == 0


async def test_a_models_name_stays_text_and_a_few_trades_are_called_few(tmp_path):
    by = (("reviewer", "critic (\x1b[2Jm\n)"),)
    text = "\n".join(show(await scorecard(tmp_path, [idea(1, 100, "vetoed", by, proposer="\x07")])))
    assert "too few trades to tell" in text
    assert "\x1b" not in text
    assert "\x07" not in text
