"""The `export` function, which writes a policy as standalone Python, or a formula as NumPy, sympy or LaTeX."""

import sys
from pathlib import Path
from typing import Any, Unpack, cast

from formulasmith.api.arguments import PathText, public
from formulasmith.api.files import is_unedited, output_file, signed
from formulasmith.api.loading import Problem
from formulasmith.api.scores import score
from formulasmith.api.subjects import Subject, subject
from formulasmith.errors import FormulasmithError, printable, require_choice
from formulasmith.evaluate.core.episodes import Split
from formulasmith.evaluate.core.policies import GREEDY, short_name
from formulasmith.evaluate.core.scorer import QUICK_EXACT
from formulasmith.evaluate.registry import ProblemSettings
from formulasmith.formulas import exporting

TARGETS = ("python", "numpy", "sympy", "latex")


@public
def export(
    source: Problem,
    formula: Any = None,
    *,
    rank: int | None = None,
    out: PathText | None = None,
    to: str | None = None,
    force: bool = False,
    **settings: Unpack[ProblemSettings],
) -> str:
    """Return a policy as the source text of a Python file, or a formula as NumPy, sympy or LaTeX.

    source: A run or its folder, or a problem if `formula` is given.
    formula: A formula, a baseline or a row of results. The default is the run's recommended row.
    rank: Export the run's formula at this rank instead.
    out: A file to write the text to as well.
    to: "python" (a policy that runs without formulasmith), "numpy", "sympy" or "latex".
    force: Replace `out` whatever it holds. Otherwise only an earlier export that nobody edited is replaced.
    """
    to = to or ("latex" if str(out).endswith(".tex") else "python")
    require_choice("export target", to, TARGETS)
    about = subject(source, formula, rank, settings, needs_formula=to != "python")
    text = exported(about, to)
    if about.note and about.policy.rule == GREEDY and not about.policy.baseline:
        print(printable(about.note), file=sys.stderr)
    if out is not None:
        with output_file(out, force or is_unedited(Path(out))) as path:
            path.write_text(text, "utf-8")
    return text


def exported(about: Subject, to: str = "python") -> str:
    """Return the text of the exported file: a checksum line, a commented header and the code."""
    task, policy = about.task, about.policy
    if policy.rule != GREEDY and not task.can_export(policy):
        names = [name for name, family in task.baselines.items() if task.can_export(family.policy())]
        raise FormulasmithError(
            f"{short_name(str(policy))} cannot be exported. These baselines can: {', '.join(names)}."
        )
    parameters = task.used_variables(policy.formula)
    standalone = task.standalone(policy) if to == "python" and task.can_export(policy) else None
    if isinstance(standalone, exporting.Functions):
        body = exporting.function_module(
            about.formula if policy.rule == GREEDY else None, parameters, standalone
        )
    elif standalone:
        body = exporting.python_module(policy.formula, parameters, standalone)
    elif to == "latex":
        body = f"\\[ {about.formula.latex} \\]\n"
    else:
        body = exporting.library_module(about.formula, parameters, to)
    # Python reads an encoding from a file's first two lines, so those hold none of the user's text.
    mark = "%" if to == "latex" else "#"
    return signed(f"{exporting.comment(['', *_header(about)], mark)}\n{body}", mark + " {}")


def _header(about: Subject) -> list[str]:
    """Return the lines of an export's opening comment, which say what the policy is and how it was tested."""
    task = about.task
    exact = task.exact.covers(about.policy) and task.exact.cost < QUICK_EXACT
    found, split = (
        about.result or score(task, about.name, exact=exact)[0],
        "test" if about.result else "all",
    )
    error = f", 95% interval {found.low:.5g} to {found.high:.5g}" if found.stderr else ""
    basis = f"on {found.episodes:,} episodes" if found.episodes else "exact"
    lines = [
        f"{'Formula' if about.policy.rule == GREEDY else 'Baseline'}: {about.name}",
        f"Problem: {task.name}",
        f"Tested on: {task.describe(cast(Split, split))}",
        f"Score: {about.criterion} {task.objective.name} {found.value:.5g}{error}, {basis}",
    ]
    if about.run:
        lines.append(
            f"Best baseline: {short_name(about.run.baselines[0].formula)}, with {about.run.baselines[0].value:.5g}"
        )
    return [
        *lines,
        *filter(None, [about.note, task.why_no_winner]),
        "It was not tested on any other problem or settings.",
    ]
