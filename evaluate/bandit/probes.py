"""States that a bandit's arms can be in, on which formulas are screened and compared."""

import numpy as np

from formulasmith.evaluate.bandit import layout
from formulasmith.evaluate.bandit.updates import RECENT_FLOOR
from formulasmith.evaluate.core.probes import EDGE_ROWS, spread_counts
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.simd import WIDTH
lazy from formulasmith.evaluate.bandit.task import BanditTask


def reachable_states(task: BanditTask, options: int, seed: int) -> dict[str, Array]:
    """Sample each variable's values, with shape (options, WIDTH). A column is a decision, and a row an arm in it."""
    rng = np.random.default_rng(seed)
    shape, fewest = (options, WIDTH), int(task.opening)
    arms = rng.choice(task.arm_counts, WIDTH)
    arms[:2] = task.arm_counts.min()
    first = np.array([task.opening_pulls(count) for count in arms])
    horizon = rng.integers(task.horizon[0], task.horizon[1] + 1, WIDTH)
    horizon[:2] = task.horizon[1]
    last = np.maximum(horizon - 1, first)
    # The columns run from an episode's first decision to its last.
    progress = rng.random(WIDTH)
    progress[:2] = 0, 1
    t = np.where(
        np.arange(WIDTH) % 2,
        first + progress * (last - first),
        (first + 1) * ((last + 1) / (first + 1)) ** progress - 1,
    ).round()
    counted = np.maximum(t // task.batch * task.batch - task.delay, 0)
    most = np.maximum(counted - fewest * (arms - 1), fewest)
    n = spread_counts(rng, shape, most + 1 - fewest) - 1 + fewest
    total, squares = _sample_sums(task, rng, n)
    mean = total / np.maximum(n, 1)
    share = rng.random(shape)
    share[:EDGE_ROWS] = np.array([0, 1, 0.5, 1, 0, 0])[:, None]
    recent_n = np.minimum(n, 1 / (1 - task.retention)) * task.retention ** (share * (counted - n))
    states = {
        "mean": mean,
        "std": np.sqrt(np.maximum(squares / np.maximum(n, 1) - mean * mean, 0)),
        "n": n,
        "t": t,
        "left": np.maximum(horizon - t, 1),
        "arms": arms,
        "total": total,
        "pending": (share * (t - counted)).round(),
        "recent_mean": (mean + _sample_sums(task, rng, n)[0] / np.maximum(n, 1)) / 2,
        "recent_n": np.maximum(recent_n, RECENT_FLOOR * fewest),
        "best_other": np.maximum(np.roll(mean, 7, axis=0), np.roll(mean, 13, axis=0)),
    }
    return {name: np.broadcast_to(values, shape).astype(float) for name, values in states.items()}


def _sample_sums(task: BanditTask, rng: np.random.Generator, n: Array) -> tuple[Array, Array]:
    """Plausible sums of n rewards and of their squares. Rows 0, 1, 3 and 4 are the extremes."""
    drawn = task.draw(rng, "train", np.arange(2 * WIDTH))
    means = rng.choice(np.concatenate([group.arms[layout.FIELD_MEAN].ravel() for group in drawn]), n.shape)
    if task.reward_family == "bernoulli":
        means[[0, 3]], means[[1, 4]] = 0, 1
        wins = rng.binomial(n.astype(int), means).astype(float)
        return wins, wins
    noise = task.belief.noise
    mean = means + noise * rng.standard_normal(n.shape) / np.sqrt(np.maximum(n, 1))
    if task.reward_family == "gaussian":
        mean[0], mean[1] = means.min() - 6 * noise, means.max() + 6 * noise
    else:
        top = 1 if task.reward_family == "truncated-gaussian" else 100 * (noise + means.max())
        mean = np.clip(mean, 0, top)
        mean[0], mean[1] = 0, top
    variance = noise**2 * rng.chisquare(np.maximum(n - 1, 1)) / np.maximum(n, 1) * (n > 1)
    return n * mean, n * (variance + mean * mean)
