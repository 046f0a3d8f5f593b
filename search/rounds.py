"""The rounds of a search. A *round* is a run of generations that are scored on the same training episodes."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from formulasmith.evaluate.core.scorer import Scorer, tidy_count
from formulasmith.evaluate.core.statistics import Criterion
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.core.workers import Inline, Workers
from formulasmith.formulas.formula import Formula
from formulasmith.grammar.grammar import Grammar
from formulasmith.search.population import Member, Population
from formulasmith.search.racing import Schedule
from formulasmith.search.scales import (
    FIRST_ROUND_WORK,
    Scale,
    full_score_episodes,
    full_score_seconds,
    scale_for,
)
from formulasmith.search.screening import Screen
from formulasmith.search.settings import Settings

_EPISODES_A_ROUND = 1 << 18


class Round(NamedTuple):
    """One round, from which every process derives the same grammar, screen and racing schedule.

    Each round is as long as all those before it and has new and more episodes, so a formula that did well by chance
    does not last.
    """

    settings: Settings
    number: int = 0
    leaders: tuple[Formula, ...] = ()
    """The best formulas when the round began. If probes are recorded, some come from these formulas' episodes."""

    @property
    def ends_at(self) -> float:
        """The total work, since the search began, at which the round is due to end."""
        return float(FIRST_ROUND_WORK * 2**self.number)

    def grammar(self, task: Task) -> Grammar:
        return _grammar(task, self.settings)

    def screen(self, task: Task) -> Screen:
        return _screen(task, self.settings.rising, self.leaders)

    def scorer(self, task: Task, workers: Workers | None = None) -> Scorer:
        scorer = Scorer(task, Criterion.read(self.settings.criterion), workers or Inline(task))
        grammar = self.grammar(task)
        for name in (*grammar.variables, *grammar.template.frame.variables):
            scorer.expect(Formula.of(name))
        return scorer

    def schedule(self, scorer: Scorer) -> Schedule:
        scale = scale_for(scorer)
        count = tidy_count(int(min(full_score_episodes(scorer, scale, self.number), _EPISODES_A_ROUND)))
        episodes = scorer.episodes(self.settings.seed, "train", count, self.number * _EPISODES_A_ROUND)
        exact = scorer.exact_cost < 2 * full_score_seconds(self.number)
        return Schedule(scorer, episodes, exact)

    def population(self, members: Iterable[Member], scale: Scale) -> Population:
        return Population(members, self.settings.size_penalty, scale.capacity)


@functools.lru_cache(maxsize=4)
def _grammar(task: Task, settings: Settings) -> Grammar:
    return settings.grammar(task)


@functools.lru_cache(maxsize=4)
def _screen(task: Task, rising: tuple[str, ...], leaders: tuple[Formula, ...]) -> Screen:
    return Screen(task, rising, incumbents=leaders)
