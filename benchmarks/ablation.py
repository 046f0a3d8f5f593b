"""What each part of the search is worth: the true score that a search reaches with that part removed or changed.

python benchmarks/ablation.py [--seconds 100] [--seeds 8] [--problems A,B] [VARIANT ...]

Each search runs on one core, for that many seconds of processor time, and the cores run searches side by side.
A line of JSON for each is added to `--log`, and searches that are already there are not run again.
"""

import argparse
import json
import multiprocessing
import statistics
import time
from pathlib import Path
from unittest import mock

from common import EXAMPLES, header, row, true_score

import formulasmith
from formulasmith.evaluate.core.workers import Threads
from formulasmith.search import evolution, population, racing, scales, state, variation, warming
from formulasmith.search.checkpoint import Checkpoint
from formulasmith.search.settings import Settings

PROBLEMS = {
    "bandit": ("bernoulli", {}),
    "long-bandit": ("bernoulli", {"horizon": 1000}),
    "clicks": ("bernoulli", {"arms": "2..8", "horizon": 10_000, "prior": "beta(12, 900)"}),
    "ten-arms": ("bernoulli", {"arms": 10, "horizon": 1000, "opening": False}),
    "gaussian": ("gaussian", {"arms": 10, "horizon": 1000}),
    "planner": ("double-integrator", {}),
    "mdp": ("random-mdp", {}),
    "simulator": (EXAMPLES / "linear_bandit.py", {}),
}
SHORT = 12


def scaled(**changes):
    """Return a patch that applies these changes to every entry of `scales.SCALES`."""
    return mock.patch.dict(
        scales.SCALES, {limit: scale._replace(**changes) for limit, scale in scales.SCALES.items()}
    )


VARIANTS = {
    "default": lambda: scaled(),
    "one-island": lambda: scaled(islands=1),
    "no-seeding": lambda: mock.patch.object(evolution, "SEEDING_SHARE", 0),
    "no-baselines": lambda: mock.patch.object(evolution, "baseline_candidates", lambda *_: ()),
    "no-memory": lambda: mock.patch.object(state, "REMEMBERED", 0),
    "no-racing": lambda: mock.patch.object(racing, "GROWTH", 1 << 30),
    "no-grafts": lambda: mock.patch.dict(variation.MOVES, graft=0, freeze=0),
    "no-unfolding": lambda: mock.patch.dict(variation.MOVES, unfold=0),
    "no-crossover": lambda: mock.patch.dict(variation.MOVES, crossover=0),
    "all-fronts": lambda: mock.patch.object(population, "CONTESTED_FRONTS", 100),
}
SETTINGS = {
    "width-1": {"width": 1},
    "width-32": {"width": 32},
    "counts-only": {"variables": "mean,std,n,t,left,total"},
    "with-posterior": {"variables": "mean,std,n,t,left,total,post_mean,post_std"},
    "with-best-other": {"variables": "mean,std,n,t,left,total,post_mean,post_std,best_other"},
    "no-bonus": {"forbid": "Q_bonus,V_bonus"},
}
"""Variants that change settings and patch nothing. The last four suit one kind of problem, and run only when named."""


def search(case):
    """Run one search, and return its log entry: the true scores of its best formula and of its best short one."""
    variant, problem, seed, seconds = case
    name, options = PROBLEMS[problem]
    task = formulasmith.problem(name, **options)
    warming.load_kernels(task)
    settings = Settings(seed=seed, **SETTINGS.get(variant, {}))
    # A user's simulator runs in a process of its own, whose time only the wall clock sees.
    clock = time.process_time if task.batching.noise is None else time.monotonic
    with VARIANTS.get(variant, scaled)(), Threads(task, 1) as workers:
        started, going = clock(), evolution.Evolution(task, settings, workers, Checkpoint())
        while clock() - started < seconds:
            going.step()
        going.pause()
    members = going.population.members
    found = {"best": members[0].formula, "short": next(m.formula for m in members if m.formula.size <= SHORT)}
    scores = {formula: true_score(task, formula, 0.6, workers=1).value for formula in set(found.values())}
    result = {key: scores[formula] for key, formula in found.items()}
    texts = {f"{key} formula": str(formula) for key, formula in found.items()}
    return {"case": case, **result, "candidates": going.state.candidates, **texts}


def summary(values):
    error = statistics.stdev(values) / len(values) ** 0.5 if values[1:] else 0
    return f"{statistics.mean(values):.4g} ± {error:.2g}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=[*VARIANTS, "width-1", "width-32"])
    parser.add_argument("--seconds", type=float, default=100)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--problems", type=lambda text: text.split(","), default=list(PROBLEMS))
    parser.add_argument("--log", type=Path, default=Path("ablation.jsonl"))
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    given.log.touch()
    done = {tuple(entry["case"]): entry for entry in map(json.loads, given.log.read_text().splitlines())}
    cases = [
        (v, p, seed, given.seconds)
        for seed in range(given.seeds)
        for p in given.problems
        for v in given.variants
    ]
    with multiprocessing.get_context("spawn").Pool(given.workers) as pool, given.log.open("a") as log:
        for entry in pool.imap_unordered(search, [case for case in cases if case not in done]):
            done[tuple(entry["case"])] = entry
            print(json.dumps(entry), file=log, flush=True)
    for key, title in (("best", "the best formula"), ("short", f"the best of at most {SHORT} nodes")):
        header(title, *given.problems)
        for variant in given.variants:
            each = [[done[case][key] for case in cases if case[:2] == (variant, p)] for p in given.problems]
            row(variant, *map(summary, each))
        print()
