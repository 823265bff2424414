from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from random import Random

import pytest

from engine.common.errors import BadInput
from engine.domain.intent import Intent
from engine.domain.legs import Leg, Side
from engine.domain.spot import SpotHolding
from engine.domain.structure import Structure
from engine.domain.verdict import GateResult
from engine.gates import order, spot, standing
from engine.gates.chain import CLOSE_GATES, check, run_gates
from engine.gates.gate import Missing
from engine.settings.loading import policy_of
from engine.trading.decide import judge
from tests.gates import cases
from tests.gates.cases import INF, NAN, NOW, SHORT, held, quote
from tests.gates.outright import COIN, FUND, WHOLE, altered, case, surface_of

BTC, USUAL = COIN.symbol, case()
ROOMY = dict.fromkeys(
    (
        *("trade_risk_pct", "total_risk_pct", "symbol_risk_pct", "correlated_risk_pct"),
        *("stress_loss_pct", "spot_share_pct", "spot_position_pct"),
    ),
    100,
)


def denied_by(subject):
    return cases.denied_by(run_gates(subject))


def said(gate, subject):
    finding = check(gate, subject).finding
    return f"{finding.result}: {finding.reason}"


def asking(subject, **changes):
    return replace(subject, intent=replace(subject.intent, **changes))


def test_a_coin_passes_with_the_market_shut_and_no_options_level_but_a_stock_waits():
    shut = {"market_open": False, "options_level": 0, "options_buying_power_usd": 0}
    verdict = run_gates(case(**shut))
    assert verdict.qty == 10
    assert "company_events" in [c.code for c in verdict.checks if c.finding.result == "n/a"]
    assert denied_by(case(FUND, **shut)) == ["market_open"]


def test_it_can_lose_its_cost_and_counts_at_its_asset_classes_stress_loss():
    coin, fund = case().proposal, case(FUND).proposal
    assert (coin.max_loss_usd, coin.risk_usd, coin.fees_usd) == (1000, 300, 5)
    assert (fund.max_loss_usd, fund.risk_usd, fund.fees_usd) == (1000, 150, 0)
    assert run_gates(case(above_auto_approve="clamp", auto_approve_usd=500)).qty == Decimal("4.9")


@pytest.mark.parametrize(
    ("gate", "reason"),
    [
        (standing.market_open, "crypto trades round the clock"),
        (order.defined_risk, "it can lose what it costs, and no more"),
        (order.position_size, "10 coins is a size that the broker takes"),
        (order.liquidity, "the widest bid-ask spread is 0%; at most 1% passes"),
        (spot.spot_allowlist, "BTC/USD is on the lane's list"),
        (spot.long_only, "the cost is $1,000; at most $1,000 passes"),
        (spot.symbol_cooldown, "BTC/USD has not been stopped out lately"),
        (spot.price_drift, "the move since it was decided is 0%; at most 1% passes"),
        (spot.position_cap, "the position is $1,000; at most $10,000 passes"),
        (spot.kelly_size, "the cost at 2.0% daily volatility is $1,000; at most $6,250 passes"),
    ],
)
def test_each_gate_says_why_a_sound_purchase_passes(gate, reason):
    assert said(gate, USUAL) == f"pass: {reason}"


NOT_PLAIN = "it is not a plain purchase of "
FAULTS = {
    "long_only": [
        (case(side=Side.SELL), "an open must be a buy, since nothing is sold short"),
        (asking(USUAL, underlying="ETH/USD"), "it is not the symbol that was asked for"),
        (asking(USUAL, notional_usd=None), "the amount asked for is not known"),
        (altered(USUAL, qty=11), "the cost is $1,100; at most $1,000 passes"),
    ],
    "defined_risk": [
        (altered(USUAL, legs=(Leg(BTC, Side.SELL),)), NOT_PLAIN + BTC),
        (altered(USUAL, legs=(Leg(SHORT, Side.BUY),), underlying=SHORT), NOT_PLAIN + SHORT),
        (altered(USUAL, worst_price=Decimal(0)), NOT_PLAIN + BTC),
    ],
    "spot_allowlist": [(case(spot_symbols="SPY"), "BTC/USD is not on the lane's list")],
    "minimum_order": [
        (case(usd=9.99), "the size is 0.099 coins; at least 0.1 passes"),
        (case(WHOLE, usd=99), "the size is 0 shares; at least 1 passes"),
    ],
    "position_size": [
        (altered(case(WHOLE), qty=Decimal("1.5")), "1.5 shares is not in steps of 1"),
        (altered(USUAL, asset=replace(COIN, tradable=False)), "the broker does not trade BTC/USD"),
        (altered(USUAL, asset=None), "the asset is not known"),
    ],
    "limit_order_only": [
        (
            altered(USUAL, worst_price=Decimal("99.999")),
            "99.999 is not a limit price in whole cents",
        )
    ],
    "price_drift": [
        (
            altered(USUAL, quotes={BTC: quote("98.9", "98.9")}),
            "the move since it was decided is 1.1%; at most 1% passes",
        ),
        (altered(USUAL, decided_price=None), "the price when it was decided is not known"),
    ],
    "buying_power": [
        (case(cash_usd=9), "the cost is $10.00; at most $9.00 passes"),
        (case(cash_usd=None), "the cash is not known"),
    ],
    "no_duplicate": [
        (
            case(exposures=(held(1, BTC, None, symbols=(BTC,)),)),
            "BTC/USD is already held or working",
        )
    ],
    "symbol_cooldown": [
        (
            case(stopped_at={BTC: NOW - timedelta(hours=23.9)}),
            "BTC/USD was stopped out, and is not bought for 0.1 more hours",
        )
    ],
    "kelly_size": [(case(vol=vol), "volatility is not known") for vol in (None, NAN, INF)],
}


@pytest.mark.parametrize("code", FAULTS)
def test_each_fault_is_denied_by_its_own_gate(code):
    for subject, reason in FAULTS[code]:
        assert (code, reason) in [(x.code, x.finding.reason) for x in run_gates(subject).denials]


def test_the_smallest_order_passes():
    assert check(spot.minimum_order, case(usd=10)).finding == GateResult(
        "pass", "the size is 0.1 coins; at least 0.1 passes", "", 0.1, 0.1
    )


def test_a_price_under_a_dollar_keeps_its_finer_steps():
    cheap = case(FUND, price="0.5123")
    assert not denied_by(cheap)
    assert said(order.limit_order_only, cheap) == (
        "pass: it goes as one limit order, in steps of 0.0001"
    )
    assert said(order.price_available, cheap) == "pass: the ask is 0.5123; at most 0.5123 passes"


def test_a_spread_of_a_few_cents_is_not_narrow_in_a_cheap_coin():
    assert said(order.liquidity, altered(USUAL, quotes={BTC: quote("1.00", "1.03")})) == (
        "deny: the widest bid-ask spread is 2.956%; at most 1% passes"
    )


def test_shares_have_no_expiry_to_judge():
    with pytest.raises(Missing, match=r"^the expiry$"):
        order.expires_within(case(FUND), 0, 30)


def test_the_cooldown_is_for_one_symbol_and_ends_on_time():
    assert not denied_by(case(stopped_at={BTC: NOW - timedelta(hours=24), "SPY": NOW}))


@pytest.mark.parametrize(
    ("vol", "cap_usd"), [(0, 12_500), (0.005, 12_500), (0.02, 6250), (0.04, 3125), (0.5, 1562.5)]
)
def test_the_kelly_size_falls_as_volatility_rises(vol, cap_usd):
    [clamp] = run_gates(case(usd=20_000, vol=vol, **ROOMY)).clamps
    assert (clamp.code, clamp.finding.limit) == ("kelly_size", cap_usd)


def test_a_clamp_speaks_of_shares_and_keeps_to_whole_ones_where_it_must():
    verdict = run_gates(case(WHOLE, cash_usd=450))
    assert (
        verdict.objection == "Buying power: the cost would be $1,000 with 10 shares; 4 fit in $450"
    )
    assert run_gates(case(WHOLE, cash_usd=100)).qty == 1


def test_spot_and_option_positions_do_not_use_up_each_others_count():
    shares = (held(1, "GLD", "spot", symbols=("GLD",)),) * 3
    assert check(standing.open_positions, cases.case(exposures=shares)).finding.value == 0
    options = (held(1), held(1, lane=None))
    assert check(standing.open_positions, case(exposures=shares + options)).finding.value == 3


def test_whatever_size_is_allowed_is_an_order_inside_every_cap_that_passes_again():
    random, clamped = Random(8), 0
    for _ in range(150):
        asset, cash_usd = random.choice((COIN, FUND, WHOLE)), random.randint(5, 20_000)
        price, usd = f"{10 ** random.uniform(0.1, 3.5):.2f}", 10 ** random.uniform(0.5, 6)
        subject = case(asset, usd, price, random.uniform(0, 0.1), cash_usd)
        if qty := run_gates(subject).qty:
            sized = altered(subject, qty=qty)
            assert 10 <= sized.proposal.max_loss_usd <= min(usd, cash_usd, 10_000)
            assert sized.proposal.risk_usd <= 2000
            assert (asset.fit(qty), run_gates(sized).qty) == (qty, qty)
            clamped += qty < subject.proposal.qty
    assert clamped > 30


STAKE = SpotHolding(
    7, "spot", BTC, Decimal("9.975"), Decimal(100), NOW - timedelta(hours=4), False, COIN
)


def closed(stake, side=Side.SELL, usd=None):
    """The verdict on a close, by the path that an entry takes."""
    around = case(stakes={BTC: stake} if stake else {})
    intent = Intent(BTC, Structure.SPOT, action="close", side=side, notional_usd=usd)
    return judge("spot", intent, surface_of(BTC), around.portfolio, around.policy)[1]


@pytest.mark.parametrize(
    ("usd", "qty"), [(None, "9.975"), (1e9, "9.975"), (978, "9.975"), (977, "9.77"), (9, "0")]
)
def test_a_close_of_nearly_all_sells_exactly_all(usd, qty):
    assert closed(STAKE, usd=usd).asked_qty == Decimal(qty)


@pytest.mark.parametrize(
    ("stake", "side", "usd", "codes"),
    [
        (STAKE, Side.SELL, 100, []),
        (STAKE, Side.BUY, 100, ["close_sells"]),
        (STAKE, Side.SELL, 9, ["sale_size"]),
        (replace(STAKE, closing=True), Side.SELL, 100, ["ours_to_sell"]),
        (replace(STAKE, opened_at=NOW - timedelta(hours=3.99)), Side.SELL, 100, ["minimum_hold"]),
        (None, Side.SELL, 9, ["ours_to_sell", "sale_size", "minimum_hold"]),
    ],
)
def test_a_close_is_built_and_gated_by_the_same_path_as_an_entry(stake, side, usd, codes):
    verdict = closed(stake, side, usd)
    assert [each.code for each in verdict.checks] == [gate.code for gate in CLOSE_GATES]
    assert [each.code for each in verdict.denials] == codes
    assert verdict.qty == (0 if codes else 1)


def test_each_gate_on_a_close_says_why_it_passes():
    assert [each.finding for each in closed(STAKE, usd=100).checks] == [
        GateResult("pass", "#7 is the lane's own"),
        GateResult("pass", "it is a sale"),
        GateResult("pass", "it sells 1 of 9.975"),
        GateResult("pass", "it has been held for 240 minutes; 240 or more passes", "", 4, 4),
    ]


def test_each_gate_on_a_close_says_why_it_denies():
    stake = replace(STAKE, closing=True, opened_at=NOW - timedelta(hours=1))
    assert [each.finding.reason for each in closed(stake, Side.BUY, 9).denials] == [
        "#7 is already closing",
        "a close must be a sale",
        "the amount is under the smallest order",
        "it has been held for 60 minutes; 240 or more passes",
    ]


def test_a_lane_cannot_close_another_lanes_position():
    assert [each.finding.reason for each in closed(replace(STAKE, lane="other")).denials] == [
        "the spot lane holds no BTC/USD",
        *["the position is not known"] * 2,
    ]


def test_symbols_are_stocks_or_coins_in_dollars():
    assert policy_of(spot_symbols="btc/usd, spy SPY").strategy("spot").symbols == (BTC, "SPY")
    for bad in ("BTC/EUR", "../x", "SPY260612P00590000", ""):
        with pytest.raises(BadInput):
            policy_of(spot_symbols=bad)
