"""From the names and texts that users write to `Settings`, and back."""

import re
from collections.abc import Collection, Mapping
from datetime import time
from difflib import get_close_matches
from functools import cache

from pydantic import SecretStr, ValidationError

from engine.common.errors import BadInput
from engine.domain.policy import ALWAYS_ON, BREAKOUT, MANUAL, SHIPPED, AccountLimits, Policy
from engine.domain.strategy import Strategy
from engine.settings.fields import Settings
from engine.settings.lane_keys import OVERRIDABLE, SHARED, built_in_names, keys_named, setting_name
from engine.settings.sources import (
    API_KEY,
    FINNHUB_KEY,
    SECRET_KEY,
    XAI_KEY,
    Given,
    SettingView,
    Sources,
    data_folder,
)
from engine.strategies.checks import checked, meant_key, reason
from engine.strategies.files import SPOT_DEFAULTS, Keys, built_in_keys, known_lanes, read_files
from engine.strategies.syntax import number

# Where the opt-in profile differs from the defaults. An explicit setting wins over both.
TOURNAMENT = {
    "POUNCE_SIZING": "full_buying_power",
    "POUNCE_TRADE_RISK_PCT": "10",
    "POUNCE_SYMBOL_RISK_PCT": "10",
    "POUNCE_CORRELATED_RISK_PCT": "10",
    "POUNCE_STRESS_LOSS_PCT": "10",
    "POUNCE_ENTRIES_PER_DAY": "4",
    "POUNCE_HOLD_EV_EXIT": "true",
    "POUNCE_BUDGET_RESIZE": "true",
    "POUNCE_REENTRY_COOLDOWN_MIN": "15",
    "POUNCE_REENTRY_QUALITY": "1",
    "POUNCE_REENTRIES_PER_DAY": "3",
    "POUNCE_REVERSION_WINDOWS": "10:00,11:00,12:00,13:00,14:00,15:00,15:45",
    "POUNCE_REVERSION_RSI_BELOW": "25",
    "POUNCE_REVERSION_SHARE_PCT": "70",
    "POUNCE_REVERSION_PREMIUM_PCT": "35",
    "POUNCE_REVERSION_STOP_RISK_PCT": "15",
    "POUNCE_REVERSION_ENTRIES_PER_DAY": "2",
    "POUNCE_REVERSION_OPEN_POSITIONS": "4",
    "POUNCE_REVERSION_CARRY_PCT": "2.385",
    "POUNCE_REVERSION_HOLD_SESSIONS": "5",
    "POUNCE_REVERSION_EMA_EXIT": "false",
}
BY_COMMAND, _BY_PROFILE = "config set", "profile"
_NEVER_QUOTED = "_KEY", "_TOKEN", "_URL", "_URLS"
# The keys of each lane that is not built in, as its file had them. A plugin with no file has none.
Files = Mapping[str, Keys | None]


def _name(field: str) -> str:
    name = field.upper()
    return name if name in (API_KEY, SECRET_KEY, XAI_KEY, FINNHUB_KEY) else f"POUNCE_{name}"


# By the name that users write, connections first and then limits.
_FIELDS = {
    _name(field): field
    for field in sorted(Settings.model_fields, key=lambda field: field in Policy.model_fields)
    if field not in ("strategies", "files")
}
ACCOUNT_LIMITS = [_name(field) for field in AccountLimits.model_fields if field != "lanes"]
LIMITS = (*ACCOUNT_LIMITS, *built_in_names())


def is_general(name: str) -> bool:
    """Whether a setting is the account's or a built-in lane's, so that it needs no user's file."""
    return name in _FIELDS or name in LIMITS


def load_settings(sources: Sources, files: Files | None = None) -> Settings:
    """Given `files`, no strategy file is read, so an edit to one waits for a restart."""
    sources = _with_profile(sources)
    own = {_FIELDS[n]: number(n.lower(), each.value) for n, each in sources.items() if n in _FIELDS}
    try:
        settings = Settings(**own)
    except ValidationError as error:  # Its own text quotes its input, which may be a secret.
        raise BadInput(_explain(error, sources)) from None
    if not settings.lanes:
        raise BadInput(f"{_quoted('POUNCE_LANES', sources)} cannot be used: it names no lane.")
    for lane in filter(ALWAYS_ON.__contains__, settings.lanes):
        raise BadInput(f"The {lane} lane is always on, and never looks for a trade. Leave it out.")
    home, others = data_folder(sources), {n: g for n, g in sources.items() if n not in _FIELDS}
    lanes = known_lanes(home) if files is None else [*SHIPPED, *files]
    overrides = _overrides(others, lanes)
    if files is None:
        files = read_files(home, [*settings.lanes, *overrides])
    strategies = {
        lane: _strategy(lane, keys, overrides[lane], sources)
        if lane in overrides
        else _as_shipped(lane)
        for lane, keys in built_in_keys().items()
    }
    for lane, strategy in strategies.items():
        if not strategy.symbols and lane != MANUAL:  # Only a plugin can name its own.
            raise BadInput(f"{setting_name(lane, 'symbols')} must name at least one symbol.")
    for lane, keys in files.items():
        keys = _plugin_keys(lane, strategies[BREAKOUT]) if keys is None else _file_keys(lane, keys)
        strategies[lane] = _strategy(lane, keys, overrides.get(lane, {}), sources)
    return settings.model_copy(update={"strategies": tuple(strategies.values()), "files": files})


@cache
def _as_shipped(lane: str) -> Strategy:
    """Checking the built-in strategies is most of the time that settings take to load."""
    return _strategy(lane, built_in_keys()[lane], {}, {})


def _with_profile(sources: Sources) -> Sources:
    if (profile := sources.get("POUNCE_PROFILE")) and profile.value.strip().lower() == "tournament":
        return {name: Given(value, _BY_PROFILE) for name, value in TOURNAMENT.items()} | {**sources}
    return sources


def overridden(lane: str, keys: Keys | None, sources: Sources) -> tuple[Strategy, dict[str, str]]:
    """One lane's strategy as it would run, and the setting behind each key that one has changed.

    No other file is read, so a mistake in one does not stop it.
    """
    sources, lanes = _with_profile(sources), known_lanes(data_folder(sources))
    own = {n: each for n, each in sources.items() if n not in _FIELDS and keys_named(n, lanes)}
    names = _overrides(own, lanes).get(lane, {})
    if keys is None:
        keys = _plugin_keys(lane, overridden(BREAKOUT, built_in_keys()[BREAKOUT], sources)[0])
    elif lane not in SHIPPED:
        keys = _file_keys(lane, keys)
    changed = {key: f"{name} (from {sources[name].source})" for key, name in names.items()}
    return _strategy(lane, keys, names, sources), changed


def policy_of(files: Files | None = None, **limits: object) -> Policy:
    """The defaults, but for these limits: settings' names in lower case, without POUNCE_."""
    sources = {_name(name): Given(as_text(value), "the caller") for name, value in limits.items()}
    settings = load_settings(sources, files or {})
    for lane in settings.lanes:
        settings.strategy(lane)  # It raises for a lane that has no file.
    return settings.policy


def _overrides(sources: Sources, lanes: Collection[str]) -> dict[str, dict[str, str]]:
    """By lane and key, the name of the setting that rules it."""

    def rank(name: str) -> tuple[bool, bool, bool]:
        source, shared = sources[name].source, name.removeprefix("POUNCE_").lower() in SHARED
        return source in (BY_COMMAND, "--set"), source != _BY_PROFILE, not shared

    found: dict[str, dict[str, str]] = {}
    for name in sorted(sources, key=rank):
        if not (named := keys_named(name, lanes)):
            raise BadInput(
                f"{name} (from {sources[name].source}) is not a setting. {suggest(name)}"
            )
        for lane, key in named:
            found.setdefault(lane, {})[key] = name
    return found


def _plugin_keys(name: str, breakout: Strategy) -> Keys:
    about = "Buys a call or a put on the signal of your plugin"
    return breakout.model_dump(exclude_unset=True) | {"signal": name, "symbols": (), "about": about}


def check_lane_name(lane: str) -> None:
    names = (setting_name(lane, key) for key in OVERRIDABLE)
    if clash := next((each for each in names if each in _FIELDS or each in LIMITS), None):
        raise BadInput(
            f"{lane}.toml needs another name, since {clash} would be both its key and another "
            f"setting. Rename it, as to my_{lane}."
        )


def _file_keys(lane: str, keys: Keys) -> Keys:
    check_lane_name(lane)
    if _strategy(lane, keys, {}, {}).family != "spot":
        return keys
    return keys | {key: value for key, value in SPOT_DEFAULTS.items() if not keys.get(key)}


def _strategy(lane: str, keys: Keys, overrides: Mapping[str, str], sources: Sources) -> Strategy:
    values = keys | {key: sources[name].value for key, name in overrides.items()} | {"name": lane}
    # A built-in lane's own settings may be given in any combination.
    strategy, problems = checked(values, overrides.keys() - built_in_keys().get(lane, {}).keys())
    if strategy and not problems:
        return strategy

    def label(key: str) -> str:
        if key in overrides:
            return _quoted(overrides[key], sources)
        return setting_name(lane, key) if lane in SHIPPED else f"`{key}` in {lane}.toml"

    text = re.sub(r"`(\w+)`", lambda key: label(key[1]), problems[0].text)
    raise BadInput(text + "." * (text[-1] != "?"))


def _quoted(name: str, sources: Sources) -> str:
    given = sources[name]
    shown = "" if name.endswith(_NEVER_QUOTED) else f"={given.value:.60}"
    return f"{name}{shown} (from {given.source})"


def _explain(error: ValidationError, sources: Sources) -> str:
    problem, place = reason(first := error.errors()[0]), first["loc"]
    if place:
        return f"{_quoted(_name(str(place[0])), sources)} cannot be used: {problem}."
    return re.sub(r"`(\w+)`", lambda key: _name(key[1]), f"{problem}.")


def limit_name(typed: str, lanes: Collection[str] = SHIPPED, where: str = "") -> str:
    """POUNCE_DTE_MAX, from that, from dte-max or from spread.dte_max."""
    word = re.sub(r"[-.]", "_", typed.strip().upper())
    name = f"POUNCE_{word.removeprefix('POUNCE_')}"
    if name in LIMITS:
        return name
    for lane, key in keys_named(name, lanes) if name not in _FIELDS else ():
        return name if key in SHARED else setting_name(lane, key)
    lane, dot, key = typed.strip().lower().partition(".")
    if dot and lane not in lanes:
        raise BadInput(f"There is no lane {lane:.60}{where}. The lanes are {', '.join(lanes)}.")
    if dot and key in Strategy.model_fields:
        raise BadInput(
            f"`{key}` can be set only in a strategy's file, and `strategy reload` applies it."
        )
    if dot and (meant := meant_key(key)) in OVERRIDABLE:
        raise BadInput(f"{word:.60}{where} is not a limit. Did you mean {lane}.{meant}?")
    raise BadInput(f"{word:.60}{where} is not a limit. {suggest(name, limits_only=True)}")


def names_of(settings: Settings) -> list[str]:
    """Every setting, with each key that a lane's file or another setting has given a value."""
    given = (
        setting_name(each.name, key)
        for each in settings.strategies
        for key in OVERRIDABLE
        if key in each.model_fields_set and settings.files.get(each.name, {}) is not None
    )
    return list(dict.fromkeys((*_FIELDS, *built_in_names(), *given)))


def _place(settings: Settings, name: str) -> tuple[Settings | Strategy, str]:
    if name in _FIELDS:
        return settings, _FIELDS[name]
    lane, key = keys_named(name, [each.name for each in settings.strategies])[0]
    return settings.strategy(lane), key


def written(settings: Settings, name: str) -> str:
    return as_text(getattr(*_place(settings, name)))


def differs(one: Settings, other: Settings, name: str) -> bool:
    return bool(getattr(*_place(one, name)) != getattr(*_place(other, name)))


def describe(settings: Settings, sources: Sources) -> list[SettingView]:
    by_profile = TOURNAMENT if settings.profile == "tournament" else {}
    defaults, views = load_settings({}, settings.files), []
    for name in dict.fromkeys((*names_of(settings), *sources)):
        owner, field = _place(settings, name)
        unset = _BY_PROFILE if name in by_profile else "default"
        if isinstance(owner, Strategy) and field in (settings.files.get(owner.name) or ()):
            unset = f"{owner.name}.toml"
        source = sources[name].source if name in sources else unset
        meaning = " ".join((type(owner).model_fields[field].description or "").split())
        if isinstance(owner, Strategy) and name.removeprefix("POUNCE_").lower() not in SHARED:
            meaning = f"In the {owner.name} lane: {meaning[0].lower()}{meaning[1:]}"
        value = _dollar_cap(settings) if field == "llm_usd_per_day" else written(settings, name)
        views.append(SettingView(name, value, written(defaults, name), source, meaning))
    return views


def _dollar_cap(settings: Settings) -> str:
    """It cannot bind a model whose prices are not set."""
    cap, priced = as_text(settings.llm_usd_per_day), settings.models_priced
    if not (unpriced := " and ".join(name for name in priced if not priced[name])):
        return cap
    return f"{f'{cap}, but ' if any(priced.values()) else ''}none for {unpriced} (no prices set)"


def as_text(value: object) -> str:
    """As it would be typed in a settings file."""
    match value:
        case None:
            return ""
        case SecretStr() | (SecretStr(), *_):
            return "(set)"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.12g}"
        case time():
            return f"{value:%H:%M}"
        case tuple() | list():
            return ",".join(map(as_text, value))
    return str(value)


def suggest(name: str, *, limits_only: bool = False) -> str:
    if limits_only and {name, name.removeprefix("POUNCE_")} & set(_FIELDS):
        return "Change it in a settings file, and restart the engine."
    by_stem = {
        each.removeprefix("POUNCE_"): each for each in (*LIMITS, *(() if limits_only else _FIELDS))
    }
    close = get_close_matches(name.removeprefix("POUNCE_"), by_stem, n=1, cutoff=0.65)
    if close:
        return f"Did you mean {by_stem[close[0]]}?"
    return f"{'' if limits_only else 'Remove it. '}`pounce-console config` lists those that exist."
