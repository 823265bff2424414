"""What a process loads is most of a short command's time, and of an engine's memory."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("code", "unneeded"),
    [
        (
            "import console.cli.commands, console.cli.report, engine.report.page, "
            "engine.app.export, engine.analysis.stored_data",
            {"numpy", "polars", "pydantic"},
        ),
        ("import engine.settings.catalog", {"numpy", "polars"}),
        ("from engine.strategies.indicators import sma; assert sma([1, 3], 2) == 2", {"polars"}),
    ],
)
def test_large_libraries_load_only_where_they_are_used(code, unneeded):
    command = sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not unneeded.intersection(loaded)
