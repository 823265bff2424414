"""The `pounce-console` program.

Each path imports only what it uses, and only when it is taken: the console must start its engine
before anything else loads, and `kill` must not wait for a table library.
"""

import io
import os
import signal
import sys
from collections.abc import Sequence

from console.cli.loading import loading, short_command
from console.cli.options import parse_run
from engine.app.run_options import RunOptions
from engine.common.errors import PounceError
from engine.common.text import plain

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    # Pricing's matrices are small, so more threads would only spin against the console's core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except PounceError as error:
        print(plain(str(error), keep_lines=True), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(plain(f"{error.filename or 'pounce'}: {error.strerror or error}."), file=sys.stderr)
        return PounceError.exit_code
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(plain(f"A fault in pounce: {type(error).__name__}: {error}"), file=sys.stderr)
        print("To see where, run it again with PYTHONDEVMODE=1.", file=sys.stderr)
        return PounceError.exit_code
    return 0


def _dispatch(argv: Sequence[str]) -> None:
    run = parse_run(argv)
    if run is None:
        with loading():
            from console.cli.commands import run_command
        with short_command():
            run_command(argv)
    elif run.no_ui:
        _run_headless(run.options)
    else:
        from console.cli.launch import open_console

        open_console(run, argv)


def _run_headless(options: RunOptions) -> None:
    """`--no-ui`: the engine in the foreground."""
    import asyncio

    # Until the engine listens for it, there is nothing to wind down.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with loading():
        from engine.app.plan import make_plan

        plan = make_plan(options)
        from engine.app.runtime import run
    asyncio.run(run(plan))
