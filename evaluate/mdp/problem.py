"""Finite MDPs as a Task: an agent learns from one trajectory, and the formula picks its actions."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from formulasmith.errors import FormulasmithError, require_between, require_choice
from formulasmith.evaluate.core.capabilities import Explainer, IndexExplainer
from formulasmith.evaluate.core.episodes import Episodes, Split
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import GREEDY, Family, Policy
from formulasmith.evaluate.core.probes import ProbeStates
from formulasmith.evaluate.core.task import RETURN, Batching, Objective, Task
from formulasmith.evaluate.mdp import export_rules, families, models, simulator
from formulasmith.evaluate.mdp.arrays import OwnMdp, require_size
from formulasmith.evaluate.mdp.baselines import MEANINGS, baselines
from formulasmith.evaluate.mdp.export import ExploringAgent
from formulasmith.evaluate.mdp.stress import MdpStressTest
from formulasmith.formulas.exporting import Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.program import encode, whole_lanes
from formulasmith.formulas.simd import WIDTH
from formulasmith.formulas.tree import Parametrised
from formulasmith.formulas.variables import Variable, Variables, by_name, in_paper_notation

MAX_HORIZON = 1_000_000
_MOST_OPTIMISM = 1e4
"""The cap on the parameter of `Q_opt` and `Q_bonus`, in multiples of the largest value that an action can have."""
_TRAINING_TAIL = 0.01
"""Training episodes stop once the discount to the power of the step has fallen to this."""
_MODELS = (
    "the empirical model",
    "the posterior mean model",
    "a model that starts as if each action had once left the state unchanged",
    "a model that starts as if each action had once led to every state",
    "the empirical model, where an untried action is worth the parameter",
    "the posterior mean model, with a bonus of parameter/(1 + the action's counts) added to each reward",
)


class _MdpExplainer(Explainer):
    usage = "In each state, compute the formula for each action, and take the action with the largest value."
    known_formulas = (*IndexExplainer.known_formulas, "Q + c/(n + 1)", "n*(Q - c)")


class MdpTask(Task):
    """Exploration in an unknown finite MDP. `world` is the name of a built-in family, or the user's own MDP."""

    kind: Literal["mdp"] = "mdp"
    world: str | OwnMdp = "random-mdp"
    prior: str = "accurate"
    """The agent's prior over transitions, "accurate" or "flat". Only chain, double-loop and grid have the choice."""
    size: tuple[int, int] = (20, 5)
    """The numbers of states and actions of a random MDP."""
    discount: float = 0.95
    horizon: int | None = None
    sweeps: int = 0
    """How far the agent plans: this many in-place sweeps from zero, or 0 to converge."""
    on_terminal: Literal["restart", "stop"] = "restart"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.world, str):
            require_choice("family of MDPs", self.world, ["random-mdp", *families.BENCHMARK])
        require_choice("prior", self.prior, ("accurate", "flat"))
        if self.prior == "flat" and self.world not in tuple(families.BENCHMARK):
            raise FormulasmithError("Only chain, double-loop and grid have a choice of prior. Leave it out.")
        if self.size != (20, 5) and self.world != "random-mdp":
            raise FormulasmithError("Only random-mdp has a size to set. Leave it out.")
        require_size(*self.size)
        require_between("discount", self.discount, 0.01, 0.9999)
        require_between("horizon", self.steps, 1, MAX_HORIZON)
        require_between("sweeps", self.sweeps, 0, 100_000)
        return self

    @functools.cached_property
    def arrays(self) -> models.MdpFamily:
        if isinstance(self.world, OwnMdp):
            return self.world.family(self.discount, self.on_terminal == "restart")
        if self.world == "random-mdp":
            return families.random_mdps(*self.size, self.discount)
        return families.benchmark(self.world, self.prior == "flat", self.discount)

    @property
    def steps(self) -> int:
        """The horizon. By default, the rest of the return is then at most a thousandth of the largest reward."""
        return (
            math.ceil(math.log((1 - self.discount) / 1000, self.discount))
            if self.horizon is None
            else self.horizon
        )

    @property
    def duration(self) -> tuple[str, int]:
        return "horizon", self.steps

    @property
    def objective(self) -> Objective:
        return RETURN

    def changed(self, **settings: Any) -> Self:
        if {"states", "actions"} & settings.keys():
            settings["size"] = (settings.pop("states", self.size[0]), settings.pop("actions", self.size[1]))
        return self.with_fields(**settings)

    @functools.cached_property
    def variables(self) -> Variables:
        subjects = {"Q": "The action's value", "V": "The state's value"}
        return by_name(
            *(
                Variable(
                    letter + suffix, f"{subject} in {model}.", parameters=self._parameters.get(suffix, ())
                )
                for suffix, model in zip(models.SUFFIXES, _MODELS, strict=True)
                for letter, subject in subjects.items()
            ),
            in_paper_notation("mean", "The action's mean reward in this state."),
            in_paper_notation("n", "How often the action was taken in this state.", unbounded=True),
            Variable("t", "The step.", unbounded=True),
            Variable("discount", "The discount factor to the power of the step."),
        )

    @property
    def explainer(self) -> Explainer:
        return _MdpExplainer()

    @property
    def stress_test(self) -> MdpStressTest:
        return MdpStressTest(self)

    @property
    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"discount": self.discount, "horizon": self.steps, "sweeps": self.sweeps}
        if isinstance(self.world, OwnMdp):
            return settings | {"on_terminal": self.on_terminal}
        if self.world == "random-mdp":
            return settings | {"states": self.size[0], "actions": self.size[1]}
        return settings | {"prior": self.prior}

    @property
    def baseline_meanings(self) -> Mapping[str, str]:
        return MEANINGS

    @property
    def search_variables(self) -> tuple[str, ...]:
        same_as_mean = ("Q_uniform", "V_uniform") if self.prior == "flat" else ()
        return tuple(name for name in self.variables if name not in same_as_mean)

    @property
    def value_bound(self) -> float:
        """The return of receiving the largest reward at every step."""
        return float(f"{self.arrays.reward_bound / (1 - self.discount):.6g}")

    @property
    def _optimisms(self) -> tuple[float, ...]:
        return tuple(float(f"{self.value_bound / 3**power:.2g}") for power in range(5))

    @property
    def _parameters(self) -> dict[str, tuple[float, ...]]:
        """The values that a search tries for the parameter of `Q_opt` and `Q_bonus`, by the model's suffix."""
        bonuses = (float(f"{(self.arrays.reward_bound or 1) / 3**power:.2g}") for power in range(5))
        return {"_opt": self._optimisms, "_bonus": tuple(bonuses)}

    def make_baselines(self) -> list[Family]:
        return baselines(self)

    @property
    def compared_baselines(self) -> tuple[str, ...]:
        return tuple(name for name in self.baselines if name not in ("optimal", "r-max-frozen"))

    def describe(self, split: Split = "all") -> str:
        states, actions, _ = self.arrays.weights.shape
        parts = [
            f"{states} states",
            f"{actions} actions",
            f"discount {self.discount:g}",
            f"horizon {self.steps:,}",
        ]
        parts += [f"{self.prior} prior"] * self.arrays.knows_rewards
        if isinstance(self.world, OwnMdp) and self.world.terminal:
            parts.append(f"{self.on_terminal} at a terminal state")
        return ", ".join(
            [*parts, f"planning by {self.sweeps:,} sweeps from zero" if self.sweeps else "converged planning"]
        )

    @property
    def notes(self) -> list[str]:
        if not (isinstance(self.world, OwnMdp) and self.world.time_limit):
            return []
        return [
            f"Gymnasium's limit of {self.world.time_limit:,} steps is not applied: "
            "only a terminal state ends an episode."
        ]

    def optimism(self, formula: Formula) -> float:
        """The value of an untried action in the formula's `Q_opt`."""
        return self._parameter(formula, "_opt", self.value_bound)

    def bonus(self, formula: Formula) -> float:
        """The β of the formula's `Q_bonus`."""
        return self._parameter(formula, "_bonus", self.arrays.reward_bound or 1.0)

    def _parameter(self, formula: Formula, model: str, default: float) -> float:
        """The formula's parameter for the model with that suffix, or `default` if it gives none.

        The parameter is clipped: a huge one explores no differently, and its rounding errors would swamp the real
        values.
        """
        is_given = any(
            isinstance(node, Parametrised) and node.variable.endswith(model) for node in formula.nodes
        )
        if formula.parameter is None or not is_given:
            return default
        most = _MOST_OPTIMISM * self._quantum / simulator.RESOLUTION
        return min(max(formula.parameter, -most), most)

    def _simulate(
        self, policies: Sequence[Policy], episodes: Episodes, steps: int, reduce_variance: bool, trace: Array
    ) -> Outcomes:
        scores = Outcomes.blank(len(policies), episodes.length)
        job = simulator.MdpJob(
            episodes.keys(),
            steps,
            self.sweeps,
            reduce_variance and self.discount**steps <= (1 - self.discount) / 1000,
            np.array([simulator.RULES.index(policy.rule) for policy in policies]),
            np.array(
                [((0.0, *p.settings)[-1], self.optimism(p.formula), self.bonus(p.formula)) for p in policies]
            ),
            scores.values,
            scores.faults,
            trace,
        )
        programs = encode([policy.formula for policy in policies], simulator.VARIABLES)
        simulator.simulate(programs, self.arrays, job, self._quantum)
        return scores

    @functools.cached_property
    def _quantum(self) -> float:
        return simulator.quantum(self.arrays)

    @property
    def _training_steps(self) -> int:
        return min(self.steps, math.ceil(math.log(_TRAINING_TAIL, self.discount)))

    def play(
        self, policies: Sequence[Policy], episodes: Episodes, precision: str, reduce_variance: bool
    ) -> Outcomes:
        """Play the episodes in double precision, which the solver needs. Those not reported are cut short."""
        is_reported = episodes.split in ("test", "all") or (
            episodes.split == "validation" and precision == "double"
        )
        steps = self.steps if is_reported else self._training_steps
        return self._simulate(policies, episodes, steps, reduce_variance, np.zeros((0, 0, 0, 0)))

    def cost(self, policy: Policy | None = None, precision: str = "single") -> float:
        states, actions, _ = self.arrays.weights.shape
        # A backup reads about 25 successors for each chunk of pairs, and a rank-one update touches the whole inverse.
        each = self.sweeps * states * (actions + 1) or min(states, 25) * (actions - 1) + 2 * states
        solve = 4e-8 + 6e-11 * whole_lanes(states) * each
        used = (
            1.5 if policy is None else len({name[1:] for name in policy.formula.variables if name[0] in "QV"})
        )
        if policy is not None and policy.rule == "sampled":
            used = (
                (4e-8 * np.count_nonzero(self.arrays.prior) + 3 * states * solve) / policy.settings[0] / solve
            )
        training = float(
            self._training_steps * (4e-8 + 1e-9 * states + used * solve) + (1 + used) * states * solve
        )
        # Double precision is for reported figures, which come from whole episodes. Training ones are shorter.
        return training if precision == "single" else training * (self.steps / self._training_steps)

    @property
    def batching(self) -> Batching:
        return Batching(16)

    def best_possible(self) -> float | None:
        """The mean optimal value: exact for one MDP, and otherwise over many drawn ones."""
        if self.discount**self.steps > 1e-3:
            return None
        oracle, one_world = [self.policy("optimal")], self.arrays.kind == models.FIXED
        count = int(min(0.1 * self._training_steps / (self.cost() * len(self.arrays.start)), 50_000))
        if one_world and self.arrays.start.max() == 1:
            count = 1
        elif count < 1000:
            return None
        return float(
            self._simulate(
                oracle, Episodes(0, "all", 0, count), MAX_HORIZON, True, np.zeros((0, 0, 0, 0))
            ).values.mean()
        )

    @functools.cached_property
    def _decisions(self) -> Array:
        """The variables at decisions recorded under four simple policies: (episodes, steps, variables, actions)."""
        every_model = " + ".join(f"0*{name}" for name in simulator.VARIABLES[: 2 * len(models.SUFFIXES) : 2])
        steps, traces = min(self.steps, 500 if self.cost() < 0.1 else 100), []
        for seed, index in enumerate(("Q_mean", "Q_opt", "Q + 0.01*V/(n + 1)", "0")):
            count = 8 if self.cost() < 0.01 else 1
            trace = np.zeros((count, steps, len(self.variables), self.arrays.weights.shape[1]))
            # Q_opt and Q_bonus share one parameter, so the last two policies set it on the scale of the bonus.
            parameter = self._parameters["_opt" if seed < 2 else "_bonus"][seed]
            formula = self.policy(f"{index} + {every_model}").formula.with_parameter(
                parameter, ("Q_opt", "Q_bonus")
            )
            self._simulate([Policy(formula)], Episodes(seed, "train", 0, count), steps, False, trace)
            traces.append(trace)
        return np.concatenate(traces)

    def probes(self, options: int, seed: int, incumbents: Sequence[Formula] = ()) -> ProbeStates:
        """Sample recorded decisions, favouring early ones. Each column stacks the actions of several decisions."""
        rng, (episodes, steps, _, actions) = np.random.default_rng(seed), self._decisions.shape
        shape = (-(-options // actions), WIDTH)
        when = (steps * rng.random(shape) ** 2).astype(int)
        when[0] = np.minimum(np.arange(WIDTH) // 2, steps - 1)
        picked = self._decisions[rng.integers(episodes, size=shape), when].transpose(2, 0, 3, 1)
        return ProbeStates(
            dict(
                zip(self.variables, picked.reshape(len(self.variables), -1, WIDTH)[:, :options], strict=True)
            )
        )

    def can_export(self, policy: Policy) -> bool:
        return policy.rule in (GREEDY, *export_rules.CLASSES)

    def standalone(self, policy: Policy) -> Standalone:
        family = self.arrays
        states, actions, _ = family.weights.shape
        known, sparse = family.knows_rewards, not family.prior.all()
        settings = {
            "states": states,
            "actions": actions,
            "discount": self.discount,
            "sweeps": self.sweeps,
            "optimism": self.optimism(policy.formula),
            "bonus": self.bonus(policy.formula),
            "quantum": self._quantum,
            "flat_count": float(family.prior.max()),
            "prior": [[np.flatnonzero(row).tolist() for row in rows] for rows in family.prior]
            if sparse
            else (),
            "rewards": [
                [{y: r for y, r in enumerate(row) if r} for row in rows] for rows in family.rewards.tolist()
            ]
            if known
            else (),
            "expected_reward": 0.0 if known else float(family.expected_rewards.max()),
        }
        if policy.rule == GREEDY:
            return Standalone(ExploringAgent, settings)
        settings |= self.settings_of(policy) | {"reward_bound": family.reward_bound}
        return Standalone(export_rules.CLASSES[policy.rule], settings, is_baseline=True)
