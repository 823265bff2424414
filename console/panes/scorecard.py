"""What the gates, reviewers, proposers and the operator saved or cost. It is read only in view."""

from console.draw.line import Line, fit, join, right, say, wrap
from console.draw.sections import sections
from console.draw.table import whole_table
from console.widgets.canvas import AppContext
from console.widgets.pane import Pane, PaneContents, empty
from console.widgets.query import LatestQuery, every
from engine.api import registry
from engine.api.views import Board, Chart, Scorecard, ScorecardScope, Span, charts, tables

_EVERY_S = 15  # It is slow to change, and costs the engine some work.
_LOOKS = {"above": "good", "below": "bad", "unclear": "text", "too_few": "muted"}
_WIDEST_BAR = 50


class ScorecardPane(Pane):
    action = "scorecard"
    hints = ("down", "right", "reload")
    sideways = "lane"

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._lane = 0  # all of them, and then each
        self._query = LatestQuery(self, registry.SCORECARD)

    def shift(self, columns: int) -> None:
        self._lane, self.top = self._lane + columns, 0

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        lanes = [None, *(each.lane for each in board.why)]
        scope = ScorecardScope(lanes[self._lane % len(lanes)])
        self._query.want(scope, every(board, _EVERY_S))
        card, problem = self._query.answer, self._query.problem
        which = say(f"‹ {scope.lane or 'all lanes'} ›", "accent")
        if card is None or card.scope != scope:
            return empty(problem or "Reading the ledger…", corner=which)
        corner = join([self._query.failure, which])
        return self.paged(lambda: _page(card, width), (card, width), height, corner)


def _page(card: Scorecard, width: int) -> list[Line]:
    bullet = say("• ", "accent")
    found = [line for finding in card.findings for line in wrap(finding, width, lead=bullet)]
    parts = [(f"{each.title}, 95% intervals", _chart(each, width)) for each in charts(card)]
    parts += [
        (each.title, whole_table(each, width) + wrap(each.note, width, "muted"))
        for each in tables(card)
    ]
    return found + sections(parts, width)


def _chart(chart: Chart, width: int) -> list[Line]:
    names = min(max(len(span.name) for span in chart.spans), width // 3)
    figures = max(len(span.figure) for span in chart.spans) + 2
    words = max(len(span.words) for span in chart.spans) + 1
    cells = min(max(width - names - figures - words - 2, 5), _WIDEST_BAR)
    return [
        fit(say(span.name), names)
        + say("  ")
        + _bar(span, chart.zero, cells)
        + right(say(span.figure, "bold"), figures)
        + say(f" {span.words}", _LOOKS[span.verdict])
        for span in chart.spans
    ]


def _bar(span: Span, zero: float, cells: int) -> Line:
    low, value, high, nil = (
        round(x * (cells - 1)) for x in (span.low, span.value, span.high, zero)
    )
    glyphs = ["━" if low <= n <= high else " " for n in range(cells)]
    glyphs[nil] = "┿" if low <= nil <= high else "│"
    glyphs[value] = "●"
    return say("".join(glyphs), _LOOKS[span.verdict])
