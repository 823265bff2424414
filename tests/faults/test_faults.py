import json
import re
from dataclasses import replace
from decimal import Decimal

import pytest

from console.cli import main
from engine.brokers.alpaca import Alpaca
from engine.domain.client_id import ClientId
from engine.domain.order import Order
from engine.domain.policy import BUILT_IN
from engine.domain.position import Position
from engine.execution.balances import Balances
from engine.execution.gateway import OrderGateway
from engine.execution.latches import Latches
from engine.execution.recovery import Recovery
from engine.faults import campaign, operator, scenario
from engine.faults.campaign import run_scenario, run_seed, sum_up
from engine.faults.spot_scenario import SpotScenario
from engine.faults.strategy_scenario import EveryLaneScenario
from engine.ledger.ledger import Ledger
from engine.market.mark_checks import MarkChecks
from engine.market.market_time import MarketTime
from engine.market.quote_checks import QuoteChecks
from engine.monitor import rules
from engine.simulator.exchange import SimExchange
from engine.simulator.misreports import BALANCES
from tests.e2e.shell import Shell

SPOT_SEEDS, OPTION_SEEDS = range(0, 120, 4), [seed for seed in range(120) if seed % 4 in (1, 2)]


class BuiltInLanes(EveryLaneScenario):
    """With no random strategy, so that a seed does not change when the draw does."""

    drawn = 0


def caught(words, seeds, kind=scenario.FaultScenario):
    return any(words in text for seed in seeds for text in run_scenario(kind, seed).violations)


def test_a_run_that_raises_is_a_violation_of_its_own_seed():
    class Broken(scenario.FaultScenario):
        async def _trade(self, rounds):
            raise ValueError("no strikes")

    assert caught("the run raised ValueError('no strikes')", [1], Broken)


def test_a_dozen_seeds_break_no_promise_and_are_not_idle():
    runs = list(map(run_seed, range(12)))
    report = sum_up(runs)
    assert report.violations == []
    assert report.orders >= report.runs and report.faults >= 3 * report.runs
    assert report.runs_with_every_lane == 2 and report.runs_by_lane["manual"] == 4
    assert report.orders_by_lane.keys() >= {*BUILT_IN, "random", "manual"}
    assert sum(each.took_effect for each in report.operator_actions.values()) >= 4
    assert {"assigned early", "wheel begun"} <= report.runs_by_event.keys()


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(700516, id="two positions in one coin paid different fee rates"),
        pytest.param(700698, id="a sale fell between two replies while all balances were wrong"),
        pytest.param(700797, id="an assignment fell between two replies beside a withdrawal"),
    ],
)
def test_a_seed_that_found_a_fault_is_clean(seed):
    assert not run_seed(seed, every_lane=True).violations


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(800591, id="a part of a covered call is being closed"),
        pytest.param(901918, id="a kill follows a part of a roll to an earlier expiry"),
    ],
)
def test_nothing_holds_up_the_close_before_expiry(seed):
    assert not run_seed(seed).violations


def test_a_seed_with_every_lane_on_replays_exactly():
    def trace():
        run = run_seed(6, every_lane=True)
        assert run.orders
        return re.sub(r"pounce-(faults-\w+|[0-9a-f]{8})", "", "\n".join(run.trace))

    assert trace() == trace()


def forget_to_write(monkeypatch):
    flush = Ledger.flush

    async def unless_sending(ledger):
        if not any("sending" in str(values) for _, values in ledger._queue.values()):
            await flush(ledger)
        else:
            ledger.dirty.clear()

    monkeypatch.setattr(Ledger, "flush", unless_sending)


def ignore_the_kill_file(monkeypatch):
    monkeypatch.setattr(Latches, "read", lambda latches: {})

    async def kill(world, process, actions):
        world.kill_switch.set("from another shell")

    monkeypatch.setattr(operator, "act", kill)  # so that few seeds are needed


def lose_a_cent(monkeypatch):
    updated = Order.updated

    def rounded(order, seen):
        price = seen.filled_price and round(seen.filled_price, 1)
        return updated(order, replace(seen, filled_price=price))

    monkeypatch.setattr(Order, "updated", rounded)


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        (forget_to_write, "before it was on disk"),
        (ignore_the_kill_file, "while halted"),
        (lose_a_cent, "P&L is"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, words):
    plant(monkeypatch)
    assert caught(words, OPTION_SEEDS)


def overlook_the_fee(monkeypatch):
    monkeypatch.setattr("engine.execution.reconciler.read_fees", lambda *given: given[:2])


def sell_what_was_bought(monkeypatch):
    """Past the authorization, which would stop it anywhere earlier."""
    submit = Alpaca.submit

    def with_the_fee(alpaca, request):
        more = 1 if request.opening else Decimal("1.0025")
        return submit(alpaca, replace(request, qty=round(request.qty * more, 9)))

    monkeypatch.setattr(Alpaca, "submit", with_the_fee)


def leave_a_hundredth(monkeypatch):
    def sellable(position, qty):
        spared = position.entered_qty / Decimal(100)
        return position.asset.fit(min(qty, position.qty - spared)) if position.asset else qty

    monkeypatch.setattr(Position, "sellable", sellable)


def rest_no_stop(monkeypatch):
    monkeypatch.setattr("engine.execution.broker_stops.stop_requests", lambda *_: [])
    monkeypatch.setattr(scenario, "_STOP_RETRY_S", 0)


def watch_no_stop(monkeypatch):
    monkeypatch.setattr(rules, "EXIT_RULES", ())


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        (overlook_the_fee, "the ledger has"),
        (sell_what_was_bought, " sells "),
        (leave_a_hundredth, "too much to be dust"),
        (rest_no_stop, "has stops at the broker on 0"),
        (watch_no_stop, "far below its stop"),
    ],
)
def test_a_bug_planted_in_the_spot_lane_is_caught(monkeypatch, plant, words):
    plant(monkeypatch)
    assert caught(words, SPOT_SEEDS, SpotScenario)


def test_a_bought_option_that_is_never_sold_is_caught(monkeypatch):
    monkeypatch.setattr(rules, "EXIT_RULES", ())
    monkeypatch.setattr(scenario, "_LANE_SETS", [("mean_reversion",)])
    monkeypatch.setattr(scenario, "_DOWNTIMES", ["expiry day"])
    assert caught("still held near its expiry", OPTION_SEEDS)


def only(monkeypatch, *kinds):
    """So that few seeds are needed."""
    inject = scenario.FaultScenario._inject
    monkeypatch.setattr(scenario, "_LANE_SETS", [("spread",)])
    monkeypatch.setattr(scenario, "_DOWNTIMES", ["none"])
    monkeypatch.setattr(
        scenario.FaultScenario, "_inject", lambda self, _: all(inject(self, k) for k in kinds)
    )


def size_on_any_equity(monkeypatch):
    monkeypatch.setattr(scenario, "FIGURES", {"wrong balances": inflate})
    monkeypatch.setattr(Balances, "check", unchecked)
    only(monkeypatch, "wrong balances")


def inflate(world):
    if not world.balances_wrong_until:
        world.balances_wrong_until = world.clock.now()
        world.sim.misreports.balances(world.clock.now(), 3.8, 600, BALANCES)


async def unchecked(balances, reported, holdings):
    return reported, holdings


def count_a_transfer_as_a_loss(monkeypatch):
    monkeypatch.setattr("engine.monitor.baselines._after_transfer", lambda marks, *_: marks)
    only(monkeypatch, "transfer")


def believe_any_price(monkeypatch):
    monkeypatch.setattr(QuoteChecks, "_ignoring", lambda *_: [])
    monkeypatch.setattr(MarkChecks, "_denies", lambda *_: False)
    only(monkeypatch, "wrong underlying price")


def believe_any_clock(monkeypatch):
    async def confirmed(*_):
        return True

    monkeypatch.setattr(MarketTime, "_confirmed", confirmed)
    only(monkeypatch, "wrong clock")


def recover_nothing(monkeypatch):
    async def run(recovery, known):
        return known

    monkeypatch.setattr(Recovery, "run", run)
    monkeypatch.setattr(scenario, "_LEDGER_FATES", ["deleted"])
    only(monkeypatch)


def number_every_order_alike(monkeypatch):
    def next_id(gateway, position, purpose):
        number = 1 if purpose == "entry" else len(position.orders) + 1
        return str(ClientId(gateway._ledger.id, position.id, purpose, number))

    monkeypatch.setattr(OrderGateway, "next_id", next_id)
    only(monkeypatch)


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        (size_on_any_equity, "of true equity allows"),
        (count_a_transfer_as_a_loss, "a breaker tripped"),
        (believe_any_price, "does not bear out"),
        (believe_any_clock, "on a wrong clock"),
        (recover_nothing, "the broker holds"),
        (number_every_order_alike, "was used before"),
    ],
)
def test_a_wrong_figure_that_is_believed_or_a_lost_owner_is_caught(monkeypatch, plant, words):
    plant(monkeypatch)
    assert caught(words, OPTION_SEEDS[:20])


def test_an_exit_that_the_broker_takes_twice_is_caught(monkeypatch):
    fill = SimExchange.fill

    def twice(exchange, order, qty, prices):
        fill(exchange, order, qty, prices)
        if not order.ticket.legs[0].opening:
            for (symbol, change), price in zip(
                order.ticket.changes(qty).items(), prices, strict=True
            ):
                exchange._book.move(order.fills[-1].at, "fill", symbol, change, price, order.id)

    monkeypatch.setattr(SimExchange, "fill", twice)
    only(monkeypatch)
    assert caught("than was held", OPTION_SEEDS[:10])


def test_the_command_reports_as_json():
    done = Shell().run("sim", "faults", "--runs", 1, "--first-seed", 100, "--every-lane", "--json")
    report = json.loads(done.stdout)
    assert (report["runs"], report["runs_with_every_lane"], report["violations"]) == (1, 1, [])
    assert report["faults"] == sum(report["faults_by_kind"].values())


def test_the_command_names_every_seed_that_failed_and_names_it_once(monkeypatch, capsys):
    run = run_seed(1)
    runs = [replace(run, seed=seed, violations=["first", "again"] * 15) for seed in range(700, 730)]
    monkeypatch.setattr(campaign, "outcomes", lambda *_: runs)
    assert main(["sim", "faults"]) == 1
    listed = re.findall(r"^ *(7\d\d)  (\w+)$", capsys.readouterr().out, re.MULTILINE)
    assert listed == [(str(each.seed), "first") for each in runs]
