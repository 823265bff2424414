"""Carries Alpaca's protocol to a simulator in the same process."""

import asyncio

from engine.brokers.alpaca.wire import DEADLINE_S, Reply, Request, Subscriber
from engine.brokers.protocols import Channel, Refused, Unclear
from engine.common.clock import Clock
from engine.simulator.feeds import StreamError
from engine.simulator.simulator import Simulator


class SimTransport:
    def __init__(self, simulator: Simulator, clock: Clock, tick_s: float = 1.0) -> None:
        self._simulator = simulator
        self._clock = clock
        self._tick_s = tick_s

    async def send(self, request: Request) -> Reply:
        # A real request lets other tasks run, and so must this one, or races would stay hidden.
        await asyncio.sleep(0)
        if self._simulator.delays(request, self._clock.now()):
            await self._clock.sleep(DEADLINE_S)
            raise Unclear(f"The broker did not answer {request.path} in {DEADLINE_S:g} s.")
        return self._simulator.handle(request, self._clock.now())

    async def stream(self, channel: Channel, subscriber: Subscriber) -> None:
        simulator = self._simulator
        try:
            with simulator.connect(channel, self._clock.now()) as feed:
                subscriber.connected()
                while True:
                    if channel != "orders":
                        feed.follow(subscriber.symbols())
                    for message in simulator.poll(feed, self._clock.now()):
                        subscriber.message(message)
                    await self._clock.wait(feed.wake, simulator.rest_s(feed, self._tick_s))
        except StreamError as error:
            kind = Unclear if error.code >= 500 else Refused
            raise kind(f"The broker said: {error} ({error.code}).") from error
