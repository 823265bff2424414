"""The ticket: a trade or a roll of the operator's own, priced and gated after each key."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import date
from functools import partial

from msgspec.structs import replace

from console.dialogs.forms import Prompt
from console.dialogs.search import Command, CommandPalette
from console.dialogs.trades import SIDES, Side, next_side
from console.draw import strikes
from console.draw.line import BLANK, Line, beside, centre, say, wrap
from console.draw.marks import key_hints
from console.draw.ticket import ticket_lines
from console.feed import NO_ANSWER
from console.layout import LayoutScreen
from console.overlays.overlay import Overlay
from console.panes.chain import ChainPane
from console.sending import park
from console.widgets.pane import FAR, PaneContents, centred_words, empty
from console.widgets.query import EngineQuery, LatestQuery, risk_version
from console.wording import typed_price
from engine.api import registry
from engine.api.registry import MOST_STEPS, Draft, DraftView, Roll, Step, Trade, option_structures
from engine.api.views import Board
from engine.common.errors import PounceError

_GAP = 3
_BOTH_FIT = strikes.WIDTH + _GAP + 66
# An answer that comes sooner than this would only make the faded figures flicker.
_FADE_AFTER_S = 0.15


class TicketOverlay(Overlay):
    """Keys add steps to a draft, and the engine answers with the draft that they lead to.

    The figures are current only while no step is waiting for its answer.
    """

    title = "Ticket"
    hints = ("back",)

    def __init__(self, screen: LayoutScreen, draft: Draft) -> None:
        super().__init__(screen.context)
        self._layout = screen
        self.draft = draft
        self.view: DraftView | None = None
        self._preview = EngineQuery(self, registry.TRADE_STEPS, self._arrived)
        # Reading the chain keeps the quotes that a key needs fresh in the engine.
        self._chain = LatestQuery(self, registry.CHAIN)
        self._in_view: tuple[str, date] | None = None
        self._side: Side | None = None
        self._answers = 0
        self._stepped_at = 0.0
        self._refused = ""
        self._all_gates = self._parks_when_priced = self._parking = False
        self._top_rows = [-FAR, -FAR]

    @property
    def current(self) -> bool:
        answered = self.view is not None and self.view.draft == self.draft
        return answered and self.feed.live and not self._preview.problem

    def _arrived(self, asked: Draft, view: DraftView) -> None:
        if self.view is None and view.two_sided and view.ticket and view.ticket.trade:
            # A roll of one side goes on moving only that side.
            rights = {leg.right for leg in view.ticket.trade.legs}
            self._side = next((side for side in SIDES if rights == {side}), None)
        self.view, self._preview.problem = view, ""
        self.draft = replace(view.draft, steps=self.draft.steps[len(asked.steps) :])
        if asked.steps:
            self._refused = view.refused
        if self.draft.steps:  # They may be the same steps again, from the same legs.
            self._answers += 1
        elif self.feed.board:
            self._preview.skip(self.draft, self._version(self.feed.board))
        if (ticket := view.ticket) and ticket.expiry:
            self._in_view = view.underlying, ticket.expiry
        if self._parks_when_priced and self.current:
            self._parks_when_priced = False
            if not view.refused and self._layout.front is self and not self._layout.dialog:
                self._submit()

    def _version(self, board: Board) -> Hashable:
        return risk_version(board), self._answers

    def step(self, step: Step) -> None:
        """Keys that are further ahead of the engine than it takes in one call are dropped."""
        if len(self.draft.steps) < MOST_STEPS and not self._parking:
            self._stepped_at = self._stepped_at if self.draft.steps else time.monotonic()
            self.draft = replace(self.draft, steps=(*self.draft.steps, step))
            self._parks_when_priced = False

    def actions(self) -> Mapping[str, Callable[[], object]]:
        pairs = {
            Step("strikes", side=self._side): ("up", "down"),
            Step("width", side=self._side): ("narrower", "wider"),
            Step("expiry"): ("left", "right"),
            Step("size"): ("fewer", "more"),
            Step("limit"): ("lower_limit", "raise_limit"),
        }
        steps = {
            name: partial(self.step, replace(step, up=bool(up)))
            for step, names in pairs.items()
            for up, name in enumerate(names)
        }
        if self._all_gates:  # The arrows scroll.
            del steps["up"], steps["down"]
        return steps | {
            "type_limit": self._ask_limit,
            "structure": partial(choose_structure, self._layout, self._reshape),
            "side": self._next_side,
            "zoom": self._toggle_gates,
            "details": self._submit,
            "ticket": lambda: None,
        }

    def _reshape(self, structure: str) -> None:
        self._side = None
        self.step(Step("structure", structure=structure))

    def _two_sided(self) -> bool:
        return self.view is not None and self.view.two_sided

    def _next_side(self) -> None:
        if not (self._two_sided() or self._side):
            raise PounceError("Only a trade with both puts and calls has a side to choose.")
        self._side = next_side(SIDES, self._side)

    def _toggle_gates(self) -> None:
        self._all_gates, self.top = not self._all_gates, 0

    def _ask_limit(self) -> None:
        words = (
            "The least credit or the most debit, for one share. With none, it works from the mid."
        )
        if self.draft.roll:
            words += " Add cr or db to say which."
        prompt = Prompt(self._layout.context, "Limit", words, "set", self._set_limit, "none")
        self._layout.ask(prompt)

    def _set_limit(self, text: str) -> None:
        text, price = text.lower(), None
        trade = self.view.ticket.trade if self.view and self.view.ticket else None
        if text != "none":
            try:
                price = typed_price(text.removesuffix("cr").removesuffix("db"))
            except ValueError:
                self._layout.tell(f"{text:.30} is not a price, such as 0.65.", failed=True)
                return
            credit = text.endswith("cr") or price < 0 or (trade and (trade.mid or 0) < 0)
            price = -abs(price) if credit and not text.endswith("db") else abs(price)
        self.step(Step("price", price=price))

    def _submit(self) -> None:
        """After keys that are not yet priced, it waits for their figures while it is in front."""
        if self._parking:
            return
        if not self.feed.live or self._preview.problem:
            why = self._preview.problem or NO_ANSWER
            self._layout.tell(f"Nothing was parked. {why}", failed=True)
        elif self.view is None or not self.current:
            self._parks_when_priced = True
        elif not (self.view.ticket and self.view.ticket.allowed_qty):
            why = self.view.ticket.objection if self.view.ticket else self.view.problem
            self._layout.tell(f"Nothing was parked. {why}", failed=True)
        else:
            self._parking = True
            if self.draft.trade:
                park(self._layout, registry.TRADE, self.draft.trade, self._parked)
            elif self.draft.roll:
                park(self._layout, registry.ROLL, self.draft.roll, self._parked)

    def _parked(self, taken: bool) -> None:
        self._parking = False
        if taken and self in self._layout.overlays:
            self._layout.close_overlays()

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        if not self._parking:
            self._preview.want(self.draft, self._version(board))
        if self._in_view:
            self._chain.want(registry.Symbol(*self._in_view), risk_version(board))
        view, problem = self.view, self._preview.problem
        if problem or not self.feed.live:
            self._parks_when_priced = False  # The next answer may come much later.
        if view is None or problem:
            what = "It cannot be priced." if problem else "Pricing…"
            return empty(what, problem)
        keys = self._keys(width)
        height -= len(keys)
        table: list[Line] = []
        if width >= _BOTH_FIT:
            table, width = self._strikes(view, board, height), width - strikes.WIDTH - _GAP
        said = wrap(self._refused, width, "warn", most=1) if self._refused else []
        height -= len(said)
        page = self.scrolled(ticket_lines(view, width, height, all_gates=self._all_gates), height)
        body = [*page.body, *[BLANK] * (height - len(page.body)), *said]
        corner = strikes.aged(view.ticket.age_s, board) if view.ticket else BLANK
        if self._parking or not self.current:
            corner = say("parking…" if self._parking else "NOT PRICED YET", "warn bold")
            if time.monotonic() - self._stepped_at > _FADE_AFTER_S:
                body = [tuple((text, "faded") for text, _ in line) for line in body]
        body = beside(table, body, strikes.WIDTH, _GAP) if table else body
        return PaneContents([*body, *keys], corner, page.foot)

    def _strikes(self, view: DraftView, board: Board, height: int) -> list[Line]:
        chain, order = self._chain.answer, view.draft.trade or view.draft.roll
        if not (chain and order and (chain.underlying, chain.expiry) == self._in_view):
            return centred_words(strikes.WIDTH, height, self._chain.problem or "Reading the chain…")
        head, legs = strikes.heading(chain, strikes.WIDTH), {*order.sell, *order.buy}
        wanted = [
            row.strike
            for row in chain.strikes
            if (row.put and row.put.symbol in legs) or (row.call and row.call.symbol in legs)
        ] or [chain.spot]
        height -= len(head)
        marked, rows = strikes.marks(board, order.sell, order.buy), strikes.rows_in(height)
        # Wings that are too far apart for one table get half of it each.
        middle = len(wanted) // 2
        apart = sum(wanted[0] <= row.strike <= wanted[-1] for row in chain.strikes) > rows
        parts = [wanted[:middle], wanted[middle:]] if apart and middle else [wanted]
        each = (height - strikes.HEAD + 1) // len(parts) + strikes.HEAD - 1
        lines = head
        for n, part in enumerate(parts):
            top = strikes.top_for(chain, part, self._top_rows[n], strikes.rows_in(each))
            self._top_rows[n], table = top, strikes.table(chain, marked, top, each, strikes.WIDTH)
            lines += (
                [centre(say("⋮", "muted"), strikes.WIDTH), *table[strikes.HEAD :]] if n else table
            )
        return lines

    def _keys(self, width: int) -> Sequence[Line]:
        ticket = self.view.ticket if self.view else None
        side = f"{self._side} " if self._side else ""
        does = {"details": "park"} if ticket and ticket.allowed_qty else {}
        does |= {"up down": "scroll" if self._all_gates else f"{side}strikes"}
        does |= {"narrower wider": f"{side}width"}
        does |= {"left right": "expiry"} | ({} if self.draft.roll else {"fewer more": "size"})
        does |= {"lower_limit raise_limit": "limit", "type_limit": "type a limit"}
        does |= {"side": "one side"} if self._two_sided() else {}
        does |= {"structure": "structure", "zoom": "figures" if self._all_gates else "all gates"}
        return key_hints(self.keymap, does, width)


class _Structures(CommandPalette):
    title = "Structure"
    no_match = "pounce trades no such structure."
    runs = "build"

    def form_rows(self) -> tuple[int, int]:
        return 2, 1 + len(option_structures())


def choose_structure(screen: LayoutScreen, then: Callable[[str], object]) -> None:
    commands = [
        Command(name.replace("_", " "), "", partial(then, name)) for name in option_structures()
    ]
    screen.ask(_Structures(screen.context, commands))


def open_ticket(screen: LayoutScreen, start: Draft | Trade | Roll) -> None:
    if not isinstance(start, Draft):
        start = Draft(roll=start) if isinstance(start, Roll) else Draft(start)
    screen.open_overlay(TicketOverlay(screen, start))


def open_here(screen: LayoutScreen) -> None:
    """On what is highlighted: a place in the chain, a parked trade, or a position to roll."""
    front = screen.front
    if isinstance(front, ChainPane):
        open_ticket(screen, front.draft())
    elif parked := screen.target(screen.parked):
        open_ticket(screen, Trade(instead_of=parked.id))
    elif (subject := front.subject()) and subject.held:
        open_ticket(screen, Roll(id=subject.id))
    else:
        screen.close_overlays()
        screen.pane = screen.pane_for("chain")


def open_structure(screen: LayoutScreen) -> None:
    """At the chain's cursor."""
    front = screen.front
    if not isinstance(front, ChainPane):
        raise PounceError("A structure is chosen in the chain, or in a ticket.")
    start = front.draft()

    def then(name: str) -> None:
        open_ticket(screen, replace(start, steps=(Step("structure", structure=name),)))

    choose_structure(screen, then)
