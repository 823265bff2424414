"""Runs in which the operator trades by hand, beside random strategies and under their faults."""

from random import Random

from engine.api import registry
from engine.domain.client_id import ClientId, Purpose
from engine.domain.policy import SPREAD, Policy
from engine.faults import operator, trader
from engine.faults.strategy_scenario import StrategyScenario, draw_files, draw_limits
from engine.faults.world import on_disk
from engine.settings.loading import policy_of
from engine.simulator.simulator import Simulator

# No strategy trades these, so all that is held in them is there to be adopted.
_TO_ADOPT = ("IWM", trader.SPREADS), ("IWM", trader.SPREADS), ("XLF", trader.SECURED)
_ADOPT_TRIES = 40


class TraderScenario(StrategyScenario):
    actions = (*operator.ACTIONS, *trader.OPENING, *trader.MANAGING)

    @classmethod
    def _set_up(cls, seed: int, rng: Random) -> tuple[Simulator, Policy, bool]:
        sim, files = draw_files(seed, rng, rng.choice((0, 1, 1)))
        limits = draw_limits(rng) | {"total_risk_pct": rng.choice((4, 10))}
        limits |= {} if files else {"underlyings": ("SPY",), "dte_max": 9}
        return sim, policy_of(files, lanes=tuple(files) or (SPREAD,), **limits), False

    async def _by_hand(self, actions: tuple[operator.Action, ...], count: int) -> None:
        """Mostly each is seen through. Sometimes the next begins while its orders work."""
        world, rng = self.world, self.world.rng
        for _ in range(count):
            await operator.act(world, self._process, actions)
            if rng.random() < 0.75:
                await self._work_orders(0.25, most_steps=4)
            elif rng.random() < 0.5:
                await operator.approve(world, self._process)

    async def _trade(self, rounds: int) -> None:
        world = self.world
        world.fault_rate = world.rng.choice((0, 0, 0.1))
        await self._wait(1)
        await self._by_hand((*trader.OPENING, trader.edit_a_parked_trade), world.rng.randint(2, 4))
        await self._by_hand(trader.MANAGING, world.rng.randint(2, 4))
        if world.rng.random() < 0.4:
            await self._next_event()
        await self._inject_faults(rounds)

    async def _downtime(self) -> str:
        """Adoption comes after the ledger may be lost, since only the ledger knows of it."""
        world = self.world
        if world.rng.random() < 0.4:
            await self._adopt()
            await operator.resume(world, self._process)
            await self._by_hand(trader.MANAGING, 2)
        return await super()._downtime()

    async def _adopt(self) -> None:
        world, rng = self.world, self.world.rng
        if not world.sim.market.is_open:
            return
        # The premium of an option that is assigned before its adoption is the operator's own.
        world.between_orders = None
        symbol, shapes = rng.choice(_TO_ADOPT)
        legs, qty = trader.draw_legs(world, symbol, shapes), rng.choice((1, 2, 3))
        shares = tuple(leg for leg in legs if not leg.instrument.contract)
        parts = filter(None, (shares, tuple(leg for leg in legs if leg not in shares)))
        ids = [id for part in parts if (id := trader.at_the_broker(world, part, qty, "open"))]
        args = {"symbols": (symbol,), "manual": rng.random() < 0.5, "confirmed": True}
        for _ in range(_ADOPT_TRIES if ids else 0):
            await self._process.call(registry.ADOPT, **args)
            await self._wait(3)
            if owner := next((p for p in on_disk(world) if p.underlying == symbol), None):
                prefix = ClientId(world.ledger_id, owner.id, Purpose.ENTRY, 1).prefix
                world.adopted |= dict.fromkeys(ids, prefix)
                break
        world.tried("adoption", lambda: ids and ids[0] in world.adopted)
        world.require(set(ids) <= world.adopted.keys(), f"{symbol} could not be adopted")
