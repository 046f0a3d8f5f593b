"""What all bandit problems share: the protocol of an episode, and the call of the simulator."""

import functools
import math
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.bandit import layout, rules
from formulasmith.evaluate.bandit.baselines import RIVALS, Belief, baselines
from formulasmith.evaluate.bandit.simulator import simulate
from formulasmith.evaluate.bandit.standalone import IndexPolicy
from formulasmith.evaluate.bandit.updates import RECENT_FLOOR
from formulasmith.evaluate.policies import OPTIMAL, Family, Policy
from formulasmith.evaluate.task import Episodes, Scores, Split, Task
from formulasmith.formulas.exporting import Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.parsing import parse
from formulasmith.formulas.program import PRECISIONS, encode, whole_lanes
from formulasmith.formulas.simd import WIDTH

MAX_ARMS = 4_000
MAX_HORIZON = 10_000_000
"""Single precision counts exactly up to 2^24."""
MAX_WAIT = 1_000_000
MAX_DRIFT = 20

_RULE_NANOSECONDS = {"beta-draw": 4.0, "beta-quantile": 25.0, "kl": 6.0, "greedy": 0.0}
TRAINING_RUN = 32
"""Training episodes come in runs with one number of arms, so that a race's short stages fill their lanes."""


def _read_span(value: Any) -> Any:
    if isinstance(value, str):
        plain = re.sub(r"(?<=\d)[,_](?=\d{3}\b)", "", value)
        match = re.fullmatch(
            r"\s*(-?\d{1,12}(?:e\d)?)\s*(?:(?:-|–|\.\.|:|to)\s*(\d{1,12}(?:e\d)?)\s*)?", plain
        )
        if match is None:
            raise FormulasmithError(f"{value[:40]!r} is not a whole number, or a range such as 2-10.")
        return int(float(match[1])), int(float(match[2] or match[1]))
    return value if isinstance(value, list | tuple) else (value, value)


Span = Annotated[tuple[int, int], BeforeValidator(_read_span)]
"""A whole number, or a range from which each episode draws one."""


def require_span(name: str, span: tuple[int, int], low: int, high: int) -> None:
    for end in span:
        require_between(name, end, low, high)
    if span[0] > span[1]:
        raise FormulasmithError(f"The range of {name} must have its lower end first.")


def span_text(span: tuple[int, int]) -> str:
    return f"{span[0]:,}" if span[0] == span[1] else f"{span[0]:,} to {span[1]:,}"


class Drawn(NamedTuple):
    """Episodes with the same number of arms."""

    numbers: Array  # (episodes,)
    arms: Array  # (layout.FIELDS + drift, arms, episodes)


class _Group(NamedTuple):
    places: Array
    arms: Array
    horizons: Array
    keys: Array


class Curves(NamedTuple):
    """Means over the episodes, each of shape (policies, horizon)."""

    regret: Array
    """So far."""
    best_arm: Array
    """The share of episodes that pulled the best arm at that step."""
    reward: Array


class BanditTask(Task):
    horizon: Span = (100, 100)
    opening: bool = True
    """Whether the arms are pulled in turn until each has a reward."""
    step_size: float = 0.0
    """Above 0, `mean` moves by this share of each error instead of being the sample mean."""
    batch: int = 1
    """Counts are updated after every this many pulls."""
    delay: int = 0
    """A reward is known this many pulls after its own."""
    drift: int = 0
    """How many times the means move to wholly new values during an episode."""
    memory: int = 0
    """The number of pulls over which `recent_mean` and `recent_n` forget. 0 chooses it from the drift."""

    @property
    def lower_is_better(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check_protocol(self) -> Self:
        require_span("horizon", self.horizon, 1, MAX_HORIZON)
        require_between("step_size", self.step_size, 0, 1)
        require_between("batch", self.batch, 1, MAX_WAIT)
        require_between("delay", self.delay, 0, MAX_WAIT)
        require_between("drift", self.drift, 0, MAX_DRIFT)
        require_between("memory", self.memory, 0, MAX_HORIZON)
        return self

    @property
    @abstractmethod
    def reward_family(self) -> str:
        """One of `layout.REWARDS`."""

    @property
    @abstractmethod
    def arm_counts(self) -> Array:
        """Numbers of arms, each as often as it occurs."""

    @property
    @abstractmethod
    def belief(self) -> Belief: ...

    @property
    def posterior(self) -> tuple[int, float, float]:
        """The kind of posterior that the drawn prior fields describe, and its support."""
        return layout.NO_POSTERIOR, 0.0, 1.0

    @abstractmethod
    def draw(self, rng: np.random.Generator, split: Split, numbers: Array) -> list[Drawn]: ...

    def require_driftable(self) -> None:
        if self.drift and self.reward_family not in ("bernoulli", "gaussian"):
            raise FormulasmithError("Drift needs Bernoulli or Gaussian rewards. Leave it out.")

    def empty_fields(self, arms: int, episodes: int) -> Array:
        return np.zeros((layout.FIELDS + self.drift, arms, episodes))

    @property
    def delayed(self) -> bool:
        return self.batch + self.delay > 1

    @property
    def retention(self) -> float:
        return 1 - 1 / max(self.memory or self.horizon[1] / (4 * max(self.drift, 1)), 2)

    def opening_pulls(self, arms: int) -> int:
        return math.ceil((arms + self.delay) / self.batch) * self.batch if self.opening else 0

    @functools.cached_property
    def _typical_arms(self) -> float:
        return float(self.arm_counts.mean())

    @property
    def variables(self) -> tuple[str, ...]:
        return layout.VARIABLES

    @property
    def search_variables(self) -> tuple[str, ...]:
        wanted = {
            "arms": self.arm_counts.min() < self.arm_counts.max(),
            "pending": self.delayed,
            "recent_mean": self.drift > 0,
            "recent_n": self.drift > 0,
        }
        return tuple(name for name in self.variables if wanted.get(name, True))

    @property
    def identities(self) -> dict[str, Formula]:
        return {} if self.step_size else {"total": parse("mean*n")}

    def make_baselines(self) -> list[Family]:
        low, high = {"gaussian": (-math.inf, math.inf), "revenue": (0, math.inf)}.get(
            self.reward_family, (0, 1)
        )
        return baselines(self.belief, self.reward_family, low, high)

    @property
    def rivals(self) -> tuple[str, ...]:
        return tuple(name for name in RIVALS if not self.baselines[name].unsuited)

    def describe_protocol(self) -> str:
        parts = {
            f"horizon {span_text(self.horizon)}": True,
            "no opening round": not self.opening,
            f"step size {self.step_size:g}": self.step_size,
            f"updates every {self.batch:,} pulls": self.batch > 1,
            f"rewards {self.delay:,} pulls late": self.delay,
            f"drift {self.drift}": self.drift,
        }
        return ", ".join(text for text, shown in parts.items() if shown)

    def cost(self, policy: Policy | None = None) -> float:
        size = 12 if policy is None else len(policy.formula.nodes)
        per_arm = 0.14 + 0.012 * size + (0 if policy is None else _RULE_NANOSECONDS.get(policy.rule, 0.4))
        per_pull = 0.3 + 0.5 * self.delayed + self._typical_arms * (per_arm + 0.5 * bool(self.drift))
        return 1e-9 * (sum(self.horizon) / 2 * per_pull + 25 * self._typical_arms)

    @property
    def double_cost(self) -> float:
        return 2.2

    @property
    def episodes_at_once(self) -> int:
        return max(WIDTH, 1 << int(math.log2(32768 / (self._typical_arms * (1 + self.drift / 7)))))

    def play(self, policies: Sequence[Policy], episodes: Episodes, precision: str, smooth: bool) -> Scores:
        return self._simulate(policies, episodes, precision, smooth, np.zeros((len(policies), 0, 3)))

    def traced(self, policies: Sequence[Policy], episodes: Episodes) -> tuple[Scores, Curves]:
        """Each episode's plain regret, and what happened at each step."""
        parts = []
        trace = np.zeros((len(policies), self.horizon[1], 3))
        playing = np.zeros(self.horizon[1] + 1)
        for start in range(episodes.start, episodes.stop, self.episodes_at_once):
            part = episodes._replace(start=start, stop=min(start + self.episodes_at_once, episodes.stop))
            parts.append(self._simulate(policies, part, "double", False, trace))
            for group in _groups(self, part):
                playing += np.bincount(group.horizons.astype(int), minlength=len(playing))
        playing = np.maximum(playing[::-1].cumsum()[::-1][1:], 1)
        scores = Scores(
            np.hstack([part.values for part in parts]), np.sum([part.faults for part in parts], axis=0)
        )
        return scores, Curves(
            trace[..., 0].cumsum(axis=1) / episodes.length, trace[..., 1] / playing, trace[..., 2] / playing
        )

    def _simulate(
        self, policies: Sequence[Policy], episodes: Episodes, precision: str, smooth: bool, trace: Array
    ) -> Scores:
        programs = encode([policy.formula for policy in policies], layout.VARIABLES)
        codes, settings = np.zeros(len(policies), np.int64), np.zeros((len(policies), rules.SETTINGS))
        for row, policy in enumerate(policies):
            if policy.rule == OPTIMAL:
                raise FormulasmithError("The optimal policy is known only by its exact regret. Add --exact.")
            if policy.baseline:
                codes[row] = rules.RULES.index(policy.rule)
                settings[row, : len(policy.settings)] = policy.settings[: rules.SETTINGS]
        posterior, low, high = self.posterior
        like = np.empty(0, PRECISIONS[precision])
        values, faults = np.empty((len(policies), episodes.length)), np.zeros((len(policies), 3), np.int64)
        for group in _groups(self, episodes):
            arms = group.arms.shape[1]
            setup = layout.Setup(
                layout.REWARDS.index(self.reward_family),
                self.opening_pulls(arms),
                self.batch,
                self.delay,
                self.drift,
                self.step_size,
                self.retention,
                posterior if smooth else layout.NO_POSTERIOR,
                low,
                high,
            )
            regrets = np.zeros((len(policies), len(group.horizons)))
            simulate(programs, layout.Job(*group[1:], codes, settings, regrets, faults, trace), setup, like)
            values[:, group.places] = regrets[:, : len(group.places)]
            faults[:, 2] += arms * int(np.maximum(group.horizons - setup.opening, 0).sum())
        return Scores(values, faults)

    def states(self, options: int, seed: int) -> dict[str, Array]:
        rng = np.random.default_rng(seed)
        shape, fewest = (options, WIDTH), int(self.opening)
        arms = rng.choice(self.arm_counts, WIDTH)
        arms[:2] = self.arm_counts.min()
        first = np.array([self.opening_pulls(count) for count in arms])
        horizon = rng.integers(self.horizon[0], self.horizon[1] + 1, WIDTH)
        horizon[:2] = self.horizon[1]
        last = np.maximum(horizon - 1, first)
        # The columns run from an episode's first decision to its last.
        progress = rng.random(WIDTH)
        progress[:2] = 0, 1
        t = np.where(
            np.arange(WIDTH) % 2,
            first + progress * (last - first),
            (first + 1) * ((last + 1) / (first + 1)) ** progress - 1,
        ).round()
        counted = np.maximum(t // self.batch * self.batch - self.delay, 0)
        most = np.maximum(counted - fewest * (arms - 1), fewest)
        spread = rng.random(shape)
        spread[:3], spread[3:6] = 0, 1
        n = ((most + 1 - fewest) ** spread - 1 + fewest).round()
        total, squares = self._sample_sums(rng, n)
        mean = total / np.maximum(n, 1)
        share = rng.random(shape)
        share[:6] = np.array([0, 1, 0.5, 1, 0, 0])[:, None]
        recent_n = np.minimum(n, 1 / (1 - self.retention)) * self.retention ** (share * (counted - n))
        states = {
            "mean": mean,
            "std": np.sqrt(np.maximum(squares / np.maximum(n, 1) - mean * mean, 0)),
            "n": n,
            "t": t,
            "left": np.maximum(horizon - t, 1),
            "arms": arms,
            "total": total,
            "pending": (share * (t - counted)).round(),
            "recent_mean": (mean + self._sample_sums(rng, n)[0] / np.maximum(n, 1)) / 2,
            "recent_n": np.maximum(recent_n, RECENT_FLOOR * fewest),
        }
        return {name: np.broadcast_to(values, shape).astype(float) for name, values in states.items()}

    def raised(self, states: dict[str, Array], variable: str) -> dict[str, Array]:
        if variable not in ("mean", "total"):
            return super().raised(states, variable)
        n = states["n"]
        if self.reward_family != "bernoulli":
            mean = super().raised(states, "mean")["mean"]
            return states | {"mean": mean, "total": mean * n}
        total = np.minimum(states["total"] + 1, n)
        mean = total / np.maximum(n, 1)
        return states | {"mean": mean, "total": total, "std": np.sqrt(np.maximum(mean - mean * mean, 0))}

    def _sample_sums(self, rng: np.random.Generator, n: Array) -> tuple[Array, Array]:
        """Plausible sums of n rewards and of their squares. Rows 0, 1, 3 and 4 are the extremes."""
        drawn = self.draw(rng, "train", np.arange(2 * WIDTH))
        means = rng.choice(
            np.concatenate([group.arms[layout.FIELD_MEAN].ravel() for group in drawn]), n.shape
        )
        if self.reward_family == "bernoulli":
            means[[0, 3]], means[[1, 4]] = 0, 1
            wins = rng.binomial(n.astype(int), means).astype(float)
            return wins, wins
        noise = self.belief.noise
        mean = means + noise * rng.standard_normal(n.shape) / np.sqrt(np.maximum(n, 1))
        if self.reward_family == "gaussian":
            mean[0], mean[1] = means.min() - 6 * noise, means.max() + 6 * noise
        else:
            top = 1 if self.reward_family == "truncated-gaussian" else 100 * (noise + means.max())
            mean = np.clip(mean, 0, top)
            mean[0], mean[1] = 0, top
        variance = noise**2 * rng.chisquare(np.maximum(n - 1, 1)) / np.maximum(n, 1) * (n > 1)
        return n * mean, n * (variance + mean * mean)

    def standalone(self, formula: Formula) -> Standalone:
        recent = {"recent_mean", "recent_n"} & set(formula.variables)
        settings = {"opening": self.opening, "step_size": self.step_size, "horizon": self.horizon[1]}
        return Standalone(IndexPolicy, settings | {"retention": self.retention if recent else 1.0})


@functools.lru_cache(maxsize=20)
def _groups(task: BanditTask, episodes: Episodes) -> list[_Group]:
    """The episodes as the simulator takes them: by number of arms, sorted by horizon, in whole lanes."""
    block = max(task.episodes_at_once // 4, WIDTH)
    pieces: dict[int, list[_Group]] = defaultdict(list)
    for rng, block_numbers in episodes.blocks(block):
        for numbers, arms in task.draw(rng, episodes.split, block_numbers):
            keys = rng.integers(0, 1 << 32, (2, len(numbers)), np.uint32)
            horizons = rng.integers(task.horizon[0], task.horizon[1] + 1, len(numbers)).astype(float)
            wanted = slice(*np.searchsorted(numbers, [episodes.start, episodes.stop]))
            if wanted.stop > wanted.start:
                piece = _Group(numbers - episodes.start, arms, horizons, keys)
                pieces[arms.shape[1]].append(_Group(*(array[..., wanted] for array in piece)))
    groups = []
    for alike in pieces.values():
        joined = _Group(*(np.concatenate(arrays, axis=-1) for arrays in zip(*alike, strict=True)))
        order = np.argsort(joined.horizons, kind="stable")
        padded = np.concatenate([order, np.repeat(order[-1], whole_lanes(len(order)) - len(order))])
        group = _Group(joined.places[order], *(np.take(array, padded, axis=-1) for array in joined[1:]))
        group.horizons[len(order) :] = 0
        groups.append(group)
    return groups
