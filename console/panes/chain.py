"""An underlying's calls and puts by strike, beside its fitted smile and its best spreads."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial

from console.draw import strikes
from console.draw.charts import BraillePlot
from console.draw.line import BLANK, Line, apart, beside, flow, join, labelled, say, under, wrap
from console.draw.marks import key_hints, pnl
from console.draw.table import Column
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, empty
from console.widgets.query import EngineQuery, risk_version
from console.widgets.rows import RowsPane
from engine.api import registry
from engine.api.registry import ChainView, Draft, OptionQuote, Step, Trade
from engine.api.views import Board, ScanExpiry, ScanSpread
from engine.common.errors import PounceError
from engine.common.figures import UNKNOWN, money, percent

_GUTTER = 7
_GAP = 3
_BOTH_FIT = strikes.WIDTH + _GAP + 37
_FIRST_DTE = 30


class ChainPane(RowsPane[ScanSpread]):
    """Its rows are the ranked spreads. The cursor is among those, or else among the strikes."""

    action = "chain"
    hints = ("ticket", "right", "filter")
    sideways = "expiry"
    searches = "an underlying's symbol"
    searches_as_typed = False
    columns = (
        Column("Spread"),
        Column("Credit", number=True),
        Column("Fair", 5, number=True, spare=2),
        Column("EV", 5, number=True),
        Column("Min EV", number=True, spare=3),
        Column("Wins", 6, number=True, spare=1),
        Column("EV gate", stretch=True),
    )

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self.chain: ChainView | None = None
        self._wanted = registry.Symbol(dte=_FIRST_DTE)
        self._query = EngineQuery(self, registry.CHAIN, self._arrived)
        self._ranked = False  # where the cursor is
        self._row = self._top_row = 0
        self._other_side = False  # the cursor is on the option that is in the money
        self._picked: dict[str, list[str]] = {"sell": [], "buy": []}
        self._rows = 1
        self._table_at: tuple[int, int] | None = None  # its first line, and its width

    def _arrived(self, asked: registry.Symbol, chain: ChainView) -> None:
        before, self.chain = self.chain, chain
        same_symbol = before and before.underlying == chain.underlying and before.strikes
        strike = before.strikes[self._row].strike if before and same_symbol else chain.spot
        rows = range(len(chain.strikes))
        row = min(rows, key=lambda n: abs(chain.strikes[n].strike - strike), default=0)
        if not same_symbol:
            row, self._other_side = max(strikes.money_row(chain) - 1, 0), False
        self._top_row += row - self._row if same_symbol else row - self._rows // 2 - self._top_row
        self._row = row
        if not (before and same_symbol and before.expiry == chain.expiry):
            self._drop_picks()
            self.choose(0)
        if asked == self._wanted and asked.expiry is None:
            self._wanted = registry.Symbol(asked.symbol, chain.expiry)

    def items(self) -> Sequence[ScanSpread]:
        return self.chain.spreads if self.chain else ()

    def identity(self, item: ScanSpread) -> Hashable:
        return item.right, item.short, item.long

    def actions(self) -> Mapping[str, Callable[[], object]]:
        own: dict[str, Callable[[], object]] = {
            "ranked": self._toggle_ranked,
            "side": self._toggle_side,
        }
        own |= {side: partial(self._pick, side) for side in self._picked}
        if any(self._picked.values()):
            own["back"] = self._drop_picks
        return own

    def _drop_picks(self) -> None:
        self._picked = {"sell": [], "buy": []}

    def _toggle_ranked(self) -> None:
        self._ranked = not self._ranked

    def _toggle_side(self) -> None:
        self._other_side = not self._other_side

    def _shown(self) -> ChainView:
        """The chain, provided that it is the one that was last asked for."""
        chain, symbol = self.chain, self._query.answered and self._query.answered.symbol
        if chain is None or self._query.problem or symbol != self._wanted.symbol:
            raise PounceError("The chain has not been read yet.")
        if chain.expiry != self._wanted.expiry:
            raise PounceError("That expiry has not been read yet.")
        return chain

    def _side(self, chain: ChainView) -> str:
        return "put" if (self._row < strikes.money_row(chain)) != self._other_side else "call"

    def _option(self) -> OptionQuote:
        chain = self._shown()
        quote = getattr(chain.strikes[self._row], self._side(chain)) if chain.strikes else None
        if not isinstance(quote, OptionQuote):
            raise PounceError("No option is quoted at the cursor.")
        return quote

    def _pick(self, side: str) -> None:
        """A second sale of an option makes a butterfly's body, and a third drops the option."""
        if self._ranked:
            raise PounceError(f"Legs are picked among the strikes ({self.keymap.label('ranked')}).")
        symbol = self._option().symbol
        count = (self._picked[side].count(symbol) + 1) % (3 if side == "sell" else 2)
        for name, picked in self._picked.items():
            picked[:] = [each for each in picked if each != symbol]
            picked += [symbol] * count * (name == side)

    def draft(self) -> Draft:
        """The ranked spread, or the legs that are picked, or a credit spread at the cursor."""
        chain, (sell, buy) = self._shown(), map(tuple, self._picked.values())
        if self._ranked:
            sell, buy = self._spread_legs(chain)
            if not sell:
                raise PounceError("There is no spread to open.")
        elif not (sell or buy):
            spread = Step("structure", structure=f"{self._side(chain)}_credit_spread")
            return Draft(Trade(sell=(self._option().symbol,)), steps=(spread,))
        return Draft(Trade(sell=sell, buy=buy))

    def _spread_legs(self, chain: ChainView) -> tuple[tuple[str, ...], tuple[str, ...]]:
        if (spread := self.selection()) is None:
            return (), ()
        quotes = {row.strike: getattr(row, spread.right) for row in chain.strikes}
        return (quotes[spread.short].symbol,), (quotes[spread.long].symbol,)

    def hide(self) -> None:
        super().hide()
        self.reload()

    def move(self, lines: int) -> None:
        if self._ranked:
            super().move(lines)
        elif self.chain:
            self._row = max(min(self._row + lines, len(self.chain.strikes) - 1), 0)

    def shift(self, columns: int) -> None:
        if self.chain and (now := self._wanted.expiry):
            listed = self.chain.listed[::columns]
            expiry = next((each for each in listed if (each - now).days * columns > 0), now)
            self._wanted = registry.Symbol(self._wanted.symbol, expiry)

    def point(self, x: int, y: int) -> None:
        first, width = self._table_at or (0, 0)
        self._ranked = x >= width
        if self._ranked:
            super().point(x, y)
        elif self.chain and first <= y <= first + self._rows:
            row, money = self._top_row + y - first, strikes.money_row(self.chain)
            self.move(row - (self._top_row < money < row) - self._row)
            self._other_side = (x > width // 2) != (self._row < money)

    def cells(self, item: ScanSpread, board: Board) -> Sequence[Line]:
        return (
            say(f"{item.short:g}/{item.long:g} {item.right[0].upper()}"),
            say(f"{item.credit:.2f}"),
            say(f"{item.fair_value:.2f}"),
            pnl(item.ev),
            say(money(item.margin)),
            say(percent(item.pop * 100)),
            say("✓ pass", "good") if item.passes else say("✗ fail", "muted"),
        )

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        if (symbol := self.search.strip().upper() or None) != self._wanted.symbol:
            self._wanted = registry.Symbol(symbol, dte=_FIRST_DTE)
        self._query.want(self._wanted, risk_version(board))
        chain, query = self.chain, self._query
        if query.problem:
            return empty("The chain could not be read.", query.problem)
        if chain is None or query.answered is None or query.answered.symbol != symbol:
            return empty("Reading the chain from the broker…")
        corner = strikes.quotes_age(chain, board)
        if (wanted := self._wanted.expiry) and wanted != chain.expiry:
            corner = say(f"reading {wanted.day} {wanted:%b}…", "warn bold")
        head, keys = strikes.heading(chain, width), self._keys(width)
        height -= len(head) + len(keys)
        self._table_at = None
        if width >= _BOTH_FIT:
            other = self._spreads(chain, board, width - strikes.WIDTH - _GAP, height, len(head))
            table = self._strikes(chain, board, strikes.WIDTH, height, len(head))
            body = beside(table, other, strikes.WIDTH, _GAP)
        elif self._ranked:
            body = self._spreads(chain, board, width, height, len(head))
        else:
            body = self._strikes(chain, board, width, height, len(head))
        body += [BLANK] * (height - len(body))
        self.page = self.page if self._ranked else self._rows
        return PaneContents([*head, *body, *keys], corner, strikes.LEGEND)

    def _keys(self, width: int) -> list[Line]:
        does = {"ticket": "ticket", "structure": "structure", "ranked": "strikes"}
        if not self._ranked:
            picked = sum(map(len, self._picked.values()))
            does = {"ticket": f"ticket for {picked} picked" if picked else "spread here"}
            does |= {"structure": "structure", "sell": "sell", "buy": "buy", "side": "put/call"}
            does |= {"ranked": "ranked spreads"}
        return key_hints(self.keymap, does, width)

    def _strikes(
        self, chain: ChainView, board: Board, width: int, height: int, first: int
    ) -> list[Line]:
        rows, (sell, buy) = strikes.rows_in(height), map(tuple, self._picked.values())
        self._top_row += (self._rows - rows) // 2
        self._rows, self._table_at = rows, (first + strikes.HEAD, width)
        top = max(min(self._top_row, self._row, len(chain.strikes) - rows), self._row - rows + 1, 0)
        self._top_row, cursor = top, (self._row, self._side(chain))
        if self._ranked and (spread := self.selection()):
            sell, buy = self._spread_legs(chain)
            top = strikes.top_for(chain, (spread.short, spread.long), top, rows)
        marked = strikes.marks(board, sell, buy)
        return strikes.table(chain, marked, top, height, width, None if self._ranked else cursor)

    def _spreads(
        self, chain: ChainView, board: Board, width: int, height: int, first: int
    ) -> list[Line]:
        width -= 1
        above = self._smile(chain, width, height // 2)
        above += [line for note in chain.notes for line in wrap(note, width, "warn", most=1)][:2]
        counts = f"{chain.passing:,} of {chain.considered:,} spreads pass"
        above.append(apart(say("Ranked", "bold"), say(counts, "muted"), width))
        lines = self.tabled(board, width, height + first, above=[*[BLANK] * first, *above]).body
        chosen = self.cursor_line() if self._ranked and self.items() else None
        return [
            under(say("▌", "accent") + line, "bold on selection")
            if n == chosen
            else say(" ") + line
            for n, line in enumerate(lines)
        ][first:]

    def _smile(self, chain: ChainView, width: int, height: int) -> list[Line]:
        if not chain.expiries:
            return []
        expiry, spread = chain.expiries[0], self.selection() if self._ranked else None
        legend = say("⠒ fitted", "accent"), say("⠂ ask", "bad"), say("⠂ bid", "good")
        lines = [apart(say("Smile", "bold"), join(legend), width), *flow(_facts(expiry), width)]
        marked = (spread.short, spread.long) if spread else ()
        return [*lines, *_chart(expiry, marked, width, height - len(lines))]


def _facts(expiry: ScanExpiry) -> list[Line]:
    if expiry.problem:
        return [say(f"✗ Not fitted: {expiry.problem}", "warn")]

    def shown(value: float | None, form: str) -> str:
        return UNKNOWN if value is None else format(value, form)

    return [
        labelled("Forward", shown(expiry.forward, ",.2f")),
        labelled("Vol", shown(expiry.implied_vol, ".1%")),
        labelled("Real/implied", shown(expiry.vol_ratio, ".2f")),
        labelled("Fit inside", f"{shown(expiry.inside_quotes, '.0%')} of {expiry.quotes} quotes"),
    ]


@lru_cache(maxsize=4)
def _chart(expiry: ScanExpiry, legs: tuple[float, ...], width: int, height: int) -> list[Line]:
    # The wings that nobody bids for would take most of the room.
    smile = [p for p in expiry.smile if p.bid_vol is not None] or expiry.smile
    bids = [(p.strike, p.bid_vol) for p in smile if p.bid_vol is not None]
    asks = [(p.strike, p.ask_vol) for p in smile if p.ask_vol is not None]
    fitted = [(p.strike, p.fitted_vol) for p in smile if p.fitted_vol is not None]
    if not (points := bids + asks + fitted) or height < 3:
        return [BLANK] * height
    xs, ys = [x for x, _ in points], [y for _, y in points]
    plot = BraillePlot(width - _GUTTER, height - 1, xs, ys)
    for side, look in ((bids, "good"), (asks, "bad")):
        for strike, vol in side:
            plot.dot(strike, vol, look)
    plot.trace(fitted, "accent")
    marked = [(strike, vol) for strike, vol in fitted if strike in legs]
    for strike, vol in marked:
        plot.mark(strike, vol, "S" if strike == legs[0] else "B", "warn bold")
    labels = [(strike, f"{strike:g}", "warn") for strike, _ in marked]
    if expiry.forward is not None and min(xs) <= expiry.forward <= max(xs):
        labels.append((expiry.forward, "forward", "accent"))
    labels += [(x, f"{x:g}", "muted") for x in _round_numbers(min(xs), max(xs), width // 10 + 1)]
    ticks = [(y, f"{y:.1%}") for y in _round_numbers(min(ys), max(ys), height // 2 + 1)]
    return [*plot.lines(ticks, _GUTTER), plot.axis(labels, _GUTTER)]


def _round_numbers(low: float, high: float, most: int) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, between the two."""
    if high <= low:
        return [low]
    rough = (high - low) / most
    power = 10 ** math.floor(math.log10(rough))
    step = next(n * power for n in (1, 2, 5, 10) if n * power >= rough)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
