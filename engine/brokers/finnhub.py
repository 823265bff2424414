"""Earnings dates from Finnhub."""

import asyncio
from datetime import date
from functools import partial

import msgspec

from engine.brokers.protocols import Refused, Unclear
from engine.common.errors import UNDECODABLE
from engine.common.threads import UNLOGGED, in_own_thread
from engine.domain.company_event import EARNINGS, CompanyEvent

DEADLINE_S = 5
# A reply is silently cut to this many rows, and loses the nearest dates. So each call asks for
# one symbol, and a reply that is this long all the same is not believed.
CUT_ROWS = 1500


class _Row(msgspec.Struct):
    symbol: str
    date: date
    hour: str | None = None  # bmo, dmh or amc: before, during or after market hours


class _Calendar(msgspec.Struct, rename="camel"):
    earnings_calendar: list[_Row] | None  # It may write "no dates" as null.


class Finnhub:
    """No error quotes a reply or a request, so none can hold the key."""

    def __init__(self, base_url: str, key: str) -> None:
        self._url = f"{base_url.rstrip('/')}/calendar/earnings"
        self._key = key

    async def earnings(self, symbol: str, first: date, last: date) -> tuple[CompanyEvent, ...]:
        call = partial(self._get, {"symbol": symbol, "from": str(first), "to": str(last)})
        try:
            async with asyncio.timeout(DEADLINE_S):
                status, body = await asyncio.wrap_future(in_own_thread(call, UNLOGGED))
        except (OSError, ValueError):
            raise Unclear("Finnhub did not answer. Check the network.") from None
        if status in (401, 403):
            raise Refused(f"Finnhub refused the key (HTTP {status}). Check FINNHUB_API_KEY.")
        if status != 200:
            raise Unclear(f"Finnhub answered HTTP {status}. If it lasts, check its status.")
        try:
            rows = msgspec.json.decode(body, type=_Calendar).earnings_calendar or []
        except UNDECODABLE:
            raise Unclear("Finnhub's reply is no calendar. Check POUNCE_FINNHUB_URL.") from None
        if len(rows) >= CUT_ROWS:
            raise Unclear("Finnhub's reply was cut short. Check POUNCE_FINNHUB_URL.")
        # It may answer for a share class under the company's main one, as BRK.A for BRK.B.
        company = symbol.partition(".")[0]
        own = [row for row in rows if row.symbol.partition(".")[0] == company]
        sooner = {row.date for row in own if row.hour != "amc"}
        days = sorted({row.date for row in own})
        return tuple(CompanyEvent(day, EARNINGS, after_close=day not in sooner) for day in days)

    def _get(self, query: dict[str, str]) -> tuple[int, bytes]:
        import requests  # slow to load

        # A redirect would take the key to another host.
        headers = {"X-Finnhub-Token": self._key}
        reply = requests.get(
            self._url, query, headers=headers, timeout=DEADLINE_S, allow_redirects=False
        )
        return reply.status_code, reply.content
