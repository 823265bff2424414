"""What any legs are worth at expiry, and so their maximum loss, collateral and price bounds.

A payoff is linear between strikes. Its extremes therefore lie at zero or at a strike, unless it
keeps rising or falling above the highest strike.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property, lru_cache

from engine.domain.contract import SHARES_PER_CONTRACT, Contract, Right
from engine.domain.instrument import Instrument, instrument_of
from engine.domain.legs import ZERO, Held, Legs, holdings
from engine.domain.quantity import Qty


@dataclass(frozen=True)
class Payoff:
    """Of holdings in one underlying, before their premium. None always means unbounded."""

    held: tuple[tuple[Instrument, Qty], ...]

    def value_usd(self, spot: Decimal) -> Decimal:
        """At expiry, with the underlying at `spot`."""
        values = (qty * each.multiplier * each.expiry_price(spot) for each, qty in self.held)
        return sum(values, ZERO)

    @cached_property
    def strikes(self) -> tuple[Decimal, ...]:
        return tuple(sorted({contract.strike for contract in self._options}))

    @cached_property
    def multiplier(self) -> int:
        """The dollars in one point of its net price."""
        return max((each.multiplier for each, _ in self.held), default=1)

    @cached_property
    def min_value_usd(self) -> Decimal | None:
        return None if self._final_slope < 0 else min(self._corner_values_usd)

    @cached_property
    def max_value_usd(self) -> Decimal | None:
        return None if self._final_slope > 0 else max(self._corner_values_usd)

    @property
    def price_bounds(self) -> tuple[Decimal | None, Decimal | None]:
        """The lowest and the highest net price that it can be worth at expiry."""
        low, high = self.min_value_usd, self.max_value_usd
        return (
            None if low is None else low / self.multiplier,
            None if high is None else high / self.multiplier,
        )

    def max_loss_usd(self, price: Decimal) -> Decimal | None:
        """If it is opened at this net price."""
        least_usd = self.min_value_usd
        return None if least_usd is None else price * self.multiplier - least_usd

    def max_gain_usd(self, price: Decimal) -> Decimal | None:
        most_usd = self.max_value_usd
        return None if most_usd is None else most_usd - price * self.multiplier

    @cached_property
    def collateral_usd(self) -> Decimal | None:
        """What Alpaca holds against the options: the worst loss of each expiry, before premium.

        A call that shares cover takes none. None if a call or a share is sold uncovered.
        """
        shares = sum(qty for each, qty in self.held if each.expiry is None)
        by_expiry: defaultdict[date, dict[Contract, Qty]] = defaultdict(dict)
        for contract, qty in self._options.items():
            by_expiry[contract.expiry][contract] = qty
        total_usd = ZERO
        for options in by_expiry.values():
            shares -= SHARES_PER_CONTRACT * _remove_covered_calls(options)
            rest = payoff_of({contract.symbol: qty for contract, qty in options.items()})
            total_usd += max(-(rest.min_value_usd or ZERO), ZERO)
        return None if shares < 0 else total_usd

    def stock_usd(self, spot: Decimal) -> Decimal:
        """What its shares are worth, with what those cost that its uncovered puts may deliver."""
        puts = {each: qty for each, qty in self._options.items() if each.right is Right.PUT}
        strike = max((each.strike for each, qty in puts.items() if qty < 0), default=ZERO)
        shares = sum(qty for each, qty in self.held if each.expiry is None)
        return shares * spot + max(-sum(puts.values()), 0) * SHARES_PER_CONTRACT * strike

    @cached_property
    def _options(self) -> dict[Contract, Qty]:
        return {each.contract: qty for each, qty in self.held if each.contract}

    @cached_property
    def _corner_values_usd(self) -> tuple[Decimal, ...]:
        return tuple(self.value_usd(spot) for spot in (ZERO, *self.strikes))

    @cached_property
    def _final_slope(self) -> Decimal:
        """The dollars gained for each dollar that the underlying rises past the highest strike."""
        return self.value_usd(max(self.strikes, default=ZERO) + 1) - self._corner_values_usd[-1]


def _remove_covered_calls(options: dict[Contract, Qty]) -> Qty:
    """Take out the short calls that no long call offsets, lowest strike first, and count them."""
    calls = sorted(contract for contract in options if contract.right is Right.CALL)
    left = needed = max(-sum(options[call] for call in calls), 0)
    for call in calls:
        covered = min(max(-options[call], 0), left)
        options[call] += covered
        left -= covered
    return needed


def payoff_of(legs: Legs | Held) -> Payoff:
    """Of one unit of some legs, or of signed quantities by symbol."""
    held = legs if isinstance(legs, Mapping) else holdings(legs)
    return _payoff(tuple(held.items()))


@lru_cache(maxsize=256)  # One decision asks about the same legs ten times.
def _payoff(held: tuple[tuple[str, Qty], ...]) -> Payoff:
    return Payoff(tuple((instrument_of(symbol), qty) for symbol, qty in held))
