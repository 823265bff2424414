"""Whether what the broker holds is a position's options or shares, as a split would leave them."""

from collections.abc import Iterable, Mapping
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


def has_split_shares(positions: Iterable[Position], holding: Holding | None) -> bool:
    """Whether the broker holds another number of their shares, for the same cost."""
    owners = [p for p in positions if p.shares > 0 and p.instrument.has_corporate_actions]
    if not (holding and owners):
        return False
    ratio = holding.qty / sum(each.shares for each in owners)
    cost_usd = sum(each.shares * (each.share_price or each.entry_price) for each in owners)
    return (
        abs(ratio - 1) > SAME_COST * 5 and abs(holding.cost_usd - cost_usd) <= cost_usd * SAME_COST
    )


def split_contracts(
    held: Mapping[str, Qty], free: Mapping[str, Decimal], today: date
) -> dict[str, Qty]:
    """What a split has made of the live options, if all are gone and some are free in a new form.

    The rest can have been assigned.
    """
    live = {c.symbol: held[c.symbol] for c in contracts_in(held) if c.expiry >= today}
    if any(map(free.get, live)):
        return {}

    def shown(new: Mapping[str, Qty]) -> Decimal:
        parts = (Decimal(free.get(symbol, 0)) / qty for symbol, qty in new.items() if qty)
        return sum((min(part, Decimal(1)) for part in parts if part > 0), ZERO)

    likeliest = max((after_split(live, ratio) for ratio in OPTION_RATIOS), key=shown)
    return likeliest if shown(likeliest) else {}


def after_split(held: Mapping[str, Qty], ratio: Decimal) -> dict[str, Qty]:
    return {
        after.symbol: held[contract.symbol] * times
        for contract in contracts_in(held)
        for after, times in [adjusted_contract(contract, ratio)]
    }
