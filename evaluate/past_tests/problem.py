"""A bandit problem made from past A/B tests: one episode replays one experiment."""

import functools
import hashlib
import math
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.bandit import layout
from formulasmith.evaluate.bandit.baselines import Belief
from formulasmith.evaluate.bandit.layout import FIELD_LOCATION, FIELD_MEAN, FIELD_SCALE
from formulasmith.evaluate.bandit.spans import span_text
from formulasmith.evaluate.bandit.task import (
    MAX_ARMS,
    MAX_HORIZON,
    TRAINING_RUN,
    BanditTask,
    Drawn,
)
from formulasmith.evaluate.task import Split
from formulasmith.formulas.interpreter import Array

FEWEST_TO_HOLD_OUT = 40

Variant = tuple[float, float, float, float]
"""Visitors, how many of their rewards were not zero, the rewards' sum, and the sum of their squares."""


class _Fit(NamedTuple):
    """One entry an experiment, but for `variants`, which holds them all end to end."""

    variants: Array  # (4, variants)
    starts: Array
    sizes: Array
    mean: Array
    variance: Array
    """Of one reward."""
    paying: Array
    """The share of rewards that are not zero."""
    weight: Array
    """How many visitors the experiment's own mean counts for, when a variant's is estimated."""


class PastTests(BanditTask):
    """Usually made by `formulasmith.problem("tests.csv")`."""

    kind: Literal["past-tests"] = "past-tests"
    experiments: tuple[tuple[Variant, ...], ...]
    shrink: bool = True
    """Whether true means are drawn from their posterior, instead of being taken as observed."""
    remarks: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _default_horizon(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "horizon" in fields or not fields.get("experiments"):
            return fields
        visitors = np.median([sum(variant[0] for variant in test) for test in fields["experiments"]])
        return {**fields, "horizon": min(int(float(f"{visitors:.2g}")), MAX_HORIZON)}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.experiments:
            raise FormulasmithError("There is no experiment with two or more variants.")
        for test in self.experiments:
            require_between("an experiment's number of variants", len(test), 2, MAX_ARMS)
            if not all(0 <= hits <= visitors <= 1e15 and visitors >= 1 for visitors, hits, _, _ in test):
                raise FormulasmithError(
                    "A variant needs visitors, and cannot have more rewards than visitors."
                )
        self.require_driftable()
        return self

    @functools.cached_property
    def reward_family(self) -> str:
        variants = [variant for test in self.experiments for variant in test]
        if all(hits == total == squares for _, hits, total, squares in variants):
            return "bernoulli"
        mostly_zero = sum(hits for _, hits, _, _ in variants) < 0.9 * sum(variant[0] for variant in variants)
        return "revenue" if mostly_zero and min(variant[2] for variant in variants) >= 0 else "gaussian"

    @functools.cached_property
    def _fit(self) -> _Fit:
        # Ordered by content, so that neither names nor the order of rows decide what is held out.
        tests = sorted(
            map(sorted, self.experiments),
            key=lambda test: hashlib.sha256(np.array(test, np.float32).tobytes()).digest(),
        )
        variants = np.array([variant for test in tests for variant in test]).T
        sizes = np.array([len(test) for test in tests])
        starts = np.cumsum(sizes) - sizes

        def summed(values: Array) -> Array:
            return np.add.reduceat(values, starts, axis=-1)

        visitors, hits, total, squares = summed(variants)
        paying = (hits + 0.5) / (visitors + 1)
        if self.reward_family == "bernoulli":
            mean, variance = paying, paying * (1 - paying)
            scale = variance
        else:
            # An experiment without a sale borrows half a sale from the others.
            total = np.where(hits, total, 0.5 * total.sum() / hits.sum())
            squares = np.where(hits, squares, 0.5 * squares.sum() / hits.sum())
            mean = total / visitors
            within = (squares - np.where(hits, summed(variants[2] ** 2 / variants[0]), 0)) / np.maximum(
                visitors - sizes, 1
            )
            variance = np.maximum(within, 1e-12 * (1 + mean * mean))
            scale = np.maximum(mean, 1e-12) if self.reward_family == "revenue" else np.sqrt(variance)
        # Method of moments: the spread of the observed means, less what sampling alone would give.
        gaps = variants[2] / variants[0] - np.repeat(total / visitors, sizes)
        excess = summed(variants[0] * gaps**2) / variance - (sizes - 1)
        exposure = (visitors - summed(variants[0] ** 2) / visitors) * scale**2 / variance
        # It is kept above its own standard error: no evidence of gaps is not evidence of none.
        spread = max(excess.sum(), math.sqrt(2 * (sizes - 1).sum())) / exposure.sum()
        return _Fit(variants, starts, sizes, mean, variance, paying, variance / (spread * scale**2))

    @property
    def holds_out(self) -> bool:
        return len(self.experiments) >= FEWEST_TO_HOLD_OUT

    def _share(self, split: Split) -> range:
        count = len(self.experiments)
        if split == "all" or not self.holds_out:
            return range(count)
        half, three_quarters = count // 2, 3 * count // 4
        return {"train": range(half), "validation": range(half, three_quarters)}.get(
            split, range(three_quarters, count)
        )

    @functools.cached_property
    def _training_order(self) -> Array:
        by_size = np.argsort(self._fit.sizes[self._share("train")], kind="stable")
        runs = np.split(by_size, range(TRAINING_RUN, len(by_size), TRAINING_RUN))
        return np.concatenate([runs[place] for place in np.random.default_rng(0).permutation(len(runs))])

    def distinct_problems(self, split: Split) -> int | None:
        return len(self._share(split))

    @property
    def arm_counts(self) -> Array:
        return self._fit.sizes

    @functools.cached_property
    def belief(self) -> Belief:
        drawn = self.draw(np.random.default_rng(0), "train", np.arange(max(len(self._share("train")), 1024)))
        means = np.concatenate([group.arms[FIELD_MEAN].ravel() for group in drawn])
        noise = math.sqrt(self._fit.variance[self._share("train")].mean())
        return Belief(float(means.mean()), float(means.var()), noise)

    @property
    def posterior(self) -> tuple[int, float, float]:
        if self.shrink and self.reward_family == "bernoulli":
            return layout.BETA_POSTERIOR, 0.0, 1.0
        return super().posterior

    def describe(self) -> str:
        return self.describe_split("all")

    def describe_split(self, split: Split) -> str:
        counts = self.arm_counts[self._share(split)]
        count, sizes = len(counts), span_text((counts.min(), counts.max()))
        rewards = {"bernoulli": "clicks", "revenue": "revenue", "gaussian": "real-valued rewards"}[
            self.reward_family
        ]
        return (
            f"{count:,} past experiment{'s' * (count > 1)} of {sizes} variants, "
            f"{rewards}, {self.describe_protocol()}"
        )

    @property
    def notes(self) -> list[str]:
        if self.holds_out:
            counts = [len(self._share(split)) for split in ("train", "validation", "test")]
            use = (
                "A search trains on {:,} experiments, chooses on {:,} others and reports on {:,} more."
            ).format(*counts)
        else:
            use = (
                f"Fewer than {FEWEST_TO_HOLD_OUT} experiments are too few to hold some out, "
                "so a search uses a prior fitted to them."
            )
        rates = (
            "Observed means are shrunk towards their experiment's mean."
            if self.shrink
            else "Observed means are taken as true."
        )
        return [*self.remarks, rates, use]

    def draw(self, rng: np.random.Generator, split: Split, numbers: Array) -> list[Drawn]:
        share, fit = self._share(split), self._fit
        tests = (
            self._training_order[numbers % len(share)]
            if split == "train"
            else share.start + numbers % len(share)
        )
        from_prior = split != "all" and not self.holds_out
        drawn = []
        for size in np.unique(fit.sizes[tests]):
            members = fit.sizes[tests] == size
            drawn.append(Drawn(numbers[members], self._fields(rng, tests[members], int(size), from_prior)))
        return drawn

    def _fields(self, rng: np.random.Generator, tests: Array, size: int, from_prior: bool) -> Array:
        fit, fields = self._fit, self.empty_fields(size, len(tests))
        # Files often list the winner first.
        shuffled = rng.permuted(fit.starts[tests] + np.arange(size)[:, None], axis=0)
        visitors, _, total, _ = fit.variants[:, shuffled] * (not from_prior)
        weight, variance = fit.weight[tests], fit.variance[tests]
        total, count = total + weight * fit.mean[tests], visitors + weight
        if not (self.shrink or from_prior):
            means = fit.variants[2, shuffled] / visitors
        elif self.reward_family == "bernoulli":
            fields[layout.FIELD_PRIOR_A], fields[layout.FIELD_PRIOR_B] = total, count - total
            means = rng.beta(total, count - total)
        elif self.reward_family == "revenue":
            spread = variance / (count * fit.mean[tests])
            means = rng.gamma(total / count / spread, spread)
        else:
            means = rng.normal(total / count, np.sqrt(variance / count))
        fields[FIELD_MEAN] = fields[FIELD_LOCATION] = means
        fields[FIELD_SCALE] = np.sqrt(variance)
        if self.reward_family == "revenue":
            # A sale is log-normal, with the experiment's chance of a sale and its spread of amounts.
            paying = fit.paying[tests]
            log_variance = np.log(np.maximum((variance / fit.mean[tests] ** 2 + 1) * paying, 1))
            fields[FIELD_LOCATION] = np.log(np.maximum(means, 1e-30) / paying) - log_variance / 2
            fields[FIELD_SCALE], fields[layout.FIELD_SPAN] = np.sqrt(log_variance), 1 / paying
        for knot in fields[layout.FIELDS :]:
            knot[:] = rng.permuted(means, axis=0)
        return fields
