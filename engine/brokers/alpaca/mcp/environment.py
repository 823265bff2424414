"""The Python environment of Alpaca's MCP server. It needs an older `mcp` than pounce does."""

import fcntl
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

from engine.brokers.alpaca.rest import one_line
from engine.common.errors import BadInput, PounceError
from engine.common.home import expanded, make_private_folder

# Exact, because its errors are read from prose, and its launcher sets a name that is not public.
RELEASE = "2.4.0"
REQUIREMENT = f"alpaca-mcp-server=={RELEASE}"
FIX = f"Install {REQUIREMENT} in an environment, and set POUNCE_ALPACA_MCP_PYTHON to its python."
_STEP_DEADLINE_S = 600
_OUR_SETTINGS = ("ALPACA_", "APCA_", "POUNCE_", "XAI_")

log = logging.getLogger(__name__)


def server_python(home: Path, named: Path | None = None) -> Path:
    """The interpreter that is named, or else one under `home`, which is made on first use."""
    if named:
        # Not resolved: an environment's python is a link, and its target knows no packages.
        python = expanded(named).absolute()
        if not python.is_file():
            raise BadInput(f"There is no program at {python}. {FIX}")
        return python
    make_private_folder(home)
    with (home / "alpaca-mcp-server.lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return installed_python(home) or _install(_folder(home))


def installed_python(home: Path) -> Path | None:
    """None also if an install was cut short, or the Python that it was made from has gone."""
    python = _folder(home) / "bin" / "python"
    return python if (_folder(home) / "installed").exists() and python.exists() else None


def last_words(output: str) -> str:
    """The traceback of a group of errors ends in a rule, and has a margin."""
    lines = (line.strip(" |+-") for line in reversed(output.splitlines()))
    return one_line(next(filter(None, lines), ""))


def _folder(home: Path) -> Path:
    return home.absolute() / f"alpaca-mcp-server-{RELEASE}"


def _install(folder: Path) -> Path:
    log.warning("Installing Alpaca's MCP server in %s. It takes a minute, once.", folder)
    python = folder / "bin" / "python"
    shutil.rmtree(folder, ignore_errors=True)
    if uv := shutil.which("uv"):
        _run(uv, "venv", "--python", sys.executable, folder)
        _run(uv, "pip", "install", "--python", python, "--compile-bytecode", REQUIREMENT)
    else:
        _run(sys.executable, "-I", "-m", "venv", folder)
        _run(python, "-I", "-m", "pip", "install", "--disable-pip-version-check", REQUIREMENT)
    (folder / "installed").touch()
    return python


def _run(*command: str | Path) -> None:
    keyless = {k: v for k, v in os.environ.items() if not k.upper().startswith(_OUR_SETTINGS)}
    try:
        subprocess.run(
            command,
            env=keyless,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_STEP_DEADLINE_S,
            check=True,
        )
        return
    except subprocess.CalledProcessError as error:
        cause = last_words(error.stderr or error.stdout)
    except subprocess.TimeoutExpired:
        cause = f"it took over {_STEP_DEADLINE_S} s"
    raise PounceError(f"Alpaca's MCP server could not be installed: {cause}.\n{FIX}")
