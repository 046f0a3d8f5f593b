"""Other forms of formulas, suggested by sympy in a process that can be killed: seven nodes can hang it."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

from formulasmith.formulas.formula import Formula
from formulasmith.formulas.parsing import parse

PATIENCE = 8.0
"""Seconds."""


@contextlib.contextmanager
def rephrasing(
    formulas: Sequence[Formula], variables: Sequence[str], identities: Mapping[str, Formula]
) -> Iterator[Callable[[], dict[Formula, list[Formula]]]]:
    """Start sympy, and give a function that waits for its suggestions. They may differ in value."""
    request = {
        "formulas": [str(formula) for formula in formulas],
        "variables": list(variables),
        "identities": {name: str(formula) for name, formula in identities.items()},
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

        def suggestions() -> dict[Formula, list[Formula]]:
            try:
                output = process.communicate(timeout=PATIENCE)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                output = process.communicate()[0]
            lines = output.split("\n")[:-1]
            return {
                f: [parse(text, variables) for text in json.loads(line)]
                for f, line in zip(formulas, lines, strict=False)
            }

        try:
            yield suggestions
        finally:
            process.kill()


def _answer(formulas: list[str], variables: list[str], identities: dict[str, str]) -> None:
    import sympy

    from formulasmith.formulas.symbolic import symbol

    written_out = {symbol(name): parse(text, variables).expr for name, text in identities.items()}
    ways = (
        lambda expr: expr,
        sympy.together,
        sympy.factor_terms,
        sympy.expand_mul,
        lambda expr: sympy.logcombine(expr, force=True),
        lambda expr: sympy.expand_mul(expr.subs(written_out)),
        lambda expr: expr.subs({long: short for short, long in written_out.items()}),
    )
    for text in formulas:
        found = set()
        for way in ways:
            # sympy fails in many ways on valid input, and each costs only one suggestion.
            with contextlib.suppress(Exception):
                found.add(str(parse(str(Formula.from_sympy(way(parse(text, variables).expr))), variables)))
        print(json.dumps(sorted(found)), flush=True)


if __name__ == "__main__":
    _answer(**json.loads(sys.argv[1]))
