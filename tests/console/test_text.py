import unicodedata
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.common import figures
from engine.common.text import plain


@given(st.text(st.characters()))
def test_plain_text_holds_nothing_that_a_terminal_acts_on(raw):
    shown = plain(raw)
    assert not {unicodedata.category(char) for char in shown} & {"Cc", "Cf", "Cs", "Zl", "Zp"}
    assert plain(shown) == shown


def test_escapes_are_spelt_out_and_ordinary_text_is_left_alone():
    assert plain("\x1b]0;x\x07\x9b\u202e\ud800\ta") == r"\x1b]0;x\x07\x9b\u202e\ud800 a"
    assert plain("[b]売り × é[/b]") == "[b]売り × é[/b]"
    assert plain("a\r\nb\x00", keep_lines=True) == "a\nb\\x00"


@pytest.mark.parametrize(
    ("form", "value", "reads"),
    [
        (figures.money, 1752.4, "$1,752"),
        (figures.money, -84, "-$84"),
        (figures.signed_money, 84, "+$84"),
        (figures.signed_money, -0.4, "$0"),
        (figures.price, -0.62, "0.62cr"),
        (figures.price, 0.41, "0.41db"),
        (figures.price, -0.0, "0.00"),
        (figures.percent, 3.14, "3.1%"),
        (figures.signed_percent, 0.41, "+0.41%"),
        (figures.duration, -3, "0.0s"),
        (figures.duration, 9.96, "10s"),
        (figures.duration, 59.6, "1m00s"),
        (figures.duration, 19_020, "5h17m"),
        (figures.duration, 223_200, "2d14h"),
        (figures.new_york, datetime(2026, 1, 6, 15, 42, 7, tzinfo=UTC), "Tue 10:42:07"),
    ],
)
def test_formats(form, value, reads):
    assert form(value) == reads
    assert form(None) == "–"
