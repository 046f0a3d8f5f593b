"""Compiling a search's kernels before its clock starts. On a first run, a second process does half of that."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.registry import stored_task
from formulasmith.formulas.compile_wait import before_first_compile
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.program import PRECISIONS, evaluate
from formulasmith.formulas.simd import WIDTH
from formulasmith.grammar.fingerprint import Probes

_QUICK = 0.02
"""The most seconds that a trial may take. A slower one is left out, and its kernels compile when first needed."""
_VARIED = 40
"""Enough episodes to take all of a simulator's code paths, which may depend on an episode's number of options."""


def shortened(task: Task, seconds: float) -> Task:
    """The same problem with episodes so short that a batch takes about `seconds`, if their length is a setting."""
    excess = task.cost() * task.batching.together / seconds
    if excess <= 1 or not task.duration:
        return task
    setting, value = task.duration
    with contextlib.suppress(FormulasmithError):  # Other settings may need longer episodes.
        return task.changed(**{setting: max(int(value / excess), min(value, 2))})
    return task


def _trials(task: Task) -> list[Callable[[], object]]:
    """Small jobs that between them call the kernels of a search, in the order in which it needs them."""
    if task.parts != (task,):
        return [trial for part in task.parts for trial in _trials(part)]
    formula, episodes = Policy(Formula.of(task.search_variables[0])), Episodes(0, "test", 0, 1)
    short = shortened(task, _QUICK / 200)
    policies = [formula, *(short.baselines[name].policy() for name in short.compared_baselines)]
    formulas, baselines = (
        [policy for policy in group if short.cost(policy) * short.batching.together < _QUICK]
        for group in (policies[:1], policies[1:])
    )
    if short.cost() * short.batching.together * _VARIED < _QUICK and short.batching.noise is None:
        episodes = episodes._replace(stop=_VARIED)
    trials: list[Callable[[], object]] = []
    for precision in PRECISIONS:
        if task.exact.cost < _QUICK and task.exact.covers(formula):
            trials.append(functools.partial(task.exact.outcomes, [formula], precision))
        trials += [
            functools.partial(short.play, group, episodes, precision, True)
            for group in (formulas, baselines)
            if group
        ]
    return trials


def _screen_once() -> None:
    formula, states = Formula.of("x"), {"x": np.zeros((1, WIDTH))}
    Probes(states).fingerprints([formula])
    evaluate(formula, states)


def load_kernels(task: Task) -> None:
    """Compile or load the kernels that a search of this task needs, by running small trials."""
    for trial in (_screen_once, *_trials(task)):
        trial()


def compile_kernels(task: Task, has_spare_core: bool) -> None:
    """Load the kernels, and start a second process to help if any needs compiling and a core is spare.

    That process runs the trials in reverse. The cache's locks keep the two from compiling the same kernel.
    """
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
        load_kernels(task)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    # A stored task refuses to run a user's code, so this process never does.
    problem = stored_task(json.loads(sys.stdin.buffer.readline()))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for step in reversed(_trials(problem)):
        step()
