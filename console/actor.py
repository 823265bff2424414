"""Who the audit trail says acted."""

import getpass
from contextlib import suppress

from engine.common.text import plain


def actor(surface: str) -> str:
    user = "unknown"
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    return plain(f"{user} via {surface}")
