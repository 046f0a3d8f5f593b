"""The formulas that a search keeps, and what a newcomer must beat to join them."""

import functools
import math
import random
from collections.abc import Iterable
from typing import NamedTuple

from formulasmith.formulas.formula import Formula
from formulasmith.formulas.tree import Nodes
from formulasmith.search import genetics
from formulasmith.search.lineage import Lineage
from formulasmith.search.racing import Fitness, Incumbent

CONTESTED_FRONTS = 2
"""How many Pareto fronts candidates race to enter. Later fronts fill up, but no work is spent on entering them."""


class Member(NamedTuple):
    formula: Formula
    fitness: Fitness
    lineage: Lineage


class Population:
    """An immutable set of at most `capacity` members, chosen by NSGA-II on loss and size.

    It holds one formula of each shape, so that variants that differ only in their constants cannot fill it.
    """

    def __init__(self, members: Iterable[Member], size_penalty: float, capacity: int) -> None:
        self.size_penalty, self.capacity = size_penalty, capacity
        self._by_shape: dict[Nodes, Member] = {}
        for member in members:
            shape = member.formula.shape
            if shape not in self._by_shape or member.fitness.loss <= self._by_shape[shape].fitness.loss:
                self._by_shape[shape] = member
        ranked = sorted(self._by_shape.values(), key=self.point)
        # The same loss to the last bit means the same choices: only the smallest such formula is kept.
        distinct = list({member.fitness.loss: member for member in reversed(ranked)}.values())[::-1]
        chosen = sorted(genetics.select([self.point(member) for member in distinct], capacity))
        self.members = [distinct[place] for place in chosen]
        """The members in order of loss, including the size penalty, lowest first."""
        self._by_shape = {member.formula.shape: member for member in self.members}

    def point(self, member: Member) -> tuple[float, int]:
        """A member's two objectives: its loss with the size penalty, and its size."""
        return member.fitness.loss + self.size_penalty * member.formula.size, member.formula.size

    def least_loss(self) -> float:
        return self.point(self.members[0])[0] if self.members else math.inf

    def with_members(self, newcomers: Iterable[Member]) -> Population:
        added = list(newcomers)
        return self.holding([*self.members, *added]) if added else self

    def holding(self, members: Iterable[Member]) -> Population:
        """A population of the given members, with this one's size penalty and capacity."""
        return Population(members, self.size_penalty, self.capacity)

    @functools.cached_property
    def fronts(self) -> list[list[Member]]:
        layers = genetics.fronts([self.point(member) for member in self.members])
        return [[self.members[place] for place in layer] for layer in layers]

    @functools.cached_property
    def promising(self) -> list[Member]:
        """The members of the first two Pareto fronts, each front with its lowest loss first."""
        return [member for front in self.fronts[:2] for member in reversed(front)]

    @functools.cached_property
    def _by_front(self) -> list[Member]:
        return [member for front in self.fronts for member in reversed(front)]

    def parent(self, rng: random.Random) -> Member:
        """Choose a parent by binary tournament, on loss or on Pareto rank with equal probability."""
        ranking = self.members if rng.random() < 0.5 else self._by_front
        return ranking[int(len(ranking) * min(rng.random(), rng.random()))]

    @functools.cached_property
    def _gates(self) -> dict[int, Member]:
        return {}

    def incumbent(self, formula: Formula) -> Incumbent | None:
        """The incumbent that `formula` races against: the member of its shape, or else a good one that is no larger."""
        member = self._by_shape.get(formula.shape) or self._gate(formula.size)
        return member and Incumbent(member.fitness, self.size_penalty * (formula.size - member.formula.size))

    def _gate(self, size: int) -> Member | None:
        """The best member no larger than `size` in the last contested front that has one."""
        if size not in self._gates:
            smaller = [m for front in self.fronts[:CONTESTED_FRONTS] for m in front if m.formula.size <= size]
            if not smaller:
                return None
            self._gates[size] = smaller[-1]
        return self._gates[size]
