"""The contract that the search relies on, for every built-in problem."""

import pickle

import numpy as np
import pytest
from helpers import imported
from pydantic import TypeAdapter

import formulasmith
from formulasmith import Formula
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.mixture import AnyTask
from formulasmith.evaluate.registry import BUILT_IN


@pytest.fixture(params=BUILT_IN, scope="module")
def task(request):
    return formulasmith.problem(
        request.param, **{} if request.param == "function-search" else {"horizon": 20}
    )


def test_an_episode_does_not_depend_on_its_range_or_company(task):
    policies = [task.baselines[name].policy() for name in task.compared_baselines]
    together = task.play(policies, Episodes(1, "train", 0, 70), "double", True).values
    assert together.shape == (len(policies), 70) and np.isfinite(together).all()
    for policy, row in zip(policies, together, strict=True):
        assert task.policy(str(policy)) == policy and task.cost(policy) > 0
        np.testing.assert_array_equal(
            task.play([policy], Episodes(1, "train", 61, 67), "double", True).values[0], row[61:67]
        )


def test_undefined_values_are_counted(task):
    faults = task.play(
        [task.policy("0/0"), task.policy("1/0")], Episodes(0, "test", 0, 3), "double", True
    ).faults
    assert faults[0, 0] == faults[0, 2] > 0 and faults[1, 1] == faults[1, 2] > 0


def test_states_cover_the_variables(task):
    states = task.probes(20, 0).states
    assert list(states) == list(task.variables) and set(task.search_variables) <= set(states)
    assert all(values.shape == (20, 16) and np.isfinite(values).all() for values in states.values())


def test_it_can_be_stored_sent_and_exported(task):
    assert (
        TypeAdapter(AnyTask).validate_json(task.model_dump_json()) == pickle.loads(pickle.dumps(task)) == task
    )
    name = next(iter(task.variables))
    exported = imported(formulasmith.export(task, Formula.of(name)))
    assert exported.formula(**{name: 3}) == 3 and exported.Policy.variables == (name,)
