"""A backtest, a sweep and a comparison as lines, for the console and the command line alike."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from console.draw.curves import curve, dates_axis, drawdown
from console.draw.heat_map import heat_map, heat_map_width
from console.draw.line import BLANK, Line, beside, fit, flow, labelled, say, under, width_of, wrap
from console.draw.sections import Section, columns, sections
from console.draw.table import Column, columns_of, figure_look, text_table, whole_table
from engine.api import views
from engine.api.views import Backtest, BacktestSummary, Comparison, Performance, ScoreTable, Sweep

_GAP = 4
_EQUITY_ROWS, _SMALL_ROWS = 7, 3
_MOST_MAP_ROWS = 25
_WIDEST = 160
_LEAST_EXIT_CELLS = 16
# The columns of a table that give way when it is too wide; the highest goes first.
_SPARE = {"Lane": 7, "Id": 6, "In": 5, "Out": 5, "Qty": 4, "Closed": 3, "P&L on risk (95%)": 1}


def run_page(run: Backtest, width: int, *, whole: bool = False) -> list[Line]:
    """The result, headline first. A sweep's is that of its best setting."""
    width = min(width, _WIDEST)
    head = [*_title(run, width), *_figures(views.run_headline(run), width)]

    def years(width: int) -> list[Section]:
        return [_section(views.years_table(views.performances_of(run)), width)]

    def falls(width: int) -> list[Section]:
        deepest = [_section(views.drawdowns_table(run), width)] * whole
        return [*deepest, ("Run", _rows(facts, width))]

    facts = views.run_facts(run)
    tables = views.accounts_table(run), views.parts_table(run), views.wins_table(run)
    return [
        *head,
        *wrap(views.run_findings(run), width, "bold"),
        *_charts(run, width),
        *sections([_section(each, width) for each in tables], width),
        *columns(years, falls, width),
    ]


def remarks(run: Backtest, width: int, most: int) -> list[Line]:
    return sections([("Remarks", _rows(views.remark_rows(run, most), width))], width)


def whole_page(run: Backtest, width: int, trades_width: int = 0) -> list[Line]:
    """With every remark and trade, and what the run overrode."""
    overrides = [line for each in run.overrides for line in wrap(each, width, lead=say("- "))]
    trades = _trades(run, trades_width or width)
    return [
        *([*sweep_page(run, run.sweep, width), BLANK] if run.sweep else []),
        *run_page(run, width, whole=True),
        *remarks(run, width, len(run.remarks)),
        *sections([("Overrides", overrides), ("Trades", trades)], width),
    ]


def sweep_page(run: Backtest, sweep: Sweep, width: int) -> list[Line]:
    width = min(width, _WIDEST)
    maps, half = views.heat_maps(run, sweep, _MOST_MAP_ROWS), (width - _GAP) // 2
    if all(max(heat_map_width(each), len(each.title) + 2) <= half for each in maps):
        left, right = (sections([(each.title, heat_map(each, half))], half) for each in maps)
        drawn = beside(left, right, half, _GAP)
    else:
        drawn = sections([(each.title, heat_map(each, width)) for each in maps], width)
    held = f" The maps hold {maps[0].held}." * bool(maps[0].held)
    legend = f"A map is shaded from its lowest (·) to its highest (█). ◀ is the best setting.{held}"
    return [
        *_title(run, width, is_sweep=True),
        *_figures(views.sweep_headline(sweep), width),
        *(line for each in sweep.findings for line in wrap(each, width, lead=say("• ", "accent"))),
        *drawn,
        *wrap(legend, width, "muted"),
        *sections([_section(views.leaders_table(sweep), width)], width),
    ]


def comparison_page(pair: Comparison, width: int) -> list[Line]:
    width, runs = min(width, _WIDEST), (pair.first, pair.second)
    changes = [(x.name, f"{x.first or 'unset'} → {x.second or 'unset'}") for x in pair.changes]
    tables = views.comparison_table(pair), views.years_table(pair.performances)
    return [
        *(line for run in runs for line in _title(run, width)),
        *(line for each in pair.findings for line in wrap(each, width, "bold")),
        *sections([("What differs", _rows(changes, width) or [say("Nothing.")])], width),
        *_small_charts(zip(pair.performances, runs, strict=True), width, _EQUITY_ROWS),
        *sections([_section(each, width) for each in tables], width),
    ]


def _title(run: BacktestSummary, width: int, *, is_sweep: bool = False) -> list[Line]:
    lead = say(f"{'Sweep' if is_sweep else 'Backtest'} {run.id}: ", "accent bold")
    lines = wrap(views.run_title(run), width, "bold", lead=lead)
    if warning := views.basis_warning(run):
        banner = wrap(warning, width, lead=say("▲ "))
        lines += [under(line, "mode bold") for line in banner]
    if run.changed and not is_sweep:
        lines += wrap(views.run_changes(run), width, lead=say("Set ", "muted"))
    return lines


def _figures(figures: Iterable[tuple[str, str, str]], width: int) -> list[Line]:
    parts: list[Line] = []
    for name, value, note in figures:
        whole = labelled(name, value, f"bold {figure_look(value)}")
        whole += say(f" ({note})" * bool(note), "muted")
        fits = width_of(whole) <= width
        parts += [whole] if fits else wrap(" ".join((name, value, note)), width)
    return flow(parts, width)


def _charts(run: Backtest, width: int) -> list[Line]:
    if len(run.equity) < 2:
        return []
    days, values = zip(*run.equity, strict=True)
    lines = [
        *curve(values, run.start_equity, width, _EQUITY_ROWS),
        *drawdown(values, run.start_equity, width, _SMALL_ROWS),
        dates_axis(days, width),
    ]
    # Each has a chart of its own, since lines in one chart could be told apart only by colour.
    others = [each.performance for each in run.accounts[1:] if each.fills == "touch"]
    spans = [(each, run) for each in (*others, run.buy_and_hold) if each]
    return sections([("Equity and drawdown", lines)], width) + _small_charts(
        spans, width, _SMALL_ROWS
    )


def _small_charts(
    spans: Iterable[tuple[Performance, BacktestSummary]], width: int, rows: int
) -> list[Line]:
    """Small equity curves, side by side."""
    charted = [(each, run) for each, run in spans if len(each.equity) > 1]
    room = (width + _GAP) // max(len(charted), 1) - _GAP
    lines: list[Line] = []
    for each, run in reversed(charted):
        drawn = curve(each.equity, each.start_equity, room, rows)
        drawn += [dates_axis((run.first_day, run.last_day), room)] * (rows > _SMALL_ROWS)
        chart = sections([(each.name, drawn)], room)
        lines = beside(chart, lines, room, _GAP) if lines else chart
    return lines


def _section(of: ScoreTable, width: int) -> Section:
    if not of.rows:
        return of.title, []
    note = wrap(of.note, width, "muted") if of.note else []
    return of.title, whole_table(of, width, _SPARE, _cell_look) + note


def _trades(run: Backtest, width: int) -> list[Line]:
    if not (trades := views.trades_table(run)).rows:
        return []
    *first, last = columns_of(trades, _SPARE)
    why_closed = replace(last, least=min(last.least, _LEAST_EXIT_CELLS), stretch=True)
    return text_table([*first, why_closed], trades.rows, width, _cell_look)


def _cell_look(_: Column, text: str) -> str:
    return figure_look(text)


def _rows(rows: Sequence[tuple[str, str]], width: int) -> list[Line]:
    """Names, and texts that hang after them."""
    names = max((len(name) for name, _ in rows), default=0) + 2
    return [
        x for name, text in rows for x in wrap(text, width, lead=fit(say(name, "muted"), names))
    ]
