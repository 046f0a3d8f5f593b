"""The search loop: propose, screen, race, select.

A generation depends only on the seed and on the state before it. Budgets come from the task's cost
model and never from a clock, so the number of workers and the machine's speed do not change a result.
"""

import itertools
import math
import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.policies import Policy
from formulasmith.evaluate.scorer import Scorer
from formulasmith.evaluate.task import Episodes, Model
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.parsing import parse
from formulasmith.formulas.program import whole_lanes
from formulasmith.grammar.enumeration import Enumeration
from formulasmith.search import genetics
from formulasmith.search.constants import opened, optimise
from formulasmith.search.optimisers import Cma
from formulasmith.search.population import Member, Population
from formulasmith.search.racing import PRECISION, Course
from formulasmith.search.screening import Screen
from formulasmith.search.settings import Settings
from formulasmith.search.variation import Variation

OFFSPRING = 400
SEEDING_TREES = 40_000
"""Evolution starts from all formulas up to the last size that has at most this many trees."""
MOST_TREES = 40_000_000
"""Of one size, in an exhaustive search. It keeps memory under a few gigabytes."""
TUNING_SHARE = 0.2
FULL_SCORE = 0.0008
"""Seconds of work that a candidate's full score may take, times the root of the search's work so far."""
_REMEMBERED = 30_000
_RACED_AT_ONCE = 2048
_FIRST_ROUND_WORK = 1.0


class Candidate(NamedTuple):
    formula: Formula
    move: str
    parent: Member | None = None


class Checkpoint(Model):
    """All that the next generation depends on."""

    generations: int = 0
    work: float = 0.0
    tuning_work: float = 0.0
    candidates: int = 0
    complete_size: int = 0
    round: int = 0
    """Each round has fresh and more training episodes, and lasts as long as all those before it."""
    population: tuple[str, ...] = ()
    tuned: tuple[int, ...] = ()
    seen: tuple[int, ...] = ()
    """Fingerprints, each with the size of the smallest formula that had it in its lowest byte."""


class Evolution:
    def __init__(self, scorer: Scorer, settings: Settings, checkpoint: Checkpoint) -> None:
        self.scorer, self.settings, self.task = scorer, settings, scorer.task
        self.grammar = settings.grammar(self.task)
        self.screen = Screen(self.task, settings.rising)
        self.generations, self.candidates = checkpoint.generations, checkpoint.candidates
        self.complete_size, self.tuning_work = checkpoint.complete_size, checkpoint.tuning_work
        self._seen = {entry >> 8: entry & 255 for entry in checkpoint.seen}
        self._enumeration = Enumeration(self.grammar, self.screen.probes)
        formulas = [parse(text, self.task.variables) for text in checkpoint.population]
        self._start_round(checkpoint.round, formulas, checkpoint.tuned)
        scorer.work = checkpoint.work

    def checkpoint(self) -> Checkpoint:
        members = self.population.members
        return Checkpoint(
            generations=self.generations,
            work=self.scorer.work,
            tuning_work=self.tuning_work,
            candidates=self.candidates,
            complete_size=self.complete_size,
            round=self.round,
            population=[str(member.formula) for member in members],
            tuned=[place for place, member in enumerate(members) if member.tuned],
            seen=[order << 8 | size for order, size in self._seen.items()],
        )

    @property
    def exhausted(self) -> bool:
        """Whether an exhaustive search has reached its last size."""
        if self.settings.method != "exhaustive" or not self.generations:
            return False
        return self.complete_size >= self.grammar.max_size or self._caught_up().next_count() > MOST_TREES

    @property
    def next_growth(self) -> float:
        """About how many times as long as the last generation the next will take."""
        return 16.0 if self.settings.method == "exhaustive" else 1.0

    def step(self) -> None:
        rng = random.Random(f"{self.settings.seed}/{self.generations}")
        if self.scorer.work > _FIRST_ROUND_WORK * 2**self.round and not self.course.exact:
            self._start_round(self.round + 1, [member.formula for member in self.population.members])
        if not self.generations:
            self._begin(rng)
        elif self.settings.method == "exhaustive":
            self._enumerate()
        elif self.settings.method == "random" or not self.population.members:
            self._try(self._random(rng))
        elif self.tuning_work < TUNING_SHARE * self.scorer.work and self._tune(rng):
            pass
        else:
            self._try(self._offspring(rng))
        self.generations += 1

    def _start_round(self, number: int, formulas: Sequence[Formula], tuned: Sequence[int] = ()) -> None:
        seconds = FULL_SCORE * math.sqrt(_FIRST_ROUND_WORK * 2**number)
        fewest = 8 * self.scorer.criterion.fewest_episodes
        count = whole_lanes(min(max(int(seconds / self.task.cost()), fewest), 1 << 18))
        episodes = Episodes(self.settings.seed, "train", number << 18, (number << 18) + count)
        self.round, self.course = number, Course(self.scorer, episodes, self.scorer.exact_cost < 2 * seconds)
        records = self.course.race(formulas, [None] * len(formulas))
        members = [Member(formulas[place], record, place in tuned) for place, record in records.items()]
        self.population = Population(members, self.settings.size_penalty)

    @property
    def _batch(self) -> int:
        """Fewer candidates where episodes are so dear that a generation would take many seconds."""
        return max(16, min(OFFSPRING, int(1 / (200 * self.task.cost()))))

    def _begin(self, rng: random.Random) -> None:
        given = [self.settings.read(text, self.task.variables) for text in self.settings.start]
        for formula in given:
            if not self.screen.passing([formula]):
                raise FormulasmithError(
                    f"The search cannot start from {formula}: a part of it is not finite at a state that can occur, or it falls where it must rise."
                )
        self._try([Candidate(formula, "given") for formula in given])
        if self.settings.method == "exhaustive":
            self._enumerate()
            return
        if self.settings.method == "evolution" and self.grammar.template.holes == 1:
            limit = SEEDING_TREES * (self._batch / OFFSPRING) ** 2
            while self._enumeration.size < self.grammar.max_size and self._enumeration.next_count() <= limit:
                self._enumerate()
        self._try(self._random(rng))

    def _caught_up(self) -> Enumeration:
        while self._enumeration.size < self.complete_size:
            self._enumeration.grow()
        return self._enumeration

    def _enumerate(self) -> None:
        classes = self._caught_up().grow()
        start, count = 0, 256
        while start < len(classes):
            formulas = filter(self.screen.rises, classes[start : start + count])
            self._race([Candidate(formula, "enumerated") for formula in formulas])
            start, count = start + count, min(2 * count, _RACED_AT_ONCE)
        self.complete_size = self._enumeration.size

    def _random(self, rng: random.Random) -> list[Candidate]:
        return [Candidate(self.grammar.tidy(formula), "random") for formula in self.grammar.sample(rng, self._batch)]

    def _offspring(self, rng: random.Random) -> list[Candidate]:
        variation = Variation(self.grammar, self.screen.states, rng)
        offspring = []
        with genetics.seeded(rng.getrandbits(64)):
            for _ in range(self._batch):
                parent = self.population.parent(rng)
                if child := variation.child(parent.formula, lambda: self.population.parent(rng).formula):
                    offspring.append(Candidate(*child, parent))
        return offspring

    def _try(self, candidates: Sequence[Candidate]) -> None:
        found = self.screen.probes.fingerprints([candidate.formula for candidate in candidates])
        novel = []
        for candidate, defined, order in zip(candidates, found.defined, (found.order >> 19).tolist(), strict=True):
            if defined and candidate.formula.size < self._seen.get(order, 256) and self.screen.rises(candidate.formula):
                self._seen[order] = candidate.formula.size
                novel.append(candidate)
        for order in list(itertools.islice(self._seen, max(0, len(self._seen) - _REMEMBERED))):
            del self._seen[order]
        self._race(novel)

    def _race(self, candidates: Sequence[Candidate]) -> None:
        self.candidates += len(candidates)
        formulas = [candidate.formula for candidate in candidates]
        records = self.course.race(formulas, [self.population.rival(formula) for formula in formulas])
        self._admit(Member(formulas[place], record) for place, record in records.items())

    def _admit(self, members: Iterable[Member]) -> None:
        self.population = self.population.with_members(members)

    def _tune(self, rng: random.Random) -> bool:
        """Run CMA-ES on the constants of one promising formula. False if none is waiting for it."""
        waiting = (m for m in self.population.promising if not m.tuned and self.grammar.free_places(m.formula))
        member = next(waiting, None)
        if member is None:
            return False
        family, before = opened(member.formula, self.grammar), self.scorer.work
        episodes = None if self.course.exact else self.course.episodes

        def losses(policies: list[Policy], _: int) -> Array:
            return self.scorer.means(policies, episodes, PRECISION)

        optimiser = Cma(len(family.parameters), rng.getrandbits(32), 0.15)
        found = optimise(family, optimiser, 2 + 2 * len(family.parameters), losses)
        formulas = [f for f in self.screen.passing([policy.formula for policy in found[-4:]]) if self.grammar.allows(f)]
        records = self.course.race(formulas, [None] * len(formulas))
        self._admit([member._replace(tuned=True), *(Member(formulas[i], record, True) for i, record in records.items())])
        self.tuning_work += self.scorer.work - before
        return True
