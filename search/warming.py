"""Compiling a search's kernels before its clock starts. On a first run, a second process does half of that."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable

from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.registry import stored_task
from formulasmith.formulas.compile_wait import before_first_compile
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.program import PRECISIONS

_QUICK = 0.02
"""Seconds. A slower trial is left out, and its kernels are compiled when they are first needed."""


def _trials(task: Task) -> list[Callable[[], object]]:
    """Small jobs that between them call the kernels of a search, in the order in which it needs them."""
    formula, one = Policy(Formula.of(task.search_variables[0])), Episodes(0, "train", 0, 1)
    baselines = [task.baselines[name].policy() for name in task.compared_baselines]
    is_quick = sum(map(task.cost, baselines)) * task.batching.together < _QUICK
    trials: list[Callable[[], object]] = []
    for precision in PRECISIONS:
        trials.append(functools.partial(task.play, [formula], one, precision, True))
        if task.exact.cost < _QUICK and task.exact.covers(formula):
            trials.append(functools.partial(task.exact.outcomes, [formula], precision))
        if is_quick:
            trials.append(functools.partial(task.play, baselines, one, precision, True))
    return [*trials, task.best_possible]


def warm_up(task: Task, first: Callable[[], object], has_spare_core: bool) -> None:
    """The other process starts from the far end. The cache's locks keep the two from compiling the same kernel."""
    with contextlib.ExitStack() as stack:

        def start_other() -> None:
            silent, command = subprocess.DEVNULL, [sys.executable, "-P", "-m", __name__]
            with contextlib.suppress(OSError):
                other = subprocess.Popen(
                    command, bufsize=0, stdin=subprocess.PIPE, stdout=silent, stderr=silent
                )
                stack.enter_context(other)
                stack.callback(other.kill)
                assert other.stdin
                other.stdin.write(task.model_dump_json().encode() + b"\n")

        if has_spare_core:
            stack.enter_context(before_first_compile(start_other))
        for trial in (first, *_trials(task)):
            trial()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    # A stored task refuses to run a user's code, so this process never does.
    problem = stored_task(json.loads(sys.stdin.buffer.readline()))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for step in reversed(_trials(problem)):
        step()
