"""Books a split that the broker has carried out. It moves no cash, and changes no owner."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date
from decimal import Decimal

from engine.common.clock import Clock
from engine.domain.broker import BrokerOrder, Holding
from engine.domain.calendar import market_day
from engine.domain.contract import SHARES_PER_CONTRACT, Right, contract_of, underlying_of
from engine.domain.event import ADJUSTED
from engine.domain.legs import CENT, ZERO, contracts_in, describe
from engine.domain.position import Adjustment, Position
from engine.domain.quantity import Qty, exact, qty_text
from engine.domain.split import (
    USUAL_RATIOS,
    adjusted_contract,
    in_new_units,
    splits_into,
    stock_behind,
    with_contracts,
)
from engine.execution.book import PositionBook
from engine.execution.explain import Explanation, Gone, OutsideFill
from engine.execution.outside import Outside
from engine.execution.split_matching import (
    OPTION_RATIOS,
    after_split,
    ratio_of_what_is_left,
)
from engine.execution.split_records import RecordedSplit, recorded_split
from engine.ledger.journal import Journal

_COST_TOLERANCE = 0.02

_Quantities = dict[str, Decimal]


class SplitBooker:
    def __init__(
        self,
        clock: Clock,
        journal: Journal,
        book: PositionBook,
        apply: Callable[[Explanation], None],
    ) -> None:
        self._apply = apply
        self._clock = clock
        self._book = book
        self._journal = journal
        self._before: Mapping[str, Holding] = {}

    def book(
        self, at_broker: Mapping[str, Holding], known: Outside, foreign: list[BrokerOrder]
    ) -> Outside:
        """Returns what is not ours, as it stands after any split."""
        outside = known.holdings
        positions = self._book.open.values()
        can_split = (each for each in positions if each.instrument.has_corporate_actions)
        stocks = {stock_behind(each.underlying) for each in can_split}
        fills = known.new_fills(foreign)
        sales = [each for each in fills if each.qty < 0 and each.symbol in stocks]
        # A contract that is new to the books may be one of ours, closed by hand since its split.
        on_books = {*outside, *(symbol for each in positions for symbol in each.held)}
        new = [each for each in fills if contract_of(each.symbol) and each.symbol not in on_books]
        held = _before_fills(at_broker, new)
        # A roll by hand can look just like a split.
        traded = {underlying_of(fill.symbol) for fill in fills if fill not in (*sales, *new)}
        for symbol in sorted(stocks - traded):
            outside, ratio = self._options(symbol, held, outside)
            sold = [each for each in sales if each.symbol == symbol]
            holding = _before_sales(at_broker.get(symbol), sold)
            # An assignment gives the same shares before a split as after, so it is booked after.
            shares, assigned = self._owed(symbol, held, outside)
            if ratio and shares * ratio + assigned == (holding.qty if holding else 0):
                old = {each.id: each.held.get(symbol, 0) for each in self._positions(symbol)}
                outside = self._put_shares(old, ratio, shares * ratio, symbol, holding, outside)
            elif holding:
                outside = self._shares(holding, outside)
            else:
                self._paid_in_cash(symbol)
        self._before = at_broker
        return replace(known, holdings=outside)

    def book_recorded(
        self, at_broker: Mapping[str, Holding], known: Outside, reported: Mapping[str, int]
    ) -> Outside:
        """Like `book`, for a split that only the broker's record of exercises shows."""
        outside = known.holdings
        for symbol in sorted({each.underlying for each in self._book.open.values()}):
            positions, holding = self._positions(symbol), at_broker.get(symbol)
            expected = outside.get(symbol, ZERO) + sum(p.held.get(symbol, 0) for p in positions)
            actual = holding.qty if holding else ZERO
            if split := recorded_split(positions, at_broker, reported, expected, actual):
                self._put_recorded(split)
                held = {each.id: each.held.get(symbol, 0) for each in self._positions(symbol)}
                actual -= split.new_shares
                outside = self._put_shares(held, split.ratio, actual, symbol, holding, outside)
        return replace(known, holdings=outside)

    def _put_recorded(self, split: RecordedSplit) -> None:
        self._apply(
            Explanation({}, [(x.position, each) for x in split.gone for each in x.exercise])
        )
        # A contract that expired before any that is on record may have gone before the split.
        for id in sorted(
            {x.position for x in split.gone if x.contract.expiry >= split.first_expiry}
        ):
            position = self._book.open[id]
            if left := {c.symbol: position.held[c.symbol] for c in contracts_in(position.held)}:
                self._put_contracts(position, left, split.ratio)

    def _positions(self, symbol: str) -> list[Position]:
        """After an uneven split a position has another root, and may still hold the shares."""
        return [p for p in self._book.open.values() if stock_behind(p.underlying) == symbol]

    def _paid_in_cash(self, symbol: str) -> None:
        """A reverse split can leave less than one share. No reply says what was paid for it."""
        for position in self._positions(symbol):
            ratio, qty = position.unadjusted_ratio, position.qty
            if position.asset and qty and ratio < 1 and not position.asset.fit(qty * ratio):
                change = Adjustment(
                    "split", symbol, -qty, (qty * position.entry_price).quantize(CENT)
                )
                self._put(position, [change], "its shares were paid for in cash, booked at cost")

    def _shares(self, holding: Holding, outside: _Quantities) -> _Quantities:
        symbol, today = holding.symbol, market_day(self._clock.now())
        # A split takes effect before the open, so an exit may have filled in the new shares since.
        filled = {each.id: _filled_on(today, each, symbol) for each in self._positions(symbol)}
        booked = self._shares_before({}, holding, outside)
        if booked is None and any(filled.values()):
            booked = self._shares_before(filled, holding, outside)
        return outside if booked is None else booked

    def _owed(
        self, symbol: str, at_broker: Mapping[str, Holding], outside: _Quantities
    ) -> tuple[Decimal, Decimal]:
        """The shares on the books, and those that the short options that have gone would add."""
        today, held = market_day(self._clock.now()), defaultdict(Decimal, outside)
        for position in self._positions(symbol):
            for name, qty in position.held.items():
                held[name] += qty
        assigned = ZERO
        for each in contracts_in(held):
            left = at_broker[each.symbol].qty if each.symbol in at_broker else ZERO
            if each.underlying == symbol and each.expiry >= today and held[each.symbol] < left <= 0:
                sign = 1 if each.right is Right.PUT else -1
                assigned += sign * SHARES_PER_CONTRACT * (left - held[each.symbol])
        return held[symbol], assigned

    def _shares_before(
        self, filled: Mapping[int, Qty], holding: Holding, outside: _Quantities
    ) -> _Quantities | None:
        """Book a split that came before these fills, by position. None if there was no split."""
        symbol, theirs = holding.symbol, outside.get(holding.symbol, ZERO)
        held = {p.id: p.held.get(symbol, 0) - filled.get(p.id, 0) for p in self._positions(symbol)}
        owners = [each for each in self._positions(symbol) if held[each.id]]
        expected, actual = theirs + sum(held.values()), holding.qty - sum(filled.values())
        # Two shares that split 5 for 4 are still two, with cash for the half.
        if not (owners and expected and holding.qty) or (theirs and expected == actual):
            return None
        ratio = self._share_ratio(holding, expected, actual, owners, held)
        if ratio is None:
            return None
        return self._put_shares(held, ratio, actual, symbol, holding, outside)

    def _put_shares(
        self,
        held: Mapping[int, Qty],
        ratio: Decimal,
        actual: Decimal,
        symbol: str,
        holding: Holding | None,
        outside: _Quantities,
    ) -> _Quantities:
        """Divide the `actual` new shares by what each position `held` of the old ones."""
        owners = [each for each in self._positions(symbol) if held[each.id]]
        theirs = round(outside.get(symbol, ZERO) * ratio, 9)
        left = actual - theirs
        price = ZERO
        if holding and holding.qty:
            price = abs((holding.value_usd or holding.cost_usd) / holding.qty)
        for position in owners:
            old = held[position.id]
            new = left if position is owners[-1] else round(old * ratio, 9)
            left -= new
            in_lieu_usd = ((old * ratio - new) * price).quantize(CENT)  # for a part of a share
            change = Adjustment("split", symbol, exact(new - old), in_lieu_usd)
            # A position that has options is rescaled with them.
            after = in_new_units(position, ratio) if position.only_has_shares else position
            self._put(after, [change], f"{qty_text(old)} shares are now {qty_text(exact(new))}")
        return outside | {symbol: theirs} if theirs else outside

    def _share_ratio(
        self,
        holding: Holding,
        expected: Decimal,
        actual: Decimal,
        owners: list[Position],
        held: Mapping[int, Qty],
    ) -> Decimal | None:
        """The quantity alone proves nothing. The cost of a share must have moved the other way."""
        before = self._before.get(holding.symbol)
        if before and before.qty == expected:
            old_cost = before.cost_usd / before.qty
        else:
            alike = [(p, held[p.id]) for p in owners if held[p.id] * expected > 0]
            paid_usd = sum((qty * _cost_of_one(p, holding.symbol, qty) for p, qty in alike), ZERO)
            old_cost = paid_usd and paid_usd / sum(qty for _, qty in alike)
        if old_cost <= 0 or (cost := holding.cost_usd / holding.qty) <= 0:
            return None

        def miss(ratio: Decimal) -> float:
            return abs(math.log(cost * ratio / old_cost))

        # Shares that are not ours blur the cost, which matters less once the price has split.
        seen = owners[0].unadjusted_ratio
        if seen != 1 and splits_into(expected, seen, actual) and miss(seen) < miss(Decimal(1)):
            return seen
        ratio = min(
            (r for r in USUAL_RATIOS if splits_into(expected, r, actual)), key=miss, default=None
        )
        return ratio if ratio and miss(ratio) <= _COST_TOLERANCE else None

    def _options(
        self, symbol: str, at_broker: Mapping[str, Holding], outside: _Quantities
    ) -> tuple[_Quantities, Decimal | None]:
        """Every live contract on the underlying, ours or not, must have changed in the same way.

        Returns what is not ours, and the ratio of any split that left contracts for 100 shares.
        """
        today = market_day(self._clock.now())

        def live(held: Mapping[str, Qty]) -> dict[str, Qty]:
            return {
                contract.symbol: held[contract.symbol]
                for contract in contracts_in(held)
                if held[contract.symbol] and contract.expiry >= today
                if symbol in (contract.underlying, stock_behind(contract.symbol))
            }

        owners = [each for each in self._positions(symbol) if live(each.held)]
        expected: dict[str, Qty] = defaultdict(int, live(outside))
        for position in owners:
            for name, qty in live(position.held).items():
                expected[name] += qty
        expected, actual = live(expected), live({s: each.qty for s, each in at_broker.items()})
        if not owners or expected == actual:
            return outside, None
        ratio = next((r for r in OPTION_RATIOS if after_split(expected, r) == actual), None)
        theirs = live(outside)
        if not actual:  # All were assigned, so only the price and the shares can show a split.
            ratio, stock = owners[0].unadjusted_ratio, at_broker.get(symbol)
            shares = sum(self._owed(symbol, at_broker, outside))
            if ratio == 1 or ratio % 1 or not stock or stock.qty != shares * ratio:
                return outside, None
        if ratio is not None:
            theirs_now = after_split(theirs, ratio)
        else:
            ours = {name: qty - theirs.get(name, 0) for name, qty in expected.items()}
            new = {name: qty for name, qty in actual.items() if name not in theirs}
            if (ratio := ratio_of_what_is_left(live(ours), actual, new)) is None:
                return outside, None
            claimed = after_split(ours, ratio)
            theirs_now = {
                name: rest
                for name, qty in actual.items()
                if (rest := qty - claimed.get(name, 0)) * qty > 0
            }
        for position in owners:
            if len(owners) == 1 and not theirs:
                position = _with_puts_assigned_first(position, ratio, at_broker)
            self._put_contracts(position, live(position.held), ratio)
        kept = {name: qty for name, qty in outside.items() if name not in theirs}
        kept |= {name: Decimal(qty) for name, qty in theirs_now.items()}
        return kept, None if ratio % 1 else ratio

    def _put_contracts(self, position: Position, old: Mapping[str, Qty], ratio: Decimal) -> None:
        after = with_contracts(position, ratio)
        changes = [(name, -qty) for name, qty in old.items()] + [*after_split(old, ratio).items()]
        adjustments = [Adjustment("split", name, qty, ZERO) for name, qty in changes]
        self._put(after, adjustments, f"its contracts are now {describe(after.legs)}")

    def _put(self, position: Position, changes: list[Adjustment], what: str) -> None:
        self._journal.note("position", f"{ADJUSTED} for a split: {what}", position.id)
        position = replace(position, adjustments=(*position.adjustments, *changes))
        self._book.put(position.with_entry_ended("its stock has split"))


def _before_fills(at_broker: Mapping[str, Holding], fills: list[OutsideFill]) -> dict[str, Holding]:
    """The holdings with the quantities that they had before these fills."""
    held = dict(at_broker)
    for fill in fills:
        holding = held.get(fill.symbol, Holding(fill.symbol, ZERO, ZERO, None))
        held[fill.symbol] = replace(holding, qty=holding.qty - fill.qty)
    return held


def _before_sales(holding: Holding | None, sales: list[OutsideFill]) -> Holding | None:
    """As it was before sales by hand. If none is left, their price stands in for its cost."""
    if not sales:
        return holding
    qty = (holding.qty if holding else ZERO) - sum(each.qty for each in sales)
    cost = holding.cost_usd / holding.qty if holding and holding.qty else sales[0].price
    return Holding(sales[0].symbol, qty, cost * qty, sales[0].price * qty)


def _filled_on(day: date, position: Position, symbol: str) -> Qty:
    """The signed quantity of a symbol filled by the position's stops and that day's exits."""
    return sum(
        leg.signed_ratio * order.filled_qty
        for order in position.orders
        if order.is_stop or (not order.request.opening and market_day(order.sent_at) == day)
        for leg in order.request.legs
        if leg.symbol == symbol
    )


def _cost_of_one(position: Position, symbol: str, held: Qty) -> Decimal:
    """The cost of one of the shares that it bought or was delivered, and `held` before a split."""
    if position.asset:
        return position.entry_price
    sign = 1 if held > 0 else -1
    changes = [
        (each.qty, each.cash_usd)
        for each in position.adjustments
        if each.symbol == symbol and (each.cause == "split" or each.qty * sign > 0)
    ]
    buys = (each for each in position.entries if each.request.legs[0].symbol == symbol)
    changes += [(each.filled_qty, each.cash_usd) for each in buys]
    qty = sum(qty for qty, _ in changes)
    return -sum((cash_usd for _, cash_usd in changes), ZERO) / qty if qty else ZERO


def _with_puts_assigned_first(
    position: Position, ratio: Decimal, at_broker: Mapping[str, Holding]
) -> Position:
    """With the puts that were assigned before the split, if their new strike is rounded.

    The cost of the shares then shows at which of the two strikes they were bought.
    """
    shares = at_broker.get(position.underlying)
    for put in (each for each in contracts_in(position.held) if each.right is Right.PUT):
        new, times = adjusted_contract(put, ratio)
        left = at_broker[new.symbol].qty / times if new.symbol in at_broker else ZERO
        gone = left - position.held[put.symbol]
        if not (shares and shares.qty and left <= 0 < gone and gone % 1 == 0):
            continue
        cost = shares.cost_usd / shares.qty
        if abs(cost - put.strike / times) < abs(cost - new.strike):
            changes = Gone(position.id, put, -int(gone), int(gone)).exercise
            position = replace(position, adjustments=(*position.adjustments, *changes))
    return position
