"""Recognising formulas that rank options alike, and those that are undefined somewhere.

A *probe* is a state at which formulas are evaluated without playing an episode. A *fingerprint* is a hash of a
formula's behaviour on all the probes. Formulas with the same fingerprint are taken to be equivalent.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import MIXED, STATE, Array, Plan, Programs, allocate, execute, lay_out
from formulasmith.formulas.jit import hot, inline, kernel
from formulasmith.formulas.program import encode
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    absolute,
    bits,
    every,
    flag_bits,
    full,
    lane,
    load,
    store,
    where,
)

TIE = 1e-12
"""Values this close, relative to their size, are tied: `3*(a + b)` and `3*a + 3*b` round differently."""
_LARGEST = 1e30
"""Values of this magnitude count as infinite, which leaves a margin below overflow in a search's single precision."""
_WINDOW = 24
"""To hash a ranking, each state is compared with this many of the states that follow it in its column."""
_PRIME = 0x5851F42D4C957F2D


class Fingerprints(NamedTuple):
    """The fingerprints of several formulas. Each array has shape (formulas,)."""

    defined: Array
    """Whether the formula and all its subtrees are finite at every probe."""
    order: Array
    """A hash of what the problem takes from the formula: its ranking in each column, its choices, gaps or values.

    The hash of a ranking is 0 if all the states tie.
    """
    value: Array
    """A hash that is equal for formulas with the same values."""


class Probes:
    """The states on which formulas are compared. Each variable has shape (options, 16)."""

    def __init__(
        self, states: Mapping[str, Array], decisions: Array | None = None, acts_on: str = "order"
    ) -> None:
        """`decisions` and `acts_on` are as in `ProbeStates`.

        By default a column is one decision, and its whole ranking counts. If `decisions` labels each state with the
        recorded decision that it came from, only the option chosen in each decision counts.
        """
        self._decisions = np.empty(0, np.int32) if decisions is None else decisions.astype(np.int32).ravel()
        self._acts_on = acts_on
        self.variables = tuple(states)
        self._table = np.ascontiguousarray([values.ravel() for values in states.values()], np.float64)

    def fingerprints(self, formulas: Sequence[Formula]) -> Fingerprints:
        return self.of_programs(encode(formulas, self.variables))

    def of_programs(self, programs: Programs) -> Fingerprints:
        count = len(programs.starts) - 1
        found = Fingerprints(np.zeros(count, np.bool_), np.zeros(count, np.int64), np.zeros(count, np.int64))
        _fingerprint(
            programs,
            self._table,
            self._decisions,
            self._acts_on == "gaps",
            np.full(len(self._table), MIXED),
            found,
        )
        return found._replace(order=found.value) if self._acts_on == "values" else found


@kernel
def _fingerprint(
    programs: Programs, table: Array, decisions: Array, by_gaps: bool, levels: Array, found: Fingerprints
) -> None:
    states = table.shape[1]
    memory = allocate(programs, len(table), states, table)
    for i in range(0, table.size, WIDTH):
        store(memory, i, load(table, i))
    for index in range(len(found.defined)):
        plan = lay_out(programs, index, levels, memory, states)
        if _runs_finitely(plan, memory, states):
            found.defined[index] = True
            if by_gaps:
                found.order[index] = _gap_hash(memory, plan.result, states)
            elif len(decisions):
                found.order[index] = _choice_hash(memory, plan.result, states, decisions)
            else:
                found.order[index] = _order_hash(memory, plan.result, states)
            found.value[index] = _value_hash(memory, plan.result, states)


@hot
def _runs_finitely(plan: Plan, memory: Array, states: int) -> bool:
    """Run the plan, and stop at the first part of the formula that is undefined somewhere."""
    for line in range(len(plan.code)):
        length = states if line >= plan.bounds[STATE] else WIDTH
        execute(plan.code, line, line + 1, memory, 0, length)
        for i in range(0, length, WIDTH):
            if not every(absolute(load(memory, plan.code[line, 1] + i)) < _LARGEST):
                return False
    return True


@hot
def _order_hash(memory: Array, start: int, states: int) -> int:
    """Hash how the values rank the states within each column."""
    digest = 0
    for i in range(0, states, WIDTH):
        value = load(memory, start + i)
        slack = TIE * absolute(value)
        high, low = value + slack, value - slack
        for j in range(i + WIDTH, min(i + (_WINDOW + 1) * WIDTH, states), WIDTH):
            other = load(memory, start + j)
            digest = digest * _PRIME + (flag_bits(other > high) << WIDTH | flag_bits(other < low))
        digest ^= digest >> 29
    return digest


@hot
def _choice_hash(memory: Array, start: int, states: int, decisions: Array) -> int:
    """Hash which option is best in each decision, the first if tied. A decision's states are adjacent in a column."""
    best, chosen, digests = load(memory, start), full(0, np.int64), full(0, np.int64)
    for i in range(WIDTH, states, WIDTH):
        value, begins = load(memory, start + i), load(decisions, i) != load(decisions, i - WIDTH)
        digests = where(begins, (digests ^ (digests >> 29)) * _PRIME + chosen, digests)
        leads = begins | (value > best + TIE * absolute(best))
        best, chosen = where(leads, value, best), where(leads, i, chosen)
    return _joined(((digests ^ (digests >> 29)) * _PRIME + chosen) * _PRIME)


@hot
def _value_hash(memory: Array, start: int, states: int) -> int:
    """Hash the values without their last 12 bits, which rounding errors disturb."""
    digests = full(0, np.int64)
    for i in range(0, states, WIDTH):
        digests = (digests ^ (digests >> 29)) * _PRIME + ((bits(load(memory, start + i) + 0.0) + 2048) >> 12)
    return _joined(digests)


@hot
def _gap_hash(memory: Array, start: int, states: int) -> int:
    """Hash the differences between successive values in each column, to the 20 bits that survive cancellation."""
    digests = full(0, np.int64)
    for i in range(WIDTH, states, WIDTH):
        value = load(memory, start + i)
        gap = value - load(memory, start + i - WIDTH)
        gap = where(absolute(gap) > TIE * absolute(value), gap, 0)
        digests = (digests ^ (digests >> 29)) * _PRIME + ((bits(gap) + (1 << 31)) >> 32)
    return _joined(digests)


@inline
def _joined(digests: Lanes) -> int:
    digest = 0
    for index in range(WIDTH):
        digest = (digest ^ (digest >> 29)) * _PRIME + lane(digests, index)
    return digest
