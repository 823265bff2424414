"""Every structure's choice and figures, against a slow search and a plain integral."""

import math
from dataclasses import replace
from decimal import Decimal
from itertools import product
from random import Random

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from engine.ai.proposer import SpreadReply, intent_of, limits
from engine.domain.contract import Right
from engine.domain.legs import Leg, Side, contracts_in, holdings
from engine.domain.market import Quote
from engine.domain.proposal import DRIFTS, PERCENTILES
from engine.domain.structure import Structure, structure_of
from engine.pricing.surface import Surface
from engine.settings.loading import policy_of
from engine.simulator.account import option_margin_usd
from engine.trading.decide import judge
from tests.ai.briefs import SPY, brief
from tests.gates.cases import case, funds, legs, option
from tests.pricing import markets
from tests.pricing.markets import NOW, RATE, TODAY, flat

OPTIONS = [each for each in Structure if each is not Structure.SPOT]
VOL, SPOT = 0.2, 600.0
RICH = 10_000_000
FUNDS = replace(
    funds(RICH, RICH), now=NOW, exposures=(), baselines=case(peak_usd=RICH).portfolio.baselines
)


def surface_of(feed=markets.pennies, dtes=(30,), step=5, ratio=0.9, vol=VOL, spot=SPOT):
    market = markets.market(flat(vol), feed, dtes, spot, np.arange(400, 851, step))
    stock = Quote(Decimal(spot), Decimal(spot), NOW)
    return Surface(replace(market, chain=replace(market.chain, stock=stock)), RATE, ratio)


def judged(structure, surface, change=lambda intent: intent, **keys):
    keys = {"symbols": ["SPY"], "structure": [structure], "qty": 1, "edge": "warn"} | keys
    policy = policy_of({"own": keys}, lanes="own")
    intent = change(policy.strategy("own").intent("SPY", structure))
    built, verdict = judge("own", intent, surface, FUNDS, policy)
    return built.proposal, [each.code for each in verdict.denials]


def worth(chosen, ends):
    """A share, at expiry."""
    total = 0 * ends
    for leg in chosen:
        if contract := leg.instrument.contract:
            depth = (ends - float(contract.strike)) * (1 if contract.right is Right.CALL else -1)
            total += leg.signed_ratio * np.maximum(depth, 0)
        else:
            total += leg.signed_ratio / 100 * ends
    return total


def delta_of(contract):
    years = (contract.expiry - TODAY).days / 365
    moneyness = math.log(SPOT / float(contract.strike)) + RATE * years
    call = ndtr(moneyness / (VOL * math.sqrt(years)) + VOL * math.sqrt(years) / 2)
    return call if contract.right is Right.CALL else 1 - call


FEEDS = {
    "clean": (surface_of(dtes=(7, 30, 120)), 0.01),
    "noisy": (surface_of(markets.noisy(0), (7, 30, 120), step=1), 0.02),
}
SHOCKS = ndtri((np.arange(40_000) + 0.5) / 40_000)


def ends_of(years, vol, drift=0):
    """Equally likely prices at expiry."""
    deviation = vol * math.sqrt(years)
    return SPOT * np.exp((RATE + drift) * years + deviation * SHOCKS - deviation**2 / 2)


@pytest.mark.parametrize("structure", OPTIONS)
@pytest.mark.parametrize(
    ("feed", "dte", "delta"), [("clean", 7, 0.3), ("clean", 120, 0.7), ("noisy", 30, 0.3)]
)
def test_its_figures_are_those_of_the_true_market(structure, feed, dte, delta):
    (surface, error), shape, years = FEEDS[feed], structure.shape, dte / 365
    delta = min(delta, 0.4) if structure is Structure.IRON_CONDOR else delta
    leg = "short_delta" if shape.for_credit or shape.centred else "long_delta"
    trade, denials = judged(structure, surface, dte=dte, width=20, **{leg: delta})
    assert (structure_of(trade.legs), denials) == (structure, [])

    options = tuple(each for each in trade.legs if each.instrument.contract)
    economics, price = trade.economics, float(trade.natural)
    discount, ends = math.exp(-RATE * years), [ends_of(years, 0.9 * VOL, each) for each in DRIFTS]
    fair = discount * worth(options, ends_of(years, VOL)).mean()
    assert economics.fair_value == pytest.approx(abs(fair), abs=10 * error, rel=error)
    costs_usd = economics.friction_usd + economics.fees_usd
    true_usd = [100 * (discount * worth(options, each).mean() - fair) - costs_usd for each in ends]
    assert economics.ev_usd == pytest.approx(true_usd, abs=4, rel=4 * error)

    gated = ends[1 + np.argmin(economics.ev_usd[1:])]
    at_expiry = worth(trade.legs, gated)
    least = worth(trade.legs, np.arange(0.0, 2000)).min()
    assert economics.model_win == pytest.approx((at_expiry > price).mean(), abs=error)
    assert economics.full_loss_chance == pytest.approx((at_expiry < least + 1e-6).mean(), abs=error)
    pnl_usd = 100 * (discount * at_expiry - fair - SPOT * shape.shares / 100) - costs_usd
    near = [np.percentile(pnl_usd, np.add(PERCENTILES, way * 150 * error)) for way in (-1, 1)]
    assert (near[0] - 15 <= economics.percentiles_usd).all()
    assert (economics.percentiles_usd <= near[1] + 15).all()

    assert float(trade.unit_loss_usd) == pytest.approx(100 * (float(trade.worst_price) - least))
    premium = max(trade.worst_price, 0) if len(options) == 1 else trade.worst_price
    assert trade.unit_buying_power_usd == option_margin_usd(holdings(trade.legs)) + 100 * premium


COARSE = surface_of(markets.exact(), dtes=(21, 35), step=10)


def every_trade(structure, expiry, widths):
    """By trying every strike for each wing."""
    shape = structure.shape

    def wing(right, first, width):
        step = width if right is Right.CALL else -width
        names = (f"{right.letter}{first + count * step}" for count in range(len(shape.ratios)))
        return [
            Leg(option(name, expiry=expiry), Side.BUY if ratio > 0 else Side.SELL, abs(ratio))
            for name, ratio in zip(names, shape.ratios, strict=True)
        ]

    for width, *firsts in product(widths, *[range(520, 700, 10)] * len(shape.rights)):
        if len(firsts) == 1 or (firsts[0] == firsts[1] if shape.centred else firsts[0] < firsts[1]):
            found = [
                leg for each in zip(shape.rights, firsts, strict=True) for leg in wing(*each, width)
            ]
            yield (*found, *[Leg("SPY", Side.BUY, 100)] * bool(shape.shares))


def deltas(chosen, side):
    return [delta_of(each) for each in contracts_in(x.symbol for x in chosen if x.side is side)]


def best_value(structure, trades):
    def merit(chosen):
        trade, _ = judged(structure, COARSE, lambda i: replace(i, legs=chosen), entry_slip_pct=0)
        risk_usd = float(trade.unit_loss_usd)
        if structure.shape.shares:  # The call is ranked as if the shares cost its strike.
            risk_usd += 100 * (float(trade.instrument.contract.strike) - SPOT)
        return (trade.economics.gated_ev_usd - trade.economics.margin_usd) / risk_usd

    return max(trades, key=merit)


@pytest.mark.parametrize("structure", OPTIONS)
def test_targets_take_the_nearest_in_each_expiry_and_the_better_expiry_wins(structure):
    shape, random = structure.shape, Random(structure)
    side, key = Side.SELL, "short_delta"
    if not (shape.for_credit or shape.centred):
        side, key = Side.BUY, "long_delta"
    for _ in range(2):
        asked, width = round(random.uniform(0.12, 0.38), 3), random.choice((10, 25, 30))
        aim = 0.5 if structure is Structure.IRON_BUTTERFLY else asked
        nearest = [
            min(
                every_trade(structure, expiry, [width // 10 * 10]),
                key=lambda each: sum(abs(delta - aim) for delta in deltas(each, side)),
            )
            for expiry in ("260622", "260706")
        ]
        trade, _ = judged(structure, COARSE, dte_max=40, width=width, **{key: asked})
        assert trade.legs == best_value(structure, nearest)


@pytest.mark.parametrize(
    "structure",
    [each for each in OPTIONS if min(each.shape.ratios) < 0 and each != "iron_butterfly"],
)
def test_bounds_take_the_best_value_inside_them(structure):
    inside = [
        each
        for each in every_trade(structure, "260622", (10, 20)[: len(structure.shape.ratios)])
        if all(0.15 <= delta <= 0.4 for delta in deltas(each, Side.SELL))
    ]
    keys = {"short_delta_min": 0.15, "short_delta_max": 0.4, "max_width": 20}
    assert judged(structure, COARSE, dte=20, **keys)[0].legs == best_value(structure, inside)


@pytest.mark.parametrize(
    ("structure", "keys", "names"),
    [
        (Structure.LONG_CALL, {"short_delta": 0.1}, ["+C600"]),
        (Structure.CASH_SECURED_PUT, {"long_delta": 0.05}, ["-P585"]),
        (Structure.BUTTERFLY, {"long_delta": 0.1}, ["+C595", "-C600", "+C605"]),
    ],
)
def test_a_delta_for_a_leg_that_it_lacks_leaves_it_its_usual_strikes(structure, keys, names):
    trade, _ = judged(structure, FEEDS["clean"][0], dte=7, **keys)
    assert [x.symbol for x in trade.legs] == [x.symbol for x in legs(*names, expiry="260608")]


def test_at_the_money_is_the_nearest_strike_however_far_apart_they_are():
    trade, denials = judged(
        Structure.IRON_BUTTERFLY, surface_of(dtes=(2,), spot=603.0, step=10), dte=2, width=20
    )
    assert (trade.legs[0].instrument.contract.strike, denials) == (600, [])


def test_a_far_wing_that_is_a_cent_wide_is_liquid_enough():
    surface, keys = FEEDS["clean"][0], {"dte": 7, "short_delta": 0.1, "width": 30}
    trade, denials = judged(Structure.IRON_CONDOR, surface, **keys)
    assert (min(each.ask for each in trade.quotes.values()), denials) == (Decimal("0.01"), [])
    assert judged(Structure.IRON_CONDOR, surface, leg_spread_usd=0, **keys)[1] == ["liquidity"]


def test_a_debit_is_never_as_much_as_the_spread_can_be_worth():
    structure, surface = Structure.CALL_DEBIT_SPREAD, FEEDS["clean"][0]
    trade, denials = judged(structure, surface, dte=7, long_delta=0.95, width=5)
    assert (Decimal("4.6") < trade.natural <= trade.worst_price < 5, denials) == (True, [])
    deep = legs("+C500", "-C505", expiry="260608")
    assert "defined_risk" in judged(structure, surface, lambda i: replace(i, legs=deep), dte=7)[1]


def test_no_naked_short_and_no_mix_of_expiries_passes_as_any_structure():
    surface = FEEDS["clean"][0]
    for structure in OPTIONS:
        sound = judged(structure, surface, dte=7, width=10)[0].legs
        naked = *sound, *legs("-C640", "-C645", expiry="260608")
        mixed = replace(sound[0], symbol=sound[0].symbol.replace("260608", "260701")), *sound[1:]
        spoiled = [naked, *[mixed] * (len(contracts_in(holdings(sound))) > 1)]
        if structure.shape.shares:
            spoiled += [sound[:1], (sound[0], replace(sound[1], ratio=99))]
        for each in spoiled:
            _, denials = judged(structure, surface, lambda i, x=each: replace(i, legs=x), dte=7)
            assert "defined_risk" in denials, each


@pytest.mark.parametrize("structure", OPTIONS)
def test_a_models_choice_stays_inside_the_file_and_must_have_an_edge(structure):
    keys = {"dte_max": 40, "short_delta_min": 0.1, "short_delta_max": 0.4, "max_width": 20}
    strategy = policy_of({"own": {"symbols": ["SPY"], "structure": OPTIONS} | keys}).strategy("own")
    chosen = {"dte_min": 30, "dte_max": 40, "short_delta": 0.3, "max_width": 10}
    assert limits(strategy).keys() == chosen.keys()
    terms = {"underlying": "SPY", "direction": "neutral", "structure": structure}
    asked = intent_of(
        SpreadReply(thesis="", invalidation="", **terms, **chosen), brief(SPY), strategy
    )
    # Volatility is priced against whichever side the trade takes.
    sells = structure.shape.for_credit or structure.shape.centred
    dear = surface_of(markets.exact(0.3), (21, 35), 10, ratio=1.5 if sells else 0.5)
    trade, denials = judged(structure, dear, lambda _: asked, **keys)
    strikes = [each.strike for each in contracts_in(holdings(trade.legs))]
    assert (trade.instrument.expiry - TODAY).days == 35
    assert len(strikes) == 1 or abs(strikes[0] - strikes[1]) == 10
    assert structure == "iron_butterfly" or 0.2 <= (trade.short_delta or 0.3) <= 0.4
    assert denials == ["economic_ev"]
    _, denials = judged(structure, dear, lambda _: replace(asked, source="rules"), **keys)
    assert set(denials) <= {"crossing_cost"}  # This market's quotes are wide.
