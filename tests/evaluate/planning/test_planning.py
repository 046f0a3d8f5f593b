import functools
import math
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import EXAMPLES, agrees, imported, plain_return
from scipy import integrate, stats

import formulasmith
from formulasmith import FormulasmithError, export, problem, score
from formulasmith.evaluate.planning import plain_best_first, plain_mcts

BASELINES = ("mindepth", "greedy1", "greedy2", "greedy-disc", "optimistic")


def returns(name, policies=BASELINES, **settings):
    return [found.value for found in score(name, policies, **settings)]


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        (1, [3.8705] * 7),
        (2, [3.8705] * 5 + [5.5239, 5.6090]),
        (3, [5.0147, 5.0592, 3.8743, 5.0778, 5.0147, 5.5230, 5.6089]),
        (5, [3.8976, 5.0592, 3.8743, 5.0779, 5.0146, 5.5217, 5.6087]),
        (10, [3.9832, 5.1187, 3.8743, 5.2800, 5.2141, 5.5448, 5.6328]),
        (20, [4.2028, 5.2129, 3.8743, 5.4387, 5.3229, 5.5906, 5.6809]),
        (50, [4.3241, 5.2606, 3.8743, 5.4714, 5.4913, 5.6169, 5.7119]),
        (100, [4.4749, 5.3027, 3.8743, 5.4826, 5.5038, 5.6169, 5.7119]),
        (1000, [5.5870, 5.4017, 3.8751, 5.5686, 5.6102]),
    ],
)
def test_double_integrator_table(budget, expected):
    policies = [*BASELINES, "-abs(y + v)", "-abs(y + v*abs(v)/2)"][: len(expected)]
    assert returns("double-integrator", policies, budget=budget) == pytest.approx(expected, abs=6e-5)


def test_double_integrator_vectors():
    for budget, expected in (
        (5, [3.299264, 5.958368, 3.254459, 7.873890, 7.873890]),
        (20, [4.473412, 5.958368, 3.254459, 8.147126, 8.145630]),
    ):
        assert returns("double-integrator", budget=budget, initial="-0.73, 0.31") == pytest.approx(
            expected, abs=1e-6
        )
    assert returns("double-integrator", ["linear(0.566, 0.754, -1, -0.334, 0.922, -0.348)"]) == pytest.approx(
        [5.6098], abs=1e-4
    )


def test_the_double_integrators_ceiling():
    @functools.cache
    def best(y, v, left):
        """In hundredths and tenths. The next reward does not depend on the action."""
        if not left or (abs(y) > 100 and y * v > 0 and abs(v) > left):
            return 0
        return max(1 - ((y + v) / 100) ** 2, 0) + 0.9 * max(best(y + v, v + u, left - 1) for u in (-1, 1))

    optimum = np.mean([best(20 * i, 4 * j, 50) for i in range(-5, 6) for j in range(-5, 6)])
    assert problem("double-integrator").best_possible() == pytest.approx(optimum, abs=1e-6)


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        (3, [8.578e5, 8.578e5, 8.578e5, 8.578e5, 9.385e5, 4.166e7]),
        (10, [1.283e7, 8.578e5, 8.578e5, 8.578e5, 3.456e7, 4.166e7]),
        (20, [4.405e7, 8.578e5, 8.578e5, 9.257e5, 4.405e7, 1.036e9]),
        (50, [1.780e6, 8.578e5, 8.578e5, 5.608e6, 4.258e7, 1.158e9]),
        (100, [2.518e9, 8.578e5, 8.578e5, 1.604e9, 4.405e7, 1.180e9]),
    ],
)
def test_hiv_table(budget, expected):
    assert returns("hiv", [*BASELINES, "E"], budget=budget) == pytest.approx(expected, rel=1e-3)


def test_hiv_reference_weights():
    weights = "-0.0887,-0.0799,0.0361,-0.2549,0.2726,-0.0580,-0.3083,0.1736,0.0469,"
    weights += "0.2026,0.0131,-0.4042,-0.4963,0.2999,0.1954,0.3332,-0.0844,1"
    assert returns("hiv", [f"linear({weights})"], budget=5) == pytest.approx([4.00003e9], rel=1e-4)


@pytest.mark.parametrize(
    "start", [(163573, 5, 11945, 46, 63919, 24), (1e6, 3198, 1, 1, 1e3, 10), (3e5, 1, 4e5, 900, 2e6, 11)]
)
def test_an_hiv_step_agrees_with_lsoda(start):
    def rates(_, x, e1, e2):
        t1, t2, i1, i2, v, e = x
        a1, a2, i = (1 - e1) * 8e-7 * v * t1, (1 - 0.34 * e1) * 1e-4 * v * t2, i1 + i2
        immune = 1 + 0.3 * e * i / (i + 100) - 0.25 * e * i / (i + 500) - 0.1 * e
        infected = a1 - 0.7 * i1 - 1e-5 * e * i1, a2 - 0.7 * i2 - 1e-5 * e * i2
        return (
            1e4 - 0.01 * t1 - a1,
            31.98 - 0.01 * t2 - a2,
            *infected,
            (1 - e2) * 100 * 0.7 * i - 13 * v - a1 - a2,
            immune,
        )

    after, _, _ = problem("hiv").step(np.array([start] * 4, float), np.arange(4))
    for ours, drugs in zip(after, [(0, 0), (0.7, 0), (0, 0.3), (0.7, 0.3)], strict=True):
        exact = integrate.solve_ivp(rates, (0, 5), start, "LSODA", args=drugs, rtol=1e-10, atol=1e-10).y[
            :, -1
        ]
        np.testing.assert_allclose(ours, exact, rtol=2e-3)


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        (2, [17.434, 16.383, 16.383]),
        (10, [17.434, 17.901, 17.434]),
        (100, [17.947, 18.398, 18.329]),
        (1000, [18.077, 18.578, 18.390]),
    ],
)
def test_pendulum_table(budget, expected):
    assert returns("pendulum", ["mindepth", "greedy-disc", "optimistic"], budget=budget) == pytest.approx(
        expected, abs=6e-4
    )


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("multimodal", [0.810, 0.927, 0.912, 0.925]),
        ("deceptive", [0.781, 0.887, 0.852, 0.864]),
        ("trap", [0.552, 0.836, 0.685, 0.800]),
    ],
)
def test_function_search_table(function, expected):
    found = score(
        "function-search", "greedy", "uct(0.5)", "uct(3)", "mean + 2.5/n", function=function, episodes=1000
    )
    assert all(agrees(result, value, result.stderr) for result, value in zip(found, expected, strict=True))


@pytest.mark.parametrize(
    ("file", "formula", "start"),
    [
        ("cart.py", "log(x) - abs(speed)*discount + gain", (1.5, -0.2)),
        ("cart_with_value.py", "gain + discount*value", (1.5, -0.2)),
        ("inventory.py", "gain + stock - depth", (6, 2)),
    ],
)
def test_the_exported_planner_earns_what_was_scored(file, formula, start, capsys):
    system, task = runpy.run_path(str(EXAMPLES / file)), problem(EXAMPLES / file, initial=start)
    assert ("runs in Python" in " ".join(task.notes)) == (file == "inventory.py")
    policy = imported(export(task, formula)).Policy(system["step"], extras=system.get("variables"))
    assert score(task, formula)[0].value == pytest.approx(
        plain_return(policy, system["step"], start, system["horizon"], 0.95), rel=1e-12
    )


CORRIDOR = """
state_names, actions, discount, horizon, starts = ["x"], [-1, 1], 0.9, 12, [[0]]
def step(state, action):
    x = state[0] + action
    return (x,), 5.0 if x == 3 else 1.0 if x == -2 else 0.0, x == 3 or x == -2
"""


def own(source, **settings):
    Path("system.py").write_text(source)
    return problem("system.py", **settings)


def test_terminal_states_end_an_episode():
    assert returns(own(CORRIDOR), ["mindepth"], budget=3) == pytest.approx([0.9])
    assert returns(own(CORRIDOR), ["mindepth"], budget=7) == pytest.approx([5 * 0.81])


def corridor(x, action):
    x += action
    return x, {3: 5.0, -2: 1.0}.get(x, 0.0), x in (3, -2)


def integrator(state, push):
    y, v = state[0] + 0.1 * state[1], state[1] + 0.1 * push
    return (y, v), max(1 - y * y, 0), False


@pytest.mark.parametrize("budget", [2, 5, 23])
@pytest.mark.parametrize("text", ["-depth", "gain - abs(y + v)*discount", "log(y) + reward"])
def test_best_first_agrees_with_the_plain_planner(text, budget):
    formula = formulasmith.parse(text)

    def node_score(node):
        return formula(y=node.state[0], v=node.state[1], discount=0.9**node.depth, **node._asdict())

    def choose(state):
        return plain_best_first.plan(node_score, integrator, (-1, 1), state, 0.9, budget)

    expected = plain_best_first.discounted_return(choose, integrator, (-0.73, 0.31), 0.9, 20)
    found = returns("double-integrator", [text], budget=budget, horizon=20, initial=(-0.73, 0.31))
    assert found == pytest.approx([expected], rel=1e-9)


def test_mcts_agrees_with_the_plain_planner():
    rng = random.Random(0)

    def index(mean, n, t, depth, **_):
        return mean + 2 * math.sqrt(math.log(t) / n) / depth

    def choose(state):
        return plain_mcts.plan(index, corridor, (-1, 1), state, 0.9, 8, 3, rng)

    plain = [plain_best_first.discounted_return(choose, corridor, 0, 0.9, 12) for _ in range(400)]
    task = own(CORRIDOR, planner="mcts", budget=8, rollout=3)
    assert agrees(
        score(task, "mean + 2*sqrt(log(t)/n)/depth", episodes=5000)[0], np.mean(plain), stats.sem(plain)
    )


def test_mcts_on_ones_own_system_agrees_with_its_export():
    task = own(CORRIDOR, planner="mcts", budget=12, rollout=3)
    step, make = (
        runpy.run_path("system.py")["step"],
        imported(export(task, "mean + std + 2*sqrt(log(t)/n)/depth")).Policy,
    )
    plain = [plain_return(make(step, seed=seed), step, (0,), 12, 0.9) for seed in range(1500)]
    assert agrees(
        score(task, "mean + std + 2*sqrt(log(t)/n)/depth", episodes=5000)[0], np.mean(plain), stats.sem(plain)
    )


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("return (1 / (x - x),), 0.0, False", "raised|NaN or infinite"),
        ("raise ValueError('too far')", "ValueError on line 6: too far"),
        ("return (x,), float('nan'), False", "NaN"),
        ("return (x, x), 0.0, False", "with 1 numbers"),
        ("return None", "must return"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_failing_step_is_reported_with_its_state_and_action(bad, cause):
    source = CORRIDOR.replace("    return", f"    if x == 2:\n        {bad}\n    return")
    with pytest.raises(FormulasmithError, match=rf"({cause}).* at state \(1.0,\) with action 1"):
        score(own(source), "mindepth")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def step(:", "SyntaxError"),
        (CORRIDOR.replace("starts", "begin"), "does not define `starts`"),
        (CORRIDOR.replace('["x"]', '["depth"]'), "already taken"),
        (CORRIDOR.replace('["x"]', '["x y"]'), "cannot name a variable"),
        (CORRIDOR.replace("[[0]]", "[[0, 1]]"), "a number for each"),
    ],
)
def test_a_bad_system_file_names_its_cause(source, cause):
    with pytest.raises(FormulasmithError, match=cause):
        own(source)


def test_opening_a_run_does_not_execute_its_system(cli, tmp_path, monkeypatch):
    formulasmith.discover(
        own(CORRIDOR + "\nopen('marker', 'w').close()"), generations=1, out="run", progress=False
    )
    (tmp_path / "marker").unlink()
    monkeypatch.setattr("formulasmith.evaluate.planning.own_system._COMPILED", {})
    assert cli("show", "run").returncode == cli("export", "run").returncode == 0
    assert "--trust-code" in cli("inspect", "run").stderr
    assert not (tmp_path / "marker").exists()
    assert cli("score", "run", "mindepth", "--trust-code").returncode == 0


def test_a_search_beats_the_talks_scores():
    run = formulasmith.discover("double-integrator", generations=8, progress=False)
    assert run.formulas[0].value == returns("double-integrator", [run.best])[0] > 5.5
    assert math.isclose(run.report.best_possible, 5.716719)


@pytest.mark.parametrize("cost", [0, 0.7])
def test_a_large_tree_plans_as_its_export_does(cost):
    task = own(
        f"""
state_names, actions, discount, horizon, starts = ["x"], [-1, 0, 1], 0.9, 3, [(0.3,), (-0.8,)]
def step(state, action):
    x = 3.7*state[0] % 1 - 0.2*action
    return (x,), x*x - {cost}, x > 1.15
""",
        budget=4000,
    )
    step = runpy.run_path("system.py")["step"]
    policy = imported(formulasmith.export(task, "x - 0.05*depth")).Policy(step)
    expected = np.mean([plain_return(policy, step, start, 3, 0.9) for start in ((0.3,), (-0.8,))])
    assert returns(task, ["x - 0.05*depth"]) == pytest.approx([expected], rel=1e-12)
