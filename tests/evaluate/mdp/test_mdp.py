import random
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import EXAMPLES, agrees, imported
from scipy import stats

import formulasmith
from formulasmith import FormulasmithError, export, parse, problem, score
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.streams import dirichlet
from formulasmith.evaluate.mdp import plain

RIVER = EXAMPLES / "river.toml"


# Values with their 95% half-widths.
@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        (
            "chain",
            {},
            {
                "random": (31.689, 0.039),
                "optimal": (73.10, 0.19),
                "greedy": (41.89, 1.74),
                "beb(2.5)": (42.84, 1.96),
            },
        ),
        (
            "double-loop",
            {},
            {
                "random": (2.755, 0.005),
                "optimal": (3.537, 0.006),
                "greedy": (3.035, 0.023),
                "beb(0.5)": (2.971, 0.075),
            },
        ),
        (
            "grid",
            {},
            {
                "random": (0.207, 0.003),
                "optimal": (10.78, 0.05),
                "greedy": (6.95, 0.31),
                "beb(0.5)": (6.91, 0.47),
            },
        ),
        ("chain", {"prior": "flat"}, {"greedy": (37.37, 1.59), "beb(16)": (37.99, 1.81)}),
        (
            "double-loop",
            {"prior": "flat"},
            {"epsilon-greedy(0.3)": (2.731, 0.073), "beb(2.5)": (2.764, 0.076), "published": (2.938, 0.079)},
        ),
        ("grid", {"prior": "flat"}, {"epsilon-greedy(0.2)": (0.55, 0.15), "published": (0.97, 0.06)}),
        (
            "random-mdp",
            {},
            {
                "random": (10.04, 0.15),
                "optimal": (64.4, 0.8),
                "greedy": (15.2, 1.2),
                "r-max": (31.6, 0.6),
                "Q_opt(60)": (38.8, 0.6),
            },
        ),
    ],
)
def test_reference_values(name, settings, expected):
    for found, (value, reach) in zip(
        score(name, *expected, episodes=1000, **settings), expected.values(), strict=True
    ):
        assert agrees(found, value, reach / 1.96), found.formula


def random_mdps(count, rng, states=20, actions=5):
    """Each action leads to two states, and a tenth of those transitions pay."""
    first = rng.integers(states, size=(count, states, actions))
    successors = np.stack([first, (first + rng.integers(1, states, first.shape)) % states], axis=-1)
    weights, rewards = rng.random(successors.shape), rng.random(successors.shape)
    return zip(
        successors,
        weights / weights.sum(-1, keepdims=True),
        rewards * (rng.random(rewards.shape) < 0.1),
        strict=True,
    )


compiled_return = numba.njit(plain.discounted_return)


@pytest.mark.parametrize(
    ("text", "index"),
    [("n*Q - n", lambda q, n: n * q - n), ("Q", lambda q, n: q), ("max(1, n*Q)", lambda q, n: max(1, n * q))],
)
def test_two_sweeps_against_the_plain_simulator(text, index):
    rng, index = np.random.default_rng(0), numba.cfunc("f8(f8, f8)")(index).ctypes
    returns = [
        compiled_return(index, *mdp, rng.integers(20), 0.995, 200, 2, rng) for mdp in random_mdps(4000, rng)
    ]
    found = score("random-mdp", text, sweeps=2, horizon=200, episodes=4000)[0]
    assert agrees(found, np.mean(returns), stats.sem(returns))


def test_a_constant_of_one_model_leaves_the_other_at_its_default():
    default, given = score(RIVER, "Q_bonus + Q_opt", "Q_bonus(1) + Q_opt", episodes=50)
    assert default.value == given.value


def test_r_max_tries_a_pair_m_times():
    # One state. Each action is tried m times, in any order, and then the paying one is played for good.
    task = arrays([[[1], [1]]], [[1, 0]], horizon=20).changed(discount=0.9999)
    found = score(task, "r-max", "r-max(m=4)", "r-max-frozen(m=6)", episodes=50)
    assert [round(result.value) for result in found] == [19, 16, 14] and found[0].size == 1
    assert list(task.baselines["r-max"].tunable) == ["value", "m"]
    with pytest.raises(FormulasmithError, match="whole number"):
        score(task, "r-max(m=1.5)")


def traced(task, text, steps):
    trace = np.zeros((1, steps, len(task.variables), task.arrays.weights.shape[1]))
    task._simulate([Policy(parse(text))], Episodes(0, "all", 0, 1), steps, False, trace)
    return {name: trace[0, :, row] for row, name in enumerate(task.variables)}


@pytest.mark.parametrize(
    ("name", "expected"),
    [("chain", [30.7172] * 3), ("double-loop", [2.8118] * 2), ("grid", [8.1498, 8.5787] * 2)],
)
def test_values_before_any_data(name, expected):
    assert traced(problem(name), "Q_mean", 1)["Q_mean"][0] == pytest.approx(expected, abs=1e-4)


def arrays(transitions, rewards, extra="", **settings):
    Path("mdp.py").write_text(
        f"from math import nan\ntransitions = {transitions}\nrewards = {rewards}\ndiscount = 0.9\n{extra}"
    )
    return problem("mdp.py", **settings)


def test_dirichlet_draws_have_beta_marginals():
    @numba.njit
    def draws(shapes, out):
        stream = np.array([7, 0])
        for row in out:
            dirichlet(shapes, row, stream)

    shapes, out = np.array([0.05, 0, 1, 30, *[0.5] * 14]), np.zeros((5000, 32))
    draws(shapes, out)
    chances = out / out.sum(axis=1, keepdims=True)
    assert not out[:, 1].any() and not out[:, 18:].any()
    for place in (0, 2, 3, 17):
        marginal = stats.beta(shapes[place], shapes.sum() - shapes[place])
        assert stats.kstest(chances[:, place], marginal.cdf).pvalue > 0.001


@pytest.mark.parametrize("states", [16, 35])
def test_every_model_matches_plain_value_iteration(states):
    rng = np.random.default_rng(0)
    successor, reward = rng.integers(states, size=(states, 3)), rng.random((states, 3)).round(2)
    task = arrays(np.eye(states)[successor].tolist(), reward.tolist())
    # The second term breaks ties, so that the trajectory can be followed here.
    text = "Q_opt(7) + Q + Q_mean + Q_self + Q_uniform + Q_bonus(7) - 9*n"
    trace, counts, state = traced(task, text, 120), np.zeros((states, 3, states)), 0
    candidates = [(state, counts)]
    for step in range(120):
        survivors = []
        for state, counts in candidates:
            n, loops = counts.sum(2), np.eye(states)[:, None, :]
            untried = (n == 0)[..., None]
            priors = {
                "Q": loops * untried,
                "Q_opt": 0 * loops,
                "Q_mean": 1 / states,
                "Q_bonus": 1 / states,
                "Q_self": loops,
                "Q_uniform": 1,
            }
            values = {}
            for name, prior in priors.items():
                mass, q = np.maximum((counts + prior).sum(2), 1), np.zeros((states, 3))
                paid = (
                    n * reward / mass
                    + 7 * (n == 0) * (name == "Q_opt")
                    + 7 / (1 + mass) * (name == "Q_bonus")
                )
                onward = (0.9 * (counts + prior) / mass[..., None]).reshape(-1, states)
                for _ in range(190):
                    q = paid + (onward @ q.max(1)).reshape(states, 3)
                values[name] = q[state]
            if (
                all(np.allclose(values[name], trace[name][step], atol=1e-5) for name in values)
                and (n[state] == trace["n"][step]).all()
            ):
                index = sum(values.values()) - 9 * n[state]
                for action in np.flatnonzero(index > index.max() - 1e-5):
                    after = counts.copy()
                    after[state, action, successor[state, action]] += 1
                    survivors.append((successor[state, action], after))
        assert survivors, f"no trajectory explains step {step}"
        candidates = survivors[:6]


@pytest.mark.parametrize(
    ("name", "settings", "formula"),
    [
        (RIVER, {}, "Q_opt(9) + Q_mean + discount/(n + 1)"),
        (RIVER, {"sweeps": 2}, "n*Q - n + mean + V"),
        ("double-loop", {}, "Q_mean - Q_uniform + 0.1*Q_self"),
        (RIVER, {}, "beb(beta=2)"),
        (RIVER, {}, "r-max(value=9, m=3)"),
        (RIVER, {}, "posterior-sampling"),
        (RIVER, {}, "epsilon-greedy(0.5)"),
        ("double-loop", {}, "softmax(0.3)"),
    ],
)
def test_the_exported_agent_earns_what_was_scored(name, settings, formula):
    task, rng, totals = problem(name, horizon=40, **settings), random.Random(0), []
    make, family = imported(export(task, formula)).Policy, task.arrays
    for seed in range(250):
        chances = (
            family.weights if name == RIVER else np.random.default_rng(seed).gamma(family.weights + 1e-300)
        )
        agent, state, total = make(seed), 0, 0
        for step in range(40):
            action = agent.select(state)
            (after,) = rng.choices(range(len(chances)), chances[state, action])
            agent.update(state, action, reward := float(family.rewards[state, action, after]), after)
            state, total = after, total + 0.95**step * reward
        totals.append(total)
    assert agrees(score(task, formula)[0], np.mean(totals), stats.sem(totals))


def test_softmax_and_posterior_sampling():
    hot, cold, greedy, uniform = score(
        "grid", "softmax(1e6)", "softmax(1e-6)", "greedy", "random", episodes=2000
    )
    assert agrees(hot, uniform.value, uniform.stderr) and agrees(cold, greedy.value, greedy.stderr)
    sampling, chance = score(RIVER, "posterior-sampling", "random", episodes=1000)
    assert sampling.low > 2 * chance.high


def test_terminal_states():
    world = [[[0, 1], [1, 0]], [[0, 0], [0, 0]]], [[1, 0], [5, 5]], "terminal = [1]"
    assert score(arrays(*world, on_terminal="stop"), "optimal")[0].value == pytest.approx(1)
    assert score(arrays(*world), "optimal")[0].value == pytest.approx(1 / (1 - 0.81), abs=1e-3)


def test_terminal_states_as_a_mask():
    arrays = "transitions = [[[1, 0], [0, 1]], [[1, 0], [0, 1]]]\nrewards = [[0, 1], [0, 0]]\n"
    Path("mask.toml").write_text(arrays + "terminal = [false, true]")
    assert problem("mask.toml", on_terminal="stop").best_possible() == pytest.approx(1)


def test_frozen_lake():
    # Its optimal value at discount 0.99 is well known.
    assert problem("FrozenLake-v1", on_terminal="stop").best_possible() == pytest.approx(0.542026, abs=1e-6)
    with pytest.raises(FormulasmithError, match="toy-text"):
        problem("CartPole-v1")


@pytest.mark.parametrize(
    ("transitions", "rewards", "cause"),
    [
        (
            [[[1, 0], [1, 0]], [[0.5, 0.4], [0, 1]]],
            [[0, 0], [0, 0]],
            "state 1, action 0: the probabilities sum to 0.9",
        ),
        ([[[1, 0], [1.5, -0.5]], [[1, 0], [0, 1]]], [[0, 0], [0, 0]], "state 0, action 1.*negative"),
        (
            [[[1, 0], [1, 0]], [[1, 0], [0, 1, 0]]],
            [[0, 0], [0, 0]],
            "transitions, state 1, action 1: there are 3 entries",
        ),
        (
            [[[1, 0], [1, 0]], [[1, 0], [0, 1]]],
            [[0, 0], [0]],
            "rewards, state 1: there are 1 entries, but 2 actions",
        ),
        ([[[1, 0], [1, 0]], [[1, 0], [0, 1]]], "[[0, 0], [nan, 0]]", "rewards, state 1.*not a finite number"),
        ([[1, 0], [0, 1]], [0, 0], r"transitions\[state\]\[action\]"),
    ],
)
def test_bad_arrays_name_the_state_and_action(transitions, rewards, cause):
    with pytest.raises(FormulasmithError, match=cause):
        arrays(transitions, rewards)


def test_the_optimistic_constant_is_part_of_the_formula():
    assert str(parse("Q_opt(60) - V_opt(60.0)/n")) == "Q_opt(60) - V_opt(60)/n"
    with pytest.raises(FormulasmithError, match="same constant"):
        parse("Q_opt(60) - V_opt(5)")
    tuned = formulasmith.tune(RIVER, "Q_opt(c)", effort=0.3, progress=False)[0]
    assert (
        tuned.formula == f"Q_opt({tuned.parameters['c']:g})"
        and tuned.low > score(RIVER, "Q_opt(0.1)")[0].high
    )


def test_a_search_beats_greedy_when_the_prior_is_wrong():
    run = formulasmith.discover("double-loop", prior="flat", generations=6, progress=False)
    assert score(run, "greedy", run.best)[1].difference.low > 0
    assert "converged planning" in str(run)


def test_huge_constants_neither_hang_the_solver_nor_swamp_the_values():
    texts = "Q_opt(1e5)", "Q_opt(1e12)", "Q_opt(1e300)", "beb(beta=1e12)"
    large, huge, largest, bonus = formulasmith.score("chain", *texts, prior="flat", episodes=200)
    assert huge.value == largest.value == pytest.approx(large.value, rel=0.02) and 0 < bonus.value < 100
