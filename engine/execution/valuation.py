"""Checks the broker's figures for its holdings: their marks and their costs.

A mark is checked against what the holding can be worth, and against its underlying.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.brokers.protocols import Broker, BrokerError
from engine.common.clock import Clock
from engine.common.figures import usd
from engine.domain.broker import Holding
from engine.domain.contract import (
    SHARES_PER_CONTRACT,
    Contract,
    Right,
    contract_of,
    underlying_of,
)
from engine.domain.instrument import instrument_of
from engine.domain.legs import CENT, ZERO, Leg, Side, contracts_in, describe
from engine.domain.payoff import payoff_of
from engine.execution.book import PositionBook
from engine.ledger.journal import Journal
from engine.market.option_moves import expected_jump, left_behind

# A jump that nothing else confirms is believed once it has lasted this long.
_DOUBT = timedelta(minutes=15)
# An option has jumped if, beyond what its underlying explains, it moves by this share of its price.
_JUMP, _LEAST_JUMP = Decimal("0.5"), Decimal("0.10")
# Volatility moves every strike, so a move of this share in another option confirms a jump.
_ECHO, _LEAST_ECHO = Decimal("0.25"), Decimal("0.05")
# Marks at the bid and the ask can pass a spread's bounds by this share of its width.
_OVERSHOOT = Decimal("0.1")
_HALF_SPREAD = Decimal("0.005")  # and by this share of its legs' own prices
_REAL_MOVE = Decimal("0.01")  # A smaller move of the underlying confirms no doubted mark.
_DEEP = Decimal("0.03")  # An option worth this share of its strike is taken to be in the money.
_OFF_QUOTE = Decimal("0.02")  # how far the mark of a stock or crypto may be from its quote
_FILLS_BACK = timedelta(days=400)
_FAR = 10  # Prices that are this many times apart are worth a look at the fills.
_NEAR = 2
_HUNDRED = Decimal(SHARES_PER_CONTRACT)

Prices = dict[str, Decimal]  # for one share, by symbol


@dataclass(frozen=True, slots=True)
class Valued:
    """A holding's price for one share, as last believed."""

    qty: Decimal
    price: Decimal
    spot: Decimal | None  # its underlying's price at the time
    at: datetime
    misquote: Decimal | None = None  # its quote over its price, if the mark was believed instead


def value_usd(valued: Mapping[str, Valued]) -> Decimal:
    return sum(
        (v.qty * v.price * instrument_of(symbol).multiplier for symbol, v in valued.items()), ZERO
    )


def same_quantities(marks: dict[str, Valued], held: dict[str, Valued]) -> bool:
    return {s: each.qty for s, each in marks.items()} == {s: each.qty for s, each in held.items()}


def price_of(holding: Holding, usd: Decimal) -> Decimal:
    return usd / holding.qty / instrument_of(holding.symbol).multiplier


@dataclass(frozen=True, slots=True)
class Valuation:
    before: Mapping[str, Valued]
    spots: Prices
    now: datetime
    options_trade: bool
    tolerance_usd: Decimal  # a smaller move is not worth doubting
    closed: Prices = field(default_factory=dict)  # the fills of what has gone since `before`

    def of(self, holdings: Iterable[Holding]) -> dict[str, Valued]:
        """Options of one underlying, expiry and right are judged together."""
        groups: defaultdict[object, list[Holding]] = defaultdict(list)
        marks: Prices = {}
        for holding in holdings:
            if holding.qty:
                c = contract_of(holding.symbol)
                groups[(c.root, c.expiry, c.right) if c else holding.symbol].append(holding)
                usd = holding.value_usd
                marks[holding.symbol] = (
                    self._last_price(holding) if usd is None else price_of(holding, usd)
                )
        misquoted = {
            symbol: marks[symbol]
            for symbol in self.spots.keys() & groups.keys()
            if self._is_misquoted(groups[symbol], marks)
        }
        judge = replace(self, spots=self.spots | misquoted)
        shares = [s for s in marks if not contract_of(s)]
        valued = {s: judge._judged(groups.pop(s), marks)[s] for s in shares}
        # Options follow the price that is believed of their shares, so that a hedge stays one.
        prices = {s: each.price for s, each in valued.items() if each.price > 0}
        judge = replace(self, spots=self.spots | prices)
        for group in groups.values():
            valued |= judge._judged(group, marks)
        return valued | {
            s: replace(valued[s], misquote=self.spots[s] / mark) for s, mark in misquoted.items()
        }

    def _is_misquoted(self, group: list[Holding], marks: Prices) -> bool:
        """A quote that was already wrong, and has moved as the mark has, bears the mark out."""
        symbol = group[0].symbol
        mark, quote, known = marks[symbol], self.spots[symbol], self.before.get(symbol)
        if mark <= 0 or abs(mark - quote) <= mark * _OFF_QUOTE:
            return False
        if known and known.misquote and abs(mark - quote / known.misquote) <= mark * _OFF_QUOTE:
            return True
        return self._judged(group, marks)[symbol].price == mark

    def _last_price(self, holding: Holding) -> Decimal:
        known = self.before.get(holding.symbol)
        if known is None:
            return self._first_price(holding)
        if holding.value_usd is None or contract_of(holding.symbol):
            return known.price
        # A split changes the quantity and the price, and leaves the value as it was.
        mark = price_of(holding, holding.value_usd)
        return min(known.price, known.price * known.qty / holding.qty, key=lambda p: abs(p - mark))

    def _first_price(self, holding: Holding) -> Decimal:
        """Assigned shares cost their strike, and the option's price had the rest of their value."""
        cost = price_of(holding, holding.cost_usd)
        options = [c for c in contracts_in(self.before) if c.underlying == holding.symbol]
        if holding.value_usd is None or not options:
            return cost
        option = min(options, key=lambda each: abs(each.strike - cost))
        premium = self.before[option.symbol].price
        implied = option.strike + (premium if option.right is Right.CALL else -premium)
        mark = price_of(holding, holding.value_usd)
        return min(cost, implied, key=lambda each: abs(each - mark))

    def _judged(self, group: list[Holding], marks: Prices) -> dict[str, Valued]:
        first = group[0].symbol
        spot, is_option = self.spots.get(underlying_of(first)), contract_of(first) is not None

        def worth_usd(prices: Prices) -> Decimal:
            return sum(
                (h.qty * prices[h.symbol] * instrument_of(h.symbol).multiplier for h in group), ZERO
            )

        last = {h.symbol: self._last_price(h) for h in group}
        moved = abs(worth_usd(marks) - worth_usd(last)) > self.tolerance_usd
        if not is_option:
            doubted = spot is not None and abs(marks[first] - spot) > spot * _OFF_QUOTE
            # If the quote has moved further than the mark, it is the quote that stands alone.
            doubted &= abs(marks[first] - last[first]) > abs((spot or ZERO) - last[first])
            if doubted and spot and marks[first] > 0:
                by_mark, by_quote = (self._misfit(first, p, marks) for p in (marks[first], spot))
                doubted = 2 * by_mark >= by_quote
        else:
            shut = not self.options_trade and all(h.symbol in self.before for h in group)
            jumped = any(self._jumped(h.symbol, marks, spot) for h in group)
            doubted = shut or jumped or not _possible(group, worth_usd(marks), spot)
        if not (moved and doubted):
            spot = self._spot_with(last, marks, spot) if is_option else spot
            return {h.symbol: Valued(h.qty, marks[h.symbol], spot, self.now) for h in group}
        # The middle of the three moves only as far as the broker and the underlying both say.
        implied = {s: self._implied(s, price, marks[s], spot) for s, price in last.items()}
        prices = sorted((last, marks, implied), key=worth_usd)[1]
        valued = {}
        for holding in group:
            known, price = self.before.get(holding.symbol), prices[holding.symbol]
            if known and known.price == price:
                since = known.at if self.options_trade else self.now
                valued[holding.symbol] = Valued(holding.qty, price, known.spot, since)
            else:
                valued[holding.symbol] = Valued(holding.qty, price, spot, self.now)
        return valued

    def _spot_with(self, last: Prices, marks: Prices, spot: Decimal | None) -> Decimal | None:
        """The underlying's price that goes with these options' marks.

        If they have ignored a large move of its quote, that is its earlier price.
        """
        then = next((was.spot for s in last if (was := self.before.get(s)) and was.spot), None)
        if not (spot and then) or abs(spot - then) <= then * _OFF_QUOTE:
            return spot
        before, after = ({s: float(prices[s]) for s in last} for prices in (last, marks))
        return then if left_behind(before, after, (float(then), float(spot))) else spot

    def _misfit(self, stock: str, price: Decimal, marks: Prices) -> float:
        """How far its options' marks are from where a move to this price would have put them."""
        return sum(
            abs(
                float(marks[each.symbol] - was.price)
                - expected_jump(each, float(was.price), (float(was.spot), float(price)))
            )
            for each in contracts_in(sorted(self.before.keys() & marks.keys()))
            for was in [self.before[each.symbol]]
            if each.underlying == stock and was.spot
        )

    def _implied(self, symbol: str, last: Decimal, mark: Decimal, spot: Decimal | None) -> Decimal:
        """The price that the underlying's move supports."""
        known, contract = self.before.get(symbol), contract_of(symbol)
        if spot is None or contract is None:
            return spot or last
        then = known.spot if known else None
        if known and not then and last > contract.strike * _DEEP:
            # Its underlying was not quoted at the last reading, so its own price stands in.
            then = contract.strike + (last if contract.right is Right.CALL else -last)
        if then and abs(spot - then) > spot * _REAL_MOVE:
            last += _explained(contract, mark - last, spot - then)
        return max(last, contract.intrinsic(spot))

    def _jumped(self, symbol: str, marks: Prices, spot: Decimal | None) -> bool:
        known, contract = self.before.get(symbol), contract_of(symbol)
        if not (known and known.spot and spot and contract) or self.now - known.at > _DOUBT:
            return False
        change = marks[symbol] - known.price
        excess = change - _explained(contract, change, spot - known.spot)
        if abs(excess) <= max(known.price * _JUMP, _LEAST_JUMP):
            return False
        prices = self.closed | marks
        return not any(
            (prices[other] - was.price) * (1 if excess > 0 else -1)
            > max(was.price * _ECHO, _LEAST_ECHO)
            for other, was in self.before.items()
            if other != symbol and other in prices and contract_of(other)
            if underlying_of(other) == underlying_of(symbol)
        )


def _explained(contract: Contract, change: Decimal, spot_move: Decimal) -> Decimal:
    """No option moves by more than its underlying does, or against it."""
    most = spot_move if contract.right is Right.CALL else -spot_move
    return sorted((ZERO, change, most))[1]


def _possible(group: list[Holding], usd: Decimal, spot: Decimal | None) -> bool:
    """Whether a value lies within the payoff of options of one expiry."""
    payoff = payoff_of({holding.symbol: holding.qty for holding in group})
    spots = ZERO, *payoff.strikes, 2 * max(*payoff.strikes, spot or ZERO)
    payoffs_usd = [payoff.value_usd(each) for each in spots]
    low_usd, high_usd = min(payoffs_usd), max(payoffs_usd)
    legs_usd = sum(abs(holding.value_usd or ZERO) for holding in group)
    slack_usd = (high_usd - low_usd) * _OVERSHOOT + legs_usd * _HALF_SPREAD
    return low_usd - slack_usd <= usd <= high_usd + slack_usd


def _apart(one: Decimal, other: Decimal) -> Decimal:
    low, high = sorted((max(one, CENT / _HUNDRED), max(other, CENT / _HUNDRED)))
    return high / low


class CostCheck:
    """Corrects an option's cost where the broker reports 1/100 of it, or 100 times it."""

    def __init__(self, clock: Clock, broker: Broker, journal: Journal, book: PositionBook) -> None:
        self._clock = clock
        self._broker = broker
        self._journal = journal
        self._book = book
        self._factors: dict[tuple[str, Decimal], Decimal] = {}  # by symbol and reported cost

    async def checked(self, holdings: tuple[Holding, ...]) -> tuple[Holding, ...]:
        """What pounce holds already has its cost from its own fills."""
        ours = {leg.symbol for position in self._book.open.values() for leg in position.legs}
        keys = {(holding.symbol, holding.cost_usd) for holding in holdings}
        self._factors = {key: factor for key, factor in self._factors.items() if key in keys}
        return tuple([await self._corrected(holding, ours) for holding in holdings])

    async def _corrected(self, holding: Holding, ours: Container[str]) -> Holding:
        key = holding.symbol, holding.cost_usd
        if key not in self._factors:
            if holding.symbol in ours or not _suspect(holding):
                return holding
            try:
                self._factors[key] = _factor(holding, await self._fill_price(holding))
            except BrokerError:
                return replace(holding, cost_usd=holding.cost_usd * _factor(holding, None))
            if (factor := self._factors[key]) != 1:
                self._journal.alarm(
                    f"cost-{holding.symbol}",
                    f"The broker gives {describe((Leg(holding.symbol, Side.BUY),))} a cost of "
                    f"{usd(abs(holding.cost_usd))}, which its other figures contradict. "
                    f"pounce counts {usd(abs(holding.cost_usd * factor))}.",
                )
        return replace(holding, cost_usd=holding.cost_usd * self._factors[key])

    async def _fill_price(self, holding: Holding) -> Decimal | None:
        activities = await self._broker.activities(self._clock.now() - _FILLS_BACK)
        fills = [a for a in activities if a.symbol == holding.symbol and a.qty * holding.qty > 0]
        qty = sum((fill.qty for fill in fills), ZERO)
        return -sum((fill.cash_usd for fill in fills), ZERO) / qty / _HUNDRED if qty else None


def _suspect(holding: Holding) -> bool:
    if not (contract_of(holding.symbol) and holding.qty and holding.cost_usd):
        return False
    mark = None if holding.value_usd is None else price_of(holding, holding.value_usd)
    price = price_of(holding, holding.cost_usd)
    others = (each for each in (holding.entry_price, mark) if each is not None)
    return price < CENT or any(_apart(price, other) > _FAR for other in others)


def _factor(holding: Holding, fill_price: Decimal | None) -> Decimal:
    """What to multiply its cost by. With no fill on record, the evidence is an impossible price,
    or the holding's other figures."""
    price, contract = price_of(holding, holding.cost_usd), contract_of(holding.symbol)
    mark, entry = price_of(holding, holding.value_usd or ZERO), holding.entry_price
    if fill_price is not None:
        reference = fill_price
    elif price < CENT or _apart(price * _HUNDRED, mark) < _NEAR:
        return _HUNDRED  # Options often fall to a hundredth, and hardly ever rise a hundredfold.
    elif contract and price > max(contract.strike, mark * _FAR):
        return 1 / _HUNDRED
    else:
        reference = min(price, entry or price, key=lambda each: _apart(each, mark))
    return min(Decimal(1), _HUNDRED, 1 / _HUNDRED, key=lambda f: _apart(price * f, reference))
