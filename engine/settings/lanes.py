"""Which lanes run: those of POUNCE_LANES, and then `strategy enable` and `strategy disable`.

Each lane's file is read by itself, so that a bad one stops no other.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec

from engine.common.errors import UNDECODABLE, BadInput
from engine.domain.limit_types import lane_name
from engine.domain.policy import SHIPPED
from engine.settings.fields import Settings
from engine.settings.lane_keys import keys_named
from engine.settings.loading import is_general, load_settings
from engine.settings.sources import Given, Sources, data_folder
from engine.strategies.files import Keys, known_lanes, read_files
from engine.strategies.plugins import Plugin, read_plugins

LANES = "POUNCE_LANES"


@dataclass(frozen=True, slots=True)
class LaneFile:
    """A lane's files, as they were read."""

    keys: Keys | None  # None for a plugin that has no strategy file
    plugin: Plugin | None = None


@dataclass(frozen=True, slots=True)
class Switch:
    """One `strategy enable` or `strategy disable`."""

    lane: str
    on: bool
    actor: str
    why: str


@dataclass(frozen=True, slots=True)
class Switches:
    """An account's differences from POUNCE_LANES. They are kept in its folder."""

    on: dict[str, bool] = field(default_factory=dict)
    unaudited: tuple[Switch, ...] = ()  # made while no engine was running

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()
        except (OSError, *UNDECODABLE) as error:
            raise BadInput(
                f"{path} cannot be read. Delete it, and {LANES} alone says which lanes run."
            ) from error

    def lanes(self, named: Collection[str]) -> list[str]:
        return [each for each in dict.fromkeys((*named, *self.on)) if self.on.get(each, True)]

    def switched(self, lane: str, on: bool, named: Collection[str]) -> Self:
        """One that agrees with POUNCE_LANES is forgotten, so that the setting rules it again."""
        others = {name: each for name, each in self.on.items() if name != lane}
        return replace(self, on=others if on == (lane in named) else others | {lane: on})


def checked_name(typed: str) -> str:
    try:
        return lane_name(typed.strip().lower().removesuffix(".toml"))
    except ValueError as error:
        raise BadInput(f"{typed!r:.60} cannot be used: {error}.") from None


def named_lanes(sources: Sources) -> tuple[str, ...]:
    """Those of POUNCE_LANES. It raises for any bad setting that is not one lane's own."""
    general = {name: given for name, given in sources.items() if is_general(name)}
    return load_settings(general, {}).lanes


def _own_settings(sources: Sources, lanes: Iterable[str]) -> dict[str, str]:
    """Each setting that overrides a key of a lane that is not built in, and that lane."""
    known = [*known_lanes(data_folder(sources)), *lanes]
    own = (name for name in sources if not is_general(name))
    found = ((name, lane) for name in own for lane, _ in keys_named(name, known))
    return {name: lane for name, lane in found if lane not in SHIPPED}


def in_force(sources: Sources, files: Collection[str], wanted: Iterable[str]) -> dict[str, Given]:
    """Without the settings of lanes whose files were not read."""
    own = _own_settings(sources, (*files, *wanted))
    return {name: given for name, given in sources.items() if name not in own or own[name] in files}


def with_lanes(
    sources: Sources, wanted: Collection[str], files: Mapping[str, LaneFile]
) -> Settings:
    """Of the lanes that are wanted, those run that are built in or have their files here."""
    named = named_lanes(sources)
    every = Given(",".join((*named, *wanted)), "strategy enable")
    keys = {lane: each.keys for lane, each in files.items()}
    settings = load_settings(in_force(sources, files, (*named, *wanted)) | {LANES: every}, keys)
    lanes = tuple(each for each in wanted if each in SHIPPED or each in files)
    return settings.model_copy(update={"lanes": lanes})


def read_lane(sources: Sources, lane: str, wanted: Collection[str] = ()) -> LaneFile:
    """From the disk, checked together with the settings that override its keys."""
    home = data_folder(sources)
    file = LaneFile(read_files(home, [lane])[lane])
    strategy = with_lanes(sources, [*wanted, lane], {lane: file}).strategy(lane)
    return replace(file, plugin=next(iter(read_plugins(home, [strategy])), None))


def read_lanes(
    sources: Sources, wanted: Collection[str]
) -> tuple[dict[str, LaneFile], dict[str, str]]:
    """The files that can be used, and why each other lane that is wanted cannot run."""
    with_lanes(sources, wanted, {})  # A bad setting of the account is no one lane's fault.
    files: dict[str, LaneFile] = {}
    problems: dict[str, str] = {}
    for lane in dict.fromkeys((*wanted, *_own_settings(sources, wanted).values())):
        try:
            files |= {} if lane in SHIPPED else {lane: read_lane(sources, lane, wanted)}
        except BadInput as error:
            problems |= {lane: str(error)} if lane in wanted else {}
    return files, problems
