"""How alike formulas are, judged by how they order pairs of options (such as arms) in sample states, the probes."""

from collections.abc import Sequence

import numpy as np

from formulasmith.evaluate.core.policies import GREEDY
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.printing import rounded
from formulasmith.formulas.program import evaluate
from formulasmith.grammar.fingerprint import TIE

_OPTIONS = 96
_UNRELATED = 0.2
_SAME_ORDER = 0.05
"""The share of pairs that two formulas of a family may order differently."""
_SAME_SCORE = 0.05
"""How far scores in a family may differ, as a share of the best score or of the scores' range, whichever is less."""


class Likeness:
    """Compares formulas by how they order pairs of options at one task's probes."""

    def __init__(self, task: Task) -> None:
        self.task, (self.states, decisions, self._acts_on) = task, task.probes(_OPTIONS, 0)
        self._first, self._second = np.triu_indices(_OPTIONS, 1)
        self._compete = ... if decisions is None else decisions[self._first] == decisions[self._second]

    def orders(self, formula: Formula) -> Array:
        """Return 1, -1 or 0 for each pair of competing options, as the first scores higher, lower or the same."""
        values = evaluate(formula, self.states)
        with np.errstate(invalid="ignore"):
            gaps, slack = values[self._first] - values[self._second], 1e3 * TIE * np.abs(values[self._first])
            return np.asarray((gaps > slack).astype(np.int8) - (gaps < -slack))[self._compete]

    def disguise(self, formula: Formula) -> list[str]:
        """Return a sentence naming the known formula that ranks options as `formula` does, or else the nearest one.

        There is no sentence if the task's choices depend on more than the order of the formula's values.
        """
        orders, known = self.orders(formula), {}
        if (
            self._acts_on != "order" or not orders.size
        ):  # On such a task, formulas that rank options alike need not behave alike.
            return []
        for name, family in self.task.baselines.items():
            if (
                family.rule == GREEDY
                and len(family.parameters) <= 1
                and family.formula.expand() == family.formula
            ):
                known[f"{name}, that is "] = family.formula.substitute(
                    {key: Formula.of("#c") for key in family.parameters}
                )
        for text in self.task.explainer.known_formulas:
            if set(parse(text).variables) <= {*self.task.variables, "c"}:
                known[" " * len(known)] = parse(text).substitute({"c": Formula.of("#c")})
        fits = [(*self._fit(shape, orders), shape, name) for name, shape in known.items()]
        mismatch, constant, shape, name = min(fits, key=lambda fit: fit[0], default=(1, 0, formula, ""))
        shape = shape.with_constants(rounded(value, 9) for value in shape.constants)
        if mismatch > _UNRELATED:
            return ["It is not close to any known formula."]
        described = f"{name.strip(' ') and name}{shape.substitute({'#c': Formula.of('c')})}"
        described += f" with c = {constant:g}" if "#c" in shape.variables else ""
        if not mismatch:
            return [
                (
                    f"It is a known formula{' in disguise' * (formula.shape != shape.substitute({'#c': 1}).shape)}: "
                    f"it ranks all sample states as {described} does."
                )
            ]
        return [
            f"The nearest known formula is {described}. They order {100 * mismatch:.2g}% of the pairs of "
            "sample states differently."
        ]

    def _fit(self, shape: Formula, orders: Array) -> tuple[float, float]:
        """Fit the constant `#c` of `shape` to `orders`. Return the share of mismatched pairs, and the constant."""

        def mismatch(constant: float) -> float:
            return float((self.orders(shape.substitute({"#c": constant})) != orders).mean())

        if "#c" not in shape.variables:
            return mismatch(0), 0.0
        best = 1.0
        for reach in (1e6, 30, 2.5, 1.26, 1.06, 1.015, 1.004):
            best = min(best * np.geomspace(1 / reach, reach, 9), key=mismatch)
        return min(
            ((mismatch(c), c) for c in (rounded(float(best), digits) for digits in (1, 2, 3, 4))),
            key=lambda fit: fit[0],
        )

    def families(self, scored: Sequence[tuple[Formula, float]]) -> list[list[int]]:
        """Group the indices of `scored` into families, in which every two formulas decide alike and score alike.

        Both tests are needed, because the few probes on which two formulas differ may be those that decide an
        episode.
        """
        orders, values = [self.orders(formula) for formula, _ in scored], [value for _, value in scored]
        close = _SAME_SCORE * min(abs(values[0]), float(np.ptp(values))) if scored else 0.0
        groups: list[list[int]] = []
        for a in range(len(scored)):
            alike = {
                b
                for b in range(a)
                if (orders[a] * orders[b] < 0).sum() <= _SAME_ORDER * orders[a].size
                and abs(values[a] - values[b]) <= close
            }
            group = next((group for group in groups if alike.issuperset(group)), None)
            if group is None:
                groups.append(group := [])
            group.append(a)
        return groups
