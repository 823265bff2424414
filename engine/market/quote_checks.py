"""Holds back a quote that the underlying and the other quotes contradict.

An option's quote that jumps is believed once the underlying has moved as far, or another option has
jumped the same way. An underlying's jump is not believed while newer option quotes ignore it,
unless the broker's marks bear it out.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from engine.domain.contract import Contract, Right, contract_of, underlying_of
from engine.domain.legs import contracts_in
from engine.domain.market import Quote
from engine.market.option_moves import (
    JUMP_USD,
    below_intrinsic,
    fits_beside,
    ignores,
    jump_of,
    jump_to,
    left_behind,
)

_SPOT_JUMP_SHARE = 0.005
_RECENT = timedelta(seconds=10)
_GAP = timedelta(seconds=60)
_OVERNIGHT = timedelta(hours=12)
_SPOTS_KEPT = 18  # one for each such period, since an option's quotes can lag its underlying's
# Volatility can move one option while nothing else moves, so a lasting jump is believed in the end.
LONGEST_DOUBT = timedelta(minutes=5)
# An option that is not being quoted keeps its price while the underlying has moved less than this.
_STILL_SHARE = 0.0025


class _SpotJump(NamedTuple):
    earlier: Quote
    at: datetime
    options: dict[str, Quote]  # as they were quoted before it
    denied_at: datetime | None = None  # when the broker's marks last contradicted it


class QuoteChecks:
    def __init__(self) -> None:
        self.believed: dict[str, Quote] = {}
        self._latest: dict[str, Quote] = {}
        self._options: defaultdict[str, dict[str, Contract]] = defaultdict(dict)  # by underlying
        self._followed: dict[str, dict[str, Contract]] = {}  # the same, with those not yet quoted
        self._spot_then: dict[str, float] = {}  # when each option's believed quote came
        self._beside_spot: dict[str, Quote] = {}  # options' last before their underlying's paused
        self._spots: dict[str, deque[Quote]] = {}
        self._jumps: dict[str, tuple[float, datetime]] = {}  # each option's last, and its time
        self._first: dict[str, Quote] = {}  # of each underlying, or its first after a long pause
        self._paired: set[str] = set()  # options whose quotes have been seen to fit a neighbour's
        self._provisional: set[str] = set()  # believed before their underlying was quoted again
        self._unconfirmed: dict[str, _SpotJump] = {}  # those that options have yet to follow
        self._marks: Mapping[str, float] = {}  # the broker's, at its latest reading
        # Every position in an underlying asks this, so it is kept until a price changes.
        self._contradicted: dict[str, bool] = {}

    def keep_only(self, symbols: frozenset[str]) -> None:
        self._contradicted.clear()
        quotes = self.believed, self._latest, self._spots, self._beside_spot
        for known in (*quotes, self._spot_then, self._jumps, self._unconfirmed, self._first):
            for symbol in known.keys() - symbols:
                del known[symbol]
        self._provisional &= symbols
        self._paired &= symbols
        self._followed = {}
        for contract in contracts_in(symbols):
            self._followed.setdefault(contract.underlying, {})[contract.symbol] = contract
        for options in self._options.values():
            for symbol in options.keys() - symbols:
                del options[symbol]

    def latest(self, symbol: str) -> Quote | None:
        return self._latest.get(symbol)

    def doubted(self, symbol: str) -> bool:
        return self._latest.get(symbol) != self.believed.get(symbol)

    def contradicted(self, symbol: str) -> bool:
        """Whether the first price of a newly followed underlying may be the wrong one.

        It has not been judged as a jump, so it is in doubt if it puts several options below their
        intrinsic value, if it does not fit several whose quotes and marks agree, or while a jump
        away from it is disputed.
        """
        if symbol not in self._contradicted:
            self._contradicted[symbol] = self._first_price_is_doubted(symbol)
        return self._contradicted[symbol]

    def _first_price_is_doubted(self, symbol: str) -> bool:
        quote, first = self.believed.get(symbol), self._first.get(symbol)
        if not (quote and first) or quote.at - first.at >= LONGEST_DOUBT:
            return False
        if self.doubted(symbol) and abs(quote.mid / first.mid - 1) <= _SPOT_JUMP_SHARE:
            return True
        unfit = (each for each in self._options.get(symbol, ()) if each not in self.believed)
        if (
            sum(o in self._marks and not jump_to(self._latest[o], self._marks[o]) for o in unfit)
            > 1
        ):
            return True
        # A wrong price still moves with the market, so a move alone does not clear it.
        return all(self._count_below(symbol, float(each.mid)) > 1 for each in (first, quote))

    def _count_below(self, symbol: str, spot: float) -> int:
        """How many of its options are below their intrinsic value at this price."""
        quote, below = self.believed[symbol], 0
        for option, contract in self._followed.get(symbol, {}).items():
            latest = self._latest.get(option)
            life = _RECENT if latest and latest.bid else LONGEST_DOUBT  # No bid is seldom requoted.
            prices = [float(latest.ask)] if latest and quote.at - latest.at <= life else []
            # The broker's mark speaks for an option whose quote is missing, old or in doubt.
            if option in self._marks and (not prices or self.doubted(option)):
                prices.append(self._marks[option])
            below += any(below_intrinsic(contract, each, spot) for each in prices)
        return below

    def unmoved(self, option: str) -> bool:
        """Whether its underlying is where it was when the option was last quoted."""
        then, spot = self._spot_then.get(option), self.believed.get(underlying_of(option))
        return bool(then and spot and abs(float(spot.mid) / then - 1) < _STILL_SHARE)

    def prices_beside(self, underlying: str) -> dict[str, float]:
        """Its options' prices that go with its own, which leaves out any that came after it."""
        return {
            option: float(quote.mid)
            for option in self._options.get(underlying, ())
            if (quote := self.believed.get(option)) and self.unmoved(option)
            if quote.at <= self.believed[underlying].at
        }

    def take(self, symbol: str, quote: Quote) -> list[str]:
        """Returns the symbols whose believed quotes have changed."""
        self._contradicted.clear()
        before, self._latest[symbol] = self._latest.get(symbol), quote
        underlying, contract = underlying_of(symbol), contract_of(symbol)
        jump = jump_of(before, quote) if before and contract else 0
        if contract:
            self._options[underlying][symbol] = contract
            if before and (spot := self.believed.get(underlying)) and before.at - spot.at <= _GAP:
                self._beside_spot[symbol] = before
        if jump and symbol in self.believed and not jump_of(self.believed[symbol], quote):
            self._jumps.pop(symbol, None)  # A wrong quote has ended, and the market has not moved.
        elif jump:
            self._jumps[symbol] = jump, quote.at
        changed = [underlying] if self._judge_underlying(underlying) else []
        if changed and self._provisional:
            self._reconsider(underlying)
        # A new price of the underlying, or another leg's jump, may bear out one that was held back.
        judged = self._options.get(underlying, ()) if jump or not contract else (symbol,)
        return changed + [each for each in judged if self.doubted(each) and self._judge(each)]

    def take_marks(self, marks: Mapping[str, float]) -> list[str]:
        """Let the broker's prices settle each dispute between an underlying and its options.

        Returns the symbols whose believed quotes have changed.
        """
        self._contradicted.clear()
        self._marks, changed = marks, []
        for symbol, jump in list(self._unconfirmed.items()):
            quote = self._latest[symbol]
            spot = float(quote.mid)
            agreeing = [
                not below_intrinsic(self._contract(each), marks[each], spot)
                and bool(jump_to(self._latest[each], marks[each]))
                # It must be the mark that has moved, and not the option's quote.
                and bool(jump_to(jump.options.get(each, self._latest[each]), marks[each]))
                for each in self._ignoring(symbol, jump)
                if each in marks
            ]
            if mark := marks.get(symbol):
                agreeing.append(abs(mark - spot) < abs(mark - float(jump.earlier.mid)))
            if any(agreeing) and 2 * sum(agreeing) >= len(agreeing):
                changed += self.believe(symbol)
            elif agreeing:
                self._unconfirmed[symbol] = jump._replace(denied_at=quote.at)
        return changed

    def believe(self, underlying: str) -> list[str]:
        """End any dispute over its latest quote. Returns it if there was one."""
        if self._unconfirmed.pop(underlying, None) is None:
            return []
        self._contradicted.clear()
        self.believed[underlying] = self._latest[underlying]
        return [underlying]

    def _judge_underlying(self, symbol: str) -> bool:
        quote, believed = self._latest.get(symbol), self.believed.get(symbol)
        if quote is None or (quote == believed and symbol not in self._unconfirmed):
            return False
        jumped = believed and abs(quote.mid / believed.mid - 1) > _SPOT_JUMP_SHARE
        # A doubt about the last session's quote has not been running down all night.
        open_jump = self._unconfirmed.get(symbol)
        if believed and jumped and (open_jump is None or quote.at - open_jump.at > _OVERNIGHT):
            before = self.options_before(symbol, believed, quote)
            self._unconfirmed[symbol] = _SpotJump(believed, quote.at, before)
        if jump := self._unconfirmed.get(symbol):
            ignoring = [self._latest[each].at for each in self._ignoring(symbol, jump)]
            if not ignoring or quote.at - (jump.denied_at or jump.at) >= LONGEST_DOUBT:
                del self._unconfirmed[symbol]
            elif max(ignoring) >= jump.at and (
                jump.denied_at or quote.at - max(ignoring) <= _RECENT
            ):
                quote = jump.earlier
        self.believed[symbol] = quote
        if believed is None or quote.at - believed.at > LONGEST_DOUBT + _GAP:
            self._first[symbol] = quote
        spots = self._spots.setdefault(symbol, deque([quote], _SPOTS_KEPT))
        if quote.at - spots[-1].at >= _RECENT:
            spots.append(quote)
        return quote != believed

    def options_before(self, symbol: str, believed: Quote, quote: Quote) -> dict[str, Quote]:
        """The options that must show an underlying's jump, as they were quoted before it."""
        options = self._options.get(symbol, {})
        if quote.at - believed.at <= _GAP:
            return {each: self._latest[each] for each in options}
        # Over a longer time, such as a night, an option's decay can hide a rise but not a fall.
        return {
            each: then
            for each, contract in options.items()
            if (contract.right is Right.CALL) == (quote.mid < believed.mid)
            for then in (self._beside_spot.get(each), self._latest[each])
            if then and abs(then.at - believed.at) <= _GAP
        }

    def _ignoring(self, symbol: str, jump: _SpotJump) -> list[str]:
        """The options whose quotes contradict an underlying's jump."""
        quote, options = self._latest[symbol], self._options.get(symbol, {})
        spots, latest = (float(jump.earlier.mid), float(quote.mid)), self._latest
        ignoring = [
            o for o in options if below_intrinsic(options[o], float(latest[o].ask), spots[1])
        ]
        lasting = quote.at - jump.at >= LONGEST_DOUBT
        jumped = (self._jumps[each][1] for each in options if each in self._jumps)
        if any(at >= jump.at - _RECENT for at in jumped):
            # The market has moved, though not that far if several options still say otherwise.
            ignoring = ignoring if len(ignoring) > 1 and not lasting else []
        elif not lasting:
            ignoring += [
                each
                for each, before in jump.options.items()
                if each in options and ignores(options[each], before, latest[each], spots)
            ]
        if jump.denied_at and not lasting:  # Some other move does not bear out the one denied.
            then = {each: float(before.mid) for each, before in jump.options.items()}
            ignoring += left_behind(then, {o: float(latest[o].mid) for o in options}, spots)
        return ignoring

    def _judge(self, symbol: str) -> bool:
        quote, believed = self._latest[symbol], self.believed.get(symbol)
        underlying = self.believed.get(underlying_of(symbol))
        spot = float(underlying.mid) if underlying else None
        # A quote from before the open had no current price of the underlying to be judged by.
        if believed is None or jump_of(believed, quote) or quote.at - believed.at > _OVERNIGHT:
            lag = quote.at - underlying.at if underlying else timedelta.max
            if not self._borne_out(symbol, spot, lag):
                return False
            if lag > timedelta(0):
                self._provisional.add(symbol)
        self.believed[symbol] = quote
        # A quote that is sent again under its old time is no newer than the price it was made at.
        repeated = believed and believed.at == quote.at and symbol in self._spot_then
        if underlying and quote.at - underlying.at > _OVERNIGHT:
            self._spot_then.pop(symbol, None)  # It was not made at the last session's price.
        elif spot and not repeated:
            self._spot_then[symbol] = spot
        return True

    def _reconsider(self, underlying: str) -> None:
        """Drop option quotes that came before their underlying's latest, and do not fit it."""
        spot = self.believed[underlying]
        for symbol in self._provisional & self._options[underlying].keys():
            if spot.at >= self._latest[symbol].at:
                self._provisional.remove(symbol)
                self._spot_then.setdefault(symbol, float(spot.mid))
                if not self._fits(symbol, self._neighbour(symbol), float(spot.mid)):
                    self.believed.pop(symbol, None)

    def _borne_out(self, symbol: str, spot: float | None, lag: timedelta) -> bool:
        """`lag` is how much older the underlying's quote is than the option's."""
        quote, believed = self._latest[symbol], self.believed.get(symbol)
        strike, neighbour = self._contract(symbol).strike, self._neighbour(symbol)
        if quote.ask > 2 * max(float(strike), spot or float(quote.bid)):
            return False
        if believed and quote.at - believed.at < LONGEST_DOUBT and (neighbour or lag <= _RECENT):
            if not self._explained(symbol, believed, spot):
                return False
            if lag > timedelta(0):  # Options may be the first to show a crash.
                return self._fits(symbol, neighbour, None)
        if self._fits(symbol, neighbour, spot if lag <= _RECENT else None):
            self._paired |= {symbol, neighbour} if neighbour in self.believed else set()
            return True
        # There is no telling which of two first quotes is wrong, unless a third has borne one out.
        if believed is None and (symbol in self._paired or neighbour not in self._paired):
            self.believed.pop(neighbour, None)
        return False

    def _contract(self, symbol: str) -> Contract:
        return self._options[underlying_of(symbol)][symbol]

    def _neighbour(self, symbol: str) -> str:
        """The nearest option of its expiry and right whose quote is current, if there is one."""
        contract, at = self._contract(symbol), self._latest[symbol].at
        neighbours = (
            (abs(other.strike - contract.strike), each)
            for each, other in self._options[contract.underlying].items()
            if each != symbol and (other.expiry, other.right) == (contract.expiry, contract.right)
            if at - self._latest[each].at <= _RECENT or self.unmoved(each)
        )
        return min(neighbours, default=(0, ""))[1]

    def _fits(self, symbol: str, neighbour: str, spot: float | None) -> bool:
        if not neighbour:  # Only its mark can say whether it or its underlying is the wrong one.
            contract, mark = self._contract(symbol), self._marks.get(symbol)
            cheap = spot and below_intrinsic(contract, float(self._latest[symbol].ask), spot)
            return not (cheap and spot and mark) or below_intrinsic(contract, mark, spot)
        leg, other = ((self._contract(each), self._latest[each]) for each in (symbol, neighbour))
        return fits_beside(leg, other, spot)

    def _explained(self, symbol: str, believed: Quote, spot: float | None) -> bool:
        """Whether its mark, the underlying's move or another option's jump accounts for its own."""
        underlying, change = underlying_of(symbol), jump_of(believed, self._latest[symbol])
        if (mark := self._marks.get(symbol)) and not jump_to(self._latest[symbol], mark):
            return True
        if spot:
            earlier = [float(each.mid) for each in self._spots[underlying]]
            moved = max(abs(spot - each) for each in (self._spot_then.get(symbol, spot), *earlier))
            if abs(change) <= moved + JUMP_USD:
                return True
        others = (self._jumps.get(each) for each in self._options[underlying] if each != symbol)
        return any(jump * change > 0 and at >= believed.at for jump, at in filter(None, others))
