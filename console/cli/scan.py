"""`scan`: the best spreads of a chain, from a file or from the broker. It needs no engine."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from console.cli.declare import Commands, add_command
from console.cli.options import day, file, within
from console.cli.prompts import Terminal, account_line
from console.cli.show import market as show
from engine.common.errors import BadInput
from engine.domain.ticker import spelled, underlying_of_root
from engine.settings.sources import read_sources

if TYPE_CHECKING:
    from engine.domain.market import Market
    from engine.settings.fields import Settings

_MOST_DAYS = 3650


def add_to(commands: Commands) -> None:
    summary = "Rank an option chain's spreads as the economic gate sees them."
    command = add_command(commands, "scan", summary, run, "json")
    add = command.add_argument
    add("source", metavar="FILE|SYMBOL", help="a chain file, or a symbol to read from the broker")
    add("--spot", type=within(float, 0.01, 10**6), metavar="PRICE", help="if the file implies none")
    add("--date", type=day, metavar="YYYY-MM-DD", help="the file's day, if it does not say")
    add("--symbol", type=spelled, help="the underlying, if the file has several or names none")
    add("--bars", type=file, dest="bars_file", metavar="FILE", help="daily bars, for the forecast")
    add("--rate", type=_share, metavar="R", help="yearly, as 0.04 or 4%%; default POUNCE_RATE_PCT")
    add("--dte", type=_days, metavar="MIN-MAX", help="default POUNCE_DTE_MIN to POUNCE_DTE_MAX")
    add("--max-width", type=float, metavar="W", help="in dollars; default POUNCE_MAX_WIDTH")
    add("--top", type=int, default=10, metavar="N", help="how many to list, 0 for all; default 10")
    add("--vol-ratio", type=float, metavar="R", help="real-world width over the fitted width")
    add("--drift", type=_share, metavar="D", help="yearly return above the forward, as 0.04 or 4%%")


def run(given: argparse.Namespace, terminal: Terminal) -> None:
    from engine.analysis.scan import scan
    from engine.settings.loading import load_settings

    settings = load_settings(read_sources())
    rate = settings.rate_pct / 100 if given.rate is None else given.rate
    spread = settings.strategy("spread")
    dte = given.dte or (spread.dte_min, spread.dte_max)
    market = _market(given, settings, rate, dte, terminal)
    result = scan(
        market,
        rate=rate,
        dte=dte,
        max_width=spread.widest if given.max_width is None else given.max_width,
        top=given.top,
        vol_ratio=given.vol_ratio,
        drift=given.drift,
    )
    terminal.result(result, *show.scan(result), *_hints(given, market, dte))


def _hints(given: argparse.Namespace, market: "Market", dte: tuple[int, int]) -> Iterator[str]:
    from engine.domain.calendar import market_day

    if not market.bars and given.vol_ratio is None:
        yield "--bars FILE gives it the underlying's daily bars."
    today = market_day(market.chain.as_of)
    days = sorted({(each.expiry - today).days for each in market.chain.expiries})
    if unread := sum(not dte[0] <= each <= dte[1] for each in days):
        yield (
            f"Expiries outside {dte[0]} to {dte[1]} days are left out ({unread} of {len(days)}). "
            f"--dte {max(days[0], 0)}-{days[-1]} takes them in."
        )


def _market(
    given: argparse.Namespace,
    settings: "Settings",
    rate: float,
    dte: tuple[int, int],
    terminal: Terminal,
) -> "Market":
    from engine.domain.company_event import KnownEvents
    from engine.market.event_calendar import on_file
    from engine.settings.connections import filed_events

    path = file(given.source)
    if path.is_file() or not re.fullmatch(r"[A-Za-z]{1,6}([.-][A-Za-z])?", given.source):
        from engine.market.files.market import market_from_files

        found = market_from_files(
            path,
            given.bars_file,
            spot=given.spot,
            day=given.date,
            rate=rate,
            symbol=given.symbol and underlying_of_root(given.symbol),
        )
        symbol = found.chain.underlying
        events = KnownEvents(on_file(filed_events(settings), symbol), symbol in settings.funds)
        return replace(found, events=events)
    if given.spot or given.date or given.symbol or given.bars_file:
        raise BadInput(
            f"There is no file {path}, and --spot, --date, --symbol and --bars go with a file."
        )
    if not settings.alpaca_api_key:
        raise BadInput(
            f"There is no file {path}, and reading a symbol from the broker needs paper keys. "
            "Set ALPACA_API_KEY and ALPACA_SECRET_KEY."
        )
    import asyncio

    return asyncio.run(_from_broker(spelled(given.source), settings, dte, terminal))


async def _from_broker(
    symbol: str, settings: "Settings", dte: tuple[int, int], terminal: Terminal
) -> "Market":
    from engine.app.connection import paper_connection
    from engine.market.event_calendar import EventCalendar
    from engine.market.markets import Markets
    from engine.settings.connections import filed_events, finnhub_of

    with paper_connection(settings) as connection:
        terminal.say(account_line((await connection.broker.account()).number))
        connection.clock.sync((await connection.broker.clock()).now)
        sources = filed_events(settings), finnhub_of(settings), settings.funds
        events = EventCalendar(connection.broker, connection.clock, *sources)
        return await Markets(connection.broker, connection.broker, connection.clock, events).read(
            symbol, *dte
        )


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if -1 <= share <= 1:
            return share
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text} is not a yearly rate like 0.04 or 4%")


def _days(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", text)
    if not match or not int(match[1]) <= int(match[2] or match[1]) <= _MOST_DAYS:
        raise argparse.ArgumentTypeError(f"{text} is not a range like 2-14, up to {_MOST_DAYS}")
    return int(match[1]), int(match[2] or match[1])
