"""From a population to a table: choose on the validation episodes, and report on the test episodes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.episodes import Episodes, Split
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.results import Comparison, Measured, Result
from formulasmith.evaluate.core.scorer import MOST_EPISODES, Scorer
from formulasmith.evaluate.core.workers import concurrently
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.rephrasing import rephrasing
from formulasmith.search import recommending
from formulasmith.search.baselines import few_episodes, ranked_baselines, too_slow
from formulasmith.search.evolution import Evolution
from formulasmith.search.lineage import Lineage, born
from formulasmith.search.polishing import NEGLIGIBLE, Polisher
from formulasmith.search.racing import PRECISION
from formulasmith.search.scales import first_stage_seconds, scale_for
from formulasmith.search.screening import THOROUGH_STATES, ThoroughScreen, thorough_states
from formulasmith.search.starting import in_grammar
from formulasmith.search.testing import briefly, tested

_POLISH, _TEST = 0.025, 0.045
"""The budgets for polishing and for testing, as shares of the search's own work."""
_LEAST_WORK = 8.0
_HURRIED_WORK = 1.0
_RUNNERS_UP = 10
_FEWEST_FINALISTS, _MOST_FINALISTS = 4, 40
_TRIALS_A_POLISH = 6
_UNUSED_TRAINING_EPISODES = 1 << 30
"""A training episode number beyond those of any round, from which fresh episodes are taken."""


class Findings(NamedTuple):
    """The final table and its recommendation. The fields are as in `record.Report`."""

    formulas: list[Result]
    baselines: list[Result]
    lineages: list[Lineage]
    recommended_rank: int
    recommended_baseline: int | None


def finish(search: Evolution, hurried: bool = False) -> Findings:
    """Choose, polish and test the finalists. A `hurried` finish polishes and tunes nothing, and plays few episodes."""
    stages = _Stages(search, _HURRIED_WORK if hurried else max(search.state.work, _LEAST_WORK), hurried)
    scorer, seed = stages.scorer, search.settings.seed
    chosen = stages.front(stages.shortlist)
    if hurried:
        baselines = ranked_baselines(scorer, seed, search.scale.baselines_share * stages.work, tuned=False)
    else:
        chosen = stages.front(stages.trimmed(chosen))
        with rephrasing(chosen, search.task.variables) as wait_for_forms:
            baselines = ranked_baselines(scorer, seed, search.scale.baselines_share * stages.work)
            forms = dict(zip(chosen, wait_for_forms(), strict=True))
        allowed = stages.tolerance(chosen[0], baselines)
        chosen = stages.polished(chosen, forms, first=stages.simplest(chosen, allowed))
    chosen = stages.front([*chosen, *stages.as_formulas(baselines)])
    table = tested(scorer, seed, _TEST * stages.work, chosen, baselines)
    chosen = list(table.formulas)
    allowed = stages.tolerance(chosen[0], baselines)
    return Findings(
        [
            found.model_copy(update={"validation": scorer.sign * stages.loss(f)})
            for f, found in table.formulas.items()
        ],
        table.baselines,
        [stages.lineages[formula] for formula in chosen],
        chosen.index(stages.simplest(chosen, allowed)) + 1,
        recommending.clearly_better(allowed, table.leads),
    )


class _Stages:
    """The steps of `finish`. They share one set of validation episodes, and each policy's results on them."""

    def __init__(self, search: Evolution, work: float, hurried: bool) -> None:
        self.search, self.work, self.seed = search, work, search.settings.seed
        self.scorer = scorer = search.state.round.scorer(search.task, search.workers)
        states = min(thorough_states(search.task, work), 4 * THOROUGH_STATES if hurried else math.inf)
        self.screen = ThoroughScreen(
            search.task, search.settings.rising, int(states), search.state.round.leaders
        )
        self.lineages = {member.formula: member.lineage for member in search.population.members}
        share, finalists = search.scale.validation_share, self._finalists()
        self.shortlist = self._shortlist(finalists, share / 3)
        episodes = self._episodes("validation", 2 / 3 * share, [*map(Policy, self.shortlist)], PRECISION)
        self._is_exact = self._prefers_exact(episodes)
        self._validation = Comparison(scorer, episodes, "double" if self._is_exact else PRECISION)
        self._validated: dict[Policy, Measured] = {}

    def _episodes(
        self, split: Split, share: float, policies: Sequence[Policy], precision: str, first: int = 0
    ) -> Episodes:
        count = self.scorer.affordable(share * self.work, policies, precision)
        return self.scorer.episodes(self.seed, split, count, first)

    def _prefers_exact(self, episodes: Episodes) -> bool:
        return self.scorer.exact_cost < 3 * episodes.length * self.search.task.cost()

    def _finalists(self) -> list[Formula]:
        """The population's best few and its first two Pareto fronts, cut to the number that validation can afford."""
        population, most = self.search.population, _finalist_count(self.scorer, self.work)
        front = population.fronts[0][::-1] if population.members else []
        spread = front[:: max(len(front) // max(most - 2, 1), 1)]
        ordered = [*population.members[:2], *spread, *population.members[:_RUNNERS_UP], *population.promising]
        for members in (ordered, population.members):
            if passing := self.screen.passing(list(dict.fromkeys(member.formula for member in members))):
                return passing[:most]
        raise FormulasmithError(
            "The search found no formula that meets the constraints. Loosen them, or search for longer."
        )

    def _shortlist(self, formulas: list[Formula], share: float) -> list[Formula]:
        """Keep the best few formulas on fresh training episodes, and the best up to each size.

        Validation can then give each of them more episodes.
        """
        policies = [*map(Policy, formulas)]
        episodes = self._episodes("train", share, policies, PRECISION, 2 * _UNUSED_TRAINING_EPISODES)
        if self._prefers_exact(episodes) or episodes.length < 2 * self.scorer.fewest_episodes:
            return formulas
        losses = dict(zip(formulas, self.scorer.means(policies, episodes, PRECISION), strict=True))
        ranked = sorted(formulas, key=losses.__getitem__)
        return [
            formula
            for place, formula in enumerate(ranked)
            if place < _RUNNERS_UP // 2 or all(better.size > formula.size for better in ranked[:place])
        ]

    def loss(self, formula: Formula) -> float:
        """The validation loss of a formula that `front` has measured."""
        measured = self._validated[Policy(formula)]
        return float(measured.contributions.mean()) if measured.finite else math.inf

    def front(self, formulas: Sequence[Formula]) -> list[Formula]:
        """The Pareto front of validation loss and size, best first: each formula beats all the smaller ones."""
        new = [policy for policy in dict.fromkeys(map(Policy, formulas)) if policy not in self._validated]
        self._validated.update(zip(new, self._validation.measure(new, self._is_exact), strict=True))
        kept, least = [], math.inf
        for formula in sorted(formulas, key=lambda formula: (formula.size, self.loss(formula))):
            loss = self.loss(formula) + self.search.settings.size_penalty * formula.size
            if loss + NEGLIGIBLE * abs(loss) < least:
                kept.append(formula)
                least = loss
        if not kept:
            raise FormulasmithError(
                "Every finalist was undefined, or failed, in some validation episode. Search for longer with --resume."
            )
        return kept[::-1]

    def trimmed(self, formulas: Sequence[Formula]) -> list[Formula]:
        """The formulas without the parts that change none of their choices."""
        return [self._heir(self.screen.without_idle_parts(old, self.search.grammar), old) for old in formulas]

    def polished(
        self, formulas: list[Formula], forms: Mapping[Formula, list[Formula]], first: Formula
    ) -> list[Formula]:
        """The formulas in plainer forms and with shorter constants. `forms` holds sympy's suggestions for each.

        If episodes are expensive, only as many are polished as the budget allows, beginning with `first`.
        """
        wanted = list(dict.fromkeys([first, *formulas]))[: _polish_count(self.scorer, self.work)]
        if not wanted:
            return formulas
        trials = [Policy(formula) for formula in wanted for _ in range(1 + 2 * len(formula.constants))]
        episodes = self._episodes("train", _POLISH, trials, PRECISION, _UNUSED_TRAINING_EPISODES)
        polisher = Polisher(
            self.scorer, self.search.grammar, self.screen, None if self._prefers_exact(episodes) else episodes
        )
        plainer = dict(
            zip(wanted, concurrently(lambda old: polisher.polish(old, forms[old]), wanted), strict=True)
        )
        return [self._heir(plainer.get(old, old), old) for old in formulas]

    def _heir(self, new: Formula, old: Formula) -> Formula:
        """Record that `new` descends from `old`, and return `new`."""
        move = "tuned" if new.shape == old.shape else "polished"
        self.lineages.setdefault(new, born(new, self.search.state.generations, move, self.lineages[old]))
        return new

    def as_formulas(self, baselines: Sequence[Policy]) -> list[Formula]:
        """The best tuned baselines that are in the grammar, so that the result is never worse than those."""
        candidates = (
            in_grammar(baseline, self.search.task, self.search.grammar, self.search.screen)
            for baseline in baselines
        )
        formulas = self.screen.passing(list(filter(None, candidates)))[:2]
        for formula in formulas:
            self.lineages.setdefault(formula, born(formula, self.search.state.generations, "baseline", ()))
        return formulas

    def tolerance(self, best: Formula, baselines: Sequence[Policy]) -> float:
        """How much more validation loss than `best` the recommended formula may have."""
        reference, work = self._validated[Policy(best)], self.search.scale.validation_share * self.work
        best_and_median = baselines[0], baselines[len(baselines) // 2]
        for baseline in set(best_and_median) - self._validated.keys():
            self._validated[baseline] = briefly(
                self._validation, baseline, reference, self._is_exact, work / 10, work
            )
        sound = [
            measured for measured in map(self._validated.__getitem__, best_and_median) if not measured.failure
        ]
        leads = [float(measured.contributions.mean()) - self.loss(best) for measured in sound]
        return recommending.tolerance(self.loss(best), leads)

    def simplest(self, front: Sequence[Formula], allowed: float) -> Formula:
        """The smallest formula of the front whose validation loss is within `allowed` of the best one's."""
        best, *_ = measured = [self._validated[Policy(formula)] for formula in front]
        gaps = [self._validation.difference(each, best).times(self.scorer.sign) for each in measured]
        return front[recommending.simplest_within(allowed, gaps)]


def _finalist_count(scorer: Scorer, work: float) -> int:
    affordable = 2 * scale_for(scorer).validation_share * work / first_stage_seconds(scorer)
    return min(max(int(affordable), _FEWEST_FINALISTS), _MOST_FINALISTS)


def _polish_count(scorer: Scorer, work: float) -> int:
    return int(4 * _POLISH * work / (_TRIALS_A_POLISH * first_stage_seconds(scorer)))


def finishing_work(scorer: Scorer, searched: float) -> float:
    """About how much work `finish` does after a search of that much work."""
    task, work, scale = scorer.task, max(searched, _LEAST_WORK), scale_for(scorer)
    finalists, baselines = (
        _finalist_count(scorer, work),
        [task.baselines[n].policy() for n in task.compared_baselines],
    )
    ranks, single, double = min(finalists, 12), task.cost(), task.cost(None, "double")

    def stage(split: Split, share: float, episode: float, exact: float = math.inf) -> float:
        count = min(max(share * work / episode, scorer.fewest_episodes), MOST_EPISODES) if episode else 0
        return min(episode * (task.sampling(split).fixed or count), exact)

    def fewest_of(baseline: Policy) -> int:
        return (
            few_episodes(scorer) if too_slow(scorer, baseline, _TEST * work / 8) else scorer.fewest_episodes
        )

    polishes = min(_polish_count(scorer, work), ranks) * _TRIALS_A_POLISH
    each = [
        (task.sampling("validation").fixed or fewest_of(b)) * task.cost(b)
        + (task.sampling("test").fixed or fewest_of(b)) * task.cost(b, "double")
        for b in baselines
    ]
    return (
        min(scale.baselines_share * work, 20 * single * len(baselines) * MOST_EPISODES)
        + 1.3
        * stage(
            "validation", scale.validation_share, (finalists + 2) * single, 2 * scorer.exact_cost * finalists
        )
        + stage("train", _POLISH, polishes * single, scorer.exact_cost * polishes)
        + stage("test", _TEST, ranks * double)
        + sum(each)
        + max(each)
    )
