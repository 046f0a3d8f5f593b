"""What each part of the search is worth: the true regret that it reaches on one core with that part removed.

python benchmarks/ablation.py [--seconds 15] [--seeds 4] [VARIANT ...]
"""

import argparse
import multiprocessing
import statistics
import time
from unittest import mock

from common import header, row, true_score

import formulasmith
from formulasmith.evaluate.bandit.problem import Bandit
from formulasmith.evaluate.core.capabilities import ExactScorer
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.search import breeding, evolution, racing, scales, variation
from formulasmith.search.checkpoint import Checkpoint
from formulasmith.search.settings import Settings


def scaled(**changes):
    return mock.patch.dict(
        scales.SCALES, {limit: scale._replace(**changes) for limit, scale in scales.SCALES.items()}
    )


VARIANTS = {
    "default": lambda: mock.patch.dict(variation.MOVES),
    "one-island": lambda: scaled(islands=1),
    "no-cma": lambda: scaled(tuning_share=0),
    "no-seeding": lambda: scaled(seeding_trees=0),
    "no-memory": lambda: mock.patch.object(breeding, "REMEMBERED", 0),
    "no-racing": lambda: mock.patch.object(racing, "GROWTH", 1 << 30),
    "no-grafts": lambda: mock.patch.dict(variation.MOVES, graft=0, freeze=0),
    "no-exact": lambda: mock.patch.object(Bandit, "exact", ExactScorer()),
    "plain-regret": lambda: mock.patch.object(Bandit, "posterior", (0, 0.0, 1.0)),
}


def search(variant, horizon, seed, seconds):
    task = formulasmith.problem("bernoulli", horizon=horizon)
    true_score(task, "mean", 0.01)
    with VARIANTS[variant](), Scorer(task, workers=1) as scorer:
        state = evolution.Evolution(scorer, Settings(seed=seed), Checkpoint())
        state.step()  # it may compile
        started = time.process_time()
        while time.process_time() - started < seconds:
            state.step()
    return true_score(task, state.best.formula, 0.3, workers=1).value


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--seeds", type=int, default=4)
    given = parser.parse_args()
    header("variant", "horizon 100", "horizon 1000")
    with multiprocessing.get_context("spawn").Pool() as pool:
        for name in given.variants:
            cells = []
            for horizon in (100, 1000):
                found = pool.starmap(
                    search, [(name, horizon, seed, given.seconds) for seed in range(given.seeds)]
                )
                cells.append(
                    f"{statistics.mean(found):.3f} ± {statistics.stdev(found) / len(found) ** 0.5:.3f}"
                )
            row(name, *cells)
