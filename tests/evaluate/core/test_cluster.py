"""A real Dask scheduler with two worker processes, on loopback."""

import importlib.metadata
import socket
import subprocess
import sys
import time
import types

import distributed
import pytest
from helpers import EXAMPLES

import formulasmith
from formulasmith import FormulasmithError

CART = EXAMPLES / "cart.py"


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, silence_logs=100
    ) as scheduler:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with distributed.Client(scheduler, set_as_default=False) as client:
                client.wait_for_workers(2)
                yield client, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_ones_own_system_scores_the_same_through_a_client(cluster):
    arguments = CART, "optimistic", "-abs(x + speed)"
    assert (
        formulasmith.score(*arguments, scheduler=cluster[0]).results == formulasmith.score(*arguments).results
    )


def test_a_simulator_scores_the_same_through_a_client(cluster):
    arguments = CART.with_name("simpy_queue.py"), "shortest queue", "speed/(queue + 1)"
    assert (
        formulasmith.score(*arguments, scheduler=cluster[0]).results == formulasmith.score(*arguments).results
    )


def test_a_worker_with_another_version_is_refused(cluster, monkeypatch):
    real = importlib.metadata.version

    def older_here(name):
        return "0.0.1" if name == "formulasmith" else real(name)

    here = types.SimpleNamespace(metadata=types.SimpleNamespace(version=older_here))
    ask = cluster[0].run
    monkeypatch.setattr("formulasmith.evaluate.core.cluster.importlib", here)
    monkeypatch.setattr(cluster[0], "run", lambda _, *given, **options: ask(real, *given, **options))
    with pytest.raises(FormulasmithError, match=r"has formulasmith \d.*Install 0\.0\.1"):
        formulasmith.discover("bernoulli", scheduler=cluster[0])


def test_a_killed_client_leaves_nothing_on_the_scheduler(cluster):
    def held():
        return cluster[0].run_on_scheduler(
            lambda dask_scheduler: (
                len(dask_scheduler.tasks),
                *dask_scheduler.worker_plugins,
                *dask_scheduler.plugins,
            )
        )

    idle = (0, *held()[1:])
    command = [sys.executable, "-m", "formulasmith", "discover", "bernoulli", "--generations", "1000000"]
    with subprocess.Popen(
        [*command, "--scheduler", cluster[0].scheduler.address], stderr=subprocess.DEVNULL
    ) as search:
        while held()[0] < 6:
            assert search.poll() is None
            time.sleep(0.02)
        search.kill()
    for _ in range(1200):
        if held() == idle:
            break
        time.sleep(0.05)
    assert held() == idle


def test_a_search_is_the_same_although_a_worker_is_killed(cluster, monkeypatch):
    client, workers = cluster
    search = {"problem": "bernoulli", "arms": 8, "horizon": 600, "generations": 12, "progress": False}

    def kill_midway(status, _):
        if status.generations == 4:
            workers[0].kill()
            workers[0].wait()
        return ""

    monkeypatch.setattr("formulasmith.api.discovery._status_text", kill_midway)
    remote = formulasmith.discover(**search, scheduler=client.scheduler.address)
    assert workers[0].poll() is not None
    assert remote.report == formulasmith.discover(**search).report


def test_an_unreachable_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr("formulasmith.evaluate.core.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(FormulasmithError, match="Cannot reach a Dask scheduler"):
            formulasmith.discover("bernoulli", scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    assert not list(tmp_path.iterdir())
