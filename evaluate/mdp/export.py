import math
import random
from collections.abc import Callable, Sequence


class EstimatedMdp:
    """Estimated transitions and rewards, and their optimal Q-values.

    It keeps the inverse of I − γP for its greedy policy, so that each observation costs a rank-one update.
    `kind` is the suffix of the formula's variable, such as "_mean" for `Q_mean`, and sets the model's prior.
    """

    def __init__(self, kind: str, agent: "ExploringAgent") -> None:
        self.discount, self.states = agent.discount, range(agent.states)
        self.bonus = agent.bonus if kind == "_bonus" else 0.0
        largest = abs(agent.optimism) if kind == "_opt" else abs(self.bonus) / (1 - self.discount)
        self.tolerance = max(agent.quantum, 5e-10 * largest) / 256
        kind = "_mean" if kind == "_bonus" else kind
        self.flows: list[list[dict[int, float]]] = [[] for _ in self.states]  # γ·P(y | s, a)
        self.rewards: list[list[float]] = [[] for _ in self.states]
        self.mass: list[list[float]] = [[] for _ in self.states]
        for s in self.states:
            for a in range(agent.actions):
                counts = dict.fromkeys(self.states, 1.0 if kind == "_uniform" else agent.flat_count)
                if kind == "_mean" and agent.prior:
                    counts = dict.fromkeys(agent.prior[s][a], 1.0)
                elif kind not in ("_mean", "_uniform"):
                    counts = {} if kind == "_opt" else {s: 1.0}
                mass = sum(counts.values())
                reward = {"_opt": agent.optimism, "_mean": agent.expected_reward}.get(kind, 0.0)
                if agent.rewards and kind not in ("", "_opt"):
                    reward = (
                        sum(count * agent.rewards[s][a].get(y, 0.0) for y, count in counts.items()) / mass
                    )
                self.flows[s].append({y: self.discount * count / mass for y, count in counts.items()})
                self.rewards[s].append(reward + self.bonus / (1 + mass))
                self.mass[s].append(0.0 if kind in ("", "_opt") else mass)
        self.values, self.policy = [0.0] * agent.states, [0] * agent.states
        self.inverse = [[float(row == column) for column in self.states] for row in self.states]
        for s in self.states:
            self._evaluate(s)

    def observe(self, s: int, a: int, reward: float, successor: int) -> None:
        self.mass[s][a] += 1
        share = 1 / self.mass[s][a]
        flows = self.flows[s][a] = {
            y: flow * (1 - share) for y, flow in self.flows[s][a].items() if share < 1
        }
        flows[successor] = flows.get(successor, 0.0) + self.discount * share
        plain = self.rewards[s][a] - self.bonus * share
        self.rewards[s][a] = plain + share * (reward - plain) + self.bonus / (1 + self.mass[s][a])
        if a == self.policy[s]:
            self._evaluate(s)

    def replace(self, s: int, a: int, chances: dict[int, float], reward: float) -> None:
        """Overwrite the transition probabilities and the mean reward of action `a` in state `s`."""
        self.flows[s][a] = {y: self.discount * chance for y, chance in chances.items()}
        self.rewards[s][a] = reward
        if a == self.policy[s]:
            self._evaluate(s)

    def q_values(self, state: int, sweeps: int) -> list[float]:
        """The state's Q-values after `sweeps` in-place sweeps of value iteration from zero, or exactly if it is 0."""
        if sweeps:
            values = [0.0] * len(self.states)
            for s in [*self.states] * (sweeps - 1) + [*range(state)]:
                values[s] = max(self._backed_up(s, values))
            return self._backed_up(state, values)
        switched = True
        while switched:
            switched = False
            for s in self.states:
                q = self._backed_up(s, self.values)
                if max(q) > self.values[s] + self.tolerance:
                    self.policy[s], switched = q.index(max(q)), True
                    self._evaluate(s)
        return self._backed_up(state, self.values)

    def _backed_up(self, s: int, values: list[float]) -> list[float]:
        rows = zip(self.rewards[s], self.flows[s], strict=True)
        return [reward + sum(flow * values[y] for y, flow in flows.items()) for reward, flows in rows]

    def _evaluate(self, s: int) -> None:
        """Update the inverse and the values after the policy's transitions or reward in state `s` have changed."""
        residual = self._backed_up(s, self.values)[self.policy[s]] - self.values[s]
        change = [-entry for entry in self.inverse[s]]
        for y, flow in self.flows[s][self.policy[s]].items():
            change = [old + flow * entry for old, entry in zip(change, self.inverse[y], strict=True)]
        scale = -1 / change[s]
        change[s] += 1
        for row in self.states:
            if weight := self.inverse[row][s] * scale:
                self.values[row] += weight * residual
                self.inverse[row] = [
                    old + weight * entry for old, entry in zip(self.inverse[row], change, strict=True)
                ]


class ExploringAgent:
    """Learns a finite MDP from one trajectory, and plays the action on which `formula` is largest.

        agent = Policy(seed=0)
        action = agent.select(state)
        agent.update(state, action, reward, next_state)

    When an episode ends, call `agent.restart(terminal_state, start_state)` too.
    """

    formula: Callable[..., float]
    variables: tuple[str, ...]
    states: int
    actions: int
    discount: float
    sweeps: int
    """The sweeps of value iteration before each decision. 0 solves the model exactly."""
    optimism: float
    """The value of an untried action in `Q_opt`."""
    bonus: float
    """The β of `Q_bonus`, which adds β/(1 + the action's counts) to each reward."""
    quantum: float
    """Q-values are rounded to multiples of this, so that floating-point errors do not break ties."""
    flat_count: float
    """The pseudo-count of every next state, used if `prior` is empty."""
    prior: Sequence[Sequence[Sequence[int]]]
    """`prior[state][action]` lists the possible next states, each with a pseudo-count of 1. Empty for a flat prior."""
    rewards: Sequence[Sequence[dict[int, float]]]
    """`rewards[state][action]` maps next states to their rewards. Empty if the rewards are unknown."""
    expected_reward: float
    """The prior mean of an unknown reward."""

    def __init__(self, seed: int | None = None) -> None:
        self.t = 0
        self._random = random.Random(seed)
        self._models = {
            kind: EstimatedMdp(kind, self)
            for kind in {name[1:] for name in self.variables if name[0] in "QV"}
        }
        self._plays = [[0] * self.actions for _ in range(self.states)]
        self._totals = [[0.0] * self.actions for _ in range(self.states)]

    def indices(self, state: int) -> list[float]:
        """The formula's value for each action."""
        plays, each = self._plays[state], self.actions
        columns: dict[str, Sequence[float]] = {
            "n": plays,
            "t": [self.t] * each,
            "discount": [self.discount**self.t] * each,
        }
        columns["mean"] = [total / max(n, 1) for total, n in zip(self._totals[state], plays, strict=True)]
        for kind, model in self._models.items():
            q = [round(value / self.quantum) * self.quantum for value in model.q_values(state, self.sweeps)]
            columns["Q" + kind], columns["V" + kind] = q, [max(q)] * each
        return [self.formula(*(columns[name][a] for name in self.variables)) for a in range(each)]

    def select(self, state: int) -> int:
        """The action with the largest index. Ties are broken at random, and NaN ranks last."""
        indices = self.indices(state)
        best = max((index for index in indices if index == index), default=math.nan)
        return self._random.choice(
            [a for a, index in enumerate(indices) if index == best] or range(self.actions)
        )

    def update(self, state: int, action: int, reward: float, next_state: int) -> None:
        if not (
            0 <= state < self.states
            and 0 <= next_state < self.states
            and 0 <= action < self.actions
            and math.isfinite(reward)
        ):
            raise ValueError(f"Cannot count the step {(state, action, reward, next_state)!r}.")
        self.t += 1
        self._plays[state][action] += 1
        self._totals[state][action] += reward
        self._learn(state, action, reward, next_state)

    def _learn(self, state: int, action: int, reward: float, next_state: int) -> None:
        for model in self._models.values():
            model.observe(state, action, reward, next_state)

    def restart(self, terminal_state: int, start_state: int) -> None:
        """Record the return to a start state as one step without reward, as it was counted in scoring the formula."""
        self.update(terminal_state, self.select(terminal_state), 0.0, start_state)
