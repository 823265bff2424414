"""One API's calls for this minute, with a share kept for exits."""

import math
import re
from collections.abc import Mapping

from engine.brokers.alpaca.wire import Reply
from engine.brokers.protocols import Throttled
from engine.common.clock import Clock

WINDOW_S = 60
FREE_PLAN_CALLS = 200
EXIT_SHARE = 0.2
UNSTATED_WAIT_S = 2


class Budget:
    """Counts calls as they leave, and defers to the broker's own count as replies bring it."""

    def __init__(self, api: str, clock: Clock) -> None:
        self._api = api
        self._clock = clock
        self._limit = FREE_PLAN_CALLS
        self._left = FREE_PLAN_CALLS  # at most
        self._stated_left = FREE_PLAN_CALLS
        self._in_flight = 0
        self._renews_s = -math.inf
        self._stated_reset_s = 0

    def _renew_if_due(self) -> None:
        now_s = self._clock.now().timestamp()
        # More than a window away means that the clock was set back.
        if not 0 < self._renews_s - now_s <= WINDOW_S + 1:
            self._left = self._stated_left = self._limit
            self._renews_s, self._stated_reset_s = now_s + WINDOW_S, 0

    def half_spent(self) -> bool:
        self._renew_if_due()
        return self._left <= self._limit / 2

    def take(self, *, for_exit: bool) -> None:
        self._renew_if_due()
        # The broker may or may not have counted the calls in flight. An exit assumes not.
        surely_left = min(self._left, self._stated_left - self._in_flight)
        if self._left <= 0 or (not for_exit and surely_left <= self._limit * EXIT_SHARE):
            raise self.throttled()
        self._left -= 1
        self._in_flight += 1

    def settle(self, reply: Reply | None) -> None:
        """End a call that was taken, answered or not."""
        self._in_flight -= 1
        if reply is None:
            return
        self._limit = _whole(reply.headers, "x-ratelimit-limit") or self._limit
        left = _whole(reply.headers, "x-ratelimit-remaining")
        reset_s = _whole(reply.headers, "x-ratelimit-reset")
        if reply.status == 429:
            self._left, self._stated_reset_s = 0, reset_s or self._stated_reset_s
            now_s = self._clock.now().timestamp()
            wait_s = _whole(reply.headers, "retry-after") or UNSTATED_WAIT_S
            self._renew_at(reset_s or now_s + wait_s)
        elif left is None or reset_s is None:
            return
        elif reset_s > self._stated_reset_s:
            self._left, self._stated_left, self._stated_reset_s = left, left, reset_s
            self._renew_at(reset_s)
        elif reset_s == self._stated_reset_s:
            # Replies overtake each other, so within a window the count only falls.
            self._left, self._stated_left = min(self._left, left), min(self._stated_left, left)

    def throttled(self) -> Throttled:
        wait_s = math.ceil(self._renews_s - self._clock.now().timestamp())
        kept = " (the rest is kept for exits)" if self._left > 0 else ""
        return Throttled(f"Alpaca's {self._api} rate limit is spent{kept}. Wait {wait_s} s.")

    def _renew_at(self, moment_s: float) -> None:
        # Until the clock is synced, the broker's time may be far from ours.
        now_s = self._clock.now().timestamp()
        self._renews_s = min(max(moment_s, now_s + 1), now_s + WINDOW_S)


def stated_wait_s(text: str) -> int | None:
    """The wait in a message that quotes `Budget.throttled`. Only the words cross the API."""
    found = re.search(r"rate limit is spent.*?\. Wait (\d+) s", text)
    return int(found[1]) if found else None


def _whole(headers: Mapping[str, str], name: str) -> int | None:
    text = headers.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 20 else None
