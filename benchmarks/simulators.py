"""Users' simulators: what the interpreter costs, and how a search compares with stock DEAP."""

import math
import runpy
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
from common import EXAMPLES, best_time, header, row, true_score
from convergence import constant, stock_evolution
from deap import gp

import formulasmith

STEPS = 2000


def bandit(choose, options):
    """Return a bandit's episode function. It does almost nothing between decisions: an interpreter's worst case."""

    def episode(formula, rng):
        chances, draws = rng.random(options), rng.random(STEPS)
        mean, n, earned = np.full(options, 0.5), np.ones(options), 0.0
        for t in range(STEPS):
            arm = choose(formula, mean, n, t + 2)
            n[arm] += 1
            mean[arm] += ((draws[t] < chances[arm]) - mean[arm]) / n[arm]
            earned += chances[arm]
        return earned

    return episode


def dispatcher(choose, options):
    """Return an episode function that sends each job to one of `options` servers, and returns the mean wait."""

    def episode(formula, rng):
        speeds, sizes = rng.uniform(0.5, 2, options), rng.exponential(options, STEPS)
        work, waited = np.zeros(options), 0.0
        for size in sizes:
            server = choose(formula, work, speeds, size)
            work[server] += size / speeds[server]
            waited += work[server]
            for other in range(options):
                work[other] = max(work[other] - 1, 0.0)
        return waited / STEPS

    return episode


def ask(formula, a, b, c):
    return formula.best(a, b, c)


def written_in(value):
    """Return two choosers with the formula `value` written in, for numba to compile: a loop, and one on arrays."""
    value = numba.njit(inline="always", error_model="numpy")(value)

    def in_a_loop(_, a, b, c):
        best, chosen = -math.inf, 0
        for option in range(len(a)):
            found = value(a[option], b[option], c)
            if found > best:
                best, chosen = found, option
        return chosen

    return in_a_loop, lambda _, a, b, c: np.argmax(value(a, b, c))


CASES = {
    "bandit": (
        bandit,
        "a + sqrt(log(c)/b) - 0.3/sqrt(b)",
        lambda a, b, c: a + np.sqrt(np.log(c) / b) - 0.3 / np.sqrt(b),
    ),
    "dispatcher": (dispatcher, "-a*(b + 0.5) - c/b*1.5", lambda a, b, c: -a * (b + 0.5) - c / b * 1.5),
}


def compiled_simulators():
    """Time a decision through our interpreter against the same simulator with the formula compiled in."""
    header("simulator", "options", "`score`, ns a decision", "written in", "ratio")
    for name, (make, text, value) in CASES.items():
        assert formulasmith.parse(text).size == 12
        for options in (8, 64, 1000):
            simulator = formulasmith.Simulator(
                make(ask, options), variables=["a", "b", "c"], maximise="score"
            )
            task, count = formulasmith.problem(simulator), 32_000 // (options + 20)
            assert "compiled with" in task.notes[0], task.notes
            ours = best_time(lambda: formulasmith.score(task, text, episodes=count, workers=1))  # noqa: B023
            theirs = min(
                best_time(_plain(make(numba.njit(error_model="numpy")(choose), options), count))
                for choose in written_in(value)
            )
            each = 1e9 / (count * STEPS)
            row(name, f"{options:,}", f"{ours * each:,.0f}", f"{theirs * each:,.0f}", f"{ours / theirs:.2f}")


def _plain(episode, count):
    episode = numba.njit(error_model="numpy")(episode)

    @numba.njit
    def mean(rng):
        return sum([episode(0, rng) for _ in range(count)]) / count

    return lambda: mean(np.random.default_rng(0))


class _OfArrays:
    """Gives a NumPy function the `best` method that a simulator calls on its formula."""

    def __init__(self, function):
        self.function = function

    def best(self, *arguments):
        values = np.broadcast_to(self.function(*arguments), np.broadcast(*arguments).shape)
        return int(np.nan_to_num(values, nan=-np.inf).argmax())


def _stock_deap(simulator, episodes, seed, seconds):
    """Search with stock DEAP, scoring trees in NumPy on common random numbers. Return the best tree's text."""
    primitives = gp.PrimitiveSet("index", len(simulator.variables))
    primitives.renameArguments(**{f"ARG{place}": name for place, name in enumerate(simulator.variables)})
    for name, function in NUMPY_OPERATORS.items():
        primitives.addPrimitive(function, function.nin, name)
    primitives.addEphemeralConstant("constant", constant)
    best = None, math.inf
    for tree in stock_evolution(primitives, seed, seconds):
        formula = _OfArrays(gp.compile(tree, primitives))
        with np.errstate(all="ignore"):
            loss = np.mean([simulator.episode(formula, np.random.default_rng(e)) for e in range(episodes)])
        tree.fitness.values = (loss,)
        best = min(best, (str(tree), loss), key=lambda pair: pair[1])
    return f"{best[0]}; add(x, y) = x + y; sub(x, y) = x - y; mul(x, y) = x*y; div(x, y) = x/y"


NUMPY_OPERATORS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "min": np.minimum},
    **{"max": np.maximum, "sqrt": np.sqrt, "log": np.log, "exp": np.exp, "neg": np.negative, "abs": np.abs},
}


def simulators_against_deap(seconds=100, seed=0):
    """Compare the formulas that `discover` and stock DEAP find, on one core each, with no baselines to start from."""
    header(
        "simulator", f"stock DEAP after {seconds} s", f"`discover` with `time={seconds // 10}`", "which took"
    )
    with tempfile.TemporaryDirectory() as folder:
        files = {formulasmith.init(Path(folder, "jobs.py")): 50, EXAMPLES / "bin_packing.py": 1}
        for path, episodes in files.items():
            names = runpy.run_path(path)
            simulator = formulasmith.Simulator(
                names["episode"], variables=names["variables"], minimise="loss"
            )
            task = formulasmith.problem(simulator)
            options = {"time": seconds / 10, "seed": seed, "workers": 1, "progress": False}
            run = formulasmith.discover(task, out=Path(folder, path.stem), **options)
            theirs = _stock_deap(simulator, episodes, seed, seconds)
            scores = [true_score(task, formula, 1, workers=1) for formula in (theirs, run.best)]
            row(
                path.name, *(f"{s.value:.4g} ± {s.stderr:.1g}" for s in scores), f"{run.record.seconds:.0f} s"
            )


FOUND = {
    "bin_packing": "(0.006*sqrt(here)*(room + there) - min(rest, sqrt(there + 0.5)))/room",
    "linear_bandit": "mean + max(sd, 0.15)/0.5",
    "acquisition": "cdf*sqrt(sd) + 0.05*sd*left",
    "simpy_queue": "0.9*speed - 0.97*queue/size**2",
    "mountain_car": "push*(velocity - 8e-06*push)",
}
"""Formulas that searches found for the examples. They are only timed here, and no search starts from them."""


def example_simulators(seconds=8):
    """Time each example through `score`, and in a plain Python loop with the exported class."""
    header("example", "`score`", "µs an episode", "the export in a plain loop", "µs an episode")
    for name, text in FOUND.items():
        task, episode = (
            formulasmith.problem(EXAMPLES / f"{name}.py"),
            runpy.run_path(EXAMPLES / f"{name}.py")["episode"],
        )
        began = time.perf_counter()
        found = true_score(task, text, 2, workers=1)
        ours = (time.perf_counter() - began) / found.episodes
        with tempfile.TemporaryDirectory() as folder:
            formulasmith.export(task, text, out=Path(folder, "policy.py"))
            policy = runpy.run_path(Path(folder, "policy.py"))["Policy"]()
        scores, rng, began = [], np.random.default_rng(0), time.perf_counter()
        while time.perf_counter() - began < seconds:
            scores.append(episode(policy, rng))
        plain = f"{np.mean(scores):.4g} ± {np.std(scores, ddof=1) / math.sqrt(len(scores)):.2g}"
        row(
            name,
            f"{found.value:.4g} ± {found.stderr:.2g}",
            f"{1e6 * ours:,.0f}",
            plain,
            f"{1e6 * seconds / len(scores):,.0f}",
        )
