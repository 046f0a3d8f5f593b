"""The baselines that are not plain formulas. An export holds only the class that it needs."""

import functools
import json
import math
from typing import Any

from formulasmith.evaluate.bandit.export import IndexPolicy, plain


class EpsilonGreedy(IndexPolicy):
    """Plays a random arm with probability epsilon, and otherwise the arm on which `formula` is largest."""

    epsilon: float

    def chance_of_exploring(self) -> float:
        return self.epsilon

    def indices(self) -> list[float]:
        explores = self._random.random() < self.chance_of_exploring()
        return [0.0] * len(self.arms) if explores else super().indices()


class FallingEpsilon(EpsilonGreedy):
    """Epsilon-greedy with a probability of exploring that falls as 1/t (Auer, Cesa-Bianchi and Fischer, 2002)."""

    c: float
    d: float

    def chance_of_exploring(self) -> float:
        return self.c * len(self.arms) / (self.d * self.d * (self.t + 1))


class Softmax(IndexPolicy):
    """Plays each arm with a probability in proportion to exp(formula/tau)."""

    tau: float

    def indices(self) -> list[float]:
        return [
            value / self.tau - math.log(self._random.expovariate(1) or 1e-300) for value in super().indices()
        ]


class BetaThompson(IndexPolicy):
    """Thompson sampling for clicks, from a Beta(a, b) prior."""

    a: float
    b: float

    def indices(self) -> list[float]:
        counts = zip(self._columns["n"], self._columns["total"], strict=True)
        return [self._random.betavariate(self.a + total, self.b + n - total) for n, total in counts]


class NormalThompson(IndexPolicy):
    """Thompson sampling with normal posteriors, whose means `formula` gives. The prior is worth `weight` rewards."""

    weight: float
    noise: float

    def indices(self) -> list[float]:
        arms = zip(super().indices(), self._columns["n"], strict=True)
        return [self._random.gauss(mean, self.noise / math.sqrt(n + self.weight)) for mean, n in arms]


class KlUcb(IndexPolicy):
    """KL-UCB (Garivier and Cappé, 2011). The index is the largest p with n·kl(mean, p) ≤ ln t + c·ln ln t."""

    c: float

    def indices(self) -> list[float]:
        log_t = math.log(max(self.t, 1))
        level = max(log_t + self.c * math.log(log_t), 0) if log_t else 0.0
        arms = zip(super().indices(), self._columns["n"], strict=True)
        return [self._bound(mean, level / n) if n else 2.0 for mean, n in arms]

    @staticmethod
    def _bound(mean: float, divergence: float) -> float:
        """The largest p with kl(mean, p) ≤ divergence. Newton's method converges to it monotonically from above."""
        if not divergence or mean >= 1:
            return mean
        entropy = sum(x * math.log(x) for x in (mean, 1 - mean) if x > 0)
        p, step = (
            min(
                mean + math.sqrt(divergence / 2), 1 - (1 - mean) * math.exp(-(divergence + 0.37) / (1 - mean))
            ),
            1.0,
        )
        while step > 1e-10 and mean < p < 1:
            excess = entropy - mean * math.log(p) - (1 - mean) * math.log1p(-p) - divergence
            step = excess * p * (1 - p) / (p - mean)
            p -= step
        return p


class Gittins(IndexPolicy):
    """The finite-horizon Gittins index. For clicks the prior is Beta(a, b), and `indices` gives log-odds."""

    a: float
    b: float
    centre: float
    weight: float
    noise = 0.0
    table: list[Any]
    """How far the index lies above the posterior mean, scaled by the posterior's spread.

    The axes are logarithmic: a and b (or the number of rewards), then the remaining pulls over a + b (or that
    number). All counts include the prior's.
    """

    def indices(self) -> list[float]:
        counts = zip(self._columns["n"], self._columns["total"], strict=True)
        return [(self._normal_index if self.noise else self._beta_index)(n, total) for n, total in counts]

    def _beta_index(self, n: float, total: float) -> float:
        a, b = self.a + total, self.b + n - total
        lead = self._lead_at(a + b, *(max(math.log2(x), math.log2(x) / 2) + 5 for x in (a, b)))
        return math.log(a / b) + lead * math.sqrt(1 / (a + 1) + 1 / (b + 1))

    def _normal_index(self, n: float, total: float) -> float:
        count = n + self.weight
        lead = self._lead_at(count, math.log2(count) + 6)
        return (total + self.centre * self.weight) / count + lead * self.noise / math.sqrt(count)

    def _lead_at(self, count: float, *places: float) -> float:
        later = self.horizon - self.t - 1
        return self._interpolated(self.table, *places, math.log2(later / count) + 8) if later > 0 else 0.0

    def _interpolated(self, table: Any, place: float, *others: float) -> float:
        place = min(max(place, 0), len(table) - 1)
        cell = min(int(place), len(table) - 2)
        low, high = (self._interpolated(part, *others) if others else part for part in table[cell : cell + 2])
        return float(low + (place - cell) * (high - low))


class TopTwo(IndexPolicy):
    """Top-two Thompson sampling (Russo, 2016): half of the time, an arm that did not win the posterior draw."""

    a: float
    b: float
    centre: float
    weight: float
    noise = 0.0

    def indices(self) -> list[float]:
        self.prior = (
            (self.centre * self.weight, self.weight, self.noise)
            if self.noise
            else (self.a, self.a + self.b, None)
        )
        leader = chosen = self._winner_of_a_draw()
        if len(self.arms) > 1 and self._random.random() < 0.5:
            chosen = self._winner_of_a_draw()
            chosen = self._likely_challenger(leader) if chosen == leader else chosen
        return [float(k == chosen) for k in range(len(self.arms))]

    def _winner_of_a_draw(self) -> int:
        if self.noise:
            draws = list(map(self._random.gauss, *self._posterior().values()))
        else:
            counts = zip(self._columns["n"], self._columns["total"], strict=True)
            draws = [self._random.betavariate(self.a + total, self.b + n - total) for n, total in counts]
        return draws.index(max(draws))

    def _likely_challenger(self, leader: int) -> int:
        """Draw another arm by its probability of beating the leader. Redrawing until one wins can take very long."""
        means, deviations = self._posterior().values()

        def weight(k: int) -> float:
            z = max(means[leader] - means[k], 0) / math.hypot(deviations[leader], deviations[k])
            return -z * z / 2 - math.log((1 + z) * (self._random.expovariate(1) or 1e-300))

        return max((k for k in range(len(means)) if k != leader), key=weight)


class SequentialHalving(IndexPolicy):
    """Sequential halving (Karnin et al., 2013): ⌈log₂ K⌉ equal stages, each split evenly, then the worse half goes."""

    def indices(self) -> list[float]:
        n, total, count = self._columns["n"], self._columns["total"], len(self.arms)
        stage = math.ceil(math.log2(count)) * min(self.t, self.horizon - 1) // self.horizon
        staying = [k for k, arm in enumerate(self.arms) if arm not in self.dropped]
        staying.sort(key=lambda k: total[k] / max(n[k], 1))
        self.dropped += [self.arms[k] for k in staying[: -math.ceil(count / 2**stage)]]
        return [
            -math.inf if arm in self.dropped else value
            for arm, value in zip(self.arms, super().indices(), strict=True)
        ]

    def to_json(self) -> str:
        return json.dumps({**json.loads(super().to_json()), "dropped": self.dropped})

    @classmethod
    def from_json(cls, text: str) -> Any:
        policy = super().from_json(text)
        policy.dropped = list(plain(json.loads(text).get("dropped", [])))
        return policy

    @functools.cached_property
    def dropped(self) -> list[Any]:
        return []

    def startGame(self) -> None:
        super().startGame()
        self.dropped.clear()


CLASSES = {
    "epsilon": EpsilonGreedy,
    "falling-epsilon": FallingEpsilon,
    "softmax": Softmax,
    "beta-draw": BetaThompson,
    "normal-draw": NormalThompson,
    "kl": KlUcb,
    "gittins": Gittins,
    "top-two": TopTwo,
    "halving": SequentialHalving,
}
"""The exported class for each of the simulator's rules that has one."""
WITHOUT_FORMULA = ("beta-draw", "gittins", "top-two")
