"""A ticket's figures. The payoff takes the room that the others leave."""

from console import wording
from console.draw import gates, trade
from console.draw.line import (
    BLANK,
    Line,
    apart,
    first_fitting,
    flow,
    labelled,
    labelled_texts,
    refusal,
    rewrap,
    say,
    width_of,
    wrap,
)
from console.draw.table import Column, table
from engine.api.registry import DraftView
from engine.api.views import TicketView, TradeView

_ROOMY = 28  # lines, from which the legs and the blank lines between the parts fit
_TALLEST_PAYOFF = 18
_LEAST_PAYOFF = 3
_GATE_COLUMNS = Column("Tightest gates", 22), Column("Value and limit", 22), Column("Headroom")
_ROLL_TERMS = "Closes", "Whole trade", "Covered by"


def ticket_lines(view: DraftView, width: int, height: int, *, all_gates: bool) -> list[Line]:
    ticket = view.ticket
    if ticket is None or ticket.trade is None:
        why = ticket.objection if ticket else view.problem
        return refusal(why, width)
    made, roomy = ticket.trade, height >= _ROOMY
    head = _head(view, ticket, made, width)
    if all_gates:
        return [*head, *trade.legs_table(made, width), *gates.every_gate(ticket.gates, width)]
    gap = [BLANK] * roomy
    stakes = trade.stakes(made, made.qty)
    stakes += (
        [labelled("Break-even", wording.break_even(made))]
        if made.break_evens and (roomy or not made.roll)
        else []
    )
    terms = [term for term in wording.terms(made) if roomy or term[0] in _ROLL_TERMS]
    above = [*head, *flow(stakes, width), *gap, *_price(view, made, width), *gap]
    above += [*labelled_texts(terms, width), *_gates(ticket, width, 0 if roomy else 1), *gap]
    below = [*gap, *trade.roll_caveat(made, width) * roomy, *trade.odds(made, width)]
    below += [trade.outcomes(made.economics, width)] if roomy and made.economics else []
    below += [*gap, *(trade.impact_lines(made.impact, width) if made.impact else ())]
    exits = wording.planned_exits(ticket)
    below += wrap(exits, width, lead=say("Exits ", "muted"), most=0 if roomy else 1)
    below += [BLANK, *trade.legs_table(made, width)] if roomy else []
    room = max(min(height - len(above) - len(below), _TALLEST_PAYOFF), _LEAST_PAYOFF)
    lines = [*above, *trade.payoff_chart(made.payoff, made.spot, made.signal, width, room), *below]
    return [*lines, *_tightest(ticket, width, height - len(lines))]


def _tightest(ticket: TicketView, width: int, height: int) -> list[Line]:
    """As many of the gates that pass as there is room for."""
    passing = [gate for gate in gates.tightest_first(ticket.gates) if gate.result == "pass"]
    rows = [
        (say(gate.title), gates.verdict(gate), gates.headroom(gate))
        for gate in passing[: max(height - 2, 0)]
    ]
    return [BLANK, *table(_GATE_COLUMNS, rows, width)] if rows else []


def _head(view: DraftView, ticket: TicketView, made: TradeView, width: int) -> list[Line]:
    what, order = trade.headline(made, made.qty), view.draft.trade
    facts = [made.structure, f"{view.dte} DTE"]
    facts += [f"short Δ {abs(ticket.short_delta):.2f}"] if ticket.short_delta else []
    facts += (
        [f"replaces #{order.instead_of} in {ticket.lane}"] if order and order.instead_of else []
    )
    about = first_fitting(
        width - width_of(what) - 2, *(say(" · ".join(facts[n:]), "muted") for n in (0, 1))
    )
    if width_of(what) + width_of(about) < width - 1:
        return [apart(what, about, width)]
    return [*rewrap(what, width), *rewrap(about, width)]


def _price(view: DraftView, made: TradeView, width: int) -> list[Line]:
    order = view.draft.trade or view.draft.roll
    worst = wording.priced(made, made.worst_price)
    mid, natural = (wording.priced(made, each) for each in (made.mid, made.natural))
    if order and order.limit is not None:
        first = say(f"Limit {worst}", "accent bold")
        how = "It rests at your limit for the day."
        if made.roll or made.structure == "covered call":
            how = "It is cancelled if it does not fill soon: an order of this kind cannot rest."
    else:
        first = labelled("Worst price", worst, "bold")
        how = "No limit set: it steps from the mid to the worst price, then is cancelled."
    figures = [first, labelled("Mid", mid), labelled("Natural", natural)]
    if made.economics and not made.roll:
        name = "Fair" if all(leg.right for leg in made.legs) else "Fair for the call"
        figures.append(labelled(name, f"{abs(made.economics.fair_value):.2f}"))
    return [*flow(figures, width), *wrap(how, width, "muted")]


def _gates(ticket: TicketView, width: int, most: int) -> list[Line]:
    """Each gate that objects, and a count of the rest."""
    against = gates.objections(ticket.gates)
    passing = sum(gate.result == "pass" for gate in ticket.gates)
    verdict = say("✓ It can be parked", "good bold")
    if not ticket.allowed_qty:
        verdict = say("✗ It cannot be parked", "bad bold")
    elif ticket.trade and ticket.allowed_qty < ticket.trade.qty:
        verdict = say(f"↓ It would be cut to {ticket.allowed_qty}", "warn bold")
    elif against:
        verdict = say("! It can be parked, with a warning", "warn bold")
    reasons: list[Line] = []
    for gate in against:
        lead = gates.sign(gate) + say(f" {gate.title}: ", "bold")
        reasons += wrap(
            gate.reason, width - 2, lead=lead, most=0 if gate.result == "deny" else most
        )
    rest = say(f" · {passing} {'other ' * bool(against)}gates pass", "muted")
    return [verdict + rest, *(say("  ") + line for line in reasons)]
