"""The columns of tables that both the console and the command line show."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from console.draw.line import Line, say
from console.draw.marks import sign_look
from console.draw.table import Column
from engine.api import views
from engine.api.views import BacktestSummary, RollView, TicketView, TradeView
from engine.common.figures import UNKNOWN, level, money, price

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Field(Generic[T]):
    column: Column
    cell: Callable[[T], Line]
    full_title: str = ""  # for the command line, where the column's own is an abbreviation

    @property
    def heading(self) -> str:
        """As the command line's tables take it."""
        return ">" * self.column.number + (self.full_title or self.column.title)

    def text(self, item: T) -> str:
        return "".join(text for text, _ in self.cell(item))


def _basis(run: BacktestSummary) -> Line:
    return say(views.basis_word(run), "mode bold" if views.basis_warning(run) else "muted")


def _pnl(run: BacktestSummary) -> Line:
    return say(views.dollars(run.pnl), sign_look(round(run.pnl, 2)))


BACKTEST_FIELDS: tuple[Field[BacktestSummary], ...] = (
    Field(Column("Run", number=True), lambda run: say(str(run.id), "muted")),
    Field(Column("Prices"), _basis),
    Field(Column("Symbol"), lambda run: say(views.first_of(run.symbol))),
    Field(Column("Lane"), lambda run: say(views.first_of(run.lane))),
    Field(Column("From", spare=1), lambda run: say(str(run.first_day))),
    Field(Column("To", spare=2), lambda run: say(str(run.last_day))),
    Field(Column("Trades", number=True, spare=3), lambda run: say(f"{run.trades:,}")),
    Field(Column("P&L", number=True), _pnl),
    Field(Column("Set", 14, stretch=True), lambda run: say(views.run_changes(run), "muted")),
)


class PricedRoll(NamedTuple):
    ticket: TicketView
    trade: TradeView
    roll: RollView


def priced_roll(ticket: TicketView) -> PricedRoll | None:
    trade = ticket.trade
    return PricedRoll(ticket, trade, trade.roll) if trade and trade.roll else None


def _short_delta(choice: PricedRoll) -> Line:
    delta = choice.ticket.short_delta
    return say(UNKNOWN if delta is None else f"{delta:.2f}")


def _natural(choice: PricedRoll) -> Line:
    return say(price(choice.trade.natural))


def _worst_price(choice: PricedRoll) -> Line:
    return say(price(choice.trade.worst_price), "good" if choice.trade.worst_price < 0 else "")


def _break_evens(choice: PricedRoll) -> Line:
    return say("/".join(map(level, choice.roll.break_evens)) or "none")


ROLL_TITLE = "Roll to"  # of the column before these
NATURAL: Field[PricedRoll] = Field(Column("Natural", number=True), _natural)
ROLL_FIELDS: tuple[Field[PricedRoll], ...] = (
    Field(Column("Δ", number=True, spare=2), _short_delta, "Short Δ"),
    Field(Column("Mid", number=True, spare=1), lambda x: say(price(x.trade.mid))),
    NATURAL,
    Field(Column("Worst", number=True), _worst_price),
    Field(
        Column("Total cr", number=True), lambda x: say(money(x.roll.total_credit)), "Total credit"
    ),
    Field(Column("Break-even", number=True), _break_evens),
)
