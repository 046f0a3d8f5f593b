"""The search loop: propose, screen, race, select.

A generation depends only on the seed and on the state before it. Budgets come from the task's cost
model and never from a clock, so the number of workers and the machine's speed do not change a result.

Time is divided into rounds, each as long as all those before it. A round has its own training
episodes, more than the last had, so that luck on one set does not carry a formula far.
"""

import itertools
import random
from collections.abc import Sequence
from typing import NamedTuple

from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.scorer import Scorer, tidy_count
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.parsing import parse
from formulasmith.grammar.enumeration import Enumeration
from formulasmith.search import lineage
from formulasmith.search.breeding import GIVEN, Births, Breeder
from formulasmith.search.checkpoint import Checkpoint
from formulasmith.search.constants import opened, optimise
from formulasmith.search.optimisers import Cma
from formulasmith.search.population import Member, Population
from formulasmith.search.racing import PRECISION, Course
from formulasmith.search.scales import FIRST_ROUND_WORK, full_score_episodes, full_score_seconds, scale_for
from formulasmith.search.screening import SEARCH_OPTIONS, Screen
from formulasmith.search.settings import Settings

MOST_TREES = 40_000_000
"""Of one size, in an exhaustive search. It keeps memory under a few gigabytes."""
_PROPOSAL_WORK = 3e-5
_RACED_AT_ONCE = 2048
_EPISODES_A_ROUND = 1 << 18
_SEED_SIZE = 5


class _Saved(NamedTuple):
    origin: lineage.Origin
    tuned: bool


class Evolution:
    def __init__(self, scorer: Scorer, settings: Settings, checkpoint: Checkpoint) -> None:
        self.scorer, self.settings, self.task = scorer, settings, scorer.task
        self.grammar = settings.grammar(self.task)
        for name in (*self.grammar.variables, *self.grammar.template.frame.variables):
            scorer.expect(Formula.of(name))
        self.scale = scale_for(scorer)
        self._use_probes_of([parse(text, self.task.variables) for text in checkpoint.incumbents])
        is_thorough = self.screen.is_recorded and settings.method == "exhaustive"
        self._first_probes = Screen(
            self.task, settings.rising, SEARCH_OPTIONS * (16 if is_thorough else 1)
        ).probes
        self.generations, self.candidates = checkpoint.generations, checkpoint.candidates
        self.complete_size, self.tuning_work = checkpoint.complete_size, checkpoint.tuning_work
        self._seen = {entry >> 8: entry & 255 for entry in checkpoint.seen}
        self._enumeration = Enumeration(self.grammar, self._first_probes)
        origins = lineage.unflatten(checkpoint.origins)
        islands = [
            {
                parse(origins[place].text, self.task.variables): _Saved(origins[place], tuned)
                for place, tuned in island
            }
            for island in checkpoint.islands
        ]
        self._start_round(checkpoint.round, islands)
        scorer.work, scorer.failures = checkpoint.work, checkpoint.failures

    def checkpoint(self) -> Checkpoint:
        origins, places = lineage.flatten(m.origin for island in self.islands for m in island.members)
        place = iter(places)
        return Checkpoint(
            generations=self.generations,
            work=self.scorer.work,
            tuning_work=self.tuning_work,
            candidates=self.candidates,
            complete_size=self.complete_size,
            round=self.round,
            origins=tuple(origins),
            islands=tuple(tuple((next(place), m.tuned) for m in island.members) for island in self.islands),
            seen=tuple(order << 8 | size for order, size in self._seen.items()),
            incumbents=tuple(map(str, self.incumbents)),
            failures=self.scorer.failures,
        )

    @property
    def population(self) -> Population:
        """The best of all islands."""
        return self.islands[0].with_members(m for island in self.islands[1:] for m in island.members)

    @property
    def best(self) -> Member | None:
        return next(iter(min(self.islands, key=Population.least_loss).members), None)

    @property
    def claimed_size(self) -> int:
        """Up to which it has tried everything. Evolution records too few decisions to be sure of that."""
        return 0 if self.screen.is_recorded and self.settings.method != "exhaustive" else self.complete_size

    @property
    def exhausted(self) -> bool:
        """Whether an exhaustive search has reached its last size."""
        if self.settings.method != "exhaustive" or not self.generations:
            return False
        return self.complete_size >= self.grammar.max_size or self._caught_up().next_count() > MOST_TREES

    def step(self) -> None:
        """One generation. If it is interrupted, the search is as it was before."""
        before, counts = (
            vars(self) | {"islands": list(self.islands)},
            (self.scorer.work, self.scorer.failures),
        )
        try:
            self._step()
        except BaseException:
            vars(self).update(before, _enumeration=Enumeration(self.grammar, self._first_probes))
            self.scorer.work, self.scorer.failures = counts
            raise

    def _step(self) -> None:
        if self.scorer.work > FIRST_ROUND_WORK * 2**self.round:
            self._start_round(
                self.round + 1,
                [{m.formula: _Saved(m.origin, m.tuned) for m in i.members} for i in self.islands],
            )
            self._restart_worst_island()
            if self.screen.is_recorded:
                self._use_probes_of(
                    list(dict.fromkeys(i.members[0].formula for i in self.islands if i.members))
                )
        island, rng = self._turn(), random.Random(f"{self.settings.seed}/{self.generations}")
        if not self.generations:
            self._begin(rng)
        elif self.settings.method == "exhaustive":
            self._enumerate()
        elif self.settings.method == "random" or not self.islands[island].members:
            self._try(island, self._breeder.random(rng))
        else:
            if self.tuning_work < self.scale.tuning_share * self.scorer.work:
                self._tune(island, rng)
            self._try(island, self._breeder.offspring(self.islands[island], rng))
        self.generations += 1

    def _use_probes_of(self, incumbents: Sequence[Formula]) -> None:
        self.incumbents, self.screen = (
            incumbents,
            Screen(self.task, self.settings.rising, incumbents=incumbents),
        )
        self._breeder = Breeder(self.grammar, self.screen, self.scale.offspring)

    def _start_round(self, number: int, islands: Sequence[dict[Formula, _Saved]]) -> None:
        count = tidy_count(int(min(full_score_episodes(self.scorer, self.scale, number), _EPISODES_A_ROUND)))
        episodes = self.scorer.episodes(self.settings.seed, "train", count, number * _EPISODES_A_ROUND)
        exact = self.scorer.exact_cost < 2 * full_score_seconds(number)
        self.round, self.course = number, Course(self.scorer, episodes, exact, self.scale.surviving_share)
        records = self.course.score(list(dict.fromkeys(itertools.chain(*islands))))
        self.islands = [
            Population(
                [Member(f, records[f], *saved) for f, saved in island.items() if f in records],
                self.settings.size_penalty,
                self.scale.capacity,
            )
            for island in islands
        ]

    def _restart_worst_island(self) -> None:
        if len(self.islands) > 1:
            worst = self.islands.index(max(self.islands, key=Population.least_loss))
            smallest = min((m.formula.size for m in self.islands[worst].members), default=0)
            seeds = [m for m in self.islands[worst].members if m.formula.size < smallest + _SEED_SIZE]
            self.islands[worst] = Population(seeds, self.settings.size_penalty, self.scale.capacity)

    def _begin(self, rng: random.Random) -> None:
        self._try(
            0, {self.settings.read(text, self.task.variables): (GIVEN, None) for text in self.settings.start}
        )
        if self.settings.method == "exhaustive":
            self._enumerate()
            return
        if textbook := [*filter(self.grammar.allows, self.task.starting_formulas)]:
            self._try(0, dict.fromkeys(textbook, ("baseline", None)))
        if self.settings.method == "evolution" and self.grammar.template.holes == 1:
            limit = self.scale.seeding_trees
            while self._enumeration.size < self.grammar.max_size and self._enumeration.next_count() <= limit:
                self._enumerate()
        self._try(0, self._breeder.random(rng))
        self.islands *= self.scale.islands if self.settings.method == "evolution" else 1

    def _caught_up(self) -> Enumeration:
        while self._enumeration.size < self.complete_size:
            self._enumeration.grow()
        return self._enumeration

    def _enumerate(self) -> None:
        classes = self._caught_up().grow()
        start, count = 0, 256
        while start < len(classes):
            self._race(
                0,
                dict.fromkeys(
                    filter(self.screen.rises, classes[start : start + count]), ("enumerated", None)
                ),
            )
            start, count = start + count, min(2 * count, _RACED_AT_ONCE)
        self.complete_size = self._enumeration.size

    def _turn(self) -> int:
        """The islands take turns, and the best has two in each cycle."""
        leader = self.islands.index(min(self.islands, key=Population.least_loss))
        rota = [*range(len(self.islands)), leader]
        return rota[self.generations % len(rota)]

    def _try(self, island: int, births: Births) -> None:
        self.scorer.work += _PROPOSAL_WORK * self.scale.offspring
        novel, self._seen = self._breeder.novel(births, self._seen)
        self._race(island, novel)

    def _race(self, island: int, births: Births) -> None:
        population = self.islands[island]
        self.candidates += len(births)
        records = self.course.race(
            list(births), [population.rival(formula, self.scale.contested_fronts) for formula in births]
        )
        self.islands[island] = population.with_members(
            Member(f, record, lineage.born(f, self.generations, *births[f])) for f, record in records.items()
        )

    def _tune(self, island: int, rng: random.Random) -> None:
        """Run CMA-ES on the constants of one promising formula."""
        population = self.islands[island]
        member = next(
            (m for m in population.promising if not m.tuned and opened(m.formula, self.grammar).parameters),
            None,
        )
        if member is None:
            return
        family, before = opened(member.formula, self.grammar), self.scorer.work
        episodes = None if self.course.exact else self.course.episodes
        if (
            episodes and self.task.batching.noise is not None
        ):  # A full score can be too long to repeat so often.
            episodes = episodes.part(
                0, min(episodes.length, max(episodes.length // 4, 16 * self.scorer.fewest_episodes))
            )

        def losses(policies: list[Policy], _: int) -> Array:
            self.scorer.work += 2 * _PROPOSAL_WORK * len(policies)
            return self.scorer.means(policies, episodes, PRECISION)

        optimiser = Cma(len(family.parameters), rng.getrandbits(32), 0.15)
        found = optimise(family, optimiser, 2 + 2 * len(family.parameters), losses)
        records = self.course.score(self.screen.passing([policy.formula for policy in found[-4:]]))
        tuned = [
            Member(f, record, lineage.born(f, self.generations, "tuned", member.origin), True)
            for f, record in records.items()
        ]
        self.islands[island] = population.with_members([member._replace(tuned=True), *tuned])
        self.tuning_work += self.scorer.work - before
