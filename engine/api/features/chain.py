"""`chain`: an underlying's quotes by strike, its fitted smile, and its best spreads."""

from __future__ import annotations

import math
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict

from engine.analysis.scan_result import Scan
from engine.api.capability import Source
from engine.common.errors import BadInput, PounceError

if TYPE_CHECKING:
    from engine.domain.contract import Right
    from engine.domain.market import ExpiryQuotes
    from engine.pricing.surface import Surface
    from engine.trading.engine import Engine

_CHAIN_SPREADS = 200
_REUSE_S = 10
_AGENT_READS = 6  # a minute
# The widest spread that is ranked, where no lane says: in dollars, or as a share of the price.
_WIDEST, _WIDEST_SHARE = 5, 0.01


class Symbol(Struct, frozen=True):
    """With no expiry or days, a spread lane's symbol is ranked over all of that lane's expiries."""

    symbol: str | None = None  # by default, the first of the allowed underlyings
    expiry: date | None = None  # the listed expiry that is nearest to this day
    dte: int | None = None
    actor: str = "api"


class OptionQuote(Struct, frozen=True):
    symbol: str
    bid: float
    ask: float
    delta: float | None  # this and the volatility are at the mid
    implied_vol: float | None


class StrikeRow(Struct, frozen=True):
    strike: float
    call: OptionQuote | None
    put: OptionQuote | None


class ChainView(Scan, frozen=True, kw_only=True):
    listed: tuple[date, ...]
    expiry: date  # of the strikes
    dte: int
    strikes: tuple[StrikeRow, ...]
    quoted_at: datetime | None  # half of their quotes are newer than this
    iv: float | None  # at the money, for 30 days, in percent
    iv_rank: float | None


def _side(surface: Surface, quotes: ExpiryQuotes, right: Right) -> dict[float, OptionQuote]:
    from decimal import Decimal

    import numpy as np

    from engine.domain.contract import Contract, Right
    from engine.pricing import black
    from engine.pricing.fit import Fit
    from engine.pricing.greeks import deltas_of
    from engine.pricing.horizon import horizon_to

    market, strip = surface.market, quotes.strip(right)
    horizon = horizon_to(quotes.expiry, market.chain.as_of, market.calendar)
    strikes, mids = np.array(strip.strikes), np.add(strip.bids, strip.asks) / 2
    spot, discount = market.chain.spot, horizon.discount(surface.rate)
    deltas = vols = strikes * np.nan
    if strikes.size and horizon.days > 0:
        fit = surface.fit(quotes.root, quotes.expiry)
        forward = fit.density.mean if isinstance(fit, Fit) else spot / discount
        deviations = black.implied_deviation(mids / discount, forward, strikes, right is Right.CALL)
        vols = np.where(deviations > 0, deviations * horizon.yearly_vol(1.0), np.nan)
        deltas = deltas_of(right, strikes, mids, spot, horizon, surface.rate)
    rows = zip(strip.strikes, strip.bids, strip.asks, deltas.tolist(), vols.tolist(), strict=True)
    return {
        strike: OptionQuote(
            Contract(quotes.root, quotes.expiry, right, Decimal(str(strike))).symbol,
            bid,
            ask,
            *(each if math.isfinite(each) else None for each in figures),
        )
        for strike, bid, ask, *figures in rows
    }


def _strikes(surface: Surface, expiry: date) -> tuple[tuple[StrikeRow, ...], datetime | None]:
    from engine.domain.contract import Right

    quotes = next((each for each in surface.market.chain.expiries if each.expiry == expiry), None)
    if quotes is None:
        return (), None
    calls, puts = (_side(surface, quotes, right) for right in (Right.CALL, Right.PUT))
    rows = (StrikeRow(each, calls.get(each), puts.get(each)) for each in sorted(calls | puts))
    times_s = sorted(quotes.calls.times_s + quotes.puts.times_s)
    return tuple(rows), datetime.fromtimestamp(times_s[len(times_s) // 2], UTC)


class _Chains:
    def __init__(self, engine: Engine) -> None:
        import asyncio

        self._engine = engine
        self._recent: dict[tuple[str, date | None], tuple[datetime, ChainView]] = {}
        self._agent_reads: list[tuple[datetime, Symbol, ChainView | None]] = []
        self._reading = asyncio.Lock()

    async def chain(self, args: Symbol) -> ChainView:
        from engine.domain.research import AGENT

        # Exits share the broker's rate limit and this loop, so asking often must not cost more.
        async with self._reading:
            if args.actor == AGENT:
                return await self._for_agent(args)
            self._engine.tickets.note_use()
            return await self._chain(args)

    async def _for_agent(self, args: Symbol) -> ChainView:
        """Once its reads for the minute are spent, it gets the answer that it had before."""
        now = self._engine.clock.now()
        reads = self._agent_reads = [
            each for each in self._agent_reads if abs(now - each[0]) < timedelta(minutes=1)
        ]
        spent = len(reads) >= _AGENT_READS
        for at, asked, view in reversed(reads):
            if view and asked == args and (spent or (now - at).total_seconds() < _REUSE_S):
                return view
        if spent:
            raise PounceError(f"An agent may read {_AGENT_READS} chains a minute. Try again later.")
        reads.append((now, args, None))  # One that fails has cost requests too.
        view = await self._chain(args)
        reads[-1] = now, args, view
        return view

    async def _chain(self, args: Symbol) -> ChainView:
        from engine.domain.calendar import market_day
        from engine.domain.policy import MANUAL
        from engine.domain.ticker import is_ticker, spelled

        engine, policy = self._engine, self._engine.policy
        symbol = spelled(args.symbol or next(iter(policy.spreads_by_symbol), "SPY"))
        if not is_ticker(symbol):
            raise BadInput(f"{symbol:.30} is not the symbol of a stock or a fund, such as SPY.")
        if args.dte is not None and (args.expiry or not 0 <= args.dte <= 365):
            raise BadInput("Give an expiry, or days to expiry from 0 to 365, and not both.")
        now, expiry = engine.clock.now(), None
        if args.expiry or args.dte is not None or symbol not in policy.spreads_by_symbol:
            days = policy.strategy(MANUAL).dte if args.dte is None else args.dte
            day = args.expiry or market_day(now) + timedelta(days or 0)
            expiry = await engine.tickets.nearest(symbol, day)
        self._recent = {
            key: (at, view)
            for key, (at, view) in self._recent.items()
            if 0 <= (now - at).total_seconds() < _REUSE_S
        }
        if (symbol, expiry) not in self._recent:
            self._recent[symbol, expiry] = now, await self._read(symbol, expiry)
        return self._recent[symbol, expiry][1]

    async def _read(self, symbol: str, expiry: date | None) -> ChainView:
        import asyncio

        from engine.analysis.scan import scan
        from engine.domain.calendar import market_day
        from engine.pricing.surface import Surface

        engine, strategy = self._engine, self._engine.policy.spreads_by_symbol.get(symbol)
        rate, today = engine.policy.rate, market_day(engine.clock.now())
        listed = await engine.markets.listed(symbol)
        await engine.conditions.read([symbol], ["iv_rank > 0"])
        if expiry is None:
            lane = engine.policy.spreads_by_symbol[symbol]
            days = lane.dte_min, lane.dte_max
            surface = Surface(await engine.markets.read(symbol, *days), rate)
            expiry = today + timedelta(lane.dte_min)
        else:
            days = (expiry - today).days, (expiry - today).days
            surface = await engine.tickets.surface(symbol, [expiry], _REUSE_S / 2)
        market = surface.market
        width = strategy.widest if strategy else max(_WIDEST, market.chain.spot * _WIDEST_SHARE)
        ranked = scan(market, rate=rate, dte=days, max_width=width, top=_CHAIN_SPREADS, smiles=True)
        await asyncio.sleep(0)  # Exits share this loop.
        expiry = ranked.expiries[0].expiry if ranked.expiries else expiry
        strikes, quoted_at = _strikes(surface, expiry)
        values = engine.markets.values.get(symbol, {})
        iv, rank = (values[name].number if name in values else None for name in ("iv", "iv_rank"))
        return ChainView(
            **asdict(ranked),
            listed=tuple(listed),
            expiry=expiry,
            dte=(expiry - today).days,
            strikes=strikes,
            quoted_at=quoted_at,
            iv=iv,
            iv_rank=rank,
        )


CHAIN = Source(lambda engine, _: _Chains(engine)).query(
    "chain",
    Symbol,
    ChainView,
    _Chains.chain,
    "Show an option chain, its fit and its best spreads.",
    deadline_s=60,
)
