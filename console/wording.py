"""How trades, orders, gates and notes read, on the screen and on the command line alike."""

import math
from collections.abc import Iterable

from engine.api.views import (
    Adoptable,
    ConditionView,
    DecisionDetail,
    DigestView,
    GateView,
    LaneWhy,
    NoteRow,
    OrderView,
    ParkedView,
    PastRoll,
    PositionDetail,
    PositionView,
    ReviewView,
    SignalView,
    TicketView,
    TradeView,
)
from engine.common.figures import level, money, price, quantity, signed_money, signed_percent

UNVALIDATED, WARNING = "UNVALIDATED", "WARNING"
NO_EVIDENCE = "Nothing shows that this lane makes money."
GATE_SIGNS = {"pass": "✓", "clamp": "↓", "warn": "!", "deny": "✗", "n/a": "–"}
_SHARES_A_CONTRACT = 100
_STEPS = {"wake-ups": "checks", "looks": "scans", "ideas": "proposed", "built": "priced"}


def is_spot(view: TradeView | PositionView | OrderView) -> bool:
    return view.unit != "contracts"


def priced(view: TradeView | PositionView | OrderView, net: float | None) -> str:
    return price(net, is_spot(view))


def sized(view: TradeView | PositionView, qty: float) -> str:
    """4 × SPY 12 Jun 590/585 P, or 0.0125 BTC/USD."""
    return f"{quantity(qty)} {'' if is_spot(view) else '× '}{view.title}"


def filled_qty(order: OrderView) -> str:
    return f"{quantity(order.filled_qty)}/{quantity(order.qty)}"


def order_limit(order: OrderView) -> str:
    if order.stop:
        return f"stop {priced(order, order.stop)}"
    return "market" if order.limit is None else priced(order, order.limit)


def closing(position: PositionView) -> str:
    """How a closed position ended."""
    name, how = f"#{position.id} {position.title}", f": {position.note}" * bool(position.note)
    name = f"Shadow {name}" if position.shadow else name
    if position.entry_price is None:
        return f"{name} was not filled{how}"
    return f"{name} closed for {signed_money(position.pnl)}{how}"


def order(trade: TradeView, qty: float) -> str:
    """SELL 4 × SPY 12 Jun 590/585 P. What costs money is bought."""
    if roll := trade.roll:
        if roll.closes:
            return f"ROLL #{roll.position} to {quantity(qty)} × {roll.opens}"
        return f"SELL {quantity(qty)} × {roll.opens}"
    return f"{'BUY' if trade.worst_price > 0 else 'SELL'} {sized(trade, qty)}"


def stakes(trade: TradeView, qty: float) -> dict[str, str]:
    """What `qty` of it brings in or costs, and can win and lose, at the worst price."""
    share = qty / trade.qty if trade.qty else 0
    if is_spot(trade):
        named = {"Cost": trade.cost, "Stress loss": trade.at_risk, "Fees in and out": trade.fees}
        return {name: money(usd * share, 2) for name, usd in named.items() if usd}
    premium = money(abs(trade.worst_price) * _SHARES_A_CONTRACT * qty)
    kind = "Debit" if trade.worst_price > 0 else "Credit"
    shown = {f"Net {kind.lower()}" if trade.roll else kind: premium}
    # `terms` gives a rolled position's figures as a whole.
    part = " from here" if trade.roll and trade.roll.total_credit is not None else ""
    if trade.fees:
        shown["Max loss with fees"] = money((trade.max_loss + trade.fees) * share, 2) + part
    else:
        shown["Max loss"] = money(trade.max_loss * share) + part
    if trade.at_risk:
        shown["Stress loss"] = money(trade.at_risk * share)
    gain = "unbounded" if trade.max_profit is None else money(trade.max_profit * share)
    return shown if part or shown.get("Credit") == gain else shown | {"Max profit": gain}


def terms(trade: TradeView) -> list[tuple[str, str]]:
    """Its notes and, for a roll, what it closes and what happens if it is denied."""
    named = list(trade.notes)
    if roll := trade.roll:
        if roll.total_credit is not None:
            net = (
                f"{'debit' if roll.total_credit < 0 else 'credit'} {money(abs(roll.total_credit))}"
            )
            usd = f"{net}, max loss {money(roll.max_loss)}"
            evens = prices_of(roll.break_evens) or "none"
            named.insert(0, ("Whole trade", f"{usd}, break-even {evens}"))
        if roll.closes:
            fate = "is closed" if roll.due else "stays as it is"
            lapse = "If denied", f"or not answered, #{roll.position} {fate}"
            named[:0] = ("Closes", roll.closes), lapse
        else:
            named.insert(0, ("Covered by", f"the shares of #{roll.position}"))
    return named


def planned_exits(view: ParkedView | TicketView) -> str:
    """When a trade that is not yet open would close."""
    rules = "; ".join(view.exits) or "no stop and no target"
    if view.trade is None or is_spot(view.trade):
        return rules
    if view.held_to_expiry:
        return f"{rules}; it is held to expiry, and may be assigned"
    return f"{rules}; {'its options are' if view.trade.cost else 'it is'} closed before expiry"


def steps(lane: LaneWhy) -> list[tuple[str, int]]:
    """How many of today's tries reached each step, from the first check to a fill."""
    return [(_STEPS.get(stage, stage), count) for stage, count in lane.funnel]


def cycle(position: PositionView) -> dict[str, str]:
    """The rolls, credits and shares that a position's P&L includes."""
    if (whole := position.cycle) is None:
        return {}
    named = {"Rolls": str(whole.rolls)} if whole.rolls else {}
    named["Total credit" if whole.credit >= 0 else "Total debit"] = money(abs(whole.credit))
    if whole.shares and whole.share_cost:
        net = level(round(whole.share_cost - whole.credit / whole.shares, 2))
        cost = level(round(whole.share_cost, 2))
        named["Shares"] = f"{quantity(whole.shares)} at {cost}, {net} after credits"
    return named


def past_roll(roll: PastRoll) -> str:
    net = f"{money(abs(roll.credit))} {'credit' if roll.credit >= 0 else 'debit'}"
    if roll.closed and roll.opened:
        return f"{roll.closed} → {roll.opened}, for a {net}"
    return f"{'closed' if roll.closed else 'sold'} {roll.closed or roll.opened}, for a {net}"


def exit_plan(detail: PositionDetail) -> str:
    return f"It closes {', or '.join(detail.exit_plan)}." if detail.exit_plan else ""


def pnl_name(position: PositionView) -> str:
    return "Cycle P&L" if position.cycle else "P&L"


def break_even(trade: TradeView) -> str:
    return prices_of(trade.break_evens) + " from here" * bool(trade.roll and trade.break_evens)


def prices_of(break_evens: Iterable[float]) -> str:
    return " and ".join(map(level, break_evens))


def typed_price(text: str) -> float:
    """0.65, .65, $0.65 or 0,65. It raises ValueError for anything else."""
    digits = text.strip().strip("$")
    if "," in digits and "." not in digits and len(digits.rpartition(",")[2]) != 3:
        digits = digits.replace(",", ".")
    if not math.isfinite(typed := float(digits)):
        raise ValueError(text)
    return typed


def adoption(row: Adoptable) -> dict[str, str]:
    """What to know before it is adopted, by label."""
    named = {
        "Stays yours": row.objection,
        "DUE AT ONCE": row.due and f"{row.due}, so adopting it closes it",
        "Lane": row.lane,
        "Exits": row.exits,
    }
    return {label: words for label, words in named.items() if words}


def levels(signal: SignalView) -> dict[str, str]:
    """The underlying's price at the signal, and the exits against it."""
    exits = {"Stop": signal.stop, "Target": signal.target}
    return {"Signal": level(signal.price)} | {
        name: f"{level(at)} ({signed_percent(100 * (at / signal.price - 1), 1)})"
        for name, at in exits.items()
        if at is not None
    }


def indicators(signal: SignalView) -> dict[str, str]:
    return {"Score": f"{signal.score:.0f}"} | {name: f"{x:,.2f}" for name, x in signal.facts}


def main_inputs(made: ParkedView | DecisionDetail) -> dict[str, str]:
    """What triggered a spot decision, how sure its proposer was, and the research that it read."""
    named = {}
    if spot := made.spot:
        named["Woken by"] = "; ".join(spot.triggers)
        if isinstance(made, ParkedView):  # A decision's intent says this.
            named["Asked for up to"] = money(spot.asked)
        named["Conviction"] = "" if spot.conviction is None else f"{spot.conviction:.0%}"
    if made.research_version is not None:
        named["Research"] = f"macro view v{made.research_version}"
    return {name: words for name, words in named.items() if words}


def other_inputs(made: ParkedView | DecisionDetail) -> list[tuple[str, str]]:
    """The rest of what a spot proposer was shown."""
    return (
        [fact for fact in made.spot.facts if fact[0] not in main_inputs(made)] if made.spot else []
    )


def verdict(review: ReviewView) -> str:
    shrunk = review.verdict == "shrink" and review.keep_pct is not None
    return f"shrink to {review.keep_pct:.0f}%" if shrunk else review.verdict


def shadowed(scopes: Iterable[str]) -> str:
    return f"{', '.join(scopes)}: recorded and never sent"


def cautions(parked: ParkedView) -> dict[str, str]:
    """What an operator must know before approving, by label."""
    labels = {}
    if warned := [f"{g.title}: {g.reason}." for g in parked.gates if g.result == "warn"]:
        labels[WARNING] = " ".join(warned)
    if parked.unvalidated:
        labels[UNVALIDATED] = NO_EVIDENCE
    if parked.unreviewed:
        labels["UNREVIEWED"] = "Its review failed, so no model has checked it."
    if parked.unknown_events:
        labels["EVENT RISK"] = f"{parked.unknown_events}, so it never trades unattended."
    return labels


def is_objection(gate: GateView) -> bool:
    return gate.result in ("deny", "clamp", "warn")


def condition(of: ConditionView) -> str:
    return f"{of.symbol} {of.text}" + f" ({of.source})" * bool(of.source)


def note_subjects(note: NoteRow) -> str:
    return ", ".join((*note.symbols, *note.asset_classes))


def digest_title(digest: DigestView) -> str:
    return f"{digest.symbol} brief" if digest.symbol else "Macro view"


def digest_author(digest: DigestView) -> str:
    return f"by {digest.model}" if digest.model else "cleared"
