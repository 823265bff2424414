"""One trade that passes every gate, and the means to change one thing about it.

It sells two SPY 590/585 put spreads for $1.00, and at worst $0.90, so each can lose $410.
"""

from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from engine.domain.broker import Account
from engine.domain.intent import Intent
from engine.domain.legs import Leg, Side
from engine.domain.market import Quote
from engine.domain.portfolio import Baselines, Exposure, PastExit, Portfolio, Risk
from engine.domain.proposal import Economics, Proposal
from engine.domain.structure import Structure
from engine.domain.verdict import GateResult
from engine.gates.chain import check
from engine.gates.gate import RiskContext
from engine.settings.loading import policy_of

NAN, INF = float("nan"), float("inf")
NOW = datetime(2026, 6, 8, 15, tzinfo=UTC)


def option(name, root="SPY", expiry="260612"):
    """The OCC symbol of a name such as "P590"."""
    return f"{root}{expiry}{name[0]}{int(float(name[1:]) * 1000):08d}"


def legs(*names, **contract):
    """From names such as "-P590", which is sold, and "+P585"."""
    sides = {"-": Side.SELL, "+": Side.BUY}
    return tuple(Leg(option(name[1:], **contract), sides[name[0]]) for name in names)


def quote(bid, ask, age_s=5):
    return Quote(Decimal(bid), Decimal(ask), NOW - timedelta(seconds=age_s))


SHORT, LONG = option("P590"), option("P585")
QUOTES = {SHORT: quote("1.50", "1.54"), LONG: quote("0.48", "0.50")}


def trade(structure, *names):
    """The changes that make it another trade, with each wing quoted as the usual one is."""
    chosen = legs(*names)
    quotes = {leg.symbol: QUOTES[SHORT if leg.side is Side.SELL else LONG] for leg in chosen}
    asked = {"structure": structure}
    return {"structure": structure, "legs": chosen, "quotes": quotes, "intent": asked}


CALLS = trade(Structure.CALL_SPREAD, "-C610", "+C615")
CONDOR = trade(Structure.IRON_CONDOR, "-P590", "+P585", "-C610", "+C615")
DEBIT_SPREAD = trade(Structure.CALL_DEBIT_SPREAD, "+C600", "-C605") | {
    "quotes": {option("C600"): quote("3.00", "3.04"), option("C605"): quote("1.00", "1.04")},
    "worst_price": Decimal("2.10"),
}
# These two count at a fall of 15% in the shares.
SECURED_PUT = trade(Structure.CASH_SECURED_PUT, "-P590") | {"qty": 1, "stress_pct": 15}
COVERED_CALL = trade(Structure.COVERED_CALL) | {
    "legs": (*legs("-C610"), Leg("SPY", Side.BUY, 100)),
    "quotes": {"SPY": quote("599.90", "600"), option("C610"): quote("2.00", "2.04")},
    "worst_price": Decimal(598),
    "qty": 1,
    "stress_pct": 15,
}


def held(max_usd, underlying="SPY", lane="spread", down_usd=None, up_usd=-100, symbols=None):
    """By default a put spread: it loses all in a fall, and gains in a rise."""
    risk = Risk(max_usd, max_usd if down_usd is None else down_usd, up_usd)
    return Exposure(lane, underlying, symbols or (option("P500", underlying),), risk)


def past_exit(rule="profit_target", minutes_ago=30, **changes):
    at = NOW - timedelta(minutes=minutes_ago)
    usual = PastExit("SPY", legs("-P592", "+P587"), rule, at, 0.02, 0.25, 0.01, 0.1, calm_s=600)
    return replace(usual, **changes)


_ACCOUNT = Account("PA1", "ACTIVE", False, 3, Decimal(100_000), Decimal(100_000), Decimal(50_000))
_BASELINES = Baselines(NOW, NOW, 100_000, 100_000, 100_000, 100_000)
_PORTFOLIO = Portfolio(NOW, True, _ACCOUNT, 3, 2, (), (), _BASELINES, (), {}, 0, 0, (), (), {})
_ECONOMICS = Economics(0.9, (5, 20, 25), 4, 9, 1, 0.8, 0.82, 0.86, 0.1, (0,) * 5, 0.9, 1)
_PROPOSAL = Proposal(
    "SPY",
    Structure.PUT_SPREAD,
    legs("-P590", "+P585"),
    qty=2,
    worst_price=Decimal("-0.90"),
    quotes=QUOTES,
    spot=600.0,
    day_return=0.002,
    short_delta=0.2,
    economics=_ECONOMICS,
    greeks=None,
)
_INTENT = Intent("SPY", Structure.PUT_SPREAD, 2, 14, 0.2, 5, 500)


def case(intent=None, keys=None, **changes):
    """Each change goes to the part that has a field of its name, or else to the policy.

    `keys` are set in every strategy.
    """

    def changed(part, **inner):
        mine = {each.name: changes.pop(each.name) for each in fields(part) if each.name in changes}
        return replace(part, **inner | mine)

    portfolio = changed(_PORTFOLIO, account=changed(_ACCOUNT), baselines=changed(_BASELINES))
    proposal = changed(_PROPOSAL, economics=changed(_ECONOMICS))
    policy = policy_of(**changes)
    if keys:
        strategies = tuple(each.model_copy(update=keys) for each in policy.strategies)
        policy = policy.model_copy(update={"strategies": strategies})
    return RiskContext("spread", portfolio, policy, replace(_INTENT, **intent or {}), proposal)


def funds(equity_usd, buying_power_usd, at_risk_usd=0, taken=(), lane="spread"):
    """A portfolio in which a lane already has something at risk, and these symbols are taken."""
    money = {"equity_usd": equity_usd, "options_buying_power_usd": buying_power_usd}
    account = replace(_ACCOUNT, **{name: Decimal(usd) for name, usd in money.items()})
    exposure = held(at_risk_usd, lane=lane, symbols=tuple(taken))
    return replace(_PORTFOLIO, account=account, exposures=(exposure,))


def found(gate, **changes):
    return check(gate, case(**changes)).finding


def said(gate, **changes):
    finding = found(gate, **changes)
    return f"{finding.result}: {finding.reason}"


def figures(gate, **changes):
    finding = found(gate, **changes)
    return finding.result, finding.brief, finding.value, finding.limit


def unknown(what):
    return GateResult("deny", f"{what} is not known", "not known")


def denied_by(verdict):
    return [each.code for each in verdict.denials]
