"""Failures that the operator reads. Each message names the cause and the fix."""

import msgspec

from engine.common.masking import masked

# What decoding bad JSON or MessagePack can raise. The last is for very deep nesting.
UNDECODABLE = msgspec.DecodeError, UnicodeDecodeError, RecursionError


class PounceError(Exception):
    """Something was refused or failed."""

    exit_code = 1

    def __str__(self) -> str:
        return masked(super().__str__())


class BadInput(PounceError):
    """A bad option, setting or file."""

    exit_code = 2


class NothingToPropose(PounceError):
    """A dry run's lane is waiting, as for a signal or a condition."""


class NoEngine(PounceError):
    """No engine is running, or it does not answer."""

    exit_code = 3
