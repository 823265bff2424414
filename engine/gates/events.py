"""Dated events: earnings, splits, dividends, and whatever else the operator has listed."""

from datetime import date, datetime, timedelta

from engine.common.figures import duration
from engine.domain.calendar import market_day
from engine.domain.company_event import EARNINGS, EX_DIVIDEND, SPLIT, CompanyEvent
from engine.domain.contract import Right
from engine.domain.exit_times import (
    EXPIRY_LEAD,
    before_report,
    flat_by,
    next_earnings,
    planned_exits,
)
from engine.domain.legs import Side
from engine.domain.parked_trade import ParkedTrade
from engine.domain.verdict import GateResult
from engine.gates.gate import RiskContext, at_least, gate, known, not_applicable
from engine.gates.order import contracts, leg_quotes
from engine.pricing.greeks import assignment_chance

MOST_ASSIGNMENT_CHANCE = 0.10
# From an entry to the start of an exit by the clock, and of the close on its expiry day.
LEAST_HOLD, LEAST_HOLD_ON_EXPIRY = timedelta(minutes=5), timedelta(minutes=30)
# Shares have no last day. They are sold before a split, so none are bought this close to one.
_SHARES_CLEAR_OF_SPLIT = timedelta(days=7)


@gate("Events")
def company_events(context: RiskContext) -> GateResult:
    """No split, and for options no earnings or other event of the symbol, may fall before the
    planned exit. A short call may have at most a 10% chance of assignment for a dividend.
    """
    symbol, today = context.proposal.underlying, market_day(context.portfolio.now)
    events = context.portfolio.events_of(symbol)
    plan, expiry = context.exit_plan, _expiry(context)
    ends = context.proposal.exit_by, expiry, *map(market_day, _planned_exits(context).values())
    last = min(filter(None, ends), default=today + _SHARES_CLEAR_OF_SPLIT)
    if plan.exit_before_earnings and (report := next_earnings(events, today, expiry)):
        start = before_report(report, plan.first_look, context.portfolio.calendar)
        if market_day(start) <= today:
            reason = f"{symbol}'s earnings date is {report.day}, so it would have to close at once"
            return GateResult("deny", reason)
    said: dict[str, str] = {}  # of the first event of each kind
    for event in events.ahead(today):
        whose = "the market's" if event.market_wide else f"{symbol}'s"
        dated = f"{event.kind} date is {event.day}"
        held_over = event.kind == EARNINGS and context.strategy.hold_through_earnings
        if not event.comes_by(last):
            said.setdefault(event.kind, f"{whose} next {dated}, after {last}")
        elif event.kind == EX_DIVIDEND:
            if (chance := _assignment_chance(context, event, today)) is None:
                continue
            text = f"{whose} {dated}, with a {chance:.0%} chance that the short call is assigned"
            if chance > MOST_ASSIGNMENT_CHANCE:
                reason = f"{text}; at most {MOST_ASSIGNMENT_CHANCE:.0%} passes"
                return GateResult("deny", reason, value=chance, limit=MOST_ASSIGNMENT_CHANCE)
            said.setdefault(event.kind, text)
        elif event.kind == EARNINGS and plan.exit_before_earnings:
            said.setdefault(event.kind, f"{whose} {dated}, and it closes in the session before")
        elif event.kind == SPLIT or (expiry and not (event.market_wide or held_over)):
            return GateResult("deny", f"{whose} {dated}, and it may be held to {last}")
        else:
            said.setdefault(event.kind, f"{whose} {dated}, and it may be held over that")
    if doubt := events.doubt(symbol, today):
        reason = "; ".join((f"not checked: {doubt}, so it needs your approval", *said.values()))
        return GateResult("n/a", reason, "unknown")
    if not said:
        return not_applicable(f"{symbol} has no {EARNINGS}, and no other event is listed for it")
    return GateResult("pass", "; ".join(said.values()))


@gate("Time to close")
def expiry_cut_off(context: RiskContext) -> GateResult:
    """An option that expires today needs 30 minutes before its close must start. Any other timed
    exit must be at least 5 minutes away.

    Nothing is opened that its own plan would begin to close almost at once.
    """
    now, expiry = context.portfolio.now, _expiry(context)
    starts = [(key, at, LEAST_HOLD) for key, at in _planned_exits(context).items()]
    if expiry and expiry <= market_day(now):
        flat = flat_by(expiry, context.exit_plan, context.portfolio.calendar)
        start = known(flat, "today's close") - EXPIRY_LEAD
        starts.append(("today's expiry", start, LEAST_HOLD_ON_EXPIRY))
    if not starts:
        return not_applicable("it does not expire today, and has no exit by the clock")
    what, start, least = min(starts, key=lambda each: each[1] - each[2])
    left_s = max((start - now).total_seconds(), 0)
    return at_least(left_s, least.total_seconds(), f"the time until it closes for {what}", duration)


def _expiry(context: RiskContext) -> date | None:
    return max(filter(None, (leg.instrument.expiry for leg in context.proposal.legs)), default=None)


def _planned_exits(context: RiskContext) -> dict[str, datetime]:
    plan, portfolio = context.exit_plan, context.portfolio
    terms = portfolio.now, _expiry(context), portfolio.calendar, context.round_the_clock
    return planned_exits(plan, *terms)


def doubt_of(parked: ParkedTrade) -> str:
    """Why unknown event dates keep this trade from going unattended, or an empty string."""
    symbol, portfolio = parked.proposal.underlying, parked.decision.portfolio
    return portfolio.events_of(symbol).doubt(symbol, market_day(portfolio.now))


def _assignment_chance(context: RiskContext, dividend: CompanyEvent, today: date) -> float | None:
    """The highest among the short calls, or None if there are none."""
    proposal = context.proposal
    calls = [each for each in contracts(context, Side.SELL) if each.right is Right.CALL]
    if not calls:
        return None
    leg_quotes(context)  # Names a quote that is missing.
    return max(
        assignment_chance(
            proposal.spot,
            float(call.strike),
            float(proposal.quotes[call.symbol].mid),
            dividend.amount,
            _weekdays(today, dividend.day) / _weekdays(today, call.expiry + timedelta(1)),
        )
        for call in calls
    )


def _weekdays(first: date, stop: date) -> int:
    return sum((first + timedelta(n)).weekday() < 5 for n in range((stop - first).days)) or 1
