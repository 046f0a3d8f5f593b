import pytest

import formulasmith
from formulasmith import problem


def test_init_writes_problems_that_load():
    assert (
        "4 Bernoulli arms, means uniform(0.02, 0.05), 14 periods of 500"
        in problem(formulasmith.init()).describe()
    )
    assert "300 past experiments" in problem(formulasmith.init("shop/problem.toml", example=True)).describe()
    with pytest.raises(formulasmith.FormulasmithError, match="already exists"):
        formulasmith.init()
