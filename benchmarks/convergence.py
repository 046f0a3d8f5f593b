"""True regret against time on `bernoulli`: our three methods, and stock DEAP with lambdify and NumPy.

python benchmarks/convergence.py [--seeds 3] [--deap-seconds 300] [METHOD ...]

Each search runs on one core. At each time, the formula that the search then thinks best is scored exactly.
"""

import argparse
import operator
import random
import statistics
import time
import warnings

import numpy as np
import sympy
from common import header, row
from deap import algorithms, base, creator, gp, tools

import formulasmith
from formulasmith.evaluate.core.workers import Threads
from formulasmith.search.checkpoint import Checkpoint
from formulasmith.search.evolution import Evolution
from formulasmith.search.settings import Settings

TIMES = (1, 3, 10, 30, 100, 300)
TASK = formulasmith.problem("bernoulli")
NAMES = ("mean", "std", "n", "t", "left", "total")


def ours(method, seed, seconds):
    """Run one of our search methods, and yield the processor time and the best formula after each generation."""
    with Threads(TASK, 1) as workers:
        settings = Settings(method=method, seed=seed, max_size=7 if method == "exhaustive" else 20)
        search = Evolution(TASK, settings, workers, Checkpoint())
        started = time.process_time()
        while time.process_time() - started < seconds and not search.exhausted:
            search.step()
            yield time.process_time() - started, search.best.formula


def numpy_regret(function, rng, episodes=1000):
    """Return the mean regret of an index function on two Bernoulli arms over 100 pulls, or 1e9 if it is not finite."""
    means = rng.random((2, episodes))
    n, total = np.ones_like(means), 1.0 * (rng.random(means.shape) < means)
    for t in range(2, 100):
        mean = total / n
        index = function(mean, np.sqrt(mean - mean * mean), n, float(t), 100.0 - t, total) + 0 * n
        if np.iscomplexobj(index) or not np.isfinite(index).all():
            return 1e9
        second = np.where(index[0] == index[1], rng.random(episodes) < 0.5, index[1] > index[0])
        pulled = np.array([~second, second])
        n, total = n + pulled, total + (pulled & (rng.random(episodes) < means))
    return (n * (means.max(0) - means)).sum(0).mean()


creator.create("Regret", base.Fitness, weights=(-1.0,))
creator.create("Tree", gp.PrimitiveTree, fitness=creator.Regret)
OPERATORS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "Min": sympy.Min,
    "Max": sympy.Max,
}
FUNCTIONS = {"sqrt": sympy.sqrt, "log": sympy.log, "neg": operator.neg, "Abs": sympy.Abs}
PRIMITIVES = gp.PrimitiveSet("index", len(NAMES))
for arity, named in ((2, OPERATORS), (1, FUNCTIONS)):
    for label, function in named.items():
        PRIMITIVES.addPrimitive(function, arity, label)


def constant():
    return round(random.lognormvariate(0, 1), 2)


PRIMITIVES.addEphemeralConstant("constant", constant)


def stock_evolution(primitives, seed, seconds):
    """Run the genetic programming of DEAP's tutorial, and yield each tree for the caller to set its fitness."""
    random.seed(seed)
    toolbox = base.Toolbox()
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register(
        "mutate", gp.mutUniform, expr=lambda pset, type_: gp.genFull(pset, 0, 2), pset=primitives
    )
    for name in ("mate", "mutate"):
        toolbox.decorate(name, gp.staticLimit(len, 20))
    population, started = (
        [creator.Tree(gp.genHalfAndHalf(primitives, 1, 3)) for _ in range(300)],
        time.process_time(),
    )
    while True:
        for tree in (tree for tree in population if not tree.fitness.valid):
            if time.process_time() - started > seconds:
                return
            yield tree
        population = algorithms.varAnd(tools.selTournament(population, 300, 3), toolbox, 0.5, 0.2)


def stock_deap(_, seed, seconds):
    """Search with stock DEAP on the same 1,000 episodes for every tree. Yield the time and each new best formula."""
    symbols, started, least = sympy.symbols(NAMES, real=True), time.process_time(), 1e9
    for tree in stock_evolution(PRIMITIVES, seed, seconds):
        try:
            expr = gp.compile(tree, PRIMITIVES)(*symbols)
            tree.fitness.values = (numpy_regret(sympy.lambdify(symbols, expr), np.random.default_rng(seed)),)
            if tree.fitness.values[0] < least:
                found, least = formulasmith.Formula.from_sympy(expr), tree.fitness.values[0]
                yield time.process_time() - started, found
        except ArithmeticError, ValueError, TypeError, KeyError, NameError:
            tree.fitness.values = (1e9,)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["evolution", "exhaustive", "random", "deap"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--deap-seconds", type=float, default=300)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    list(ours("evolution", 0, 0.1))  # This warm-up may compile.
    header("method", *(f"{seconds} s" for seconds in TIMES))
    for method in given.methods:
        search, limit = (stock_deap, given.deap_seconds) if method == "deap" else (ours, given.seconds)
        histories, cells = [list(search(method, seed, limit)) for seed in range(given.seeds)], []
        for seconds in TIMES:
            best = [[formula for when, formula in history if when <= seconds][-1:] for history in histories]
            regrets = [formulasmith.score(TASK, found, exact=True)[0].value for found in best if found]
            cells.append(f"{statistics.median(regrets):.3f}" if regrets and seconds <= limit else "")
        row(method, *cells)
