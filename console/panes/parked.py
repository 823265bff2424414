"""The trades that wait for the operator, and the selected one's card."""

from collections.abc import Hashable, Sequence
from datetime import datetime

from console.draw import gates, signals, trade
from console.draw.line import (
    BLANK,
    Line,
    apart,
    each_labelled,
    first_fitting,
    flow,
    join,
    labelled,
    labelled_texts,
    say,
    width_of,
)
from console.draw.marks import age, closed_until, greeks_line, time_until
from console.widgets.pane import PaneContents, Subject, empty
from console.widgets.rows import RowsPane
from console.wording import is_spot, levels, other_inputs, terms
from engine.api.views import Board, ParkedView
from engine.common.figures import duration, money, price

_MOST_LISTED = 3
_CHART_LINES = 4  # the least that shows a payoff's shape
_HURRY_S = 60


class ParkedPane(RowsPane[ParkedView]):
    action = "parked"
    hints = ("details",)

    def items(self) -> Sequence[ParkedView]:
        return self.feed.board.parked if self.feed.board else ()

    def identity(self, item: ParkedView) -> Hashable:
        return item.id

    def subject(self) -> Subject | None:
        parked = self.selection()
        return Subject(parked.id) if parked else None

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        parked = self.selection()
        if parked is None:
            return empty("Nothing waits for you.", _next(board))
        listed = self.window(0, min(len(board.parked), _MOST_LISTED))
        lines = [_listing(each, board.status.now, width) for each in listed]
        lines += (_spot_card if is_spot(parked.trade) else _card)(
            parked, width, height - len(lines)
        )
        count = len(board.parked)
        waiting = f"{self.cursor() + 1} of {count} waiting" if count > 1 else "waiting for you"
        checked = join([gates.tally(parked.gates), age(parked.age_s)], " · ")
        return PaneContents(lines, say(f"◆ {waiting}", "warn bold"), checked, self.cursor_line())


def _listing(parked: ParkedView, now: datetime, width: int) -> Line:
    what = say(f"#{parked.id} ", "warn bold") + trade.headline(parked.trade, parked.qty)
    left = countdown(parked, now)
    # A condor's strikes need the room more than the word "left" does.
    return apart(what, first_fitting(width - width_of(what) - 1, left, left[:1]), width)


def countdown(parked: ParkedView, now: datetime) -> Line:
    left_s = max(round((parked.expires_at - now).total_seconds()), 0)
    figure = f"{left_s}s" if left_s < _HURRY_S else duration(left_s)
    return say(figure, "bad bold" if left_s < _HURRY_S else "bold") + say(" left", "muted")


def _card(parked: ParkedView, width: int, height: int) -> list[Line]:
    """The card's parts, in order. Each is added, by priority, while the chart still has room."""
    view, economics = parked.trade, parked.trade.economics
    words = min(max(height // 6, 1), 4)
    reviewed = signals.binding_reasoning(parked.reviews, width, words)
    thesis = trade.quotation(parked.proposer, parked.thesis, width, words)
    doubt = trade.quotation("wrong if", parked.invalidation, width, 2)
    above = [
        (0, _stakes(parked, width)),
        (0, _objections(parked, width)),
        (1, trade.odds(view, width)),
        (5, flow([*trade.prices(view)[1:3], *_per_contract(parked)], width)),
    ]
    below = [
        (1, trade.roll_caveat(view, width)),
        (3, [trade.outcomes(economics, width)] if economics else []),
        (4, trade.percentiles(economics, width) if economics else []),
        (7, trade.impact_lines(view.impact, width) if view.impact else []),
        (2, reviewed or thesis),
        (6, thesis + doubt if reviewed else doubt),
    ]
    room, kept = height, set()
    for rank, lines in sorted(above + below, key=lambda part: part[0]):
        if rank == 0 or room - len(lines) >= _CHART_LINES + (rank > 3) * 3:
            room -= len(lines)
            kept.add(rank)
    chart = trade.payoff_chart(view.payoff, view.spot, view.signal, width, room) or [BLANK] * room
    first, last = (
        [x for rank, part in parts if rank in kept for x in part] for parts in (above, below)
    )
    return [*first, *chart, *last]


def _spot_card(parked: ParkedView, width: int, height: int) -> list[Line]:
    """Shares and crypto have no payoff at expiry, so their rationale takes the chart's place."""
    view = parked.trade
    lines = [
        *_labels(parked, width),
        *flow(trade.stakes(view, parked.qty), width),
        *_objections(parked, width),
        *signals.levels(view.signal, width),
        *labelled_texts(view.notes, width),
        *signals.main_inputs(parked, width),
    ]
    reviewed = signals.binding_reasoning(parked.reviews, width, max((height - len(lines)) // 3, 1))
    room = max(height - len(lines) - len(reviewed), 1)
    lines += trade.quotation(parked.proposer, parked.thesis, width, room) + reviewed
    for more in (flow(trade.prices(view), width), labelled_texts(other_inputs(parked), width)):
        if more and len(lines) + len(more) < height:
            lines += [BLANK, *more]
    return lines


def _objections(parked: ParkedView, width: int) -> list[Line]:
    """What keeps it from going at its full size, or else what a gate warns of."""
    against = gates.objections(parked.gates)
    if parked.allowed_qty >= parked.qty:
        return signals.warnings(parked, width, 2)
    return gates.sentence(against[0], width, 2) if against else []


def _labels(parked: ParkedView, width: int) -> list[Line]:
    head = [signals.labels(parked), say(parked.lane, "muted")]
    head += signals.verdicts([review for review in parked.reviews if review.binding], width)
    return flow(filter(None, head), width, "  ")


def _stakes(parked: ParkedView, width: int) -> list[Line]:
    view = parked.trade
    stakes, worst = trade.stakes(view, parked.qty), labelled("at worst", price(view.worst_price))
    named = each_labelled(levels(view.signal)) if view.signal else []
    return [
        *(_labels(parked, width) if parked.reviews or signals.labels(parked) else []),
        *min(flow([*stakes, worst], width), flow(stakes, width), key=len),
        *([first_fitting(width, join(named), join(named[1:]))] if named else []),
        *labelled_texts(terms(view), width),
    ]


def _per_contract(parked: ParkedView) -> list[Line]:
    view = parked.trade
    parts = [labelled("Costs", money(view.economics.costs))] if view.economics else []
    return [*parts, greeks_line(view.greeks)] if view.greeks else parts


def _next(board: Board) -> str:
    status = board.status
    if status.state != "active":
        return f"No lane looks for a trade while {status.state}."
    if closed := closed_until(status):
        return closed
    if status.shadow:
        return "In shadow mode, trades become shadow positions."
    looks = [lane.next_look for lane in board.why if lane.next_look]
    return f"The next look is {time_until(min(looks), status.now)}." if looks else ""
