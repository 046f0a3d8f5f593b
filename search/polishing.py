"""Making finalists easier to read without making them worse."""

from collections.abc import Container, Sequence

from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.statistics import estimate
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.printing import rounded
from formulasmith.formulas.simplifying import unbracket
from formulasmith.grammar.grammar import Grammar
from formulasmith.search.racing import PRECISION
from formulasmith.search.screening import ThoroughScreen

NEGLIGIBLE = 1e-4
"""A relative increase in loss of up to this much counts as no change."""
_ROUNDED, _SAME_FORM = 0.5, 2.5
"""The increase in loss that is accepted, in standard errors of the paired difference.

It is small for a rounded constant, which may really be worse, and larger for an algebraically equal form.
"""


class Polisher:
    def __init__(
        self, scorer: Scorer, grammar: Grammar, screen: ThoroughScreen, episodes: Episodes | None
    ) -> None:
        self.scorer, self.grammar, self.screen, self.episodes = scorer, grammar, screen, episodes

    def polish(self, formula: Formula, suggestions: Sequence[Formula]) -> Formula:
        """The formula in the plainest form, with the fewest digits, that scores as well.

        `suggestions` are other forms of it to try.
        """
        original = self.scorer.losses([Policy(formula)], self.episodes, PRECISION).values[0]
        identities = {name for name, found in self.scorer.task.variables.items() if found.identity}
        contributions, is_list = self.scorer.criterion.contributions, self.scorer.task.sampling("train").fixed

        def first_as_good(
            options: Sequence[Formula], otherwise: Formula, errors: float = _SAME_FORM
        ) -> Formula:
            for option in self.screen.passing([option for option in options if self.grammar.allows(option)]):
                scores = self.scorer.losses([Policy(option)], self.episodes, PRECISION)
                gaps = contributions(scores.values[0]) - contributions(original)
                # Only the change on these same problems matters, so the standard error ignores clusters of episodes,
                # and is zero on a fixed list.
                change = estimate(gaps.mean(keepdims=True) if is_list else gaps)
                allowed = max(NEGLIGIBLE * abs(original.mean()), errors * change.stderr)
                if scores.finite[0] and change.value <= allowed:
                    return option
            return otherwise

        fitting = [
            form.with_parameter(formula.parameter, self.grammar.parameters)
            for form in suggestions
            if self.grammar.template.parts(form)
        ]
        forms = set(filter(None, map(self.grammar.tidy, fitting)))
        plainer = [form for form in forms if _clutter(form, identities) < _clutter(formula, identities)]
        best = first_as_good(
            sorted(plainer, key=lambda form: (_clutter(form, identities), str(form))), formula
        )
        for place in self.grammar.free_places(best):
            best = first_as_good(_shorter_constants(best, place), best, _ROUNDED)
        tidied = self.grammar.tidy(best)  # A constant may have become 1.
        best = first_as_good([tidied], best) if tidied and tidied.size < best.size else best
        return first_as_good(list({unbracket(best)} - {best}), best)


def _clutter(formula: Formula, identities: Container[object]) -> tuple[int, int]:
    """A sort key for plainness: the size, and then the count of variables that can be written in terms of others."""
    return formula.size, sum(node in identities for node in formula.nodes)


def _shorter_constants(formula: Formula, place: int) -> list[Formula]:
    value = formula.nodes[place]
    assert isinstance(value, float)
    options = dict.fromkeys(rounded(value, digits) for digits in (1, 2, 3))
    return [formula.with_subtree(place, Formula.of(option)) for option in options if option != value]
