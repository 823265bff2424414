"""The book's Greeks and what-if grid, as text."""

from console import risk_words as words
from console.cli.show.table import facts, section, table
from engine.api.views import RiskView
from engine.common.figures import duration, signed_money


def risk(view: RiskView) -> list[str]:
    asked, old = view.asked, f"{duration(view.age_s)} old{' (STALE)' * view.stale}"
    power = f"{words.buying_power(view)}, as of {duration(view.account_age_s)} ago"
    lines = [
        f"{view.title}, at mids up to {old}",
        *facts(*words.greeks(view).items(), ("Buying power", power)),
        *(f"! {note}" for note in view.notes),
    ]
    heading = f"P&L {words.day(view)}, if {view.moving}"
    if asked.move is not None or asked.vol is not None:
        pnl = words.NOT_KNOWN if view.pnl is None else signed_money(view.pnl, 2)
        scenario = words.move(asked.move or 0), words.vol(asked.vol or 0)
        return [*lines, "", heading, f"Move {', '.join(scenario)}: {pnl}"]
    grid = (
        (words.move(move), *map(signed_money, row))
        for move, row in zip(view.moves, view.grid, strict=True)
    )
    lines += section(heading, table((">MOVE", *(f">{words.vol(v)}" for v in view.vols)), grid))
    if not (asked.lane or asked.symbol or asked.position is not None):
        names = "SCOPE", *(f">{name.upper()}" for name in words.COLUMNS)
        lines += ["", *table(names, ((row.title, *words.cells(row)) for row in view.rows))]
    return [*lines, "", view.method]
