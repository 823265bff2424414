"""How each kind of result in the registry reads to a person."""

from collections.abc import Callable
from typing import Any

from console.cli.show import market, research, review, status, tickets, trades
from engine.api import views
from engine.api.registry import ChainView

SHOW: dict[object, Callable[[Any], list[str]]] = {
    views.Done: lambda done: done.message.splitlines(),
    views.NoteDone: lambda done: done.message.splitlines(),
    list[views.NoteRow]: research.notes,
    views.NoteDetail: research.note,
    views.Macro: research.macro,
    list[views.DigestView]: research.versions,
    views.Briefs: research.briefs,
    views.Sentiment: research.sentiment,
    views.ReadingView: research.reading,
    views.Proposed: tickets.proposed,
    views.TicketView: tickets.preview,
    list[views.TicketView]: tickets.choices,
    views.ExitPlanView: tickets.exit_plan,
    list[views.Adoptable]: tickets.adoptable,
    views.Status: status.status,
    views.Board: status.board,
    views.Today: status.today,
    views.Recap: status.recap,
    views.DecisionDetail: trades.decision,
    views.PositionDetail: trades.position,
    views.Replayed: review.replayed,
    views.TradeResults: review.results,
    list[views.CommentView]: review.comments,
    views.RiskView: market.risk,
    ChainView: market.chain,
    views.Scorecard: review.scorecard,
    list[views.DecisionDetail]: trades.proposals,
    list[views.ParkedView]: trades.parked,
    list[views.PositionView]: trades.positions,
    list[views.OrderView]: trades.orders,
    list[views.DecisionRow]: trades.decisions,
    list[views.EventView]: trades.events,
    list[views.GateColumn]: status.gate_columns,
    list[views.LaneWhy]: status.lanes,
    list[views.LaneState]: status.lane_states,
    list[views.LaneWatch]: status.watch_lists,
    list[views.SettingView]: status.settings,
    list[views.UsageView]: status.usage,
}


def lines_of(kind: object, result: Any) -> list[str]:
    """A result that is not listed above has `lines` of its own."""
    return SHOW[kind](result) if kind in SHOW else list(result.lines)
