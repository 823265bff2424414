import math
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.analysis.scan import scan
from engine.domain.contract import Right
from engine.domain.market import ExpiryQuotes, Strip
from engine.pricing.fit import Fit
from engine.pricing.quotes import implied_spot
from engine.pricing.surface import Surface
from tests.pricing import markets
from tests.pricing.markets import MODELS, NOW, RATE, TODAY, flat, market, requoted, with_expiries

WEEK = TODAY + timedelta(7)
STRIKES = np.arange(520.0, 661.0)


def fit_of(given):
    return Surface(given, RATE).fit("SPY", WEEK)


def at_fair_value(given):
    return scan(given, rate=RATE, dte=(0, 60), max_width=10, top=0, vol_ratio=1, drift=0).spreads


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dte", [2, 14, 60])
@pytest.mark.parametrize(
    ("spot", "strikes", "feed"),
    [
        (100, range(60, 141), markets.exact(0.005)),
        (600, range(560, 641), markets.exact(0.05)),
        (600, range(400, 801, 5), markets.exact(0.01, 0.02)),
    ],
)
def test_every_fair_value_is_within_a_quarter_dollar_of_the_truth(name, dte, spot, strikes, feed):
    truth = markets.prices(MODELS[name], spot, strikes, dte)
    spreads = at_fair_value(market(MODELS[name], feed, (dte,), spot, strikes))
    assert len(spreads) > 100
    for each in spreads:
        values = truth[each.right == "call"]
        true = values[strikes.index(int(each.short))] - values[strikes.index(int(each.long))]
        assert abs(each.fair_value - true) < 0.0025


@given(st.integers(0, 10_000))
def test_a_fit_to_noisy_quotes_holds_no_arbitrage(seed):
    density = fit_of(market(flat(0.16), markets.noisy(seed))).density
    puts = density.payoffs(STRIKES, np.zeros(STRIKES.size, dtype=bool))
    assert np.diff(puts).min() > -1e-9
    assert np.diff(puts).max() < 1 + 1e-9
    assert np.diff(puts, 2).min() > -1e-9


def test_the_stated_fit_error_is_about_the_true_one():
    truth, _ = markets.prices(flat(0.16), 600, STRIKES, 7)
    shorts = np.arange(55, 80)
    scores = []
    for seed in range(20):
        fit = fit_of(market(flat(0.16), markets.noisy(seed)))
        misses = fit.values[: STRIKES.size] - truth
        scores.append(
            (misses[shorts] - misses[shorts - 5])
            / fit.errors_of(np.stack((shorts, shorts - 5)), (1, -1))
        )
    assert 0.6 < np.std(scores) < 1.4


def test_one_wild_quote_hardly_moves_the_fit():
    clean = market(flat(0.16))
    spoiled = requoted(clean, Right.PUT, 585, bids=3.0, asks=3.01)
    assert np.abs(fit_of(spoiled).values - fit_of(clean).values).max() < 0.02


def test_the_forward_comes_from_parity_and_not_from_a_stale_spot():
    fresh = market(flat(0.16))
    stale = replace(fresh, chain=replace(fresh.chain, spot=594.0))
    assert fit_of(stale).density.mean == pytest.approx(600 * math.exp(RATE * 7 / 365), abs=0.01)


def test_a_chain_of_puts_alone_is_fitted():
    whole = market(flat(0.16))
    fit = fit_of(with_expiries(whole, lambda each: replace(each, calls=Strip())))
    assert fit.values[:80] == pytest.approx(fit_of(whole).values[:80], abs=0.01)


def test_implied_spot_survives_noise_and_a_wild_quote():
    given = market(flat(0.16), markets.noisy(3), dtes=(2, 4, 7))
    spoiled = requoted(given, Right.CALL, 600, bids=40.0, asks=40.1)
    assert implied_spot(spoiled.chain.expiries, NOW, RATE) == pytest.approx(600, abs=0.1)


def test_a_chain_with_no_bids_says_so_and_implies_no_spot():
    given = market(flat(0.16), lambda values: (0 * values, values + 0.05))
    assert "have a bid" in fit_of(given).why
    assert implied_spot(given.chain.expiries, NOW, RATE) is None


def test_quotes_that_are_nothing_but_noise_are_refused():
    random = np.random.default_rng(0)

    def scrambled(values):
        bids = np.round(random.lognormal(0, 1.5, values.size), 2)
        return bids, bids + 0.01

    assert "arbitrage-free" in fit_of(market(flat(0.16), scrambled)).why


def test_an_expired_or_absent_expiry_says_so():
    given = market(flat(0.16))
    late = replace(given, chain=replace(given.chain, as_of=markets.at(WEEK, 16)))
    assert fit_of(late).why == "it has expired"
    assert Surface(given, RATE).fit("SPXW", WEEK).why == "it is not in the chain"


PRICES = st.floats(0, 30) | st.floats() | st.sampled_from([0.0, 0.01, 0.05, 1e6])
STRIPS = st.dictionaries(
    st.integers(580, 620).map(float) | st.floats(0, 1e8), st.tuples(PRICES, PRICES), max_size=25
).map(lambda rows: Strip(*zip(*((k, *sorted(rows[k]), 0.0) for k in sorted(rows)), strict=True)))


@pytest.mark.filterwarnings("error")
@given(STRIPS, STRIPS)
def test_any_quotes_give_finite_figures_or_a_reason(puts, calls):
    given = with_expiries(market(flat(0.16)), lambda _: ExpiryQuotes("SPY", WEEK, puts, calls))
    fit = fit_of(given)
    assert isinstance(fit, Fit) or fit.why
    for each in scan(given, rate=RATE, dte=(0, 60), max_width=10, top=0, smiles=True).spreads:
        assert math.isfinite(each.fair_value + each.ev + each.margin)
        assert 0 <= each.pop <= 1
