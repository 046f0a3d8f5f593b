import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import formulasmith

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


@pytest.fixture(scope="module")
def brief():
    """For tests of what is done and not of how well: the fixed budgets for tuning, testing and explaining shrink."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("formulasmith.search.finishing._LEAST_WORK", 1.0)
        patch.setattr("formulasmith.search.evolution.SHORTEST_GENERATION", 0.03)
        patch.setattr("formulasmith.explain.inspection._WORK", 0.2)
        patch.setattr("formulasmith.explain.figures._CURVE_WORK", 0.1)
        patch.setattr("formulasmith.explain.page.SECONDS_A_SCENARIO", 0.03)
        yield


@pytest.fixture
def cli():
    def run(*arguments):
        command = [sys.executable, "-m", "formulasmith", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    return run


@pytest.fixture(scope="session")
def bandit_run(tmp_path_factory):
    return formulasmith.discover(
        "bernoulli", generations=40, out=tmp_path_factory.mktemp("run"), progress=False
    )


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
