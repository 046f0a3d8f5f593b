"""Formulas as the interpreter's tokens, and their values on arrays of states."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.formulas.interpreter import (
    CONSTANT,
    FIRST_VARIABLE,
    MIXED,
    OPCODES,
    Array,
    Programs,
    allocate,
    lay_out,
    run,
)
from formulasmith.formulas.jit import kernel
from formulasmith.formulas.simd import WIDTH, load, store
from formulasmith.formulas.tree import Node, Tree

PRECISIONS = {"single": np.float32, "double": np.float64}
_STATES_AT_ONCE = 512


def whole_lanes(count: int) -> int:
    """`count` rounded up to a multiple of the SIMD width."""
    return -(-count // WIDTH) * WIDTH


def encode(formulas: Sequence[Tree], variables: Sequence[str]) -> Programs:
    """The formulas as the interpreter's tokens. `variables[i]` is read from row i of the simulator's memory."""
    codes: dict[Node, int] = {name: FIRST_VARIABLE + row for row, name in enumerate(variables)}
    codes.update(OPCODES.items())
    trees = [formula.expand().nodes for formula in formulas]
    nodes = list(itertools.chain.from_iterable(trees))
    return Programs(
        np.array([CONSTANT if type(node) is float else codes[node] for node in nodes], np.int64),
        np.array([node if type(node) is float else 0.0 for node in nodes], np.float64),
        np.array([0, *itertools.accumulate(map(len, trees))], np.int64),
    )


def evaluate(formula: Tree, states: Mapping[str, Array], precision: str = "double") -> Array:
    """The formula's value at each state. The arrays of `states` broadcast against each other."""
    columns = np.broadcast_arrays(*states.values())
    shape = columns[0].shape if columns else ()
    count = int(np.prod(shape))
    table = np.zeros((len(columns), whole_lanes(count)), PRECISIONS[precision])
    for row, column in zip(table, columns, strict=True):
        row[:count] = column.ravel()
    values = np.empty(table.shape[1], table.dtype)
    _evaluate(encode([formula], list(states)), table, values, np.full(len(table), MIXED))
    return values[:count].reshape(shape)


def array_function(formula: Tree, variables: tuple[str, ...]) -> Callable[..., Any]:
    """The formula as a function of arrays or numbers, which takes `variables` by position or by name."""
    formula.require_variables(variables)

    def function(*by_position: Any, **by_name: Any) -> Any:
        given = dict(zip(variables, by_position, strict=False)) | by_name
        if len(by_position) + len(by_name) != len(variables) or set(given) != set(variables):
            raise FormulasmithError(f"Give exactly these variables: {', '.join(variables)}.")
        return evaluate(formula, {name: np.asarray(value, float) for name, value in given.items()})[()]

    return function


@kernel
def _evaluate(programs: Programs, table: Array, values: Array, levels: Array) -> None:
    memory = allocate(programs, len(table), _STATES_AT_ONCE, values)
    plan = lay_out(programs, 0, levels, memory, _STATES_AT_ONCE)
    for start in range(0, len(values), _STATES_AT_ONCE):
        count = min(_STATES_AT_ONCE, len(values) - start)
        for row in range(len(table)):
            for i in range(0, count, WIDTH):
                store(memory, row * _STATES_AT_ONCE + i, load(table, row * len(values) + start + i))
        run(plan, MIXED, memory, 0, count)
        for i in range(0, count, WIDTH):
            store(values, start + i, load(memory, plan.result + i))
