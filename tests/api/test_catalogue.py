import pytest

import formulasmith
from formulasmith.evaluate.registry import BUILT_IN


def test_every_built_in_problem_is_listed():
    assert [row["problem"] for row in formulasmith.problems().as_json()] == list(BUILT_IN)


@pytest.mark.parametrize(
    ("name", "settings"), [*((name, {}) for name in BUILT_IN), ("bernoulli", {"periods": 7})]
)
def test_all_that_is_listed_has_a_meaning_and_can_be_used(name, settings):
    rows, task = formulasmith.problems(name, **settings).as_json(), formulasmith.problem(name, **settings)
    assert all(row["meaning"] for row in rows)
    assert [row["variable"] for row in rows if "variable" in row] == list(task.variables)
    assert {task.policy(row["baseline"]).baseline for row in rows if "baseline" in row} >= set(
        task.compared_baselines
    )
    shown = {row["setting"]: row["value"] for row in rows if "setting" in row and row["value"]}
    assert formulasmith.problem(name, **shown).describe() == task.describe()
