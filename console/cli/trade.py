"""`trade`, `roll`, `close`, `exits` and `adopt`: the operator's own trading, from a shell."""

import argparse
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import Any

from msgspec.structs import replace

from console.cli.declare import Commands, Runner, add_command, add_fields, arguments
from console.cli.operate import operate
from console.cli.options import row_id, within
from console.cli.prompts import Terminal
from console.cli.show.tickets import adoptable
from console.wording import typed_price
from engine.api import registry
from engine.api.client import Client
from engine.api.registry import ById, NeedsConfirmation
from engine.common.errors import BadInput, PounceError

_DAY_FORMS = "%m %d", "%d %m", "%d %b", "%b %d", "%d %B", "%B %d"
_DATE_FORMS = "%Y %m %d", "%y%m%d", "%Y%m%d", *(f"{d} %{y}" for y in "Yy" for d in _DAY_FORMS)


def add_to(commands: Commands) -> None:
    def command(name: str, run: Runner, *, of_position: bool = True) -> Callable[..., object]:
        summary = _SUMMARIES.get(name, registry.REGISTRY[name].summary)
        parser = add_command(commands, name, summary, run, "json", "yes", "account")
        if of_position:
            add_fields(parser, ById)
        add_fields(parser, registry.Action)
        return parser.add_argument

    flag: dict[str, Any] = {"action": "store_true"}
    leg: dict[str, Any] = {"action": "append", "default": [], "metavar": "OCC"}
    side: dict[str, Any] = {"type": _side, "metavar": "put|call"}
    price: dict[str, Any] = {"type": _price, "metavar": "PRICE"}
    dte: dict[str, Any] = {"type": _loose("dte", within(int, 0, 365)), "metavar": "N"}
    delta: dict[str, Any] = {"type": _loose("short_delta", within(float, 0, 1)), "metavar": "D"}
    preview = "show its prices and gates, and park nothing"

    add = command("trade", _trade, of_position=False)
    add("words", nargs="*", metavar="SYMBOL STRUCTURE", help="such as SPY iron_condor")
    add("--sell", **leg, help="an option to sell, such as SPY260717P00590000; it may be repeated")
    add("--buy", **leg, help="an option to buy, or a ticker for a covered call's 100 shares")
    add("--dte", **dte, help="days to expiry; the nearest listed is taken")
    add("--short-delta", **delta, help="of the option sold: 0.16, or 16")
    add("--long-delta", **delta, help="of the option bought")
    add("--width", type=_loose("width", within(float, 0, 10_000)), metavar="W", help="in dollars")
    size = _loose("qty", within(int, 1, 100_000))
    add("--qty", type=size, default=1, metavar="N", help="contracts (default 1)")
    add("--limit", **price, help="the least credit or the most debit; the order rests for the day")
    add("--instead-of", type=row_id, metavar="ID", help="a parked trade to replace")
    add("--preview", **flag, help=preview)

    add = command("roll", _roll)
    add("--dte", **dte, help="days to the new expiry; by default it is a week further out")
    add("--expiry", metavar="DATE", help="the new expiry, such as 2026-07-17 or '17 Jul'")
    add("--strikes", type=within(int, -999, 999), default=0, metavar="±N", help="up or down")
    add("--side", **side, help="move only that side, in the same expiry")
    add("--sell", **leg, help="a short option to hold afterwards, in place of the four above")
    add("--buy", **leg, help="a long option to hold afterwards")
    add("--credit", **price, help="the least net credit; it is cancelled if it does not fill soon")
    add("--debit", **price, help="the most net debit")
    add("--preview", **flag, help=preview)
    add("--choices", **flag, help="rank the rolls that it could make, and park nothing")

    add = command("close", _close)
    add("--qty", type=float, metavar="N", help="a part: contracts, shares, or crypto such as 0.01")
    add("--side", **side, help="only its puts, or only its calls")
    add("--limit", **price, help="the most debit or the least credit; the order rests for the day")
    add("--cancel", **flag, help="withdraw the close that rests at a limit")

    add = command("exits", _exits)
    add("keys", nargs="*", metavar="KEY=VALUE", help="as in a strategy file, or KEY=off")
    add("--manual", **flag, help="turn off every rule but the close before expiry")

    add = command("adopt", _adopt, of_position=False)
    add("symbols", nargs="*", metavar="SYMBOL", help="a ticker, or one option of a structure")
    add("--drift", **flag, help="accept the broker's quantities where the ledger differs")
    add("--manual", **flag, help="with no exit rule but the close before expiry")
    add("--preview", **flag, help="show what would be adopted, and do nothing")


_SUMMARIES = {"exits": "Show or change one position's exit plan."}


def _loose(key: str, parse: Callable[[str], float]) -> Callable[[str], float]:
    """Read as a strategy file's key is, so that `45d`, `$5` and a delta of `16` all work."""

    def read(text: str) -> float:
        from engine.strategies.syntax import as_meant

        return parse(str(as_meant(key, text[:40])))

    return read


def _price(text: str) -> float:
    with suppress(ValueError):
        return typed_price(text)
    raise argparse.ArgumentTypeError(f"{text:.40} is not a price for one share, such as 0.65")


def _side(text: str) -> str:
    for side in "put", "call":
        if text.lower() in (side[0], side, f"{side}s"):
            return side
    raise argparse.ArgumentTypeError(f"say put or call, not {text:.40}")


def _day(text: str, form: str) -> date:
    return date(*time.strptime(text, form)[:3])


def expiry_of(text: str, today: date) -> date:
    """With no year it is the next such day. In 7/8 the month comes first, as in America."""
    typed = re.sub(r"(?<=\d)(st|nd|rd|th)\b|^(mon|tue|wed|thu|fri)[a-z]*", "", text.strip().lower())
    words = " ".join(re.findall(r"\d+|[a-z]+", typed.replace("sept ", "sep ")))
    for year in today.year, today.year + 1:
        for form in _DAY_FORMS:
            with suppress(ValueError):
                if (day := _day(f"{words} {year}", f"{form} %Y")) >= today:
                    return day
                break
    for form in _DATE_FORMS:
        with suppress(ValueError):
            if " " in form or len(words) == len(today.strftime(form)):
                return _day(words, form)
    raise BadInput(f"{text:.40} is not a date. Write it like 2026-07-17, 17 Jul or 7/17.")


def _parks(proposed: registry.Proposed) -> None:
    if proposed.status not in ("parked", "shadow"):
        raise PounceError(f"Nothing is parked. `decision {proposed.id}` shows every gate.")


def _trade(given: argparse.Namespace, terminal: Terminal) -> None:
    given.symbol, given.structure = "".join(given.words[:1]), " ".join(given.words[1:])
    args = arguments(registry.Trade, given)
    if given.preview:
        operate(registry.TRADE_PREVIEW, args, given.account, terminal)
    else:
        _parks(operate(registry.TRADE, args, given.account, terminal))


def _roll(given: argparse.Namespace, terminal: Terminal) -> None:
    def dated(client: Client, args: registry.Roll) -> registry.Roll:
        from engine.domain.calendar import market_day

        # A demo's day is not this machine's.
        today = market_day(client.call(registry.STATUS, registry.Nothing()).now)
        return replace(args, expiry=expiry_of(typed, today))

    if given.credit is not None and given.debit is not None:
        raise BadInput("Give --credit or --debit, and not both.")
    if min(given.credit or 0, given.debit or 0) < 0:
        raise BadInput("Give --credit or --debit a price above zero.")
    given.limit = given.debit if given.credit is None else -given.credit
    typed, given.expiry = given.expiry, None
    args, prepare = arguments(registry.Roll, given), None if typed is None else dated
    if given.choices:
        if prepare or any((args.dte, args.strikes, args.sell, args.buy, args.limit)):
            raise BadInput("--choices finds the expiry and strikes itself. It takes only --side.")
        which = registry.WhichRolls(args.id, args.side)
        operate(registry.ROLL_CHOICES, which, given.account, terminal)
    elif given.preview:
        operate(registry.ROLL_PREVIEW, args, given.account, terminal, prepare)
    else:
        _parks(operate(registry.ROLL, args, given.account, terminal, prepare))


def _close(given: argparse.Namespace, terminal: Terminal) -> None:
    operate(registry.CLOSE, arguments(registry.Close, given), given.account, terminal)


def _exits(given: argparse.Namespace, terminal: Terminal) -> None:
    if not (given.keys or given.manual):
        operate(registry.EXITS, ById(given.id), given.account, terminal)
        return
    typed, given.keys = given.keys, {}
    for word in typed:
        key, equals, value = word.partition("=")
        if not (key and equals and value):
            raise BadInput(
                f"{word:.40} is not KEY=VALUE. Write it with no spaces, like profit_target_pct=50, "
                "and turn a rule off with KEY=off."
            )
        if given.keys.setdefault(key, value) != value:
            raise BadInput(f"{key:.40} is given twice. Give it one value.")
    operate(registry.EXITS_SET, arguments(registry.ChangeExits, given), given.account, terminal)


def _adopt(given: argparse.Namespace, terminal: Terminal) -> None:
    def as_shown(client: Client, args: registry.Adopt) -> registry.Adopt:
        shown = client.call(registry.ADOPT_PREVIEW, which)
        if not (keys := tuple(each.key for each in shown if not each.objection)):
            return args
        terminal.say(*adoptable(shown), "")
        terminal.confirm(NeedsConfirmation("Go on?", "adopt"))
        return replace(args, keys=keys, confirmed=True)

    given.keys, given.shares = (), False
    args, which = arguments(registry.Adopt, given), arguments(registry.WhichHoldings, given)
    if given.preview:
        operate(registry.ADOPT_PREVIEW, which, given.account, terminal)
    elif not operate(registry.ADOPT, args, given.account, terminal, as_shown).complete:
        raise PounceError("Drift from the broker remains, and stops entries.")
