"""The formulas that a search may propose."""

import functools
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass, field

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.operators import INV, OPERATORS, Operator
from formulasmith.formulas.printing import rounded
from formulasmith.formulas.simplifying import normalise
from formulasmith.formulas.tree import Leaf, Parametrised, without_parameter
from formulasmith.grammar.template import Template

MAX_SIZE = 100
DEFAULT_OPERATORS = tuple(op for op in OPERATORS.values() if op is not INV)
"""All operators but the reciprocal, because `c/x` does the same in a more familiar form."""
AUTHORS_CONSTANTS = (1.0, 2.0, 3.0, 5.0, 7.0)
"""The constants that an enumeration uses if the grammar lists none."""

_RARE = {"min": 3, "max": 3, "abs": 1, "neg": 1, "exp": 3, "square": 5}
"""The sampling weights of operators that are drawn less often. The others have weight 8."""


@dataclass(frozen=True)
class Grammar:
    """The building blocks of formulas, and the constraints on whole formulas."""

    variables: tuple[str, ...]
    operators: tuple[Operator, ...] = DEFAULT_OPERATORS
    constants: tuple[float, ...] | None = None
    """The only constants allowed. None allows any real number."""
    max_size: int = 20
    max_depth: int | None = None
    required: tuple[str, ...] = ()
    max_nesting: Mapping[Operator, int] = field(default_factory=dict)
    """How often an operator may occur on one path from the root."""
    template: Template = field(default_factory=Template)
    parameters: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """For each variable that takes a parameter, the values to try first."""

    def __post_init__(self) -> None:
        require_between("max_size", self.max_size, 1, MAX_SIZE)
        if self.max_depth is not None:
            require_between("max_depth", self.max_depth, self.template.frame.depth, MAX_SIZE)
        if not self.variables:
            raise FormulasmithError("No variable is left for the search. Allow at least one.")
        if not self.template.holes:
            raise FormulasmithError("A template needs a ? where the search may write, as in 'mean + ?'.")
        for name in self.required:
            if name not in self.variables + self.template.frame.variables:
                raise FormulasmithError(
                    f"{name} is required but not allowed. Allow it, or do not require it."
                )
        least = max(self.template.frame.size, 2 * len(set(self.required)) - 1)
        if least > self.max_size:
            raise FormulasmithError(
                f"The template and the required variables need a max_size of at least {least}."
            )

    @functools.cached_property
    def _allowed(self) -> frozenset[object]:
        return frozenset((*self.variables, *self.operators, *(self.constants or ())))

    @functools.cached_property
    def _urns(self) -> dict[tuple[int, ...], list[Operator]]:
        """For each set of arities, the operators to draw from, each repeated according to its weight."""
        return {
            arities: [
                op for op in self.operators if op.arity in arities for _ in range(_RARE.get(op.name, 8))
            ]
            for arities in ((), (1,), (2,), (1, 2))
        }

    def objection(self, formula: Formula) -> str:
        """Why the formula is not in the grammar; empty if it is."""
        if formula.size > self.max_size:
            return f"it has {formula.size} nodes, and the limit is {self.max_size}"
        parts = self.template.parts(formula)
        if parts is None:
            return f"it does not fit the template {self.template.frame}"
        for part in parts:
            for node in set(part.nodes) - self._allowed:
                if without_parameter(node) not in self._allowed and (
                    self.constants is not None or not isinstance(node, float)
                ):
                    return f"{node} is not allowed"
        for name in self.required:
            if name not in formula.variables:
                return f"it lacks {name}"
        if self.max_depth is not None and formula.depth > self.max_depth:
            return f"it is more than {self.max_depth} deep"
        for op, limit in self.max_nesting.items():
            if formula.nodes.count(op) > limit and _nesting(formula, op) > limit:
                return f"{op} is nested more than {limit} deep"
        return ""

    def allows(self, formula: Formula) -> bool:
        return not self.objection(formula)

    def tidy(self, formula: Formula) -> Formula | None:
        """The formula's normal form, with free constants rounded to three digits.

        If that form is not in the grammar, as can happen when listed constants are folded, the formula itself is
        returned. If neither is in the grammar, the result is None.
        """
        parts = [normalise(part) for part in self.template.parts(formula) or ()]
        if self.constants is None:
            parts = [
                Formula(tuple([rounded(n) if isinstance(n, float) else n for n in part.nodes]))
                for part in parts
            ]
        for form in (self.template.fill(parts), formula):
            if self.allows(form):
                return form.with_parameter(form.parameter, self.parameters) if self.parameters else form
        return None

    def free_places(self, formula: Formula) -> list[int]:
        """The positions of the constants that a search may tune."""
        if self.constants is not None:
            return []
        masked = [
            Formula(tuple(math.nan if isinstance(n, float) else n for n in part.nodes))
            for part in self.template.parts(formula) or ()
        ]
        return [place for place, node in enumerate(self.template.fill(masked).nodes) if node != node]

    def sample_constant(self, rng: random.Random) -> float:
        if self.constants is not None:
            return rng.choice(self.constants)
        return rounded(math.exp(rng.gauss(0, 1.6)), 2)

    def sample_leaf(self, rng: random.Random) -> Leaf:
        if self.constants != () and rng.random() < 0.3:
            return self.sample_constant(rng)
        return self.sample_variable(rng)

    def sample_variable(self, rng: random.Random) -> Leaf:
        name = rng.choice(self.variables)
        return Parametrised(name, rng.choice(self.parameters[name])) if name in self.parameters else name

    def sample_operator(self, rng: random.Random, *arities: int) -> Operator | None:
        options = self._urns[arities[:2]]
        return rng.choice(options) if options else None

    def sample_part(self, rng: random.Random, size: int) -> Formula:
        """A random tree of at most `size` nodes. The constraints on whole formulas are not applied."""
        op = self.sample_operator(rng, *range(1, size))
        if op is None:
            return Formula.of(self.sample_leaf(rng))
        if op.arity == 1:
            return Formula.of(op, self.sample_part(rng, size - 1))
        left = rng.randint(1, size - 2)
        return Formula.of(op, self.sample_part(rng, left), self.sample_part(rng, size - 1 - left))

    def sample(self, rng: random.Random, count: int) -> list[Formula]:
        """Random formulas of the grammar, of all sizes. Fewer come back if the constraints are tight."""
        room = (self.max_size - self.template.fixed_size) // self.template.holes
        found: list[Formula] = []
        for _ in range(50 * count):
            parts = [self.sample_part(rng, rng.randint(1, room)) for _ in range(self.template.holes)]
            if self.allows(formula := self.template.fill(parts)):
                found.append(formula)
                if len(found) == count:
                    break
        return found


def _nesting(formula: Formula, counted: Operator) -> int:
    return formula.fold(lambda _: 0, lambda op, *below: max(below) + (op is counted))
