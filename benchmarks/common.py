"""What the benchmarks share."""

import os
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
EXAMPLES = Path(__file__).parent.parent / "examples"


def best_time(function, repeats=5):
    """Return the seconds taken by the quickest of `repeats` calls, after a warm-up call that may compile."""
    function()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def true_score(task, formula, seconds=3.0, workers=None):
    """Score a formula exactly where that is quick, and otherwise on many episodes that no search has seen."""
    import formulasmith

    if task.exact.cost < 0.1:
        return formulasmith.score(task, formula, exact=True)[0]
    episodes = min(int(seconds / task.cost()), 2_000_000)
    return formulasmith.score(
        task, formula, episodes=episodes, split="test", seed=987654321, workers=workers
    )[0]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    row(*names)
    row(*["---"] * len(names))
