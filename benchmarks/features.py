"""Whole features, through the command line and through Python."""

import contextlib
import os
import runpy
import subprocess
import sys
import tempfile
import time
from unittest import mock

import numpy as np
from common import best_time, header, row

import formulasmith
from formulasmith.evaluate.bandit import exact
from formulasmith.evaluate.bandit import task as bandit_task
from formulasmith.evaluate.mdp import simulator as mdp_simulator
from formulasmith.evaluate.planning import best_first
from formulasmith.evaluate.scorer import Scorer
from formulasmith.grammar import fingerprint
from formulasmith.search.checkpoint import Checkpoint
from formulasmith.search.evolution import Evolution
from formulasmith.search.settings import Settings


@contextlib.contextmanager
def in_scratch_folder():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def command(*words):
    """Wall seconds, peak megabytes and CPU seconds."""
    started = time.perf_counter()
    # Through a shell, so that the child's peak memory does not start at this process's.
    script = f'"{sys.executable}" -c "$0" "$@"; exit $?'
    measured = (
        "import resource, subprocess, sys; subprocess.run([sys.executable, "
        "'-m', 'formulasmith', *sys.argv[1:]], check=True, "
        "stdout=subprocess.DEVNULL); u = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(u.ru_maxrss, u.ru_utime + u.ru_stime)"
    )
    printed = subprocess.run(
        ["sh", "-c", script, measured, *map(str, words)], capture_output=True, text=True, check=True
    ).stdout.split()
    return time.perf_counter() - started, int(printed[0]) / 1024, float(printed[1])


def commands():
    header("command", "command line, s", "peak MB", "Python, warm, s")
    with in_scratch_folder():
        run = formulasmith.discover("bernoulli", time=15, out="run", progress=False)
        cases = {
            "--help": None,
            "score bernoulli ucb1 --episodes 1000": lambda: formulasmith.score(
                "bernoulli", "ucb1", episodes=1000
            ),
            "score bernoulli ucb1 --exact": lambda: formulasmith.score("bernoulli", "ucb1", exact=True),
            "score bernoulli thompson --arms 100 --horizon 10000": lambda: formulasmith.score(
                "bernoulli", "thompson", arms=100, horizon=10_000
            ),
            "score hiv optimistic --budget 100": lambda: formulasmith.score("hiv", "optimistic", budget=100),
            "score random-mdp r-max": lambda: formulasmith.score("random-mdp", "r-max"),
            "tune bernoulli mean+c/n": lambda: formulasmith.tune("bernoulli", "mean + c/n", progress=False),
            "tune bernoulli power-1 --method eda": lambda: formulasmith.tune(
                "bernoulli", "power-1", method="eda", progress=False
            ),
            "show run": lambda: str(formulasmith.show("run")),
            "export run": lambda: formulasmith.export(run),
            "inspect run": lambda: formulasmith.inspect(run),
            "stress run": lambda: formulasmith.stress(run),
            "report run": lambda: formulasmith.report(run),
        }
        for words, call in cases.items():
            in_python = f"{best_time(call, 1):.3f}" if call else ""
            seconds, megabytes, _ = command(*words.split())
            row(f"`{words}`", f"{seconds:.2f}", f"{megabytes:.0f}", in_python)


def deployment():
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
            seconds, megabytes, _ = command("score", "log.csv", "greedy", "--horizon", 100)
            row(f"`score` on a raw log of {rows:,} rows", f"{seconds:.1f} s, {megabytes:.0f} MB")


def enumeration():
    header("command", "s", "peak MB")
    grammar = (
        "--variables mean,std,n,t --operators +,-,*,/,min,max,sqrt,log,abs,neg,inv --constants 1,2,3,5,7"
    )
    with in_scratch_folder():
        words = f"discover bernoulli --method exhaustive --max-size 7 {grammar} --generations 7"
        row(f"`{words}`", *(f"{figure:.0f}" for figure in command(*words.split())[:2]))


def memory():
    """The default search, and one ten times as long."""
    header("seconds asked for", "taken", "peak MB", "cores busy")
    with in_scratch_folder():
        for asked in (60, 600):
            seconds, megabytes, cpu = command("discover", "bernoulli", "--time", asked)
            row(asked, f"{seconds:.0f}", f"{megabytes:.0f}", f"{cpu / seconds:.2f}")


@contextlib.contextmanager
def kernel_clock():
    """A list that gets the processor seconds of each call of a kernel."""
    seconds = []

    def timed(kernel):
        def call(*arguments):
            started = time.thread_time()
            result = kernel(*arguments)
            seconds.append(time.thread_time() - started)
            return result

        return call

    kernels = (
        (bandit_task, "simulate"),
        (exact, "_earnings"),
        (fingerprint, "_fingerprint"),
        (best_first, "plan_episodes"),
        (mdp_simulator, "simulate"),
    )
    with contextlib.ExitStack() as stack:
        for module, name in kernels:
            stack.enter_context(mock.patch.object(module, name, timed(getattr(module, name))))
        yield seconds


def searches():
    """Whole searches of 30 s on all cores."""
    header("problem", "candidates a second", "cores busy", "share in kernels", "Python, µs a candidate")
    cases = {
        "`bernoulli`": {},
        "`bernoulli`, horizon 1,000": {"horizon": 1000},
        "`bernoulli`, 10 arms, horizon 1,000": {"arms": 10, "horizon": 1000},
        "`double-integrator`": {},
        "`hiv`, budget 10": {"budget": 10},
        "`random-mdp`": {},
    }
    for label, settings in cases.items():
        task = formulasmith.problem(label.split("`")[1], **settings)
        with in_scratch_folder():
            formulasmith.discover(task, generations=1, max_size=3, progress=False)  # it may compile
            with kernel_clock() as in_kernels:
                wall, processor = time.perf_counter(), time.process_time()
                candidates = formulasmith.discover(task, time=30, progress=False).report.candidates
                wall, processor = time.perf_counter() - wall, time.process_time() - processor
        row(
            label,
            f"{candidates / wall:,.0f}",
            f"{processor / wall:.2f}",
            f"{sum(in_kernels) / processor:.0%}",
            f"{1e6 * (processor - sum(in_kernels)) / candidates:,.0f}",
        )


def search_seconds(task, generations, **where):
    with Scorer(task, **where) as scorer:
        search = Evolution(scorer, Settings(), Checkpoint())
        search.step()
        started = time.perf_counter()
        for _ in range(generations):
            search.step()
        return time.perf_counter() - started


def dask():
    import distributed

    header("problem", "2 threads, s", "2 Dask processes, s", "speed")
    cases = {
        "50 arms, horizon 5,000": (formulasmith.problem("bernoulli", arms=50, horizon=5000), 40),
        "`random-mdp`": (formulasmith.problem("random-mdp"), 6),
    }
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for label, case in cases.items():
        threads = search_seconds(*case, workers=2)
        with (
            distributed.LocalCluster(**options, env=dict(os.environ)) as cluster,
            distributed.Client(cluster) as client,
        ):
            remote = search_seconds(*case, scheduler=client)
        row(label, f"{threads:.1f}", f"{remote:.1f}", f"{threads / remote:.0%}")
