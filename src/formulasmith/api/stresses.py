"""The `stress` function, which plays a policy and the best baselines on variants (scenarios) of their problem."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from formulasmith.api.arguments import public
from formulasmith.api.loading import Problem
from formulasmith.api.stress_results import AS_GIVEN, ScenarioScore, Stress
from formulasmith.api.subjects import Subject, subject
from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.episodes import Episodes, require_sampling
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import GREEDY, Policy
from formulasmith.evaluate.core.statistics import Estimate, estimate
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.core.workers import Threads, worker_count
from formulasmith.evaluate.registry import ProblemSettings
from formulasmith.formulas.interpreter import Array

SECONDS_A_SCENARIO = 0.15
_USUAL_SCENARIOS = 9
"""A problem with fewer scenarios than this gets the same total time, and so more for each."""
_MOST_EPISODES = 50_000
_FEWEST_EPISODES = 4


def _episodes(
    task: Task, policy: Policy, precision: str, seconds: float, seed: int, count: int | None
) -> Episodes:
    """Choose `count` episodes, or else as many as the policy can play in about `seconds`.

    Each policy gets its own number, so that one slow baseline does not hold up the rest.
    """
    sampling, together = task.sampling("all"), task.batching.together
    if not count:
        affordable = np.clip(seconds / task.cost(policy, precision), _FEWEST_EPISODES, _MOST_EPISODES)
        count = together * math.ceil(int(affordable) / together)
    if distinct := sampling.problems:
        count = count - count % distinct or count
    return Episodes(seed, "all", 0, sampling.fixed or count)


def _play(_: None, task: Task, policy: Policy, episodes: Episodes, precision: str) -> Outcomes:
    parts = [task.stress_test.play(policy, part, precision) for part in episodes.parts(task.batching.at_once)]
    return Outcomes(
        np.hstack([part.values for part in parts]),
        np.sum([part.faults for part in parts], axis=0),
        {row: cause for part in parts for row, cause in part.failures.items()},
    )


def _outcome(scenario: str, label: str, task: Task, own: Outcomes, first: Outcomes) -> ScenarioScore:
    """Summarise one policy's episodes, `own`, and pair them with `first`, the episodes of the policy under test."""

    def mean(values: Array) -> Estimate:
        clusters = task.sampling("all").clusters(Episodes(0, "all", 0, len(values)))
        # If these episodes are the whole population, their mean has no sampling error.
        return estimate(values.mean(keepdims=True)) if clusters is None else estimate(values, clusters)

    scores, shared = own.values[0], min(own.values.size, first.values.size)
    return ScenarioScore(
        scenario,
        label,
        mean(scores),
        float(np.quantile(scores, 0.95 if task.objective.minimise else 0.05)),
        own.wrong_winner_share(0) or 0.0,
        float(own.nan_shares[0]),
        None if own is first else mean(first.values[0, :shared] - scores[:shared]),
        len(scores),
    )


def _policies(about: Subject, part: Task, workers: int | None) -> dict[str, Policy]:
    """Return the policies to play, by label: the subject, the two best other baselines and the standard one.

    The standard baseline is the one that most people would deploy, if the problem names one.
    """
    standard = part.stress_test.standard_policy()
    taken = (standard and standard.baseline, about.policy.baseline)
    tuned = [policy for policy in about.tuned_baselines(workers) if policy.baseline not in taken][:2]
    return {
        about.name: part.stress_test.as_deployed(part.policy(about.policy)),
        **{str(policy): part.policy(policy) for policy in tuned},
        **({standard.baseline: standard} if standard else {}),
    }


def _as_given(part: Task, parts: Sequence[Task]) -> str:
    """The name of a problem's own scenario. Among several problems, it says what sets this one apart."""
    if len(parts) == 1:
        return AS_GIVEN
    shared = set.intersection(*({*other.describe().split(", ")} for other in parts))
    own = ", ".join(words for words in part.describe().split(", ") if words not in shared)
    return f"{part.name} as given" + f" ({own})" * bool(own)


def stress_of(about: Subject, episodes: int | None, seed: int, workers: int | None) -> Stress:
    """Play the subject and its baselines in every scenario. A baseline is left out of any in which it fails."""
    parts = about.task.parts
    jobs = [
        (
            _policies(about, part, workers),
            _as_given(part, parts),
            part,
        )
        for part in parts
    ]
    jobs += [(jobs[0][0], name, task) for name, task in parts[0].stress_test.scenarios().items()]
    seconds = SECONDS_A_SCENARIO * max(_USUAL_SCENARIOS / len(jobs), 1)
    plays = {}
    for named, scenario, task in jobs:
        for row, (label, policy) in enumerate(named.items()):
            # The subject plays in double precision, as its export would. Single precision will do for baselines.
            precision = "single" if row else "double"
            played = _episodes(task, policy, precision, seconds / len(named), seed, episodes)
            plays[scenario, label] = task, policy, played, precision
    work = {key: task.cost(policy) * played.length for key, (task, policy, played, _) in plays.items()}
    longest_first = sorted(plays, key=lambda key: -work[key])
    with contextlib.closing(Threads(None, worker_count(workers))) as pool:
        found = dict(zip(longest_first, pool.map(_play, [plays[key] for key in longest_first]), strict=True))
    for (_, label), played_out in found.items():
        if label == about.name and played_out.failures:
            raise FormulasmithError(f"Under {label}, {played_out.failures[0]}")
    outcomes = [
        _outcome(scenario, label, task, found[scenario, label], found[scenario, about.name])
        for named, scenario, task in jobs
        for label in named
        if not found[scenario, label].failures
    ]
    return Stress(about.task, about.formula if about.policy.rule == GREEDY else None, outcomes)


@public
def stress(
    source: Problem,
    formula: Any = None,
    *,
    rank: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    **settings: Unpack[ProblemSettings],
) -> Stress:
    """Find where a policy breaks, by playing it and the best baselines on variants of its problem.

    The variants have another horizon, other rates, delayed rewards, another planning budget and so on. Nothing is
    tuned again for them. The result prints as a table, and has `verdicts` in words and a `figure()`.

    source: A run or its folder, or a problem if `formula` is given.
    formula: A formula, a baseline or a row of results. The default is the run's recommended row.
    rank: Play the run's formula at this rank instead.
    episodes: How many each policy plays in each scenario. By default, as many as its speed allows.
    """
    require_sampling(seed, episodes)
    return stress_of(subject(source, formula, rank, settings), episodes, seed, workers)
