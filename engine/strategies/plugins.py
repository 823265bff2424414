"""Your own strategy, as one Python file that turns bars into a signal.

It runs in a child process, so that a fault or a hang cannot reach the engine. That is no sandbox:
a plugin is trusted code."""

import asyncio
import math
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from importlib.resources import files
from itertools import accumulate, cycle
from pathlib import Path
from random import Random
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from engine.common.errors import UNDECODABLE, BadInput, PounceError
from engine.domain.limit_types import lane_name
from engine.domain.policy import SHIPPED
from engine.domain.signal import Candles, Signal, Timeframe, WatchRow
from engine.domain.strategy import Strategy
from engine.domain.structure import Structure
from engine.domain.ticker import is_ticker
from engine.strategies import plugin_host
from engine.strategies.files import BUILT_IN_SIGNALS, plugin_path

DEADLINE_S = 10
ATR_BARS = 15
_LARGEST_FILE = 1_000_000
_SECRETS = ("ALPACA_", "APCA_", "POUNCE_", "OPENAI_", "XAI_", "FINNHUB_")
_SETTINGS = [name.lower() for name in plugin_host.SETTINGS]

_Price = Annotated[float, Meta(gt=0, le=1e9)]


class PluginFailed(PounceError):
    pass


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    direction: Literal["long", "short"]
    stop: _Price
    target: _Price
    score: Annotated[float, Meta(ge=0, le=100)] = 50
    note: Annotated[str, Meta(max_length=200)] = ""


class PluginReply(msgspec.Struct, rename=lambda name: name.upper() if name in _SETTINGS else name):
    symbols: Annotated[tuple[str, ...], Meta(min_length=1, max_length=50)]
    timeframe: Timeframe
    min_bars: Annotated[int, Meta(ge=1, le=1000)]
    answers: list[_Answer | None]
    printed: bool

    def __post_init__(self) -> None:
        if not all(map(is_ticker, self.symbols)):
            raise ValueError("SYMBOLS must be tickers in capitals, like SPY or BRK.B")


def _run(source: str, file: str, series: Sequence[Candles]) -> PluginReply:
    columns = [
        dict(zip(plugin_host.COLUMNS, (c.opens, c.highs, c.lows, c.closes, c.volumes), strict=True))
        | {"symbol": c.symbol}
        for c in series
    ]
    job = {"source": source, "file": file, "series": columns, "deadline_s": DEADLINE_S}
    try:
        done = subprocess.run(
            [sys.executable, "-P", plugin_host.__file__],
            input=msgspec.json.encode(job),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={
                name: value for name, value in os.environ.items() if not name.startswith(_SECRETS)
            },
            timeout=DEADLINE_S,
            start_new_session=True,  # Ctrl-C is for the engine, and is no fault of the plugin's.
        )
        said = msgspec.json.decode(done.stdout or b'{"problem": "it exited"}')
        if isinstance(said, dict) and "problem" in said:
            raise PluginFailed(f"{said['problem']!s:.300}".rstrip(".") + ".")
        reply = msgspec.convert(said, PluginReply)
    except subprocess.TimeoutExpired:
        raise PluginFailed(f"it did not answer in {DEADLINE_S:g} seconds.") from None
    except UNDECODABLE as error:
        fault, _, where = str(error).partition(" - at `$.")
        name = re.sub(r"answers\[\d+]\.?", "its signal's ", where.rstrip("`")).removesuffix("'s ")
        raise PluginFailed(f"{name or 'its answer'} is not valid: {fault[:200]}.") from None
    if len(reply.answers) != len(series):
        raise PluginFailed("it did not give one answer for each symbol.")
    return reply


def _watch_row(bars: Candles, answer: _Answer | None) -> WatchRow:
    price = bars.closes[-1]
    if answer is None:
        return WatchRow(bars.symbol, price, "no signal")
    side, word = (1, "below") if answer.direction == "long" else (-1, "above")
    if not side * answer.stop < side * price < side * answer.target:
        raise PluginFailed(
            f"a {answer.direction} signal at {price:g} has its stop at {answer.stop:g} and its "
            f"target at {answer.target:g}; the stop must be {word} the price, and the target "
            "on the other side."
        )
    from engine.strategies.indicators import wilder_atr  # It loads numpy.

    structure = Structure.LONG_CALL if side > 0 else Structure.LONG_PUT
    levels = price, wilder_atr(bars, ATR_BARS - 1), answer.stop, answer.target, answer.score
    signal = Signal(bars.symbol, structure, bars.ends[-1], *levels, bars.gap_facts())
    return WatchRow(bars.symbol, price, answer.note or f"a {answer.direction} signal", signal)


def watch_rows_of(series: Sequence[Candles], reply: PluginReply) -> list[WatchRow]:
    """Raises PluginFailed at a stop or a target on the wrong side."""
    return [_watch_row(*each) for each in zip(series, reply.answers, strict=True)]


@dataclass(frozen=True, slots=True)
class Plugin:
    """Its source is read once, so a later edit changes nothing until it is reloaded."""

    name: str
    source: str
    symbols: tuple[str, ...] = ()
    timeframe: Timeframe = "1Hour"
    min_bars: int = ATR_BARS
    problem: str = ""  # why it was refused at start, if it was

    @property
    def sha256(self) -> str:
        return sha256(self.source.encode()).hexdigest()

    def ask(self, series: Sequence[Candles]) -> PluginReply:
        """Blocks until it has answered for each of the series."""
        return _run(self.source, f"{self.name}.py", series)

    async def watch_rows(self, series: Sequence[Candles], now: datetime) -> list[WatchRow]:
        cut = [each.until(now).last(self.min_bars) for each in series]
        whole = [each for each in cut if len(each.ends) == self.min_bars]
        return watch_rows_of(whole, await asyncio.to_thread(self.ask, whole)) + [
            WatchRow(each.symbol, None, f"{len(each.ends)} bars; it needs {self.min_bars}")
            for each in cut
            if len(each.ends) < self.min_bars
        ]


def read_plugin(path: Path) -> Plugin:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise BadInput(f"{path} is over 1 MB, which is too large for a plugin.")
        return Plugin(path.stem, path.read_text("utf-8-sig"))
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", None) or "it is not UTF-8 text"
        raise BadInput(f"The plugin {path} cannot be read: {why}.") from None


_START = datetime(2020, 1, 1, tzinfo=UTC)
_WINDOWS = 12  # of each shape, ending a bar apart
# A bar's drift and noise, and the jump in the last bars, as log returns.
_SHAPES = (
    (0, 0, 0),
    *((drift, 0.003, jump) for drift in (0, 0.0008, -0.0008) for jump in (0, 0.03, -0.03)),
    (0, 0.02, 0),
)


@dataclass(frozen=True, slots=True)
class Checked:
    plugin: Plugin
    tries: int
    longs: int
    shorts: int


def _probes(bars: int) -> Iterator[Candles]:
    rng, count = Random(0), bars + _WINDOWS
    ends = tuple(_START + timedelta(hours=hour) for hour in range(count))
    for drift, noise, jump in _SHAPES:
        jumps = [jump * (count - at in (2, 7)) for at in range(count)]
        moves = [drift + rng.gauss(0, noise) + each for each in jumps]
        path = [round(100 * math.exp(total), 2) for total in accumulate(moves, initial=0.0)]
        opens, closes = tuple(path[:-1]), tuple(path[1:])
        highs = tuple(round(max(pair) * 1.001, 2) for pair in zip(opens, closes, strict=True))
        lows = tuple(round(min(pair) / 1.001, 2) for pair in zip(opens, closes, strict=True))
        volumes = tuple(4000.0 if each else 1000.0 for each in jumps)
        whole = Candles("", ends, opens, highs, lows, closes, volumes)
        yield from (whole.until(end).last(bars) for end in ends[-_WINDOWS:])


def check(plugin: Plugin) -> Checked:
    """Raises PluginFailed, saying why."""
    about = plugin.ask(())
    bars, symbols = max(about.min_bars, ATR_BARS), tuple(dict.fromkeys(about.symbols))
    plugin = replace(plugin, symbols=symbols, timeframe=about.timeframe, min_bars=bars)
    probes = [replace(each, symbol=name) for each, name in zip(_probes(bars), cycle(symbols))]
    reply = plugin.ask(probes)
    seen = watch_rows_of(probes, reply)
    if reply.printed:
        raise PluginFailed("it prints, and nobody would see that. Put the words in its note.")
    if reply != plugin.ask(probes):
        raise PluginFailed("it is not deterministic: a second run gave other answers.")
    rises = [each.signal.stop < each.signal.price for each in seen if each.signal]
    return Checked(plugin, len(probes), sum(rises), len(rises) - sum(rises))


def write_example(home: Path, name: str) -> Path:
    path = plugin_path(home, name)
    try:
        if lane_name(name) in SHIPPED:
            raise ValueError("it is a built-in lane")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(files("engine.strategies").joinpath("example.py").read_text("utf-8"))
    except ValueError as error:
        raise BadInput(f"{name} cannot be a strategy's name: {error}.") from None
    except OSError as error:
        raise BadInput(f"{path} was not written: {error.strerror}. Choose another name.") from None
    return path


def read_plugins(home: Path, strategies: Iterable[Strategy]) -> list[Plugin]:
    """The plugins that these strategies name as their signal."""
    signals = dict.fromkeys(each.signal for each in strategies if each.signal)
    own = (name for name in signals if name not in BUILT_IN_SIGNALS)
    return [read_plugin(plugin_path(home, name)) for name in own]


def admitted(plugin: Plugin) -> Plugin:
    """The plugin, disabled if it fails its check. The engine must still start, to run exits."""
    try:
        return check(plugin).plugin
    except PluginFailed as failure:
        return replace(plugin, problem=str(failure))
