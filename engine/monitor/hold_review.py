"""Every few minutes: is each spread still worth more held than closed?"""

from collections.abc import Callable

from engine.brokers.protocols import BrokerError
from engine.builder.appraisal import hold_value
from engine.common.clock import Clock
from engine.domain.calendar import NEW_YORK, market_day
from engine.domain.legs import closing, natural_price, quoted
from engine.domain.policy import Policy
from engine.domain.position import Position
from engine.execution.book import PositionBook
from engine.market.markets import Markets
from engine.monitor.monitor import Monitor
from engine.pricing.surface import Surface

REVIEW_S = 300


class HoldReview:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        book: PositionBook,
        markets: Markets,
        monitor: Monitor,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._book = book
        self._markets = markets
        self._monitor = monitor

    async def cycle(self) -> None:
        await self._clock.sleep(REVIEW_S)
        now = self._clock.now()
        if not self._markets.calendar.is_open(now):
            return
        for position in list(self._book.open.values()):
            worth = await self._holding_edge(position)
            history = self._monitor.histories.get(position.id)
            if worth is not None and history:
                day, poor = history.poor_reviews or (None, 0)
                poor = poor if day == market_day(now) else 0
                history.poor_reviews = market_day(now), poor + 1 if worth <= 0 else 0

    async def _holding_edge(self, position: Position) -> float | None:
        """Per share. None if it cannot be reviewed, which leaves the count as it was."""
        expiry, plan = position.expiry, position.exit_plan
        early = self._clock.now().astimezone(NEW_YORK).time() < plan.first_look
        if not plan.hold_ev_exit or early or not position.qty or position.closing or expiry is None:
            return None
        if expiry <= market_day(self._clock.now()) or position.unadjusted_ratio != 1:
            return None
        try:
            market = await self._markets.reread(position.underlying, expiry)
        except BrokerError:
            return None
        value = hold_value(position.legs, Surface(market, self._policy().rate))
        quotes = {c.symbol: quote for c in position.contracts if (quote := market.chain.quote(c))}
        if value is None or not quoted(position.legs, quotes):
            return None
        return value + float(natural_price(closing(position.legs), quotes))
