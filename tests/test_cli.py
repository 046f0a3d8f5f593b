import json
import os
import subprocess
import sys

import pytest
from helpers import STORED_RUNS


def test_from_search_to_export(cli, tmp_path):
    searched = cli(
        "discover", "bernoulli", "--generations", 3, "--horizon", 20, "--max-size", 9, "--out", "run"
    )
    assert searched.returncode == 0 and "thompson" in searched.stdout
    assert cli("show", "run").stdout.strip() in searched.stdout
    listed = json.loads(cli("show", "run", "--json").stdout)
    assert [entry["rank"] for entry in listed] == list(range(1, len(listed) + 1)) and listed[0]["size"] <= 9
    assert cli("export", "run", "--rank", 2, "--out", "policy.py").returncode == 0
    assert listed[1]["formula"] in (tmp_path / "policy.py").read_text()

    before = (tmp_path / "run" / "run.json").read_bytes()
    again = cli("discover", "bernoulli", "--generations", 1, "--out", "run")
    assert again.returncode == 2 and "earlier run" in again.stderr
    assert (tmp_path / "run" / "run.json").read_bytes() == before


def test_score_keeps_the_order_given(cli):
    listed = json.loads(
        cli("score", "bernoulli", "ucb1", "-n", "r̄", "--exact", "--horizon", 10, "--json").stdout
    )
    assert [(entry["formula"], entry["size"], entry["stderr"]) for entry in listed] == [
        ("ucb1", 9, 0),
        ("-n", 2, 0),
        ("mean", 1, 0),
    ]
    assert [entry["value"] for entry in listed] == pytest.approx([1.064478, 10 / 6, 0.784162], abs=1e-6)


def test_tune_prints_only_json(cli):
    (entry,) = json.loads(cli("tune", "bernoulli", "mean + c/n", "--horizon", 20, "--json").stdout)
    assert entry["size"] == 5 and 0.2 < entry["parameters"]["c"] < 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["score", "bernoulli", "mena + 2/n"], "Did you mean 'mean'"),
        (["score", "bernoulli", "mean", "--episods", "5"], "no option --episods"),
        (["discover", "bernouli"], "Did you mean 'bernoulli'"),
        (["discover", "missing.csv"], "no file missing.csv"),
        (["discover", "bernoulli", "--horizon", "0"], "horizon must be"),
        (["show", "nowhere"], "no run at nowhere"),
    ],
)
def test_bad_input_exits_with_one_line(cli, tmp_path, arguments, cause):
    failed = cli(*arguments)
    assert (failed.returncode, failed.stdout, len(failed.stderr.splitlines())) == (2, "", 1)
    assert cause in failed.stderr
    assert not list(tmp_path.iterdir())


def test_redirected_output_is_utf_8_in_any_code_page():
    command = [sys.executable, "-m", "formulasmith", "show", STORED_RUNS / "format-1-bandit"]
    printed = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    ).stdout
    assert "───" in printed.decode() and b"\\u" not in printed


def test_scoring_imports_no_library_that_it_does_not_use():
    program = (
        "import sys, formulasmith; formulasmith.score('bernoulli', 'mean', episodes=2); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert "numba" in loaded and not {"matplotlib", "pandas", "pyarrow", "sympy"} & {*loaded}


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "formulasmith", "--help"], capture_output=True, text=True
    )
    assert "discover" in imports.stdout and "numpy" not in imports.stderr
