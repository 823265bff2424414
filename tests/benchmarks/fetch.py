"""How far a history from `data fetch` is from true quotes: in prices, and in a backtest."""

import os
from datetime import timedelta
from pathlib import Path

import polars as pl

from engine.analysis.data import parquet
from engine.analysis.data.estimate import ExpiryEstimate
from engine.analysis.data.fetch import LIFE, Fetch
from engine.analysis.data.folder import HistoryFolder
from engine.analysis.stored_data import StoredData
from engine.brokers.alpaca import Alpaca
from engine.common.clock import LoopClock
from engine.common.virtual import run_virtual
from engine.domain.contract import Right, contract_of
from engine.domain.market import SIMULATED, group_by_expiry
from engine.market.day_chain import DayChain
from engine.market.sessions import nyse_calendar, weekly_expiries
from engine.simulator.simulator import OPENING_DAY, Simulator
from engine.simulator.transport import SimTransport
from tests.benchmarks.meters import whole_process
from tests.benchmarks.rows import real_data, report, sized

DAYS = sized(365, 10)
RATE = 0.04
CARRY_2019 = 0.005  # interest of 2.4%, less the index's dividends of 1.9%
CONTRACT = "quote_date", "expiration", "option_type", "strike"
LEAST_MID = 0.25
# It enters whenever it can, so that the two runs differ by their prices and not by a gate.
STRATEGY = """
symbols = ["SPY"]
structure = "put_credit_spread"
dte = 45
short_delta = 0.25
width = 5
edge = "warn"
qty = 1
entries_per_day = 1
open_positions = 10
profit_target_pct = 50
exit_dte = 21
"""


def live_through(sim, symbol, folder):
    """Keep the true quotes of each close, for the expiries that are fetched."""
    market, chains = sim.market, []
    for session in nyse_calendar(OPENING_DAY, OPENING_DAY + timedelta(DAYS)).sessions:
        sim.advance(session.close)
        rows = (
            (contract_of(each.symbol), *market.option_quote(each)[:2], 0)
            for expiry in weekly_expiries(session.day, session.day + LIFE)
            for each in market.listings(symbol, expiry)
        )
        spot, expiries = round(market.spot(symbol), 2), group_by_expiry(rows)
        chains.append(DayChain.of(symbol, session.day, None, spot, expiries, SIMULATED))
    parquet.keep(folder, chains)
    sim.advance(sim.now + timedelta(1))


class Counted(SimTransport):
    requests = 0

    async def send(self, request):
        self.requests += request.api == "data"
        return await super().send(request)


async def fetch(sim, symbol, stored):
    """How many requests for data it makes."""
    transport = Counted(sim, clock := LoopClock(sim.now))
    work = Fetch(Alpaca(transport, clock), clock, stored, symbol, RATE)
    await work.run(OPENING_DAY, OPENING_DAY + timedelta(DAYS), lambda *_: None)
    return transport.requests


def compare_prices(feature, name, true, estimated):
    """Of options out of the money. A vertical's legs are two strikes apart."""
    mid, other = ((pl.col(f"bid{end}") + pl.col(f"ask{end}")) / 2 for end in ("", "_right"))
    is_out = (pl.col("option_type") == "call") == (pl.col("strike") > pl.col("underlying_price"))
    wanted = true.filter(is_out, mid >= LEAST_MID)
    both = wanted.join(estimated, on=CONTRACT).sort(CONTRACT).with_columns(error=other - mid)
    size = f"{name}, {both.height:,} of {wanted.height:,} quotes"
    errors = both.select(100 * (pl.col("error") / mid).abs()).to_series()
    report(f"{feature}: error of a mid, median", "engine", size, errors.median(), "%")
    report(f"{feature}: error of a mid, p90", "engine", size, errors.quantile(0.9), "%")
    spreads = both.select(100 * pl.col("error").diff(2).over(CONTRACT[:3]).abs()).to_series()
    report(f"{feature}: error of a vertical, median", "engine", size, spreads.median(), "cents")
    return both


def backtest(lane, chains, bars):
    run = whole_process(
        "backtest", "--lane", lane, "--symbol", "SPY", "--chains", chains, "--bars", bars
    )[0]
    return run, {(trade["opened"][:10], trade["title"]) for trade in run["trade_list"]}


def compare_backtests(true, estimated, bars):
    (folder := Path(os.environ["POUNCE_HOME"], "strategies")).mkdir(exist_ok=True)
    (folder / "monthly.toml").write_text(STRATEGY)
    for lane, name in ("monthly", "45-day put spreads"), ("spread", "the spread lane"):
        (ours, taken), (truth, due) = (backtest(lane, each, bars) for each in (estimated, true))
        feature, days = f"backtest of {name}", f"{truth['days']} days"
        for quotes, run in ("true", truth), ("fetched", ours):
            size = f"{days}, {run['trades']} trades"
            report(f"{feature}: P&L on {quotes} quotes", "CLI", size, run["pnl"], "USD")
        same = 100 * len(taken & due) / max(len(due), 1)
        report(f"{feature}: entries with the same day and strikes", "CLI", days, same, "%")


def simulated(symbol):
    sim, stored = Simulator(), StoredData(Path(os.environ["POUNCE_HOME"]))
    live_through(sim, symbol, truth := HistoryFolder(Path("true"), simulated=True))
    requests = run_virtual(fetch(sim, symbol, stored))
    report("data fetch", "engine", f"simulated {symbol}, {DAYS} days", requests, "requests")
    folders = truth.path / symbol, stored.chains(symbol)
    tables = (pl.read_parquet(folder / "*.parquet") for folder in folders)
    both = compare_prices("fetched history", name := f"simulated {symbol}", *tables)
    wider = (both["ask_right"] - both["bid_right"]).mean() / (both["ask"] - both["bid"]).mean()
    report("fetched history: bid-ask spread over the true one", "engine", name, wider, "×")
    return *folders, stored.folder(simulated=True).bar_file(symbol)


def real_trades(folder):
    """Each day's estimate is from that day's last trades alone."""
    true = pl.concat(
        pl.read_csv(path, infer_schema_length=None)
        for path in sorted(folder.iterdir())[:: sized(4, 60)]
    )
    true = true.rename({"type": "option_type", "underlying_last": "underlying_price"})
    true = true.with_columns(
        quote_date=pl.col("quotedate").str.to_date("%m/%d/%Y"),
        expiration=pl.col("expiration").str.to_date("%m/%d/%Y"),
    ).filter(pl.col("optionroot").str.starts_with("SPXW"))
    rows = []
    for (day, spot), quotes in true.group_by("quote_date", "underlying_price"):
        for expiry in weekly_expiries(day, day + LIFE) if nyse_calendar(day, day).sessions else ():
            traded = quotes.filter(pl.col("expiration") == expiry, pl.col("volume") > 0)
            trades = {contract_of(name): last for name, last in traded["optionroot", "last"].rows()}
            found = ExpiryEstimate(
                "SPXW", expiry, {day: trades}, {day: spot}, {}, CARRY_2019
            ).quotes(day)
            for right in Right if found else ():
                strip = found.strip(right)
                touches = zip(strip.strikes, strip.bids, strip.asks, strict=True)
                rows += [(day, expiry, right.value, *each) for each in touches]
    estimated = pl.DataFrame(rows, (*CONTRACT, "bid", "ask"), orient="row")
    true = true.join(estimated, on=CONTRACT[:2], how="semi")
    compare_prices("estimate from real trades", "SPX of 2019", true, estimated)


def measure():
    compare_backtests(*simulated("SPY"))
    simulated("AAPL")
    if found := real_data("estimate from real trades", "engine", "spx-2019"):
        real_trades(*found)
