"""The distribution of the underlying's price at one expiry, and its fit to option prices.

It is fitted as a mixture of lognormal kernels with no negative weight, which cannot hold an
arbitrage. How closely it follows the quotes depends on their noise, which is measured from the
quotes themselves: exact prices are reproduced, and noisy ones smoothed.

The kernels sit on a lattice measured in at-the-money deviations, close together at the money and
sparse in the tails. So one set of tables serves every expiry of every underlying.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dposv
from scipy.special import ndtr

from engine.pricing import black
from engine.pricing.arrays import Flags, Floats
from engine.pricing.quotes import Forward, QuoteTable, median

_SPAN = 1.5  # deviations over which the spacing stays nearly even
_REACH = 5.2  # the lattice ends at _SPAN * sinh of this: 136 deviations
_CELLS = 8  # of the density's grid, between two kernels
_PAD = 4  # kernels' worth of grid beyond the outermost
_BAND = np.arange(8)  # the kernels around a strike
_BEND = 2.0  # the second derivative to expect of the density at the money

# The lattice's step. Detail finer than the first is lost in a cent of rounding.
_STEP = 0.14
_EXACT_STEP = 0.045
_EXACT_NOISE = 1e-4  # dollars a share
# These are in halves of the bid-ask spread.
_TRIAL_NOISE = 0.3  # what rounding alone gives
_LEAST_NOISE = 0.15
_CLEAN_NOISE = 0.7  # below this, true prices mostly lie between bid and ask
_OUTLIER = 2.0  # a quote that misses by more counts for less, the more it misses
_WILD = 6.0  # one that misses by more says nothing of its neighbours

_UNBID_KEPT = 4
_MAX_TRIALS = 3
_NEIGHBOURS = np.hanning(19)[1:-1]
_MASS_WEIGHT = 1e4
_PIN = 1e40  # a penalty that no quote can outweigh


class Density:
    """Uniform between neighbouring `prices`, with `below` the chance of ending under each."""

    def __init__(self, prices: Floats, below: Floats, heights: Floats | None = None) -> None:
        self.prices = prices
        self.below = below
        # The mean of `below` between each two prices.
        self._heights = (below[1:] + below[:-1]) * 0.5 if heights is None else heights
        self._puts = np.zeros(prices.size)
        np.add.accumulate((prices[1:] - prices[:-1]) * self._heights, out=self._puts[1:])
        self.mean = prices.item(-1) - self._puts.item(-1)

    def chance_in_the_money(self, strikes: Floats, calls: Flags) -> Floats:
        return np.abs(calls - np.interp(strikes, self.prices, self.below))

    def payoffs(self, strikes: Floats, calls: Flags) -> Floats:
        """Each option's expected payoff. A put's is the area under `below`, up to its strike."""
        cell = self.prices[1:].searchsorted(strikes)
        height = (self.below[cell] + np.interp(strikes, self.prices, self.below)) * 0.5
        puts = self._puts[cell] + (strikes - self.prices[cell]) * height
        payoffs: Floats = np.maximum(puts + calls * (self.mean - strikes), 0.0)
        return payoffs

    def widened(self, ratio: float) -> "Density":
        """The same shape and mean, with log returns `ratio` times as wide."""
        stretched = (self.prices / self.mean) ** ratio
        mean = stretched.item(-1) - (stretched[1:] - stretched[:-1]).dot(self._heights)
        return Density(stretched * (self.mean / mean), self.below, self._heights)

    def outcomes(self) -> tuple[Floats, Floats]:
        """Prices, and the chance of each."""
        return (self.prices[1:] + self.prices[:-1]) * 0.5, self.below[1:] - self.below[:-1]

    def deviation(self, lowest: float, highest: float) -> float:
        """The root of total variance as VIX counts it, from options struck in this range."""
        prices, chances = self.outcomes()
        edge = np.minimum(np.maximum(prices, min(lowest, self.mean)), max(highest, self.mean))
        # The log contract, continued in a straight line beyond the range.
        # Its linear part is left out, since that is worth nothing.
        payoff = np.log(edge / self.mean) + (prices - edge) / edge
        return math.sqrt(2 * max(-chances.dot(payoff), 0.0))


@dataclass(frozen=True, slots=True)
class _Lattice:
    centres: Floats
    widths: Floats
    roughness: Floats
    grid: Floats
    below: Floats  # each kernel's chance of ending under each point of the grid


@cache
def _lattice(step: float) -> _Lattice:
    side = round(_REACH / step)
    places = np.arange(-side, side + 1) * step
    centres, widths = _SPAN * np.sinh(places), 0.7 * step * _SPAN * np.cosh(places)
    cells = (side + _PAD) * _CELLS
    grid = _SPAN * np.sinh(np.arange(-cells, cells + 1) * step / _CELLS)
    bends = np.diff(np.eye(places.size), n=2, axis=0)
    bends *= (np.cosh(places[1:-1]) / (_BEND * step**2.5))[:, None]
    return _Lattice(
        centres, widths, bends.T @ bends, grid, ndtr((grid[:, None] - centres) / widths)
    )


class Kernels:
    """The stretch of a lattice that one expiry needs."""

    def __init__(self, book: QuoteTable, forward: float, deviation: float, step: float) -> None:
        self._lattice = lattice = _lattice(step)
        self._forward, self._deviation = forward, deviation
        # A bid at the last strike may be paying for a jump far beyond it.
        lowest, highest = (math.log(book.strikes.item(end) / forward) for end in (0, -1))
        low = min(1.3 * lowest - 0.5 * (book.bids.item(0) > 0), -7 * deviation)
        high = max(1.3 * highest + 0.15 * (book.bids.item(-1) > 0), 5 * deviation)
        reach = max(low, -8) / deviation, min(high, 3) / deviation
        first, last = lattice.centres.searchsorted(reach).tolist()
        self._used = used = slice(max(first - 1, 0), min(last + 1, lattice.centres.size))
        self._widths = lattice.widths[used] * deviation
        self.means = forward * np.exp(lattice.centres[used] * deviation + self._widths**2 * 0.5)
        # weights @ roughness @ weights sums their squared bends, each over its likely size.
        self.roughness = lattice.roughness[used, used]

    def payoffs(self, book: QuoteTable) -> Floats:
        """A row for each contract, and a column for each kernel."""
        # Built transposed: numpy is quicker along the longer axis, and LAPACK takes it uncopied.
        strikes, size = book.strikes, _BAND.size
        payoffs: Floats = self.means[:, None] - strikes
        payoffs *= np.where(book.calls, 1.0, -1.0)
        np.maximum(payoffs, 0.0, out=payoffs)
        # Only the kernels around a strike give it any time value.
        near = self.means[size // 2 : -size // 2].searchsorted(strikes) + _BAND[:, None]
        values = black.price(self.means.take(near), strikes, self._widths.take(near), book.calls)
        payoffs.reshape(-1)[near * strikes.size + np.arange(strikes.size)] = values
        return payoffs.T

    def mix(self, weights: Floats) -> Density:
        used = self._used
        cells = slice(used.start * _CELLS, (used.stop - 1 + 2 * _PAD) * _CELLS + 1)
        below = self._lattice.below[cells, used] @ weights
        prices = self._forward * np.exp(self._lattice.grid[cells] * self._deviation)
        return Density(prices, (below - below.item(0)) / (below.item(-1) - below.item(0)))


@dataclass(frozen=True)
class Mixture:
    density: Density
    strikes: Floats  # of the quotes that it was fitted to
    design: Floats  # what each of them pays under each kernel
    upper: Floats  # the Cholesky factor of the normal equations

    @cached_property
    def errors(self) -> Floats:
        """A row for each quote. A sum of rows is as long as the standard error of their prices."""
        return np.ascontiguousarray(_errors(self.upper, self.design))


def fit_mixture(book: QuoteTable, payoffs: Floats, forward: Forward, deviation: float) -> Mixture:
    """`payoffs` are the table's prices, undiscounted. `deviation` is the at-the-money one."""
    exact = _shows_no_noise(book)
    if not exact:
        # Past the last bids, an ask is the smallest tick and says nothing more of the price.
        bids = book.bids.nonzero()[0]
        live = slice(max(bids.item(0) - _UNBID_KEPT, 0), bids.item(-1) + 1 + _UNBID_KEPT)
        book, payoffs = book.only(live), payoffs[live]
    kernels = Kernels(book, forward.price, deviation, _EXACT_STEP if exact else _STEP)
    design = kernels.payoffs(book)
    # Beside smoothness, the prior holds the weights' sum at one and their mean at the forward.
    least_error = _EXACT_NOISE if exact else _LEAST_NOISE * median(book.half_spreads)
    offsets = (kernels.means - forward.price) / max(forward.error, least_error)
    prior = kernels.roughness + offsets[:, None] * offsets + _MASS_WEIGHT**2

    if exact:
        # A zero bid hides its spread, which is known only as well as the other spreads agree.
        unevenness = median(np.abs(np.diff(book.half_spreads)))
        noise = np.where(book.bids > 0, _EXACT_NOISE, 5 * _EXACT_NOISE + unevenness)
    else:
        noise = _measure_noise(book, design, payoffs, prior)
    normal, target = _normal_equations(design, payoffs, noise, prior)
    upper, weights = _solve(normal, target)
    density = kernels.mix(_not_negative(weights, normal, target))
    return Mixture(density, book.strikes, design, upper)


def _shows_no_noise(book: QuoteTable) -> bool:
    """Whether the quotes are not rounded to cents, and no butterfly of midpoints is below zero."""
    cents = 100.0 * book.asks
    if not np.count_nonzero(np.abs(cents - np.rint(cents)) >= 1e-4):
        return False
    bid = book.only(book.bids > 0)
    strikes = bid.strikes
    butterflies = np.diff(np.diff(bid.mids) / np.diff(strikes)) * (strikes[2:] - strikes[:-2]) / 2
    return bool((butterflies[bid.calls[2:] == bid.calls[:-2]] > -10 * _EXACT_NOISE).all())


def _measure_noise(book: QuoteTable, design: Floats, payoffs: Floats, prior: Floats) -> Floats:
    """Each quote's standard deviation, from how far its neighbours miss a trial fit."""
    spreads = book.half_spreads
    scale = np.maximum(spreads, np.exp(_nearby(np.log(spreads)) / _neighbour_weights(spreads.size)))
    noise: Floats = _TRIAL_NOISE * scale
    for _ in range(_MAX_TRIALS):
        misses, room = _trial_misses(design, payoffs, noise, prior)
        usual = np.minimum(misses / scale, _WILD)
        level = math.sqrt(math.pi / 2) * _nearby(usual) / _nearby(room)
        # On a clean feed a tight quote is a true one. On a noisy one it is no truer than the rest.
        noise = np.maximum(level, _LEAST_NOISE) * np.where(level < _CLEAN_NOISE, spreads, scale)
        noise = np.maximum(noise, (misses / room - _OUTLIER * spreads) * 0.5)
        # A wild quote drags the first trial away from its neighbours, which then look noisy too.
        if usual[usual.argmax()] < _WILD:
            break
    return noise


def _trial_misses(
    design: Floats, payoffs: Floats, noise: Floats, prior: Floats
) -> tuple[Floats, Floats]:
    """How far each quote is from a fit that allows negative weights, and what share of its noise
    that distance can show: the fit bends toward each quote."""
    upper, weights = _solve(*_normal_equations(design, payoffs, noise, prior))
    errors = _errors(upper, design)
    room = np.sqrt(np.maximum(1.0 - np.einsum("ij,ij->i", errors, errors) / (noise * noise), 1e-6))
    return np.abs(payoffs - design.dot(weights)), room


def _nearby(values: Floats) -> Floats:
    """A weighted sum over each strike's neighbours."""
    edge = _NEIGHBOURS.size // 2
    return np.correlate(values, _NEIGHBOURS, "full")[edge:-edge]


@lru_cache(256)
def _neighbour_weights(strikes: int) -> Floats:
    """What `_nearby`'s weights add up to, which is less at the ends."""
    return _nearby(np.ones(strikes))


def _normal_equations(
    design: Floats, payoffs: Floats, noise: Floats, prior: Floats
) -> tuple[Floats, Floats]:
    weighted = design * np.reciprocal(noise)[:, None]
    return weighted.T @ weighted + prior, (payoffs / noise).dot(weighted) + _MASS_WEIGHT**2


def _solve(normal: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The Cholesky factor, and the best weights, negative or not."""
    upper, weights, failed = dposv(normal.T, target)
    if failed:
        raise np.linalg.LinAlgError
    return upper, weights


def _errors(upper: Floats, design: Floats) -> Floats:
    return dtrsm(1.0, upper, design, side=1)


def _not_negative(weights: Floats, normal: Floats, target: Floats) -> Floats:
    """Solves the normal equations again, pinning at zero each weight that comes out negative.

    A pinned weight is never freed again, as an exact solver would. Its neighbours overlap it and
    take its place, so the prices are as good, in half the steps. `normal` is changed.
    """
    pinned = np.zeros(target.size, dtype=bool)
    diagonal = normal.reshape(-1)[:: target.size + 1]
    while np.count_nonzero(negative := weights < 0.0):
        pinned |= negative
        diagonal[negative] = _PIN
        weights = dposv(normal.T, target)[1]
        weights[pinned] = 0.0
    return weights
