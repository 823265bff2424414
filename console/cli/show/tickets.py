"""The operator's own trades and rolls, exit plans and holdings to adopt, as text."""

from collections.abc import Sequence

from console import wording
from console.cli.show import trades
from console.cli.show.table import facts, section, table
from engine.api import views


def proposed(made: views.Proposed) -> list[str]:
    lines = [f"#{made.id} {made.status.upper()}  {made.title}", made.reason]
    answers = f"Nothing is sent yet. `approve {made.id}` shows the order and sends it."
    return [*lines, f"{answers} `deny {made.id}` drops it."] if made.status == "parked" else lines


def preview(view: views.TicketView) -> list[str]:
    if view.trade is None:
        return [f"Nothing can be built. {view.objection}"]
    verdict = f"It would park at a size of {view.allowed_qty}"
    verdict = verdict if view.allowed_qty else "It would be refused"
    against = [each for each in view.gates if wording.is_objection(each)]
    return [
        f"{wording.order(view.trade, view.trade.qty)}, in the {view.lane} lane",
        *trades.priced_trade(view.trade),
        f"Exits: {wording.planned_exits(view)}",
        *section(f"Gates: {len(view.gates) - len(against)} pass", trades.gates(against)),
        "",
        f"A preview, so nothing is parked. {verdict}{f'. {view.objection}'.rstrip('. ')}.",
        f"These exact legs: {_command(view)}",
    ]


def _command(view: views.TicketView) -> str:
    roll, qty = (view.trade.roll, view.trade.qty) if view.trade else (None, 1)
    legs = *(f"--sell {each}" for each in view.sell), *(f"--buy {each}" for each in view.buy)
    return " ".join((f"roll {roll.position}" if roll else f"trade --qty {qty}", *legs))


def choices(ranked: Sequence[views.TicketView]) -> list[str]:
    # Every command loads this module, and few need the console's drawing code.
    from console.columns import ROLL_FIELDS, ROLL_TITLE, priced_roll

    rows = [
        (
            each.roll.opens,
            *(field.text(each) for field in ROLL_FIELDS),
            trades.objections(each.ticket.gates),
        )
        for each in filter(None, map(priced_roll, ranked))
    ]
    if not rows:
        return ["No roll can be priced now."]
    headings = ROLL_TITLE, *(field.heading for field in ROLL_FIELDS), "Gates"
    return [
        *table([each.upper() for each in headings], rows),
        "",
        "The order starts at the mid and gives way as far as the worst price, which --credit or",
        "--debit sets. Total credit and break-even count the entry and every roll, at that price.",
        f"To park the first: {_command(ranked[0])}",
    ]


def exit_plan(plan: views.ExitPlanView) -> list[str]:
    rows = ((each.key, each.shown, each.meaning) for each in plan.keys)
    return [
        f"#{plan.id} {plan.title}",
        plan.summary,
        *section("Now", plan.standing),
        "",
        *table(("KEY", "VALUE", "MEANING"), rows),
        "",
        f"`exits {plan.id} KEY=VALUE` changes one. `exits {plan.id} --manual` turns all off.",
    ]


def adoptable(rows: Sequence[views.Adoptable]) -> list[str]:
    def lines(row: views.Adoptable) -> list[str]:
        return [row.title, *(f"  {line}" for line in facts(*wording.adoption(row).items()))]

    return [line for row in rows for line in lines(row)] or ["There is nothing to adopt."]
