"""The state of a search between two generations. It is immutable, so an interrupted step leaves no trace."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.outcomes import Failures
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.formulas.formula import parse
from formulasmith.formulas.interpreter import Array
from formulasmith.search import lineage
from formulasmith.search.checkpoint import Checkpoint, Members, StoredPlan
from formulasmith.search.generation import GenerationPlan, Survivors
from formulasmith.search.population import Member, Population
from formulasmith.search.rounds import Round
from formulasmith.search.scales import scale_for
from formulasmith.search.settings import Settings

REMEMBERED = 16_000
"""How many of the most recent fingerprints a generation is given."""


class State(NamedTuple):
    round: Round
    islands: tuple[Population, ...]
    planned: tuple[tuple[GenerationPlan, int], ...]
    """The generations that are planned but not yet merged, each with the index in `seen` where its slice begins."""
    seen: Array
    """Recent fingerprints, oldest first, packed as in `GenerationPlan.seen`."""
    generations: int
    candidates: int
    complete_size: int
    """The size up to which formulas have been enumerated and raced."""
    work: float
    failures: Failures

    def with_plan(self, island: int, work: float) -> State:
        number, start = self.generations + len(self.planned), max(len(self.seen) - REMEMBERED, 0)
        plan = GenerationPlan(number, island, tuple(self.islands[island].members), self.seen[start:], work)
        return self._replace(planned=(*self.planned, (plan, start)))

    def with_survivors(self, survivors: Sequence[Survivors], island: int | None = None) -> State:
        """The state after merging the survivors into `island`, or by default into all islands."""
        members = [member for each in survivors for member in each.members]
        seen = np.concatenate([self.seen, *(each.seen for each in survivors)])
        forgotten = min([max(len(seen) - REMEMBERED, 0), *(start for _, start in self.planned)])
        failures = [self.failures, *(each.failures for each in survivors)]
        return self._replace(
            islands=tuple(
                population.with_members(members) if island in (None, place) else population
                for place, population in enumerate(self.islands)
            ),
            planned=tuple((plan, start - forgotten) for plan, start in self.planned),
            seen=seen[forgotten:],
            candidates=self.candidates + sum(each.candidates for each in survivors),
            work=self.work + sum(each.work for each in survivors),
            failures=Failures(
                sum(each.total for each in failures),
                next((each.first for each in failures if each.total), ""),
            ),
        )

    def checkpoint(self) -> Checkpoint:
        groups = [*(island.members for island in self.islands), *(plan.members for plan, _ in self.planned)]
        distinct = {id(member): member for member in itertools.chain(*groups)}
        origins, places = lineage.flatten(member.lineage for member in distinct.values())
        entries = {key: places[member.lineage] for key, member in distinct.items()}

        def stored(members: Iterable[Member]) -> Members:
            return tuple(entries[id(member)] for member in members)

        return Checkpoint(
            generations=self.generations,
            work=self.work,
            candidates=self.candidates,
            complete_size=self.complete_size,
            round=self.round.number,
            origins=tuple(origins),
            islands=tuple(stored(island.members) for island in self.islands),
            planned=tuple(
                StoredPlan(plan.island, stored(plan.members), (start, start + len(plan.seen)), plan.work)
                for plan, start in self.planned
            ),
            seen=tuple(self.seen.tolist()),
            incumbents=tuple(map(str, self.round.leaders)),
            failures=self.failures,
        )

    @staticmethod
    def restored(checkpoint: Checkpoint, settings: Settings, scorer: Scorer) -> State:
        """The state that a checkpoint describes. A checkpoint holds no scores, so its members are scored again."""
        variables, lineages = scorer.task.variables, lineage.unflatten(checkpoint.origins)
        round_ = Round(
            settings, checkpoint.round, tuple(parse(text, variables) for text in checkpoint.incumbents)
        )
        groups = (*checkpoint.islands, *(plan.members for plan in checkpoint.planned))
        formulas = {
            place: parse(lineages[place][-1][2], variables) for place in set(itertools.chain(*groups))
        }
        fitness = round_.schedule(scorer).score(list(dict.fromkeys(formulas.values())))
        seen = np.array(checkpoint.seen, np.int64)

        def members(stored: Members) -> tuple[Member, ...]:
            return tuple(
                Member(formulas[place], fitness[formulas[place]], lineages[place])
                for place in stored
                if formulas[place] in fitness
            )

        return State(
            round_,
            tuple(round_.population(members(island), scale_for(scorer)) for island in checkpoint.islands),
            tuple(
                (
                    GenerationPlan(number, p.island, members(p.members), seen[slice(*p.seen)], p.work),
                    p.seen[0],
                )
                for number, p in enumerate(checkpoint.planned, checkpoint.generations)
            ),
            seen,
            checkpoint.generations,
            checkpoint.candidates,
            checkpoint.complete_size,
            checkpoint.work,
            checkpoint.failures,
        )
