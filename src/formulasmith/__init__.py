"""Discover small, readable exploration formulas.

    run = formulasmith.discover("bernoulli", time=30)
    print(run)
    formulasmith.export(run, out="policy.py")

`problems()` lists the built-in problems. A DataFrame of past A/B tests, a `Simulator`, a `System` or an `Mdp` is a
problem of your own. `score` and `tune` measure formulas that you write, and `inspect`, `stress` and `report`
explain one.
"""

# The imports are lazy, so that `--help` does not wait for numba.
lazy from formulasmith.api.catalogue import problems
lazy from formulasmith.api.discovery import discover
lazy from formulasmith.api.exports import export
lazy from formulasmith.api.loading import problem
lazy from formulasmith.api.runs import Run, show
lazy from formulasmith.api.scores import Scoreboard, curves, score, tune
lazy from formulasmith.api.starter import init
lazy from formulasmith.api.stresses import stress
lazy from formulasmith.errors import FormulasmithError
lazy from formulasmith.evaluate.core.results import Result
lazy from formulasmith.evaluate.registry import Bandit, Mdp, Simulator, System
lazy from formulasmith.explain.inspection import inspect
lazy from formulasmith.explain.page import report
lazy from formulasmith.formulas.formula import Formula, parse
lazy from formulasmith.studies.catalogue import reproduce

__all__ = [
    "Bandit",
    "Formula",
    "FormulasmithError",
    "Mdp",
    "Result",
    "Run",
    "Scoreboard",
    "Simulator",
    "System",
    "curves",
    "discover",
    "export",
    "init",
    "inspect",
    "parse",
    "problem",
    "problems",
    "report",
    "reproduce",
    "score",
    "show",
    "stress",
    "tune",
]
