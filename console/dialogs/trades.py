"""Approving, denying and closing. Each dialog is bound to the one trade that it opened on."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from console.dialogs.dialog import Choice, Dialog
from console.dialogs.forms import FormDialog
from console.draw import gates, signals, trade
from console.draw.line import (
    BLANK,
    Line,
    apart,
    flow,
    join,
    labelled,
    labelled_texts,
    refusal,
    rewrap,
    say,
    width_of,
    wrap,
)
from console.draw.marks import age, pnl
from console.draw.trade import legs_table, sides
from console.feed import NO_ANSWER
from console.panes.parked import countdown
from console.widgets.canvas import AppContext
from console.wording import WARNING, cautions, is_spot, planned_exits, priced, sized, terms
from engine.api import registry
from engine.api.views import LegView, ParkedView, PositionView, TradeView
from engine.common.figures import quantity

_PARTS, _FIGURES = 10, 4
Side = Literal["put", "call"]
SIDES: tuple[Side, ...] = "put", "call"


class _ParkedDialog(Dialog):
    seen: ParkedView  # the trade as it was when the dialog opened

    def current(self) -> ParkedView | None:
        """The same trade on the same terms, if a live engine still has it parked."""
        board = self.feed.board if self.feed.live else None
        same = (self.seen.id, self.seen.terms)
        return next((p for p in board.parked if (p.id, p.terms) == same), None) if board else None

    def headline(self, qty: float, width: int) -> list[Line]:
        """The countdown gives way, since no strike may be cut off."""
        parked, board = self.current(), self.feed.board
        left = countdown(parked, board.status.now) if parked and board else BLANK
        what = trade.headline(self.seen.trade, qty)
        if width_of(what) + 1 + width_of(left) <= width:
            return [apart(what, left, width)]
        return rewrap(what, width)

    def gone(self, width: int) -> list[Line]:
        why = f"#{self.seen.id} is no longer parked: it expired, or was voided or answered."
        if not self.feed.live:
            why = NO_ANSWER
        words = f"{why} Nothing can be sent from here."
        return refusal(words, width)


class ApproveDialog(_ParkedDialog):
    max_width = 76
    edge = "warn"

    def __init__(
        self,
        context: AppContext,
        parked: ParkedView,
        send: Callable[[float], object],
        *,
        just_parked: bool = False,
    ) -> None:
        super().__init__(context)
        # Enter parked it, so Enter struck twice must not send it.
        self._yes = ("y",) if just_parked else ("y", "enter")
        self.seen = parked
        self.title = f"Approve #{parked.id}?"
        self.qty = parked.allowed_qty or parked.qty
        self._send = send

    def choices(self) -> Sequence[Choice]:
        parked = self.current()
        if parked is None:
            return [Choice(("escape",), "close")]
        most, ladder, choices = parked.allowed_qty, sizes(parked.trade), []
        if self.qty <= most:
            does = f"send {quantity(self.qty)}"
            choices.append(Choice(self._yes, does, lambda: self._send(self.qty)))
        fewer = min(max((size for size in ladder if size < self.qty), default=most), most)
        if 0 < fewer < self.qty and not parked.trade.roll:
            choices.append(Choice(("-",), "fewer", lambda: self._resize(fewer), closes=False))
        if self.qty < most:
            more = min([most, *(size for size in ladder if size > self.qty)])
            choices.append(Choice(("+", "="), "more", lambda: self._resize(more), closes=False))
        return [*choices, Choice(("escape", "n"), "leave it parked")]

    def _resize(self, qty: float) -> None:
        self.qty = qty

    def body(self, width: int) -> Sequence[Line]:
        parked = self.current()
        view = (parked or self.seen).trade
        lowered = f", lowered from {quantity(view.qty)}" if self.qty < view.qty else ""
        stepwise = view.roll or view.structure == "covered call"
        how = "at a limit on the net price" if stepwise else "as one limit order"
        return [
            *self.headline(self.qty, width),
            say(f"{view.structure}{lowered}, {how}", "muted"),
            *(labelled_texts(terms(view), width) if view.roll else ()),
            *(self._verdict(parked, width) if parked else self.gone(width)),
            *signals.cautions(parked or self.seen, width),
            BLANK,
            *trade.legs_table(view, width),
            BLANK,
            *flow(trade.stakes(view, self.qty), width),
            *flow(trade.prices(view), width),
        ]

    def essentials(self, width: int) -> Sequence[Line]:
        parked = self.current()
        if parked is None:
            return self.gone(width)
        view, refused = parked.trade, self.qty > parked.allowed_qty
        warned = ", ".join(gate.title for gate in parked.gates if gate.result == "warn")
        labels = (f"{each}: {warned}" if each == WARNING else each for each in cautions(parked))
        return [
            *self.headline(self.qty, width),
            *(rewrap(self._verdict(parked, width)[0], width) if refused else ()),
            *flow([say(label, "warn bold") for label in labels], width),
            *(labelled_texts(terms(view)[:3], width) if view.roll else ()),
            *trade.sides(view.legs, width),
            *flow([*trade.stakes(view, self.qty), trade.prices(view)[0]], width),
        ]

    def extras(self, width: int) -> Sequence[Line]:
        view = (self.current() or self.seen).trade
        return [
            *labelled_texts([("Exits", planned_exits(self.seen))], width),
            *signals.levels(view.signal, width),
            *(() if view.roll else labelled_texts(view.notes, width)),
            *signals.main_inputs(self.seen, width),
            *signals.verdicts(self.seen.reviews, width),
            *signals.binding_reasoning(self.seen.reviews, width, 2),
        ]

    def _verdict(self, parked: ParkedView, width: int) -> list[Line]:
        delaying = [gate for gate in parked.gates if gate.result == "deny"]
        if self.qty <= parked.allowed_qty and delaying:
            waits = say("If you approve, it is sent once better quotes pass this gate.", "warn")
            return [waits, *gates.sentence(delaying[0], width, 2)]
        if self.qty <= parked.allowed_qty:
            checked = say("checked ", "muted") + age(parked.age_s) + say(" ago", "muted")
            again = say("and again before it is sent", "muted")
            said = say("✓ The gates allow it", "good")
            if WARNING in cautions(parked):
                said = say("No gate denies it")
            return rewrap(said + say(", ", "muted") + join([checked, again], " "), width)
        allowed = quantity(parked.allowed_qty)
        words = f"The gates now allow only {allowed}. Lower the size to send it."
        if not parked.allowed_qty:
            words = "The gates refuse it now, so it cannot be sent."
        against = gates.objections(parked.gates)[:2]
        return [say(words, "bad bold"), *(x for g in against for x in gates.sentence(g, width, 2))]


class DenyDialog(FormDialog, _ParkedDialog):
    def __init__(
        self, context: AppContext, parked: ParkedView, deny: Callable[[str], object]
    ) -> None:
        super().__init__(context, "a reason for the audit trail, if you wish")
        self.seen = parked
        self.title = f"Deny #{parked.id}?"
        self._deny = deny

    def choices(self) -> Sequence[Choice]:
        if self.current() is None:
            return [Choice(("escape",), "close")]
        deny = Choice(("enter",), "deny", lambda: self._deny(self.typed))
        return [deny, Choice(("escape",), "leave it parked")]

    def body(self, width: int) -> Sequence[Line]:
        head = self.headline(self.seen.qty, width)
        if self.current() is None:
            return [*head, *self.gone(width)]
        roll, then = self.seen.trade.roll, "It is not proposed again today."
        after = wrap(then, width, "muted")
        if roll and not roll.due:
            after = wrap(f"#{roll.position} stays as it is.", width, "muted")
        elif roll and roll.closes:
            after = wrap(f"Denying it closes #{roll.position}, {roll.closes}.", width, "warn bold")
        return [*head, *after, BLANK]

    def form_rows(self) -> tuple[int, int]:
        return super().form_rows() if self.current() else (0, 0)


class PositionDialog(Dialog):
    def __init__(self, context: AppContext, position: PositionView) -> None:
        super().__init__(context)
        self.seen = position  # as it was when the dialog opened

    def current(self) -> PositionView | None:
        held = self.feed.board.positions if self.feed.board and self.feed.live else ()
        return next((position for position in held if position.id == self.seen.id), None)

    def gone(self, width: int) -> list[Line]:
        why = "Its legs have changed." if self.current() else "It is no longer open."
        why = why if self.feed.live else NO_ANSWER
        return refusal(why, width)


class CloseDialog(PositionDialog):
    max_width = 76
    edge = "warn"

    def __init__(
        self,
        context: AppContext,
        position: PositionView,
        close: Callable[[registry.Close], object],
        at_limit: Callable[[registry.Close, PositionView], object],
    ) -> None:
        super().__init__(context, position)
        self.title = f"Close {'shadow ' * position.shadow}#{position.id}?"
        self._close, self._at_limit = close, at_limit
        self._part: float | None = None  # None is all of it, however much that is by then
        self._side: Side | None = None

    def _order(self) -> PositionView | None:
        """What it would trade. None if that is no longer held."""
        position = self.current()
        if position is None or self._side not in (None, *closable_sides(position)):
            return None
        order = _closing(position)
        if self._side is None:
            return order
        legs = tuple(leg for leg in order.legs if leg.right == self._side)
        return replace(order, legs=legs, close_price=_net(legs, 1))

    def choices(self) -> Sequence[Choice]:
        order = self._order()
        if order is None:
            return [Choice(("escape",), "back")]
        held, ladder = order.qty, [] if self._side else sizes(order)
        qty = min(self._part or held, held)
        args = registry.Close(id=order.id or 0, qty=qty if qty < held else None, side=self._side)

        def resize(keys: tuple[str, ...], does: str, nearest: list[float]) -> list[Choice]:
            def apply() -> None:
                self._part = nearest[0] if nearest[0] < held else None

            return [Choice(keys, does, apply, closes=False)] if nearest else []

        what = f"the {self._side}s" if self._side else quantity(qty) if qty < held else "it all"
        now = replace(args, confirmed=True)
        return [
            Choice(("y", "enter"), f"close {what}", lambda: self._close(now)),
            *resize(("-",), "fewer", [size for size in reversed(ladder) if size < qty]),
            *resize(("+", "="), "more", [size for size in ladder if size > qty]),
            *self._other_ways(order, args),
            Choice(("escape", "n"), "keep it"),
        ]

    def _other_ways(self, order: PositionView, args: registry.Close) -> list[Choice]:
        def switch() -> None:
            self._side, self._part = side, None

        resting, ways = _rests(order), []
        if order.state in ("opening", "closing") and not resting:
            return []
        if sides := closable_sides(self.current() or order):
            side = next_side(sides, self._side)
            ways.append(Choice(("s",), f"{side}s only" if side else "all", switch, closes=False))
        if len({not leg.right for leg in order.legs}) == 1:
            ways.append(Choice(("l",), "limit", lambda: self._at_limit(args, order)))
        if resting:
            cancel = registry.Close(id=args.id, cancel=True)
            ways.append(Choice(("w",), "withdraw", lambda: self._close(cancel)))
        return ways

    def _headline(self, order: PositionView, width: int) -> list[Line]:
        part = f"{quantity(self._part)} of " if self._part and self._part < order.qty else ""
        part = f"the {self._side}s of " if self._side else part
        return wrap(f"CLOSE {part}{sized(order, order.qty)}", width, "bold")

    def body(self, width: int) -> Sequence[Line]:
        order = self._order()
        if order is None:
            return [*wrap(self.seen.title, width, "bold"), *self.gone(width)]
        figures = (
            _price(order),
            labelled("Mid", priced(order, mid_of(order))),
            say("P&L of the whole ", "muted") + pnl(order.pnl),
            say("Quotes ", "muted") + age(order.age_s, stale=order.stale),
        )
        how = "The limit price is stepped until it fills; a market order is the last resort."
        if order.shadow:
            how = "It is a shadow position: it closes at the quotes, and no order is sent."
        return [
            *self._headline(order, width),
            *wrap(how, width, "muted"),
            *(
                wrap("This replaces the close that rests at a limit.", width, "warn")
                if _rests(order)
                else ()
            ),
            BLANK,
            *(sides(order.legs, width) if is_spot(order) else ()),
            *legs_table(order, width),
            BLANK,
            *flow(figures, width),
        ]

    def essentials(self, width: int) -> Sequence[Line]:
        order = self._order()
        if order is None:
            return self.body(width)
        return [*self._headline(order, width), *sides(order.legs, width), _price(order)]


def _rests(position: PositionView) -> bool:
    return position.resting and position.state == "closing"


def closable_sides(position: PositionView) -> tuple[Side, ...]:
    """Those that are not the whole of it: a condor's two, and a covered call's call."""
    held = {leg.right for leg in position.legs}
    return tuple(side for side in SIDES if side in held) if len(held) > 1 else ()


def next_side(sides: Sequence[Side], side: Side | None) -> Side | None:
    """Each side in turn, and then None for all of them."""
    return (*sides, None)[(None, *sides).index(side)]


def _net(legs: Sequence[LegView], toward_natural: float) -> float | None:
    """Their price for one share, from the mid at 0 to the natural price at 1."""
    per, net = max((leg.multiplier for leg in legs), default=1), 0.0
    for leg in legs:
        if leg.bid is None or leg.ask is None:
            return None
        mid = (leg.bid + leg.ask) / 2 * (1 if leg.side == "buy" else -1)
        size = leg.ratio * leg.multiplier / per
        net += size * (mid + toward_natural * (leg.ask - leg.bid) / 2)
    return net


def mid_of(order: PositionView) -> float | None:
    return _net(order.legs, 0)


def _price(position: PositionView) -> Line:
    return labelled("Closes at about", priced(position, position.close_price), "bold")


def _closing(position: PositionView) -> PositionView:
    """With the sides of the order that closes it: what is short is bought, and the rest sold."""
    legs = (replace(leg, side="buy" if leg.side == "sell" else "sell") for leg in position.legs)
    return replace(position, legs=tuple(legs))


def sizes(whole: TradeView | PositionView) -> list[float]:
    """Smallest first: each number of contracts, or each tenth of a holding of shares or crypto."""
    if whole.unit == "contracts":
        return list(range(1, int(whole.qty) + 1))
    qty, step = Decimal(str(whole.qty)), Decimal(str(whole.qty_step))
    neat = Decimal(10) ** (qty.adjusted() - _FIGURES + 1)
    parts = {float(qty * n / _PARTS // neat * neat // step * step) for n in range(1, _PARTS)}
    return sorted((parts | {whole.qty}) - {0})
