"""The search loop: it plans generations, hands them to workers, and merges their survivors.

The population is split into *islands*, which evolve apart. A generation breeds from one island.

`width` generations are under way at once. They are merged in order, and each merge plans one more, so a plan
depends only on the seed and on the generations before it. Budgets come from the task's cost model and never from a
clock. The number of workers and their speed therefore do not change a result.
"""

import functools
import math
from collections.abc import Sequence

from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.core.workers import Job, Workers
from formulasmith.grammar.enumeration import Enumerator
from formulasmith.search import generation
from formulasmith.search.breeding import GIVEN, Births
from formulasmith.search.checkpoint import Checkpoint
from formulasmith.search.constants import rough_members
from formulasmith.search.generation import GenerationPlan, Survivors
from formulasmith.search.population import Member, Population
from formulasmith.search.rounds import Round
from formulasmith.search.scales import first_stage_seconds, scale_for
from formulasmith.search.screening import SEARCH_OPTIONS, Screen
from formulasmith.search.settings import Settings
from formulasmith.search.starting import baseline_candidates, formula_baselines
from formulasmith.search.state import State

MOST_TREES = 40_000_000
"""The most trees of one size that an exhaustive search examines. It keeps memory under a few gigabytes."""
_MOST_SEEDING_TREES = 300_000
SEEDING_SHARE = 0.12
"""Evolution enumerates a size once the first stage of racing it would take at most this share of a round."""
_SEED_SIZE = 5
_RESCORINGS_A_ROUND = 6
_RACED_IN_A_JOB = 512
SHORTEST_GENERATION, _LONGEST_GENERATION = 0.08, 1.5
_GENERATION_SHARE = 1 / 100
"""A generation's budget as a share of the work so far, so that the overhead of sending it to a worker shrinks."""


class Evolution:
    """A search in progress, by any of the methods. Each `step` advances `state` by one generation."""

    def __init__(self, task: Task, settings: Settings, workers: Workers, checkpoint: Checkpoint) -> None:
        self.task, self.settings, self.workers = task, settings, workers
        self.grammar, self.scorer = Round(settings).grammar(task), Round(settings).scorer(task, workers)
        self.scale = scale_for(self.scorer)
        self.state = State.restored(checkpoint, settings, self.scorer)
        self._jobs: dict[int, Job[Survivors]] = {}

    @property
    def population(self) -> Population:
        """The best members of all islands, as one population."""
        return _united(self.state)

    @property
    def best(self) -> Member | None:
        return next(iter(min(self.state.islands, key=Population.least_loss).members), None)

    @property
    def screen(self) -> Screen:
        return self.state.round.screen(self.task)

    @property
    def claimed_size(self) -> int:
        """The size up to which the search can claim to have tried every formula.

        It is 0 for evolution on recorded probes, which hold too few decisions to be sure of telling formulas apart.
        """
        is_sure = self.settings.method == "exhaustive" or not self.screen.is_recorded
        return self.state.complete_size if is_sure else 0

    @property
    def exhausted(self) -> bool:
        """Whether an exhaustive search has reached its last size."""
        if self.settings.method != "exhaustive" or not self.state.generations:
            return False
        return self.state.complete_size >= self.grammar.max_size or self.next_trees > MOST_TREES

    def step(self, limit: float = math.inf) -> None:
        """Complete one generation, and start later ones numbered below `limit`.

        If the step is interrupted, `state` is unchanged.
        """
        state = self._next(self.state, limit)
        self.state = state._replace(generations=state.generations + 1)

    def pause(self) -> None:
        """Free the workers. The planned generations start again at the next step."""
        self._jobs.clear()
        self.workers.abandon()

    def _next(self, state: State, limit: float) -> State:
        if not state.generations:
            return self._opening(state)
        if self._is_round_over(state) and not state.planned:
            state = self._next_round(state)
        if self.settings.method == "exhaustive":
            return self._with_next_size(state)
        # Once a round is over, its last generations are merged before the next round plans any.
        while not state.planned or (
            len(state.planned) < self.settings.width and not self._is_round_over(state)
        ):
            state = self._with_next_plan(state)
        for plan, _ in state.planned:
            if plan.number < limit and plan.number not in self._jobs:
                self._jobs[plan.number] = self.workers.submit(generation.breed, state.round, plan)
        (plan, _), *later = state.planned
        survivors = self.workers.result(self._jobs[plan.number])
        del self._jobs[plan.number]
        return state._replace(planned=tuple(later)).with_survivors([survivors], plan.island)

    def _is_round_over(self, state: State) -> bool:
        """Whether the round's work is spent. Expensive episodes extend it, so that rescoring stays a small share."""
        members = self.scale.islands * self.scale.capacity
        rescoring = members * self.scale.full_score * first_stage_seconds(self.scorer)
        return state.work > max(state.round.ends_at, _RESCORINGS_A_ROUND * rescoring)

    def _with_next_plan(self, state: State) -> State:
        """Plan one more generation. The islands take turns, and the best island has two turns in each cycle."""
        leader = state.islands.index(min(state.islands, key=Population.least_loss))
        rota = [*range(len(state.islands)), leader]
        island = rota[(state.generations + len(state.planned)) % len(rota)]
        work = min(max(_GENERATION_SHARE * state.work, SHORTEST_GENERATION), _LONGEST_GENERATION)
        return state.with_plan(island, work)

    def _opening(self, state: State) -> State:
        """The first generation: the user's formulas, the baselines and the smallest formulas."""
        given = [self.settings.read(text, self.task.variables) for text in self.settings.start]
        state = self._raced(state, dict.fromkeys(given, (GIVEN, ())))
        if self.settings.method == "exhaustive":
            return self._with_next_size(state)
        state = self._seeded(state)
        if self.settings.method == "evolution":
            state = state._replace(islands=state.islands * self.scale.islands)
        # Only the first island gets the baselines, whose head start would confine the others to one family of formulas.
        for wave in baseline_candidates(self.task, self.grammar, self.screen, _rough_choices(self.scorer)):
            state = self._raced(state, dict.fromkeys(wave, ("baseline", ())), island=0)
        if not state.islands[0].members:
            plan = GenerationPlan(0, 0, (), work=SHORTEST_GENERATION)
            state = state.with_survivors(list(self.workers.map(generation.breed, [(state.round, plan)])))
        return state

    def _next_round(self, state: State) -> State:
        """Rescore every member on the next round's episodes, and restart the worst island from its smallest members."""
        round_ = state.round._replace(number=state.round.number + 1)
        while round_.ends_at < state.work:
            round_ = round_._replace(number=round_.number + 1)
        scorer = round_.scorer(self.task, self.workers)
        formulas = dict.fromkeys(member.formula for island in state.islands for member in island.members)
        fitness = round_.schedule(scorer).score(list(formulas))
        islands = [
            island.holding(
                m._replace(fitness=fitness[m.formula]) for m in island.members if m.formula in fitness
            )
            for island in state.islands
        ]
        islands = _restarted(islands)
        if self.screen.is_recorded:
            leaders = dict.fromkeys(island.members[0].formula for island in islands if island.members)
            round_ = round_._replace(leaders=tuple(leaders))
        return self._seeded(
            state._replace(round=round_, islands=tuple(islands), work=state.work + scorer.work)
        )

    def _seeded(self, state: State) -> State:
        """The state after enumerating and racing each further size that the round can afford."""
        if self.settings.method != "evolution" or self.grammar.template.holes > 1:
            return state
        while (
            state.complete_size < self.grammar.max_size
            and self._enumerator.trees(state.complete_size) <= _MOST_SEEDING_TREES
        ):
            size, classes = self._enumerator.classes(state.complete_size)
            if size > 1 and len(classes) * first_stage_seconds(self.scorer) > _seeding_work(state.round):
                break
            state = self._with_next_size(state)
        return state

    @property
    def next_trees(self) -> int:
        """How many trees must be examined to enumerate the next size."""
        return self._enumerator.trees(self.state.complete_size)

    @functools.cached_property
    def _enumerator(self) -> Enumerator:
        is_thorough = self.settings.method == "exhaustive" and self.screen.is_recorded
        return Enumerator(
            self.grammar,
            Screen(self.task, (), SEARCH_OPTIONS * (16 if is_thorough else 1)).probes,
            self.workers.require_time,
        )

    def _with_next_size(self, state: State) -> State:
        """The state after racing one formula from each new class of the next size."""
        size, classes = self._enumerator.classes(state.complete_size)
        classes = list(filter(self.screen.rises, classes))
        start, count = 0, 256
        while start < len(classes):
            state = self._raced(state, dict.fromkeys(classes[start : start + count], ("enumerated", ())))
            start, count = start + count, min(4 * count, _RACED_IN_A_JOB * self.settings.width)
        return state._replace(complete_size=size)

    def _raced(self, state: State, births: Births, island: int | None = None) -> State:
        """The state after racing `births` on the workers. The survivors join `island`, or by default all islands."""
        plan, entries = (
            GenerationPlan(state.generations, 0, tuple(_united(state).members)),
            list(births.items()),
        )
        worth_sending = math.ceil(len(entries) * first_stage_seconds(self.scorer) / 0.005)
        jobs = min(self.settings.width, len(entries), worth_sending)
        shares: Sequence[Births] = [dict(entries[job::jobs]) for job in range(jobs)]
        return state.with_survivors(
            list(self.workers.map(generation.race, [(state.round, plan, s) for s in shares])), island
        )


def _seeding_work(round_: Round) -> float:
    return SEEDING_SHARE * max(round_.ends_at, 8)


def _rough_choices(scorer: Scorer) -> int:
    """How many settings of each baseline's constants the first generation tries."""
    return 3 + int(0.1 / first_stage_seconds(scorer))


def opening_work(scorer: Scorer, settings: Settings) -> float:
    """A rough upper bound on the work of the first generation."""
    task, first_stage = scorer.task, first_stage_seconds(scorer)
    families, full_score = (
        formula_baselines(task),
        Round(settings).schedule(scorer).episodes.length * task.cost(),
    )
    moved = sum(
        len(rough_members(family, _rough_choices(scorer))) - 1 for family in families if family.tunable
    )
    unraced = len(settings.start) + (
        len(task.search_variables) if settings.method == "exhaustive" else len(families)
    )
    # Each worker of a mixture first plays the baselines, to find its problems' units.
    units = 128 * sum(task.cost(task.baselines[name].policy(), "double") for name in task.compared_baselines)
    return (
        (unraced + moved / 3) * full_score
        + (moved + len(task.search_variables)) * first_stage
        + units * (len(task.parts) > 1)
        + _seeding_work(Round(settings))
    )


def _restarted(islands: list[Population]) -> list[Population]:
    """The islands, with the worst cut down to its smallest members. A single island is left as it is."""
    worst = max(islands, key=Population.least_loss)
    below = min((member.formula.size for member in worst.members), default=0) + _SEED_SIZE
    seeds = worst.holding(member for member in worst.members if member.formula.size < below)
    return [seeds if island is worst and islands[1:] else island for island in islands]


def _united(state: State) -> Population:
    return state.islands[0].with_members(member for island in state.islands[1:] for member in island.members)
