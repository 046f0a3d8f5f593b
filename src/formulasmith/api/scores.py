"""The `score`, `tune` and `curves` functions, which measure policies that the user names."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack, cast

lazy import pandas

from formulasmith.api.arguments import PathText, public
from formulasmith.api.files import write_csv
from formulasmith.api.loading import Problem, load_problem, stored_baselines
from formulasmith.api.progress import progress_line
from formulasmith.api.rows import Rows, heading, results_frame
from formulasmith.api.tables import Table, Tabular
from formulasmith.errors import FormulasmithError, require_between, require_choice
from formulasmith.evaluate.core.capabilities import Curves
from formulasmith.evaluate.core.episodes import SPLITS, Episodes, Split, require_sampling
from formulasmith.evaluate.core.policies import OPTIMAL, Policy, bare_name, short_name
from formulasmith.evaluate.core.results import Comparison, Result
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.statistics import Criterion
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.registry import ProblemSettings
from formulasmith.formulas.formula import listed_formulas, text_of
from formulasmith.formulas.program import PRECISIONS
lazy from formulasmith.api import plots
lazy from formulasmith.search.constants import affordable_iterations, default_work, fit
lazy from formulasmith.search.optimisers import OPTIMISERS

Policies = Any
"""Text, a Formula, a sympy expression or a row of results, or a list, scoreboard or DataFrame of those."""


@dataclass(frozen=True, repr=False)
class Scoreboard(Tabular):
    """The results of `score` or `tune`, in the order given. It can be indexed and iterated, and prints as a table."""

    problem: Task
    results: tuple[Result, ...]
    criterion: str
    best_possible: float | None
    split: Split
    remarks: tuple[str, ...] = ()

    def __getitem__(self, place: int) -> Result:
        return self.results[place]

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def to_frame(self) -> pandas.DataFrame:
        """The results as a pandas DataFrame. `difference` is from the first row, on the same episodes."""
        return results_frame(self.results)

    def as_json(self) -> list[dict[str, Any]]:
        """What `--json` prints: one dict for each result."""
        return [found.as_json() | {"floor": self.best_possible} for found in self]

    @property
    def tables(self) -> list[Table]:
        rows = Rows(self.results, self.problem, self.best_possible, "first")
        below = [*self.remarks, *rows.bound_lines(), rows.source_note(self.split)]
        if any(found.nan_share for found in self):
            below.append(
                "NaN is the share of a formula's values that were undefined. NaN never beats a number."
            )
        return [Table(heading(self.problem, self.criterion), rows.columns, [[*map(rows.cells, self)]], below)]


def _episodes(
    task: Task, count: int | None, seed: int, split: str = "all", criterion: str = "mean"
) -> Episodes:
    """Choose the episodes to score on. The default is about 0.1 s of simulation, and a fixed set is played whole."""
    require_sampling(seed, count)
    require_choice("split", split, SPLITS)
    sampling = task.sampling(cast(Split, split))
    if sampling.fixed:
        return Episodes(seed, cast(Split, split), 0, sampling.fixed)
    if count is None:
        count = int(float(f"{min(max(0.1 / task.cost(), 100), 100_000):.1g}"))
        count = max(count, Criterion.read(criterion).fewest_episodes)
        if distinct := sampling.problems:
            count = math.ceil(count / distinct) * distinct
    Criterion.read(criterion).require_enough(count)
    return Episodes(seed, cast(Split, split), 0, int(count))


def _policies(task: Task, given: Sequence[Policies]) -> list[Policy]:
    flat = [item for entry in given for item in listed_formulas(entry)]
    if not flat:
        raise FormulasmithError("Give at least one formula or baseline, such as 'mean + 2/n' or thompson.")
    return [task.policy(policy) for policy in flat]


def _untuned_remarks(problem: Problem, results: Sequence[Result]) -> list[str]:
    """A run's table has tuned baselines, so the same bare name here could be mistaken for one of those."""
    bare = {found.formula for found in results}
    return [
        f"{bare_name(tuned.formula)} has its default constants here. The run tuned it to {short_name(tuned.formula)}."
        for tuned in stored_baselines(problem)
        if bare_name(tuned.formula) in bare - {tuned.formula}
    ]


def _board(comparison: Comparison, results: Sequence[Result], *remarks: str) -> Scoreboard:
    scorer, split = comparison.scorer, comparison.episodes.split
    return Scoreboard(
        scorer.task, tuple(results), str(scorer.criterion), scorer.best_possible(), split, remarks
    )


@public
def score(
    problem: Problem,
    *policies: Policies,
    episodes: int | None = None,
    exact: bool = False,
    precision: str = "double",
    criterion: str = "mean",
    split: str = "all",
    seed: int = 0,
    workers: int | None = None,
    scheduler: Any = None,
    **settings: Unpack[ProblemSettings],
) -> Scoreboard:
    """Score formulas and baselines on the same episodes, and compare each with the first.

    problem: A built-in name such as "bernoulli", or anything else that `formulasmith.problem` takes.
    policies: Formulas such as "mean + 2/n", and baselines such as "thompson" or "ucb1(c=0.2)". A Formula, a sympy
        expression or a row of results will do as well, and so will a list or a DataFrame of them.
    episodes: How many to simulate. By default, as many as take about a tenth of a second for each policy.
    exact: Compute expected regret by dynamic programming instead. This needs two Bernoulli arms.
    precision: "double" or "single".
    criterion: How episodes' scores are summed up: "mean", "cvar(0.95)" or "quantile(0.95)".
    split: "all", or the "train", "validation" or "test" episodes of a search.
    workers, scheduler: How many threads to use, or a Dask scheduler to run on.
    """
    require_choice("precision", precision, PRECISIONS)
    if exact and (episodes is not None or criterion != "mean"):
        raise FormulasmithError(
            "--exact gives the mean without episodes. Leave out --episodes and --criterion."
        )
    task = load_problem(problem, settings)
    chosen, played = _policies(task, policies), _episodes(task, episodes, seed, split, criterion)
    with Scorer(task, Criterion.read(criterion), workers, scheduler) as scorer:
        comparison = Comparison(scorer, played, precision)
        # Policies are measured one at a time, so that only two policies' episode scores are held at once.
        measured = (
            (
                comparison.exactly([policy])
                if exact or policy.rule == OPTIMAL
                else comparison.measure([policy], False)
            )[0]
            for policy in chosen
        )
        first = next(measured)
        results = [comparison.result(first), *(comparison.result(row, first) for row in measured)]
        return _board(comparison, results, *_untuned_remarks(problem, results))


@public
def tune(
    problem: Problem,
    policy: Any,
    *,
    method: str = "cma",
    effort: float | None = None,
    iterations: int | None = None,
    episodes: int | None = None,
    criterion: str = "mean",
    seed: int = 0,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
    **settings: Unpack[ProblemSettings],
) -> Scoreboard:
    """Fit the named constants of a formula (`mean + c/n`), or a baseline's parameters, and score the result.

    The result has one row, whose `parameters` are the fitted values.

    method: "cma" (CMA-ES), "eda" (an estimation of distribution algorithm) or "gp" (Bayesian optimisation).
    effort: How much to simulate, in seconds of one typical core.
    iterations: The optimiser's number of iterations.
    episodes: How many the final score rests on.
    """
    require_choice("method", method, OPTIMISERS)
    task = load_problem(problem, settings)
    family, played = (
        task.family(text_of(policy), free_constants=True),
        _episodes(task, episodes, seed, "test", criterion),
    )
    if not family.tunable:
        raise FormulasmithError(
            f"{policy} has nothing to tune. Name each free constant with a letter, as in 'mean + c/n'."
        )
    require_between("the number of constants", len(family.tunable), 1, 20 if method == "gp" else 200)
    if effort is not None:
        require_between("effort", effort, 0.001, 10_000_000)
    if iterations is not None:
        require_between("iterations", iterations, 1, 100_000)
    optimiser = OPTIMISERS[method](len(family.tunable), seed)
    with (
        Scorer(task, Criterion.read(criterion), workers, scheduler) as scorer,
        progress_line(progress) as show,
    ):
        work = effort or default_work(family, scorer)
        if effort and not iterations:
            iterations = min(
                max(affordable_iterations(family, scorer, optimiser, effort), 1), optimiser.iterations
            )
        best = fit(
            family, scorer, optimiser, seed, work, iterations, lambda share: show(f"tuning: {share:.0%}")
        )
        comparison = Comparison(scorer, played)
        (found,) = comparison.measure([best], episodes is None and scorer.affords_exact())
        values = dict(best.values)
        listed = ", ".join(f"{name} = {value:g}" for name, value in values.items())
        remarks = [listed if len(values) < 20 else "--json gives the weights, in a form that `score` reads."]
        return _board(comparison, [comparison.result(found, parameters=values)], *remarks)


@public
def curves(
    problem: Problem,
    *policies: Policies,
    episodes: int | None = None,
    split: str = "all",
    seed: int = 0,
    out: PathText | None = None,
    force: bool = False,
    **settings: Unpack[ProblemSettings],
) -> Curves:
    """Trace policies through time, on a bandit or with traffic weights.

    The result has the arrays `regret` (cumulative), `best_arm` (the share of pulls or traffic that the best arm got)
    and `reward`. Each has a row for each policy and a column for each pull or period. `out` names a `.png`, `.svg`,
    `.pdf` or `.csv` file to write them to, and `force` allows replacing it.
    """
    task = load_problem(problem, settings)
    if task.tracer is None:
        raise FormulasmithError("Curves need a single problem: a bandit, or traffic weights.")
    chosen = _policies(task, policies)
    found, labels = task.tracer.curves(chosen, _episodes(task, episodes, seed, split)), list(map(str, chosen))
    if out is not None and Path(out).suffix.lower() == ".csv":
        rows = (
            [label, step, *values]
            for row, label in enumerate(labels)
            for step, values in enumerate(zip(*(curve[row].tolist() for curve in found), strict=True), 1)
        )
        write_csv(out, force, ["policy", task.tracer.step, *found._fields], rows)
    elif out is not None:
        plots.save(plots.over_time(found, labels, step=task.tracer.step), out, force)
    return found
