"""A scanned file, an option chain, and the book's risk, as text."""

from console import risk_words as words
from console.cli.show.table import facts, number, section, share, table, when
from engine.api import views
from engine.api.registry import ChainView, OptionQuote
from engine.api.views import RiskView
from engine.common.figures import counted, duration, money, signed_money


def scan(chain: views.Scan) -> list[str]:
    expiries = (
        (
            f"{each.expiry} {each.root}",
            number(each.forward, ",.2f"),
            each.quotes,
            share(each.inside_quotes),
            share(each.implied_vol),
            number(each.vol_ratio, ".2f"),
            each.problem,
        )
        for each in chain.expiries
    )
    spreads = (
        (
            f"{each.expiry} {each.root}",
            f"{each.short:g}/{each.long:g} {each.right}",
            f"{each.credit:.2f}",
            f"{each.fair_value:.3f}",
            signed_money(each.ev, 2),
            money(each.margin, 2),
            share(each.pop),
            "✓ pass" if each.passes else "✗ deny",
        )
        for each in chain.spreads
    )
    fit = "EXPIRY", ">FORWARD", ">QUOTES", ">INSIDE", ">IMPLIED VOL", ">VOL RATIO", ""
    best = "EXPIRY", "SHORT/LONG", ">CREDIT", ">FAIR VALUE", ">EV", ">MIN EV", ">POP", "GATE"
    return [
        f"{chain.underlying} at {chain.spot:,.2f}, {when(chain.as_of)} ET: "
        f"{chain.contracts:,} contracts read",
        *section("Fit (INSIDE: quotes repriced within their bid and ask)", table(fit, expiries)),
        "",
        f"{chain.passing:,} of {chain.considered:,} spreads pass the economic gate. "
        "EV is for one contract, after costs, and must be above MIN EV.",
        *table(best, spreads),
        *section("Notes", chain.notes),
    ]


def _cells(quote: OptionQuote | None) -> tuple[str, ...]:
    if quote is None:
        return ("",) * 4
    delta, vol = number(quote.delta, ".2f"), share(quote.implied_vol)
    return f"{quote.bid:.2f}", f"{quote.ask:.2f}", delta, vol


def chain(view: ChainView) -> list[str]:
    above = next((row for row in view.strikes if row.strike >= view.spot), None)
    rows = (
        (*_cells(row.call), f"{'▶ ' * (row is above)}{row.strike:g}", *_cells(row.put))
        for row in view.strikes
    )
    headings = ">CALL BID", ">ASK", ">DELTA", ">IV", ">STRIKE", ">PUT BID", ">ASK", ">DELTA", ">IV"
    facts = [
        f"{view.underlying} {view.spot:,.2f}",
        f"expiry {view.expiry}, in {counted(view.dte, 'day')}",
    ]
    facts += [f"IV {view.iv:.1f}%"] if view.iv else []
    facts += [] if view.iv_rank is None else [f"IV rank {view.iv_rank:.0f}"]
    facts += [f"quoted {when(view.quoted_at)} ET"] if view.quoted_at else []
    return [
        " · ".join(facts),
        *table(headings, rows, "Nothing is quoted."),
        *section(
            "Expiries",
            [" ".join(map(str, view.listed[n : n + 7])) for n in range(0, len(view.listed), 7)],
        ),
        "",
        *scan(view),
    ]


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
