"""Every formula of a grammar, size by size. Formulas that rank options alike form one *class*.

Larger formulas are built from smaller ones, so subtrees are merged only if they have the same values: `n` and
`sqrt(n)` rank arms alike, but differ as subtrees. Whole formulas are then merged by their ranking.
"""

from collections.abc import Callable, Iterator

import numpy as np

from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array, Programs
from formulasmith.formulas.operators import Operator
from formulasmith.formulas.parsing import HOLE
from formulasmith.formulas.program import encode
from formulasmith.formulas.tree import Node, UserOperator, without_parameter
from formulasmith.grammar.fingerprint import Fingerprints, Probes
from formulasmith.grammar.grammar import AUTHORS_CONSTANTS, Grammar

_TREES_AT_ONCE = 1 << 14


class Enumeration:
    """A bottom-up enumeration, which `grow` extends by one size. The grammar's template may have only one hole.

    A tree is a row of bytes in prefix order, each an index into `nodes`.
    """

    def __init__(self, grammar: Grammar, probes: Probes) -> None:
        self.grammar, self.probes = grammar, probes
        constants = AUTHORS_CONSTANTS if grammar.constants is None else grammar.constants
        first = next((values[0] for values in grammar.parameters.values()), None)
        self.leaves: tuple[Node, ...] = (
            Formula((*grammar.variables, *constants)).with_parameter(first, grammar.parameters).nodes
        )
        self.nodes: list[Node] = list(
            dict.fromkeys([*self.leaves, *grammar.operators, *grammar.template.frame.nodes])
        )
        self.subtrees: list[Array] = [np.empty((0, 0), np.uint8)]
        """For each size, the trees whose values no earlier tree has, as an array of shape (trees, size)."""
        self._values = np.empty(0, np.int64)
        self._orders: set[int] = set()
        # A constraint on structure can allow one tree and refuse another with the same values.
        self._merges_subtrees = not (grammar.max_depth or grammar.max_nesting or grammar.required)

    @property
    def size(self) -> int:
        """The size of the largest formulas so far, including the template's own nodes."""
        return len(self.subtrees) - 1 + self.grammar.template.fixed_size

    def next_count(self) -> int:
        """How many trees `grow` would examine."""
        return sum(int(np.prod([len(part) for part in parts])) for _, parts in self._recipes()) or len(
            self.leaves
        )

    def grow(self, pause: Callable[[], None] = lambda: None) -> list[Formula]:
        """Enumerate the next size, and return the first formula of each new class.

        `pause` is called before each batch of trees, and may raise to stop the work.
        """
        batches, values, classes = [], [], []
        for trees in self._trees():
            pause()
            found = self._fingerprints(trees)
            trees, value = trees[found.defined], found.value[found.defined]
            batches.append(trees)
            values.append(value)
            whole = self._in_template(trees)
            if self.grammar.template.fixed_size:
                found = self._fingerprints(whole)
                whole = whole[found.defined]
            for row, order in enumerate(found.order[found.defined].tolist()):
                if order not in self._orders and self.grammar.allows(formula := self._formula(whole[row])):
                    self._orders.add(order)
                    classes.append(formula)
        trees = np.concatenate(batches) if batches else np.empty((0, len(self.subtrees)), np.uint8)
        if self._merges_subtrees and batches:
            distinct, first = np.unique(np.concatenate(values), return_index=True)
            trees = trees[np.sort(first[~np.isin(distinct, self._values)])]
            self._values = np.union1d(self._values, distinct)
        self.subtrees.append(trees)
        return classes

    def _recipes(self) -> Iterator[tuple[Operator, list[Array]]]:
        """Yield each way to build the next size: a root operator, and the candidate subtrees for each operand."""
        room = len(self.subtrees) - 1
        for op in self.grammar.operators:
            if op.arity == 1 and room:
                yield op, [self.subtrees[room]]
            elif op.arity == 2:
                for left in range(1, room // 2 + 1 if op.commutes else room):
                    yield op, [self.subtrees[left], self.subtrees[room - left]]

    def _trees(self) -> Iterator[Array]:
        if len(self.subtrees) == 1:
            yield np.array([[self.nodes.index(leaf)] for leaf in self.leaves], np.uint8)
        for op, parts in self._recipes():
            shape = [len(part) for part in parts]
            total = int(np.prod(shape))
            for start in range(0, total, _TREES_AT_ONCE):
                picks = np.unravel_index(np.arange(start, min(start + _TREES_AT_ONCE, total)), shape)
                head = np.full((len(picks[0]), 1), self.nodes.index(op), np.uint8)
                yield np.hstack([head, *(part[pick] for part, pick in zip(parts, picks, strict=True))])

    def _in_template(self, trees: Array) -> Array:
        frame = self.grammar.template.frame.nodes
        return np.hstack(
            [
                trees if node == HOLE else np.full((len(trees), 1), self.nodes.index(node), np.uint8)
                for node in frame
            ]
        )

    def _formula(self, tree: Array) -> Formula:
        return Formula(tuple(map(self.nodes.__getitem__, tree.tolist())))

    def _fingerprints(self, trees: Array) -> Fingerprints:
        if any(isinstance(node, UserOperator) for node in self.nodes):  # `encode` must expand these.
            return self.probes.fingerprints([self._formula(tree) for tree in trees])
        known = tuple(0.0 if node == HOLE else without_parameter(node) for node in self.nodes)
        tokens, constants, _ = encode([Formula(known)], self.probes.variables)
        starts = np.arange(len(trees) + 1) * trees.shape[1]
        return self.probes.of_programs(Programs(tokens[trees].ravel(), constants[trees].ravel(), starts))


class Enumerator:
    """An `Enumeration` that can be asked repeatedly for its latest size, and that survives an interruption."""

    def __init__(self, grammar: Grammar, probes: Probes, pause: Callable[[], None]) -> None:
        self._grammar, self._probes, self._pause = grammar, probes, pause
        self._enumeration: Enumeration | None = None
        self._latest: tuple[int, int, tuple[int, list[Formula]]] | None = None

    def trees(self, after: int) -> int:
        """How many trees must be examined for the size that follows `after`."""
        if self._latest and self._latest[0] == after:
            return self._latest[1]
        self._enumeration = self._taken(after)
        return self._enumeration.next_count()

    def classes(self, after: int) -> tuple[int, list[Formula]]:
        """The size that follows `after`, and one formula for each of its new classes."""
        if not (self._latest and self._latest[0] == after):
            enumeration = self._taken(after)
            trees, classes = enumeration.next_count(), enumeration.grow(self._pause)
            self._enumeration, self._latest = enumeration, (after, trees, (enumeration.size, classes))
        return self._latest[2]

    def _taken(self, size: int) -> Enumeration:
        """Take out the enumeration, grown to `size`. The caller puts it back, so Ctrl-C cannot leave a partial one."""
        enumeration, self._enumeration = self._enumeration or Enumeration(self._grammar, self._probes), None
        while enumeration.size < size:
            enumeration.grow()
        return enumeration
