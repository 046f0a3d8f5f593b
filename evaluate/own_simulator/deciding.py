"""Making one decision: run the interpreter on the options in its memory, and pick the best.

A worker process plays one episode at a time, so all that a decision needs is in one array of integers, called the
block. The compiled and the Python form of a simulator both write the formula's arguments to the interpreter's memory,
one row for each variable, and call `decide`.
"""

import functools
import math
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from formulasmith.evaluate.core.streams import hashed
from formulasmith.formulas.interpreter import MIXED, STEP, Array, Programs, execute_inline, lay_out
from formulasmith.formulas.jit import c_address, inline, kernel
from formulasmith.formulas.simd import WIDTH, flag_bits, full, largest, load, lowest_flag
from formulasmith.formulas.vector_math import at_least

# The indices of the block's fields. The formula's instructions follow, from CODE on.
(
    MEMORY,  # The address of the interpreter's memory.
    STRIDE,  # The length of the memory's rows, which is the most options that fit.
    ARGUMENTS,  # How many variables there are.
    RESULT,  # The offset of the formula's values.
    USED,  # A bit for each variable that the formula reads.
    SHARED,  # A bit for each variable that must be one number for all options.
    CALLS,  # The number of decisions so far in this episode.
    MOST_CALLS,
    RANDOM_KEY,  # If not 0, the key with which options are picked at random, ignoring the formula.
    EPISODES,  # The number of episodes begun. The watchdog reads this and CALLS to see progress.
    STOP,  # Set by the watchdog to end an episode that makes no progress.
    NANS,
    INFINITIES,
    VALUES,
    FIRST_SHARED_LINE,
    FIRST_OPTION_LINE,
    LINES,
    CODE,
) = range(18)
LONGEST_PROGRAM = 2048
BLOCK_LENGTH = CODE + 6 * LONGEST_PROGRAM
ENDLESS = -1
"""What `decide` returns once an episode has made too many decisions."""


@intrinsic  # type: ignore[untyped-decorator]
def pointer(_: Any, address: Any, like: Any) -> Any:
    """Cast an integer address to a pointer to numbers of the NumPy type `like`."""
    kind = numba.types.CPointer(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.inttoptr(operands[0], context.get_value_type(kind))

    return kind(numba.int64, like), generate


@kernel
def prepare(programs: Programs, index: int, levels: Array, memory: Array, block: Array) -> None:
    """Lay one formula out in memory, and write its instructions to the block."""
    plan = lay_out(programs, index, levels, memory, block[STRIDE])
    block[ARGUMENTS], block[RESULT], block[USED], block[SHARED] = len(levels), plan.result, 0, 0
    for row in range(len(levels)):
        block[USED] |= plan.uses[row] << row
        block[SHARED] |= (levels[row] == STEP) << row
    block[FIRST_SHARED_LINE], block[FIRST_OPTION_LINE] = plan.bounds[STEP], plan.bounds[MIXED]
    block[LINES], block[NANS], block[INFINITIES], block[VALUES] = len(plan.code), 0, 0, 0
    for line in range(len(plan.code)):
        for column in range(6):
            block[CODE + 6 * line + column] = plan.code[line, column]


def _decide(address: int, options: int) -> int:
    block = numba.carray(pointer(address, np.int64), CODE)
    block[CALLS] += 1
    if block[CALLS] > block[MOST_CALLS] or block[STOP]:
        return ENDLESS
    if block[RANDOM_KEY]:
        return int(hashed(block[RANDOM_KEY], block[CALLS]) * options)
    code = numba.carray(pointer(address + 8 * CODE, np.int64), (LONGEST_PROGRAM, 6))
    memory = numba.carray(pointer(block[MEMORY], np.float64), block[RESULT] + options)
    block[VALUES] += options
    # Up to 16 options fit one SIMD vector, as the shared values do, so one call runs both kinds of instruction.
    execute_inline(
        code,
        block[FIRST_SHARED_LINE],
        block[LINES if options <= WIDTH else FIRST_OPTION_LINE],
        memory,
        0,
        WIDTH,
    )
    if options <= WIDTH:
        return _best_of_few(memory, block[RESULT], options, block)
    execute_inline(code, block[FIRST_OPTION_LINE], block[LINES], memory, 0, options)
    return _best_of_many(memory, block[RESULT], options, block)


@inline
def _best_of_few(memory: Array, start: int, options: int, block: Array) -> int:
    best, chosen, checksum = -math.inf, 0, 0.0
    for option in range(options):
        value = memory[np.uint64(start + option)]
        chosen, best = option if value > best else chosen, value if value > best else best
        checksum += value
    if not math.isfinite(checksum):
        _count_faults(memory, start, options, block)
    return chosen


@inline
def _best_of_many(memory: Array, start: int, options: int, block: Array) -> int:
    """The first argmax of over 16 values. The last vector overlaps the one before, to read nothing past the end."""
    checksum = load(memory, start + options - WIDTH)
    highest = at_least(checksum, -math.inf)
    for i in range(0, options - WIDTH, WIDTH):
        values = load(memory, start + i)
        highest, checksum = at_least(values, highest), checksum + values
    if flag_bits(checksum - checksum != 0):
        return _best_of_few(memory, start, options, block)
    best = full(largest(highest), memory)
    for i in range(0, options - WIDTH, WIDTH):
        found = load(memory, start + i) == best
        if flag_bits(found):
            return i + lowest_flag(found)
    return options - WIDTH + lowest_flag(load(memory, start + options - WIDTH) == best)


@inline
def _count_faults(memory: Array, start: int, options: int, block: Array) -> None:
    for option in range(start, start + options):
        block[NANS] += math.isnan(memory[option])
        block[INFINITIES] += math.isinf(memory[option])


@functools.cache
def decide() -> int:
    """The address of a C function that takes the block's address and the number of options.

    That function returns the best option, or ENDLESS.
    """
    return c_address(_decide, numba.int64(numba.int64, numba.int64))
