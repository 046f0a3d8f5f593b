"""Rank 1's true score after a default search, on the problems that have a target.

python benchmarks/quality.py [--seeds 5] [--seconds S] [CASE ...]
"""

import argparse
import tempfile
import time

from common import header, row, true_score

import formulasmith

# Problem, its settings, seconds, the largest size, and the target.
CASES = {
    "horizon-10": ("bernoulli", {"horizon": 10}, 30, 20, 0.7177),
    "horizon-100": ("bernoulli", {}, 60, 20, 1.802),
    "horizon-1000": ("bernoulli", {"horizon": 1000}, 300, 20, 3.87),
    "ten-arms": ("bernoulli", {"arms": 10, "horizon": 1000}, 300, 20, 16.4),
    "batches": (
        "bernoulli",
        {"arms": 10, "horizon": 10_000, "prior": "uniform(0.02, 0.05)", "batch": 1000},
        60,
        20,
        46,
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seconds", type=float)
    given = parser.parse_args()
    header("case", "seed", "seconds", "generations", "score", "target", "met", "rank 1")
    for case in given.cases:
        name, settings, seconds, max_size, target = CASES[case]
        task = formulasmith.problem(name, **settings)
        for seed in range(given.seeds):
            with tempfile.TemporaryDirectory() as folder:
                started = time.monotonic()
                options = {"time": given.seconds or seconds, "max_size": max_size, "seed": seed}
                run = formulasmith.discover(task, out=folder, progress=False, **options)
                took = time.monotonic() - started
            found = true_score(task, run.best)
            met = found.value <= target if task.lower_is_better else found.value >= target
            value = f"{found.value:.5g} ± {found.stderr:.2g}"
            row(
                case,
                seed,
                f"{took:.0f}",
                run.report.generations,
                value,
                target,
                "yes" if met else "no",
                f"`{run.best}`",
            )
