import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.common.errors import BadInput
from engine.domain.policy import Policy
from engine.settings.fields import Settings
from engine.settings.loading import describe, load_settings, policy_of
from engine.settings.sources import Given, data_folder, read_sources, secrets_in

SECRET = "s3cr3t-never-shown"
KEYS = {"ALPACA_API_KEY": "PKEY-never-shown", "ALPACA_SECRET_KEY": SECRET}


def sources(**values):
    return {name: Given(value, "environment") for name, value in values.items()}


def shown(given):
    return {view.name: view for view in describe(load_settings(given), given)}


def refusal(**values):
    with pytest.raises(BadInput) as caught:
        load_settings(sources(**values))
    return str(caught.value)


@pytest.fixture
def stored():
    home = Path(os.environ["POUNCE_HOME"])
    home.mkdir()
    return home / "config.env"


def test_the_environment_beats_dot_env_which_beats_the_data_folder(monkeypatch, stored):
    stored.write_text("POUNCE_DTE_MIN=3\nPOUNCE_DTE_MAX=30\nPOUNCE_MAX_WIDTH=3")
    Path(".env").write_text("POUNCE_DTE_MAX=20\nPOUNCE_MAX_WIDTH=2")
    monkeypatch.setenv("POUNCE_MAX_WIDTH", "1")
    views = shown(read_sources())
    names = "POUNCE_DTE_MIN", "POUNCE_DTE_MAX", "POUNCE_MAX_WIDTH"
    found = [(views[name].value, views[name].source) for name in names]
    assert found == [("3", str(stored)), ("20", str(Path(".env").absolute())), ("1", "environment")]


def test_a_parent_folders_dot_env_is_not_read(monkeypatch):
    Path(".env").write_text("POUNCE_AUTO_APPROVE_USD=5000")
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert load_settings(read_sources()).auto_approve_usd == 0


def test_dot_env_can_move_the_data_folder_but_the_data_folder_cannot(monkeypatch, tmp_path):
    monkeypatch.delenv("POUNCE_HOME")
    Path(".env").write_text("POUNCE_HOME=elsewhere")
    assert data_folder(read_sources()) == tmp_path / "elsewhere"
    Path("elsewhere").mkdir()
    Path("elsewhere/config.env").write_text("POUNCE_HOME=further")
    with pytest.raises(BadInput, match="POUNCE_HOME cannot be set in"):
        read_sources()


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfPOUNCE_UNDERLYINGS=spy,iwm\r\n",
        b"export POUNCE_UNDERLYINGS = 'SPY, IWM'  # mine",
        b'not a setting at all\nOTHER=1\npounce_underlyings="SPY IWM"',
    ],
)
def test_a_file_reads_the_same_however_it_is_typed(content):
    Path(".env").write_bytes(content)
    assert load_settings(read_sources()).strategy("spread").symbols == ("SPY", "IWM")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f'A=1\n\nALPACA_SECRET_KEY="{SECRET}\n'.encode(), "Line 3 of"),
        (b"POUNCE_SHADOW", "Line 1 of"),
        (b"POUNCE_SHADOW: true", "Line 1 of"),
        ("POUNCE_SHADOW=true".encode("utf-16"), "Save it as UTF-8"),
        (b"#" * (1024 * 1024 + 1), "over 1 MiB"),
    ],
    ids=["open quote", "no value", "colon", "UTF-16", "huge"],
)
def test_a_file_that_cannot_be_understood_is_never_passed_over(content, message):
    Path(".env").write_bytes(content)
    with pytest.raises(BadInput, match=message) as caught:
        read_sources()
    assert SECRET not in str(caught.value)


def test_a_virtualenv_named_dot_env_sets_nothing():
    Path(".env").mkdir()
    assert set(read_sources()) == {"POUNCE_HOME"}


def test_empty_values_are_unset(monkeypatch):
    Path(".env").write_text("ALPACA_API_KEY=\nPOUNCE_SHADOW=\nPOUNCE_DTE_MAX=9")
    monkeypatch.setenv("POUNCE_DTE_MAX", " ")
    settings = load_settings(read_sources())
    assert (settings.alpaca_api_key, settings.shadow, settings.strategy("spread").dte_max) == (
        None,
        None,
        9,
    )


def test_every_secret_setting_is_known_by_its_name():
    kinds = {name: str(each.annotation) for name, each in Settings.model_fields.items()}
    names = [f"POUNCE_{name}".upper() for name, kind in kinds.items() if "SecretStr" in kind]
    assert len(names) > 9
    assert set(secrets_in(sources(**{name: name for name in names}))) == set(names)


def test_alpacas_own_names_for_the_keys_work(monkeypatch):
    Path(".env").write_text("ALPACA_API_KEY=older\nALPACA_SECRET_KEY=older")
    monkeypatch.setenv("APCA_API_KEY_ID", "id")
    monkeypatch.setenv("APCA_API_SECRET_KEY", "secret")
    assert load_settings(read_sources()).secrets == ["id", "secret"]


@pytest.mark.parametrize("name", KEYS)
def test_one_key_without_the_other_is_an_error(name):
    message = refusal(**{name: SECRET})
    assert message.startswith(f"{name} is set but")
    assert SECRET not in message


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("POUNCE_SHADDOW", "POUNCE_SHADOW"),
        ("POUNCE_AUTO_APPROVE", "POUNCE_AUTO_APPROVE_USD"),
        ("POUNCE_ALPACA_API_KEY", "ALPACA_API_KEY"),
    ],
)
def test_a_misspelt_name_suggests_the_right_one(typed, meant):
    assert refusal(**{typed: "1"}).endswith(f"Did you mean {meant}?")


@pytest.mark.parametrize(
    "url",
    [
        "http://broker.invalid:80",
        "http://127.0.0.1.broker.invalid:80",
        "http://127.0.0.1:80@broker.invalid",
        "http://localhost:80/path",
        "http://127.0.0.1:99999",
        "127.0.0.1:80",
    ],
)
def test_the_brokers_address_can_only_be_loopback(url):
    assert "loopback" in refusal(POUNCE_ALPACA_URL=url)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("POUNCE_AUTO_APPROVE_USD", "nan"),
        ("POUNCE_AUTO_APPROVE_USD", "-1"),
        ("POUNCE_LLM_TIMEOUT_S", "inf"),
        ("POUNCE_SHADOW", "maybe"),
        ("POUNCE_LANES", "spread,../lottery"),
        ("POUNCE_LANES", ","),
        ("POUNCE_PROFILE", "bold"),
        ("POUNCE_FIRST_LOOK", "09:45Z"),
        ("POUNCE_DTE_MIN", "15"),
    ],
)
def test_a_bad_value_is_one_line_that_names_its_setting(name, value):
    message = refusal(**{name: value})
    assert name in message
    assert "\n" not in message


def test_secrets_are_never_shown():
    given = sources(**KEYS, POUNCE_LLM_API_KEY=SECRET)
    seen = [shown(given), load_settings(given), given, load_settings(given).policy]
    seen.append(refusal(**KEYS | {"ALPACA_SECRET_KEY": f"{SECRET} x"}))
    seen.append(refusal(POUNCE_LLM_BASE_URL=f"https://me:{SECRET}@model.invalid/v1"))
    assert "never-shown" not in repr(seen)


def test_a_setting_beats_the_profile_which_beats_the_default():
    given = sources(POUNCE_PROFILE="Tournament", POUNCE_TRADE_RISK_PCT="3")
    policy = load_settings(given).policy
    assert type(policy) is Policy
    assert policy == policy_of(profile="tournament", trade_risk_pct=3)
    assert shown(given)["POUNCE_SIZING"].source == "profile"


def test_each_default_as_shown_can_be_typed_back():
    defaults = {name: view.default for name, view in shown({}).items() if view.default}
    assert load_settings(sources(**defaults)).model_dump() == load_settings({}).model_dump()


@given(st.sampled_from(sorted(shown({}))), st.text(min_size=1))
def test_any_text_in_any_setting_is_taken_or_refused_in_words(name, value):
    try:
        assert name in shown(sources(**KEYS | {name: value}))
    except BadInput as error:
        assert name in str(error)
