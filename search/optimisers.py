"""Optimisers of a few numbers. Each proposes points around the origin, and is told their losses."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
lazy from cmaes import CMA
lazy from scipy.stats import rankdata

from formulasmith.errors import FormulasmithError
from formulasmith.formulas.interpreter import Array


class Optimiser(Protocol):
    iterations: int
    """The default number of iterations."""
    points: int
    """How many points `ask` usually returns."""
    wants_fixed_losses: bool
    """Whether it compares losses across iterations, which must then use the same episodes."""

    def ask(self) -> Array:
        """The next points to score, of shape (points, dimensions)."""

    def tell(self, points: Array, losses: Array) -> None: ...

    @property
    def centre(self) -> Array:
        """The best guess at the optimum so far, of shape (dimensions,)."""


class Eda:
    """The estimation of distribution algorithm of Ernst (2011): independent Gaussians, refitted to the best quarter."""

    iterations, wants_fixed_losses = 100, False

    def __init__(self, dimensions: int, seed: int, spread: float = 1.0) -> None:
        self._rng = np.random.default_rng(seed)
        self.points = max(8 * dimensions, 40)
        self.centre, self._spread = np.zeros(dimensions), np.full(dimensions, spread)

    def ask(self) -> Array:
        return self._rng.normal(self.centre, self._spread, (self.points, len(self.centre)))

    def tell(self, points: Array, losses: Array) -> None:
        best = points[np.argsort(losses, kind="stable")[: len(points) // 4]]
        self.centre, self._spread = best.mean(axis=0), best.std(axis=0)


class Cma:
    """CMA-ES from the `cmaes` package. A problem of one dimension is padded to two."""

    wants_fixed_losses = False

    def __init__(self, dimensions: int, seed: int, spread: float = 1.0) -> None:
        self._dimensions = dimensions
        self.iterations = 20 + 6 * dimensions
        self.points = max(8, dimensions)
        self._cma = CMA(
            np.zeros(max(dimensions, 2)), spread, seed=seed % (1 << 32), population_size=self.points
        )
        self._asked: list[Array] = []

    def ask(self) -> Array:
        self._asked = [self._cma.ask() for _ in range(self.points)]
        return np.array(self._asked)[:, : self._dimensions]

    def tell(self, points: Array, losses: Array) -> None:
        self._cma.tell(list(zip(self._asked, np.nan_to_num(losses, posinf=1e300), strict=True)))

    @property
    def centre(self) -> Array:
        return np.array(self._cma.mean[: self._dimensions])


class GaussianProcess:
    """Bayesian optimisation with a Gaussian process, one point at a time after eight random ones."""

    points, wants_fixed_losses = 1, True

    def __init__(self, dimensions: int, seed: int, spread: float = 1.0) -> None:
        try:
            from bayes_opt import BayesianOptimization
        except ImportError:
            raise FormulasmithError(
                "This method needs a further package: pip install bayesian-optimization"
            ) from None
        self.iterations = min(15 + 10 * dimensions, 120)
        self._bounds = {f"x{i:03}": (-3 * spread, 3 * spread) for i in range(dimensions)}
        self._make: Any = BayesianOptimization
        self._rng = np.random.default_rng(seed)
        self._points, self._losses = np.empty((0, dimensions)), np.empty(0)
        self._spread = spread

    def ask(self) -> Array:
        if not len(self._points):
            return self._rng.uniform(-2.5, 2.5, (8, len(self._bounds))) * self._spread
        seed = int(self._rng.integers(1 << 31))
        model = self._make(None, self._bounds, random_state=seed, verbose=0, allow_duplicate_points=True)
        model.set_gp_params(alpha=1e-3, n_restarts_optimizer=1)
        # The model is fitted to ranks, because a few very bad losses would flatten it near the good points.
        for point, rank in zip(self._points, rankdata(self._losses), strict=True):
            model.register(dict(zip(self._bounds, point, strict=True)), -rank)
        suggestion = model.suggest()
        return np.array([[suggestion[name] for name in self._bounds]])

    def tell(self, points: Array, losses: Array) -> None:
        self._points, self._losses = np.vstack([self._points, points]), np.append(self._losses, losses)

    @property
    def centre(self) -> Array:
        return np.array(self._points[self._losses.argmin()])


OPTIMISERS: dict[str, Callable[[int, int], Optimiser]] = {"cma": Cma, "eda": Eda, "gp": GaussianProcess}
