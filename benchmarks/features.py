"""The time and memory that whole features take, through the command line and through Python."""

import contextlib
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
import time
from unittest import mock

import numpy as np
from common import best_time, header, row

import formulasmith


@contextlib.contextmanager
def in_scratch_folder():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def command(*words):
    """Run a formulasmith command, and return its wall-clock seconds and peak megabytes."""
    started = time.perf_counter()
    # The command runs through a shell, so that it does not inherit this process's peak memory.
    script = f'"{sys.executable}" -c "$0" "$@"; exit $?'
    measured = (
        "import resource, subprocess, sys; subprocess.run([sys.executable, "
        "'-m', 'formulasmith', *sys.argv[1:]], check=True, "
        "stdout=subprocess.DEVNULL); u = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(u.ru_maxrss)"
    )
    printed = subprocess.run(
        ["sh", "-c", script, measured, *map(str, words)], capture_output=True, text=True, check=True
    ).stdout.split()
    return time.perf_counter() - started, int(printed[0]) / 1024


def both_ways(name, *given, **options):
    """Print a row that times a command, and the Python function of the same name once its kernels are loaded."""
    words = [name, *given, *(word for key, value in options.items() for word in (f"--{key}", value))]
    words = [word for word in words if word is not True]
    quiet = {"progress": False} if name == "tune" else {}
    started = time.perf_counter()
    getattr(formulasmith, name)(*given, **options, **quiet)
    if (in_python := time.perf_counter() - started) < 5:
        in_python = best_time(lambda: getattr(formulasmith, name)(*given, **options, **quiet), 1)
    seconds, megabytes = command(*words)
    row(f"`{shlex.join(map(str, words))}`", f"{seconds:.2f}", f"{megabytes:.0f}", f"{in_python:.3f}")


def commands():
    header("command", "command line, s", "peak MB", "Python, s")
    with in_scratch_folder():
        formulasmith.discover("bernoulli", time=15, out="run", progress=False)
        for name in ("hiv", "random-mdp", "function-search"):
            formulasmith.score(name, "0", episodes=2)  # This warm-up may compile.
        seconds, megabytes = command("--help")
        row("`--help`", f"{seconds:.2f}", f"{megabytes:.0f}", "")
        both_ways("problems")
        both_ways("problems", "hiv")
        both_ways("score", "bernoulli", "ucb1", episodes=1000)
        both_ways("score", "bernoulli", "ucb1", exact=True)
        both_ways("score", "bernoulli", "ucb1", horizon=500, exact=True)
        both_ways("score", "bernoulli", "thompson", arms=100, horizon=10_000)
        both_ways("score", "hiv", "optimistic", budget=100)
        both_ways("score", "random-mdp", "r-max")
        both_ways("tune", "bernoulli", "mean+c/n")
        both_ways("tune", "bernoulli", "power-1", method="eda")
        both_ways("tune", "gaussian", "ucb1", arms=100, horizon=10_000)
        for name in ("show", "export", "inspect", "stress", "report"):
            both_ways(name, "run")
        for name in ("inspect", "stress", "report"):
            both_ways(name, "bernoulli", "mean+2/n", arms=100, horizon=10_000)
        for name in ("score", "inspect", "stress", "report"):
            both_ways(name, "bernoulli", "4*(z-share)", arms=5, periods=14)
        for name in ("stress", "report"):
            both_ways(name, "bernoulli", "4*(z-share)", arms=50, periods=1000)
        for name in ("inspect", "stress", "report"):
            both_ways(name, "hiv", "E/T1", budget=50)
            both_ways(name, "random-mdp", "Q_opt(60)", states=100)


def first_runs():
    """Time each command with an empty kernel cache and then again, to show the wait for compilation."""
    header("command", "first run, s", "second run", "the wait")
    for words in (
        "score bernoulli ucb1",
        "discover bernoulli --generations 1",
        "discover bernoulli --periods 14 --generations 1",
        "score double-integrator optimistic",
        "score chain greedy",
    ):
        with in_scratch_folder(), mock.patch.dict(os.environ, FORMULASMITH_CACHE="cache"):
            first, second = (command(*words.split())[0] for _ in range(2))
        row(f"`{words}`", f"{first:.1f}", f"{second:.1f}", f"{first - second:.1f}")


def scaling():
    """Time `score` at one size and at ten times that size, without its start-up time."""
    header("size", "s", "s at ten times", "work grows", "time grows", "MB", "MB at ten times")
    cases = {
        "episodes": ("bernoulli ucb1 --horizon 1000 --episodes {}", 1_000_000, 10),
        "horizon": ("bernoulli ucb1 --episodes 16384 --horizon {}", 100_000, 10),
        "arms": ("bernoulli ucb1 --episodes 1024 --horizon 20000 --arms {}", 100, 10),
        "batch": ("bernoulli ucb1 --episodes 8192 --horizon 100000 --batch {}", 1000, 1),
        "planning budget": (
            "double-integrator optimistic --initial random --episodes 1024 --budget {}",
            1000,
            10,
        ),
        "periods": ("bernoulli z --episodes 400000 --arms 5 --periods {}", 100, 10),
        "MCTS budget": ("function-search uct --episodes 1000 --budget {}", 2000, 10),
        "MDP horizon": ("grid greedy --episodes 400 --horizon {}", 10_000, 10),
        "MDP states": ("random-mdp r-max --episodes 200 --states {}", 50, 100),
    }
    for label, (words, size, work) in cases.items():
        starting = ["score", *words.format(2).replace("--episodes", "--seed").split(), "--episodes", 2]
        start = min(command(*starting)[0] for _ in range(2))
        small, large = (command("score", *words.format(n).split()) for n in (size, 10 * size))
        times = [f"{small[0] - start:.1f}", f"{large[0] - start:.1f}"]
        growth = f"{(large[0] - start) / (small[0] - start):.0f}×"
        row(f"{label} {size:,}", *times, f"{work}×", growth, f"{small[1]:.0f}", f"{large[1]:.0f}")


def deployment():
    """Time one decision of an exported policy, and `score` on large raw logs."""
    header("what", "figure")
    with in_scratch_folder():
        formulasmith.export(
            "bernoulli", "mean + sqrt(0.01*log(left)/(n + pending)) + std/n", horizon=10**5, out="policy.py"
        )
        exported = runpy.run_path("policy.py")
    policy, rewards = exported["Policy"](10), (np.random.default_rng(0).random(20_000) < 0.3).tolist()
    each = best_time(lambda: [policy.update(policy.select(), reward) for reward in rewards]) / len(rewards)
    row("An exported policy's `select` and `update`, ten arms, 16 nodes", f"{1e6 * each:.1f} µs")
    with in_scratch_folder():
        rng = np.random.default_rng(0)
        for rows in (1_000_000, 10_000_000):
            with open("log.csv", "w") as file:
                file.write("visitor,test,arm,revenue\n")
                for start in range(0, rows, 100_000):
                    columns = (
                        rng.integers(500, size=100_000),
                        rng.integers(4, size=100_000),
                        rng.lognormal(3, 1, 100_000) * (rng.random(100_000) < 0.05),
                    )
                    lines = enumerate(zip(*(column.tolist() for column in columns), strict=True), start)
                    file.writelines(
                        f"{visitor},test-{test},{'ABCD'[arm]},{amount:.2f}\n"
                        for visitor, (test, arm, amount) in lines
                    )
            seconds, megabytes = command("score", "log.csv", "greedy", "--horizon", 100)
            row(f"`score` on a raw log of {rows:,} rows", f"{seconds:.1f} s, {megabytes:.0f} MB")


def enumeration():
    header("command", "s", "peak MB")
    grammar = (
        "--variables mean,std,n,t --operators +,-,*,/,min,max,sqrt,log,abs,neg,inv --constants 1,2,3,5,7"
    )
    with in_scratch_folder():
        words = f"discover bernoulli --method exhaustive --max-size 7 {grammar} --generations 7"
        row(f"`{words}`", *(f"{figure:.0f}" for figure in command(*words.split())))


def memory():
    """Compare the peak memory of a search with that of one ten times as long."""
    header("seconds asked for", "taken", "peak MB")
    with in_scratch_folder():
        for asked in (30, 300):
            seconds, megabytes = command("discover", "bernoulli", "--time", asked)
            row(asked, f"{seconds:.0f}", f"{megabytes:.0f}")
