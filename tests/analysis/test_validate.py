import math

import numpy as np
import pytest

from engine.analysis.validate import statistics, study, trials
from engine.analysis.validate.markets import CHANCES, NO_PREMIUM, PREMIUM, trial_market
from engine.analysis.validate.trials import BUILT, ECONOMIC, PNL, TRUE_EV, TrialBatch, run_batch
from engine.gates import options
from engine.settings.loading import policy_of

MARKETS = range(30)


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr(statistics, "DRAWS", 299)


def without_luck(rows):
    """Each trade makes its true EV, so that a few markets tell what thousands would."""
    rows[..., PNL] = rows[..., TRUE_EV]
    return rows


def test_the_real_gate_passes_and_one_that_forgets_the_losses_is_found_out(monkeypatch):
    batch = TrialBatch(PREMIUM, 0, MARKETS, policy_of())
    monkeypatch.setattr(statistics, "FEWEST_MARKETS", 10)
    assert study._finding(PREMIUM, without_luck(run_batch(batch)), range(1)).result == "pass"
    monkeypatch.setattr(options, "_gated_ev_usd", lambda case: float(-100 * case.proposal.natural))
    assert study._finding(PREMIUM, without_luck(run_batch(batch)), range(1)).result == "fail"


def made_up(random, markets=200):
    """Trades that share their market's outcome, and picks that share a market too."""
    rows = np.ones((markets, 6, len(trials.COLUMNS)))
    rows[..., PNL] = random.normal(0, 100, (markets, 1))
    rows[..., ECONOMIC] = random.random((markets, 1)) < 0.5
    return rows


def test_a_gate_that_passes_all_or_sees_the_outcome_is_found_out():
    rows = made_up(np.random.default_rng(1))
    assert study._finding(NO_PREMIUM, rows, range(2)).result == "pass"
    rows[..., ECONOMIC] = 1
    assert study._finding(PREMIUM, rows, range(2)).result == "fail"
    rows[..., ECONOMIC] = rows[..., PNL] > 0
    assert study._finding(NO_PREMIUM, rows, range(2)).result == "fail"


def test_trades_that_share_a_market_are_not_taken_for_more_evidence():
    random = np.random.default_rng(0)
    seen = [study._compare(made_up(random, 80), None) for _ in range(60)]
    # Shuffled one trade at a time, about a quarter would be called significant.
    assert sum((each.p_value or 1) <= 0.05 for each in seen) <= 7
    assert sum(each.groups[0].pnl.low < 0 < each.groups[0].pnl.high for each in seen) >= 53


def test_with_no_premium_every_quote_brackets_its_true_value():
    for seed in range(10):
        found = trial_market(NO_PREMIUM, np.random.default_rng(seed), "SPY", range(2, 15), 0.04)
        puts = found.shown.chain.expiries[0].puts
        payoffs = np.maximum(np.array(puts.strikes)[:, None] - found.prices, 0) @ CHANCES
        values = math.exp(-0.04 * found.dte / 365) * payoffs
        assert (np.array(puts.bids) <= values + 1e-3).all()
        assert (np.array(puts.asks) >= values - 1e-3).all()
    rows = run_batch(TrialBatch(NO_PREMIUM, 0, range(5), policy_of()))
    assert (rows[rows[..., BUILT] > 0][:, TRUE_EV] < 0).all()


def test_a_seed_gives_the_same_study_with_any_number_of_workers(monkeypatch):
    steps = []
    alone = study.validate(policy_of(), 40, range(3, 5), 0, lambda *step: steps.append(step))
    assert steps[-1] == (48, 48)
    assert {each.result for each in alone.worlds} == {"too few"}
    monkeypatch.setattr(study, "_MARKETS_A_BATCH", 1)
    assert study.validate(policy_of(), 40, range(3, 5), 1, lambda *_: None) == alone
    assert alone.worlds[0].seeds[0].groups != alone.worlds[0].seeds[1].groups
