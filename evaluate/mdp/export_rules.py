"""The baselines that are not plain formulas. An export holds only the class that it needs."""

import math

from formulasmith.evaluate.mdp.export import ExploringAgent


class EpsilonGreedy(ExploringAgent):
    """Plays a random action with probability epsilon."""

    epsilon: float

    def indices(self, state: int) -> list[float]:
        return [0.0] * self.actions if self._random.random() < self.epsilon else super().indices(state)


class Softmax(ExploringAgent):
    """Plays each action with probability proportional to exp(formula/tau)."""

    tau: float

    def indices(self, state: int) -> list[float]:
        return [
            value / self.tau - math.log(self._random.expovariate(1) or 1e-300)
            for value in super().indices(state)
        ]


class Beb(ExploringAgent):
    """The Bayesian exploration bonus (Kolter and Ng, 2009). Ties go to the lowest action."""

    def select(self, state: int) -> int:
        indices = self.indices(state)
        return indices.index(max(indices))


class RMax(ExploringAgent):
    """R-max (Brafman and Tennenholtz, 2002). A state-action pair keeps its optimistic value until tried m times."""

    m: float

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(seed)
        self._waiting: dict[tuple[int, int], list[tuple[float, int]]] = {}

    def _learn(self, state: int, action: int, reward: float, next_state: int) -> None:
        self._waiting.setdefault((state, action), []).append((reward, next_state))
        if self._plays[state][action] >= self.m:
            for step in self._waiting.pop((state, action)):
                super()._learn(state, action, *step)


class PosteriorSampling(ExploringAgent):
    """Draws an MDP from the posterior every `period` steps, and follows its optimal policy (Strens, 2000)."""

    period: float
    reward_bound: float

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(seed)
        self._seen: dict[tuple[int, int, int], list[float]] = {}
        self._drawn_at = -1

    def _learn(self, state: int, action: int, reward: float, next_state: int) -> None:
        seen = self._seen.setdefault((state, action, next_state), [0.0, 0.0])
        seen[0] += 1
        seen[1] += (reward - seen[1]) / seen[0]

    def indices(self, state: int) -> list[float]:
        if self._drawn_at != self.t // int(self.period):
            self._drawn_at = self.t // int(self.period)
            for s in range(self.states):
                for a in range(self.actions):
                    self._models["_mean"].replace(s, a, *self._drawn(s, a))
        return super().indices(state)

    def _drawn(self, s: int, a: int) -> tuple[dict[int, float], float]:
        """Draw the transition probabilities and the mean reward of action `a` in state `s` from the posterior.

        An unseen reward is `reward_bound` times u¹⁹ for uniform u, which averages a twentieth of the bound.
        """
        weights, reward = {}, 0.0
        for y in range(self.states):
            count, paid = self._seen.get((s, a, y), (0.0, 0.0))
            if shape := count + (float(y in self.prior[s][a]) if self.prior else self.flat_count):
                weights[y] = self._random.gammavariate(shape, 1) + 1e-300
                unknown = paid if count else self.reward_bound * self._random.random() ** 19
                reward += weights[y] * (self.rewards[s][a].get(y, 0.0) if self.rewards else unknown)
        total = sum(weights.values())
        return {y: weight / total for y, weight in weights.items()}, reward / total


CLASSES = {
    "epsilon": EpsilonGreedy,
    "softmax": Softmax,
    "lowest": Beb,
    "known": RMax,
    "sampled": PosteriorSampling,
}
"""The exported class for each rule, by its name in `simulator.RULES`."""
