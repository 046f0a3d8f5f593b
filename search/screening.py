"""Screening: the checks on probe states that a candidate must pass before it plays a single episode."""

from collections.abc import Sequence

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.program import evaluate
from formulasmith.formulas.simd import WIDTH
from formulasmith.formulas.simplifying import prunings
from formulasmith.grammar.fingerprint import Probes
from formulasmith.grammar.grammar import Grammar

SEARCH_OPTIONS = 48
"""The number of rows in a search's probes, which have 16 columns of this many options each."""
THOROUGH_STATES = 4096


class Screen:
    """Checks on one set of probes that a formula is finite, and non-decreasing in the variables that require it."""

    def __init__(
        self,
        task: Task,
        rising: Sequence[str],
        options: int = SEARCH_OPTIONS,
        seed: int = 0,
        incumbents: Sequence[Formula] = (),
    ) -> None:
        self.states, decisions, acts_on = task.probes(options, seed, incumbents)
        self.probes = Probes(self.states, decisions, acts_on)
        self.is_recorded = decisions is not None
        """Whether the states come from some policies' episodes, and so may miss what tells formulas apart."""
        self._raised = [task.raised(self.states, name) for name in (*task.rising, *rising)]

    def rises(self, formula: Formula) -> bool:
        """Whether the formula is non-decreasing, at every probe, in each variable that requires it."""
        if not self._raised:
            return True
        before = evaluate(formula, self.states)
        least = before * (1 - 1e-12 * np.sign(before))
        return all(np.all(evaluate(formula, states) >= least) for states in self._raised)

    def passing(self, formulas: Sequence[Formula]) -> list[Formula]:
        defined = self.probes.fingerprints(formulas).defined
        return [formula for formula, ok in zip(formulas, defined, strict=True) if ok and self.rises(formula)]

    def require_passing(self, formulas: Sequence[Formula]) -> None:
        for formula in formulas:
            if not self.passing([formula]):
                flaw = (
                    "it falls where it must rise"
                    if not self.rises(formula)
                    else "a part of it is undefined or infinite at a state that can occur"
                )
                raise FormulasmithError(f"The search cannot start from {formula}: {flaw}.")


def thorough_states(task: Task, work: float) -> int:
    """How many states finalists are tried on: 131,072, or fewer if a user's slow code must make them."""
    each = task.probing_cost(THOROUGH_STATES) - task.probing_cost(0)
    return THOROUGH_STATES * min(max(int(0.03 * work / each), 1), 32) if each else 32 * THOROUGH_STATES


class ThoroughScreen:
    """A screen of many sets of probes, for finalists. The search's own screen has under a thousand states."""

    def __init__(self, task: Task, rising: Sequence[str], states: int, incumbents: Sequence[Formula]) -> None:
        seeds = range(1, states // THOROUGH_STATES + 1)
        self._screens = [Screen(task, rising, THOROUGH_STATES // WIDTH, seed, incumbents) for seed in seeds]

    def without_idle_parts(self, formula: Formula, grammar: Grammar) -> Formula:
        """The formula without parts that do not change its ranking, such as a term that is equal for all options."""
        options = [pruned for pruned, _ in prunings(formula) if grammar.allows(pruned)]
        for screen in self._screens[:4]:
            order = screen.probes.fingerprints([formula, *options]).order
            options = [
                option for option, its_order in zip(options, order[1:], strict=True) if its_order == order[0]
            ]
        shortest = min(self.passing(options), key=lambda option: option.size, default=None)
        return formula if shortest is None else self.without_idle_parts(shortest, grammar)

    def passing(self, formulas: Sequence[Formula]) -> list[Formula]:
        for screen in self._screens:
            formulas = screen.passing(formulas)
        return list(formulas)
