"""Equivalent forms and limits from sympy, which runs in a process that can be killed: seven nodes can hang it."""

import contextlib
import faulthandler
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

lazy import sympy

from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.variables import Variables
lazy from formulasmith.formulas.symbolic import symbol


@contextlib.contextmanager
def _asking(
    questions: Sequence[tuple[Formula, str]],
    variables: Variables,
    patience: float,
) -> Iterator[Callable[[], list[list[Formula]]]]:
    """Start sympy, and yield a function that waits for its answers: a list of formulas for each question.

    A question is a formula and the variable in which to take its limit, or "" to ask for equivalent forms. Answers
    that come too late are empty. `patience` is the time limit, in multiples of the time that sympy takes to load,
    so that a slow machine gets the same answers.
    """
    request = {
        "questions": [(str(formula.expand()), growing) for formula, growing in questions],
        "variables": list(variables),
        "identities": {name: found.identity for name, found in variables.items() if found.identity},
        "patience": patience,
    }
    # -P keeps the working directory off the path; the hash seed fixes the order of sympy's sets.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, json.dumps(request)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env={**os.environ, "PYTHONHASHSEED": "0"},
    ) as process:

        def answers() -> list[list[Formula]]:
            output = process.communicate()[0]
            found = [
                [parse(text, variables) for text in json.loads(line)] for line in output.split("\n")[:-1]
            ]
            return found + [[]] * (len(questions) - len(found))

        try:
            yield answers
        finally:
            process.kill()


def rephrasing(
    formulas: Sequence[Formula], variables: Variables
) -> contextlib.AbstractContextManager[Callable[[], list[list[Formula]]]]:
    """Ask sympy, in the background, for other forms of each formula. Their values may differ from the original's."""
    return _asking([(formula, "") for formula in formulas], variables, patience=30)


def limits(
    formula: Formula, growing: Sequence[str], variables: Variables
) -> contextlib.AbstractContextManager[Callable[[], list[list[Formula]]]]:
    """Ask sympy, in the background, for the formula's limit as each variable in `growing` tends to infinity.

    Only finite limits come back, and the caller must check them.
    """
    return _asking([(formula, name) for name in growing], variables, patience=10)


def _answer(
    questions: list[tuple[str, str]], variables: list[str], identities: dict[str, str], patience: float
) -> None:
    """Print one line of JSON for each question. This runs in the child process."""
    began = time.monotonic()
    symbol("x")  # This first use imports sympy, and the time that takes is the unit of `patience`.
    # This watchdog works without the GIL, which sympy may hold indefinitely while it computes one huge power.
    faulthandler.dump_traceback_later(patience * (time.monotonic() - began), exit=True)
    written_out = {symbol(name): parse(text, variables).expr for name, text in identities.items()}
    forms: list[Callable[[Any], Any]] = [
        lambda expr: expr,
        sympy.together,
        sympy.factor_terms,
        sympy.expand_mul,
        lambda expr: sympy.logcombine(expr, force=True),
        lambda expr: sympy.expand_mul(expr.subs(written_out)),
        lambda expr: expr.subs({long: short for short, long in written_out.items()}),
    ]

    def limit(name: str) -> Callable[[Any], Any]:
        return lambda expr: sympy.limit(expr.subs(written_out), symbol(name), sympy.oo)

    for text, growing in questions:
        found = set()
        for way in [limit(growing)] if growing else forms:
            # sympy fails in many ways on valid input, and each costs only one answer.
            with contextlib.suppress(Exception):
                found.add(str(parse(str(Formula.from_sympy(way(parse(text, variables).expr))), variables)))
        print(json.dumps(sorted(found)), flush=True)


if __name__ == "__main__":
    _answer(**json.loads(sys.argv[1]))
