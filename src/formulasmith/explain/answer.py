"""What a report opens with: the policy to use, what it gains, and where it breaks."""

from typing import NamedTuple

from formulasmith.api.commands import command
from formulasmith.api.stress_results import Stress
from formulasmith.api.subjects import Subject
from formulasmith.api.tables import decimals, interval, percent
from formulasmith.evaluate.core.policies import short_name
from formulasmith.evaluate.core.statistics import Estimate
from formulasmith.explain.inspection import Inspection

_MOST_WARNINGS = 4


class Answer(NamedTuple):
    """The text of a report's opening section. `breaks` holds the warnings and verdicts on where the formula fails."""

    title: str
    meanings: dict[str, str]
    """What each of the formula's variables means."""
    tone: str
    """One of "good", "level" or "bad", by how the formula compares with the strongest baseline."""
    headline: str
    details: list[str]
    breaks: list[str]
    export_command: str


class _Gap(NamedTuple):
    baseline: str
    gap: Estimate
    """The formula's score minus the baseline's."""


def _comparisons(about: Subject, inspection: Inspection) -> tuple[Estimate, list[_Gap]]:
    """Return the formula's score and its difference from each baseline, the strongest baseline first.

    If the formula is from a run, the score and the first difference are the run's own, as its table shows them.
    """
    sign, row = about.task.objective.sign, about.result
    gaps = sorted(map(_Gap._make, inspection.against.items()), key=lambda each: -sign * each.gap.value)
    if not (about.run and row and row.difference and about.rank):
        return inspection.score, gaps
    best = _Gap(short_name(about.run.baselines[0].formula), row.difference)
    score = Estimate(row.value, row.stderr, row.low, row.high)
    return score, [best, *(each for each in gaps if each.baseline != best.baseline)]


def _gain(about: Subject, score: Estimate, comparison: _Gap) -> tuple[str, str]:
    """Return an `Answer.tone` for the comparison, and a phrase such as "7.1% lower regret than moss"."""
    objective, (baseline, gap) = about.task.objective, comparison
    if gap.low == 0 == gap.high:
        return "level", f"exactly the same {objective.name} as {baseline}"
    if gap.low <= 0 <= gap.high:
        return "level", f"no significant difference from {baseline}"
    theirs = abs(score.value - gap.value)
    amount = percent(abs(gap.value) / theirs) if theirs else f"{abs(gap.value):.3g}"
    words = f"{amount} {'lower' if gap.value < 0 else 'higher'} {objective.name} than {baseline}"
    return "good" if objective.sign * gap.value < 0 else "bad", words


def answer_of(about: Subject, inspection: Inspection, stress: Stress) -> Answer:
    task, run = about.task, about.run
    is_baseline = bool(about.result and about.result.is_baseline)
    score, comparisons = _comparisons(about, inspection)
    tone, headline, details = "level", "No baseline could be compared with it.", []
    if comparisons:
        gap, (tone, words) = comparisons[0].gap, _gain(about, score, comparisons[0])
        headline = f"{words[0].upper()}{words[1:]}, the strongest {'other ' * is_baseline}baseline."
        style = decimals([score.value], [gap.high - gap.value or score.high - score.value])
        details.append(
            f"Its {about.criterion} {task.objective.name} is {score.value:{style}} against "
            f"{score.value - gap.value:{style}}, "
            f"a difference of {interval(gap, style, signed=True)}{' (95% interval)' * bool(gap.stderr)}."
        )
        others = {each.baseline: _gain(about, score, each) for each in comparisons[1:]}
        # A win over the strongest baseline must not hide that the formula fails to beat another.
        level = [name for name, (other_tone, _) in others.items() if tone == "good" != other_tone][:2]
        familiar = [name for name in task.explainer.landmarks if name in others]
        details += [f"It has {others[name][1]}." for name in dict.fromkeys([*level, *familiar])]
    if task.why_no_winner:
        tone, headline = "bad", f"{task.why_no_winner} Do not rely on this formula."

    warnings = stress.warnings
    breaks = [*stress.verdicts[:_MOST_WARNINGS], *([] if about.note and about.rank else inspection.warnings)]
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        breaks.append(f"The stress test below has {more} more warning{'s' * (more > 1)}.")
    is_recommended = bool(run and about.result is run.recommended_row and not task.why_no_winner)
    if is_recommended:
        title = (
            f"Recommended: the baseline {short_name(str(about.policy))}"
            if is_baseline
            else "The recommended formula"
        )
    else:
        title = f"The formula at rank {about.rank}" if about.rank else "The formula"
    chosen = (
        [] if is_recommended or about.note else ["--rank", str(about.rank)] if about.rank else [about.name]
    )
    used = [task.variables[name] for name in task.used_variables(about.formula)]
    meanings = {
        found.name: found.meaning + (f" It is typeset as {found.symbol.paper}." if found.symbol else "")
        for found in used
        if found.meaning
    }
    return Answer(
        title,
        meanings,
        tone,
        headline,
        details,
        breaks,
        command("export", run.path, *chosen, "--out", "policy.py") if run else "",
    )
