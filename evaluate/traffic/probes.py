"""States that a test's variants can be in. They span all that an export can meet, at any rate, traffic or length."""

import numpy as np

from formulasmith.evaluate.core.probes import EDGE_ROWS
from formulasmith.evaluate.traffic.export_estimates import LARGEST_Z
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.simd import WIDTH
lazy from formulasmith.evaluate.traffic.problem import Traffic


def reachable_states(task: Traffic, options: int, seed: int) -> dict[str, Array]:
    """Sample each variable's values, with shape (options, WIDTH). A column is a decision, and a row a variant in it."""
    rng, shape = np.random.default_rng(seed), (options, WIDTH)
    periods, (mean, variance, noise) = max(task.periods[1], 2), task.variants.belief
    done = rng.integers(1, periods, WIDTH) / periods
    done[:2] = min(1e-3, 1 / periods), max(0.999, 1 - 1 / periods)
    arms = rng.choice(task.variants.arm_counts, WIDTH)
    arms[2] = 2
    z = (1.2 * rng.standard_t(2, shape) - 0.7).clip(-LARGEST_Z, LARGEST_Z)
    share = np.exp(rng.uniform(np.log(max(task.min_share, 1e-3)), 0, shape))
    z[:EDGE_ROWS] = np.array([-LARGEST_Z, 0, LARGEST_Z] * 2)[:, None]
    share[:EDGE_ROWS] = np.repeat([1e-6, 1], 3)[:, None]
    n = np.maximum(share * done * periods * task.typical_visitors, 1).round()
    error = 1 / np.sqrt(n / noise**2 + 1 / max(task.effects.deviation, 1e-12 * noise) ** 2)
    means = mean + variance**0.5 * rng.standard_normal(shape)
    if task.variants.reward_family != "gaussian":
        means = means.clip(1e-3 * mean, 1 - 1e-6 if task.variants.reward_family == "bernoulli" else None)
    states = {"z": z, "share": share, "done": done, "left": 1 - done, "arms": arms}
    states |= {"mean": means, "n": n, "error": error}
    return {name: np.broadcast_to(values, shape).astype(float) for name, values in states.items()}
