"""The published studies."""

import pytest
from helpers import agrees

import formulasmith


def test_the_talks_small_formula_rows_are_reproduced():
    cells = formulasmith.reproduce("talk", effort=0, episodes=6000, progress=False).cells
    published = [cell for cell in cells if cell.published is not None]
    assert len(published) == 3 * (6 + 12 + 12)
    misprint = ("ucb-v(c=1.542, zeta=0.0631)", "T = 10", 1.01)
    assert [(cell.row, cell.column, cell.published) for cell in published if not cell.matches] == [misprint]


def test_the_testbed_is_reproduced(tmp_path):
    cells = formulasmith.reproduce("testbed", episodes=20_000, out="figure.png").cells
    assert len(cells) == 6 and all(cell.matches for cell in cells)
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_the_2012_table_is_reproduced():
    cells = [
        cell for cell in formulasmith.reproduce("mdp", episodes=700, progress=False).cells if cell.published
    ]
    assert all(cell.matches for cell in cells[:3])
    # The authors' planning depth is inferred, so these are held to an independent simulator with two sweeps.
    for cell, replicated in zip(cells[3:], [19.8, 31.0, 22.1, 19.8, 19.8], strict=True):
        assert agrees(cell, replicated, 0.3), cell.row


def test_the_planning_study(tmp_path):
    cells = formulasmith.reproduce("hiv", effort=0, out="hiv.svg", progress=False).cells
    found = {(cell.table, cell.row, cell.column): cell.value for cell in cells}
    assert found["hiv, acute", "optimistic", "B = 100"] == pytest.approx(3.45e9, rel=0.01)
    assert (tmp_path / "hiv.svg").stat().st_size > 10_000
