"""Repeatability, interruption, and the run's folder."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import helpers
import pytest
from helpers import STORED_RUNS, small_budgets
from hypothesis import given
from hypothesis import strategies as st

import formulasmith
from formulasmith import FormulasmithError
from formulasmith.search import record

SEARCH = {"problem": "bernoulli", "arms": 3, "horizon": 200, "seed": 5, "max_size": 9, "progress": False}
GENERATIONS = 50


@pytest.fixture(scope="module")
@small_budgets()
def undisturbed(tmp_path_factory):
    return formulasmith.discover(
        **SEARCH, generations=GENERATIONS, workers=1, out=tmp_path_factory.mktemp("alone")
    )


def same_result(a, b):
    return a.report == b.report and a.record.checkpoint == b.record.checkpoint


def test_extending_a_run_on_more_workers_changes_nothing(undisturbed):
    assert undisturbed.record.checkpoint.round > 0
    formulasmith.discover(**SEARCH, generations=23, workers=3, out="run")
    assert same_result(
        formulasmith.discover(**SEARCH, generations=GENERATIONS, out="run", resume=True), undisturbed
    )


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.02)


KILLS = """
import itertools, os, signal, sys
import formulasmith, helpers
from formulasmith.search import running, state, warming

def killing(function, call):
    calls = itertools.count(1)
    def counted(*arguments):
        if next(calls) == call:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments)
    return counted

running.CHECKPOINT_SECONDS, running.WORTH_PROCESSES = -1, 1e9
(budgets := helpers.small_budgets()).__enter__()
warming.load_kernels(formulasmith.problem("bernoulli", arms=3, horizon=200))
# In a write before and after its data is on disk, and in the middle of a generation.
places = itertools.cycle([(os, "fsync"), (os, "replace"), (state.State, "with_survivors")])
for kill, (owner, name) in zip(range(20), places):
    if not (child := os.fork()):
        setattr(owner, name, killing(getattr(owner, name), 2 + kill % 4))
        formulasmith.discover(**SEARCH, out="run", resume=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
"""


def test_twenty_kills_change_nothing(undisturbed):
    program = f"SEARCH = {SEARCH | {'generations': GENERATIONS}}{KILLS}"
    subprocess.run(
        [sys.executable, "-c", program],
        check=True,
        env=os.environ | {"PYTHONPATH": os.path.dirname(helpers.__file__)},
    )
    assert 20 < record.read_record(Path("run")).checkpoint.generations < GENERATIONS
    assert same_result(formulasmith.discover(**SEARCH, out="run", resume=True), undisturbed)


def test_a_timed_run_records_what_repeats_it():
    timed = formulasmith.discover(**SEARCH, time=1)
    assert same_result(
        formulasmith.discover(
            timed.path, seed=5, max_size=9, generations=timed.report.generations, progress=False
        ),
        timed,
    )


def test_ctrl_c_prints_and_keeps_the_results_and_a_second_writer_is_refused():
    command = [
        sys.executable,
        "-m",
        "formulasmith",
        "discover",
        "bernoulli",
        "--generations",
        "1000000",
        "--horizon",
        "20",
        "--out",
        "run",
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        start_new_session=True,
    ) as process:
        wait_for(
            lambda: Path("run/run.json").exists() and record.read_record(Path("run")).checkpoint.generations,
            process,
        )
        with pytest.raises(FormulasmithError, match="Another search"):
            formulasmith.discover("bernoulli", horizon=20, out="run", resume=True)
        os.killpg(process.pid, signal.SIGINT)  # A terminal sends it to the workers too.
        printed, errors = process.communicate()
    assert (
        process.returncode == 130
        and "--resume" in printed
        and "Traceback" not in errors
        and "Warning" not in errors
    )
    assert f"Rank 1: {formulasmith.show('run').best.pretty}\n" in printed


def test_a_full_disk_leaves_the_last_checkpoint_whole(bandit_run, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shutil.copytree(bandit_run.path, "run")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FormulasmithError, match="No space left"):
        formulasmith.discover("bernoulli", generations=99, out="run", resume=True)
    assert formulasmith.show("run").record == bandit_run.record


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"horizon": 50}, "horizon was 100 and is now 50"),
        ({"seed": 1}, "seed was 0"),
        ({"problem": "chain"}, "kind was bandit"),
    ],
)
def test_resuming_a_changed_problem_is_refused(bandit_run, change, cause):
    with pytest.raises(FormulasmithError, match=cause):
        formulasmith.discover(**{"problem": "bernoulli"} | change, out=bandit_run.path, resume=True)


def test_the_same_search_again_returns_the_finished_run(bandit_run, monkeypatch):
    monkeypatch.delattr("formulasmith.search.running.run")
    again = formulasmith.discover("bernoulli", generations=40, seed=0, out=bandit_run.path)
    assert again.record == bandit_run.record


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"horizon": 50}, "horizon was 100"),
        ({"max_size": 9}, "max_size was 20"),
        ({"generations": 41}, "of 40 generations, and this asks for 41"),
    ],
)
def test_another_search_into_the_same_folder_is_refused(bandit_run, change, cause):
    with pytest.raises(FormulasmithError, match=cause):
        formulasmith.discover("bernoulli", **{"generations": 40} | change, out=bandit_run.path)
    assert formulasmith.show(bandit_run.path).record == bandit_run.record


def test_a_reader_that_blocks_the_record_costs_nothing(monkeypatch, capsys):
    replace, search = (
        os.replace,
        {"horizon": 10, "max_size": 5, "out": "run", "resume": True, "progress": False},
    )

    def as_on_windows(source, target):
        if Path(target).name == "run.json" and Path(target).exists():
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", as_on_windows)
        patch.setattr("formulasmith.search.running.CHECKPOINT_SECONDS", -1)
        patch.setattr("formulasmith.search.running._WAIT_FOR_READERS", 0.01)
        run = formulasmith.discover("bernoulli", generations=2, **search)
    assert "starts afresh" in capsys.readouterr().err
    assert run.record.status == "finished" and formulasmith.show("run").record == run.record
    formulasmith.discover("bernoulli", generations=3, **search)
    assert [path.name for path in Path("run").glob("*.json*")] == ["run.json"]
    assert json.loads(Path("run/run.json").read_text())["report"]["generations"] == 3


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FormulasmithError, match="other files"):
        formulasmith.discover("bernoulli", out=tmp_path)


def holds(opened, stored):
    """A later format may add fields."""
    if isinstance(stored, dict):
        return all(key in opened and holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored, strict=True))
    return opened == stored


@pytest.mark.parametrize("name", sorted(path.name for path in STORED_RUNS.iterdir()))
def test_stored_runs_of_each_format_open_whole(name):
    shutil.copytree(STORED_RUNS / name, "run")
    run, stored = formulasmith.show("run"), json.loads(Path("run/run.json").read_text())
    if stored["format"] < 4:  # Its notes on tuning in progress have no meaning now.
        del stored["checkpoint"]["tuning_work"]
        stored["checkpoint"]["islands"] = [
            [place for place, _ in each] for each in stored["checkpoint"]["islands"]
        ]
    assert holds(json.loads(run.record.model_dump_json()), stored)
    assert stored["report"]["formulas"][0]["formula"] in formulasmith.export(run, rank=1)
    assert stored["format"] > 3 or run.recommended == run.best
    if name == "format-5-step-function":  # It holds the bytecode of an earlier Python.
        with pytest.raises(FormulasmithError, match=r"stored by Python 3\.11.*start=run\.formulas"):
            formulasmith.score(run, run.best, trust_code=True)
        return
    extended = formulasmith.discover(
        run, out="run", resume=True, generations=run.report.generations + 1, progress=False, trust_code=True
    )
    assert extended.report.generations == run.report.generations + 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 99}', "newer formulasmith"),
        ('{"format": 1, "prob', "damaged"),
        ("[]", "damaged"),
        ("[" * 99_999, "damaged"),
    ],
)
def test_unreadable_runs_get_a_clear_message(text, cause):
    Path("run.json").write_text(text)
    with pytest.raises(FormulasmithError, match=cause):
        formulasmith.show(".")


@given(
    st.sampled_from(sorted(STORED_RUNS.iterdir())),
    st.lists(st.integers(0, 99), min_size=1, max_size=5),
    st.sampled_from([None, -1, 1e300, "", "x(", [], {}, [[]], True]),
)
def test_damage_anywhere_raises_only_our_error(folder, path, junk):
    fields = holder = json.loads((folder / "run.json").read_text())
    for depth, step in enumerate(path):
        key = list(holder)[step % len(holder)] if isinstance(holder, dict) else step % len(holder)
        if depth == len(path) - 1 or not (holder[key] and isinstance(holder[key], dict | list)):
            holder[key] = junk
            break
        holder = holder[key]
    Path("run.json").write_text(json.dumps(fields))
    try:
        assert "rank" in str(formulasmith.show("."))
    except FormulasmithError as error:
        assert str(error)
