"""The `problems` function, which lists the built-in problems or one problem's settings, variables and baselines."""

from collections import ChainMap
from dataclasses import dataclass
from typing import Any, Unpack

from formulasmith.api.arguments import public
from formulasmith.api.loading import Problem, load_problem
from formulasmith.api.rows import heading
from formulasmith.api.tables import Table, Tabular
from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.policies import GREEDY, LONGEST_LABEL, Family
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.registry import KINDS, ProblemSettings


@dataclass(frozen=True, repr=False)
class Listing(Tabular):
    """What `problems` returns. It prints as tables."""

    parts: list[Table]

    @property
    def tables(self) -> list[Table]:
        return self.parts

    def as_json(self) -> list[dict[str, Any]]:
        """What `--json` prints: one dict for each row of each table."""
        return [
            dict(zip(table.columns, row, strict=True))
            for table in self.tables
            for rows in table.sections
            for row in rows
        ]


@public
def problems(problem: Problem = None, **settings: Unpack[ProblemSettings]) -> Listing:
    """List the built-in problems or, for one problem, its settings, variables and baselines with their meanings.

    `problem` may also be one of your own, or a run.
    """
    if problem is not None:
        task = load_problem(problem, settings)
        return Listing([_settings(task), _variables(task), _baselines(task)])
    if settings:
        raise FormulasmithError("Settings need a problem to apply to. Name one, such as bernoulli.")
    sections = [
        [[name, found.description] for name, found in kind.built_in.items()]
        for kind in KINDS
        if kind.built_in
    ]
    below = [
        "`formulasmith problems NAME` shows a problem's settings, variables and baselines.",
        "A table of past A/B tests, a Python file or a Gymnasium id can take the place of a name.",
    ]
    return Listing([Table([], ["problem", "description"], sections, below)])


def _value_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return (
            " to ".join(map(_value_text, dict.fromkeys(value)))
            if isinstance(value[0], int | float)
            else "as given"
        )
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _settings(task: Task) -> Table:
    part, rows = task.parts[0], []
    # Where kinds share a keyword, the problem's own kind says what it means.
    kinds = sorted(KINDS, key=lambda kind: getattr(part, "kind", "") not in kind.tasks)
    declared = dict(ChainMap(*(dict(kind.settings) for kind in kinds)))
    for name in dict.fromkeys(name for kind in kinds for name in kind.settings if name in part.settings):
        rows.append(
            [name, _value_text(part.settings[name]), declared[name].description.partition(" [default")[0]]
        )
    objective = f"The {task.objective.name} is {'minimised' if task.objective.minimise else 'maximised'}."
    usage = (
        "Each is a keyword in Python and a key in TOML. Most are options too, with hyphens for underscores."
    )
    return Table(
        [*heading(task, "mean"), objective], ["setting", "value", "meaning"], [rows], [usage] * bool(rows)
    )


def _variables(task: Task) -> Table:
    searched = task.search_variables
    rows = [
        [name, found.symbol.paper if found.symbol else "", "yes" * (name in searched), found.meaning]
        for name, found in task.variables.items()
    ]
    below = ["A search uses the variables that are not marked only if --variables or --require names them."]
    return Table(
        [], ["variable", "symbol", "searched", "meaning"], [rows], below * (len(searched) < len(rows))
    )


def _call(family: Family) -> str:
    """Return a baseline's name, followed by its default parameters if they are short enough to show."""
    defaults = ", ".join(f"{name}={parameter.default:.4g}" for name, parameter in family.parameters.items())
    return f"{family.name}({defaults})" if 0 < len(defaults) < 40 else family.name


def _baselines(task: Task) -> Table:
    rows = []
    for name, family in task.baselines.items():
        if not family.unsuited:
            text = str(family.formula)
            is_shown = family.rule == GREEDY and family.formula.variables and len(text) <= LONGEST_LABEL
            meaning = " ".join(
                [task.baseline_meanings.get(name, ""), *[f"Its formula is {text}."] * bool(is_shown)]
            )
            rows.append([_call(family), "yes" * (name in task.compared_baselines), meaning.strip()])
    below = ["A search tunes the compared baselines and lists them in its table. `score` takes any of them."]
    return Table([], ["baseline", "compared", "meaning"], [rows], below)
