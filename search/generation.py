"""What a worker does: breed, screen and race one generation, and send back only the survivors.

A generation depends on nothing but its plan, so it gives the same result wherever and whenever it runs.
"""

import random
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.outcomes import Failures
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.interpreter import Array
from formulasmith.search.breeding import Births, Breeder
from formulasmith.search.lineage import born
from formulasmith.search.population import Member
from formulasmith.search.rounds import Round
from formulasmith.search.scales import scale_for
from formulasmith.search.variation import identities_of

_PROPOSAL_WORK = 3e-5
NOTHING_SEEN: Array = np.empty(0, np.int64)


class GenerationPlan(NamedTuple):
    """The input of one generation: its number, which seeds it, its island's members and its budget."""

    number: int
    island: int
    members: tuple[Member, ...]
    seen: Array = NOTHING_SEEN
    """Recent fingerprints, each packed as `fingerprint << 8 | size` with the smallest size that had it."""
    work: float = 0.0
    """The budget. The generation breeds until it has done at least this much work."""


class Survivors(NamedTuple):
    """What a generation adds to the search's state."""

    members: list[Member]
    """The candidates that entered the population, without the members that the plan already had."""
    seen: Array
    candidates: int
    work: float
    failures: Failures


def breed(task: Task, round_: Round, plan: GenerationPlan) -> Survivors:
    """Run one generation: propose, screen and race candidates until the plan's work is spent."""
    generation = _Generation(task, round_, plan)
    while generation.scorer.work < plan.work:
        generation.breed()
    return generation.survivors()


def race(task: Task, round_: Round, plan: GenerationPlan, births: Births) -> Survivors:
    """Race the given candidates against the plan's members, without breeding any."""
    generation = _Generation(task, round_, plan)
    generation.race(births)
    return generation.survivors()


class _Generation:
    def __init__(self, task: Task, round_: Round, plan: GenerationPlan) -> None:
        self.plan, self.scorer, self.method = plan, round_.scorer(task), round_.settings.method
        self.scale, self.schedule = scale_for(self.scorer), round_.schedule(self.scorer)
        self.population = round_.population(plan.members, self.scale)
        self.breeder = Breeder(
            round_.grammar(task), round_.screen(task), self.scale.brood, identities_of(task.variables)
        )
        self.rng = random.Random(f"{round_.settings.seed}/{plan.number}")
        self.seen = dict(zip((plan.seen >> 8).tolist(), (plan.seen & 255).tolist(), strict=True))
        self.newly_seen: dict[int, int] = {}
        self.candidates = 0

    def survivors(self) -> Survivors:
        given = set(map(id, self.plan.members))
        return Survivors(
            [member for member in self.population.members if id(member) not in given],
            np.array([order << 8 | size for order, size in self.newly_seen.items()], np.int64),
            self.candidates,
            self.scorer.work,
            self.scorer.failures,
        )

    def breed(self) -> None:
        if self.method == "random" or not self.population.members:
            births = self.breeder.random(self.rng)
        else:
            births = self.breeder.offspring(self.population, self.rng)
        self.scorer.work += _PROPOSAL_WORK * self.scale.brood
        novel, seen = self.breeder.novel(births, self.seen)
        self.seen |= seen
        self.newly_seen |= seen
        self.race(novel)

    def race(self, births: Births) -> None:
        self.candidates += len(births)
        incumbents = [self.population.incumbent(formula) for formula in births]
        self.population = self.population.with_members(
            Member(formula, fitness, born(formula, self.plan.number, *births[formula]))
            for formula, fitness in self.schedule.race(list(births), incumbents).items()
        )
