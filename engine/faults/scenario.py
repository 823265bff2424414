"""One run: entries under faults, a period with the engine down, more faults, then calm."""

import asyncio
from datetime import date, datetime, time, timedelta
from pathlib import Path
from random import Random
from typing import Any

from engine.api import registry
from engine.common.clock import LoopClock
from engine.domain.calendar import Session, market_day
from engine.domain.contract import contract_of
from engine.domain.legs import contracts_in
from engine.domain.policy import BREAKOUT, MEAN_REVERSION, SPREAD, Policy
from engine.domain.position import Position
from engine.domain.structure import SPREADS, Structure
from engine.faults import checks, faults, operator, stop_checks, strategy_checks
from engine.faults.faults import (
    AT_THE_NEXT_OPEN,
    CONDUCT,
    FAULTS,
    FIGURES,
    assignment,
    shock,
    stop_faults,
)
from engine.faults.process import Process
from engine.faults.spot_faults import TO_KEPT_SHARES
from engine.faults.world import World, on_disk
from engine.market.sessions import nyse_calendar
from engine.settings.loading import policy_of
from engine.simulator.expiry_day import cut_off
from engine.simulator.scenarios import SCENARIOS
from engine.simulator.simulator import Simulator

# An ordinary week, one with a holiday, one that the clocks change in, and two before half days.
DAYS = (
    date(2026, 6, 8),
    date(2026, 6, 30),
    date(2026, 10, 28),
    date(2026, 11, 23),
    date(2026, 12, 21),
)
_LANE_SETS = (
    *[(SPREAD,)] * 3,
    (MEAN_REVERSION,),
    (BREAKOUT,),
    (BREAKOUT, MEAN_REVERSION),
    (MEAN_REVERSION, SPREAD),
    (SPREAD, MEAN_REVERSION, BREAKOUT),
)
# The simulator's scenario whose signals are present at the open, where a run begins.
MARKET_SCENARIO = "breakout"
_DOWNTIMES = ("none", "none", "overnight", "until a last window", "expiry day", "past expiry")
_LEDGER_FATES = (*["kept"] * 8, "deleted", "replaced by an older copy")
_SETTLE_S, _EXPLAINED_WITHIN_S, _STOP_RETRY_S, _STOP_WITHIN_S = 600, 90, 960, 240
# The engine is down for days, with orders resting. While it is up, each request tries them.
_MATCH_EVERY = timedelta(minutes=10)
_LAST_ORDERS = timedelta(minutes=95)  # A wheel awaits assignment from about then on expiry day.


class _LeftToOperator(Exception):
    """The engine has paused on drift after a split that it is not required to work out."""


def option_limits(rng: Random) -> dict[str, Any]:
    setups = SCENARIOS[MARKET_SCENARIO].setups
    return {
        "breakout_symbols": (str(setups.breaks_out),),
        "reversion_symbols": (str(setups.oversold),),
        "reversion_windows": (time(10), time(15, 45)),
        "reversion_hold_sessions": rng.choice((2, 3)),
        "underlyings": ("SPY",),
        "dte_max": rng.choice((4, 9)),
        "profile": rng.choice(("prudent", "prudent", "prudent", "tournament")),
        "auto_approve_usd": rng.choice((0, 0, 2000)),
        "profit_exits": rng.random() < 0.3,
        "exit_confirm_s": rng.choice((5, 30)),
    }


class FaultScenario:
    conduct = CONDUCT
    kinds = FAULTS
    actions = operator.ACTIONS

    def __init__(self, seed: int, folder: Path) -> None:
        rng = Random(seed)
        sim, policy, random_model = self._set_up(seed, rng)
        sim.match_every = _MATCH_EVERY
        self.world = World(rng, sim, LoopClock(sim.opens_at), policy, folder, random_model)
        self.world.knows_earnings = rng.random() < 0.85
        self._structure = rng.choice((Structure.PUT_SPREAD, *SPREADS))
        self._process = Process(self.world, self._structure)

    @classmethod
    def _set_up(cls, seed: int, rng: Random) -> tuple[Simulator, Policy, bool]:
        sim = Simulator(seed, scenario=MARKET_SCENARIO, day=rng.choice(DAYS), small=True)
        return sim, policy_of(lanes=rng.choice(_LANE_SETS), **option_limits(rng)), False

    async def _wait(self, seconds: float) -> None:
        """Let time pass, starting the engine again if it has died."""
        await self.world.clock.wait(self._process.ended, seconds)
        if self._process.ended.is_set():
            await self._restart(self.world.rng.choice((1, 5, 40)))

    async def _restart(self, down_s: float) -> None:
        await self._process.stop()
        await self.world.clock.sleep(down_s)
        self._process = Process(self.world, self._structure)
        await self.world.clock.sleep(0.1)

    def _inject(self, kind: str) -> bool:
        world = self.world
        world.truth.sample(world.clock.now())
        if happened := bool(
            (self.kinds | FIGURES | AT_THE_NEXT_OPEN | TO_KEPT_SHARES)[kind](world)
        ):
            world.fault(kind)
            world.truth.sample(world.clock.now())
        return happened

    async def _inject_faults(self, rounds: int) -> None:
        world, rng = self.world, self.world.rng
        world.fault_rate = rng.choice((0.05, 0.15, 0.35))
        for kind in rng.sample(sorted(self.conduct), rng.randint(0, 2)):
            self._inject(kind)
        operator_tasks = []
        for _ in range(rounds):
            if rng.random() < 0.3:
                self._inject(rng.choice(sorted(FIGURES)))
            if rng.random() < 0.15:
                self._process.steps_left = rng.randrange(60)
            operator_tasks.append(asyncio.create_task(operator.approve(world, self._process)))
            await self._wait(rng.choice((0, 0.5, 2.1, 4, 9, 16)))
            if (roll := rng.random()) < 0.5:
                self._inject(rng.choice(sorted(self.kinds)))
            elif roll < 0.65:
                self._inject("shock")
            elif roll < 0.9:
                operator_tasks.append(
                    asyncio.create_task(operator.act(world, self._process, self.actions))
                )
        await asyncio.gather(*operator_tasks)

    async def _trade(self, rounds: int) -> None:
        """The part of a run before the ledger may be lost."""
        await self._inject_faults(rounds)

    async def _lose_the_ledger(self, fate: str) -> None:
        world = self.world
        # A new ledger has no earlier balances to check the broker's by.
        while world.lasts(world.balances_wrong_until) or world.lasts(world.transfers_recorded_at):
            await self._wait(10)
        if not (running := world.rng.random() < 0.5):
            await self._process.stop()
        faults.lose_ledger(world)
        world.fault(f"ledger {fate} while {'running' if running else 'down'}")
        if running:
            await operator.approve(world, self._process)
            await operator.act(world, self._process, self.actions)
            await world.clock.sleep(world.rng.choice((1, 20)))
        faults.forget_latches(world)
        await self._process.stop()
        # An order that landed after the start could not be told from another pounce's.
        back_at = world.clock.now() + timedelta(seconds=world.rng.choice((1, 40)))
        await self._down_until(max(back_at, world.last_request_lands or back_at))

    async def _flatten_over_a_late_cover(self) -> None:
        world = self.world
        if not assignment(world):
            return
        world.fault("assignment")
        world.cover_lands_late = world.asked_to_close = True
        world.sim.conduct.delay_s = world.rng.choice((0, 30))
        await self._process.call(registry.RECONCILE)
        await self._wait(world.rng.choice((10, 25, 40)))
        await self._process.call(registry.KILL, flatten=True)

    def _expiry_session(self) -> Session | None:
        held = self.world.sim.book.holdings
        expiry = min((c.expiry for symbol in held if (c := contract_of(symbol))), default=None)
        return nyse_calendar(expiry, expiry).sessions[0] if expiry else None

    def _open_after(self, day: date) -> datetime:
        return nyse_calendar(day + timedelta(1), day + timedelta(7)).sessions[0].open

    async def _down_until(self, moment: datetime) -> None:
        await self._restart(max((moment - self.world.clock.now()).total_seconds(), 1))

    async def _downtime(self) -> str:
        world, session = self.world, self._expiry_session()
        kind = world.rng.choice(_DOWNTIMES)
        if session is None or kind == "none":
            return "none"
        await self._process.stop()
        world.fault(f"down {kind}")
        for fault in (shock, assignment):
            if world.rng.random() < 0.35 and fault(world):
                world.fault(fault.__name__)
        if kind == "expiry day":
            if session.close - session.open < timedelta(hours=6):
                world.fault("early close")
            await self._down_until(session.close - timedelta(minutes=65, seconds=10))
        elif kind == "until a last window":
            today = market_day(world.clock.now())
            close = world.rng.choice(nyse_calendar(today, session.day).sessions[:3]).close
            await self._down_until(close - timedelta(minutes=15, seconds=10))
        else:
            day = session.day if kind == "past expiry" else market_day(world.clock.now())
            await self._down_until(self._open_after(day) - timedelta(seconds=10))
        return kind

    def _quiet(self) -> bool:
        """Whether the engine has nothing left to do, other than to wait for a bid."""
        engine, world = self._process.engine, self.world
        if engine is None or engine.reconciler.in_doubt or engine.reconciler.age_s() > 3:
            return False
        # An exit may rest at its spread's width for as long as the market asks for more.
        active = [each for each in engine.book.open.values() if not engine.exits.rests(each)]
        # So may a close at the operator's limit, until the day ends.
        active = [p for p in active if not (p.closing and p.closing.limit and self._is_resting(p))]
        active = [each for each in active if not self._is_past_the_cut_off(each)]
        unwinding = any(
            qty < 0 or contract_of(symbol) is None or checks.can_be_sold(world, position, symbol)
            for position in active
            if position.closing and world.sim.market.trades(position.underlying)
            for symbol, qty in position.held.items()
            if symbol not in position.closing.keep
        )
        working = any(p.awaited or p.entry_until or p.finished for p in active)
        working |= any(p.resting_stops and not p.held for p in active)
        working |= self._can_roll() and any(p.roll_by and not p.closing for p in active)
        return not (unwinding or working or world.lasts(world.last_request_lands))

    def _is_resting(self, position: Position) -> bool:
        working = {order.client_id for order in self.world.sim.book.working.values()}
        return [each.request.client_id in working for each in position.unsettled] == [True]

    def _is_past_the_cut_off(self, position: Position) -> bool:
        """Whether the broker takes no more orders in its options, which expire today."""
        market = self.world.sim.market
        expiring = any(each.expiry == market.today for each in contracts_in(position.held))
        return expiring and market.now >= cut_off(position.underlying, market.session.close)

    def _can_roll(self) -> bool:
        """Whether a position that is due to roll could now be rolled or closed."""
        engine, market = self._process.engine, self.world.sim.market
        early = market.is_open and market.session.close - market.now > _LAST_ORDERS
        return bool(engine and early and not engine.latches.halted)

    async def _settle(self) -> None:
        world = self.world
        deadline = world.clock.now() + timedelta(seconds=_SETTLE_S)
        while world.lasts(deadline):
            await self._wait(5)
            if await self._process.call(registry.RECONCILE) and self._quiet():
                await world.clock.sleep(0.1)  # for the ledger's last writes
                return
            await self._wait(5)
        await self._end_if_a_split_is_left_to_the_operator()
        if self._can_roll():
            strategy_checks.check_late_rolls(world, on_disk(world))
        world.require(False, f"the engine was not at rest {_SETTLE_S} s after the last fault")

    async def _pause(self) -> None:
        while not await self._process.call(registry.PAUSE):
            await self._wait(5)

    async def _end_if_a_split_is_left_to_the_operator(self) -> None:
        """pounce cannot work out what became of such contracts, and must pause and say so."""
        if not checks.settled_across_a_split(self.world):
            return
        for _ in range(_EXPLAINED_WITHIN_S // 10):
            await self._wait(10)
            await self._process.call(registry.RECONCILE)
        engine = self._process.engine
        if engine and engine.reconciler.drift and "drift" in engine.latches.read():
            raise _LeftToOperator

    async def run(self) -> None:
        world, check = self.world, checks.check_end
        try:
            await self._play()
        except _LeftToOperator:
            world.fault("split left to the operator")
            check = checks.check_entries
        await self._process.stop()
        check(world)
        strategy_checks.check_changes(world)
        strategy_checks.note_assignments(world)
        if any(movement.cause == "exercise" for movement in world.sim.book.movements):
            world.fault("exercise at expiry")

    async def _play(self) -> None:
        world = self.world
        rng, fate = world.rng, world.rng.choice(_LEDGER_FATES)
        if rng.random() < 0.15:  # from before the engine's first look
            self._inject("wrong clock")
        await world.clock.sleep(0.1)
        if rng.random() < 0.2:
            self._inject("wrong balances")
        rounds = rng.randint(3, 6)
        if "copy" in fate:
            await self._trade(early := rng.randrange(rounds))
            faults.back_up_ledger(world)
            rounds -= early
        await self._trade(rounds)
        if fate != "kept":
            await self._lose_the_ledger(fate)
        if rng.random() < 0.1:
            await self._flatten_over_a_late_cover()
        if rng.random() < 0.3:
            self._inject(rng.choice(("split", "split", "dividend")))
        downtime = await self._downtime()
        await self._inject_faults(world.rng.randint(2, 5))
        stop_faults(world)
        self._process.steps_left = None
        await self._pause()
        await self._wait(10)
        await self._end_if_a_split_is_left_to_the_operator()
        await self._settle()
        checks.check_ownership(world)
        if world.kill_switch.is_set:
            checks.check_halted(world)
        await self._check_stops()
        if downtime == "expiry day":
            checks.check_flat_before_close(world)
        await self._fall_past_the_stops()
        await self._wind_up()

    async def _check_stops(self) -> None:
        """A stop that the broker refused is sent again only after a wait."""
        world = self.world
        deadline = world.clock.now() + timedelta(seconds=_STOP_RETRY_S)
        while (faults_found := stop_checks.misplaced_stops(world)) and world.lasts(deadline):
            await self._wait(20)
            await self._process.call(registry.RECONCILE)
        world.require(not faults_found, "; ".join(faults_found))

    async def _fall_past_the_stops(self) -> None:
        world, engine = self.world, self._process.engine
        held = [
            position
            for position in (engine.book.open.values() if engine else ())
            if stop_checks.stop_pct(position) and world.sim.market.trades(position.underlying)
            if not self._is_past_the_cut_off(position)
        ]
        if not (engine and held and world.rng.random() < 0.8):
            return
        # Not the file alone: a crash in the middle of a resume leaves the engine halted.
        if engine.latches.halted:
            await operator.resume(world, self._process)
            await self._pause()
        world.fault("fall past a stop")
        for position in held:
            stop_checks.fall_past_stop(world, position)
        deadline, ids = world.clock.now() + timedelta(seconds=_STOP_WITHIN_S), [p.id for p in held]
        while world.lasts(deadline) and any(id in engine.book.open for id in ids):
            await self._wait(5)
        await self._wait(1)  # for the ledger's last writes
        stop_checks.check_stopped(world, ids)

    async def _wind_up(self) -> None:
        world = self.world
        if self._process.engine and self._process.engine.book.open:
            world.asked_to_close = True
            await self._process.call(registry.FLATTEN, confirmed=True)
            await self._settle()
        while session := self._expiry_session():  # Options that nobody bids for are left to expire.
            await self._down_until(self._open_after(session.day))
            await self._end_if_a_split_is_left_to_the_operator()
            await self._settle()
            world.sim.advance(world.clock.now())
