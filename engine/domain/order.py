"""One of our orders, and the one table of its states and moves."""

from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from enum import StrEnum

from engine.domain.broker import BrokerOrder, OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.contract import underlying_of
from engine.domain.instrument import TimeInForce
from engine.domain.legs import CENT, ZERO, describe, net_multiplier, price_text, price_words
from engine.domain.quantity import Qty, exact, qty_text

BROKER_STOP = "broker_stop"  # the rule of a stop at the broker, and of the exit that it begins


class State(StrEnum):
    UNKNOWN = "unknown"  # written down and perhaps sent; the broker has not said
    WORKING = "working"
    CANCELLING = "cancelling"
    FILLED = "filled"
    CANCELED = "canceled"
    EXPIRED = "expired"
    REJECTED = "rejected"
    UNSENT = "unsent"  # refused by the gateway
    LOST = "lost"  # long after it was sent, the broker still does not know it


_ENDS = frozenset({State.FILLED, State.CANCELED, State.EXPIRED, State.REJECTED})
_LIVE = frozenset({State.WORKING, State.CANCELLING})

# A move that is not here is a late or repeated message, and changes no state.
MOVES: dict[State, frozenset[State]] = {
    State.UNKNOWN: _LIVE | _ENDS | {State.UNSENT, State.LOST},
    State.WORKING: _ENDS | {State.CANCELLING},
    State.CANCELLING: _ENDS,
    State.FILLED: frozenset(),
    State.CANCELED: frozenset({State.FILLED}),
    State.EXPIRED: frozenset({State.FILLED}),
    State.REJECTED: frozenset(),
    State.UNSENT: frozenset(),
    State.LOST: frozenset(),
}

# Any other status, including one never seen before, means that what is left may still fill.
_BY_STATUS = {
    "filled": State.FILLED,
    "canceled": State.CANCELED,
    "replaced": State.CANCELED,
    "expired": State.EXPIRED,
    "rejected": State.REJECTED,
    "pending_cancel": State.CANCELLING,
}


def _state_of(seen: BrokerOrder) -> State:
    """An order with nothing left to fill is filled, whatever its status."""
    if seen.qty and seen.filled_qty >= seen.qty:
        return State.FILLED
    return _BY_STATUS.get(seen.status, State.WORKING)


def is_live(seen: BrokerOrder) -> bool:
    return _state_of(seen) not in _ENDS


def request_of(seen: BrokerOrder, opening: bool) -> OrderRequest:
    """The terms of one of our orders, as the broker has them."""
    legs = seen.traded_legs
    closes = tuple(leg.symbol for leg in seen.legs if opening and leg.opening is False)
    other = (each for each in TimeInForce if each is not legs[0].instrument.time_in_force)
    time_in_force = next((each for each in other if each == seen.time_in_force), None)
    qty = exact(seen.qty or 0)
    terms = qty, seen.limit, opening, closes, time_in_force, seen.stop
    return OrderRequest(seen.client_id, legs, *terms)


def _purpose_and_rule(request: OrderRequest, named: Purpose, rule: str) -> tuple[Purpose, str]:
    """A stop and an exit may replace each other under one client id, so the terms decide."""
    if request.stop is not None:
        return Purpose.STOP, BROKER_STOP
    if named is Purpose.STOP:
        return Purpose.EXIT, Purpose.EXIT.value if rule in (named, BROKER_STOP) else rule
    return named, rule


@dataclass(frozen=True, slots=True)
class Order:
    request: OrderRequest
    purpose: Purpose
    rule: str  # "entry", or the exit rule behind it
    at: datetime
    sent_at: datetime  # the latest attempt that may have reached the broker
    mid: Decimal | None = None
    natural: Decimal | None = None
    state: State = State.UNKNOWN
    broker_id: str = ""
    broker_status: str = ""
    filled_qty: Qty = 0
    filled_price: Decimal | None = None
    cancel_asked_at: datetime | None = None
    note: str = ""

    @classmethod
    def found(cls, seen: BrokerOrder, named: Purpose, rule: str) -> "Order":
        """One that no ledger has, before its fills. `named` is the purpose in its client id."""
        request, at = request_of(seen, opening=named.opens), seen.submitted_at
        return cls(request, *_purpose_and_rule(request, named, rule), at, at)

    @property
    def is_stop(self) -> bool:
        return self.request.stop is not None

    @property
    def settled(self) -> bool:
        return self.state is not State.UNKNOWN and self.state not in _LIVE

    @property
    def working_qty(self) -> Qty:
        return 0 if self.settled else exact(max(self.request.qty - self.filled_qty, 0))

    @property
    def terms(self) -> str:
        legs, qty = self.request.legs, qty_text(self.request.qty)
        stop = f", if it falls to {price_text(self.request.stop)}" if self.request.stop else ""
        return f"{qty} × {describe(legs)} at {price_words(self.request.limit, legs)}{stop}"

    @property
    def cash_usd(self) -> Decimal:
        if self.filled_price is None:
            return ZERO
        multiplier = net_multiplier(self.request.legs)
        return (-self.filled_price * self.filled_qty * multiplier).quantize(CENT)

    def moved(self, state: State, note: str = "") -> "Order":
        return replace(self, state=state, note=note) if state in MOVES[self.state] else self

    def updated(self, seen: BrokerOrder) -> "Order":
        """This order as the broker's message leaves it. Fills are cumulative, so a message that
        is repeated or out of order changes nothing."""
        ours = underlying_of(self.request.legs[0].symbol)
        if not self.broker_id and any(underlying_of(leg.symbol) != ours for leg in seen.legs):
            return self  # The message is garbled, so its terms must not replace the order's.
        # The latest id is kept, or one garbled reply would leave an order that no cancel reaches.
        order = replace(self, broker_id=seen.id) if self.broker_id else self._first_seen(seen)
        if order.is_stop and seen.stop and (seen.qty or 0) > order.request.qty:
            order = replace(order, request=request_of(seen, opening=False))  # adjusted for a split
        filled = exact(seen.filled_qty)
        state = _state_of(seen)
        unpriced = filled > order.filled_qty and seen.filled_price is None
        short = state is State.FILLED and filled < order.request.qty
        if unpriced or short or filled < order.filled_qty:
            return order  # It contradicts itself or an earlier message, so wait for another.
        if filled > order.filled_qty:
            order = replace(order, filled_qty=filled, filled_price=seen.filled_price)
        if order.settled and state not in MOVES[order.state]:
            return order
        return replace(order.moved(state), broker_status=seen.status)

    def _first_seen(self, seen: BrokerOrder) -> "Order":
        """The broker has the order, whatever we had concluded. The broker's terms replace ours,
        because an exit that the ledger failed to record may have used the same id."""
        actual = request_of(seen, self.request.opening)
        same = (set(actual.legs), actual.qty) == (set(self.request.legs), self.request.qty)
        request = self.request if same and actual.stop == self.request.stop else actual
        purpose, rule = _purpose_and_rule(request, self.purpose, self.rule)
        sent_at = min(self.sent_at, seen.submitted_at)  # A repeat may have come days later.
        order = replace(self, request=request, purpose=purpose, rule=rule, sent_at=sent_at)
        return replace(order, state=State.WORKING, broker_id=seen.id, note="")
