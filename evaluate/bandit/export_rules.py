"""The baselines that are not plain formulas. An export holds only the class that it needs."""

import math

from formulasmith.evaluate.bandit.export import IndexPolicy


class EpsilonGreedy(IndexPolicy):
    """Plays a random arm with chance epsilon."""

    epsilon: float

    def chance_of_exploring(self) -> float:
        return self.epsilon

    def indices(self) -> list[float]:
        explores = self._random.random() < self.chance_of_exploring()
        return [0.0] * len(self.arms) if explores else super().indices()


class FallingEpsilon(EpsilonGreedy):
    """The chance falls as 1/t (Auer, Cesa-Bianchi and Fischer, 2002)."""

    c: float
    d: float

    def chance_of_exploring(self) -> float:
        return self.c * len(self.arms) / (self.d * self.d * (self.t + 1))


class Softmax(IndexPolicy):
    """Plays each arm with a chance in proportion to exp(formula/tau)."""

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
        counts = zip(self._columns["n"], self._columns["total"])
        return [self._random.betavariate(self.a + total, self.b + n - total) for n, total in counts]


class NormalThompson(IndexPolicy):
    """Thompson sampling with normal posteriors, whose means `formula` gives. The prior is worth `weight` rewards."""

    weight: float
    noise: float

    def indices(self) -> list[float]:
        arms = zip(super().indices(), self._columns["n"])
        return [self._random.gauss(mean, self.noise / math.sqrt(n + self.weight)) for mean, n in arms]


class KlUcb(IndexPolicy):
    """The index is the largest p with n·kl(mean, p) ≤ ln t + c·ln ln t (Garivier and Cappé, 2011)."""

    c: float

    def indices(self) -> list[float]:
        log_t = math.log(max(self.t, 1))
        level = max(log_t + self.c * math.log(log_t), 0) if log_t else 0.0
        arms = zip(super().indices(), self._columns["n"])
        return [self._bound(mean, level / n) if n else 2.0 for mean, n in arms]

    @staticmethod
    def _bound(mean: float, divergence: float) -> float:
        """By Newton's method from above, where it converges monotonically."""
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


CLASSES = {
    "epsilon": EpsilonGreedy,
    "falling-epsilon": FallingEpsilon,
    "softmax": Softmax,
    "beta-draw": BetaThompson,
    "normal-draw": NormalThompson,
    "kl": KlUcb,
}
"""By the simulator's rule."""
