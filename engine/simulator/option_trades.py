"""How often an option trades in a day, and at what prices.

The sizes follow the volumes and last trades in real closing chains of SPY, AAPL and SPX.
"""

from collections.abc import Callable, Sequence
from math import exp, log, sqrt
from random import Random

from engine.simulator.surface import ListedOption, Term

# Volume falls by these powers of e for each deviation from the money, and with the days left.
_OUT_OF_THE_MONEY, _IN_THE_MONEY, _MOST_DEVIATIONS = 1.0, 3.5, 6.0
_WEEK_DAYS = 5
_VOLUME_SCATTER = 2.0  # of its log
# How far volatility is from the close's: for all of a day's last trades together, and for one
# that is a whole session old.
_DAY_VOL_ERROR, _STALE_VOL_ERROR = 0.015, 0.05
_CENT = 0.01

# A contract's bid and ask at a price of the underlying, and at a multiple of its volatility.
BidAsk = Callable[[float, float], tuple[float, float]]


def volume_of(listing: ListedOption, term: Term, atm: float, usual: int, draws: Random) -> int:
    """Zero on a day with no trade. `atm` is the deviation at the money."""
    away = abs(log(listing.strike / term.forward)) / max(atm, 0.01)
    fall = _IN_THE_MONEY if listing.payoff(term.forward) else _OUT_OF_THE_MONEY
    share = exp(-fall * min(away, _MOST_DEVIATIONS)) * (2 / (1 + term.days / _WEEK_DAYS)) ** 1.5
    return int(usual * share * draws.lognormvariate(0, _VOLUME_SCATTER))


def traded_prices(
    spots: Sequence[float], volume: int, bid_ask: BidAsk, day_error: float, draws: Random
) -> list[float]:
    """The first trade, the extremes and the last, each at the bid or at the ask.

    `spots` are evenly spaced through the session, and `day_error` is from -1 to 1. The fewer the
    contracts that trade, the longer before the close the last one does.
    """
    age = 1 - draws.random() ** (1 / sqrt(volume))  # as a share of the session
    place = min((1 - age) * (len(spots) - 1), len(spots) - 1.000001)
    before = int(place)
    last = spots[before] + (place - before) * (spots[before + 1] - spots[before])
    earlier = spots[: before + 1]
    moments = [*(spots[0], min(earlier), max(earlier))[: volume - 1], last]
    vol = exp(_DAY_VOL_ERROR * day_error + _STALE_VOL_ERROR * sqrt(age) * draws.gauss())
    return [max(bid_ask(spot, vol)[draws.getrandbits(1)], _CENT) for spot in moments]
