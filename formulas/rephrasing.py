"""Questions for sympy, asked in a process that can be killed: seven nodes can hang it."""

import contextlib
import faulthandler
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.variables import Variables


@contextlib.contextmanager
def _asking(
    questions: Sequence[tuple[Formula, str]],
    variables: Variables,
    patience: float,
) -> Iterator[Callable[[], list[list[Formula]]]]:
    """Start sympy, and give a function that waits for its answers. Those that come too late are empty.

    `patience` is in multiples of the time that sympy takes to load, so a slow machine gets the same answers.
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
    """Other forms of each formula. They may differ in value."""
    return _asking([(formula, "") for formula in formulas], variables, patience=30)


def limits(
    formula: Formula, growing: Sequence[str], variables: Variables
) -> contextlib.AbstractContextManager[Callable[[], list[list[Formula]]]]:
    """For each growing variable, the formula's limit if it is finite. It must be checked."""
    return _asking([(formula, name) for name in growing], variables, patience=10)


def _answer(
    questions: list[tuple[str, str]], variables: list[str], identities: dict[str, str], patience: float
) -> None:
    began = time.monotonic()
    import sympy

    from formulasmith.formulas.symbolic import symbol

    # This watchdog needs no GIL, which sympy may hold for good in one huge power.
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
