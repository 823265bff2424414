"""Runs a target's cases under a cap on time and on memory."""

import faulthandler
import logging
import os
import random
import resource
import signal
import tempfile
import time
import traceback
from contextlib import chdir
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

CASE_S = 20
MEMORY_BYTES = 2 * 2**30


class Case(NamedTuple):
    seed: int
    cpu_s: float
    where: str = ""  # of its fault, if it has one
    fault: str = ""


class _Logged(logging.Handler):
    """The engine survives a fault in one of its loops, and logs it."""

    fault = None

    def emit(self, record):
        if record.exc_info:
            self.fault = self.fault or record.exc_info[1]


def _run_case(target, seed, folder):
    logging.root.handlers = [logged := _Logged()]
    os.environ.update(POUNCE_HOME=f"{folder}/home", XDG_STATE_HOME=f"{folder}/state")
    began = time.process_time()
    try:
        target(random.Random(seed), Path(folder))
    except BaseException as raised:  # A panic in Polars is no Exception.
        fault = logged.fault or raised
        frames = traceback.extract_tb(fault.__traceback__)
        ours = [x for x in frames if {"engine", "console"} & {*Path(x.filename).parts}] or frames
        where = f"{ours[-1].filename}:{ours[-1].lineno}"
        return Case(seed, time.process_time() - began, where, f"{fault!r:.160}")
    return Case(seed, time.process_time() - began)


def _run_cases(target, first_seed, seconds, case_s, pipe):
    """In a process of its own, which a cap may end at any moment."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    # It prints where the case is, and the signal then ends the process, even inside C code.
    faulthandler.register(signal.SIGALRM, all_threads=False, chain=True)
    for seed in count(first_seed):
        signal.setitimer(signal.ITIMER_REAL, case_s)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            pipe.send(_run_case(target, seed, folder))
        if time.process_time() >= seconds:
            break
    signal.alarm(0)


def fuzz(target, first_seed, seconds, case_s=CASE_S):
    """Cases for so many seconds of CPU, or up to one that ends its process."""
    context, cases = get_context("fork"), []
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_run_cases, args=(target, first_seed, seconds, case_s, theirs))
    child.start()
    theirs.close()
    try:
        while True:
            cases.append(ours.recv())
    except EOFError:
        child.join()
    if child.exitcode:
        timed_out = child.exitcode == -signal.SIGALRM
        cause = f"it took over {case_s} s" if timed_out else "it crashed, or ran out of memory"
        cases.append(Case(first_seed + len(cases), 0, "its process ended", cause))
    return cases
