import gc
import json
import os
import socket
from pathlib import Path
from random import Random

import pytest
from hypothesis import settings

from engine.common.masking import forget_secrets

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Tests make many short-lived objects and few cycles, so looking often for those is wasted.
gc.set_threshold(50_000)

OUTSIDE_SETTINGS = ("POUNCE_", "ALPACA_", "APCA_", "OPENAI_", "XAI_", "FINNHUB_", "NO_COLOR")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the host's keys, data folder or .env, or connects beyond loopback."""
    for name in list(os.environ):
        if name.startswith(OUTSIDE_SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("POUNCE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    forget_secrets()
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost", "::1"), f"a test reached for {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture(autouse=True)
def seeded_tokens(monkeypatch, request):
    """A test is given the same keys, nonces and ids on every run."""
    random = Random(request.node.nodeid)
    monkeypatch.setattr("secrets.token_bytes", lambda size=None: random.randbytes(size or 32))


@pytest.fixture
def data(capsys):
    """Runs a `data` command, and gives its JSON."""
    from console.cli.commands import run_command

    def data(*words):
        run_command(["data", *map(str, words), "--json"])
        return json.loads(capsys.readouterr().out)

    return data


@pytest.fixture(scope="session")
def real_data():
    """Real quotes and bars, which their terms keep out of this repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no real market data beside the checkout")
    return folder
