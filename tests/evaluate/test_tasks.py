"""The contract that the search relies on, for every built-in problem."""

import pickle
import sys
import types
from typing import ClassVar, Literal

import numpy as np
import pytest
from helpers import agrees, imported
from pydantic import TypeAdapter

import formulasmith
from formulasmith import Formula
from formulasmith.evaluate import registry
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.kinds import Kind
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import baseline
from formulasmith.evaluate.core.probes import ProbeStates
from formulasmith.evaluate.core.task import Objective, Task
from formulasmith.evaluate.mixture import AnyTask
from formulasmith.evaluate.registry import BUILT_IN
from formulasmith.formulas.program import evaluate
from formulasmith.formulas.variables import Variable, by_name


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


class Guess(Task):
    """The least that a kind of problem must define: pick the larger of two numbers."""

    kind: Literal["guess"] = "guess"
    variables: ClassVar = by_name(Variable("x"), Variable("noise"))
    objective: ClassVar = Objective("pick", minimise=False)

    def play(self, policies, episodes, precision, reduce_variance):
        x, noise = episodes.drawn(64, lambda rng, numbers: rng.random((len(numbers), 2, 2))).T
        outcomes = Outcomes.blank(len(policies), episodes.length)
        for row, policy in zip(outcomes.values, policies, strict=True):
            row[:] = np.choose(evaluate(policy.formula, {"x": x, "noise": noise}).argmax(axis=0), x)
        return outcomes

    def probes(self, options, seed, incumbents=()):
        return ProbeStates(
            dict(zip(self.variables, np.random.default_rng(seed).random((2, options, 16)), strict=True))
        )

    def cost(self, policy=None, precision="single"):
        return 1e-5

    def make_baselines(self):
        return [baseline("first", "0")]

    def describe(self, split="all"):
        return "two numbers"


def test_a_new_kind_needs_only_the_protocol_and_a_line_in_the_registry(monkeypatch):
    monkeypatch.setitem(sys.modules, "toy", types.ModuleType("toy"))
    monkeypatch.setitem(sys.modules, "toy.problem", sys.modules[__name__])
    monkeypatch.setattr(registry, "KINDS", [*registry.KINDS, Kind("toy", {"guess": "problem:Guess"})])
    formulasmith.discover(Guess(), generations=1, max_size=3, out="run", progress=False)
    run = formulasmith.show("run")
    assert str(run.best) == "x" and agrees(run.formulas[0], 2 / 3) and agrees(run.baselines[0], 1 / 2)
    assert "rises with x" in str(formulasmith.inspect(run)) and "def formula(x)" in formulasmith.export(
        run, to="numpy"
    )
