import re
from functools import partial
from pathlib import Path

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from tests.console.driver import console
from tests.console.stand_in import StandIn


class Svg(SingleFileSnapshotExtension):
    file_extension = "svg"
    _write_mode = WriteMode.TEXT

    @classmethod
    def dirname(cls, *, test_location):
        return str(Path(__file__).parents[2] / "snapshots" / test_location.basename)

    def serialize(self, data, **_):
        """Without the ids that vary from run to run, or the web font that a viewer would fetch."""
        return re.sub(r"\s*@font-face \{[^}]*\}", "", re.sub(r"terminal-\d+-", "t", data))


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a busy machine, no notice clears and no slow engine counts as lost in mid-test."""
    monkeypatch.setattr("console.layout.NOTICE_S", 600)
    monkeypatch.setattr("console.feed.SILENCE_S", 600)


@pytest.fixture
def svg(snapshot):
    return snapshot.use_extension(Svg)


@pytest.fixture
def engine():
    return StandIn()


@pytest.fixture
def opened(engine, tmp_path):
    """Opens a console on the stand-in engine."""
    return partial(console, engine, tmp_path)
