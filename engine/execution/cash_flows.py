"""The cash that the account's activities, and the changes in its holdings, can have moved."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal

from engine.domain.broker import Activity, Holding
from engine.domain.contract import SHARES_PER_CONTRACT, Contract, Right, contract_of, underlying_of
from engine.domain.instrument import instrument_of
from engine.domain.legs import ZERO, contracts_in
from engine.domain.split import USUAL_RATIOS, adjusted_contract, stock_behind
from engine.execution.valuation import Valued

_FEES_USD = 5  # Fees can be charged before they are on record.
_LARGEST_MOVE = 3  # A ratio that leaves the price this many times off is not that of its split.

_Changes = dict[str, Decimal]  # in quantity, by symbol


def transfers_usd(activities: Sequence[Activity]) -> Decimal:
    return sum((each.cash_usd for each in activities if each.is_transfer), ZERO)


def fill_price(fill: Activity) -> Decimal:
    return -fill.cash_usd / fill.qty / instrument_of(fill.symbol).multiplier


def gain_since_close(
    holdings: Sequence[Holding], activities: Sequence[Activity]
) -> tuple[Decimal, Decimal]:
    """The account's gain, and how far off that may be, from the activities since the close.

    The gain is unknown only on what was held at the close and has been traded since.
    """
    held = {each.symbol: each for each in holdings}
    gains_usd = {symbol: each.day_gain_usd or ZERO for symbol, each in held.items()}
    unknown_usd = ZERO
    for symbol in {each.symbol for each in activities}:
        rows = [each for each in activities if each.symbol == symbol and not each.is_transfer]
        holding = held.get(symbol)
        qty, worth_usd = (holding.qty, holding.value_usd) if holding else (ZERO, ZERO)
        if symbol and worth_usd is not None and sum(each.qty for each in rows) == qty:
            gains_usd[symbol] = worth_usd + sum(each.cash_usd for each in rows)
        else:
            unknown_usd += sum(abs(each.cash_usd) for each in rows)
    return sum(gains_usd.values(), ZERO), unknown_usd


def explained_cash(
    change_usd: Decimal,
    activities: Sequence[Activity],
    before: Mapping[str, Valued],
    after: Mapping[str, Valued],
) -> tuple[Decimal, Decimal]:
    """The change in cash nearest to `change_usd` that activities explain, and its transfers.

    On paper, all but fills can be recorded a day after the cash moved. So the other activities
    may or may not be part of this change, unless the holdings show that they are.
    """
    fills = [each for each in activities if each.qty]
    fills += _settlements(activities, fills, before, after)
    filled_usd, moved_usd = sum((each.cash_usd for each in fills), ZERO), transfers_usd(activities)
    other_usd = sum((each.cash_usd for each in activities), ZERO) - filled_usd - moved_usd
    if moved_usd and abs(filled_usd + moved_usd + other_usd - change_usd) < _FEES_USD:
        return change_usd, moved_usd  # The records add up, so no estimate may take their place.
    low_usd, high_usd = _unrecorded_usd(fills, before, after)
    candidates = [
        (sorted((known_usd + low_usd, change_usd, known_usd + high_usd))[1], transfer_usd)
        for transfer_usd in (moved_usd, ZERO)
        for known_usd in (filled_usd + transfer_usd + other_usd, filled_usd + transfer_usd)
    ]
    return min(candidates, key=lambda each: abs(each[0] - change_usd))


def fills_explain(
    activities: Sequence[Activity], before: Mapping[str, Valued], after: Mapping[str, Valued]
) -> bool:
    """Whether every change in the holdings has its fills on record."""
    return not any(_changes([each for each in activities if each.qty], before, after).values())


def _settlements(
    activities: Sequence[Activity],
    fills: Sequence[Activity],
    before: Mapping[str, Valued],
    after: Mapping[str, Valued],
) -> list[Activity]:
    """The expiries and assignments, as fills, of each stock whose changes they wholly explain."""
    rows = [Activity(a.id, a.cash_usd, False, *a.settled) for a in activities if a.settled]
    left = _changes([*fills, *rows], before, after) if rows else {}
    unexplained = {stock_behind(symbol) for symbol in _whole(left)}
    return [each for each in rows if stock_behind(each.symbol) not in unexplained]


def _after_split(
    changes: _Changes,
    before: Mapping[str, Valued],
    after: Mapping[str, Valued],
    fills: Sequence[Activity],
    stock: str,
    ratio: Decimal,
) -> _Changes:
    """The changes that are left if a stock has split, which itself moves no cash.

    What has been closed since shows a split only in its fills.
    """
    left, was = dict(changes), before.get(stock)
    spots = (each.spot for symbol, each in before.items() if underlying_of(symbol) == stock)
    price = was.price if was else next(filter(None, spots), None)

    def is_split(each: Decimal) -> bool:
        if not (price and price / _LARGEST_MOVE < each * ratio < price * _LARGEST_MOVE):
            return False
        return abs(each * ratio - price) < abs(each - price)

    trades = [(each.qty, is_split(fill_price(each))) for each in fills if each.symbol == stock]
    # More shares at the old price were bought or assigned.
    repriced = is_split(after[stock].price) if stock in after else any(new for _, new in trades)
    if was and repriced:
        left[stock] -= (was.qty + sum(qty for qty, new in trades if not new)) * (ratio - 1)
    filled = {each.symbol for each in fills}
    for contract in contracts_in(before.keys() - after.keys()):
        new, times = adjusted_contract(contract, ratio)
        if contract.underlying == stock and (repriced or new.symbol in (*after, *filled)):
            kept, other = (contract, new) if ratio % 1 else (new, contract)
            left[kept.symbol] = left.get(kept.symbol, ZERO) + left.pop(other.symbol, ZERO) * times
    if ratio % 1 and repriced:  # Its contracts are still for 100 of the old shares.
        left[stock] = round(left[stock] / ratio, 9)
    return left


def _whole(changes: _Changes) -> list[str]:
    """A split pays cash for a part of a share, so such a change is left out."""
    return [symbol for symbol, qty in changes.items() if abs(qty) >= 1]


def _unexplained(changes: _Changes) -> int:
    """How many of them no assignment accounts for."""
    _take_assignments(left := dict(changes))
    return len(_whole(left))


def _take_assignments(changes: _Changes) -> tuple[Decimal, Decimal]:
    """Take out the short options that account exactly for new shares.

    Returns the least and the most cash that assignments moved.
    """
    shorts: defaultdict[str, list[tuple[Contract, Decimal]]] = defaultdict(list)
    for contract in contracts_in(symbol for symbol, qty in changes.items() if qty > 0):
        shares = changes[contract.symbol] * SHARES_PER_CONTRACT
        bought = shares if contract.right is Right.PUT else -shares
        shorts[contract.underlying].append((contract, bought))
    low_usd = high_usd = ZERO
    for stock, gone in shorts.items():
        change = changes.get(stock, ZERO)
        # Shorts of the other right may have been closed meanwhile, and not assigned.
        assigned = [(contract, bought) for contract, bought in gone if bought * change >= 0]
        if sum(bought for _, bought in assigned) != change:
            continue
        cash_usd = -sum((bought * contract.strike for contract, bought in assigned), ZERO)
        if change:
            low_usd, high_usd = low_usd + cash_usd, high_usd + cash_usd
            for symbol in (stock, *(contract.symbol for contract, _ in assigned)):
                del changes[symbol]
        else:  # Puts and calls whose shares cancel out may as well have expired or been closed.
            low_usd, high_usd = low_usd + min(cash_usd, ZERO), high_usd + max(cash_usd, ZERO)
    return low_usd, high_usd


def _changes(
    fills: Sequence[Activity], before: Mapping[str, Valued], after: Mapping[str, Valued]
) -> _Changes:
    """Those in the holdings that neither a fill nor a split accounts for."""
    changes: _Changes = dict.fromkeys((*before, *after, *(fill.symbol for fill in fills)), ZERO)
    for sign, valued in ((-1, before), (1, after)):
        for symbol, each in valued.items():
            changes[symbol] += sign * each.qty
    for fill in fills:
        changes[fill.symbol] -= fill.qty
    for stock in sorted({underlying_of(symbol) for symbol in before if changes[symbol]}):
        splits = (_after_split(changes, before, after, fills, stock, r) for r in USUAL_RATIOS)
        changes = min(changes, *splits, key=_unexplained)
    return changes


def _unrecorded_usd(
    fills: Sequence[Activity], before: Mapping[str, Valued], after: Mapping[str, Valued]
) -> tuple[Decimal, Decimal]:
    """The least and the most cash from holdings that changed with no fill on record.

    That is an expiry, an assignment, a company's action, or a fill whose record is late.
    """
    changes = _changes(fills, before, after)
    low_usd, high_usd = _take_assignments(changes)
    gone = contracts_in(symbol for symbol, qty in changes.items() if qty)
    spots = {underlying_of(symbol): each.spot for symbol, each in after.items()}
    for symbol, qty in changes.items():
        strikes = [c.strike for c in gone if underlying_of(c.symbol) == underlying_of(symbol)]
        prices = [valued[symbol].price for valued in (before, after) if symbol in valued]
        # The holdings may have been read just before a fill.
        prices += [fill_price(fill) for fill in fills if fill.symbol == symbol]
        if contract := contract_of(symbol):
            if symbol not in after and (spot := spots.get(contract.underlying)):
                # Its last mark may be from before a large move of its underlying.
                prices.append(contract.intrinsic(spot))
            prices += [ZERO, max(strikes, default=ZERO) - min(strikes, default=ZERO)]
        else:
            prices += strikes or [ZERO]
        flows_usd = [-qty * price * instrument_of(symbol).multiplier for price in prices]
        low_usd, high_usd = low_usd + min(flows_usd), high_usd + max(flows_usd)
    return low_usd, high_usd
