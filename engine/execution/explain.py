"""Accounts for a difference between our book and the broker's, for one underlying.

Assignments are not on the order stream and reach the broker's activities a day late, so they are
mostly worked out from what the broker holds. A fee in kind is on no fill, so it is read from the
holdings too. What cannot be accounted for is drift.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from decimal import ROUND_CEILING, Decimal
from itertools import accumulate

from engine.domain.contract import SHARES_PER_CONTRACT, Contract, Right, contract_of
from engine.domain.instrument import instrument_of
from engine.domain.legs import CENT, ZERO, contracts_in
from engine.domain.order import State
from engine.domain.position import Adjustment, FeeInKind, Position
from engine.domain.quantity import Qty, down_to, exact, unsigned
from engine.domain.split import stock_behind

# What each position holds, by its id.
_Held = dict[int, defaultdict[str, Qty]]
# The broker's holdings lag its fills, so a first reading may be corrected for this long.
_PROVISIONAL = timedelta(seconds=45)
_FINEST = Decimal("1e-9")
# The fee on each fill is rounded up, and an order does not say how many fills it had.
_FEE_ROUNDING = 100 * _FINEST


@dataclass(frozen=True, slots=True)
class OutsideFill:
    """A fill of an order that we did not send."""

    symbol: str
    qty: Decimal  # signed
    price: Decimal


@dataclass(frozen=True, slots=True)
class Evidence:
    underlying: str
    at_broker: Mapping[str, Decimal]
    outside: Mapping[str, Decimal]  # what was not ours at the last reconciliation
    fills: tuple[OutsideFill, ...]  # since then
    expired: Mapping[date, Decimal | None]  # past expiries, with the underlying's close if known
    spot: Decimal | None
    # Exercises and assignments that the broker has on record and the book does not.
    reported: Mapping[str, int] = field(default_factory=dict)
    halted: bool = False  # by the kill switch


@dataclass(slots=True)
class Explanation:
    outside: dict[str, Decimal]
    adjustments: list[tuple[int, Adjustment]] = field(default_factory=list)
    drift: dict[str, tuple[Decimal, Decimal]] = field(default_factory=dict)  # expected, actual


@dataclass(slots=True)
class Gone:
    """Contracts of ours that the broker no longer shows."""

    position: int
    contract: Contract
    qty: int  # signed as they were held
    exercised: int = 0

    @property
    def shares_each(self) -> int:
        buys = (self.qty > 0) == (self.contract.right is Right.CALL)
        return SHARES_PER_CONTRACT if buys else -SHARES_PER_CONTRACT

    @property
    def exercise(self) -> tuple[Adjustment, ...]:
        """The contracts that were exercised or assigned, and the shares that they became."""
        contract, count = self.contract, self.exercised
        cause, qty = ("exercised", -count) if self.qty > 0 else ("assigned", count)
        shares = stock_behind(contract.symbol), count * self.shares_each, contract.strike
        option = Adjustment(cause, contract.symbol, qty, ZERO)
        return (option, Adjustment.at(cause, *shares)) if count else ()


def differences(
    positions: Iterable[Position], evidence: Evidence
) -> dict[str, tuple[Decimal, Decimal]]:
    """The expected and actual quantity of each symbol on which they differ."""
    expected = _outside_now(evidence)
    for position in positions:
        for symbol, qty in position.held.items():
            expected[symbol] = expected.get(symbol, ZERO) + qty
    both = {
        symbol: (expected.get(symbol, ZERO), evidence.at_broker.get(symbol, ZERO))
        for symbol in sorted({*expected, *evidence.at_broker})
    }
    return {symbol: pair for symbol, pair in both.items() if pair[0] != pair[1]}


def _outside_now(evidence: Evidence) -> dict[str, Decimal]:
    outside = dict(evidence.outside)
    for fill in evidence.fills:
        outside[fill.symbol] = outside.get(fill.symbol, ZERO) + fill.qty
    return outside


def explain(positions: list[Position], evidence: Evidence) -> Explanation:
    result = Explanation(_outside_now(evidence))
    result.drift = differences(positions, evidence)
    # A sale by hand comes last out of shares that may have been called away.
    in_turn = sorted(positions, key=lambda each: _lacks_its_call(each, result))
    held: _Held = {position.id: defaultdict(int, position.held) for position in in_turn}
    _net(held, positions, evidence, result)
    split = max((each.unadjusted_ratio for each in positions), key=lambda r: r != 1, default=1)
    if not _settle_options(held, evidence, result, split):
        _settle_options(held, _without_unlikely_records(evidence), result, split)
    _net(held, positions, evidence, result)
    ours = {leg.symbol for position in positions for leg in position.legs}
    ours.update(symbol for holdings in held.values() for symbol, qty in holdings.items() if qty)
    if any(symbol in ours for symbol in result.drift):
        ours.add(evidence.underlying)  # These shares may be what became of the missing legs.
    for symbol in [symbol for symbol in result.drift if symbol not in ours]:
        result.outside[symbol] = result.drift.pop(symbol)[1]
    result.outside = {symbol: qty for symbol, qty in result.outside.items() if qty}
    return result


def _lacks_its_call(position: Position, result: Explanation) -> bool:
    calls = (each.symbol for each in contracts_in(position.held) if each.right is Right.CALL)
    return position.shares > 0 and any(symbol in result.drift for symbol in calls)


def _expired_worthless(contract: Contract, evidence: Evidence) -> bool:
    close = evidence.expired.get(contract.expiry)
    return bool(close and contract.intrinsic(close) < CENT)


def _without_unlikely_records(evidence: Evidence) -> Evidence:
    """The record of an option that expired worthless may be of an earlier position in it."""
    on_record = contracts_in(evidence.reported)
    worthless = {each.symbol for each in on_record if _expired_worthless(each, evidence)}
    reported = {s: count for s, count in evidence.reported.items() if s not in worthless}
    return replace(evidence, reported=reported)


def _adjust(held: _Held, result: Explanation, id: int, adjustment: Adjustment) -> None:
    held[id][adjustment.symbol] += adjustment.qty
    result.adjustments.append((id, adjustment))


def _bought_since_low(evidence: Evidence, symbol: str) -> Decimal:
    """A purchase by hand does not undo an earlier sale of what was ours: it is the buyer's own."""
    newest_first = (fill.qty for fill in reversed(evidence.fills) if fill.symbol == symbol)
    return max(accumulate(newest_first, initial=ZERO))


def _cover_was_refused(position: Position) -> bool:
    """Whether it owes shares, and the broker would not take its last order."""
    owes = position.held.get(position.underlying, 0) < 0
    return owes and any(o.state is State.REJECTED and not o.broker_id for o in position.orders[-1:])


def _waits_for_a_held_cover(
    position: Position, positions: list[Position], evidence: Evidence
) -> bool:
    """Whether it is to sell shares that the broker has set against those that another position
    owes, which the kill switch keeps from being bought back."""
    symbol = evidence.underlying
    sells = position.closing is not None and symbol not in position.closing.keep
    held_up = evidence.halted and any(each.shares < 0 and not each.closing for each in positions)
    return sells and held_up and evidence.at_broker.get(symbol, ZERO) <= 0


def _net(held: _Held, positions: list[Position], evidence: Evidence, result: Explanation) -> None:
    """The broker nets by symbol, so an opposite trade by anyone closes what we hold.

    Shares bought outright keep their owner while those that an assignment owes can be bought back.
    If the broker refuses that, or the kill switch holds it, they could never be sold, so these are
    netted too.
    """
    spot_ids = {position.id for position in positions if position.asset or position.keeps_shares}
    refused = any(map(_cover_was_refused, positions))
    stuck = (p for p in positions if refused or _waits_for_a_held_cover(p, positions, evidence))
    apart = spot_ids - {position.id for position in stuck if not position.unsettled}
    for id, holdings in held.items():
        for symbol in list(holdings):
            sign = 1 if holdings[symbol] > 0 else -1
            fills = [f for f in evidence.fills if f.symbol == symbol and f.qty * sign < 0]
            volume = sum((fill.qty for fill in fills), ZERO)
            price = sum(f.qty * f.price for f in fills) / volume if volume else None
            if price is None and contract_of(symbol) is None:
                price = evidence.spot
            if price is None:
                continue
            outside = result.outside.get(symbol, ZERO)
            outright = id in spot_ids and sign > 0
            lowest = outside - _bought_since_low(evidence, symbol) if outright else outside
            if (qty := min(unsigned(holdings[symbol]), exact(-sign * lowest))) > 0:
                result.outside[symbol] = outside + sign * qty
                _adjust(
                    held, result, id, Adjustment.at("closed outside", symbol, -sign * qty, price)
                )
            for other, theirs in held.items():
                qty = min(sign * holdings[symbol], -sign * theirs.get(symbol, 0))
                if qty > 0 and apart.isdisjoint((id, other)):
                    _adjust(held, result, id, Adjustment.at("netted", symbol, -sign * qty, price))
                    _adjust(held, result, other, Adjustment.at("netted", symbol, sign * qty, price))


def _gone(held: _Held, result: Explanation) -> list[Gone]:
    missing = {symbol: expected - actual for symbol, (expected, actual) in result.drift.items()}
    gone = []
    for id, holdings in held.items():
        for symbol, qty in holdings.items():
            contract, sign = contract_of(symbol), 1 if qty > 0 else -1
            if contract and (lost := int(min(unsigned(qty), sign * missing.get(symbol, 0)))) > 0:
                gone.append(Gone(id, contract, sign * lost))
                missing[symbol] -= sign * lost
    return gone


def _presume(gone: Gone, evidence: Evidence, new_shares: Decimal) -> bool:
    """Set how many were most likely exercised. False if that cannot be known."""
    contract = gone.contract
    if contract.expiry in evidence.expired:
        close = evidence.expired[contract.expiry]
        reported = min(evidence.reported.get(contract.symbol, 0), abs(gone.qty))
        gone.exercised = abs(gone.qty) if close and contract.intrinsic(close) >= CENT else reported
        return close is not None or reported == abs(gone.qty)
    gone.exercised = abs(gone.qty)
    # A whole spread that vanishes early moves no shares either, and that is no exercise.
    return gone.qty < 0 or bool(new_shares and evidence.spot and contract.intrinsic(evidence.spot))


def _fit_to_shares(gone: list[Gone], evidence: Evidence, unexplained: Decimal) -> Decimal:
    """A short can be assigned out of the money or, less likely, be spared in it.

    Returns the shares that are still unexplained.
    """
    shorts = [each for each in gone if each.qty < 0 and each.contract.expiry in evidence.expired]
    for sparing in False, True:
        for each in shorts:
            wanted = each.exercised + int(unexplained / each.shares_each)
            least = evidence.reported.get(each.contract.symbol, 0) if sparing else each.exercised
            exercised = min(max(wanted, least), abs(each.qty))
            unexplained -= (exercised - each.exercised) * each.shares_each
            each.exercised = exercised
    return unexplained


def _settle_options(held: _Held, evidence: Evidence, result: Explanation, split: Qty) -> bool:
    """Missing options were exercised or expired, if the change in shares bears that out.

    `split` is the ratio of one that is known from prices, and that the book does not have yet.
    Returns False, with nothing booked, if the shares say otherwise.
    """
    gone = _gone(held, result)
    expected, actual = result.drift.get(evidence.underlying, (ZERO, ZERO))
    if not all(_presume(each, evidence, actual - expected) for each in gone):
        return False
    unexplained = actual - expected - sum(each.exercised * each.shares_each for each in gone)
    shares = evidence.at_broker.get(evidence.underlying, ZERO)
    if gone and shares == (shares - unexplained) * split:
        unexplained = ZERO  # They were delivered before it. The next reading books the split.
    unlikely = (each for each in gone if _expired_worthless(each.contract, evidence))
    if unexplained and unexplained == -sum(each.exercised * each.shares_each for each in unlikely):
        return False  # The shares show no sign of these, so no second assignment is presumed.
    # Shares may as well have come from an option that is not ours and has gone too.
    ours_alone = not any(contract_of(s) and result.outside.get(s) for s in result.drift)
    if ours_alone:
        unexplained = _fit_to_shares(gone, evidence, unexplained)
    if unexplained and any(each.exercised for each in gone):
        return False
    for each in gone:
        _settle(held, each, result)
        expected, actual = result.drift.pop(each.contract.symbol, (ZERO, ZERO))
        if expected - each.qty != actual:
            result.drift[each.contract.symbol] = expected - each.qty, actual
    for each in gone:
        if each.contract.expiry in evidence.expired:  # Any that were not ours went with them.
            result.drift.pop(each.contract.symbol, None)
            result.outside.pop(each.contract.symbol, None)
    if not unexplained:
        result.drift.pop(evidence.underlying, None)
    return True


def _settle(held: _Held, gone: Gone, result: Explanation) -> None:
    symbol, sign = gone.contract.symbol, 1 if gone.qty > 0 else -1
    for adjustment in gone.exercise:
        _adjust(held, result, gone.position, adjustment)
    if rest := abs(gone.qty) - gone.exercised:
        _adjust(held, result, gone.position, Adjustment("expired", symbol, -sign * rest, ZERO))


def _fee_may_change(position: Position, now: datetime) -> bool:
    kept, sales = position.kept, (order for order in position.orders if not order.request.opening)
    sold = any(order.filled_qty or not order.settled for order in sales)
    provisional = kept and now - kept.at < _PROVISIONAL and not sold
    return bool(position.unread_fee_qty or provisional)


def highest_fee(position: Position) -> Decimal:
    """The fee in kind on its buys, at the broker's highest rate."""
    fee = position.entered_qty * position.instrument.fee_in_kind
    return fee.quantize(_FINEST, ROUND_CEILING) + _FEE_ROUNDING


def _unsold(position: Position) -> Decimal:
    """What it bought and has not sold, before any fee."""
    return (position.kept.qty if position.kept else ZERO) + Decimal(position.qty)


def read_fees(
    positions: list[Position], evidence: Evidence, now: datetime
) -> tuple[list[Position], Evidence]:
    """Take the fees in kind off our positions and off the outside fills.

    A shortfall at the broker counts as a fee only if the buys' fees could be that large. No reply
    says whose fee was whose, so ours is taken to be the highest, and we never claim what is theirs.
    """
    symbol = evidence.underlying
    if not (max_fee := instrument_of(symbol).max_fee_in_kind):
        return positions, evidence
    theirs = sum((fill.qty for fill in evidence.fills if fill.qty > 0), ZERO)
    payers = [p for p in positions if (p.unread_fee_qty if theirs else _fee_may_change(p, now))]
    bought = sum(each.entered_qty for each in payers)
    read = sum(each.kept.qty for each in payers if each.kept)
    expected, actual = differences(positions, evidence).get(symbol, (ZERO, ZERO))
    left = expected - actual + read
    if not bought + theirs or not 0 <= left <= (bought + theirs) * max_fee:
        return positions, evidence
    fills = list(evidence.fills)
    if theirs:
        highest = max(sum(map(highest_fee, payers), ZERO), left * bought / (bought + theirs))
        unsold = sum(map(_unsold, payers), ZERO)
        their_fee = left - down_to(min(highest, unsold, left), _FINEST)
        largest = max(range(len(fills)), key=lambda at: fills[at].qty)
        fills[largest] = replace(fills[largest], qty=fills[largest].qty - their_fee)
        left -= their_fee
    charged = {}
    # Rates differ by tier, and a position that has sold what it had paid no more than the rest.
    for position in sorted(payers, key=lambda each: _unsold(each) / each.entered_qty):
        share = min(down_to(left * position.entered_qty / bought, _FINEST), _unsold(position))
        fee = exact(left) if position.entered_qty == bought else share
        left, bought = left - fee, bought - position.entered_qty
        at = position.kept.at if position.kept and not position.unread_fee_qty else now
        charged[position.id] = replace(position, kept=FeeInKind(fee, position.entered_qty, at))
    return [charged.get(each.id, each) for each in positions], replace(evidence, fills=tuple(fills))
