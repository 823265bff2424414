"""A purchase of $1,000 of crypto that passes every gate, and the means to change it."""

from dataclasses import replace
from decimal import Decimal

from engine.builder.build import build
from engine.domain.calendar import Calendar
from engine.domain.instrument import Asset
from engine.domain.intent import Intent
from engine.domain.legs import Side
from engine.domain.market import Chain, Listing, Market
from engine.domain.structure import Structure
from engine.gates.gate import RiskContext
from engine.pricing.surface import Surface
from tests.gates import cases

_FINE, _CENT = Decimal("1e-9"), Decimal("0.01")
COIN = Asset("BTC/USD", True, _FINE, Decimal("0.00001"), _CENT)
FUND = Asset("SPY", True, _FINE, _FINE, _CENT)
WHOLE = Asset("SPY", True, Decimal(1), Decimal(1), _CENT)


def surface_of(symbol, listing=None):
    return Surface(Market(Chain(symbol, 100, cases.NOW, ()), (), Calendar(()), listing=listing), 0)


def case(asset=COIN, usd=1000, price="100", vol=0.02, cash_usd=50_000, side=Side.BUY, **changes):
    """Other changes go to the portfolio or the policy. There is no slip, so sums are round."""
    cash = dict.fromkeys(("stock_buying_power_usd", "coin_buying_power_usd"), cash_usd)
    around = cases.case(**{"spot_slip_pct": 0, "lanes": "spot"} | cash | changes)
    intent = Intent(asset.symbol, Structure.SPOT, side=side, notional_usd=usd)
    surface = surface_of(asset.symbol, Listing(asset, cases.quote(price, price), vol))
    built = build(intent, surface, around.portfolio, around.policy.strategy("spot"), around.policy)
    return RiskContext("spot", around.portfolio, around.policy, intent, built.proposal)


def altered(subject, **changes):
    return replace(subject, proposal=replace(subject.proposal, **changes))
