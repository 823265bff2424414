"""A position that pounce owns, from its first order until the broker shows it flat.

Its holdings and its P&L are not stored: they are sums over its orders and adjustments.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property

from engine.domain.client_id import Purpose
from engine.domain.contract import SHARES_PER_CONTRACT, Contract
from engine.domain.exit_plan import ExitPlan
from engine.domain.instrument import Asset, Instrument, instrument_of
from engine.domain.intent import RolledPosition
from engine.domain.leg_change import LegChange, Step
from engine.domain.legs import (
    CENT,
    ZERO,
    Leg,
    Legs,
    Side,
    closing,
    contracts_of,
    holdings,
    net_multiplier,
    options_of,
)
from engine.domain.marks import OpeningMarks
from engine.domain.order import Order, State
from engine.domain.payoff import payoff_of
from engine.domain.quantity import Qty, exact
from engine.domain.signal import Signal
from engine.domain.structure import structure_of

# The causes of the adjustments that stand for fills in shadow mode.
SHADOW_ENTRY, SHADOW_ROLL, SHADOW_EXIT = "shadow", "shadow roll", "shadow exit"


@dataclass(frozen=True, slots=True)
class Adjustment:
    """A change that none of our orders made."""

    # assigned, exercised, expired, closed outside, netted, adopted, written off, dust or split
    cause: str
    symbol: str
    qty: Qty
    cash_usd: Decimal

    @classmethod
    def at(cls, cause: str, symbol: str, qty: Qty, price: Decimal) -> "Adjustment":
        """With the cash of trading that quantity at a price."""
        cash_usd = -qty * price * instrument_of(symbol).multiplier
        return cls(cause, symbol, qty, cash_usd.quantize(CENT))


@dataclass(frozen=True, slots=True)
class FeeInKind:
    """The fee that the broker took out of the crypto bought, as its holdings showed it."""

    qty: Qty
    bought_qty: Qty  # what had been bought by then
    at: datetime  # when the fee on that much was first read


@dataclass(frozen=True, slots=True)
class Closing:
    """An exit that has been decided. It stands until it is done, whatever prices do next."""

    rule: str
    purpose: Purpose
    since: datetime
    keep_qty: Qty = 0
    urgent: bool = True
    # The distance to the short strike and bid-ask spread at the exit. A re-entry must beat them.
    distance: float | None = None
    leg_spread: float | None = None
    keep: tuple[str, ...] = ()  # the symbols that it leaves held, such as a wheel's shares
    limit: Decimal | None = None  # the operator's: one day order, which gives way to any other exit

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """An exit of a higher rank replaces one that is in progress."""
        return self.purpose is Purpose.EXPIRY, self.purpose is Purpose.OPERATOR, self.urgent


def units_in(qty: Qty, leg: Leg) -> Qty:
    """The units of a trade that this many of one leg's contracts or shares are enough for."""
    return qty if leg.ratio == 1 else qty // leg.ratio


@dataclass(frozen=True)
class Position:
    id: int
    lane: str
    underlying: str
    legs: Legs
    approved_qty: Qty
    worst_price: Decimal  # for an adopted position, what it cost
    opened_at: datetime
    exit_plan: ExitPlan
    entry_until: datetime | None = None  # None once no more entry orders may be sent
    entry_note: str = ""  # why the entry ended short
    ev_per_risk: float | None = None
    short_delta: float | None = None
    signal: Signal | None = None  # with its exit levels
    entry_delta: float | None = None  # of one contract, in shares
    orders: tuple[Order, ...] = ()
    adjustments: tuple[Adjustment, ...] = ()
    closing: Closing | None = None
    peak_usd: float | None = None  # this and the ratchet's floor are for one contract
    floor_usd: float | None = None
    closed_at: datetime | None = None
    asset: Asset | None = None  # the listing of its shares or crypto, so no exit has to ask for it
    kept: FeeInKind | None = None
    # New shares for each old, over all splits since it opened: as the market prices them, and as
    # the broker holds them. A paper account may not be adjusted, so the two can differ.
    price_ratio: Decimal = Decimal(1)
    held_ratio: Decimal = Decimal(1)
    opening: OpeningMarks | None = None  # which its P&L is explained from

    # Its legs change when it is rolled, and when it is left with shares that it keeps.
    change: LegChange | None = None  # in progress: a roll, or an entry that takes several orders
    roll_by: datetime | None = None  # A rule has asked for a roll. Without one by then, it closes.
    rolls: int = 0
    rolled_at: datetime | None = None
    call_sold_at: datetime | None = None  # on shares that it kept
    opened_legs: Legs = ()  # if they have changed
    basis: Decimal | None = None  # the net price of one unit of `legs`, over all its trades
    net_share_price: Decimal | None = None  # the part of that which is the shares'
    realised_usd: Decimal = ZERO  # on units that it no longer held when it was last intact
    # Its stop orders at the broker. One that sells anything moves to `orders`.
    stops: tuple[Order, ...] = ()

    def __post_init__(self) -> None:
        """However it was made or stored, its plan has only the stops that its structure can use."""
        plan = self.exit_plan
        if plan.stop_credit_pct and (structure := structure_of(self.opened_legs or self.legs)):
            object.__setattr__(self, "exit_plan", plan.for_structure(structure))

    @cached_property
    def held(self) -> dict[str, Qty]:
        changes = [
            change
            for order in self.orders
            for change in holdings(order.request.legs, order.filled_qty).items()
        ]
        changes += [(each.symbol, each.qty) for each in self.adjustments]
        changes += [(self.underlying, -self.kept.qty)] if self.kept else []
        total: dict[str, Qty] = {}
        for symbol, qty in changes:
            total[symbol] = total.get(symbol, 0) + qty
        return {symbol: exact(qty) for symbol, qty in total.items() if qty}

    @cached_property
    def qty(self) -> Qty:
        """The units held. A unit has each leg in its ratio."""
        units = (units_in(self.held.get(leg.symbol, 0) * leg.side.sign, leg) for leg in self.legs)
        return max(min(units), 0)

    @cached_property
    def instrument(self) -> Instrument:
        """Its first leg's. All its legs trade in the same hours and pay fees in the same way."""
        return self.legs[0].instrument

    @property
    def unread_fee_qty(self) -> Qty:
        """The largest fee in kind on the buys whose fee has not yet been read from the broker."""
        read_qty = self.kept.bought_qty if self.kept else 0
        return exact((self.entered_qty - read_qty) * self.instrument.max_fee_in_kind)

    def sellable(self, qty: Qty) -> Qty:
        """The most of `qty` that one order can close. It allows for a fee not yet read."""
        return self.asset.fit(min(qty, self.qty - self.unread_fee_qty)) if self.asset else qty

    @cached_property
    def intact(self) -> bool:
        return not self.held or self.held == holdings(self.legs, self.qty)

    @cached_property
    def loose(self) -> dict[str, Qty]:
        """What it holds beside whole units."""
        whole = holdings(self.legs, self.qty)
        rest = {symbol: qty - whole.get(symbol, 0) for symbol, qty in self.held.items()}
        return {symbol: qty for symbol, qty in rest.items() if qty}

    @cached_property
    def broken(self) -> bool:
        """Whether it holds anything but whole units, shares that it keeps, and the side that stays
        while the other is closed."""
        kept = {leg.symbol for leg in self.option_legs if leg not in self.closing_legs}
        kept |= {self.underlying} if self.keeps_shares and self.shares > 0 else set()
        return not kept.issuperset(self.loose)

    @property
    def shares(self) -> Qty:
        return self.held.get(self.underlying, 0)

    @cached_property
    def keeps_shares(self) -> bool:
        """Whether its shares stay when its options go: a wheel's, or a covered call's."""
        plan, legs = self.exit_plan, self.opened_legs or self.legs
        return plan.wheel or (plan.secured and any(not leg.instrument.contract for leg in legs))

    @property
    def options_since(self) -> datetime:
        """What exits by the clock count from. A roll does not change it, and a new call does."""
        return self.call_sold_at or self.opened_at

    @property
    def only_keeps_shares(self) -> bool:
        return self.keeps_shares and not self.contracts

    @property
    def only_has_shares(self) -> bool:
        """Whether it is shares or crypto with no option, bought outright or kept."""
        return bool(self.asset) or self.only_keeps_shares

    @property
    def shares_sold_by_operator(self) -> bool:
        """Whether the operator has sold some, and so chose how many are left."""
        symbol = self.underlying
        asked = (o for o in self.orders if o.purpose is Purpose.OPERATOR and o.filled_qty)
        by_hand = (each.symbol for each in self.adjustments if each.cause == "closed outside")
        return symbol in (*by_hand, *(each.request.legs[0].symbol for each in asked))

    @cached_property
    def share_price(self) -> Decimal | None:
        """The average that it has paid for shares, with no premium taken off."""
        symbol = self.underlying
        orders = (each for each in self.entries if each.request.legs[0].symbol == symbol)
        buys, ratio = (
            [(each.filled_qty * self.held_ratio, each.cash_usd) for each in orders],
            Decimal(1),
        )
        for each in reversed(self.adjustments):
            if each.cause == "split":  # Those before it were in the old shares.
                ratio = self.held_ratio
            elif each.symbol == symbol:
                buys.append((each.qty * ratio, each.cash_usd))
        bought = sum(qty for qty, cash_usd in buys if cash_usd < 0)
        paid_usd = -sum((cash_usd for _, cash_usd in buys if cash_usd < 0), ZERO)
        return paid_usd / bought / self.unadjusted_ratio if bought > 0 else None

    @cached_property
    def option_legs(self) -> Legs:
        return options_of(self.legs)

    @cached_property
    def legs_to_close(self) -> Legs:
        """The other side of its options, or else of its shares or crypto."""
        return closing(self.option_legs or self.legs)

    @cached_property
    def options_price(self) -> Decimal:
        """`entry_price`, without that of any shares that cover its options."""
        covered = len(self.legs) > len(self.option_legs) > 0
        return self.entry_price - (self.net_share_price or 0) * covered

    @property
    def closing_legs(self) -> Legs:
        """Those that its exit closes."""
        keep = self.closing.keep if self.closing else ()
        return tuple(leg for leg in self.legs if leg.symbol not in keep)

    @cached_property
    def rollable(self) -> RolledPosition | None:
        """What a roll would replace. None while it has orders to work, or is not whole."""
        if self.closing or self.entry_until or self.unsettled or self.broken or self.closed_at:
            return None
        least = self.share_price if self.exit_plan.wheel else None
        if self.only_keeps_shares and self.unadjusted_ratio == 1:
            lot, lots = (
                Leg(self.underlying, Side.BUY, SHARES_PER_CONTRACT),
                self.qty // SHARES_PER_CONTRACT,
            )
            return RolledPosition(self.id, (lot,), int(lots), least) if lots else None
        whole = self.contracts and self.qty and self.intact
        return RolledPosition(self.id, self.legs, self.qty, least) if whole else None

    @cached_property
    def cash_usd(self) -> Decimal:
        """Cash in less cash out, at the prices of its fills."""
        traded_usd = sum((order.cash_usd for order in self.orders), ZERO)
        return sum((adjustment.cash_usd for adjustment in self.adjustments), traded_usd)

    @cached_property
    def _sale_fees_usd(self) -> Decimal:
        """An estimate: the broker takes them from the proceeds, and no fill says how much."""
        sales_usd = [order.cash_usd for order in self.orders if not order.request.opening]
        sales_usd += [each.cash_usd for each in self.adjustments if each.cause == "closed outside"]
        return (sum(sales_usd, ZERO) * self.instrument.fee_in_kind).quantize(CENT)

    @property
    def fees_usd(self) -> Decimal:
        """Its fees in kind so far. Fees on options and shares are billed to the account."""
        kept_usd = (self.kept.qty * self.entry_price).quantize(CENT) if self.kept else ZERO
        return kept_usd + self._sale_fees_usd

    @property
    def pnl_usd(self) -> Decimal:
        """Once it is flat, its P&L after `fees_usd`. A fee on a buy is already in its cash."""
        return self.cash_usd - self._sale_fees_usd

    @property
    def pnl_basis(self) -> str:
        return "after fees" if self.instrument.fee_in_kind else "before fees"

    def proceeds_usd(self, price: Decimal) -> Decimal:
        """What a sale at this price brings in, after any fee in kind."""
        return price * (1 - self.instrument.fee_in_kind)

    @cached_property
    def unsettled(self) -> tuple[Order, ...]:
        """Its working orders, other than stops, which may rest for weeks."""
        return tuple(order for order in self.orders if not (order.settled or order.is_stop))

    @cached_property
    def all_orders(self) -> tuple[Order, ...]:
        return (*self.orders, *self.stops)

    @cached_property
    def resting_stops(self) -> tuple[Order, ...]:
        """Those that are at the broker, or may be."""
        return tuple(order for order in self.all_orders if order.is_stop and not order.settled)

    @cached_property
    def awaited(self) -> tuple[Order, ...]:
        """The orders on which the broker's next word is due soon."""
        stops = self.resting_stops
        return (
            *self.unsettled,
            *(o for o in stops if o.state is State.UNKNOWN or o.cancel_asked_at),
        )

    @cached_property
    def entries(self) -> tuple[Order, ...]:
        return tuple(order for order in self.orders if order.purpose is Purpose.ENTRY)

    @cached_property
    def entered_qty(self) -> Qty:
        return exact(sum(order.filled_qty for order in self._entries_in_units))

    @property
    def _entries_in_units(self) -> Iterator[Order]:
        """All but the purchase of a covered call's shares."""
        kind = type((self.opened_legs or self.legs)[0].instrument)
        return (each for each in self.entries if type(each.request.legs[0].instrument) is kind)

    @cached_property
    def approved(self) -> LegChange:
        """What its opening orders are for: the change in progress, or else its entry."""
        return self.change or LegChange(self.id, (), self.legs, self.approved_qty, self.worst_price)

    def orders_for(self, step: Step) -> list[Order]:
        change = self.approved
        own = (each for each in self.orders[change.first_order :] if each.purpose is change.purpose)
        several = len(change.steps) > 1
        return [each for each in own if not several or set(each.request.legs) == set(step.legs)]

    def next_step(self, qty: Qty) -> tuple[Step, Qty] | None:
        """The first order that `qty` units of the approved trade still need, and its quantity."""
        for step in self.approved.steps:
            filled = sum(order.filled_qty for order in self.orders_for(step))
            if (left := exact(qty * step.size - filled)) > 0:
                return step, left
        return None

    @property
    def pending_qty(self) -> Qty:
        """What may yet be added. It counts as risk."""
        if self.entry_until is not None and self.approved.purpose is Purpose.ENTRY:
            return self.approved_qty - self.entered_qty
        return sum(order.working_qty for order in self._entries_in_units)

    @cached_property
    def entry_price(self) -> Decimal:
        """The average net price paid for one unit, in units as they are held after any split."""
        return self._price_paid / self.held_ratio if self.held_ratio != 1 else self._price_paid

    @cached_property
    def first_credit(self) -> Decimal:
        """What one unit was opened for, before any roll. Zero for a debit, or with shares."""
        opened = replace(self, legs=self.opened_legs or self.legs, basis=None, change=None)
        return ZERO if self.keeps_shares else max(-opened.entry_price, ZERO)

    @property
    def unadjusted_ratio(self) -> Decimal:
        """The ratio of the splits that the broker has not applied to it; 1 if there are none."""
        return self.price_ratio / self.held_ratio

    @property
    def comparable_price(self) -> Decimal:
        """The entry price in today's shares, to measure a move from."""
        return self.entry_price / self.unadjusted_ratio

    @property
    def _price_paid(self) -> Decimal:
        if self.basis is not None:
            return self.basis
        if not self.entered_qty:
            return self.worst_price
        if len(self.legs) > len(self.option_legs) > 0:
            calls_usd = sum((order.cash_usd for order in self._entries_in_units), ZERO)
            bought = [each for each in self.entries if not each.request.legs[0].instrument.contract]
            if not (shares := sum(order.filled_qty for order in bought)):
                return self.worst_price
            shares_usd = sum((order.cash_usd for order in bought), ZERO)
            return -shares_usd / shares - calls_usd / self.entered_qty / self.multiplier
        if self.instrument.fractional:
            # The cash of a small fill is rounded to the cent, which would distort its price.
            fills = ((order.filled_price or ZERO) * order.filled_qty for order in self.entries)
            return sum(fills, ZERO) / self.entered_qty
        paid_usd = -sum((order.cash_usd for order in self.entries), ZERO)
        return paid_usd / self.entered_qty / self.multiplier

    @cached_property
    def unit_loss_usd(self) -> Decimal | None:
        """The maximum loss of one unit, or None if it has no bound."""
        return payoff_of(self.legs).max_loss_usd(self.entry_price)

    @cached_property
    def contracts(self) -> tuple[Contract, ...]:
        return tuple(contracts_of(self.legs))

    @cached_property
    def multiplier(self) -> int:
        return net_multiplier(self.legs)

    @cached_property
    def expiry(self) -> date | None:
        return min((contract.expiry for contract in self.contracts), default=None)

    @property
    def ever_held(self) -> bool:
        return bool(self.entered_qty or self.adjustments or self.cash_usd or self.held)

    @property
    def finished(self) -> bool:
        return not (self.held or self.unsettled or self.entry_until or self.resting_stops)

    @property
    def exit_rule(self) -> str:
        """What ended it: our own rule, or else the last thing to change it."""
        if self.closing:
            return self.closing.rule
        if self.orders and self.orders[-1].is_stop and self.orders[-1].filled_qty:
            return self.orders[-1].rule
        cause = self.adjustments[-1].cause if self.adjustments else ""
        return self.orders[-1].rule if self.orders and cause in ("", "adopted") else cause

    def order(self, client_id: str) -> Order | None:
        return next((o for o in self.all_orders if o.request.client_id == client_id), None)

    def with_order(self, order: Order) -> "Position":
        id = order.request.client_id
        orders = {each.request.client_id: each for each in self.orders}
        stops = {
            each.request.client_id: each for each in self.stops if each.request.client_id != id
        }
        rests = order.is_stop and not order.filled_qty and id not in orders
        (stops if rests else orders)[id] = order
        return replace(self, orders=tuple(orders.values()), stops=tuple(stops.values()))

    def with_entry_ended(self, why: str) -> "Position":
        return replace(self, entry_until=None, entry_note=why) if self.entry_until else self
