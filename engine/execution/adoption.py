"""`adopt`: the ledger takes the broker's quantities, and outside holdings become our positions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import permutations

from engine.common.clock import Clock
from engine.domain.broker import Holding
from engine.domain.contract import (
    SHARES_PER_CONTRACT,
    Right,
    contract_of,
    underlying_of,
)
from engine.domain.decision import Status
from engine.domain.event import ADOPTED
from engine.domain.exit_plan import ExitPlan
from engine.domain.legs import CENT, ZERO, Leg, Legs, Side, contracts_in, describe, price_text
from engine.domain.policy import MANUAL, Policy
from engine.domain.position import Adjustment, Position
from engine.domain.quantity import exact, signed_text, unsigned
from engine.domain.strategy import Strategy
from engine.domain.structure import Structure, structure_of
from engine.domain.ticker import is_ticker, root_of, settles_in_cash, stock_of
from engine.execution.book import PositionBook
from engine.execution.reconciler import Reconciler, name_of
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger
from engine.ledger.reader import LogRow
from engine.market.feed import QuoteFeed


@dataclass(frozen=True, slots=True)
class Group:
    """Outside holdings that make one position."""

    legs: Legs
    qty: Decimal
    costs_usd: tuple[Decimal, ...]  # of each leg, negative if short
    value_usd: Decimal | None

    @property
    def is_options(self) -> bool:
        return contract_of(self.legs[0].symbol) is not None

    @property
    def cost_usd(self) -> Decimal:
        return sum(self.costs_usd, ZERO)


def _group(holdings: list[Holding], qty: Decimal, ratios: tuple[int, ...] = (1, 1)) -> Group:
    each = list(zip(holdings, ratios, strict=False))
    legs = tuple(Leg(h.symbol, Side.BUY if h.qty > 0 else Side.SELL, n) for h, n in each)
    costs = tuple((h.cost_usd * qty * n / abs(h.qty)).quantize(CENT) for h, n in each)
    values = [h.value_usd * qty * n / abs(h.qty) for h, n in each if h.value_usd is not None]
    return Group(legs, qty, costs, sum(values, ZERO) if len(values) == len(legs) else None)


def _joined(first: Group, second: Group) -> Group:
    legs: dict[str, Leg] = {}
    costs_usd: defaultdict[str, Decimal] = defaultdict(Decimal)
    each = zip(first.legs + second.legs, first.costs_usd + second.costs_usd, strict=True)
    for leg, cost_usd in each:
        legs[leg.symbol] = replace(leg, ratio=2) if leg.symbol in legs else leg
        costs_usd[leg.symbol] += cost_usd
    values = first.value_usd, second.value_usd
    value_usd = None if None in values else sum(filter(None, values), ZERO)
    return Group(tuple(legs.values()), first.qty, tuple(costs_usd.values()), value_usd)


def _as_structures(spreads: list[Group]) -> list[Group]:
    """Two spreads of one size and expiry are one position if they make a butterfly or a condor."""
    left, pairs = list(spreads), list(_may_join(spreads))
    for wanted in Structure.BUTTERFLY, Structure.IRON_BUTTERFLY, Structure.IRON_CONDOR:
        for first, second in pairs:
            whole = _joined(first, second)
            if structure_of(whole.legs) is wanted and first in left and second in left:
                left.remove(second)
                left[left.index(first)] = whole
    return left


def _may_join(groups: list[Group]) -> Iterator[tuple[Group, Group]]:
    alike = defaultdict(list)
    for spread in (each for each in groups if len(each.legs) == 2):
        [short] = contracts_in([spread.legs[0].symbol])
        alike[spread.qty, short.root, short.expiry].append((spread, short))
    for spreads in alike.values():
        for (first, low), (second, high) in permutations(spreads, 2):
            in_order = low.strike <= high.strike and low.right in (Right.PUT, high.right)
            # Two spreads of one right make a structure only if they share an option.
            if in_order and (low.right is not high.right or set(first.legs) & set(second.legs)):
                yield first, second


def _kind(group: Group) -> tuple[str, Right] | None:
    contract = contract_of(group.legs[0].symbol)
    return (contract.root, contract.right) if contract else None


def group_holdings(holdings: Iterable[Holding]) -> list[Group]:
    """Each short option with the nearest long one of its expiry and right; the rest alone."""
    by_symbol = {holding.symbol: holding for holding in holdings}
    left = {symbol: abs(holding.qty) for symbol, holding in by_symbol.items()}
    series = defaultdict(list)
    for symbol, holding in by_symbol.items():
        if option := contract_of(symbol):
            series[option.root, option.expiry, option.right].append((holding, option))
    pairs = sorted(
        (abs(sold.strike - bought.strike), short.symbol, long.symbol)
        for options in series.values()
        for short, sold in options
        for long, bought in options
        if short.qty < 0 < long.qty
    )
    groups = []
    for _, short_symbol, long_symbol in pairs:
        if qty := min(left[short_symbol], left[long_symbol]):
            groups.append(_group([by_symbol[short_symbol], by_symbol[long_symbol]], qty))
            left[short_symbol] -= qty
            left[long_symbol] -= qty
    return groups + [_group([by_symbol[symbol]], qty) for symbol, qty in left.items() if qty]


@dataclass(frozen=True, slots=True)
class Candidate:
    """One thing to choose: holdings that make a position, or else a repair of the ledger."""

    words: str
    symbols: tuple[str, ...] = ()  # none for a difference in cash
    group: Group | None = None
    objection: str = ""  # why it cannot be adopted

    @property
    def is_shares(self) -> bool:
        return self.group is not None and not self.group.is_options

    def is_named(self, name: str) -> bool:
        return any(name in (symbol, underlying_of(symbol)) for symbol in self.symbols)


def _lone(group: Group, side: Side) -> bool:
    return [leg.side for leg in group.legs] == [side]


class Adoption:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        ledger: Ledger,
        journal: Journal,
        book: PositionBook,
        feed: QuoteFeed,
        reconciler: Reconciler,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._ledger = ledger
        self._journal = journal
        self._book = book
        self._feed = feed
        self._reconciler = reconciler

    def candidates(self) -> list[Candidate]:
        return [*self._repairs(), *self._holdings()]

    def _holdings(self) -> Iterator[Candidate]:
        busy = {leg.symbol for order in self._book.outside_orders for leg in order.legs}
        busy.update(leg.symbol for position in self._book.open.values() for leg in position.legs)
        groups = list(self._with_shares(self._book.outside_holdings))
        bought = {_kind(each) for each in groups if _lone(each, Side.BUY)}

        def is_secured(short: Group) -> bool:
            """A short put beside a long one of another expiry may be half of a calendar."""
            is_put = structure_of(short.legs) is Structure.CASH_SECURED_PUT
            is_put &= not settles_in_cash(underlying_of(short.legs[0].symbol))
            wanted = self._policy().adopter(short.legs).secured
            return is_put and (wanted or _kind(short) not in bought)

        shorts = [each for each in groups if _lone(each, Side.SELL) and not is_secured(each)]
        uncovered = {_kind(each) for each in shorts}

        def objection(group: Group) -> str:
            if group in shorts:
                return "it is short, and no shares or long option of its expiry cover it"
            covers = _kind(group) or (root_of(group.legs[0].symbol), Right.CALL)
            if _lone(group, Side.BUY) and covers in uncovered:
                return "it may be what covers a short option"
            used = next((leg for leg in group.legs if leg.symbol in busy), None)
            return f"an order or a position is using its {used.instrument.units}" if used else ""

        free = _as_structures([group for group in groups if not objection(group)])
        left = [(group, why) for group in groups if (why := objection(group))]
        for group, why in (*((group, "") for group in free), *left):
            words = f"{group.qty} {'× ' * group.is_options}{describe(group.legs)}"
            yield Candidate(words, tuple(leg.symbol for leg in group.legs), group, why)

    def _with_shares(self, holdings: Iterable[Holding]) -> Iterator[Group]:
        """The groups of options, a lone short call with its shares, and then spare lots of 100."""
        held = {each.symbol: each for each in holdings}
        lots = {s: each.qty // SHARES_PER_CONTRACT for s, each in held.items() if is_ticker(s)}
        for group in (each for each in group_holdings(held.values()) if each.is_options):
            root, right = _kind(group) or ("", None)
            stock = stock_of(root)
            if _lone(group, Side.SELL) and right is Right.CALL and lots.get(stock, 0) >= group.qty:
                lots[stock] -= group.qty
                pair = [held[group.legs[0].symbol], held[stock]]
                yield _group(pair, group.qty, (1, SHARES_PER_CONTRACT))
            else:
                yield group
        for stock, count in lots.items():
            if count > 0:
                yield _group([held[stock]], count * SHARES_PER_CONTRACT)

    def _repairs(self) -> Iterator[Candidate]:
        """One for each underlying that differs from the broker's, and one for cash."""
        drift = self._reconciler.drift
        for underlying in dict.fromkeys(map(underlying_of, drift)):
            own = {s: pair for s, pair in drift.items() if underlying_of(s) == underlying}
            steps = [
                f"take the broker's {signed_text(actual)} {name_of(symbol)} "
                f"for the ledger's {signed_text(expected)}"
                for symbol, (expected, actual) in own.items()
            ]
            held = (each for each in self._book.open.values() if each.underlying == underlying)
            steps += [f"close what is left of #{each.id}" for each in held if self._breaks(each)]
            yield Candidate("; ".join(steps), tuple(own))
        if cash_usd := self._reconciler.balances.unexplained_usd:
            yield Candidate(f"count {cash_usd:+,.2f} dollars of cash as a transfer")

    def _breaks(self, position: Position) -> bool:
        """Whether the write-offs would leave its legs out of ratio."""
        drift, sizes = self._reconciler.drift, set()
        for leg in position.legs:
            expected, actual = drift.get(leg.symbol, (ZERO, ZERO))
            lost = max(leg.side.sign * (expected - actual), ZERO)
            sizes.add(max(position.qty - lost / leg.ratio, ZERO))
        return len(sizes) > 1

    def carry_out(self, chosen: Iterable[Candidate], manual: bool) -> None:
        outside = dict(self._reconciler.outside.holdings)
        for each in sorted(chosen, key=lambda each: each.group is None):
            if group := each.group:
                self._own(self.position(self._ledger.next_id(), group, manual))
                for leg in group.legs:
                    outside[leg.symbol] -= leg.signed_ratio * group.qty
            elif not each.symbols:
                self._reconciler.balances.take_cash()
            else:
                for symbol in each.symbols:
                    expected, actual = self._reconciler.drift[symbol]
                    left = self._write_off(symbol, actual - expected)
                    outside[symbol] = outside.get(symbol, ZERO) + left
        holdings = {symbol: qty for symbol, qty in outside.items() if qty}
        self._reconciler.remember(replace(self._reconciler.outside, holdings=holdings))

    def _write_off(self, symbol: str, difference: Decimal) -> Decimal:
        """Drop what we hold and the broker does not, at its last mid. Returns what is left."""
        quote = self._feed.quotes.get(symbol)
        price = quote.mid if quote else ZERO
        for position in list(self._book.open.values()):
            held = position.held.get(symbol, 0)
            if held * difference < 0 and (size := min(unsigned(held), exact(abs(difference)))):
                qty = size if difference > 0 else -size
                adjustment = Adjustment.at("written off", symbol, qty, price)
                worth = f"{price:.2f}" if position.instrument.signed_price else price_text(price)
                text = f"{signed_text(qty)} {name_of(symbol)} written off at an estimated {worth}"
                self._journal.note("position", text, position.id)
                self._book.put(replace(position, adjustments=(*position.adjustments, adjustment)))
                difference -= qty
        return difference

    def _owner(self, legs: Legs, manual: bool) -> tuple[Strategy, ExitPlan]:
        """What holds shares, or may be assigned them, is the operator's unless a lane wants it."""
        strategy, structure = self._policy().adopter(legs), structure_of(legs)
        holds_stock = structure is not None and structure.shape.holds_stock
        if not manual and (strategy.secured or not holds_stock):
            return strategy, strategy.exit_plan
        strategy = self._policy().strategy(MANUAL)
        return strategy, replace(strategy.exit_plan, wheel=structure is Structure.CASH_SECURED_PUT)

    def position(self, id: int, group: Group, manual: bool) -> Position:
        qty, underlying = int(group.qty), underlying_of(group.legs[0].symbol)
        adjustments = tuple(
            Adjustment("adopted", leg.symbol, leg.signed_ratio * qty, -cost_usd)
            for leg, cost_usd in zip(group.legs, group.costs_usd, strict=True)
        )
        strategy, plan = self._owner(group.legs, manual)
        price = group.cost_usd / qty / group.legs[0].instrument.multiplier
        terms = underlying, group.legs, qty, price, self._clock.now(), plan
        position = Position(id, strategy.name, *terms, adjustments=adjustments)
        return replace(position, net_share_price=position.share_price)

    def _own(self, position: Position) -> None:
        id, now, lane = position.id, position.opened_at, position.lane
        title = f"{describe(position.legs)} ×{position.qty}"
        reason = f"{ADOPTED} at its cost"
        row = LogRow(id, now, lane, Status.ADOPTED, title, reason, "operator", "")
        self._ledger.add_to_log(row)
        self._journal.note("position", f"{title} {reason}", id)
        self._book.put(position)
