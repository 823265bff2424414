"""What a gate is, and the comparisons that most gates come down to."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Generic, TypeVar

from engine.common.figures import duration, usd
from engine.domain.exit_plan import ExitPlan
from engine.domain.instrument import CONTRACTS, Lot
from engine.domain.intent import Intent
from engine.domain.policy import Policy
from engine.domain.portfolio import Portfolio
from engine.domain.proposal import Proposal
from engine.domain.quantity import Qty, exact, qty_text
from engine.domain.strategy import Strategy
from engine.domain.verdict import GateResult

T = TypeVar("T")
C_contra = TypeVar("C_contra", contravariant=True)

# Sums of dollars are rounded to this, so that a float's last bit decides nothing.
_PLACES = 6


@dataclass(frozen=True)
class AccountContext:
    """What a gate may read when there is no candidate."""

    lane: str
    portfolio: Portfolio
    policy: Policy

    @cached_property
    def strategy(self) -> Strategy:
        return self.policy.strategy(self.lane)

    @property
    def round_the_clock(self) -> bool:
        return self.strategy.round_the_clock

    @property
    def is_roll(self) -> bool:
        return False

    @property
    def options_level(self) -> int:
        return self.strategy.options_level


@dataclass(frozen=True)
class RiskContext(AccountContext):
    """What a gate may read about a proposed trade. None of a model's words are in it."""

    intent: Intent
    proposal: Proposal

    @cached_property
    def exit_plan(self) -> ExitPlan:
        return self.strategy.exit_plan

    @cached_property
    def unit_risk_usd(self) -> float:
        return finite(self.proposal.unit_risk_usd, "the maximum loss")

    @property
    def round_the_clock(self) -> bool:
        return self.proposal.instrument.round_the_clock

    @property
    def is_roll(self) -> bool:
        return self.intent.position is not None

    @property
    def options_level(self) -> int:
        return self.proposal.structure.shape.level


@dataclass(frozen=True, slots=True)
class Gate(Generic[C_contra]):
    code: str
    title: str
    rule: Callable[[C_contra], GateResult]
    key: str = ""  # The gate runs only for a strategy that sets this key.


def gate(title: str, key: str = "") -> Callable[[Callable[[T], GateResult]], Gate[T]]:
    """The function's name is the gate's code, which scripts rely on.

    The first paragraph of its docstring is its rule in the manual.
    """
    return lambda rule: Gate(rule.__name__, title, rule, key)


class Missing(Exception):
    """An input is absent or not finite. The chain turns this into a deny."""


def known(value: T | None, what: str) -> T:
    if value is None:
        raise Missing(what)
    return value


def finite(value: float | Decimal | None, what: str) -> float:
    if value is None or not math.isfinite(number := float(value)):
        raise Missing(what)
    return number


def pct(number: float) -> str:
    return f"{round(number, 1):g}%"


def fine_pct(number: float) -> str:
    return f"{round(number, 3):g}%"


def secs(number: float) -> str:
    return f"{number:.0f}s" if number < 600 else duration(number)


def whole(number: float) -> str:
    return f"{number:,.0f}"


def either(ok: bool, passing: str, failing: str) -> GateResult:
    return GateResult("pass", passing) if ok else GateResult("deny", failing)


def temporary_if(temporary: bool, result: GateResult) -> GateResult:
    return replace(result, temporary=True) if temporary and result.result == "deny" else result


def not_applicable(why: str) -> GateResult:
    return GateResult("n/a", why)


def at_most(
    value: float | Decimal | None, limit: float, what: str, show: Callable[[float], str]
) -> GateResult:
    number = finite(value, what)
    return _compared(number <= limit, number, limit, what, show, ("at most {} passes", "≤", ">"))


def below(
    value: float | Decimal | None, limit: float, what: str, show: Callable[[float], str]
) -> GateResult:
    number = finite(value, what)
    return _compared(number < limit, number, limit, what, show, ("the limit is {}", "<", "≥"))


def at_least(
    value: float | Decimal | None, limit: float, what: str, show: Callable[[float], str]
) -> GateResult:
    number = finite(value, what)
    result = _compared(number >= limit, number, limit, what, show, ("at least {} passes", "≥", "<"))
    return replace(result, headroom=(number - limit) / max(number, limit))


def _compared(
    ok: bool,
    value: float,
    limit: float,
    what: str,
    show: Callable[[float], str],
    words: tuple[str, str, str],
) -> GateResult:
    finite(limit, f"the limit on {what}")
    bound, inside, outside = words
    stated = value_text = show(value)
    limit_text = show(limit)
    if stated == limit_text and value != limit:  # Rounding has hidden the difference.
        stated = f"just {'over' if value > limit else 'under'} {stated}"
    return GateResult(
        "pass" if ok else "deny",
        f"{what} is {stated}; {bound.format(limit_text)}",
        f"{value_text} {inside if ok else outside} {limit_text}",
        value,
        limit,
        1 - value / limit if limit > 0 else None,
    )


def size_within(context: RiskContext, most: int) -> GateResult:
    qty = context.proposal.qty
    asked = at_most(qty, most, "the size", whole)
    if asked.result == "pass" or most < context.proposal.lot.least:
        return asked
    return replace(asked, result="clamp", brief=f"{qty} → {most}", max_qty=most)


def fits(
    qty: Qty, unit_usd: float, used_usd: float, cap_usd: float, what: str, lot: Lot = CONTRACTS
) -> GateResult:
    """Pass if `qty` more units stay inside a cap, clamp to the steps that do, or deny."""
    # A hedge counts as zero risk, not negative risk, so that any smaller size passes too.
    unit_usd, cap_usd = max(finite(unit_usd, what), 0), round(cap_usd, _PLACES)

    def total_usd(size: Qty, spare: float = 0) -> float:
        return round(used_usd + float(size) * unit_usd / (1 - spare), _PLACES)

    asked = at_most(total_usd(qty), cap_usd, what, usd)
    if asked.result == "pass":
        return asked
    if total_usd(lot.least) > cap_usd:
        return at_most(total_usd(lot.least), cap_usd, what, usd)
    smaller = range(1, math.ceil(Decimal(qty) / lot.step))
    steps = bisect_right(smaller, cap_usd, key=lambda count: total_usd(count * lot.step, lot.spare))
    room = lot.whole(max(exact(steps * lot.step), lot.least))
    return replace(
        asked,
        result="clamp",
        reason=f"{what} would be {usd(total_usd(qty))} with {qty_text(qty)} {lot.units}; "
        f"{qty_text(room)} fit in {usd(cap_usd)}",
        brief=f"{qty_text(qty)} → {qty_text(room)}",
        max_qty=room,
    )


def sized(
    context: RiskContext, unit_usd: float, used_usd: float, cap_usd: float, what: str
) -> GateResult:
    """`fits`, for the proposal's size and lot."""
    return fits(context.proposal.qty, unit_usd, used_usd, cap_usd, what, context.proposal.lot)
