"""Damaged input to a running engine, which must log no fault."""

import json
from contextlib import suppress
from dataclasses import replace

from engine.ai.decision_desk import DecisionDesk
from engine.ai.protocols import Completion, SearchReply, Tokens, XSearch
from engine.api import registry as r
from engine.api.calls import arguments
from engine.api.client import to_json
from engine.common.errors import PounceError
from engine.common.virtual import run_virtual
from tests.fuzz.damage import (
    ODD_WORDS,
    damaged_bytes,
    damaged_document,
    damaged_json,
    damaged_text,
    fitting,
    odd_value,
)
from tests.rig import Rig, running


async def _operate(rig, minutes):
    """Approve and close whatever comes, and look at all that the operator can."""
    for minute in range(minutes):
        await rig.clock.sleep(60)
        with suppress(PounceError):
            for parked in await rig.call(r.PARKED):
                await rig.call(r.APPROVE, id=parked.id, terms=parked.terms)
            await rig.call(r.BOARD)
            await rig.call(r.DECISIONS)
            if minute == minutes - 2:
                await rig.call(r.FLATTEN, confirmed=True)


def broker_replies(rng, folder):
    async def spoil(request, send):
        reply = await send(request)
        return replace(reply, body=damaged_json(reply.body, rng)) if rng.random() < 0.3 else reply

    async def run():
        async with running(folder, lanes=(rng.choice(("spread", "breakout", "spot")),)) as rig:
            rig.tap.hook, rig.tap.streams_dead = spoil, True
            await _operate(rig, minutes=5)

    run_virtual(run())


class _ErraticModel:
    """Answers any role with something near to what its schema asks for."""

    name = "model"

    def __init__(self, rng):
        self._rng = rng

    def _text(self, value):
        way = self._rng.random()
        text = json.dumps(damaged_json(value, self._rng) if way < 0.4 else value)
        if way > 0.8:
            return damaged_bytes(text.encode(), self._rng).decode(errors="replace")
        return text

    async def ask(self, messages, schema):
        return Completion(self._text(fitting(schema, self._rng)), False, Tokens(10, 10))

    async def search(self, prompt, since):
        text = self._text({"score": 0.3, "volume": "normal", "drivers": ["a rumour"]})
        return SearchReply(text, (self._rng.choice(ODD_WORDS),), Tokens(10, 10), 0.0)

    def cost_usd(self, tokens):
        return 0.0


def model_replies(rng, folder):
    async def run():
        lane = rng.choice(("spread", "spot", "spot", "breakout"))
        rig = Rig(folder, lanes=(lane,))
        rig.model = model = _ErraticModel(rng)
        rig.x_search = XSearch(model, 24, 3, rig.clock)
        rig.model_proposes = True
        await rig.start()
        rig.reviewers[lane] = DecisionDesk(rig.engine.client, rig.engine.client, None)
        try:
            await rig.call(r.NOTE_ADD, body="Rates stay high.", symbols=("SPY",))
            for _ in range(3):
                with suppress(PounceError):
                    await rig.call(r.SENTIMENT_FETCH, symbol="SPY")
                await rig.call(r.WAKE)
                await _operate(rig, minutes=1)
            for query in (r.MACRO, r.BRIEF, r.SENTIMENT, r.SCORECARD):
                await rig.call(query)
            assert not [text for text in rig.alarms if text.startswith("A fault in")]
        finally:
            await rig.crash()

    run_virtual(run())


def broker_streams(rng, folder):
    class Spoiler:
        def __init__(self, subscriber):
            self.symbols, self.connected = subscriber.symbols, subscriber.connected
            self._deliver = subscriber.message

        def message(self, message):
            damaged = damaged_json(dict(message), rng) if rng.random() < 0.3 else message
            if isinstance(damaged, dict):  # The transport passes on nothing else.
                self._deliver(damaged)

    async def run():
        rig = Rig(folder, lanes=(rng.choice(("spread", "spot")),))
        rig.tap.stream = lambda channel, to: rig.tap.inner.stream(channel, Spoiler(to))
        async with running(folder, lambda _: rig):
            await _operate(rig, minutes=4)

    run_virtual(run())


def simulator_requests(rng, folder):
    """Before each of the engine's requests, the simulator gets a damaged copy."""

    async def also_spoilt(request, send):
        params, body = dict(request.params), request.body and damaged_json(request.body, rng)
        for name in rng.sample(sorted(params), min(len(params), 1)):
            params[name] = rng.choice((odd_value(rng), damaged_text(params[name], rng)))
        if (params or body) and isinstance(body, dict | None):
            assert (await send(replace(request, params=params, body=body))).status < 500
        return await send(request)

    async def run():
        async with running(folder, lanes=(rng.choice(("spread", "breakout", "spot")),)) as rig:
            rig.tap.hook = also_spoilt
            await _operate(rig, minutes=3)

    run_virtual(run())


def _requests(position):
    """Good arguments for each request that takes text, a date or a figure."""
    held, (short, long) = {"id": position.id}, (leg.symbol for leg in position.legs)
    spread = {"symbol": "SPY", "structure": "put credit spread", "dte": 7, "short_delta": 0.2}
    legs = {"sell": [short], "buy": [long]}
    page = {"limit": 5, "before": 9, "search": "spy put"}
    exits = {"profit_target_pct": "60%", "exit_when": "rsi(14) > 70", "exit_at": "3:30pm"}
    return [
        (r.TRADE_PREVIEW, spread | {"width": 5, "qty": 1, "limit": -0.3}),
        (r.TRADE_PREVIEW, legs | {"qty": 2, "limit": -0.3}),
        (
            r.TRADE_STEPS,
            {"trade": spread, "steps": [{"what": "width"}, {"what": "price", "price": -0.4}]},
        ),
        (r.TRADE, legs | {"limit": -0.05}),
        (r.SUGGEST, spread | {"thesis": "calm", "invalidation": "a fall", "width": 5}),
        (r.ROLL_PREVIEW, held | {"expiry": str(position.expiry), "strikes": -1, "limit": 0.1}),
        (r.ROLL_PREVIEW, held | {"dte": 14, "side": None}),
        (r.ROLL_PREVIEW, held | legs),
        (r.ROLL_CHOICES, held | {"side": "put", "limit": 3}),
        (r.CLOSE, held | {"qty": 1, "limit": 0.01, "confirmed": True}),
        (r.EXITS_SET, held | {"keys": exits, "confirmed": True}),
        (r.ADOPT_PREVIEW, {"symbols": ["SPY", short]}),
        (r.CHAIN, {"symbol": "SPY", "expiry": str(position.expiry)}),
        (r.RISK, {"symbol": "SPY", "move": -5, "vol": 10, "days": 1}),
        (r.CONFIG_SET, {"name": "spread.profit_target_pct", "value": "60", "confirmed": True}),
        (r.SHADOW, {"on": True, "lane": "spread", "symbol": "QQQ", "confirmed": True}),
        (r.COMMENT, held | {"text": "Sold after the open."}),
        (
            r.NOTE_ADD,
            {"body": "Rates", "symbols": ["SPY"], "authored": "2025-05-16"},
        ),
        (r.DECISIONS, page | {"lane": "spread", "day": "today"}),
        *((each, page) for each in (r.AUDIT, r.ORDERS, r.NOTE_LIST)),
        (r.RESULTS, {"since": "2026-06-01", "until": "2026-06-30", "lane": "spread"}),
        (r.TODAY, {"since": "yesterday"}),
        (r.RECAP, {"event": 1}),
        (r.SCORECARD, {"lane": "spread", "weeks": 4}),
        (r.USAGE, {"days": 7}),
        *((each, held) for each in (r.DECISION, r.POSITION, r.NOTE_SHOW, r.DENY)),
    ]


def api_requests(rng, folder):
    """As REST and MCP take them. The console's ticket and the command line send the same."""

    async def run():
        async with running(folder) as rig:
            requests = _requests(await rig.opened())
            for capability, given in rng.choices(requests, k=60):
                with suppress(PounceError, r.NeedsConfirmation):
                    args = arguments(capability, damaged_document(given, rng))
                    to_json(await rig.handlers.call(capability, args))
            await rig.clock.sleep(30)

    run_virtual(run())


RUNNING = broker_replies, model_replies, broker_streams, simulator_requests, api_requests
