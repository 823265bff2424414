"""A quicker start, and a quicker end."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Modules live for ever, so searching them for garbage only slows the start, and later
    lengthens each full collection, during which no exit is sent and no key is answered."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def short_command() -> Iterator[None]:
    """A command makes many objects and few cycles, and ends soon. So it seldom searches for
    garbage, and not at all as Python exits."""
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.freeze()
