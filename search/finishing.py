"""From a population to a table: choose on the validation episodes, and report on the test episodes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.episodes import Episodes, Split
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.results import Comparison, Result
from formulasmith.evaluate.core.scorer import MOST_EPISODES, Scorer
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.rephrasing import rephrasing
from formulasmith.search.evolution import Evolution
from formulasmith.search.lineage import born
from formulasmith.search.polishing import NEGLIGIBLE, Polisher
from formulasmith.search.racing import PRECISION
from formulasmith.search.rivals import few_episodes, ranked_rivals, too_slow
from formulasmith.search.screening import ThoroughScreen

_POLISH, _TEST = 0.025, 0.045
"""Shares of the search's own work."""
_LEAST_WORK = 8.0
_HURRIED_WORK = 1.0
_MARGIN = 1.3
"""Finalists are larger than the usual formula, and few episodes share out badly."""
_RUNNERS_UP = 10
_FINALISTS = 30
"""About how many there are, with the first two fronts."""
_POLISH_EPISODES_FROM = 1 << 30


class Findings(NamedTuple):
    formulas: list[Result]
    baselines: list[Result]
    lineages: list[list[tuple[int, str, str]]]


def finishing_work(search: Evolution) -> float:
    """About how much work `finish` would do now."""
    scorer, task = search.scorer, search.task
    work, finalists = (
        max(scorer.work, _LEAST_WORK),
        min(sum(len(i.members) for i in search.islands), search.scale.finalists or _FINALISTS),
    )
    rivals = sum(task.cost(task.baselines[name].policy()) for name in task.compared_baselines)

    def stage(share: float, episode: float, exact: float = math.inf) -> float:
        return min(max(share * work, episode * scorer.fewest_episodes), episode * MOST_EPISODES, exact)

    one, exact = task.cost() * finalists, scorer.exact_cost * finalists
    # A shortlist comes first, and most of those on it are validated again once they are polished.
    validation = search.scale.validation_share * (1 if task.batching.noise is None else 1.7)
    return _MARGIN * (
        stage(search.scale.baselines_share, 2 * rivals)
        + stage(validation, 1.5 * one * scorer.double_cost, 3 * exact)
        + stage(_POLISH, 2 * one, 2 * exact)
        + stage(_TEST, (one / 3 + rivals) * scorer.double_cost)
    )


def finish(search: Evolution, hurried: bool = False) -> Findings:
    """In a hurry, nothing is polished or tuned, and few episodes are played."""
    scorer, task, settings = search.scorer, search.task, search.settings
    work = _HURRIED_WORK if hurried else max(scorer.work, _LEAST_WORK)
    screen = ThoroughScreen(task, settings.rising, hurried, search.incumbents)

    def episodes(
        split: Split, share: float, policies: Sequence[Policy], precision: str, first: int = 0
    ) -> Episodes:
        return scorer.episodes(
            settings.seed, split, scorer.affordable(share * work, policies, precision), first
        )

    def exact_or(simulated: Episodes) -> Episodes | None:
        return None if scorer.exact_cost < 3 * simulated.length * task.cost() else simulated

    population = search.population
    best_first = [member.formula for member in population.members[:_RUNNERS_UP] + population.promising]
    if most := search.scale.finalists:
        best_first = [*best_first[:2], *(member.formula for member in population.promising[:most])]
    finalists = screen.passing(list(dict.fromkeys(best_first))) or screen.passing(
        [m.formula for m in population.members]
    )
    if not finalists:
        raise FormulasmithError(
            "The search found no formula that meets the constraints. Loosen them, or search for longer."
        )
    share = 0.7 * search.scale.validation_share
    if task.batching.noise is not None:
        finalists = _shortlist(
            scorer,
            finalists,
            episodes("train", share / 3, [*map(Policy, finalists)], "double", 2 * _POLISH_EPISODES_FROM),
        )
    validation = exact_or(episodes("validation", share, [*map(Policy, finalists)], "double"))
    losses: dict[Formula, float] = {}

    def front(formulas: Sequence[Formula]) -> list[Formula]:
        """The best formula at each size that improves on the smaller ones, best first."""
        new = [formula for formula in formulas if formula not in losses]
        losses.update(zip(new, scorer.means([*map(Policy, new)], validation, "double").tolist(), strict=True))
        kept, least = [], math.inf
        for formula in sorted(formulas, key=lambda formula: (formula.size, losses[formula])):
            loss = losses[formula] + settings.size_penalty * formula.size
            if loss + NEGLIGIBLE * abs(loss) < least:
                kept.append(formula)
                least = loss
        return kept[::-1]

    origins = {member.formula: member.origin for member in population.members}
    chosen = front(finalists)
    if not hurried:
        trimmed = {screen.without_idle_parts(formula, search.grammar): formula for formula in chosen}
        origins |= {
            new: born(new, search.generations, "polished", origins[old])
            for new, old in trimmed.items()
            if new != old
        }
        chosen = front(list(trimmed))
    if hurried:
        rivals = ranked_rivals(scorer, settings.seed, search.scale.baselines_share * work, tuned=False)
    else:
        with rephrasing(chosen, task.variables) as wait_for_suggestions:
            rivals = ranked_rivals(scorer, settings.seed, search.scale.baselines_share * work)
            suggestions = dict(zip(chosen, wait_for_suggestions(), strict=True))
        trials = [Policy(formula) for formula in chosen for _ in range(1 + 2 * len(formula.constants))]
        course = exact_or(episodes("train", _POLISH, trials, PRECISION, _POLISH_EPISODES_FROM))
        polisher = Polisher(scorer, search.grammar, screen, course)
        polished = {polisher.polish(formula, suggestions[formula]): formula for formula in chosen}
        origins = {
            new: born(
                new, search.generations, "tuned" if new.shape == old.shape else "polished", origins[old]
            )
            for new, old in polished.items()
        }
        chosen = front(list(polished))

    formulas, baselines = _tested(scorer, settings.seed, _TEST * work, chosen, rivals)
    return Findings(
        [found.model_copy(update={"validation": scorer.sign * losses[f]}) for f, found in formulas.items()],
        baselines,
        [origins[formula].chain() for formula in formulas],
    )


def _shortlist(scorer: Scorer, formulas: Sequence[Formula], episodes: Episodes) -> list[Formula]:
    """The best few on fresh episodes and the best up to each size, so that validation has more for each."""
    losses = dict(zip(formulas, scorer.means([*map(Policy, formulas)], episodes, "double"), strict=True))
    ranked = sorted(formulas, key=losses.__getitem__)
    return [
        formula
        for place, formula in enumerate(ranked)
        if place < _RUNNERS_UP // 2 or all(better.size > formula.size for better in ranked[:place])
    ]


def _tested(
    scorer: Scorer, seed: int, work: float, chosen: Sequence[Formula], rivals: Sequence[Policy]
) -> tuple[dict[Formula, Result], list[Result]]:
    """The table's figures. A formula that is undefined in some test episode is left out."""

    def episodes(count: int) -> Episodes:
        return scorer.episodes(seed, "test", count)

    # A user's baselines cost what any formula does, so they all play every episode.
    in_full = rivals[: 1 if scorer.task.batching.noise is None else None]
    policies = [*in_full, *map(Policy, chosen)]
    comparison = Comparison(scorer, episodes(scorer.affordable(0.8 * work, policies, "double")))
    exact = scorer.affords_exact(work / (len(chosen) + len(rivals)))
    reference, *others = comparison.measure(policies, exact)
    if reference.failure and rivals[1:]:
        return _tested(scorer, seed, work, chosen, rivals[1:])
    finalists, others = others[len(in_full) - 1 :], others[: len(in_full) - 1]
    baselines = [
        comparison.result(reference),
        *(comparison.result(other, reference) for other in others if not other.failure),
    ]
    for rival in rivals[len(in_full) :]:
        count = scorer.affordable(0.2 * work / len(rivals), [rival], "double")
        count = few_episodes(scorer) if too_slow(scorer, rival, work / 8) else count
        if exact and scorer.task.exact.covers(rival):
            (measured,) = comparison.exactly([rival])
        else:
            measured = comparison.briefly(rival, episodes(count).length, reference)
        if not measured.failure:
            baselines.append(comparison.result(measured, reference))
    sound = [finalist for finalist in finalists if finalist.finite]
    if not sound:
        raise FormulasmithError(
            "Every finalist was undefined, or failed, in some test episode. Search for longer with --resume."
        )
    formulas = {}
    for finalist in sound:
        gap = comparison.difference(finalist, sound[0])
        formulas[finalist.policy.formula] = comparison.result(
            finalist, reference, tied=gap.low <= 0 <= gap.high
        )
    return formulas, baselines
