"""One contract for every kind of problem: a search's export earns its score, and every command takes the run."""

import json
import math
import random
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers import EXAMPLES, agrees, imported, plain_return
from scipy import stats

import formulasmith
from formulasmith.evaluate.traffic.plain import play

SYSTEM = """
import math
state_names, discount, horizon = ["θ", "left"], 0.9, 12
actions = [("brake", -1.0), ("coast", 0.0), ("push", 1.0)]
starts = [(-0.7, 0.3), (0.5, -0.2), (0.9, 0.1)]
def step(state, action):
    state[0] += 0.3*state[1]
    state[1] += 0.3*(action[1] + 0.2*math.sin(state[0]))
    return state, 0.2 - state[0]**2 - 5.0*(abs(state[0]) > 2), abs(state[0]) > 2
"""
RIVER = EXAMPLES / "river.toml"


def bandit(make, means, horizon, rng, reward=None, batch=1):
    policy, waiting, regret = make(len(means), horizon, rng.getrandbits(32)), [], 0
    for t in range(1, horizon + 1):
        waiting.append(arm := policy.select())
        regret += max(means) - means[arm]
        while waiting and t % batch == 0:
            arm = waiting.pop()
            policy.update(arm, reward(means[arm]) if reward else rng.random() < means[arm])
    return regret


def bernoulli(make, rng, task):
    return bandit(make, [rng.random() for _ in range(rng.randint(2, 4))], 30, rng, batch=3)


def gaussian(make, rng, task):
    return bandit(make, [rng.gauss(5000, 1) for _ in range(3)], 30, rng, lambda mean: rng.gauss(mean, 1))


def horizons(make, rng, task):
    regrets = [bandit(make, [rng.random(), rng.random()], horizon, rng) for horizon in (40, 10)]
    return np.mean(np.divide(regrets, task.scales))


def log(make, rng, task):
    # Every held-out experiment is a copy of the same one, in another order.
    return bandit(make, rng.sample([0.3, 0.35, 0.6], 3), 30, rng)


def traffic(make, rng, task):
    rates = [rng.uniform(0.02, 0.1) for _ in range(3)]
    return play(make, rates, np.random.default_rng(rng.getrandbits(32)), periods=5, visitors=200)[0]


def own_system(make, rng, task):
    system = runpy.run_path("system.py")
    policy = make(system["step"], **{"seed": rng.getrandbits(32)} if task.kind == "mcts" else {})
    return np.mean([plain_return(policy, system["step"], start, 12, 0.9) for start in system["starts"]])


def integrator(make, rng, task):
    def step(state, push):
        y, v = state[0] + 0.1 * state[1], state[1] + 0.1 * push
        return (y, v), max(1 - y * y, 0)

    return plain_return(make(step), step, (-0.73, 0.31), 20, 0.9)


def river(make, rng, task):

    world, agent, state, total = tomllib.loads(RIVER.read_text()), make(rng.getrandbits(32)), 0, 0
    for time in range(25):
        action = agent.select(state)
        (after,) = rng.choices(range(4), world["transitions"][state][action])
        agent.update(state, action, reward := world["rewards"][state][action], after)
        state, total = after, total + 0.95**time * reward
    return total


def lake(make, rng, task):
    environment, agent, total = runpy.run_path("lake.py")["environment"], make(rng.getrandbits(32)), 0
    state, done = environment.reset(seed=rng.getrandbits(32))[0], False
    for time in range(25):
        if done:
            agent.restart(state, state := environment.reset()[0])
            done = False
            continue
        after, reward, done, _, _ = environment.step(action := agent.select(state))
        agent.update(state, action, reward, after)
        state, total = after, total + 0.99**time * reward
    return total


def simulator(make, rng, task):
    return runpy.run_path("jobs.py")["episode"](make(), np.random.default_rng(rng.getrandbits(32)))


KINDS = {
    "bandit": ("bernoulli", {"arms": "2-4", "horizon": 30, "batch": 3}, bernoulli, 1000),
    "amounts": ("gaussian", {"arms": 3, "horizon": 30, "prior": "normal(5000, 1)"}, gaussian, 1000),
    "mixture": ("bernoulli", {"horizons": [40, 10], "require": "recent_mean"}, horizons, 1000),
    "log": ("log.csv", {"horizon": 30, "shrink": False}, log, 1000),
    "traffic": (
        "bernoulli",
        {"arms": 3, "prior": "uniform(0.02, 0.1)", "periods": 5, "visitors": 200},
        traffic,
        1000,
    ),
    "tree": ("double-integrator", {"horizon": 20, "initial": (-0.73, 0.31)}, integrator, 1),
    "own tree": ("system.py", {}, own_system, 1),
    "own mcts": ("system.py", {"planner": "mcts", "budget": 8, "rollout": 2}, own_system, 60),
    "own mdp": (RIVER, {"horizon": 25}, river, 300),
    "gymnasium": ("lake.py", {"horizon": 25}, lake, 200),
    "simulator": ("jobs.py", {}, simulator, 300),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_contract(kind):
    source, settings, episode, episodes = KINDS[kind]
    Path("system.py").write_text(SYSTEM, "utf-8")
    formulasmith.init("jobs.py")
    Path("lake.py").write_text(
        'import gymnasium\nenvironment = gymnasium.make("FrozenLake-v1", desc=["SH", "FG"])'
    )
    rows = [f"e{e},{arm},{1000 * e},{c * e}" for e in range(1, 41) for arm, c in enumerate((300, 350, 600))]
    Path("log.csv").write_text("experiment,variant,impressions,clicks\n" + "\n".join(rows))
    run = formulasmith.discover(source, generations=2, max_size=8, out="run", progress=False, **settings)

    first = run.baselines[0]
    for found in (*run.formulas, *run.baselines[1:]):
        assert found.difference.value == pytest.approx(found.value - first.value, abs=1e-9)
        assert found.low <= found.value <= found.high

    exported, rng = imported(formulasmith.export("run")), random.Random(0)
    make = exported.weights if kind == "traffic" else exported.Policy
    earned = [episode(make, rng, run.problem) for _ in range(episodes)]
    assert agrees(run.recommended_row, np.mean(earned), stats.sem(earned) if episodes > 1 else 0)

    trust = {"trust_code": True}
    assert str(formulasmith.show("run", out="table.csv")) == str(run) and json.dumps(run.as_json())
    again = formulasmith.score("run", run.best, first.formula, split="test", **trust)
    assert agrees(again[0], run.formulas[0].value, run.formulas[0].stderr)
    tuned = formulasmith.tune("run", f"c*({run.best})", effort=0.01, episodes=100, progress=False, **trust)
    assert math.isfinite(tuned[0].value)
    for target in ("numpy", "sympy"):
        assert imported(formulasmith.export("run", to=target)).formula is not None
    page = formulasmith.report("run", **trust).read_text("utf-8")
    assert "All results" in page and "formula minus baseline" in page
    assert page.index(", the strongest ") < page.index(" breaks</h2>") < page.index("All results")
    assert "as given" in page
    resumed = formulasmith.discover("run", generations=3, out="run", resume=True, progress=False, **trust)
    assert resumed.report.generations == 3
