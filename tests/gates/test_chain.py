import re
from dataclasses import replace
from datetime import date
from decimal import Decimal
from random import Random

import pytest

from engine.common.errors import BadInput
from engine.domain.company_event import CompanyEvent
from engine.domain.intent import Intent, RolledPosition
from engine.domain.spot import SpotHolding
from engine.domain.structure import Structure
from engine.domain.verdict import GateCheck, GateResult
from engine.gates.chain import (
    CLOSE_GATES,
    STANDING_GATES,
    check,
    entry_gates,
    run_gates,
    run_standing,
)
from engine.gates.gate import AccountContext, Gate
from engine.pricing.surface import Surface
from engine.settings.loading import policy_of
from engine.trading.decide import judge
from tests.gates import bought, outright
from tests.gates.cases import (
    CALLS,
    CONDOR,
    INF,
    NAN,
    case,
    denied_by,
    held,
    legs,
    past_exit,
    unknown,
)
from tests.pricing import markets

GATES = entry_gates(case().strategy)
CONDITIONAL = case().strategy.model_copy(update={"when": ("price > 1",)})
EVERY_GATE = tuple(
    dict.fromkeys(
        (
            *(g for each in (CONDITIONAL, *policy_of().strategies) for g in entry_gates(each)),
            *CLOSE_GATES,
            *entry_gates(CONDITIONAL, case(intent={"position": RolledPosition(1, (), 1)}).intent),
        )
    )
)
CODES = [gate.code for gate in EVERY_GATE]


def test_a_sound_trade_passes_at_the_size_asked():
    for changes in ({}, CALLS, CONDOR):
        verdict = run_gates(case(**changes))
        assert (verdict.qty, verdict.objection) == (2, "")


def test_every_gate_runs_although_the_first_denies():
    verdict = run_gates(case(market_open=False, margin_usd=99))
    assert [(each.code, each.title) for each in verdict.checks] == [
        (gate.code, gate.title) for gate in GATES
    ]
    assert denied_by(verdict) == ["market_open", "economic_ev"]
    assert (verdict.qty, verdict.objection) == (0, "Market open: the market is closed")


def test_the_standing_gates_say_the_same_with_no_candidate():
    subject = case(orders_today=500)
    account = AccountContext(subject.lane, subject.portfolio, subject.policy)
    assert run_standing(account).checks == run_gates(subject).checks[: len(STANDING_GATES)]


def test_the_tightest_clamp_sets_the_size_and_is_named():
    verdict = run_gates(case(qty=50, options_buying_power_usd=Decimal(1300)))
    assert len(verdict.clamps) > 3
    assert verdict.qty == 3
    assert verdict.objection.startswith("Buying power: ")


def test_a_gate_that_cannot_work_out_its_answer_denies():
    for error in (ZeroDivisionError("x"), KeyError("x"), ValueError("x")):

        def broken(_, error=error):
            raise error

        reason = f"its inputs make no sense ({error!r})"
        assert check(Gate("code", "Title", broken), case()) == GateCheck(
            "code", "Title", GateResult("deny", reason, "not known")
        )


def test_a_gate_with_a_key_runs_only_for_a_strategy_that_sets_it_even_to_zero():
    def runs(code, **keys):
        return code in [gate.code for gate in entry_gates(case(keys=keys).strategy)]

    assert [runs("reentry_quality", reentries_per_day=n) for n in (None, 0)] == [False, True]
    assert [runs("conditions", when=when) for when in ((), ("price > 1",))] == [False, True]


def test_a_gate_that_is_run_without_its_limit_denies():
    keys = "score", "reward_risk", "stock_spread_pct", "gap_pct", "carry_pct", "max_qty"
    by_key = {gate.key: gate for gate in EVERY_GATE}
    for key in (*keys, "open_interest"):
        assert bought.found(by_key[key], keys={key: None}) == unknown("its limit")
    calls = case(**CALLS, keys={"rebound_pct": None})
    assert check(by_key["rebound_pct"], calls).finding == unknown("its limit")


def test_a_missing_input_only_delays_a_trade_that_could_not_be_priced():
    assert run_gates(case(economics=None)).delayed
    priced = run_gates(case(**CALLS, day_return=None))
    assert (denied_by(priced), priced.delayed) == (["call_rebound_risk"], False)


@pytest.mark.parametrize("edge", ["require", "warn"])
def test_quotes_that_are_missing_delay_a_trade_whichever_gates_read_them(edge):
    dividend = {"SPY": (CompanyEvent(date(2026, 6, 10), "ex-dividend", 0.01),)}
    unquoted = CALLS | {"quotes": {}, "economics": None}
    verdict = run_gates(case(**unquoted, events=dividend, spread_edge=edge))
    assert {each.finding.reason for each in verdict.denials} <= {
        f"{what} is not known"
        for what in (
            "the quote of SPY 12 Jun 610 C",
            "a fit of this expiry's quotes",
            "the cost of trading",
        )
    }
    assert verdict.delayed


def test_no_figure_that_is_not_finite_lets_a_trade_through():
    floats = "spot day_return margin_usd friction_usd fees_usd account_age_s monitor_age_s"
    floats += " day_start_usd day_peak_usd week_start_usd peak_usd"
    for bad in (NAN, INF, -INF):
        spoiled = [{name: bad} for name in floats.split()]
        spoiled += [
            {name: Decimal(bad)}
            for name in ("worst_price", "equity_usd", "options_buying_power_usd")
        ]
        spoiled += [{"exposures": (held(bad),)}, {"exposures": (held(1, up_usd=bad),)}]
        for changes in spoiled:
            verdict = run_gates(case(**CONDOR, **changes))
            assert (verdict.qty, len(verdict.checks)) == (0, len(GATES)), changes


def test_whatever_size_is_allowed_breaks_no_cap_and_one_more_would():
    random, clamped = Random(7), 0
    for _ in range(60):
        equity, funds = random.randint(15_000, 300_000), random.randint(100, 20_000)
        book = tuple(held(random.randint(0, equity // 30), name) for name in ("SPY", "QQQ"))
        subject = case(
            qty=random.randint(1, 20),
            exposures=book,
            options_buying_power_usd=Decimal(funds),
            equity_usd=Decimal(equity),
            **dict.fromkeys(
                ("day_start_usd", "day_peak_usd", "week_start_usd", "peak_usd"), equity
            ),
        )
        spy, both = book[0].risk.max_usd, sum(each.risk.max_usd for each in book)
        rooms = equity * 0.04 - spy, equity * 0.06 - both, funds
        most = max(min(equity * 0.02 // 420, min(rooms) // 410), 0)
        assert run_gates(subject).qty == min(most, subject.proposal.qty)
        clamped += 0 < most < subject.proposal.qty
    assert clamped > 20


def test_thirty_dollars_for_470_passes_every_operational_gate_and_fails_the_economic_one():
    jumpy = markets.merton(0.15, jumps_a_year=1, jump_mean=-0.1, jump_deviation=0.08)
    market = markets.market(jumpy, dtes=(3,), bars=markets.steady_bars(0.2))
    surface, subject = Surface(market, markets.RATE), case(now=markets.NOW, entry_slip_pct=0)

    def judged(*names):
        intent = replace(subject.intent, legs=legs(*names, expiry="260604"))
        built, verdict = judge("spread", intent, surface, subject.portfolio, subject.policy)
        return built.proposal, verdict

    (spread, verdict), (next_down, _) = judged("-P590", "+P585"), judged("-P585", "+P580")
    assert (spread.short_delta, next_down.short_delta) == pytest.approx((0.15, 0.08), abs=0.01)
    assert (spread.natural, spread.max_loss_usd) == (Decimal("-0.30"), 470)
    assert spread.economics.break_even_win == pytest.approx(0.94)
    assert denied_by(verdict) == ["economic_ev"]
    assert verdict.denials[0].finding.value < 0
    assert verdict.objection.startswith("Expected value: pays $30.00 for an expected $3")


RICH = Surface(markets.market(markets.flat(0.16), dtes=(2, 7, 14)), markets.RATE, 0.8)


def test_exact_legs_are_built_and_gated_as_the_selectors_that_chose_them_are():
    subject = case(now=markets.NOW)
    around = RICH, subject.portfolio, subject.policy
    chosen, verdict = judge("spread", subject.intent, *around)
    exact = Intent("SPY", Structure.PUT_SPREAD, legs=chosen.proposal.legs)
    named, same = judge("spread", exact, *around)
    assert verdict.qty > 0
    assert (named.proposal, same.qty) == (chosen.proposal, verdict.qty)
    assert [each.code for each in same.checks] == [gate.code for gate in GATES]


@pytest.mark.parametrize(
    ("names", "expiry", "code"),
    [
        (("-P590",), "260608", "defined_risk"),
        (("-P590", "+P575"), "260608", "within_intent"),
        (("-P590", "+P582"), "260608", "max_loss_cap"),
        (("+P590", "-P585"), "260608", "within_intent"),
    ],
)
def test_exact_legs_meet_the_strategys_limits(names, expiry, code):
    subject = case(now=markets.NOW)
    exact = Intent("SPY", Structure.PUT_SPREAD, legs=legs(*names, expiry=expiry))
    _, verdict = judge("spread", exact, RICH, subject.portfolio, subject.policy)
    assert code in denied_by(verdict)


@pytest.mark.parametrize(("ratios", "code"), [((2, 1), "defined_risk"), ((1, 2), "within_intent")])
def test_a_ratio_spread_is_not_passed_as_a_vertical(ratios, code):
    subject, (short, long) = case(now=markets.NOW), legs("-P590", "+P585", expiry="260608")
    uneven = replace(short, ratio=ratios[0]), replace(long, ratio=ratios[1])
    exact = Intent("SPY", Structure.PUT_SPREAD, legs=uneven)
    _, verdict = judge("spread", exact, RICH, subject.portfolio, subject.policy)
    assert code in denied_by(verdict)


def test_a_roll_is_refused_with_the_reason():
    subject = case(intent={"action": "roll"})
    built, verdict = judge("spread", subject.intent, RICH, subject.portfolio, subject.policy)
    assert (built.abstained, verdict.qty) == ("no order can be built to roll a position", 0)


def test_an_unknown_lane_is_an_error_and_takes_no_other_lanes_rules():
    subject = bought.case("nobodys")
    with pytest.raises(BadInput, match="no lane nobodys"):
        judge(subject.lane, subject.intent, RICH, subject.portfolio, subject.policy)
    with pytest.raises(BadInput, match="no lane nobodys"):
        run_gates(subject)


class Watched:
    """A policy that notes which of its settings are read."""

    def __init__(self, policy, read):
        self.policy, self.read = policy, read

    def __getattr__(self, name):
        if name in ("daily_target_usd", "entry_quote_age_s"):
            return lambda given: getattr(type(self.policy), name)(self, given)
        self.read.add(name)
        return getattr(self.policy, name)

    def strategy(self, lane):
        return WatchedStrategy(self.policy.strategy(lane), self.read)

    def share_pct(self, lane):
        return self.strategy(lane).share_pct


class WatchedStrategy:
    def __init__(self, strategy, read):
        self.strategy, self.read = strategy, read

    def __getattr__(self, key):
        if key in type(self.strategy).model_fields and key not in ("name", "structure", "at"):
            self.read.add(key)
        return getattr(self.strategy, key)


def settings_read_by(gate):
    history = {"SPY": (1, 2, 3) * 10}
    everything_on = case(
        exposures=(held(1),),
        returns=history,
        exits_today=(past_exit(), past_exit("stop_loss", underlying="QQQ")),
        day_peak_usd=105_000,
        daily_target_lock=True,
        above_auto_approve="clamp",
        **CONDOR,
    )
    now, read = everything_on.portfolio.now, set()
    stake = SpotHolding(1, "spot", "BTC/USD", 1, Decimal(1), now, False, None)
    spot = outright.case(stopped_at={"BTC/USD": now}, stakes={"BTC/USD": stake})
    for subject in everything_on, bought.case("mean_reversion"), bought.case("breakout"), spot:
        if gate in (*entry_gates(subject.strategy), *(CLOSE_GATES if subject is spot else ())):
            gate.rule(replace(subject, policy=Watched(everything_on.policy, read)))
    if gate.code in ("roll_price", "cost_basis"):
        roll = case(intent={"position": RolledPosition(1, (), 1)})
        gate.rule(replace(roll, policy=Watched(roll.policy, read)))
    return read


def test_each_gate_states_its_rule_for_the_manual_and_names_the_settings_that_it_reads():
    for gate in EVERY_GATE:
        assert settings_read_by(gate) <= set(re.findall(r"`(\w+)`", gate.rule.__doc__)), gate.code
    assert len(set(CODES)) == len(CODES)
