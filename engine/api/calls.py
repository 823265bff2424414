"""One call of a capability from outside: its arguments, who may make it, and how it can fail."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from engine.api.client import Problem
from engine.api.registry import Action, Capability, NeedsConfirmation
from engine.common.errors import UNDECODABLE, BadInput, PounceError
from engine.domain.research import AGENT

Call = Callable[[Capability[Any, Any], Any], Awaitable[Any]]

LONGEST_REASON = 1000
MOST_AGENT_ROWS = 200  # A reply is built on the loop that sends exits.

log = logging.getLogger(__name__)


class Forbidden(PounceError):
    """An agent asked for what only the operator may do."""


def as_agent(call: Call) -> Call:
    async def restricted(capability: Capability[Any, Any], args: Any) -> Any:
        if not capability.agent:
            raise Forbidden(f"`{capability.name}` is the operator's. An agent's token cannot.")
        if getattr(args, "limit", 0) > MOST_AGENT_ROWS:
            raise BadInput(f"An agent's limit is {MOST_AGENT_ROWS} at most. Page with `before`.")
        signed = replace(args, actor=AGENT) if hasattr(args, "actor") else args
        return await call(capability, signed)

    return restricted


def arguments(capability: Capability[Any, Any], given: bytes | Mapping[str, str]) -> Any:
    """From a JSON object, or from a query string's names and texts."""
    try:
        is_json = isinstance(given, bytes)
        named = msgspec.json.decode(given, type=dict) if isinstance(given, bytes) else dict(given)
        args = msgspec.convert(named, capability.args, strict=is_json)
    except UNDECODABLE as error:
        raise BadInput(f"Bad arguments for `{capability.name}`: {error}.") from error
    # Passing over a misspelt `qty` would approve the whole trade.
    if unknown := named.keys() - {field.name for field in fields(capability.args)}:
        raise BadInput(f"`{capability.name}` has no argument `{min(unknown)}`.")
    if isinstance(args, Action):
        # Cut, not refused: no kill may fail for a reason that is too long.
        return replace(args, actor=args.actor[:LONGEST_REASON], why=args.why[:LONGEST_REASON])
    return args


def problem(name: str, error: Exception) -> tuple[HTTPStatus, Problem]:
    match error:
        case NeedsConfirmation():
            return HTTPStatus.PRECONDITION_REQUIRED, Problem(error.question, error.word)
        case Forbidden():
            return HTTPStatus.FORBIDDEN, Problem(str(error))
        case BadInput():
            return HTTPStatus.BAD_REQUEST, Problem(str(error))
        case PounceError():
            return HTTPStatus.CONFLICT, Problem(str(error))
    log.error("`%s` failed", name, exc_info=error)
    said = f"`{name}` failed inside the engine. Its log says why."
    return HTTPStatus.INTERNAL_SERVER_ERROR, Problem(said)
