"""From an intent to real legs and a size."""

from collections.abc import Callable
from dataclasses import replace

from engine.builder.appraisal import Bounds, appraisal_of, with_carry
from engine.builder.long import build_long
from engine.builder.options import build_options
from engine.builder.spot import build_sale, build_spot
from engine.domain.contract import SHARES_PER_CONTRACT
from engine.domain.intent import Intent
from engine.domain.policy import Policy
from engine.domain.portfolio import Portfolio
from engine.domain.proposal import BuildResult, Proposal
from engine.domain.strategy import Family, Strategy
from engine.domain.structure import Structure
from engine.pricing.surface import Surface

_BUILDERS: dict[Family, Callable[[Intent, Surface, Bounds], BuildResult]] = {
    "options": build_options,
    "long": build_long,
    "spot": build_spot,
}


def build(
    intent: Intent, surface: Surface, portfolio: Portfolio, strategy: Strategy, policy: Policy
) -> BuildResult:
    own_choice = intent.position or intent.source == "operator"
    if intent.structure not in strategy.structure and not own_choice:
        return BuildResult(None, f"the {strategy.name} lane trades no {intent.structure.words}")
    if intent.action == "close":
        stake = portfolio.stakes.get(intent.underlying)
        return build_sale(intent, stake, surface.market.chain.spot, strategy)
    if intent.action != "open" and intent.position is None:
        return BuildResult(None, f"no order can be built to {intent.action} a position")
    equity_usd, power_usd = portfolio.equity_usd, portfolio.account.options_buying_power_usd
    room_usd = equity_usd * policy.share_pct(strategy.name) / 100
    room_usd -= portfolio.at_risk_usd(strategy.name)
    bounds = Bounds(strategy, policy, equity_usd, float(power_usd), room_usd, portfolio.taken)
    own_family: Family = "spot" if intent.structure is Structure.SPOT else "options"
    built = _BUILDERS[own_family if own_choice else strategy.family](intent, surface, bounds)
    if not (built.proposal and intent.signal):
        return built
    bar_end = intent.signal.bar_end
    session = surface.market.calendar.current_or_next(bar_end)
    actionable_at = max(bar_end, session.open) if session else bar_end
    return replace(built, proposal=replace(built.proposal, actionable_at=actionable_at))


def reprice(proposal: Proposal, surface: Surface) -> Proposal:
    """The same legs, quantity and worst price, on a fresh surface.

    The trade has cleared its whole margin once. A fit of noisy quotes differs a little each time,
    so from then on the margin is lower by that error, though never below zero.
    """
    terms = proposal.legs, proposal.structure, proposal.worst_price
    fresh = appraisal_of(*terms, surface, chosen=True, replaces=proposal.replaces).proposal
    if economics := fresh.economics:
        margin_usd = economics.margin_usd - SHARES_PER_CONTRACT * float(fresh.price_error)
        economics = replace(economics, margin_usd=max(margin_usd, 0.0))
    repriced = replace(
        proposal,
        quotes=fresh.quotes,
        fitted=fresh.fitted,
        spot=fresh.spot,
        day_return=fresh.day_return,
        short_delta=fresh.short_delta,
        economics=economics,
        greeks=fresh.greeks,
        replaced_usd=fresh.replaced_usd,
    )
    return with_carry(repriced, surface)
