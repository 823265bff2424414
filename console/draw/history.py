"""Orders and events, as their panes and the details both show them."""

from collections.abc import Sequence
from datetime import datetime

from console.draw.line import Line, flow, labelled, say, wrap
from console.draw.marks import moment
from console.wording import filled_qty, is_spot, order_limit, priced
from engine.api.views import EventView, OrderView
from engine.common.figures import UNKNOWN, new_york

KIND_LOOKS = {
    "operator": "accent",
    "alarm": "bad bold",
    "order": "text",
    "position": "good",
    "gap": "warn",
}
_STATE_LOOKS = {
    "filled": "good",
    "rejected": "bad",
    "unknown": "bad",
    "lost": "bad",
    "canceled": "muted",
}


def order_state(order: OrderView) -> Line:
    return say(order.state.upper(), _STATE_LOOKS.get(order.state, "warn"))


def against(order: OrderView, benchmark: float | None) -> Line:
    """By how much the fill beat a price: in cents for options, and else in basis points.

    A higher net price is always the worse one.
    """
    if order.filled_price is None or benchmark is None:
        return say(UNKNOWN, "muted")
    scale, unit = (10_000 / abs(benchmark), "bp") if is_spot(order) and benchmark else (100, "¢")
    gain = round((benchmark - order.filled_price) * scale)
    return say(f"{gain:+}{unit}" if gain else f"0{unit}", "good" if gain >= 0 else "bad")


def orders(views: Sequence[OrderView], now: datetime, width: int) -> list[Line]:
    return [line for order in views for line in _order(order, now, width)]


def _order(order: OrderView, now: datetime, width: int) -> list[Line]:
    """Our state beside the broker's, and the fill against the mid and natural prices."""
    what = (
        say(f"{moment(order.at, now)}  ", "muted") + say(order.purpose, "bold"),
        order_state(order) + say(f" {filled_qty(order)}"),
        labelled("broker says", order.broker_status or "nothing yet"),
    )
    figures = [
        labelled("Limit", order_limit(order)),
        labelled("Fill", priced(order, order.filled_price), "bold"),
    ]
    for name, benchmark in (("Mid", order.mid), ("Natural", order.natural)):
        figures.append(labelled(name, priced(order, benchmark)))
        if order.filled_price is not None and benchmark is not None:
            figures[-1] += say(" ") + against(order, benchmark)
    rest = flow(figures, width - 2, "  ") + wrap(order.client_id, width - 2, "muted")
    if order.note:
        rest += wrap(order.note, width - 2)
    return flow(what, width, "  ") + [say("  ") + line for line in rest]


def timeline(events: Sequence[EventView], width: int) -> list[Line]:
    lines: list[Line] = []
    for event in events:
        look = KIND_LOOKS.get(event.kind, "muted")
        lead = say(new_york(event.at), "muted") + say(
            " ! " if event.kind == "alarm" else " • ", look
        )
        who = f" ({event.actor})" if event.kind == "operator" else ""
        lines += wrap(event.text + who, width, look if event.kind == "alarm" else "", lead=lead)
    return lines
