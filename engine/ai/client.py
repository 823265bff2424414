"""The one way to ask a model: under the daily caps, for a reply of a fixed schema, on record."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from engine.ai.meter import Meter
from engine.ai.protocols import (
    MOST_TOKENS,
    Completion,
    Message,
    Model,
    Outage,
    Schema,
    Tokens,
    estimate_input,
)
from engine.common.errors import UNDECODABLE
from engine.common.masking import masked

LONGEST_REPLY = 16_000
_QUOTED_REPLY = 2_000
_END_OF_REASONING = re.compile(r"</(?:think|thinking|thought)>|\[/THINK\]|final<\|message\|>")
_FENCE = re.compile(r"^```.*$", re.MULTILINE)

T = TypeVar("T")


class Unusable(Exception):
    """Why a reply cannot be used, in words that the model can act on."""


def strict_object(**fields: Schema) -> Schema:
    """An object with every field required and no other, as strict endpoints demand."""
    only = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **only}


def retry_messages(reply: str, why: str) -> list[Message]:
    """The messages that return an unusable reply to the model, with the reason."""
    return [("assistant", reply[:_QUOTED_REPLY] or "(no reply)"), ("user", why)]


def read_reply(reply: str, shape: type[T]) -> T:
    """Endpoints that ignore the schema wrap the object in prose or a code fence."""
    # A bare object may quote a tag, as from a headline.
    is_bare = reply.lstrip().startswith(("{", "```"))
    answer = reply if is_bare else _END_OF_REASONING.split(reply)[-1]
    if len(answer) > LONGEST_REPLY:
        raise Unusable(f"The model's reply is over {LONGEST_REPLY:,} characters long.")
    match _FENCE.split(answer):
        # The prose may have braces of its own, but a second object leaves the answer in doubt.
        case [before, fenced, after] if "{" in fenced and not re.search(r'{\s*"', before + after):
            answer = fenced
    if "{" not in answer:
        raise Unusable("The model's reply holds no JSON object.")
    text = answer[answer.index("{") : answer.rfind("}") + 1 or None]
    try:
        return msgspec.json.decode(text.encode(errors="replace"), type=shape)
    except msgspec.ValidationError as error:
        raise Unusable(f"The model's reply does not fit the schema: {str(error)[:200]}.") from None
    except UNDECODABLE as error:
        raise Unusable(f"The model's reply is not one object of finite values: {error}.") from None


@dataclass(frozen=True, slots=True)
class ModelExchange(Generic[T]):
    """One request to a model. It holds either the parsed reply or the problem."""

    prompt: str
    said: T | None = None
    problem: str = ""
    raw_reply: str = ""
    tokens: int = 0
    outage: bool = False  # so asking again at once would not help


@dataclass(frozen=True, slots=True)
class ModelClient:
    model: Model
    meter: Meter
    reply_tokens: int = MOST_TOKENS

    async def ask(
        self,
        role: str,
        messages: Sequence[Message],
        schema: Schema,
        shape: type[T],
        share: float = 1,
    ) -> ModelExchange[T]:
        """The model is sent `schema`, and its reply is parsed as `shape`.

        With a `share`, the request must fit in that much of the role's own caps.
        """
        prompt = masked("\n\n".join(f"[{who}]\n{words}" for who, words in messages))
        try:
            asked, again = await self._once(prompt, role, messages, schema, shape, share)
            if again:
                asked, _ = await self._once(prompt, role, messages, schema, shape, share)
        except Outage as outage:
            return ModelExchange(prompt, problem=str(outage), outage=True)
        return asked

    async def _once(
        self,
        prompt: str,
        role: str,
        messages: Sequence[Message],
        schema: Schema,
        shape: type[T],
        share: float,
    ) -> tuple[ModelExchange[T], bool]:
        """One completion, charged to the caps, and whether to ask again. Raises Outage."""
        model = self.model
        most = Tokens(estimate_input(messages, schema), self.reply_tokens)
        charge = await self.meter.reserve(role, model.name, most, model.cost_usd(most), share)
        try:
            reply = await model.ask(messages, schema)
        except Outage as outage:
            if not outage.may_be_billed:
                self.meter.settle(charge, Tokens(), 0, failed=True)
            raise
        try:
            said, problem = self._read(reply, shape), ""
        except Unusable as fault:
            said, problem = None, str(fault)
        self.meter.settle(charge, reply.tokens, model.cost_usd(reply.tokens), failed=said is None)
        raw_reply = reply.text[:LONGEST_REPLY]
        return ModelExchange(prompt, said, problem, raw_reply, reply.tokens.total), reply.ask_again

    def _read(self, reply: Completion, shape: type[T]) -> T:
        if reply.declined:
            raise Unusable("The model, or its provider, declined to answer.")
        if reply.cut_short:
            raise Unusable(
                f"The model's reply was cut short. It may take {self.reply_tokens:,} tokens, its "
                "reasoning included (POUNCE_LLM_REPLY_TOKENS)."
            )
        return read_reply(reply.text, shape)
