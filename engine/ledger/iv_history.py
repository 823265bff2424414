"""Each symbol's daily implied volatility, as an account's ledger holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from engine.ledger.reader import Reader

STATE_PREFIX = "iv "

Daily = Mapping[date, float]


@dataclass(slots=True)
class IvHistory:
    """What one account's ledger holds of a symbol, so simulated days never mix with real ones."""

    measured: dict[date, float] = field(default_factory=dict)
    from_bars: dict[date, float] = field(default_factory=dict)
    filled_to: date | None = None  # Option bars are not read again for the days up to this one.

    @property
    def by_source(self) -> dict[str, Daily]:
        return {"from Alpaca's option bars": self.from_bars, "measured by pounce": self.measured}


async def iv_histories(read: Reader) -> dict[str, IvHistory]:
    """By symbol."""
    keys = await read.rows("SELECT key FROM state WHERE key GLOB ?", f"{STATE_PREFIX}*")
    return {
        key.removeprefix(STATE_PREFIX): await read.state(key, IvHistory) or IvHistory()
        for (key,) in keys
    }
