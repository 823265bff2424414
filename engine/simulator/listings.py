"""Which expiries and strikes the seeded market lists. A small market lists fewer of both."""

from bisect import bisect_left, bisect_right
from calendar import WEDNESDAY
from datetime import date, timedelta
from functools import lru_cache
from math import ceil, exp, floor, sqrt

from engine.domain.company_event import FUNDS
from engine.domain.contract import Right, contract_of
from engine.domain.ticker import root_of
from engine.market.sessions import nyse_calendar, weekly_expiries
from engine.simulator.assets import INDEX_FUNDS, profile_of
from engine.simulator.surface import DAYS_PER_YEAR, Bounds, ListedOption

LONGEST_DAYS = 120
_DAILY_EXPIRY_DAYS = 21
_SMALL_FUND_DAYS, _SMALL_NAME_DAYS = 9, 21
# An index fund's strikes are $1 apart within the first share of spot, and $5 apart within the
# second. For far expiries each band grows with the root of the days left.
_DENSE_BAND, _WIDE_BAND, _STRIKE_STEP = 0.07, 0.2, 5
_DENSE_GROWTH, _WIDE_GROWTH = 0.0187, 0.035
_NAME_BAND, _SMALL_NAME_BAND = 0.35, 0.1
_DEVIATIONS_DOWN, _DEVIATIONS_UP = 3.5, 2.5
_NAME_STEPS = ((25, 0.5), (100, 1.0), (250, 2.5), (600, 5.0))  # under this price, this far apart
_WIDEST_STEP = 10.0


@lru_cache(maxsize=64)
def lifetimes(first: date, last: date, index_fund: bool, small: bool) -> dict[date, int]:
    """The expiries between two dates, and how many days ahead each is listed."""
    days = [session.day for session in nyse_calendar(first, last).sessions]
    weekly = weekly_expiries(first, last)
    if not index_fund:
        found = dict.fromkeys(weekly, _SMALL_NAME_DAYS if small else LONGEST_DAYS)
    elif small:
        wednesdays = (day for day in days if day.weekday() == WEDNESDAY)
        found = dict.fromkeys((*weekly, *wednesdays), _SMALL_FUND_DAYS)
    else:
        found = dict.fromkeys(days, _DAILY_EXPIRY_DAYS) | dict.fromkeys(weekly, LONGEST_DAYS)
    return {day: found[day] for day in days if day in found}


@lru_cache(maxsize=4)
def listed_expiries(today: date, index_fund: bool, small: bool) -> tuple[date, ...]:
    ahead = lifetimes(today, today + timedelta(LONGEST_DAYS), index_fund, small)
    return tuple(day for day, days in ahead.items() if (day - today).days <= days)


def listed_strip(
    underlying: str, expiry: date, days: int, spot: float, small: bool, within: Bounds
) -> list[ListedOption]:
    """The contracts around `spot` with `days` left, in symbol order."""
    if underlying in INDEX_FUNDS:
        strikes = _fund_strikes(days, round(spot / _STRIKE_STEP) * _STRIKE_STEP, small)
    else:
        strikes = _name_strikes(underlying, days, spot, small)
    strikes = strikes[bisect_left(strikes, within[0]) : bisect_right(strikes, within[1])]
    stem = f"{root_of(underlying)}{expiry:%y%m%d}"
    return [
        ListedOption(f"{stem}{letter}{int(1000 * strike):08d}", underlying, expiry, call, strike)
        for letter, call in (("C", True), ("P", False))
        for strike in strikes
    ]


def strike_step(underlying: str, level: float) -> float:
    """How far apart its strikes are near the money, for a price near `level`."""
    step = next((step for under, step in _NAME_STEPS if level < under), _WIDEST_STEP)
    return min(step, 1.0) if underlying in FUNDS else step


def _name_strikes(underlying: str, days: int, spot: float, small: bool) -> tuple[float, ...]:
    level, vol, _ = profile_of(underlying)
    step = strike_step(underlying, level)
    low, high = 1 - _SMALL_NAME_BAND, 1 + _SMALL_NAME_BAND
    if not small:
        deviation = vol * sqrt(days / DAYS_PER_YEAR)
        low = min(1 - _NAME_BAND, exp(-_DEVIATIONS_DOWN * deviation))
        high = max(1 + _NAME_BAND, exp(_DEVIATIONS_UP * deviation))
    steps = range(ceil(spot * low / step), floor(spot * high / step) + 1)
    # A split can leave the price so low that no strike is in that band.
    return tuple(step * each for each in steps or [ceil(spot / step)])


@lru_cache(maxsize=256)
def _fund_strikes(days: int, centre: int, small: bool) -> tuple[float, ...]:
    dense = centre * max(_DENSE_BAND, _DENSE_GROWTH * sqrt(days))
    reach = int(centre * (_DENSE_BAND if small else max(_WIDE_BAND, _WIDE_GROWTH * sqrt(days))))
    return tuple(
        float(strike)
        for strike in range(max(centre - reach, 1), centre + reach + 1)
        if strike % _STRIKE_STEP == 0 or (not small and abs(strike - centre) <= dense)
    )


@lru_cache(maxsize=512)
def parse_listed(symbol: str) -> ListedOption | None:
    """Index funds' strikes are whole dollars, and the others' may be halves."""
    contract = contract_of(symbol)
    if contract is None or contract.symbol != symbol or not contract.strike:
        return None
    if contract.strike * (1 if contract.underlying in INDEX_FUNDS else 2) % 1:
        return None
    is_call = contract.right is Right.CALL
    return ListedOption(
        symbol, contract.underlying, contract.expiry, is_call, float(contract.strike)
    )
