"""Objects go wherever their file or their text does."""

import dataclasses
import functools
import inspect
import types
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import sympy
from helpers import STORED_RUNS

import formulasmith
from formulasmith import FormulasmithError, Mdp, System, export, parse, problem, score
from formulasmith.evaluate.core.model import first_change

CART = {
    "state_names": ["y", "v"],
    "actions": [-1, 1],
    "discount": 0.9,
    "starts": [(-0.73, 0.31)],
    "horizon": 50,
}
# Action 1 moves to the other state. Only staying in state 1 pays.
TRANSITIONS, REWARDS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]]]), np.array([[0, 0], [1, 0]])


def cart(power):
    def step(state, push):
        y, v = state[0] + 0.1 * state[1], state[1] + power * push
        return (y, v), max(1 - y * y, 0)

    return step


def test_a_step_function_scores_as_the_built_in_system_does():
    step, module = cart(0.1), types.ModuleType("cart")
    vars(module).update(CART, step=step)
    for task in (
        problem(System(step, **CART)),
        problem(step, **CART),
        problem(CART | {"step": step}),
        problem(module),
    ):
        assert score(task, "optimistic(1)")[0].value == pytest.approx(7.873890, abs=1e-6)


def test_a_run_of_a_step_function_knows_its_code_and_needs_trust():
    search = {"generations": 1, "max_size": 3, "out": "run", "progress": False}
    run = formulasmith.discover(System(cart(0.1), **CART), **search)
    again = formulasmith.discover(System(cart(0.1), **CART), **search)
    assert again.report == run.report and score(again, run.best)[0].value == run.formulas[0].value
    with pytest.raises(FormulasmithError, match="behaves differently"):
        formulasmith.discover(System(cart(0.2), **CART), **search)
    with pytest.raises(FormulasmithError, match="--trust-code"):
        score("run", "mindepth")
    assert score("run", run.best, trust_code=True)[0].value == run.formulas[0].value


def test_a_cached_helper_goes_along_by_value():
    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    task = problem(lambda state, push: (state, fibonacci(10)), **CART | {"horizon": 1})
    assert score(task, "mindepth")[0].value == 55


def test_a_dataclass_that_names_itself_goes_along_by_value():
    @dataclasses.dataclass
    class Link:
        prize: float
        following: Link | None = None

    def episode(formula, rng):
        first = Link(1.0, Link(5.0))
        return [first, first.following][formula.best([0.0, 1.0])].prize

    simulator = formulasmith.Simulator(episode, variables=["x"], maximise="prize")
    assert [found.value for found in score(simulator, "x", "-x")] == [5, 1]


def test_a_change_in_a_frozendict_is_a_change():
    def far_away(prizes):
        return problem(System(lambda state, push: (state, prizes["far"] * (state[0] > 1e6)), **CART))

    assert first_change(far_away(frozendict(far=1)), far_away(frozendict(far=2)))
    assert not first_change(far_away(frozendict(far=1)), far_away(frozendict(far=1)))


def test_a_system_notices_that_its_data_file_has_changed():
    @functools.cache
    def prize():
        return float(Path("prize.txt").read_text())

    system = System(lambda state, push: (state, prize()), **CART | {"horizon": 1})
    Path("prize.txt").write_text("2")
    before = problem(system)
    Path("prize.txt").write_text("30")
    with pytest.raises(FormulasmithError, match=r"prize\.txt has changed"):
        score(before, "mindepth")
    assert score(system, "mindepth")[0].value == 30


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Mdp(TRANSITIONS, REWARDS, gamma=0.9), "Choose from: transitions, rewards, start"),
        (lambda: Mdp(TRANSITIONS, REWARDS, 0.9), r"Mdp\(transitions, rewards, start=\.\.\."),
        (lambda: formulasmith.Simulator(len, minimize="cost"), "Did you mean 'minimise'"),
        (lambda: formulasmith.Formula("mean + 2/n"), "parse"),
        (lambda: parse("n + 1")(n=np.arange(3)), "lambdify"),
        (lambda: problem(pd.DataFrame({"a": [1]}).groupby("a")), "A problem is"),
        (lambda: formulasmith.discover("bernoulli", maxsize=3), "Did you mean 'max_size'"),
        (lambda: score("bernoulli", "z", period=3), "Did you mean 'periods'"),
        (
            lambda: score("bernoulli", problem("bernoulli", periods=3).policy("all-to-leader")),
            "give that run",
        ),
        (lambda: formulasmith.discover("bernoulli", start="thompson"), "thompson is a baseline"),
        (lambda: export("bernoulli", "policy.py"), "a file with --out"),
        (lambda: export("bernoulli", pd.DataFrame({"formula": ["n", "t"]})), "Pick one"),
    ],
)
def test_a_natural_guess_that_is_wrong_gets_the_right_form(call, cause):
    with pytest.raises(FormulasmithError, match=cause):
        call()


def test_a_change_that_no_random_walk_meets_is_still_a_change():
    def far_away(bonus):
        return System(lambda state, push: ((state[0] + push, 0.0), bonus * (state[0] > 1e6)), **CART)

    assert problem(far_away(1.0)).system.checksum != problem(far_away(2.0)).system.checksum


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        (Mdp(TRANSITIONS, REWARDS, discount=0.5), {}),
        (Mdp(TRANSITIONS.tolist(), pd.DataFrame(REWARDS)), {"discount": 0.5}),
        ((TRANSITIONS, REWARDS), {"discount": 0.5}),
        (TRANSITIONS, {"rewards": REWARDS, "discount": 0.5}),
        ({"transitions": TRANSITIONS, "rewards": REWARDS, "discount": 0.5}, {}),
    ],
)
def test_arrays_are_an_mdp(source, settings):
    assert problem(source, **settings).best_possible() == pytest.approx(0.5 / (1 - 0.5))


def test_an_environment_is_read_and_left_as_it_was():
    lake, twin = gymnasium.make("FrozenLake-v1"), gymnasium.make("FrozenLake-v1")
    lake.reset(seed=7), twin.reset(seed=7)
    assert problem(lake, on_terminal="stop").best_possible() == pytest.approx(0.542026, abs=1e-6)
    assert [lake.step(2)[0] for _ in range(9)] == [twin.step(2)[0] for _ in range(9)]


def test_a_sympy_expression_is_a_formula():
    mean, n, c = sympy.symbols("mean n c")
    assert score("bernoulli", mean + 1 / (n + 0.5), exact=True)[0].value == pytest.approx(1.920674, abs=1e-6)
    assert formulasmith.tune("bernoulli", mean + c / n, iterations=2, progress=False)[
        0
    ].parameters.keys() == {"c"}
    assert export("bernoulli", mean + 2 / n) == export("bernoulli", "mean + 2/n")
    with pytest.raises(FormulasmithError, match="cannot name a variable"):
        score("bernoulli", sympy.Symbol("mean - n"))


def test_a_parameter_survives_the_way_through_sympy():
    assert parse(parse("Q_opt(60) - n").expr) == parse("Q_opt(60) - n")


def test_a_row_is_a_formula(bandit_run):
    frame, second = bandit_run.to_frame(), bandit_run.formulas[1]
    rows = [second, frame.iloc[1], [*frame.itertuples()][1], bandit_run.as_json()[1]]
    assert {found.value for found in score(bandit_run, rows, exact=True)} == {second.value}
    assert {export(bandit_run, row) for row in rows} == {export(bandit_run, rank=2)}
    assert [found.formula for found in score(bandit_run, frame, episodes=16)] == list(frame["formula"])
    assert export(bandit_run, frame[frame["recommended"]]) == export(bandit_run)
    with pytest.raises(FormulasmithError, match="Give a run"):
        export(second)


def test_a_frame_holds_the_table(bandit_run):
    frame, ranks = bandit_run.to_frame(), len(bandit_run.formulas)
    assert list(frame["rank"][:ranks]) == list(range(1, ranks + 1)) and frame["rank"][ranks:].isna().all()
    assert list(frame["value"]) == [found.value for found in (*bandit_run.formulas, *bandit_run.baselines)]
    assert list(frame[frame["recommended"]]["formula"]) == [str(bandit_run.recommended)]
    board = score("bernoulli", "ucb1", "-n", horizon=10, exact=True).to_frame()
    assert list(board["difference"]) == pytest.approx([0, 10 / 6 - 1.064478], abs=1e-6)


def test_the_best_formula_of_at_most_a_size(bandit_run):
    for size in range(1, 25):
        fitting = [found for found in bandit_run.formulas if found.size <= size]
        assert str(bandit_run.formula(size=size)) == min(fitting, key=lambda found: found.validation).formula
    with pytest.raises(FormulasmithError, match="smallest has size 1"):
        bandit_run.formula(size=0)


STORED = STORED_RUNS / "format-1-bandit"
CALLS = {
    "discover": {"problem": "bernoulli", "max_size": 0},
    "tune": {"problem": "bernoulli", "policy": "mean"},
    "show": {"run": STORED},
    "export": {"source": STORED},
    "stress": {"source": STORED, "rank": 99},
    "report": {"source": STORED, "rank": 99},
    "problem": {"source": "chain"},
    "parse": {"text": "n"},
}


@pytest.mark.parametrize("name", CALLS)
def test_anything_else_gets_our_own_error(name):
    function = getattr(formulasmith, name)
    for keyword in inspect.signature(function).parameters.keys() - {"strict"}:
        for junk in (object(), np.eye(2), len, {"a": 1}, pd.Series([1.5, 2.5])):
            with pytest.raises(FormulasmithError):
                function(**CALLS[name] | {keyword: junk})
    assert not list(Path().iterdir())


def test_help_shows_the_settings_with_their_types():
    parameters = inspect.signature(formulasmith.discover).parameters
    assert [parameters[name].annotation for name in ("seed", "max_size", "batch", "min_share")] == [
        int,
        int,
        int,
        float,
    ]
    assert "horizon" in inspect.signature(formulasmith.score).parameters
    assert "max_size: The most nodes" in formulasmith.discover.__doc__
