"""The account's balances, checked against its other figures.

Equity is cash plus holdings. Cash changes only by the account's activities, a holding's value
only with its market, and the last close is what equity was then. Where the broker's figure
contradicts these, the figure that they give stands in for it.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal

from engine.brokers.protocols import Broker, BrokerError, MarketData
from engine.common.clock import Clock
from engine.common.figures import usd
from engine.domain.broker import Account, Holding
from engine.domain.calendar import market_day
from engine.domain.contract import contract_of, underlying_of
from engine.domain.instrument import instrument_of
from engine.domain.legs import CENT, ZERO, contracts_in
from engine.domain.ticker import is_ticker_or_pair
from engine.execution.believed import Believed, LastClose, last_session, transferred, with_close
from engine.execution.book import PositionBook
from engine.execution.cash_check import OVERLAP, CashCheck
from engine.execution.cash_flows import fill_price, gain_since_close, transfers_usd
from engine.execution.valuation import (
    CostCheck,
    Prices,
    Valuation,
    Valued,
    same_quantities,
    value_usd,
)
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger
from engine.market.feed import QuoteFeed
from engine.market.markets import Markets

# Figures agree if they are within this share of equity. They are read a moment apart.
_TOLERANCE, _LEAST_TOLERANCE_USD = Decimal("0.002"), Decimal(5)
_CLOSE_TOLERANCES = 3  # The broker's closing marks are not the last that pounce read.
_LASTING = timedelta(seconds=45)  # A shorter difference may be a fill between two replies.
_QUOTE_AGE_S, _DAY_S = 60, 86_400
_QUOTE_WAIT_S = 3  # Exits wait for the first reading, so a slow quote must not hold it up.


class Balances:
    def __init__(
        self,
        clock: Clock,
        broker: Broker,
        data: MarketData,
        ledger: Ledger,
        journal: Journal,
        book: PositionBook,
        feed: QuoteFeed,
        markets: Markets,
    ) -> None:
        self._clock = clock
        self._data = data
        self._ledger = ledger
        self._journal = journal
        self._feed = feed
        self._markets = markets
        self._cash = CashCheck(clock, broker, markets)
        self._costs = CostCheck(clock, broker, journal, book)
        self._believed: Believed | None = None
        self._account: Account | None = None
        self._first_day: date | None = None
        self._differs_since: datetime | None = None
        self._last_read: dict[str, Valued] | None = None
        self.difference = ""  # how the broker's figures differ, once that has lasted

    async def load(self) -> None:
        self._believed = await self._ledger.read.state("balances", Believed)

    @property
    def unexplained_usd(self) -> Decimal:
        """The broker's cash less what activities explain, once that has lasted."""
        return self._cash.unexplained_usd if self.difference else ZERO

    @property
    def shortfall(self) -> str:
        """Why no entry can be sized: cash may really have left, with no record of it yet."""
        missing_usd = -self.unexplained_usd
        return f"{usd(missing_usd)} of cash is not accounted for" if missing_usd > 0 else ""

    def take_cash(self) -> None:
        """At the operator's word, the next reading's unexplained cash counts as a transfer."""
        self._cash.takes = bool(self.unexplained_usd)

    def unchecked(self, reported: Account) -> Account:
        """The account, when there are no holdings to check it by. Its equity stays as it was."""
        if (last := self._account) is None:
            return replace(reported, confirmed=False)
        cash_usd = last.cash_usd or ZERO
        account = _with(reported, last.equity_usd, cash_usd, last.last_equity_usd)
        return replace(account, confirmed=last.confirmed, doubted_usd=last.doubted_usd)

    async def check(
        self, reported: Account, holdings: tuple[Holding, ...]
    ) -> tuple[Account, tuple[Holding, ...]]:
        """The account and its holdings, with each figure that is contradicted replaced."""
        holdings = await self._costs.checked(holdings)
        listed_usd = sum((each.value_usd or ZERO for each in holdings), ZERO)
        if reported.cash_usd is None:
            reported = replace(reported, cash_usd=reported.equity_usd - listed_usd)
        marks = await self._marks(reported, holdings)
        unpriced = {h.symbol for h in holdings if h.value_usd is None}
        unpriced_usd = value_usd({s: each for s, each in marks.items() if s in unpriced})
        reported = _with_unpriced(reported, listed_usd, unpriced_usd)
        # What the broker's equity is too low by, if its marks are as wrong as they seem.
        correction_usd = value_usd(marks) - listed_usd - unpriced_usd
        last_read, self._last_read = self._last_read, marks
        gap_usd = (reported.cash_usd or ZERO) + listed_usd + unpriced_usd - reported.equity_usd
        before = self._believed
        # The two replies may be from either side of a change, and then the next reading decides.
        undecided = (
            before is not None
            and not same_quantities(marks, before.marks if last_read is None else last_read)
            and abs(gap_usd) > self._tolerance_usd(reported)
        )
        if undecided and self._account:
            account = self.unchecked(reported)
        else:
            read = self._later if before else self._first
            account = await read(reported, marks, correction_usd, holdings)
            doubted_usd = max(correction_usd, ZERO) + max(-self._cash.unexplained_usd, ZERO)
            account = replace(account, doubted_usd=doubted_usd)
            if before and undecided:  # After a restart, this estimate is all there is meanwhile.
                self._keep(before)
                account = replace(account, confirmed=False, transferred_usd=ZERO)
        self._account = account = replace(account, equity_usd=account.equity_usd.quantize(CENT))
        self._tell(reported, account)
        return account, tuple(_marked(holding, marks.get(holding.symbol)) for holding in holdings)

    def _tolerance_usd(self, reported: Account) -> Decimal:
        figures = reported.equity_usd, reported.last_equity_usd
        least_usd = min((each for each in figures if each > 0), default=ZERO)
        equity_usd = self._believed.equity_usd if self._believed else least_usd
        return max(equity_usd * _TOLERANCE, _LEAST_TOLERANCE_USD)

    async def _marks(self, reported: Account, holdings: Sequence[Holding]) -> dict[str, Valued]:
        before = self._believed.marks if self._believed else {}
        tolerance_usd = self._tolerance_usd(reported)
        roots = sorted({underlying_of(each.symbol) for each in holdings})
        quotes = {root: self._feed.quotes.get(root) for root in roots}
        spots: Prices = {root: quote.mid for root, quote in quotes.items() if quote}

        def last_usd(holding: Holding) -> Decimal:
            if known := before.get(holding.symbol):
                return holding.qty * known.price * instrument_of(holding.symbol).multiplier
            return holding.cost_usd

        moved = {
            underlying_of(h.symbol)
            for h in holdings
            if before and h.value_usd is not None and abs(h.value_usd - last_usd(h)) > tolerance_usd
        }
        # The feed may be seconds behind a crash, and does not follow outside shares.
        spots = {root: spot for root, spot in spots.items() if root not in moved}
        # An option's later marks are judged by its underlying's move since this first reading.
        first = contracts_in(h.symbol for h in holdings if h.symbol not in (self._last_read or ()))
        unquoted = {each.underlying for each in first} - spots.keys()
        # The root that an uneven split gives has no quote, and would fail the whole request.
        asked = sorted(filter(is_ticker_or_pair, moved | unquoted))
        spots |= await self._spots(asked) if asked else {}
        now = self._clock.now()
        trading = self._markets.calendar.is_open(now)
        held = {each.symbol for each in holdings}
        gone = {symbol: each.qty for symbol, each in before.items() if symbol not in held}
        lost_a_leg = any(underlying_of(each) in moved for each in gone)
        closed = await self._closing_prices(gone) if lost_a_leg else {}
        # Shares that have just traded show a move that a wrong quote can hide.
        for stock in closed.keys() & spots.keys():
            last = before[stock]
            further = abs(closed[stock] - last.price) > abs(spots[stock] - last.price)
            if further and now - last.at <= OVERLAP:
                spots[stock] = closed[stock]
        return Valuation(before, spots, now, trading, tolerance_usd, closed).of(holdings)

    async def _closing_prices(self, held: dict[str, Decimal]) -> Prices:
        assert self._believed is not None
        activities = await self._cash.activities(self._believed.cash_at - OVERLAP) or ()
        fills = (each for each in reversed(activities) if each.qty * held.get(each.symbol, 0) < 0)
        return {each.symbol: fill_price(each) for each in fills}  # the latest of each

    async def _spots(self, roots: list[str]) -> Prices:
        """A quote that is missing, late or stale contradicts nothing."""
        try:
            async with asyncio.timeout(_QUOTE_WAIT_S):
                quotes = await self._data.quotes(roots, for_exit=False)
        except (BrokerError, TimeoutError):
            return {}
        now, calendar = self._clock.now(), self._markets.calendar
        return {
            root: quote.mid
            for root, quote in quotes.items()
            if quote.usable and quote.bid
            if quote.age_s(now) <= _QUOTE_AGE_S or not calendar.trades(root, now)
        }

    async def _first(
        self,
        reported: Account,
        marks: dict[str, Valued],
        correction_usd: Decimal,
        holdings: Sequence[Holding],
    ) -> Account:
        """At a first start, the lowest figure stands until cash and the last close agree."""
        now = self._clock.now()
        session = last_session(self._markets.calendar, now)
        self._first_day = self._first_day or market_day(now)
        tolerance_usd = self._tolerance_usd(reported) * _CLOSE_TOLERANCES
        held_usd, stated_usd = value_usd(marks), reported.equity_usd + correction_usd
        summed_usd, close_usd = (reported.cash_usd or ZERO) + held_usd, reported.last_equity_usd
        activities = await self._cash.activities(session.close if session else now) or ()
        gains_usd, unknown_usd = gain_since_close(holdings, activities)
        by_close_usd = close_usd + gains_usd + correction_usd
        moved_usd = transfers_usd(activities)
        if abs(by_close_usd + moved_usd - summed_usd) < abs(by_close_usd - summed_usd):
            close_usd, by_close_usd = close_usd + moved_usd, by_close_usd + moved_usd
        elif abs(by_close_usd - summed_usd) > tolerance_usd:
            # The day's gain is too unsure to tell, and a withdrawal must not read as a loss.
            close_usd += min(moved_usd, ZERO)
        # A new paper account has no close yet, and by the next day that close has been checked.
        no_close = reported.last_equity_usd <= 0 or self._first_day != market_day(now)
        agreed = abs(summed_usd - stated_usd) <= tolerance_usd
        if agreed and (no_close or abs(summed_usd - by_close_usd) <= tolerance_usd + unknown_usd):
            equity_usd, confirmed = stated_usd, stated_usd > 0
        elif abs(summed_usd - by_close_usd) <= tolerance_usd:
            equity_usd, confirmed = summed_usd, summed_usd > 0
        else:
            figures = summed_usd, stated_usd, ZERO if no_close else by_close_usd
            equity_usd, confirmed = min((u for u in figures if u > 0), default=ZERO), False
        # A close that an earlier reading contradicted is not borne out by a gain that is unsure.
        still_off = self._account and abs(summed_usd - by_close_usd) > tolerance_usd
        if no_close or not confirmed or still_off:
            close_usd = equity_usd - (ZERO if no_close else gains_usd + correction_usd)
        cash_usd = (reported.cash_usd or ZERO) if confirmed else equity_usd - held_usd
        if confirmed:
            day, seen = session.day if session else date.min, tuple(a.id for a in activities)
            last = LastClose(day, close_usd, close_usd, close_usd)
            self._keep(Believed(equity_usd, cash_usd, now, seen, marks, marks, last))
        return replace(_with(reported, equity_usd, cash_usd, close_usd), confirmed=confirmed)

    async def _later(
        self,
        reported: Account,
        marks: dict[str, Valued],
        correction_usd: Decimal,
        holdings: Sequence[Holding],
    ) -> Account:
        before, now = self._believed, self._clock.now()
        assert before is not None
        tolerance_usd, reported_cash_usd = self._tolerance_usd(reported), reported.cash_usd or ZERO
        cash = await self._cash.check(before, reported, marks, correction_usd, tolerance_usd)
        if cash is None:
            return replace(self.unchecked(reported), confirmed=False)
        believed, cash_usd, moved_usd = cash
        summed_usd = cash_usd + value_usd(marks)
        stated_usd = reported.equity_usd + correction_usd
        if abs(cash_usd - reported_cash_usd) > tolerance_usd:
            equity_usd = summed_usd
        elif abs(summed_usd - stated_usd) <= tolerance_usd:
            equity_usd = stated_usd
            believed = replace(believed, held=marks) if believed.cash_usd == cash_usd else believed
        elif not same_quantities(marks, believed.held):
            # Cash can lag the holdings while equity is wrong too, so the last reading is a third.
            last_usd = before.equity_usd + moved_usd
            just_changed = cash_usd == before.cash_usd and same_quantities(
                before.marks, before.held
            )
            equity_usd = sorted((summed_usd, stated_usd, last_usd))[1]
            if just_changed:  # The two replies are from either side of the change.
                equity_usd = last_usd
        elif all(each.spot for each in marks.values()):  # Each mark has been checked.
            equity_usd = summed_usd
        else:
            last_usd = before.equity_usd + moved_usd
            equity_usd = min(summed_usd, stated_usd, key=lambda each: abs(each - last_usd))
        calendar, slack_usd = self._markets.calendar, tolerance_usd * _CLOSE_TOLERANCES
        gains_usd = sum((each.day_gain_usd or ZERO for each in holdings), correction_usd)
        believed = transferred(believed, moved_usd)
        same = same_quantities(marks, before.marks)
        believed = with_close(
            believed, reported, equity_usd, gains_usd, same, slack_usd, calendar, now
        )
        if calendar.is_open(now):
            believed = replace(
                believed, session_at=now, session_usd=equity_usd, transferred_usd=ZERO
            )
        self._keep(replace(believed, equity_usd=equity_usd, marks=marks))
        account = _with(reported, equity_usd, cash_usd, believed.close.usd)
        return replace(account, transferred_usd=moved_usd)

    def _keep(self, believed: Believed) -> None:
        self._believed = believed
        self._ledger.save_state("balances", believed)

    def _tell(self, reported: Account, account: Account) -> None:
        now = self._clock.now()
        off = abs(account.equity_usd - reported.equity_usd) > self._tolerance_usd(reported)
        # Out of hours, options are marked at quotes that nobody trades on.
        marks = self._believed.marks if self._believed else {}
        idle = not self._markets.calendar.is_open(now) and any(map(contract_of, marks))
        if not (self._cash.unexplained_usd or (off and not idle)):
            self._differs_since, self.difference = None, ""
            self._journal.recovered("balances", "The broker's balances agree again.")
            return
        self._differs_since = self._differs_since or now
        if now - self._differs_since < _LASTING:
            return
        self.difference = (
            f"the broker reports {usd(reported.equity_usd)} of equity and "
            f"{usd(reported.cash_usd or ZERO)} of cash, while its other figures bear out "
            f"{usd(account.equity_usd)} and {usd(account.cash_usd or ZERO)}"
        )
        advice = " If you moved that cash, run `adopt`." if self._cash.unexplained_usd else ""
        text = f"Balances differ: {self.difference}. Sizes and breakers use the latter.{advice}"
        self._journal.alarm("balances", text, again_s=_DAY_S)


def _with_unpriced(reported: Account, listed_usd: Decimal, unpriced_usd: Decimal) -> Account:
    """A holding with no price keeps its last value or its cost, if the broker has left it out."""
    rest_usd = reported.equity_usd - (reported.cash_usd or ZERO) - listed_usd
    if abs(rest_usd - unpriced_usd) <= abs(rest_usd):
        return reported
    close_usd = reported.last_equity_usd and reported.last_equity_usd + unpriced_usd
    return replace(
        reported, equity_usd=reported.equity_usd + unpriced_usd, last_equity_usd=close_usd
    )


def _marked(holding: Holding, valued: Valued | None) -> Holding:
    if valued is None or holding.value_usd is None:
        return holding
    worth_usd = value_usd({holding.symbol: valued})
    same = abs(worth_usd - holding.value_usd) < CENT
    return holding if same else replace(holding, value_usd=worth_usd)


def _with(reported: Account, equity_usd: Decimal, cash_usd: Decimal, close_usd: Decimal) -> Account:
    """No buying power that pounce uses is borrowed, so none can pass both equity and cash."""
    most_usd = max(equity_usd, cash_usd, ZERO)
    stock_usd, coin_usd = reported.stock_buying_power_usd, reported.coin_buying_power_usd
    return replace(
        reported,
        equity_usd=equity_usd,
        cash_usd=cash_usd,
        last_equity_usd=close_usd.quantize(CENT),
        options_buying_power_usd=min(reported.options_buying_power_usd, most_usd),
        stock_buying_power_usd=stock_usd and min(stock_usd, most_usd),
        coin_buying_power_usd=coin_usd and min(coin_usd, most_usd),
    )
