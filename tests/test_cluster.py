"""A real Dask scheduler with two worker processes, on loopback."""

import socket
import subprocess
import sys
import threading
from pathlib import Path

import distributed
import pytest

import formulasmith
from formulasmith import FormulasmithError

pytestmark = pytest.mark.usefixtures("brief")

CART = Path(__file__).parent.parent / "examples" / "cart.py"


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


def test_a_search_is_the_same_although_a_worker_is_killed(cluster):
    client, workers = cluster
    search = {"problem": "bernoulli", "arms": 8, "horizon": 600, "generations": 12, "progress": False}
    done = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    def kill_midway():
        while client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.n_tasks
        ) < done + 20 and not finished.wait(0.05):
            pass
        if not finished.is_set():
            workers[0].kill()

    finished, killer = threading.Event(), threading.Thread(target=kill_midway)
    killer.start()
    try:
        remote = formulasmith.discover(**search, scheduler=client.scheduler.address)
    finally:
        finished.set()
        killer.join()
    assert workers[0].poll() is not None
    assert remote.report == formulasmith.discover(**search).report


def test_an_unreachable_scheduler(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(FormulasmithError, match="Cannot reach a Dask scheduler"):
            formulasmith.discover("bernoulli", scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    assert not list(tmp_path.iterdir())
