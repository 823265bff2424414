"""Gates on options that selectors have chosen, on their rolls, and on re-entry after an exit."""

import math
from itertools import pairwise

from engine.common.figures import usd
from engine.domain.contract import SHARES_PER_CONTRACT, Right
from engine.domain.legs import Legs, Side, options_of, price_words
from engine.domain.portfolio import PastExit, Portfolio
from engine.domain.proposal import Economics, sells_premium
from engine.domain.strategy import Strategy
from engine.domain.structure import wings_of
from engine.domain.verdict import GateResult
from engine.gates.gate import (
    RiskContext,
    at_least,
    at_most,
    either,
    finite,
    gate,
    known,
    not_applicable,
    pct,
    temporary_if,
)
from engine.gates.order import (
    contracts,
    expires_within,
    has_structure,
    natural_of,
    unit_loss_usd,
    widest_spread,
)

_EARNS_REENTRY = ("profit_target", "profit_ratchet")


def _economics(context: RiskContext) -> Economics:
    return known(context.proposal.economics, "a fit of this expiry's quotes")


def _gated_ev_usd(context: RiskContext) -> float:
    economics = _economics(context)
    finite(sum(economics.ev_usd), "the expected value")  # `min` can pass over a NaN.
    return economics.gated_ev_usd


def _tighter(limit: float | None, *selectors: float) -> float:
    """The lowest of a strategy's limit and an intent's selectors, of those that are given."""
    given = (finite(each, "a limit that was asked for") for each in (limit, *selectors) if each)
    return min(given, default=math.inf)


@gate("Allowlist")
def allowlist(context: RiskContext) -> GateResult:
    """The underlying must be one of the strategy's `symbols`."""
    symbol, allowed = context.proposal.underlying, context.strategy.symbols
    return either(
        symbol in allowed, f"{symbol} is allowed", f"{symbol} is not one of {', '.join(allowed)}"
    )


@gate("Width and DTE")
def within_intent(context: RiskContext) -> GateResult:
    """The legs must be the structure that was asked for, within `dte_min`, `dte_max` and
    `max_width`, and a credit structure must collect a credit.
    """
    proposal, intent, strategy = context.proposal, context.intent, context.strategy
    if not has_structure(context, intent.underlying, intent.structure):
        return GateResult("deny", "it is not the trade that was asked for")
    options = options_of(proposal.legs)
    price = proposal.unit_price if options == proposal.legs else natural_of(context, options)
    if intent.structure.shape.for_credit and price >= 0:
        too_dear = "it pays more than the old legs are worth, so the new ones collect no credit"
        return GateResult("deny", too_dear if proposal.replaces else "it collects no credit")
    if intent.source == "operator":
        return GateResult("pass", f"it is the {intent.structure.words} that you asked for")
    fewest, most = strategy.dte_min, strategy.dte_max
    if not intent.legs:
        fewest, most = max(intent.dte_min, fewest), min(intent.dte_max, most)
    if (expiry := expires_within(context, fewest, most)).result == "deny":
        return expiry
    wings = wings_of(proposal.legs).values()
    widths = [abs(a.strike - b.strike) for wing in wings for (a, _), (b, _) in pairwise(wing)]
    limit = _tighter(strategy.max_width, intent.max_width, intent.width)
    if not widths or limit == math.inf:
        return expiry
    return at_most(max(widths), limit, "the width", "${:g}".format)


@gate("Max loss each", "contract_loss_usd")
def max_loss_cap(context: RiskContext) -> GateResult:
    """One contract may lose at most `contract_loss_usd`."""
    limit_usd = _tighter(context.strategy.contract_loss_usd, context.intent.max_loss_usd)
    return at_most(context.proposal.unit_loss_usd, limit_usd, "one contract's loss", usd)


@gate("Roll price")
def roll_price(context: RiskContext) -> GateResult:
    """At its worst price the roll must bring in a credit, or cost at most `roll_max_debit`."""
    worst, most = context.proposal.worst_price, context.strategy.roll_max_debit
    limit = f"a debit of at most {most:.2f}" if most else "only a credit"
    ok = worst < 0 or 0 < float(worst) <= most
    reason = f"it is for a {price_words(worst)} at worst; {limit} passes"
    return GateResult("pass" if ok else "deny", reason, price_words(worst), float(worst), most)


@gate("Cost basis")
def cost_basis(context: RiskContext) -> GateResult:
    """A wheel's call must be struck at or above what its shares cost."""
    least = context.intent.position.least_strike if context.intent.position else None
    if least is None:
        return not_applicable("it sells no call on a wheel's shares")
    strike = min(each.strike for each in contracts(context, Side.SELL))
    return at_least(strike, float(least), "the call's strike", "{:,.2f}".format)


@gate("Rebound risk", "rebound_pct")
def call_rebound_risk(context: RiskContext) -> GateResult:
    """No call is sold while the underlying is down more than `rebound_pct` on the day."""
    if all(short.right is Right.PUT for short in contracts(context, Side.SELL)):
        return not_applicable("it sells no calls")
    fall_pct = -100 * finite(context.proposal.day_return, "today's move")
    limit_pct = known(context.strategy.rebound_pct, "its limit")
    return at_most(max(0.0, fall_pct), limit_pct, "today's fall", pct)


def _only_warns(context: RiskContext) -> bool:
    return context.strategy.edge == "warn" and context.intent.source not in ("model", "agent")


@gate("Cost to cross")
def crossing_cost(context: RiskContext) -> GateResult:
    """Where `edge` only warns, the natural price must be within `leg_spread_pct` of the mid, or
    within half of `leg_spread_usd` for each contract.

    Legs that are each liquid can still add up to a natural price far from the trade's mid.
    """
    if not _only_warns(context):
        return not_applicable("the expected-value gate counts it")
    options = options_of(context.proposal.legs)
    natural, strategy = natural_of(context, options), context.strategy
    mid = context.proposal.mid_of(options)
    least = strategy.leg_spread_usd / 2 * sum(leg.ratio for leg in options)
    most = round(max(float(abs(mid)) * strategy.leg_spread_pct / 100, least), 2)
    return temporary_if(
        True, at_most(natural - mid, most, "the natural price less the mid", "{:.2f}".format)
    )


@gate("Expected value")
def economic_ev(context: RiskContext) -> GateResult:
    """After costs, the expected value must be above the pricing model's margin of error. If `edge`
    is warn, the gate denies only what a model or an assistant proposed.
    """
    warns = _only_warns(context)
    if warns and context.proposal.economics is None:
        return GateResult("warn", "a fit of this expiry's quotes is not known", "not known")
    ev_usd = _gated_ev_usd(context)
    margin_usd = finite(_economics(context).margin_usd, "the model's error")
    ok = ev_usd > margin_usd
    options = options_of(context.proposal.legs)
    credit_usd = float(-SHARES_PER_CONTRACT * natural_of(context, options))
    natural = natural_of(context, context.proposal.traded_legs)
    crossing_usd = float(SHARES_PER_CONTRACT * (natural - context.proposal.mid))
    reason = (
        f"pays {usd(credit_usd)} for an expected {usd(credit_usd - ev_usd)} of losses and costs; "
        f"it must pay over {usd(credit_usd - ev_usd + margin_usd)}"
        if credit_usd > 0
        else f"costs {usd(-credit_usd)} for an expected {usd(ev_usd - credit_usd)} back after "
        f"costs; it must cost under {usd(ev_usd - credit_usd - margin_usd)}"
    )
    return GateResult(
        "pass" if ok else "warn" if warns else "deny",
        reason,
        f"{usd(ev_usd)} {'>' if ok else '≤'} {usd(margin_usd)}",
        ev_usd,
        margin_usd,
        (ev_usd - margin_usd) / (max(abs(ev_usd), margin_usd) or 1),
        temporary=not (ok or warns) and ev_usd + crossing_usd > margin_usd,
    )


# Re-entry: a new trade in an underlying on the day of an exit from it.


def earns_reentry(legs: Legs, exit_rule: str) -> bool:
    return sells_premium(legs) and exit_rule in _EARNS_REENTRY


def _exits(underlying: str, portfolio: Portfolio, lane: str) -> list[PastExit]:
    """The lane's own, oldest first. A long option's exit does not count."""
    exits = (
        past
        for past in portfolio.exits_today
        if past.underlying == underlying and sells_premium(past.legs) and past.lane in ("", lane)
    )
    return sorted(exits, key=lambda past: past.at)


def reentry_wait(underlying: str, portfolio: Portfolio, strategy: Strategy) -> str:
    """Why no trade in this underlying could pass yet, or nothing if one might."""
    exits = _exits(underlying, portfolio, strategy.name)
    if not exits or strategy.reentries_per_day is None:
        return ""
    if locking := [past.rule for past in exits if past.rule not in _EARNS_REENTRY]:
        return f"{underlying} is done for today after an exit by {locking[0].replace('_', ' ')}"
    if len(exits) > strategy.reentries_per_day:
        return f"{underlying} has no re-entry left today; the limit is {strategy.reentries_per_day}"
    last = exits[-1]
    left_min = strategy.reentry_cooldown_min - (portfolio.now - last.at).total_seconds() / 60
    if left_min > 0:
        return f"{underlying} cools down for {math.ceil(left_min)} more minutes after taking profit"
    if not last.calm_s >= strategy.reentry_calm_min * 60:
        return (
            f"the closed {underlying} spread must be calm for {strategy.reentry_calm_min:g} minutes"
        )
    return ""


@gate("Re-entry", "reentries_per_day")
def reentry_quality(context: RiskContext) -> GateResult:
    """After a close, the lane trades that underlying again the same day only if it took a profit,
    and at most `reentries_per_day` times. It waits `reentry_cooldown_min`, and until the closed
    spread has been calm for `reentry_calm_min`. The new trade needs other strikes and
    `reentry_quality` times the expected value for its risk, and may have no more delta, be no
    nearer the money and be no less liquid.
    """
    proposal, strategy = context.proposal, context.strategy
    exits = _exits(proposal.underlying, context.portfolio, strategy.name)
    if not exits:
        return not_applicable(f"nothing in {proposal.underlying} was closed today")
    if wait := reentry_wait(proposal.underlying, context.portfolio, strategy):
        return GateResult("deny", wait)
    last = exits[-1]
    quality = _gated_ev_usd(context) / unit_loss_usd(context)
    needed = strategy.reentry_quality * finite(last.ev_per_risk, "the earlier trade's EV")
    delta = finite(proposal.short_delta, "the short delta")
    spot = finite(proposal.spot, "the underlying's price")
    distance = min(abs(float(s.strike) / spot - 1) for s in contracts(context, Side.SELL))
    leg_spread = float(widest_spread(context))
    musts = {
        "use other strikes": set(proposal.legs) != set(last.legs),
        f"earn {needed:.2%} on its risk, not {quality:.2%}": quality >= needed,
        "have no more delta": delta <= finite(last.short_delta, "the earlier delta"),
        "be no nearer the money": distance >= finite(last.distance, "the earlier distance"),
        "be as liquid": leg_spread <= finite(last.leg_spread, "the earlier liquidity"),
    }
    if unmet := [must for must, met in musts.items() if not met]:
        return GateResult("deny", f"to follow the trade closed today it must {' and '.join(unmet)}")
    return GateResult(
        "pass", "it is better than the trade closed today", value=quality, limit=needed
    )
