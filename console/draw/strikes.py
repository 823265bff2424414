"""One expiry's calls and puts by strike, as the chain and the ticket both show them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

from console.draw.line import BLANK, Line, fit, flow, labelled, right, say, under
from console.draw.marks import age
from engine.api.registry import ChainView, OptionQuote, StrikeRow
from engine.api.views import Board
from engine.common.figures import UNKNOWN, counted, quantity

WIDTH = 76
HEAD = 2  # lines above the first strike
_MARK, _FIGURES, _STRIKE = 6, 27, 10
_STALE_S = 60
LEGEND = (
    say("±2", "mode bold")
    + say(" held  ", "muted")
    + say("P", "warn bold")
    + say(" parked", "muted")
)


def marks(board: Board, sell: Sequence[str], buy: Sequence[str]) -> dict[str, Line]:
    """By option: the contracts that are held, P if it is parked, and S or B if it is picked."""
    held: Counter[str] = Counter()
    for position in board.positions:
        for leg in () if position.shadow else position.legs:
            held[leg.symbol] += int(position.qty * leg.ratio) * (1 if leg.side == "buy" else -1)
    found = {
        symbol: say(f"{'+' * (qty > 0)}{quantity(qty)}", "mode bold")
        for symbol, qty in held.items()
        if qty
    }
    for symbol in {leg.symbol for parked in board.parked for leg in parked.legs}:
        found[symbol] = found.get(symbol, BLANK) + say("P", "warn bold")
    for letter, colour, picked in ("S", "bad", sell), ("B", "good", buy):
        for symbol, count in Counter(picked).items():
            chip = say(f" {letter * count} ", f"background bold on {colour}")
            found[symbol] = found.get(symbol, BLANK) + chip
    return found


def money_row(chain: ChainView) -> int:
    """The first strike above the underlying's price."""
    return bisect_left(chain.strikes, chain.spot, key=lambda row: row.strike)


def heading(chain: ChainView, width: int) -> list[Line]:
    earlier, later = chain.listed[:1] < (chain.expiry,), chain.listed[-1:] > (chain.expiry,)
    days = "today" if chain.dte == 0 else counted(chain.dte, "day")
    expiry = f"{chain.expiry:%a} {chain.expiry.day} {chain.expiry:%b} · {days}"
    parts = [
        say(f"{chain.underlying} {chain.spot:,.2f}", "bold"),
        say(f"{'‹' if earlier else ' '} {expiry} {'›' if later else ' '}", "accent bold"),
    ]
    parts += [labelled("IV", f"{chain.iv:.1f}%")] if chain.iv else []
    parts += [] if chain.iv_rank is None else [labelled("IV rank", f"{chain.iv_rank:.0f}")]
    return flow(parts, width)


def quotes_age(chain: ChainView, board: Board) -> Line:
    if chain.quoted_at is None:
        return BLANK
    return aged((board.status.now - chain.quoted_at).total_seconds(), board)


def aged(age_s: float, board: Board) -> Line:
    stale = board.status.market_open and age_s > _STALE_S
    return say("quotes ", "muted") + age(max(age_s, 0), stale=stale) + say(" old", "muted")


def table(
    chain: ChainView,
    marked: Mapping[str, Line],
    top: int,
    height: int,
    width: int,
    cursor: tuple[int, str] | None = None,
) -> list[Line]:
    """The strikes from `top` on. `cursor` is a row, and put or call."""
    if not chain.strikes:
        return [BLANK, say("No option of this expiry is quoted.", "muted")]
    side = min((width - _STRIKE) // 2, _MARK + _FIGURES)
    figures = f"{'Bid':>7}{'Ask':>8}{'Δ':>6}{'IV':>6}"
    lines = [
        right(say("CALLS ", "bold"), side) + say(" " * _STRIKE) + say("   PUTS", "bold"),
        under(_sides(say(figures), "Strike", say(figures), BLANK, BLANK, side), "muted"),
    ]
    money = money_row(chain)
    for n, row in enumerate(chain.strikes[top : top + max(height - HEAD, 0)], top):
        if n == money and n > top:
            lines.append(say(f" {chain.spot:,.2f} ".center(2 * side + _STRIKE, "─"), "accent"))
        on_call, on_put = (marked.get(x.symbol, BLANK) if x else BLANK for x in (row.call, row.put))
        chosen = cursor[1] if cursor and cursor[0] == n else ""
        lines.append(_row(row, n < money, on_call, on_put, chosen, side))
    return lines[:height]


def rows_in(height: int) -> int:
    """One line is kept for the underlying's price."""
    return max(height - HEAD - 1, 1)


def top_for(chain: ChainView, wanted: Sequence[float], top: int, rows: int) -> int:
    """The same first row if the wanted strikes are in view, and else one that centres them."""
    first, last = (
        bisect_left(chain.strikes, end, key=lambda row: row.strike)
        for end in (min(wanted), max(wanted))
    )
    if not top <= first <= last < top + rows:
        top = min((first + last - rows) // 2 + 1, first)
    return max(min(top, len(chain.strikes) - rows), 0)


@lru_cache(maxsize=256)
def _row(row: StrikeRow, below: bool, on_call: Line, on_put: Line, chosen: str, side: int) -> Line:
    def half(quote: OptionQuote | None, name: str, in_the_money: bool) -> Line:
        look = "bold on selection" if chosen == name else "on surface" if in_the_money else ""
        if quote is None:
            return say(" " * _FIGURES, look)
        delta = UNKNOWN if quote.delta is None else f"{round(quote.delta, 2) + 0:.2f}"
        vol = UNKNOWN if quote.implied_vol is None else f"{100 * quote.implied_vol:.1f}"
        prices = say(f"{quote.bid:7.2f}{quote.ask:8.2f}", look)
        return prices + say(f"{delta:>6}{vol:>6}", look if chosen == name else f"muted {look}")

    call, put = half(row.call, "call", below), half(row.put, "put", not below)
    return _sides(call, f"{row.strike:g}", put, on_call, on_put, side, chosen)


def _sides(
    call: Line, strike: str, put: Line, on_call: Line, on_put: Line, side: int, chosen: str = ""
) -> Line:
    """In a narrow terminal the marks give way first, and then the figures from the right."""
    mark = max(side - _FIGURES, 3)
    start = say(" ◀", "accent bold") if chosen == "call" else say(" │", "border")
    end = say("▶ ", "accent bold") if chosen == "put" else say("│ ", "border")
    middle = start + say(strike.center(_STRIKE - 4), "accent bold" if chosen else "bold") + end
    calls, puts = fit(call, side - mark), fit(put, side - mark)
    return right(on_call, mark) + calls + middle + puts + fit(say(" ") + on_put, mark)
