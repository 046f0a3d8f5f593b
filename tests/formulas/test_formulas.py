import itertools
import math
import pickle
import random

import numpy as np
import pytest
import sympy
from helpers import NAMES, formulas, imported
from hypothesis import given
from hypothesis import strategies as st

from formulasmith import Formula, FormulasmithError, parse
from formulasmith.formulas import exporting
from formulasmith.formulas.program import evaluate
from formulasmith.formulas.rephrasing import rephrasing
from formulasmith.formulas.simplifying import normalise, unbracket
from formulasmith.formulas.variables import Variable, by_name
from formulasmith.grammar.grammar import Grammar

EDGES = list(itertools.product((0.0, 0.37, 1.0, -2.5), (0.0, 0.5), (0.0, 1.0, 7.0), (1.0, 1000.0)))
COLUMNS = dict(zip(NAMES, np.array(EDGES).T, strict=True))


def values(formula):
    return np.array([formula(**dict(zip(NAMES, state, strict=True))) for state in EDGES])


@pytest.mark.parametrize(
    ("text", "plain", "size"),
    [
        ("mean+2/n", "mean + 2/n", 5),
        ("r̄ + √(2·ln(t)/T_k)", "mean + sqrt(2*log(t)/n)", 9),
        ("r̄_k + √(2 × ln t ÷ Tₖ)", "mean + sqrt(2*log(t)/n)", 9),
        ("mean + 1/n^2", "mean + 1/n**2", 6),
        ("σ̄ − n²", "std - n**2", 4),
        ("-n^2", "-n**2", 3),
        ("10³", "10**2*10", 4),
        ("n^-1 + n^(1/2)", "inv(n) + sqrt(n)", 5),
        ("n^0.7", "exp(0.7*log(n))", 5),
        ("|mean - 1| + MAX(n, t, 2)", "abs(mean - 1) + max(max(n, t), 2)", 10),
        ("mean + (std + n)", "mean + (std + n)", 5),
        ("mean + half(n); half(x) = x/2", "mean + half(n); half(x) = x/2", 4),
    ],
)
def test_reads_papers_notation(text, plain, size):
    assert (str(parse(text)), parse(text).size) == (plain, size)


def test_prints_in_each_notation():
    ucb = parse("mean + sqrt(2*log(t)/n)")
    assert ucb.pretty == "r̄ + √(2·ln(t)/T_k)"
    assert ucb.latex == r"\bar{r} + \sqrt{\frac{2 \cdot \ln\left(t\right)}{T_k}}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mena + 1", "Did you mean 'mean'"),
        ("sqr(n)", "Did you mean 'sqrt'"),
        ("mean +", "it ends"),
        ("(mean", "closing"),
        ("1/2n", r"product with \*"),
        ("mean(1 - mean)", r"product with \*"),
        ("mean + 0,5", "with a point"),
        ("mean == n", "does not belong"),
        ("min(n)", "2 operands"),
        ("", "empty"),
        ("1e999", "too large"),
        ("9**9**9", "exponents"),
        ("(" * 300 + "n" + ")" * 300, "nested"),
        ("-" * 10_000 + "n", "nested"),
        ("n+" * 3000 + "n", "nodes"),
        ("((((n^15)^15)^15)^15)^15", "nodes"),
        ("f(f(f(f(f(f(f(f(n)))))))); f(x) = x*x*x*x", "nodes"),
        ("open('marker', 'w')", "Unknown function"),
    ],
)
def test_bad_text_names_its_cause(text, cause):
    with pytest.raises(FormulasmithError, match=cause):
        parse(text, NAMES)


@given(
    st.lists(st.sampled_from([*"+-*/^()|,;=?√²⁻ .e0912\0", *NAMES, "min", "ln", "f", "r̄"]), max_size=14)
    | st.text()
)
def test_parser_raises_only_our_error(pieces):
    try:
        formula = parse("".join(pieces))
    except FormulasmithError:
        return
    assert parse(str(formula)) == formula


@given(formulas)
def test_text_reads_back_as_the_same_tree(formula):
    assert parse(str(formula)) == formula
    assert parse(formula.pretty) == formula
    assert pickle.loads(pickle.dumps(formula)) == formula


@given(formulas)
def test_kernel_lambdify_and_export_have_the_same_bits(formula):
    exported = imported("import math\n" + exporting.python_function(formula, NAMES)).formula
    expected = values(formula)
    np.testing.assert_array_equal([exported(*state) for state in EDGES], expected)
    np.testing.assert_array_equal(evaluate(formula, COLUMNS), expected)
    np.testing.assert_array_equal(formula.lambdify(NAMES)(**COLUMNS), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1/0", math.inf),
        ("1/-0", -math.inf),
        ("0/0", math.nan),
        ("log(0)", -math.inf),
        ("sqrt(-1)", math.nan),
        ("exp(710)", math.inf),
        ("max(0/0, 1)", math.nan),
        ("min(1, 0/0)", math.nan),
    ],
)
def test_nothing_is_protected(text, expected):
    np.testing.assert_equal(parse(text)(), expected)


@pytest.mark.parametrize("name", ["log", "exp"])
def test_single_precision_functions_match_numpy(name):
    x = np.float32(
        [*np.geomspace(1e-44, 3e38, 999), *np.linspace(-105, 90, 9999), 0, np.inf, -np.inf, np.nan]
    )
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(float)).astype(np.float32)
    np.testing.assert_allclose(
        evaluate(parse(f"{name}(x)"), {"x": x}, "single"), expected, rtol=5e-7, atol=2e-45
    )


@pytest.mark.parametrize("name", ["log", "exp"])
@pytest.mark.parametrize("precision", ["single", "double"])
def test_a_value_does_not_depend_on_its_neighbours(name, precision):
    formula, rng = parse(f"{name}(x)"), np.random.default_rng(0)
    odd = [-0.0, -1.0, 1e-40, 95.0, 16383.0, 16384.0, 1e30, np.inf, -np.inf, np.nan]
    x = np.concatenate(
        [np.arange(64.0), np.repeat(rng.uniform(0, 80, 64), 5), rng.random(64), np.repeat(odd, 7)]
    )
    values, order = evaluate(formula, {"x": x}, precision), rng.permutation(len(x))
    np.testing.assert_array_equal(evaluate(formula, {"x": x[order]}, precision), values[order])
    if precision == "double":
        np.testing.assert_array_equal(values, [formula(x=value) for value in x])


@given(formulas)
def test_simplifying_keeps_every_value(formula):
    assert formula.simplify().size <= formula.size
    np.testing.assert_array_equal(values(formula.simplify()), values(formula))


@given(formulas)
def test_algebra_keeps_values_inside_the_domain(formula):
    state = {"mean": 0.37, "std": 0.21, "n": 7.0, "t": 19.0}
    parts = [abs(formula.subtree(place)(**state)) for place in range(formula.size)]
    for rewritten in (normalise(formula), unbracket(formula)):
        assert rewritten.size <= formula.size
        if all(1e-4 < part < 1e4 for part in parts):
            assert rewritten(**state) == pytest.approx(formula(**state), rel=1e-6)


def test_rewriting_always_ends():
    for formula in Grammar(("mean", "n"), constants=(0.0, -1.0, 2.0, 1e300)).sample(random.Random(0), 20_000):
        assert normalise(formula).size <= formula.size


def test_simplifies():
    assert str(parse("abs(-(mean*1)) - -2/n + (2 + 3)").simplify()) == "abs(mean) + 2/n + 5"
    assert str(parse("std/std").simplify()) == "std/std"


def test_converts_to_and_from_sympy():
    mean, n, t = sympy.symbols("mean n t", real=True)
    assert parse("mean + 2/n - max(t, n)^2").expr == mean + 2 / n - sympy.Max(t, n) ** 2
    back = Formula.from_sympy(mean - 3 * sympy.sqrt(sympy.log(t)) / (2 * n**2))
    assert back(mean=1, n=2, t=math.e**4) == pytest.approx(0.25)


@pytest.mark.parametrize(
    "text", ["max(mean, exp(exp(exp(exp(3)))))", "max(mean, 1/(n - n))", "mean + sqrt(-2)"]
)
def test_what_sympy_cannot_hold_is_refused(text):
    with pytest.raises(FormulasmithError, match="sympy cannot"):
        parse(text).expr  # noqa: B018


def test_foreign_sympy_is_refused():
    for expr in (sympy.cosh(sympy.Symbol("n")), sympy.I * sympy.Symbol("n"), "n"):
        with pytest.raises(FormulasmithError):
            Formula.from_sympy(expr)


@pytest.mark.full_budgets
def test_sympy_suggests_the_plain_form():
    formula = parse("(total + 0.8)/n")
    with rephrasing(
        [formula], by_name(Variable("mean"), Variable("n"), Variable("total", identity="mean*n"))
    ) as suggestions:
        assert parse("mean + 0.8/n") in suggestions()[0]
