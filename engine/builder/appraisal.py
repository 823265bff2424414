"""What the builders share: the limits on a new trade, and the pricing of given option legs."""

from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from engine.domain.calendar import market_day
from engine.domain.contract import SHARES_PER_CONTRACT, Contract, Right
from engine.domain.legs import CENT, ZERO, Legs, contracts_of, holdings
from engine.domain.market import Quote
from engine.domain.policy import Policy
from engine.domain.proposal import Proposal
from engine.domain.strategy import Strategy
from engine.domain.structure import Structure
from engine.pricing.fit import Unfit
from engine.pricing.greeks import greeks_of
from engine.pricing.outcomes import PnlDistribution, assess, carry_of
from engine.pricing.quotes import QuoteTable
from engine.pricing.surface import Surface, View
from engine.pricing.wings import GATED_DRIFTS


@dataclass(frozen=True, slots=True)
class Bounds:
    """What a new trade must stay inside."""

    strategy: Strategy
    policy: Policy
    equity_usd: float
    buying_power_usd: float
    lane_room_usd: float  # the lane's share of equity, less what it already has at risk
    taken: frozenset[str] = frozenset()  # contracts that no leg may use


@dataclass(frozen=True, slots=True)
class Appraisal:
    proposal: Proposal  # for one contract
    outcomes: PnlDistribution | None


def _priced(
    legs: Legs, surface: Surface, chosen: bool
) -> tuple[dict[str, Quote], dict[str, Quote], View | None]:
    """The legs' quotes, their fitted quotes if the feed is noisy, and their expiry's view."""
    chain, contracts = surface.market.chain, contracts_of(legs)
    quotes = {each.symbol: quote for each in contracts if (quote := chain.quote(each))}
    if chain.stock and len(contracts) < len(legs):
        quotes[chain.underlying] = chain.stock
    view = _view(legs, surface)
    if view and chosen and any(map(view.fit.contradicts, contracts)):
        view = replace(view, fit=view.fit.denoised())
    return quotes, _fitted_quotes(contracts, view.fit.book) if view and view.fit.noisy else {}, view


def _worth_usd(legs: Legs, quotes: dict[str, Quote], view: View | None) -> Decimal:
    """What a roll's risk is measured from: the fitted value of the old legs, or else their mid.

    Their natural price would not do. A wide quote worsens the roll's price and that value alike,
    which would hide what the roll may overpay.
    """
    prices = {symbol: quote.mid for symbol, quote in quotes.items()}
    if view:
        for contract in contracts_of(legs):
            for value in view.fit.values[view.fit.quoted.holding(contract)]:
                prices[contract.symbol] = Decimal(value)
    each_usd = (x.signed_ratio * x.instrument.multiplier * prices.get(x.symbol, ZERO) for x in legs)
    return Decimal(sum(each_usd)).quantize(CENT)


def appraisal_of(
    legs: Legs,
    structure: Structure,
    worst_price: Decimal,
    surface: Surface,
    chosen: bool = False,
    replaces: Legs = (),
) -> Appraisal:
    """If the legs are already `chosen`, one stray quote on a clean feed is replaced by the fit."""
    market, chain = surface.market, surface.market.chain
    quotes, fitted, view = _priced(legs, surface, chosen)
    replaced_usd = ZERO
    if replaces:
        old_quotes, old_fitted, old_view = _priced(replaces, surface, chosen=True)
        replaced_usd = _worth_usd(replaces, old_quotes, old_view)
        quotes, fitted = old_quotes | quotes, old_fitted | fitted
    found = assess(view, legs, chain.spot) if view else None
    greeks = greeks_of(
        holdings(legs), quotes | fitted, chain.spot, chain.as_of, market.calendar, surface.rate
    )
    proposal = Proposal(
        underlying=chain.underlying,
        structure=structure,
        legs=legs,
        qty=1,
        worst_price=worst_price,
        quotes=quotes,
        spot=chain.spot,
        day_return=market.day_return,
        short_delta=found.short_delta if found else None,
        economics=found.economics if found else None,
        greeks=greeks,
        fitted=fitted,
        replaces=replaces,
        replaced_usd=replaced_usd,
    )
    return Appraisal(proposal, found.outcomes if found else None)


def with_carry(proposal: Proposal, surface: Surface) -> Proposal:
    """A call with a holding limit has a carry, worked out from its own quote and delta."""
    delta = proposal.greeks.delta / SHARES_PER_CONTRACT if proposal.greeks else 0
    if not (proposal.hold_sessions and delta > 0):
        return replace(proposal, carry=None)
    [contract] = contracts_of(proposal.legs)
    quote = proposal.prices[contract.symbol]
    dte = (contract.expiry - market_day(surface.market.chain.as_of)).days
    carry = carry_of(contract, quote, proposal.spot, delta, dte, proposal.hold_sessions)
    return replace(proposal, carry=carry)


def hold_value(legs: Legs, surface: Surface) -> float | None:
    """The net price a share that `legs` are expected to be worth at expiry, in today's money.

    Like the gate, it takes the less favourable drift. None if they hold shares or have no fit.
    """
    view, contracts = _view(legs, surface), contracts_of(legs)
    if view is None or len(contracts) < len(legs):
        return None
    strikes = np.array([float(each.strike) for each in contracts])
    calls = np.array([each.right is Right.CALL for each in contracts])
    growth = np.exp(np.array(GATED_DRIFTS) * view.fit.horizon.years)[:, None]
    payoffs = growth * view.density().payoffs(strikes / growth, calls)
    return view.fit.discount * float((payoffs @ [leg.signed_ratio for leg in legs]).min())


def _fitted_quotes(contracts: list[Contract], book: QuoteTable) -> dict[str, Quote]:
    rows = ((each, book.only(book.holding(each)).strip(each.right)) for each in contracts)
    return {each.symbol: row.quote(0) for each, row in rows if row.strikes}


def _view(legs: Legs, surface: Surface) -> View | None:
    """None unless the legs' options are of one expiry that can be fitted."""
    expiries = {(each.root, each.expiry) for each in contracts_of(legs)}
    if len(expiries) != 1:
        return None
    view = surface.view(*expiries.pop())
    return None if isinstance(view, Unfit) else view
