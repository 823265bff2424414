"""A Market from a chain file and a bar file."""

import math
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path

from engine.common.errors import BadInput
from engine.domain.calendar import USUAL_CLOSE, Session
from engine.domain.market import Bar, Chain, ExpiryQuotes, Market, Strip
from engine.market.files.bars import read_bars
from engine.market.files.chains import ChainFile, read_chain
from engine.market.files.dating import CONTRACT_YEARS
from engine.market.files.source import naming
from engine.market.sessions import new_york, nyse_calendar, session_quoted
from engine.pricing.quotes import implied_spot

_DAYS_BEHIND = timedelta(days=10)
_DAYS_AHEAD = timedelta(days=130)
# How far spot may be from the range of the same day's bar, or else from the close before.
_SAME_DAY_GAP = 1.03
_OVERNIGHT_GAP = 1.3
_DIVIDENDS_GAP = 1.9  # The smallest split in _SPLITS explains more.
# What one share has commonly become, over one split or several.
_SPLITS = (2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 28, 40)
_SPLIT_TOLERANCE = 0.015


def market_from_files(
    chain_path: Path | str,
    bars_path: Path | str | None = None,
    *,
    spot: float | None = None,
    day: date | None = None,
    rate: float = 0.04,
    at: time | None = None,
    symbol: str | None = None,
) -> Market:
    """The market on the chain's last trading day, knowing nothing that came later."""
    if spot is not None and not 0 < spot < math.inf:
        raise BadInput(f"--spot is {spot}. Give the underlying's price, above zero.")
    file = read_chain(chain_path, day, symbol)
    with naming(Path(chain_path)):
        session = _session(file, day)
        as_of = _as_of(session, file.at, at)
        expiries = tuple(_at(each, as_of) for each in file.expiries if each.expiry >= session.day)
        if not expiries:
            raise BadInput(f"all its contracts expired before {session.day}. Check --date.")
        spot = spot or implied_spot(expiries, as_of, rate) or file.spot
        if spot is None:
            raise BadInput("it has no spot, and its quotes imply none. Give it with --spot.")
    chain = Chain(file.underlying, spot, as_of, expiries)
    bars: tuple[Bar, ...] = ()
    if bars_path is not None:
        bars = read_bars(bars_path, file.underlying)
        with naming(Path(bars_path)):
            bars = _history(bars, chain, session.day)
    last = max(expiries[-1].expiry + _DAYS_BEHIND, session.day + _DAYS_AHEAD)
    return Market(chain, bars, nyse_calendar(session.day - _DAYS_BEHIND, last))


def _session(file: ChainFile, given: date | None) -> Session:
    day = given or file.day
    if day is None:
        said = "it does not say what day it is from, or leaves it in doubt"
        raise BadInput(f"{said}. Give the day with --date YYYY-MM-DD.")
    if day.year not in CONTRACT_YEARS:
        raise BadInput(f"{day} is outside 2000-2099. Give the day with --date YYYY-MM-DD.")
    return session_quoted(day, None if given else file.at)


def _as_of(session: Session, quoted_at: datetime | None, at: time | None) -> datetime:
    if at is not None:
        moment = new_york(session.day, at)
        if moment >= session.close:
            moment -= new_york(session.day, USUAL_CLOSE) - session.close
        return min(max(moment, session.open), session.close)
    if quoted_at and session.open <= quoted_at <= session.close:
        return quoted_at.astimezone(session.close.tzinfo)
    return session.close


def _at(quotes: ExpiryQuotes, as_of: datetime) -> ExpiryQuotes:
    def timed(strip: Strip) -> Strip:
        return replace(strip, times_s=(as_of.timestamp(),) * len(strip.strikes))

    return replace(quotes, puts=timed(quotes.puts), calls=timed(quotes.calls))


def _history(bars: tuple[Bar, ...], chain: Chain, day: date) -> tuple[Bar, ...]:
    """The completed days before `day`, in the chain's own units."""
    past = tuple(bar for bar in bars if bar.day < day)
    if not past or past[-1].day < day - _DAYS_BEHIND:
        span = f"end on {past[-1].day}" if past else f"start on {bars[0].day}"
        raise BadInput(f"the bars {span} and the chain is of {day}. Give bars that lead up to it.")
    scale = bar_scale(bars, chain, day)
    return tuple(before_split(bar, scale) for bar in past)


def bar_scale(bars: tuple[Bar, ...], chain: Chain, day: date) -> int:
    """How many shares one has become since `day`, by bars that reach from before it."""
    before = [bar for bar in bars if bar.day < day][-1]
    # The day's own bar only tells whose prices these are, and in what units.
    today = next((bar for bar in bars if bar.day == day), None)
    if today is None:
        fits = 1 / _OVERNIGHT_GAP <= chain.spot / before.close <= _OVERNIGHT_GAP
    else:
        fits = today.low / _SAME_DAY_GAP <= chain.spot <= today.high * _SAME_DAY_GAP
        for split in _SPLITS:
            if math.isclose(today.close * split, chain.spot, rel_tol=_SPLIT_TOLERANCE):
                return split
    if not fits:
        near = today or before
        cause = "not adjusted for later splits"
        if 1 < chain.spot / near.close < _DIVIDENDS_GAP:
            cause = (
                f"not adjusted for dividends, which may be why these are "
                f"{1 - near.close / chain.spot:.1%} lower (in yfinance, auto_adjust=False)"
            )
        raise BadInput(
            f"it closes at {near.close:,.2f} on {near.day}, but {chain.underlying} is at "
            f"{chain.spot:,.2f}. Give {chain.underlying}'s own bars, {cause}."
        )
    return 1


def before_split(bar: Bar, split: float) -> Bar:
    return Bar(bar.day, bar.open * split, bar.high * split, bar.low * split, bar.close * split)
