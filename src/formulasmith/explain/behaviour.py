"""A formula's monotonicity and limits, found by evaluating it at probes, which are sample states of its problem."""

from collections.abc import Sequence

import numpy as np

from formulasmith.evaluate.core.probes import EDGE_ROWS
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.printing import rounded
from formulasmith.formulas.program import evaluate


def written_out(formula: Formula, task: Task) -> Formula:
    """Return the formula with user-defined operators expanded, and derived variables replaced by their identities."""
    identities = {name: parse(found.identity) for name, found in task.variables.items() if found.identity}
    # One identity may use a variable that has another.
    return formula.expand().substitute(identities).substitute(identities)


def trends(formula: Formula, task: Task) -> list[str]:
    """Return a sentence for each variable, which says whether the formula rises or falls with it at the probes."""
    states, plain, lines = task.probes(256, 0).states, written_out(formula, task), []
    if rewritten := [name for name in formula.expand().variables if name not in plain.variables]:
        lines.append(f"The next lines treat {' and '.join(rewritten)} as following from the other variables.")
    before = evaluate(plain, states)
    for name in plain.variables:
        after = evaluate(plain, task.raised(states, name))
        with np.errstate(invalid="ignore"):
            slack = 1e-11 * np.abs(before)
            up, down = int((after > before + slack).sum()), int((after < before - slack).sum())
        if up and down:
            lines.append(
                f"It is not monotone in {name}: it rises with it at {100 * up / (up + down):.3g}% of the sample "
                "states where it changes."
            )
        elif up or down:
            lines.append(
                f"It {'rises' if up else 'falls'} with {name}, "
                f"and never {'falls' if up else 'rises'}, at {before.size:,} sample states."
            )
        else:
            lines.append(f"It does not depend on {name}.")
    return lines


def limit_lines(
    formula: Formula, task: Task, growing: Sequence[str], from_sympy: Sequence[Sequence[Formula]]
) -> list[str]:
    """Return a sentence for each variable in `growing`, on the formula's limit as that variable tends to infinity.

    `from_sympy` has candidate limits for each variable. One is reported only if it agrees with the numerical values.
    """
    plain, lines = written_out(formula, task), []
    states = {name: values[EDGE_ROWS:] for name, values in task.probes(64, 0).states.items()}
    for name, claims in zip(growing, from_sympy, strict=True):
        far = np.array([evaluate(plain, states | {name: np.array(size)}) for size in (1e20, 1e40, 1e80)])
        lines.append(f"As {name} grows and the rest is held, {_limit(far, claims, states, task)}.")
    return lines


def _limit(far: Array, claims: Sequence[Formula], states: dict[str, Array], task: Task) -> str:
    """Describe a limit from `far`, the formula's values at three ever larger values of one variable."""
    if np.isnan(far).all():
        return "it becomes undefined"
    with np.errstate(invalid="ignore"):
        for claim in claims:
            if np.allclose(evaluate(claim, states), far[-1], rtol=1e-4, atol=1e-6):
                short = claim.with_constants(map(rounded, claim.constants))
                return f"it tends to {short.written_for(task.variables).pretty}"
        if np.allclose(far[-2], far[-1], rtol=1e-6, atol=1e-9) and np.isfinite(far).all():
            return "it settles at a finite value"
        for sign, word in ((1, "rises"), (-1, "falls")):
            steps = np.diff(sign * far, axis=0)
            if (((steps[1] >= 0.9 * steps[0]) & (steps[0] > 0)) | (sign * far[-1] == np.inf)).all():
                return f"it {word} without bound"
    return "what it does depends on the other variables"
