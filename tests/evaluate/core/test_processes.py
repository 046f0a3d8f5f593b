"""Searches in worker processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import formulasmith
from formulasmith.search import record

SEARCH = {"problem": "bernoulli", "horizon": 60, "seed": 3, "width": 5, "generations": 30, "progress": False}


@pytest.fixture(autouse=True)
def even_for_short_searches(monkeypatch):
    monkeypatch.setattr("formulasmith.search.running.WORTH_PROCESSES", 0)


def workers_of(process):
    """A process that has ended has no command line, which `as_dict` gives as None."""
    lines = {child: child.as_dict(["cmdline"])["cmdline"] or [] for child in process.children()}
    return [child for child, line in lines.items() if "popen_loky" in " ".join(line)]


def test_the_result_is_that_of_one_thread_although_a_worker_is_killed(monkeypatch):
    killed = []

    def kill_one(status, _):
        if status.generations >= 9 and not killed:
            killed.append(workers_of(psutil.Process()))
            killed[0][0].kill()
        return ""

    alone = formulasmith.discover(**SEARCH, workers=1)
    monkeypatch.setattr("formulasmith.api.discovery._status_text", kill_one)
    shared = formulasmith.discover(**SEARCH, workers=2)
    assert len(killed[0]) == 2 and not workers_of(psutil.Process())
    assert (shared.report, shared.record.checkpoint) == (alone.report, alone.record.checkpoint)
    assert formulasmith.show(shared.path).record.settings.width == 5


def test_a_script_needs_no_main_guard_and_its_workers_end_when_it_is_killed():
    Path("script.py").write_text(
        "import formulasmith\nprint('begun', flush=True)\n"
        "formulasmith.discover('bernoulli', generations=10**6, workers=2, out='run', progress=False)\n"
    )
    with subprocess.Popen(
        [sys.executable, "script.py"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as script:
        while not (Path("run/run.json").exists() and record.read_record(Path("run")).checkpoint.generations):
            assert script.poll() is None
            time.sleep(0.05)
        workers = workers_of(psutil.Process(script.pid))
        os.kill(script.pid, signal.SIGKILL)
        # The workers hold its output open, so this returns only when they have ended.
        assert script.stdout.read() == b"begun\n" and len(workers) == 2
