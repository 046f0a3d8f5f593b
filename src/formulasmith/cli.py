"""The command line. Each command is a thin call of the Python function of the same name."""

import gc
import io
import json
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any
lazy import importlib.metadata

import typer

import formulasmith
from formulasmith.api.commands import command
from formulasmith.cli_options import (
    CLUSTER,
    CRITERION,
    PROBLEM,
    READERS,
    RUNNING,
    SEARCH,
    with_options,
)
from formulasmith.errors import FormulasmithError

app = typer.Typer(
    help="Discover small, readable exploration formulas.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_INTERRUPTED = 130
_TAKES_FORMULAS = {"ignore_unknown_options": True}  # A formula may begin with a minus sign.

Problem = Annotated[
    str,
    typer.Argument(
        help="A built-in problem such as bernoulli, a table of past tests, a simulator, a .toml file or a run."
    ),
]
Source = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's folder, or a problem if a formula follows.")
]
OwnFormula = Annotated[str | None, typer.Argument(help="A formula of your own, in place of the run's.")]
Rank = Annotated[
    int | None,
    typer.Option(metavar="N", help="Use the run's formula at this rank. [default: the recommended row]"),
]
Episodes = Annotated[int | None, typer.Option(metavar="N", help="How many episodes to score on.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(importlib.metadata.version("formulasmith"))
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _given(settings: dict[str, Any], *formulas: str | None) -> dict[str, Any]:
    """Return the options that the user gave, as keywords for the Python functions.

    `formulas` are checked too, because a command that takes formulas receives a mistyped option as one.
    """
    for text in formulas:
        if text and re.match(r"--[a-z]", text):
            raise FormulasmithError(f"There is no option {text.partition('=')[0]}. See --help.")
    given = {name: value for name, value in settings.items() if value not in (None, [], ())}
    given |= {name: read(given[name]) for name, read in READERS.items() if name in given}
    if "horizon" in given:
        horizons = given.pop("horizon")
        given |= {"horizon": horizons[0]} if len(horizons) == 1 else {"horizons": horizons}
    return given


def _print(found: Any, as_json: bool) -> None:
    print(json.dumps(found.as_json(), indent=2) if as_json else found)


@app.command()
@with_options(PROBLEM)
def problems(
    problem: Annotated[
        str | None, typer.Argument(help="A built-in problem, a file of your own or a run.")
    ] = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """List the built-in problems, or one's settings, variables and baselines."""
    _print(formulasmith.problems(problem, **_given(settings)), as_json)


@app.command()
@with_options(SEARCH, RUNNING, CLUSTER, PROBLEM)
def discover(
    problem: Problem,
    time: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How long to search. [default: 60]")
    ] = None,
    generations: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Stop after N generations instead. With the same seed, that repeats a run exactly.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The run's folder. [default: a new one in runs/]")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue or extend the run in --out.")] = False,
    quiet: Quiet = False,
    **settings: Any,
) -> None:
    """Search for formulas, and print the best at each size."""
    run = formulasmith.discover(
        problem,
        time=time,
        generations=generations,
        out=out,
        resume=resume,
        progress=not quiet,
        **_given(settings),
    )
    print(f"{run}\n\n{run.advice}")
    if run.record.status != "finished":
        sys.exit(_INTERRUPTED)


@app.command(context_settings=_TAKES_FORMULAS)
@with_options(RUNNING, CLUSTER, CRITERION, PROBLEM)
def score(
    problem: Problem,
    policies: Annotated[
        list[str], typer.Argument(help='Formulas, or baselines such as thompson or "ucb1(c=0.2)".')
    ],
    episodes: Episodes = None,
    exact: Annotated[
        bool,
        typer.Option(
            "--exact", help="Compute expected regret without sampling. It needs two Bernoulli arms."
        ),
    ] = False,
    precision: Annotated[
        str, typer.Option(metavar="NAME", help="The arithmetic: single or double.")
    ] = "double",
    split: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Which episodes to score on: all, or a search's train, validation or test set.",
        ),
    ] = "all",
    curves: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write regret over time (.png, .svg, .pdf or .csv)."),
    ] = None,
    force: Force = False,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Score formulas and baselines on the same episodes."""
    given = _given(settings, *policies)
    board = formulasmith.score(
        problem, policies, episodes=episodes, exact=exact, precision=precision, split=split, **given
    )
    if curves:
        formulasmith.curves(
            board.problem,
            policies,
            episodes=episodes,
            split=split,
            seed=given.get("seed", 0),
            out=curves,
            force=force,
        )
    _print(board, as_json)


@app.command(context_settings=_TAKES_FORMULAS)
@with_options(RUNNING, CLUSTER, CRITERION, PROBLEM)
def tune(
    problem: Problem,
    policy: Annotated[
        str, typer.Argument(help='A formula with named constants, such as "mean + c/n", or a baseline.')
    ],
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The optimiser: cma (CMA-ES), eda (estimation of distribution) or gp (Bayesian optimisation).",
        ),
    ] = "cma",
    effort: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How much to simulate, in seconds of one core.")
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(metavar="N", help="The optimiser's number of iterations.")
    ] = None,
    episodes: Episodes = None,
    quiet: Quiet = False,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Fit the constants of a formula or a baseline."""
    given = _given(settings | {"effort": effort, "iterations": iterations, "episodes": episodes}, policy)
    _print(formulasmith.tune(problem, policy, method=method, progress=not quiet, **given), as_json)


@app.command()
def show(
    run: Annotated[Path, typer.Argument(help="A run's folder.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the table, as .csv or .tex.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Print a run's table."""
    _print(formulasmith.show(run, out=out, force=force), as_json)


@app.command(context_settings=_TAKES_FORMULAS)
@with_options(RUNNING, PROBLEM)
def inspect(source: Source, formula: OwnFormula = None, rank: Rank = None, **settings: Any) -> None:
    """Explain what each part of a formula is worth, and how it behaves."""
    print(formulasmith.inspect(source, formula, rank=rank, **_given(settings, source, formula)))


@app.command(context_settings=_TAKES_FORMULAS)
@with_options(RUNNING, PROBLEM)
def stress(
    source: Source,
    formula: OwnFormula = None,
    rank: Rank = None,
    episodes: Episodes = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Find where a policy loses to a baseline when its problem changes."""
    _print(
        formulasmith.stress(
            source, formula, rank=rank, episodes=episodes, **_given(settings, source, formula)
        ),
        as_json,
    )


@app.command(context_settings=_TAKES_FORMULAS)
@with_options(RUNNING, PROBLEM)
def report(
    source: Source,
    formula: OwnFormula = None,
    rank: Rank = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")] = Path("report.html"),
    force: Force = False,
    **settings: Any,
) -> None:
    """Write an HTML page on what a formula gains and where it breaks."""
    formulasmith.report(source, formula, rank=rank, out=out, force=force, **_given(settings, source, formula))
    print(f"Wrote {out}.")


@app.command()
def init(
    out: Annotated[Path, typer.Argument(help="The file to write.")] = Path("problem.toml"),
    example: Annotated[
        bool, typer.Option("--example", help="Also write 300 generated A/B tests to past-tests.csv.")
    ] = False,
    force: Force = False,
) -> None:
    """Write a commented problem file, or a simulator if its name ends in .py."""
    path = formulasmith.init(out, example=example, force=force)
    print(f"Wrote {path}. Edit it, then run: {command('discover', path)}")


@app.command(context_settings=_TAKES_FORMULAS)
@with_options(PROBLEM)
def export(
    source: Source,
    formula: OwnFormula = None,
    rank: Rank = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write. [default: standard output]")
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="TARGET", help="python, numpy, sympy or latex. [default: python]")
    ] = None,
    force: Force = False,
    **settings: Any,
) -> None:
    """Write a formula as a Python file that does not need formulasmith."""
    text = formulasmith.export(
        source, formula, rank=rank, out=out, to=to, force=force, **_given(settings, source, formula)
    )
    print(f"Wrote {out}." if out else text.rstrip())


@app.command()
@with_options(RUNNING)
def reproduce(
    study: Annotated[
        str,
        typer.Argument(
            help=(
                "talk, the bandit tables of Ernst's 2011 talk (or talk-default, talk-tuned, talk-gaussian), "
                "testbed, planning (or double-integrator, hiv) or mdp."
            )
        ),
    ],
    episodes: Episodes = None,
    effort: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="The seconds of one core for training each learned policy. 0 leaves those out.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write the study's figure.")
    ] = None,
    force: Force = False,
    quiet: Quiet = False,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Run a published study, and print our figures beside its own."""
    given = _given(settings | {"episodes": episodes, "effort": effort, "out": out})
    _print(formulasmith.reproduce(study, force=force, progress=not quiet, **given), as_json)


def main() -> None:
    # Idle BLAS threads spin, and take time from the kernels.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # Imports and searches make many tuples and few cycles.
    # The environment may name a code page that lacks the tables' characters.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="formulasmith")
    except FormulasmithError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:  # A normal exit would wait for kernels that are still running.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
