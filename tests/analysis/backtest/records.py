"""Stored runs and sweeps that are made from given returns, with no history to step through."""

from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from itertools import product

import numpy as np
from msgspec.structs import replace

from engine.analysis.backtest.ranking import ranked, setting_result
from engine.analysis.backtest.record import AccountRecord, HistoryRecord, Variant
from engine.analysis.backtest.request import BacktestRequest, settings_of
from engine.analysis.backtest.results import result_of
from engine.analysis.backtest.summary import BacktestTrade, Remark, SweepKey, TradeLeg
from tests.analysis.backtest.histories import sessions

DAYS = sessions(750, date(2021, 1, 4))
VARIANTS = Variant(), Variant(edge="warn"), Variant(fills="mid")


def trade(opened, expiry, pnl, legs=((95, "sell", 1), (90, "buy", 1)), **fields):
    """By default a put spread of XYZ, sold for $1."""
    at = datetime.combine(opened, time(20), UTC)
    named = (TradeLeg(f"XYZ{expiry:%y%m%d}P{k * 1000:08}", *rest) for k, *rest in legs)
    usual = {"id": 1, "title": f"XYZ {expiry:%d %b} 95/90 P", "qty": 1, "exit": "profit target"}
    usual |= {"entry_price": -1.0, "exit_price": 1 - pnl / 100, "fees": 0.0, "risk": 400.0}
    usual |= {"most": 100.0, "lane": "spread", "symbol": "XYZ", "predicted_win": 0.8}
    usual |= {"passed_edge": True, "opened": at, "closed": at + timedelta(7), "pnl": pnl}
    return BacktestTrade(legs=tuple(named), **usual | fields)


def account(daily_usd, remarks=()):
    """It trades every tenth day, and a trade makes what those ten days do."""
    equity = dict(zip(DAYS, (10_000 + np.cumsum(daily_usd)).round(2).tolist(), strict=True))
    pnls = np.reshape(daily_usd, (-1, 10)).sum(axis=1).round(2).tolist()
    trades = tuple(
        trade(DAYS[10 * n], DAYS[10 * n + 9], pnl, id=n + 1, passed_edge=n % 3 > 0)
        for n, pnl in enumerate(pnls)
    )
    counts = Counter(approved=len(trades)), Counter()
    return AccountRecord(trades, 10_000, equity, 0, *counts, 0, (), ("It is made up.",), remarks)


def made_run(basis="simulated", seed=0, source="xyz.parquet", **changes):
    random = np.random.default_rng(seed)
    daily_usd = random.normal(1, 20, len(DAYS))
    walk = 100 * np.exp(random.normal(0, 0.01, len(DAYS)).cumsum())
    prices = {"XYZ": dict(zip(DAYS, walk.tolist(), strict=True))}
    remarks = (Remark("gap", DAYS[3], f"{source} has nothing usable"),)
    accounts = tuple(account(daily_usd + more, remarks) for more in (0, -1, 0.5))
    request = BacktestRequest(lanes=("spread",), changes=changes)
    history = HistoryRecord(accounts, source, basis, basis == "simulated", prices, prices)
    return result_of(request, settings_of(request, {}), VARIANTS, history)


def made_sweep(*sizes, basis="simulated", edges=(), seed=0):
    """A grid of settings that share most of their luck. `edges` are dollars a day, by place."""
    random = np.random.default_rng(seed)
    keys = [
        SweepKey(name, tuple(str(10 * (n + 1)) for n in range(size)))
        for name, size in zip(("dte", "profit_target_pct", "stop_loss_pct"), sizes, strict=False)
    ]
    shared, edges = random.normal(0, 20, len(DAYS)), dict(edges)
    tried = [
        setting_result(account(shared + random.normal(0, 10, len(DAYS)) + edges.get(place, 0)))
        for place, _ in enumerate(product(*map(range, sizes)))
    ]
    return replace(made_run(basis), tried=len(tried), sweep=ranked(keys, tried, DAYS))
