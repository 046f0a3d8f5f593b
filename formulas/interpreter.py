"""The opcode interpreter that every simulator shares.

Memory is one flat array of equal rows, one for each variable and each intermediate value. An
instruction is one loop over a row, so its dispatch is paid once for many states, and a new formula
costs no compilation. A simulator gives each variable a level, which says when it changes; an
instruction inherits the levels of its operands, so it runs only when one of them has changed.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulasmith.formulas import vector_math
from formulasmith.formulas.jit import helper, hot, inline
from formulasmith.formulas.operators import OPERATORS
from formulasmith.formulas.simd import WIDTH, absolute, load, negate, sqrt, store

Array = NDArray[Any]

OPCODES = {op: code for code, op in enumerate(OPERATORS.values())}
_ADD, _SUB, _MUL, _DIV, _MIN, _MAX, _SQRT, _LOG, _EXP, _ABS, _NEG, _INV, _SQUARE = OPCODES.values()
_COPY = len(OPCODES)
_ARITIES = tuple(op.arity for op in OPCODES)
CONSTANT = _COPY + 1
FIRST_VARIABLE = CONSTANT + 1

# Levels. They are bit flags, so an instruction's level is the `or` of its operands'.
FIXED = 0
"""Set before the simulation, and the same for all states. Only the first lanes of its row are used."""
STEP = 1
"""Changes at each step, and is the same for all states."""
STATE = 2
"""Differs between states, and changes only when its state does."""
MIXED = STEP | STATE


class Programs(NamedTuple):
    """Formulas as tokens in prefix order. Formula i runs from `starts[i]` to `starts[i + 1]`."""

    tokens: Array
    constants: Array
    starts: Array


class Plan(NamedTuple):
    """One formula, laid out in memory."""

    code: Array
    """Rows of (opcode, target, a, a's mask, b, b's mask), sorted by level. A mask of 0 repeats lanes."""
    bounds: Array
    """The instructions of a level run from `bounds[level]` to `bounds[level + 1]`."""
    result: int
    """The offset of the formula's value. Its row is always full."""
    uses: Array
    """For each of the simulator's rows, whether the formula reads it."""
    kept: Array
    """For each row, whether it is a STATE value that is read after its level has run."""


@helper
def aligned_zeros(length: int, like: Array) -> Array:
    """Lanes that straddle two cache lines are slow to load and store."""
    memory = np.zeros(length + WIDTH, like.dtype)
    return memory[(-np.int64(memory.ctypes.data) & 63) // memory.itemsize :]


@helper
def allocate(programs: Programs, own_rows: int, stride: int, like: Array) -> Array:
    """Zeroed memory for the simulator's own rows and the longest program."""
    longest = 0
    for index in range(len(programs.starts) - 1):
        longest = max(longest, programs.starts[index + 1] - programs.starts[index])
    return aligned_zeros((own_rows + longest + 1) * stride, like)


@helper
def lay_out(programs: Programs, index: int, levels: Array, memory: Array, stride: int) -> Plan:
    """Plan one program and compute its constant parts. Variable i has row i and `levels[i]`."""
    first, last, own = programs.starts[index], programs.starts[index + 1], len(levels)
    rows = np.zeros((own + last - first + 1, 5), np.int64)  # token, a, b, level, whether it is kept
    stack = np.empty(last - first, np.int64)
    uses = np.zeros(own, np.int64)
    for row in range(own):
        rows[row, 3] = levels[row]
    end, depth = own, 0
    for position in range(last - 1, first - 1, -1):
        token = programs.tokens[position]
        if token >= FIRST_VARIABLE:
            row = token - FIRST_VARIABLE
            uses[row] = 1
        elif token == CONSTANT:
            row, end = end, end + 1
            rows[row, 0] = CONSTANT
            store(memory, row * stride, programs.constants[position])
        else:
            a, b = stack[depth - 1], stack[depth - _ARITIES[token]]
            depth -= _ARITIES[token]
            row = own  # a repeated subtree is computed once
            while row < end and not (rows[row, 0] == token and rows[row, 1] == a and rows[row, 2] == b):
                row += 1
            end = max(end, row + 1)
            rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3] = token, a, b, rows[a, 3] | rows[b, 3]
            if rows[row, 3] == MIXED:
                rows[a, 4] = rows[b, 4] = 1
        stack[depth] = row
        depth += 1
    root = stack[0]
    if not rows[root, 3] & STATE:
        rows[end, 0], rows[end, 1], rows[end, 2], rows[end, 3] = _COPY, root, root, MIXED
        root, end = end, end + 1
    rows[root, 4] = 1

    code, bounds = np.empty((end - own, 6), np.int64), np.zeros(MIXED + 2, np.int64)
    length = 0
    for level in range(MIXED + 1):
        for row in range(own, end):
            if rows[row, 3] == level and rows[row, 0] != CONSTANT:
                code[length, 0], code[length, 1] = rows[row, 0], row * stride
                for operand in (1, 2):
                    code[length, 2 * operand] = rows[row, operand] * stride
                    code[length, 2 * operand + 1] = -1 if rows[rows[row, operand], 3] & STATE else 0
                length += 1
        bounds[level + 1] = length
    kept = np.empty(end, np.int64)
    for row in range(end):
        kept[row] = rows[row, 3] == STATE and rows[row, 4] == 1
    plan = Plan(code[:length], bounds, root * stride, uses, kept)
    run(plan, FIXED, memory, 0, WIDTH)
    return plan


@inline
def run(plan: Plan, level: int, memory: Array, start: int, stop: int) -> None:
    """Run one level's instructions on the states from `start` to `stop`, in whole lanes."""
    if plan.bounds[level] < plan.bounds[level + 1]:
        _execute(plan.code, plan.bounds[level], plan.bounds[level + 1], memory, start, stop)


@hot
def _execute(code: Array, first: int, last: int, memory: Array, start: int, stop: int) -> None:
    for line in range(first, last):
        op, target = code[line, 0], code[line, 1]
        a, a_mask, b, b_mask = code[line, 2], code[line, 3], code[line, 4], code[line, 5]
        states = range(start, stop, WIDTH)
        if op == _ADD:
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
