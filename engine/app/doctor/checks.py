"""`doctor`: runs every check, concurrently where it can."""

import asyncio
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from engine.api import registry
from engine.api.client import Client
from engine.api.discovery import running_engines
from engine.app.backup.daily import daily_backups
from engine.app.connection import BrokerConnection, paper_connection
from engine.app.doctor import broker, market_data
from engine.app.doctor.diagnosis import Diagnosis
from engine.app.doctor.models import check_models
from engine.app.notify.delivery import check_addresses, send_test
from engine.app.phone import pairing
from engine.app.phone.ntfy import Topic
from engine.common.clock import Clock
from engine.common.errors import PounceError
from engine.common.home import AccountFolder, account_folder
from engine.domain.broker import Account
from engine.domain.calendar import market_day
from engine.ledger.database import verify
from engine.settings.fields import Settings
from engine.settings.sources import SHORTEST_SAFE_TOPIC


async def run_checks(settings: Settings, home: Path) -> list[Diagnosis]:
    # The model is checked first, since loading its library would stall the clock's check.
    asked = await check_models(settings)
    account, notified, phoned = await asyncio.gather(
        _account(settings, home), asyncio.to_thread(notifications, settings), _phone(settings)
    )
    return [
        *account,
        *asked,
        market_data.sentiment(settings),
        await market_data.earnings(settings, market_day(Clock().now())),
        notified,
        *phoned,
    ]


async def _account(settings: Settings, home: Path) -> list[Diagnosis]:
    with ExitStack() as stack:
        try:
            if settings.alpaca_api_key is None:
                raise PounceError("No keys are set, so the demo runs. Run `pounce-console init`.")
            connection = stack.enter_context(paper_connection(settings))
            account = await connection.broker.account()
            path = account_folder(home, account.number).ledger
        except PounceError as error:
            # The other checks need the broker, which also gives the name of the ledger's folder.
            return [
                await _ledger(home, None),
                Diagnosis.of_failure("broker", error, broker.NETWORK),
            ]
        skew, is_open = await broker.clock_skew(connection, account)
        return [
            await _ledger(home, path),
            broker.standing(account, settings),
            broker.options_level(account, settings),
            await market_data.data_feed(connection, settings, is_open),
            await market_data.spot_data(connection, settings, account),
            skew,
            await _streams(settings, connection, account),
        ]


async def _ledger(home: Path, path: Path | None) -> Diagnosis:
    wanted = path or home
    nearest = next(each for each in (wanted, *wanted.parents) if each.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        fix = "Set POUNCE_HOME to a folder that you can write to."
        return Diagnosis("ledger", "missing", f"{nearest} cannot be written", fix)
    if path is None:
        return Diagnosis("ledger", "ok", f"{home} can be written; with no account, none was read")
    if nearest != path:
        return Diagnosis("ledger", "ok", f"one can be made in {home}")
    try:
        await verify(path)
    except PounceError as error:
        return Diagnosis.of_failure("ledger", error, "Run `account reset`.")
    made = daily_backups(AccountFolder(path.parent))
    backup = f"its last daily backup is {made[-1].name}" if made else "it has no daily backup"
    size_mb = path.stat().st_size / 1e6
    return Diagnosis("ledger", "ok", f"{path} is sound, at {size_mb:,.1f} MB, and {backup}")


async def _streams(settings: Settings, connection: BrokerConnection, account: Account) -> Diagnosis:
    if settings.alpaca_transport == "mcp":
        fix = "For streams, set POUNCE_ALPACA_TRANSPORT=sdk."
        return Diagnosis("streams", "degraded", "the mcp transport has none, so pounce polls", fix)
    for engine in running_engines():
        if engine.account == account.number and not engine.folder.is_demo:
            status, call = None, Client(engine.url, engine.token).call
            with suppress(PounceError):
                status = call(registry.STATUS, registry.Nothing()) if engine.url else None
            return broker.streams_of_engine(status)
    return await broker.streams(connection, market_data.spot_symbols(settings))


async def _phone(settings: Settings) -> list[Diagnosis]:
    if (topic := Topic.of(settings)) is None:
        return []
    try:
        await pairing.check(topic)
    except PounceError as error:
        return [Diagnosis.of_failure("phone", error, "Check POUNCE_PHONE_URL.")]
    if len(settings.phone_topic) < SHORTEST_SAFE_TOPIC and not topic.token:
        detail = "it works, but the topic is short, and whoever guesses it can approve trades"
        return [Diagnosis("phone", "degraded", detail, "Run `pounce-console init` for a new one.")]
    return [Diagnosis("phone", "ok", "a test message went to the topic, and was read back")]


def notifications(settings: Settings) -> Diagnosis:
    urls = [url.get_secret_value() for url in settings.notify_urls]
    if not urls and settings.phone_url:
        return Diagnosis("notifications", "ok", "they go only to the phone")
    if not urls:
        detail = "none is set, so nobody hears of a parked trade or an alarm"
        return Diagnosis(
            "notifications", "degraded", detail, "Set POUNCE_PHONE_URL or POUNCE_NOTIFY_URLS."
        )
    fix = "Check POUNCE_NOTIFY_URLS."
    try:
        services, failures = check_addresses(urls), send_test(urls)
    except PounceError as error:
        return Diagnosis.of_failure("notifications", error, fix)
    if failures:
        some_work = len(failures) < len(urls)
        said = " ".join(failures)
        return Diagnosis.of_failure(
            "notifications", said, fix, "degraded" if some_work else "missing"
        )
    return Diagnosis("notifications", "ok", f"a test message went to {', '.join(services)}")
