"""Work on every core."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ProcessPoolExecutor, wait
from functools import partial
from multiprocessing.context import BaseContext
from typing import TypeVar, cast

T = TypeVar("T")
R = TypeVar("R")

_MOST_WORKERS = 8  # each holds its own copy of numpy and scipy
_POLL_S = 0.1

Progress = Callable[[float], None]  # It is given the share that is done.
# In a worker: each task's share done, and last a flag by which the parent stops them all.
_shares: MutableSequence[float] = []


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(allowed or 1, _MOST_WORKERS)


def can_fork() -> bool:
    """A forked worker starts at once. Any other imports everything again, which takes a second.

    Polars has threads of its own, which Python does not count.
    """
    return sys.platform == "linux" and threading.active_count() == 1 and "polars" not in sys.modules


def pool_of(workers: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(workers, _context(), _begin)


def in_order(work: Callable[[T], R], tasks: Iterable[T], workers: int) -> Iterator[R]:
    """With no workers, it is done in this process. Few results wait in memory at any time."""
    if not workers:
        yield from map(work, tasks)
        return
    with pool_of(workers) as pool:
        waiting: deque[Future[R]] = deque()
        for task in tasks:
            waiting.append(pool.submit(work, task))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def together(work: Callable[[T, Progress], R], tasks: Sequence[T], progress: Progress) -> list[R]:
    """Long tasks, with a process for each. If one fails, or on Ctrl+C, the others stop."""
    if len(tasks) == 1:
        return [work(tasks[0], progress)]
    context = _context()
    shares = cast("MutableSequence[float]", context.RawArray("d", len(tasks) + 1))
    with ProcessPoolExecutor(len(tasks), context, _begin, (shares,)) as pool:
        try:
            futures = [pool.submit(partial(_reporting, work, n, x)) for n, x in enumerate(tasks)]
            while True:
                done, running = wait(futures, _POLL_S, FIRST_EXCEPTION)
                results = [each.result() for each in futures if each in done]
                if not running:
                    return results
                progress(sum(shares) / len(tasks))
        finally:
            shares[-1] = 1


def _reporting(work: Callable[[T, Progress], R], place: int, task: T) -> R:
    def progress(share: float) -> None:
        if _shares[-1]:
            raise KeyboardInterrupt
        _shares[place] = share

    return work(task, progress)


def _context() -> BaseContext:
    # Each worker has a core to itself, so BLAS threads would only fight over them.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    return multiprocessing.get_context("fork" if can_fork() else "spawn")


def _begin(shares: MutableSequence[float] | None = None) -> None:
    global _shares
    _shares = shares or []
    # The work makes many short-lived objects and few cycles, so looking often for those is wasted.
    gc.set_threshold(50_000)
    # Ctrl+C is for the parent to act on, or each worker would print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """If that is killed, a pool's workers would otherwise wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
