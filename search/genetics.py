"""The adapter to DEAP: its tree operators and NSGA-II, on immutable formulas."""

import contextlib
import functools
import math
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from deap import base, gp, tools

from formulasmith.formulas.formula import Formula, Node
from formulasmith.formulas.operators import Operator

_GLOBAL_RANDOM = threading.Lock()


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """DEAP draws from the `random` module, whose state is lent to it and then given back."""
    with _GLOBAL_RANDOM:
        saved = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(saved)


class _Gene(NamedTuple):
    """What DEAP needs of a node. Untyped, because typed crossover is not reproducible."""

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


def crossover(mother: Formula, father: Formula) -> Formula:
    return _formula(gp.cxOnePoint(_tree(mother), _tree(father))[0])


def replace_subtree(formula: Formula, make: Callable[[], Formula]) -> Formula:
    return _formula(gp.mutUniform(_tree(formula), lambda **_: _tree(make()), None)[0])


class _LossAndSize(base.Fitness):  # type: ignore[misc]
    weights = (-1.0, -1.0)


class _Individual(NamedTuple):
    place: int
    fitness: Any


def _individuals(points: Sequence[tuple[float, int]]) -> list[_Individual]:
    # DEAP takes NaN for a valid fitness, and then loses the best individual in silence.
    assert all(math.isfinite(loss) for loss, _ in points)
    return [_Individual(place, _LossAndSize(point)) for place, point in enumerate(points)]


def select(points: Sequence[tuple[float, int]], count: int) -> list[int]:
    """The places of the `count` best (loss, size) pairs by NSGA-II."""
    if len(points) <= count:
        return list(range(len(points)))
    return [chosen.place for chosen in tools.selNSGA2(_individuals(points), count, nd="log")]


def fronts(points: Sequence[tuple[float, int]]) -> list[list[int]]:
    """Places, by Pareto front. Each front is in order of size."""
    if len(points) < 2:
        return [[0]] * len(points)
    layers = tools.sortLogNondominated(_individuals(points), len(points))
    return [
        sorted((member.place for member in layer), key=lambda place: (points[place][1], place))
        for layer in layers
    ]
