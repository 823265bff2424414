"""The books and the entries on a real ledger, with no engine around them and no broker in reach.

Its trades are those of the gates' tests: by default two SPY 590/585 put spreads, which have a mid
of 1.03, a natural price of 1.00 and a worst price of 0.90.
"""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from engine.common.clock import LoopClock
from engine.domain.broker import OrderRequest
from engine.domain.calendar import Calendar, Session
from engine.domain.client_id import Purpose
from engine.domain.decision import Decision
from engine.domain.intent import Brief, ProposerReply, RolledPosition
from engine.domain.parked_trade import ParkedTrade
from engine.domain.proposal import BuildResult
from engine.domain.structure import Structure
from engine.domain.verdict import Verdict
from engine.execution.entries import Entries
from engine.execution.shadow_book import ShadowBook
from engine.gates.chain import run_gates
from engine.market.feed import QuoteFeed
from tests.execution.parts import Parts, on_stage
from tests.execution.values import buy, filled_order, position_of
from tests.gates.cases import NOW, QUOTES, case, legs, option, quote
from tests.gates.outright import COIN, FUND

CASE = case(lanes="spread,spot")
CLOSE = NOW.replace(hour=20)
_DAYS = (CLOSE + timedelta(days=day) for day in range(5))
WEEK = Calendar(tuple(Session(at.date(), at - timedelta(hours=6.5), at) for at in _DAYS))

PUTS, OLD_PUTS = CASE.proposal.legs, legs("-P595", "+P592")
# From `OLD_PUTS` to `PUTS`, with a mid of 0.23 and a natural price of 0.16, both credits.
ROLL = {
    "replaces": OLD_PUTS,
    "quotes": QUOTES | {option("P595"): quote("2", "2.04"), option("P592"): quote("1.2", "1.24")},
    "worst_price": Decimal("0.10"),
}


def outright(asset, bid, ask, qty):
    """The changes that make it a purchase of shares or crypto, at up to ten cents over the ask."""
    return {
        "underlying": asset.symbol,
        "structure": Structure.SPOT,
        "legs": buy(asset.symbol),
        "quotes": {asset.symbol: quote(bid, ask)},
        "worst_price": Decimal(ask) + Decimal("0.10"),
        "qty": qty,
        "asset": asset,
    }


TEN_SHARES, TWO_COINS = outright(FUND, "599.90", "600", 10), outright(COIN, "99", "100", 2)


def trade(id=1, intent=None, proposer="rules", calendar=WEEK, of=CASE, **changes):
    """One that every gate has passed. If it replaces legs, they are those of position 1."""
    proposal, intent = replace(of.proposal, **changes), replace(of.intent, **intent or {})
    if proposal.replaces:
        intent = replace(intent, position=RolledPosition(1, proposal.replaces, proposal.qty))
    told = Brief(NOW, True, 100_000, ()), ProposerReply(proposer, intent)
    portfolio = replace(of.portfolio, calendar=calendar)
    found = BuildResult(proposal), Verdict((), proposal.qty)
    return ParkedTrade.of(Decision(id, NOW, of.lane, 1, *told, portfolio, *found, ""))


def with_fill(position, legs, qty, price, purpose=Purpose.ENTRY):
    id, price = f"order-{len(position.orders) + 1}", Decimal(price)
    request = OrderRequest(id, legs, qty, price, purpose.opens)
    return position.with_order(filled_order(request, purpose, price, NOW, purpose.value))


def bought(legs=PUTS, qty=2, price="-1", id=1, **changes):
    """A position whose entry has filled."""
    return with_fill(position_of(legs, qty, price, NOW, id, **changes), legs, qty, price)


class Books(Parts):
    def __init__(self, ledger):
        super().__init__(ledger, LoopClock(NOW))
        self.shadow = ShadowBook(self.clock, ledger, self.kill_switch, self.journal)
        self.feed = QuoteFeed(self.clock, lambda: CASE.policy, self.broker)
        parts = ledger, self.journal, self.book, self.gateway, self.feed
        self.entries = Entries(self.clock, lambda: CASE.policy, *parts, self.regate)

    async def regate(self, trade, _):
        """The real gates, on any quotes that the test has put in the feed."""
        decision = trade.decision
        proposal = replace(trade.proposal, quotes=trade.proposal.quotes | self.feed.quotes)
        context = replace(CASE, lane=decision.lane, portfolio=decision.portfolio)
        verdict = run_gates(replace(context, intent=decision.intent, proposal=proposal))
        return replace(trade, proposal=proposal, verdict=verdict)

    async def open(self, trade):
        self.ledger.add_decision(trade.decision, None, CASE.policy)
        trade = replace(trade, book_digest=self.book.digest(without=trade.position_id))
        return await self.entries.open(trade)

    async def restarted(self):
        await self.ledger.flush()
        books = Books(self.ledger)
        books.clock.sync(self.clock.now())
        await books.book.load()
        await books.book.load_closed()
        await books.shadow.load()
        return books


with_books = on_stage(Books)
