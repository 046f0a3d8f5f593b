"""The speed of the traffic-weights simulator on one core, measured through `score`."""

import functools

import numpy as np
import peers
from common import best_time, header, row
from kernels import episode_seconds, one_core

import formulasmith

FORMULA = "4.5*(z - share)/left"


def traffic_against_jax():
    """Time an episode against JAX, which gets its better batch size and is not timed while its rates are drawn."""
    header(
        "visitors a period",
        "`score`, µs an episode",
        "in single precision",
        "JAX",
        "JAX, normal clicks",
        "regrets",
    )
    with one_core():
        for visitors in (1000, 1_000_000):
            task = formulasmith.problem("bernoulli", arms=5, prior="uniform(0.006, 0.014)", visitors=visitors)
            ours = [1e6 * episode_seconds(task, FORMULA, name, 400_000) for name in ("double", "single")]
            rates = [
                np.random.default_rng(0).uniform(0.006, 0.014, (5, size)).astype("f")
                for size in (2048, 32768)
            ]
            simulators = [
                peers.jax_traffic(14, visitors, task.effects.size, binomial) for binomial in (True, False)
            ]
            theirs = [
                min(1e6 * best_time(functools.partial(simulate, batch)) / batch.shape[1] for batch in rates)
                for simulate in simulators
            ]
            row(
                f"{visitors:,}",
                *(f"{time:.2f}" for time in ours),
                *(f"{time:.2f} ({time / ours[1]:.1f}×)" for time in theirs),
                f"{formulasmith.score(task, FORMULA)[0].value:.4g} and {simulators[0](rates[1]).mean():.4g}",
            )


def traffic_cases():
    header("case", "formula, ns a variant and period", "`thompson`")
    cases = {
        "5 variants, 14 periods": {},
        "2 variants": {"arms": 2},
        "100 variants": {"arms": 100, "min_share": 0.001},
        "1,000 periods": {"periods": 1000},
        "10 billion visitors a period": {"visitors": 10**10},
        "delay and a weekly swing": {"delay": 3, "weekday": 0.2},
    }
    with one_core():
        for label, settings in cases.items():
            task = formulasmith.problem(
                "bernoulli", **{"arms": 5, "prior": "beta(20, 980)", "periods": 14} | settings
            )
            size = task.variants.typical_arms * task.periods[0]
            times = [
                1e9 * episode_seconds(task, text, "double", int(1e7 / size)) / size
                for text in (FORMULA, "thompson")
            ]
            row(label, *(f"{time:.1f}" for time in times))
