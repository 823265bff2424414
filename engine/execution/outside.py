"""What is remembered between reconciliations about holdings and orders that are not ours.

That includes dust: what a position has left when the broker would take no order for so little. It
is set aside at no value, so that the position can close, and the next position in that symbol
takes it over and sells it with its own.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal

from engine.domain.broker import BrokerOrder
from engine.domain.legs import ZERO
from engine.domain.position import Adjustment, Position
from engine.domain.quantity import Qty, exact
from engine.execution.explain import OutsideFill

# For each leg of an order: the quantity filled, and that quantity times its price.
Filled = dict[str, tuple[Decimal, Decimal]]


@dataclass(frozen=True, slots=True)
class Outside:
    at: datetime
    holdings: dict[str, Decimal] = field(default_factory=dict)
    filled: dict[str, Filled] = field(default_factory=dict)  # by the broker's order id
    working: tuple[str, ...] = ()  # client ids
    # The part of `holdings` that a position of ours left, since no order can sell so little.
    dust: dict[str, Decimal] = field(default_factory=dict)

    def new_fills(self, orders: Iterable[BrokerOrder]) -> list[OutsideFill]:
        """Oldest first, since a purchase does not undo an earlier sale of what was ours."""
        fills = []
        for order in sorted(orders, key=lambda each: each.updated_at):
            before, after = self.filled.get(order.id, {}), filled_of(order)
            for leg in order.legs:
                old_qty, old_sum = before.get(leg.symbol, (ZERO, ZERO))
                qty, total = after.get(leg.symbol, (ZERO, ZERO))
                if qty > old_qty:
                    price = (total - old_sum) / (qty - old_qty)
                    fills.append(OutsideFill(leg.symbol, leg.side.sign * (qty - old_qty), price))
        return fills


def filled_of(order: BrokerOrder) -> Filled:
    return {
        leg.symbol: (leg.filled_qty, leg.filled_qty * leg.filled_price)
        for leg in order.legs
        if leg.filled_qty and leg.filled_price is not None
    }


def dust_to_move(position: Position, outside: Outside) -> Qty:
    """The dust that the position takes over, or if negative, the dust that it sets aside."""
    if position.asset is None or position.unsettled or position.unread_fee_qty:
        return 0
    if not position.qty:
        # One rebuilt from its orders may have sold dust that the ledger never saw it take over.
        oversold = -position.held.get(position.underlying, 0)
        return oversold if oversold > 0 and not position.asset.fit(oversold) else 0
    if not position.sellable(position.qty) and position.entry_until is None:
        return -position.qty
    return 0 if position.closing else exact(outside.dust.get(position.underlying, ZERO))


def with_dust_moved(position: Position, outside: Outside, qty: Qty) -> tuple[Position, Outside]:
    symbol = position.underlying
    holdings = outside.holdings | {symbol: outside.holdings.get(symbol, ZERO) - qty}
    dust = outside.dust | {symbol: outside.dust.get(symbol, ZERO) - qty}
    adjustments = *position.adjustments, Adjustment("dust", symbol, qty, ZERO)
    return replace(position, adjustments=adjustments), replace(
        outside, holdings=holdings, dust=dust
    )
