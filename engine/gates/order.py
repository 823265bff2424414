"""Gates on whether an order is well formed and can be traded at its price."""

from dataclasses import replace
from decimal import Decimal

from engine.common.figures import usd
from engine.domain.calendar import market_day
from engine.domain.contract import Contract, contract_of
from engine.domain.legs import (
    CENT,
    Leg,
    Legs,
    Side,
    contracts_of,
    describe,
    price_text,
    tick_of,
)
from engine.domain.market import Quote
from engine.domain.payoff import payoff_of
from engine.domain.quantity import qty_text
from engine.domain.structure import Structure, has_uncovered_short, structure_of
from engine.domain.verdict import GateResult
from engine.gates.gate import (
    Missing,
    RiskContext,
    at_most,
    either,
    fine_pct,
    finite,
    gate,
    known,
    not_applicable,
    pct,
    secs,
    size_within,
    temporary_if,
)

# Our clock is set by the broker's, so a quote from further ahead than this has a wrong time.
CLOCK_SLACK_S = 5


def leg_quotes(context: RiskContext, legs: Legs = ()) -> list[Quote]:
    """By default, of the legs that it will hold."""
    quotes = []
    for leg in legs or context.proposal.legs:
        quote = context.proposal.prices.get(leg.symbol)
        if quote is None or not quote.usable:
            raise Missing(f"the quote of {describe((leg,))}")
        quotes.append(quote)
    return quotes


def contracts(context: RiskContext, side: Side) -> list[Contract]:
    return contracts_of(leg for leg in context.proposal.legs if leg.side is side)


def has_structure(context: RiskContext, underlying: str, structure: Structure) -> bool:
    """Whether the proposal is in this underlying, with the legs that the structure describes."""
    proposal = context.proposal
    named = (proposal.underlying, proposal.structure) == (underlying, structure)
    return named and structure_of(proposal.legs) is structure


def expires_within(context: RiskContext, dte_min: int, dte_max: int) -> GateResult:
    expiry = known(context.proposal.instrument.expiry, "the expiry")
    days = (expiry - market_day(context.portfolio.now)).days
    reason = f"it expires in {days} days; {dte_min} to {dte_max} passes"
    return GateResult("pass" if dte_min <= days <= dte_max else "deny", reason)


def natural_of(context: RiskContext, legs: Legs) -> Decimal:
    leg_quotes(context, legs)  # Names a quote that is missing.
    return context.proposal.natural_of(legs)


def widest_spread(context: RiskContext) -> Decimal:
    """The widest bid-ask spread among the legs, as a share of that leg's mid."""
    return max(quote.gap / quote.mid for quote in leg_quotes(context))


def unit_loss_usd(context: RiskContext) -> float:
    return finite(context.proposal.unit_loss_usd, "the maximum loss")


@gate("Defined risk")
def defined_risk(context: RiskContext) -> GateResult:
    """The options must share one underlying and expiry, each short must be covered by a long
    option, cash or shares, and the price must be less than the width.
    """
    if context.proposal.structure is Structure.SPOT:
        symbol = context.proposal.underlying
        bought = context.proposal.legs == (Leg(symbol, Side.BUY),) and not contract_of(symbol)
        return either(
            bought and unit_loss_usd(context) > 0,
            "it can lose what it costs, and no more",
            f"it is not a plain purchase of {symbol}",
        )
    legs, shorts = context.proposal.legs, contracts(context, Side.SELL)
    expiries = {each.expiry for each in contracts_of(legs)}
    underlyings = {leg.instrument.underlying for leg in legs}
    distinct = len({leg.instrument.contract for leg in legs}) == len(legs)
    if not distinct or len(expiries) != 1 or underlyings != {context.proposal.underlying}:
        return GateResult(
            "deny", "the legs are not distinct contracts of one underlying and expiry"
        )
    net_short = has_uncovered_short(legs)
    structure = context.proposal.structure
    if net_short and not (structure.shape.holds_stock and structure_of(legs) is structure):
        return GateResult("deny", "a short leg has no long leg to cover it")
    loss_usd = unit_loss_usd(context)
    gain_usd = payoff_of(legs).max_gain_usd(context.proposal.unit_price)
    pays = not structure.shape.for_credit or (structure.shape.shares and not context.is_roll)
    if pays and gain_usd is not None and gain_usd <= 0:
        return GateResult("deny", "it costs as much as it can ever be worth")
    return either(
        loss_usd > 0,
        f"one contract can lose {usd(loss_usd)} at most",
        f"{'the credit is as large as the width' if shorts else 'it costs nothing'}, "
        "so a price is wrong",
    )


def _in_asset_steps(context: RiskContext) -> GateResult:
    qty, asset = context.proposal.qty, known(context.proposal.asset, "the asset")
    if not asset.tradable:
        return GateResult("deny", f"the broker does not trade {asset.symbol}")
    size, step = f"{qty_text(qty)} {context.proposal.lot.units}", qty_text(asset.qty_step)
    return either(
        qty % asset.qty_step == 0,
        f"{size} is a size that the broker takes",
        f"{size} is not in steps of {step}",
    )


@gate("Size")
def position_size(context: RiskContext) -> GateResult:
    """The size is cut to `max_qty` contracts. Shares and crypto must be in the
    asset's own steps.
    """
    if context.proposal.instrument.fractional:
        return _in_asset_steps(context)
    qty, limit = context.proposal.qty, context.policy.max_qty
    if qty < 1:
        reason = f"the size is {qty}; at least 1 passes"
        return GateResult("deny", reason, value=float(qty), limit=limit)
    return size_within(context, limit)


@gate("No duplicate")
def no_duplicate(context: RiskContext) -> GateResult:
    """No leg may be held or in a working order already, inside pounce or outside it."""
    opened = (leg for leg in context.proposal.legs if leg not in context.proposal.replaces)
    taken = tuple(leg for leg in opened if leg.symbol in context.portfolio.taken)
    if taken:
        return GateResult("deny", f"{describe(taken)} is already held or working")
    return GateResult("pass", "no leg is already held or working")


@gate("Not denied today")
def not_denied_today(context: RiskContext) -> GateResult:
    """You must not have denied this lane the same structure on this underlying today."""
    proposal = context.proposal
    if context.is_roll:
        return not_applicable("it continues a trade")
    return either(
        (proposal.underlying, proposal.structure) not in context.portfolio.denied_today,
        "the operator has not denied this idea today",
        f"the operator denied this {proposal.underlying} {proposal.structure.words} today",
    )


@gate("Quote age")
def quote_freshness(context: RiskContext) -> GateResult:
    """Each leg's quote may be at most `quote_age_s` old. A crypto pair's may be
    five times as old.
    """
    ages_s = [quote.age_s(context.portfolio.now) for quote in leg_quotes(context)]
    if min(ages_s) < -CLOCK_SLACK_S:
        return GateResult("deny", "a quote is stamped in the future", temporary=True)
    age_s = max(*ages_s, 0.0)
    limit_s = context.policy.entry_quote_age_s(context.proposal.underlying)
    result = at_most(age_s, limit_s, "the oldest quote's age", secs)
    return temporary_if(True, replace(result, age_s=age_s))


@gate("Liquidity")
def liquidity(context: RiskContext) -> GateResult:
    """Each leg's bid-ask spread must be within `leg_spread_pct` of its mid or, for an option,
    within `leg_spread_usd`.
    """
    show = pct if context.proposal.instrument.signed_price else fine_pct
    strategy, quotes = context.strategy, leg_quotes(context)
    # A far wing that is quoted a tick wide has a spread that is a large share of its price.
    narrow = strategy.leg_spread_usd if context.proposal.instrument.contract else 0.0
    shares = [each.gap / each.mid for each in quotes if not 0 < float(each.gap) <= narrow]
    if not shares:
        return GateResult("pass", f"no bid-ask spread is over {usd(narrow)}", f"≤ {usd(narrow)}")
    result = at_most(100 * max(shares), strategy.leg_spread_pct, "the widest bid-ask spread", show)
    return temporary_if(True, result)


@gate("Limit order")
def limit_order_only(context: RiskContext) -> GateResult:
    """The worst price must not be zero, and must be on a valid tick."""
    price = context.proposal.worst_price
    priced = finite(price, "the limit price") != 0
    tick = tick_of(context.proposal.traded_legs, price, context.proposal.asset)
    steps = "whole cents" if tick == CENT else f"steps of {tick:f}"
    return either(
        priced and price % tick == 0,
        f"it goes as one limit order, in {steps}",
        f"{price:f} is not a limit price in {steps}",
    )


@gate("Price")
def price_available(context: RiskContext) -> GateResult:
    """The natural price must be no worse than the trade's worst price.

    A denial is temporary until the mid is past the worst price: quotes may only be wide.
    """
    natural, worst = natural_of(context, context.proposal.traded_legs), context.proposal.worst_price
    temporary = natural > worst >= context.proposal.mid
    if worst > 0:
        return temporary_if(temporary, at_most(natural, float(worst), "the ask", price_text))
    ok = natural <= worst
    return GateResult(
        "pass" if ok else "deny",
        f"the market pays {-natural:.2f}; at least {-worst:.2f} passes",
        f"{-natural:.2f} {'≥' if ok else '<'} {-worst:.2f}",
        float(-natural),
        float(-worst),
        float((worst - natural) / abs(worst)),
        temporary=temporary,
    )
