"""Fuzz every parser, under a cap on time and memory: python -m tests.fuzz [--seconds N]

A target takes one damaged input through a parser and what uses its result. A clear refusal is a
pass. Any other exception is a fault, and so is a case that runs into a cap.
"""

import argparse
import sys

from tests.fuzz.caps import fuzz
from tests.fuzz.files import MARKET_FILES, OTHER_FILES
from tests.fuzz.replies import REPLIES
from tests.fuzz.running import RUNNING
from tests.fuzz.stored import STORED
from tests.fuzz.text import TEXT

TARGETS = {x.__name__: x for x in (*TEXT, *MARKET_FILES, *OTHER_FILES, *STORED, *REPLIES, *RUNNING)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of CPU, for each target")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--target", choices=TARGETS, action="append")
    given = parser.parse_args()
    found = 0
    for name in given.target or TARGETS:
        cases = fuzz(TARGETS[name], given.first_seed, given.seconds)
        faults = {each.where: each for each in reversed(cases) if each.fault}
        slowest = max(cases, key=lambda each: each.cpu_s)
        print(
            f"{name}: {len(cases):,} cases, slowest {slowest.cpu_s:.2f} s (seed {slowest.seed}), "
            f"{len(faults)} faults",
            flush=True,
        )
        for each in faults.values():
            print(f"  {each.where}: seed {each.seed}: {each.fault}", flush=True)
        found += len(faults)
    return int(found > 0)


if __name__ == "__main__":
    sys.exit(main())
