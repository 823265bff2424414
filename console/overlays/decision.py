"""A decision's details: what was known, proposed, built, judged and sent."""

from datetime import datetime
from functools import partial

from console.draw import gates, history, signals, trade
from console.draw.line import Line, flow, join, labelled, labelled_texts, say, wrap
from console.draw.marks import greeks_line, pnl, status_word
from console.draw.sections import Section, columns, sections
from console.draw.table import Column, table
from console.overlays.overlay import Overlay, comments_section
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, Subject, empty
from console.widgets.query import LatestQuery
from console.wording import UNVALIDATED, is_spot, other_inputs, terms
from engine.api import registry
from engine.api.views import Board, CommentView, DecisionDetail, TradeView
from engine.common.figures import money, new_york, price

_CHART_LINES = 8
_RUNNER_UP_COLUMNS = (
    Column("Trade"),
    Column("Price", number=True),
    Column("EV", number=True),
    Column("Min EV", number=True, spare=1),
    Column("Why it lost", 24, stretch=True),
)


class DecisionOverlay(Overlay):
    def __init__(self, context: AppContext, decision: int) -> None:
        super().__init__(context)
        self.title = f"Decision #{decision}"
        self._decision = decision
        self._query = LatestQuery(self, registry.DECISION)
        self._comments = LatestQuery(self, registry.COMMENTS)

    def subject(self) -> Subject:
        return Subject(self._decision)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        self._query.want(registry.ById(self._decision), (board.log_version, board.last_event))
        self._comments.want(registry.WhichComments(self._decision), board.last_event)
        detail, said = self._query.answer, self._comments.answer or []
        if detail is None:
            return empty(self._query.problem or "Reading the ledger…")
        corner = say(f"as decided {new_york(detail.at, '%a %d %b %H:%M:%S')} ET", "muted")
        now, version = board.status.now, (detail, said, width)
        return self.paged(lambda: _page(detail, said, now, width), version, height, corner)


def _page(detail: DecisionDetail, said: list[CommentView], now: datetime, width: int) -> list[Line]:
    facts = (
        join([status_word(detail.status), say(detail.title, "bold")]),
        labelled("lane", detail.lane),
        labelled("proposer", detail.proposer),
        labelled("fingerprint", detail.fingerprint),
    )
    verdicts = gates.every_gate(detail.gates, width) if detail.gates else []
    rest = [
        ("Gates", verdicts),
        (f"Runners-up, of {detail.considered:,} considered", _runners_up(detail, width)),
        ("Prompt", trade.quoted(detail.prompt, width)),
        ("Raw reply", trade.quoted(detail.raw_reply, width)),
    ]
    for review in detail.reviews:
        rest.append((f"Prompt of the {review.role} review", trade.quoted(review.prompt, width)))
        rest.append(
            (f"Raw reply of the {review.role} review", trade.quoted(review.raw_reply, width))
        )
    return [
        *flow(facts, width),
        *wrap(detail.reason, width),
        *comments_section(said, width),
        *sections([("Reviews", signals.whole_reviews(detail.reviews, width))], width),
        *columns(partial(_trade, detail.trade), partial(_reasons, detail), width),
        *columns(
            lambda half: [("Orders", history.orders(detail.orders, now, half))],
            lambda half: [("Timeline", history.timeline(detail.timeline, half))],
            width,
        ),
        *sections(rest, width),
    ]


def _trade(view: TradeView | None, width: int) -> list[Section]:
    if view is None:
        return []
    order = [
        trade.headline(view, view.qty) + say(f"  {view.structure}", "muted"),
        *trade.legs_table(view, width),
        *flow(trade.stakes(view, view.qty) + trade.prices(view), width),
        *([greeks_line(view.greeks)] if view.greeks and not is_spot(view) else []),
        *labelled_texts(terms(view), width),
    ]
    payoff = () if is_spot(view) else view.payoff
    chart = trade.payoff_chart(payoff, view.spot, view.signal, width, _CHART_LINES)
    impact = trade.impact_lines(view.impact, width) if view.impact else []
    return [("Trade", order), ("Payoff at expiry", chart), ("Portfolio, before and after", impact)]


def _reasons(detail: DecisionDetail, width: int) -> list[Section]:
    bullet = say("• ", "muted")
    brief = [line for fact in detail.brief for line in wrap(fact, width, lead=bullet)]
    brief += labelled_texts(other_inputs(detail), width)
    proposal = wrap(detail.intent, width) if detail.intent else []
    proposal += signals.main_inputs(detail, width)
    proposal += trade.quotation(detail.proposer, detail.thesis, width)
    proposal += trade.quotation("wrong if", detail.invalidation, width)
    signal = signals.whole_signal(detail.signal, width)
    return [
        ("Brief", brief),
        ("Proposal", proposal),
        (f"Signal, {UNVALIDATED}", signal),
        ("Odds", _odds(detail, width)),
    ]


def _odds(detail: DecisionDetail, width: int) -> list[Line]:
    if detail.trade is None or (economics := detail.trade.economics) is None:
        return []
    figures = (
        labelled("Fair value", f"{economics.fair_value:.2f}"),
        labelled("Costs", money(economics.costs, 2)),
        labelled("Real/implied vol", f"{economics.vol_ratio:.2f}"),
    )
    return [
        *trade.odds(detail.trade, width),
        *trade.by_drift(economics, width),
        *flow(figures, width),
        trade.outcomes(economics, width),
        *trade.percentiles(economics, width),
    ]


def _runners_up(detail: DecisionDetail, width: int) -> list[Line]:
    rows = [
        (say(r.title), say(price(-r.credit)), pnl(r.ev), say(money(r.margin)), say(r.why_lost))
        for r in detail.runners_up
    ]
    return table(_RUNNER_UP_COLUMNS, rows, width) if rows else []
