"""The trading API's reference data: the clock, the calendar, the assets and the contracts."""

from calendar import SUNDAY
from datetime import date, timedelta
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter

from engine.domain.calendar import NEW_YORK, Session
from engine.market.sessions import nyse_calendar
from engine.simulator.assets import asset_of, in_penny_program, is_crypto, unslashed
from engine.simulator.market import SimMarket
from engine.simulator.query import Query
from engine.simulator.refusals import NOT_FOUND, coded
from engine.simulator.shapes import asset_class, exchange_of, id_of, plain
from engine.simulator.surface import ListedOption

_FIRST_DAY = date(2004, 1, 1)
_YEARS_AHEAD = 10
_AFTER_HOURS = timedelta(hours=4)


def clock_json(market: SimMarket) -> dict[str, object]:
    times = {
        "timestamp": market.now,
        "next_open": market.next_open,
        "next_close": market.timeline[market.order_index].close,
    }
    local = {name: moment.astimezone(NEW_YORK).isoformat() for name, moment in times.items()}
    return {**local, "is_open": market.is_open}


def calendar_json(query: Query, market: SimMarket) -> list[dict[str, str]]:
    horizon = date(market.today.year + _YEARS_AHEAD, 12, 31)
    first = max(query.day("start") or _FIRST_DAY, _FIRST_DAY)
    last = min(query.day("end") or horizon, horizon)
    sessions = nyse_calendar(first, last + timedelta(weeks=1)).sessions
    return [dict(_session_json(*pair)) for pair in pairwise(sessions) if pair[0].day <= last]


@lru_cache(maxsize=2048)
def _session_json(session: Session, following: Session) -> dict[str, str]:
    close = session.close.astimezone(NEW_YORK)
    return {
        "date": str(session.day),
        "open": "09:30",
        "close": f"{close.hour}:00",
        "session_open": "0400",
        "session_close": f"{(close + _AFTER_HOURS).hour}00",
        "settlement_date": str(following.day),
    }


def assets_json(query: Query, market: SimMarket) -> list[dict[str, object]]:
    crypto = query.choice("asset_class", ("us_equity", "crypto")) == "crypto"
    active = query.choice("status", ("active", "inactive")) == "active"
    symbols = sorted((*market.underlyings, *market.crypto.listed))
    return [_asset_json(symbol) for symbol in symbols if active and is_crypto(symbol) == crypto]


def asset_json(name: str, market: SimMarket) -> dict[str, object]:
    if market.lists(name):
        return _asset_json(name)
    for symbol in (*market.underlyings, *market.crypto.listed):
        if name in (symbol, unslashed(symbol), id_of(symbol)):
            return _asset_json(symbol)
    raise coded(NOT_FOUND, f"asset not found for {name}")


def _asset_json(symbol: str) -> dict[str, object]:
    asset, crypto = asset_of(symbol), is_crypto(symbol)
    steps = {
        "min_order_size": asset.least_qty,
        "min_trade_increment": asset.qty_step,
        "price_increment": asset.price_step,
    }
    return {
        "id": id_of(symbol),
        "class": asset_class(symbol),
        "exchange": exchange_of(symbol),
        "symbol": symbol,
        "name": f"{symbol} (simulated)",
        "status": "active",
        "tradable": True,
        "fractionable": asset.qty_step < 1,
        **dict.fromkeys(("marginable", "shortable", "easy_to_borrow"), not crypto),
        **{name: plain(step) for name, step in steps.items() if crypto},
    }


def contracts_json(query: Query, market: SimMarket) -> dict[str, object]:
    """Without `expiration_date_lte` the list stops at the next weekend, as Alpaca's does."""
    weekend = market.today + timedelta((SUNDAY - market.today.weekday()) or 7)
    underlyings = sorted(set(query.words("underlying_symbols") or market.underlyings))
    active = query.choice("status", ("active", "inactive")) == "active"
    find = query.listings if active else query.expired
    listings = (each for name in underlyings for each in find(market, name, weekend))
    page, token = query.page(listings, attrgetter("symbol"), query.limit(100, 10_000))
    interest_day = str(market.timeline[market.index - 1].day)
    rows = [
        _contract_json(each, market.open_interest(each), interest_day)
        if active
        else _contract_json(each, None, interest_day) | {"status": "inactive", "tradable": False}
        for each in page
    ]
    return {"option_contracts": rows, "next_page_token": token}


@lru_cache(maxsize=64)
def _spelled(expiry: date) -> str:
    return f"{expiry:%b %d %Y}"


def _contract_json(
    listing: ListedOption, interest: int | None, interest_day: str
) -> dict[str, object]:
    kind, strike = "call" if listing.is_call else "put", f"{listing.strike:.10g}"
    return {
        "id": id_of(listing.symbol),
        "symbol": listing.symbol,
        "name": f"{listing.underlying} {_spelled(listing.expiry)} {strike} {kind.title()}",
        "status": "active",
        "tradable": True,
        "expiration_date": str(listing.expiry),
        "root_symbol": listing.root,
        "underlying_symbol": listing.underlying,
        "underlying_asset_id": id_of(listing.underlying),
        "type": kind,
        "style": "american",
        "strike_price": strike,
        "multiplier": "100",
        "size": "100",
        "ppind": in_penny_program(listing.underlying),
    } | (
        {}
        if interest is None
        else {"open_interest": str(interest), "open_interest_date": interest_day}
    )
