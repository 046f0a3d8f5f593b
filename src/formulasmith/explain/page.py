"""`report`: one HTML file that needs no network."""

import base64
import importlib.metadata
import importlib.resources
import io
import os
import shlex
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from formulasmith.api.exports import exported
from formulasmith.api.files import is_unedited, output_file, signed
from formulasmith.api.runs import Run
from formulasmith.api.stresses import SECONDS_A_SCENARIO, stress_of
from formulasmith.api.subjects import subject
from formulasmith.evaluate import problems
from formulasmith.evaluate.core.episodes import require_sampling
from formulasmith.explain.figures import all_figures
from formulasmith.explain.inspection import inspection_of
from formulasmith.formulas.formula import Formula


def _data_address(figure: Figure) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def repeating_command(run: Run) -> str:
    """A run's folder holds its problem, so it can stand for that problem."""
    words = ["formulasmith", "discover", str(run.path), "--generations", str(run.report.generations)]
    settings = {"seed": run.record.settings.seed} | run.record.settings.model_dump(exclude_defaults=True)
    for name, value in settings.items():
        if isinstance(value, dict):
            value = tuple(f"{key}={limit}" for key, limit in value.items())
        if isinstance(value, tuple) and name not in ("define", "start"):
            value = ",".join(map(str, value))
        words += [
            f"--{name.replace('_', '-')}={item}" for item in (value if isinstance(value, tuple) else [value])
        ]
    return shlex.join(words)


def report(
    source: Run | problems.Source,
    formula: str | Formula | None = None,
    *,
    rank: int | None = None,
    out: str | os.PathLike[str] = "report.html",
    force: bool = False,
    seed: int = 0,
    workers: int | None = None,
    **options: Any,
) -> Path:
    """Write a page about a run's formula (by default the recommended one), or about a formula for a problem."""
    require_sampling(seed)
    about = subject(source, formula, rank, needs_formula=True, **options)
    with output_file(out, force or is_unedited(Path(out))) as path:
        template = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
        page = (
            jinja2.Environment(autoescape=True, trim_blocks=True)
            .from_string(template)
            .render(
                about=about,
                inspection=inspection_of(about, seed, workers),
                figures={
                    title: _data_address(figure) for title, figure in all_figures(about, workers).items()
                },
                stress=stress_of(about, None, seed, workers, SECONDS_A_SCENARIO / 2)
                if about.task.parts[0].tracer
                else None,
                code=exported(subject(about.run, None, None) if about.note and about.run else about),
                command=about.run and repeating_command(about.run),
                versions=about.run.record.versions
                if about.run
                else {"formulasmith": importlib.metadata.version("formulasmith")},
            )
        )
        path.write_text(signed(page, "<!-- {} -->"), "utf-8")
    return path
