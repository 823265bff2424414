"""`token` and `mcp`: how a script or an agent reaches the running engine."""

import argparse
from typing import Any

from console.cli import remote
from console.cli.declare import Commands, add_command
from console.cli.local import started
from console.cli.prompts import Terminal
from engine.api.client import Client
from engine.api.discovery import Running, find_engine, no_engine
from engine.api.registry import Capability
from engine.api.tokens import agent_token
from engine.settings.sources import Sources, data_folder, read_sources


def add_to(commands: Commands) -> None:
    summary = "Print the running engine's API token."
    command = add_command(commands, "token", summary, _token, "account")
    command.add_argument(
        "--agent",
        action="store_true",
        help="the one that can only read, suggest, keep notes, wake and pause",
    )

    summary = "Serve MCP for an agent, on standard input and output."
    add_command(commands, "mcp", summary, _mcp, "account")


def _token(given: argparse.Namespace, _: Terminal) -> None:
    token = _serving_engine(read_sources(), given.account).token
    print(agent_token(token) if given.agent else token)


def _serving_engine(sources: Sources, wanted: str | None) -> Running:
    engine = find_engine(data_folder(sources), wanted)
    if engine is None:
        raise no_engine(wanted)
    return started(engine)


def _mcp(given: argparse.Namespace, _: Terminal) -> None:
    import asyncio

    from engine.api.mcp_server import build_server, serve_stdio

    def ask(capability: Capability[Any, Any], args: Any) -> Any:
        # Found anew each time, since an agent's session outlasts the engine's restarts.
        sources, wanted = read_sources(), given.account
        engine = remote.attach(sources, wanted) or _serving_engine(sources, wanted)
        return Client(engine.url, agent_token(engine.token)).call(capability, args)

    asyncio.run(serve_stdio(build_server(lambda *call: asyncio.to_thread(ask, *call))))
