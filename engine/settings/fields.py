"""Every setting: the policy's limits, and what the engine connects to."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

from engine.common.masking import keep_secret
from engine.domain.limit_types import LaneName, NotNegative, Ticker, Word, Words
from engine.domain.policy import BUILT_IN, Policy
from engine.domain.strategy import Strategy
from engine.settings.sources import API_KEY, SECRET_KEY, SHORTEST_SAFE_TOPIC

_LOOPBACK_URL = re.compile(r"https?://(127\.0\.0\.1|localhost|\[::1\]):([0-9]{1,5})/?")
_WEB_URL = re.compile(r"https?://[^\s/@?#]+(/[^\s?#]*)?")
_TOPIC_URL = re.compile(r"https?://[^\s/@?#]{1,260}(/[^\s?#]{0,100})?/[\w-]{1,64}")


def _loopback(url: str) -> str:
    match = _LOOPBACK_URL.fullmatch(url)
    if not match or not 0 < int(match[2]) < 2**16:
        raise ValueError("it must be a loopback address with a port, like http://127.0.0.1:8080")
    return url.rstrip("/")


def _web_address(url: str) -> str:
    if not _WEB_URL.fullmatch(url):
        raise ValueError("it must be like https://HOST/v1, with no password or query in it")
    return url


def _fits_a_header(secret: SecretStr) -> SecretStr:
    """An HTTP library would quote a bad header, and so the secret, in its error."""
    if not re.fullmatch(r"[!-~]{1,4096}", secret.get_secret_value()):
        raise ValueError("it holds a space or a character that no key has, so copy it again")
    return secret


def _pingable(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"https?://[!-~]{1,4096}", url.get_secret_value()):
        raise ValueError("it must be like https://HOST/PATH")
    return url


def _topic(url: SecretStr) -> SecretStr:
    address = url.get_secret_value().rstrip("/")
    if not (_TOPIC_URL.fullmatch(address) and address.isascii() and address.isprintable()):
        raise ValueError("it must be like https://HOST/TOPIC, with no password or query in it")
    return SecretStr(address)


def _split_addresses(text: object) -> object:
    """An address may hold a comma of its own, as in ?to=a,b."""
    between = r"\s*,\s*(?=[A-Za-z0-9+]+://|$)|\s+"
    return tuple(filter(None, re.split(between, text))) if isinstance(text, str) else text


Loopback = Annotated[str, AfterValidator(_loopback)]
Addresses = Annotated[tuple[SecretStr, ...], BeforeValidator(_split_addresses)]
Handle = Annotated[str, Field(pattern=r"^@?\w{1,15}$")]
Key = Annotated[SecretStr, AfterValidator(_fits_a_header)]


class Settings(Policy):
    model_config = ConfigDict(extra="forbid", validate_default=True)

    # These two are not settings. `load_settings` fills them from the strategy files.
    strategies: tuple[Strategy, ...] = ()
    files: Mapping[str, Any] = {}

    alpaca_api_key: Key | None = None
    """The paper account's key id. APCA_API_KEY_ID works too. With none, a first run is a demo."""
    alpaca_secret_key: Key | None = None
    """Its secret. APCA_API_SECRET_KEY works too."""
    home: Path | None = None
    """The data folder, with a folder for each account inside. By default, the platform's."""
    account: str | None = None
    """If set, the only account number that the keys may belong to."""
    alpaca_url: Loopback | None = None
    """One loopback address for trading, data and streams, in place of Alpaca's paper hosts."""
    alpaca_transport: Annotated[Literal["sdk", "mcp"], Word] = "sdk"
    """How Alpaca is reached: through alpaca-py, or through its official MCP server."""
    alpaca_mcp_python: Path | None = None
    """The python of an environment that holds alpaca-mcp-server.
    By default one is made in the data folder."""
    stock_feed: Annotated[Literal["iex", "sip"], Word] = "iex"
    """Alpaca's stock feed. sip needs a paid data plan."""
    option_feed: Annotated[Literal["indicative", "opra"], Word] = "indicative"
    """Alpaca's option feed. opra needs a paid data plan."""
    shadow: bool | None = None
    """Shadow mode at an account's first start: on if unset, but off in the demo.
    After that the stored state rules, except that true always turns it on."""

    api_port: Annotated[int, Field(ge=0, le=65535)] = 0
    """The engine's API port on 127.0.0.1. 0 is any free one."""
    api_url: Loopback | None = None
    """Attach to the engine at this loopback address, such as a tunnel's end, and start none."""
    api_token: Key | None = None
    """The API's token: for an engine, in place of a new one at each start;
    for a client, the one sent to POUNCE_API_URL."""
    notify_urls: Addresses = Field(default=(), max_length=20)
    """Apprise addresses to notify, separated by spaces or commas."""
    phone_url: Annotated[SecretStr, AfterValidator(_topic)] | None = None
    """An ntfy topic's address, for notices with buttons. Whoever can read it can tap them."""
    phone_token: Key | None = None
    """That server's access token, if it needs one."""
    phone_messages_per_day: Annotated[int, Field(ge=50, le=10**6)] = 250
    """How many messages a day that server takes. The default is the public server's limit."""
    heartbeat_url: Annotated[SecretStr, AfterValidator(_pingable)] | None = None
    """An address that is pinged each minute while the engine is healthy."""
    log_format: Annotated[Literal["plain", "json"], Word] = "plain"
    """Whether a log line is plain text or JSON."""
    daily_backups: Annotated[int, Field(ge=0, le=1000)] = 7
    """How many daily backups are kept in the account's folder. With 0, none is made."""
    record_chains: bool = False
    """Add each day's option chains to the stored history, for later backtests."""
    report_file: Path | None = None
    """An HTML report, named *.html, that the engine rewrites on a timer and after each close."""
    report_every_min: Annotated[int, Field(ge=0, le=1440)] = 15
    """How often it is rewritten. With 0, only after each close."""
    events_file: Path | None = None
    """A table of earnings and other events, with a symbol, a date and a kind in each row."""
    finnhub_api_key: Key | None = None
    """Finnhub's key, for earnings dates. With none, they come from the events file alone."""
    finnhub_url: Annotated[str, AfterValidator(_web_address)] = "https://finnhub.io/api/v1"
    """Its endpoint."""
    funds: Annotated[tuple[Ticker, ...], Words] = ()
    """Symbols that have no earnings, besides the well-known funds and indexes."""

    llm_model: str | None = None
    """The model that proposes. With none, the rule-based proposer does."""
    llm_base_url: Annotated[str, AfterValidator(_web_address)] | None = None
    """Any OpenAI-compatible endpoint. By default, OpenAI's."""
    llm_api_key: Key | None = None
    """The endpoint's key, if it needs one."""
    llm_timeout_s: Annotated[float, Field(gt=0, le=600)] = 60
    """How long the model may take to answer."""
    llm_reply_tokens: Annotated[int, Field(ge=100, le=100_000)] = 4_000
    """The most tokens in one reply, with any reasoning that comes before it."""
    llm_windows_per_day: Annotated[int, Field(ge=1, le=1000)] = 8
    """The most looks a day in which the model is asked."""
    llm_tokens_per_day: Annotated[int, Field(ge=0, le=10**10)] = 500_000
    """The most tokens a day, over all roles."""
    llm_usd_per_day: NotNegative = 2
    """The most dollars a day, over all roles, at the two prices below. With no prices, no cap."""
    spot_model_share_pct: Annotated[float, Field(ge=0, le=100)] = 50
    """The share of those tokens and dollars that the spot lane's decisions may take."""
    llm_input_usd_per_mtok: NotNegative = 0
    """The model's price for a million tokens sent. Until the prices are set, cost counts as 0."""
    llm_output_usd_per_mtok: NotNegative = 0
    """Its price for a million tokens of reply."""

    desk_lanes: Annotated[tuple[LaneName, ...], Words] = ()
    """The lanes whose entries the decision desk reviews. With none, it is off."""
    desk_share_pct: Annotated[float, Field(ge=0, le=100)] = 20
    """The share of the day's tokens and dollars that the desk's analysts and critic may take."""
    critic_model: str | None = None
    """The desk's critic. By default it is POUNCE_LLM_MODEL, at that model's prices."""
    critic_base_url: Annotated[str, AfterValidator(_web_address)] | None = None
    """Its endpoint. By default POUNCE_LLM_BASE_URL, with that endpoint's key."""
    critic_api_key: Key | None = None
    """Its key. POUNCE_LLM_API_KEY is never sent to another endpoint."""
    critic_input_usd_per_mtok: NotNegative = 0
    """Its price for a million tokens sent."""
    critic_output_usd_per_mtok: NotNegative = 0
    """Its price for a million tokens of reply."""

    research_share_pct: Annotated[float, Field(ge=0, le=100)] = 20
    """The share of the day's tokens and dollars that the macro view and the briefs may take."""
    xai_api_key: Key | None = None
    """xAI's key, for sentiment from X. With none, sentiment is off."""
    xai_model: str = "grok-4.3"
    """The model that searches X."""
    xai_base_url: Annotated[str, AfterValidator(_web_address)] = "https://api.x.ai/v1"
    """Its endpoint."""
    sentiment_calls_per_day: Annotated[int, Field(ge=0, le=1000)] = 24
    """The most searches of X a day, failed ones too."""
    sentiment_every_h: Annotated[int, Field(ge=0, le=168)] = 3
    """The hours between readings of a held symbol whose market is open. 0 is on demand only."""
    sentiment_handles: Annotated[tuple[Handle, ...], Words, Field(max_length=10)] = ()
    """The only X accounts to search. By default, all."""

    @model_validator(mode="after")
    def _keys_come_in_pairs(self) -> Self:
        if (self.alpaca_api_key is None) != (self.alpaca_secret_key is None):
            there, missing = (API_KEY, SECRET_KEY) if self.alpaca_api_key else (SECRET_KEY, API_KEY)
            raise ValueError(f"{there} is set but {missing} is not. Set both, or neither")
        return self

    @model_validator(mode="after")
    def _the_desk_has_lanes_and_a_model(self) -> Self:
        known = dict.fromkeys((*BUILT_IN, *self.lanes))
        if unknown := [lane for lane in self.desk_lanes if lane not in known]:
            raise ValueError(
                f"POUNCE_DESK_LANES names {unknown[0]}. Choose from {', '.join(known)}"
            )
        if self.desk_lanes and not (self.llm_model or self.critic_model):
            raise ValueError("POUNCE_DESK_LANES needs POUNCE_LLM_MODEL or POUNCE_CRITIC_MODEL")
        if (self.critic_base_url or self.critic_api_key) and not self.critic_model:
            raise ValueError("A critic's endpoint or key needs POUNCE_CRITIC_MODEL beside it")
        return self

    @model_validator(mode="after")
    def _secrets_are_masked(self) -> Self:
        keep_secret(*self.secrets)
        return self

    @property
    def models_priced(self) -> dict[str, bool]:
        """Each model in use, and whether it has a price for the cap in dollars to count by."""
        critic_usd = self.critic_input_usd_per_mtok + self.critic_output_usd_per_mtok
        prices = (
            (self.llm_model, self.llm_input_usd_per_mtok + self.llm_output_usd_per_mtok),
            (self.critic_model if self.desk_lanes else None, critic_usd),
        )
        # The same model may be priced at one endpoint and free at the other.
        return {name: usd > 0 for name, usd in sorted(prices, key=lambda each: each[1]) if name}

    @property
    def secrets(self) -> list[str]:
        values = *(value for _, value in self), *self.notify_urls
        found = [value.get_secret_value() for value in values if isinstance(value, SecretStr)]
        # A shorter topic may be a common word, which is not to be masked everywhere.
        return found + [self.phone_topic] * (len(self.phone_topic) >= SHORTEST_SAFE_TOPIC)

    @property
    def phone_topic(self) -> str:
        return self.phone_url.get_secret_value().rpartition("/")[2] if self.phone_url else ""

    @property
    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in Policy.model_fields})
