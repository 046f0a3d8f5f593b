import functools
import itertools
import random

import numpy as np
import pytest

import formulasmith
from formulasmith import FormulasmithError, parse
from formulasmith.formulas.operators import OPERATORS
from formulasmith.grammar.enumeration import Enumeration
from formulasmith.grammar.fingerprint import Probes
from formulasmith.grammar.grammar import AUTHORS_CONSTANTS, Grammar
from formulasmith.search.settings import Settings

TASK = formulasmith.problem("bernoulli")
AUTHORS = Grammar(
    ("mean", "std", "n", "t"),
    tuple(op for op in OPERATORS.values() if op.name not in ("exp", "square")),
    AUTHORS_CONSTANTS,
)


def fingerprints(*texts):
    return Probes(TASK.probes(48, 0).states).fingerprints([parse(text) for text in texts])


def test_formulas_that_rank_alike_share_a_fingerprint():
    alike = ["mean + 2/n", "exp(mean + 2/n)", "3*mean + 6/n", "(total + 2)/n", "t*(mean + 2/n) - left"]
    others = ["mean + 2.1/n", "mean + 2/(n + 1)", "mean + log(t)/n", "-mean - 2/n"]
    order = fingerprints(*alike, *others).order
    assert len(set(order[: len(alike)])) == 1
    assert len(set(order)) == 1 + len(others)


def test_formulas_undefined_at_an_edge_are_found():
    undefined = [
        "log(mean)",
        "1/std",
        "1/(n - 1)",
        "log(1 - mean)",
        "1/(left - 1)",
        "1/(t - 2)",
        "min(1/std, 3)",
    ]
    assert not fingerprints(*undefined).defined.any()
    assert fingerprints("1/(t - n)", "log(left)", "sqrt(std)", "1/log(t)").defined.all()


def test_samples_obey_the_grammar():
    settings = Settings(
        variables="mean,n",
        operators="+ / sqrt",
        constants="1,2",
        max_size=9,
        require="n",
        nesting="sqrt=1",
        template="mean + ?",
    )
    sample = settings.grammar(TASK).sample(random.Random(0), 300)
    assert len(set(sample)) > 100
    for formula in sample:
        assert set(map(str, formula.nodes)) <= {"mean", "n", "+", "/", "sqrt", "1.0", "2.0"}
        assert formula.size <= 9 and "n" in formula.variables and str(formula).startswith("mean + ")
        assert "sqrt(sqrt(" not in str(formula)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"variables": "maen"}, "Did you mean 'mean'"),
        ({"operators": "sqr"}, "Did you mean 'sqrt'"),
        ({"require": "n", "forbid": "n"}, "required but not allowed"),
        ({"template": "mean + n"}, r"needs a \?"),
        ({"template": "mean + 2/?", "max_size": 4}, "at least 5"),
        ({"start": "mean + 2/n", "max_size": 3}, "5 nodes"),
        ({"max_size": 0}, "max_size"),
        ({"max_sise": 3}, "Did you mean 'max_size'"),
    ],
)
def test_impossible_grammars_are_refused(settings, cause):
    with pytest.raises(FormulasmithError, match=cause):
        Settings(**settings).grammar(TASK)


def test_enumeration_finds_the_classes_that_brute_force_does():
    states = TASK.probes(8, 0).states
    numpy_of = {
        "+": np.add,
        "-": np.subtract,
        "*": np.multiply,
        "/": np.divide,
        "min": np.minimum,
        "max": np.maximum,
    }
    numpy_of |= {"sqrt": np.sqrt, "log": np.log, "abs": np.abs, "neg": np.negative, "inv": np.reciprocal}

    @functools.cache
    def trees(size):
        """Every tree's values, with NaN everywhere if a part of it is not finite somewhere."""
        if size == 1:
            return [states[name] for name in AUTHORS.variables] + [
                np.full((8, 16), c) for c in AUTHORS_CONSTANTS
            ]
        found = []
        for op in AUTHORS.operators:
            splits = (
                [(size - 1,)] if op.arity == 1 else [(left, size - 1 - left) for left in range(1, size - 1)]
            )
            for split in splits:
                found += [numpy_of[op.name](*operands) for operands in itertools.product(*map(trees, split))]
        return [values if np.isfinite(values).all() else np.full((8, 16), np.nan) for values in found]

    first, second = np.triu_indices(8, 1)

    def ranking(values):
        values = values * (np.abs(values).max() > 1e-9)  # `sqrt(n)*sqrt(n) - n` is only rounding
        gap = values[second] - values[first]
        return (np.sign(gap) * (np.abs(gap) > 1e-12 * np.abs(values[first]))).astype(np.int8).tobytes()

    smallest = {}
    with np.errstate(all="ignore"):
        for size, count in enumerate([9, 54, 765, 9_180, 140_193], 1):
            assert sum(len(trees(s)) for s in range(1, size + 1)) == count
            for values in trees(size):
                if not np.isnan(values[0, 0]):
                    smallest.setdefault(ranking(values), size)
    enumeration = Enumeration(AUTHORS, Probes(states))
    classes = [formula for _ in range(5) for formula in enumeration.grow()]
    ours = {ranking(formula.lambdify(states)(**states)): formula.size for formula in reversed(classes)}
    assert len(ours) >= len(classes) - 2
    assert ours == smallest
