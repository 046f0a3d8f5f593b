import json
import random
import subprocess
import sys

import numpy as np
import pytest
import sympy
from helpers import agrees, imported
from scipy import stats

import formulasmith
from formulasmith import Bandit, FormulasmithError, export, parse, score
from formulasmith.formulas.program import evaluate


def test_it_runs_with_only_the_standard_library(bandit_run):
    export(bandit_run, out="policy.py")
    program = (
        "import runpy; p = runpy.run_path('policy.py')['Policy'](3); "
        "[p.update(p.select(), 1) for _ in range(9)]; print(p.t)"
    )
    assert (
        subprocess.run([sys.executable, "-I", "-S", "-c", program], capture_output=True, text=True).stdout
        == "9\n"
    )


def test_every_rank_has_the_scorers_values(bandit_run):
    states = {name: values.ravel() for name, values in bandit_run.problem.probes(16, 7).states.items()}
    for rank in range(1, len(bandit_run.formulas) + 1):
        formula, exported = bandit_run.formula(rank), imported(export(bandit_run, rank=rank)).formula
        found = [exported(**{name: states[name].item(i) for name in formula.variables}) for i in range(256)]
        np.testing.assert_array_equal(found, evaluate(formula, states))


@pytest.mark.parametrize(
    ("settings", "formula"),
    [
        ({}, "mean + std*log(left)/n"),
        ({"batch": 10, "delay": 3}, "mean + 1/(n + pending)"),
        ({"opening": False, "step_size": 0.3}, "mean + 0.2/n"),
        ({"memory": 8}, "recent_mean + 0.2/sqrt(recent_n)"),
        ({}, "log(mean - 0.4) + total/t/arms"),
        ({"batch": 5}, "thompson"),
        ({}, "kl-ucb(c=-1)"),
        ({}, "epsilon-n-greedy(c=0.5)"),
        ({}, "softmax(mean + 1/n, tau=0.1)"),
    ],
)
def test_a_plain_loop_has_the_reported_regret(settings, formula):
    task, rng, regrets = Bandit(arms=3, horizon=50, **settings), random.Random(0), []
    make = imported(export(task, formula)).Policy
    for seed in range(1500):
        means, policy, waiting, regret = {arm: rng.random() for arm in "ABC"}, make("ABC", seed=seed), [], 0
        for t in range(1, 51):
            waiting.append(arm := policy.select())
            regret += max(means.values()) - means[arm]
            while t % task.batch == 0 and len(waiting) > task.delay:
                arm = waiting.pop(0)
                policy.update(arm, rng.random() < means[arm])
        regrets.append(regret)
    assert agrees(score(task, formula)[0], np.mean(regrets), stats.sem(regrets))


@pytest.fixture(scope="module")
def make():
    return imported(export("bernoulli", "mean + 1/(n + pending)")).Policy


def test_state_survives_json(make):
    policy = make(["A", "B", 3], seed=1)
    for arm in policy.select_batch(6)[:4]:
        policy.update(arm, 1)
    assert make.from_json(policy.to_json()).select_batch(30) == policy.select_batch(30)
    with pytest.raises(ValueError, match="not a state"):
        make.from_json("{}")


def test_arms_come_and_go(make):
    policy = make(["A", "B"])
    policy.update_batch("A", 100, 30)
    policy.update_batch("B", 100, 10)
    assert (policy.t, policy.indices(), policy.select()) == (200, [0.31, 0.11], "A")
    policy.add_arm("C")
    assert policy.select() == "C"
    policy.remove_arm("C")
    policy.remove_arm("A")
    policy.update("A", 1)
    assert (policy.select(), policy.indices()) == ("B", [0.1 + 1 / 101])
    for bad in (
        lambda: policy.update("D", 1),
        lambda: policy.update_batch("B", 10, 11),
        lambda: policy.update_batch("B", 10.5, 1),
        lambda: policy.update("B", float("nan")),
        lambda: policy.add_arm("B"),
    ):
        with pytest.raises(ValueError):
            bad()


def test_numpy_numbers_and_tuple_arms(make):
    policy = make(np.int64(2), np.int32(1000), np.int64(1))
    policy.add_arm(("red", (np.int64(1), 2)))
    policy.update_batch(np.int8(0), np.int32(50_000), np.int32(50_000))
    policy.update(1, np.True_)
    policy.update_batch(("red", (1, 2)), np.uint8(200), np.uint8(100))
    again = make.from_json(policy.to_json())
    assert again.arms == [0, 1, ("red", (1, 2))] and again.indices() == [1 + 1 / 50_000, 2, 0.505]
    amounts = imported(export("gaussian", "std")).Policy(np.array(["A", "B"]))
    for reward in np.array([2_000_000_000, 2_000_000_002], np.int32):
        amounts.update("A", reward)
    assert amounts.indices() == [1, 0]
    with pytest.raises(ValueError, match="sum of their squares"):
        amounts.update_batch("B", 100, 50.0)


def test_a_state_of_format_1_opens(make):
    columns = {"n": 100, "total": 30, "squares": 30, "mean": 0.3, "std": 0.21**0.5}
    state = {name: [columns.get(name, 0)] * 2 + [0] for name in make._COLUMNS}
    state |= {"format": 1, "arms": ["A", ["B", 1], "C"], "t": 200, "horizon": 500}
    policy = make.from_json(json.dumps(state | {"random": random.Random(0).getstate()}))
    assert (policy.t, policy.horizon, policy.indices()[:2]) == (200, 500, [0.31, 0.31])
    assert set(policy.select_batch(30)) == {"A", ("B", 1), "C"}


@pytest.mark.parametrize("formula", ["(total + 2.8 - 0.00015*t**2)/(n - total + 0.4)", "mean + 20/n", "mean"])
@pytest.mark.parametrize(("rate", "least", "most"), [(0.6, 0.6, 0.95), (0.05, 0.03, 0.4)])
def test_a_late_arm_gets_a_fair_trial(formula, rate, least, most):
    make, rng, shares = imported(export("bernoulli", formula)).Policy, random.Random(0), []
    for seed in range(30):
        policy, rates = make("AB", seed=seed), {"A": 0.3, "B": 0.2, "C": rate}
        policy.update_batch("A", 900, 270)
        policy.update_batch("B", 100, 20)
        policy.add_arm("C")
        for _ in range(10):
            policy = make.from_json(policy.to_json())
            shown = policy.select_batch(30)
            assert shown.count("C") < 30 or not policy.on_trial
            shares.append(shown.count("C") / 30)
            for arm in shown:
                policy.update(arm, rng.random() < rates[arm])
    assert np.mean(shares[::10]) == pytest.approx(1 / 3, abs=0.07) and least < np.mean(shares) < most


def test_smpybandits_protocol(make):
    policy = make(nbArms=2)
    for _ in range(2):
        policy.startGame()
        choices = []
        for _ in range(20):
            choices.append(policy.choice())
            policy.getReward(choices[-1], choices[-1])
        assert choices[:2] == [0, 1] and sum(choices) >= 18


def test_a_name_stays_text():
    name = '"""\'\nraise SystemExit\r\\ coding: utf-7 \x00\u2028'
    source = export(Bandit(name=name), "mean")
    assert imported(source).formula(mean=0.5) == 0.5
    assert "horizon 100" in source and "regret 3.9" in source
    assert all(
        line[:1] in ("%", "") for line in export(Bandit(name=name), "mean", to="latex").splitlines()[:-1]
    )


def test_other_targets():
    text = "max(mean, 0.3) + abs(-std)^2 + inv(n) + sqrt(2*log(t))/exp(n)"
    states = {"mean": np.array([0.1, 0.9]), "std": 0.2, "n": np.array([0, 3]), "t": 5}
    np.testing.assert_allclose(
        imported(export("bernoulli", text, to="numpy")).formula(**states), parse(text).lambdify()(**states)
    )
    assert sympy.expand(imported(export("bernoulli", text, to="sympy")).formula - parse(text).expr) == 0


def test_only_an_unedited_export_is_replaced(tmp_path):
    export("bernoulli", "mean", out="policy.py")
    export("bernoulli", "ucb1", out="policy.py")
    (tmp_path / "policy.py").write_text(edited := (tmp_path / "policy.py").read_text() + "# mine\n")
    with pytest.raises(FormulasmithError, match="--force"):
        formulasmith.export("bernoulli", "mean", out="policy.py")
    assert (tmp_path / "policy.py").read_text() == edited
