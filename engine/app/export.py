"""The ledger as flat rows, oldest first, in CSV or JSON lines. It holds one page at a time."""

import csv
import itertools
import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime
from decimal import Decimal
from operator import attrgetter
from typing import Any, TextIO

from engine.common.text import plain
from engine.domain.calendar import market_day
from engine.domain.decision import DecisionSummary
from engine.domain.instrument import AssetClass
from engine.domain.legs import CENT, ZERO, Legs, describe
from engine.domain.order import Order
from engine.domain.position import Position
from engine.domain.quantity import Qty
from engine.domain.regroup import as_opened
from engine.domain.research import Note
from engine.ledger.comments import read_comments
from engine.ledger.reader import LogRow, Reader
from engine.ledger.research import ResearchStore
from engine.scorecard.trade_figures import share_sale_price, trade_figures

_PAGE = 100
_PRICE_PLACES = {AssetClass.CRYPTO: 12}  # A crypto price can be a tiny fraction of a cent.
# Where the list separator is a semicolon, a spreadsheet begins a new cell after each one.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@＝＋－＠])')


@dataclass(frozen=True, slots=True)
class DecisionLine:
    id: int
    at: datetime
    lane: str
    status: str
    title: str
    reason: str
    proposer: str
    fingerprint: str
    underlying: str | None = None
    structure: str | None = None
    legs: str | None = None
    qty: Qty | None = None
    worst_price: Decimal | None = None
    max_loss: Decimal | None = None
    denied_by: str | None = None
    thesis: str | None = None
    warned_by: str | None = None


@dataclass(frozen=True, slots=True)
class OrderLine:
    id: int  # of its decision and its trade, so that the three tables join on it
    at: datetime
    client_id: str
    broker_id: str
    purpose: str
    legs: str
    qty: Qty
    filled_qty: Qty
    limit: Decimal | None
    filled_price: Decimal | None
    mid: Decimal | None
    natural: Decimal | None
    state: str
    note: str


@dataclass(frozen=True, slots=True)
class TradeLine:
    id: int
    at: datetime
    closed_at: datetime | None
    lane: str
    underlying: str
    title: str
    legs: str
    qty: Qty
    entry_price: Decimal
    max_loss: Decimal | None
    exit_rule: str | None
    pnl: Decimal | None  # after crypto fees and before any other; None while it is open
    last_legs: str | None = None  # if a roll or an assignment has changed them
    structure: str | None = None
    # Like `entry_price`, these two are for one of `qty`, so the three add up to the whole trade.
    roll_price: Decimal | None = None  # of its rolls, and of later calls on its shares
    exit_price: Decimal | None = None  # of all its closes and assignments
    share_buy_price: Decimal | None = None  # of shares that it held with or after options
    share_sale_price: Decimal | None = None
    fees: Decimal | None = None
    pnl_after_fees: Decimal | None = None
    premium_collected: Decimal | None = None
    premium_kept: Decimal | None = None
    days_in_trade: float | None = None
    comments: str = ""


@dataclass(frozen=True, slots=True)
class NoteLine:
    id: int
    at: datetime
    authored_at: datetime
    author: str
    title: str
    body: str
    source: str
    tags: str
    symbols: str
    asset_classes: str
    disputes: int | None
    pinned: bool
    retired: bool


Line = DecisionLine | OrderLine | TradeLine | NoteLine
Wanted = Callable[[datetime], bool]  # whether a row of that time is to be written


def _legs(legs: Legs) -> str:
    return ", ".join(
        f"{leg.side.value} {f'{leg.ratio} ' * (leg.ratio > 1)}{leg.symbol}" for leg in legs
    )


def _cents(usd: Decimal | None) -> Decimal | None:
    return None if usd is None else usd.quantize(CENT)


def _decision(row: LogRow, made: DecisionSummary | None) -> DecisionLine:
    """An adopted position has a row and no decision."""
    asked = made.answer.intent if made else None
    intent = asked if asked and not asked.signal else None
    proposal = made and made.build.proposal
    return DecisionLine(
        *(row.id, row.at, row.lane, row.status),
        *(row.title, row.reason, row.proposer, row.fingerprint),
        underlying=intent.underlying if intent else None,
        structure=intent.structure.value if intent else None,
        legs=_legs(proposal.traded_legs) if proposal else None,
        qty=proposal.qty if proposal else None,
        worst_price=proposal.worst_price if proposal else None,
        max_loss=_cents(proposal.max_loss_usd) if proposal else None,
        denied_by=" ".join(check.code for check in made.verdict.denials) if made else None,
        warned_by=" ".join(check.code for check in made.verdict.warnings) if made else None,
        thesis=made.answer.thesis if made else None,
    )


def _order(position: Position, order: Order) -> OrderLine:
    request = order.request
    prices = request.limit, order.filled_price, order.mid, order.natural
    sent = request.client_id, order.broker_id, order.rule, _legs(request.legs), request.qty
    return OrderLine(
        position.id, order.at, *sent, order.filled_qty, *prices, order.state.value, order.note
    )


def _trade(latest: Position, comments: list[str]) -> TradeLine:
    """A rolled position, or a whole cycle of the wheel, is one row, named as it was opened."""
    position, figures = as_opened(latest), trade_figures(latest)
    qty, unit_usd = position.entered_qty or position.approved_qty, position.unit_loss_usd
    closed, sold_premium = position.closed_at is not None, bool(figures.collected_usd)
    with_options = bool(position.contracts or figures.rolls_usd)
    # What the broker kept as a fee in kind was never sold.
    units = (qty - (position.kept.qty if position.kept else 0)) * position.held_ratio
    point_usd, places = (
        position.multiplier * units,
        _PRICE_PLACES.get(position.instrument.asset_class, 4),
    )

    def price(exact: Decimal | None) -> Decimal | None:
        return None if exact is None else round(exact, places).normalize()

    return TradeLine(
        position.id,
        position.opened_at,
        position.closed_at,
        position.lane,
        position.underlying,
        describe(position.legs),
        _legs(position.legs),
        qty,
        price(position.entry_price) or ZERO,
        None if unit_usd is None else (unit_usd * qty).quantize(CENT),
        position.exit_rule if closed else None,
        (position.pnl_usd + ZERO).quantize(CENT) if closed else None,
        None if latest.legs == position.legs else _legs(latest.legs),
        structure=figures.structure and figures.structure.value,
        roll_price=price(-figures.rolls_usd / point_usd) if figures.rolls_usd else None,
        exit_price=price(-figures.exits_usd / point_usd) if closed and point_usd else None,
        share_buy_price=price(latest.share_price) if with_options else None,
        share_sale_price=price(share_sale_price(latest)) if with_options else None,
        fees=figures.fees_usd,
        pnl_after_fees=figures.pnl_usd if closed else None,
        premium_collected=figures.collected_usd if sold_premium else None,
        premium_kept=figures.kept_usd if sold_premium and closed else None,
        days_in_trade=None if figures.days is None else round(figures.days, 2),
        comments=" | ".join(comments),
    )


def _note(note: Note) -> NoteLine:
    tags, symbols, classes = map(",".join, (note.tags, note.symbols, note.asset_classes))
    said = note.authored_at, note.author, note.title, note.body, note.source, tags, symbols, classes
    return NoteLine(note.id, note.added_at, *said, note.disputes, note.pinned, note.retired)


async def _decisions(read: Reader, wanted: Wanted) -> AsyncIterator[Line]:
    """Decoding a decision is most of the work, so that waits until its day is known."""
    last, _ = await read.last_ids()
    for first in range(1, last + 1, _PAGE):
        page = await read.log(_PAGE, first + _PAGE)
        rows = [row for row in page if row.id >= first and wanted(row.at)]
        made = await read.summaries([row.id for row in rows])
        for row in reversed(rows):
            yield _decision(row, made.get(row.id))


async def _positions(read: Reader) -> AsyncIterator[Position]:
    last = 0
    while page := await read.positions_after(last, _PAGE):
        last = page[-1].id
        for position in page:
            yield position


def _orders(read: Reader, wanted: Wanted) -> AsyncIterator[Line]:
    return (
        _order(each, order)
        async for each in _positions(read)
        for order in sorted(each.all_orders, key=lambda order: order.at)
        if wanted(order.at)
    )


async def _trades(read: Reader, wanted: Wanted) -> AsyncIterator[Line]:
    comments = defaultdict(list)
    for comment in await read_comments(read):
        comments[comment.position].append(comment.text)
    async for position in _positions(read):
        if position.ever_held and wanted(position.opened_at):
            yield _trade(position, comments.get(position.id, []))


async def _notes(read: Reader, wanted: Wanted) -> AsyncIterator[Line]:
    for id in itertools.count(1):
        if (note := await ResearchStore(read).note(id)) is None:
            return
        if wanted(note.added_at):
            yield _note(note)


TABLES: dict[str, tuple[type[Line], Callable[[Reader, Wanted], AsyncIterator[Line]]]] = {
    "decisions": (DecisionLine, _decisions),
    "orders": (OrderLine, _orders),
    "trades": (TradeLine, _trades),
    "notes": (NoteLine, _notes),
}


async def export(
    read: Reader, table: str, form: str, out: TextIO, first: date | None, last: date | None
) -> int:
    """Returns the number of rows. The dates are New York's, and both are included."""
    kind, lines = TABLES[table]
    names, count = [each.name for each in fields(kind)], 0
    sheet = csv.writer(out, lineterminator="\n")
    if form == "csv":
        sheet.writerow(names)
    out.write("[" if form == "json" else "")
    values_of = attrgetter(*names)
    span = first or date.min, last or date.max
    async for line in lines(read, lambda at: span[0] <= market_day(at) <= span[1]):
        if form == "csv":
            sheet.writerow(map(cell, values_of(line)))
        else:
            comma = "," if count and form == "json" else ""
            values = dict(zip(names, values_of(line), strict=True))
            print(comma + json.dumps(values, default=_json), file=out)
        count += 1
    out.write("]\n" if form == "json" else "")
    return count


def cell(value: object) -> object:
    """Text can never be read as a formula. A number stays a number, a negative one too."""
    if isinstance(value, str):
        text = plain(value)
        may_be_formula = ";" in text or not text[:1].isalnum()  # quicker than the pattern
        return _FORMULA.sub(r"\1'", text) if may_be_formula else text
    if isinstance(value, Decimal):
        return f"{value:f}"
    return _json(value) if isinstance(value, datetime) else value


def _json(value: Any) -> float | str:
    if isinstance(value, datetime):
        return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return float(value)
