"""The textbook formulas that a search begins with."""

import numpy as np

from formulasmith.evaluate.core.policies import GREEDY, Family, Policy
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.printing import rounded
from formulasmith.grammar.grammar import Grammar
from formulasmith.search.constants import rough_members
from formulasmith.search.screening import Screen


def _is_formula(family: Family) -> bool:
    """Whether a baseline is greedy on a formula, or nearly so in that its formula holds a tunable constant."""
    return family.rule == GREEDY or bool(family.tunable.keys() & set(family.formula.variables))


def formula_baselines(task: Task) -> list[Family]:
    return list(filter(_is_formula, map(task.baselines.__getitem__, task.compared_baselines)))


def in_grammar(policy: Policy, task: Task, grammar: Grammar, screen: Screen) -> Formula | None:
    """A baseline's formula as a candidate, or None if it is outside the grammar or fails the screen.

    A variable that the search leaves out and that never changes is replaced by its value.
    """
    if not _is_formula(task.baselines[policy.baseline]):
        return None
    fixed = {
        name: rounded(float(values.flat[0]))
        for name, values in screen.states.items()
        if name not in grammar.variables and not np.ptp(values)
    }
    formula: Formula | None = policy.formula.substitute(fixed)
    if formula and grammar.template.parts(formula):
        formula = formula if grammar.allows(formula) else grammar.tidy(formula)
        return formula if formula and screen.passing([formula]) else None
    return None


def baseline_candidates(
    task: Task, grammar: Grammar, screen: Screen, count: int
) -> tuple[list[Formula], list[Formula]]:
    """Two lists of candidates: the baselines with their default constants, and with other rough choices of them.

    `count` is the most choices for one baseline, its default included. Racing the second list tunes the constants.
    """
    families = formula_baselines(task)
    defaults = [family.policy() for family in families]
    moved = [policy for family in families if family.tunable for policy in rough_members(family, count)[1:]]
    first, later = (
        list(dict.fromkeys(filter(None, (in_grammar(policy, task, grammar, screen) for policy in policies))))
        for policies in (defaults, moved)
    )
    return first, later
