"""Whether what the broker holds is a position's options or shares, as a split would leave them."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from engine.domain.broker import Holding
from engine.domain.legs import ZERO, contracts_in
from engine.domain.position import Position
from engine.domain.quantity import Qty
from engine.domain.split import USUAL_RATIOS, adjusted_contract

SAME_COST = Decimal("0.02")  # Two costs within this share of each other are taken for one.
OPTION_RATIOS = tuple(dict.fromkeys(r if r % 1 == 0 else Decimal("0.5") for r in USUAL_RATIOS))


def ratio_of_what_is_left(
    ours: Mapping[str, Qty], actual: Mapping[str, Qty], new: Mapping[str, Qty]
) -> Decimal | None:
    """When legs were also assigned or closed: all of ours are gone, and some are back as split.

    Only a part of a leg may be back, if it is `new` to the account.
    """
    if not ours.keys().isdisjoint(actual):
        return None

    def found(ratio: Decimal) -> tuple[int, int]:
        split = after_split(ours, ratio).items()
        whole = sum(actual.get(name) == qty for name, qty in split)
        return whole, sum(0 < Decimal(new.get(name, 0)) / qty < 1 for name, qty in split)

    return max((each for each in OPTION_RATIOS if any(found(each))), key=found, default=None)


def has_split_shares(position: Position, at_broker: Mapping[str, Holding]) -> bool:
    """Whether the broker holds another number of its shares, for the same cost."""
    holding, qty = at_broker.get(position.underlying), position.qty
    has_shares = position.instrument.has_corporate_actions and not position.contracts
    if not (holding and qty and has_shares) or holding.qty == qty:
        return False
    ratio, cost_usd = holding.qty / qty, qty * (position.share_price or position.entry_price)
    return (
        abs(ratio - 1) > SAME_COST * 5 and abs(holding.cost_usd - cost_usd) <= cost_usd * SAME_COST
    )


def split_contracts(position: Position, free: dict[str, Decimal], today: date) -> dict[str, Qty]:
    """What a split has made of its options, if all are gone and are free in their new form.

    Beside long options that show the split, short ones may be missing: they can have been assigned.
    """
    held = {c.symbol: position.held[c.symbol] for c in contracts_in(position.held)}
    if any(free.get(c.symbol) or c.expiry < today for c in contracts_in(held)):
        return {}
    longs = {} if position.shares else {symbol: qty for symbol, qty in held.items() if qty > 0}
    for ratio in OPTION_RATIOS:
        if all(
            free.get(s, ZERO) / qty >= 1 for s, qty in after_split(longs or held, ratio).items()
        ):
            return after_split(held, ratio)
    return {}


def after_split(held: Mapping[str, Qty], ratio: Decimal) -> dict[str, Qty]:
    return {
        after.symbol: held[contract.symbol] * times
        for contract in contracts_in(held)
        for after, times in [adjusted_contract(contract, ratio)]
    }
