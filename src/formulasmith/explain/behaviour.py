"""What a formula does, found by numerical probes: its trends, its limits, and whether it can give up on an arm."""

from collections.abc import Sequence

import numpy as np

from formulasmith.evaluate.bandit.task import BanditTask
from formulasmith.evaluate.task import EDGE_ROWS, Task
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.program import evaluate
from formulasmith.grammar.grammar import rounded

UNBOUNDED = ("n", "t", "depth")
"""Variables that can grow without end."""


def written_out(formula: Formula, task: Task) -> Formula:
    return formula.expand().substitute(task.identities)


def trends(formula: Formula, task: Task) -> list[str]:
    states, plain, lines = task.states(256, 0), written_out(formula, task), []
    before = evaluate(plain, states)
    for name in plain.variables:
        after = evaluate(plain, task.raised(states, name))
        with np.errstate(invalid="ignore"):
            slack = 1e-11 * np.abs(before)
            up, down = int((after > before + slack).sum()), int((after < before - slack).sum())
        if up and down:
            lines.append(
                f"It is not monotone in {name}: it rises at {100 * up / (up + down):.3g}% of the probes where it moves."
            )
        elif up or down:
            lines.append(
                f"It {'rises' if up else 'falls'} with {name}, "
                f"and never {'falls' if up else 'rises'}, at {before.size:,} probes."
            )
        else:
            lines.append(f"It does not depend on {name}.")
    return lines


def limit_lines(
    formula: Formula, task: Task, growing: Sequence[str], from_sympy: Sequence[Sequence[Formula]]
) -> list[str]:
    plain, lines = written_out(formula, task), []
    states = {name: values[EDGE_ROWS:] for name, values in task.states(64, 0).items()}
    for name, claims in zip(growing, from_sympy, strict=True):
        far = np.array([evaluate(plain, states | {name: np.array(size)}) for size in (1e20, 1e40, 1e80)])
        lines.append(f"As {name} grows and the rest is held, {_limit(far, claims, states)}.")
    return lines


def _limit(far: Array, claims: Sequence[Formula], states: dict[str, Array]) -> str:
    if np.isnan(far).all():
        return "it becomes undefined"
    with np.errstate(invalid="ignore"):
        for claim in claims:
            if np.allclose(evaluate(claim, states), far[-1], rtol=1e-4, atol=1e-6):
                return f"it tends to {claim.with_constants(map(rounded, claim.constants)).pretty}"
        if np.allclose(far[-2], far[-1], rtol=1e-6, atol=1e-9) and np.isfinite(far).all():
            return "it settles at a finite value"
        for sign, word in ((1, "rises"), (-1, "falls")):
            steps = np.diff(sign * far, axis=0)
            if (((steps[1] >= 0.9 * steps[0]) & (steps[0] > 0)) | (sign * far[-1] == np.inf)).all():
                return f"it {word} without bound"
    return "what it does depends on the other variables"


def abandonment(formula: Formula, task: Task) -> list[str]:
    """Look for an unlucky start, after which a middling arm stays ahead however long it is played."""
    task = task.parts[0]
    if not isinstance(task, BanditTask):
        return []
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

    def index(mean: Array, std: Array, n: Array, recent_n: float) -> Array:
        own = {
            "mean": mean,
            "std": std,
            "n": n,
            "total": mean * n,
            "recent_mean": mean,
            "recent_n": np.array(recent_n),
        }
        return evaluate(formula, shared | own)

    spread = (
        np.sqrt(np.maximum(leader_means * (1 - leader_means), 0))
        if task.reward_family == "bernoulli"
        else np.array(noise)
    )
    leaders = index(leader_means, spread, t, 1 / (1 - task.retention))
    unlucky = 0.0 if bounded else rounded(centre - 2 * noise, 4)
    for pulls in (*range(1, 20), *np.geomspace(20, 1e5, 40).round().astype(int).tolist()):
        with np.errstate(invalid="ignore"):
            gaps = index(np.array(unlucky), np.array(0.0), np.array(float(pulls)), 1e-9) - leaders
            # A gap that is still closing, however slowly, closes in the end.
            behind = (gaps < 0).all(axis=0) & ~(gaps[-1] - gaps[-2] > 1e-9 * np.abs(gaps[-1]))
        if behind.any():
            rewards, mean = f"{pulls:,} reward{'s' * (pulls > 1)}", leader_means[behind.argmax()]
            return [
                f"It can abandon the best arm for ever: after {rewards} of {unlucky:g}, an arm is never pulled "
                f"again while another holds a mean of {rounded(float(mean), 4):g}. "
                "Past its horizon, regret then grows linearly."
            ]
    return ["It came back to an unlucky arm in every probe, so it does not seem to abandon one for ever."]
