"""The payoff of any legs, against a brute-force search that shares none of its code."""

from dataclasses import replace
from decimal import Decimal
from itertools import product
from random import Random

import pytest

from engine.domain.legs import Leg, Side, closing, describe, in_lowest_terms, natural_price
from engine.domain.payoff import payoff_of
from engine.domain.structure import structure_of
from tests.gates.cases import legs, option, quote

OPTIONS = list(product("PC", (3, 5, 8, 9)))
SPOTS = [Decimal(half) / 2 for half in range(25)]
FAR = Decimal(10**6)

LOW, BODY, HIGH = legs("+C590", "-C595", "+C600")
BUTTERFLY = LOW, replace(BODY, ratio=2), HIGH
COVERED_CALL = Leg("SPY", Side.BUY, 100), *legs("-C610")


def random_trades(seed):
    """Each is its signed contracts by right and strike, its shares, and the same as legs."""
    random = Random(seed)
    for _ in range(150):
        chosen = random.sample(OPTIONS, random.randint(1, 4))
        options = {each: random.choice((-3, -2, -1, 1, 2, 3)) for each in chosen}
        shares = random.choice((0, 0, 0, 50, 100, 300, -100))
        held = {option(f"{right}{strike}"): n for (right, strike), n in options.items()}
        held["SPY"] = shares
        trade = (Leg(s, Side.BUY if n > 0 else Side.SELL, abs(n)) for s, n in held.items() if n)
        yield options, shares, tuple(trade)


def worth(options, shares, spot):
    total = shares * spot
    for (right, strike), count in options.items():
        total += 100 * count * max(spot - strike if right == "C" else strike - spot, 0)
    return total


@pytest.mark.parametrize("seed", range(3))
def test_value_loss_gain_and_price_bounds_match_a_search_over_prices(seed):
    for options, shares, trade in random_trades(seed):
        payoff, values = payoff_of(trade), [worth(options, shares, spot) for spot in SPOTS]
        assert [payoff.value_usd(spot) for spot in SPOTS] == values
        far = worth(options, shares, FAR)
        least = None if far < min(values) else min(values)
        most = None if far > max(values) else max(values)
        assert payoff.price_bounds == tuple(each and each / 100 for each in (least, most))
        assert payoff.max_loss_usd(Decimal("1.25")) == (None if least is None else 125 - least)
        assert payoff.max_gain_usd(Decimal("1.25")) == (None if most is None else most - 125)


@pytest.mark.parametrize("seed", range(3))
def test_collateral_is_the_worst_loss_of_the_options_that_shares_do_not_cover(seed):
    for options, shares, trade in random_trades(seed):
        uncovered = max(-sum(n for (right, _), n in options.items() if right == "C"), 0)
        shorts = {key: -n for key, n in options.items() if key[0] == "C" and n < 0}
        losses = []
        for counts in product(*(range(n + 1) for n in shorts.values())):
            if sum(counts) == uncovered and 100 * uncovered <= shares:
                rest = options | {k: options[k] + n for k, n in zip(shorts, counts, strict=True)}
                losses.append(max(0, *(-worth(rest, 0, spot) for spot in SPOTS)))
        assert payoff_of(trade).collateral_usd == min(losses, default=None)


def test_a_butterfly_keeps_both_of_its_short_calls():
    payoff = payoff_of(BUTTERFLY)
    assert [payoff.value_usd(Decimal(spot)) for spot in (580, 595, 620)] == [0, 500, 0]
    assert (payoff.max_loss_usd(Decimal("0.80")), payoff.collateral_usd) == (80, 0)
    assert describe(BUTTERFLY) == "SPY 12 Jun 590/2×595/600 C"
    prices = quote("7.00", "7.10"), quote("4.00", "4.10"), quote("1.90", "2.00")
    quotes = {leg.symbol: each for leg, each in zip(BUTTERFLY, prices, strict=True)}
    assert natural_price(BUTTERFLY, quotes) == Decimal("1.10")
    assert natural_price(closing(BUTTERFLY), quotes) == Decimal("-0.70")


def test_a_covered_call_can_lose_only_what_it_cost_and_needs_no_collateral():
    quotes = {"SPY": quote("599.90", "600"), option("C610"): quote("2.00", "2.10")}
    price, payoff = natural_price(COVERED_CALL, quotes), payoff_of(COVERED_CALL)
    assert (price, payoff.max_loss_usd(price), payoff.max_gain_usd(price)) == (598, 59_800, 1200)
    assert payoff.collateral_usd == 0
    naked = payoff_of(COVERED_CALL[1:])
    assert naked.max_loss_usd(Decimal(-2)) is naked.collateral_usd is None


def test_collateral_is_a_cash_secured_puts_strike_and_a_condors_wider_wing():
    assert payoff_of(legs("-P590")).collateral_usd == 59_000
    condor = payoff_of(legs("-P590", "+P585", "-C610", "+C618"))
    assert condor.collateral_usd == 800


def test_shares_cover_the_lowest_short_calls_and_no_more_than_the_long_calls_leave():
    def collateral_usd(**calls):
        return payoff_of(
            {"SPY": 100} | {option(name): n for name, n in calls.items()}
        ).collateral_usd

    assert collateral_usd(C600=-1, C605=-1, C615=1) == 1000
    assert collateral_usd(C600=1, C605=-3, C620=1) == 1000


def test_each_expiry_takes_its_own_collateral():
    near, far = legs("-P590", "+P585"), legs("-C610", "+C618", expiry="260717")
    assert payoff_of(near + far).collateral_usd == 1300


def test_one_share_can_lose_its_price_and_gain_without_bound():
    share = payoff_of({"SPY": 1})
    assert (share.max_loss_usd(Decimal(600)), share.price_bounds) == (600, (0, None))


def test_nothing_held_is_worth_nothing():
    assert payoff_of({}).price_bounds == (0, 0)
    assert (payoff_of({}).collateral_usd, payoff_of({}).max_loss_usd(Decimal(1))) == (0, 1)


@pytest.mark.parametrize(
    ("held", "usd"),
    [
        ({"SPY": 100, option("C610"): -1}, 60_000),
        ({option("P590"): -2}, 118_000),
        ({"SPY": 50, option("P590"): -1}, 89_000),
        ({option("P590"): -1, option("P585"): 1}, 0),
        ({option("P590"): -1, option("P585"): 2}, 0),
        ({option("P595"): 1, option("P590"): -1, option("P585"): -1}, 59_000),
        ({option("P595"): 0, option("P590"): -1}, 59_000),
        ({option("P590"): -1, option("P590", expiry="260717"): -1}, 118_000),
    ],
)
def test_stock_is_the_shares_held_and_those_that_uncovered_puts_may_deliver(held, usd):
    assert payoff_of(held).stock_usd(Decimal(600)) == usd


def test_closing_a_debit_spread_brings_in_between_nothing_and_its_width():
    assert payoff_of(closing(legs("+C590", "-C595"))).price_bounds == (-5, 0)


def test_ratios_with_a_common_divisor_move_it_to_the_quantity():
    assert in_lowest_terms(BUTTERFLY[1:2], 3) == ((BODY,), 6)
    assert in_lowest_terms(BUTTERFLY, 3) == (BUTTERFLY, 3)


def test_a_ratio_spread_is_not_taken_for_a_vertical():
    assert structure_of((BODY, HIGH)) == "call_credit_spread"
    assert structure_of(BUTTERFLY[1:]) is None
