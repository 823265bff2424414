"""Random strategies on a simulated history with gaps, missing and wide quotes, and splits."""

import json
from dataclasses import replace
from datetime import date, timedelta
from random import Random

import numpy as np
import pytest

from engine.analysis.backtest.record import Variant
from engine.analysis.backtest.request import BacktestRequest
from engine.analysis.backtest.run import run_history
from engine.analysis.data import parquet
from engine.analysis.stored_data import StoredData
from engine.domain.market import Bar
from engine.faults.strategies import draw_strategy
from engine.settings.sources import read_sources
from engine.simulator.demo_history import FIRST, DemoHistory

SEEDS = 4, 8, 20
LENGTH = timedelta(45)


def lanes_of(draw, home):
    """Each lane's keys, by its name."""
    (folder := home / "strategies").mkdir(parents=True)
    lanes = {}
    while len(lanes) < 3:
        keys = draw_strategy(draw, name := f"lane{len(lanes)}", {"mean_reversion": "SPY"})
        if keys.get("dte") != 0 and "signal" not in keys:
            lanes[name] = keys | ({"symbols": ["F"]} if keys["structure"] == "spot" else {})
            lines = (f"{key} = {json.dumps(value)}" for key, value in lanes[name].items())
            (folder / f"{name}.toml").write_text("\n".join(lines))
    return lanes


def damaged(chain, ratio, noise):
    """A tenth of its quotes are crossed, and so of no use, and some others are far too wide."""
    luck = noise.random(len(chain.strikes))
    bids, asks = ((each / ratio).round(2) for each in (chain.bids, chain.asks))
    bids = np.where(luck < 0.1, asks + 1, np.where(luck > 0.95, 0, bids))
    asks = np.where(luck > 0.95, asks + 5, asks.clip(0.01))
    strikes, spot = chain.strikes / ratio, round(chain.spot / ratio, 2)
    return replace(chain, spot=spot, strikes=strikes, bids=bids, asks=asks)


def store(draw, home, symbol, first, may_split):
    history, folder = DemoHistory(symbol), StoredData(home).folder(simulated=False)
    split = first + timedelta(20) if may_split and draw.random() < 0.5 else date.max
    noise, chains = np.random.default_rng(draw.randrange(99)), history.chains(first, first + LENGTH)
    kept = (each for each in chains if draw.random() > 0.15)
    parquet.keep(folder, (damaged(each, 1 + (each.day >= split), noise) for each in kept))
    adjusted = split < date.max and draw.random() < 0.5
    bars = (
        Bar(x.day, *(at / ratio for at in (x.open, x.high, x.low, x.close)))
        for x in history.bars
        for ratio in [1 + (adjusted or x.day >= split)]
        if x.day <= first + LENGTH
    )
    if not may_split or draw.random() < 0.8:
        folder.keep_bars(symbol, bars)
    return split


@pytest.mark.parametrize("seed", SEEDS)
def test_the_books_balance_and_no_trade_leaves_its_payoff(tmp_path, seed):
    draw, home = Random(seed), tmp_path / "home"
    lanes, first = lanes_of(draw, home), FIRST + timedelta(draw.randrange(400))
    outright = {x["symbols"][0] for x in lanes.values() if x["structure"] == "spot"}
    symbols = sorted({each["symbols"][0] for each in lanes.values()})
    splits = {each: store(draw, home, each, first, each not in outright) for each in symbols}
    equity_usd = draw.choice((3_000, 100_000, 1_000_000))
    request = BacktestRequest(lanes=tuple(lanes), first=first, equity_usd=equity_usd)
    variants = Variant(), Variant(fills="mid")
    accounts = run_history(request, read_sources(), variants).accounts
    for account in accounts:
        # Equity has shares at the mid, and a trade that is open at the end has them at the bid.
        slack_usd = sum(
            0.02 + (x.qty if x.legs[0].symbol == x.symbol else x.qty * 100) * 0.01 * (not x.closed)
            for x in account.trades
        )
        pnl_usd = sum(each.pnl for each in account.trades)
        *_, last_usd = account.equity.values()
        assert last_usd == pytest.approx(equity_usd + pnl_usd, abs=slack_usd)
        for trade in account.trades:
            closed = trade.closed.date() if trade.closed else date.max - timedelta(1)
            assert not trade.opened.date() < splits[trade.symbol] <= closed, trade
            structure = lanes[trade.lane]["structure"]
            if not trade.rolls and structure not in ("spot", "cash_secured_put", "covered_call"):
                most_usd = trade.most if trade.entry_price < 0 else float("inf")
                assert -trade.risk - 0.01 <= trade.pnl + trade.fees <= most_usd + 0.01, trade
    assert run_history(request, read_sources(), variants[1:]).accounts == accounts[1:]
