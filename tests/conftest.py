import contextlib
import gc
import os
import subprocess
import sys

import filelock
import numpy as np
import pytest
from helpers import small_budgets
from hypothesis import HealthCheck, settings

import formulasmith
from formulasmith.cli import main

# The command line does the same: idle BLAS threads spin, and compiling makes many objects and few cycles.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(50_000, 50, 100)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=150,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def budgets(request):
    with contextlib.nullcontext() if request.node.get_closest_marker("full_budgets") else small_budgets():
        yield


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command line, run in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["formulasmith", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        return subprocess.CompletedProcess(arguments, ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def bandit_run(tmp_path_factory, worker_id):
    """A search with its full budgets. pytest's workers share it: the second finds it finished."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder if worker_id == "master" else folder.parent
    with filelock.FileLock(folder / "bandit.lock"):
        return formulasmith.discover("bernoulli", generations=40, out=folder / "bandit", progress=False)


@pytest.fixture
def tests_csv(tmp_path):
    """Sixty generated experiments, with the winner listed first."""
    rng = np.random.default_rng(1)
    lines = ["experiment,variant,impressions,clicks"]
    for experiment in range(60):
        clicks = rng.binomial(2500, rng.uniform(0.02, 0.06) * rng.lognormal(0, 0.3, rng.integers(2, 6)))
        lines += [f"e{experiment},{'ABCDE'[k]},2500,{count}" for k, count in enumerate(sorted(clicks)[::-1])]
    (path := tmp_path / "tests.csv").write_text("\n".join(lines) + "\n")
    return path
