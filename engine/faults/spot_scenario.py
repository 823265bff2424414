"""Runs with the spot lane on: through nights and weekends."""

from datetime import datetime, timedelta
from random import Random
from typing import Any

from engine.domain.policy import SPOT, SPREAD, Policy
from engine.faults import checks, operator, spot_faults
from engine.faults.scenario import DAYS, FaultScenario
from engine.market.sessions import new_york
from engine.settings.loading import policy_of
from engine.simulator.assets import is_crypto
from engine.simulator.simulator import Simulator

_CRYPTO = "ETH/USD", "SHIB/USD", "LTC/USD"
_STOCKS = "GLD", "NVR", "SPY"
_JUST_BEFORE = timedelta(seconds=15)


def spot_limits(rng: Random, random_model: bool) -> dict[str, Any]:
    # The plain rule buys only the crypto pair that is rising.
    pair = rng.choice(("BTC/USD", *_CRYPTO)) if random_model else "BTC/USD"
    return {
        "spot_symbols": (pair, rng.choice(_STOCKS)),
        "spot_tick_s": 20,
        "spot_coin_heartbeat_s": 40,
        "spot_stock_heartbeat_s": 40,
        "spot_asks_per_day": 10_000,
        "spot_min_hold_h": rng.choice((0, 4)),
        "spot_stop_cooldown_h": rng.choice((0, 24)),
        "auto_approve_usd": rng.choice((0, 1000, 20_000)),
        "exit_confirm_s": rng.choice((5, 30)),
    }


class SpotScenario(FaultScenario):
    conduct = spot_faults.SPOT_CONDUCT
    kinds = spot_faults.SPOT_FAULTS

    @classmethod
    def _set_up(cls, seed: int, rng: Random) -> tuple[Simulator, Policy, bool]:
        weekend, random_model = rng.random() < 0.4, rng.random() < 0.75
        scenario = "weekend" if weekend else None
        sim = Simulator(seed, scenario=scenario, day=rng.choice(DAYS), small=True)
        limits = spot_limits(rng, random_model)
        lanes = (SPOT, SPREAD) if "SPY" in limits["spot_symbols"] and not weekend else (SPOT,)
        return sim, policy_of(lanes=lanes, underlyings=("SPY",), dte_max=9, **limits), random_model

    def _inject(self, kind: str) -> bool:
        """A fault that needs an option and finds none is replaced by a fault of the spot lane."""
        rng = self.world.rng
        if kind == "shock" and rng.random() < 0.7:
            kind = "spot gap"
        return super()._inject(kind) or super()._inject(
            rng.choice(list(spot_faults.TO_A_SPOT_HOLDING))
        )

    async def _play(self) -> None:
        world = self.world
        if world.rng.random() < 0.5:  # The faults then find something held.
            self._inject(world.rng.choice(("partial fills", "fee tier")))
            await self._wait(3)
            await operator.approve(world, self._process)
            await self._wait(12)
        await super()._play()

    def _restart_times(self) -> dict[str, datetime]:
        now, market = self.world.clock.now(), self.world.sim.market
        return {
            "until the UTC day ends": now.replace(hour=0, minute=0, second=0) + timedelta(1),
            "until midnight": new_york(market.today + timedelta(1)),
            "until the open": market.next_open,
            "until the close": market.timeline[market.index + (not market.is_open)].close,
            "for days": now + timedelta(hours=110),
        }

    async def _downtime(self) -> str:
        world = self.world
        if world.rng.random() < 0.25:
            return "none"
        await self._process.stop()
        kind, moment = world.rng.choice(list(self._restart_times().items()))
        world.fault(f"down {kind}")
        for fault in ("shock", "assignment", "gap to the broker's stop"):
            if world.rng.random() < 0.3:
                self._inject(fault)
        await self._down_until(moment - _JUST_BEFORE)
        return kind

    async def _wind_up(self) -> None:
        world = self.world
        market = world.sim.market
        if not market.is_open and any(not is_crypto(each) for each in world.sim.book.holdings):
            await self._down_until(market.next_open)
            await self._settle()
        await super()._wind_up()
        checks.check_never_short(world)
        checks.check_dust(world)
