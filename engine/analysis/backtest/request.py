"""What a run is asked for, checked before it starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from engine.analysis.backtest.history import EARLIEST, LATEST
from engine.analysis.stored_data import StoredData
from engine.common.errors import BadInput
from engine.domain.calendar import check_span
from engine.domain.policy import SPOT, SPREAD
from engine.domain.ticker import is_ticker_or_pair
from engine.settings.fields import Settings
from engine.settings.lane_keys import keys_named
from engine.settings.loading import (
    ACCOUNT_LIMITS,
    LIMITS,
    load_settings,
    names_of,
    suggest,
    written,
)
from engine.settings.sources import Given, Sources
from engine.strategies.files import known_lanes, no_such_lane

_MODELS = "POUNCE_LLM_MODEL", "POUNCE_CRITIC_MODEL", "POUNCE_DESK_LANES"
_OF_MODELS = "POUNCE_LLM_", "POUNCE_CRITIC_", "POUNCE_DESK_"


@dataclass(frozen=True, slots=True)
class BacktestRequest:
    chains: tuple[Path, ...] = ()
    bars: tuple[Path, ...] = ()
    lanes: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()  # in place of the lanes' own
    first: date | None = None
    last: date | None = None
    equity_usd: int | None = None
    model: bool = False  # no model is asked without it, whatever the settings say
    research: Path | None = None  # the ledger whose notes a model reads, as they then stood
    changes: Mapping[str, str] = field(default_factory=dict)  # by a setting's whole name
    demo: bool = False

    @property
    def span(self) -> tuple[date, date]:
        return max(self.first or EARLIEST, EARLIEST), min(self.last or LATEST, LATEST)

    @property
    def chosen_lanes(self) -> tuple[str, ...]:
        named = (name.strip().lower() for each in self.lanes for name in each.split(","))
        has_chains = self.chains or self.demo
        usual = SPOT if not has_chains and (self.bars or (self.symbols and self.first)) else SPREAD
        return tuple(dict.fromkeys(named)) or (usual,)

    def with_changes(self, more: Mapping[str, str]) -> "BacktestRequest":
        return replace(self, changes={**self.changes, **more})

    def with_stored_lane(self, home: Path) -> "BacktestRequest":
        """With no lane named, a symbol that has stored chains is run on them."""
        stored = StoredData(home)
        on_chains = not (self.lanes or self.bars) and any(map(stored.has_chains, self.symbols))
        return replace(self, lanes=(SPREAD,)) if on_chains else self

    @property
    def given(self) -> set[tuple[str, str]]:
        """The lanes and keys that were set, with no lane for an account's limit. An empty value
        sets nothing."""
        names = [name for name, value in self.changes.items() if value]
        limits = (name.removeprefix("POUNCE_").lower() for name in names if name in ACCOUNT_LIMITS)
        keys = {each for name in names for each in keys_named(name, self.chosen_lanes)}
        return keys | {("", name) for name in limits}


def check(request: BacktestRequest, home: Path) -> None:
    for lane in request.chosen_lanes:
        if lane not in known_lanes(home):
            raise BadInput(f"--lane {lane!r:.40} names no strategy. {no_such_lane(home, lane)}")
    check_span(request.first, request.last)
    for symbol in request.symbols:
        if not is_ticker_or_pair(symbol):
            raise BadInput(f"{symbol!r:.20} is no symbol. Write one like SPY or BTC/USD.")
    if request.research and not request.model:
        raise BadInput("Only a model reads research. Add --model, or leave out --research.")
    if request.demo and (request.chains or request.bars):
        raise BadInput("--demo makes its own history. Leave out --chains and --bars, or --demo.")


def settings_of(request: BacktestRequest, sources: Sources) -> Settings:
    """The operator's own, with this run's changes. An empty value takes a setting back out."""
    for name in request.changes:
        is_limit = name in LIMITS or keys_named(name, request.chosen_lanes)
        if name.endswith("_KEY") or not (is_limit or name.startswith(_OF_MODELS)):
            hint = (
                "Set it in the environment." if "_KEY" in name else suggest(name, limits_only=True)
            )
            raise BadInput(f"--set takes a limit or a model's setting, and not {name:.60}. {hint}")
        if name in _MODELS and request.changes[name] and not request.model:
            raise BadInput(f"{name} would have a model asked, which may cost money. Add --model.")
    changed = {name: Given(value, "--set") for name, value in request.changes.items()}
    lanes = Given(",".join(request.chosen_lanes), "--lane")
    chosen = {**sources, **changed, "POUNCE_LANES": lanes}
    if not request.model:
        chosen = {name: each for name, each in chosen.items() if not name.startswith(_OF_MODELS)}
    settings = load_settings({name: each for name, each in chosen.items() if each.value})
    if request.model and not (settings.llm_model or settings.desk_lanes):
        raise BadInput("--model needs a model. Set POUNCE_LLM_MODEL, or the desk and its critic.")
    return settings


def recorded(settings: Settings) -> dict[str, str]:
    """What two runs are compared by. It holds no key and no address."""
    own = (name for name in names_of(settings) if keys_named(name, settings.lanes))
    return {name: written(settings, name) for name in (*_MODELS, *LIMITS, *own)}
