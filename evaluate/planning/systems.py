"""What a planner plans on: the built-in systems, and a user's own."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.model import Model
from formulasmith.evaluate.own_code import explained, run_source
from formulasmith.evaluate.planning import dynamics
from formulasmith.evaluate.planning.own_system import OwnStep, extra_variables, own_step
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.parsing import require_usable_name

MAX_ACTIONS = 1000
MAX_STATE_SIZE = 200

Sampler = Callable[[np.random.Generator, int], Array]


class System(NamedTuple):
    code: int
    state_names: tuple[str, ...]
    actions: tuple[Any, ...]
    discount: float
    horizon: int
    reward_bound: float | None
    step_seconds: float
    sample: Sampler | None
    """Of the starts that a search trains on."""
    starts: Mapping[str, Array]
    """Named lists of starts. Scores are reported on the first."""
    extras: tuple[str, ...] = ()
    start_size: int = 0
    """Of the simulator's state, if that is more than the named part."""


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
    "double-integrator": System(
        dynamics.DOUBLE_INTEGRATOR,
        ("y", "v"),
        (-1, 1),
        0.9,
        50,
        1.0,
        2e-10,
        _box((-1, -2), (1, 2)),
        {"grid": _GRID},
    ),
    "hiv": System(
        dynamics.HIV,
        ("T1", "T2", "I1", "I2", "V", "E"),
        dynamics.HIV_ACTIONS,
        0.98,
        300,
        3.6e8,
        2e-7,
        # Most lie close to the known start, and some up to 20% from it.
        _around(UNHEALTHY, 0.2, vary_reach=True),
        {
            "unhealthy": np.array([UNHEALTHY]),
            "acute": np.array([(1e6, 3198, 0, 0, 1, 10)]),
            "perturbed": _around(UNHEALTHY, 0.2, vary_reach=False)(np.random.default_rng(2011), 20),
        },
    ),
    "pendulum": System(
        dynamics.PENDULUM,
        ("a", "w"),
        (-3, 0, 3),
        0.95,
        100,
        1.0,
        1.3e-7,
        _box((-math.pi - 0.5, -2), (-math.pi + 0.5, 2)),
        {"hanging": np.array([(-math.pi, 0)])},
    ),
}
FUNCTION_SEARCH = System(
    dynamics.FUNCTION_SEARCH, ("low", "width"), (0, 1), 1.0, 1, 1.0, 6e-8, None, {}, start_size=5
)


class OwnSystem(Model):
    """A user's Python file, and what it declares. A run stores this, and can be read without running it."""

    file_name: str
    source: str
    state_names: tuple[str, ...] = Field(min_length=1, max_length=MAX_STATE_SIZE)
    extras: tuple[str, ...] = Field(max_length=50)
    actions: tuple[Any, ...]
    discount: float
    horizon: int
    reward_bound: float | None
    starts: tuple[tuple[float, ...], ...] = Field(min_length=1)
    samples_starts: bool
    compiles: bool = True

    _folder: str | None = PrivateAttr(None)
    """Where it runs. Only a file that the user named, or a run that they trust, has one."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = (*self.state_names, *self.extras)
        for name in names:
            require_usable_name(name)
            if name in ("depth", "reward", "gain", "discount") or names.count(name) > 1:
                raise FormulasmithError(f"The name {name!r} is already taken. Rename that variable.")
        require_between("the number of actions", len(self.actions), 2, MAX_ACTIONS)
        require_between("discount", self.discount, 1e-9, 1)
        for start in self.starts:
            if len(start) != len(self.state_names):
                raise FormulasmithError(
                    f"The start {start} must have a number for each of {', '.join(self.state_names)}."
                )
        return self

    @staticmethod
    def load(source: str, file_name: str, folder: str) -> "OwnSystem":
        names = run_source(source, file_name, folder)
        for name in ("step", "actions", "discount", "starts", "state_names"):
            if name not in names:
                raise FormulasmithError(
                    f"{file_name} does not define `{name}`. A system needs step, "
                    "actions, discount, starts and state_names."
                )
        starts = names["starts"]
        try:
            discount = float(names["discount"])
            fields = {
                "actions": [_plain(action) for action in names["actions"]],
                "horizon": names.get("horizon")
                or (math.ceil(math.log(0.01, discount)) if 0 < discount < 1 else 100),
                "starts": [
                    _plain(start)
                    for start in ([starts(np.random.default_rng(0))] if callable(starts) else starts)
                ],
            }
        except Exception as error:
            raise FormulasmithError(
                f"{file_name}: cannot read its actions, discount and starts: {explained(error, file_name)}"
            ) from None
        fields |= {
            "state_names": names["state_names"],
            "extras": list(extra_variables(names)),
            "reward_bound": names.get("reward_bound"),
        }
        system = OwnSystem.of(
            file_name=file_name, source=source, discount=discount, samples_starts=callable(starts), **fields
        )
        system.trust(folder)
        return system.model_copy(update={"compiles": not system.step.why_not_compiled})

    def trust(self, folder: str) -> None:
        self._folder = folder

    @property
    def step(self) -> OwnStep:
        if self._folder is None:
            raise FormulasmithError(
                f"This needs the code of {self.file_name}, "
                "which is stored in the run. If you trust the run, add --trust-code."
            )
        return own_step(self.source, self.file_name, self._folder, self.starts[0])

    def _sample(self, rng: np.random.Generator, count: int) -> Array:
        draw = self.step.names["starts"]
        try:
            return np.array([draw(rng) for _ in range(count)], float).reshape(count, len(self.state_names))
        except Exception as error:
            raise FormulasmithError(
                f"{self.file_name}: starts failed with {explained(error, self.file_name)}"
            ) from None

    @property
    def system(self) -> System:
        sample, listed = (
            (self._sample, {}) if self.samples_starts else (None, {"listed": np.array(self.starts)})
        )
        seconds = 6e-8 if self.compiles else 1e-5
        return System(
            dynamics.OWN,
            self.state_names,
            self.actions,
            self.discount,
            self.horizon,
            self.reward_bound,
            seconds,
            sample,
            listed,
            self.extras,
        )


def _plain(value: Any) -> Any:
    """As JSON and an exported file can hold it."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | float | str) else repr(value)
