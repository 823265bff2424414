"""Every out-of-the-money vertical of a chain, as the economic gate sees it."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from engine.analysis.scan_result import Scan, ScanExpiry, ScanSpread, SmilePoint
from engine.common.errors import BadInput
from engine.domain.market import ExpiryQuotes, Market
from engine.pricing import black
from engine.pricing.arrays import Floats
from engine.pricing.fit import Fit, Unfit
from engine.pricing.surface import Surface, View
from engine.pricing.wings import GATED_DRIFTS, Ladder, margin_usd, merit, price_wings, wings_within

_RIGHTS: tuple[Literal["put", "call"], ...] = ("put", "call")
# The rows of an expiry's table. Those from _SHORT to _POP are in ScanSpread's order.
_SHORT, _LONG, _CREDIT, _FAIR, _EV, _MARGIN, _POP, _CALL, _MERIT = range(9)


def scan(
    market: Market,
    *,
    rate: float,
    dte: tuple[int, int],
    max_width: float,
    top: int,
    vol_ratio: float | None = None,
    drift: float | None = None,
    smiles: bool = False,
) -> Scan:
    """The `top` spreads, or all if it is 0. `vol_ratio` and `drift` replace the model's own."""
    _check_range("--rate", rate, -0.05, 0.25)
    _check_range("--max-width", max_width, 0.01, 10_000)
    _check_range("--top", top, 0, 10**9)
    _check_range("--vol-ratio", vol_ratio, 0.1, 5)
    _check_range("--drift", drift, -1, 1)
    chain, surface = market.chain, Surface(market, rate, vol_ratio)
    drifts = GATED_DRIFTS if drift is None else (drift,)
    expiries: list[ScanExpiry] = []
    tables: list[Floats] = []
    for quotes in surface.expiries(*dte):
        view = surface.view(quotes.root, quotes.expiry)
        expiries.append(_summary(quotes, view, smiles))
        tables.append(
            np.empty((_MERIT + 1, 0))
            if isinstance(view, Unfit)
            else _table(view, chain.spot, max_width, drifts)
        )

    notes: tuple[str, ...] = ()
    if not expiries:
        notes = (f"The chain has no expiry {dte[0]} to {dte[1]} days out. Try another --dte.",)
    elif vol_ratio is None and surface.outlook:
        notes = surface.outlook.notes
        if (jump := surface.first_jump) and any(each.expiry >= jump[0] for each in expiries):
            notes += (f"No volatility premium is credited from {jump[0]} on: {jump[1]}.",)
    return Scan(
        underlying=chain.underlying,
        spot=chain.spot,
        as_of=chain.as_of,
        contracts=chain.contracts,
        expiries=tuple(expiries),
        spreads=_best(expiries, tables, top) if tables else (),
        considered=sum(table.shape[1] for table in tables),
        passing=sum(int((table[_EV] > table[_MARGIN]).sum()) for table in tables),
        notes=notes,
    )


def _check_range(option: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise BadInput(f"{option} is {value:g}. Give a number from {least:g} to {most:g}.")


def _table(view: View, spot: float, max_width: float, drifts: Sequence[float]) -> Floats:
    """A column for each spread."""
    ladder = Ladder([view], drifts)
    book = ladder.book
    outside = book.out_of_the_money(spot) | (book.strikes == spot)
    spreads = price_wings(ladder, wings_within(ladder, (outside, outside), max_width), (-1, 1))
    shorts, longs = spreads.rows
    strikes, calls, credits = book.strikes[shorts], book.calls[shorts], spreads.credits
    ev_usd = spreads.ev_usd.min(axis=0)
    margins = margin_usd(spreads.fit_error_usd, spreads.widening_usd)
    growth = ladder.growth[0, spreads.ev_usd.argmin(axis=0)]
    break_evens = strikes + np.where(calls, credits, -credits)
    losing = ladder.densities[0].chance_in_the_money(break_evens / growth, calls)
    pops = (1 - losing * (credits < spreads.widths)) * (credits > 0)
    merits = merit(ev_usd, margins, spreads.widths, credits)
    shown = strikes, book.strikes[longs], credits, spreads.fair_values, ev_usd, margins, pops
    return np.stack((*shown, calls, merits))


def _best(expiries: list[ScanExpiry], tables: list[Floats], top: int) -> tuple[ScanSpread, ...]:
    """By merit, which is above zero exactly for those that pass. Any with no credit come last."""
    table = np.concatenate(tables, axis=1)
    owners = np.arange(len(tables)).repeat([each.shape[1] for each in tables])
    order = np.lexsort((-table[_MERIT], table[_CREDIT] <= 0))[: top or None]
    rows = zip(owners[order].tolist(), *table[:_MERIT, order].tolist(), strict=True)
    return tuple(
        ScanSpread(
            expiries[at].expiry,
            expiries[at].root,
            _RIGHTS[int(call)],
            short,
            long,
            credit,
            fair_value,
            ev,
            margin,
            pop,
            ev > margin,
        )
        for at, short, long, credit, fair_value, ev, margin, pop, call in rows
    )


def _summary(quotes: ExpiryQuotes, view: View | Unfit, smiles: bool) -> ScanExpiry:
    if isinstance(view, Unfit):
        return ScanExpiry(quotes.expiry, quotes.root, None, None, 0, None, None, view.why)
    fit = view.fit
    return ScanExpiry(
        expiry=quotes.expiry,
        root=quotes.root,
        forward=fit.density.mean,
        inside_quotes=fit.inside_quotes,
        quotes=int(fit.fitted.sum()),
        implied_vol=fit.horizon.yearly_vol(fit.atm_deviation),
        vol_ratio=view.vol_ratio,
        problem="",
        smile=_smile(fit) if smiles else (),
    )


def _smile(fit: Fit) -> tuple[SmilePoint, ...]:
    book = fit.quoted.only(fit.fitted)
    prices = np.stack((book.bids, book.asks, fit.values[fit.fitted])) / fit.discount
    deviations = black.implied_deviation(prices, fit.density.mean, book.strikes, book.calls)
    vols = (deviations * fit.horizon.yearly_vol(1.0)).T.tolist()
    return tuple(
        SmilePoint(strike, *(None if math.isnan(vol) else vol for vol in three))
        for strike, three in zip(book.strikes.tolist(), vols, strict=True)
    )
