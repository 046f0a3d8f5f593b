"""The adapter to DEAP: its tree operators and NSGA-II, on immutable formulas."""

import functools
import math
import random
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from deap import base, gp, tools

from formulasmith.formulas.formula import Formula
from formulasmith.formulas.operators import Operator
from formulasmith.formulas.tree import Node


def _drawing_from(rng: random.Random, operator: Any) -> Any:
    """A DEAP operator that uses `rng` in place of the global `random`, which other threads may be using."""
    return types.FunctionType(operator.__code__, {**vars(gp), "random": rng}, argdefs=operator.__defaults__)


class _Gene(NamedTuple):
    """A node as DEAP sees it. All have the same return type, because typed crossover is not reproducible."""

    node: Node
    arity: int
    ret: type = object


@functools.lru_cache(maxsize=4096)
def _gene(node: Node) -> _Gene:
    return _Gene(node, node.arity if isinstance(node, Operator) else 0)


def _tree(formula: Formula) -> Any:
    return gp.PrimitiveTree(map(_gene, formula.nodes))


def _formula(tree: Any) -> Formula:
    return Formula(tuple(gene.node for gene in tree))


class TreeOperators:
    def __init__(self, rng: random.Random) -> None:
        self._mate, self._mutate = _drawing_from(rng, gp.cxOnePoint), _drawing_from(rng, gp.mutUniform)

    def crossover(self, mother: Formula, father: Formula) -> Formula:
        return _formula(self._mate(_tree(mother), _tree(father))[0])

    def replace_subtree(self, formula: Formula, make: Callable[[], Formula]) -> Formula:
        return _formula(self._mutate(_tree(formula), lambda **_: _tree(make()), None)[0])


class _LossAndSize(base.Fitness):  # type: ignore[misc]
    weights = (-1.0, -1.0)


class _Individual(NamedTuple):
    place: int
    fitness: Any


def _individuals(points: Sequence[tuple[float, int]]) -> list[_Individual]:
    # DEAP accepts NaN as a valid fitness, and then silently loses the best individual.
    assert all(math.isfinite(loss) for loss, _ in points)
    return [_Individual(place, _LossAndSize(point)) for place, point in enumerate(points)]


def select(points: Sequence[tuple[float, int]], count: int) -> list[int]:
    """The indices of the `count` best (loss, size) pairs by NSGA-II."""
    if len(points) <= count:
        return list(range(len(points)))
    return [chosen.place for chosen in tools.selNSGA2(_individuals(points), count, nd="log")]


def fronts(points: Sequence[tuple[float, int]]) -> list[list[int]]:
    """The indices of the (loss, size) pairs in each Pareto front, best front first. Each front is sorted by size."""
    if len(points) < 2:
        return [[0]] * len(points)
    layers = tools.sortLogNondominated(_individuals(points), len(points))
    return [
        sorted((member.place for member in layer), key=lambda place: (points[place][1], place))
        for layer in layers
    ]
