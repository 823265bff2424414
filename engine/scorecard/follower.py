"""Follows trades that were never sent: in at the touch, and out by their own lane's exit rules.

It has no access to the order gateway, and its polls do not use the exits' share of the rate limit.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.brokers.protocols import BrokerError, MarketData
from engine.common.clock import Clock
from engine.domain.calendar import USUAL_CLOSE, market_day
from engine.domain.client_id import Purpose
from engine.domain.company_event import SPLIT
from engine.domain.legs import ZERO, Legs, Side, closing, natural_price, quoted
from engine.domain.market import Quote
from engine.domain.payoff import payoff_of
from engine.domain.policy import Policy
from engine.domain.position import Adjustment, Closing, Position
from engine.domain.quantity import Qty, exact
from engine.execution.reconciler import Reconciler
from engine.ledger.outcomes import Outcome
from engine.market.event_calendar import EventCalendar
from engine.market.feed import QuoteFeed
from engine.market.markets import Markets
from engine.monitor.mark_history import MarkHistory
from engine.monitor.monitor import symbols_of
from engine.monitor.rules import confirmed_exits, ratcheted
from engine.monitor.snapshot import PositionSnapshot
from engine.scorecard.costs import billed_fee_usd
from engine.scorecard.followed_trades import OVERTAKEN, FollowedTrade, FollowedTrades

POLL_S = 60
SPOT_HORIZON = timedelta(days=7)  # since no model is asked when to close a followed trade
_ENTRY_WINDOW = timedelta(seconds=150)
_SPOT_PATIENCE = timedelta(days=5)  # after the horizon, and longer than any market holiday
_IDLE_S = 3600
_UNPRICED = "no price was seen when it had to be closed"


def _traded(position: Position, legs: Legs, qty: Qty) -> Position:
    moves = (Adjustment("followed", leg.symbol, leg.signed_ratio * qty, ZERO) for leg in legs)
    return replace(position, adjustments=(*position.adjustments, *moves))


def _fees_usd(legs: Legs, qty: Qty, quotes: Mapping[str, Quote]) -> float:
    total_usd = 0.0
    for leg in legs:
        quote = quotes[leg.symbol]
        price = quote.ask if leg.side is Side.BUY else quote.bid
        total_usd += billed_fee_usd(leg.symbol, price, leg.signed_ratio * qty)
    return total_usd


def _expired(trade: FollowedTrade, close: float | None) -> Outcome:
    position, expiry = trade.position, trade.expiry
    if close is None or expiry is None or trade.overtaken:
        return trade.unseen(_UNPRICED)
    cost_usd = position.entry_price * position.multiplier * position.qty
    trade = trade.gained(float(payoff_of(position.held).value_usd(Decimal(close)) - cost_usd))
    return trade.closed(datetime.combine(expiry, USUAL_CLOSE), "expired")


class Follower:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        data: MarketData,
        event_calendar: EventCalendar,
        trades: FollowedTrades,
        markets: Markets,
        reconciler: Reconciler,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._data = data
        self._event_calendar = event_calendar
        self._trades = trades
        self._markets = markets
        self._reconciler = reconciler
        self._histories: dict[int, MarkHistory] = {}
        self.wake = asyncio.Event()

    async def cycle(self) -> None:
        self.wake.clear()
        self._give_up_lapsed()
        await self._settle_expired()
        if trading := self._trading():
            feed = await self._poll([trade.position for trade in trading])
            self._give_up_lapsed()  # The laptop may have slept through the poll.
            for id in [trade.id for trade in self._trading()]:
                if trade := self._trades.open.get(id):
                    self._step(trade, feed.fresh(symbols_of(trade.position)))
                await asyncio.sleep(0)  # A real exit waits for one followed trade at most.
        open_now = {trade.id for trade in self._trading()}
        self._histories = {
            id: history for id, history in self._histories.items() if id in self._trades.open
        }
        for id in self._histories.keys() - open_now:
            self._histories[id].due_since.clear()
        await self._clock.wait(self.wake, self._rest_s(bool(open_now)))

    def _trading(self) -> list[FollowedTrade]:
        now, calendar = self._clock.now(), self._markets.calendar
        today = market_day(now)
        return [
            trade
            for trade in self._trades.followed
            if today <= (trade.expiry or today) and calendar.trades(trade.position.underlying, now)
        ]

    def _rest_s(self, trading: bool) -> float:
        now = self._clock.now()
        if trading or any(trade.stage == "entering" for trade in self._trades.followed):
            return POLL_S
        session = self._markets.calendar.current_or_next(now)
        if session is None or session.open <= now:
            return _IDLE_S
        return min((session.open - now).total_seconds(), _IDLE_S)

    async def _poll(self, positions: list[Position]) -> QuoteFeed:
        """Use a separate feed, which streams nothing and which no real exit reads."""
        feed, symbols = (
            QuoteFeed(self._clock, self._policy, self._data),
            {s for each in positions for s in symbols_of(each)},
        )
        with suppress(BrokerError):
            for symbol, quote in (await self._data.quotes(symbols, for_exit=False)).items():
                feed.put(symbol, quote)
            for each in positions:
                if each.exit_plan.ema_exit:  # The bars are read once a day.
                    await self._markets.bars(each.underlying)
        return feed

    def _give_up_lapsed(self) -> None:
        now = self._clock.now()
        for trade in self._trades.followed:
            age = now - trade.position.opened_at
            if trade.stage == "entering" and age > _ENTRY_WINDOW:
                self._trades.give_up(trade, "there were no fresh quotes to enter at")
            elif trade.expiry is None and age > SPOT_HORIZON + _SPOT_PATIENCE:
                self._trades.finish(trade.unseen(_UNPRICED))
            elif self._splits_today(trade.position):
                self._trades.finish(trade.unseen("its stock has split"))

    @property
    def followed(self) -> list[FollowedTrade]:
        return self._trades.followed

    def _splits_today(self, position: Position) -> bool:
        today = market_day(self._clock.now())
        events = self._event_calendar.known(position.underlying).events
        splits = (each.day for each in events if each.kind == SPLIT)
        return market_day(position.opened_at) < today and today in splits

    async def _settle_expired(self) -> None:
        """Losers are stopped early, so leaving out those that expired unwatched would leave out
        winners, and flatter whoever refused them."""
        today = market_day(self._clock.now())
        for trade in [each for each in self._trades.followed if (each.expiry or today) < today]:
            try:
                bars = await self._markets.bars(trade.position.underlying)
            except BrokerError:
                continue
            if self._trades.open.get(trade.id) is trade:
                close = next((bar.close for bar in bars if bar.day == trade.expiry), None)
                self._trades.finish(_expired(trade, close))

    def _step(self, trade: FollowedTrade, quotes: dict[str, Quote]) -> None:
        priced = quoted(trade.position.legs, quotes)
        if trade.stage == "entering":
            if priced:
                self._enter(trade, quotes)
        elif trade.overtaken and priced:
            self._score_the_wait(trade, quotes)
        else:
            snapshot = self._snapshot(trade.position, quotes)
            if snapshot.position is not trade.position:
                self._trades.keep(trade := replace(trade, position=snapshot.position))
            exit = snapshot.position.closing
            if exit and snapshot.units and snapshot.total_pnl_usd is not None:
                self._exit(trade, exit, snapshot.total_pnl_usd / snapshot.units, quotes)

    def _enter(self, trade: FollowedTrade, quotes: dict[str, Quote]) -> None:
        legs, bought = trade.position.legs, trade.position.approved_qty
        position = replace(trade.position, worst_price=natural_price(legs, quotes))
        if position.option_legs not in ((), legs):  # It buys shares to cover its call.
            position = replace(position, net_share_price=quotes[position.underlying].ask)
        kept = exact(bought * (1 - legs[0].instrument.fee_in_kind))
        position = _traded(position, legs, kept)
        trade = trade.entered(position, bought, self._policy())
        trade = trade.gained(-_fees_usd(legs, bought, quotes))
        self._trades.keep(replace(trade, position=position, stage="followed"))

    def _score_the_wait(self, trade: FollowedTrade, quotes: dict[str, Quote]) -> None:
        """Score the gain from entering then instead of now. The later trade pays the fees."""
        position = trade.position
        moved = (natural_price(position.legs, quotes) - position.entry_price) * position.multiplier
        trade = trade.gained(float(moved * position.qty))
        trade = trade.gained(_fees_usd(position.legs, position.qty, quotes))
        self._trades.finish(trade.closed(self._clock.now(), OVERTAKEN))

    def _snapshot(self, position: Position, quotes: dict[str, Quote]) -> PositionSnapshot:
        """Mark it, raise its ratchet and decide any exit that is due, as the monitor does."""
        now = self._clock.now()
        history = self._histories.setdefault(position.id, MarkHistory())
        snapshot = PositionSnapshot(
            position,
            now,
            quotes,
            history,
            self._reconciler.account,
            self._markets.calendar,
            self._policy(),
            self._markets.known_bars(position.underlying),
            events_of=self._event_calendar.known,
            values=self._markets.values.get(position.underlying, {}),
        )
        if position.closing:
            return snapshot
        if snapshot.sample() and (raised := ratcheted(snapshot)) is not position:
            snapshot = replace(snapshot, position=raised)
        due = [Closing(x.rule, x.purpose, now, x.keep_qty) for x in confirmed_exits(snapshot)]
        if position.expiry is None and now - position.opened_at >= SPOT_HORIZON:
            due.append(Closing("horizon", Purpose.EXIT, now))
        return (
            replace(snapshot, position=replace(snapshot.position, closing=due[0]))
            if due
            else snapshot
        )

    def _exit(
        self, trade: FollowedTrade, exit: Closing, unit_usd: float, quotes: dict[str, Quote]
    ) -> None:
        position = trade.position
        legs, qty = closing(position.legs), position.qty - exit.keep_qty
        if position.contracts:  # No wide quote can cost more than holding to the end would.
            unit_usd = max(unit_usd, -float(position.unit_loss_usd or 0))
        trade = trade.gained(unit_usd * float(qty) - _fees_usd(legs, qty, quotes))
        if exit.keep_qty:
            trimmed = replace(_traded(position, legs, qty), closing=None)
            self._trades.keep(replace(trade, position=trimmed))
        else:
            self._trades.finish(trade.closed(self._clock.now(), exit.rule))
