"""Mutation testing: python -m tests.mutation gates|risk|execution

mutmut makes the mutants, of every function and with none excluded. Each is tried in a fork of
one pytest process, against the tests that run the changed statement, until one fails. A mutant
that makes a test run for ever has been noticed too. The test that killed each one is kept in
.bench, and is tried first the next time.
"""

import argparse
import gc
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import coverage
import pytest

from tests.mutation.mutants import ROOT, apply, clear_caches, loaded_functions, mutants_of

# The source that is mutated, and the tests that are tried on it.
TARGETS = {
    "gates": (["engine/gates/*.py"], ["tests/gates"]),
    "risk": (["engine/domain/payoff.py"], ["tests/domain", "tests/gates"]),
    "execution": (
        ["engine/execution/*.py"],
        ["tests/execution", "tests/monitor", "tests/events/test_splits_with_assignments.py"],
    ),
}
PYTEST = ("-q", "--tb=no", "--assert=plain", "-pasyncio", "-pno:cacheprovider")
# A test hangs once it has had this many times its usual CPU time, and this much more.
HANG_TIMES, HANG_CPU_S = 4, 0.5
HANG_WALL_S = 60


@dataclass(frozen=True)
class Baseline:
    """What a test does with no mutation."""

    cpu_s: float
    lines: dict[str, frozenset[int]]  # by file


class Run:
    """The pytest plugin that takes the place of its loop over the tests."""

    def __init__(self, paths, mutants, killers, budget_s):
        self.paths, self.mutants, self.killers, self.budget_s = paths, mutants, killers, budget_s
        self.results = {}  # each mutant's key, and the test that killed it or None
        self.forked = False

    def pytest_runtest_makereport(self, call):
        if self.forked and call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            os._exit(1)

    def pytest_runtestloop(self, session):
        global run  # The workers have it from the fork.
        run, self.config = self, session.config
        if session.testsfailed:
            raise session.Interrupted("The tests could not be collected.")
        self.items = {each.nodeid: each for each in session.items}
        # A test of each file runs here, so that no fork has to import what they use.
        for _, items in groupby(session.items, lambda each: each.path):
            self.test(next(items).nodeid)
        self.functions = loaded_functions(self.paths)
        gc.freeze()
        fork = multiprocessing.get_context("fork")
        with fork.Pool() as pool:
            self.baselines = dict(zip(self.items, pool.map(baseline, self.items, 8), strict=True))
        for test in [test for test, each in self.baselines.items() if each is None]:
            print(f"\n{test} fails with no mutation, and is left out.")
            del self.baselines[test]
        by_function = groupby(self.mutants, lambda each: (each.path, each.function))
        with fork.Pool() as pool:
            for results in pool.imap_unordered(try_all, [list(each) for _, each in by_function]):
                self.results |= results
                print(f"\rTried {len(self.results):,}.", end="", file=sys.stderr, flush=True)
        return True

    def test(self, name):
        clear_caches(self.paths)
        self.config.hook.pytest_runtest_protocol(item=self.items[name], nextitem=None)

    def in_fork(self, work):
        """Whether `work` ended with no test failing, and the last thing that it said."""
        with tempfile.TemporaryDirectory() as folder:
            said = Path(folder) / "said"
            if not (child := os.fork()):
                status = 2
                try:
                    self.forked = True
                    self.config._tmp_path_factory._basetemp = Path(folder)
                    self.config.pluginmanager.unregister(name="terminalreporter")
                    work(lambda value: said.write_text(json.dumps(value)))
                    status = 0
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(status)
            passed = os.waitpid(child, 0)[1] == 0
            return passed, json.loads(said.read_text()) if said.exists() else None

    def likeliest_first(self, path):
        """Quick tests of the lines in this file that few others run."""
        runs = Counter(line for each in self.baselines.values() for line in each.lines[path])

        def promise(test):
            found = self.baselines[test]
            return sum(1 / runs[line] for line in found.lines[path]) / (found.cpu_s + 0.02)

        return sorted(self.baselines, key=promise, reverse=True)

    def killer_of(self, mutant, tests):
        def work(say):
            apply(mutant, self.functions[mutant.path, mutant.first_line])
            for test in tests:
                say(test)
                limit_s = HANG_TIMES * self.baselines[test].cpu_s + HANG_CPU_S
                signal.setitimer(signal.ITIMER_PROF, limit_s)
                signal.alarm(HANG_WALL_S)
                self.test(test)
                if time.process_time() > self.budget_s:
                    return

        passed, last = self.in_fork(work)
        # One that could not be applied ran no test, and counts as a survivor.
        return None if passed else last


def baseline(test):
    def work(say):
        measure = coverage.Coverage(data_file=None, include=[f"{ROOT}/{p}" for p in run.paths])
        measure.set_option("run:disable_warnings", ["no-data-collected"])
        with measure.collect():
            began_s = time.process_time()
            run.test(test)
            cpu_s = time.process_time() - began_s
        data = measure.get_data()
        say((cpu_s, {each: data.lines(str(ROOT / each)) or [] for each in run.paths}))

    passed, said = run.in_fork(work)
    if not passed:
        return None
    return Baseline(said[0], {path: frozenset(lines) for path, lines in said[1].items()})


def try_all(mutants):
    """The mutants of one function. A test that killed one is likely to kill the next."""
    path, results, kills = mutants[0].path, {}, Counter()
    ranked = run.likeliest_first(path)
    for mutant in mutants:
        tests = [t for t in ranked if not run.baselines[t].lines[path].isdisjoint(mutant.lines)]
        earlier = run.killers.get(mutant.key)
        tests.sort(key=lambda test: (test != earlier, -kills[test]))
        results[mutant.key] = killer = run.killer_of(mutant, tests) if tests else None
        kills[killer] += 1
    return results


def report(mutants, killers):
    by_file = defaultdict(list)
    for mutant in mutants:
        by_file[mutant.path].append(mutant.key in killers)
        if mutant.key not in killers:
            print(mutant.change)
    by_file["In all"] = [each.key in killers for each in mutants]
    for name, killed in by_file.items():
        print(f"{name}: {sum(killed)} of {len(killed)} killed ({sum(killed) / len(killed):.1%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--files", nargs="+", help="mutate only these")
    parser.add_argument("--tests", nargs="+", help="try only these")
    parser.add_argument("--survivors", action="store_true", help="keep the last run's kills")
    parser.add_argument(
        "--seconds",
        type=float,
        default=float("inf"),
        help="call a mutant a survivor after this much CPU time, which can only lower the result",
    )
    args = parser.parse_args()
    os.chdir(ROOT)
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    patterns, tests = TARGETS[args.target]
    paths = args.files or [str(p) for each in patterns for p in sorted(Path().glob(each))]
    mutants = [each for path in paths for each in mutants_of(path)]
    record = ROOT / ".bench" / f"mutation-{args.target}.json"
    killers = json.loads(record.read_text()) if record.exists() else {}
    tried = [each for each in mutants if not (args.survivors and each.key in killers)]
    print(f"Trying {len(tried):,} mutants.", flush=True)
    plugin = Run(paths, tried, killers, args.seconds)
    status = pytest.main([*PYTEST, *(args.tests or tests)], [plugin])
    killers = {key: test for key, test in (killers | plugin.results).items() if test}
    record.parent.mkdir(exist_ok=True)
    record.write_text(json.dumps(killers))
    if status:
        raise SystemExit(status)
    report(mutants, killers)


if __name__ == "__main__":
    main()
