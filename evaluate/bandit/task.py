"""What all bandit problems share: the protocol of an episode, and the call of the simulator."""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.bandit import export_rules, gittins, layout, rules
from formulasmith.evaluate.bandit.baselines import FOR_THE_BEST_ARM, MEANINGS, TEXTBOOK, Belief, baselines
from formulasmith.evaluate.bandit.explainer import BanditExplainer
from formulasmith.evaluate.bandit.layout import MAX_HORIZON
from formulasmith.evaluate.bandit.probes import reachable_states
from formulasmith.evaluate.bandit.simulator import simulate
from formulasmith.evaluate.bandit.standalone import standalone
from formulasmith.evaluate.bandit.variables import bandit_variables, posterior_moments
from formulasmith.evaluate.core.capabilities import Explainer, StressTest, Tracer
from formulasmith.evaluate.core.episodes import Episodes, Sampling, Split
from formulasmith.evaluate.core.groups import Alike, in_whole_lanes, put_in_place, random_keys
from formulasmith.evaluate.core.outcomes import COMPUTED, Outcomes
from formulasmith.evaluate.core.policies import GREEDY, OPTIMAL, Family, Policy
from formulasmith.evaluate.core.probes import ProbeStates
from formulasmith.evaluate.core.spans import Span, require_span, span_text
from formulasmith.evaluate.core.task import REGRET, Batching, Objective, Task
from formulasmith.formulas.exporting import Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.operators import EXP, LOG
from formulasmith.formulas.program import PRECISIONS, encode, evaluate
from formulasmith.formulas.simd import WIDTH
from formulasmith.formulas.variables import Variables
lazy from formulasmith.evaluate.bandit.stress import BanditStressTest
lazy from formulasmith.evaluate.bandit.tracer import BanditTracer

MAX_ARMS = 4_000
MAX_WAIT = 1_000_000
MAX_DRIFT = 20

TRAINING_RUN = WIDTH
"""This many consecutive training episodes share a number of arms, so that short racing stages fill their lanes."""
_PULLS_AN_ARM = 8
"""The fewest pulls per arm at which variance reduction is used with more than two arms.

With fewer, it gains little on one score, and adds noise to the difference of two.
"""
_NO_TRACE = np.zeros((0, 0, 0))


class Drawn(NamedTuple):
    """Episodes with the same number of arms."""

    numbers: Array  # (episodes,)
    arms: Array  # (layout.FIELDS + drift, arms, episodes)


class Posterior(NamedTuple):
    """The posterior that the variance-reduced regret uses, with its prior's support and parameters."""

    kind: int = layout.NO_POSTERIOR
    support: tuple[float, float] = (0.0, 1.0)
    prior: tuple[float, float] = (1.0, 1.0)
    """The prior that all arms share, unless the drawn fields give each arm its own."""


class BanditTask(Task):
    """The base of bandit problems. It defines how an episode is played, and a subclass draws the arms."""

    horizon: Span = (100, 100)
    opening: bool = True
    """Whether the arms are pulled in turn until each has a reward."""
    step_size: float = 0.0
    """If above 0, `mean` is an exponential moving average with this step size, and not the sample mean."""
    batch: int = 1
    """Counts are updated after every this many pulls."""
    delay: int = 0
    """A reward becomes known this many pulls after the pull that earned it."""
    drift: int = 0
    """How many times the means move to wholly new values during an episode."""
    memory: float = 0.0
    """The number of pulls over which `recent_mean` and `recent_n` forget. 0 chooses it from the drift."""
    after: int = 0
    """Pulls after the horizon, which all go to the arm with the best posterior mean."""

    @property
    def objective(self) -> Objective:
        return REGRET

    @model_validator(mode="after")
    def _check_protocol(self) -> Self:
        require_span("horizon", self.horizon, 1, MAX_HORIZON)
        require_between("step_size", self.step_size, 0, 1)
        require_between("batch", self.batch, 1, MAX_WAIT)
        require_between("delay", self.delay, 0, MAX_WAIT)
        require_between("drift", self.drift, 0, MAX_DRIFT)
        require_between("memory", self.memory, 0, MAX_HORIZON)
        require_between("after", self.after, 0, 10**14)
        return self

    @property
    @abstractmethod
    def reward_family(self) -> str:
        """One of `layout.REWARDS`."""

    @property
    @abstractmethod
    def arm_counts(self) -> Array:
        """The possible numbers of arms, each repeated in proportion to how often it occurs."""

    @property
    @abstractmethod
    def belief(self) -> Belief: ...

    @property
    def posterior(self) -> Posterior:
        return Posterior()

    @property
    def drawn_at_once(self) -> int:
        return max(self.batching.at_once // 4, WIDTH)

    @abstractmethod
    def draw(self, rng: np.random.Generator, split: Split, numbers: Array) -> list[Drawn]: ...

    @abstractmethod
    def describe_arms(self, split: Split) -> str: ...

    def past_visitors(self, split: Split, numbers: Array) -> Array:
        """How many visitors each episode's test really had."""
        raise FormulasmithError("A prior has no traffic of its own. Give --visitors.")

    def require_driftable(self) -> None:
        if self.drift and self.reward_family not in ("bernoulli", "gaussian"):
            raise FormulasmithError("Drift needs Bernoulli or Gaussian rewards. Leave it out.")

    def empty_fields(self, arms: int, episodes: int) -> Array:
        return np.zeros((layout.FIELDS + self.drift, arms, episodes))

    @property
    def delayed(self) -> bool:
        return self.batch + self.delay > 1

    @property
    def memory_span(self) -> float:
        """The number of pulls over which the recent statistics forget, with a `memory` of 0 resolved."""
        return max(self.memory or self.horizon[1] / (4 * max(self.drift, 1)), 2)

    @property
    def retention(self) -> float:
        """The discount factor of `recent_mean` and `recent_n`."""
        return 1 - 1 / self.memory_span

    @functools.cached_property
    def _needs_double(self) -> bool:
        """Whether single precision would round a sum of rewards by a hundredth of that sum's own noise."""
        if self.reward_family == "bernoulli":
            return False
        mean, variance, noise = self.belief
        return (abs(mean) + math.sqrt(variance)) * max(self.horizon[1], 100) * 2.0**-24 > 0.03 * noise

    def opening_pulls(self, arms: int) -> int:
        """The number of round-robin pulls until every arm has a counted reward, or 0 without `opening`."""
        return math.ceil((arms + self.delay) / self.batch) * self.batch if self.opening else 0

    @functools.cached_property
    def typical_arms(self) -> float:
        return float(self.arm_counts.mean())

    @functools.cached_property
    def variables(self) -> Variables:
        return bandit_variables(self._posterior_moments, has_sample_mean=not self.step_size)

    @functools.cached_property
    def _posterior_moments(self) -> dict[str, Formula]:
        return posterior_moments(self.belief, self.reward_family)

    def without_posterior(self, formula: Formula) -> Formula:
        """The formula with `post_mean` and `post_std` written in the counts, which are all that the simulators know."""
        if "post_mean" in formula.nodes or "post_std" in formula.nodes:
            return formula.substitute(self._posterior_moments)
        return formula

    @property
    def search_variables(self) -> tuple[str, ...]:
        wanted = {
            "arms": self.arm_counts.min() < self.arm_counts.max(),
            "pending": self.delayed,
            "recent_mean": self.drift > 0,
            "recent_n": self.drift > 0,
            "best_other": False,
            **dict.fromkeys(("post_mean", "post_std"), not self.opening or self.reward_family == "gaussian"),
        }
        return tuple(name for name in self.variables if wanted.get(name, True))

    @property
    def reward_range(self) -> tuple[float, float]:
        return {"gaussian": (-math.inf, math.inf), "revenue": (0, math.inf)}.get(self.reward_family, (0, 1))

    @property
    def baseline_meanings(self) -> Mapping[str, str]:
        return MEANINGS

    def make_baselines(self) -> list[Family]:
        most_arms = int(self.arm_counts.max())
        return baselines(self.belief, self.reward_family, *self.reward_range, self.opening, most_arms)

    @property
    def compared_baselines(self) -> tuple[str, ...]:
        return (*self.yardsticks, "gittins", *(FOR_THE_BEST_ARM if self.after else ()))

    @property
    def yardsticks(self) -> tuple[str, ...]:
        return tuple(name for name in TEXTBOOK if not self.baselines[name].unsuited)

    def describe(self, split: Split = "all") -> str:
        parts = {
            self.describe_arms(split): True,
            f"horizon {span_text(self.horizon)}": True,
            "no opening round": not self.opening,
            f"step size {self.step_size:g}": self.step_size,
            f"updates every {self.batch:,} pulls": self.batch > 1,
            f"rewards {self.delay:,} pulls late": self.delay,
            f"drift {self.drift}": self.drift,
            f"{self.after:,} pulls after the test": self.after,
        }
        return ", ".join(text for text, shown in parts.items() if shown)

    def cost(self, policy: Policy | None = None, precision: str = "single") -> float:
        size = 12 if policy is None else len(policy.formula.nodes)
        per_arm = 0.14 + 0.012 * size + (0 if policy is None else rules.NANOSECONDS.get(policy.rule, 0.4))
        per_pull = 0.3 + 0.5 * self.delayed + self.typical_arms * (per_arm + 0.5 * bool(self.drift))
        seconds = 1e-9 * (sum(self.horizon) / 2 * per_pull + 25 * self.typical_arms)
        return seconds if precision == "single" else seconds * 2.2 + self._cost_of_functions(policy)

    @property
    def duration(self) -> tuple[str, int]:
        return "horizon", self.horizon[1]

    def _cost_of_functions(self, policy: Policy | None) -> float:
        """The seconds per episode that `log` and `exp` add in double precision.

        Each runs once per pull, or once per arm and pull if its argument also changes with time.
        """
        calls, formula = 0.0, policy.formula if policy else Formula(())
        for place in (place for place, node in enumerate(formula.nodes) if node in (LOG, EXP)):
            names = set(formula.subtree(place).variables)
            if names - {"t", "left", "arms"}:
                calls += (
                    self.typical_arms if names & {"t", "left", "pending", "recent_mean", "recent_n"} else 1
                )
        return 2.7e-9 * calls * sum(self.horizon) / 2

    @functools.cached_property
    def _training_run(self) -> int:
        return TRAINING_RUN if self.arm_counts.min() < self.arm_counts.max() else 1

    def sampling(self, split: Split) -> Sampling:
        run = self._training_run if split == "train" else 1
        return Sampling(run=run, runs_are_clusters=run > 1)

    @functools.cached_property
    def batching(self) -> Batching:
        at_once = 1 << int(math.log2(32768 / (self.typical_arms * (1 + self.drift / 7))))
        return Batching(32, WIDTH, max(WIDTH, at_once))

    @property
    def tracer(self) -> Tracer:
        return BanditTracer(self)

    @property
    def stress_test(self) -> StressTest:
        return BanditStressTest(self)

    @property
    def cheaper_way(self) -> str:
        if self.reward_family == "truncated-gaussian":
            return ""
        return (
            "Each episode simulates every visitor. If a job sets your traffic shares once a day, use --periods 14 "
            "in place of --horizon: it searches for such shares, and costs the same at any traffic."
        )

    @property
    def explainer(self) -> Explainer:
        return BanditExplainer(self)

    def play(
        self, policies: Sequence[Policy], episodes: Episodes, precision: str, reduce_variance: bool
    ) -> Outcomes:
        return self.simulate(policies, episodes, precision, reduce_variance)

    def simulate(
        self,
        policies: Sequence[Policy],
        episodes: Episodes,
        precision: str,
        reduce_variance: bool,
        trace: Array = _NO_TRACE,
        judges_last_pull: bool = False,
    ) -> Outcomes:
        """Like `play`, but can also fill `trace`, of shape (policies, steps, TRACE_SUMS), and judge the last pull."""
        programs = encode([self.without_posterior(policy.formula) for policy in policies], layout.VARIABLES)
        codes, settings = np.zeros(len(policies), np.int64), np.zeros((len(policies), rules.SETTINGS))
        for row, policy in enumerate(policies):
            if policy.rule == OPTIMAL:
                raise FormulasmithError("The optimal policy is known only by its exact regret. Add --exact.")
            if policy.baseline:
                codes[row] = rules.RULES.index(policy.rule)
                settings[row, : len(policy.settings)] = policy.settings[: rules.SETTINGS]
        lookup = (
            self.gittins_table.ravel()
            if any(policy.rule == "gittins" for policy in policies)
            else gittins.NO_TABLE
        )
        posterior, support, prior = self.posterior
        conjugate_prior = self.belief.prior(self.reward_family)
        like = np.empty(0, PRECISIONS["double" if self._needs_double else precision])
        values, faults, *_ = Outcomes.blank(len(policies), episodes.length)
        for group in episode_groups(self, episodes):
            arms = group.fields.shape[1]
            setup = layout.BanditSetup(
                layout.REWARDS.index(self.reward_family),
                self.opening_pulls(arms),
                self.batch,
                self.delay,
                self.drift,
                self.step_size,
                self.retention,
                posterior
                if reduce_variance and (arms == 2 or self.horizon[1] >= _PULLS_AN_ARM * arms)
                else layout.NO_POSTERIOR,
                *support,
                *prior,
                judges_last_pull and not self.after,
                float(self.after),
                *conjugate_prior,
            )
            regrets = np.zeros((len(policies), len(group.lengths)))
            simulate(
                programs,
                layout.BanditJob(
                    group.fields, group.lengths, group.keys, codes, settings, regrets, faults, trace, lookup
                ),
                setup,
                like,
            )
            put_in_place(values, group.places, regrets)
            faults[:, COMPUTED] += arms * int(np.maximum(group.lengths - setup.opening, 0).sum())
        return Outcomes(values, faults)

    @property
    def gittins_table(self) -> Array:
        return gittins.table(self.reward_family == "bernoulli")

    def probes(self, options: int, seed: int, incumbents: Sequence[Formula] = ()) -> ProbeStates:
        return ProbeStates(self._with_posterior(reachable_states(self, options, seed)))

    def _with_posterior(self, states: dict[str, Array]) -> dict[str, Array]:
        counts = {"n": states["n"], "total": states["total"]}
        return states | {name: evaluate(formula, counts) for name, formula in self._posterior_moments.items()}

    def raised(self, states: dict[str, Array], variable: str) -> dict[str, Array]:
        if variable not in ("mean", "total"):
            return super().raised(states, variable)
        n = states["n"]
        if self.reward_family != "bernoulli":
            mean = super().raised(states, "mean")["mean"]
            return self._with_posterior(states | {"mean": mean, "total": mean * n})
        total = np.minimum(states["total"] + 1, n)
        mean = total / np.maximum(n, 1)
        return self._with_posterior(
            states | {"mean": mean, "total": total, "std": np.sqrt(np.maximum(mean - mean * mean, 0))}
        )

    def can_export(self, policy: Policy) -> bool:
        return policy.rule in (GREEDY, *export_rules.CLASSES)

    def standalone(self, policy: Policy) -> Standalone:
        return standalone(self, policy)


@functools.lru_cache(maxsize=20)
def episode_groups(task: BanditTask, episodes: Episodes) -> list[Alike]:
    """Draw the episodes, sort them by their number of arms, and pad each set to a multiple of WIDTH."""

    def drawn() -> Iterator[Alike]:
        for rng, block_numbers in episodes.blocks(task.drawn_at_once):
            for numbers, arms in task.draw(rng, episodes.split, block_numbers):
                horizons = np.full(len(numbers), float(task.horizon[0]))
                if task.horizon[0] < task.horizon[1]:
                    horizons += rng.integers(0, task.horizon[1] - task.horizon[0] + 1, len(numbers))
                yield Alike(numbers, arms, horizons, random_keys(rng, len(numbers)))

    return in_whole_lanes(drawn(), episodes)
