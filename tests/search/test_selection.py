"""Which formulas a population keeps, which it breeds from, and which row a run recommends."""

import collections
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from formulasmith import parse
from formulasmith.evaluate.core.statistics import Estimate
from formulasmith.search import recommending
from formulasmith.search.population import Member, Population
from formulasmith.search.racing import Fitness


def member(text, loss):
    return Member(parse(text), Fitness(loss, b""), ())


def population(losses, capacity=99, penalty=0.0):
    return Population([member(*pair) for pair in losses.items()], penalty, capacity)


def texts(members):
    return [str(each.formula) for each in members]


def test_one_formula_of_each_shape_and_of_each_loss():
    kept = population({"mean + 2/n": 3, "mean + 1/n": 2, "exp(mean)": 7, "mean": 7, "t": 9})
    assert texts(kept.members) == ["mean + 1/n", "mean", "t"]


def test_a_size_penalty():
    losses = {"mean + 1/n": 2, "mean": 3}
    assert texts(population(losses, penalty=0.3).members) == ["mean", "mean + 1/n"]


@given(
    st.lists(st.tuples(st.integers(1, 6), st.floats(0, 1)), min_size=1, max_size=40, unique_by=lambda p: p[1])
)
def test_whatever_nothing_dominates_is_kept(points):
    losses = {
        "exp(" * (size - 1) + f"x{place}" + ")" * (size - 1): loss
        for place, (size, loss) in enumerate(points)
    }
    members = [Member(parse(text, strict=False), Fitness(loss, b""), ()) for text, loss in losses.items()]
    front = sorted(p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points))
    kept = Population(members, 0.0, 6)
    assert [(each.formula.size, each.fitness.loss) for each in kept.fronts[0]] == front
    assert len(kept.members) == min(len(points), 6)


def test_a_candidate_races_its_own_shape_or_else_the_second_front():
    kept = population(
        {"mean": 5, "n": 6, "t": 7, "mean + 1/n": 2, "mean + 1/t": 3, "mean + t/n": 4}, penalty=0.01
    )
    assert kept.incumbent(parse("mean + 9/n")) == (Fitness(2, b""), 0)
    assert kept.incumbent(parse("exp(mean)")) == (Fitness(6, b""), 0.01)
    assert kept.incumbent(parse("mean + 1/sqrt(n)")) == (Fitness(3, b""), 0.01)
    assert population({"mean + 1/n": 2}).incumbent(parse("mean")) is None


def test_parents_come_from_a_tournament_of_two():
    kept, rng = population({"mean": 1, "n": 2, "t": 3, "std": 4}), random.Random(0)
    counts = collections.Counter(str(kept.parent(rng).formula) for _ in range(16_000))
    assert [counts[name] for name in ("mean", "n", "t", "std")] == pytest.approx(
        [7000, 5000, 3000, 1000], abs=250
    )


def estimates(*pairs):
    return [Estimate(value, error, value - 2 * error, value + 2 * error) for value, error in pairs]


@pytest.mark.parametrize(
    ("leads", "allowed"),
    [([50, 60], 4), ([0.5, 5], 0.4), ([-3, 200], 0.6), ([-3, -1], 0), ([5], 0.4), ([], 0)],
)
def test_how_much_of_the_lead_may_be_given_up(leads, allowed):
    assert recommending.tolerance(100, leads) == pytest.approx(allowed)


def test_the_simplest_within_the_tolerance_gets_the_benefit_of_the_doubt():
    gaps = estimates((0, 0), (0.5, 0), (1.2, 0.6), (1.3, 0), (9, 1))
    assert [recommending.simplest_within(allowed, gaps) for allowed in (0, 0.6, 1, 2)] == [0, 1, 2, 3]


def test_a_baseline_must_lead_by_more_than_chance_and_the_tolerance():
    leads = estimates((3, 2), (0.5, 0.1), (2, 0.1))
    assert [recommending.clearly_better(allowed, leads) for allowed in (0.1, 1, 5)] == [1, 2, None]
