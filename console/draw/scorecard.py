"""The scorecard: its findings, the main intervals as bars, and its tables."""

from console.draw.line import Line, fit, right, say, wrap
from console.draw.sections import sections
from console.draw.table import whole_table
from engine.api.views import Chart, Scorecard, Span, charts, tables

_LOOKS = {"above": "good", "below": "bad", "unclear": "text", "too_few": "muted"}
_WIDEST_BAR = 50


def page(card: Scorecard, width: int) -> list[Line]:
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
