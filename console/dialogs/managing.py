"""Rolling a position, changing its exits, and adopting holdings."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from console import wording
from console.columns import NATURAL, ROLL_FIELDS, ROLL_TITLE, priced_roll
from console.dialogs.dialog import Choice, Dialog
from console.dialogs.search import Command, QueryPalette
from console.dialogs.trades import PositionDialog, closable_sides, next_side
from console.draw import gates
from console.draw.line import BLANK, Line, fit, flow, labelled, refusal, say, under, wrap
from console.draw.marks import age
from console.draw.table import Column, table
from console.feed import NO_ANSWER
from console.widgets.canvas import AppContext
from console.widgets.query import EngineQuery, LatestQuery
from engine.api import registry
from engine.api.views import Adoptable, ExitKey, ExitPlanView, PositionView, TicketView
from engine.common.figures import money, price

_ROLLS, _ROLLS_SHOWN, _EXITS_SHOWN, _HOLDINGS_SHOWN = 20, 7, 8, 6
_ROLL_FIELDS = [each for each in ROLL_FIELDS if each is not NATURAL]  # It is under the list.
_ROLL_COLUMNS = Column(f"  {ROLL_TITLE}"), *(field.column for field in _ROLL_FIELDS)
# The rules that a seller of options changes most, first. The empty one is "leave it to me".
_USUAL_EXITS = "profit_target_pct", "stop_credit_pct", "stop_loss_pct", "exit_dte", ""


class _ListDialog(Dialog):
    """With a list, of which one row is highlighted."""

    cursor = 0

    def moves(self, count: int) -> list[Choice]:
        def move(by: int) -> None:
            self.cursor = min(max(self.cursor + by, 0), count - 1)

        down = Choice(("down", "j"), "next", partial(move, 1), closes=False)
        return [down, Choice(("up", "k"), "", partial(move, -1), closes=False)] * (count > 1)

    def listed(self, rows: Sequence[Line], most: int, width: int) -> list[Line]:
        """Those around the cursor. Each row must begin with `pointer`."""
        top = min(max(self.cursor - most // 2, 0), max(len(rows) - most, 0))
        return [
            under(fit(row, width), "on selection" * (n == self.cursor))
            for n, row in enumerate(rows[top : top + most], top)
        ]

    def pointer(self, row: int) -> Line:
        return say("▸ " if row == self.cursor else "  ", "accent bold")


class RollDialog(_ListDialog, PositionDialog):
    """The ranking is read once, so that no row moves under a key. Parking prices it afresh."""

    max_width = 84

    def __init__(
        self,
        context: AppContext,
        position: PositionView,
        park: Callable[[registry.Roll], object],
        adjust: Callable[[registry.Roll], object],
    ) -> None:
        super().__init__(context, position)
        self._park, self._adjust = park, adjust
        self.title = f"{'Sell a call on' if wording.is_spot(position) else 'Roll'} #{position.id}"
        self._asked = registry.WhichRolls(position.id or 0, limit=_ROLLS)
        self._query = EngineQuery(self, registry.ROLL_CHOICES, self._arrived)
        self._ranked: dict[registry.WhichRolls, tuple[list[TicketView], datetime | None]] = {}

    def _arrived(self, asked: registry.WhichRolls, ranked: list[TicketView]) -> None:
        self._ranked[asked] = ranked, self.feed.board.status.now if self.feed.board else None

    def _rolls(self) -> list[TicketView]:
        position = self.current()
        same = position is not None and position.title == self.seen.title
        return self._ranked[self._asked][0] if same and self._asked in self._ranked else []

    def _show(self, asked: registry.WhichRolls) -> None:
        self._ranked.clear()
        self._asked, self.cursor, self.reloads = asked, 0, self.reloads + 1

    def choices(self) -> Sequence[Choice]:
        rolls, choices, id = self._rolls(), [], self._asked.id
        if rolls:
            chosen = rolls[min(self.cursor, len(rolls) - 1)]
            roll = registry.Roll(id=id, sell=chosen.sell, buy=chosen.buy)
            if chosen.allowed_qty:
                choices.append(Choice(("enter",), "park it", partial(self._park, roll)))
            choices.append(Choice(("o",), "adjust", partial(self._adjust, roll)))
        choices += self.moves(len(rolls))
        if len(sides := closable_sides(self.seen)) > 1:
            side = next_side(sides, self._asked.side)
            show = partial(self._show, registry.WhichRolls(id, side, _ROLLS))
            does = f"{side}s only" if side else "both sides"
            choices.append(Choice(("s",), does, show, closes=False))
        again = Choice(("r",), "reload", partial(self._show, self._asked), closes=False)
        return [*choices, again, Choice(("escape",), "back")]

    def body(self, width: int) -> Sequence[Line]:
        return self._lines(width, _ROLLS_SHOWN)

    def essentials(self, width: int) -> Sequence[Line]:
        return [line for line in self._lines(width, 2) if line]

    def _lines(self, width: int, most: int) -> list[Line]:
        head = wrap(wording.sized(self.seen, self.seen.qty), width, "bold")
        if (position := self.current()) is None or position.title != self.seen.title:
            return [*head, *self.gone(width)]
        self._query.want(self._asked)
        if not (rolls := self._rolls()):
            if self._query.problem and not self._query.busy:
                return [*head, *refusal(self._query.problem, width)]
            waiting = self._asked not in self._ranked
            return [*head, say("Pricing…" if waiting else "Nothing can be priced now.", "muted")]
        self.cursor = min(self.cursor, len(rolls) - 1)
        heading, *rows = table(_ROLL_COLUMNS, [self._row(*x) for x in enumerate(rolls)], width)
        chosen, read_at = rolls[self.cursor], self._ranked[self._asked][1]
        board = self.feed.board
        since_s = (board.status.now - read_at).total_seconds() if board and read_at else 0
        figures = [say(f"{self.cursor + 1} of {len(rolls)}", "muted")]
        if (trade := chosen.trade) and trade.roll:
            figures.append(labelled("Natural", price(trade.natural)))
            figures.append(labelled("Total max loss", money(trade.roll.max_loss)))
        figures.append(say("Quotes ", "muted") + age(chosen.age_s + since_s))
        against = [
            replace(gate, reason=f"{gate.title}: {gate.reason}")
            for gate in gates.objections(chosen.gates)
        ]
        verdict = gates.sentence(against[0], width, 2) if against else []
        return [
            *head,
            BLANK,
            heading,
            *self.listed(rows, most, width),
            BLANK,
            *flow(figures, width),
            *[*(verdict or [say("✓ The gates allow it", "good")]), BLANK][:2],
        ]

    def extras(self, width: int) -> Sequence[Line]:
        words = "Credit and break-even count the entry and every roll, at the worst price."
        return wrap(words, width, "muted") if self._rolls() else ()

    def _row(self, n: int, view: TicketView) -> list[Line]:
        if (choice := priced_roll(view)) is None:
            return [self.pointer(n) + say(view.objection), *[BLANK] * len(_ROLL_FIELDS)]
        refused = say(" ✗", "bad bold") if not view.allowed_qty else BLANK
        title = self.pointer(n) + say(choice.roll.opens.partition(" ")[2]) + refused
        return [title, *(field.cell(choice) for field in _ROLL_FIELDS)]


class ExitsDialog(QueryPalette[registry.ById, ExitPlanView]):
    no_match = "No exit rule matches."
    runs = "change"

    def __init__(
        self,
        context: AppContext,
        id: int,
        change: Callable[[ExitKey], object],
        leave: Callable[[], object],
    ) -> None:
        super().__init__(context, registry.EXITS, registry.ById(id))
        self.title = f"Exits of #{id}"
        self._change, self._leave = change, leave

    def commands_for(self, plan: ExitPlanView) -> Sequence[Command]:
        named = {
            each.key: Command(each.key, each.shown, partial(self._change, each))
            for each in plan.keys
        }
        named[""] = Command("Leave it to me: no stop, target or roll", "", self._leave)
        order = dict.fromkeys((*_USUAL_EXITS, *named))
        return [named[key] for key in order if key in named]

    def form_rows(self) -> tuple[int, int]:
        return 2, 1 + _EXITS_SHOWN

    def extras(self, width: int) -> Sequence[Line]:
        """What the highlighted rule means."""
        at, plan = self._options.highlighted, self.asked.answer
        name = "" if at is None else self._matches[at].name
        meaning = next((x.meaning for x in (plan.keys if plan else ()) if x.key == name), "")
        return [*wrap(meaning, width, "muted", most=2), BLANK][:2]

    def body(self, width: int) -> Sequence[Line]:
        problem = super().body(width)
        if (plan := self.asked.answer) is None:
            return problem or [say("Reading…")]
        return [*wrap(plan.title, width, "bold"), *wrap(plan.summary, width, most=4), BLANK]


class AdoptDialog(_ListDialog):
    title = "Adopt"
    max_width = 76

    def __init__(self, context: AppContext, adopt: Callable[[registry.Adopt], object]) -> None:
        super().__init__(context)
        self._adopt = adopt
        self._ticked: set[str] = set()
        self._manual = False
        self._query = LatestQuery(self, registry.ADOPT_PREVIEW)

    def _rows(self) -> list[Adoptable]:
        rows = (self._query.answer or []) if self.feed.live else []
        self.cursor = max(min(self.cursor, len(rows) - 1), 0)
        return rows

    def choices(self) -> Sequence[Choice]:
        def tick() -> None:
            self._ticked ^= {row.key}

        def switch() -> None:
            self._manual = not self._manual

        rows, choices = self._rows(), []
        if rows:
            row = rows[self.cursor]
            ticked = [each for each in rows if each.key in self._ticked] or [row]
            if keys := tuple(each.key for each in ticked if not each.objection):
                go = partial(self._adopt, registry.Adopt(keys=keys, manual=self._manual))
                choices.append(Choice(("enter",), f"adopt {len(keys)}", go))
            if not row.objection:
                choices.append(Choice(("space", " "), "choose", tick, closes=False))
            does = "its lane's exits" if self._manual else "no stops"
            choices.append(Choice(("m",), does, switch, closes=False))
        return [*choices, *self.moves(len(rows)), Choice(("escape",), "back")]

    def body(self, width: int) -> Sequence[Line]:
        self._query.want(registry.WhichHoldings(shares=True, manual=self._manual))
        if problem := self._query.problem if self.feed.live else NO_ANSWER:
            return refusal(problem, width)
        if not (rows := self._rows()):
            nothing = "There is nothing to adopt, and the ledger agrees with the broker."
            return wrap("Reading the account…" if self._query.answer is None else nothing, width)
        listed = self.listed([self._row(*each) for each in enumerate(rows)], _HOLDINGS_SHOWN, width)
        row = rows[self.cursor]
        about = [
            line
            for label, words in wording.adoption(row).items()
            for line in wrap(
                words, width, lead=say(f"{label} ", "warn bold" if label.isupper() else "muted")
            )
        ]
        place = f"{self.cursor + 1} of {len(rows)}. What you do not choose is not touched."
        return [say(place, "muted"), *listed, BLANK, *(about or wrap(row.title, width, most=4))]

    def _row(self, n: int, row: Adoptable) -> Line:
        box = " – " if row.objection else "[x]" if row.key in self._ticked else "[ ]"
        due = say("! ", "warn bold") if row.due else BLANK
        return (
            self.pointer(n) + say(f"{box} ") + due + say(row.title, "muted" * bool(row.objection))
        )
