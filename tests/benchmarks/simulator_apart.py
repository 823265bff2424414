"""A simulator in another process, for an engine on the virtual clock.

It stands in for `Simulator` under `SimTransport`. Each call waits for its answer, so no virtual
time passes meanwhile, and the run is the same as in one process.
"""

import asyncio
import os
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from types import SimpleNamespace

from engine.simulator.simulator import Simulator


class _Server:
    def __init__(self):
        self.sim, self.feeds = Simulator(0), {}

    def opening(self):
        return self.sim.opens_at, self.sim.market.events

    def handle(self, request, now):
        return self.sim.handle(request, now)

    def connect(self, channel, now):
        stack = ExitStack()
        self.feeds[channel] = stack.enter_context(self.sim.connect(channel, now)), stack

    def disconnect(self, channel):
        self.feeds.pop(channel)[1].close()

    def poll(self, channel, symbols, now):
        feed, _ = self.feeds[channel]
        if channel != "orders":
            feed.follow(symbols)
        return self.sim.poll(feed, now), self.sim.rest_s(feed, tick_s=None)


def _serve(pipe):
    server = _Server()
    while True:
        name, args = pipe.recv()
        answer = getattr(server, name)(*args)
        pipe.send((answer, [key for key, (feed, _) in server.feeds.items() if feed.wake.is_set()]))


class _Remote:
    def __init__(self, pipe):
        self._pipe, self._feeds = pipe, {}
        self.opens_at, events = self._ask("opening")
        self.market = SimpleNamespace(events=events)
        self.handle = partial(self._ask, "handle")

    def _ask(self, name, *args):
        self._pipe.send((name, args))
        answer, woken = self._pipe.recv()
        for channel in woken:
            self._feeds[channel].wake.set()
        return answer

    def delays(self, request, now):
        """Only a scenario holds an order up."""
        return False

    @contextmanager
    def connect(self, channel, now):
        self._feeds[channel] = feed = _Feed(channel)
        self._ask("connect", channel, now)
        try:
            yield feed
        finally:
            self._ask("disconnect", channel)

    def poll(self, feed, now):
        feed.wake.clear()
        messages, feed.rest_s = self._ask("poll", feed.channel, feed.symbols, now)
        return messages

    def rest_s(self, feed, tick_s):
        return tick_s if feed.rest_s is None else feed.rest_s


class _Feed:
    def __init__(self, channel):
        self.channel, self.symbols, self.wake, self.rest_s = channel, (), asyncio.Event(), None

    def follow(self, symbols):
        self.symbols = symbols


@contextmanager
def simulator_apart():
    # The two only ever take turns, which is quickest on one core.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    context = get_context("spawn")
    near, far = context.Pipe()
    process = context.Process(target=_serve, args=(far,))
    process.start()
    far.close()
    try:
        yield _Remote(near)
    finally:
        process.kill()
        process.join()
        os.sched_setaffinity(0, cores)
