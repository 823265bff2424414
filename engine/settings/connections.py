"""The broker, and the sources of event dates, that the settings name."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from engine.brokers.alpaca import Alpaca
from engine.brokers.alpaca.wire import Transport
from engine.brokers.finnhub import Finnhub
from engine.common.clock import Clock
from engine.common.errors import BadInput
from engine.common.home import expanded
from engine.domain.company_event import CompanyEvent
from engine.market.files.events import read_events
from engine.settings.fields import Settings
from engine.settings.sources import API_KEY, SECRET_KEY, data_folder


def finnhub_of(settings: Settings) -> Finnhub | None:
    key = settings.finnhub_api_key
    return Finnhub(settings.finnhub_url, key.get_secret_value()) if key else None


def filed_events(settings: Settings) -> dict[str, tuple[CompanyEvent, ...]]:
    return read_events(expanded(settings.events_file)) if settings.events_file else {}


@contextmanager
def paper_broker(settings: Settings, clock: Clock) -> Iterator[Alpaca]:
    if not (settings.alpaca_api_key and settings.alpaca_secret_key):
        raise BadInput(f"This needs paper keys. Set {API_KEY} and {SECRET_KEY}.")
    key = settings.alpaca_api_key.get_secret_value()
    secret = settings.alpaca_secret_key.get_secret_value()
    stocks, options = settings.stock_feed, settings.option_feed
    with _transport(settings, key, secret) as transport:
        yield Alpaca(transport, clock, stock_feed=stocks, option_feed=options)


def _transport(settings: Settings, key: str, secret: str) -> AbstractContextManager[Transport]:
    url, stocks, options = settings.alpaca_url, settings.stock_feed, settings.option_feed
    if settings.alpaca_transport == "mcp":
        from engine.brokers.alpaca.mcp.environment import server_python
        from engine.brokers.alpaca.mcp.transport import McpTransport

        home = expanded(settings.home).resolve() if settings.home else data_folder({})
        python = server_python(home, settings.alpaca_mcp_python)
        return closing(McpTransport(key, secret, url, python=python))
    from engine.brokers.alpaca.sdk import SdkTransport

    return closing(SdkTransport(key, secret, url, stock_feed=stocks, option_feed=options))
