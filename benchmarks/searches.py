"""How a search uses its workers and its time."""

import os
import re
import resource
import subprocess
import sys
import time

from common import EXAMPLES, header, row
from features import in_scratch_folder

import formulasmith

CASES = {
    "`bernoulli`": ("bernoulli", {}, 240),
    "`bernoulli`, 10 arms, horizon 1,000": ("bernoulli", {"arms": 10, "horizon": 1000}, 150),
    "`random-mdp`": ("random-mdp", {}, 60),
}


def timed_search(name, settings, generations, **where):
    """Run a search. Return the run, its wall-clock seconds, and the processor seconds here and in the workers."""

    def clocks():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time(), children.ru_utime + children.ru_stime

    with in_scratch_folder():
        before = clocks()
        run = formulasmith.discover(name, generations=generations, progress=False, **settings, **where)
        return run, *(after - start for after, start in zip(clocks(), before, strict=True))


def searches():
    """Time the same search on one worker, on two, and on two Dask processes."""
    import distributed

    header(
        "problem",
        "candidates",
        "1 worker, s",
        "2 workers, s",
        "speed-up",
        "not in workers",
        "Dask, s",
        "its speed",
    )
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for label, (name, settings, generations) in CASES.items():
        timed_search(name, settings, 1, max_size=3)  # This warm-up may compile.
        run, one, *_ = timed_search(name, settings, generations, workers=1)
        shared, two, own, others = timed_search(name, settings, generations, workers=2)
        with (
            distributed.LocalCluster(**options, env=dict(os.environ)) as cluster,
            distributed.Client(cluster) as client,
        ):
            remote, dask, *_ = timed_search(name, settings, generations, scheduler=client)
        assert run.report == shared.report == remote.report
        serial = f"{own / (own + others):.1%}"
        figures = f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}", serial, f"{dask:.1f}", f"{two / dask:.0%}"
        row(label, f"{run.report.candidates:,}", *figures)


LARGE = (
    "bernoulli --arms 1000 --horizon 20000",
    "bernoulli --arms 4000 --horizon 10000000",
    "gaussian --arms 20 --horizon 200000",
    "bernoulli --horizon 10 --horizon 300000",
    "bernoulli --arms 50 --periods 1000",
    "bernoulli --arms 100 --horizon 3000 --criterion cvar(0.99)",
    "bernoulli --method exhaustive --horizon 1000",
    "random-mdp --states 100",
    "random-mdp --states 300",
    "double-integrator --budget 10000",
    "hiv --budget 300",
    "function-search --budget 50000",
    str(EXAMPLES / "bin_packing.py"),
    str(EXAMPLES / "simpy_queue.py"),
)


def time_limits():
    """Time `discover --time 30` on large problems, until it finishes or refuses the problem."""
    header("problem", "s", "outcome")
    for case in LARGE:
        with in_scratch_folder():
            started = time.perf_counter()
            words = [
                sys.executable,
                "-m",
                "formulasmith",
                "discover",
                *case.split(),
                "--time",
                "30",
                "--quiet",
            ]
            done = subprocess.run(words, capture_output=True, text=True)
            seconds = time.perf_counter() - started
        said = re.findall(
            r"needs --time \d+|too short|[\d,]+ candidates in|Compiling|Error: (?!This problem is too).*",
            done.stderr + done.stdout,
        )
        row(
            f"`{case.removeprefix(str(EXAMPLES.parent) + os.sep)}`",
            f"{seconds:.1f}",
            "; ".join(said).removesuffix(" in"),
        )
