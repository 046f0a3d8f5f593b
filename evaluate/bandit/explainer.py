"""What `inspect` and `report` show of a bandit formula."""

from collections.abc import Sequence

import numpy as np

from formulasmith.evaluate.bandit.layout import MAX_HORIZON
from formulasmith.evaluate.core.capabilities import IndexExplainer
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.printing import rounded
from formulasmith.formulas.program import evaluate
lazy from formulasmith.evaluate.bandit.task import BanditTask

_PLAN_FOR_THE_HORIZON = ("gittins", "knowledge-gradient", "halving")


class BanditExplainer(IndexExplainer):
    usage = (
        "Compute the formula for each arm, and pull the arm with the largest value. "
        "Regret is the reward lost in one episode."
    )
    landmarks = ("thompson",)
    all_clear = (
        "In every case tried, it came back to an arm that began badly, so it does not seem to abandon one for ever.",
    )

    def __init__(self, task: BanditTask) -> None:
        self.task = task

    def warnings(self, formula: Formula) -> list[str]:
        return _abandonment(self.task.without_posterior(formula), self.task)

    def held_on_map(self, states: dict[str, Array]) -> dict[str, Array]:
        held = super().held_on_map(states)
        return held | {"left": np.array(max(np.median(states["t"] + states["left"]) - held["t"], 1))}

    def map_range(self, name: str, states: dict[str, Array]) -> tuple[float, float]:
        """A variable's range on the map. Means span their likely values after a few pulls, not all possible values."""
        low, high = super().map_range(name, states)
        centre, variance, noise = self.task.belief
        if name in ("mean", "post_mean"):
            pulls = max(self.task.horizon[1] / (4 * self.task.typical_arms), 1)
            of_a_reward = centre * (1 - centre) if self.task.reward_family == "bernoulli" else noise**2
            reach = 3 * (variance + of_a_reward / pulls) ** 0.5
            lowest, highest = self.task.reward_range
            return max(centre - reach, lowest), min(centre + reach, highest)
        if name == "n" and self.task.reward_family == "bernoulli":
            # With few pulls of a rare event, no sample mean but 0 lies in that range.
            return max(low, min(0.3 / (centre or 1), high / 10)), high
        return low, high

    def completed_map(self, grid: dict[str, Array]) -> dict[str, Array]:
        if self.task.reward_family != "bernoulli":
            return grid
        return grid | {"std": np.sqrt(np.maximum(grid["mean"] - grid["mean"] ** 2, 0))}

    def over_time(self, policies: Sequence[Policy], work: float) -> tuple[str, Array, Array]:
        trained = self.task.horizon[1]
        longer = self.task.with_fields(horizon=min(3 * trained, MAX_HORIZON), memory=self.task.memory_span)
        # As in an exported policy, `left` counts down to the training horizon and then stays at 1.
        clamped = {"left": parse(f"max({trained} - t, 1)")}
        played = [policy._replace(formula=policy.formula.substitute(clamped)) for policy in policies]
        count = int(np.clip(work / (3 * sum(map(longer.cost, played))), 16, 20_000))
        episodes = Episodes(0, "test", 0, count)
        regrets = np.full((len(played), longer.horizon[1]), np.nan)
        for row, policy in zip(regrets, played, strict=True):
            # A rule that plans for its horizon would play differently in a longer episode, so its curve stops there.
            (curve,) = (
                (self.task if policy.rule in _PLAN_FOR_THE_HORIZON else longer)
                .tracer.curves([policy], episodes)
                .regret
            )
            row[: len(curve)] = curve
        steps = np.unique(np.linspace(1, regrets.shape[1], 500).astype(int))
        return "pull", steps, regrets[:, steps - 1]


def _abandonment(formula: Formula, task: BanditTask) -> list[str]:
    """A warning if, after a start of poor rewards, an arm stays behind a middling one however long that is played."""
    centre, variance, noise = task.belief
    bounded = task.reward_family != "gaussian"
    t = np.geomspace(1e6, 1e150, 25)[:, None]
    leader_means = centre + variance**0.5 * np.array([0.0, 0.5, 1.0])
    shared = {
        "t": t,
        "left": np.array(1.0),
        "arms": np.array(float(task.arm_counts.min())),
        "pending": np.array(0.0),
    }

    def index(mean: Array, std: Array, n: Array, recent_n: float, other: Array) -> Array:
        own = {
            "mean": mean,
            "std": std,
            "n": n,
            "total": mean * n,
            "best_other": other,
            "recent_mean": mean,
            "recent_n": np.array(recent_n),
        }
        return evaluate(formula, shared | own)

    spread = (
        np.sqrt(np.maximum(leader_means * (1 - leader_means), 0))
        if task.reward_family == "bernoulli"
        else np.array(noise)
    )
    unlucky = 0.0 if bounded else rounded(centre - 2 * noise, 4)
    leaders = index(leader_means, spread, t, 1 / (1 - task.retention), np.array(unlucky))
    for pulls in (*range(1, 20), *np.geomspace(20, 1e5, 40).round().astype(int).tolist()):
        with np.errstate(invalid="ignore"):
            gaps = (
                index(np.array(unlucky), np.array(0.0), np.array(float(pulls)), 1e-9, leader_means) - leaders
            )
            # A gap that is still closing, however slowly, closes in the end.
            behind = (gaps < 0).all(axis=0) & ~(gaps[-1] - gaps[-2] > 1e-9 * np.abs(gaps[-1]))
        if behind.any():
            rewards, mean = f"{pulls:,} reward{'s' * (pulls > 1)}", leader_means[behind.argmax()]
            return [
                f"It can abandon the best arm for ever: after {rewards} of {unlucky:g}, an arm is never pulled "
                f"again while another holds a mean of {rounded(float(mean), 4):g}. "
                "Past its horizon, regret then grows linearly."
            ]
    return []
