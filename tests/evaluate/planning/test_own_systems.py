"""Users' systems: costs, randomness, actions, states, names and modules."""

import importlib
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import imported, plain_return

import formulasmith
from formulasmith import FormulasmithError, export, problem, score

HEAD = """
state_names, discount, horizon, budget = ["y", "v"], 0.9, 15, 4
starts = [(-0.7, 0.3), (0.5, -0.2), (0.9, 0.1)]
"""
FORMULA = "-abs(y + v)"


def cart(actions="[-1.0, 1.0]", push="action", reward="max(1 - y*y, 0.0)", first="pass", top=""):
    return f"""{top}{HEAD}
actions = {actions}
def step(state, action):
    {first}
    y, v = state[0] + 0.3*state[1], state[1] + 0.3*({push})
    return (y, v), {reward}
"""


def own(source, name="system.py", **settings):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(source, "utf-8")
    return problem(name, **settings)


def earned(task, formula, gives_actions=False):
    """By the export, in a plain loop on the file's own step and starts."""
    system = runpy.run_path("system.py")
    policy = imported(export(task, formula)).Policy(
        system["step"], system["actions"] if gives_actions else None
    )
    loop = system["horizon"], system["discount"]
    return np.mean([plain_return(policy, system["step"], start, *loop) for start in system["starts"]])


def by_hand(state, time=0):
    """Budget 4 under FORMULA, by sorting a list."""

    def step(y, v, push):
        return (y + 0.3 * v, v + 0.3 * push), max(1 - (y + 0.3 * v) ** 2, 0)

    if time == 15:
        return 0
    waiting, made = [(state, 0, 0, None)], []
    for _ in range(4):
        here, depth, gain, first = waiting.pop(0)
        for push in (-1, 1):
            after, reward = step(*here, push)
            made.append((after, depth + 1, gain + 0.9**depth * reward, first or push))
        waiting = sorted(waiting + made[-2:], key=lambda node: abs(sum(node[0])))
    after, reward = step(*state, max(made, key=lambda node: node[2])[3])
    return reward + 0.9 * by_hand(after, time + 1)


RIGHT = np.mean([by_hand(start) for start in [(-0.7, 0.3), (0.5, -0.2), (0.9, 0.1)]])


@pytest.mark.parametrize(
    "source",
    [
        cart("[(0, 1), (1, 0)]", "1 if action == (1, 0) else -1"),
        cart("[None, 1]", "-1 if action is None else 1"),
        cart("[{'push': -1}, {'push': 1}]", "action['push']"),
        cart("np.linspace(-1, 1, 2)", first="state = state*1.0 + 0*state", top="import numpy as np"),
        cart(first="state[1] += 0.3*action; state[0] -= 0.09*action", push="0"),
    ],
)
def test_an_export_earns_the_right_value_whatever_the_actions_and_states(source):
    task = own(source)
    assert score(task, FORMULA)[0].value == pytest.approx(RIGHT) == earned(task, FORMULA)


@pytest.mark.parametrize(
    "source",
    [
        cart(
            "list(Push)",
            "1 if action is Push.UP else -1",
            top="import enum\nPush = enum.IntEnum('Push', 'DOWN UP')",
        ),
        cart("np.eye(2)", "action @ np.array([-1.0, 1.0])", top="import numpy as np"),
    ],
)
def test_an_export_asks_for_actions_that_it_cannot_hold(source):
    task = own(source)
    with pytest.raises(ValueError, match=r"Policy\(step, actions\)"):
        earned(task, FORMULA)
    assert score(task, FORMULA)[0].value == pytest.approx(RIGHT) == earned(task, FORMULA, gives_actions=True)


@pytest.mark.parametrize(("first", "printed"), [("pass", "1.0"), ("state = state*1.0", "Install NumPy")])
def test_an_export_needs_numpy_only_if_the_step_does(first, printed):
    export(own(cart(first=first)), FORMULA, out="policy.py")
    program = "from runpy import run_path as r; print(r('policy.py')['Policy'](r('system.py')['step']).act((-1, 0)))"
    ran = subprocess.run([sys.executable, "-I", "-S", "-c", program], capture_output=True, text=True)
    assert printed in ran.stdout + ran.stderr


INTEGRATOR = """
state_names, actions, discount, horizon = ["y", "v"], [-1, 1], 0.9, 50
starts = [(-0.73, 0.31)]
def step(state, push):
    y = state[0] + 0.1*state[1]
    return (y, state[1] + 0.1*push), max(1 - y*y, 0.0) - {shift}
"""


@pytest.mark.parametrize("shift", [0.6, 40])
def test_costs_plan_as_their_shifted_rewards_do(shift):
    # The talk's system from that start, at budgets 5 and 20.
    talk = {5: [3.299264, 5.958368, 3.254459, 7.873890], 20: [4.473412, 5.958368, 3.254459, 8.145630]}
    for budget, expected in talk.items():
        task = own(INTEGRATOR.format(shift=shift), budget=budget)
        board = score(task, "mindepth", "greedy1", "greedy2", "optimistic")
        for found, value in zip(board, expected, strict=True):
            assert found.value + shift * (1 - 0.9**50) / 0.1 > value - 0.01
    assert earned(task, "optimistic") == pytest.approx(board[3].value)


def test_mcts_does_as_well_with_costs():
    costs, rewards = (
        score(own(INTEGRATOR.format(shift=shift)), "uct", planner="mcts", budget=20, episodes=200)[0]
        for shift in (1, 0)
    )
    assert costs.value + (1 - 0.9**50) / 0.1 > rewards.value - 3 * np.hypot(costs.stderr, rewards.stderr)


WALK = """
state_names, actions, discount, horizon, starts = ["x"], [-1, 1], 0.9, 30, [(0,)]
def step(state, action):
    x = state[0] + action
    return (x,), {}
"""


@pytest.mark.parametrize(
    ("outcome", "formula", "budget", "expected"),
    [
        # Every step costs the same and the goal is out of sight, so only the formula shows the way.
        ("-1.0, x == 12", "x", 2, -(1 - 0.9**12) / 0.1),
        # A crash costs less than the dearest step would for ever, but staying near 0 is almost free.
        ("-3.0 if x == -2 else -0.01*x*x, x == -2", "mindepth", 3, -0.01 * (1 - 0.81**15) / 0.19),
        # Only the crash costs anything, and both ways from -1 lead to it.
        ("-1.0*(state[0] == -1), state[0] == -1", "mindepth", 3, 0.0),
        # A toll that is paid once is no reason to crash.
        (
            "-15.0 if action < 0 else -10.0 if x == 1 else 1.0, action < 0",
            "mindepth",
            2,
            (1 - 0.9**30) / 0.1 - 11,
        ),
    ],
)
def test_costs_with_terminal_states(outcome, formula, budget, expected):
    task = own(WALK.format(outcome), budget=budget)
    assert score(task, formula)[0].value == pytest.approx(expected) == earned(task, formula)


def test_costs_that_the_survey_missed_are_planned_for():
    # From 1000, going left pays -1 and then -5 a step, and going right -2 and then -1.
    outcome = "0.0 if x < 500 else -1.0 if x == 999 or x > 1001 else -2.0 if x == 1001 else -5.0, False"
    task = own(WALK.format(outcome), budget=3, horizon=1, initial=(1000,))
    assert score(task, "mindepth")[0].value == -2
    step = runpy.run_path("system.py")["step"]
    assert imported(export(task, "mindepth")).Policy(step).act((1000,)) == 1


@pytest.mark.parametrize(
    ("top", "reward"),
    [
        ("import numpy as np", "np.random.poisson(3.0)"),
        ("import random", "1.0*(random.random() < 0.05)"),
        ("import itertools; calls = itertools.count()", "next(calls) // 100"),
    ],
)
def test_a_random_step_is_refused(top, reward):
    with pytest.raises(FormulasmithError, match=r"different results when it was called twice.*It is random"):
        own(cart(reward=reward, top=top))


@pytest.mark.parametrize("planner", ["best-first", "mcts"])
def test_a_step_that_is_random_only_far_from_its_starts_is_refused_there(planner):
    task = own(cart(reward="random.random() if y > 500 else 0.0", top="import random"), planner=planner)
    with pytest.raises(FormulasmithError, match="It is random"):
        score(task, "depth", initial=(1000, 0))


def test_starts_from_a_global_generator_are_refused():
    with pytest.raises(FormulasmithError, match="only from the generator"):
        own(cart() + "import random\ndef starts(rng): return random.random(), 0")


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("zero_at", [1, 1000])
def test_a_compiled_step_divides_by_zero_as_python_does(zero_at):
    start = zero_at + 1
    task = own(WALK.format(f"min(1/abs(x - {zero_at}), 5.0)"), budget=1, horizon=2, initial=(start,))
    assert not any("Python" in note for note in task.notes)
    assert score(task, "mindepth")[0].value == pytest.approx(5 + 0.9 * 1)
    with pytest.raises(FormulasmithError, match="ZeroDivisionError"):
        score(own(WALK.format(f"min(1/abs(float(x) - {zero_at}), 5.0)"), initial=(start,)), "mindepth")


def with_siblings(folder, scale):
    Path(folder, "plant").mkdir(parents=True, exist_ok=True)
    Path(folder, "params.py").write_text(f"SCALE = {scale}")
    Path(folder, "plant", "limits.py").write_text("LEAST = 0.0")
    Path(folder, "plant", "pay.py").write_text(
        "import params\nfrom .limits import LEAST\ndef pay(y): return params.SCALE*max(1 - y*y, LEAST)"
    )
    return own(cart(reward="plant.pay.pay(y)", top="import plant.pay"), f"{folder}/system.py")


def test_each_problem_has_its_own_modules_and_compiles_them():
    tasks = with_siblings("a", 1.0), with_siblings("b", 2.0), with_siblings("a", 3.0)
    assert [score(task, FORMULA)[0].value for task in tasks] == pytest.approx([RIGHT, 2 * RIGHT, 3 * RIGHT])
    assert not any("Python" in note for note in tasks[0].notes) and "params" not in sys.modules


def test_modules_that_are_imported_late_or_by_name():
    for scale in (1, 20):
        Path("params.py").write_text(f"SCALE = {scale}")
        Path("named.py").write_text(f"LEAST = {scale} - {scale}.0\nSCALE = {scale}")
        importlib.invalidate_caches()
        top = "import importlib; named = importlib.import_module('named')"
        task = own(cart(first="import params", reward="params.SCALE*named.SCALE*max(1 - y*y, 0)", top=top))
        assert score(task, FORMULA)[0].value == pytest.approx(scale**2 * RIGHT)


def test_a_run_holds_its_modules_and_does_not_resume_with_others():
    search = {"generations": 1, "out": "run", "resume": True, "progress": False}
    formulasmith.discover(with_siblings("a", 1.0), **search)
    with pytest.raises(FormulasmithError, match=r"Cannot resume: params\.py"):
        formulasmith.discover(with_siblings("a", 2.0), **search)
    assert score("run", FORMULA, trust_code=True)[0].value == pytest.approx(RIGHT)


def test_a_run_does_not_resume_with_other_data():
    search = {"generations": 1, "out": "run", "resume": True, "progress": False}
    source = cart(reward="SCALE*max(1 - y*y, 0)", top="SCALE = float(open('scale.txt').read())")
    Path("scale.txt").write_text("1")
    formulasmith.discover(own(source), **search)
    Path("scale.txt").write_text("2")
    with pytest.raises(FormulasmithError, match="behaves differently"):
        formulasmith.discover(own(source), **search)
    with pytest.raises(FormulasmithError, match="behaves differently"):
        score("run", FORMULA, trust_code=True)


def test_a_variable_that_is_not_finite_is_named():
    with pytest.raises(FormulasmithError, match="variable 'ratio' is inf"):
        own(cart() + "variables = {'ratio': lambda state: 1/(0*state[0] + 0.0)}")


@pytest.mark.parametrize(("y", "v"), [("n", "left"), ("θ", "µ_ẋ"), ("self", "w_self")])
def test_any_name_for_a_state(y, v):
    task, formula = own(cart().replace('["y", "v"]', repr([y, v]))), f"-abs({y} + {v})"
    assert score(task, formula)[0].value == pytest.approx(RIGHT) == earned(task, formula)
    assert formulasmith.parse(formula)(**{y: 1, v: 2}) == -3
    assert len(task.baselines["linear"].policy().formula.variables) == 4
    assert formulasmith.report(task, formula).read_text("utf-8").count("<img") == 5
