"""Which gates run, and in what order. All run every time, and a missing input is a denial."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from engine.domain.intent import Intent
from engine.domain.strategy import Family, Strategy
from engine.domain.verdict import GateCheck, GateResult, Verdict
from engine.gates import conditions, events, options, order, risk, signal, spot, standing
from engine.gates.gate import AccountContext, Gate, Missing, RiskContext

C = TypeVar("C")

STANDING_GATES: tuple[Gate[AccountContext], ...] = (
    standing.market_open,
    standing.latches,
    standing.health,
    standing.orders_settled,
    standing.alpaca_options_eligible,
    standing.open_positions,
    standing.daily_trade_limit,
    standing.annual_target_budget,
    standing.stop_cooldown,
    *standing.BREAKERS,
)
STANDING_CODES = frozenset(gate.code for gate in STANDING_GATES)

TRADE_GATES: tuple[Gate[RiskContext], ...] = (
    order.defined_risk,
    order.position_size,
    order.no_duplicate,
    order.not_denied_today,
    order.quote_freshness,
    order.liquidity,
    order.limit_order_only,
    order.price_available,
    events.company_events,
    events.expiry_cut_off,
    risk.trade_risk,
    risk.total_risk_cap,
    risk.symbol_risk,
    risk.correlated_risk,
    risk.stress_loss,
    risk.buying_power,
    risk.unattended_cap,
)


_OPTIONS = (
    options.allowlist,
    options.within_intent,
    options.max_loss_cap,
    risk.lane_share,
    options.call_rebound_risk,
    options.crossing_cost,
    signal.contract_count,
)
_SIGNAL = signal.one_per_issuer, signal.one_entry_per_bar, signal.signal_age, signal.stop_distance
_SIGNAL_LIMITS = (
    signal.signal_score,
    signal.reward_to_risk,
    signal.stock_spread,
    signal.overnight_gap,
)
_ROLL = *_OPTIONS, options.roll_price, options.cost_basis, options.economic_ev
# A strategy's choice of symbols, strikes and times does not bind the operator. Its budget does.
_OPERATOR: tuple[Gate[RiskContext], ...] = (
    options.within_intent,
    options.max_loss_cap,
    risk.lane_share,
    signal.contract_count,
    options.cost_basis,
    options.crossing_cost,
    options.economic_ev,
)
# These judge whether a trade is a good one, which the operator may overrule. They limit no risk.
_WARN_THE_OPERATOR = (
    options.economic_ev,
    options.cost_basis,
    options.crossing_cost,
    events.company_events,
    order.not_denied_today,
    standing.stop_cooldown,
)

# The gates that a strategy adds. One with a key runs only if the strategy sets that key.
_BY_FAMILY: dict[Family, tuple[Gate[RiskContext], ...]] = {
    "options": (*_OPTIONS, *_SIGNAL, *_SIGNAL_LIMITS, options.reentry_quality, options.economic_ev),
    "long": (
        signal.watch_list,
        signal.within_signal,
        *_SIGNAL,
        signal.premium_cap,
        risk.lane_share,
        signal.carry,
        *_SIGNAL_LIMITS,
        signal.open_interest,
        signal.contract_count,
        options.economic_ev,
    ),
    "spot": (
        spot.spot_allowlist,
        spot.long_only,
        spot.symbol_cooldown,
        spot.price_drift,
        spot.position_cap,
        spot.kelly_size,
        risk.lane_share,
        spot.minimum_order,
    ),
}
# For a close that a lane decides on. No stop and no operator's close meets any gate.
CLOSE_GATES = spot.ours_to_sell, spot.close_sells, spot.sale_size, spot.minimum_hold


def entry_gates(strategy: Strategy, intent: Intent | None = None) -> tuple[Gate[RiskContext], ...]:
    added = conditions.conditions, *_BY_FAMILY[strategy.family]
    if intent and intent.source == "operator":
        added = _OPERATOR
    elif intent and intent.position:
        added = conditions.conditions, *_ROLL
    own = (each for each in added if not each.key or getattr(strategy, each.key) not in (None, ()))
    return *STANDING_GATES, *TRADE_GATES, *own


def check(gate: Gate[C], context: C, unpriced: bool = False) -> GateCheck:
    """If the trade is `unpriced`, a missing input is temporary: the next quotes may bring it."""
    try:
        result = gate.rule(context)
    except Missing as missing:
        result = GateResult("deny", f"{missing} is not known", "not known", temporary=unpriced)
    except (ArithmeticError, LookupError, ValueError) as error:
        result = GateResult("deny", f"its inputs make no sense ({error!r})", "not known")
    return GateCheck(gate.code, gate.title, result)


def run_standing(context: AccountContext) -> Verdict:
    return Verdict(tuple(check(gate, context) for gate in STANDING_GATES))


def tripped_breakers(context: AccountContext) -> Iterator[str]:
    """The reason of each breaker that is past its limit."""
    findings = (check(breaker, context).finding for breaker in standing.BREAKERS)
    return (each.reason for each in findings if each.result == "deny" and each.value is not None)


def tripped_breaker(context: AccountContext) -> str:
    return next(tripped_breakers(context), "")


def run_gates(context: RiskContext) -> Verdict:
    closes = context.intent.action == "close"
    gates = CLOSE_GATES if closes else entry_gates(context.strategy, context.intent)
    unpriced = context.proposal.economics is None
    checks = [check(gate, context, unpriced) for gate in gates]
    if context.intent.source == "operator":
        checks = [_as_warning(each, context.intent) for each in checks]
    return Verdict(tuple(checks), context.proposal.qty)


def _as_warning(checked: GateCheck, intent: Intent) -> GateCheck:
    """The operator's own limit may also be one that the market has yet to reach. But no order can
    be priced while a quote is missing, as that of a roll's old leg may be."""
    rests = intent.limit and checked.finding.value is not None
    warning = (*_WARN_THE_OPERATOR, order.price_available) if rests else _WARN_THE_OPERATOR
    if checked.finding.result != "deny" or all(checked.code != gate.code for gate in warning):
        return checked
    return replace(checked, finding=replace(checked.finding, result="warn", temporary=False))
