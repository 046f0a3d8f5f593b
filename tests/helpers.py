import ast
import contextlib
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from formulasmith import Formula, problem
from formulasmith.formulas.operators import OPERATORS

EXAMPLES = Path(__file__).parent.parent / "examples"
STORED_RUNS = Path(__file__).parent / "search" / "stored_runs"
NAMES = ("mean", "std", "n", "t")
CONSTANTS = st.sampled_from([0.0, 1.0, -1.0, 2.0, 0.5, -3.0, 0.1 + 0.2, 1e-7, 1e22, 700.0])
UNARY = st.sampled_from([op for op in OPERATORS.values() if op.arity == 1])
BINARY = st.sampled_from([op for op in OPERATORS.values() if op.arity == 2])

formulas = st.recursive(
    st.one_of(st.sampled_from(NAMES), CONSTANTS).map(Formula.of),
    lambda smaller: st.one_of(
        st.builds(Formula.of, UNARY, smaller), st.builds(Formula.of, BINARY, smaller, smaller)
    ),
    max_leaves=9,
)

SMALL_BUDGETS = {
    "search.finishing._LEAST_WORK": 0.5,
    "search.evolution.SHORTEST_GENERATION": 0.02,
    "search.evolution.SEEDING_SHARE": 0.01,
    "search.evolution._MOST_SEEDING_TREES": 3000,
    "search.rounds.FIRST_ROUND_WORK": 0.5,
    "api.subjects._TUNING_WORK": 0.1,
    "api.stresses.SECONDS_A_SCENARIO": 0.01,
    "explain.inspection._WORK": 0.1,
    "explain.figures._CURVE_WORK": 0.03,
}


@contextlib.contextmanager
def small_budgets():
    """For tests of what is done, and not of how well. sympy's process, which takes a second, is not started."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SMALL_BUDGETS.items():
            patch.setattr(f"formulasmith.{name}", value)
        patch.setattr("formulasmith.formulas.rephrasing._asking", _no_answers)
        yield


@contextlib.contextmanager
def _no_answers(questions, variables, patience):
    yield lambda: [[]] * len(questions)


def imported(source):
    module = types.ModuleType("exported")
    tree = ast.parse(source.encode(), feature_version=(3, 10))  # Exports run on older versions than ours.
    exec(compile(tree, "exported.py", "exec"), vars(module))  # noqa: S102
    return module


def agrees(result, value, error=0.0):
    """Within four standard errors, counting the reference's own."""
    return abs(result.value - value) <= 4 * (result.stderr**2 + error**2) ** 0.5 + 1e-9


def plain_return(policy, step, state, horizon, discount):
    total = 0
    for time in range(horizon):
        state, reward, *done = step(np.array(state, float), policy.act(state))
        total += discount**time * reward
        if any(done):
            break
    return total


HEADER = "experiment,variant,impressions,clicks\n"
CLEAN = HEADER + "one,A,12000,1300\none,B,11500,90\ntwo,A,800,8\ntwo,B,900,0\n"


def read(text, name="log.csv", **options):
    with open(name, "w", encoding=options.get("encoding", "utf-8"), newline="") as file:
        file.write(text)
    return problem(name, **options)
