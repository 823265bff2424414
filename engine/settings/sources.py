"""Where settings come from: the environment, then ./.env, then config.env in the data folder.

Nothing here judges a value, so the command line can find its folder and keys without pydantic."""

import io
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct
from platformdirs import user_data_path

from engine.common.errors import BadInput
from engine.common.home import expanded, make_private_folder, write_private

API_KEY, SECRET_KEY, HOME = "ALPACA_API_KEY", "ALPACA_SECRET_KEY", "POUNCE_HOME"
CONFIG = "config.env"
XAI_KEY, FINNHUB_KEY = "XAI_API_KEY", "FINNHUB_API_KEY"
ENVIRONMENT = "environment"
MAX_FILE_BYTES = 1024 * 1024
SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PHONE_URL|HEARTBEAT_URL|NOTIFY_URLS?)$")
SHORTEST_SAFE_TOPIC = 16
_ALIASES = {"APCA_API_KEY_ID": API_KEY, "APCA_API_SECRET_KEY": SECRET_KEY}
_OURS = ("POUNCE_", API_KEY, SECRET_KEY, XAI_KEY, FINNHUB_KEY, *_ALIASES)


@dataclass(frozen=True, slots=True)
class Given:
    value: str = field(repr=False)
    source: str  # "environment", or a file's path


Sources = Mapping[str, Given]


class SettingView(Struct, frozen=True):
    """One setting, as `config` shows it."""

    name: str
    value: str
    default: str
    source: str
    meaning: str
    note: str = ""  # how a settings file differs from what is running, if it does


def read_sources() -> dict[str, Given]:
    near = read_file(Path(".env").absolute()) | _environment()
    stored = read_file(config_path(near))
    if HOME in stored:
        raise BadInput(
            f"{HOME} cannot be set in {stored[HOME].source}, which it is needed to find. "
            "Set it in the environment or in ./.env."
        )
    return stored | near


def read_sources_that_parse() -> dict[str, Given]:
    """For operating a running engine, which a broken settings file must not prevent."""
    try:
        return read_sources()
    except BadInput:
        return _environment()


def data_folder(sources: Sources) -> Path:
    if HOME in sources:
        return expanded(sources[HOME].value).resolve()
    return user_data_path("pounce").resolve()


def config_path(sources: Sources) -> Path:
    return data_folder(sources) / CONFIG


def canonical(name: str) -> str:
    return _ALIASES.get(name.upper(), name.upper())


def has_keys(sources: Sources) -> bool:
    """Either key counts, so that half a pair is an error and never a silent demo."""
    return API_KEY in sources or SECRET_KEY in sources


def secrets_in(sources: Sources) -> list[str]:
    """Known by their settings' names, so it is quick, and works where a setting is wrong."""
    values = [given.value for name, given in sources.items() if SECRET_NAME.search(name)]
    phone = sources.get("POUNCE_PHONE_URL")
    if phone and len(topic := phone.value.rstrip("/").rpartition("/")[2]) >= SHORTEST_SAFE_TOPIC:
        values.append(topic)
    return [word for value in values for word in value.rstrip("/").replace(",", " ").split()]


def read_file(path: Path) -> dict[str, Given]:
    text = read_text(path)
    return _layer(_pairs(text, path), str(path)) if text else {}


def read_text(path: Path) -> str:
    """A file that is not there sets nothing. Nor does a folder, as a virtualenv named .env is."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise BadInput(f"{path} is over 1 MiB. Keep only NAME=value lines in it.")
        return content.decode("utf-8-sig")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return ""
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check who owns it.") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _environment() -> dict[str, Given]:
    return _layer(os.environ.items(), ENVIRONMENT)


def _pairs(text: str, path: Path) -> Iterable[tuple[str, str]]:
    from dotenv.parser import parse_stream

    for binding in parse_stream(io.StringIO(text)):
        line = binding.original.string
        if binding.key and binding.value is not None and re.fullmatch(r"\w+", binding.key):
            yield binding.key, _as_meant(binding.value, line)
        # Other programs share .env, so only a broken line of ours is an error.
        elif (binding.error or binding.key) and any(name in line.upper() for name in _OURS):
            blank_lines = line[: len(line) - len(line.lstrip())].count("\n")
            number = binding.original.line + blank_lines
            raise BadInput(f"Line {number} of {path} is not NAME=value. Check its = and quotes.")


def _as_meant(value: str, line: str) -> str:
    """A comment where the value would be is no value, and an editor's curly quotes are quotes."""
    if re.match(r"[^=]*=[ \t]+#", line):
        return ""
    return re.sub(r"^[“‘](.*)[”’]$", r"\1", value)


def _layer(pairs: Iterable[tuple[str, str]], source: str) -> dict[str, Given]:
    found = {name.upper(): value.strip() for name, value in pairs}
    given = {
        name: Given(value, source)
        for name, value in found.items()
        if value and (name.startswith("POUNCE_") or name in _OURS)
    }
    aliased = {name: given.pop(alias) for alias, name in _ALIASES.items() if alias in given}
    return aliased | given


def update_file(path: Path, values: Mapping[str, str]) -> None:
    """An empty value removes its line. Afterwards only this user can read the file."""
    from dotenv.parser import parse_stream

    left, text = dict(values), ""
    for binding in parse_stream(io.StringIO(read_text(path))):
        line, name = binding.original.string, canonical(binding.key or "")
        if name in values:
            blank_lines = line[: len(line) - len(line.lstrip())]
            line = blank_lines + _line(name, left.pop(name, ""))
        text += line
    if text and not text.endswith("\n"):
        text += "\n"
    text += "".join(_line(name, value) for name, value in left.items())
    make_private_folder(path.parent)
    write_private(path.resolve(), text.encode())


def _line(name: str, value: str) -> str:
    if not re.fullmatch(r"[\w./:@,+=-]*", value):
        value = "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"
    return f"{name}={value}\n" if value else ""
