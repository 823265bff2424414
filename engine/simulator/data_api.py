"""Alpaca's market data API, on the free plan."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from math import inf, sqrt
from operator import attrgetter
from typing import Any

from engine.brokers.alpaca.wire import Request
from engine.domain.calendar import market_day
from engine.domain.company_event import FUNDS
from engine.domain.contract import contract_of
from engine.market.sessions import new_york
from engine.simulator.assets import NAMES
from engine.simulator.bars import Rows, regroup
from engine.simulator.crypto_market import DAY_S
from engine.simulator.feeds import QuotePublisher
from engine.simulator.market import CorporateAction, SimMarket
from engine.simulator.news import NewsFeed
from engine.simulator.query import Query, token_of
from engine.simulator.refusals import RequestRefused
from engine.simulator.shapes import id_of, stamp
from engine.simulator.surface import ListedOption, greeks

_CHAIN = "/v1beta1/options/snapshots/"
_MOST_OPTION_SYMBOLS = 100
_TICKER = re.compile(r"[A-Z][A-Z.]{0,9}")
_PAIR = re.compile(r"[A-Z]+/[A-Z]+")
_CRYPTO = "/v1beta3/crypto/us"

_LATEST = {"symbols", "feed", "currency"}
_PAGED = {"feed", "limit", "page_token"}
_CHAIN_FILTERS = {"type", "strike_price_gte", "strike_price_lte", "root_symbol"}
_CHAIN_FILTERS |= {"expiration_date", "expiration_date_gte", "expiration_date_lte"}
_BAR_FILTERS = {"timeframe", "start", "end", "sort", "symbols", "limit", "page_token"}
_ACTION_FILTERS = {"symbols", "types", "start", "end", "limit", "page_token", "sort"}
_ACTION_FILTERS |= {"region", "data_quality"}
_NEWS_FILTERS = {"symbols", "start", "end", "sort", "include_content", "exclude_contentless"}
_NO_SIP = "subscription does not permit querying recent SIP data"
_NO_OPRA = "OPRA agreement is not signed"
_SIP_DELAY = timedelta(minutes=15)
_WIDTHS_S = {"15Min": 900, "15T": 900, "30Min": 1800, "30T": 1800, "1Hour": 3600, "1H": 3600}
_WIDTHS_S |= {"1Day": DAY_S, "1D": DAY_S}
_SHARES_A_TRADE = 100
_LATEST_S = 2**32


class DataApi:
    def __init__(self, market: SimMarket, publisher: QuotePublisher, news: NewsFeed) -> None:
        self._news_feed = news
        self._market = market
        self._publisher = publisher
        self._routes: dict[str, tuple[Callable[[Query], object], set[str]]] = {
            "/v1beta1/options/quotes/latest": (self._option_quotes, {"symbols", "feed"}),
            "/v1beta1/options/snapshots": (self._snapshots, {"symbols", "updated_since", *_PAGED}),
            "/v1beta1/options/bars": (self._option_bars, _BAR_FILTERS),
            "/v2/stocks/quotes/latest": (self._stock_quotes, _LATEST),
            "/v2/stocks/trades/latest": (self._stock_trades, _LATEST),
            "/v2/stocks/bars": (self._stock_bars, {"adjustment", "asof", *_LATEST, *_BAR_FILTERS}),
            f"{_CRYPTO}/latest/quotes": (self._crypto_quotes, {"symbols"}),
            f"{_CRYPTO}/latest/trades": (self._crypto_trades, {"symbols"}),
            f"{_CRYPTO}/bars": (self._crypto_bars, _BAR_FILTERS),
            "/v1beta1/news": (self._news, {"limit", "page_token", *_NEWS_FILTERS}),
            "/v1/corporate-actions": (self._actions, _ACTION_FILTERS),
        }

    def answer(self, request: Request) -> object:
        route = self._routes.get(request.path)
        if request.path.startswith(_CHAIN):
            underlying = request.path.removeprefix(_CHAIN)
            names = {"updated_since", *_PAGED, *_CHAIN_FILTERS}
            route = (lambda query: self._chain(query, underlying), names)
        if route is None or request.method != "GET":
            raise RequestRefused(404, "Not Found")
        if unknown := request.params.keys() - route[1]:
            raise RequestRefused(
                400, f"unexpected query parameter(s): {', '.join(sorted(unknown))}"
            )
        return route[0](Query(request))

    def _option_quotes(self, query: Query) -> object:
        _refuse_opra(query)
        return {"quotes": self._quotes(_option_symbols(query))}

    def _option_bars(self, query: Query) -> object:
        market, symbols = self._market, sorted(set(_option_symbols(query)))
        if _width_s(query) != DAY_S:
            raise query.refuse("invalid timeframe: the simulator has only 1Day for options")
        start, end = _span(query, new_york(market.today))
        if end and end > market.now - _SIP_DELAY:
            raise RequestRefused(403, _NO_OPRA)
        last = _bare_end(query) or market_day(end or market.now)

        def bars(symbol: str, start_s: float) -> Rows:
            return market.option_bars(
                symbol, market_day(datetime.fromtimestamp(start_s, UTC)), last
            )

        return _page_of_bars(query, symbols, bars, DAY_S, start.timestamp(), inf)

    def _snapshots(self, query: Query) -> object:
        listings = filter(None, map(self._market.listing, set(_option_symbols(query))))
        return self._snapshot_page(query, sorted(listings))

    def _chain(self, query: Query, underlying: str) -> object:
        return self._snapshot_page(query, query.listings(self._market, underlying, date.max))

    def _snapshot_page(self, query: Query, listings: list[ListedOption]) -> object:
        _refuse_opra(query)
        since = query.moment("updated_since")
        if since and since > self._market.quoted_at:
            listings = []
        page, token = query.page(listings, attrgetter("symbol"), query.limit(100, 1000))
        snapshots = {listing.symbol: self._snapshot(listing) for listing in page}
        return {"snapshots": snapshots, "next_page_token": token}

    def _snapshot(self, listing: ListedOption) -> dict[str, Any]:
        bid, ask, deviation = self._market.option_quote(listing)
        quote = self._publisher.publish(listing.symbol, bid, ask)
        if quote is None:
            return {}
        term = self._market.term(listing)
        solvable = bid > 0 and deviation > 0 and (bid + ask) / 2 > listing.payoff(term.forward)
        if not solvable or listing.expiry == self._market.today or not term.years:
            return {"latestQuote": quote}
        return {
            "latestQuote": quote,
            "greeks": greeks(listing, term, deviation),
            "impliedVolatility": deviation / sqrt(term.years),
        }

    def _stock_quotes(self, query: Query) -> object:
        return {"quotes": self._quotes(_live_stocks(query))}

    def _stock_trades(self, query: Query) -> object:
        return self._trades(_live_stocks(query))

    def _crypto_quotes(self, query: Query) -> object:
        return {"quotes": self._quotes(_symbols(query, _PAIR.fullmatch))}

    def _crypto_trades(self, query: Query) -> object:
        return self._trades(_symbols(query, _PAIR.fullmatch))

    def _crypto_bars(self, query: Query) -> object:
        market = self._market
        symbols = sorted(market.crypto.listed & set(_symbols(query, _PAIR.fullmatch)))
        midnight = market.now.replace(hour=0, minute=0, second=0, microsecond=0)
        width_s, (start, end) = _width_s(query), _span(query, midnight)
        end_s = end.timestamp() if end else inf

        def bars(symbol: str, start_s: float) -> Rows:
            return regroup(market.crypto.quarters(symbol, start_s, end_s, market.now), width_s)

        return _page_of_bars(query, symbols, bars, width_s, start.timestamp(), end_s)

    def _trades(self, symbols: list[str]) -> object:
        return {
            "trades": {each: trade for each in symbols if (trade := self._publisher.trade(each))}
        }

    def _quotes(self, symbols: list[str]) -> dict[str, Any]:
        return {symbol: quote for symbol in symbols if (quote := self._publisher.quote(symbol))}

    def _stock_bars(self, query: Query) -> object:
        market = self._market
        symbols = sorted(set(filter(market.lists, _symbols(query, _TICKER.fullmatch))))
        width_s, (start, end) = _width_s(query), _span(query, new_york(market.today))
        sip = query.choice("feed", ("sip", "iex")) == "sip"
        if sip and end and end > market.now - _SIP_DELAY:
            raise RequestRefused(403, _NO_SIP)
        last = _bare_end(query)
        end_s = end.timestamp() if end and not last else inf
        if sip and width_s < DAY_S:
            end_s = min(end_s, (market.now - _SIP_DELAY).timestamp() - width_s)
        last = last or market_day(end or market.now)
        adjusted = not {"split", "all"}.isdisjoint(query.words("adjustment"))

        def bars(symbol: str, start_s: float) -> Rows:
            first = market_day(datetime.fromtimestamp(start_s, UTC))
            if width_s == DAY_S:
                rows = market.daily(symbol, first, last)
            else:
                rows = regroup(market.quarters(symbol, first, last), width_s)
            return market.split_adjusted(symbol, rows) if adjusted else rows

        return _page_of_bars(query, symbols, bars, width_s, start.timestamp(), end_s)

    def _news(self, query: Query) -> object:
        symbols = set(filter(self._market.lists, query.words("symbols") or NAMES)) - FUNDS
        return self._news_feed.page(query, sorted(symbols), self._market.now)

    def _actions(self, query: Query) -> object:
        """The dates are those of processing, not ex-dates, and both default to today."""
        first, last = (query.day(name) or self._market.today for name in ("start", "end"))
        symbols, types = query.words("symbols"), query.words("types")
        rows = (
            _action_json(each)
            for each in self._market.actions
            if each.announced and first <= each.process_date <= last
            if not symbols or each.symbol in symbols
        )

        def key(row: tuple[str, dict[str, object]]) -> str:
            return f"{row[1]['process_date']} {row[1]['id']}"

        wanted = sorted((row for row in rows if not types or row[0] in types), key=key)
        page, token = query.page(wanted, key, query.limit(100, 1000))
        found: dict[str, list[object]] = {}
        for kind, row in page:
            found.setdefault(f"{kind}s", []).append(row)
        return {"corporate_actions": found, "next_page_token": token}


def _action_json(action: CorporateAction) -> tuple[str, dict[str, object]]:
    id, paid = id_of(repr(action)), str(action.process_date)
    row: dict[str, object] = {"id": id, "symbol": action.symbol, "ex_date": str(action.ex_date)}
    row |= {"process_date": paid, "payable_date": paid}
    cusip = id_of(action.symbol)[:8].upper() + "0"
    if action.split == 1:
        cash = {"rate": action.dividend_usd, "special": False, "foreign": False}
        return "cash_dividend", row | cash | {"cusip": cusip}
    row |= {"new_rate": action.split.numerator, "old_rate": action.split.denominator}
    if action.split > 1:
        return "forward_split", row | {"cusip": cusip}
    return "reverse_split", row | {"old_cusip": cusip, "new_cusip": cusip}


def _live_stocks(query: Query) -> list[str]:
    if query.choice("feed", ("iex", "sip")) == "sip":
        raise RequestRefused(403, _NO_SIP)
    return _symbols(query, _TICKER.fullmatch)


def _refuse_opra(query: Query) -> None:
    if query.choice("feed", ("indicative", "opra")) == "opra":
        raise RequestRefused(403, _NO_OPRA)


def _option_symbols(query: Query) -> list[str]:
    symbols = _symbols(query, contract_of)
    if len(symbols) > _MOST_OPTION_SYMBOLS:
        raise query.refuse(f"symbol limit is {_MOST_OPTION_SYMBOLS}")
    return symbols


def _symbols(query: Query, well_formed: Callable[[str], object]) -> list[str]:
    symbols = query.words("symbols")
    if not symbols:
        raise query.refuse("query parameter 'symbols' is required")
    for symbol in symbols:
        if not well_formed(symbol):
            raise query.refuse(f"invalid symbol: {symbol}")
    return symbols


def _bare_end(query: Query) -> date | None:
    """An end that is a bare date includes that day."""
    return query.day("end") if len(query.params.get("end", "")) == len("YYYY-MM-DD") else None


def _width_s(query: Query) -> int:
    width_s = _WIDTHS_S.get(query.params.get("timeframe", ""))
    if width_s is None:
        raise query.refuse("invalid timeframe: the simulator has 15Min, 30Min, 1Hour and 1Day")
    return width_s


def _span(query: Query, midnight: datetime) -> tuple[datetime, datetime | None]:
    start, end = query.moment("start") or midnight, query.moment("end")
    if end and end < start:
        raise query.refuse("end should not be before start")
    return start, end


def _page_of_bars(
    query: Query,
    symbols: Sequence[str],
    bars: Callable[[str, float], Rows],
    width_s: int,
    start_s: float,
    end_s: float,
) -> dict[str, object]:
    """`bars` gives a symbol's from a time on, and may give more."""
    # Within a day the limit is spent by the minute, so a page falls far short of it.
    room = max(query.limit(1000, 10_000) // (width_s // 60 if width_s < DAY_S else 1), 1)
    newest_first = query.choice("sort", ("asc", "desc")) == "desc"
    resumed, next_s = query.resumes_at(_place) or ("", 0)
    found: dict[str, list[dict[str, object]]] = {}
    for symbol in (each for each in symbols if each >= resumed):
        low_s, high_s = start_s, end_s
        if symbol == resumed:
            low_s, high_s = (low_s, next_s) if newest_first else (next_s, high_s)
        rows = bars(symbol, low_s)
        rows = rows[(rows[:, 0] >= low_s) & (rows[:, 0] <= high_s)][:: -1 if newest_first else 1]
        if room and len(rows):
            found[symbol] = _bars_json(rows[:room])
        if len(rows) > room:
            return {"bars": found, "next_page_token": token_of(f"{symbol} {rows[room, 0]:.0f}")}
        room -= len(rows)
    return {"bars": found, "next_page_token": None}


def _place(key: str) -> tuple[str, float]:
    symbol, start_s = key.split(" ")
    return symbol, min(max(int(start_s), 0), _LATEST_S)


def _bars_json(rows: Rows) -> list[dict[str, object]]:
    return [
        {
            "t": _stamp(start_s),
            "o": first,
            "h": high,
            "l": low,
            "c": last,
            "vw": (high + low + last) / 3,
            "v": int(volume),
            "n": max(int(volume) // _SHARES_A_TRADE, 1),
        }
        for start_s, first, high, low, last, volume in rows.tolist()
    ]


@lru_cache(maxsize=4096)
def _stamp(start_s: float) -> str:
    return stamp(datetime.fromtimestamp(start_s, UTC))
