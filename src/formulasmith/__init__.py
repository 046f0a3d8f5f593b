"""Discover small, readable exploration formulas.

    run = formulasmith.discover("bernoulli", time=30)
    print(run)
    formulasmith.export(run, out="policy.py")

`problems()` lists the built-in problems. A DataFrame of past A/B tests, a `Simulator`, a `System` or an `Mdp` is a
problem of your own. `score` and `tune` measure formulas that you write, and `inspect`, `stress` and `report`
explain one.
"""

import importlib
from typing import TYPE_CHECKING, Any

from formulasmith.evaluate.registry import KINDS

if TYPE_CHECKING:
    from formulasmith.api.catalogue import problems as problems
    from formulasmith.api.discovery import discover as discover
    from formulasmith.api.exports import export as export
    from formulasmith.api.loading import problem as problem
    from formulasmith.api.runs import Run as Run
    from formulasmith.api.runs import show as show
    from formulasmith.api.scores import Scoreboard as Scoreboard
    from formulasmith.api.scores import curves as curves
    from formulasmith.api.scores import score as score
    from formulasmith.api.scores import tune as tune
    from formulasmith.api.starter import init as init
    from formulasmith.api.stresses import stress as stress
    from formulasmith.errors import FormulasmithError as FormulasmithError
    from formulasmith.evaluate.core.results import Result as Result
    from formulasmith.evaluate.registry import Bandit as Bandit
    from formulasmith.evaluate.registry import Mdp as Mdp
    from formulasmith.evaluate.registry import Simulator as Simulator
    from formulasmith.evaluate.registry import System as System
    from formulasmith.explain.inspection import inspect as inspect
    from formulasmith.explain.page import report as report
    from formulasmith.formulas.formula import Formula as Formula
    from formulasmith.formulas.formula import parse as parse
    from formulasmith.studies.catalogue import reproduce as reproduce

# Names load on first use, so that `--help` does not wait for numba.
_HOMES = {
    "Formula": "formulas.formula",
    "FormulasmithError": "errors",
    "Result": "evaluate.core.results",
    "Run": "api.runs",
    "Scoreboard": "api.scores",
    "curves": "api.scores",
    "discover": "api.discovery",
    "export": "api.exports",
    "init": "api.starter",
    "inspect": "explain.inspection",
    "report": "explain.page",
    "stress": "api.stresses",
    "parse": "formulas.formula",
    "problem": "api.loading",
    "problems": "api.catalogue",
    "reproduce": "studies.catalogue",
    "score": "api.scores",
    "show": "api.runs",
    "tune": "api.scores",
}
_OF_KINDS = {name: kind for kind in KINDS for name in kind.public}
__all__ = [*_HOMES, *_OF_KINDS]


def __getattr__(name: str) -> Any:
    if name in _OF_KINDS:
        return _OF_KINDS[name].resolve(_OF_KINDS[name].public[name])
    if name not in _HOMES:
        raise AttributeError(f"module 'formulasmith' has no attribute {name!r}")
    return getattr(importlib.import_module(f"formulasmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
