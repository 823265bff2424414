"""From selectors or exact legs to any option structure, with its worst price and its size."""

import math
from dataclasses import replace
from datetime import date
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from engine.builder.appraisal import Appraisal, Bounds, appraisal_of
from engine.builder.search import Candidate, Search, Selectors, rank
from engine.common.errors import BadInput
from engine.domain.instrument import CONTRACTS, instrument_of
from engine.domain.intent import Intent
from engine.domain.legs import (
    ZERO,
    Legs,
    describe,
    natural_price,
    net_multiplier,
    on_tick,
    quoted,
    tick_of,
)
from engine.domain.payoff import payoff_of
from engine.domain.proposal import BuildResult, Proposal, RunnerUp
from engine.domain.strategy import Strategy
from engine.domain.ticker import root_of
from engine.pricing.fit import Unfit
from engine.pricing.surface import Surface, View


def build_options(intent: Intent, surface: Surface, bounds: Bounds) -> BuildResult:
    """The best admissible trade. If none would pass the gates, one contract of the nearest miss,
    so that the gates themselves say why."""
    if intent.legs:
        return BuildResult(_sized(_appraise(intent.legs, intent, surface, bounds), intent, bounds))
    views = _expiries(intent, surface)
    fitted = {expiry: view for expiry, view in views.items() if isinstance(view, View)}
    own = (leg.symbol for leg in intent.position.legs) if intent.position else ()
    avoid = frozenset(s for s in bounds.taken.union(own) if instrument_of(s).expiry in fitted)
    now_s = surface.market.chain.as_of.timestamp()
    search = Search(intent, Selectors.of(bounds.strategy), bounds.policy.quote_age_s, avoid, now_s)
    candidates, considered = surface.once(
        search, lambda: rank(fitted, search) if fitted else ([], 0)
    )
    if not candidates:
        return BuildResult(None, _why_none(search, views))

    best, *others = candidates
    try:
        appraisal = _appraise(best.legs, intent, surface, bounds)
    except BadInput as unquoted:
        return BuildResult(None, str(unquoted))
    pays = best.clears_margin or bounds.strategy.edge == "warn"
    runners_up = tuple(
        RunnerUp(each.legs, each.credit, each.ev_usd, each.margin_usd, _why_lost(each, best))
        for each in others
    )
    proposal = _sized(appraisal, intent, bounds, sound=pays and best.liquid and best.fresh)
    return BuildResult(proposal, runners_up=runners_up, considered=considered)


def _expiries(intent: Intent, surface: Surface) -> dict[date, View | Unfit]:
    """Those in range, or only the nearest to `dte`: the earlier, of two."""
    root, target = root_of(intent.underlying), intent.dte
    listed = [
        each for each in surface.expiries(intent.dte_min, intent.dte_max) if each.root == root
    ]
    if target is not None:
        listed = sorted(listed, key=lambda each: (abs(surface.dte(each) - target), each.expiry))[:1]
    return {each.expiry: surface.view(root, each.expiry) for each in listed}


def _appraise(legs: Legs, intent: Intent, surface: Surface, bounds: Bounds) -> Appraisal:
    replaces = intent.position.legs if intent.position else ()
    found = surface.once(
        (legs, intent.structure, replaces),
        lambda: appraisal_of(legs, intent.structure, ZERO, surface, replaces=replaces),
    )
    proposal = found.proposal
    if unquoted := tuple(leg for leg in (*legs, *replaces) if not quoted([leg], proposal.quotes)):
        raise BadInput(
            f"{describe(unquoted)} has no usable quote. Choose legs that the chain quotes."
        )
    stress_pct = bounds.policy.spot_stress_pct(intent.underlying)
    proposal = replace(
        proposal,
        worst_price=intent.limit or _worst_price(proposal, intent, bounds.strategy),
        stress_pct=stress_pct if intent.structure.shape.holds_stock else None,
    )
    return replace(found, proposal=proposal)


def _worst_price(proposal: Proposal, intent: Intent, strategy: Strategy) -> Decimal:
    """The natural price of each of its orders, with the allowed slip on what that order opens.

    The slip is a share of the price, or of the most that can be gained or lost if that is less. It
    never takes a rule's roll past its limit, and a credit stays a credit.
    """
    natural = slip = ZERO

    def price_of(legs: Legs) -> Decimal:
        return on_tick(legs, natural_price(legs, proposal.prices), ROUND_CEILING)

    for step in proposal.steps:
        weight = Decimal(step.point_usd) / net_multiplier(proposal.legs)
        natural += weight * price_of(step.legs)
        if opened := tuple(leg for leg in step.legs if leg.symbol not in step.closes):
            slip_pct = (
                strategy.entry_slip_pct if opened[0].instrument.contract else strategy.slip_pct
            )
            price, bounds = price_of(opened), payoff_of(opened).price_bounds
            base = min(abs(price - each) for each in (ZERO, *bounds) if each is not None)
            slip += weight * base * Decimal(str(slip_pct)) / 100
    legs = proposal.traded_legs
    by_rule = intent.source != "operator"
    if proposal.replaces and (by_rule or natural < 0):
        limit = Decimal(str(strategy.roll_max_debit * by_rule)) or -tick_of(legs, ZERO)
        slip = min(slip, max(limit - natural, ZERO))
    return on_tick(legs, natural + slip, ROUND_FLOOR) or -tick_of(legs, ZERO)


def _why_none(search: Search, views: dict[date, View | Unfit]) -> str:
    intent, ratios = search.intent, search.shape.ratios
    days = f"{intent.dte_min} to {intent.dte_max} days out" if intent.dte_max else "today"
    if not views:
        return f"{intent.underlying} has no expiry {days}."
    problems = [f"{day}: {view.why}" for day, view in views.items() if isinstance(view, Unfit)]
    if len(problems) == len(views):
        return f"No {intent.underlying} expiry {days} could be fitted ({problems[0]})."
    bands = {
        "short": search.short_deltas if min(ratios) < 0 else (0, 1),
        "long": search.long_deltas,
    }
    terms = [f"a {leg} delta of {a:.2f} to {b:.2f}" for leg, (a, b) in bands.items() if a or b < 1]
    if search.least_strike:
        terms.append(f"a strike at or above the shares' cost of {search.least_strike:,.2f}")
    if len(ratios) > 1 and math.isfinite(search.max_width):
        terms.append(f"a width of at most ${search.max_width:g}")
    if math.isfinite(search.max_loss_usd):
        terms.append(f"a loss of at most ${search.max_loss_usd:,.0f}")
    days = f"expiring {min(views)}" if intent.dte is not None else days
    trades = "sells for a credit" if search.shape.for_credit else "can be bought"
    wanted = " and ".join(filter(None, (", ".join(terms[:-1]), *terms[-1:])))
    return f"No {intent.underlying} {intent.structure.words} {days} {trades} with {wanted}."


def _why_lost(loser: Candidate, best: Candidate) -> str:
    if not loser.fresh:
        return "A leg's quote is too old."
    if not loser.liquid:
        return "A leg's bid and ask are too far apart."
    if loser.miss > best.miss:
        return "It is further from the delta and width that were asked for."
    if not loser.clears_margin:
        return f"Its EV is ${loser.margin_usd - loser.ev_usd:,.2f} short of its margin."
    return f"It clears its margin by {loser.merit:.2%} of its risk, against {best.merit:.2%}."


def _sized(appraisal: Appraisal, intent: Intent, bounds: Bounds, sound: bool = True) -> Proposal:
    """At least one, so that the gates have a trade to judge and can say why it does not fit."""
    proposal, outcomes, strategy = appraisal.proposal, appraisal.outcomes, bounds.strategy
    if position := intent.position:  # It is rolled whole or not at all.
        lot = replace(CONTRACTS, step=position.qty, least=position.qty)
        return replace(proposal, qty=position.qty, lot=lot)
    if qty_given := intent.qty or strategy.qty:
        return replace(proposal, qty=qty_given)
    if not (sound and outcomes and (risk_usd := float(proposal.unit_risk_usd or 0)) > 0):
        return proposal
    match strategy.sizing:
        case "kelly":
            qty = strategy.kelly_fraction * outcomes.kelly_qty(bounds.equity_usd)
        case "risk_budget":
            qty = bounds.equity_usd * strategy.risk_budget_pct / 100 / risk_usd
        case "full_buying_power":
            qty = bounds.buying_power_usd / float(proposal.unit_buying_power_usd or risk_usd)
            qty = min(qty, bounds.lane_room_usd / risk_usd)
    return replace(proposal, qty=int(min(qty, bounds.policy.max_qty)) if qty >= 1 else 1)
