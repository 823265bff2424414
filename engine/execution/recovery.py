"""Restores the positions that a lost or outdated ledger lacks, from client ids at the broker."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from engine.brokers.protocols import Broker, BrokerError, MarketData
from engine.common.clock import Clock
from engine.domain.broker import BrokerOrder, Holding
from engine.domain.calendar import market_day
from engine.domain.client_id import Purpose, parse_client_id
from engine.domain.decision import Status
from engine.domain.exit_plan import ExitPlan
from engine.domain.legs import ZERO, contracts_in, describe
from engine.domain.order import is_live
from engine.domain.policy import BUILT_IN, Policy
from engine.domain.position import Position
from engine.domain.quantity import qty_text
from engine.domain.strategy import Strategy
from engine.domain.structure import Structure, structure_of
from engine.execution.book import PositionBook
from engine.execution.gateway import OrderGateway
from engine.execution.history import OVERLAP, read_expiries
from engine.execution.latches import Latches
from engine.execution.outside import Outside, filled_of
from engine.execution.rebuild import (
    LAG,
    Found,
    Quantities,
    from_orders,
    has_rolled,
    is_secured,
    is_sold,
    lacks_options,
    live_since,
    matched,
    replay_orders,
    spot_within,
    stocks_in_doubt,
    take,
    take_splits,
    with_assignments,
    with_held_legs,
    with_lapses,
    with_last_exit,
    with_trades_before_its_roll,
    without_missing_shares,
)
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger
from engine.ledger.reader import LogRow

_BEFORE_ANY_ORDER = datetime(2015, 1, 1, tzinfo=UTC)
# Shares that turn up longer than this after an expiry are not put down to it.
_SETTLEMENT = timedelta(days=7)
_GTC_LASTS = timedelta(days=91)
_STOPPED_LATELY = timedelta(days=7)


def _stopped_lately(order: BrokerOrder, now: datetime) -> bool:
    """A position that a stop has just closed is restored, so that its loss and cooldown count."""
    filled = order.stop and order.filled_qty and parse_client_id(order.client_id)
    return bool(filled) and now - order.updated_at < _STOPPED_LATELY


def _likeliest(policy: Policy, position: Position) -> Strategy:
    """The lane of a position that no decision explains. Of two files, the wheel's sells less."""
    root, structure = position.underlying, structure_of(position.opened_legs or position.legs)
    running = [each for each in policy.running if root in each.symbols]
    if structure is Structure.SPOT and not any(each.family == "spot" for each in running):
        structure = Structure.COVERED_CALL  # whose call was never sold
    files = [each for each in running if each.name not in BUILT_IN and structure in each.structure]
    adopter = policy.adopter(position.legs)
    if adopter.adopts and adopter in running and not any(each.wheel for each in files):
        return adopter
    return min(files, key=lambda each: (not each.wheel, bool(each.signal)), default=adopter)


class Recovery:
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
        latches: Latches,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._broker = broker
        self._data = data
        self._ledger = ledger
        self._journal = journal
        self._latches = latches
        self._book = book
        self._gateway = gateway
        # Told the id of each position that is restored, and why.
        self.listeners: list[Callable[[int, str], None]] = []

    async def run(self, known: Outside | None) -> Outside | None:
        """Once, before a start's first comparison. Returns what that should take as not ours."""
        if known is None:
            return await self._after_loss()
        # An older copy of the ledger is then reconciled like that of an engine that was down.
        history = await self._broker.orders(known.at - OVERLAP)
        found = await self._unknown(history, any_ledger=False)
        before = dict(self._book.open)
        for order in history:
            if self._gateway.owner_of(order) in before:
                self._gateway.see(order)
        for id, was in before.items():
            position = self._book.open.get(id)
            if position and has_rolled(position.orders[len(was.orders) :]):
                position, known = await self._caught_up(position, known)
                self._book.put(replace(position, roll_by=None))
        for prefix, position in found.items():
            if has_rolled(position.orders):
                position, known = await self._caught_up(position, known)
            found[prefix] = await self._with_strategy(with_held_legs(position))
        self._own(found)
        await self._cancel_ownerless_stops(o for o in history if self._gateway.owner_of(o))
        for position in list(self._book.open.values()):
            if (assigned := with_assignments(position)) is not position:
                self._book.put(assigned)
        return known

    async def _caught_up(self, position: Position, known: Outside) -> tuple[Position, Outside]:
        """One that went on without this ledger, as it stood after its last sale.

        The reconciler books what has happened since.
        """
        id = parse_client_id(position.orders[0].request.client_id)
        history = await self._broker.orders(position.opened_at - OVERLAP)
        if id and not is_secured(position):
            position, known = with_trades_before_its_roll(position, id.prefix, history, known)
        elif id:
            sales = (o for o in position.orders[::-1] if o.request.opening and o.filled_qty)
            last = next(sales, position.orders[0]).request.legs[0].symbol
            earlier = [each for each in history if all(leg.symbol != last for leg in each.legs)]
            found = {id.prefix: position}
            replay_orders(earlier, found, options=True)
            found = await self._with_lapses(found, {last: Decimal(position.held.get(last, 0))})
            position = found[id.prefix]
        return with_held_legs(position), known

    async def _with_lapses(self, found: Found, at_broker: Mapping[str, Decimal]) -> Found:
        secured = {key: each for key, each in found.items() if is_secured(each)}
        if not (shorts := [each for each in secured.values() if contracts_in(each.held)]):
            return found
        since = market_day(min(each.opened_at for each in shorts)) - timedelta(1)
        reported, now = Counter(await self._broker.exercised(since)), self._clock.now()
        return found | {
            key: with_lapses(each, at_broker, reported, now) for key, each in secured.items()
        }

    async def _unknown(self, history: Sequence[BrokerOrder], *, any_ledger: bool) -> Found:
        """The positions that these orders make, and that the ledger lacks. Oldest first."""
        ledger = self._ledger
        groups: dict[tuple[str, int], list[tuple[Purpose, BrokerOrder]]] = {}
        for order in history:
            id, ours = parse_client_id(order.client_id), self._gateway.owner_of(order)
            ledger.reserve_ids(ours or 0)
            if id and (ours or any_ledger) and not (ours and await self._book.recall(ours)):
                groups.setdefault((id.prefix, ours or 0), []).append((id.purpose, order))
        made = {prefix: from_orders(id, seen) for (prefix, id), seen in groups.items()}
        return {prefix: position for prefix, position in made.items() if position}

    async def _after_loss(self) -> Outside | None:
        """For a ledger that is new to the account. It takes what any pounce left open."""
        broker, now = self._broker, self._clock.now()
        # Holdings are read first. A fill between the two reads then looks like the usual lag.
        holdings = await broker.holdings()
        if self._ledger.is_new and not holdings and not await self._has_orders_to_own(now):
            return None
        history = await broker.orders(_BEFORE_ANY_ORDER)
        by_others = (each for each in history if not parse_client_id(each.client_id))
        if any(each.filled_qty and each.updated_at > now for each in by_others):
            holdings = await broker.holdings()  # No lag is allowed for another's fill.
        return await self._restore({each.symbol: each for each in holdings}, history, now)

    async def _restore(
        self, at_broker: Mapping[str, Holding], history: Sequence[BrokerOrder], now: datetime
    ) -> Outside | None:
        free = defaultdict(Decimal, {symbol: each.qty for symbol, each in at_broker.items()})
        if not any(parse_client_id(order.client_id) for order in history):
            self._warn_of_options(free)
            return None
        found = await self._unknown(history, any_ledger=True)
        theirs = replay_orders(history, found, options=True)
        found = await self._with_lapses(found, free)
        theirs |= replay_orders(history, found, options=False)
        found = {prefix: with_held_legs(each) for prefix, each in found.items()}
        for position in self._book.open.values():
            for symbol, qty in position.held.items():
                free[symbol] -= qty
        lately = {order.client_id for order in history if now - order.updated_at < LAG}
        stopped = {order.client_id for order in history if _stopped_lately(order, now)}
        by_hand = {c.symbol: take(free, c.symbol, theirs[c.symbol]) for c in contracts_in(theirs)}
        # The shares that no order explains.
        surplus = defaultdict(Decimal, {s: free[s] - theirs[s] for s in {*free, *theirs}})
        for position in found.values():
            surplus[position.underlying] -= position.held.get(position.underlying, 0)
        since = market_day(now - _SETTLEMENT)
        split = take_splits(live_since(found, since), at_broker, free, surplus, market_day(now))
        found = {key: without_missing_shares(p, free, surplus, now) for key, p in found.items()}
        unsplit = {key: each for key, each in live_since(found, since).items() if key not in split}
        roots = stocks_in_doubt(unsplit, free, theirs, now)
        roots |= {p.underlying for p in unsplit.values() if self._is_unclear(p, free, surplus)}
        clear = await self._matched(unsplit, roots, history, free, surplus)
        found |= clear
        kept: Found = {}
        unclear: set[str] = set()
        # Newest first, and options before shares, since an assignment changes how many are free.
        for prefix in sorted(found, key=lambda each: bool(found[each].contracts))[::-1]:
            position = found[prefix]
            recent = any(order.request.client_id in lately for order in position.orders)
            if position.orders[-1].request.client_id in stopped and is_sold(position):
                kept[prefix] = spot_within(await self._with_strategy(position), ZERO, now)
            elif prefix in split or (prefix in clear and not position.intact):
                kept[prefix] = await self._with_strategy(position)
            elif not (recent or position.unsettled) and self._is_unclear(position, free, surplus):
                unclear.add(position.underlying)
            elif claimed := await self._claim(position, free, surplus, recent=recent):
                kept[prefix] = claimed
        holdings = {s: total for s, qty in free.items() if (total := qty + by_hand.get(s, ZERO))}
        ours_alone = {each.underlying for each in found.values() if theirs[each.underlying] <= 0}
        dust = {
            symbol: qty
            for symbol, qty in holdings.items()
            if symbol in ours_alone and qty > 0
            if (asset := await self._data.asset(symbol)) and not asset.fit(qty)
        }
        self._own({prefix: kept[prefix] for prefix in found if prefix in kept})
        await self._cancel_ownerless_stops(history)
        self._report_unowned(unclear, holdings)
        others = [
            order
            for order in history
            if not self._gateway.owner_of(order)
            if is_live(order) or order.submitted_at > now - 2 * OVERLAP
        ]
        working = tuple(order.client_id for order in others if is_live(order))
        filled = {order.id: filled_of(order) for order in others}
        return Outside(now, holdings, filled, working, dust)

    async def _matched(
        self,
        live: Found,
        roots: set[str],
        history: Sequence[BrokerOrder],
        free: Quantities,
        surplus: Quantities,
    ) -> Found:
        """Those in `roots` that match the broker. What the broken ones hold is no longer `free`."""
        clear: Found = {}
        today = market_day(self._clock.now())
        for root in sorted(roots):
            expiries = await read_expiries(self._broker, self._data, root, live.values(), today)
            if matches := matched(live, expiries, history, free, surplus[root]):
                clear, surplus[root] = clear | matches, ZERO
        for position in (each for each in clear.values() if not each.intact):
            for symbol, qty in position.held.items():
                free[symbol] -= qty
        return clear

    async def _has_orders_to_own(self, now: datetime) -> bool:
        orders = await self._broker.orders(now - _GTC_LASTS)
        return any(is_live(each) or _stopped_lately(each, now) for each in orders)

    def _report_unowned(self, unclear: set[str], holdings: Mapping[str, Decimal]) -> None:
        if unclear:
            self._stop_entries(
                "unclear",
                f"This ledger is new, and pounce's past orders in {', '.join(sorted(unclear))} do "
                "not match what the broker holds. pounce will not close what it cannot tell from "
                "yours, so look for shares that an assignment left.",
            )
        if left := [contract.symbol for contract in contracts_in(holdings)]:
            self._stop_entries(
                "unowned",
                f"This ledger is new to an account that pounce has traded, and no order of "
                f"pounce's explains {', '.join(left)}. They have no exits until you `adopt` them.",
            )

    async def _cancel_ownerless_stops(self, orders: Iterable[BrokerOrder]) -> None:
        """Such as that of adopted shares, which would keep their next owner from selling them."""
        for order in orders:
            owned = self._book.get(self._gateway.owner_of(order) or 0)
            if order.stop and is_live(order) and parse_client_id(order.client_id) and not owned:
                with suppress(BrokerError):  # If it stays, it shows as drift.
                    await self._broker.cancel(order.id)
                symbol = order.legs[0].symbol
                self._stop_entries(
                    f"ownerless-{symbol}",
                    f"The ledger has no position for pounce's stop on {symbol}, so it is being "
                    "cancelled. What it covered has no stop until you `adopt` it.",
                )

    def _warn_of_options(self, held: Quantities) -> None:
        """In an account that pounce has never traded. It may be a first start, so entries go on."""
        if options := ", ".join(contract.symbol for contract in contracts_in(held)):
            self._journal.alarm(
                "unowned",
                f"This ledger is new, and the account holds {options}, which pounce did not "
                "open. They have no exits until you `adopt` them, even if you did so before.",
            )

    def _is_current(self, position: Position) -> bool:
        since = market_day(self._clock.now() - _SETTLEMENT)
        return position.expiry is not None and since <= position.expiry

    def _is_unclear(self, position: Position, free: Quantities, surplus: Quantities) -> bool:
        """Whether it is broken, so would be unwound at once, and the broker shows otherwise."""
        if position.intact or is_secured(position) or not self._is_current(position):
            return False
        root = position.underlying
        remains = surplus[root] or any(free[s] * qty > 0 for s, qty in position.held.items())
        return bool(remains) and (root in position.held or lacks_options(position, free))

    async def _claim(
        self, position: Position, free: Quantities, surplus: Quantities, *, recent: bool
    ) -> Position | None:
        """The position, if the broker still has any of it, which is then no longer `free`."""
        now, root = self._clock.now(), position.underlying
        legs = {leg.symbol for leg in position.legs}
        changed = is_secured(position) or has_rolled(position.orders)
        present = any(free[s] * qty > 0 for s, qty in position.held.items() if changed or s in legs)
        # Contracts that vanished may have become shares that no order explains.
        settled = lacks_options(position, free) and self._is_current(position) and surplus[root]
        working = position.unsettled or position.resting_stops
        if not (present or settled or working or (recent and position.held)):
            return None
        position = await self._with_strategy(position)
        if position.instrument.fractional and not position.keeps_shares:
            if position.qty <= position.unread_fee_qty and not working:
                return None  # It was sold, and only its fee is left in the sums.
            lagging = recent and not present
            position = spot_within(position, position.qty + ZERO if lagging else free[root], now)
            if lagging:
                position = replace(position, kept=None)  # The reconciler will read its fee.
            if not (position.asset and (position.sellable(position.qty) or working)):
                return None
        for symbol, qty in position.held.items():
            # What is missing stays a difference, which the reconciler explains or calls drift.
            take(free, symbol, 0 if settled and symbol == root else qty)
        if settled:
            free[root] -= position.shares + surplus.pop(root)
        return position

    async def _with_strategy(self, position: Position) -> Position:
        """With its lane and signal if the ledger has its decision, and the rules of its asset."""
        decision = (await self._ledger.read.decisions([position.id])).get(position.id)
        policy = self._policy()
        root, signal = position.underlying, None
        if decision and decision.symbol == root and policy.has(decision.lane):
            strategy, signal = policy.strategy(decision.lane), decision.signal
        else:
            strategy = _likeliest(policy, position)
        plan = strategy.exit_plan
        if is_secured(position) and not plan.secured:  # Its lane is off. It is held as it is.
            plan = ExitPlan(secured=True, wheel=position.shares > 0)
        position = replace(position, lane=strategy.name, exit_plan=plan, signal=signal)
        if position.opened_legs and position.shares > 0 and not position.keeps_shares:
            # A put that is not a wheel's was assigned, so its shares are to be sold.
            position = replace(position, legs=position.opened_legs, opened_legs=(), basis=None)
        if position.instrument.fractional and not position.keeps_shares:
            position = replace(position, asset=await self._data.asset(root))
        begun = with_last_exit(position)
        dropped = self._latches.halted and begun.closing and not begun.closing.purpose.survives_kill
        return position if dropped and position.held else begun

    def _own(self, found: Found) -> None:
        ledger, named = self._ledger, []
        for prefix, position in found.items():
            if not position.id or self._book.get(position.id):  # It keeps its number, if free.
                ledger.reserve_ids(int(prefix.rpartition("-")[2]) - 1)
                position = replace(position, id=ledger.next_id())
                self._gateway.inherit(prefix, position.id)
            id, reason = position.id, "restored from its orders at the broker"
            title = f"{describe(position.legs)} ×{qty_text(position.qty or position.approved_qty)}"
            status = Status.CLOSED if position.finished else Status.FILLED
            for listener in self.listeners:
                listener(id, reason)
            row = LogRow(id, position.opened_at, position.lane, status, title, reason, "pounce", "")
            ledger.add_to_log(row, if_absent=True)
            ledger.set_status(id, status, reason)
            self._journal.note("position", f"{title} {reason}", id)
            if position.finished:
                position = replace(position, closed_at=position.orders[-1].at)
            else:
                named.append(f"#{id} {title}")
            self._book.put(position)
        if found:
            owned = f"pounce owns these again, and their exits run: {'; '.join(named)}."
            self._stop_entries(
                "restored",
                "The broker has orders of pounce's that the ledger lacked, so the ledger was lost, "
                f"reset or is an older copy. {owned if named else 'Their positions are closed.'} "
                "If another pounce is running on this account, stop it.",
            )

    def _stop_entries(self, key: str, text: str) -> None:
        self._latches.set("pause", "the ledger did not know all that the account holds")
        text = f"{text} Entries are paused: check `positions`, then `resume`."
        self._journal.alarm(key, text, again_s=0)
