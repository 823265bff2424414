"""A history of options: one snapshot for each day that has a chain of its own."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from operator import attrgetter

from engine.analysis.backtest.history import DAY, LEAST_JUMP, MarketSnapshot, PastBars, Remarks
from engine.common.errors import BadInput
from engine.domain.calendar import Session
from engine.domain.contract import Contract, Right, settles_at_open
from engine.domain.market import ESTIMATED, Chain
from engine.domain.split import USUAL_RATIOS
from engine.domain.ticker import stock_of
from engine.market.day_chain import BEFORE_CLOSE, DayChain
from engine.market.files.market import bar_scale
from engine.market.sessions import last_session, nyse_calendar, session_quoted

_STALE_SHARE = 0.9  # of the bid quotes, unchanged from the chain before
_OFF_CLOSE = 0.005
_OFF_PARITY = 0.0005  # of a stated spot, beyond the bid-ask spreads
_SHARE_TOUCH = 0.01  # for shares that are bought or sold beside options
_LEAST_SCALE_CHANGE = 1.2
_LONGEST_LOOK_AHEAD = 60 * DAY


class ChainHistory:
    """Turns one underlying's chains into snapshots, and leaves out those that cannot be run."""

    def __init__(self, bars: PastBars, first: date, rate: float, remarks: Remarks) -> None:
        """Chains from before the `first` day give only their implied volatility."""
        self.earlier_iv: dict[date, float] = {}
        self._bars = bars
        self._first = first
        self._rate = rate
        self._remarks = remarks
        self._last: MarketSnapshot | None = None
        self._last_scale: float | None = None
        self.problem = ""  # with the first day that gave no spot

    def snapshot(self, chain: DayChain, done: float) -> MarketSnapshot | None:
        session = session_quoted(chain.day, chain.at)
        at = _snapshot_time(chain.at, session)
        live = [each for each in chain.listed if _last_day(*each) >= session.day]
        if chain.day < self._first:
            spot = self._spot(chain, live, at) if live and chain.day == session.day else None
            if spot and (iv := chain.iv(spot, at, self._rate)):
                self.earlier_iv[chain.day] = iv
            return None
        if not self._is_new(chain, session.day):
            return None
        if not live or (spot := self._spot(chain, live, at)) is None:
            text = f"{chain.underlying}'s chain of {chain.day} has no live quotes that give a spot."
            self.problem = self.problem or text
            self._remarks.add("unreadable", chain.day, text)
            return None
        roots = {stock_of(root) for _, root in live} - {chain.underlying}
        symbol = min(roots, default=chain.underlying)
        before, earlier = self._last_scale, last_session(session.day - DAY)
        scale = self._bar_scale(Chain(chain.underlying, spot, at, ()), session.day, earlier.day)
        has_split = bool(
            before and scale and not 1 / _LEAST_SCALE_CHANGE < scale / before < _LEAST_SCALE_CHANGE
        )
        if not has_split and self._last and (ratio := _split_in_strikes(self._last, chain, spot)):
            has_split, self._bars = True, self._bars.split_on(session.day, ratio)
        bid, ask = round(spot - _SHARE_TOUCH, 2), round(spot + _SHARE_TOUCH, 2)
        terms = symbol, bid, ask, self._bars, None, chain, live, scale, has_split
        snapshot = MarketSnapshot(at, session.day, done, *terms)
        if self._last:
            self._check_step(self._last, snapshot, earlier.day)
        self._last = snapshot
        return snapshot

    def _is_new(self, chain: DayChain, day: date) -> bool:
        before, stamped, name = self._last, chain.day, f"{chain.underlying}'s chain"
        stale = bool(before and before.chain and _repeats(chain, before.chain))
        if stale:
            self._remarks.add("stale", stamped, f"{name} repeats the one before, and is left out")
        if day != stamped and not (chain.at and (not before or before.day < day)):
            self._remarks.add("holiday", stamped, f"the market was shut, so {name} is left out")
            return False
        if before and day <= before.day:
            self._remarks.add("repeat", stamped, f"{name} is of a day already run, and is left out")
            return False
        return not stale

    def _spot(self, chain: DayChain, live: list[tuple[date, str]], at: datetime) -> float | None:
        """The stated one if the options bear it out, and else the one that they imply."""
        expiry, root = next((each for each in live if each[0] > at.date()), live[0])
        discount = math.exp(-self._rate * (expiry - at.date()).days / 365)
        if chain.spot and _keeps_parity(chain, expiry, root, chain.spot, discount):
            return chain.spot
        return chain.implied_spot(live, at, self._rate)

    def _bar_scale(self, chain: Chain, day: date, earlier: date) -> float | None:
        if not (daily := self._bars.daily):
            return None
        place = bisect_left(daily, day, key=attrgetter("day"))
        near = daily[max(place - 1, 0) : place + 1]
        if not place or near[0].day < min(earlier, day - DAY):
            text = "the bars lack the session before, so the day ran without any"
            self._remarks.add("no bars", day, text)
            return None
        try:
            scale = self._last_scale = bar_scale(near, chain, day)
        except BadInput as error:
            if self._last_scale is None:
                raise BadInput(f"The bars do not fit the chains: {error}") from None
            text = "the bars and the chain disagree on the price, so the day ran without bars"
            self._remarks.add("no bars", day, text)
            return None
        if scale != 1:
            text = f"the bars are multiplied by {scale:g} to fit the chains, and so settle expiries"
            self._remarks.add("split", None, text)
        off = chain.spot / (near[-1].close * scale) - 1
        if near[-1].day == day and abs(off) > _OFF_CLOSE:
            text = f"the chain's spot is {off:+.1%} from the close, so it is of another hour"
            self._remarks.add("off the close", day, text)
        return scale

    def _check_step(self, before: MarketSnapshot, snapshot: MarketSnapshot, earlier: date) -> None:
        if before.day < earlier:
            sessions = nyse_calendar(before.day + DAY, snapshot.day - DAY).sessions
            self._remarks.gaps(session.day for session in sessions)
        if snapshot.has_split:
            text = f"{snapshot.symbol} splits, so its positions close at the quotes before"
            self._remarks.add("split", snapshot.day, text)
        elif not 1 / LEAST_JUMP < (move := snapshot.spot / before.spot) < LEAST_JUMP:
            text = (
                f"{snapshot.symbol} jumps {move - 1:+.0%}, which is run as a real move. If it is a "
                "split, give --bars that are adjusted for it"
            )
            self._remarks.add("jump", snapshot.day, text)


def in_time_order(snapshots: Iterable[MarketSnapshot | None]) -> Iterator[MarketSnapshot]:
    return iter(sorted(filter(None, snapshots), key=attrgetter("at")))


def with_splits_announced(snapshots: Iterable[MarketSnapshot]) -> Iterator[MarketSnapshot]:
    """Sets `will_split` on an underlying's last snapshot before a split.

    Each snapshot waits for its underlying's next, though not for long: that history may have ended.
    """
    waiting: deque[MarketSnapshot] = deque()
    for new in snapshots:
        own = [place for place, each in enumerate(waiting) if each.underlying == new.underlying]
        if new.has_split and own:
            waiting[own[-1]] = replace(waiting[own[-1]], will_split=True)
        waiting.append(new)
        while new.day - waiting[0].day > _LONGEST_LOOK_AHEAD or any(
            each.underlying == waiting[0].underlying for each in islice(waiting, 1, None)
        ):
            yield waiting.popleft()
    yield from waiting


def _snapshot_time(quoted_at: datetime | None, session: Session) -> datetime:
    latest = session.close - BEFORE_CLOSE
    within = quoted_at and session.open <= quoted_at < latest
    return quoted_at.astimezone(latest.tzinfo) if quoted_at and within else latest


@lru_cache(maxsize=512)
def _last_day(expiry: date, root: str) -> date:
    """On which it trades. Vendors go on listing a contract that was settled that morning."""
    if settles_at_open(Contract(root, expiry, Right.PUT, Decimal(0))):
        return last_session(expiry).day - DAY
    return expiry


def _keeps_parity(chain: DayChain, expiry: date, root: str, spot: float, discount: float) -> bool:
    """Whether the put and the call at the first strike above `spot` give about that price."""
    start, stop = chain.strips.get((expiry, root, Right.PUT), (0, 0))
    row = start + int(chain.strikes[start:stop].searchsorted(spot))
    if row == stop:
        return False
    strike, put_bid, put_ask = chain.strikes.item(row), chain.bids.item(row), chain.asks.item(row)
    call = chain.touch(Contract(root, expiry, Right.CALL, Decimal(str(strike))))
    if call is None:
        return False
    forward, slack = spot - strike * discount, spot * _OFF_PARITY
    return call[0] - put_ask - slack <= forward <= call[1] - put_bid + slack


def _split_in_strikes(before: MarketSnapshot, chain: DayChain, spot: float) -> float | None:
    """New shares for one old, if an expiry's lowest and highest strike have moved with the price.

    A crash adds strikes, and never takes away those that were listed.
    """
    move, earlier = before.spot / spot, before.chain
    if earlier is None or 1 / LEAST_JUMP < move < LEAST_JUMP:
        return None
    shared = sorted(chain.strips.keys() & earlier.strips.keys())
    # A history may lack the old contracts of every expiry that outlived the split.
    old, new = shared[-1:] * 2 or (max(earlier.strips), min(chain.strips))
    ends = [
        earlier.strikes[earlier.strips[old][end] - end]
        / chain.strikes[chain.strips[new][end] - end]
        for end in (0, 1)
    ]
    if not all(abs(math.log(each / move)) < abs(math.log(each)) for each in ends):
        return None
    # An estimated chain has only the strikes that traded, so there the price is the better guide.
    seen = move if chain.basis == ESTIMATED else ends[1]
    return min(map(float, USUAL_RATIOS), key=lambda each: abs(math.log(each / seen)))


def _repeats(chain: DayChain, before: DayChain) -> bool:
    """Judged by the nearest expiries that both list, where a day's decay always shows."""
    shared = sorted(chain.strips.keys() & before.strips.keys())[: 3 * len(Right)]
    same = total = 0
    for key in shared:
        new, old = slice(*chain.strips[key]), slice(*before.strips[key])
        rows = before.strikes[old].searchsorted(chain.strikes[new])
        bid = alike = chain.bids[new] > 0
        for now, then in (chain.bids, before.bids), (chain.asks, before.asks):
            alike = alike & (now[new] == then[old].take(rows, mode="clip"))
        same, total = same + int(alike.sum()), total + int(bid.sum())
        if same < total / 2:
            return False
    return total > 0 and same >= _STALE_SHARE * total
