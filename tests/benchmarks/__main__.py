"""Run benchmarks, each in a process and a folder of its own. docs/performance.md has the methods.

A benchmark is a module whose `measure` calls `rows.report`.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import msgspec

from tests.benchmarks import rows, tables

ROOT = Path(__file__).resolve().parents[2]
OUT = ROOT / ".bench"
MANUAL = ROOT / "docs" / "performance.md"
BEGIN, END = "<!-- `make bench-docs` writes from here -->", "<!-- to here -->"
USUAL = (
    *("verdict", "exits", "commands", "console", "history", "interfaces", "idle"),
    *("pricing", "risk", "scan", "spot", "lanes", "backtest", "validate", "replay", "faults"),
    *("ticket", "parsing", "transports", "simulator", "phone", "backup", "fetch"),
    *("long_backtest", "agreement"),
)
LONG = "soak", "noisy_fills", "templates"
_WITH_PEERS = ("pricing",)  # optionlab needs an older pandas than pounce is tested with
_PATIENCE_S = 1200
_OUTSIDE = "POUNCE_", "ALPACA_", "APCA_", "OPENAI_", "XAI_", "NO_COLOR", "COLUMNS", "LINES"

Results = dict[str, list[rows.Row]]


def run(name, scratch, env):
    """Its rows, and whether it ran to its end."""
    folder = Path(mkdtemp(dir=scratch))
    (found := folder / "rows.jsonl").touch()
    # A state folder of its own, so that `kill` finds no engine of the user's.
    own = {rows.ROWS: found, "POUNCE_HOME": folder / "home", "XDG_STATE_HOME": folder / "state"}
    python = OUT / "venv/bin/python" if name in _WITH_PEERS else sys.executable
    command = python, "-c", f"from tests.benchmarks.{name} import measure; measure()"
    code = None
    try:
        child = subprocess.Popen(
            command, cwd=folder, env=env | own, stdin=subprocess.DEVNULL, start_new_session=True
        )
    except FileNotFoundError:
        print(f"{python} is missing. `make bench-tools` installs it.", file=sys.stderr)
        return [], False
    try:
        with suppress(subprocess.TimeoutExpired):
            code = child.wait(None if name in LONG else _PATIENCE_S)
    finally:
        # Whatever it left running would slow the next.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    return msgspec.json.Decoder(rows.Row).decode_lines(found.read_bytes()), code == 0


def run_all(names, data, quick):
    env = {name: value for name, value in os.environ.items() if not name.startswith(_OUTSIDE)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program has its bytecode.
    env |= {"PYTHONPATH": ROOT, "OPENBLAS_NUM_THREADS": "1"}  # as the program itself runs
    results, failed = {}, []
    with TemporaryDirectory() as scratch:
        env |= {rows.DATA: data.resolve(), rows.QUICK: "1" * quick, rows.SHARED: scratch}
        for name in names:
            began = time.perf_counter()
            results[name], ended = run(name, scratch, env)
            failed += [] if ended else [name]
            took = f"{time.perf_counter() - began:.0f} s"
            print(f"{name}: {'done in' if ended else 'FAILED after'} {took}", flush=True)
    return results, failed


def stored():
    path = OUT / "results.json"
    return msgspec.json.decode(path.read_bytes(), type=Results) if path.exists() else {}


def store(results):
    """The benchmarks that did not run keep their earlier rows."""
    merged = stored() | results
    merged = {name: merged[name] for name in (*USUAL, *LONG) if name in merged}
    OUT.mkdir(exist_ok=True)
    (OUT / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(merged)))
    (OUT / "results.md").write_text(tables.whole(merged) + "\n")


def publish():
    results = stored()
    if missing := [name for name in USUAL if not results.get(name)]:
        sys.exit(f'Some figures are missing. Run `make bench ARGS="{" ".join(missing)}"`.')
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    machine = (
        f"Measured on {os.cpu_count()} cores ({next(names, platform.machine())}) "
        f"with Python {platform.python_version()}."
    )
    before, _, rest = MANUAL.read_text().partition(BEGIN)
    parts = before + BEGIN, machine, tables.manual(results), END + rest.partition(END)[2]
    MANUAL.write_text("\n\n".join(parts))


def main():
    parser = argparse.ArgumentParser("make bench ARGS=...", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"{', '.join(USUAL)}; and only if named, {', '.join(LONG)}",
    )
    add("--data", type=Path, metavar="FOLDER", help="real chains and bars")
    add("--quick", action="store_true", help="tiny samples, whose figures are not kept")
    add("--publish", action="store_true", help="only write the kept figures into the manual")
    given = parser.parse_args()
    if unknown := sorted(set(given.names) - {*USUAL, *LONG}):
        parser.error(f"there is no benchmark {unknown[0]}. Choose from {', '.join(USUAL + LONG)}")
    if given.data and not given.data.is_dir():
        parser.error(f"{given.data} is not a folder")
    if given.publish:
        return publish()
    data = given.data or ROOT.parent / "shared" / "data"
    results, failed = run_all(given.names or USUAL, data, given.quick)
    print(f"\n{tables.whole(results)}\n")
    if given.quick:
        print("A quick run: its figures mean little, and are not kept.")
    else:
        store(results | {name: [] for name in failed})
        print(f"Kept in {OUT / 'results.json'} and results.md.")
    return f"FAILED: {', '.join(failed)}. Their errors are above the table." if failed else None


if __name__ == "__main__":
    sys.exit(main())
