"""`init`: ask, check each answer, write config.env, and show a decision."""

import asyncio
import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import segno

from console.cli.local import dry_run
from console.cli.prompts import Terminal
from console.cli.show import trades
from console.cli.show.table import facts
from engine.api.registry import Count
from engine.app.connection import paper_connection
from engine.app.doctor import broker, checks, models
from engine.app.doctor.diagnosis import Diagnosis
from engine.app.phone import pairing
from engine.app.phone.ntfy import PUBLIC_SERVER, Topic
from engine.common.errors import BadInput, NothingToPropose, PounceError
from engine.settings.catalog import copy_strategy, entry_of
from engine.settings.fields import Settings
from engine.settings.loading import load_settings
from engine.settings.sources import (
    API_KEY,
    SECRET_KEY,
    Given,
    config_path,
    data_folder,
    read_sources,
    update_file,
)
from engine.strategies.files import TEMPLATES, shipped_path, strategy_path

_TYPED = "your answer"
_CLEAR = "-"
_BROKER_URL, _LANES = "POUNCE_ALPACA_URL", "POUNCE_LANES"
_PHONE_URL, _PHONE_TOKEN = "POUNCE_PHONE_URL", "POUNCE_PHONE_TOKEN"
_TAP_WAIT_S, _PIPED_TAP_WAIT_S = 300, 20


@dataclass(frozen=True, slots=True)
class _Question:
    name: str
    words: str
    unset: str  # what no answer means
    secret: bool = False


def _check_keys(settings: Settings) -> list[Diagnosis]:
    if settings.alpaca_api_key is None:
        return [Diagnosis("broker", "ok", "no keys, so the demo runs")]
    with paper_connection(settings) as connection:
        account = asyncio.run(connection.broker.account())
    return [broker.standing(account, settings), broker.options_level(account, settings)]


# In each step the first answer decides whether the others are asked.
_STEPS: tuple[tuple[Callable[[Settings], list[Diagnosis]], tuple[_Question, ...]], ...] = (
    (
        _check_keys,
        (
            _Question(API_KEY, "Alpaca paper key id", "the demo", secret=True),
            _Question(SECRET_KEY, "Its secret", "none", secret=True),
        ),
    ),
    (
        lambda settings: [asyncio.run(models.model(settings))],
        (
            _Question("POUNCE_LLM_MODEL", "A model to propose trades", "rules"),
            _Question("POUNCE_LLM_BASE_URL", "Its OpenAI-compatible address", "OpenAI's"),
            _Question("POUNCE_LLM_API_KEY", "Its key", "none", secret=True),
        ),
    ),
    (
        lambda settings: [checks.notifications(settings)],
        (_Question("POUNCE_NOTIFY_URLS", "Notify at, like ntfys://TOPIC", "nowhere", secret=True),),
    ),
    (
        lambda _: [],
        (
            _Question(
                "POUNCE_AUTO_APPROVE_USD", "Auto-approve up to a max loss of, in dollars", "0"
            ),
        ),
    ),
)


class _Setup:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self.known = read_sources()
        self.answers: dict[str, str] = {}
        self._settings({})  # No answer could correct a mistake in another setting.

    def step(
        self, check: Callable[[Settings], list[Diagnosis]], questions: tuple[_Question, ...]
    ) -> None:
        while True:
            answers = self._ask(questions)
            try:
                self._report(check(self._settings(answers)))
            except PounceError as error:
                self._refuse(error)
            else:
                self.answers |= answers
                return

    def offer_templates(self) -> None:
        """The one that is chosen is copied, and runs beside any lanes that were named before."""
        offered = ((name, entry_of(shipped_path(name), self.known).about) for name in TEMPLATES)
        self._terminal.say(
            "You can start from one of these strategies. They are examples, with no known edge.",
            *(f"  {line}" for line in facts(*offered)),
        )
        named = self._settings({}).lanes
        question = f"One to copy and run [keep {', '.join(named)}]:"
        while (name := self._terminal.ask(question, secret=False).lower()) not in TEMPLATES:
            if name in ("", _CLEAR, *named):
                return
            problem = f"There is no template {name:.60}. Choose from {', '.join(TEMPLATES)}."
            self._refuse(BadInput(problem))
        home = data_folder(self.known)
        if not (path := strategy_path(home, name)).exists():
            copy_strategy(home, name, shipped_path(name))
        self._terminal.say(f"✓ Its rules are in {path}, which is yours to edit.")
        kept = named if _LANES in self.known else ()
        self.answers[_LANES] = ",".join(dict.fromkeys((*kept, name)))

    def offer_phone(self) -> None:
        """No server is reached unless the answer names it."""
        self._terminal.say(
            "You can approve trades from a phone, with the ntfy app. Answer yes to use "
            f"{PUBLIC_SERVER},",
            "or give the address of another ntfy server.",
        )
        kept = "keep it" if _PHONE_URL in self.known else "no"
        while typed := self._terminal.ask(f"A phone [{kept}]:", secret=False):
            if typed.lower() in (_CLEAR, "n", "no"):
                self.answers |= {_PHONE_URL: "", _PHONE_TOKEN: ""}
                return
            try:
                self.answers |= self._pair(
                    PUBLIC_SERVER if typed.lower() in ("y", "yes") else typed
                )
                return
            except PounceError as error:
                self._refuse(BadInput(str(error)))

    def _refuse(self, error: PounceError) -> None:
        """A terminal asks again. A pipe's later answers would meet the wrong questions."""
        if not self._terminal.can_ask:
            raise type(error)(f"{error}\nNothing was written.") from None
        self._terminal.say(f"✗ {error}")

    def _pair(self, address: str) -> dict[str, str]:
        """An address with no topic in it gets a new one."""
        terminal, url = self._terminal, address
        with suppress(ValueError):
            url = address if urlsplit(address).path.strip("/") else pairing.new_topic(address)
        token = terminal.ask("Its access token [none]:", secret=True)
        answers = {_PHONE_URL: url, _PHONE_TOKEN: token}
        self._settings(answers)  # It refuses what is no address, or no token.

        def show() -> None:
            segno.make_qr(url).terminal(code := io.StringIO(), compact=True, border=2)
            terminal.say(
                *code.getvalue().splitlines(),
                url,
                "Keep that to yourself: whoever has it can approve trades.",
                "Subscribe to it in the ntfy app, and tap Test. Waiting (Ctrl-C skips this)…",
            )

        tapped, wait_s = False, _TAP_WAIT_S if terminal.can_ask else _PIPED_TAP_WAIT_S
        with suppress(KeyboardInterrupt):
            tapped = asyncio.run(pairing.is_tapped(Topic(url.rstrip("/"), token), show, wait_s))
        terminal.say("✓ Phone: the tap arrived." if tapped else "! Phone: no tap came. It is kept.")
        return answers

    def _ask(self, questions: tuple[_Question, ...]) -> dict[str, str]:
        answers = dict.fromkeys((each.name for each in questions), "")
        for each in questions:
            known = self.known[each.name].value if each.name in self.known else ""
            shown = f"keep {'it' if each.secret else known}" if known else each.unset
            typed = self._terminal.ask(f"{each.words} [{shown}]:", secret=each.secret)
            answers[each.name] = "" if typed == _CLEAR else typed or known
            if not answers[questions[0].name]:
                break
        return answers

    def _settings(self, answers: dict[str, str]) -> Settings:
        """A question that is still to come cannot fail this one."""
        asked = {each.name for _, questions in _STEPS for each in questions}
        others = {name: given for name, given in self.known.items() if name not in asked}
        answers = self.answers | answers
        others = {name: given for name, given in others.items() if name not in answers}
        if not self.broker_url(answers):
            others.pop(_BROKER_URL, None)
        typed = {name: Given(text, _TYPED) for name, text in answers.items() if text}
        return load_settings(others | typed)

    def broker_url(self, answers: dict[str, str]) -> str:
        """An address that `init` saved goes with the key that it was saved with."""
        url, key = self.known.get(_BROKER_URL), self.known.get(API_KEY)
        is_saved = url and url.source == str(config_path(self.known))
        is_left = is_saved and key and answers.get(API_KEY, key.value) != key.value
        return url.value if url and not is_left else ""

    def _report(self, findings: list[Diagnosis]) -> None:
        for each in findings:
            words = f"{each.check.capitalize()}: {each.detail.rstrip('.')}. {each.fix}".strip()
            if each.result == "missing" and each.check != "options level":
                raise BadInput(words)
            self._terminal.say(f"{'✓' if each.result == 'ok' else '!'} {words}")


def run(terminal: Terminal) -> None:
    setup = _Setup(terminal)
    path = config_path(setup.known)
    terminal.say(f"Enter takes what is in brackets, and {_CLEAR} clears it. Secrets do not show.")
    for check, questions in _STEPS:
        setup.step(check, questions)
    setup.offer_templates()
    setup.offer_phone()
    # Keys that were checked against a simulator must not be left to meet Alpaca's own hosts.
    url = setup.broker_url(setup.answers)
    if url and setup.answers[API_KEY]:
        setup.answers[_BROKER_URL] = url
        terminal.say(f"These keys are for {url}, so that address is saved with them.")
    elif not url and _BROKER_URL in setup.known:
        setup.answers[_BROKER_URL] = ""
        terminal.say(f"{_BROKER_URL} was for the old keys, so it is removed.")
    update_file(path, setup.answers)
    terminal.say(f"Wrote {path}, which only you can read.")
    for name, given in read_sources().items():
        if setup.answers.get(name, given.value) != given.value:
            terminal.say(f"! {name} is also in {given.source}, which wins. Remove it there.")
    terminal.say("", "Trying a decision on the latest quotes…")
    try:
        decisions = dry_run(Count(), None, terminal)
    except NothingToPropose as waiting:
        decisions = []
        terminal.say(str(waiting))
    except PounceError as error:
        raise PounceError(f"The settings are saved, but the dry run failed. {error}") from None
    lanes = ", ".join(load_settings(read_sources()).lanes)
    terminal.say(
        *(line for each in decisions for line in trades.outline(each)),
        "That was a dry run, and nothing is parked or sent. `propose` shows one in full.",
        "",
        f"Lanes on a paper account: {lanes}. POUNCE_LANES in {path} chooses others.",
        "`pounce-console doctor --trade` tries Alpaca's feeds, and one order of each kind.",
        "Next: `pounce-console` opens the console, and `pounce-console --no-ui` runs without it.",
        "A new paper account starts in shadow mode, and sends nothing until `shadow off`.",
    )
