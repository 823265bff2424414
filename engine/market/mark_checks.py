"""Holds back a move in an underlying's quote, or in one option's, while the broker's marks deny it.

The marks are a second source of prices. They are the only one for shares and crypto, and for a
lone option whose own quote is quiet or wrong too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.domain.contract import Right, underlying_of
from engine.domain.legs import contracts_in
from engine.domain.market import Quote
from engine.domain.ticker import is_ticker
from engine.market.option_moves import is_jump, left_behind
from engine.market.quote_checks import LONGEST_DOUBT, QuoteChecks

_LARGE_MOVE_SHARE = 0.02
_CURRENT = timedelta(seconds=10)
_LAG = timedelta(seconds=20)  # Marks may trail a real move, so they are read often for this long.
_FURTHER_SHARE = 0.0025  # Marks that stand still while the quote moves this much more are frozen.
# A first quote in a wide market can be this much further from its mark than a jump.
_WIDE_USD = 0.4

_Marks = Mapping[str, float]


@dataclass(frozen=True, slots=True)
class _Agreed:
    """An underlying's price, and the marks of what is held in it, when they last agreed."""

    spot: float
    marks: _Marks
    at: datetime


@dataclass(slots=True)
class _Denial:
    since: datetime
    first_marks: _Marks
    first_spot: float
    spot: float  # as it was quoted at the latest reading
    read_at: datetime
    frozen: bool = False


@dataclass(frozen=True, slots=True)
class _Matched:
    """An option's quote, its mark and its underlying's price, when the first two last agreed."""

    mid: float
    mark: float
    spot: float
    at: datetime
    denied_mid: float | None = None  # its quote at the latest reading, if the mark denied that


def _far_apart(price: float, other: float, share: float = _LARGE_MOVE_SHARE) -> bool:
    return abs(price / other - 1) > share


def _has_left(quote: Quote, mark: float) -> bool:
    """A quote that has only widened around its mark has not left it."""
    return is_jump(mark, min(max(mark, float(quote.bid)), float(quote.ask)))


def _jumped_against(before: _Marks, after: _Marks, rising: bool) -> bool:
    """Whether options have jumped, and all of them as if the underlying had gone the other way."""
    against = [
        ((after[each.symbol] > before[each.symbol]) == (each.right is Right.CALL)) != rising
        for each in contracts_in(before.keys() & after.keys())
        if is_jump(before[each.symbol], after[each.symbol])
    ]
    return bool(against) and all(against)


class MarkChecks:
    def __init__(self, quotes: QuoteChecks) -> None:
        self._quotes = quotes
        self._latest = quotes.latest
        self._marks: _Marks = {}
        self._listed_at: dict[str, datetime] = {}  # when each underlying last had a holding
        self._agreed: dict[str, _Agreed] = {}
        self._denials: dict[str, _Denial] = {}
        self._matched: dict[str, _Matched] = {}
        self._compared: set[str] = set()  # the options that had a quote at the latest reading

    def before_quote(self, underlying: str, quote: Quote) -> None:
        """A large move can come before the first reading, and is then judged from its start."""
        before = self._quotes.believed.get(underlying)
        if before is None or underlying in self._agreed:
            return
        if not _far_apart(float(quote.mid), float(before.mid)):
            return
        if quote.at - before.at < LONGEST_DOUBT:
            unquoted = {s: m for s, m in self._marks_in(underlying).items() if not self._latest(s)}
            if prices := unquoted | self._quotes.prices_beside(underlying):
                self._agreed[underlying] = _Agreed(float(before.mid), prices, before.at)
        elif not self._quotes.doubted(underlying):
            # It is the first quote after a pause, such as a night.
            options = self._quotes.options_before(underlying, before, quote)
            if prices := {symbol: float(each.mid) for symbol, each in options.items()}:
                self._agreed[underlying] = _Agreed(float(before.mid), prices, quote.at)

    def take(self, marks: _Marks, now: datetime) -> list[str]:
        """Returns the underlyings whose quotes had been denied, and now agree with the marks."""
        held = set(map(underlying_of, marks))
        self._listed_at = {s: at for s, at in self._listed_at.items() if abs(now - at) < _LAG}
        self._listed_at |= dict.fromkeys(held, now)
        # pounce still has stops on what has just left the broker's list, so its marks are kept.
        gone = self._listed_at.keys() - held
        marks = {**marks, **{s: m for s, m in self._marks.items() if underlying_of(s) in gone}}
        held |= gone
        # The first quote of a new holding may already be wrong, so its mark is the starting point.
        new, self._marks = (held & marks.keys()) - self._marks.keys(), marks
        for symbol in new:
            self._agreed[symbol] = _Agreed(marks[symbol], self._marks_in(symbol), now)
        self._agreed = {
            symbol: agreed
            for symbol, agreed in self._agreed.items()
            if symbol in held and abs(now - agreed.at) < LONGEST_DOUBT
        }
        earlier, denials, corrected = self._denials, {}, []
        for symbol in sorted(held):
            quote = self._latest(symbol)
            if quote and self._denies(symbol, spot := float(quote.mid)):
                # An option's mark can stand for a while, so any other shows that marks are live.
                witnesses = {symbol: marks[symbol]} if symbol in marks else marks
                denial, agreed = earlier.get(symbol), self._agreed[symbol].spot
                # A quote that swings to the other side of the marks is no move that they missed.
                if denial is None or (spot > agreed) != (denial.first_spot > agreed):
                    denial = _Denial(now, witnesses, spot, spot, now)
                denial.spot, denial.read_at = spot, now
                denial.frozen = (
                    witnesses == denial.first_marks
                    and now - denial.since >= _LAG
                    and _far_apart(spot, denial.first_spot, _FURTHER_SHARE)
                )
                denials[symbol] = denial
            else:
                if symbol in earlier and symbol in self._agreed:
                    corrected.append(symbol)
                self._note_agreement(symbol, quote, now)
        self._denials = denials
        self._match_options(now)
        return corrected

    def _match_options(self, now: datetime) -> None:
        """A move of the market makes any jump plausible, so each is held against its own mark."""
        earlier, self._matched = self._matched, {}
        compared, self._compared = self._compared, set()
        for contract in contracts_in(self._marks):
            symbol = contract.symbol
            quote, underlying = self._latest(symbol), self._quotes.believed.get(contract.underlying)
            if not quote or (underlying is None and is_ticker(contract.underlying)):
                continue
            # The root that an uneven split gives is never quoted, so it counts as standing still.
            spot = float(underlying.mid if underlying else contract.strike)
            mid, mark = float(quote.mid), self._marks[symbol]
            self._compared.add(symbol)
            denial = self._denials.get(contract.underlying)
            if denial and not denial.frozen:  # A wrong price is no move that this mark has missed.
                spot = self._agreed[contract.underlying].spot
            if not is_jump(mark, mid):
                self._matched[symbol] = _Matched(mid, mark, spot, now)
            elif symbol not in compared:  # A first quote may already be wrong.
                if is_jump(mark, mid, _WIDE_USD):
                    self._matched[symbol] = _Matched(mark, mark, spot, now, denied_mid=mid)
            elif (was := earlier.get(symbol)) and abs(now - was.at) < LONGEST_DOUBT:
                frozen = mark == was.mark and _far_apart(spot, was.spot, _FURTHER_SHARE)
                late = left_behind({symbol: was.mark}, self._marks, (was.spot, spot))
                if is_jump(was.mid, mid) and not (frozen or late):
                    self._matched[symbol] = replace(was, denied_mid=mid)

    def wants_marks(self, symbol: str) -> bool:
        """Whether a symbol's latest quote is a reason to read the marks at once."""
        quote, agreed = self._latest(symbol), self._agreed.get(symbol)
        if quote and (was := self._matched.get(symbol)):
            lagging = was.denied_mid is not None and quote.at - was.at < _LAG
            return lagging or is_jump(was.denied_mid or was.mid, float(quote.mid))
        if not (quote and agreed):
            return False
        if denial := self._denials.get(symbol):
            moved = _far_apart(float(quote.mid), denial.spot, _FURTHER_SHARE)
            # The reading that ends the wait for lagging marks is one that can find them frozen.
            return moved or denial.read_at - denial.since < _LAG
        return _far_apart(float(quote.mid), agreed.spot)

    def contradicted(self, symbol: str, quote: Quote, now: datetime) -> bool:
        """Whether this is a denied price, or that of an option moving with a denied underlying."""
        underlying, was = underlying_of(symbol), self._matched.get(symbol)
        if was and was.denied_mid and now - was.at < LONGEST_DOUBT:
            off_their_marks = self._off_their_marks(symbol, self._quotes.believed.get, now)
            if off_their_marks == [symbol]:
                return True
        denial = self._denials.get(underlying)
        if denial is None:
            return self._awaits_marks(symbol, quote, now)
        if denial.frozen or now - self._agreed[underlying].at >= LONGEST_DOUBT:
            return False
        off_their_marks = self._off_their_marks(symbol, self._latest, now)
        if self._outweigh_marks(off_their_marks, (self._agreed[underlying].spot, denial.spot)):
            return False
        spot = quote if symbol == underlying else self._latest(underlying)
        suspect = symbol == underlying or symbol in off_their_marks
        return suspect and spot is not None and self._denies(underlying, float(spot.mid))

    def _awaits_marks(self, symbol: str, quote: Quote, now: datetime) -> bool:
        """Whether shares or crypto have leapt from a mark of seconds ago, with none read since."""
        agreed, mark = self._agreed.get(symbol), self._marks.get(symbol)
        if not (agreed and mark) or now - agreed.at >= _LAG:
            return False
        return all(_far_apart(float(quote.mid), each) for each in (agreed.spot, mark))

    def _outweigh_marks(self, options: list[str], spots: tuple[float, float]) -> bool:
        """Whether several quotes have left their marks, and have followed the underlying."""
        mids = {
            option: float(quote.mid)
            for option in options
            if (quote := self._latest(option)) and _has_left(quote, self._marks[option])
        }
        return len(mids) > 1 and not left_behind(self._marks, mids, spots)

    def moved_mark(self, symbol: str, now: datetime) -> Quote | None:
        """The mark of shares or crypto, if it denies their quote and has itself moved far."""
        quote, mark = self._latest(symbol), self._marks.get(symbol)
        if not (quote and mark and symbol in self._denials):
            return None
        if _far_apart(mark, self._agreed[symbol].spot) and self.contradicted(symbol, quote, now):
            price = Decimal(f"{mark:.9g}")
            return Quote(price, price, self._denials[symbol].read_at)
        return None

    def _off_their_marks(
        self, symbol: str, quote_of: Callable[[str], Quote | None], now: datetime
    ) -> list[str]:
        """Among the options of its underlying. Another's quote from before a move says nothing."""
        underlying = underlying_of(symbol)
        return [
            option
            for option, mark in self._marks_in(underlying).items()
            if option != underlying and (quote := quote_of(option))
            if is_jump(mark, float(quote.mid))
            if option == symbol or now - quote.at <= _CURRENT or self._quotes.unmoved(option)
        ]

    def _marks_in(self, underlying: str) -> _Marks:
        return {s: mark for s, mark in self._marks.items() if underlying_of(s) == underlying}

    def _denies(self, symbol: str, spot: float) -> bool:
        agreed = self._agreed.get(symbol)
        if agreed is None:
            return False
        far = _far_apart(spot, agreed.spot)
        if mark := self._marks.get(symbol):
            denial = self._denials.get(symbol)
            # A denied quote that has since moved as the mark has is as wrong as it was.
            first_mark = denial and denial.first_marks.get(symbol)
            if (
                denial
                and first_mark
                and not _far_apart(spot / denial.first_spot, mark / first_mark)
            ):
                return _far_apart(spot, mark)
            further = abs(mark - agreed.spot) < abs(spot - agreed.spot)
            return far and further and _far_apart(spot, mark)
        if far:
            return bool(left_behind(agreed.marks, self._marks, (agreed.spot, spot)))
        moved = _far_apart(spot, agreed.spot, _FURTHER_SHARE)
        return moved and _jumped_against(agreed.marks, self._marks, spot > agreed.spot)

    def _note_agreement(self, symbol: str, quote: Quote | None, now: datetime) -> None:
        marks, before = self._marks_in(symbol), self._agreed.get(symbol)
        if quote is None or abs(now - quote.at) > _CURRENT:
            if symbol in marks:
                self._agreed[symbol] = _Agreed(marks[symbol], marks, now)
            return
        if before is None and self._quotes.doubted(symbol):
            return
        spot = float(quote.mid)
        # Marks may be the first to show a crash, and must not then deny the quote that follows.
        ahead = (
            before is not None
            and not _far_apart(spot, before.spot)
            and any(is_jump(before.marks.get(each, mark), mark) for each, mark in marks.items())
        )
        if not ahead:
            self._agreed[symbol] = _Agreed(spot, marks, now)
