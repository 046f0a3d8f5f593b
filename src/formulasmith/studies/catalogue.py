"""The `reproduce` function, and the table of the studies that it can run."""

import functools
from collections.abc import Callable

from formulasmith.api.arguments import PathText, public
from formulasmith.api.files import require_picture
from formulasmith.api.progress import progress_line
from formulasmith.errors import FormulasmithError, require_choice
from formulasmith.evaluate.core.episodes import require_sampling
from formulasmith.studies import mdp, planning, talk, testbed
from formulasmith.studies.comparison import Reproduction, Request

STUDIES: dict[str, Callable[[Request], Reproduction]] = {
    "talk": functools.partial(talk.tables, ["default", "tuned", "gaussian"]),
    **{
        f"talk-{table}": functools.partial(talk.tables, [table]) for table in ("default", "tuned", "gaussian")
    },
    "testbed": testbed.figure,
    "planning": functools.partial(planning.figure, ["double-integrator", "hiv"]),
    **{problem: functools.partial(planning.figure, [problem]) for problem in ("double-integrator", "hiv")},
    "mdp": mdp.table,
}


@public
def reproduce(
    study: str,
    *,
    episodes: int | None = None,
    effort: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    out: PathText | None = None,
    force: bool = False,
    progress: bool = True,
) -> Reproduction:
    """Run a published study, and return our figures beside the published ones.

    study: "talk" (the bandit tables of Ernst's 2011 talk), "testbed", "planning" or "mdp". "talk-default",
        "talk-tuned", "talk-gaussian", "double-integrator" and "hiv" are parts of those.
    effort: The seconds of one core to spend on training each learned policy. 0 leaves those policies out.
    out: A `.png`, `.svg` or `.pdf` file for the study's figure.
    """
    require_choice("study", study, STUDIES)
    require_sampling(seed, episodes)
    if out is not None and study.startswith(("talk", "mdp")):
        raise FormulasmithError("That study has tables and no figure. Leave out --out, or use --json.")
    if out is not None:
        require_picture(out, force)
    with progress_line(progress) as show:
        return STUDIES[study](Request(episodes, effort, seed, workers, out, force, show))
