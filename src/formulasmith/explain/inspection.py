"""The `inspect` function: a formula's ablations, its sensitivity to its constants, and how it behaves."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

from formulasmith.api.arguments import public
from formulasmith.api.loading import Problem
from formulasmith.api.rows import heading
from formulasmith.api.subjects import Subject, subject
from formulasmith.api.tables import Table, Tabular, Typeset, decimals, interval
from formulasmith.evaluate.core.episodes import require_sampling
from formulasmith.evaluate.core.policies import Policy, short_name
from formulasmith.evaluate.core.results import Comparison
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.statistics import Criterion, Estimate
from formulasmith.evaluate.registry import ProblemSettings
from formulasmith.explain import behaviour
from formulasmith.explain.likeness import Likeness
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.printing import rounded
from formulasmith.formulas.rephrasing import limits
from formulasmith.formulas.simplifying import prunings
lazy from formulasmith.explain.figures import all_figures

_WORK = 2.0
_MOST_CHANGES = 24
_FACTORS = (0.8, 1.25)


class Change(NamedTuple):
    """A variant of the formula, with one part removed or one constant scaled, and the effect on the score."""

    what: str
    formula: Formula
    difference: Estimate | None
    """The changed formula's score minus the original's, or None if it could not finish an episode."""


@dataclass(frozen=True, repr=False)
class Inspection(Tabular):
    """What `inspect` found. It prints as tables."""

    about: Subject
    score: Estimate
    against: dict[str, Estimate]
    """The formula's score minus each baseline's, on the same episodes."""
    removals: list[Change]
    constants: list[Change]
    findings: list[str]
    warnings: list[str]
    """The findings that describe a way in which the formula can fail."""
    families: list[list[int]]
    """The run's ranks, in groups whose formulas decide alike and score alike."""

    @property
    def formula(self) -> Formula:
        return self.about.formula

    def figures(self) -> dict[str, Any]:
        """Return the report's matplotlib figures of this formula, by their titles."""
        return all_figures(self.about)

    @property
    def tables(self) -> list[Table]:
        task, run = self.about.task, self.about.run
        estimates = [self.score, *self.against.values()]
        style = decimals(
            [found.value for found in estimates], [found.high - found.value for found in estimates]
        )
        change = f">change in {task.objective.name}"
        better = "Lower is better." if task.objective.minimise else "Higher is better."
        summary = [
            *heading(task, self.about.criterion)[:1],
            *filter(None, [self.about.note]),
            f"{self.formula.pretty}",
            f"{self.formula.size} node{'s' * (self.formula.size > 1)}, "
            f"{task.objective.name} {interval(self.score, style)}. {better}",
        ]
        against = [[name, interval(gap, style, signed=True)] for name, gap in self.against.items()]
        tables = [Table(summary, ["baseline", ">formula minus baseline"], [against], self.findings)]
        for title, name, changes in (
            ("What each part is worth", "without", self.removals),
            ("How much the constants matter", "constant", self.constants),
        ):
            if changes:
                rows = [
                    [
                        c.what,
                        Typeset.of(c.formula),
                        interval(c.difference, style, signed=True) or "does not finish",
                    ]
                    for c in changes
                ]
                tables.append(Table([title], [name, "formula", change], [rows]))
        if run and len(self.families) < len(run.formulas):
            rows = [
                [", ".join(map(str, ranks)), Typeset.of(run.formula(ranks[-1]))] for ranks in self.families
            ]
            tables.append(
                Table(
                    ["The run's formulas, in families that decide alike and score within 5%"],
                    ["ranks", "simplest member"],
                    [rows],
                )
            )
        return tables


def _removals(formula: Formula) -> dict[Formula, str]:
    """Map each formula that results from removing one operand or unary operator to the text of what was removed."""
    found: dict[Formula, str] = {}
    for pruned, removed in prunings(formula):
        changed = pruned.simplify()
        changed = changed.with_constants(rounded(value, 12) for value in changed.constants)
        found.setdefault(
            changed,
            Typeset.of(Formula(removed.nodes, formula.symbols))
            if isinstance(removed, Formula)
            else f"{removed}(…)",
        )
    return dict([(changed, what) for changed, what in found.items() if changed.variables][:_MOST_CHANGES])


def _moved_constants(formula: Formula) -> dict[Formula, str]:
    """Map each formula that results from scaling one constant by one of `_FACTORS` to a label such as "2 → 2.5"."""
    found = {}
    for factor in _FACTORS if formula.parameter else ():
        assert formula.parameter
        found[formula.with_parameter(rounded(formula.parameter * factor))] = (
            f"{formula.parameter:g} → {rounded(formula.parameter * factor):g}"
        )
    for place, node in enumerate(formula.nodes):
        for factor in _FACTORS:
            if isinstance(node, float) and node:
                found[formula.with_subtree(place, Formula.of(rounded(node * factor)))] = (
                    f"{node:g} → {rounded(node * factor):g}"
                )
    return dict(list(found.items())[:_MOST_CHANGES])


def inspection_of(about: Subject, seed: int, workers: int | None) -> Inspection:
    """Score the subject, its variants and the baselines on common random numbers, and probe its behaviour."""
    task, formula = about.task, about.formula
    used = behaviour.written_out(formula, task).variables
    growing = [name for name, found in task.variables.items() if found.unbounded and name in used]
    removals, constants = _removals(formula), _moved_constants(formula)
    with (
        limits(formula, growing, task.variables) as wait_for_limits,
        Scorer(task, Criterion.read(about.criterion), workers) as scorer,
    ):
        variants = [Policy(variant) for variant in (formula, *removals, *constants)]
        episodes = scorer.episodes(seed, "test", scorer.affordable(_WORK, variants, "double", most=100_000))
        comparison = Comparison(scorer, episodes)
        exact = scorer.affords_exact(episodes.length * task.cost(None, "double"))
        own, *others = comparison.measure(variants, exact)
        score = comparison.value(own)
        changes = [
            Change(
                what,
                changed.written_for(task.variables),
                None if other.failure else comparison.difference(other, own),
            )
            for (changed, what), other in zip([*removals.items(), *constants.items()], others, strict=True)
        ]
        against, baselines = {}, about.tuned_baselines(workers)
        for baseline in baselines:
            count = scorer.episodes(
                seed, "test", scorer.affordable(0.4 * _WORK / len(baselines), [baseline], "double")
            )
            if exact and task.exact.covers(baseline):
                (theirs,) = comparison.exactly([baseline])
            else:
                theirs = comparison.briefly(baseline, count.length, own)
            if not theirs.failure:
                against[short_name(str(baseline))] = comparison.difference(own, theirs)
        likeness = Likeness(task)
        findings = [*likeness.disguise(formula), *behaviour.trends(formula, task)]
        findings += [
            *behaviour.limit_lines(formula, task, growing, wait_for_limits()),
            *(warnings := task.explainer.warnings(formula)),
            *([] if warnings else task.explainer.all_clear),
        ]
    listed = about.run.formulas if about.run else ()
    scored = [(task.policy(found.formula).formula, found.value) for found in listed]
    families = [[place + 1 for place in family] for family in likeness.families(scored)]
    return Inspection(
        about,
        score,
        against,
        changes[: len(removals)],
        changes[len(removals) :],
        findings,
        warnings,
        families,
    )


@public
def inspect(
    source: Problem,
    formula: Any = None,
    *,
    rank: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    **settings: Unpack[ProblemSettings],
) -> Inspection:
    """Explain a formula: how it compares with each baseline, what each part is worth, and how it behaves.

    source: A run or its folder, or a problem if `formula` is given.
    formula: A formula or a row of results. The default is the run's recommended formula.
    rank: Explain the run's formula at this rank instead.
    """
    require_sampling(seed)
    return inspection_of(subject(source, formula, rank, settings, needs_formula=True), seed, workers)
