import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.files import MARKET_FILES, OTHER_FILES
from tests.fuzz.replies import REPLIES
from tests.fuzz.running import RUNNING
from tests.fuzz.text import TEXT

_SEEDS = {
    **dict.fromkeys((*MARKET_FILES, *TEXT[:3]), 200),
    **dict.fromkeys((*TEXT[3:], *REPLIES), 20),
    **dict.fromkeys(OTHER_FILES, 5),
    **dict.fromkeys(RUNNING[:2], 4),
    **dict.fromkeys(RUNNING[2:], 1),
}


@pytest.mark.parametrize("target", _SEEDS)
def test_damaged_input_is_read_or_refused_and_never_crashes(target, tmp_path):
    for seed in range(_SEEDS[target]):
        (folder := tmp_path / str(seed)).mkdir()
        target(random.Random(seed), folder)


def test_a_case_that_runs_into_a_cap_is_a_fault_with_its_seed():
    """In another process, since one that has threads must not fork."""
    script = """
import re
from tests.fuzz.caps import MEMORY_BYTES, fuzz
[large] = fuzz(lambda *_: bytes(MEMORY_BYTES), 7, seconds=0)
[endless] = fuzz(lambda *_: re.match("(a*)*b", "a" * 99), 8, seconds=0, case_s=0.1)
print(large.seed, large.fault, endless.seed, endless.fault)
"""
    command, root = (sys.executable, "-c", script), Path(__file__).parents[2]
    said = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    assert said == "7 MemoryError() 8 it took over 0.1 s\n"
