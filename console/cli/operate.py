"""Carry one query or command to the engine, and show its answer."""

import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from console.cli import local, remote
from console.cli.options import PROGRAM
from console.cli.prompts import Terminal, account_line
from console.cli.show.by_type import lines_of
from console.cli.show.trades import order_to_approve
from console.wording import is_spot
from engine.api import registry
from engine.api.client import Client
from engine.api.discovery import Running, find_engine
from engine.api.registry import Capability, NeedsConfirmation
from engine.api.views import Done
from engine.common.errors import NoEngine, PounceError
from engine.common.figures import quantity
from engine.settings.sources import data_folder, read_sources_that_parse

_STOP_WAIT_S, _POLL_S = 60.0, 0.01


def operate(
    capability: Capability[Any, Any],
    args: Any,
    wanted: str | None,
    terminal: Terminal,
    prepare: Callable[[Client, Any], Any] | None = None,
) -> Any:
    """`prepare` completes the arguments, with what only the engine can say."""

    def call(client: Client) -> Any:
        return _call(client, capability, prepare(client, args) if prepare else args, terminal)

    sources = read_sources_that_parse()
    if client := remote.attach(sources, wanted):
        terminal.say(account_line(remote.account(client)))
        result = call(client)
    elif engine := find_engine(data_folder(sources), wanted):
        result = _ask_engine(local.started(engine), capability, call, terminal)
    else:
        result = local.answer(capability, args, wanted, terminal)
    if terminal.as_json:
        terminal.document(result)
    else:
        terminal.say(*lines_of(capability.result, result))
    return result


def _ask_engine(
    engine: Running,
    capability: Capability[Any, Any],
    call: Callable[[Client], Any],
    terminal: Terminal,
) -> Any:
    terminal.say(account_line(engine.account))
    try:
        result = call(Client(engine.url, engine.token))
    except NoEngine as error:
        if not engine.is_alive:
            raise
        raise NoEngine(
            f"{error}\nIf it has hung, `{PROGRAM} kill` halts without it. Then end it with "
            f"`kill -9 {engine.pid}`, and start it again."
        ) from error
    if capability is registry.STOP:
        await_end(engine)
        return Done("The engine has stopped.")
    return result


def _call(client: Client, capability: Capability[Any, Any], args: Any, terminal: Terminal) -> Any:
    if capability is registry.APPROVE:
        args = _as_seen(client, args, terminal)
    if capability is registry.STRATEGY_RELOAD:
        args = _as_shown(client, args, terminal)
    try:
        return client.call(capability, args)
    except NeedsConfirmation as ask:
        terminal.confirm(ask)
        return client.call(capability, replace(args, confirmed=True))


def _as_seen(client: Client, args: registry.Approve, terminal: Terminal) -> registry.Approve:
    """Bind the approval to the exact order that the operator is shown."""
    parked = client.call(registry.PARKED, registry.Nothing())
    trade = next((each for each in parked if each.id == args.id), None)
    if trade is None:
        decision = client.call(registry.DECISION, registry.ById(args.id))
        raise PounceError(f"#{args.id} is {decision.status}, not parked. `parked` lists what is.")
    qty = trade.qty if args.qty is None else args.qty
    whole = not is_spot(trade.trade)
    if not 0 < qty <= trade.qty or (whole and qty % 1):
        span = f"{'1' if whole else 'above 0 and up'} to {quantity(trade.qty)}"
        raise PounceError(f"--qty can only lower the size: for #{trade.id}, {span}.")
    terminal.say(*order_to_approve(trade, qty))
    terminal.confirm(NeedsConfirmation("Send this order?"))
    return replace(args, terms=trade.terms)


def _as_shown(client: Client, args: registry.Reload, terminal: Terminal) -> registry.Reload:
    """Bind the reload to the exact edits that the operator is shown."""
    edits = client.call(registry.STRATEGY_EDITS, registry.WhichLanes(args.name))
    if edits.lanes:
        terminal.say(*edits.lines)
        terminal.confirm(NeedsConfirmation(edits.question))
    return replace(args, confirmed=True, version=edits.version)


def await_end(engine: Running) -> None:
    deadline = time.monotonic() + _STOP_WAIT_S
    while engine.is_alive:
        if time.monotonic() > deadline:
            raise PounceError(
                f"After {_STOP_WAIT_S:.0f} s, process {engine.pid} is still stopping. "
                f"{engine.folder.log} says what it waits for."
            )
        time.sleep(_POLL_S)
