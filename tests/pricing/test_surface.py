import math
from dataclasses import replace
from datetime import timedelta

import pytest

from engine.pricing import forecast
from engine.pricing.surface import LEAST_RATIO, Surface, regime
from tests.benchmarks import forecast as study
from tests.pricing.markets import RATE, TODAY, flat, market, steady_bars

WEEK = TODAY + timedelta(7)


def surface_of(bars, dtes=(7, 30)):
    return Surface(market(flat(0.16), dtes=dtes, strikes=range(480, 720, 2), bars=bars), RATE)


def view_of(bars, dtes=(7, 30)):
    return surface_of(bars, dtes).view("SPY", WEEK)


def test_the_forecast_lies_between_implied_and_realised_volatility():
    assert 1.1 < view_of(steady_bars(0.40)).vol_ratio < 0.40 / 0.16
    assert 0.92 < view_of(steady_bars(0.16)).vol_ratio < 1.02


def test_a_dead_calm_cannot_squeeze_the_market_below_the_floor():
    assert view_of(steady_bars(0.0)).vol_ratio == LEAST_RATIO


def test_whole_distribution_variance_is_that_of_a_flat_market():
    fit = view_of(()).fit
    assert fit.deviation == pytest.approx(0.16 * math.sqrt(7 / 365), rel=0.01)


BARS = steady_bars(0.16)


@pytest.mark.parametrize(
    "bars", [(), BARS[-5:], BARS[:-15], (*BARS[:-1], replace(BARS[-1], low=math.nan))]
)
def test_missing_short_stale_or_broken_bars_widen_the_margin_and_say_so(bars):
    assert view_of(bars).width_error > view_of(BARS).width_error
    assert "implied volatility alone" in surface_of(bars).outlook.notes[0]


def test_a_chain_with_no_month_long_expiry_widens_the_margin_and_says_so():
    assert view_of(BARS, dtes=(7,)).width_error > view_of(BARS).width_error
    assert "7-day" in surface_of(BARS, dtes=(7,)).outlook.notes[0]
    assert surface_of(BARS).outlook.notes == ()


def test_the_shipped_blend_is_the_one_fitted_before_2015_and_beats_ewma_after(real_data):
    days = study.read_days(
        real_data / "bars/gspc_2005_2025.csv", real_data / "bars/vix_1990_2026.csv"
    )
    for place, horizon in enumerate(forecast.HORIZONS):
        assert study.fit(days, horizon, 3) == pytest.approx(forecast.BLEND[place], abs=0.002)
        assert study.fit(days, horizon, 0) == pytest.approx(
            [forecast.IMPLIED_ALONE[place]], abs=0.002
        )
    assert study.loss_against_ewma(days, 5, with_bars=True) <= 0.75


def test_the_regime_states_returns_and_both_volatilities():
    closes = [600 * math.exp(0.01 * (day % 2)) for day in range(21)]
    bars = [replace(bar, close=close) for bar, close in zip(BARS[-21:], closes, strict=True)]
    found = regime(Surface(market(flat(0.16), dtes=(2, 4, 9), spot=606, bars=bars), RATE))
    assert (found.return_1d, found.return_5d) == pytest.approx((0.01, 0.01))
    assert found.realised_vol == pytest.approx(0.01 * math.sqrt(252 * 20 / 19))
    assert found.implied_dte == 4
    assert found.implied_vol == pytest.approx(0.16 * math.sqrt(252 / 365), rel=0.01)


def test_the_regime_leaves_out_what_is_not_known():
    found = regime(surface_of((), dtes=()))
    assert {found.return_1d, found.return_5d, found.realised_vol, found.implied_vol} == {None}
