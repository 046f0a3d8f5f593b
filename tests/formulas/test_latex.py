import dataclasses
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import STORED_RUNS

import formulasmith
from formulasmith import parse
from formulasmith.formulas.latex import latex_name, latex_text
from formulasmith.formulas.variables import Variable, by_name

NAMES = [
    "θ",
    "Ω",
    "Α",
    "ς",
    "ϑ",
    "µ_ẋ",
    "θ̇",
    "x̄",
    "größe",
    "ǘ",
    "œuvre",
    "скорость",
    "ь",
    "速度",
    "سرعة",
    "x_1_",
    "𝑥",
    "ª",
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("θ", r"{\theta}"), ("ẋ", r"\dot{x}"), ("Λ_2", r"\mathrm{{\Lambda}\_2}"), ("цена", r"\mathrm{tsena}")],
)
def test_a_name_is_spelled_with_what_latex_has(name, expected):
    assert latex_name(name) == expected


def test_names_that_are_spelled_alike_stay_apart():
    assert parse("с - s", by_name(Variable("с"), Variable("s"))).latex == "{s'} - s"


def test_a_table_explains_its_marks():
    run = formulasmith.show(STORED_RUNS / "format-3-traffic")
    tied = tuple(found.model_copy(update={"tied": True}) for found in run.formulas)
    formulasmith.show(
        dataclasses.replace(run, report=run.report.model_copy(update={"formulas": tied})), out="table.tex"
    )
    (caption,) = [line for line in Path("table.tex").read_text().splitlines() if line.startswith(r"\caption")]
    assert all(words in caption for words in ("* marks", "= marks", r"\ensuremath{\pm} is a 95\% interval"))


@pytest.mark.skipif(not (shutil.which("pdflatex") or os.environ.get("CI")), reason="needs pdflatex on PATH")
def test_pdflatex_compiles_any_name_and_any_text():
    formulasmith.show(STORED_RUNS / "format-3-traffic", out="table.tex")
    formulasmith.export(STORED_RUNS / "format-1-mdp", out="formula.tex")
    formulas = [f"${parse(f'{name}^2/(1 + abs({name}))', [name]).latex}$" for name in NAMES]
    text = latex_text(" ".join(NAMES) + "".join(map(chr, range(32, 0x500))) + "😀 ≤ … −")
    lines = [
        r"\documentclass{article}\begin{document}\input{table}\input{formula}",
        *formulas,
        text,
        r"\end{document}",
    ]
    Path("all.tex").write_text("\n\n".join(lines), "ascii")
    compiled = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert compiled.returncode == 0, compiled.stdout[-900:].decode()
