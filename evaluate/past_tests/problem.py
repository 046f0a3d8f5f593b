"""A bandit problem made from past A/B tests: one episode replays one experiment."""

import functools
import math
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.bandit import layout
from formulasmith.evaluate.bandit.baselines import Belief
from formulasmith.evaluate.bandit.layout import FIELD_LOCATION, FIELD_MEAN, FIELD_SCALE, MAX_HORIZON
from formulasmith.evaluate.bandit.task import (
    MAX_ARMS,
    TRAINING_RUN,
    BanditTask,
    Drawn,
    Posterior,
)
from formulasmith.evaluate.core.episodes import Sampling, Split
from formulasmith.evaluate.core.spans import span_text
from formulasmith.evaluate.past_tests.fitting import Fit, Variant, drawn_centres, fit_tests
from formulasmith.formulas.interpreter import Array

FEWEST_TO_HOLD_OUT = 40


class PastTests(BanditTask):
    """A bandit whose episodes replay past A/B tests. It is usually made by `formulasmith.problem("tests.csv")`."""

    incidental = ("name", "remarks")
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
    def _fit(self) -> Fit:
        return fit_tests(self.experiments, self.reward_family)

    @property
    def holds_out(self) -> bool:
        return len(self.experiments) >= FEWEST_TO_HOLD_OUT

    def _share(self, split: Split) -> range:
        """The indices of the split's experiments. If there are too few to hold some out, every split has them all."""
        count = len(self.experiments)
        if split == "all" or not self.holds_out:
            return range(count)
        half, three_quarters = count // 2, 3 * count // 4
        return {"train": range(half), "validation": range(half, three_quarters)}.get(
            split, range(three_quarters, count)
        )

    @functools.cached_property
    def _training_order(self) -> Array:
        """The training experiments in shuffled runs of similar numbers of variants, so that runs fill SIMD lanes."""
        by_size = np.argsort(self._fit.sizes[self._share("train")], kind="stable")
        runs = np.split(by_size, range(TRAINING_RUN, len(by_size), TRAINING_RUN))
        return np.concatenate([runs[place] for place in np.random.default_rng(0).permutation(len(runs))])

    def sampling(self, split: Split) -> Sampling:
        return Sampling(periods=(len(self._share(split)),), run=super().sampling(split).run)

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
    def posterior(self) -> Posterior:
        if self.shrink and self.reward_family == "bernoulli":
            return Posterior(layout.BETA_POSTERIOR)
        if self.shrink and self.reward_family == "gaussian":
            return Posterior(layout.NORMAL_POSTERIOR)
        return super().posterior

    def describe_arms(self, split: Split) -> str:
        counts = self.arm_counts[self._share(split)]
        count, sizes = len(counts), span_text((counts.min(), counts.max()))
        rewards = {"bernoulli": "clicks", "revenue": "revenue", "gaussian": "real-valued rewards"}[
            self.reward_family
        ]
        return f"{count:,} past experiment{'s' * (count > 1)} of {sizes} variants, {rewards}"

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
        if len(self.experiments) == 1:
            use += " Intervals are for this experiment alone."
        return [*self.remarks, self._contents(), self._gaps(), use]

    def _contents(self) -> str:
        fit, count = self._fit, len(self.experiments)
        visitors, _, total, _ = np.add.reduceat(fit.variants, fit.starts, axis=1)
        typical = float(np.median(total / visitors))
        level = (
            f"rate is {100 * typical:.3g}%" if self.reward_family == "bernoulli" else f"mean is {typical:.4g}"
        )
        return (
            f"Found {count:,} experiment{'s' * (count > 1)}, {fit.sizes.sum():,} variants and "
            f"{visitors.sum():,.0f} visitors. The typical {level}."
        )

    def _gaps(self) -> str:
        if self.why_no_winner:
            return f"{self.why_no_winner} Any regret comes from gaps that are too small to rule out."
        drawn = self.draw(np.random.default_rng(0), "all", np.arange(max(len(self.experiments), 4000)))
        gap = np.concatenate(
            [np.abs(group.arms[FIELD_MEAN, 0] - group.arms[FIELD_MEAN, 1]) for group in drawn]
        ).mean()
        size = f"{100 * gap:.2g} percentage points" if self.reward_family == "bernoulli" else f"{gap:.2g}"
        basis = "after shrinking away chance" if self.shrink else "with observed means taken as true"
        return f"The typical gap between two variants is {size}, {basis}."

    @property
    def why_no_winner(self) -> str:
        if self._fit.effects.differ:
            return ""
        return "The data show no differences between variants beyond chance, so no policy can be shown to be better."

    def _tests(self, split: Split, numbers: Array) -> Array:
        """The experiments that these episodes replay."""
        share = self._share(split)
        places: Array = numbers % len(share)
        return np.take(self._training_order, places) if split == "train" else share.start + places

    def past_visitors(self, split: Split, numbers: Array) -> Array:
        return np.asarray(
            np.add.reduceat(self._fit.variants[0], self._fit.starts)[self._tests(split, numbers)]
        )

    def draw(self, rng: np.random.Generator, split: Split, numbers: Array) -> list[Drawn]:
        tests, fit = self._tests(split, numbers), self._fit
        from_prior = split != "all" and not self.holds_out
        drawn = []
        for size in np.unique(fit.sizes[tests]):
            members = fit.sizes[tests] == size
            drawn.append(Drawn(numbers[members], self._fields(rng, tests[members], int(size), from_prior)))
        return drawn

    def _fields(self, rng: np.random.Generator, tests: Array, size: int, from_prior: bool) -> Array:
        """Draw the arms of experiments that have `size` variants, with shape (fields, size, experiments).

        With `from_prior`, the variants' own results are ignored, and their means come from the fitted prior.
        """
        fit, fields = self._fit, self.empty_fields(size, len(tests))
        # The variants are shuffled, because files often list the winner first.
        shuffled = rng.permuted(fit.starts[tests] + np.arange(size)[:, None], axis=0)
        visitors, _, total, _ = fit.variants[:, shuffled] * (not from_prior)
        variance, centre = fit.variance[tests], fit.mean[tests]
        # `weight` is the prior's strength: how many visitors the experiment's mean counts for in a variant's posterior.
        weight = variance / (fit.effects.draw(rng, tests) * fit.scale[tests]) ** 2
        if not from_prior:
            centre = drawn_centres(rng, fit, tests, fit.variants[:, shuffled], weight)
        total, count = total + weight * centre, visitors + weight
        if not (self.shrink or from_prior):
            means = fit.variants[2, shuffled] / visitors
        elif self.reward_family == "bernoulli":
            fields[layout.FIELD_PRIOR_A], fields[layout.FIELD_PRIOR_B] = total, count - total
            means = rng.beta(total, count - total)
        elif self.reward_family == "revenue":
            spread = variance / (count * fit.mean[tests])
            means = rng.gamma(total / count / spread, spread)
        else:
            fields[layout.FIELD_PRIOR_A], fields[layout.FIELD_PRIOR_B] = (
                total / count,
                np.sqrt(variance / count),
            )
            means = rng.normal(fields[layout.FIELD_PRIOR_A], fields[layout.FIELD_PRIOR_B])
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
