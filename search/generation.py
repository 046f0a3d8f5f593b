"""What a worker does: breed, screen and race one generation, and send back only the survivors.

A generation depends on nothing but its plan, so it gives the same result wherever and whenever it runs.
"""

import random
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.outcomes import Failures
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.interpreter import Array
from formulasmith.search.breeding import Births, Breeder
from formulasmith.search.constants import opened, optimise
from formulasmith.search.lineage import born
from formulasmith.search.optimisers import Cma
from formulasmith.search.population import Member
from formulasmith.search.racing import PRECISION
from formulasmith.search.rounds import Round
from formulasmith.search.scales import scale_for
from formulasmith.search.variation import identities_of

_PROPOSAL_WORK = 3e-5
NOTHING_SEEN: Array = np.empty(0, np.int64)


class Plan(NamedTuple):
    number: int
    island: int
    members: tuple[Member, ...]
    seen: Array = NOTHING_SEEN
    """Recent fingerprints, each with the size of the smallest formula that had it in its lowest byte."""
    work: float = 0.0
    """It goes on until it has done about this much."""
    tunes: bool = False
    """Whether it begins with the constants of the most promising members."""


class Survivors(NamedTuple):
    members: list[Member]
    """Those that are new or changed."""
    seen: Array
    candidates: int
    work: float
    tuning_work: float
    failures: Failures


def breed(task: Task, round_: Round, plan: Plan) -> Survivors:
    generation = _Generation(task, round_, plan)
    while plan.tunes and generation.has_work_left and generation.tune():
        pass
    while generation.has_work_left:
        generation.breed()
    return generation.survivors()


def race(task: Task, round_: Round, plan: Plan, births: Births) -> Survivors:
    """For candidates that are given, and not bred."""
    generation = _Generation(task, round_, plan)
    generation.race(births)
    return generation.survivors()


class _Generation:
    def __init__(self, task: Task, round_: Round, plan: Plan) -> None:
        self.plan, self.scorer, self.method = plan, round_.scorer(task), round_.settings.method
        self.scale, self.schedule = scale_for(self.scorer), round_.schedule(self.scorer)
        self.population = round_.population(plan.members, self.scale)
        self.breeder = Breeder(
            round_.grammar(task), round_.screen(task), self.scale.brood, identities_of(task.variables)
        )
        self.rng = random.Random(f"{round_.settings.seed}/{plan.number}")
        self.seen = dict(zip((plan.seen >> 8).tolist(), (plan.seen & 255).tolist(), strict=True))
        self.newly_seen: dict[int, int] = {}
        self.candidates, self.tuning_work = 0, 0.0

    @property
    def has_work_left(self) -> bool:
        return self.scorer.work < self.plan.work

    def survivors(self) -> Survivors:
        given = set(map(id, self.plan.members))
        return Survivors(
            [member for member in self.population.members if id(member) not in given],
            np.array([order << 8 | size for order, size in self.newly_seen.items()], np.int64),
            self.candidates,
            self.scorer.work,
            self.tuning_work,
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

    def tune(self) -> bool:
        """Run CMA-ES on the constants of the most promising member that has not had it, if there is one."""
        grammar, scorer = self.breeder.grammar, self.scorer
        untuned = (
            m for m in self.population.promising if not m.tuned and opened(m.formula, grammar).parameters
        )
        if (member := next(untuned, None)) is None:
            return False
        family, before = opened(member.formula, grammar), scorer.work
        optimiser = Cma(len(family.parameters), self.rng.getrandbits(32), 0.15)
        iterations = 2 + 2 * len(family.parameters)
        # Later generations wait for this one, so it may take only a few times as long as they do.
        each = 3 * self.plan.work / (optimiser.points * scorer.task.cost())
        episodes = None if self.schedule.exact else self.schedule.episodes
        if episodes:
            iterations = min(iterations, max(int(each / scorer.fewest_episodes), 2))
            count = scorer.affordable(
                each / iterations * scorer.task.cost(), [Policy(member.formula)], PRECISION
            )
            episodes = episodes.part(0, min(episodes.length, count))

        def losses(policies: list[Policy], _: int) -> Array:
            scorer.work += 2 * _PROPOSAL_WORK * len(policies)
            return scorer.means(policies, episodes, PRECISION)

        found = [policy.formula for policy in optimise(family, optimiser, iterations, losses)[-4:]]
        tuned = [
            Member(formula, fitness, born(formula, self.plan.number, "tuned", member.lineage), True)
            for formula, fitness in self.schedule.score(self.breeder.screen.passing(found)).items()
        ]
        self.population = self.population.with_members([member._replace(tuned=True), *tuned])
        self.tuning_work += scorer.work - before
        return True
