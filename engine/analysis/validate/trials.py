"""A trial is one intent, built and gated by the spread lane, and then held to its expiry."""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from engine.analysis.validate.markets import CHANCES, NOW, MarketRegime, TrialMarket, trial_market
from engine.domain.broker import Account
from engine.domain.contract import SHARES_PER_CONTRACT, Right
from engine.domain.intent import Intent
from engine.domain.legs import Side
from engine.domain.policy import SPREAD, Policy
from engine.domain.portfolio import Baselines, Portfolio
from engine.domain.proposal import Proposal
from engine.domain.structure import SPREADS
from engine.gates.options import economic_ev
from engine.pricing.arrays import Floats
from engine.pricing.surface import Surface
from engine.trading.decide import judge

SPREADS_TRIED = tuple((structure, delta) for structure in SPREADS for delta in (0.15, 0.3))
# A trial's columns. The first three are 1 or 0, and the rest are dollars for one contract.
BUILT, OPERATIONAL, ECONOMIC, PNL, TRUE_EV, PREDICTED_EV = COLUMNS = range(6)

_EQUITY_USD = 100_000
_CASH = Decimal(_EQUITY_USD)
_CLOSING_COST = 0.005  # a share, for each leg: half a tick
FLAT = Portfolio(
    now=NOW,
    market_open=True,
    account=Account("SIM-VALIDATE", "ACTIVE", False, 3, _CASH, _CASH, _CASH),
    account_age_s=0,
    monitor_age_s=0,
    problems=(),
    latches=(),
    baselines=Baselines(NOW, NOW, _EQUITY_USD, _EQUITY_USD, _EQUITY_USD, _EQUITY_USD),
    exposures=(),
    entries_today={},
    orders_today=0,
    unknown_orders=0,
    exits_today=(),
    denied_today=(),
    returns={},
)


@dataclass(frozen=True, slots=True)
class TrialBatch:
    world: MarketRegime
    seed: int
    markets: range
    policy: Policy


def run_batch(batch: TrialBatch) -> Floats:
    """By market, spread and column. Each market has its own stream, whoever works it out."""
    policy, world, spread = batch.policy, batch.world, batch.policy.strategy(SPREAD)
    terms = spread.symbols[0], range(spread.dte_min, spread.dte_max + 1), policy.rate_pct / 100
    streams = (np.random.default_rng([batch.seed, n, *world.name.encode()]) for n in batch.markets)
    return np.array([_trials(trial_market(world, random, *terms), policy) for random in streams])


def _trials(market: TrialMarket, policy: Policy) -> Floats:
    surface = Surface(market.shown, policy.rate_pct / 100)
    spread = policy.strategy(SPREAD)
    rows = np.zeros((len(SPREADS_TRIED), len(COLUMNS)))
    for row, (structure, delta) in zip(rows, SPREADS_TRIED, strict=True):
        bounds = market.dte, market.dte, delta, spread.widest, spread.contract_loss_usd or 0
        intent = Intent(market.shown.chain.underlying, structure, *bounds)
        build, verdict = judge(SPREAD, intent, surface, FLAT, policy)
        if (proposal := build.proposal) and proposal.economics:
            denials = {check.code for check in verdict.denials}
            pnl_usd = _pnl_usd(proposal, market, surface.rate)
            row[:PNL] = True, denials <= {economic_ev.code}, economic_ev.code not in denials
            row[PNL:] = pnl_usd[market.outcome], CHANCES @ pnl_usd, proposal.economics.gated_ev_usd
    return rows


def _pnl_usd(proposal: Proposal, market: TrialMarket, rate: float) -> Floats:
    """At each price that the underlying may reach, filled at the touch, in today's money."""
    pnl_usd = np.zeros_like(market.prices)
    discount = math.exp(-rate * market.dte / 365)
    for leg in proposal.legs:
        if contract := leg.instrument.contract:
            quote, depth = proposal.quotes[leg.symbol], market.prices - float(contract.strike)
            price = float(quote.ask if leg.side is Side.BUY else quote.bid)
            worth = discount * np.maximum(depth if contract.right is Right.CALL else -depth, 0)
            pnl_usd += (
                SHARES_PER_CONTRACT * leg.ratio * (leg.side.sign * (worth - price) - _CLOSING_COST)
            )
            pnl_usd -= leg.instrument.fee_usd(price, 1) + leg.instrument.fee_usd(price, -1)
    return pnl_usd
