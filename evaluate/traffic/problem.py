"""A problem whose formula gives shares of the traffic, once a period."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
from pydantic import BeforeValidator, model_validator

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.bandit.task import BanditTask
from formulasmith.evaluate.core.episodes import Episodes, Sampling, Split
from formulasmith.evaluate.core.groups import put_in_place
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import GREEDY, Family, Policy
from formulasmith.evaluate.core.probes import ProbeStates
from formulasmith.evaluate.core.spans import Span, require_span, span_text
from formulasmith.evaluate.core.task import REGRET, Batching, Objective, Task
from formulasmith.evaluate.mixture import AnyTask
from formulasmith.evaluate.traffic import export, export_estimates, export_rules, layout, rules
from formulasmith.evaluate.traffic.baselines import MEANINGS, baselines
from formulasmith.evaluate.traffic.episodes import tests_of
from formulasmith.evaluate.traffic.explainer import TrafficExplainer
from formulasmith.evaluate.traffic.prior import EffectPrior, effect_prior
from formulasmith.evaluate.traffic.probes import reachable_states
from formulasmith.evaluate.traffic.simulator import TrafficJob, simulate
from formulasmith.evaluate.traffic.stress import TrafficStressTest
from formulasmith.evaluate.traffic.tracer import TrafficTracer
from formulasmith.formulas.exporting import Functions, Source
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.program import PRECISIONS, encode
from formulasmith.formulas.simd import WIDTH
from formulasmith.formulas.variables import Variable, Variables, by_name

MAX_PERIODS = 5_000
MAX_VARIANTS = 200
MAX_VISITORS = 10**10
_PER_VISITOR = {"horizon": None, "batch": 1, "drift": 0, "step_size": 0, "memory": 0, "opening": True}
"""A bandit's settings that mean nothing here, each with the value that leaves it off."""
_NO_TRACE = np.zeros((0, 0, 0, 0), np.float32)
_VARIABLES = by_name(
    Variable("z", "The variant's lead over the best other variant, in standard errors."),
    Variable("share", "The variant's fraction of the visitors counted so far."),
    Variable("done", "The fraction of the planned periods that are over."),
    Variable("left", "The fraction of the planned periods that remain."),
    Variable("arms", "The number of variants."),
    Variable("mean", "The variant's posterior mean."),
    Variable("n", "The variant's number of visitors.", unbounded=True),
    Variable("error", "The variant's posterior standard deviation."),
)


def _read_trend(value: Any) -> Any:
    ends = re.split(r":|\.\.|to", value) if isinstance(value, str) else value
    ends = ends if isinstance(ends, list | tuple) else [ends]
    try:
        return tuple(map(float, ends)) * (2 if len(ends) == 1 else 1)
    except TypeError, ValueError:
        raise FormulasmithError(
            f"Write the trend as a share, such as -0.2, or a range, such as -0.2:0.2, not {value!r}."
        ) from None


def split_settings(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split settings into those of `Traffic` itself and those of its source of variants."""
    for name, off in _PER_VISITOR.items():
        if name in settings and not (isinstance(settings[name], int | float) and settings[name] == off):
            raise FormulasmithError(
                f"{name} is a setting of per-visitor policies. For traffic weights, leave it out: "
                "a test has --periods periods of --visitors visitors."
            )
    own = {name: value for name, value in settings.items() if name in Traffic.model_fields}
    return own, {name: settings[name] for name in settings.keys() - own.keys() - _PER_VISITOR.keys()}


class Traffic(Task):
    """An A/B test whose traffic shares are set once a period, from the softmax of a formula.

    It is usually made by `formulasmith.problem("tests.csv", periods=14)`. `settings.py` describes the settings.
    """

    kind: Literal["traffic"] = "traffic"
    source: AnyTask
    """The bandit problem that the variants are drawn from: past tests or a prior."""
    periods: Span = (14, 14)
    visitors: Span | None = None
    """The number of visitors in a period. None gives each past test its own."""
    min_share: float = 0.01
    after: int = 0
    delay: int = 0
    count_at_once: bool = False
    late_variant: bool = False
    weekday: float = 0.0
    trend: Annotated[tuple[float, float], BeforeValidator(_read_trend)] = (0.0, 0.0)
    # `stress` uses these factors to make the tests differ from those that the policy was made for.
    rate_factor: float = 1.0
    gap_factor: float = 1.0
    traffic_factor: float = 1.0
    length_factor: float = 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not isinstance(self.source, BanditTask) or self.source.reward_family not in layout.REWARDS:
            raise FormulasmithError(
                "Traffic weights need past tests, bernoulli or gaussian. Leave out --periods and its settings."
            )
        if self.source.drift or self.source.delay:
            raise FormulasmithError(
                "Traffic weights cannot be built on a bandit with drift or a delay in pulls."
            )
        require_span("periods", self.periods, 1, MAX_PERIODS)
        require_span("visitors", self.visitors or (1, 1), 1, MAX_VISITORS)
        most = int(self.variants.arm_counts.max())
        require_between("the number of variants", most, 2, MAX_VARIANTS)
        if not 0 <= self.min_share * most <= 1:
            raise FormulasmithError(
                f"With {most} variants, min_share must be from 0 to {1 / most:.3g}, not {self.min_share:g}. "
                "Write 1% as 0.01."
            )
        require_between("after", self.after, 0, 10**14)
        require_between("the delay, in periods,", self.delay, 0, self.periods[1] - 1)
        if self.count_at_once and not self.delay:
            raise FormulasmithError(
                "count_at_once is about conversions that arrive late. Give their --delay too."
            )
        require_between("weekday, where 0.2 is 20%,", self.weekday, 0, 0.9)
        require_span("trend (0.2 is 20%)", self.trend, -0.9, 1)
        for name in ("rate_factor", "gap_factor", "traffic_factor", "length_factor"):
            require_between(
                name, getattr(self, name), 0.01, {"gap_factor": 1, "length_factor": 10}.get(name, 100)
            )
        if self.late_variant and self.periods[0] < 2:
            raise FormulasmithError("A late variant needs two or more periods.")
        return self

    @property
    def variants(self) -> BanditTask:
        return cast(BanditTask, self.source)

    def changed(self, **settings: Any) -> Task:
        own, others = split_settings(settings)
        return self.with_fields(**own, source=self.source.changed(**others) if others else self.source)

    @property
    def objective(self) -> Objective:
        return REGRET

    @property
    def variables(self) -> Variables:
        return _VARIABLES

    @property
    def search_variables(self) -> tuple[str, ...]:
        """The variables without units, so that a formula carries over to other rates and other traffic."""
        return ("z", "share", "done", "left", *["arms"] * bool(np.ptp(self.variants.arm_counts)))

    @property
    def rising(self) -> tuple[str, ...]:
        return ("z",)

    @property
    def effects(self) -> EffectPrior:
        return effect_prior(self.variants)

    @functools.cached_property
    def typical_visitors(self) -> float:
        if self.visitors:
            return float(np.sqrt(self.visitors[0] * float(self.visitors[1])))
        totals = self.variants.past_visitors("all", np.arange(self.variants.sampling("all").problems or 1))
        return float(np.median(totals) / np.mean(self.periods))

    @property
    def joining(self) -> int:
        """The period in which the last variant is added."""
        return self.periods[0] // 2 * self.late_variant

    @property
    def wait(self) -> int:
        """The number of periods for which a visitor is left out of the counts."""
        return 0 if self.count_at_once else self.delay

    @property
    def settings(self) -> dict[str, Any]:
        of_variants = {
            name: value for name, value in self.source.settings.items() if name not in _PER_VISITOR
        }
        return of_variants | super().settings

    @property
    def baseline_meanings(self) -> Mapping[str, str]:
        return MEANINGS

    def make_baselines(self) -> list[Family]:
        return baselines(self.effects.deviation)

    def describe(self, split: Split = "all") -> str:
        visitors = (
            span_text(self.visitors)
            if self.visitors
            else f"typically {float(f'{self.typical_visitors:.2g}'):,.0f}"
        )
        trend = " to ".join(dict.fromkeys(f"{100 * end:+g}%" for end in self.trend))
        parts = {
            self.variants.describe_arms(split): True,
            f"{span_text(self.periods)} period{'s' * (self.periods[1] > 1)} of {visitors} visitors": True,
            f"shares of at least {100 * self.min_share:g}%": self.min_share,
            f"{self.after:,} visitors after the test": self.after,
            f"conversions {self.delay:,} period{'s' * (self.delay > 1)} late": self.delay,
            "visitors counted at once": self.delay and self.count_at_once,
            "a variant added halfway": self.late_variant,
            f"a weekly swing of {100 * self.weekday:g}%": self.weekday,
            f"a trend of {trend}": any(self.trend),
        }
        return ", ".join(text for text, shown in parts.items() if shown)

    @property
    def notes(self) -> list[str]:
        return self.source.notes

    @property
    def why_no_winner(self) -> str:
        if self.periods[1] <= self.wait + 1:
            return "The test ends before any counts can change the shares, so every policy splits it evenly."
        return self.source.why_no_winner

    def sampling(self, split: Split) -> Sampling:
        return self.source.sampling(split)

    @functools.cached_property
    def batching(self) -> Batching:
        at_once = 1 << int(np.log2(np.clip(2e-2 / self.cost(), WIDTH, 16384)))
        return Batching(min(1024, max(at_once // 8, 64)), WIDTH, at_once)

    def cost(self, policy: Policy | None = None, precision: str = "single") -> float:
        size = 12 if policy is None else len(policy.formula.nodes)
        each = 4 + size * (0.06 if precision == "single" else 0.25)
        if policy and policy.rule != GREEDY:
            each += 30 if policy.rule in rules.NEED_CHANCES else 2 + 0.2 * self.variants.typical_arms
        return 1e-9 * each * self.variants.typical_arms * (sum(self.periods) / 2 * self.length_factor + 3)

    @property
    def duration(self) -> tuple[str, int]:
        return "periods", self.periods[1]

    def play(
        self, policies: Sequence[Policy], episodes: Episodes, precision: str, reduce_variance: bool
    ) -> Outcomes:
        return self.simulate(policies, tests_of(self, episodes), precision)

    @functools.cached_property
    def _setup(self) -> layout.TrafficSetup:
        return layout.TrafficSetup(
            layout.REWARDS.index(self.variants.reward_family),
            self.min_share,
            float(self.after),
            self.delay,
            self.wait,
            self.joining,
            self.weekday,
            bool(self.weekday or any(self.trend)),
            self.effects.size,
            np.array([(size, np.log(share)) for size, share in self.effects.sizes]),
        )

    def simulate(
        self,
        policies: Sequence[Policy],
        groups: Sequence[tuple[Array, layout.Tests]],
        precision: str,
        trace: Array = _NO_TRACE,
    ) -> Outcomes:
        programs = encode([policy.formula for policy in policies], layout.VARIABLES)
        codes = np.array([rules.RULES.index(policy.rule) for policy in policies])
        constants = np.array([policy.settings[0] if policy.settings else 1.0 for policy in policies])
        outcomes = Outcomes.blank(len(policies), sum(len(places) for places, _ in groups))
        for places, tests in groups:
            regrets = np.empty((len(policies), tests.gaps.shape[1]))
            job = TrafficJob(codes, constants, regrets, outcomes.faults, trace)
            simulate(programs, tests, self._setup, job, np.empty(0, PRECISIONS[precision]))
            put_in_place(outcomes.values, places, regrets)
        return outcomes

    def probes(self, options: int, seed: int, incumbents: Sequence[Formula] = ()) -> ProbeStates:
        return ProbeStates(reachable_states(self, options, seed), acts_on="gaps")

    def raised(self, states: dict[str, Array], variable: str) -> dict[str, Array]:
        if variable not in ("done", "left"):
            return super().raised(states, variable)
        higher = states[variable] + 0.01 * (1 - states[variable])
        return states | {"done": 1 - higher, "left": 1 - higher} | {variable: higher}

    @property
    def tracer(self) -> TrafficTracer:
        return TrafficTracer(self)

    @property
    def stress_test(self) -> TrafficStressTest:
        return TrafficStressTest(self)

    @property
    def explainer(self) -> TrafficExplainer:
        return TrafficExplainer(self)

    def can_export(self, policy: Policy) -> bool:
        return True

    def standalone(self, policy: Policy) -> Functions:
        settings = export_estimates.Settings(
            {"bernoulli": "clicks", "gaussian": "amounts"}.get(self.variants.reward_family, "revenue"),
            self.periods[1],
            self.min_share,
            self.wait,
            self.effects.size,
            self.effects.sizes,
            self.effects.deviation,
        )
        arguments: tuple[object, ...] = policy.settings
        if policy.rule == GREEDY:
            rule: list[Callable[..., Any]] = [export_rules.softmax]
            arguments = Source("formula"), self.used_variables(policy.formula)
        else:
            rule = [export_rules.flat_posteriors, getattr(export_rules, policy.rule)]
        constants = {"SETTINGS": settings, "RULE": Source(rule[-1].__name__), "RULE_ARGUMENTS": arguments}
        return Functions(export, constants, [export_estimates, *rule])
