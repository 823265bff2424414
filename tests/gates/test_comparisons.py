from decimal import Decimal
from random import Random

import pytest

from engine.common.figures import usd
from engine.domain.verdict import GateResult
from engine.gates.gate import Gate, Missing, at_most, below, fits, gate, pct, secs, whole
from tests.gates.cases import INF, NAN


def test_a_gate_takes_its_code_from_its_rule():
    def some_rule(case):
        return case

    assert gate("A title")(some_rule) == Gate("some_rule", "A title", some_rule, "")
    assert gate("A title", "a_key")(some_rule).key == "a_key"


def test_dollars_show_cents_only_under_a_hundred():
    amounts = 0, 0.5, -0.5, 99.99, 100, -1234.6, Decimal("12.5")
    assert " ".join(map(usd, amounts)) == "$0 $0.50 -$0.50 $99.99 $100 -$1,235 $12.50"


def test_other_units_are_short():
    assert (pct(3.0), pct(2.349), secs(59.6), whole(1200)) == ("3%", "2.3%", "60s", "1,200")
    assert (secs(599), secs(600)) == ("599s", "10m00s")


def test_at_most_passes_at_the_limit():
    assert at_most(1, 4, "it", pct) == GateResult(
        "pass", "it is 1%; at most 4% passes", "1% ≤ 4%", 1, 4, 0.75
    )
    assert at_most(4, 4, "it", pct) == GateResult(
        "pass", "it is 4%; at most 4% passes", "4% ≤ 4%", 4, 4, 0
    )
    assert at_most(5, 4, "it", pct) == GateResult(
        "deny", "it is 5%; at most 4% passes", "5% > 4%", 5, 4, -0.25
    )


def test_below_denies_at_the_limit():
    assert below(3, 4, "it", pct) == GateResult(
        "pass", "it is 3%; the limit is 4%", "3% < 4%", 3, 4, 0.25
    )
    assert below(4, 4, "it", pct) == GateResult(
        "deny", "it is 4%; the limit is 4%", "4% ≥ 4%", 4, 4, 0
    )


def test_rounding_never_makes_a_sentence_contradict_its_result():
    assert at_most(4.01, 4, "it", pct).reason == "it is just over 4%; at most 4% passes"
    assert below(3.99, 4, "it", pct).reason == "it is just under 4%; the limit is 4%"


def test_only_a_positive_limit_has_headroom():
    assert [at_most(0, limit, "it", pct).headroom for limit in (-1, 0, 0.5)] == [None, None, 1]


def test_a_value_or_limit_that_is_not_a_finite_number_is_missing():
    for compare in (at_most, below):
        for bad in (None, NAN, INF, -INF, Decimal("NaN")):
            with pytest.raises(Missing, match=r"^it$"):
                compare(bad, 4, "it", pct)
            with pytest.raises(Missing, match=r"^the limit on it$"):
                compare(1, INF, "it", pct)


def test_a_size_that_fills_the_cap_exactly_fits():
    assert fits(3, 200, 400, 1000, "risk") == GateResult(
        "pass", "risk is $1,000; at most $1,000 passes", "$1,000 ≤ $1,000", 1000, 1000, 0
    )


def test_a_size_over_the_cap_is_clamped_to_what_fits():
    reason = "risk would be $1,500 with 6 contracts; 3 fit in $1,000"
    assert fits(6, 200, 300, 1000, "risk") == GateResult(
        "clamp", reason, "6 → 3", 1500, 1000, -0.5, max_qty=3
    )
    assert fits(2, 200, 800, 1000, "risk").max_qty == 1


def test_when_not_one_fits_the_denial_is_about_one():
    assert fits(6, 200, 900, 1000, "risk") == GateResult(
        "deny", "risk is $1,100; at most $1,000 passes", "$1,100 > $1,000", 1100, 1000, 1 - 1.1
    )


def test_a_floats_last_bit_decides_nothing():
    assert fits(3, 0.1, 0, 0.3, "risk").result == "pass"
    assert fits(1, 0.8, 0, 0.1 + 0.7, "risk").result == "pass"
    assert fits(9, 0.1, 0.2, 0.3, "risk").max_qty == 1
    assert fits(1, 0.31, 0, 0.3, "risk").result == "deny"


def test_a_hedge_earns_no_room_under_a_cap():
    assert fits(5, -100, 1000, 1000, "risk").value == 1000
    assert fits(5, -100, 1001, 1000, "risk").result == "deny"


def test_no_amount_that_is_not_finite_fits():
    for bad in (NAN, INF, -INF):
        for amounts in ((bad, 0, 9), (1, bad, 9), (1, 0, bad)):
            with pytest.raises(Missing, match=r"risk$"):
                fits(1, *amounts, "risk")


def test_the_size_allowed_is_the_largest_that_fits_to_the_cent():
    random = Random(1)
    for _ in range(400):
        qty, unit, used = random.randint(1, 30), random.randint(1, 50_000), random.randint(0, 9999)
        cap = used + unit * random.randint(0, 30) + random.randint(-1, 1)
        finding = fits(qty, unit / 100, used / 100, cap / 100, "risk")
        allowed = {"pass": qty, "clamp": finding.max_qty, "deny": 0}[finding.result]
        assert allowed == max(min((cap - used) // unit, qty), 0)
