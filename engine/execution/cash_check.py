"""The broker's cash, checked against the account's activities and the change in its holdings."""

from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.brokers.protocols import Broker, BrokerError
from engine.common.clock import Clock
from engine.domain.broker import Account, Activity
from engine.domain.calendar import market_day
from engine.domain.legs import ZERO, contracts_in
from engine.execution.believed import Believed, last_session
from engine.execution.cash_flows import explained_cash, fills_explain
from engine.execution.valuation import Valued, same_quantities, value_usd
from engine.market.markets import Markets

OVERLAP = timedelta(minutes=5)  # between one reading of the activities and the next
_RECORDED_WITHIN = timedelta(minutes=5)  # how long a late record of cash is waited for


class CashCheck:
    def __init__(self, clock: Clock, broker: Broker, markets: Markets) -> None:
        self._clock = clock
        self._broker = broker
        self._markets = markets
        self.unexplained_usd = ZERO  # at the latest reading
        self.takes = False  # whether the next reading's unexplained cash counts as a transfer

    async def activities(self, since: datetime) -> tuple[Activity, ...] | None:
        try:
            return await self._broker.activities(since)
        except BrokerError:
            return None

    async def check(
        self,
        before: Believed,
        reported: Account,
        marks: dict[str, Valued],
        correction_usd: Decimal,
        tolerance_usd: Decimal,
    ) -> tuple[Believed, Decimal, Decimal] | None:
        """What is now believed, the cash that is explained, and any new transfers in it.

        None if equity has moved, and only the unread activities could say whether by a transfer.
        """
        now, cash_usd = self._clock.now(), reported.cash_usd or ZERO
        change_usd, held_usd = cash_usd - before.cash_usd, value_usd(marks)
        earlier_gap_usd = self.unexplained_usd
        takes, self.takes, self.unexplained_usd = self.takes, False, ZERO
        if not change_usd:
            return replace(before, unexplained_since=None), cash_usd, ZERO
        activities = await self.activities(before.cash_at - OVERLAP)
        new = [each for each in activities or () if each.id not in before.seen]
        borne_usd, moved_usd = explained_cash(change_usd, new, before.held, marks)
        on_record = abs(change_usd - sum(each.cash_usd for each in new)) <= tolerance_usd
        gain_usd, gap_usd = cash_usd + held_usd - before.equity_usd, change_usd - borne_usd
        # An estimate gives way to records that add up, or to fills that cannot be read yet, if the
        # broker's cash also leaves equity nearer the last. It also does if equity has not moved.
        unsure = activities is None or abs(gain_usd) <= tolerance_usd
        explicable = on_record or (unsure and not same_quantities(marks, before.held))
        if explicable and not earlier_gap_usd and abs(gain_usd) < abs(gain_usd - gap_usd) / 2:
            gap_usd = ZERO
        if abs(gap_usd) > tolerance_usd:
            since = before.unexplained_since or now
            # A transfer's record can be missing. Cash that has outlasted a close, and that the
            # broker's figure for that close includes, has moved all the same.
            session = last_session(self._markets.calendar, now)
            lasted = session is not None and since < session.close and activities is not None
            close_gap_usd = reported.last_equity_usd - before.equity_usd
            in_close = abs(close_gap_usd - gap_usd) < abs(close_gap_usd)
            if not (reported.equity_usd > 0 and (takes or (lasted and in_close))):
                self.unexplained_usd = gap_usd
                if activities is None and earlier_gap_usd and same_quantities(marks, before.marks):
                    # Nothing has traded since the last reading, so the cash worked out then stands.
                    last_usd = before.equity_usd - value_usd(before.marks)
                    self.unexplained_usd = earlier_gap_usd
                    return before, last_usd, ZERO
                # Transfers are counted once, when the cash that they are part of is believed.
                others = [each for each in new if not each.is_transfer]
                even_usd = before.equity_usd - held_usd - before.cash_usd
                borne_usd, _ = explained_cash(even_usd, others, before.held, marks)
                return replace(before, unexplained_since=since), before.cash_usd + borne_usd, ZERO
            moved_usd += gap_usd
        recent = before.unexplained_since and now - before.unexplained_since < _RECORDED_WITHIN
        compared = (before.marks, before.held) if recent else (before.marks,)
        changing = not all(same_quantities(marks, each) for each in compared)
        recorded = on_record and fills_explain(new, before.held, marks)
        if earlier_gap_usd and changing and not recorded:
            # While holdings are changing, fills with no record can seem to explain any cash.
            gain_usd -= moved_usd
            is_still_there = abs(gain_usd - earlier_gap_usd) < abs(gain_usd)
            if is_still_there and not takes:
                self.unexplained_usd = earlier_gap_usd
                return before, cash_usd - earlier_gap_usd - moved_usd, ZERO
            moved_usd += earlier_gap_usd if is_still_there else ZERO
        # The broker's equity may rest on marks that have been corrected here.
        rest_usd = reported.equity_usd - held_usd
        implied_usd = min(rest_usd, rest_usd + correction_usd, key=lambda u: abs(u - cash_usd))
        if activities is not None and not moved_usd and abs(implied_usd - cash_usd) > tolerance_usd:
            # A fill with no record yet can bear out both the stated cash and what equity implies.
            # Neither is kept, so that the records decide once they come.
            borne_usd, _ = explained_cash(implied_usd - before.cash_usd, new, before.held, marks)
            if abs(before.cash_usd + borne_usd - implied_usd) <= tolerance_usd:
                even_usd = before.equity_usd - held_usd
                likely_usd = min(cash_usd, implied_usd, key=lambda each: abs(each - even_usd))
                return replace(before, unexplained_since=None), likely_usd, ZERO
        if activities is None:  # The same activities are asked for again at the next reading.
            if not moved_usd:
                steady = abs(cash_usd + held_usd - before.equity_usd) <= tolerance_usd
                return (replace(before, unexplained_since=None), cash_usd, ZERO) if steady else None
            activities = ()
        # A transfer that this cash does not include may have come since the cash was read.
        later = [] if moved_usd else [each for each in new if each.is_transfer]
        seen = tuple(each.id for each in activities if each not in later)
        # Beside a transfer, the holdings may show a change that this cash is from before. That is
        # never so of options that expired on an earlier day.
        lags = moved_usd and on_record and abs(implied_usd - cash_usd) > tolerance_usd
        expired = {c.symbol for c in contracts_in(before.held) if c.expiry < market_day(now)}
        live = {s: each for s, each in before.held.items() if s in marks or s not in expired}
        held = live if lags and not fills_explain(new, live, marks) else marks
        believed = replace(before, cash_usd=cash_usd, cash_at=now, seen=seen, held=held)
        return replace(believed, unexplained_since=None), cash_usd, moved_usd
