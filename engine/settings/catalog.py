"""Every strategy that could run, each read by itself, so that a broken one hides no other."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from engine.common.errors import BadInput
from engine.common.home import AccountFolder
from engine.domain.policy import ALWAYS_ON, SHIPPED, SPREAD
from engine.domain.strategy import Strategy
from engine.settings.lanes import LANES, Switches
from engine.settings.loading import BY_COMMAND, as_text, check_lane_name, overridden
from engine.settings.sources import Given, Sources, data_folder, read_file
from engine.strategies import files
from engine.strategies.files import TEMPLATES, FileProblem, Keys, StrategyFile
from engine.strategies.scope import missed_scope

Kind = Literal["file", "plugin", "built-in", "template", "elsewhere"]
# The defaults of these apply only to a lane that looks by the clock.
_TIMER = "look_every_min", "first_look", "last_look"


class KeyInForce(NamedTuple):
    key: str
    value: object
    text: str
    source: str  # "file", "default", or the setting that overrides it


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    kind: Kind
    path: Path
    enabled: bool
    problems: list[FileProblem]
    keys: Keys | None  # as its file gives them
    strategy: Strategy | None = None  # with its overrides; None if it has problems
    overrides: dict[str, str] = field(default_factory=dict)
    plugin: Path | None = None  # its signal's

    @property
    def about(self) -> str:
        return self.strategy.about if self.strategy else ""

    @property
    def state(self) -> str:
        runs = "" if self.kind in ("template", "elsewhere") else "on" if self.enabled else "off"
        return f"broken{', on' * self.enabled}" if self.problems else runs

    @property
    def messages(self) -> list[str]:
        return StrategyFile(self.path, {}, self.problems).messages

    def keys_in_force(self) -> list[KeyInForce]:
        """Those that were given, and then the defaults that have an effect."""
        if (strategy := self.strategy) is None:
            return []
        values, written = strategy.model_dump(mode="json"), self.keys or {}
        found = []
        for key in (each for each in values if each not in ("name", "about", "validated")):
            source = self.overrides.get(key, "file" if key in written else "default")
            if key in self.overrides and key in written:
                source += f"; the file has {as_text(written[key])}"
            is_off = values[key] in (None, []) or values[key] is False
            is_idle = key in _TIMER and (strategy.signal or strategy.family == "spot")
            if source != "default" or not (is_off or is_idle or missed_scope(strategy, key)):
                text = "off" if values[key] in (None, []) else as_text(getattr(strategy, key))
                found.append(KeyInForce(key, values[key], text, source))
        return sorted(found, key=lambda each: each.source == "default")


def set_by_command(folder: AccountFolder) -> dict[str, Given]:
    """What `config set` has stored for an account."""
    return {name: Given(each.value, BY_COMMAND) for name, each in read_file(folder.limits).items()}


def with_account(
    sources: Sources, folder: AccountFolder, running: list[str] | None = None
) -> Sources:
    """With what `config set`, `strategy enable` and `strategy disable` have stored there."""
    lanes = Switches.read(folder.switches).lanes(_enabled(sources)) if running is None else running
    return {
        **sources,
        **set_by_command(folder),
        LANES: Given(",".join(lanes), str(folder.switches)),
    }


def _enabled(sources: Sources) -> list[str]:
    return (sources[LANES].value if LANES in sources else SPREAD).lower().replace(",", " ").split()


def path_of(home: Path, name: str, as_path: Path) -> Path:
    """The file that a typed word stands for. The operator's own come before the templates."""
    folder = files.strategy_path(home, name).parent
    own = files.strategy_path(home, name.lower()), files.plugin_path(home, name.lower())
    is_a_word = name.isidentifier()
    shipped = [files.shipped_path(name.lower())] * is_a_word
    try:
        for path in *own * is_a_word, *shipped, as_path, folder / name:
            if path.exists() and not path.is_dir():
                return path
    except OSError as error:
        raise BadInput(f"{name:.200} cannot be read: {error.strerror}.") from None
    fix = files.no_such_lane(home, name, or_template=True)
    raise BadInput(f"There is no strategy or file {name:.200}. {fix}")


def entries(sources: Sources) -> list[Entry]:
    shipped = map(files.shipped_path, (*SHIPPED, *TEMPLATES))
    return [entry_of(each, sources) for each in (*files.own_files(data_folder(sources)), *shipped)]


def entry_of(path: Path, sources: Sources) -> Entry:
    home, name = data_folder(sources), files.lane_for(path.name)
    is_own = path.parent.resolve() == files.strategy_path(home, name).parent.resolve()
    kind: Kind = "plugin" if path.suffix.lower() == ".py" else "file" if is_own else "elsewhere"
    if path == files.shipped_path(name):
        kind = "built-in" if name in SHIPPED else "template"
    keys = files.built_in_keys()[name] if kind == "built-in" else None
    problems: list[FileProblem] = []
    if kind not in ("built-in", "plugin"):
        _, keys, problems = files.read_strategy(path, home)
    if is_own and (text := files.naming_problem(path)):
        problems, is_own = [FileProblem(None, "", text), *problems], False
    is_lane = kind == "built-in" or is_own
    enabled = is_lane and name in (*_enabled(sources), *ALWAYS_ON)
    if not problems:
        try:
            # The settings of a lane are not those of a template or a file that shares its name.
            strategy, changed = overridden(
                *(name, keys, sources) if is_lane else ("mine", keys, {})
            )
        except BadInput as error:
            problems = [FileProblem(None, "", str(error).rstrip("."))]
        else:
            signal = "" if strategy.signal in files.BUILT_IN_SIGNALS else strategy.signal
            plugin = path if keys is None else files.plugin_path(home, signal) if signal else None
            return Entry(name, kind, path, enabled, [], keys, strategy, changed, plugin)
    return Entry(name, kind, path, enabled, problems, keys)


def copy_strategy(home: Path, name: str, original: Path) -> Path:
    if original.suffix == ".py":
        raise BadInput(f'{original} is a plugin. To trade it, write signal = "{original.stem}".')
    if name not in SHIPPED:
        check_lane_name(name)
    return files.write_copy(home, name, original)
