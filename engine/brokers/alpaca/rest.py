"""One call to Alpaca: inside the rate limit, and ending in a checked value or a named failure."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

import msgspec

from engine.brokers.alpaca.budget import Budget
from engine.brokers.alpaca.shapes import Page
from engine.brokers.alpaca.wire import Reply, Request, Transport
from engine.brokers.protocols import (
    BrokerError,
    DuplicateId,
    KeysRefused,
    Refused,
    Throttled,
    Unclear,
)
from engine.common.clock import Clock
from engine.common.masking import masked, masked_data
from engine.domain.instrument import AssetClass, by_asset_class

CRYPTO_API = "/v1beta3/crypto/us"
SYMBOLS_A_CALL = 100
MOST_PAGES = 50
# Ten years of a crypto pair's hourly bars take 526 pages.
MOST_HISTORY_PAGES = 1000
_THROTTLED_WAITS_S = (15,) * 12
KEYS_REFUSED = "Alpaca refused the keys. Set ALPACA_API_KEY and ALPACA_SECRET_KEY to paper keys."

T = TypeVar("T")
P = TypeVar("P", bound=Page)


class NotFound(Refused):
    """Alpaca itself says that there is no such thing."""


class Api:
    """Alpaca's trading API or its data API. Each has a rate limit of its own."""

    def __init__(self, name: Literal["trading", "data"], transport: Transport, clock: Clock):
        self._name = name
        self._transport = transport
        self._clock = clock
        self._budget = Budget(name, clock)

    async def send(self, request: Request, *, for_exit: bool) -> Any:
        self._budget.take(for_exit=for_exit)
        reply = None
        try:
            reply = await self._transport.send(request)
        finally:
            self._budget.settle(reply)
        if 200 <= reply.status < 300:
            return reply.body
        raise self._budget.throttled() if reply.status == 429 else _failure(request, reply)

    async def get(
        self, path: str, params: Mapping[str, str], shape: type[T], *, for_exit: bool = False
    ) -> T:
        body = await self.send(Request(self._name, "GET", path, params), for_exit=for_exit)
        return parse(body, shape, path)

    async def pages(
        self, path: str, params: Mapping[str, str], shape: type[P], *, waits_from: int | None = None
    ) -> list[P]:
        """Once it has `waits_from` pages, it waits out the rate limit. A read that is longer than
        a minute's calls could not otherwise end."""
        pages: list[P] = []
        query, tokens = params, set[str]()
        for _ in range(MOST_PAGES if waits_from is None else MOST_HISTORY_PAGES):
            waits = waits_from is not None and len(pages) >= waits_from
            pages.append(
                await (self._get_within_half_limit if waits else self.get)(path, query, shape)
            )
            if not (token := pages[-1].next_page_token):
                return pages
            if token in tokens:
                break
            tokens.add(token)
            query = {**params, "page_token": token}
        raise endless(path)

    async def _get_within_half_limit(
        self, path: str, params: Mapping[str, str], shape: type[T]
    ) -> T:
        """It keeps to half of the limit, so that an approval can still be requoted meanwhile."""
        for wait_s in _THROTTLED_WAITS_S:
            with suppress(Throttled):
                if not self._budget.half_spent():
                    return await self.get(path, params, shape)
            await self._clock.sleep(wait_s)
        return await self.get(path, params, shape)


def parse(body: object, shape: type[T], source: str) -> T:
    try:
        return msgspec.convert(masked_data(body), shape)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        said = one_line(re.sub(r"matching regex '.*'", "in its usual form", str(error)))
        raise Unclear(f"Alpaca's reply to {source} is malformed: {said}.") from None


def by_class(symbols: Collection[str]) -> dict[AssetClass, list[str]]:
    """With every class present. Sorted, so that a seed replays and near expiries come first."""
    found = by_asset_class(symbols)
    return {each: found.get(each, []) for each in AssetClass}


def batches(symbols: list[str]) -> Iterator[dict[str, str]]:
    for start in range(0, len(symbols), SYMBOLS_A_CALL):
        yield {"symbols": ",".join(symbols[start : start + SYMBOLS_A_CALL])}


def stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def endless(path: str) -> Unclear:
    return Unclear(f"Alpaca's pages of {path} do not end. Ask for a shorter range of dates.")


def one_line(text: object) -> str:
    """Someone else's words, cut to fit in a message of ours."""
    printable = "".join(each if each.isprintable() else " " for each in masked(str(text))[:200])
    return " ".join(printable.split()).rstrip(".")


def _failure(request: Request, reply: Reply) -> BrokerError:
    body = reply.body if isinstance(reply.body, dict) else {}
    said = one_line(body.get("message") or "")
    words = said.lower()
    if reply.status == 401 or (reply.status == 403 and words == "forbidden"):
        return KeysRefused(KEYS_REFUSED)
    # A page from a proxy on the way says nothing of what Alpaca did.
    if not 400 <= reply.status < 500 or reply.status == 408 or not said:
        detail = f" ({said})" if said else ""
        return Unclear(
            f"Alpaca answered {request.path} with HTTP {reply.status}{detail}. "
            "If it lasts, check the network and Alpaca's status."
        )
    if "client_order_id" in words and "unique" in words:
        return DuplicateId("Alpaca already has an order with this client id.")
    # A route that Alpaca does not serve has the same code, and says nothing of an order.
    missing = body.get("code") == 40410000 and "endpoint" not in words
    if reply.status == 404 and (missing or words.startswith(("order not", "asset not"))):
        return NotFound(f"Alpaca refused: {said}.")
    if request.api == "data" and reply.status == 403:
        return Refused(f"Alpaca refused: {said}. The free plan's feeds are iex and indicative.")
    return Refused(f"Alpaca refused: {said}.")
