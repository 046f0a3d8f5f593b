"""The `report` function, which writes one HTML file that needs no network."""

import base64
import importlib.metadata
import importlib.resources
import io
import warnings
from pathlib import Path
from typing import Any, Unpack

import jinja2
import matplotlib
from matplotlib.figure import Figure

from formulasmith.api.arguments import PathText, public
from formulasmith.api.commands import command
from formulasmith.api.exports import exported
from formulasmith.api.files import is_unedited, output_file, signed
from formulasmith.api.loading import Problem
from formulasmith.api.runs import Run
from formulasmith.api.stresses import stress_of
from formulasmith.api.subjects import Subject, subject
from formulasmith.evaluate.core.episodes import require_sampling
from formulasmith.evaluate.core.policies import short_name
from formulasmith.evaluate.registry import ProblemSettings
from formulasmith.explain.answer import answer_of
from formulasmith.explain.figures import CAPTIONS, all_figures
from formulasmith.explain.inspection import inspection_of
from formulasmith.explain.lineage import lineage_steps


def _data_address(figure: Figure) -> str:
    """Return the figure as an SVG data URL, to embed in the page."""
    # The browser draws the text, so a name in a script that matplotlib's font lacks is still shown.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def repeating_command(run: Run) -> str:
    """Return the command that repeats the run exactly. The run's folder stands for the problem stored in it."""
    words = ["discover", run.path.as_posix(), "--generations", str(run.report.generations)]
    settings = {"seed": run.record.settings.seed} | run.record.settings.model_dump(exclude_defaults=True)
    for name, value in settings.items():
        if isinstance(value, dict):
            value = tuple(f"{key}={limit}" for key, limit in value.items())
        if isinstance(value, tuple) and name not in ("define", "start"):
            value = ",".join(map(str, value))
        words += [
            f"--{name.replace('_', '-')}={item}" for item in (value if isinstance(value, tuple) else [value])
        ]
    return command(*words, *["--trust-code"] * run.problem.has_own_code)


@public
def report(
    source: Problem,
    formula: Any = None,
    *,
    rank: int | None = None,
    out: PathText = "report.html",
    force: bool = False,
    seed: int = 0,
    workers: int | None = None,
    **settings: Unpack[ProblemSettings],
) -> Path:
    """Write one self-contained HTML page about a formula, and return its path.

    The page opens with what the formula gains over the strongest baseline and where it breaks. The run's table,
    pictures, the findings of `inspect` and `stress`, and the exported code follow.

    source: A run or its folder, or a problem if `formula` is given.
    formula: A formula or a row of results. The default is the run's recommended formula.
    rank: Report on the run's formula at this rank instead.
    force: Replace `out` whatever it holds. Otherwise only an earlier report that nobody edited is replaced.
    """
    require_sampling(seed)
    about = subject(source, formula, rank, settings, needs_formula=True)
    with output_file(out, force or is_unedited(Path(out))) as path:
        path.write_text(signed(_page(about, seed, workers), "<!-- {} -->"), "utf-8")
    return path


def _page(about: Subject, seed: int, workers: int | None) -> str:
    run, inspection = about.run, inspection_of(about, seed, workers)
    # Where a run recommends a baseline over its formulas, that baseline is what a reader should take away.
    recommended = (
        subject(run, None, None, {})._replace(task=about.task) if run and about.note and about.rank else about
    )
    stress = stress_of(recommended, None, seed, workers)
    template = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(template)
    return page.render(
        about=about,
        baseline="" if recommended is about else short_name(str(recommended.policy)),
        answer=answer_of(about, inspection, stress),
        inspection=inspection,
        stress=stress,
        stress_picture=_data_address(stress.figure()) if len(stress.leads) > 1 else "",
        figures={
            title: _data_address(figure)
            for title, figure in all_figures(about, workers, with_lineage=False).items()
        },
        captions=CAPTIONS,
        lineage=lineage_steps(run, about.rank) if run and about.rank else [],
        code=exported(recommended),
        command=run and repeating_command(run),
        versions=run.record.versions if run else {"formulasmith": importlib.metadata.version("formulasmith")},
    )
