"""Finds a split whose contracts have all gone since, so that no holding shows it.

The broker's record of their exercise or assignment does, since it has their new symbols.
"""

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from engine.domain.legs import contracts_in
from engine.domain.position import Position
from engine.domain.split import USUAL_RATIOS, adjusted_contract, splits_into
from engine.execution.explain import Gone


@dataclass(slots=True)
class RecordedSplit:
    ratio: Decimal
    # The contracts that the book has in their old form, and how many were exercised for old shares.
    gone: list[Gone] = field(default_factory=list)
    new_shares: int = 0  # what the rest have delivered since
    first_expiry: date = date.max  # of those on record in their new form


def recorded_split(
    positions: list[Position],
    at_broker: Container[str],
    reported: Mapping[str, int],
    expected: Decimal,
    actual: Decimal,
) -> RecordedSplit | None:
    """The split by which the records lead from the `expected` shares to the `actual` ones."""
    for ratio in USUAL_RATIOS:
        split = _supposing(ratio, positions, at_broker, Counter(reported))
        old = expected + sum(each.exercised * each.shares_each for each in split.gone)
        if split.first_expiry < date.max and splits_into(old, ratio, actual - split.new_shares):
            return split
    return None


def _supposing(
    ratio: Decimal, positions: list[Position], at_broker: Container[str], records: Counter[str]
) -> RecordedSplit:
    split = RecordedSplit(ratio)

    def take(symbol: str, most: int) -> int:
        count = min(records[symbol], most)
        records[symbol] -= count
        return count

    for position in positions:
        in_new_form = {each.symbol for each in position.adjustments if each.cause == "split"}
        for contract in (c for c in contracts_in(position.held) if c.symbol not in at_broker):
            qty = int(position.held[contract.symbol])
            gone = Gone(position.id, contract, qty, take(contract.symbol, abs(qty)))
            if contract.symbol in in_new_form:
                split.new_shares += gone.exercised * gone.shares_each
                continue
            new, times = adjusted_contract(contract, ratio)
            if later := take(new.symbol, (abs(qty) - gone.exercised) * times):
                split.first_expiry = min(split.first_expiry, contract.expiry)
            if ratio % 1:  # It still delivers what 100 old shares have become, for the same cash.
                gone.exercised += later
            else:
                split.new_shares += later * gone.shares_each
            split.gone.append(gone)
    return split
