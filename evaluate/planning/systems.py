"""What a planner plans on, and the built-in systems."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from formulasmith.evaluate.planning import dynamics
from formulasmith.evaluate.planning.survey import StepSurvey
from formulasmith.formulas.interpreter import Array

Sampler = Callable[[np.random.Generator, int], Array]


class World(NamedTuple):
    """A system's description. `code` is its number in `dynamics`, and `extras` names further functions of the state."""

    code: int
    state_names: tuple[str, ...]
    actions: tuple[Any, ...]
    discount: float
    horizon: int
    reward_bound: float | None
    step_seconds: float
    sample: Sampler | None
    """Draws the starts that a search trains on. None if the starts are only listed."""
    starts: Mapping[str, Array]
    """Named lists of starts. Scores are reported on the first."""
    extras: tuple[str, ...] = ()
    start_size: int = 0
    """The size of the simulator's state if it has more numbers than `state_names`, and otherwise 0."""
    survey: StepSurvey | None = None
    """What random walks showed of a user's system. The built-in ones have none, and no negative rewards."""
    meanings: Mapping[str, str] = {}

    @property
    def reward_floor(self) -> float:
        return self.survey.reward_floor if self.survey else 0.0


def _around(centre: tuple[float, ...], reach: float, vary_reach: bool) -> Sampler:
    def sample(rng: np.random.Generator, count: int) -> Array:
        reaches = reach * (rng.random((count, 1)) ** 4 + 1e-4 if vary_reach else 1)
        return np.asarray(np.array(centre) * (1 + reaches * rng.uniform(-1, 1, (count, len(centre)))))

    return sample


def _box(low: tuple[float, ...], high: tuple[float, ...]) -> Sampler:
    return lambda rng, count: rng.uniform(low, high, (count, len(low)))


UNHEALTHY = (163573.0, 5.0, 11945.0, 46.0, 63919.0, 24.0)
_GRID = np.array([(i / 5, 2 * j / 5) for i in range(-5, 6) for j in range(-5, 6)])

BUILT_IN = {
    "double-integrator": World(
        dynamics.DOUBLE_INTEGRATOR,
        ("y", "v"),
        (-1, 1),
        0.9,
        50,
        1.0,
        2e-10,
        _box((-1, -2), (1, 2)),
        {"grid": _GRID},
        meanings={"y": "The cart's position in the node's state.", "v": "The cart's velocity."},
    ),
    "hiv": World(
        dynamics.HIV,
        ("T1", "T2", "I1", "I2", "V", "E"),
        dynamics.HIV_ACTIONS,
        0.98,
        300,
        3.6e8,
        2e-7,
        # Most training starts lie close to the known start, and some up to 20% from it.
        _around(UNHEALTHY, 0.2, vary_reach=True),
        {
            "unhealthy": np.array([UNHEALTHY]),
            "acute": np.array([(1e6, 3198, 0, 0, 1, 10)]),
            "perturbed": _around(UNHEALTHY, 0.2, vary_reach=False)(np.random.default_rng(2011), 20),
        },
        meanings={
            "T1": "Healthy CD4+ T cells per millilitre, in the node's state.",
            "T2": "Healthy macrophages.",
            "I1": "Infected CD4+ T cells.",
            "I2": "Infected macrophages.",
            "V": "Free virus particles.",
            "E": "Cytotoxic T cells, which are the immune response.",
        },
    ),
    "pendulum": World(
        dynamics.PENDULUM,
        ("a", "w"),
        (-3, 0, 3),
        0.95,
        100,
        1.0,
        1.3e-7,
        _box((-math.pi - 0.5, -2), (-math.pi + 0.5, 2)),
        {"hanging": np.array([(-math.pi, 0)])},
        meanings={
            "a": "The pendulum's angle from upright, in the node's state.",
            "w": "The pendulum's angular velocity.",
        },
    ),
}
FUNCTION_SEARCH = World(
    dynamics.FUNCTION_SEARCH, ("low", "width"), (0, 1), 1.0, 1, 1.0, 6e-8, None, {}, start_size=5
)
