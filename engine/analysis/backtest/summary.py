"""A backtest's results, as they are stored and shown."""

import math
from datetime import MAXYEAR, MINYEAR, date, datetime
from itertools import islice, product
from typing import Annotated

from msgspec import Meta, Struct

from engine.scorecard.card import Estimate

# Figures that pages work with. Past these bounds, the stored file is damaged.
_Count = Annotated[int, Meta(ge=0, le=10**15)]
_Usd = Annotated[float, Meta(ge=-1e15, le=1e15)]
_StartUsd = Annotated[float, Meta(ge=0.01, le=1e15)]


class TradeLeg(Struct, frozen=True):
    symbol: str
    side: str
    ratio: int = 1


class BacktestTrade(Struct, frozen=True):
    """Prices are net and for one share: a debit is positive."""

    id: int
    title: str
    legs: tuple[TradeLeg, ...]
    qty: int | float
    opened: datetime
    closed: datetime | None  # None if it was open at the end, and is valued at the last touch
    entry_price: float
    exit_price: float
    exit: str
    fees: _Usd
    pnl: _Usd  # after fees
    risk: _Usd
    most: _Usd  # the most that it could make or, where that has no bound, its risk
    lane: str = ""
    symbol: str = ""  # its underlying
    rolls: int = 0
    # As the economic gate saw it at entry: the chance of a profit if it is held to expiry, and
    # whether its expected value cleared the margin.
    predicted_win: float | None = None
    passed_edge: bool | None = None


class Remark(Struct, frozen=True):
    """A fault in the data, or something that an operator would have had to deal with."""

    kind: str
    day: date | None
    text: str


class Performance(Struct, frozen=True):
    """How one equity curve did. A figure is None where the history is too short for it."""

    name: str
    start_equity: _StartUsd
    equity: tuple[_Usd, ...]  # on each of the run's days
    return_pct: float
    yearly_pct: float | None  # compounded
    max_drawdown_pct: float
    sharpe: float | None  # of the daily returns, for a year, with no interest taken off
    years: dict[str, float]  # each calendar year's return, in percent


class TradeTotals(Struct, frozen=True):
    name: str
    trades: _Count
    closed: _Count
    wins: _Count  # among the closed
    pnl: _Usd
    on_risk: Estimate | None


class AccountResult(Struct, frozen=True):
    edge: str | None  # require or warn; None if its lanes differ, or trade no options
    fills: str  # touch or mid
    performance: Performance
    totals: TradeTotals


class Drawdown(Struct, frozen=True):
    depth_pct: float
    peak: date
    trough: date
    recovered: date | None


class WinCheck(Struct, frozen=True):
    """The predicted chance of a profit at expiry, beside how often the same entries had one."""

    passed_edge: bool
    predicted: float
    real: float
    gap: Estimate  # real less predicted
    managed: TradeTotals  # the same trades, as the exit rules closed them
    left_out: _Count  # trades with no usable close on their expiry


class SweepKey(Struct, frozen=True):
    name: str
    values: tuple[str, ...]


class SweepPart(Struct, frozen=True):
    """What one setting did in one part of the history."""

    sharpe: float | None  # None if its equity never moved
    pnl: _Usd  # the change in equity
    trades: _Count  # opened

    @property
    def score(self) -> float:
        """What it is ranked by. One that never traded comes last."""
        return -math.inf if self.sharpe is None else self.sharpe


class SweepRow(Struct, frozen=True):
    values: tuple[str, ...]  # one for each key
    earlier: SweepPart
    later: SweepPart


class Luck(Struct, frozen=True):
    """The best Sharpe ratio among some settings, if none of them had any edge."""

    median: float
    high: float  # the 95th percentile
    chance: float  # of one at least as high as the best that was seen


class Sweep(Struct, frozen=True):
    keys: tuple[SweepKey, ...]
    rows: tuple[SweepRow, ...]  # the last key varies fastest
    later_from: date
    best: SweepRow  # the one with the highest Sharpe ratio in the earlier part
    later_rank: int  # of the best, from 1
    luck: Luck | None  # for all the settings, in the earlier part
    later_luck: Luck | None  # for the best alone, in the later part
    findings: tuple[str, ...]

    def __post_init__(self) -> None:
        grid = product(*(key.values for key in self.keys))
        settings = [row.values for row in self.rows]
        whole = settings == list(islice(grid, len(settings) + 1))
        if not (self.keys and whole and self.best.values in settings):
            raise ValueError("its rows are not its keys' grid")


class BacktestSummary(Struct, frozen=True, kw_only=True):
    id: int
    ran_at: datetime
    source: str
    lane: str
    symbol: str
    proposer: str
    first_day: date
    last_day: date
    days: _Count
    decisions: _Count
    trades: _Count  # those still open at the end too
    pnl: _Usd  # of all of them, after fees
    changed: tuple[str, ...]  # the settings that were given for this run
    basis: str = "quotes"  # or "estimated" or "simulated"
    simulated: bool = False  # An estimate from the simulator's trades is both.
    tried: int = 1  # in a sweep, the settings of which this run is the best on the earlier days

    def __post_init__(self) -> None:
        if not MINYEAR < self.ran_at.year < MAXYEAR:  # No other can be shown in market time.
            raise ValueError("its time is out of range")


class Backtest(BacktestSummary, frozen=True, kw_only=True):
    open_trades: _Count
    open_pnl: _Usd
    wins: _Count
    fees: _Usd
    start_equity: _StartUsd
    max_drawdown_pct: float
    underlying_pct: float  # its move over the same days
    on_risk: Estimate | None  # the closed trades' P&L for each dollar at risk
    finding: str
    outcomes: dict[str, _Count]  # decisions, by what became of them
    refusals: dict[str, _Count]  # by gate
    model_requests: _Count
    model_failures: _Count
    model_tokens: _Count
    model_usd: float
    overrides: tuple[str, ...]
    remarks: tuple[Remark, ...]
    trade_list: tuple[BacktestTrade, ...]
    equity: tuple[tuple[date, _Usd], ...]  # after each day, with options at the touch
    settings: dict[str, str]
    # This run's account, and then the same with the gate switched and with fills at the mid.
    accounts: tuple[AccountResult, ...] = ()
    buy_and_hold: Performance | None = None  # by price alone, in equal parts of the symbols
    drawdowns: tuple[Drawdown, ...] = ()  # the deepest few
    win_checks: tuple[WinCheck, ...] = ()
    parts: tuple[TradeTotals, ...] = ()  # for each lane and symbol, if there are several
    sweep: Sweep | None = None


class SettingChange(Struct, frozen=True):
    name: str
    first: str
    second: str


class Comparison(Struct, frozen=True):
    """Differences are the second run's figure less the first's."""

    first: BacktestSummary
    second: BacktestSummary
    changes: tuple[SettingChange, ...]
    first_on_risk: Estimate | None
    second_on_risk: Estimate | None
    on_risk_difference: Estimate | None
    pnl_difference: float
    shared_trades: int
    findings: tuple[str, ...]
    performances: tuple[Performance, ...] = ()  # the first's and the second's
