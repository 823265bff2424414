"""Compares the book with the broker: at start, after a reconnect or a fill, and on a timer."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.brokers.protocols import Broker, BrokerError, MarketData, Refused
from engine.common.clock import Clock
from engine.domain.broker import Account, BrokerOrder, Holding
from engine.domain.client_id import Purpose, parse_client_id
from engine.domain.contract import SHARES_PER_CONTRACT
from engine.domain.event import ASSIGNED
from engine.domain.legs import ZERO, Leg, Side, contracts_in, describe
from engine.domain.order import is_live
from engine.domain.policy import Policy
from engine.domain.position import Adjustment, Position
from engine.domain.quantity import qty_text, signed_text, unsigned
from engine.domain.regroup import regrouped
from engine.domain.split import stock_behind
from engine.execution.balances import Balances
from engine.execution.book import PositionBook
from engine.execution.explain import (
    Evidence,
    Explanation,
    OutsideFill,
    differences,
    explain,
    read_fees,
)
from engine.execution.gateway import OrderGateway
from engine.execution.history import BrokerHistory, Closes
from engine.execution.latches import Latches
from engine.execution.outside import Outside, dust_to_move, filled_of, with_dust_moved
from engine.execution.recovery import Recovery
from engine.execution.splits import SplitBooker
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger
from engine.market.feed import QuoteFeed
from engine.market.markets import Markets

# The broker's positions lag its orders, so a difference counts only if it lasts this long.
CONFIRM_S = 3
_LAG = timedelta(seconds=45)  # allowed after a fill of ours, before a difference is drift


def name_of(symbol: str) -> str:
    return describe((Leg(symbol, Side.BUY),))


class Reconciler:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        broker: Broker,
        data: MarketData,
        ledger: Ledger,
        journal: Journal,
        book: PositionBook,
        gateway: OrderGateway,
        feed: QuoteFeed,
        markets: Markets,
        latches: Latches,
    ) -> None:
        self._clock = clock
        self._broker = broker
        self._ledger = ledger
        self._journal = journal
        self._book = book
        self._feed = feed
        self._latches = latches
        self._gateway = gateway
        self._history = BrokerHistory(clock, broker, data, ledger, book, gateway, markets)
        self.recovery = Recovery(
            clock, policy, broker, data, ledger, journal, book, gateway, latches
        )
        self._recovered = False
        self._splits = SplitBooker(clock, journal, book, self._apply)
        self._running = asyncio.Lock()
        self._outside: Outside | None = None
        self._suspects: dict[tuple[str, Decimal, Decimal], datetime] = {}
        self.balances = Balances(clock, broker, data, ledger, journal, book, feed, markets)
        self.account: Account | None = None
        self.read_at: datetime | None = None
        self.at_broker: dict[str, Holding] = {}
        self.in_doubt = False  # a difference has been seen, and not yet for long enough
        self._filled_at: datetime | None = None
        self.strangers: list[str] = []  # client ids from another pounce
        self.account_listeners: list[Callable[[Account], None]] = []
        # Told once of each fill of an order that is not ours.
        self.listeners: list[Callable[[Sequence[OutsideFill]], None]] = []
        book.listeners.append(self._on_position)

    @property
    def drift(self) -> dict[str, tuple[Decimal, Decimal]]:
        return self._book.drift

    def _on_position(self, before: Position | None, position: Position) -> None:
        if before and before.held != position.held and before.adjustments == position.adjustments:
            self._filled_at = self._clock.now()

    def lately_filled(self, now: datetime) -> bool:
        return self._filled_at is not None and now - self._filled_at < _LAG

    async def load(self) -> None:
        self._outside = await self._ledger.read.state("outside", Outside)
        await self.balances.load()

    @property
    def problems(self) -> tuple[str, ...]:
        doubt = self.in_doubt and "a difference from the broker is being checked"
        return tuple(problem for problem in (doubt, self.balances.shortfall) if problem)

    def age_s(self) -> float:
        if self.read_at is None:
            return float("inf")
        return (self._clock.now() - self.read_at).total_seconds()

    async def read_account(self) -> Account:
        account = await self._broker.account()
        self._gateway.see_account(account.number)
        if self._gateway.wrong_account:
            raise Refused(self._gateway.wrong_account)
        self.account = self.balances.unchecked(account)
        return account

    async def _read_holdings(self, stated: Account) -> tuple[Holding, ...]:
        listed = await self._broker.holdings()
        self._feed.put_marks(listed)
        self.account, holdings = await self.balances.check(stated, listed)
        for listener in self.account_listeners:
            listener(self.account)
        return holdings

    async def read_marks(self) -> None:
        """The marks alone, for a stop that may rest on a wrong quote."""
        self._feed.put_marks(await self._broker.holdings(for_exit=True))

    async def sync(self, max_age_s: float = 0) -> None:
        async with self._running:
            if max_age_s and self.age_s() < max_age_s and not self.in_doubt:
                return
            started = self._clock.now()
            stated = await self.read_account()
            if not self._recovered:
                outside = await self.recovery.run(self._outside)
                if outside and outside != self._outside:
                    self.remember(outside)
                self._recovered = True
            foreign = await self._history.orders(self.outside)
            holdings = await self._read_holdings(stated)
            self.at_broker = {holding.symbol: holding for holding in holdings}
            if known := self._outside:
                self._outside = self._splits.book(self.at_broker, known, foreign)
            lapsed = self._history.lapsed(self.at_broker)
            try:
                reported = await self._history.unbooked_exercises() if lapsed else {}
                if reported and (known := self._outside):
                    self._outside = self._splits.book_recorded(self.at_broker, known, reported)
                    lapsed = self._history.lapsed(self.at_broker)
                closes = await self._history.closes(lapsed, reported)
            except BrokerError:
                # An expiry cannot be booked yet. That holds up entries, and no other underlying.
                self._compare(
                    started, foreign, {}, {}, waiting={stock_behind(x) for x, _ in lapsed}
                )
                self.in_doubt = True
            else:
                self._compare(started, foreign, closes, reported, waiting=set())
            self.read_at = started

    async def settle(self) -> None:
        """Sync until a difference has either gone or been confirmed."""
        await self.sync()
        if self.in_doubt:
            await self._clock.sleep(CONFIRM_S)
            await self.sync()

    def _compare(
        self,
        now: datetime,
        foreign: list[BrokerOrder],
        closes: Closes,
        reported: dict[str, int],
        waiting: set[str],
    ) -> None:
        quantities = {symbol: holding.qty for symbol, holding in self.at_broker.items()}
        filled = {order.id: filled_of(order) for order in foreign}
        known = self._outside or Outside(now, quantities, filled)
        fills = known.new_fills(foreign)
        if any(stock_behind(fill.symbol) in waiting for fill in fills):
            return  # A fill is new only once, so it must wait with its underlying.
        roots = {stock_behind(position.underlying) for position in self._book.open.values()}
        cases: dict[str, tuple[list[Position], Evidence]] = {}
        for root in sorted(roots - waiting):
            spot = self._feed.spot(root)
            evidence = Evidence(
                root,
                {s: qty for s, qty in quantities.items() if stock_behind(s) == root},
                {s: qty for s, qty in known.holdings.items() if stock_behind(s) == root},
                tuple(fill for fill in fills if stock_behind(fill.symbol) == root),
                {
                    expiry: close
                    for (name, expiry), close in closes.items()
                    if stock_behind(name) == root
                },
                None if spot is None else Decimal(str(spot)),
                reported,
                self._latches.halted,
            )
            cases[root] = self._after_fees(evidence, now)
        self._book.outside_orders = tuple(filter(is_live, foreign))
        self._find_strangers(foreign, known)
        seen = [(s, *pair) for case in cases.values() for s, pair in differences(*case).items()]
        self._suspects = {each: self._suspects.get(each, now) for each in seen}
        self._book.uncounted = _uncounted(self._suspects)
        self.in_doubt = any(
            (now - first).total_seconds() < CONFIRM_S for first in self._suspects.values()
        )
        if self.in_doubt:
            return
        outside = {s: qty for s, qty in quantities.items() if stock_behind(s) not in roots}
        outside |= {s: qty for s, qty in known.holdings.items() if stock_behind(s) in waiting}
        explanations = [explain(*case) for case in cases.values()]
        drift = {symbol: pair for each in explanations for symbol, pair in each.drift.items()}
        drift |= {s: pair for s, pair in self.drift.items() if stock_behind(s) in waiting}
        if drift.keys() - self.drift.keys() and self.lately_filled(now):
            self.in_doubt = True
            return
        self._book.drift = drift
        for explanation in explanations:
            self._apply(explanation)
            outside |= explanation.outside
        working = tuple(order.client_id for order in self._book.outside_orders)
        self.remember(Outside(now, outside, filled, working, known.dust))
        self._move_dust()
        self._close_flat_positions(waiting)
        self._latch_drift()
        for listener in self.listeners:
            listener(fills)

    def _after_fees(self, evidence: Evidence, now: datetime) -> tuple[list[Position], Evidence]:
        held = self._book.open.values()
        positions = [p for p in held if stock_behind(p.underlying) == evidence.underlying]
        positions, evidence = read_fees(positions, evidence, now)
        for position in positions:
            if position.kept and position.kept != self._book.open[position.id].kept:
                fee = f"{qty_text(position.kept.qty)} {position.underlying}"
                text = f"the broker kept {fee} as its fee, which leaves {qty_text(position.qty)}"
                self._journal.note("position", text, position.id)
                self._book.put(position)
        return positions, evidence

    def _move_dust(self) -> None:
        for position in list(self._book.open.values()):
            qty = 0 if position.underlying in self.drift else dust_to_move(position, self.outside)
            # What is left while a sale by hand is still filling is no dust: it is about to be paid.
            if qty > 0 or 0 < -qty <= self._book.closable(position, position.legs[0].opposite):
                fate = "taken over" if qty > 0 else "set aside, as no order can sell so little"
                text = f"{qty_text(unsigned(qty))} {position.underlying} of dust is {fate}"
                self._journal.note("position", text, position.id)
                position, outside = with_dust_moved(position, self.outside, qty)
                self.remember(outside)
                self._book.put(position)

    @property
    def outside(self) -> Outside:
        return self._outside or Outside(self._clock.now())

    def remember(self, outside: Outside) -> None:
        """Dust that the broker no longer shows is forgotten. The rest counts toward no limit."""
        shown = {s: min(qty, outside.holdings.get(s, ZERO)) for s, qty in outside.dust.items()}
        dust = {symbol: qty for symbol, qty in shown.items() if qty > 0}
        self._outside = replace(outside, dust=dust)
        self._ledger.save_state("outside", self._outside)
        self._book.outside_holdings = tuple(
            _share(whole, theirs)
            for symbol, qty in outside.holdings.items()
            if (theirs := qty - dust.get(symbol, ZERO))
            if (whole := self.at_broker.get(symbol)) and whole.qty
        )

    def _apply(self, explanation: Explanation) -> None:
        by_position: dict[int, list[Adjustment]] = {}
        for id, adjustment in explanation.adjustments:
            by_position.setdefault(id, []).append(adjustment)
        for id, adjustments in by_position.items():
            position = self._book.open[id]
            position = replace(position, adjustments=(*position.adjustments, *adjustments))
            if _exit_is_outdated(position, adjustments):
                position = replace(position, closing=None)
            changes = "; ".join(
                f"{a.cause}: {signed_text(a.qty)} {name_of(a.symbol)}" for a in adjustments
            )
            text = f"#{id} changed at the broker ({changes})."
            if all(adjustment.cause == "expired" for adjustment in adjustments):
                self._journal.note("position", text, id)
            else:
                rest = (
                    " pounce will close what is left."
                    * regrouped(position, None, self._clock.now()).broken
                )
                if position.keeps_shares and position.shares > 0:
                    few = f", too few for a call. `close {id}` sells them."
                    enough = position.shares >= SHARES_PER_CONTRACT
                    rest += f" It keeps its shares{', to sell calls on.' if enough else few}"
                if any(adjustment.cause == "assigned" for adjustment in adjustments):
                    stock = stock_behind(position.underlying)
                    shares = signed_text(position.held[stock]) if stock in position.held else "no"
                    text = f"{ASSIGNED.format(id)}, and has {shares} {stock} shares."
                self._journal.alarm(f"changed-{id}", text + rest, id, again_s=0)
            self._book.put(position.with_entry_ended("it changed at the broker"))

    def _close_flat_positions(self, waiting: set[str]) -> None:
        for position in list(self._book.open.values()):
            symbols = {stock_behind(position.underlying), *(leg.symbol for leg in position.legs)}
            if position.finished and symbols.isdisjoint((*self.drift, *waiting)):
                self._book.close(position)

    def _find_strangers(self, foreign: list[BrokerOrder], known: Outside) -> None:
        self.strangers = [
            order.client_id
            for order in foreign
            if parse_client_id(order.client_id) and (is_live(order) or order.id not in known.filled)
        ]

    def differences(self) -> list[str]:
        lines = [
            f"{name_of(symbol)}: the ledger has {signed_text(expected)}, "
            f"the broker {signed_text(actual)}"
            for symbol, (expected, actual) in self.drift.items()
        ]
        return lines + [
            f"order {id} is from a pounce, and not in this ledger" for id in self.strangers
        ]

    def _latch_drift(self) -> None:
        if differences := "; ".join(self.differences()):
            self._latches.set("drift", differences)
            self._latches.restate("drift", differences)
            self._journal.alarm(
                "drift",
                f"Entries are paused: {differences}. Put it right and run `reconcile`, or run "
                "`adopt` to take the broker's side.",
            )


def _uncounted(suspects: dict[tuple[str, Decimal, Decimal], datetime]) -> dict[str, datetime]:
    """The stocks whose shares and options both differ, and since when."""
    with_options = {stock_behind(c.symbol) for c in contracts_in(symbol for symbol, *_ in suspects)}
    return {symbol: since for (symbol, *_), since in suspects.items() if symbol in with_options}


def _exit_is_outdated(position: Position, changes: list[Adjustment]) -> bool:
    """Whether its exit was for what it held before these changes at the broker."""
    if (closing := position.closing) is None:
        return False
    if closing.purpose is Purpose.EXPIRY:
        gone = [each.expiry for each in contracts_in(a.symbol for a in changes)]
        left = [each.expiry for each in contracts_in(position.held)]
        return bool(gone and left) and min(gone) < min(left)
    keeps_the_rest = position.only_keeps_shares and position.shares_sold_by_operator
    return bool(closing.limit) or (closing.rule == "unwind" and keeps_the_rest)


def _share(whole: Holding, qty: Decimal) -> Holding:
    part = qty / whole.qty
    value_usd = None if whole.value_usd is None else whole.value_usd * part
    return Holding(whole.symbol, qty, whole.cost_usd * part, value_usd)
