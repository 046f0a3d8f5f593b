"""Making new formulas from old ones."""

import itertools
import math
import random
from collections.abc import Callable, Mapping

import numpy as np

from formulasmith.evaluate.core.probes import EDGE_ROWS
from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.operators import ABS, ADD, DIV, MAX, MIN, MUL, SUB, Operator
from formulasmith.formulas.printing import rounded
from formulasmith.formulas.variables import Variables
from formulasmith.grammar.grammar import Grammar
from formulasmith.search import genetics

MOVES = {
    "crossover": 2.0,
    "subtree": 1.0,
    "node": 1.5,
    "insert": 1.5,
    "delete": 1.0,
    "graft": 4.0,
    "freeze": 0.7,
    "constants": 2.5,
    "unfold": 0.7,
}
"""The weight with which each move (a kind of mutation, or crossover) is drawn."""
MOVES_ON_RECORDED_STATES = {"threshold": 2.0, "term": 2.0}
"""Extra moves for users' problems, whose variables may have any scale and whose best rules are often piecewise."""
_NEED_FREE_CONSTANTS = ("graft", "freeze", "constants", "unfold", "threshold", "term")


def identities_of(variables: Variables) -> dict[str, Formula]:
    """The formula for each variable that can be written in terms of others.

    A product also gives one for its first factor: `total = mean*n` gives `mean = total/n`.
    """
    found = {name: parse(each.identity, variables) for name, each in variables.items() if each.identity}
    for name, identity in list(found.items()):
        if identity.nodes[0] is MUL and identity.size == 3:
            found.setdefault(str(identity.nodes[1]), Formula.of(DIV, Formula.of(name), identity.operands[1]))
    return found


class Variation:
    """Applies random moves to formulas.

    Some moves scale their new constants at a *typical state*, which is a random probe outside the rows of extremes.
    """

    def __init__(
        self,
        grammar: Grammar,
        states: Mapping[str, Array],
        rng: random.Random,
        recorded: bool = False,
        identities: Mapping[str, Formula] = {},
    ) -> None:
        self._identities = identities
        self.grammar, self.rng, self._trees = grammar, rng, genetics.TreeOperators(rng)
        self._names, self._typical = (
            tuple(states),
            np.array([rows[EDGE_ROWS:].ravel() for rows in states.values()]).T,
        )
        moves = MOVES | (MOVES_ON_RECORDED_STATES if recorded else {})
        moves = moves if identities else {name: moves[name] for name in moves if name != "unfold"}
        self._moves = [
            name for name in moves if grammar.constants is None or name not in _NEED_FREE_CONSTANTS
        ]
        self._weights = list(itertools.accumulate(moves[name] for name in self._moves))

    def child(self, parent: Formula, mate: Callable[[], Formula]) -> tuple[Formula, str] | None:
        """A changed formula and the move that made it, or None. It may have to be tidied to be in the grammar."""
        template = self.grammar.template
        parts = template.parts(parent) or []
        hole = int(self.rng.random() * len(parts))
        move = self.rng.choices(self._moves, cum_weights=self._weights)[0]
        if move == "crossover":
            part = self._trees.crossover(parts[hole], self.rng.choice(template.parts(mate()) or parts))
        else:
            part = getattr(self, f"_{move}")(parts[hole])
        if part.size > self.grammar.max_size + 4 or not all(map(math.isfinite, part.constants)):
            return None
        parts[hole] = part
        return template.fill(parts), move

    def _place(self, formula: Formula) -> int:
        return int(self.rng.random() * formula.size)

    def _small(self) -> Formula:
        return self.grammar.sample_part(self.rng, self.rng.choice((1, 1, 1, 2, 2, 3, 3, 4)))

    def _subtree(self, formula: Formula) -> Formula:
        return self._trees.replace_subtree(formula, self._small)

    def _node(self, formula: Formula) -> Formula:
        place = self._place(formula)
        old = formula.nodes[place]
        if isinstance(old, Operator):
            new = self.grammar.sample_operator(self.rng, old.arity) or old
            return Formula((*formula.nodes[:place], new, *formula.nodes[place + 1 :]))
        return formula.with_subtree(place, Formula.of(self.grammar.sample_leaf(self.rng)))

    def _insert(self, formula: Formula) -> Formula:
        place, op = self._place(formula), self.grammar.sample_operator(self.rng, 1, 2)
        if op is None:
            return formula
        operands = [formula.subtree(place), self._small()][: op.arity]
        self.rng.shuffle(operands)
        return formula.with_subtree(place, Formula.of(op, *operands))

    def _delete(self, formula: Formula) -> Formula:
        places = [place for place, node in enumerate(formula.nodes) if isinstance(node, Operator)]
        place = self.rng.choice(places or [0])
        return formula.with_subtree(place, self.rng.choice(formula.subtree(place).operands or [formula]))

    def _typical_state(self) -> dict[str, float]:
        return dict(
            zip(self._names, self._typical[self.rng.randrange(len(self._typical))].tolist(), strict=True)
        )

    def _graft(self, formula: Formula) -> Formula:
        """Bring in a new term, scaled so that the value changes little at a typical state.

        An unscaled change nearly always ruins a good formula, especially where variables span many orders of
        magnitude.
        """
        rng, state = self.rng, self._typical_state()
        constants = [place for place, node in enumerate(formula.nodes) if isinstance(node, float)]
        place = rng.choice(constants) if constants and rng.random() < 0.4 else self._place(formula)
        old, term = formula.subtree(place), self._small()
        if not term.variables:
            term = Formula.of(self.grammar.sample_variable(rng))
        was, size = old(**state), term(**state)
        if not (was and size and math.isfinite(was * size)):
            return formula
        nudge = was * rng.choice((-1, 1)) * math.exp(rng.uniform(-4, 0))

        def scaled(value: float) -> Formula:
            if rng.random() < 0.7:
                return Formula.of(MUL, Formula.of(rounded(value / size)), term)
            return Formula.of(DIV, Formula.of(rounded(value * size)), term)

        way = rng.random()
        if way < 0.3:
            new = scaled(was)
        elif way < 0.45:
            new = Formula.of(ADD, old, Formula.of(rounded(nudge)))
        elif way < 0.6:
            op = rng.choice((ADD, SUB))
            new = Formula.of(op, Formula.of(rounded(was - size if op is ADD else was + size)), term)
        elif way < 0.7 and (wrapper := self.grammar.sample_operator(rng, 1)):
            term = Formula.of(wrapper, old)
            size = term(**state)
            new = scaled(was) if size and math.isfinite(size) else old
        elif way < 0.8:
            new = Formula.of(rng.choice((MUL, DIV)), old, Formula.of(rounded(math.exp(rng.gauss(0, 0.5)))))
        else:
            base = old if old.variables else Formula.of(rounded(was - nudge))
            new = Formula.of(ADD, base, scaled(nudge))
        return formula.with_subtree(place, new)

    def _threshold(self, formula: Formula) -> Formula:
        """Replace a subtree x by `min(x, c)`, `max(x, c)` or `abs(x - c)`, where c is its value at a typical state."""
        place = self._place(formula)
        old = formula.subtree(place) if formula.subtree(place).variables else self._small()
        level = Formula.of(rounded(old(**self._typical_state()) or self.grammar.sample_constant(self.rng)))
        op = self.rng.choice((MIN, MAX, MIN, MAX, ABS))
        new = Formula.of(ABS, Formula.of(SUB, old, level)) if op is ABS else Formula.of(op, old, level)
        return formula.with_subtree(place, new)

    def _term(self, formula: Formula) -> Formula:
        """Add a term to a subtree, weighted to vary about as much as the subtree or less. It may have a threshold."""
        rng, term = self.rng, self._small()
        place = self._place(formula) if rng.random() < 0.5 else 0
        old, term = formula.subtree(place), self._threshold(term) if rng.random() < 0.5 else term
        first, second = self._typical_state(), self._typical_state()
        reach, own = (
            old(**first) - old(**second) or old(**first),
            term(**first) - term(**second) or term(**first),
        )
        if not (reach and own and math.isfinite(reach / own)):
            return formula
        weight = rounded(reach / own * rng.choice((-1, 1)) * math.exp(rng.uniform(-3, 1)))
        return formula.with_subtree(place, Formula.of(ADD, old, Formula.of(MUL, Formula.of(weight), term)))

    def _unfold(self, formula: Formula) -> Formula:
        """Write a variable in terms of others and shift those, so that `mean` becomes `(total + 1)/(n + 2)`, say.

        No chain of small changes gets there, because the form in between ranks options as its parent does.
        """
        places = [place for place, node in enumerate(formula.nodes) if node in self._identities]
        if not places:
            return formula
        place, shift = self.rng.choice(places), self.grammar.sample_constant(self.rng)
        unfolded = self._identities[str(formula.nodes[place])]
        shifted = {
            name: Formula.of(
                ADD, Formula.of(name), Formula.of(rounded(shift * math.exp(self.rng.gauss(0, 0.3))))
            )
            for name in unfolded.variables
            if self.rng.random() < 0.8
        }
        return formula.with_subtree(place, unfolded.substitute(shifted))

    def _freeze(self, formula: Formula) -> Formula:
        """Replace a subtree by its value at a typical state."""
        place = self._place(formula)
        return formula.with_subtree(
            place, Formula.of(rounded(formula.subtree(place)(**self._typical_state())))
        )

    def _constants(self, formula: Formula) -> Formula:
        """Multiply some constants, or the formula's parameter, by log-normal noise."""
        values = list(formula.constants)
        if self.grammar.parameters and formula.parameter and self.rng.random() * (1 + len(values)) < 1.5:
            return formula.with_parameter(rounded(formula.parameter * math.exp(self.rng.gauss(0, 0.35)), 2))
        reach = math.exp(self.rng.uniform(-3, 0))
        for place in self.rng.sample(range(len(values)), min(len(values), self.rng.choice((1, 1, 2, 9)))):
            values[place] = rounded(values[place] * math.exp(self.rng.gauss(0, reach)))
        return formula.with_constants(values)
