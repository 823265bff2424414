"""Gates on what a trade adds to the account's risk. Each clamps the size before it denies."""

import math
import statistics
from collections.abc import Iterable
from functools import cache, lru_cache, partial

from engine.domain.instrument import instrument_of
from engine.domain.legs import holdings, net_multiplier
from engine.domain.portfolio import Exposure, Risk, on_sessions, risk_of, spot_risk
from engine.domain.proposal import Proposal, sells_premium
from engine.domain.verdict import GateResult
from engine.gates.gate import RiskContext, finite, gate, known, not_applicable, sized
from engine.gates.order import unit_loss_usd

CORRELATION_DAYS = 30


def unit_risk(proposal: Proposal, stress_move_pct: float) -> Risk:
    if proposal.stress_pct is not None:
        return spot_risk(proposal.stock_usd, proposal.stress_pct, sells_premium(proposal.legs))
    cost_usd = proposal.unit_price * net_multiplier(proposal.legs)
    spot = finite(proposal.spot, "the underlying's price")
    return known(risk_of(holdings(proposal.legs), cost_usd, spot, stress_move_pct), "its risk")


def _risks(exposures: Iterable[Exposure]) -> list[Risk]:
    return [each.risk or known(None, f"the risk held in {each.underlying}") for each in exposures]


def _within(
    context: RiskContext, held: Iterable[Exposure], cap_pct: float, what: str
) -> GateResult:
    used_usd = sum(risk.max_usd for risk in _risks(held))
    cap_usd = context.portfolio.equity_usd * cap_pct / 100
    return sized(context, context.unit_risk_usd, used_usd, cap_usd, what)


def loss_with_costs_usd(context: RiskContext) -> float:
    """For one unit. Friction adds to the maximum loss only if a short leg must be bought back."""
    if not sells_premium(context.proposal.legs):
        return context.unit_risk_usd + known(context.proposal.unit_fees_usd, "the fees")
    economics = known(context.proposal.economics, "the cost of trading")
    return context.unit_risk_usd + economics.friction_usd + economics.fees_usd


@gate("Trade risk")
def trade_risk(context: RiskContext) -> GateResult:
    """The size is cut until the trade can lose at most `trade_risk_pct`, costs included."""
    cap_usd = context.portfolio.equity_usd * context.policy.trade_risk_pct / 100
    what = f"the {'loss' if context.proposal.stress_pct is None else 'stress loss'} with costs"
    return sized(context, loss_with_costs_usd(context), 0, cap_usd, what)


@gate("Total risk")
def total_risk_cap(context: RiskContext) -> GateResult:
    """The size is cut until all positions together can lose at most `total_risk_pct`."""
    return _within(
        context, context.portfolio.exposures, context.policy.total_risk_pct, "total risk"
    )


@gate("Lane share")
def lane_share(context: RiskContext) -> GateResult:
    """The size is cut until the lane's positions can lose at most its `share_pct`.

    A roll that adds no risk passes, even in a lane that is over its share.
    """
    if context.proposal.rolls_without_more_risk:
        return GateResult("pass", "the roll adds nothing to the lane's risk")
    held = (each for each in context.portfolio.exposures if each.lane == context.lane)
    return _within(context, held, context.policy.share_pct(context.lane), "the lane's risk")


@gate("Symbol risk")
def symbol_risk(context: RiskContext) -> GateResult:
    """The size is cut until everything in this underlying can lose at most `symbol_risk_pct`."""
    symbol = context.proposal.underlying
    held = (each for each in context.portfolio.exposures if each.underlying == symbol)
    return _within(context, held, context.policy.symbol_risk_pct, f"risk in {symbol}")


def _correlated(context: RiskContext, other: str) -> bool:
    """Without the history to tell, two underlyings are taken to move together."""
    pair = [context.proposal.underlying, other]
    with_weekends = [each for each in pair if instrument_of(each).round_the_clock]
    if len(with_weekends) == 1:  # Both series must cover the same days.
        pair = [on_sessions(each) if each in with_weekends else each for each in pair]
    mine, theirs = (context.portfolio.returns.get(each, ())[-CORRELATION_DAYS:] for each in pair)
    if min(len(mine), len(theirs)) < CORRELATION_DAYS:
        return True
    return not _correlation(mine, theirs) <= context.policy.correlation_limit


@lru_cache(256)  # Daily returns stay the same all day.
def _correlation(mine: tuple[float, ...], theirs: tuple[float, ...]) -> float:
    try:
        return statistics.correlation(mine, theirs)
    except statistics.StatisticsError:
        return math.nan


@gate("Correlated risk")
def correlated_risk(context: RiskContext) -> GateResult:
    """The size is cut until positions that lose in the same move of `stress_move_pct`, on
    underlyings correlated above `correlation_limit`, can lose at most `correlated_risk_pct`. An
    underlying with no history counts as correlated.
    """
    mine = unit_risk(context.proposal, context.policy.stress_move_pct)
    exposures, correlated = context.portfolio.exposures, cache(partial(_correlated, context))
    alike = (
        each
        for each, risk in zip(exposures, _risks(exposures), strict=True)
        if (min(mine.down_usd, risk.down_usd) > 0 or min(mine.up_usd, risk.up_usd) > 0)
        and correlated(each.underlying)
    )
    return _within(context, alike, context.policy.correlated_risk_pct, "correlated risk")


@gate("Stress loss")
def stress_loss(context: RiskContext) -> GateResult:
    """The size is cut until a move of `stress_move_pct` in every underlying, up or down, loses at
    most `stress_loss_pct` at expiry. The new trade earns no room as a hedge.
    """
    policy, qty = context.policy, context.proposal.qty
    mine = unit_risk(context.proposal, policy.stress_move_pct)
    _risks(context.portfolio.exposures)  # The sums below would pass over one that is not known.
    down_usd, up_usd = context.portfolio.stress_usd()
    cap_usd = context.portfolio.equity_usd * policy.stress_loss_pct / 100
    # A trade with its own stress share moves by another figure than the rest of the portfolio.
    size = f"{policy.stress_move_pct:g}%" if context.proposal.stress_pct is None else "stress"
    move = f"the loss in a {size}"
    results = (
        sized(context, mine.down_usd, down_usd, cap_usd, f"{move} fall"),
        sized(context, mine.up_usd, up_usd, cap_usd, f"{move} rise"),
    )
    return min(results, key=lambda r: (r.result != "deny", r.max_qty or qty, r.headroom))


@gate("Buying power")
def buying_power(context: RiskContext) -> GateResult:
    """The size is cut to fit options buying power. A cash-secured put needs its whole strike, and
    shares and crypto are bought with cash alone.
    """
    proposal, shape = context.proposal, context.proposal.structure.shape
    cap_usd = context.portfolio.account.buying_power_for(proposal.instrument.symbol)
    what = (
        "the margin needed" if shape.for_credit else "the premium" if shape.ratios else "the cost"
    )
    unit_usd = finite(proposal.unit_buying_power_usd, "the maximum loss")
    return sized(context, unit_usd, 0, float(known(cap_usd, "the cash")), what)


@gate("Unattended cap")
def unattended_cap(context: RiskContext) -> GateResult:
    """If `above_auto_approve` is clamp, the size is cut until the maximum loss is within
    `auto_approve_usd`.
    """
    if context.intent.always_parks:
        return not_applicable("it parks, however small it is")
    if context.policy.above_auto_approve == "park":
        return not_applicable("a trade above the unattended cap parks")
    cap_usd = context.policy.auto_approve_usd
    return sized(context, unit_loss_usd(context), 0, cap_usd, "the unattended loss")
