"""The scorecard and a scanned chain, as text."""

from console.cli.show.table import number, section, share, table, when
from engine.api import views
from engine.api.views import Scorecard, tables
from engine.common.figures import money, signed_money
from engine.common.text import plain


def scorecard(card: Scorecard) -> list[str]:
    lines = [plain(finding) for finding in card.findings]
    for each in tables(card):
        lines += section(each.title, [*table(each.headings, each.rows), each.note])
    return lines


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
