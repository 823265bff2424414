from datetime import timedelta

from engine.domain.conditions import Value
from engine.domain.verdict import GateResult
from engine.gates.conditions import conditions as gate
from engine.gates.conditions import unmet
from tests.gates.cases import NOW, case, found, said


def read(price=600, iv_rank=40, age_s=0, symbol="SPY"):
    at = NOW - timedelta(seconds=age_s)
    values = {symbol: {"price": Value(price, at), "iv_rank": Value(iv_rank, at)}}
    return {"keys": {"when": ("price > 500", "iv_rank > 30")}, "values": values}


def test_when_all_hold_each_is_shown_with_its_value():
    assert found(gate, **read()) == GateResult(
        "pass", "price > 500: it is 600; iv_rank > 30: it is 40", "2 of 2 hold"
    )


def test_one_that_fails_denies_and_is_the_only_one_shown():
    assert found(gate, **read(iv_rank=30)) == GateResult(
        "deny", "iv_rank > 30: it is 30", "1 of 2 hold"
    )


def test_a_value_is_good_for_ten_minutes():
    assert found(gate, **read(age_s=600)).result == "pass"
    old = found(gate, **read(age_s=601))
    assert (old.result, old.brief) == ("deny", "0 of 2 hold")
    assert "its last reading is too old" in old.reason


def test_another_symbols_values_do_not_count():
    other = found(gate, **read(symbol="QQQ"))
    assert (other.result, other.brief) == ("deny", "0 of 2 hold")
    assert "it is not read yet" in other.reason


def test_a_roll_need_not_meet_them():
    assert said(gate, intent={"action": "roll"}, **read(price=1)) == (
        "n/a: a roll continues a trade, so the entry conditions do not apply"
    )


def test_a_lane_waits_on_those_that_failed_at_their_last_reading_however_old():
    subject = case(**read(iv_rank=20, age_s=3600))
    [failed] = unmet("SPY", subject.portfolio, subject.strategy)
    assert failed.text == "iv_rank > 30: it is 20"
    unread = unmet("QQQ", subject.portfolio, subject.strategy)
    assert [each.known for each in unread] == [False, False]
