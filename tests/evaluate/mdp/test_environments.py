"""A Gymnasium environment is simulated as it is, or refused."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from helpers import agrees
from scipy import stats

from formulasmith import FormulasmithError, problem, score
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.statistics import Criterion, estimate

HEAD = """
import gymnasium
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward
lake = gymnasium.make("FrozenLake-v1")

class Sticky(FrozenLakeEnv):
    def step(self, action):
        return super().step(0 if self.np_random.random() < 0.5 else action)

class Nudged(FrozenLakeEnv):
    def __init__(self):
        super().__init__()
        self.real, self.P = self.P, {s: {a: self.tilted(row) for a, row in self.P[s].items()} for s in self.P}
    def tilted(self, row):
        return [(p, *outcome[1:]) for p, outcome in zip((0.2, 0.6, 0.2), row)] if len(row) == 3 else row
    def step(self, action):
        listed, self.P = self.P, self.real
        result, self.P = super().step(action), listed
        return result

class Elsewhere(FrozenLakeEnv):
    def reset(self, **options):
        super().reset(**options)
        self.s = 1
        return 1, {}

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))
"""


def made(expression):
    Path("world.py").write_text(f"{HEAD}\nenvironment = {expression}")
    return problem("world.py")


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("TransformReward(lake, lambda reward: reward - 1)", "wrapper TransformReward"),
        ("TimeLimit(lake, 7)", "--horizon 7"),
        ("gymnasium.make(TAXI, fickle_passenger=True)", "rule that its table P does not show"),
        ("Sticky()", "rule that its table P does not show"),
        ("Nudged()", "do not follow the probabilities"),
        ("Elsewhere()", "starts do not follow"),
    ],
)
def test_what_the_table_does_not_show_is_refused(expression, cause):
    with pytest.raises(FormulasmithError, match=cause):
        made(expression)


def test_a_start_beside_an_environment_is_refused():
    with pytest.raises(FormulasmithError, match="its own `start`"):
        made("lake\nstart = 14")


def test_harmless_wrappers_pass_and_the_time_limit_is_named():
    assert "limit of 100 steps is not applied" in made("RecordEpisodeStatistics(lake)").notes[0]
    assert "500 states" in made("gymnasium.make(TAXI, is_rainy=True)").describe()


def test_rewards_that_share_a_successor_stay_apart():
    # From the start, a step that stays put pays -1 at the wall and -100 at the cliff.
    environment, rng, returns = gymnasium.make("CliffWalkingSlippery-v1"), np.random.default_rng(0), []
    for seed in range(2000):
        environment.reset(seed=seed)
        returns.append(
            sum(0.99**t * environment.step(action)[1] for t, action in enumerate(rng.integers(4, size=5)))
        )
    task = problem("CliffWalkingSlippery-v1", horizon=5)
    first = problem(task, horizon=1).play(
        [task.policy("random")], Episodes(0, "all", 0, 200), "double", False
    )
    assert set(first.values[0]) == {-1, -100}
    assert agrees(score(task, "random", episodes=4000)[0], np.mean(returns), stats.sem(returns))
    tail = estimate(Criterion.read("cvar(0.8)").contributions(-np.array(returns)))
    assert agrees(score(task, "random", episodes=4000, criterion="cvar(0.8)")[0], -tail.value, tail.stderr)
