"""Equity, its curve, and how much of each risk budget is used."""

from dataclasses import replace
from functools import lru_cache

from console import risk_words
from console.draw.charts import BraillePlot, area, bar
from console.draw.line import BLANK, Line, apart, fit, join, labelled, right, say
from console.draw.marks import age, day_pnl, pressure_look, sign_look
from console.widgets.canvas import AppContext
from console.widgets.pane import Pane, PaneContents, empty
from console.widgets.query import LatestQuery, risk_version
from engine.api.views import RISK, AccountView, Board, Budget, WhatIf
from engine.common.figures import money, signed_money

_LEAST_SPAN = 0.001  # of equity, so that a move of a few dollars looks as small as it is
_PLOT_LINES = 3  # with fewer, columns read better than dots


class AccountPane(Pane):
    action = "account"

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._risk = LatestQuery(self, RISK)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        account = board.account
        if account is None:
            then = "Its figures appear when the broker answers."
            return empty("The account has not been read yet.", then)
        head = apart(
            say(money(account.equity), "bold"),
            day_pnl("today", account),
            width,
        )
        names = max((len(budget.name) for budget in account.budgets), default=0)
        budgets = [_budget(budget, names, width) for budget in account.budgets]
        # The curve gets two lines, then the minor figures get theirs, and the curve takes the rest.
        greeks, spare = self._greeks(board), max(height - len(budgets) - 3, 0)
        extras = [*[apart(*greeks, width)] * bool(greeks[0]), *_extras(account, width)][:spare]
        room = max(height - 1 - len(budgets) - len(extras), 1)
        curve = _curve(account.curve or (account.equity,), width, room)
        broker_down = any(c.name == "broker" and c.state != "ok" for c in board.status.checks)
        corner = age(account.age_s, stale=broker_down)
        shown = self.scrolled([head, *curve, *budgets, *extras], height, corner)
        return shown if spare or shown.foot else replace(shown, foot=join(greeks))

    def _greeks(self, board: Board) -> tuple[Line, Line]:
        """The account's delta and theta, if it holds anything."""
        if all(each.shadow for each in board.positions):
            return BLANK, BLANK
        self._risk.want(WhatIf(), risk_version(board))
        if (risk := self._risk.answer) is None or self._risk.problem:
            return BLANK, BLANK
        delta = labelled("SPY delta", risk_words.shares(risk.beta_delta))
        theta = labelled("Theta", signed_money(risk.theta))
        return delta, age(risk.age_s, stale=True) if risk.stale else theta


@lru_cache(maxsize=2)
def _curve(curve: tuple[float, ...], width: int, height: int) -> list[Line]:
    """Coloured by how it stands against its start."""
    gains = [equity - curve[0] for equity in curve]
    if height < _PLOT_LINES or not any(gains):
        return area(curve, curve[0] * _LEAST_SPAN, width, height, sign_look(gains[-1]) or "border")
    ticks = [(gain, money(curve[0] + gain)) for gain in (max(gains), min(gains))]
    gutter = len(ticks[0][1]) + 2
    plot = BraillePlot(width - gutter, height, [0, len(gains) - 1], gains)
    plot.shade(list(enumerate(gains)))
    return plot.lines(ticks, gutter)


def _budget(budget: Budget, names: int, width: int) -> Line:
    share = budget.used_pct / budget.limit_pct
    look = pressure_look(share)
    used = say(f"{budget.used_pct:.1f}", "" if look == "good" else f"{look} bold")
    figures = right(used, 5) + fit(say(f"/{budget.limit_pct:g}%", "muted"), 5)
    return (
        fit(say(budget.name, "muted"), names + 1) + bar(share, width - names - 11, look) + figures
    )


def _extras(account: AccountView, width: int) -> list[Line]:
    rows = [
        ("Buying power", say(money(account.buying_power))),
        ("Daily target", say(money(account.daily_target))),
    ]
    return [apart(say(label, "muted"), value, width) for label, value in rows]
