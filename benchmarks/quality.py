"""Rank 1's true score after a default search, on the problems that have a target.

python benchmarks/quality.py [--seeds 5] [--seconds S] [CASE ...]
"""

import argparse
import runpy
import tempfile
import time

from common import EXAMPLES, header, row, true_score

import formulasmith
from formulasmith.evaluate.core.episodes import Episodes


def uniform_bin_packing():
    """Return the bin-packing example with a capacity of 150 and 500 items of uniform sizes from 20 to 100."""
    example = runpy.run_path(EXAMPLES / "bin_packing.py")
    example["episode"].__globals__.update(CAPACITY=150, items=lambda rng: rng.integers(20, 101, 500))
    declared = {name: example[name] for name in ("variables", "minimise", "baselines")}
    return formulasmith.Simulator(example["episode"], **declared)


# Each case has a problem, its settings, the seconds to search, the largest formula size and the target score.
# A target of None means the best baseline's score.
CASES = {
    "horizon-10": ("bernoulli", {"horizon": 10}, 30, 20, 0.7177),
    "horizon-100": ("bernoulli", {}, 60, 20, 1.802),
    "horizon-1000": ("bernoulli", {"horizon": 1000}, 300, 20, 3.87),
    "ten-arms": ("bernoulli", {"arms": 10, "horizon": 1000}, 300, 20, 16.4),
    "ten-arms-no-opening": ("bernoulli", {"arms": 10, "horizon": 1000, "opening": False}, 300, 20, 15.5),
    "ten-gaussian-arms": ("gaussian", {"arms": 10, "horizon": 1000}, 300, 20, None),
    "batches": (
        "bernoulli",
        {"arms": 10, "horizon": 10_000, "prior": "uniform(0.02, 0.05)", "batch": 1000},
        60,
        20,
        46,
    ),
    "integrator-5": ("double-integrator", {"budget": 5}, 60, 20, 5.610),
    "integrator-20": ("double-integrator", {"budget": 20}, 60, 20, 5.679),
    "hiv": ("hiv", {"budget": 10}, 300, 20, 3.5e9),
    "function-search": ("function-search", {}, 60, 20, 0),
    "random-mdp": ("random-mdp", {}, 300, 20, None),
    "grid": ("grid", {"prior": "flat"}, 300, 20, 1.25),
    "double-loop": ("double-loop", {"prior": "flat"}, 600, 20, 2.95),
    "chain": ("chain", {"prior": "flat"}, 600, 20, 39),
    "bin-packing": (EXAMPLES / "bin_packing.py", {}, 240, 20, 0.40),
    "bin-packing-uniform": (uniform_bin_packing(), {}, 240, 20, 2.7),
    "linear-bandit": (EXAMPLES / "linear_bandit.py", {}, 240, 20, 26.2),
    "acquisition": (EXAMPLES / "acquisition.py", {}, 60, 20, None),
    "queue": (EXAMPLES / "simpy_queue.py", {}, 60, 20, None),
    "mountain-car": (EXAMPLES / "mountain_car.py", {}, 60, 20, None),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float)
    given = parser.parse_args()
    header(
        "case",
        "seed",
        "seconds",
        "generations",
        "score",
        "target",
        "met",
        "against the best baseline",
        "rank 1",
        "recommended",
    )
    for case in given.cases:
        name, settings, seconds, max_size, target = CASES[case]
        task = formulasmith.problem(name, **settings)
        for seed in range(given.first_seed, given.first_seed + given.seeds):
            with tempfile.TemporaryDirectory() as folder:
                started = time.monotonic()
                options = {"time": given.seconds or seconds, "max_size": max_size, "seed": seed}
                run = formulasmith.discover(task, out=folder, progress=False, **options)
                took = time.monotonic() - started
            found = true_score(task, run.best, 6)
            if CASES[case][-1] is None:
                target = round(true_score(task, run.baselines[0].formula, 6).value, 4)
            met = found.value <= target if task.objective.minimise else found.value >= target
            value = f"{found.value:.5g} ± {found.stderr:.2g}"
            gap, baseline = run.formulas[0].difference, run.baselines[0].formula.partition("(")[0]
            against = f"{gap.value:+.3g} ± {gap.stderr:.2g} ({baseline})"
            if name == "hiv":
                starts = formulasmith.problem(task, initial="perturbed")
                returns = starts.play(
                    [task.policy(run.best)], Episodes(0, "all", 0, 20), "double", False
                ).values
                against += f"; over 1e9 from {(returns > 1e9).sum()} of 20 perturbed starts"
            row(
                case,
                seed,
                f"{took:.0f}",
                run.report.generations,
                value,
                target,
                "yes" if met else "no",
                against,
                f"`{run.best}`",
                f"`{run.recommended}`, {run.recommended.size} nodes, {true_score(task, run.recommended, 4).value:.5g}",
            )
