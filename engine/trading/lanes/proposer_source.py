"""Intents to trade options, from the rules or a model, given each symbol's trend and volatility."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace
from datetime import date, datetime
from functools import partial

from engine.ai.protocols import Proposer
from engine.ai.rules import RulesProposer
from engine.brokers.protocols import BrokerError
from engine.domain.calendar import market_day
from engine.domain.intent import EarlierAttempt, Regime
from engine.domain.signal import WatchRow
from engine.gates.options import reentry_wait
from engine.pricing.surface import Surface, regime
from engine.trading.lanes.lane import (
    Attempt,
    Attempts,
    IntentSource,
    LaneServices,
    Look,
)

ATTEMPTS = 2
_DAY_S = 86_400
_MODEL_WINDOWS = "model windows"


def _watch_row(facts: Regime) -> WatchRow:
    vols = {"implied": facts.implied_vol, "realised": facts.realised_vol}
    note = ", ".join(f"{name} vol {vol:.1%}" for name, vol in vols.items() if vol is not None)
    return WatchRow(facts.underlying, facts.spot, note)


class ProposerSource(IntentSource):
    def __init__(
        self,
        lane: str,
        services: LaneServices,
        proposer: Proposer,
        model_windows_per_day: int,
    ) -> None:
        super().__init__(lane, services)
        self._model_windows_per_day = model_windows_per_day
        self._proposer = proposer if self.strategy.proposer == "model" else RulesProposer()
        self._unlisted: dict[str, date] = {}  # the day on which the broker did not list each

    @property
    def enters_each_symbol(self) -> bool:
        """The rules try each symbol in turn. A model is shown all of them, and chooses one."""
        return self.strategy.proposer == "rules"

    @property
    def undecided(self) -> bool:
        return not all(map(self._has_had_its_look, self.symbols))

    def next_look(self, after: datetime) -> datetime | None:
        # The day's model budget is spread over the day, not spent in its first hour.
        most = self._model_windows_per_day if self._proposer.metered else None
        return self.timetable.first_after(after, partial(self.timetable.regular, most=most))

    def _look_key(self, symbol: str) -> str:
        """Under which the journal counts a look in an `at` window, so that none is made twice."""
        window = self.timetable.window_at(self._clock.now()) if self.strategy.at else None
        return f"{symbol} at {window:%H:%M}" if window else ""

    def _has_had_its_look(self, symbol: str) -> bool:
        return bool((key := self._look_key(symbol)) and self._journal.counted(self._lane, key))

    def _why_skipped(self, symbol: str, look: Look) -> str:
        if self._unlisted.get(symbol) == market_day(look.portfolio.now):
            return f"the broker does not list {symbol}"
        if symbol in look.waiting(self._lane):
            return f"a trade in {symbol} is waiting for you"
        if self._denied(symbol, look):
            return f"every {symbol} trade was denied today"
        if self._has_had_its_look(symbol) and not look.dry_run:
            return f"it has made its look for {self._look_key(symbol)}"
        return reentry_wait(symbol, look.portfolio, self.strategy) or self._unmet(symbol, look)

    def why_idle(self, look: Look) -> str:
        budget = self._model_windows_per_day
        spent = self._journal.counted(self._lane, _MODEL_WINDOWS)
        if self._proposer.metered and spent >= budget:
            return f"the model has been asked in all {budget} of today's windows"
        bars = [self._why_skipped(name, look) for name in self.symbols]
        return "; ".join(bars) if all(bars) and not look.dry_run else ""

    async def search(self, look: Look) -> Attempts:
        surfaces, failure = await self._surfaces(look)
        if not surfaces:
            return
        regimes = tuple(map(regime, surfaces.values()))
        self.watching, self.seen_at = tuple(map(_watch_row, regimes)), self._clock.now()
        for offered in [(each,) for each in regimes] if self.enters_each_symbol else [regimes]:
            async with aclosing(self._attempts(look, offered, surfaces)) as attempts:
                async for attempt in attempts:
                    yield attempt
        if failure and self.strategy.at:  # The look is tried again, for those that it missed.
            raise failure

    async def _attempts(
        self, look: Look, regimes: tuple[Regime, ...], surfaces: dict[str, Surface]
    ) -> Attempts:
        """A proposal among these underlyings, and one revision if it is refused."""
        symbols = [each.underlying for each in regimes]
        brief = self._brief(look, symbols)
        brief = replace(brief, regimes=regimes, denied=look.portfolio.denied_today)
        for key in filter(None, map(self._look_key, () if look.dry_run else symbols)):
            self._journal.count(self._lane, key)
        if self._proposer.metered:
            self._journal.count(self._lane, _MODEL_WINDOWS)
        earlier = None
        for _ in range(ATTEMPTS):
            answer = await self._proposer.propose(brief, self.strategy, earlier)
            surface = surfaces.get(answer.intent.underlying) if answer.intent else None
            if answer.intent and surface is None:
                refusal = "it names an underlying not in the brief"
                answer = replace(answer, intent=None, refusal=refusal)
            if surface and self._stale(surface.market.chain.as_of):
                surface = await self._read(surface.market.chain.underlying)
            yield Attempt(brief, answer, surface)
            last = look.decisions[-1]
            if last.refusal is None or not last.answer.revisable:
                return
            if self.enters_each_symbol and len(self.strategy.structure) == 1:
                return  # The rules have nothing else to propose.
            earlier = EarlierAttempt(last.answer, last.refusal[1])

    async def _surfaces(self, look: Look) -> tuple[dict[str, Surface], BrokerError | None]:
        """The surface of each symbol that it may trade, and why any other could not be read."""
        free = [name for name in self.symbols if not self._why_skipped(name, look)]
        # Symbols that it does not hold go first, or it would mostly repeat a held spread.
        new = [name for name in free if name not in self._held(look)]
        names = list(dict.fromkeys(new + free)) if self.enters_each_symbol else new or free
        names = names or list(self.symbols)
        read = await asyncio.gather(*map(self._read, names), return_exceptions=True)
        surfaces = {s.market.chain.underlying: s for s in read if isinstance(s, Surface)}
        failed = [name for name in names if name not in surfaces]
        unlisted = await self._set_aside(failed, look)
        if unlisted and not surfaces:
            return await self._surfaces(look) if len(failed) < len(free) else ({}, None)
        for failure in read:
            passing = isinstance(failure, BrokerError) and surfaces
            if isinstance(failure, BaseException) and not passing:
                raise failure
        failures = (each for each in read if isinstance(each, BrokerError) and not unlisted)
        return surfaces, next(failures, None)

    async def _set_aside(self, failed: list[str], look: Look) -> bool:
        """Leave out for the day those that the broker does not list. Returns whether all were."""
        unlisted = []
        with suppress(BrokerError):
            assets = {name: await self._data.asset(name) for name in failed}
            unlisted = [name for name, asset in assets.items() if not (asset and asset.tradable)]
        for name in unlisted:
            self._unlisted[name] = market_day(look.portfolio.now)
            text = f"The broker does not list {name}, so it is left out. Check the lane's symbols."
            self._journal.alarm(f"unlisted-{name}", text, again_s=_DAY_S)
        return bool(failed) and unlisted == failed

    async def _read(self, symbol: str) -> Surface:
        days = self.strategy.dte_min, self.strategy.dte_max
        dte = self.strategy.dte if self.enters_each_symbol else None  # A model may choose another.
        return self._surface(await self._markets.read(symbol, *days, lane=self._lane, dte=dte))
