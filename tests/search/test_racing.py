"""Racing, on a problem whose true losses are known: a formula's loss is its value, plus noise."""

import numpy as np
import pytest

from formulasmith import Formula, parse
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.outcomes import NAN, Outcomes
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.task import REGRET, Task
from formulasmith.evaluate.core.workers import Inline
from formulasmith.search.racing import Incumbent, Schedule

PLAYED = {}


def noise(seed, count=2048):
    return np.random.default_rng(seed).standard_normal(count)


def losses(value):
    """Most of the noise is common to all formulas."""
    return value + 50 * noise(0) + noise(int(abs(value) * 1e6) + 1)


class Known(Task):
    variables = property(lambda self: {})
    objective = property(lambda self: REGRET)

    def probes(self, *_):
        raise AssertionError("A race needs only outcomes.")

    make_baselines = describe = probes

    def cost(self, policy=None, precision="single"):
        return 1e-7

    def play(self, policies, episodes, precision, reduce_variance):
        outcomes = Outcomes.blank(len(policies), episodes.length)
        for row, policy in enumerate(policies):
            value = policy.formula()
            PLAYED[policy.formula] = PLAYED.get(policy.formula, 0) + episodes.length
            outcomes.faults[row, NAN] = value != value
            outcomes.values[row] = losses(value if value == value else 0)[episodes.start : episodes.stop]
        return outcomes


@pytest.fixture
def schedule():
    PLAYED.clear()
    task = Known()
    return Schedule(Scorer(task, workers=Inline(task)), Episodes(0, "train", 0, 2048), exact=False)


def race(schedule, values, handicap=0.0):
    formulas, (fitness,) = [*map(Formula.of, values)], schedule.score([Formula.of(5.0)]).values()
    found = schedule.race(formulas, [Incumbent(fitness, handicap)] * len(formulas))
    return {formula(): fitness.loss for formula, fitness in found.items()}


def test_stages_grow_fourfold(schedule):
    assert schedule.stops == [32, 128, 512]


def test_the_better_play_everything_and_the_worse_only_the_first_stage(schedule):
    found = race(schedule, [4.5, 7.0, 9.0])
    assert found == {4.5: pytest.approx(losses(4.5).mean())}
    assert [PLAYED[Formula.of(value)] for value in (4.5, 7.0, 9.0)] == [2048, 32, 32]


def test_a_survivor_has_the_fitness_of_a_full_score(schedule):
    formula, (fitness,) = Formula.of(4.0), schedule.score([Formula.of(5.0)]).values()
    assert schedule.race([formula], [Incumbent(fitness)]) == schedule.score([formula])


def test_a_handicap_counts_against_the_candidate(schedule):
    assert list(race(schedule, [1.0, 4.5], handicap=2)) == [1.0]


def test_a_twin_of_the_incumbent_stops_at_once(schedule):
    assert not race(schedule, [5.0]) and PLAYED[Formula.of(5.0)] == 2048 + 32


def test_near_twins_cannot_eat_the_budget_and_a_real_gain_among_them_survives(schedule):
    found = race(schedule, [*np.linspace(4.99, 5.01, 200).tolist(), 4.0])
    assert 4.0 in found and len(found) <= 4
    assert sum(PLAYED.values()) < 0.06 * 202 * 2048


def test_an_undefined_formula_is_dropped_without_an_incumbent(schedule):
    assert list(schedule.score([parse("0/0"), Formula.of(99.0)])) == [Formula.of(99.0)]
