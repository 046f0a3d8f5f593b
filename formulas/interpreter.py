"""The opcode interpreter that every simulator shares.

Memory is one flat array of rows of `stride` numbers, with a row for each variable and each intermediate value and a
column for each state. An instruction is one loop over a row, so its dispatch is paid once for many states, and a
new formula costs no compilation.

A variable's *level* says when it changes: FIXED, STEP, STATE or MIXED. The simulator declares each variable's
level, and an instruction inherits those of its operands, so it runs only when one of them has changed.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulasmith.formulas import vector_math
from formulasmith.formulas.jit import helper, inline, separate
from formulasmith.formulas.operators import OPERATORS
from formulasmith.formulas.simd import WIDTH, absolute, load, negate, sqrt, store, zeros

Array = NDArray[Any]

OPCODES = {op: code for code, op in enumerate(OPERATORS.values())}
_ADD, _SUB, _MUL, _DIV, _MIN, _MAX, _SQRT, _LOG, _EXP, _ABS, _NEG, _INV, _SQUARE = OPCODES.values()
_COPY = len(OPCODES)
_ARITIES = tuple(op.arity for op in OPCODES)
CONSTANT = _COPY + 1
FIRST_VARIABLE = CONSTANT + 1

# Levels. They are bit flags, so an instruction's level is the `or` of its operands'.
FIXED = 0
"""A value that is set before the simulation and is the same for all states. It uses only its row's first lanes."""
STEP = 1
"""A value that changes at each step and is the same for all states, such as the time."""
STATE = 2
"""A value that differs between states and changes only when its state does, such as an arm's count."""
MIXED = STEP | STATE
"""A value that differs between states and may change at each step."""


class Programs(NamedTuple):
    """Formulas as tokens in prefix order. Formula i runs from `starts[i]` to `starts[i + 1]`."""

    tokens: Array
    constants: Array
    starts: Array


class Plan(NamedTuple):
    """One formula as instructions whose operands are offsets into the interpreter's memory."""

    code: Array
    """Instructions (opcode, target, a, a's mask, b, b's mask), of shape (instructions, 6) and sorted by level.

    A mask is -1 if the operand differs between states, and 0 if its first lanes serve for all of them. An
    instruction may write over the row of one of its operands.
    """
    bounds: Array
    """The instructions of a level run from `bounds[level]` to `bounds[level + 1]`."""
    result: int
    """The offset of the row with the formula's value. It has a value for every state, whatever the level."""
    uses: Array
    """For each of the simulator's rows, whether the formula reads it."""
    kept: Array
    """For each row, whether it is a STATE value that is read after its level has run."""


@helper
def aligned_zeros(length: int, like: Any) -> Array:
    """At least `length` zeros that start on a cache line, with the dtype of `like` (an array or a NumPy type).

    Lanes that straddle two cache lines are slow to load and store.
    """
    memory = zeros(length + WIDTH, like)
    return memory[(-np.int64(memory.ctypes.data) & 63) // memory.itemsize :]


@helper
def allocate(programs: Programs, own_rows: int, stride: int, like: Array) -> Array:
    """Zeroed memory for the simulator's own rows and the longest program."""
    longest = 0
    for index in range(len(programs.starts) - 1):
        longest = max(longest, programs.starts[index + 1] - programs.starts[index])
    return aligned_zeros((own_rows + longest + 1) * stride, like)


# Columns of the table of values from which a plan is made.
_TOKEN, _A, _B, _LEVEL, _READERS, _KEPT, _ROW = range(7)
_NUMBERS, _TABLE = np.empty(0, np.int64), np.empty((0, 0), np.int64)


@helper
def lay_out(programs: Programs, index: int, levels: Array, memory: Array, stride: int) -> Plan:
    """Plan one program and compute its constant parts. Variable i has row i and `levels[i]`."""
    plan, values = _planned(programs, index, levels, stride)
    for number in range(len(values)):
        if values[number, _TOKEN] == CONSTANT:
            store(memory, number * stride, programs.constants[values[number, _A]])
    run(plan, FIXED, memory, 0, WIDTH)
    return plan


@separate((Plan(_TABLE, _NUMBERS, 0, _NUMBERS, _NUMBERS), _TABLE), allocates=True)
def _planned(programs: Programs, index: int, levels: Array, stride: int) -> tuple[Plan, Array]:
    """The program's plan and its table of values. In the table, a constant's `_A` indexes `programs.constants`."""
    own = len(levels)
    values, root, uses = _distinct_values(programs, index, levels)
    code, bounds = zeros((len(values) - own, 6), np.int64), zeros(MIXED + 2, np.int64)
    kept, length = zeros(len(values), np.int64), 0
    for level in range(MIXED + 1):
        for number in range(len(values)):
            if values[number, _LEVEL] != level:
                continue
            if number >= own and values[number, _TOKEN] != CONSTANT:
                for side in (_A, _B):
                    operand = values[number, side]
                    code[length, 2 * side] = values[operand, _ROW] * stride
                    code[length, 2 * side + 1] = -1 if values[operand, _LEVEL] & STATE else 0
                    values[operand, _READERS] -= 1
                    # Writing over a value that nothing else will read keeps the rows in use within the L1 cache.
                    spent = not (values[operand, _READERS] or values[operand, _KEPT])
                    if spent and operand >= own and values[operand, _LEVEL] == level and level & STATE:
                        values[number, _ROW] = values[operand, _ROW]
                code[length, 0], code[length, 1] = values[number, _TOKEN], values[number, _ROW] * stride
                length += 1
            kept[values[number, _ROW]] |= values[number, _KEPT]
        bounds[level + 1] = length
    return Plan(code[:length], bounds, values[root, _ROW] * stride, uses, kept), values


@helper
def _distinct_values(programs: Programs, index: int, levels: Array) -> tuple[Array, int, Array]:
    """Return the table of values, the root's place in that table, and `Plan.uses`.

    The table lists the variables and then the program's distinct subtrees, each after its operands.
    """
    first, last, own = programs.starts[index], programs.starts[index + 1], len(levels)
    values = zeros((own + last - first + 1, _ROW + 1), np.int64)
    stack, uses = zeros(last - first, np.int64), zeros(own, np.int64)
    for number in range(len(values)):
        values[number, _ROW], values[number, _LEVEL] = number, levels[number] if number < own else FIXED
    end, depth = own, 0
    for position in range(last - 1, first - 1, -1):
        token = programs.tokens[position]
        if token >= FIRST_VARIABLE:
            number = token - FIRST_VARIABLE
            uses[number] = 1
        elif token == CONSTANT:
            number, end = end, end + 1
            values[number, _TOKEN], values[number, _A] = CONSTANT, position
        else:
            a, b = stack[depth - 1], stack[depth - _ARITIES[token]]
            depth -= _ARITIES[token]
            number = own  # A repeated subtree is computed once.
            while number < end and not (
                values[number, _TOKEN] == token and values[number, _A] == a and values[number, _B] == b
            ):
                number += 1
            if number == end:
                _define(values, number, token, a, b, values[a, _LEVEL] | values[b, _LEVEL])
                end += 1
        stack[depth] = number
        depth += 1
    root = stack[0]
    if not values[root, _LEVEL] & STATE:
        _define(values, end, _COPY, root, root, MIXED)
        root, end = end, end + 1
    values[root, _KEPT] = values[root, _LEVEL] == STATE
    return values[:end], root, uses


@inline
def _define(values: Array, number: int, token: int, a: int, b: int, level: int) -> None:
    values[number, _TOKEN], values[number, _A], values[number, _B], values[number, _LEVEL] = (
        token,
        a,
        b,
        level,
    )
    for operand in (a, b):
        values[operand, _READERS] += 1
        values[operand, _KEPT] |= level == MIXED and values[operand, _LEVEL] == STATE


@inline
def run(plan: Plan, level: int, memory: Array, start: int, stop: int) -> None:
    """Run one level's instructions on the states from `start` to `stop`, in whole lanes."""
    if plan.bounds[level] < plan.bounds[level + 1]:
        execute(plan.code, plan.bounds[level], plan.bounds[level + 1], memory, start, stop)


@separate()
def execute(code: Array, first: int, last: int, memory: Array, start: int, stop: int) -> None:
    """Run the instructions from `first` to `last`."""
    execute_inline(code, first, last, memory, start, stop)


@inline
def execute_inline(code: Array, first: int, last: int, memory: Array, start: int, stop: int) -> None:
    """The body of `execute`, for callers that need it inlined."""
    fused = False
    for line in range(first, last):
        if fused:
            fused = False
            continue
        op, target = code[line, 0], code[line, 1]
        a, a_mask, b, b_mask = code[line, 2], code[line, 3], code[line, 4], code[line, 5]
        states = range(start, stop, WIDTH)
        # Division and square root are so slow that a following sum is free in the same loop. The two are fused only if
        # the sum has the same target, because then nothing else reads the intermediate value.
        if (
            op in (_DIV, _SQRT)
            and line + 1 < last
            and (code[line + 1, 0], code[line + 1, 1]) == (_ADD, target)
        ):
            side = 4 if code[line + 1, 2] == target else 2
            c, c_mask = code[line + 1, side], code[line + 1, side + 1]
            fused = c != target
        if fused and op == _DIV:
            for i in states:
                ratio = load(memory, a + (i & a_mask)) / load(memory, b + (i & b_mask))
                store(memory, target + i, ratio + load(memory, c + (i & c_mask)))
        elif fused:
            for i in states:
                store(memory, target + i, sqrt(load(memory, a + i)) + load(memory, c + (i & c_mask)))
        elif op == _ADD:
            for i in states:
                store(memory, target + i, load(memory, a + (i & a_mask)) + load(memory, b + (i & b_mask)))
        elif op == _SUB:
            for i in states:
                store(memory, target + i, load(memory, a + (i & a_mask)) - load(memory, b + (i & b_mask)))
        elif op in (_MUL, _SQUARE):
            for i in states:
                store(memory, target + i, load(memory, a + (i & a_mask)) * load(memory, b + (i & b_mask)))
        elif op == _DIV:
            for i in states:
                store(memory, target + i, load(memory, a + (i & a_mask)) / load(memory, b + (i & b_mask)))
        elif op == _MIN:
            for i in states:
                x, y = load(memory, a + (i & a_mask)), load(memory, b + (i & b_mask))
                store(memory, target + i, vector_math.minimum(x, y))
        elif op == _MAX:
            for i in states:
                x, y = load(memory, a + (i & a_mask)), load(memory, b + (i & b_mask))
                store(memory, target + i, vector_math.maximum(x, y))
        elif op == _SQRT:
            for i in states:
                store(memory, target + i, sqrt(load(memory, a + i)))
        elif op == _LOG:
            for i in states:
                store(memory, target + i, vector_math.log(load(memory, a + i)))
        elif op == _EXP:
            for i in states:
                store(memory, target + i, vector_math.exp(load(memory, a + i)))
        elif op == _ABS:
            for i in states:
                store(memory, target + i, absolute(load(memory, a + i)))
        elif op == _NEG:
            for i in states:
                store(memory, target + i, negate(load(memory, a + i)))
        elif op == _INV:
            for i in states:
                store(memory, target + i, 1 / load(memory, a + i))
        else:
            for i in states:
                store(memory, target + i, load(memory, a + (i & a_mask)))
