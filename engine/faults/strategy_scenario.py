"""Runs with random strategies, steered so that their rolls and assignments happen."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from random import Random
from typing import Any

from engine.api import registry
from engine.domain.calendar import market_day
from engine.domain.contract import Right
from engine.domain.exit_times import days_left_at
from engine.domain.policy import ALWAYS_ON, BUILT_IN, Policy
from engine.domain.position import Position
from engine.faults import operator, spot_faults
from engine.faults.scenario import DAYS, MARKET_SCENARIO, FaultScenario, option_limits
from engine.faults.spot_scenario import SpotScenario, spot_limits
from engine.faults.strategies import draw_strategy
from engine.market.sessions import new_york, nyse_calendar
from engine.settings.loading import policy_of
from engine.simulator.scenarios import SCENARIOS
from engine.simulator.simulator import Simulator
from engine.strategies.checks import Keys

# SPY has an expiry on each of these, and the last is a half day.
_EXPIRY_DAYS = date(2026, 6, 10), date(2026, 10, 30), date(2026, 11, 27)
_CUTS = "crash", "crash", "kill", "kill", "stop", "stop", "no fills", "assignment"
_LOOK = time(9, 59, 58)
_STEP_S = 4


def draw_files(seed: int, rng: Random, count: int) -> tuple[Simulator, dict[str, Keys]]:
    setups = SCENARIOS[MARKET_SCENARIO].setups
    signals = {"breakout": str(setups.breaks_out), "mean_reversion": str(setups.oversold)}
    files = {name: draw_strategy(rng, name, signals) for name in ("one", "two", "three")[:count]}
    same_day = any(keys.get("dte") == 0 for keys in files.values())
    day = rng.choice(_EXPIRY_DAYS if same_day else DAYS)
    return Simulator(seed, scenario=MARKET_SCENARIO, day=day, small=True), files


def draw_limits(rng: Random) -> dict[str, Any]:
    return {
        "park_expiry_s": rng.choice((40, 600)),
        "entry_timeout_s": rng.choice((20, 120)),
        "stop_cooldown_min": rng.choice((0, 0, 60)),
        "auto_approve_usd": rng.choice((0, 0, 2000, 50_000)),
        "exit_confirm_s": rng.choice((5, 30)),
    }


class StrategyScenario(FaultScenario):
    @classmethod
    def _set_up(cls, seed: int, rng: Random) -> tuple[Simulator, Policy, bool]:
        sim, files = draw_files(seed, rng, rng.choice((1, 2, 2, 3)))
        return sim, policy_of(files, lanes=tuple(files), **draw_limits(rng)), False

    def _positions(self) -> list[Position]:
        return operator.open_positions(self._process)

    async def _trade(self, rounds: int) -> None:
        world = self.world
        if world.drawn:
            world.fault_rate = world.rng.choice((0, 0, 0.1))
            await self._work_orders(0.25)
            for _ in range(world.rng.choice((1, 2, 3))):
                await self._next_event()
        await super()._trade(rounds)

    async def _work_orders(self, cut_chance: float, most_steps: int = 12) -> None:
        """Answer what parks and let its orders work, perhaps with a fault between two of them."""
        world, rng = self.world, self.world.rng
        if rng.random() < 0.3:
            world.sim.conduct.part_qty, world.sim.conduct.parts = 1, rng.choice((2, 3))
            world.fault("partial fills")
        if rng.random() < cut_chance:
            world.between_orders = self._cut(rng.choice(_CUTS))
        for step in range(most_steps):
            await self._wait(_STEP_S)
            await operator.approve(world, self._process)
            if step and not any(each.entry_until or each.roll_by for each in self._positions()):
                break

    def _cut(self, kind: str) -> Callable[[Position], None]:
        def cut(position: Position) -> None:
            world = self.world
            world.events.add(f"{'roll' if position.approved.old_legs else 'entry'} cut by {kind}")
            if kind == "crash":
                self._process.steps_left = world.rng.randrange(8)
            elif kind == "kill":
                world.kill_switch.set("from another shell")
            elif kind == "stop":
                self._inject("no fills")
                world.sim.shock(world.clock.now(), -13, 30, position.underlying)
            else:
                self._inject(kind)

        return cut

    async def _next_event(self) -> None:
        """Bring one position to its roll, its expiry or an assignment."""
        world, rng = self.world, self.world.rng
        lanes = *world.drawn, *ALWAYS_ON
        held = [each for each in self._positions() if each.lane in lanes and each.held]
        managed = [p for p in held if p.keeps_shares or p.exit_plan.roll_dte is not None]
        if not held:
            return
        position = rng.choice(managed or held)
        plan, now, expiry = position.exit_plan, world.clock.now(), position.expiry
        world.sim.conduct.hold = False
        if world.kill_switch.is_set:
            await operator.resume(world, self._process)
        if expiry is None:
            if rng.random() < 0.3:
                self._inject(rng.choice(sorted(spot_faults.TO_KEPT_SHARES)))
            await self._skip_to(self._next_look(market_day(now)))
        elif plan.roll_dte is not None and rng.random() < 0.75:
            calendar = nyse_calendar(market_day(now) - timedelta(9), expiry)
            day = market_day(days_left_at(expiry, plan.roll_dte, plan.first_look, calendar))
            self._steer(position, new_york(day, _LOOK), rng.uniform(-0.02, 0.005))
            await self._skip_to(new_york(day, _LOOK))
        elif position.keeps_shares and rng.random() < 0.7:
            self._steer(position, new_york(expiry, time(12)), rng.choice((-0.03, 0.01, 0.03)))
            await self._skip_to(self._next_look(expiry))
        else:
            self._steer(position, now + timedelta(seconds=5), rng.choice((0.005, 0.02)))
            if position.keeps_shares or rng.random() < 0.4:
                self._inject("assignment")
            await self._wait(world.policy.exit_confirm_s + 10)
            if position.keeps_shares and rng.random() < 0.6:
                await self._skip_to(self._next_look(market_day(now)))
        await self._work_orders(0.4)

    def _next_look(self, day: date) -> datetime:
        return new_york(market_day(self._open_after(day)), _LOOK)

    def _steer(self, position: Position, by: datetime, in_the_money: float) -> None:
        """Have the underlying pass a short strike by this share of it."""
        world = self.world
        option = min(position.contracts, key=lambda each: position.held.get(each.symbol, 0))
        price = float(option.strike) * (1 + in_the_money * (-1, 1)[option.right is Right.CALL])
        if by > world.clock.now() and not world.sim.market.actions:
            world.truth.sample(world.clock.now())
            world.sim.steer(world.clock.now(), position.underlying, price, by)

    async def _skip_to(self, moment: datetime) -> None:
        if moment > self.world.clock.now():
            await self._down_until(moment)
            await self._process.call(registry.RECONCILE)

    def _inject(self, kind: str) -> bool:
        """A fault that needs an option and finds none is replaced by one to kept shares."""
        if (happened := super()._inject(kind)) or not self.world.drawn:
            return happened
        return super()._inject(self.world.rng.choice(sorted(spot_faults.TO_KEPT_SHARES)))


class EveryLaneScenario(StrategyScenario, SpotScenario):
    """The four built-in lanes, and a random strategy."""

    drawn = 1

    @classmethod
    def _set_up(cls, seed: int, rng: Random) -> tuple[Simulator, Policy, bool]:
        sim, files = draw_files(seed, rng, cls.drawn)
        random_model = rng.random() < 0.75
        limits = option_limits(rng) | spot_limits(rng, random_model)
        limits |= draw_limits(rng) if files else {}
        return sim, policy_of(files, lanes=(*BUILT_IN, *files), **limits), random_model

    async def _downtime(self) -> str:
        kind = FaultScenario if self.world.rng.random() < 0.6 else SpotScenario
        return await kind._downtime(self)
