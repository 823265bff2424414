"""One pass through a history, with an account for each variant of the settings."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import chain
from pathlib import Path

from engine.ai.research.library import PastLibrary
from engine.analysis.backtest.account import BacktestAccount, SharedMarket
from engine.analysis.backtest.broker import ACCOUNT
from engine.analysis.backtest.history import DAY, Remarks, Step
from engine.analysis.backtest.market import (
    PastClock,
    PastData,
    PastEvents,
    PastIvHistories,
    PastMarkets,
    PastValues,
)
from engine.analysis.backtest.overrides import USUAL_EQUITY_USD, Overrides, scale_of
from engine.analysis.backtest.record import HistoryRecord, Variant
from engine.analysis.backtest.request import BacktestRequest, check, settings_of
from engine.analysis.backtest.sources import History
from engine.analysis.stored_data import StoredData
from engine.analysis.workers import Progress
from engine.common.virtual import run_virtual
from engine.domain.market import ESTIMATED, QUOTES, SIMULATED
from engine.domain.policy import Policy
from engine.ledger.memory import MemoryLedger
from engine.ledger.reader import Reader
from engine.ledger.research import Record, ResearchStore
from engine.market.sessions import nyse_calendar
from engine.settings.connections import filed_events
from engine.settings.fields import Settings
from engine.settings.sources import Sources, data_folder
from engine.strategies.condition_values import Wanted
from engine.strategies.plugins import Plugin, admitted, read_plugins

_LONG_WEEKEND = 3 * DAY


@dataclass(frozen=True, slots=True)
class _AccountSetup:
    """One account, before it is opened."""

    variant: Variant
    request: BacktestRequest
    settings: Settings

    @property
    def policy(self) -> Policy:
        policy = self.settings.policy
        for each in policy.running if self.variant.edge else ():
            policy = policy.with_keys(each.name, edge=self.variant.edge)
        return policy


def run_history(
    request: BacktestRequest,
    sources: Sources,
    variants: Sequence[Variant],
    progress: Progress = lambda _: None,
) -> HistoryRecord:
    home, remarks, setups = data_folder(sources), Remarks(), []
    check(request, home)
    for variant in variants:
        own = request.with_changes(variant.changes)
        setups.append(_AccountSetup(variant, own, settings_of(own, sources)))
    plugins = tuple(map(admitted, read_plugins(home, setups[0].settings.running)))
    settings = [each.settings for each in setups]
    history = History(request, settings, plugins, StoredData(home), remarks, progress)
    research = asyncio.run(_research(request.research)) if request.research else []
    run = _Run(request, setups, history, plugins, research, remarks)
    return run_virtual(run.through(progress), waits=True)


async def _research(ledger: Path) -> list[tuple[datetime, Record]]:
    async with Reader.of(ledger) as reader:
        return await ResearchStore(reader).history()


class _Run:
    def __init__(
        self,
        request: BacktestRequest,
        setups: Sequence[_AccountSetup],
        history: History,
        plugins: Sequence[Plugin],
        research: list[tuple[datetime, Record]],
        remarks: Remarks,
    ) -> None:
        self._request, self._setups, self._history, self._remarks = (
            request,
            setups,
            history,
            remarks,
        )
        self._accounts: list[BacktestAccount] = []
        settings, clock = setups[0].settings, PastClock()
        data = PastData(clock, remarks)
        if request.demo:  # A simulated stock has no earnings.
            events = PastEvents(data, clock, funds=set(chain(*history.underlyings.values())))
        else:
            events = PastEvents(data, clock, filed_events(settings), funds=settings.funds)
        markets = PastMarkets(data, clock, events)
        histories = PastIvHistories(data, MemoryLedger(ACCOUNT), history.earlier_iv, remarks)
        policy = settings.policy
        values = PastValues(
            clock, lambda: policy, data, markets, events, histories, self._wanted, tuple
        )
        library = PastLibrary(clock, research)
        self._shared = SharedMarket(clock, data, markets, events, values, library, plugins)

    def _wanted(self) -> Wanted:
        return [(self._shared.data.current, self._history.conditions)]

    def _open_accounts(self, first: Step) -> None:
        for each in self._setups:
            overrides = Overrides(each.policy, each.request.given, self._history.underlyings)
            overrides.at(first)
            scale = int(max(map(scale_of, first)))
            equity_usd = self._request.equity_usd or USUAL_EQUITY_USD * max(scale, 1)
            terms = overrides, equity_usd, each.variant.fills
            self._accounts.append(BacktestAccount(self._shared, each.settings, *terms))

    async def through(self, progress: Progress) -> HistoryRecord:
        shared, accounts = self._shared, self._accounts
        prices: defaultdict[str, dict[date, float]] = defaultdict(dict)
        closes: defaultdict[str, dict[date, float]] = defaultdict(dict)
        bases: set[str] = set()
        for step in self._history.steps():
            if not accounts:
                self._open_accounts(step)
            for account in accounts:
                account.before(step)
            await self._show(step)
            for account in accounts:
                await account.step(step)
            for each in step:
                since = next(reversed(prices[name := each.underlying]), each.day)
                prices[name][each.day] = each.spot
                closes[name] |= shared.data.closes_to(each, since)
                bases.add(each.chain.basis if each.chain else QUOTES)
            progress(step[0].done)
        self._note_span(min(map(min, prices.values())), max(map(max, prices.values())))
        simulated = self._history.simulated or SIMULATED in bases
        return HistoryRecord(
            tuple([await each.record(self._remarks) for each in accounts]),
            self._history.source,
            ESTIMATED if ESTIMATED in bases else SIMULATED if simulated else QUOTES,
            simulated,
            dict(prices),
            dict(closes),
        )

    async def _show(self, step: Step) -> None:
        shared = self._shared
        shared.data.show(step)
        await shared.markets.begin_step()
        for symbol in shared.data.current:
            await shared.markets.bars(symbol)
        await shared.events.begin_step(shared.data.latest)
        if self._history.conditions:
            await shared.values.fill()
            await shared.values.refresh()

    def _note_span(self, first: date, last: date) -> None:
        asked = self._request
        if asked.first and _may_trade(asked.first, first - DAY):
            self._remarks.add("span", None, f"the first usable day is {first}")
        if asked.last and _may_trade(last + DAY, asked.last):
            self._remarks.add("span", None, f"the last usable day is {last}")


def _may_trade(first: date, last: date) -> bool:
    return last - first >= _LONG_WEEKEND or bool(nyse_calendar(first, last).sessions)
